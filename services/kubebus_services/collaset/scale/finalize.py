"""Finalizes a deleted set: releases the claims to keep, drains the pods, and frees the IDs."""

from collections.abc import Sequence
from datetime import datetime

import kubebus as kb
from kubebus_schemas.apis.kusionstack.pod_lifecycle import marked_to_delete
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.kinds import Namespace, PersistentVolumeClaim, Pod
from kubebus_services.collaset import client
from kubebus_services.collaset.model import claimutil
from kubebus_services.collaset.model.patches import Patch, remove_owners
from kubebus_services.collaset.model.plan import Plan
from kubebus_services.collaset.model.podutil import instance_id
from kubebus_services.collaset.scale import adoption
from kubebus_services.collaset.scale.planner import scale_status


async def finalize(collaset: CollaSet, ctx: kb.Context) -> None:
    pods = await ctx.children(Pod)
    ctx.report(scale_status(collaset, pods, ctx.now))
    with client.errors_as("ReclaimSubResourcesFailed", "Terminating"):
        stored = await client.load_instances(ctx, collaset)
        excluded = adoption.outliving_their_set(collaset, stored.own, pods)
        released = await _release_claims(ctx, collaset, excluded, last_chance=not pods)
    if not released:
        raise kb.Waiting(
            "ReclaimingSubResources", "the claims are being released", condition="Terminating"
        )
    if not collaset.orphaning:
        plan = plan_deletion(collaset, pods, excluded, ctx.now)
        client.report_plan(ctx, plan)
        with client.errors_as("ReclaimTargetsDeletionFailed", "Terminating"):
            await client.change_children(ctx, collaset, plan)
    if pods:
        raise kb.Waiting(
            "ReclaimingTargetsDeletion", "waiting for the pods to go", condition="Terminating"
        )
    with client.errors_as("ReclaimResourceContext", "Terminating"):
        stored = await client.load_instances(ctx, collaset, uncached=True)
        await client.store_instances(ctx, collaset, stored, {})
    ctx.condition("Terminating", True, "Deleted")


def plan_deletion(
    collaset: CollaSet, pods: Sequence[Pod], excluded: Sequence[Pod], now: datetime
) -> Plan:
    """Releases the excluded pods, and has every other pod drained and deleted."""
    plan, excluded_names = Plan(), {pod.name for pod in excluded}
    for pod in pods:
        if pod.name in excluded_names:
            plan.patch(pod, adoption.exclusion_patch(collaset, pod))
        elif pod.deleting:
            finalizers = ", ".join(pod.metadata.finalizers)
            plan.block(pod, f"finalizer {finalizers}" if finalizers else "terminating")
        elif marked_to_delete(pod):
            plan.block_on_drain(pod)
        else:
            plan.drain_and_delete(pod, now)
    return plan


async def _release_claims(
    ctx: kb.Context, collaset: CollaSet, excluded: Sequence[Pod], *, last_chance: bool
) -> bool:
    """Releases the claims to keep, and returns whether that is done.

    The garbage collector deletes the others with the set.
    """
    retain = claimutil.retention(collaset).when_deleted == "Retain"
    claims, ids = await ctx.children(PersistentVolumeClaim), set(map(instance_id, excluded))
    still_used = {claim.name for claim in claims if instance_id(claim) in ids}
    if last_chance:  # The finalizer is about to be removed, so the cache is not good enough.
        await ctx.confirm_current()
        claims = [
            claim
            for claim in await ctx.fetch_all(PersistentVolumeClaim)
            if collaset.controls(claim)
        ]
        if claims and not (retain or collaset.orphaning):
            still_used = claimutil.in_use(await ctx.fetch_all(Pod))
    patches = [
        claimutil.release_claim(collaset, claim, orphaned=claim.name in still_used)
        for claim in claims
        if retain or claim.name in still_used
    ]
    done = await client.change_children(ctx, collaset, Plan(claim_patches=patches))
    return done and (retain or await sync_namespace_owner(ctx, collaset))


async def sync_namespace_owner(ctx: kb.Context, collaset: CollaSet) -> bool:
    """Has each claim's `namespace_reference` match the policy. Returns whether that is done."""
    retain = claimutil.retention(collaset).when_deleted == "Retain"
    claims = (claim for claim in await ctx.children(PersistentVolumeClaim) if not claim.deleting)
    wrong = [claim for claim in claims if bool(claimutil.namespace_owners(claim)) != retain]
    if wrong and (namespace := await ctx.fetch(Namespace, collaset.metadata.namespace)):
        add = {"metadata": {"ownerReferences": [claimutil.namespace_reference(namespace)]}}
        body = add if retain else remove_owners(namespace.metadata.uid)
        await ctx.confirm_current()
        plan = Plan(claim_patches=[Patch(claim, body) for claim in wrong])
        return await client.change_children(ctx, collaset, plan)
    return True
