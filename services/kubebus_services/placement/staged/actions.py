"""Carries out what the planner has decided: the writes to bindings and approval requests."""

import msgspec

import kubebus as kb
from kubebus_schemas.apis.fleet import staged_updates as api
from kubebus_schemas.apis.fleet.scopes import scope_of
from kubebus_schemas.apis.fleet.snapshots import UPDATE_RUN_ANNOTATION
from kubebus_schemas.apis.fleet.staged_updates import UpdateRun
from kubebus_services.placement.bindings import binding_patch
from kubebus_services.placement.conditions import updated
from kubebus_services.placement.overrides.pins import pin_all
from kubebus_services.placement.overrides.reading import snapshotted
from kubebus_services.placement.staged import observation
from kubebus_services.placement.staged.inputs import Inputs
from kubebus_services.placement.staged.planner import Action
from kubebus_services.placement.staged.stages import RunFailure

_ACCEPTED = kb.SetCondition(
    "ApprovalAccepted", True, "ApprovalRequestApprovalAccepted", "the run has accepted it, for good"
)


async def perform(ctx: kb.Context, run: UpdateRun, inputs: Inputs, action: Action) -> None:
    match action.verb:
        case "bind":
            await _bind(ctx, run, inputs, action.name)
        case "unbind":
            await ctx.delete(inputs.bindings[action.name])
        case "request":
            await _request(ctx, run, action)
        case "accept":
            await _accept(ctx, run, action.name)


async def _bind(ctx: kb.Context, run: UpdateRun, inputs: Inputs, cluster: str) -> None:
    snapshot, strategy = observation.snapshot_name(run), run.status.applied_strategy
    assert strategy
    if await ctx.fetch(scope_of(run).snapshot, snapshot) is None:
        raise RunFailure(
            f"the snapshot {snapshot} is gone; raise the placement's revisionHistoryLimit"
        )
    overrides = []
    for key in observation.planned_pin(observation.planned_clusters(run)[cluster]).keys:
        override = await snapshotted(ctx, key)
        if override is None or not observation.is_planned_with(run, override.snapshot_uid):
            raise RunFailure(f"the override snapshot {key}, which {cluster} was to get, is gone")
        overrides.append(override)
    binding, pin = inputs.bindings[cluster], pin_all(overrides, inputs.labels[cluster])
    patch = binding_patch(
        binding, snapshot, pin, strategy, {UPDATE_RUN_ANNOTATION: run.metadata.uid}
    )
    inputs.bindings[cluster] = await ctx.patch(binding, patch)


async def _request(ctx: kb.Context, run: UpdateRun, action: Action) -> None:
    """A request that this run did not create is never taken for its own, as it may be approved."""
    labels = {
        api.RUN_LABEL: run.name,
        api.STAGE_LABEL: action.stage,
        api.TASK_LABEL: action.task,
        api.LATEST_APPROVAL_LABEL: "true",
    }
    metadata = {"name": action.name, "labels": labels}
    spec = api.ApprovalSpec(run.name, action.stage)
    await ctx.ensure(scope_of(run).approval, {"metadata": metadata, "spec": spec})


async def _accept(ctx: kb.Context, run: UpdateRun, name: str) -> None:
    request = await ctx.child(scope_of(run).approval, name)
    if request is None or not request.holds("Approved"):
        raise kb.Outdated(f"the approval of {name} was withdrawn")
    conditions = updated(
        request.status.conditions, [_ACCEPTED], request.metadata.generation, ctx.now
    )
    patch = {"status": {"conditions": msgspec.to_builtins(conditions)}}
    await ctx.patch(request, patch, subresource="status")
