"""One reconcile of a placement: it takes snapshots, schedules, rolls out and reports the status.

So the rollout budget is spent by one reconciler that reads its own writes, and the status has one
writer that knows which index each result is for. A reconcile that fills its `Step` reports how far
it got, and is requeued.
"""

import kubebus as kb
from kubebus_schemas.apis.fleet.cluster import MemberCluster
from kubebus_schemas.apis.fleet.placement import SCHEDULER_FINALIZER, Placement
from kubebus_schemas.apis.fleet.scopes import scope_of
from kubebus_schemas.apis.fleet.snapshots import snapshot_names
from kubebus_schemas.apis.fleet.work import parse_number
from kubebus_services.placement import status
from kubebus_services.placement.bindings import describes_another_pin
from kubebus_services.placement.conditions import listed
from kubebus_services.placement.evictions.judging import judge_evictions
from kubebus_services.placement.manifests import digest
from kubebus_services.placement.original_status import mirror_to_originals
from kubebus_services.placement.overrides.pins import pin_for
from kubebus_services.placement.overrides.placement_overrides import Overrides
from kubebus_services.placement.picking import check_policy, pick_clusters
from kubebus_services.placement.policy_snapshots import ensure_policy_snapshot
from kubebus_services.placement.scheduling import Schedule
from kubebus_services.placement.selection import Selection
from kubebus_services.placement.snapshot_reading import Snapshot, read_snapshot
from kubebus_services.placement.snapshot_requests import answer_snapshot_requests
from kubebus_services.placement.snapshots import Snapshots
from kubebus_services.placement.status_copy import sync_status_copy
from kubebus_services.placement.step import Step
from kubebus_services.placement.targets import TargetCluster, Targets, load_targets
from kubebus_services.placement.updating import Results, Updater
from kubebus_services.placement.validation import check_spec


async def reconcile(placement: Placement, ctx: kb.Context) -> None:
    await ctx.add_finalizer(placement, SCHEDULER_FINALIZER)
    step = Step()
    targets = await _member_targets(ctx, step, placement)
    if not placement.api.namespaced:  # these two go on while the spec is invalid
        await judge_evictions(ctx, step, placement, targets)
        await sync_status_copy(ctx, placement)
    check_spec(placement)
    if placement.is_external:
        await Selection(ctx, placement).check()
    await check_policy(ctx, placement, targets)
    bindings = [target.binding for target in targets.values() if target.binding]
    highest_bound = max((each.spec.snapshot_index for each in bindings), default=-1)
    snapshots = Snapshots(ctx, placement)
    snapshot = None if placement.is_external else await snapshots.ensure_latest(highest_bound)
    policy = await ensure_policy_snapshot(ctx, placement, bindings)
    picks = await pick_clusters(ctx, step, placement, policy, targets)
    updater = Updater(ctx, step, placement, targets, snapshots, Overrides(ctx, placement.key))
    if snapshot:
        results = await updater.roll_out(snapshot, picks.desired)
    else:
        results = await updater.follow_bindings()
        snapshot = await _common_snapshot(placement, snapshots, picks, results)

    async def report_binding(name: str) -> None:
        if binding := targets[name].binding:
            wanted = status.binding_status(placement, binding, results[name], ctx.now)
            await targets[name].patch_status(wanted)

    await step.run(report_binding, results)
    if step.full:
        ctx.wake_after(0)
    # The fields are never reported without their conditions, even if a later step fails.
    fields, conditions = status.placement_status(placement, snapshot, picks, results, ctx.now)
    ctx.report(fields)
    ctx.record(*conditions)
    if snapshot and len(picks.picked) == 1 and not snapshots.is_changing:
        name = picks.picked[0].cluster_name
        if name in results and results[name].is_started:
            await mirror_to_originals(ctx, placement, snapshot, targets[name])
    if placement.is_external:
        await answer_snapshot_requests(ctx, placement, snapshots, highest_bound)


