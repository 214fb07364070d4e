"""The `staged-update` service: it initializes update runs, and takes them through their stages.

A run changes only bindings. `placement` turns those into Works, and reports on them.
"""

from typing import Any

import kubebus as kb
from kubebus_schemas.apis.fleet.overrides import (
    ClusterResourceOverride,
    ClusterResourceOverrideSnapshot,
    ResourceOverride,
    ResourceOverrideSnapshot,
)
from kubebus_schemas.apis.fleet.scopes import CLUSTER, NAMESPACED, Scope, scope_of
from kubebus_schemas.apis.fleet.staged_updates import RUN_FINALIZER, RunStatus, UpdateRun
from kubebus_services.placement.conditions import find, unstamped
from kubebus_services.placement.staged import planner
from kubebus_services.placement.staged.actions import perform
from kubebus_services.placement.staged.initialization import Pending, initialize
from kubebus_services.placement.staged.inputs import Inputs, read_inputs, watched_inputs
from kubebus_services.placement.staged.observation import check_plan, observe
from kubebus_services.placement.staged.stages import RunFailure

_INITIALIZED = kb.SetCondition(
    "Initialized", True, "UpdateRunInitializedSuccessfully", "its plan is in status.stagesStatus"
)
_PLANNED = kb.SetCondition(
    "Progressing", False, "UpdateRunWaiting", "it has only been planned; set spec.state to Run"
)
_RESCHEDULING = kb.SetCondition(
    "Progressing", False, "UpdateRunWaiting", "waiting for an edit of the placement to be scheduled"
)
_OVERRIDE_KINDS = (
    *(ClusterResourceOverride, ClusterResourceOverrideSnapshot),
    *(ResourceOverride, ResourceOverrideSnapshot),
)
_MAX_ACTIONS = 500
"""For one reconcile. Each write wakes the run, so the rest follow."""


async def reconcile(run: UpdateRun, ctx: kb.Context) -> None:
    initialized, ended = (
        find(run.status.conditions, each) for each in ("Initialized", "Succeeded")
    )
    if initialized and initialized.status == "False":
        _report(ctx, run, run.status, unstamped(initialized))
    elif ended:
        outcome = planner.outcome(ended.status == "True", ended.message)
        _report(ctx, run, run.status, _INITIALIZED, *outcome)
    elif not run.status.holds("Initialized"):
        await _initialize(ctx, run)
    else:
        await _execute(ctx, run)


async def _execute(ctx: kb.Context, run: UpdateRun) -> None:
    try:
        status, conditions = await _advance(ctx, run)
    except RunFailure as failure:
        message = f"{failure}; nothing is rolled back, so create another run"
        status = planner.aborted(run.status, message, ctx.now)
        conditions = planner.outcome(False, message)
        ctx.event("UpdateRunFailed", message, warning=True)
    _report(ctx, run, status, _INITIALIZED, *conditions)


async def _initialize(ctx: kb.Context, run: UpdateRun) -> None:
    try:
        _report(ctx, run, await initialize(ctx, run), _INITIALIZED)
        ctx.wake_after(0)
    except Pending as pending:
        ctx.record(pending.condition)
    except RunFailure as failure:
        ctx.condition("Initialized", False, "UpdateRunInitializedFailed", str(failure))
        ctx.event("UpdateRunInitializedFailed", str(failure), warning=True)


async def _advance(ctx: kb.Context, run: UpdateRun) -> tuple[RunStatus, list[kb.SetCondition]]:
    inputs = await read_inputs(ctx, run, fresh=False)
    try:
        plan = await _plan(ctx, run, inputs)
    except RunFailure:  # an abort is final, and the caches lag independently of one another
        plan = await _plan(ctx, run, inputs := await read_inputs(ctx, run, fresh=True))
    if plan.actions and planner.commitments(plan.status) <= _stored_commitments(ctx, run):
        await ctx.confirm_current()
        plan = await _plan(ctx, run, inputs := await read_inputs(ctx, run, fresh=True))
        if planner.commitments(plan.status) <= _stored_commitments(ctx, run):
            for action in plan.actions[:_MAX_ACTIONS]:
                await perform(ctx, run, inputs, action)
            plan = await _plan(ctx, run, inputs)
    for moment in plan.wake_at:
        ctx.wake_at(moment)
    return plan.status, plan.conditions


def _stored_commitments(ctx: kb.Context, run: UpdateRun) -> set[tuple[str, ...]]:
    return planner.commitments(ctx.as_stored(run).status)


async def _plan(ctx: kb.Context, run: UpdateRun, inputs: Inputs) -> planner.Plan:
    check_plan(run, inputs)
    if run.spec.state == "Initialize" or inputs.policy_index is None:
        waiting = _PLANNED if run.spec.state == "Initialize" else _RESCHEDULING
        return planner.Plan(run.status, [waiting], [], [])
    observed = observe(run, inputs, await ctx.children(scope_of(run).approval))
    is_stopped, namespace = run.spec.state == "Stop", run.key.namespace
    plan = planner.advance(
        run.status, observed, is_stopped=is_stopped, now=ctx.now, namespace=namespace
    )
    going = {name for name, binding in inputs.bindings.items() if binding.deleting}
    return plan._replace(
        actions=[a for a in plan.actions if a.verb != "unbind" or a.name not in going]
    )


def _report(
    ctx: kb.Context, run: UpdateRun, status: RunStatus, *conditions: kb.SetCondition
) -> None:
    if status.deletion_stage_status:
        ctx.report(planner.restamped(status, run.metadata.generation))
    ctx.record(*conditions)


async def finalize(run: UpdateRun, ctx: kb.Context) -> None:
    """It undoes nothing on the clusters."""
    requests = await ctx.children(scope_of(run).approval)
    await kb.together(*(ctx.delete(each) for each in requests if not each.deleting))


def _controller(scope: Scope) -> kb.Controller[Any]:
    inputs = watched_inputs(scope)
    controller = kb.Controller[Any](
        scope.run,
        owns=[scope.approval],
        reads=inputs,
        rights=[
            *(kb.Right(each.kind, "list") for each in inputs),
            *(kb.Right(each, "get", "list") for each in _OVERRIDE_KINDS),
            kb.Right(scope.strategy, "get"),
            kb.Right(scope.snapshot, "get"),
            kb.Right(scope.binding, "patch", "delete"),
            kb.Right(scope.approval, "patch", subresource="status"),
        ],
        finalizer=RUN_FINALIZER,
        # A failed reconcile shows in the first, which alone is no part of the run's memory.
        conditions=["Progressing", "Initialized", "Succeeded"],
        takes_over=True,
    )
    controller.reconciler(reconcile)
    controller.cleanup(finalize)
    return controller


service = kb.Service(
    "staged-update",
    *map(_controller, (CLUSTER, NAMESPACED)),
    crds=[kind for s in (CLUSTER, NAMESPACED) for kind in (s.run, s.strategy, s.approval)],
    local=kb.LocalRun(needs_members=True),
)
