"""The controller of MemberCluster and Cluster. A member may have both, and has one agent."""

import random
import re
from itertools import starmap
from typing import Any

from msgspec.structs import replace

import kubebus as kb
from kubebus_schemas.apis.fleet.cluster import MEMBER_NAME_LABEL, MemberCluster
from kubebus_schemas.kinds import Namespace
from kubebus_services.membership import protocol
from kubebus_services.membership.hub.dispatcher import last_value
from kubebus_services.membership.hub.health import AgentSignals, fleet_status, karmada_status
from kubebus_services.membership.hub.kinds import Kinds, Member, kinds_of, pinned_key
from kubebus_services.membership.hub.options import Options
from kubebus_services.membership.protocol import AGENT_KEY_ANNOTATION

_MAX_DELETES = 500
"""For one reconcile. Each deletion requeues the member, so the rest follow."""
_MAX_CHECKS = 100
"""How many unknown Works one reconcile looks up, however many the agent reports on."""


async def reconcile(member: Member, ctx: kb.Context) -> None:
    signals = _signals_of(member, ctx)
    try:
        await _ensure_namespace(member, ctx)
        member = await _label_and_pin_key(member, signals, ctx)
    finally:
        _report_status(member, signals, ctx)
    ctx.condition("ReadyToJoin", True, f"{member.api.kind}ReadyToJoin", "its namespace exists")
    has_unknown_works = await _forget_deleted_works(member, ctx)
    in_touch = signals.health(member, _timeout(member, ctx)) in ("healthy", "unhealthy")
    if in_touch and not has_unknown_works:
        # One more heartbeat would change nothing, and a timer notices silence.
        ctx.heard(protocol.HEARTBEAT, member.name, protocol.SINGLETON, wakes_on=_without_count)


def _without_count(heartbeat: protocol.Heartbeat) -> protocol.Heartbeat:
    return replace(heartbeat, count=0)


def _timeout(member: Member, ctx: kb.Context) -> float:
    options = ctx.options(Options)
    return options.healthy_seconds if isinstance(member, MemberCluster) else options.ready_seconds


async def finalize(member: Member, ctx: kb.Context) -> None:
    """Deletes the member's Works. The Work controller handles the objects on the member.

    The namespace stays: only a right to list every kind could show that a user has nothing in it.
    """
    _report_status(member, _signals_of(member, ctx), ctx)
    kind = kinds_of(member).work
    # A Work that the cache has missed would go to a later member of this name.
    works = await ctx.children(kind) or await ctx.children(kind, uncached=True)
    await kb.together(*map(ctx.delete, [w for w in works if not w.deleting][:_MAX_DELETES]))
    await _forget_deleted_works(member, ctx)
    if works:
        raise kb.Waiting("Leaving", f"waiting for the Works in {member.work_namespace} to go")
    if isinstance(member, MemberCluster):
        ctx.condition("Joined", False, "MemberClusterLeft", "it has no Work any more")


def _signals_of(member: Member, ctx: kb.Context) -> AgentSignals:
    heartbeats = ctx.heard(protocol.HEARTBEAT, member.name, protocol.SINGLETON)
    live = next((each.value for each in heartbeats if each.live), None)
    silence = ctx.silence(protocol.HEARTBEAT, member.name, protocol.SINGLETON)
    return AgentSignals(ctx.now, silence, live, last_value(protocol.CLUSTER_INFO, member, ctx))


def _report_status(member: Member, signals: AgentSignals, ctx: kb.Context) -> None:
    if isinstance(member, MemberCluster):
        plan = fleet_status(member, signals, _timeout(member, ctx))
        _warn_of_slow_heartbeats(member, signals, ctx)
    else:
        plan = karmada_status(member, signals, _timeout(member, ctx))
    ctx.report(plan.status)
    ctx.record(*plan.conditions)
    for seconds in plan.requeue_after:
        if seconds > 0:
            ctx.wake_after(seconds)


