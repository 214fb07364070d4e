"""One process of a durable subscriber. `kubebus.feed.position` has the rules that it follows.

It reads the history for itself, and skips the objects of other processes. It stores its progress a
few times a second. If an event may be one that kills the process, it stores that first.
"""

import asyncio
import bisect
import contextlib
import itertools
import logging
import math
import threading
import time
from collections import deque
from collections.abc import AsyncIterator
from datetime import datetime
from typing import NamedTuple, NoReturn

from kubebus.bus.errors import BusError, SequenceMismatch
from kubebus.feed.history import RAN_OUT, TOO_SHORT, Entry, Gap, History, Tail
from kubebus.feed.position import LEASE_SECONDS, Cursor, Member, Position, rank_of
from kubebus.feed.position_store import PositionStore, StoredPosition
from kubebus.runtime.clock import now
from kubebus.runtime.tasks import alongside, wait_up_to
from kubebus_schemas.feed import StatusEvent

log = logging.getLogger(__name__)

_SAVE_SECONDS = 0.25
_HEARTBEAT_SECONDS = 1.0
_SLOW_SECONDS = 2.0
_MAX_UNSAVED = 256
_FIRST_RETRY_SECONDS = 0.5
_MAX_RETRY_SECONDS = 30.0
_FAILURES_BEFORE_WARNING = 20


class _Backlog(NamedTuple):
    """The events of one deferred object, from `start` through `last` at least."""

    subject: str
    start: int
    last: int
    events: list[Entry]
    latest: Entry | None


