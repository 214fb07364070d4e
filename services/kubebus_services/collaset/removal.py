"""What the scale service does for a set that is being deleted, and to be ready for that."""

from collections.abc import Sequence
from datetime import datetime

import kubebus as kb
from kubebus_schemas import pod_lifecycle as lifecycle
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.kinds import Namespace, Pod
from kubebus_services.collaset import shared
from kubebus_services.collaset.claims import Claim, ClaimPatch, keepers, release
from kubebus_services.collaset.plan import Plan
from kubebus_services.collaset.scale_plan import scale_status
from kubebus_services.collaset.shared import failing_as


async def remove(collaset: CollaSet, ctx: kb.Context) -> None:
    pods = await ctx.children(Pod)
    ctx.report(scale_status(collaset, pods))
    with failing_as("ReclaimSubResourcesFailed", "Terminating"):
        await _dispose_of_claims(ctx, collaset, last_chance=not pods)
    # With `--cascade=orphan` the garbage collector is about to release the pods: leave them be.
    if "orphan" not in collaset.metadata.finalizers:
        plan = plan_removal(pods, ctx.now)
        shared.announce(ctx, plan)
        with failing_as("ReclaimTargetsDeletionFailed", "Terminating"):
            await shared.change_children(ctx, plan)
    if pods:
        raise kb.Waiting(
            "ReclaimingTargetsDeletion", "waiting for the pods to go", condition="Terminating"
        )
    with failing_as("ReclaimResourceContext", "Terminating"):
        pool = await shared.load_pool(ctx, collaset, uncached=True)
        await shared.store_pool(ctx, collaset, pool, {})
    ctx.condition("Terminating", True, "Deleted")


def plan_removal(pods: Sequence[Pod], now: datetime) -> Plan:
    """Every pod is drained before it goes."""
    plan = Plan()
    for pod in pods:
        if pod.deleting:
            finalizers = ", ".join(pod.metadata.finalizers)
            plan.block(pod, f"finalizer {finalizers}" if finalizers else "terminating")
        elif lifecycle.marked_to_delete(pod):
            plan.block_on_drain(pod)
        else:
            plan.label(pod, {lifecycle.TO_DELETE: lifecycle.nanoseconds(now)})
    return plan


def _retains(collaset: CollaSet) -> bool:
    policy = collaset.spec.scale_strategy.persistent_volume_claim_retention_policy
    return policy is not None and policy.when_deleted == "Retain"


async def _dispose_of_claims(ctx: kb.Context, collaset: CollaSet, *, last_chance: bool) -> None:
    """The garbage collector deletes those that are still the set's when it has gone."""
    if last_chance:
        await ctx.confirm_current()
    if _retains(collaset):
        claims = await ctx.children(Claim, uncached=last_chance)
        patches = [release(collaset, claim) for claim in claims]
        await shared.change_children(ctx, Plan(claim_patches=patches))
    else:
        await guard_claims(ctx, collaset)


async def guard_claims(ctx: kb.Context, collaset: CollaSet) -> None:
    """Makes the namespace a second owner of the claims, if they are to outlive the set.

    With `--cascade=foreground` the garbage collector does not wait for a finalizer: it deletes at
    once every child that has no other owner.
    """
    retain = _retains(collaset)
    claims = await ctx.children(Claim)
    wrong = [claim for claim in claims if bool(keepers(claim)) != retain and not claim.deleting]
    if wrong and (namespace := await ctx.fetch(Namespace, collaset.metadata.namespace)):
        owner = {"uid": namespace.metadata.uid}
        if retain:
            owner |= {"apiVersion": "v1", "kind": "Namespace", "name": namespace.name}
        else:
            owner |= {"$patch": "delete"}
        patches = [ClaimPatch(claim, {"metadata": {"ownerReferences": [owner]}}) for claim in wrong]
        await ctx.confirm_current()
        await shared.change_children(ctx, Plan(claim_patches=patches))
