"""Builds the status of a placement, of its bindings and of its policy snapshot. No I/O.

A placement's status describes one snapshot. A cluster's results appear in it only if its binding is
on that snapshot, with the current overrides, so a status never pairs one index with the results of
another. Under External each cluster shows its own binding's index instead.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec

from kubebus import SetCondition
from kubebus_schemas.apis.fleet.placement import Placement
from kubebus_schemas.apis.fleet.placement_status import (
    MAX_LISTED,
    ClusterPlacementStatus,
    ClusterStatus,
)
from kubebus_schemas.apis.fleet.snapshots import (
    AnyPolicySnapshot,
    Binding,
    BindingStatus,
    PolicySnapshotStatus,
)
from kubebus_services.placement.bindings import started_message
from kubebus_services.placement.conditions import listed, stamped
from kubebus_services.placement.overrides.pins import Pin
from kubebus_services.placement.progress import Progress
from kubebus_services.placement.scheduling import Schedule
from kubebus_services.placement.snapshot_reading import Snapshot

# Each condition's reasons for True, False and Unknown.
_REASONS = {
    "RolloutStarted": ("RolloutStarted", "RolloutNotStartedYet", "RolloutStartedUnknown"),
    "Overridden": ("NoOverrideSpecified", "OverriddenFailed", "OverriddenPending"),
    "WorkSynchronized": ("WorkSynchronized", "WorkNotSynchronizedYet", "WorkSynchronizedUnknown"),
    "Applied": ("ApplySucceeded", "ApplyFailed", "ApplyPending"),
    "Available": ("ResourceAvailable", "ResourceNotAvailableYet", "ResourceAvailableUnknown"),
    "DiffReported": (
        "DiffReportingCompleted",
        "DiffReportingIncompleteOrFailed",
        "DiffReportingPending",
    ),
}
CONDITIONS = ("Scheduled", *_REASONS)
"""At the top level each has the placement's kind as its prefix."""

_NOT_STARTED = SetCondition(
    "RolloutStarted",
    None,
    "RolloutStartedUnknown",
    "waiting for its turn, or for its earlier binding to go",
)
_AWAITING_RUN = SetCondition(
    "RolloutStarted", None, "RolloutControlledByExternalController", "waiting for an update run"
)
_MAX_STATUS_BYTES = 1280 * 1024
"""etcd stores 1.5 MiB, of which the spec and the metadata need some."""
_MAX_TOTAL_LISTED = 1000
_MAX_DIFFERENCES_BYTES = 512 * 1024
"""For the drifts and diffs of all clusters in one status."""
_MAX_REJECTED = 20
_MAX_DECISIONS = 1000


class RolloutResult(NamedTuple):
    """The state of one binding after this reconcile's updates."""

    is_started: bool = False
    """Whether it has been given what it should have."""
    progress: Progress = Progress()
    blocker: str = ""
    pin: Pin = Pin()
    """The overrides that it should have."""
    snapshot_index: int = -1
    """That of the binding's own snapshot."""


