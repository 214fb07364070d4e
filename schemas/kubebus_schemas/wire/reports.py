"""Reports, which are each service's part of an object's status, and the rules that merge them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from kubebus_schemas.core.objects import Json, Key, Struct, timestamp


class Wait(Struct, omit_defaults=True):
    """Something that an object is waiting for, which `kubebus describe` shows."""

    subject: str
    blocker: str
    since: datetime
    service: str = ""
    """The service that has to act next, if the blocker is one."""


class Report(Struct, omit_defaults=True):
    """One service's part of one object's status. What it owns but leaves out is removed."""

    service: str
    uid: str
    generation: int
    owned_fields: tuple[str, ...] = ()
    owned_conditions: tuple[str, ...] = ()
    writers: tuple[str, ...] = ()
    """The services that must all report on a generation before `observedGeneration` advances."""
    fields: Json = {}
    conditions: tuple[Json, ...] = ()
    waits: tuple[Wait, ...] = ()
    ordered: bool = False
    """Store its conditions last and in this order, for clients that read only the last one."""
    defers: bool = False
    """Store none of it while it would overwrite what another field manager has written."""
    checks_inputs: bool = False
    """`kubebus wait` succeeds only once the service has confirmed the object's inputs."""
    encrypted_fields: bytes = b""
    """If `fields` had secret ones, which were taken out: all of them. See `secret_status`."""

    def at_generation(self, generation: int) -> "Report":
        """The same report, about a later generation in which nothing has changed for it."""
        conditions = tuple(
            each | {"observedGeneration": generation}
            if each.get("observedGeneration") == self.generation
            else each
            for each in self.conditions
        )
        return replace(self, generation=generation, conditions=conditions)

    @property
    def claims(self) -> list[str]:
        fields = [f"status.{name}" for name in self.owned_fields]
        return [*fields, *(f"condition {type}" for type in self.owned_conditions)]


class Refusal(Struct):
    """Tells a service why the bridge does not store its report."""

    resource: str
    key: Key
    message: str


class ReportMessage(Struct, omit_defaults=True):
    """The message on a report's subject: the report, or a pointer to its chunks if it is large."""

    key: Key
    report: Report | None = None
    digest: str = ""
    parts: int = 0
    trace: str = ""
    """The W3C `traceparent` of the reconcile, if that is traced."""


def current_reports(reports: Iterable[Report], uid: str, stored: Json) -> list[Report]:
    """Drops the reports that are about another object of this name, or are out of date."""
    observed = _observed_generation(stored)
    return sorted(
        (each for each in reports if each.uid == uid and each.generation >= observed),
        key=lambda each: (-each.generation, each.service),
    )


def merge(stored: Json, reports: Sequence[Report], now: datetime) -> Json:
    """Returns the stored status with the reports applied. What no report owns is kept.

    If two services claim one field or condition type, the first in `reports` wins.
    """
    status = dict(stored)
    for report in reversed(reports):
        for name in report.owned_fields:
            if report.fields.get(name) is None:
                status.pop(name, None)
            else:
                status[name] = report.fields[name]
    if any(report.owned_conditions for report in reports):
        status["conditions"] = _merge_conditions(_conditions(stored), reports, now)
        if not status["conditions"] and stored.get("conditions") != []:
            del status["conditions"]
    seen = {report.service: report.generation for report in reports}
    writers = required_writers(reports)
    # A CRD may require other status fields, so never write `observedGeneration` alone.
    if status and writers and writers <= seen.keys():
        reported_by_all = min(seen[writer] for writer in writers)
        if reported_by_all > _observed_generation(stored):
            status["observedGeneration"] = reported_by_all
    return status


def required_writers(reports: Sequence[Report]) -> set[str]:
    """Returns the `writers` of the newest reports. Older ones may name a service since renamed."""
    newest = max((report.generation for report in reports), default=0)
    return {writer for each in reports if each.generation == newest for writer in each.writers}


def _merge_conditions(stored: list[Json], reports: Sequence[Report], now: datetime) -> list[Json]:
    wanted: dict[str, Json | None] = {}
    for report in reports:
        given = {condition["type"]: condition for condition in report.conditions}
        for type in report.owned_conditions:
            wanted.setdefault(type, given.get(type))
    merged = []
    owned = set(wanted)
    for old in stored:
        if old.get("type") not in owned:
            merged.append(old)
        elif new := wanted.pop(old["type"], None):
            since = old.get("lastTransitionTime") if old.get("status") == new["status"] else None
            merged.append(new | {"lastTransitionTime": since or timestamp(now)})
    merged += [new | {"lastTransitionTime": timestamp(now)} for new in wanted.values() if new]
    last = [each["type"] for report in reports if report.ordered for each in report.conditions]
    places = {type: place for place, type in enumerate(dict.fromkeys(last))}
    return sorted(merged, key=lambda each: places.get(each.get("type"), -1))


def contested(reports: Sequence[Report]) -> list[str]:
    """Returns the fields and condition types that more than one service claims."""
    claims = [claim for report in reports for claim in report.claims]
    return sorted(claim for claim, count in Counter(claims).items() if count > 1)


def differs_only_in_messages(stored: Json, merged: Json) -> bool:
    """Whether only the message of a failing condition differs, as it may after every retry."""

    def without_messages(status: Json) -> Json:
        conditions = _conditions(status)
        blanked = [each | {"message": ""} if _is_failing(each) else each for each in conditions]
        return status | {"conditions": blanked}

    return without_messages(stored) == without_messages(merged)


def failing_conditions(status: Json) -> list[Json]:
    return [each for each in _conditions(status) if _is_failing(each)]


def _is_failing(condition: Json) -> bool:
    return condition.get("status") != "True" or condition.get("type") in ("Reconciling", "Stalled")


def _conditions(status: Json) -> list[Json]:
    conditions = status.get("conditions")
    return [c for c in conditions if isinstance(c, dict)] if isinstance(conditions, list) else []


def _observed_generation(status: Json) -> int:
    observed = status.get("observedGeneration")
    return observed if isinstance(observed, int) else 0
