"""Debounces status writes while the API server is slow, so one write stores several reports."""

from collections import OrderedDict

from kubebus_schemas.core.objects import Key

# The delay is a multiple of the last write's latency, so it grows only when the server is busy.
_LATENCY_FACTOR = 8
_LONGEST_SECONDS = 2.0


class StatusDebouncer:
    """The debounce of one resource. `now` is monotonic time."""

    def __init__(self) -> None:
        self._busy_until: OrderedDict[str, float] = OrderedDict()
        """For each namespace, because a webhook can make just one of them slow."""
        self._due_at: dict[Key, float] = {}

    def record_write(self, key: Key, latency: float, now: float) -> None:
        """Records how long the API server took to write an object's status."""
        self._busy_until[key.namespace] = now + min(_LATENCY_FACTOR * latency, _LONGEST_SECONDS)
        self._busy_until.move_to_end(key.namespace)
        while next(iter(self._busy_until.values())) < now:
            self._busy_until.popitem(last=False)

    def delay(self, key: Key, now: float) -> float:
        """Returns the seconds for which the object's write may wait.

        The first call fixes the deadline, so that writes of other objects cannot postpone it.
        """
        busy_until = self._busy_until.get(key.namespace, 0.0)
        return max(0.0, self._due_at.setdefault(key, busy_until) - now)

    def forget(self, key: Key) -> None:
        """Drops the object's deadline, once it has no write waiting."""
        self._due_at.pop(key, None)
