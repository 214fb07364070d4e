"""Sends a Work to its member's agent, and repeats it until the agent has acknowledged it."""

import time
from dataclasses import dataclass, field
from typing import TypeVar

from msgspec.structs import replace

import kubebus as kb
from kubebus_services.membership import protocol
from kubebus_services.membership.encryption import encrypt
from kubebus_services.membership.hub.kinds import Member, pinned_key
from kubebus_services.membership.hub.options import Options
from kubebus_services.membership.protocol import SINGLETON, ClusterInfo, WorkRequest, WorkResult

V = TypeVar("V")

_MAX_MISSED_HEARTBEATS = 4


@dataclass
class _Attempts:
    """Spaces the retries of one request, so that a slow link does not fill with copies."""

    backoff: kb.Backoff = field(default_factory=lambda: kb.Backoff(first=1, longest=60))
    retry_at: float = 0.0


def last_value(
    signal: kb.Signal[V], member: Member, ctx: kb.Context, key: kb.Key = SINGLETON
) -> V | None:
    return next((each.value for each in ctx.heard(signal, member.name, key)), None)


def result_for(work_uid: str, member: Member, ctx: kb.Context) -> WorkResult | None:
    return last_value(protocol.RESULT, member, ctx, protocol.result_key(work_uid))


def agent_info(member: Member, ctx: kb.Context) -> ClusterInfo | None:
    """What the member's own agent has said. Its nodes and namespaces wake no Work."""
    heard = ctx.heard(protocol.CLUSTER_INFO, member.name, SINGLETON, wakes_on=_identity)
    return next((each.value for each in heard if each.value.public_key == pinned_key(member)), None)


def _identity(info: ClusterInfo) -> tuple[str, str]:
    return info.run_id, info.public_key


async def due_run_id(request: WorkRequest, member: Member, ctx: kb.Context) -> str | None:
    """The run ID of the member's agent if the request should be sent now, and else None.

    Retries are triggered by the member's heartbeats, so an offline member costs nothing.
    """
    if (info := agent_info(member, ctx)) is None:
        return None
    attempts = await _attempts(request, info.run_id, ctx)
    result = result_for(request.work.uid, member, ctx)
    if result and (result.run_id, result.version) == (info.run_id, request.version):
        attempts.backoff.reset()
        attempts.retry_at = 0.0
        return None
    heartbeat = last_value(protocol.HEARTBEAT, member, ctx)
    silence = ctx.silence(protocol.HEARTBEAT, member.name, SINGLETON)
    if heartbeat is None or silence > _MAX_MISSED_HEARTBEATS * heartbeat.period_seconds:
        return None
    return None if time.monotonic() < attempts.retry_at else info.run_id


async def send(request: WorkRequest, member: Member, run_id: str, ctx: kb.Context) -> None:
    attempts = await _attempts(request, run_id, ctx)
    attempts.retry_at = time.monotonic() + attempts.backoff.next_delay()
    request = replace(request, publishes_workloads=ctx.options(Options).member_feeds)
    await ctx.order(protocol.DELIVERY, member.name, encrypt(request, pinned_key(member), run_id))


async def _attempts(request: WorkRequest, run_id: str, ctx: kb.Context) -> _Attempts:
    """Each Work has its own, so no number of unacknowledged Works can evict another's backoff."""

    async def none_yet() -> _Attempts:
        return _Attempts()

    return await ctx.remembered("attempts", (request.work.uid, request.version, run_id), none_yet)
