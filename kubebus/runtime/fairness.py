"""Decides whose turn it is, when namespaces share workers, requests or memory.

With a limit of N:

- Up to N items run at once, so a namespace that is alone gets all N.
- A free place goes to the namespace with the fewest running, so slow work cannot crowd out quick.
- N / 4 more places are for namespaces with fewer than that running, so that one with a steady
  trickle of work need not wait for the places that a large job holds.
- N - 1 more places are reserved for namespaces with nothing running. So work that hangs stops
  only its own namespace, though it may leave each other one a single place. A limit of 1 still
  means one at a time.

Cluster-scoped objects count as one namespace, "".
"""

import asyncio
import contextlib
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Hashable
from enum import IntEnum
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Priority(IntEnum):
    BACKGROUND = 0
    """A retry, a timer, or the sweep after a start or a handover."""
    CHANGE = 1
    """A change to something that the work reads, or the next step of a large job."""
    EDIT = 2
    """A new object, a new generation or a deletion."""
    RESTART = 3
    """Work that has begun, and had to start over."""


_TURNS = {Priority.RESTART: 16, Priority.EDIT: 4, Priority.CHANGE: 4, Priority.BACKGROUND: 1}
"""Each priority's turns in one round, highest first. Every one has some, so none starves."""


class _WeightedQueue(Generic[T]):
    """A weighted round robin over one FIFO queue for each priority."""

    def __init__(self) -> None:
        self.priorities: dict[T, Priority] = {}
        self._queues: dict[Priority, OrderedDict[T, None]] = {}
        self._turns = dict(_TURNS)

    def __len__(self) -> int:
        return len(self.priorities)

    @property
    def highest(self) -> Priority:
        return max(self._queues)

    def put(self, item: T, priority: Priority) -> None:
        """An item that is already queued moves only if its priority rises."""
        if item not in self.priorities or priority > self.priorities[item]:
            self.remove(item)
            self.priorities[item] = priority
            self._queues.setdefault(priority, OrderedDict())[item] = None

    def remove(self, item: T) -> None:
        if (priority := self.priorities.pop(item, None)) is not None:
            del self._queues[priority][item]
            if not self._queues[priority]:
                del self._queues[priority]

    def pop(self) -> T:
        if not any(self._turns[each] for each in self._queues):
            self._turns = dict(_TURNS)
        priority = max(each for each in self._queues if self._turns[each])
        self._turns[priority] -= 1
        item = next(iter(self._queues[priority]))
        self.remove(item)
        return item


class FairQueue(Generic[T]):
    """Applies this module's rules. No operation's cost grows with the number of waiting items."""

    def __init__(self) -> None:
        self._waiting: dict[str, _WeightedQueue[T]] = {}
        self._running: Counter[str] = Counter()
        self._idle = _WeightedQueue[str]()
        """The namespaces that have items waiting and none running, by their highest priority."""

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def put(self, item: T, namespace: str, priority: Priority = Priority.CHANGE) -> None:
        if namespace not in self._waiting:
            self._waiting[namespace] = _WeightedQueue()
        self._waiting[namespace].put(item, priority)
        if namespace not in self._running:
            self._idle.put(namespace, priority)

    def remove(self, item: T, namespace: str) -> None:
        if namespace in self._waiting:
            self._waiting[namespace].remove(item)
            if not self._waiting[namespace]:
                del self._waiting[namespace]
                self._idle.remove(namespace)

    def start(self, limit: int) -> tuple[T, str] | None:
        """Takes the next item that may run, with its namespace. Call `finish` when it ends."""
        running, share = self._running.total(), limit // 4
        if self._idle and running < 2 * limit + share - 1:
            namespace = self._idle.pop()
        elif self._waiting and running < limit + share:
            namespace = min(
                self._waiting, key=lambda each: (self._running[each], -self._waiting[each].highest)
            )
            if running >= limit and self._running[namespace] >= share:
                return None
        else:
            return None
        item = self._waiting[namespace].pop()
        if not self._waiting[namespace]:
            del self._waiting[namespace]
        self._running[namespace] += 1
        return item, namespace

    def finish(self, namespace: str) -> None:
        self._running[namespace] -= 1
        if not self._running[namespace]:
            del self._running[namespace]
            if namespace in self._waiting:
                self._idle.put(namespace, self._waiting[namespace].highest)


class FairSemaphore:
    """A semaphore that follows this module's rules."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._queue = FairQueue[asyncio.Event]()

    @contextlib.asynccontextmanager
    async def held_for(self, namespace: str) -> AsyncIterator[None]:
        admitted = asyncio.Event()
        self._queue.put(admitted, namespace)
        try:
            self._admit()
            await admitted.wait()
            yield
        finally:
            if admitted.is_set():
                self._queue.finish(namespace)
                self._admit()
            else:
                self._queue.remove(admitted, namespace)

    def _admit(self) -> None:
        while started := self._queue.start(self._limit):
            started[0].set()
