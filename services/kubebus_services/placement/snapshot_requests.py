"""Takes the snapshot that an update run asks for, so that snapshots have only one writer."""

from typing import ClassVar

import msgspec
from msgspec import field

import kubebus as kb
from kubebus_schemas.apis.fleet.placement import Placement
from kubebus_schemas.apis.fleet.staged_updates import (
    AWAITING_SNAPSHOT,
    SNAPSHOT_ANNOTATION,
    ClusterStagedUpdateRun,
    StagedUpdateRun,
    TakenSnapshot,
)
from kubebus_services.placement.snapshots import Snapshots


class _Spec(kb.Struct):
    placement_name: str = ""


class _Run(kb.Object):
    """The little of a run that shows whether it asks."""

    spec: _Spec = field(default_factory=_Spec)
    status: kb.Status = field(default_factory=kb.Status)

    def is_asking(self) -> bool:
        awaits = self.status.reason("Initialized") == AWAITING_SNAPSHOT
        return awaits and not (self.deleting or TakenSnapshot.of(self))


class ClusterRun(_Run):
    api: ClassVar = ClusterStagedUpdateRun.api


class NamespacedRun(_Run):
    api: ClassVar = StagedUpdateRun.api


def _run_kind(placement: kb.Api) -> type[_Run]:
    return NamespacedRun if placement.namespaced else ClusterRun


def watched_runs(placement: kb.Api) -> kb.Watched:
    return kb.Watched(
        _run_kind(placement),
        parent_field="spec.placementName",
        declared_only=True,
        wakes_on=_Run.is_asking,
    )


async def answer_snapshot_requests(
    ctx: kb.Context, placement: Placement, snapshots: Snapshots, highest_bound: int
) -> None:
    if not (runs := list(filter(_Run.is_asking, await ctx.children(_run_kind(placement.api))))):
        return
    await ctx.confirm_current()
    try:
        index, error = (await snapshots.ensure_latest(highest_bound, at_once=True)).index, ""
    except kb.Stalled as stalled:  # it fails the run, and holds up no rollback
        index, error = -1, stalled.message
    for run in runs:
        answer = msgspec.json.encode(TakenSnapshot(run.metadata.uid, index, error)).decode()
        await ctx.patch(run, {"metadata": {"annotations": {SNAPSHOT_ANNOTATION: answer}}})
