"""`kubebus drain` and `kubebus uncordon`."""

import contextlib
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import Annotated

import msgspec
import typer

import kubebus as kb
from kubebus_schemas.apis.fleet.cluster import MemberCluster
from kubebus_schemas.apis.fleet.evictions import ClusterResourcePlacementEviction
from kubebus_schemas.apis.fleet.snapshots import (
    EVICTED_ANNOTATION,
    Binding,
    ClusterResourceBinding,
    ResourceBinding,
)
from kubebus_schemas.apis.fleet.work import PLACEMENT_LABEL
from kubebus_schemas.core.documents import resource_version_of
from kubebus_services.placement.conditions import listed

CORDON = {"key": "cordon-key", "value": "cordon-value", "effect": "NoSchedule"}

_EVICTIONS = ClusterResourcePlacementEviction.api
_PASSES = 2
"""A later pass finds the bindings that were being made, and budgets that have recovered."""

NameArgument = Annotated[str, typer.Argument(help="The member's name.")]


@kb.command()
async def drain(
    ctx: kb.CommandContext,
    name: NameArgument,
    timeout: Annotated[float, typer.Option(min=0, help="The seconds to wait.")] = 300,
) -> None:
    """Cordon a member, and evict every placement from it as far as its budget allows."""
    deadline, refusals = time.monotonic() + timeout, dict[str, str]()

    async def wait(blocker: Callable[[], Awaitable[str]]) -> None:
        await ctx.wait(blocker, max(0, round(deadline - time.monotonic())))

    async def removals() -> str:
        going = (b for b in await _bindings(ctx.kube, name) if _placement(b) not in refusals)
        names = sorted(_placement(each) for each in going if each.deleting or _is_evicted(each))
        return f"waiting for {name} to remove the objects of {listed(names)}" if names else ""

    await _set_cordon(ctx, name, cordoned=True)
    for _ in range(_PASSES):
        live = [each for each in await _bindings(ctx.kube, name) if not each.deleting]
        for placement in sorted(map(_placement, live)):
            refusals[placement] = await _evict(ctx, placement, name, wait)
            if not refusals[placement]:
                del refusals[placement]
                ctx.say(f"{placement} is evicted.")
        await wait(removals)
    remaining = [
        f"{_placement(each)} ({refusals.get(_placement(each), 'it has picked the member again')})"
        for each in await _bindings(ctx.kube, name)
    ]
    for each in await _bindings(ctx.kube, name, ResourceBinding):
        key = kb.Key(each.key.namespace, _placement(each))
        remaining.append(f"{key} (a ResourcePlacement cannot be evicted; edit its policy)")
    if remaining:
        for line in sorted(remaining):
            ctx.say(f"{line} remains.")
        raise kb.KubebusError(f"{name} stays cordoned, and is not drained")
    ctx.say(f"{name} is drained.")


@kb.command()
async def uncordon(ctx: kb.CommandContext, name: NameArgument) -> None:
    """Let placements pick a drained member again."""
    await _set_cordon(ctx, name, cordoned=False)


async def _set_cordon(ctx: kb.CommandContext, name: str, *, cordoned: bool) -> None:
    key, state = kb.Key("", name), "cordoned" if cordoned else "uncordoned"
    while member := await ctx.kube.get(MemberCluster.api, key):
        taints = member["spec"].get("taints") or []
        if (CORDON in taints) == cordoned:
            ctx.say(f"{name} is already {state}.")
            return
        taints = [*taints, CORDON] if cordoned else [each for each in taints if each != CORDON]
        unchanged = {"resourceVersion": resource_version_of(member)}
        with contextlib.suppress(kb.Conflict):
            patch = {"metadata": unchanged, "spec": {"taints": taints or None}}
            await ctx.kube.patch(MemberCluster.api, key, patch)
            ctx.say(f"{name} is {state}.")
            return
    raise kb.KubebusError(f"the hub has no member {name!r}; check the name and --context")


async def _evict(
    ctx: kb.CommandContext,
    placement: str,
    cluster: str,
    wait: Callable[[Callable[[], Awaitable[str]]], Awaitable[None]],
) -> str:
    """Returns why the eviction was refused, if it was."""
    key = kb.Key("", f"drain-eviction-{placement}-{cluster}-{secrets.token_hex(4)}")
    spec, refusal = {"placementName": placement, "clusterName": cluster}, ""
    await ctx.kube.create(_EVICTIONS, {"metadata": {"name": key.name}, "spec": spec})

    async def unjudged() -> str:
        nonlocal refusal
        if (document := await ctx.kube.get(_EVICTIONS, key)) is None:
            raise kb.KubebusError(f"the eviction {key} was deleted before it was judged")
        if verdict := msgspec.convert(document, ClusterResourcePlacementEviction).verdict:
            refusal = "" if verdict.status == "True" else verdict.message or verdict.reason
        return "" if verdict else f"evicting {placement}"

    await wait(unjudged)
    return refusal


async def _bindings(
    kube: kb.Kube, cluster: str, kind: type[Binding] = ClusterResourceBinding
) -> list[Binding]:
    try:
        bindings = [msgspec.convert(each, kind) for each in await kube.list(kind.api)]
    except kb.NotServed:
        return []
    return [each for each in bindings if each.spec.target_cluster == cluster]


def _placement(binding: Binding) -> str:
    return binding.labels.get(PLACEMENT_LABEL, "")


def _is_evicted(binding: Binding) -> bool:
    return EVICTED_ANNOTATION in binding.metadata.annotations
