"""Judges a placement's evictions within its own reconcile, and so one at a time.

An eviction that may go ahead first marks the binding. Then its verdict is stored, and only then is
the binding deleted. So a retry finds the same binding, and never one that has replaced it.
"""

from collections import defaultdict

import msgspec

import kubebus as kb
from kubebus_schemas.apis.fleet.cluster import NAMESPACE_PREFIX
from kubebus_schemas.apis.fleet.evictions import (
    ClusterResourcePlacementDisruptionBudget,
    ClusterResourcePlacementEviction,
)
from kubebus_schemas.apis.fleet.placement import Placement
from kubebus_schemas.apis.fleet.snapshots import EVICTED_ANNOTATION, ClusterResourceBinding
from kubebus_schemas.apis.fleet.work import Work
from kubebus_services.placement.bindings import current_conditions
from kubebus_services.placement.conditions import updated
from kubebus_services.placement.evictions.verdict import EXECUTED, BindingState, Verdict, judge
from kubebus_services.placement.step import Step
from kubebus_services.placement.targets import TargetCluster, Targets

WATCHED_EVICTIONS = kb.Watched(
    ClusterResourcePlacementEviction,
    parent_field="spec.placementName",
    wakes_on=lambda each: each.verdict is None,
)


async def judge_evictions(
    ctx: kb.Context, step: Step, placement: Placement, targets: Targets
) -> None:
    if await _pending(ctx, uncached=False) and (pending := await _pending(ctx, uncached=True)):
        await _refresh_targets(ctx, targets)
        budget = await ctx.fetch(ClusterResourcePlacementDisruptionBudget, placement.name)
        for eviction in pending:
            target = targets.get(eviction.spec.cluster_name)
            mark = f"{eviction.name}/{eviction.metadata.uid}"
            marks = target.binding.metadata.annotations if target and target.binding else {}
            verdict = EXECUTED
            if marks.get(EVICTED_ANNOTATION) != mark:
                states = [_state_of(each) for each in targets.values() if each.binding]
                limits = budget.spec if budget else None
                verdict = judge(eviction.spec.cluster_name, placement.spec.policy, states, limits)
            if verdict.is_executed and target and not target.is_evicted:
                await target.mark_evicted(mark)
            await store_verdict(ctx, eviction, verdict)
    await step.run(TargetCluster.remove, (each for each in targets.values() if each.is_evicted))


async def store_verdict(
    ctx: kb.Context, eviction: ClusterResourcePlacementEviction, verdict: Verdict
) -> None:
    """It is written directly, because the binding's deletion must wait until it is stored."""
    previous, generation = eviction.status.conditions, eviction.metadata.generation
    conditions = msgspec.to_builtins(updated(previous, verdict.conditions(), generation, ctx.now))
    await ctx.patch(eviction, {"status": {"conditions": conditions}}, subresource="status")


async def _pending(ctx: kb.Context, *, uncached: bool) -> list[ClusterResourcePlacementEviction]:
    evictions = await ctx.children(ClusterResourcePlacementEviction, uncached=uncached)
    pending = (each for each in evictions if each.verdict is None and not each.deleting)
    return sorted(pending, key=lambda each: (each.metadata.creation_timestamp, each.name))


async def _refresh_targets(ctx: kb.Context, targets: Targets) -> None:
    """A verdict is final, so it is based on what the API server has now."""
    await ctx.confirm_current()
    bindings = await ctx.children(ClusterResourceBinding, uncached=True)
    by_cluster = {each.spec.target_cluster: each for each in bindings}
    works = defaultdict[str, dict[str, Work]](dict)
    for work in await ctx.children(Work, uncached=True):
        works[work.key.namespace][work.name] = work
    for name, target in targets.items():
        target.binding, target.works.by_name = by_cluster.get(name), works[NAMESPACE_PREFIX + name]


def _state_of(target: TargetCluster) -> BindingState:
    assert target.binding
    last = next(reversed(target.progress().conditions), None)
    outcome = (last.type, last.holds) if last else ("", None)
    # Only the binding's status knows that its Works could not be written.
    stored = current_conditions(target.binding)
    is_unwritten = any(
        c.status == "False" for c in stored if c.type in ("Overridden", "WorkSynchronized")
    )
    return BindingState(
        target.name,
        is_deleting=target.binding.deleting or target.is_evicted,
        was_bound=bool(target.binding.spec.resource_snapshot_name or target.works.by_name),
        is_available=outcome == ("Available", True),
        needs_no_budget=is_unwritten or outcome[1] is False or outcome == ("DiffReported", True),
        is_online=target.member is not None and target.member.eligible,
    )
