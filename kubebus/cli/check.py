"""`kubebus check` finds what on a cluster would conflict with kubebus. It only reads."""

import re
from collections.abc import Sequence
from typing import Literal

import typer
import uvloop

from kubebus.cli import options
from kubebus.cli.options import Output, OutputFlag, ServicesArgument
from kubebus.cli.terminal import print_json, say
from kubebus.kube.client import Kube, opened
from kubebus.registry.services import kinds_of
from kubebus.runtime.settings import Settings
from kubebus.webhooks.configuration import MUTATING, VALIDATING
from kubebus_schemas.core.crd import custom_resource_definition, dropped_fields
from kubebus_schemas.core.objects import Api, Json, Key, Object, Struct
from kubebus_schemas.core.upstreams import Upstream, upstreams_of
from kubebus_schemas.kinds import CustomResourceDefinition, Deployment, StatefulSet

_WORKLOADS = (Deployment.api, StatefulSet.api, Api("apps", "v1", "DaemonSet", "daemonsets"))
_API_SERVICES = Api("apiregistration.k8s.io", "v1", "APIService", "apiservices", False)


class Finding(Struct):
    severity: Literal["conflict", "warning"]
    object: str
    problem: str
    remedy: str


@options.with_settings(options.KUBE)
def check(
    settings: Settings, services: ServicesArgument = None, output: OutputFlag = Output.TABLE
) -> None:
    """Find what would get in the way of these services. It changes nothing.

    Exits with 3 if there is a conflict.
    """

    async def look() -> list[Finding]:
        async with opened(settings) as kube:
            return await findings(kube, kinds_of(services or []))

    found = uvloop.run(look())
    conflicting = any(each.severity == "conflict" for each in found)
    if output is Output.JSON:
        print_json(found)
    else:
        for each in found:
            say(f"{each.severity}: {each.object}: {each.problem}; {each.remedy}")
        if not conflicting:
            say("Nothing is in the way.")
    raise typer.Exit(3 if conflicting else 0)


async def findings(kube: Kube, kinds: Sequence[type[Object]]) -> list[Finding]:
    return [
        *await running_upstreams(kube, kinds),
        *await _webhooks(kube, kinds),
        *await _aggregated(kube, kinds),
        *[each for kind in kinds for each in await _installed_crd(kube, kind)],
    ]


def _upstreams_of(kinds: Sequence[type[Object]]) -> list[Upstream]:
    return upstreams_of(*(kind.api.group for kind in kinds))


async def running_upstreams(kube: Kube, kinds: Sequence[type[Object]]) -> list[Finding]:
    """The running operators of the projects that define these kinds, found by their images."""
    return [
        Finding(
            "conflict",
            f"{api.kind} {Key.of(workload)}",
            f"it runs {upstream.name}, which reconciles the same objects",
            "stop it, and do not uninstall a chart that holds its CRDs",
        )
        for api in _WORKLOADS
        async for page, _ in kube.pages(api)
        for workload in page
        if workload["spec"].get("replicas", 1) or workload["status"].get("replicas")
        for upstream in _upstreams_of(kinds)
        if any(
            re.search(upstream.images, container.get("image", ""))
            for container in workload["spec"]["template"]["spec"]["containers"]
        )
    ]


async def _webhooks(kube: Kube, kinds: Sequence[type[Object]]) -> list[Finding]:
    return [
        Finding(
            "conflict",
            f"{api.kind} {Key.of(configuration)}",
            f"it is {upstream.name}'s, and fails writes once {upstream.name} has stopped",
            "keep a copy, and delete it",
        )
        for api in (MUTATING, VALIDATING)
        for configuration in await kube.list(api)
        for upstream in _upstreams_of(kinds)
        if _belongs_to(upstream, configuration)
    ]


def _belongs_to(upstream: Upstream, configuration: Json) -> bool:
    """Both must match, since a policy engine has the groups and another product the name."""
    hooks = configuration.get("webhooks") or []
    services = [hook["clientConfig"].get("service", {}) for hook in hooks]
    names = [
        Key.of(configuration).name,
        *(f"{s.get('namespace')}/{s.get('name')}" for s in services),
    ]
    rules = [rule for hook in hooks for rule in hook.get("rules") or ()]
    groups = [
        *(g for rule in rules for g in rule.get("apiGroups", ())),
        *(h["name"] for h in hooks),
    ]
    named = any(re.search(upstream.webhooks, name) for name in names)
    return named and any(re.search(upstream.groups, group) for group in groups)


async def _aggregated(kube: Kube, kinds: Sequence[type[Object]]) -> list[Finding]:
    groups = {kind.api.group for kind in kinds}
    return [
        Finding(
            "conflict",
            f"APIService {Key.of(each)}",
            f"another server answers for {each['spec']['group']}, so a CRD for it is not served",
            "use another hub, or remove that server and this APIService",
        )
        for each in await kube.list(_API_SERVICES)
        if each["spec"].get("group") in groups and each["spec"].get("service")
    ]


async def _installed_crd(kube: Kube, kind: type[Object]) -> list[Finding]:
    api = kind.api
    installed = await kube.get(CustomResourceDefinition.api, Key("", api.resource))
    if installed is None:
        return []
    name, replace = f"CustomResourceDefinition {api.resource}", "replace it with `kubebus crds`"
    ours = custom_resource_definition(kind)["spec"]["versions"][0]
    served = {each["name"]: each for each in installed["spec"]["versions"] if each["served"]}
    if (theirs := served.get(api.version)) is None:
        return [Finding("conflict", name, f"it does not serve {api.version}", replace)]
    if "status" not in ours.get("subresources", {}):
        return []
    # Only for the built-in services does the bridge lack the right to write status without it.
    if "status" not in (theirs.get("subresources") or {}) and upstreams_of(api.group):
        return [Finding("conflict", name, "it has no status subresource", replace)]
    wanted, kept = (each["schema"]["openAPIV3Schema"] for each in (ours, theirs))
    pruned = list(dropped_fields({"properties": {"status": wanted["properties"]["status"]}}, kept))
    problem = f"it drops {', '.join(pruned)}"
    return [Finding("warning", name, problem, f"do without, or {replace}")] if pruned else []
