"""Builds the conditions that are stored inside a status, or on a child. No I/O."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Literal

from kubebus import SetCondition
from kubebus_schemas.apis.fleet.meta import Conditions
from kubebus_schemas.core.objects import StandardCondition

_STATUS: Mapping[bool | None, Literal["True", "False", "Unknown"]] = {
    True: "True",
    False: "False",
    None: "Unknown",
}


def stamped(
    wanted: Iterable[SetCondition], previous: Conditions, generation: int, now: datetime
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


def updated(
    previous: Conditions, changes: Iterable[SetCondition], generation: int, now: datetime
) -> Conditions:
    """As `stamped`, but the conditions that `changes` does not name stay."""
    wanted = {each.type: unstamped(each) for each in previous} | {c.type: c for c in changes}
    return stamped(wanted.values(), previous, generation, now)


def unstamped(stored: StandardCondition) -> SetCondition:
    holds = None if stored.status == "Unknown" else stored.status == "True"
    return SetCondition(stored.type, holds, stored.reason, stored.message)


def find(conditions: Conditions, type: str) -> StandardCondition | None:
    return next((each for each in conditions if each.type == type), None)


def holds(conditions: Conditions, type: str) -> bool:
    return any((each.type, each.status) == (type, "True") for each in conditions)


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (", ..." if names[5:] else "")
