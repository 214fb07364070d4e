"""The `collaset-scale` service: creates every pod, adds and frees IDs, and holds the finalizer."""

from collections.abc import Sequence

import kubebus as kb
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.kinds import Pod
from kubebus_schemas.pod_lifecycle import CONTROLLED
from kubebus_services.collaset import shared
from kubebus_services.collaset.creation import Creator
from kubebus_services.collaset.pods import Plan, is_live
from kubebus_services.collaset.pool import Pool
from kubebus_services.collaset.revisions import History
from kubebus_services.collaset.scale_plan import (
    ScalePlan,
    note_pods,
    plan_removal,
    plan_scale,
    release,
    scale_status,
)
from kubebus_services.collaset.shared import failing_as
from kubebus_services.collaset.validation import check_spec, check_supported
from kubebus_services.collaset.vocabulary import FINALIZER, SCALE_SERVICE

_UNSUPPORTED_LABELS = frozenset(
    {
        "collaset.kusionstack.io/to-exclude",
        "collaset.kusionstack.io/to-replace",
        "podopslifecycle.kusionstack.io/to-replace",
    }
)

controller = kb.Controller(
    CollaSet,
    owns=shared.CHILDREN,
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
service = kb.Service(SCALE_SERVICE, controller, crds=shared.CRDS)


@controller.reconciler
async def scale(collaset: CollaSet, ctx: kb.Context) -> None:
    pods = await ctx.children(Pod)
    ctx.report(scale_status(collaset, pods))
    _warn_of_unsupported_labels(ctx, pods)
    check_spec(collaset)
    shrinking = len(pods) > collaset.spec.replicas
    with failing_as("ScaleInFailed" if shrinking else "ScaleOutFailed"):
        pool = await _load_pool(ctx, collaset)
        check_supported(collaset, pool)
        history = await shared.load_history(ctx, collaset)
        plan = plan_scale(collaset, pods, pool, history, ctx.now)
        shared.announce(ctx, plan)
        if plan.patches or plan.deletions or pool.own.keys() != plan.entries.keys():
            await ctx.confirm_current()
        await _confirm_gone(ctx, collaset, plan.presumed_gone)
        pool = await shared.store_pool(ctx, collaset, pool, plan.entries)
    await kb.together(_scale_out(ctx, collaset, history, pool, plan), _scale_in(ctx, plan))
    ctx.condition("Scale", True, "Scaled")


@controller.cleanup
async def remove(collaset: CollaSet, ctx: kb.Context) -> None:
    pods = await ctx.children(Pod)
    ctx.report(scale_status(collaset, pods))
    retention = collaset.spec.scale_strategy.persistent_volume_claim_retention_policy
    if collaset.spec.volume_claim_templates and retention and retention.when_deleted == "Retain":
        raise kb.Stalled(
            "UnsupportedField",
            "whenDeleted: Retain is not supported, and the claims would be deleted with the set; "
            "remove their ownerReferences, then remove spec.volumeClaimTemplates",
            condition="Terminating",
        )
    # With `--cascade=orphan` the garbage collector is about to release the pods: leave them be.
    if "orphan" not in collaset.metadata.finalizers:
        plan = plan_removal(pods, ctx.now)
        shared.announce(ctx, plan)
        with failing_as("ReclaimTargetsDeletionFailed", "Terminating"):
            await shared.change_pods(ctx, plan)
    if pods:
        raise kb.Waiting(
            "ReclaimingTargetsDeletion", "waiting for the pods to go", condition="Terminating"
        )
    with failing_as("ReclaimResourceContext", "Terminating"):
        pool = await shared.load_pool(ctx, collaset, uncached=True)
        await shared.store_pool(ctx, collaset, pool, {})
    ctx.condition("Terminating", True, "Deleted")


async def _load_pool(ctx: kb.Context, collaset: CollaSet) -> Pool:
    """A context is cached only for the sets that it names, but another set may have made it."""
    pool = await shared.load_pool(ctx, collaset)
    return pool if pool.context else await shared.load_pool(ctx, collaset, uncached=True)


async def _confirm_gone(ctx: kb.Context, collaset: CollaSet, names: list[str]) -> None:
    lookups = (ctx.fetch(Pod, name) for name in names)
    found = await kb.together(*lookups, limit=shared.WRITES_AT_ONCE)
    ours = [pod for pod in found if pod and collaset.controls(pod) and is_live(collaset, pod)]
    if any(CONTROLLED.matches(pod.labels) for pod in ours):
        raise kb.Outdated
    # Without the control label no service sees a pod, so it is let go like one that was unselected.
    await shared.change_pods(ctx, Plan(entries={}, patches=[release(collaset, p) for p in ours]))


async def _scale_out(
    ctx: kb.Context, collaset: CollaSet, history: History, pool: Pool, plan: ScalePlan
) -> None:
    creator = Creator(ctx, collaset, history, pool.editable())
    await creator.create(plan.creations)
    waiting = {id: creator.entries[id] for id in plan.creations}
    note_pods(waiting, creator.created)
    with failing_as("ScaleOutFailed"):
        await shared.store_pool(ctx, collaset, pool, creator.entries)
        for id in waiting.keys() - creator.created.keys():
            ctx.waiting_for(f"instance/{id}", "its pod cannot be created")
        if creator.errors:
            raise creator.errors[min(creator.errors)]


async def _scale_in(ctx: kb.Context, plan: ScalePlan) -> None:
    with failing_as("ScaleInFailed"):
        await shared.change_pods(ctx, plan)


def _warn_of_unsupported_labels(ctx: kb.Context, pods: Sequence[Pod]) -> None:
    for pod in pods:
        for label in _UNSUPPORTED_LABELS.intersection(pod.labels):
            message = f"pod {pod.name} is labelled {label}, which is not supported; remove it"
            ctx.event("UnsupportedLabel", message, warning=True)
