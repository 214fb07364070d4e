"""Gives its verdict to an eviction that has no placement to judge it."""

from typing import ClassVar

import kubebus as kb
from kubebus_schemas.apis.fleet.evictions import ClusterResourcePlacementEviction
from kubebus_schemas.apis.fleet.placement import ClusterResourcePlacement
from kubebus_services.placement.evictions.judging import store_verdict
from kubebus_services.placement.evictions.verdict import NO_PLACEMENT

_RECHECK_SECONDS = 5


class PlacementMetadata(kb.Object):
    api: ClassVar = ClusterResourcePlacement.api


controller = kb.Controller(
    ClusterResourcePlacementEviction,
    rights=[kb.Right(ClusterResourcePlacementEviction, "patch", subresource="status")],
    conditions=(),
    optional=True,
)


@controller.reconciler
async def reconcile(eviction: ClusterResourcePlacementEviction, ctx: kb.Context) -> None:
    if eviction.verdict:
        return
    placement = await ctx.fetch(PlacementMetadata, eviction.spec.placement_name)
    if placement is None or placement.deleting:
        await store_verdict(ctx, eviction, NO_PLACEMENT)
    else:
        ctx.waiting_for("its verdict", "the placement has not judged it yet")
        ctx.wake_after(_RECHECK_SECONDS)  # the placement may be deleted before it does
