"""The `placement` service: takes snapshots, schedules, rolls out and reports the status.

One reconcile does all four for one placement. So the rollout budget is spent by one reconciler that
reads its own writes, and the status has one writer that knows which index each result is for.
A reconcile that fills its `Step` reports how far it got, and is requeued.
"""

from collections.abc import Mapping, Sequence
from itertools import takewhile

import kubebus as kb
from kubebus_schemas.apis.fleet.cluster import MemberCluster
from kubebus_schemas.apis.fleet.placement import (
    PLACEMENT_FINALIZER,
    SCHEDULER_FINALIZER,
    ClusterResourcePlacement,
    RollingUpdate,
)
from kubebus_schemas.apis.fleet.policy import Policy
from kubebus_schemas.apis.fleet.snapshots import (
    ClusterResourceBinding,
    ClusterResourceSnapshot,
    ClusterSchedulingPolicySnapshot,
)
from kubebus_schemas.apis.fleet.work import PLACEMENT_LABEL, WORK_FINALIZER, Work, parse_number
from kubebus_schemas.wire.permissions import EVERYTHING
from kubebus_services.placement import children, status
from kubebus_services.placement.policy_snapshots import ensure_policy_snapshot, policy_hash
from kubebus_services.placement.rollout import BindingInfo, plan_rollout
from kubebus_services.placement.scheduling import ClusterInfo, ExistingPick, Schedule, schedule
from kubebus_services.placement.snapshots import Options, Snapshot, Snapshots
from kubebus_services.placement.step import Step
from kubebus_services.placement.targets import TargetCluster, load_targets
from kubebus_services.placement.typos import check_policy_edit
from kubebus_services.placement.validation import check_spec

Targets = Mapping[str, TargetCluster]

controller = kb.Controller(
    ClusterResourcePlacement,
    owns=[
        kb.Watched(ClusterResourceSnapshot, parent_label=PLACEMENT_LABEL, metadata_only=True),
        kb.Watched(ClusterSchedulingPolicySnapshot, parent_label=PLACEMENT_LABEL),
        kb.Watched(ClusterResourceBinding, parent_label=PLACEMENT_LABEL),
        kb.Watched(Work, parent_label=PLACEMENT_LABEL, redacted=True),
    ],
    reads=[kb.Watched(MemberCluster, wakes_on=lambda each: (each.deleting, ClusterInfo.of(each)))],
    rights=[
        kb.Right(EVERYTHING, "get", "list"),  # it can be asked to place any kind
        kb.Right(ClusterSchedulingPolicySnapshot, "patch", subresource="status"),
        kb.Right(ClusterResourceBinding, "patch", subresource="status"),
    ],
    watches_everything=True,
    finalizer=PLACEMENT_FINALIZER,
    conditions=status.CONDITIONS,
    takes_over=True,
)
service = kb.Service(
    "placement",
    controller,
    crds=[
        ClusterResourcePlacement,
        ClusterResourceSnapshot,
        ClusterSchedulingPolicySnapshot,
        ClusterResourceBinding,
        MemberCluster,
        Work,
    ],
    holds=[
        kb.Hold(ClusterResourcePlacement, finalizers=[SCHEDULER_FINALIZER]),
        kb.Hold(ClusterResourceBinding, finalizers=[WORK_FINALIZER]),
    ],
    options=Options,
    local=kb.LocalRun(
        needs_members=True, flags=["--snapshot-delay-seconds=0", "--snapshot-interval-seconds=0"]
    ),
)


