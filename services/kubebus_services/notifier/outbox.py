"""Chooses the next notification of an outbox, and when to try it. No I/O."""

from collections.abc import Sequence
from typing import NamedTuple

import kubebus as kb
from kubebus_services.notifier.sender import Failure
from kubebus_services.notifier.state import Notification, object_of

_FIRST_RETRY_SECONDS = 0.5
_MAX_RETRY_SECONDS = 60.0
_REFUSALS_BEFORE_SKIPPING = 3


class _Backoff(NamedTuple):
    failures: int = 0
    until: float = 0.0
    message: str = ""


class Schedule:
    """Notifications go in order. One that the sink refuses holds up only its own object's."""

    def __init__(self, earlier_failure: str = "") -> None:
        self._sink = _Backoff(message=earlier_failure)
        self._refused: dict[str, _Backoff] = {}

    @property
    def failure(self) -> str:
        """Why something is not delivered, if so."""
        refusals = (f"{each.message} for {object}" for object, each in self._refused.items())
        return self._sink.message or next(refusals, "")

    @property
    def sink_ready_at(self) -> float:
        return self._sink.until

    def holds_up(self, object: str) -> bool:
        return bool(self._sink.message) or object in self._refused

    def without_superseded(self, outbox: Sequence[Notification]) -> list[Notification]:
        """An object that keeps being refused keeps only its last, or it would fill the outbox."""
        last = {object_of(each.event): each for each in outbox}
        return [
            each
            for each in outbox
            if last[object := object_of(each.event)] is each
            or self._refused.get(object, _Backoff()).failures < _REFUSALS_BEFORE_SKIPPING
        ]

    def next(self, outbox: Sequence[Notification]) -> tuple[Notification, float]:
        """Returns the first of those that can be tried soonest, and its time."""

        def due(notification: Notification) -> float:
            refused = self._refused.get(object_of(notification.event), self._sink)
            return max(refused.until, self._sink.until)

        return (first := min(outbox, key=due)), due(first)

    def record(self, sent: Notification | None, failure: Failure | None, now: float) -> None:
        object = object_of(sent.event) if sent else ""
        if failure is None:
            self._sink = _Backoff()
            self._refused.pop(object, None)
        elif object and failure.is_about_content:
            self._sink = _Backoff()
            self._refused[object] = _longer(self._refused.get(object, _Backoff()), failure, now)
        else:
            self._sink = _longer(self._sink, failure, now)


def _longer(backoff: _Backoff, failure: Failure, now: float) -> _Backoff:
    delay = kb.retry_delay(backoff.failures + 1, _FIRST_RETRY_SECONDS, _MAX_RETRY_SECONDS)
    return _Backoff(backoff.failures + 1, now + max(delay, failure.retry_after), failure.message)
