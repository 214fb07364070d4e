"""Keeps a backlog of writes in this process, and out of the API server's queue that all share.

Each namespace has a window of concurrent writes, as in TCP's congestion control. A write that takes
much longer than its namespace's quickest of the same type has queued in the API server, so more
concurrency would add no speed. It shrinks the window, but only of a busy namespace: one that writes
little, or much less than the others, is not the cause.

A webhook that slows every write of a type shrinks nothing. One that slows only some cannot be told
from a queue, so even the smallest window admits ten writes a second, however slow they are.
"""

import asyncio
import contextlib
import math
import time
from collections import Counter, OrderedDict, deque
from collections.abc import AsyncIterator, Hashable
from dataclasses import dataclass, field

from kubebus.runtime.fairness import FairSemaphore

# A write that waits for a webhook keeps its seat in the API server's priority and fairness, where
# all of our requests are one flow. By default that flow's priority level has about 240 seats.
_CONCURRENT_WRITES = 96
_FIRST_WINDOW, _FEW_WRITES = 8, 4
_STEP = 0.5
"""Equal steps up and down settle where half of the writes queue, so outliers shrink nothing."""
_BACKLOG_PER_PLACE = 32
"""A long backlog gets more places, so that a write waits for seconds and not for minutes."""
_QUEUED_FACTOR, _QUEUED_SECONDS = 1.5, 0.02
_HUNG_SECONDS = 0.5
"""After this long a write leaves the window, so that one object's webhook stops no other object."""
_LOWEST_RATE = 10
"""Writes a second. A slow write leaves a small window early, so that this rate is kept."""
_BASELINE_SECONDS = 60.0
"""For how long a quickest write is remembered, since a webhook may be installed after it."""


@dataclass
class _Namespace:
    window: float = _FIRST_WINDOW
    running: set[asyncio.Event] = field(default_factory=set)
    waiting: deque[asyncio.Event] = field(default_factory=deque)
    quickest: dict[Hashable, tuple[float, float]] = field(default_factory=dict)
    """The lowest latency of each type of write, and when it was seen."""
    used_at: float = 0.0

    def record(self, type: Hashable, latency: float, now: float, is_busy: bool) -> None:
        quickest, seen_at = self.quickest.get(type, (math.inf, now))
        if latency < quickest or now - seen_at > _BASELINE_SECONDS:
            quickest, _ = self.quickest[type] = latency, now
        if is_busy and latency > quickest * _QUEUED_FACTOR + _QUEUED_SECONDS:
            self.window = max(1, self.window - _STEP)
        elif self.waiting or self.window < _FIRST_WINDOW:
            self.window = min(_CONCURRENT_WRITES, self.window + _STEP)

    def admit(self) -> None:
        while self.waiting and (
            len(self.running) < max(int(self.window), len(self.waiting) // _BACKLOG_PER_PLACE)
        ):
            self.running.add(admitted := self.waiting.popleft())
            admitted.set()

    def leave(self, write: asyncio.Event) -> None:
        self.running.discard(write)
        self.admit()


class CongestionControl:
    def __init__(self) -> None:
        self._namespaces = OrderedDict[str, _Namespace]()
        """The least recently used comes first."""
        self._unfinished: Counter[str] = Counter()
        self._seats = FairSemaphore(_CONCURRENT_WRITES)

    @contextlib.asynccontextmanager
    async def writing(self, namespace: str, type: Hashable) -> AsyncIterator[None]:
        """Waits for the write's turn. Writes of one `type` should take about equally long."""
        state, admitted = self._state_of(namespace), asyncio.Event()
        state.waiting.append(admitted)
        self._unfinished[namespace] += 1
        timer = None
        try:
            state.admit()
            await admitted.wait()
            seconds = min(_HUNG_SECONDS, state.window / _LOWEST_RATE)
            timer = asyncio.get_running_loop().call_later(seconds, state.leave, admitted)
            async with self._seats.held_for(namespace):
                began = time.monotonic()
                yield
            now = time.monotonic()
            state.record(type, now - began, now, self._is_busy(namespace))
        finally:
            self._unfinished[namespace] -= 1
            if not self._unfinished[namespace]:
                del self._unfinished[namespace]
            if timer:
                timer.cancel()
            if not admitted.is_set():
                state.waiting.remove(admitted)
            state.leave(admitted)

    def _is_busy(self, namespace: str) -> bool:
        count = self._unfinished[namespace]
        return count > _FEW_WRITES and count > self._unfinished.total() / len(self._unfinished) / 2

    def _state_of(self, namespace: str) -> _Namespace:
        state = self._namespaces.pop(namespace, None) or _Namespace()
        self._namespaces[namespace], state.used_at = state, time.monotonic()
        while next(iter(self._namespaces.values())).used_at < state.used_at - _BASELINE_SECONDS:
            self._namespaces.popitem(last=False)
        return state