@controller.reconciler
async def reconcile(placement: ClusterResourcePlacement, ctx: kb.Context) -> None:
    await ctx.add_finalizer(placement, SCHEDULER_FINALIZER)
    step = Step()
    targets = await _member_targets(ctx, step, placement)
    check_spec(placement)
    await _check_policy_edit(ctx, placement.spec.policy, targets)
    bindings = [target.binding for target in targets.values() if target.binding]
    snapshots = Snapshots(ctx, placement)
    highest_bound = max((each.spec.snapshot_index for each in bindings), default=-1)
    snapshot = await snapshots.ensure_latest(highest_bound)
    policy = await ensure_policy_snapshot(ctx, placement, bindings)
    picks = await _schedule(ctx, step, placement, policy, targets)
    limits = placement.spec.strategy.rolling_update
    results = await _roll_out(ctx, step, targets, snapshots, snapshot, picks.desired, limits)

    async def report_binding(name: str) -> None:
        if binding := targets[name].binding:
            wanted = status.binding_status(binding, snapshot, results[name], ctx.now)
            await targets[name].patch_status(wanted)

    await step.run(report_binding, results)
    if step.full:
        ctx.wake_after(0)
    # Nothing below can fail, so the fields are never reported without their conditions.
    fields, conditions = status.placement_status(placement, snapshot, picks, results, ctx.now)
    ctx.report(fields)
    ctx.record(*conditions)


@controller.confirmer
async def confirm(placement: ClusterResourcePlacement, ctx: kb.Context) -> str:
    """An edit of a placed object changes no generation, and gets its snapshot only later."""
    index = parse_number(placement.status.observed_resource_index)
    if await Snapshots(ctx, placement).is_current(index):
        return ""
    return "the hub's content has changed since the snapshot that its status describes"


@controller.cleanup
async def finalize(placement: ClusterResourcePlacement, ctx: kb.Context) -> None:
    step = Step()
    targets = (await _member_targets(ctx, step, placement)).values()
    orphan = await _orphans_copies(ctx, placement)
    await step.run(lambda target: target.remove(orphan=orphan), targets)
    if step.full:
        ctx.wake_after(0)
    if waiting := sorted(target.name for target in targets if target.binding or target.works):
        done, to_do = ("released", "release") if orphan else ("gone", "delete")
        for name in waiting:
            ctx.waiting_for(f"cluster {name}", f"it has not confirmed that the objects are {done}")
        message = f"waiting for {status.listed(waiting)} to {to_do} the objects"
        raise kb.Waiting("Deleting", message)
    kinds = (ClusterResourceSnapshot, ClusterSchedulingPolicySnapshot)
    history = [each for kind in kinds for each in await ctx.children(kind) if not each.deleting]
    await step.run(lambda each: step.counted(ctx.delete(each)), history)
    if step.full:
        ctx.wake_after(0)
        raise kb.Waiting("Deleting", "its bindings and snapshots are being deleted")
    await ctx.remove_finalizer(placement, SCHEDULER_FINALIZER)


async def _orphans_copies(ctx: kb.Context, placement: ClusterResourcePlacement) -> bool:
    """Whether the members keep their copies: under `Abandon`, or with `--cascade=orphan`."""
    on_delete = placement.spec.strategy.delete_strategy
    if placement.orphaning or (on_delete and on_delete.propagation_policy == "Abandon"):
        return True

    async def orphaned() -> bool:
        # The garbage collector removes the `orphan` finalizer once it has orphaned the snapshots.
        policies = await ctx.children(ClusterSchedulingPolicySnapshot, uncached=True)
        return not all(map(placement.controls, policies))

    return await ctx.remembered("orphaned", placement.metadata.uid, orphaned)


async def _member_targets(
    ctx: kb.Context, step: Step, placement: ClusterResourcePlacement
) -> Targets:
    """Deletes the bindings of members that are leaving, and returns the other members."""
    targets = await load_targets(ctx, step, placement)
    await step.run(TargetCluster.forget, (each for each in targets if each.member is None))
    return {target.name: target for target in targets if target.member}


def _clusters(targets: Targets) -> list[ClusterInfo]:
    return [ClusterInfo.of(target.member) for target in targets.values() if target.member]


async def _check_policy_edit(ctx: kb.Context, policy: Policy, targets: Targets) -> None:
    """Runs before the policy gets a snapshot, so that undoing a typo reschedules nothing."""
    picked = {name: t.binding for name, t in targets.items() if t.binding and t.is_picked}
    if not picked or policy_hash(policy) in {each.policy_hash for each in picked.values()}:
        return
    await _confirm_members(ctx, clusters := _clusters(targets))
    existing = {
        name: ExistingPick(binding.spec.cluster_decision, current=False, bound=True)
        for name, binding in picked.items()
    }
    placed_on = [name for name in picked if targets[name].works]
    check_policy_edit(policy, schedule(policy, clusters, existing), placed_on, targets.keys())


