"""Tells the hub the member's version, served APIs, capacity and namespaces."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import NoReturn

from msgspec.structs import replace

import kubebus as kb
from kubebus_schemas.apis.fleet.cluster import MAX_NAMESPACES, ResourceUsage
from kubebus_schemas.apis.karmada.cluster import ApiEnablement, ApiResource, NodeSummary
from kubebus_schemas.core.documents import conditions_of
from kubebus_schemas.core.quantities import parse_quantity
from kubebus_schemas.kinds import Namespace, Node, Pod
from kubebus_services.membership import protocol
from kubebus_services.membership.agent.ownership import holder_names
from kubebus_services.membership.protocol import SINGLETON, ClusterInfo

_REFRESH_SECONDS = 60.0
_DEBOUNCE_SECONDS = 0.5
_RESOURCES = ("cpu", "memory")

Amounts = dict[str, Fraction]


class ClusterInfoSender:
    def __init__(self, agent: kb.AgentContext, info: ClusterInfo) -> None:
        self.has_sent = asyncio.Event()
        self._agent = agent
        self._info = info
        self._namespaces: dict[str, str] | None = None

    async def run(self) -> NoReturn:
        async with kb.alongside(self._follow_namespaces()):
            while True:
                self._info = await _refreshed(self._agent.kube, self._info)
                self.has_sent.set()
                self._send()
                await asyncio.sleep(_REFRESH_SECONDS)

    def _send(self) -> None:
        if self.has_sent.is_set():
            info = replace(self._info, namespaces=self._namespaces)
            self._agent.signal(protocol.CLUSTER_INFO, SINGLETON, info)

    async def _follow_namespaces(self) -> None:
        """They are watched, because a ResourcePlacement waits for its own to appear."""
        async for documents in kb.follow(self._agent.kube, Namespace.api):
            self._namespaces = live_namespaces(documents.values(), self._agent.name)
            self._send()
            await asyncio.sleep(_DEBOUNCE_SECONDS)


def live_namespaces(documents: Iterable[kb.Json], member: str) -> dict[str, str]:
    live = {
        each["metadata"]["name"]: min(holder_names(each, member), default="")
        for each in documents
        if "deletionTimestamp" not in each["metadata"]
    }
    return dict(sorted(live.items())[: MAX_NAMESPACES + 1])


async def _refreshed(kube: kb.Kube, info: ClusterInfo) -> ClusterInfo:
    with contextlib.suppress(kb.KubeError):
        info = replace(info, kubernetes_version=await kube.version())
        info = with_nodes(info, await kube.list(Node.api), await _requested(kube))
    try:
        return replace(info, apis=_enablements(await kube.served()))
    except kb.KubeError:
        return replace(info, apis=None)


async def _requested(kube: kb.Kube) -> Amounts | None:
    """What the pods request, or `None` if the agent may not list them."""
    pages = []
    try:
        async for pods, _ in kube.pages(Pod.api):
            pages.append(requests_of(pods))
    except kb.ApiError as error:
        if not error.is_refusal:
            raise
        return None
    return {name: sum((page[name] for page in pages), Fraction()) for name in _RESOURCES}


def requests_of(pods: Iterable[kb.Json]) -> Amounts:
    """Sums the containers of the pods that have a node and have not finished."""
    return _totals(
        container.get("resources", {}).get("requests", {})
        for pod in pods
        if pod["spec"].get("nodeName")
        and pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")
        for container in pod["spec"]["containers"]
    )


def _enablements(apis: Sequence[kb.Api]) -> tuple[ApiEnablement, ...]:
    groups = defaultdict(list)
    for api in sorted(apis, key=lambda each: (each.api_version, each.plural)):
        groups[api.api_version].append(ApiResource(api.plural, api.kind))
    return tuple(ApiEnablement(name, tuple(resources)) for name, resources in groups.items())


def with_nodes(
    info: ClusterInfo, nodes: Sequence[kb.Json], requested: Amounts | None = None
) -> ClusterInfo:
    statuses = [node.get("status", {}) for node in nodes]
    ready = sum(conditions_of(each).get("Ready") == "True" for each in statuses)
    capacity, allocatable = (
        _totals(status.get(name, {}) for status in statuses) for name in ("capacity", "allocatable")
    )
    usage = ResourceUsage(_quantities(capacity), _quantities(allocatable))
    if requested:
        free = {name: max(allocatable[name] - requested[name], Fraction()) for name in _RESOURCES}
        usage = replace(usage, available=_quantities(free))
    return replace(info, nodes=NodeSummary(len(nodes), ready), resources=usage)


def _totals(amounts: Iterable[kb.Json]) -> Amounts:
    totals = dict.fromkeys(_RESOURCES, Fraction())
    for each in amounts:
        for name in _RESOURCES:
            totals[name] += parse_quantity(each.get(name, "0")) or 0
    return totals


def _quantities(amounts: Mapping[str, Fraction]) -> dict[str, int | str]:
    millicores = int(1000 * amounts["cpu"])
    cpu = f"{millicores}m" if millicores % 1000 else str(millicores // 1000)
    return {"cpu": cpu, "memory": f"{amounts['memory'] // 1024}Ki"}
