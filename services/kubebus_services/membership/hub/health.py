"""Computes a member's status from its agent's heartbeats. No I/O.

A replica that has just started has neither received a heartbeat nor timed out waiting for one.
Until it has, it keeps the stored conditions, so that a restart writes nothing.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, TypeAlias

import msgspec
from msgspec.structs import replace

from kubebus import SetCondition
from kubebus_schemas.apis.fleet import cluster as fleet
from kubebus_schemas.apis.karmada.cluster import Cluster, ClusterStatus
from kubebus_schemas.core.objects import Condition, Status
from kubebus_services.membership.hub.kinds import Member, pinned_key
from kubebus_services.membership.protocol import ClusterInfo, Heartbeat

_MAX_INFO_BYTES = 1 << 20

Health: TypeAlias = Literal["healthy", "unhealthy", "key refused", "silent", "unknown"]

_JOINED = SetCondition("Joined", True, "MemberClusterJoined", "the agent has joined")
_NO_AGENT = "no agent has been heard from; start member-agent on the member"
_NOT_JOINED = SetCondition("Joined", None, "MemberClusterJoinStateUnknown", _NO_AGENT)
_API_UP = "the agent is in touch, and the member's API server answers"
_API_DOWN = "the agent is in touch, but the member's API server does not answer"
_SILENT = "no heartbeat has come; check that member-agent runs and reaches NATS"
_HEALTHY = {
    "healthy": SetCondition("Healthy", True, "MemberClusterHealthy", _API_UP),
    "unhealthy": SetCondition("Healthy", False, "MemberClusterUnhealthy", _API_DOWN),
    "silent": SetCondition("Healthy", None, "MemberAgentSilent", _SILENT),
}
_READY = {
    "healthy": SetCondition("Ready", True, "ClusterReady", _API_UP),
    "unhealthy": SetCondition("Ready", False, "ClusterNotReachable", _API_DOWN),
    "silent": SetCondition("Ready", None, "ClusterStatusUnknown", _SILENT),
}
_COLLECTED = SetCondition(
    fleet.NAMESPACES_COLLECTED, True, "Succeeded", "status.namespaces has every namespace"
)
_TRUNCATED = SetCondition(
    fleet.NAMESPACES_COLLECTED,
    False,
    "Degraded",
    f"it has over {fleet.MAX_NAMESPACES} namespaces, so they filter no ResourcePlacement",
)
_NEVER_READY = SetCondition("Ready", None, "ClusterStatusNeverUpdated", _NO_AGENT)
_COMPLETE = SetCondition("CompleteAPIEnablements", True, "Complete", "every API group answered")
_PARTIAL = SetCondition("CompleteAPIEnablements", False, "Partial", "an API group does not answer")


@dataclass(frozen=True)
class AgentSignals:
    """What this replica has received from a member's agent."""

    now: datetime
    silence: float
    """The seconds since the last heartbeat, counted only while NATS was reachable."""
    heartbeat: Heartbeat | None = None
    """Set only if it arrived while this replica was listening."""
    info: ClusterInfo | None = None

    @property
    def last_heartbeat_time(self) -> datetime:
        return self.now - timedelta(seconds=self.silence)

    def offered_key(self, member: Member) -> str:
        """Ignores a heartbeat older than the object, which is from an earlier member's agent."""
        is_current = self.last_heartbeat_time >= (member.metadata.creation_timestamp or self.now)
        return self.heartbeat.public_key if self.heartbeat and is_current else ""

    def health(self, member: Member, timeout: float) -> Health:
        if self.silence >= timeout:
            return "silent"
        if not (self.heartbeat and self.offered_key(member) and pinned_key(member)):
            return "unknown"
        if self.heartbeat.public_key != pinned_key(member):
            return "key refused"
        return "healthy" if self.heartbeat.healthy else "unhealthy"

    def trusted_info(self, member: Member) -> ClusterInfo | None:
        """One that a status cannot hold is ignored, so that the conditions are still stored."""
        if self.info is None or self.info.public_key != pinned_key(member):
            return None
        return self.info if len(msgspec.json.encode(self.info)) <= _MAX_INFO_BYTES else None


class StatusPlan(NamedTuple):
    status: Status
    conditions: list[SetCondition]
    requeue_after: list[float]
    """The seconds until each timeout that could change the status."""


