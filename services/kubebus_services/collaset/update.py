"""The `collaset-update` service: moves pods to the updated revision, and keeps the history."""

from collections.abc import Sequence
from datetime import timedelta

import kubebus as kb
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.kinds import Pod
from kubebus_services.collaset import shared
from kubebus_services.collaset.claims import Claim, Claims
from kubebus_services.collaset.pods import revision_of
from kubebus_services.collaset.pool import Pool
from kubebus_services.collaset.revisions import History
from kubebus_services.collaset.update_plan import Refused, UpdatePlan, plan_update, update_status
from kubebus_services.collaset.validation import check_spec
from kubebus_services.collaset.vocabulary import PIN, SCALE_SERVICE, UPDATE_SERVICE

# Every recreation is held for a moment, until its pod returns. That is not worth an alert.
_HELD_GRACE = timedelta(seconds=3)

controller = kb.Controller(
    CollaSet,
    owns=shared.CHILDREN,
    conditions=["Update"],
    status_fields=[
        "updated_replicas",
        "updated_ready_replicas",
        "updated_available_replicas",
        "operating_replicas",
        "current_revision",
        "updated_revision",
        "collision_count",
    ],
    writers=shared.WRITERS,
)
service = kb.Service(UPDATE_SERVICE, controller, crds=shared.CRDS)


@controller.reconciler
async def update(collaset: CollaSet, ctx: kb.Context) -> None:
    check_spec(collaset)
    with shared.failing_as("UpdateFailed"):
        history = await shared.load_history(ctx, collaset)
        pods, pool = await ctx.children(Pod), await shared.load_pool(ctx, collaset)
        ctx.report(update_status(collaset, pods, history))
        plan = plan_update(collaset, pods, pool, history, ctx.now)
        if refusal := await _try_patches(ctx, plan):
            plan = plan_update(collaset, pods, pool, history, ctx.now, Refused.EVERYTHING)
        elif refusal := await _try_new_pod(ctx, collaset, history, plan):
            plan = plan_update(collaset, pods, pool, history, ctx.now, Refused.NEW_PODS)
        shared.announce(ctx, plan)
        if plan.changes_children or plan.entries != pool.own:
            await ctx.confirm_current()
        pool = await shared.store_pool(ctx, collaset, pool, plan.entries)
        await shared.change_children(ctx, plan)
        await _tidy_history(ctx, collaset, history, pods, pool)
        if refusal:
            raise refusal
    _check_not_held(ctx, collaset, plan)
    ctx.condition("Update", True, "Updated")


async def _try_patches(ctx: kb.Context, plan: UpdatePlan) -> kb.ApiError | None:
    """No pod is drained for a patch that is refused."""
    try:
        for pod, body in plan.trial_patches.values():
            await ctx.patch(pod, body, strategic=True, dry_run=True)
    except kb.ApiError as error:
        if not (error.rejects_content or error.exceeds_quota):
            raise
        return error
    return None


async def _try_new_pod(
    ctx: kb.Context, collaset: CollaSet, history: History, plan: UpdatePlan
) -> kb.ApiError | None:
    """A full quota is the scale service's to report, unless it would cost a running pod.

    Deleting the old pod makes room for the new one, though not for a new claim.
    """
    if plan.new_pod_for is None:
        return None
    claims = Claims(collaset, history, await ctx.children(Claim))
    try:
        await shared.try_claims(ctx, collaset, history, claims, plan.new_pod_for)
    except kb.ApiError as error:
        if plan.needs_room_for_claims or not error.exceeds_quota:
            return error
    try:
        await shared.try_pod(ctx, collaset, history, plan.new_pod_for)
    except kb.ApiError as error:
        if not error.exceeds_quota:
            return error
    return None


async def _tidy_history(
    ctx: kb.Context, collaset: CollaSet, history: History, pods: Sequence[Pod], pool: Pool
) -> None:
    if renumbering := history.renumbering():
        await ctx.confirm_current()
        await ctx.patch(renumbering[0], {"revision": renumbering[1]})
    if history.prunable(_in_use(pods, pool)):
        # The scale service may have just pinned one, or made a pod from it.
        await ctx.confirm_current()
        pool = await shared.load_pool(ctx, collaset, uncached=True)
        pods = await ctx.children(Pod, uncached=True)
        for revision in history.prunable(_in_use(pods, pool)):
            await ctx.delete(revision)


def _in_use(pods: Sequence[Pod], pool: Pool) -> set[str]:
    return {*map(revision_of, pods), *(data.get(PIN, "") for data in pool.own.values())}


def _check_not_held(ctx: kb.Context, collaset: CollaSet, plan: UpdatePlan) -> None:
    if plan.held:
        since = ctx.waiting_for("rollout", plan.held, service=SCALE_SERVICE)
        shown = collaset.status.condition("Update")
        if ctx.now - since >= _HELD_GRACE or (shown and shown.reason == "RecreateHeld"):
            raise kb.Waiting("RecreateHeld", f"the next pod is not recreated, as {plan.held}")
        ctx.wake_at(since + _HELD_GRACE)
