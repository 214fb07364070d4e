"""Keeps one namespace's writes from queueing in the API server, where they would delay all others.

Each namespace has a window of concurrent writes, as in TCP's congestion control. A write that takes
much longer than its namespace's quickest of the same type has queued, so more concurrency would add
no speed, and the window shrinks. A slow webhook makes every write slow, and so shrinks nothing.
The window applies only while another namespace is writing too.
"""

import asyncio
import contextlib
import math
import time
from collections import OrderedDict, deque
from collections.abc import AsyncIterator, Hashable
from dataclasses import dataclass, field

_SMALLEST_WINDOW, _FIRST_WINDOW = 2, 4
_SHRINK_FACTOR = 0.8
_QUEUED_FACTOR, _QUEUED_SECONDS = 3, 0.025
_HUNG_SECONDS = 0.5
"""After this long a write leaves the window, so that one object's webhook stops no other object."""
_ACTIVE_SECONDS = 5.0
_BASELINE_SECONDS = 60.0
"""For how long a quickest write is remembered, since a webhook may be installed after it."""


@dataclass
class _Namespace:
    window: float = _FIRST_WINDOW
    running: set[asyncio.Event] = field(default_factory=set)
    waiting: deque[asyncio.Event] = field(default_factory=deque)
    quickest: dict[Hashable, tuple[float, float]] = field(default_factory=dict)
    """The lowest latency of each type of write, and when it was seen."""

    def record(self, type: Hashable, latency: float, now: float) -> None:
        quickest, seen_at = self.quickest.get(type, (math.inf, now))
        if latency < quickest or now - seen_at > _BASELINE_SECONDS:
            quickest, _ = self.quickest[type] = latency, now
        if latency > quickest * _QUEUED_FACTOR + _QUEUED_SECONDS:
            self.window = max(_SMALLEST_WINDOW, self.window * _SHRINK_FACTOR)
        elif len(self.running) >= int(self.window):
            self.window += 1


class CongestionControl:
    def __init__(self) -> None:
        self._namespaces: dict[str, _Namespace] = {}
        self._active_at = OrderedDict[str, float]()

    @contextlib.asynccontextmanager
    async def writing(self, namespace: str, type: Hashable) -> AsyncIterator[None]:
        """Waits for room in the window. Writes of one `type` should take about equally long."""
        state, admitted = self._namespaces.setdefault(namespace, _Namespace()), asyncio.Event()
        state.waiting.append(admitted)
        timer = None

        def leave_window() -> None:
            if admitted in state.running:
                state.running.remove(admitted)
                self._admit(namespace)

        try:
            self._admit(namespace)
            await admitted.wait()
            began = time.monotonic()
            timer = asyncio.get_running_loop().call_later(_HUNG_SECONDS, leave_window)
            yield
            state.record(type, time.monotonic() - began, time.monotonic())
        finally:
            if timer:
                timer.cancel()
            if not admitted.is_set():
                state.waiting.remove(admitted)
            leave_window()

    def _admit(self, namespace: str) -> None:
        now, state = time.monotonic(), self._namespaces[namespace]
        self._active_at[namespace] = now
        self._active_at.move_to_end(namespace)
        while next(iter(self._active_at.values())) < now - _ACTIVE_SECONDS:
            idle, _ = self._active_at.popitem(last=False)
            if not self._namespaces[idle].running:
                del self._namespaces[idle]
        alone = len(self._active_at) == 1
        while state.waiting and (alone or len(state.running) < int(state.window)):
            state.running.add(admitted := state.waiting.popleft())
            admitted.set()
