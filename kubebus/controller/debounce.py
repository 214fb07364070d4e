"""Debounces the reconciles that changes of children and of status cause, while a replica is busy.

A reconcile reads all of its object's children, so the load is counted in children, with a token
bucket. While the bucket is empty, an object's reconciles are at least half a second apart, and
further if it has so many children that it would otherwise keep a core busy.
"""

import math
import time
from collections import OrderedDict
from collections.abc import Callable

from kubebus_schemas.core.objects import Key

_GAP_SECONDS, _LONGEST_GAP_SECONDS = 0.5, 5.0
_GAP_SECONDS_PER_CHILD = 0.001
_BURST_CHILDREN = 1000
_CHILDREN_PER_SECOND = 200


class Debouncer:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._last: OrderedDict[Key, tuple[float, float]] = OrderedDict()
        """When each object's last reconcile ended, and the gap that should follow it."""
        self._full_at = clock()

    def reconciled(self, key: Key, children: int) -> None:
        now = self._clock()
        gap = min(max(_GAP_SECONDS, children * _GAP_SECONDS_PER_CHILD), _LONGEST_GAP_SECONDS)
        refill_seconds = max(self._full_at - now, 0) + children / _CHILDREN_PER_SECOND
        longest_refill = _BURST_CHILDREN / _CHILDREN_PER_SECOND + gap + _GAP_SECONDS
        self._full_at = max(self._full_at, now + min(refill_seconds, longest_refill))
        self._last[key] = now, gap
        self._last.move_to_end(key)
        while next(iter(self._last.values()))[0] < now - _LONGEST_GAP_SECONDS:
            self._last.popitem(last=False)

    def delay(self, key: Key, *, running: bool = False) -> float:
        """The seconds by which to delay a change. The first after a pause has no delay."""
        now = self._clock()
        if (self._full_at - now) * _CHILDREN_PER_SECOND <= _BURST_CHILDREN:
            return 0.0
        ended, gap = self._last.get(key, (-math.inf, _GAP_SECONDS))
        return gap if running else max(0.0, ended + gap - now)
