"""Builds the status of a placement, of its bindings and of its policy snapshot. No I/O.

A placement's status describes one snapshot. A cluster's results appear in it only if its binding is
on that snapshot, so a status never pairs one index with the results of another.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

import msgspec

from kubebus import SetCondition
from kubebus_schemas.apis.fleet.placement import (
    ClusterResourcePlacement,
    ClusterStatus,
    Conditions,
    PlacementStatus,
)
from kubebus_schemas.apis.fleet.snapshots import (
    BindingStatus,
    ClusterResourceBinding,
    ClusterSchedulingPolicySnapshot,
    PolicySnapshotStatus,
)
from kubebus_schemas.core.objects import StandardCondition
from kubebus_services.placement.progress import MAX_FAILURES, Progress
from kubebus_services.placement.scheduling import Schedule
from kubebus_services.placement.snapshots import Snapshot

_PREFIX = "ClusterResourcePlacement"
# Each condition's reasons for True, False and Unknown.
_REASONS = {
    "RolloutStarted": ("RolloutStarted", "RolloutNotStartedYet", "RolloutStartedUnknown"),
    "Overridden": ("NoOverrideSpecified", "OverriddenFailed", "OverriddenPending"),
    "WorkSynchronized": ("WorkSynchronized", "WorkNotSynchronizedYet", "WorkSynchronizedUnknown"),
    "Applied": ("ApplySucceeded", "ApplyFailed", "ApplyPending"),
    "Available": ("ResourceAvailable", "ResourceNotAvailableYet", "ResourceAvailableUnknown"),
}
CONDITIONS = [_PREFIX + type for type in ("Scheduled", *_REASONS)]

_STATUS: Mapping[bool | None, Literal["True", "False", "Unknown"]] = {
    True: "True",
    False: "False",
    None: "Unknown",
}
_NOT_STARTED = "waiting for its turn, or for its earlier binding to go"
_MAX_STATUS_BYTES = 1280 * 1024
"""etcd stores 1.5 MiB, of which the spec and the metadata need some."""
_MAX_TOTAL_FAILURES = 1000
_MAX_REJECTED = 20
_MAX_DECISIONS = 1000


class RolloutResult(NamedTuple):
    """The state of one binding after this reconcile's updates."""

    snapshot: str = ""
    progress: Progress = Progress()
    blocker: str = ""


