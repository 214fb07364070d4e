"""Decides which reports count, and whether and when to write an object's status. No I/O."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from kubebus.kube.errors import ApiError
from kubebus.runtime.retry import retry_delay
from kubebus_bridge.status.cache import StatusObject
from kubebus_bridge.status.debounce import Pending
from kubebus_bridge.status.ownership import StatusOwners
from kubebus_schemas.core.objects import Json
from kubebus_schemas.feed import ObjectStatus, Reporter
from kubebus_schemas.wire.reports import (
    Report,
    current_reports,
    differs_only_in_messages,
    failing_conditions,
    merge,
    required_writers,
)

# A message that quotes a generated name would otherwise cost a write for each retry.
_MESSAGE_ONLY_SECONDS = 30.0


def newest_report(previous: Report, received: Report, generation: int) -> Report:
    """Chooses between two reports of one service: `received`, unless its generation is older.

    `generation` is the object's. A restore of etcd can lower it, and older reports then count.
    """
    is_late = previous.uid == received.uid and received.generation < previous.generation
    return previous if is_late and previous.generation <= generation else received


def is_ahead(report: Report, stored: StatusObject | None) -> bool:
    """Whether the report may be about a newer version of the object than the cache has."""
    return (
        stored is None
        or report.uid != stored.metadata.uid
        or report.generation > stored.metadata.generation
    )


def select_reports(
    reports: list[Report], stored: StatusObject, retired: Callable[[str], bool]
) -> tuple[list[Report], set[str]]:
    """Returns the reports to merge, and the services that must report on each generation.

    A retired service's report counts only while a service that is not retired requires it.
    """
    reports = [report for report in reports if not is_ahead(report, stored)]
    reports = current_reports(reports, stored.metadata.uid, stored.merge_base)
    required = required_writers([each for each in reports if not retired(each.service)])
    return [r for r in reports if r.service in required or not retired(r.service)], required


def replaced_services(reports: list[Report], is_running: Callable[[str], bool]) -> set[str]:
    """The stopped services whose whole part a later report claims, as it does after a rename.

    `reports` are in the order in which they were published.
    """
    return {
        old.service
        for index, old in enumerate(reports)
        for new in reports[index + 1 :]
        if old.claims and {*old.claims} <= {*new.claims} and old.service not in new.writers
        if not is_running(old.service)
    }


def debounceable(
    stored: StatusObject,
    reports: list[Report],
    written_generation: int,
    is_running: Callable[[str], bool],
    now: datetime,
) -> Pending | None:
    """Returns `None` if there is nothing to write, or the write advances `observedGeneration`."""
    merged, status = merge(stored.merge_base, reports, now), stored.status_fields
    if merged == status or merged.get("observedGeneration") != status.get("observedGeneration"):
        return None
    newest = newest_generation(reports)
    awaited = required_writers(reports) - {r.service for r in reports if r.generation == newest}
    is_new = newest not in (written_generation, status.get("observedGeneration"))
    if is_new and any(map(is_running, awaited)):
        return Pending.PART_OF_A_GENERATION
    before, after = _problems(status), _problems(merged)
    is_reconciling = any(type == "Reconciling" for type, _ in after)
    return Pending.PROGRESS if is_reconciling and after <= before else Pending.OTHER


def newest_generation(reports: list[Report]) -> int:
    return max((each.generation for each in reports), default=0)


def _problems(status: Json) -> set[tuple[str, str]]:
    return {(str(each.get("type")), str(each.get("reason"))) for each in failing_conditions(status)}


@dataclass(frozen=True)
class Skip:
    """A write would change nothing."""


@dataclass(frozen=True)
class Postpone:
    """Only a message has changed, and the last write was recent."""

    seconds: float


@dataclass(frozen=True)
class Write:
    dry_run_first: bool
    """Write only if a dry run changes the status. The CRD may prune all of the difference."""


@dataclass
class WriteHistory:
    """What the writer remembers about one object. `now` is monotonic time."""

    uid: str
    failures: int = 0
    written_at: float | None = None
    written_generation: int = 0
    """The newest generation of the reports in the last write."""
    owners: StatusOwners = field(default_factory=StatusOwners)
    refusals: dict[str, str] = field(default_factory=dict)
    """Why the last report of each of these services was not stored."""
    status_key: str = field(default="", repr=False)
    _pruned: tuple[Json, list[Report]] | None = None
    """A stored status, and reports whose remaining differences the API server is known to drop."""

    def decide(
        self, status: Json, merged: Json, reports: list[Report], now: float
    ) -> Skip | Postpone | Write:
        """`status` is what is stored, and `merged` is the result of applying `reports` to it."""
        if not reports or merged == status or self._pruned == (status, _without_waits(reports)):
            return Skip()
        if self.written_at is None:
            # A restart must write nothing. A status of zero values is only the CRD's default, so
            # no earlier bridge has written it, and the dry run would be wasted.
            return Write(dry_run_first=any(status.values()))
        wait = self.written_at + _MESSAGE_ONLY_SECONDS - now
        if wait > 0 and differs_only_in_messages(status, merged):
            return Postpone(wait)
        return Write(dry_run_first=False)

    def record_pruned(self, status: Json, reports: list[Report]) -> None:
        """Records that the API server stores only `status` for these reports."""
        self._pruned = status, _without_waits(reports)

    def record_failure(self, error: Exception) -> float:
        """Returns the seconds until the retry. Invalid content is unlikely to pass soon."""
        self.failures += 1
        invalid = isinstance(error, ApiError) and error.rejects_content
        return retry_delay(self.failures, 0.02, 30.0 if invalid else 2.0)


def feed_reporters(
    last: ObjectStatus | None,
    uid: str,
    reports: list[Report],
    still_counts: Callable[[str], bool],
) -> tuple[Reporter, ...]:
    """Returns the generation up to which each service's report is in the stored status.

    A service whose report was rejected or lost keeps its generation from the `last` event.
    """
    earlier = last.reporters if last and last.uid == uid else ()
    generations = {each.service: each.generation for each in earlier if still_counts(each.service)}
    generations |= {report.service: report.generation for report in reports}
    return tuple(Reporter(*each) for each in sorted(generations.items()))


def _without_waits(reports: list[Report]) -> list[Report]:
    """Drops `waits`, which are never part of the status."""
    return [replace(report, waits=()) for report in reports]
