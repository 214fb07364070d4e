"""The `pod-lifecycle` service. One controller drains pods, and the other enforces the rules."""

import asyncio
from collections.abc import Sequence

import kubebus as kb
from kubebus_schemas.apis.kusionstack import pod_lifecycle as lifecycle
from kubebus_schemas.apis.kusionstack.pod_lifecycle import PodTransitionRule
from kubebus_schemas.apis.kusionstack.transition_rules import RawRule, why_invalid
from kubebus_schemas.collaset import ResourceContext
from kubebus_schemas.kinds import Pod
from kubebus_services.pod_lifecycle import rule_sets, uninstall
from kubebus_services.pod_lifecycle.approval import (
    Decision,
    Labels,
    RawCollaSet,
    decide,
    missing_pods,
)
from kubebus_services.pod_lifecycle.rule_sets import APPROVED_BY, GUARDED, RuleSet, approvals
from kubebus_services.pod_lifecycle.state_machine import gate_patch, next_step

# Freeing an instance that has no pod triggers no reconcile of a rule, so that has to be polled.
_POLL_SECONDS = 3
_SECONDS_PER_STEP = 10
_MAX_PODS_DECIDED_ON_THE_LOOP = 1000

_RULES = kb.Watched(RawRule, wakes_on=RawRule.without_status)
_GUARDED_PODS = kb.Watched(
    Pod,
    selector=kb.LabelSelector(match_labels={lifecycle.CONTROL: "true", GUARDED: "true"}),
    declared_only=True,
    wakes_on=lambda pod: (pod.labels, approvals(pod), pod.deleting, pod.finished),
)

pods = kb.Controller(
    Pod,
    selector=lifecycle.CONTROLLED,
    declared_only=True,
    reads=[_RULES],
    rights=[kb.Right(Pod, "patch", "delete"), kb.Right(Pod, "patch", subresource="status")],
)
rules = kb.Controller(
    PodTransitionRule,
    reads=[_RULES, _GUARDED_PODS],
    rights=[
        kb.Right(PodTransitionRule, "patch"),
        kb.Right(Pod, "patch"),
        *(kb.Right(kind, "list") for kind in (RawCollaSet, ResourceContext, Pod)),
    ],
    conditions=["Ready"],
    takes_over=True,
    optional=True,
)
service = kb.Service(
    lifecycle.SERVICE,
    pods,
    rules,
    crds=[PodTransitionRule],
    holds=[uninstall.HOLD, uninstall.RULE_HOLD],
)


@pods.reconciler
async def reconcile_pod(pod: Pod, ctx: kb.Context) -> None:
    in_namespace = rule_sets.in_approval_order(await ctx.list(RawRule))
    ordered = [each for each in in_namespace if each.spec.selector.matches(pod.labels)]
    step = next_step(
        pod,
        ctx.now,
        may_drain=all(each.allows_drain(pod) for each in ordered),
        may_return=all(each.allows_return(pod) for each in ordered),
    )
    metadata: kb.Json = {"labels": step.labels}
    if bool(ordered) != (GUARDED in pod.labels):
        metadata["labels"] |= {GUARDED: "true" if ordered else None}
    kept = rule_sets.valid_approvals(pod, ordered) if step.awaits_approval else []
    if set(kept) != set(approvals(pod)):
        metadata["annotations"] = {APPROVED_BY: " ".join(kept) or None}
    if step.gate is not None:
        # A pod's status subresource takes labels and annotations too, so one write does both.
        patch = gate_patch(step.gate, ctx.now) | {"metadata": metadata}
        pod = await ctx.patch(pod, patch, strategic=True, subresource="status")
    elif any(metadata.values()):
        pod = await ctx.patch(pod, {"metadata": metadata})
    if step.delete:
        await ctx.delete(pod)


@rules.reconciler
async def reconcile_rule(rule: PodTransitionRule, ctx: kb.Context) -> None:
    rule_set = RuleSet(rule.metadata.uid, rule.spec)
    ordered = rule_sets.in_approval_order(await ctx.list(RawRule))
    decision = await _decide(rule_set, ordered, await ctx.list(Pod))
    if decision.approved:
        decision = await _decide_uncached(ctx, rule_set, ordered)
    ctx.report(decision.status)
    clock = asyncio.get_running_loop().time
    ends_at = clock() + _SECONDS_PER_STEP
    # One at a time, so that a replica that stops part way has approved the first of its choices.
    for pod in decision.approved:
        approved_by = " ".join([*approvals(pod), rule_set.uid])
        await ctx.patch(pod, {"metadata": {"annotations": {APPROVED_BY: approved_by}}})
        if clock() >= ends_at:
            break
    for each in rule.spec.rules:
        if not each.disabled and (reason := why_invalid(each)):
            raise kb.Stalled("UnsupportedRule", f"rule {each.name} rejects its pods, as {reason}")


async def _decide(
    rule_set: RuleSet, ordered: list[RuleSet], pods: list[Pod], missing: Sequence[Labels] = ()
) -> Decision:
    """For many pods it uses a thread, so that other pods' drains do not wait."""
    if len(pods) <= _MAX_PODS_DECIDED_ON_THE_LOOP:
        return decide(rule_set, ordered, pods, missing)
    return await asyncio.to_thread(decide, rule_set, ordered, pods, missing)


async def _decide_uncached(ctx: kb.Context, rule_set: RuleSet, ordered: list[RuleSet]) -> Decision:
    """Decides again from the API server: the cache may be stale, and omits missing pods."""
    await ctx.confirm_current()
    collasets = await ctx.fetch_all(RawCollaSet)
    # Pods come last: one that goes in between is then counted as missing, and not overlooked.
    contexts = await ctx.fetch_all(ResourceContext)
    controlled = await ctx.fetch_all(Pod, lifecycle.CONTROLLED)
    missing = [*missing_pods(collasets, contexts, controlled)]
    decision = await _decide(rule_set, ordered, controlled, missing)
    if not decision.approved:
        ctx.wake_after(_POLL_SECONDS)
    return decision


@rules.cleanup
async def remove_upstream_finalizer(rule: PodTransitionRule, ctx: kb.Context) -> None:
    """Removes the finalizer that Kuperator may have left on the rule, as nothing else would."""
    held = rule.metadata.finalizers
    others = [each for each in held if not each.partition("/")[0].endswith(".kusionstack.io")]
    if len(others) < len(held):
        await ctx.patch(rule, {"metadata": {"finalizers": others}})
