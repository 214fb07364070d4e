"""The report that one reconcile builds up."""

from datetime import datetime
from typing import Any

import msgspec

from kubebus.controller.declaration import Controller
from kubebus.controller.outcomes import Stalled, Unfinished
from kubebus.errors import KubebusError
from kubebus_schemas.objects import Json, Object, Status
from kubebus_schemas.reports import Report, Wait

_LONGEST_MESSAGE = 4096
_MOST_WAITS = 200
_KSTATUS = ("Reconciling", "Stalled")
_READY = {"type": "Ready", "status": "True", "reason": "Reconciled"}


class Draft:
    def __init__(self, controller: Controller[Any], previous: Report | None) -> None:
        self._controller = controller
        self._previous = previous
        self._fields = previous.fields if previous else {}
        self._conditions: dict[str, Json] = {}
        self._waits: list[Wait] = []
        self._waiting_since = (
            {(w.subject, w.blocker): w.since for w in previous.waits} if previous else {}
        )

    def set_fields(self, status: Status) -> None:
        given = msgspec.to_builtins(status)
        self._fields = {
            name: given[name] for name in self._controller.status_fields if name in given
        }

    def set_condition(self, type: str, holds: bool | None, reason: str, message: str) -> None:
        if type not in self._controller.conditions:
            raise KubebusError(f"condition {type} is not declared; add it to `conditions`")
        condition = {"type": type, "status": "Unknown" if holds is None else str(holds)}
        optional = {"reason": reason, "message": message[:_LONGEST_MESSAGE]}
        self._conditions.pop(type, None)
        self._conditions[type] = condition | {k: v for k, v in optional.items() if v}

    def add_wait(self, subject: str, blocker: str, service: str, now: datetime) -> datetime:
        since = self._waiting_since.get((subject, blocker), now)
        # The latest is always kept, so that a summary after a long list keeps its time.
        self._waits[_MOST_WAITS - 1 :] = [Wait(subject, blocker, since, service)]
        return since

    def finish(self, service: str, subject: Object, *, unfinished: Unfinished | None) -> Report:
        """A pass that did not complete leaves standing the conditions that it did not reach."""
        controller, conditions = self._controller, dict(self._conditions)
        owned, completed = controller.conditions, unfinished is None
        if completed and "Ready" in owned:
            conditions.setdefault("Ready", _READY)
        implied = _KSTATUS if {"Ready", *_KSTATUS} <= set(owned) else ()
        if implied and (ready := conditions.get("Ready", _READY))["status"] != "True":
            type = "Stalled" if isinstance(unfinished, Stalled) else "Reconciling"
            conditions.setdefault(type, ready | {"type": type, "status": "True"})
        if controller.stamps_conditions:
            stamp = {"message": "", "observedGeneration": subject.metadata.generation}
            conditions = {type: stamp | each for type, each in conditions.items()}
        if not completed:
            standing = self._previous.conditions if self._previous else ()
            standing = tuple(each for each in standing if each["type"] not in implied)
            conditions = {
                c["type"]: c for c in standing if c["type"] not in conditions
            } | conditions
            owned = tuple(type for type in owned if type in conditions or type in implied)
        return Report(
            service=service,
            uid=subject.metadata.uid,
            generation=subject.metadata.generation,
            owned_fields=controller.status_fields if completed or self._fields else (),
            owned_conditions=owned,
            writers=controller.writers or (service,),
            fields=self._fields,
            conditions=tuple(each for type, each in conditions.items() if type in owned),
            waits=tuple(self._waits),
            ordered=controller.current_condition_last,
        )
