"""Under NamespaceAccessible, copies a placement's stored status into its selected namespace."""

import contextlib

import msgspec
from msgspec.structs import replace

import kubebus as kb
from kubebus_schemas.apis.fleet.placement import ClusterResourcePlacementStatus, Placement
from kubebus_schemas.apis.fleet.placement_status import ClusterStatus, PlacementStatus
from kubebus_schemas.core.objects import timestamp
from kubebus_schemas.kinds import Namespace
from kubebus_services.placement.findings import Findings

SYNCED = "ClusterResourcePlacementStatusSynced"

_RETRY_SECONDS = 30


async def sync_status_copy(ctx: kb.Context, placement: Placement) -> None:
    if placement.spec.status_reporting_scope != "NamespaceAccessible":
        return
    stored = ctx.as_stored(placement).status
    # After an invalid edit of the selectors, the copy stays where it was, and says what is wrong.
    placed = (r.name for r in stored.selected_resources if r.group_kind == ("", "Namespace"))
    named = (each.name for each in placement.spec.resource_selectors if each.selects_namespaces)
    if not (namespace := next(placed, "") or next(named, "")):
        return
    ctx.wake_on(api=Namespace.api)
    try:
        await _write(ctx, placement, namespace, shareable(stored))
    except (kb.ApiError, kb.NotOwned) as error:
        cause = error.message if isinstance(error, kb.NotOwned) else kb.redact_error(error)
        ctx.condition(SYNCED, False, "StatusSyncFailed", f"in the namespace {namespace}: {cause}")
        ctx.wake_after(_RETRY_SECONDS)
    else:
        ctx.condition(SYNCED, True, "StatusSyncSucceeded", f"it is copied to {namespace}")


def shareable(status: PlacementStatus) -> PlacementStatus:
    """Without the values that differ, which may be those of objects outside the namespace."""

    def entry(each: ClusterStatus) -> ClusterStatus:
        _, drifted, diffed = Findings(
            (), each.drifted_placements, each.diffed_placements
        ).without_values()
        return replace(each, drifted_placements=drifted, diffed_placements=diffed)

    return PlacementStatus(
        conditions=tuple(each for each in status.conditions if each.type != SYNCED),
        observed_resource_index=status.observed_resource_index,
        selected_resources=status.selected_resources,
        placement_statuses=tuple(map(entry, status.placement_statuses)),
    )


async def _own_copy(
    ctx: kb.Context, placement: Placement, namespace: str
) -> ClusterResourcePlacementStatus | None:
    """It adopts the one that an earlier placement of this name has orphaned."""
    try:
        return await ctx.child(ClusterResourcePlacementStatus, placement.name, namespace)
    except kb.NotOwned:
        copy = await ctx.fetch(ClusterResourcePlacementStatus, placement.name, namespace)
        if copy is None or copy.metadata.owner_references:
            raise
    owners = [placement.controller_reference()]
    return await ctx.patch(copy, {"metadata": {"ownerReferences": owners}})


async def _write(
    ctx: kb.Context, placement: Placement, namespace: str, status: PlacementStatus
) -> None:
    copy = await _own_copy(ctx, placement, namespace)
    with contextlib.suppress(msgspec.ValidationError):  # whoever has the namespace may edit it
        if copy and msgspec.convert(copy.source_status, PlacementStatus) == status:
            return
    source = {k: v for k, v in msgspec.to_builtins(status).items() if k != "observedGeneration"}
    fields = {"sourceStatus": source, "lastUpdatedTime": timestamp(ctx.now)}
    if copy:
        await ctx.patch(
            copy, [{"op": "add", "path": f"/{k}", "value": v} for k, v in fields.items()]
        )
    else:
        metadata = {"name": placement.name, "namespace": namespace}
        await ctx.create(ClusterResourcePlacementStatus, {"metadata": metadata} | fields)