async def _common_snapshot(
    placement: Placement, snapshots: Snapshots, picks: Schedule, results: Results
) -> Snapshot | None:
    """The one that runs have given to every picked cluster, if there is such a one."""
    names = (each.cluster_name for each in picks.picked)
    indexes = {results[name].snapshot_index if name in results else -1 for name in names}
    if len(indexes) != 1 or (index := indexes.pop()) < 0:
        return None
    if (snapshot := await snapshots.described(index)) and snapshot.resources is not None:
        return snapshot
    known = placement.status  # of a snapshot that has been pruned
    resources = known.selected_resources if known.observed_resource_index == str(index) else ()
    return Snapshot(index, snapshot_names(placement.name, index), "", resources)


async def confirm(placement: Placement, ctx: kb.Context) -> str:
    """An edit of a placed object or of an override changes no generation of the placement."""
    index = parse_number(placement.status.observed_resource_index)
    if placement.is_external and index < 0:
        return ""  # its status claims nothing about any content
    snapshot, _ = await read_snapshot(ctx, placement, index)
    if snapshot is None or snapshot.digest != digest(await Selection(ctx, placement).manifests()):
        return "the hub's content has changed since the snapshot that its status describes"
    overrides = await Overrides(ctx, placement.key).fresh(snapshot)
    members = await ctx.fetch_all(MemberCluster) if overrides else []
    labels = {each.name: each.labels for each in members}
    if not all(each.snapshot for each in overrides) or any(
        describes_another_pin(
            each.conditions, pin_for(overrides, labels.get(each.cluster_name, {}))
        )
        for each in placement.status.placement_statuses
    ):
        return "its overrides have changed since its status was written"
    return ""


async def finalize(placement: Placement, ctx: kb.Context) -> None:
    step, scope = Step(), scope_of(placement)
    targets = (await _member_targets(ctx, step, placement)).values()
    orphan = await _orphans_copies(ctx, placement)
    await step.run(lambda target: target.remove(orphan=orphan), targets)
    if step.full:
        ctx.wake_after(0)
    if waiting := sorted(each.name for each in targets if each.binding or each.works.by_name):
        done, to_do = ("released", "release") if orphan else ("gone", "delete")
        for name in waiting:
            ctx.waiting_for(f"cluster {name}", f"it has not confirmed that the objects are {done}")
        raise kb.Waiting("Deleting", f"waiting for {listed(waiting)} to {to_do} the objects")
    history = [*await ctx.children(scope.snapshot), *await ctx.children(scope.policy_snapshot)]
    live = (each for each in history if not each.deleting)
    await step.run(lambda each: step.counted(ctx.delete(each)), live)
    if step.full:
        ctx.wake_after(0)
        raise kb.Waiting("Deleting", "its bindings and snapshots are being deleted")
    await ctx.remove_finalizer(placement, SCHEDULER_FINALIZER)


async def _orphans_copies(ctx: kb.Context, placement: Placement) -> bool:
    """Whether the members keep their copies: under `Abandon`, or with `--cascade=orphan`."""
    on_delete = placement.spec.strategy.delete_strategy
    if placement.orphaning or (on_delete and on_delete.propagation_policy == "Abandon"):
        return True

    async def orphaned() -> bool:
        # The garbage collector removes the `orphan` finalizer once it has orphaned the snapshots.
        policies = await ctx.children(scope_of(placement).policy_snapshot, uncached=True)
        return not all(map(placement.controls, policies))

    return await ctx.remembered("orphaned", placement.metadata.uid, orphaned)


async def _member_targets(ctx: kb.Context, step: Step, placement: Placement) -> Targets:
    """Deletes the bindings of members that are leaving, and returns the other members."""
    targets = await load_targets(ctx, step, placement)
    await step.run(TargetCluster.forget, (each for each in targets if each.member is None))
    return {target.name: target for target in targets if target.member}