async def _schedule(
    ctx: kb.Context,
    step: Step,
    placement: ClusterResourcePlacement,
    policy: ClusterSchedulingPolicySnapshot,
    targets: Targets,
) -> Schedule:
    async def finalize_if_deleted(target: TargetCluster) -> None:
        # A binding that a user deleted leaves its Works, which go later unless it is picked again.
        if target.binding and target.binding.deleting:
            unwanted = target.binding.spec.state == "Unscheduled"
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
    picks = schedule(placement.spec.policy, clusters := _clusters(targets), existing)
    picked = {decision.cluster_name for decision in picks.picked}
    before = {name for name, target in targets.items() if target.is_picked}
    if picked != before or not all(existing[name].current for name in before):
        await _confirm_members(ctx, clusters)
    for decision in takewhile(lambda _: not step.full, picks.picked):
        await targets[decision.cluster_name].schedule(policy, decision)
    await step.run(lambda name: targets[name].unschedule(), existing.keys() - picked)
    if not step.full:
        wanted = status.policy_status(policy, placement.metadata.generation, picks, ctx.now)
        await children.patch_status(ctx, policy, wanted)
    return picks


async def _confirm_members(ctx: kb.Context, cached: Sequence[ClusterInfo]) -> None:
    """Restarts the reconcile if the cache has a policy edit but not an earlier member edit."""
    members = await ctx.fetch_all(MemberCluster)
    stored = {each.name: ClusterInfo.of(each) for each in members if not each.deleting}
    seen = {each.name: each for each in cached}
    if changed := [name for name in seen | stored if seen.get(name) != stored.get(name)]:
        await kb.together(*(ctx.fetch(MemberCluster, name) for name in changed))  # into the cache
        raise kb.Outdated


async def _roll_out(
    ctx: kb.Context,
    step: Step,
    targets: Targets,
    snapshots: Snapshots,
    snapshot: Snapshot,
    desired: int,
    limits: RollingUpdate,
) -> dict[str, status.RolloutResult]:
    async def update(name: str) -> None:
        await targets[name].bind(snapshot.master)
        await targets[name].sync_works(snapshots)

    await step.run(lambda target: target.sync_works(snapshots), targets.values())
    period = limits.unavailable_period_seconds
    bindings = [_binding_info(ctx, t, snapshot, period) for t in targets.values() if t.binding]
    plan = plan_rollout(bindings, desired, limits)
    to_remove = [*plan.remove, *await _clusters_with_orphaned_works(ctx, targets)]
    if to_remove or plan.update:
        await ctx.confirm_current()
    await step.run(lambda name: targets[name].remove(), to_remove)
    await step.run(update, plan.update)
    for name, blocker in plan.blocked.items():
        ctx.waiting_for(f"cluster {name}", blocker)
    return {
        name: status.RolloutResult(
            spec.resource_snapshot_name, target.progress(), plan.blocked.get(name, "")
        )
        for name, target in targets.items()
        if (spec := target.spec)
    }


def _binding_info(
    ctx: kb.Context, target: TargetCluster, latest: Snapshot, period: int
) -> BindingInfo:
    progress, spec = target.progress(), target.spec
    if (ready_at := progress.ready_at(period)) and ready_at > ctx.now:
        ctx.wake_at(ready_at)
    return BindingInfo(
        target.name,
        spec.state if spec else "Deleting",
        progress.health(ctx.now, period),
        up_to_date=spec is not None and spec.resource_snapshot_name == latest.master,
        has_works=bool(target.works),
        online=target.member is not None and target.member.eligible,
    )


async def _clusters_with_orphaned_works(ctx: kb.Context, targets: Targets) -> list[str]:
    """The eligible clusters that have a Work but no binding, as after a create that landed late."""
    names = [
        name
        for name, target in targets.items()
        if target.binding is None and target.member and target.member.eligible
        if not all(work.deleting for work in target.works.values())
    ]
    if names:
        bindings = await ctx.children(ClusterResourceBinding, uncached=True)
        if not {each.spec.target_cluster for each in bindings}.isdisjoint(names):
            raise kb.Outdated
    return names
