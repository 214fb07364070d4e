"""Finds the reports that would overwrite status that another field manager has written. No I/O."""

from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from kubebus_schemas.core.managed_fields import managers_of
from kubebus_schemas.core.objects import Json
from kubebus_schemas.feed import ObjectStatus
from kubebus_schemas.wire.reports import Report, merge

_BRIDGE = "kubebus-bridge"


@dataclass
class StatusOwners:
    """What the API server last said about the managers of one object's status."""

    _status: Json | None = None
    _document: Json | None = None
    """Only its `managedFields`, and of those only the part about the status."""
    _reported: dict[str, Json] = field(default_factory=dict)
    """The last stored condition of each type that was exactly what a service had reported."""

    def are_known(self, status: Json) -> bool:
        """Whether the managers are known, or do not matter since the status is empty."""
        return not status or status == self._status

    def learn(self, document: Json) -> None:
        entries = [
            {"manager": each.get("manager"), "fieldsV1": {"f:status": owned}}
            for each in document["metadata"].get("managedFields") or ()
            if (owned := (each.get("fieldsV1") or {}).get("f:status")) is not None
        ]
        self._status = document.get("status")
        self._document = {"metadata": {"managedFields": entries}}

    def note_stored(self, status: Json, reports: list[Report], now: datetime) -> None:
        """Remembers which conditions are ours, since one manager owns the whole of a plain list."""
        stored = _conditions(status)
        for report in reports:
            merged = _conditions(merge(status, [report], now))
            for type in report.owned_conditions:
                if type in stored and stored[type] == merged.get(type):
                    self._reported[type] = stored[type]

    def note_published(self, last: ObjectStatus, reports: list[Report]) -> None:
        """After a restart, the feed's last event says which conditions were ours."""
        published, reporters = _conditions(last.status), {each.service for each in last.reporters}
        for report in reports:
            for type in report.owned_conditions if report.service in reporters else ():
                if type in published:
                    self._reported.setdefault(type, published[type])

    def deferred(self, status: Json, report: Report, now: datetime) -> tuple[Report | None, str]:
        """Returns the report as it may be stored, or `None` and the reason why it may not be."""
        if not (report.defers and status):
            return report, ""
        merged = merge(status, [replace(report, writers=())], now)
        claims = {
            f"status.{name}": self._others(report, f"f:{name}")
            for name in report.owned_fields
            if name in status and status[name] != merged.get(name)
        }
        wanted = _conditions(merged)
        for type, stored in _conditions(status).items():
            if stored != wanted.get(type):
                claims[f"condition {type}"] = self._owners_of_condition(report, stored)
        # Whoever writes `observedGeneration` is the kind's main controller, and decides Ready.
        main = self._others(report, "f:observedGeneration")
        if "Ready" in report.owned_conditions:
            claims["status.observedGeneration"] = main
        for claim, managers in claims.items():
            if managers:
                return None, (
                    f"the status from {report.service} is not stored, because the field manager "
                    f"{min(managers)!r} owns {claim}; set `external = True` on the kind if it is "
                    "another project's, or `takes_over=True` on the controller to replace that one"
                )
        return (replace(report, writers=()) if main else report), ""

    def _owners_of_condition(self, report: Report, stored: Json) -> set[str]:
        type = stored["type"]
        if managers_of(self._document, "f:status", "f:conditions", key := f'k:{{"type":"{type}"}}'):
            return self._others(report, "f:conditions", key)
        return set() if stored == self._reported.get(type) else self._others(report, "f:conditions")

    def _others(self, report: Report, *path: str) -> set[str]:
        managers = managers_of(self._document, "f:status", *path)
        return managers - {_BRIDGE, f"kubebus-{report.service}"}


def _conditions(status: Json) -> dict[str, Json]:
    listed = status.get("conditions")
    found = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    return {each["type"]: each for each in found if isinstance(each.get("type"), str)}
