"""A work queue with the guarantees of client-go's, which is also fair and has priorities."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Hashable
from functools import partial
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

from kubebus.runtime.fairness import FairQueue, Priority

K = TypeVar("K", bound=Hashable)


class _Timer(NamedTuple):
    due_at: float
    priority: Priority
    handle: asyncio.TimerHandle


class WorkQueue(Generic[K]):
    """Runs work for keys. Those of one namespace and priority run in the order they were added.

    A key waits at most once, with the highest priority that it was given, and never runs twice at
    the same time. If it is added while it runs, it runs once more afterwards. The queue does not
    retry: work that fails should catch its error and call `add_after`.

    With `namespace_of`, namespaces share the workers as `kubebus.runtime.fairness` describes.
    """

    def __init__(self, namespace_of: Callable[[K], str] = lambda key: "") -> None:
        self.running: dict[K, asyncio.Task[None]] = {}
        self._namespace_of = namespace_of
        self._order = FairQueue[K]()
        self._queued_at: OrderedDict[K, float] = OrderedDict()
        self._started_at: dict[K, float] = {}
        self._dirty: dict[K, Priority] = {}
        """The keys that were added while they were running."""
        self._timers: dict[K, _Timer] = {}
        self._changed = asyncio.Event()

    def __len__(self) -> int:
        return len(self._queued_at)

    @property
    def lag(self) -> float:
        """The longest that any queued key has waited."""
        moment = time.monotonic()
        return moment - next(iter(self._queued_at.values()), moment)

    def queued_for(self, key: K) -> float | None:
        return time.monotonic() - self._queued_at[key] if key in self._queued_at else None

    def running_for(self, key: K) -> float | None:
        return time.monotonic() - self._started_at[key] if key in self._started_at else None

    def due_in(self, key: K) -> float | None:
        """Returns the seconds until the key is queued: 0 if it is, `None` if it will not be."""
        if key in self._queued_at or key in self._dirty:
            return 0.0
        timer = self._timers.get(key)
        return max(0.0, timer.due_at - time.monotonic()) if timer else None

    def add(self, key: K, priority: Priority = Priority.CHANGE) -> None:
        """Queues the key now, and cancels its timer if it has one."""
        if timer := self._cancel_timer(key):
            priority = max(priority, timer.priority)
        if key in self.running:
            self._dirty[key] = max(priority, self._dirty.get(key, priority))
        else:
            self._queued_at.setdefault(key, time.monotonic())
            self._order.put(key, self._namespace_of(key), priority)
            self._changed.set()

    def add_after(self, key: K, seconds: float, priority: Priority = Priority.BACKGROUND) -> None:
        """Queues the key later, unless it is due sooner. Only the earliest timer is kept."""
        if seconds <= 0 or key in self._queued_at or key in self._dirty:
            self.add(key, priority)
            return
        due_at = time.monotonic() + seconds
        if timer := self._timers.get(key):
            priority = max(priority, timer.priority)
            if timer.due_at <= due_at:
                self._timers[key] = timer._replace(priority=priority)
                return
            timer.handle.cancel()
        handle = asyncio.get_running_loop().call_later(seconds, self.add, key, priority)
        self._timers[key] = _Timer(due_at, priority, handle)

    def discard(self, key: K) -> None:
        """Removes the key and its timer. Work that is already running goes on."""
        self._cancel_timer(key)
        self._queued_at.pop(key, None)
        self._order.remove(key, self._namespace_of(key))
        self._dirty.pop(key, None)

    def _cancel_timer(self, key: K) -> _Timer | None:
        if timer := self._timers.pop(key, None):
            timer.handle.cancel()
        return timer

    async def run(
        self, work: Callable[[K], Coroutine[Any, Any, None]], concurrency: int
    ) -> NoReturn:
        """Calls `work` for each key. If a task in `running` is cancelled, its key runs again."""
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    self._changed.clear()
                    while started := self._order.start(concurrency):
                        key, _ = started
                        del self._queued_at[key]
                        self._started_at[key] = time.monotonic()
                        self.running[key] = task = tasks.create_task(work(key))
                        task.add_done_callback(partial(self._finished, key))
                    await self._changed.wait()
        finally:
            for key in list(self._timers):
                self._cancel_timer(key)

    def _finished(self, key: K, task: "asyncio.Task[None]") -> None:
        del self.running[key], self._started_at[key]
        if key in self._dirty or task.cancelled():
            self.add(key, self._dirty.pop(key, Priority.CHANGE))
        self._order.finish(self._namespace_of(key))
        self._changed.set()