class DurableSubscriber:
    def __init__(
        self, history: History, name: str, since: datetime | None = None, *, sets_aside: bool = True
    ) -> None:
        """`since` is where a name that has no position starts."""
        self._history, self._since = history, since
        self._store = PositionStore(history.bus, name)
        self._member = Member(sets_aside)
        self._stored: StoredPosition | None = None
        self._task_lock, self._thread_lock = asyncio.Lock(), threading.Lock()
        self._changed = asyncio.Event()
        self._must_read_again = asyncio.Event()
        self._ready: deque[Entry] | None = None
        """The snapshot, and after that the next few entries of the tail."""
        self._tail: Tail | None = None
        self._backlog: _Backlog | None = None
        self._ran_out_in = ""
        """The epoch in which the history was found to have run out."""
        self._deferred_since: dict[Cursor, float] = {}
        self._saved_at = -math.inf
        """When the last save began, unless a later one has failed."""
        self._unsaved = 0
        self._save_each = 0
        """How many more events may be the one that killed another process."""
        self._handed_out_at = math.inf
        self._failure: Exception | None = None
        self._handler_error = ""

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with alongside(self._work()):
                yield
        finally:
            with contextlib.suppress(BusError, TimeoutError):
                async with asyncio.timeout(3), self._locked():
                    await self._leave()

    def record_failure(self, error: BaseException) -> None:
        """Counts a try of the event in progress, once `running` ends."""
        if isinstance(error, Exception) or (isinstance(error, SystemExit) and error.code):
            self._handler_error = type(error).__name__[:50]  # its text may have a secret

    async def next(self) -> StatusEvent | Gap:
        """Acknowledges the last item, and waits for another."""
        item: StatusEvent | Gap | None = None
        async with self._locked():
            self._acknowledge()
        while True:
            self._changed.clear()
            if self._failure:
                raise self._failure
            async with self._locked():
                with contextlib.suppress(BusError):
                    item = await self._offer(item if self._member.handling else None)
                if item and self._member.handling and self._may_hand_out():
                    self._handed_out_at = time.monotonic()
                    return item
            await wait_up_to(self._changed, _HEARTBEAT_SECONDS)

    def poll(self) -> StatusEvent | None:
        """Like `next`, for another thread, but only if no I/O is needed.

        Waking this subscriber's thread for each event would take most of the time.
        """
        if not self._thread_lock.acquire(blocking=False):
            return None
        try:
            self._acknowledge()
            member, ready = self._member, self._ready
            needs_save = (
                self._save_each or self._unsaved >= _MAX_UNSAVED or not self._may_hand_out()
            )
            if needs_save or not member.position or member.position.gap or member.deferred():
                return None
            while ready:
                if member.take(entry := ready.popleft()):
                    if event := self._history.event_of(entry):
                        self._handed_out_at = time.monotonic()
                        return event
                    member.acknowledge()
            return None
        finally:
            self._thread_lock.release()

    @contextlib.asynccontextmanager
    async def _locked(self) -> AsyncIterator[None]:
        async with self._task_lock:
            with self._thread_lock:
                yield

    def _acknowledge(self) -> None:
        self._handed_out_at = math.inf
        if handled := self._member.handling:
            self._member.acknowledge()
            # Saved at once after a retry, so that the next event's crash is not put down to it.
            self._unsaved += _MAX_UNSAVED if handled.tries or not handled.subject else 1

    def _may_hand_out(self) -> bool:
        return time.monotonic() - self._saved_at < LEASE_SECONDS / 2

    async def _offer(self, item: StatusEvent | Gap | None) -> StatusEvent | Gap | None:
        if item or not self._may_hand_out():
            return item
        if self._unsaved >= _MAX_UNSAVED:
            await self._save()
        item = await self._take()
        if (handling := self._member.handling) and (handling.tries or self._save_each):
            self._save_each = max(0, self._save_each - 1)
            with contextlib.suppress(BusError):  # it is then handed out after the next save
                await self._save()
        return item

    async def _take(self) -> StatusEvent | Gap | None:
        member, position = self._member, self._member.position
        assert position
        if position.gap:
            return Gap(reason) if (reason := member.take_gap()) else None
        while self._ran_out_in != position.epoch:
            deferred = member.deferred()
            if cursor := self._due(deferred, _MAX_RETRY_SECONDS):
                entry = await self._take_deferred(position, cursor)
            elif not (deferred and position.is_failing) and (entry := self._next_entry(position)):
                entry = entry if member.take(entry) else None
            elif cursor := self._due(deferred, 0):
                entry = await self._take_deferred(position, cursor)
            else:
                break
            if event := entry and self._history.event_of(entry):
                return event
            member.acknowledge()
        return None

    def _due(self, deferred: list[Cursor], at_least: float) -> Cursor | None:
        """An object that has failed waits for its backoff, and for `at_least` seconds."""
        moment, earlier = time.monotonic(), self._deferred_since
        self._deferred_since = {each: earlier.get(each, moment) for each in deferred}
        for cursor, since in self._deferred_since.items():
            backoff = min(_FIRST_RETRY_SECONDS * 2 ** min(cursor.tries - 1, 8), _MAX_RETRY_SECONDS)
            if not cursor.tries or moment - since >= max(backoff, at_least):
                return cursor
        return None

    def _next_entry(self, position: Position) -> Entry | None:
        ready, tail = self._ready, self._tail
        if ready is None or tail is None:
            return None
        if not ready:
            self._member.end_snapshot()
            ready.extend(itertools.islice(iter(tail.pop, None), _MAX_UNSAVED))
        if not ready and tail.ran_out:
            self._ran_out_in = position.epoch
        return ready.popleft() if ready else None

    async def _take_deferred(self, position: Position, cursor: Cursor) -> Entry | None:
        backlog, done = self._backlog, position.shard_of(cursor.subject).done
        covers = backlog and backlog.subject == cursor.subject and backlog.start <= cursor.sequence
        if not (backlog and covers and done <= backlog.last) or cursor.listed:
            latest = await self._history.latest(cursor.subject) if cursor.listed else None
            events: list[Entry] = []
            await self._history.scan(cursor.sequence, events.append, cursor.subject)
            if not (await self._history.extent()).continues(position.history, cursor.sequence - 1):
                self._ran_out_in = position.epoch
                return None
            backlog = self._backlog = _Backlog(
                cursor.subject, cursor.sequence, done, events, latest
            )
        first = bisect.bisect_left(backlog.events, cursor.sequence, key=lambda each: each.sequence)
        return self._member.take_deferred(cursor, backlog.events[first : first + 2], backlog.latest)

    async def _work(self) -> None:
        try:
            async with alongside(self._keep_reading()):
                await self._keep_saving()
        except Exception as error:  # the iterator raises it, so that no handler is interrupted
            self._failure = error
            self._changed.set()

    async def _keep_saving(self) -> NoReturn:
        backoff = self._history.bus.backoff()
        while True:
            is_urgent = self._unsaved or self._member.is_waiting or self._has_run_out()
            interval = _SAVE_SECONDS if is_urgent else _HEARTBEAT_SECONDS
            if (left := self._saved_at + interval - time.monotonic()) > 0:
                await asyncio.sleep(min(left, _SAVE_SECONDS))
                continue
            try:
                async with self._locked():
                    await self._save()
                backoff.reset()
            except BusError as error:
                if backoff.failures == _FAILURES_BEFORE_WARNING:
                    log.warning("cannot store the position of %s: %s", self._store.name, error)
                self._member.forget_heartbeats()
                await backoff.wait()

    def _has_run_out(self) -> bool:
        position = self._member.position
        return position is not None and position.epoch == self._ran_out_in

    async def _save(self) -> None:
        member, resumes, self._saved_at = self._member, True, -math.inf
        while True:
            began = time.monotonic()
            revision, stored = await self._read_position()
            slow = began - self._handed_out_at > _SLOW_SECONDS
            position = member.propose(stored, began, slow=slow)
            resumes = resumes and member.resumes
            if position.epoch == self._ran_out_in:
                extent, resumes = await self._history.extent(), False
                position = position.restarted(extent.created, extent.last, RAN_OUT)
            position.renewed = now()
            with contextlib.suppress(SequenceMismatch):
                revision = await self._store.write(position, revision)
                break
        for cursor in {*position.set_aside} - {*stored.set_aside}:
            _log_set_aside(self._store.name, cursor)
        member.commit(position)
        if len(position.processes) == 1:
            self._stored = StoredPosition(revision, position)
        self._saved_at, self._unsaved = began, 0
        self._save_each = _MAX_UNSAVED if member.inherited_crash else self._save_each
        if not resumes:
            self._ready = self._tail = self._backlog = None
            self._must_read_again.set()
        self._changed.set()

    async def _read_position(self) -> tuple[int, Position]:
        """A process that was alone tries its own last write first, which saves a request."""
        remembered, self._stored = self._stored, None
        revision, position = remembered or await self._store.read()
        position = position or await self._first_position(revision)
        if position.filters != self._history.filters:
            raise self._store.name_taken()
        return revision, position

    async def _first_position(self, revision: int) -> Position:
        history, is_first = self._history, self._member.position is None and not revision
        if is_first and (migrated := await self._store.migrated(history)):
            return migrated
        if is_first and self._since:
            extent, sequence, reaches = await history.before(self._since)
            gap = "" if reaches else TOO_SHORT
            return Position.at(history.filters, extent.created, sequence, gap)
        extent, gap = await history.extent(), "the bus has no record of this name"
        return Position.at(history.filters, extent.created, extent.last, gap)

    async def _leave(self) -> None:
        while self._member.position:
            revision, stored = await self._store.read()
            if stored is None:
                return
            with contextlib.suppress(SequenceMismatch):
                left = self._member.propose_leaving(stored, self._handler_error)
                await self._store.write(left, revision)
                return

    async def _keep_reading(self) -> NoReturn:
        await self._must_read_again.wait()
        while True:
            self._must_read_again.clear()
            async with alongside(self._read()):
                await self._must_read_again.wait()

    async def _read(self) -> None:
        """Loads what the process's shards need next. It runs again when the process gains one."""
        position, shards = self._member.position, list(self._member.owned.values())
        if not (position and shards):
            return
        listing_at = next((each.done for each in shards if each.listed is not None), None)
        after = min(each.done for each in shards)
        tail = Tail(self._history, position.history, after, self._changed.set)
        async with alongside(tail.run()):
            entries = [] if listing_at is None else await self._history.snapshot(listing_at)
            if tail.ran_out:  # a gap is next, and its own snapshot
                entries = []
            if not self._must_read_again.is_set():
                self._ready = deque(sorted(entries, key=lambda each: rank_of(each.subject)))
                self._tail = tail
                self._changed.set()
            await asyncio.Future()


def _log_set_aside(name: str, cursor: Cursor) -> None:
    log.error(
        "%s: an event of %s is set aside after %d tries (%s); once the handler is mended, "
        "run `kubebus subscribers --retry %s`",
        name,
        cursor.subject,
        cursor.tries,
        cursor.error,
        name,
    )
