"""Reads the objects that a placement selects from the hub's API server.

An object that is missing from a selection is deleted on the members, so a partial read is an error.
"""

from collections.abc import Collection, Sequence
from http import HTTPStatus
from typing import NamedTuple

import kubebus as kb
from kubebus_schemas.apis.fleet.placement import Placement, ResourceSelector
from kubebus_schemas.apis.fleet.placement_status import ResourceIdentifier
from kubebus_schemas.apis.portability import TRANSIENT_GROUPS
from kubebus_schemas.kinds import CustomResourceDefinition
from kubebus_services.placement.manifests import digest, is_placeable, manifests_of
from kubebus_services.placement.typos import SelectorMatches

_RESERVED_NAMES = ("default", "kubebus-system")
_RESERVED_PREFIXES = ("kube-", "fleet-", "karmada-")


class Matched(NamedTuple):
    """The objects that the selectors match, without the content of namespaces."""

    documents: list[kb.Json]
    matches: SelectorMatches


class Selection:
    """What one placement selects, for one reconcile. A change to any of it wakes the placement."""

    def __init__(self, ctx: kb.Context, placement: Placement) -> None:
        self._ctx = ctx
        self._placement = placement
        self._matched: Matched | None = None
        self._manifests: list[kb.Json] | None = None

    async def summary(self) -> tuple[str, SelectorMatches]:
        """The content's digest and the selectors' matches, from memory, so they may lag a little.

        A change to an object of a selected kind runs the selectors again. The namespaces' content
        is listed again only if it has changed, or the matched objects have.
        """

        async def summarize() -> tuple[str, SelectorMatches]:
            matched = await self.matched()
            fingerprint = digest(manifests_of(matched.documents)), matched.matches.namespaces
            return await self._ctx.remembered("content", fingerprint, hash_content), matched.matches

        async def hash_content() -> str:
            return digest(await self.manifests())

        selectors = self._placement.spec.resource_selectors
        return await self._ctx.remembered("matches", selectors, summarize)

    async def check(self) -> None:
        """Raises if a selector is invalid. It does not read the namespaces' content."""

        async def run() -> None:
            await self.matched()

        await self._ctx.remembered("selectors", self._placement.spec.resource_selectors, run)

    async def manifests(self) -> list[kb.Json]:
        """The manifests to place, read from the API server once in this reconcile."""
        if self._manifests is None:
            self._manifests = await _read_content(self._ctx, self._placement, await self.matched())
        return self._manifests

    async def matched(self) -> Matched:
        """What the selectors match, read from the API server once in this reconcile."""
        if self._matched is None:
            self._ctx.wake_on(api=CustomResourceDefinition.api)
            self._matched = await _run_selectors(self._ctx, self._placement)
        return self._matched


async def _read_content(ctx: kb.Context, placement: Placement, matched: Matched) -> list[kb.Json]:
    namespaces = matched.matches.namespaces
    ctx.wake_on(api=CustomResourceDefinition.api)
    for namespace in namespaces:
        ctx.wake_on(namespace=namespace)
    served = await ctx.kube.served(ignoring=TRANSIENT_GROUPS) if namespaces else []
    await _check_no_kind_is_missing(ctx, placement, namespaces, served)
    apis = [api for api in served if api.namespaced and is_placeable(api)]
    lists = await kb.together(*(_list(ctx, api, name) for name in namespaces for api in apis))
    return manifests_of([*matched.documents, *(each for found in lists for each in found)])


async def _run_selectors(ctx: kb.Context, placement: Placement) -> Matched:
    chosen: dict[tuple[str, str, str], kb.Json] = {}
    namespaces, unmatched = [], []
    _check_not_reserved(placement.key.namespace, "it is in", "move it")
    for position, selector in enumerate(placement.spec.resource_selectors):
        path = f"spec.resourceSelectors[{position}]"
        found = await _run_selector(ctx, placement, selector, path)
        found = [each for each in found if "deletionTimestamp" not in each["metadata"]]
        if not found and _names_searched_namespace(selector):
            raise _invalid(f"{path}: the hub has no namespace {selector.name}; create it")
        if not found:
            unmatched.append(position)
        for document in found:
            name = document["metadata"]["name"]
            if chosen.setdefault((selector.group, selector.kind, name), document) is not document:
                raise _invalid(f"{path} selects {selector.kind} {name} a second time; narrow it")
            if selector.selects_namespaces:
                _check_not_reserved(name, f"{path} selects", "narrow it")
                if selector.selection_scope == "NamespaceWithResources":
                    namespaces.append(name)
    identifiers = frozenset(map(ResourceIdentifier.of, chosen.values()))
    return Matched(list(chosen.values()), SelectorMatches(identifiers, unmatched, namespaces))


