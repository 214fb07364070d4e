"""The `collaset-scale` service. It creates every pod and claim, and adds and frees instance IDs."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NoReturn

import kubebus as kb
from kubebus_schemas.apis.kusionstack.pod_lifecycle import CONTROLLED, is_active
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.kinds import Namespace, PersistentVolumeClaim, Pod
from kubebus_services.collaset import client
from kubebus_services.collaset.model.claimutil import Claims, in_use, mounted_by
from kubebus_services.collaset.model.instances import StoredInstances, desired_replicas
from kubebus_services.collaset.model.patches import remove_owners
from kubebus_services.collaset.model.plan import SCALE_SERVICE, Plan
from kubebus_services.collaset.model.podutil import is_live
from kubebus_services.collaset.model.revisions import History
from kubebus_services.collaset.model.validation import check_spec
from kubebus_services.collaset.scale import claim_updates, finalize
from kubebus_services.collaset.scale.adoption import candidate_names
from kubebus_services.collaset.scale.creation import Creator
from kubebus_services.collaset.scale.full_quotas import QUOTAS, FullQuotas
from kubebus_services.collaset.scale.planner import plan_scale, scale_status
from kubebus_services.collaset.scale.scale_out import CANNOT_BE_CREATED
from kubebus_services.collaset.scale.state import Candidate, ScaleInputs, ScalePlan
from kubebus_services.collaset.steps import compute, requests_at_once

_NAMES_IN_AN_EVENT = 20
_CANDIDATES_FETCHED_BY_NAME = 50

controller = kb.Controller(
    CollaSet,
    owns=client.CHILDREN,
    reads=[QUOTAS],
    rights=[kb.Right(Namespace, "get")],
    finalizer="apps.kusionstack.io/pre-reclaim",
    conditions=["Scale", claim_updates.CONDITION, "Terminating"],
    status_fields=[
        "replicas",
        "scheduled_replicas",
        "ready_replicas",
        "available_replicas",
        "terminating_replicas",
        "selector",
    ],
    writers=client.WRITERS,
    takes_over=True,
)
controller.cleanup(finalize.finalize)
service = kb.Service(SCALE_SERVICE, controller, crds=client.CRDS)


@controller.reconciler
async def scale(collaset: CollaSet, ctx: kb.Context) -> None:
    pods = await ctx.children(Pod)
    ctx.report(scale_status(collaset, pods, ctx.now))
    if collaset.spec.replicas is None:
        await _fill_in_replicas(ctx, collaset, pods)
    check_spec(collaset)
    shrinking = len(pods) > collaset.spec.replicas
    with client.errors_as("ScaleInFailed" if shrinking else "ScaleOutFailed"):
        inputs, plan = await _plan(ctx, await _read_inputs(ctx, collaset, pods))
        stored = await client.begin_plan(ctx, collaset, inputs.history, inputs.stored, plan)
        if plan.creations or inputs.history.is_empty:
            await client.store_revision(ctx, collaset, inputs.history)
    await kb.together(_create_pods(ctx, inputs, plan, stored), _change_children(ctx, inputs, plan))
    if plan.creations:  # Counting the new pods now saves a status write in the next reconcile.
        ctx.report(scale_status(collaset, await ctx.children(Pod), ctx.now))
    if plan.failures:
        raise plan.failures[0]
    ctx.condition("Scale", True, "Scaled")


async def _fill_in_replicas(ctx: kb.Context, collaset: CollaSet, pods: Sequence[Pod]) -> NoReturn:
    """The scale subresource, and so every autoscaler, fails on a set that lacks the field."""
    with client.errors_as("ScaleOutFailed"):
        own = (await client.load_instances(ctx, collaset, uncached=True)).own
        await ctx.patch(collaset, {"spec": {"replicas": desired_replicas(collaset, pods, own)}})
    raise kb.Outdated


async def _read_inputs(ctx: kb.Context, collaset: CollaSet, pods: Sequence[Pod]) -> ScaleInputs:
    stored = await client.load_instances(ctx, collaset)
    history = await client.load_history(ctx, collaset)
    if stored.context is None and (pods or _may_join_a_context(collaset, history)):
        stored = await client.load_instances(ctx, collaset, uncached=True)
    quotas = await FullQuotas.of(ctx, collaset)
    return ScaleInputs(
        collaset=collaset,
        pods=pods,
        stored=stored,
        history=history,
        candidates=await _fetch_candidates(ctx, collaset, pods, stored),
        claims=Claims(collaset, history, await ctx.children(PersistentVolumeClaim)),
        released=[pod for pod in pods if is_active(pod) and not is_live(collaset, pod)],
        refusals=await quotas.still_refusing(ctx),
        now=ctx.now,
        name_seed=client.random_name_seed(),
    )


def _may_join_a_context(collaset: CollaSet, history: History) -> bool:
    """A context is cached only for the sets that it names, so the cache cannot rule this out.

    A new set first tries to create its own. If that exists, it starts over with a revision stored.
    """
    strategy = collaset.spec.scale_strategy
    needs_ids = bool(collaset.spec.replicas or strategy.pod_to_include)
    return needs_ids and bool(strategy.context or not history.is_empty)


async def _plan(ctx: kb.Context, inputs: ScaleInputs) -> tuple[ScaleInputs, ScalePlan]:
    """Plans from the cache, and again from the API server wherever a stale cache could do harm."""
    collaset, history, plan = inputs.collaset, inputs.history, await _call_planner(inputs)
    # The cache may not show yet which pods a rollout has taken down, and those must go first.
    amid_rollout = plan.drains_serving_pods and not history.is_updated(history.current)
    if amid_rollout or plan.deletes_duplicates:
        inputs = replace(inputs, pods=await ctx.children(Pod, uncached=True))
        plan = await _call_planner(inputs)
    if still_active := await _confirm_gone(ctx, collaset, plan.presumed_gone):
        inputs = replace(inputs, released=[*inputs.released, *still_active])
        plan = await _call_planner(inputs)
    # Data is at stake before an instance gets an empty claim, and before a claim is deleted.
    if plan.presumes_no_claims:
        claims = Claims(collaset, history, await ctx.fetch_all(PersistentVolumeClaim, CONTROLLED))
        inputs = replace(inputs, claims=claims)
        plan = await _call_planner(inputs)
    if plan.claim_deletions:
        inputs = replace(inputs, claims_in_use=in_use(await ctx.fetch_all(Pod)))
        plan = await _call_planner(inputs)
    return inputs, plan


async def _call_planner(inputs: ScaleInputs) -> ScalePlan:
    return await compute(len(inputs.pods) + len(inputs.stored.own), partial(plan_scale, inputs))


def _belongs_in_cache(collaset: CollaSet, pod: Pod | None) -> bool:
    return pod is not None and collaset.controls(pod) and CONTROLLED.matches(pod.labels)


async def _fetch_candidates(
    ctx: kb.Context, collaset: CollaSet, pods: Sequence[Pod], stored: StoredInstances
) -> list[Candidate]:
    """For many names it lists the namespace. One GET costs about as much as ten listed pods."""
    names = candidate_names(collaset, pods, stored.own)
    if len(names) <= _CANDIDATES_FETCHED_BY_NAME + len(pods) // 10:
        return await kb.together(*(_fetch_candidate(ctx, collaset, name) for name in names))
    wanted = set(names)
    found = {pod.name: pod for pod in await ctx.fetch_all(Pod) if pod.name in wanted}
    if any(_belongs_in_cache(collaset, pod) for pod in found.values()):
        await ctx.children(Pod, uncached=True)
        raise kb.Outdated("a pod to include was already the set's")
    mounts = {name: sorted(mounted_by(pod)) for name, pod in found.items()}
    listed = await ctx.fetch_all(PersistentVolumeClaim) if any(mounts.values()) else ()
    claims = {claim.name: claim for claim in listed}
    return [
        Candidate(name, found.get(name), [claims[c] for c in mounts.get(name, ()) if c in claims])
        for name in names
    ]


async def _fetch_candidate(ctx: kb.Context, collaset: CollaSet, name: str) -> Candidate:
    pod = await ctx.confirm(Pod, name, lambda pod: not _belongs_in_cache(collaset, pod))
    claims = [
        await ctx.fetch(PersistentVolumeClaim, each)
        for each in sorted(mounted_by(pod) if pod else ())
    ]
    return Candidate(name, pod, [claim for claim in claims if claim])


async def _confirm_gone(ctx: kb.Context, collaset: CollaSet, names: list[str]) -> list[Pod]:
    """Returns those of the named pods that are still active, though no longer as the set's."""

    def is_no_replica(pod: Pod | None) -> bool:
        return not (pod and _belongs_in_cache(collaset, pod) and is_live(collaset, pod))

    if not names:
        return []
    checks = (ctx.confirm(Pod, name, is_no_replica) for name in names)
    found = await kb.together(*checks, limit=requests_at_once(collaset))
    active, plan = [pod for pod in found if pod and is_active(pod)], Plan()
    for pod in active:
        if collaset.controls(pod) and is_live(collaset, pod):
            # It has lost the control label, so no service sees it. It is released as if unselected.
            plan.patch(pod, remove_owners(collaset.metadata.uid))
    if plan.changes_children:
        await ctx.confirm_current()
        if not await client.change_children(ctx, collaset, plan):
            # Their instances are about to forget them.
            raise kb.Outdated("pods that lost the control label were left to release")
    return active