def _warn_of_slow_heartbeats(member: MemberCluster, signals: AgentSignals, ctx: kb.Context) -> None:
    wanted = member.spec.heartbeat_period_seconds
    if signals.heartbeat and signals.heartbeat.period_seconds > wanted:
        message = (
            f"spec.heartbeatPeriodSeconds is {wanted}, but the agent sends one every "
            f"{signals.heartbeat.period_seconds:g} s; lower its --heartbeat-seconds"
        )
        ctx.event("SlowHeartbeat", message, warning=True)


async def _ensure_namespace(member: Member, ctx: kb.Context) -> None:
    name, labels = member.work_namespace, kinds_of(member).namespace_labels
    # `confirm_absent` would miss a namespace that no longer matches the watch's label selector.
    namespace = await ctx.get(Namespace, name) or await ctx.fetch(Namespace, name)
    if namespace is None:
        await ctx.confirm_current()
        await ctx.ensure(Namespace, {"metadata": {"name": name, "labels": labels}}, owned=False)
    elif not labels.items() <= namespace.labels.items():
        await ctx.patch(namespace, {"metadata": {"labels": labels}})
    elif namespace.deleting:
        raise kb.Waiting("NamespaceTerminating", f"{name} will be made again once it has gone")


async def _label_and_pin_key(member: Member, signals: AgentSignals, ctx: kb.Context) -> Member:
    """The agent's public key is trusted on first use."""
    metadata: kb.Json = {}
    if isinstance(member, MemberCluster) and member.labels.get(MEMBER_NAME_LABEL) != member.name:
        metadata["labels"] = {MEMBER_NAME_LABEL: member.name}
    offered = signals.offered_key(member)
    if not pinned_key(member) and re.fullmatch("[0-9a-f]{64}", offered):
        # A key pinned on the other API's object wins, or an impostor would get a second chance.
        other = await ctx.fetch(kinds_of(member).other.member, member.name)
        metadata["annotations"] = {AGENT_KEY_ANNOTATION: pinned_key(other) or offered}
    return await ctx.patch(member, {"metadata": metadata}) if metadata else member


async def _forget_deleted_works(member: Member, ctx: kb.Context) -> bool:
    """Tells the agent which of the Works that it still reports on no longer exist.

    Returns whether it reports on any that the cache lacks. Its next heartbeat then repeats this.
    """
    ours = kinds_of(member)
    cached = {work.metadata.uid for work in await ctx.children(ours.work)}
    # If the member has no object in the other API, no other controller covers that API's Works.
    covered = [ours] if await ctx.get(ours.other.member, member.name) else [ours, ours.other]

    async def uid_if_deleted(kinds: Kinds, uid: str, name: str) -> str | None:
        work = await ctx.fetch(kinds.work, name, kinds.namespace_prefix + member.name)
        return uid if work is None or work.metadata.uid != uid else None

    unknown = [
        (kinds, work.uid, work.name)
        for work in (each.value.work for each in ctx.heard(protocol.RESULT, member.name))
        for kinds in covered
        if work.family == kinds.family and work.uid not in cached
    ]
    # The sample is random, so that results which the agent never withdraws hide no others.
    checks = starmap(uid_if_deleted, random.sample(unknown, min(len(unknown), _MAX_CHECKS)))
    if uids := tuple(uid for uid in await kb.together(*checks) if uid is not None):
        await ctx.order(protocol.FORGET, member.name, protocol.Forget(uids))
    return bool(unknown)


def member_controller(kinds: Kinds) -> kb.Controller[Any]:
    prefix, selector = kinds.namespace_prefix, kb.LabelSelector(kinds.namespace_labels)
    controller = kb.Controller[Any](
        kinds.member,
        owns=[kb.Watched(kinds.work, parent_namespace_prefix=prefix, metadata_only=True)],
        reads=[kb.Watched(Namespace, selector=selector), kinds.other.member],
        hears=[protocol.HEARTBEAT, protocol.CLUSTER_INFO, protocol.RESULT],
        orders=[protocol.FORGET],
        rights=[kb.Right(Namespace, "create", "patch")],
        finalizer=kinds.member_finalizer,
        conditions=["ReadyToJoin", *kinds.health_conditions],
        optional=True,
        takes_over=True,
    )
    controller.reconciler(reconcile)
    controller.cleanup(finalize)
    return controller