def _check_not_reserved(namespace: str, subject: str, remedy: str) -> None:
    if namespace in _RESERVED_NAMES or namespace.startswith(_RESERVED_PREFIXES):
        raise _invalid(f"{subject} the reserved namespace {namespace}; {remedy}")


def _names_searched_namespace(selector: ResourceSelector) -> bool:
    scope = selector.selection_scope
    return selector.selects_namespaces and scope == "NamespaceWithResourceSelectors"


def _searched_namespace(placement: Placement) -> str:
    """The only namespace in which selectors may name namespaced kinds, if there is one."""
    named = filter(_names_searched_namespace, placement.spec.resource_selectors)
    return placement.key.namespace or next((each.name for each in named), "")


async def _run_selector(
    ctx: kb.Context, placement: Placement, selector: ResourceSelector, path: str
) -> list[kb.Json]:
    named = f"kind {selector.kind!r} in group {selector.group!r}, version {selector.version!r}"
    api = await ctx.kube.resolve(selector.group, selector.version, selector.kind)
    if api is None or not selector.version:
        raise _invalid(f"{path}: the hub does not serve {named}; correct it, or install its CRD")
    namespace = _searched_namespace(placement) if api.namespaced else ""
    if api.namespaced and not namespace:
        raise _invalid(f"{path}: {named} is namespaced; select its Namespace instead")
    if placement.api.namespaced and not api.namespaced:
        raise _invalid(f"{path}: {named} is cluster-scoped; use a ClusterResourcePlacement")
    if not is_placeable(api):
        if namespace:
            raise _invalid(f"{path}: objects of {named} are never placed; remove it")
        return []
    ctx.wake_on(namespace=namespace, api=None if namespace else api)
    try:
        if not selector.name:
            return await _list(ctx, api, namespace, str(selector.label_selector or ""))
        document = await ctx.kube.get(api, kb.Key(namespace, selector.name))
    except kb.ApiError as error:
        if isinstance(error, kb.NotServed) or error.code == HTTPStatus.METHOD_NOT_ALLOWED:
            raise _invalid(f"{path}: the hub stores no objects of {named}; remove it") from None
        raise
    return [document] if document else []


async def _list(
    ctx: kb.Context, api: kb.Api, namespace: str = "", selector: str = ""
) -> list[kb.Json]:
    """Adds `apiVersion` and `kind`, which the items in a built-in kind's list lack."""
    documents = await ctx.kube.list(api, namespace, selector)
    return [each | {"apiVersion": api.api_version, "kind": api.kind} for each in documents]


def _invalid(message: str) -> kb.Stalled:
    return kb.Stalled("InvalidResourceSelectors", message)


async def _check_no_kind_is_missing(
    ctx: kb.Context,
    placement: Placement,
    namespaces: Collection[str],
    served: Sequence[kb.Api],
) -> None:
    """Fails if a placed kind has a CRD but is not served, because it may still have objects."""
    selected, names = placement.status.selected_resources, set(namespaces)
    placed = {id.group_kind for id in selected if id.namespace in names}
    if missing := placed - {(api.group, api.kind) for api in served}:
        for crd in await ctx.kube.list(CustomResourceDefinition.api):
            if (crd["spec"]["group"], crd["spec"]["names"]["kind"]) in missing:
                raise kb.Failed(
                    "SelectionIncomplete",
                    f"the hub has the CRD {crd['metadata']['name']} but does not serve it, so its "
                    "objects cannot be read; serve one of its versions, or delete it",
                )