def fleet_status(member: fleet.MemberCluster, signals: AgentSignals, timeout: float) -> StatusPlan:
    stored, health = member.status, signals.health(member, timeout)
    now, requeue_after = signals.now.replace(microsecond=0), [timeout - signals.silence]
    joined = _unchanged(stored, "Joined") or _NOT_JOINED
    if health == "key refused":
        joined = _key_refused("Joined", member, signals)
    elif health in ("healthy", "unhealthy"):
        joined = _JOINED
    agents, healthy = stored.agent_status, _unchanged(stored, "Healthy")
    if joined.holds and health in _HEALTHY:
        agents = (_agent_status(agents, [joined, _HEALTHY[health]], signals),)
        since = agents[0].conditions[-1].last_transition_time or now
        grace = timeout - (now - since).total_seconds()
        if health == "unhealthy" and stored.holds("Healthy") and grace > 0:
            requeue_after.append(grace)
        else:
            healthy = _HEALTHY[health]
    info, collected = signals.trusted_info(member), _unchanged(stored, fleet.NAMESPACES_COLLECTED)
    status = _with_capacity(replace(stored, agent_status=agents), info, now)
    if info and info.namespaces is not None:
        listed = sorted(info.namespaces.items())[: fleet.MAX_NAMESPACES]
        status = replace(status, namespaces=dict(listed))
        collected = _COLLECTED if len(listed) == len(info.namespaces) else _TRUNCATED
    return StatusPlan(
        status, [each for each in (joined, healthy, collected) if each], requeue_after
    )


def _agent_status(
    stored: tuple[fleet.AgentStatus, ...], conditions: list[SetCondition], signals: AgentSignals
) -> fleet.AgentStatus:
    """The heartbeat's time is stored only when a condition changes."""
    empty, now = fleet.AgentStatus("MemberAgent"), signals.now.replace(microsecond=0)
    old = next((each for each in stored if each.type == empty.type), empty)
    since = {(each.type, each.status): each.last_transition_time for each in old.conditions}
    new = tuple(
        replace(each, last_transition_time=since.get((each.type, each.status), now))
        for each in map(as_condition, conditions)
    )
    if new == old.conditions or signals.heartbeat is None:
        return replace(old, conditions=new)
    return fleet.AgentStatus(old.type, new, signals.last_heartbeat_time.replace(microsecond=0))


def _with_capacity(
    status: fleet.MemberClusterStatus, info: ClusterInfo | None, now: datetime
) -> fleet.MemberClusterStatus:
    if not (info and info.nodes and info.resources):
        return status
    properties, usage = {}, status.resource_usage
    for name, value in (info.properties | {fleet.NODE_COUNT: str(info.nodes.total_num)}).items():
        old = status.properties.get(name)
        properties[name] = old if old and old.value == value else fleet.Property(value, now)
    if usage is None or replace(usage, observation_time=None) != info.resources:
        usage = replace(info.resources, observation_time=now)
    return replace(status, properties=properties, resource_usage=usage)


def karmada_status(cluster: Cluster, signals: AgentSignals, timeout: float) -> StatusPlan:
    stored, health = cluster.status, signals.health(cluster, timeout)
    ready = _unchanged(stored, "Ready") or _NEVER_READY
    if health == "key refused":
        ready = _key_refused("Ready", cluster, signals)
    elif health in _READY and (health, ready.reason) != ("silent", _NEVER_READY.reason):
        ready = _READY[health]
    complete, status = _unchanged(stored, _COMPLETE.type), stored
    if info := signals.trusted_info(cluster):
        complete = _PARTIAL if info.apis is None else _COMPLETE
        status = ClusterStatus(
            info.kubernetes_version or stored.kubernetes_version,
            info.apis or stored.api_enablements,
            info.nodes or stored.node_summary,
        )
    conditions = [ready, complete] if complete else [ready]
    return StatusPlan(status, conditions, [timeout - signals.silence])


def _key_refused(type: str, member: Member, signals: AgentSignals) -> SetCondition:
    message = (
        f"an agent offers a key other than the pinned one, {signals.offered_key(member)[:64]}; if "
        f"the member's own agent logs that key, run `kubebus join {member.name} --agent-key KEY`"
    )
    return SetCondition(type, False, "AgentKeyRefused", message)


def _unchanged(stored: Status, type: str) -> SetCondition | None:
    if (old := stored.condition(type)) is None:
        return None
    holds = None if old.status == "Unknown" else old.status == "True"
    return SetCondition(type, holds, old.reason, old.message)


def as_condition(action: SetCondition) -> Condition:
    type, holds, reason, message = action
    if holds is None:
        return Condition(type, "Unknown", reason, message)
    return Condition(type, "True" if holds else "False", reason, message)
