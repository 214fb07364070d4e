"""Makes a run's plan, once: its snapshot, its stages' clusters, and each cluster's overrides."""

import re
from collections.abc import Sequence

import msgspec

import kubebus as kb
from kubebus_schemas.apis.fleet.scopes import scope_of
from kubebus_schemas.apis.fleet.staged_updates import (
    AWAITING_SNAPSHOT,
    DELETE_STAGE,
    ClusterUpdate,
    RunStatus,
    Stage,
    StageStatus,
    StageTask,
    StrategySpec,
    TakenSnapshot,
    TaskStatus,
    UpdateRun,
)
from kubebus_schemas.apis.fleet.work import parse_number
from kubebus_services.placement.overrides.pins import pin_for
from kubebus_services.placement.overrides.reading import current_overrides
from kubebus_services.placement.snapshot_reading import Snapshot, read_snapshot
from kubebus_services.placement.staged.inputs import Inputs, PlacementSummary, read_inputs
from kubebus_services.placement.staged.stages import RunFailure, assign

_RETRIED_REASONS = ("SelectionIncomplete", "SnapshotFailed", "ReconcileFailed", "ReconcileTimeout")
_RECHECK_SECONDS = 1


class Pending(Exception):
    """The run cannot be initialized yet."""

    def __init__(self, message: str, reason: str = "UpdateRunInitializing") -> None:
        self.condition = kb.SetCondition("Initialized", None, reason, message)


async def initialize(ctx: kb.Context, run: UpdateRun) -> RunStatus:
    """Raises `Pending` or `RunFailure`. A failure is final, so all that it reads is fresh."""
    await read_inputs(ctx, run, fresh=False)
    inputs = await read_inputs(ctx, run, fresh=True)
    strategy = await _strategy(ctx, run)
    placement, picked = _scheduled_placement(run, inputs), inputs.picked
    assigned = assign(strategy.stages, picked)
    snapshot = await _snapshot(ctx, run, placement)
    overrides = await current_overrides(ctx, placement.key, snapshot.placed)
    if unready := [each for each in overrides if not each.snapshot]:
        ctx.wake_after(_RECHECK_SECONDS)
        raise Pending(f"waiting for a snapshot of {unready[0]}")

    def cluster(name: str) -> ClusterUpdate:
        pin = pin_for(overrides, picked[name])
        return ClusterUpdate(name, pin.cluster_scoped, pin.namespaced)

    return RunStatus(
        resource_snapshot_index_used=str(snapshot.index),
        policy_snapshot_index_used=inputs.policy_index or "",
        policy_observed_cluster_count=len(picked),
        applied_strategy=placement.spec.strategy.apply_strategy,
        staged_update_strategy_snapshot=strategy,
        stages_status=tuple(
            stage_status(run.name, spec, tuple(map(cluster, names)))
            for spec, names in zip(strategy.stages, assigned, strict=True)
        ),
        deletion_stage_status=StageStatus(
            DELETE_STAGE, tuple(map(ClusterUpdate, inputs.unscheduled))
        ),
        input_uids=(placement.metadata.uid, *(each.snapshot_uid for each in overrides)),
    )


def stage_status(run: str, spec: Stage, clusters: tuple[ClusterUpdate, ...]) -> StageStatus:
    before = _tasks(spec.before_stage_tasks, f"{run}-before-{spec.name}")
    after = _tasks(spec.after_stage_tasks, f"{run}-after-{spec.name}")
    return StageStatus(spec.name, clusters, before, after)


def _tasks(tasks: Sequence[StageTask], request: str) -> tuple[TaskStatus, ...]:
    return tuple(
        TaskStatus(each.type, request if each.type == "Approval" else "") for each in tasks
    )


def _scheduled_placement(run: UpdateRun, inputs: Inputs) -> PlacementSummary:
    named = f"{scope_of(run).placement.api.kind} {run.spec.placement_name!r}"
    if (placement := inputs.placement) is None:
        raise RunFailure(f"there is no {named}; create it, and then another run")
    if placement.spec.strategy.type != "External":
        raise RunFailure(f"{named} rolls out by itself; set its spec.strategy.type to External")
    scheduled = placement.scheduled
    if scheduled and scheduled.status == "False" and scheduled.reason not in _RETRIED_REASONS:
        raise RunFailure(f"{named} is not scheduled: {scheduled.message}")
    if scheduled is None or inputs.policy_index is None:
        cause = f": {scheduled.message}" if scheduled and scheduled.status == "False" else ""
        raise Pending(f"waiting for {named} to be scheduled{cause}")
    if not (inputs.picked or inputs.unscheduled):
        raise RunFailure(f"{named} has picked no cluster; check its spec.policy")
    return placement


async def _strategy(ctx: kb.Context, run: UpdateRun) -> StrategySpec:
    api, name = scope_of(run).strategy.api, run.spec.staged_rollout_strategy_name
    is_name = re.fullmatch(r"[a-z0-9][-a-z0-9.]*", name)
    if not (is_name and (document := await ctx.kube.get(api, kb.Key(run.key.namespace, name)))):
        raise RunFailure(f"there is no {api.kind} {name!r}; create it, and then another run")
    try:
        return msgspec.convert(document["spec"], StrategySpec)
    except msgspec.ValidationError as error:
        raise RunFailure(f"the spec of {api.kind} {name} is not valid: {error}") from None


async def _snapshot(ctx: kb.Context, run: UpdateRun, placement: PlacementSummary) -> Snapshot:
    if wanted := run.spec.resource_snapshot_index:
        index = parse_number(wanted)
    elif (taken := TakenSnapshot.of(run)) is None:
        raise Pending("waiting for the service `placement` to take a snapshot", AWAITING_SNAPSHOT)
    elif taken.error:
        raise RunFailure(f"no snapshot of {placement.name} can be taken: {taken.error}")
    else:
        index, wanted = taken.index, str(taken.index)
    snapshot, content = await read_snapshot(ctx, placement, index)
    if snapshot is None or content is None:
        listing = f"kubectl get {scope_of(run).snapshot.api.plural}"
        raise RunFailure(f"{placement.name} has no snapshot of index {wanted!r}; see `{listing}`")
    return snapshot
