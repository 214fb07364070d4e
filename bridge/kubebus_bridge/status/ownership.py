"""Finds the reports that would overwrite status that another field manager has written. No I/O."""

from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from kubebus_schemas.core.managed_fields import managers_of
from kubebus_schemas.core.objects import Json
from kubebus_schemas.feed import ObjectStatus
from kubebus_schemas.wire.reports import Report, merge

_BRIDGE = "kubebus-bridge"
_CONDITION = "condition "
_GENERATION = "status.observedGeneration"


@dataclass
class StatusOwners:
    """What the API server last said about the managers of one object's status."""

    _status: Json | None = None
    _document: Json | None = None
    """Only its `managedFields`, and of those only the part about the status."""
    _ours: dict[str, object] | None = None
    """The stored values that count as reported ones, whoever owns them, by the name of the claim.

    One manager owns the whole of a plain list of conditions, and a restore owns all that it wrote.
    """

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

    def note_published(self, last: ObjectStatus | None, reports: list[Report]) -> None:
        """After a restart, the feed's last event says which values were ours."""
        if self._ours is None:
            self._ours = {}
            reporters = {each.service for each in last.reporters} if last else set()
            for report in reports:
                if last and report.service in reporters:
                    self._ours |= _claimed(last.status, report)

    def note_stored(
        self, status: Json, generation: int, reports: list[Report], now: datetime
    ) -> None:
        observed = status.get("observedGeneration")
        is_restored = isinstance(observed, int) and observed > generation
        self._ours = ours = self._ours or {}
        for report in reports:
            stored = _claimed(status, report)
            merged = _claimed(merge(status, [replace(report, writers=())], now), report)
            if is_restored or stored == merged:
                ours |= stored
            else:
                same = (claim for claim in stored if stored[claim] == merged.get(claim))
                ours |= {claim: stored[claim] for claim in same if claim.startswith(_CONDITION)}

    def deferred(self, status: Json, report: Report, now: datetime) -> tuple[Report | None, str]:
        """Returns the report as it may be stored, or `None` and the reason why it may not be."""
        if not (report.defers and status):
            return report, ""
        merged = _claimed(merge(status, [replace(report, writers=())], now), report)
        for claim, value in _claimed(status, report).items():
            # Whoever writes `observedGeneration` is the kind's main controller, and decides Ready.
            changes = claim == _GENERATION or value != merged.get(claim)
            is_ours = value == (self._ours or {}).get(claim)
            if changes and not is_ours and (managers := self._owners_of(claim, report)):
                return None, (
                    f"the status from {report.service} is not stored, because the field manager "
                    f"{min(managers)!r} owns {claim}; set `external = True` on the kind if it is "
                    "another project's, or `takes_over=True` on the controller to replace that one"
                )
        if "Ready" not in report.owned_conditions and self._owners_of(_GENERATION, report):
            return replace(report, writers=()), ""
        return report, ""

    def _owners_of(self, claim: str, report: Report) -> set[str]:
        if not claim.startswith(_CONDITION):
            return self._others(report, f"f:{claim.removeprefix('status.')}")
        item = "f:conditions", f'k:{{"type":"{claim.removeprefix(_CONDITION)}"}}'
        has_own_managers = managers_of(self._document, "f:status", *item)
        return self._others(report, *(item if has_own_managers else item[:1]))

    def _others(self, report: Report, *path: str) -> set[str]:
        managers = managers_of(self._document, "f:status", *path)
        return managers - {_BRIDGE, f"kubebus-{report.service}"}


def _claimed(status: Json, report: Report) -> dict[str, object]:
    """The values in `status` that the report claims, by the name of the claim."""
    values = {f"status.{name}": value for name, value in status.items()}
    values |= {_CONDITION + type: each for type, each in _conditions(status).items()}
    claims = [*report.claims, *([_GENERATION] if "Ready" in report.owned_conditions else [])]
    return {claim: values[claim] for claim in claims if claim in values}


def _conditions(status: Json) -> dict[str, Json]:
    listed = status.get("conditions")
    found = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    return {each["type"]: each for each in found if isinstance(each.get("type"), str)}
