"""Collects the status fields and conditions that one reconcile sets, and makes its report."""

from dataclasses import dataclass
from datetime import datetime

import msgspec

from kubebus.controller.outcomes import Stalled, Unfinished
from kubebus.runtime.errors import KubebusError
from kubebus_schemas.core.objects import Json, Object, Status
from kubebus_schemas.wire.reports import Report, Wait

_MAX_MESSAGE_LENGTH = 4096
_MAX_WAITS = 200
_KSTATUS = ("Reconciling", "Stalled")
_READY = {"type": "Ready", "status": "True", "reason": "Reconciled"}


@dataclass(frozen=True)
class StatusOwnership:
    """The part of a kind's status that one controller writes, and the conventions of its API."""

    fields: tuple[str, ...]
    conditions: tuple[str, ...]
    negative_polarity: tuple[str, ...]
    writers: tuple[str, ...]
    current_condition_last: bool
    conditions_have_generation: bool
    takes_over: bool


class StatusBuilder:
    def __init__(self, ownership: StatusOwnership, previous: Report | None) -> None:
        self._ownership = ownership
        self._previous = previous
        self._fields = previous.fields if previous and previous.owned_fields else None
        """While this is None, the stored fields are kept."""
        self._conditions: dict[str, Json] = {}
        self._waits: list[Wait] = []
        self._waiting_since = (
            {(w.subject, w.blocker): w.since for w in previous.waits} if previous else {}
        )

    @property
    def is_empty(self) -> bool:
        return self._fields is None and not self._conditions

    def set_fields(self, status: Status) -> None:
        if not isinstance(status, Status):
            raise KubebusError(
                f"a {type(status).__name__} is no status; "
                "return the kind's status, which derives from kb.Status, or None"
            )
        given = msgspec.to_builtins(status)
        self._fields = {name: given[name] for name in self._ownership.fields if name in given}

    def set_condition(self, type: str, holds: bool | None, reason: str, message: str) -> None:
        if type not in self._ownership.conditions:
            raise KubebusError(f"condition {type} is not declared; add it to `conditions`")
        condition = {"type": type, "status": "Unknown" if holds is None else str(holds)}
        optional = {"reason": reason, "message": message[:_MAX_MESSAGE_LENGTH]}
        self._conditions.pop(type, None)
        self._conditions[type] = condition | {k: v for k, v in optional.items() if v}

    def add_wait(self, subject: str, blocker: str, service: str, now: datetime) -> datetime:
        since = self._waiting_since.get((subject, blocker), now)
        # The latest is always kept, so that a summary after a long list keeps its time.
        self._waits[_MAX_WAITS - 1 :] = [Wait(subject, blocker, since, service)]
        return since

    def finish(self, service: str, obj: Object, *, unfinished: Unfinished | None) -> Report:
        """An unfinished reconcile is not Ready, and keeps the conditions that it did not reach."""
        ownership, conditions = self._ownership, dict(self._conditions)
        owned = ownership.conditions
        if unfinished is None and "Ready" in owned:
            conditions.setdefault("Ready", _READY)
        elif unfinished and "Ready" in owned and "Ready" not in conditions:
            self.set_condition("Ready", False, unfinished.reason, unfinished.message)
            conditions["Ready"] = self._conditions["Ready"]
        implied = _KSTATUS if {"Ready", *_KSTATUS} <= set(owned) else ()
        ready = conditions.get("Ready", _READY)
        # kstatus takes the first of the two that is True, so they must not both be.
        declared_stalled = conditions.get("Stalled", {}).get("status") == "True"
        if implied and ready["status"] != "True" and not declared_stalled:
            type = "Stalled" if isinstance(unfinished, Stalled) else "Reconciling"
            conditions.setdefault(type, ready | {"type": type, "status": "True"})
        if ownership.conditions_have_generation:
            stamp = {"message": "", "observedGeneration": obj.metadata.generation}
            conditions = {type: stamp | each for type, each in conditions.items()}
        if unfinished:
            carried = [c for c in self._carried_over(obj, unfinished) if c["type"] not in implied]
            conditions = {c["type"]: c for c in carried if c["type"] not in conditions} | conditions
            # The last report may not be stored yet, so what that removed must stay removed.
            decided = (*implied, *(self._previous.owned_conditions if self._previous else ()))
            owned = tuple(type for type in owned if type in conditions or type in decided)
        return Report(
            service=service,
            uid=obj.metadata.uid,
            generation=obj.metadata.generation,
            owned_fields=() if self._fields is None else ownership.fields,
            owned_conditions=owned,
            writers=ownership.writers or (service,),
            fields=self._fields or {},
            conditions=tuple(each for type, each in conditions.items() if type in owned),
            waits=tuple(self._waits),
            ordered=ownership.current_condition_last,
            defers=not ownership.takes_over,
        )

    def _carried_over(self, obj: Object, unfinished: Unfinished) -> list[Json]:
        """The earlier conditions. A spec change turns those without a generation Unknown."""
        ownership, previous = self._ownership, self._previous
        conditions = list(previous.conditions) if previous else []
        if ownership.conditions_have_generation or ownership.current_condition_last:
            return conditions
        status = getattr(obj, "status", None)
        if previous:
            earlier = previous.generation != obj.metadata.generation
            outdated = [each["type"] for each in conditions if earlier]
        elif isinstance(status, Status) and status.observed_generation != obj.metadata.generation:
            outdated = [each.type for each in status.conditions]
        else:
            outdated = []
        unknown = [{"type": t, "status": "Unknown", "reason": unfinished.reason} for t in outdated]
        return unknown or conditions
