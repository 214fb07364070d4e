"""Carries out a claim plan, and reports it in the condition `ClaimsUpToDate`."""

import kubebus as kb
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.kinds import PersistentVolumeClaim
from kubebus_services.collaset.model.claimutil import Claims
from kubebus_services.collaset.model.labels import CLAIM_TEMPLATE, TO_REPLACE
from kubebus_services.collaset.model.patches import Patch
from kubebus_services.collaset.model.revisions import History
from kubebus_services.collaset.scale.claim_plan import ClaimPlan, plan_claims
from kubebus_services.collaset.scale.state import ScalePlan
from kubebus_services.collaset.steps import Step, compute

CONDITION = "ClaimsUpToDate"
# A change to a storage class or a quota triggers no reconcile, so a refusal is retried on a timer.
_RETRY_SECONDS = 30


async def update_claims(
    ctx: kb.Context, collaset: CollaSet, history: History, scale: ScalePlan, owners_done: bool
) -> None:
    """A refused patch shows in the condition, but does not fail the reconcile or stop scaling."""

    async def plan_now() -> ClaimPlan:
        children = await ctx.children(PersistentVolumeClaim)

        def planner() -> ClaimPlan:
            claims = Claims(collaset, history, children)
            scaled_in = claims.ids() - scale.instances.keys()
            return plan_claims(collaset, history, claims, scale.staying, scaled_in)

        return await compute(len(children), planner)

    plan, refusals = await plan_now(), {}
    relabelling, expanding = Step(ctx, collaset), Step(ctx, collaset)
    if plan.relabellings or plan.expansions:
        if collaset.spec.paused:
            return ctx.condition(CONDITION, False, "Paused", "claims change once the set resumes")
        await ctx.confirm_current()  # A claim that has grown cannot shrink again.
    if plan.relabellings:
        refusals["PatchRefused"] = await _patch(relabelling, plan.relabellings)
        plan = await plan_now()
    refusals["ExpansionRefused"] = await _patch(expanding, plan.expansions)
    for reason, refusal in refusals.items():
        if refusal:
            ctx.wake_after(_RETRY_SECONDS)
            return _warn(ctx, collaset, reason, refusal)
    if not (owners_done and relabelling.complete and expanding.complete):
        ctx.condition(CONDITION, False, "Patching", "the claims are being changed in steps")
    elif plan.differing:
        name, fields = min(plan.differing.items())
        message = (
            f"existing claims keep their {', '.join(fields)}, and only new claims get the "
            f"template's ({len(plan.differing)} differ, such as {name}); make the template match "
            "them, or for a new, empty claim delete the claim and then its pod, or replace the "
            f"instance by labelling its pod {TO_REPLACE}=true"
        )
        _warn(ctx, collaset, "TemplateChanged", message)
    elif plan.unbound:
        message = f"claim {plan.unbound[0]} will be expanded once it is bound"
        ctx.condition(CONDITION, False, "WaitingForBinding", message)
    elif plan.resizing:
        message = f"the volume of claim {plan.resizing[0]} has not grown yet; its events say why"
        ctx.condition(CONDITION, False, "Resizing", message)
    elif collaset.spec.volume_claim_templates:
        ctx.condition(CONDITION, True, "UpToDate")
    return None


async def _patch(step: Step, patches: list[Patch[PersistentVolumeClaim]]) -> str:
    """Sends the patches. Returns a message about the first refusal, if there is one."""
    refusals: dict[str, str] = {}

    async def patch(each: Patch[PersistentVolumeClaim]) -> bool:
        try:
            await step.patch(*each)
        except kb.ApiError as error:
            if not error.is_refusal:
                raise
            refusals[each.target.name] = error.message
        return each.target.name not in refusals

    # Each storage class has its own slow start, because one may refuse what another accepts.
    groups: dict[object, list[Patch[PersistentVolumeClaim]]] = {}
    for each in patches:
        key = each.target.spec.get("storageClassName"), each.target.labels.get(CLAIM_TEMPLATE)
        groups.setdefault(key, []).append(each)
    for group in groups.values():
        await step.slow_start(patch, group)
    step.requeue_rest()
    if not refusals:
        return ""
    name, refusal = min(refusals.items())
    return f"claim {name} stays as it is, and is tried again: {refusal}"


def _warn(ctx: kb.Context, collaset: CollaSet, reason: str, message: str) -> None:
    ctx.condition(CONDITION, False, reason, message)
    if collaset.status.reason(CONDITION) != reason:
        ctx.event(reason, message, warning=True)