def placement_status(
    placement: Placement,
    snapshot: Snapshot | None,
    schedule: Schedule,
    results: Mapping[str, RolloutResult],
    now: datetime,
) -> tuple[ClusterPlacementStatus, list[SetCondition]]:
    """Returns the status fields, and the top-level conditions that go with them.

    Under External, `snapshot` is `None` unless every picked cluster has that one.
    """
    generation, index = placement.metadata.generation, str(snapshot.index) if snapshot else ""
    previous = {each.cluster_name: each.conditions for each in placement.status.placement_statuses}
    count = max(1, len(schedule.picked))
    limit = min(MAX_LISTED, max(1, _MAX_TOTAL_LISTED // count))
    entries, by_cluster = [], {}
    for decision in sorted(schedule.picked, key=lambda each: each.cluster_name):
        name = decision.cluster_name
        result = results.get(name, RolloutResult())
        progress = result.progress if result.is_started else Progress()
        by_cluster[name] = [_rollout_started(placement, result), *progress.conditions]
        wanted = [SetCondition("Scheduled", True, "Scheduled", decision.reason), *by_cluster[name]]
        own_index = str(result.snapshot_index) if result.is_started else ""
        entries.append(
            ClusterStatus(
                name,
                own_index if placement.is_external else index,
                stamped(wanted, previous.get(name, ()), generation, now),
                *progress.findings.fitted(limit, _MAX_DIFFERENCES_BYTES // count),
                result.pin.cluster_scoped,
                result.pin.namespaced,
            )
        )
    for decision in schedule.rejected[: schedule.unfilled]:
        message = f"{decision.cluster_name}: {decision.reason}"
        wanted = [SetCondition("Scheduled", False, "ScheduleFailed", message)]
        conditions = stamped(wanted, previous.get("", ()), generation, now)
        entries.append(ClusterStatus(conditions=conditions))
    resources = tuple(snapshot.resources or ()) if snapshot else ()
    status = ClusterPlacementStatus(
        observed_resource_index=index,
        cluster_resource_snapshots=tuple(snapshot.names) if snapshot else (),
        selected_resources=resources,
        placement_statuses=_fitting(
            entries, _MAX_STATUS_BYTES - len(msgspec.json.encode(resources))
        ),
    )
    steps = [_AWAITING_RUN] if by_cluster and not snapshot else _aggregated(placement, by_cluster)
    overall = [_scheduled(schedule), *steps]
    return status, [each._replace(type=placement.api.kind + each.type) for each in overall]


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


def binding_status(
    placement: Placement, binding: Binding, result: RolloutResult, now: datetime
) -> BindingStatus:
    wanted = [_rollout_started(placement, result), *result.progress.conditions]
    conditions = stamped(wanted, binding.status.conditions, binding.metadata.generation, now)
    findings = result.progress.findings.fitted(MAX_LISTED, _MAX_DIFFERENCES_BYTES)
    return BindingStatus(conditions, *findings)


def policy_status(
    policy: AnyPolicySnapshot, generation: int, schedule: Schedule, now: datetime
) -> PolicySnapshotStatus:
    picked = sorted(schedule.picked, key=lambda each: each.cluster_name)
    wanted, previous = [_scheduled(schedule)], policy.status.conditions
    return PolicySnapshotStatus(
        observed_crp_generation=generation,
        conditions=stamped(wanted, previous, policy.metadata.generation, now),
        target_clusters=(*picked, *schedule.rejected[:_MAX_REJECTED])[:_MAX_DECISIONS],
    )


def _scheduled(schedule: Schedule) -> SetCondition:
    message = f"picked {len(schedule.picked)} of {schedule.desired} clusters"
    if schedule.unfilled:
        message += "; join more, or change spec.policy"
        return SetCondition("Scheduled", False, "SchedulingPolicyUnfulfilled", message)
    return SetCondition("Scheduled", True, "SchedulingPolicyFulfilled", message)


def _rollout_started(placement: Placement, result: RolloutResult) -> SetCondition:
    true, false, _ = _REASONS["RolloutStarted"]
    if result.is_started:
        return SetCondition("RolloutStarted", True, true, started_message(result.pin))
    if result.blocker:
        return SetCondition("RolloutStarted", False, false, result.blocker)
    return _AWAITING_RUN if placement.is_external else _NOT_STARTED


def _aggregated(
    placement: Placement, clusters: Mapping[str, Sequence[SetCondition]]
) -> Iterator[SetCondition]:
    """Yields each type's worst status (Unknown, then False), and stops at the first not True."""
    reports_diff = placement.spec.strategy.apply_strategy.reports_diff
    replaced = ("Applied", "Available") if reports_diff else ("DiffReported",)
    by_type = {name: {c.type: c for c in its} for name, its in clusters.items()}
    for type in (each for each in _REASONS if clusters and each not in replaced):
        true, false, unknown = _REASONS[type]
        # A cluster lacks a type if a run has yet to give it the placement's apply strategy.
        states = {name: its[type].holds if type in its else None for name, its in by_type.items()}
        for holds, reason in ((None, unknown), (False, false)):
            if names := [name for name, state in states.items() if state is holds]:
                message = f"not on {len(names)} of {len(clusters)} clusters ({listed(names)})"
                yield SetCondition(type, holds, reason, f"{message}; see status.placementStatuses")
                return
        if any(its[type].reason == "OverriddenSucceeded" for its in by_type.values()):
            true = "OverriddenSucceeded"
        yield SetCondition(type, True, true, "on every picked cluster")
