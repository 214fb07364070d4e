"""The `pod-lifecycle` service."""

import kubebus as kb
from kubebus_schemas import pod_lifecycle as names
from kubebus_schemas.kinds import Pod
from kubebus_schemas.objects import timestamp
from kubebus_schemas.pod_lifecycle import PodTransitionRule
from kubebus_services.pod_lifecycle.steps import next_step

controller = kb.Controller(Pod, selector=names.CONTROLLED, reads=[PodTransitionRule])
service = kb.Service(names.SERVICE, controller)


@controller.reconciler
async def advance(pod: Pod, ctx: kb.Context) -> None:
    step = next_step(pod, ctx.now, rules_pass=False)
    rules = await _rules_for(pod, ctx) if step.held else []
    if step.held and not rules:
        step = next_step(pod, ctx.now, rules_pass=True)
    if step.labels:
        pod = await ctx.patch(pod, {"metadata": {"labels": step.labels}})
    if step.gate is not None:
        condition = {
            "type": names.GATE,
            "status": str(step.gate),
            "lastTransitionTime": timestamp(ctx.now),
        }
        patch = {"status": {"conditions": [condition]}}
        pod = await ctx.patch(pod, patch, strategic=True, subresource="status")
    if step.delete:
        await ctx.delete(pod)
    elif rules:
        raise kb.Stalled(
            "UnsupportedRule",
            f"PodTransitionRule {rules[0].name} selects pod {pod.name}, but such rules are not "
            "supported; the pod is not drained until the rule is deleted",
        )


async def _rules_for(pod: Pod, ctx: kb.Context) -> list[PodTransitionRule]:
    """A rule that we cannot evaluate must hold its pods: it is there to protect them."""
    rules = await ctx.list(PodTransitionRule)
    return [r for r in rules if r.spec.selector and r.spec.selector.matches(pod.labels)]
