"""Derives a binding's conditions and health from its Works. No I/O.

A Work counts only if it was built from the binding's snapshot, and the member has reported on its
current generation.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from kubebus import Key, SetCondition
from kubebus_schemas.apis.fleet.snapshots import BindingSpec
from kubebus_schemas.apis.fleet.work import (
    NOT_TRACKABLE,
    PARTS_ANNOTATION,
    Work,
    parse_number,
    work_names,
)
from kubebus_services.placement.findings import Findings, findings_of
from kubebus_services.placement.rollout import Health

_NO_OVERRIDE = SetCondition("Overridden", True, "NoOverrideSpecified", "nothing is overridden")
_OVERRIDDEN = SetCondition("Overridden", True, "OverriddenSucceeded", "its overrides are applied")
_OVERRIDING = SetCondition("Overridden", None, "OverriddenPending", "waiting for its Works")
_SYNCING = SetCondition(
    "WorkSynchronized", None, "WorkSynchronizedUnknown", "waiting for old Works"
)


def override_failure(message: str) -> SetCondition:
    return SetCondition("Overridden", False, "OverriddenFailed", message)


def sync_failure(message: str) -> SetCondition:
    return SetCondition("WorkSynchronized", False, "SyncWorkFailed", message)


@dataclass(frozen=True)
class Progress:
    conditions: Sequence[SetCondition] = ()
    """The conditions from Overridden up to the first that is not True."""
    findings: Findings = field(default_factory=Findings)
    untrackable_since: datetime | None = None
    """When the objects whose availability cannot be tracked were applied."""

    def ready_at(self, period_seconds: int) -> datetime | None:
        if self.untrackable_since is None or not period_seconds:
            return None
        # One second is added because the stored time is rounded down.
        return self.untrackable_since + timedelta(seconds=period_seconds + 1)

    def health(self, now: datetime, period_seconds: int) -> Health:
        if not self.conditions or (last := self.conditions[-1]).holds is None:
            return "Pending"
        if not last.holds:
            return "ApplyFailed" if last.type == "Applied" else "Failed"
        return "Pending" if now < (self.ready_at(period_seconds) or now) else "Ready"


def current_works(
    placement: Key, snapshot: str, revision: str, works: Mapping[str, Work]
) -> list[Work] | None:
    """The Works that were built from the snapshot and those overrides, unless one is missing."""
    first = works.get(work_names(placement)[0])
    if first is None or not first.is_built_from(snapshot, revision):
        return None
    count = parse_number(first.metadata.annotations.get(PARTS_ANNOTATION), 1)
    others = (work for name, work in sorted(works.items()) if name != first.name)
    parts = [first, *(work for work in others if work.is_built_from(snapshot, revision))]
    return parts if len(parts) >= count else None


def binding_progress(
    placement: Key,
    binding: BindingSpec,
    works: Mapping[str, Work],
    revision: str = "",
    failure: SetCondition | None = None,
) -> Progress:
    """`revision` is that of its overrides. `failure` is why its Works were not written."""
    if not (snapshot := binding.resource_snapshot_name):
        return Progress()
    overridden = _OVERRIDDEN if revision else _NO_OVERRIDE
    parts = current_works(placement, snapshot, revision, works)
    if parts is None or any(work.spec.apply_strategy != binding.apply_strategy for work in parts):
        if failure:
            return Progress([failure] if failure.type == "Overridden" else [overridden, failure])
        return Progress([_OVERRIDING] if revision and not parts else [overridden, _SYNCING])
    synced = SetCondition("WorkSynchronized", True, "AllWorkSynced", f"the Works hold {snapshot}")
    conditions, findings = [overridden, synced], findings_of(parts)
    if binding.apply_strategy.reports_diff:
        return Progress([*conditions, _diff_reported(parts)], findings)
    for condition in (_applied(parts), _available(parts)):
        conditions.append(condition)
        if not condition.holds:
            return Progress(conditions, findings if condition.holds is False else Findings())
    return Progress(conditions, findings, _untrackable_since(parts))


def _aggregate(parts: Sequence[Work], type: str) -> tuple[bool | None, str]:
    """False, with a message, if any Work says so. True if all do. Otherwise Unknown."""
    conditions = [work.current(type) for work in parts]
    for work, condition in zip(parts, conditions, strict=True):
        if condition and condition.status == "False":
            return False, f"Work {work.name}: {condition.message or condition.reason}"
    return all(each and each.status == "True" for each in conditions) or None, ""


def _applied(parts: Sequence[Work]) -> SetCondition:
    holds, message = _aggregate(parts, "Applied")
    if holds is None:
        return SetCondition("Applied", None, "ApplyInProgress", "waiting for the member to report")
    if holds:
        return SetCondition("Applied", True, "AllWorkHaveBeenApplied", "every object is applied")
    return SetCondition("Applied", False, "NotAllWorkHaveBeenApplied", message)


def _diff_reported(parts: Sequence[Work]) -> SetCondition:
    holds, message = _aggregate(parts, type := "DiffReported")
    if holds is None:
        return SetCondition(type, None, "DiffReportInProgress", "waiting for the member to report")
    if holds:
        return SetCondition(type, True, "AllWorkHaveDiffReported", "every object has been compared")
    return SetCondition(type, False, "NotAllWorkHaveDiffReported", message)


def _available(parts: Sequence[Work]) -> SetCondition:
    holds, message = _aggregate(parts, "Available")
    if holds is None:
        return SetCondition("Available", None, "ResourceAvailableUnknown", "waiting for the member")
    if not holds:
        return SetCondition("Available", False, "NotAllWorkAreAvailable", message)
    if _untrackable_since(parts):
        message = "some objects cannot show whether they work"
        return SetCondition("Available", True, "NotAllWorkAreAvailabilityTrackable", message)
    return SetCondition("Available", True, "AllWorkAreAvailable", "every object is available")


def _untrackable_since(parts: Sequence[Work]) -> datetime | None:
    conditions = filter(None, (work.current("Available") for work in parts))
    times = (each.last_transition_time for each in conditions if each.reason == NOT_TRACKABLE)
    return max(filter(None, times), default=None)
