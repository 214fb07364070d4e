"""Runs the scheduler for a placement, and makes its bindings match the picks."""

from collections.abc import Iterable, Sequence
from itertools import takewhile

import kubebus as kb
from kubebus_schemas.apis.fleet.cluster import MemberCluster
from kubebus_schemas.apis.fleet.placement import Placement
from kubebus_schemas.apis.fleet.snapshots import AnyPolicySnapshot
from kubebus_schemas.kinds import Namespace
from kubebus_services.placement import children, status
from kubebus_services.placement.policy_snapshots import policy_hash
from kubebus_services.placement.properties import names_used_by
from kubebus_services.placement.scheduling import ClusterInfo, ExistingPick, Schedule, schedule
from kubebus_services.placement.step import Step
from kubebus_services.placement.targets import TargetCluster, Targets
from kubebus_services.placement.typos import check_policy_edit


class MemberDetails(MemberCluster):
    """Properties and namespaces change often, so they wake only the placements that read this."""


WATCHED_MEMBERS = (
    kb.Watched(MemberCluster, wakes_on=lambda each: (each.deleting, ClusterInfo.of(each))),
    kb.Watched(MemberDetails, wakes_on=lambda each: each.status),
)


async def check_policy(ctx: kb.Context, placement: Placement, targets: Targets) -> None:
    """Runs before the policy gets a snapshot, so that undoing a typo reschedules nothing."""
    policy = placement.spec.policy
    picked = {name: t.binding for name, t in targets.items() if t.binding and t.is_picked}
    if not picked or policy_hash(policy) in {each.policy_hash for each in picked.values()}:
        return
    clusters = await _clusters(ctx, placement, targets)
    await _confirm_members(ctx, placement, clusters)
    existing = {
        name: ExistingPick(binding.spec.cluster_decision, current=False, bound=True)
        for name, binding in picked.items()
    }
    placed_on = [name for name in picked if targets[name].works.by_name]
    check_policy_edit(policy, schedule(policy, clusters, existing), placed_on, targets.keys())


async def pick_clusters(
    ctx: kb.Context, step: Step, placement: Placement, policy: AnyPolicySnapshot, targets: Targets
) -> Schedule:
    async def finalize_if_deleted(target: TargetCluster) -> None:
        # A binding that a user deleted leaves its Works, which go later unless it is picked again.
        if target.binding and target.binding.deleting and not target.is_evicted:
            unwanted = target.binding.spec.state == "Unscheduled"
            if unwanted and target.works.by_name:
                await confirm_removal(ctx, placement)
            await (target.remove() if unwanted else target.finalize_binding())

    await step.run(finalize_if_deleted, targets.values())
    existing = {
        name: ExistingPick(
            spec.cluster_decision,
            current=target.is_picked and spec.scheduling_policy_snapshot_name == policy.name,
            bound=spec.state == "Bound",
        )
        for name, target in targets.items()
        if (spec := target.spec)
    }
    clusters = await _clusters(ctx, placement, targets)
    picks = schedule(placement.spec.policy, clusters, existing)
    picked = {decision.cluster_name for decision in picks.picked}
    before = {name for name, target in targets.items() if target.is_picked}
    if picked != before or not all(existing[name].current for name in before):
        await _confirm_members(ctx, placement, clusters)
    for decision in takewhile(lambda _: not step.full, picks.picked):
        await targets[decision.cluster_name].schedule(policy, decision)
    await step.run(lambda name: targets[name].unschedule(), existing.keys() - picked)
    if not step.full:
        wanted = status.policy_status(policy, placement.metadata.generation, picks, ctx.now)
        await children.patch_status(ctx, policy, wanted)
    return picks


async def confirm_removal(ctx: kb.Context, placement: Placement) -> None:
    """A namespace's bindings and overrides may go before its placement does, which may Abandon."""
    if name := placement.key.namespace:
        namespace = await ctx.fetch(Namespace, name)
        if namespace is None or namespace.deleting:
            raise kb.Waiting("Deleting", "its namespace is being deleted")


def _info(placement: Placement, members: Iterable[MemberCluster]) -> list[ClusterInfo]:
    names, namespace = names_used_by(placement.spec.policy), placement.key.namespace
    return [ClusterInfo.of(each, names, namespace) for each in members if not each.deleting]


async def _clusters(ctx: kb.Context, placement: Placement, targets: Targets) -> list[ClusterInfo]:
    if placement.key.namespace or names_used_by(placement.spec.policy):
        members = await ctx.list(MemberDetails)
        if {each.name for each in members if not each.deleting} != targets.keys():
            raise kb.Outdated("a member has just joined or left")
        return _info(placement, members)
    return _info(placement, (target.member for target in targets.values() if target.member))


async def _confirm_members(
    ctx: kb.Context, placement: Placement, cached: Sequence[ClusterInfo]
) -> None:
    """Restarts the reconcile if the cache has a policy edit but not an earlier member edit."""
    stored = {each.name: each for each in _info(placement, await ctx.fetch_all(MemberCluster))}
    seen = {each.name: each for each in cached}
    if changed := [name for name in seen | stored if seen.get(name) != stored.get(name)]:
        await kb.together(*(ctx.fetch(MemberCluster, name) for name in changed))  # into the cache
        raise kb.Outdated
