"""The `collaset-scale` service: creates every pod and claim, and adds and frees IDs."""

from collections.abc import Collection, Sequence

import kubebus as kb
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.kinds import Namespace, Pod
from kubebus_schemas.pod_lifecycle import CONTROLLED
from kubebus_services.collaset import removal, shared
from kubebus_services.collaset.claims import Claim, Claims, in_use, mounted_by
from kubebus_services.collaset.creation import Creator
from kubebus_services.collaset.custody import Candidate, candidate_names
from kubebus_services.collaset.plan import Plan
from kubebus_services.collaset.pods import is_live
from kubebus_services.collaset.pool import Pool
from kubebus_services.collaset.roster import Roster, disown
from kubebus_services.collaset.scale_plan import plan_scale, scale_status
from kubebus_services.collaset.shared import failing_as
from kubebus_services.collaset.vacancies import note_pods
from kubebus_services.collaset.validation import check_spec
from kubebus_services.collaset.vocabulary import FINALIZER, RECREATING, SCALE_SERVICE

controller = kb.Controller(
    CollaSet,
    owns=shared.CHILDREN,
    rights=[kb.Right(Namespace, "get")],
    finalizer=FINALIZER,
    conditions=["Scale", "Terminating"],
    status_fields=[
        "replicas",
        "scheduled_replicas",
        "ready_replicas",
        "available_replicas",
        "terminating_replicas",
        "selector",
    ],
    writers=shared.WRITERS,
)
controller.cleanup(removal.remove)
service = kb.Service(SCALE_SERVICE, controller, crds=shared.CRDS)


@controller.reconciler
async def scale(collaset: CollaSet, ctx: kb.Context) -> None:
    pods = await ctx.children(Pod)
    ctx.report(scale_status(collaset, pods))
    check_spec(collaset)
    shrinking = len(pods) > collaset.spec.replicas
    with failing_as("ScaleInFailed" if shrinking else "ScaleOutFailed"):
        roster = await _plan(ctx, collaset, pods)
        plan, pool = roster.plan, roster.pool
        shared.announce(ctx, plan)
        if plan.changes_children or plan.entries != pool.own:
            await ctx.confirm_current()
        await _confirm_gone(ctx, collaset, plan.presumed_gone)
        await _confirm_live(ctx, plan.presumed_live)
        pool = await shared.store_pool(ctx, collaset, pool, plan.entries)
    await kb.together(_scale_out(ctx, roster, pool), _scale_in(ctx, roster))
    if plan.creations:  # now, or the next pass would cost another write of the status
        ctx.report(scale_status(collaset, await ctx.children(Pod)))
    ctx.condition("Scale", True, "Scaled")


async def _plan(ctx: kb.Context, collaset: CollaSet, pods: Sequence[Pod]) -> Roster:
    pool, history = await _load_pool(ctx, collaset), await shared.load_history(ctx, collaset)
    lookups = (_look_up(ctx, collaset, name) for name in candidate_names(collaset, pods, pool))
    candidates = await kb.together(*lookups, limit=shared.WRITES_AT_ONCE)

    def plan_with(claims: Sequence[Claim], mounted: Collection[str] = ()) -> Roster:
        known = Claims(collaset, history, claims, mounted)
        roster = Roster(collaset, pods, known, pool, history, ctx.now)
        plan_scale(roster, candidates)
        return roster

    # Data is at stake, so the API server is asked before a claim is done without or deleted.
    roster = plan_with(claims := await ctx.children(Claim))
    if roster.plan.presumes_no_claims:
        roster = plan_with(claims := await ctx.fetch_all(Claim, CONTROLLED))
    if roster.plan.claim_deletions:
        roster = plan_with(claims, in_use(await ctx.fetch_all(Pod)))
    return roster


async def _load_pool(ctx: kb.Context, collaset: CollaSet) -> Pool:
    """A context is cached only for the sets that it names, but another set may have made it."""
    pool = await shared.load_pool(ctx, collaset)
    return pool if pool.context else await shared.load_pool(ctx, collaset, uncached=True)


async def _look_up(ctx: kb.Context, collaset: CollaSet, name: str) -> Candidate:
    pod = await ctx.fetch(Pod, name)
    if pod and collaset.controls(pod) and CONTROLLED.matches(pod.labels):
        raise kb.Outdated
    claims = [await ctx.fetch(Claim, each) for each in sorted(mounted_by(pod) if pod else ())]
    return Candidate(name, pod, [claim for claim in claims if claim])


async def _confirm_gone(ctx: kb.Context, collaset: CollaSet, names: list[str]) -> None:
    lookups = (ctx.fetch(Pod, name) for name in names)
    plan = Plan()
    for pod in await kb.together(*lookups, limit=shared.WRITES_AT_ONCE):
        if pod and collaset.controls(pod) and is_live(collaset, pod):
            if CONTROLLED.matches(pod.labels):
                raise kb.Outdated
            # Without that label no service sees it, so it is let go like one that was unselected.
            plan.patch(pod, disown(collaset))
    await shared.change_children(ctx, plan)


async def _confirm_live(ctx: kb.Context, pods: list[Pod]) -> None:
    lookups = (ctx.fetch(Pod, pod.name) for pod in pods)
    if any(
        not pod or pod.deleting for pod in await kb.together(*lookups, limit=shared.WRITES_AT_ONCE)
    ):
        raise kb.Outdated


async def _scale_out(ctx: kb.Context, roster: Roster, pool: Pool) -> None:
    creator = Creator(ctx, roster, pool.editable())
    with failing_as("ScaleOutFailed"):
        await creator.create(roster.plan.creations)
    if names := sorted(pod.name for pod in creator.created.values()):
        ctx.event("Scaled", f"created {len(names)} of its pods: {', '.join(names)}")
    waiting = {id: creator.entries[id] for id in roster.plan.creations}
    # Otherwise the next pass notes them, once it has found out whose room they took.
    if all(id in waiting for id, entry in creator.entries.items() if RECREATING in entry):
        note_pods(waiting, creator.created)
    with failing_as("ScaleOutFailed"):
        await shared.store_pool(ctx, roster.collaset, pool, creator.entries)
        for id in waiting.keys() - creator.created.keys():
            ctx.waiting_for(f"instance/{id}", "its pod cannot be created")
        if creator.errors:
            raise creator.errors[min(creator.errors)]


async def _scale_in(ctx: kb.Context, roster: Roster) -> None:
    with failing_as("ScaleInFailed"):
        await shared.change_children(ctx, roster.plan)
        await removal.guard_claims(ctx, roster.collaset)
