"""Reads overrides and their snapshots from the API server, as their values are not on the bus."""

from collections.abc import Sequence

import kubebus as kb
from kubebus_schemas.apis.fleet import overrides as api
from kubebus_schemas.apis.fleet.overrides import OVERRIDE_LABEL, OverrideSnapshot
from kubebus_schemas.apis.fleet.placement_status import ResourceIdentifier
from kubebus_schemas.apis.fleet.snapshots import LATEST_LABEL
from kubebus_schemas.core.documents import digest
from kubebus_services.placement.overrides.pins import applicable
from kubebus_services.placement.overrides.rules import Override


def snapshot_kind(namespace: str) -> type[OverrideSnapshot]:
    return api.ResourceOverrideSnapshot if namespace else api.ClusterResourceOverrideSnapshot


def namespaces_of(placed: Sequence[ResourceIdentifier]) -> list[str]:
    return sorted({each.namespace for each in placed} - {""})


async def current_overrides(
    ctx: kb.Context, placement: kb.Key, placed: Sequence[ResourceIdentifier]
) -> list[Override]:
    """Those that apply to the objects. One whose spec has no snapshot yet names none."""

    async def in_namespace(namespace: str) -> list[Override]:
        kind = api.ResourceOverride if namespace else api.ClusterResourceOverride
        documents = await _list(ctx.kube, kind.api, namespace)
        live = (each for each in documents if "deletionTimestamp" not in each["metadata"])
        found = applicable((Override(kb.Key.of(d), d["spec"]) for d in live), placement, placed)
        if not found:
            return []
        latest = await _list(
            ctx.kube, snapshot_kind(namespace).api, namespace, f"{LATEST_LABEL}=true"
        )
        by_spec = {(each.key, digest(each.spec)): each for each in map(_of_snapshot, latest)}
        return [by_spec.get((each.key, digest(each.spec)), each) for each in found]

    scopes = ["", *namespaces_of(placed)] if placed else []
    return [each for found in await kb.together(*map(in_namespace, scopes)) for each in found]


async def snapshotted(ctx: kb.Context, snapshot: kb.Key) -> Override | None:
    """The override as one of its snapshots has it."""
    try:
        document = await ctx.kube.get(snapshot_kind(snapshot.namespace).api, snapshot)
    except kb.NotServed:
        await ctx.kube.check_ready()
        return None
    return _of_snapshot(document) if document else None


def _of_snapshot(document: kb.Json) -> Override:
    metadata, (namespace, name) = document["metadata"], kb.Key.of(document)
    override = kb.Key(namespace, metadata.get("labels", {}).get(OVERRIDE_LABEL, ""))
    return Override(override, document["spec"].get("overrideSpec", {}), name, metadata["uid"])


async def _list(kube: kb.Kube, kind: kb.Api, namespace: str, selector: str = "") -> list[kb.Json]:
    try:
        return await kube.list(kind, namespace, selector)
    except kb.NotServed:
        await kube.check_ready()  # a server that is starting may not know its CRDs yet
        return []