def placement_status(
    placement: ClusterResourcePlacement,
    snapshot: Snapshot,
    schedule: Schedule,
    results: Mapping[str, RolloutResult],
    now: datetime,
) -> tuple[PlacementStatus, list[SetCondition]]:
    """Returns the status fields, and the top-level conditions that go with them."""
    generation, index = placement.metadata.generation, str(snapshot.index)
    previous = {each.cluster_name: each.conditions for each in placement.status.placement_statuses}
    limit = min(MAX_FAILURES, max(1, _MAX_TOTAL_FAILURES // max(1, len(schedule.picked))))
    entries, by_cluster = [], {}
    for decision in sorted(schedule.picked, key=lambda each: each.cluster_name):
        name = decision.cluster_name
        result = results.get(name, RolloutResult())
        progress = result.progress if result.snapshot == snapshot.master else Progress()
        by_cluster[name] = [_rollout_started(result, snapshot), *progress.conditions]
        wanted = [SetCondition("Scheduled", True, "Scheduled", decision.reason), *by_cluster[name]]
        conditions = _stamped(wanted, previous.get(name, ()), generation, now)
        entries.append(ClusterStatus(name, index, conditions, tuple(progress.failures[:limit])))
    for decision in schedule.rejected[: schedule.unfilled]:
        message = f"{decision.cluster_name}: {decision.reason}"
        wanted = [SetCondition("Scheduled", False, "ScheduleFailed", message)]
        conditions = _stamped(wanted, previous.get("", ()), generation, now)
        entries.append(ClusterStatus(conditions=conditions))
    room = _MAX_STATUS_BYTES - len(msgspec.json.encode(snapshot.resources))
    status = PlacementStatus(
        observed_resource_index=index,
        cluster_resource_snapshots=tuple(snapshot.names),
        selected_resources=tuple(snapshot.resources or ()),
        placement_statuses=_fitting(entries, room),
    )
    overall = [_scheduled(schedule), *_aggregated(by_cluster)]
    return status, [each._replace(type=_PREFIX + each.type) for each in overall]


def _fitting(entries: Sequence[ClusterStatus], room: int) -> tuple[ClusterStatus, ...]:
    """The entries that fit in `room` bytes, in their order. Failed clusters get room first."""

    def priority(position: int) -> tuple[bool, bool]:
        last = entries[position].conditions[-1]
        return last.status == "True", last.type == "RolloutStarted" or last.status != "False"

    kept = []
    for position in sorted(range(len(entries)), key=priority):
        size = len(msgspec.json.encode(entries[position])) + 1
        if size <= room:
            room -= size
            kept.append(position)
    return tuple(entries[position] for position in sorted(kept))


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (", ..." if names[5:] else "")


def binding_status(
    binding: ClusterResourceBinding, snapshot: Snapshot, result: RolloutResult, now: datetime
) -> BindingStatus:
    wanted = [_rollout_started(result, snapshot), *result.progress.conditions]
    conditions = _stamped(wanted, binding.status.conditions, binding.metadata.generation, now)
    return BindingStatus(conditions, tuple(result.progress.failures))


def policy_status(
    policy: ClusterSchedulingPolicySnapshot, generation: int, schedule: Schedule, now: datetime
) -> PolicySnapshotStatus:
    picked = sorted(schedule.picked, key=lambda each: each.cluster_name)
    wanted, previous = [_scheduled(schedule)], policy.status.conditions
    return PolicySnapshotStatus(
        observed_crp_generation=generation,
        conditions=_stamped(wanted, previous, policy.metadata.generation, now),
        target_clusters=(*picked, *schedule.rejected[:_MAX_REJECTED])[:_MAX_DECISIONS],
    )


def _scheduled(schedule: Schedule) -> SetCondition:
    message = f"picked {len(schedule.picked)} of {schedule.desired} clusters"
    if schedule.unfilled:
        message += "; join more, or change spec.policy"
        return SetCondition("Scheduled", False, "SchedulingPolicyUnfulfilled", message)
    return SetCondition("Scheduled", True, "SchedulingPolicyFulfilled", message)


def _rollout_started(result: RolloutResult, snapshot: Snapshot) -> SetCondition:
    true, false, unknown = _REASONS["RolloutStarted"]
    if result.snapshot == snapshot.master:
        return SetCondition("RolloutStarted", True, true, "it has been given the latest snapshot")
    if result.blocker:
        return SetCondition("RolloutStarted", False, false, result.blocker)
    return SetCondition("RolloutStarted", None, unknown, _NOT_STARTED)


def _aggregated(clusters: Mapping[str, Sequence[SetCondition]]) -> Iterator[SetCondition]:
    """Yields each type's worst status (Unknown, then False), and stops at the first not True."""
    for position, (type, (true, false, unknown)) in enumerate(_REASONS.items() if clusters else ()):
        for holds, reason in ((None, unknown), (False, false)):
            if names := [name for name, each in clusters.items() if each[position].holds is holds]:
                message = f"not on {len(names)} of {len(clusters)} clusters ({listed(names)})"
                yield SetCondition(type, holds, reason, f"{message}; see status.placementStatuses")
                return
        yield SetCondition(type, True, true, "on every picked cluster")


def _stamped(
    wanted: Sequence[SetCondition], previous: Conditions, generation: int, now: datetime
) -> Conditions:
    """Adds the generation and the transition time, which is kept while the status is the same."""
    since = {(each.type, each.status): each.last_transition_time for each in previous}
    return tuple(
        StandardCondition(
            type=type,
            status=_STATUS[holds],
            reason=reason,
            message=message,
            last_transition_time=since.get((type, _STATUS[holds])) or now.replace(microsecond=0),
            observed_generation=generation,
        )
        for type, holds, reason, message in wanted
    )