async def _create_pods(
    ctx: kb.Context, inputs: ScaleInputs, plan: ScalePlan, stored: StoredInstances
) -> None:
    if not plan.creations:
        return
    creator = Creator(ctx, inputs, plan, stored.copy_own())
    with client.errors_as("ScaleOutFailed"):
        await creator.create()
        names = sorted(pod.name for pod in creator.created.values())
        if names and not inputs.history.is_empty:  # a new set's first pods are no news
            more = ", and others" if len(names) > _NAMES_IN_AN_EVENT else ""
            shown = ", ".join(names[:_NAMES_IN_AN_EVENT]) + more
            ctx.event("Scaled", f"created {len(names)} of its pods: {shown}")
        has_more = plan.has_more or not creator.step.complete
        # The next step records these pods too, whereas a restart would report no status.
        with contextlib.suppress(kb.Outdated) if has_more else contextlib.nullcontext():
            await client.store_instances(ctx, inputs.collaset, stored, creator.instances)
        if creator.errors:
            for id in set(plan.creations) - creator.created.keys():
                ctx.waiting_for(f"instance/{id}", CANNOT_BE_CREATED)
            await (await FullQuotas.of(ctx, inputs.collaset)).remember(ctx, creator.refusals)
            raise creator.errors[min(creator.errors)]
        if has_more:
            ctx.wake_after(0)


async def _change_children(ctx: kb.Context, inputs: ScaleInputs, plan: ScalePlan) -> None:
    with client.errors_as("ScaleInFailed"):
        await client.change_children(ctx, inputs.collaset, plan)
        owners_done = await finalize.sync_namespace_owner(ctx, inputs.collaset)
    with client.errors_as("PatchFailed", claim_updates.CONDITION):
        await claim_updates.update_claims(ctx, inputs.collaset, inputs.history, plan, owners_done)
