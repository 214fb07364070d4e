"""Decides how long a status write may wait, so that one write stores several reports."""

from collections import OrderedDict
from dataclasses import dataclass
from enum import Enum

from kubebus_schemas.core.objects import Key

# The delay is a multiple of the last write's latency, so it grows only when the server is busy.
_LATENCY_FACTOR = 8
_LONGEST_SECONDS = 2.0
_QUIET_SECONDS = 0.75
"""Longer than the gap that a busy service leaves between two reconciles of a small object."""


class Pending(Enum):
    """What a write would store."""

    PART_OF_A_GENERATION = "part of a generation"
    """The first report on a new generation, while a running service has yet to report on it."""
    PROGRESS = "progress"
    """The object stays `Reconciling`, and no condition has got worse."""
    OTHER = "other"


@dataclass
class _Wait:
    since: float
    busy_until: float
    reported_at: float


class StatusDebouncer:
    """The debounce of one resource. `now` is monotonic time."""

    def __init__(self) -> None:
        self._busy_until: OrderedDict[str, float] = OrderedDict()
        """For each namespace, because a webhook can make just one of them slow."""
        self._waits: dict[Key, _Wait] = {}

    def record_write(self, key: Key, latency: float, now: float) -> None:
        """Records how long the API server took to write an object's status."""
        self._busy_until[key.namespace] = now + min(_LATENCY_FACTOR * latency, _LONGEST_SECONDS)
        self._busy_until.move_to_end(key.namespace)
        while next(iter(self._busy_until.values())) < now:
            self._busy_until.popitem(last=False)

    def record_report(self, key: Key, now: float) -> None:
        if wait := self._waits.get(key):
            wait.reported_at = now

    def delay(self, key: Key, pending: Pending, written_at: float | None, now: float) -> float:
        """Returns the seconds for which the object's write may wait.

        The first call fixes the longest wait, so that neither reports nor other objects' writes can
        postpone it. `written_at` is the time of the object's last write.
        """
        busy_until = self._busy_until.get(key.namespace, 0.0)
        wait = self._waits.setdefault(key, _Wait(now, busy_until, now))
        due_at = wait.busy_until
        if pending is Pending.PART_OF_A_GENERATION:
            due_at = wait.since + _LONGEST_SECONDS
        elif pending is Pending.PROGRESS and written_at is not None:
            due_at = max(
                due_at, min(written_at + _LONGEST_SECONDS, wait.reported_at + _QUIET_SECONDS)
            )
        return max(0.0, due_at - now)

    def is_waiting(self, key: Key) -> bool:
        return key in self._waits

    def forget(self, key: Key) -> None:
        """Drops the object's deadline, once it has no write waiting."""
        self._waits.pop(key, None)
