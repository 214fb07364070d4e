"""Reads the feed's history: a part of it, the statuses at one point of it, or all that follows.

NATS drops old history without telling a consumer, so each reader checks that for itself.
"""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from kubebus.bus.connection import Bus
from kubebus.bus.errors import BusError
from kubebus.bus.ordered_consumer import OrderedConsumer, read_all
from kubebus.bus.status_events import decode_event
from kubebus.bus.streams import StreamClient, creation_time
from kubebus.runtime.clock import now
from kubebus_schemas.feed import StatusEvent
from kubebus_schemas.wire.subjects import Subjects, is_well_formed

RAN_OUT = "the history ran out"
TOO_SHORT = "the history does not reach back that far"

_BUFFER_BYTES = 2 * 2**20
_ENTRY_OVERHEAD_BYTES = 200
# In a backlog, waking the reader of the buffer for each event would cost more than the event.
_GATHER_SECONDS = 0.01
# The bridge stores an event in the history first. If it then crashes, the object's latest status
# lacks that event until the next bridge has started.
_IN_FLIGHT_EVENTS = 2048
_IN_FLIGHT = timedelta(minutes=2)


class Gap(NamedTuple):
    """Changes, including deletions, may have been missed. The current statuses follow."""

    reason: str


class Entry(NamedTuple):
    sequence: int
    """Its place in the history. It is 0 for an object's latest status."""
    subject: str
    """`<group>.<plural>.<namespace>.<name>`. It is empty if the entry only marks progress."""
    body: bytes


class Extent(NamedTuple):
    created: datetime
    first: int
    last: int

    def continues(self, created: datetime, after: int) -> bool:
        """Whether it is that stream, and still has every event after that sequence."""
        return self.created == created and self.first - 1 <= after <= self.last


class History:
    def __init__(self, bus: Bus, filters: Sequence[str]) -> None:
        """Each of the `filters` matches `<group>.<plural>.<namespace>.<name>`."""
        subjects = Subjects(bus.settings.cluster)
        self.bus = bus
        self.filters = sorted(set(filters))
        self._history = StreamClient(bus, subjects.history)
        self._latest = StreamClient(bus, subjects.status)

    async def extent(self) -> Extent:
        info = await self._history.info()
        return Extent(creation_time(info), info.state.first_seq, info.state.last_seq)

    def event_of(self, entry: Entry) -> StatusEvent | None:
        """Returns `None` for an invalid event, and for an entry that only marks progress."""
        if not entry.subject:
            return None
        client = self._history if entry.sequence else self._latest
        return decode_event(client.stream.subject(entry.subject), entry.body)

    def consumer(
        self, filters: Sequence[str], start: int | datetime, receive: Callable[[Entry], None]
    ) -> OrderedConsumer:
        stream, skipped = self._history.stream, len(self._history.stream.prefix) + 1
        return OrderedConsumer(
            self._history,
            [stream.subject(each) for each in filters],
            lambda subject, sequence, body: receive(Entry(sequence, subject[skipped:], body)),
            start=start,
        )

    async def scan(
        self, start: int | datetime, receive: Callable[[Entry], None], subject: str = ""
    ) -> None:
        """Passes on what the history has from `start`, for one subject or else for the filters."""
        consumer = self.consumer([subject] if subject else self.filters, start, receive)
        async with consumer.running((await self.extent()).created):
            await consumer.drained.wait()

    async def before(self, moment: datetime) -> tuple[Extent, int, bool]:
        """Returns the last sequence before `moment`, and whether the history reaches back to it."""
        extent, found = await self.extent(), list[int]()

        def receive(entry: Entry) -> None:
            found.append(entry.sequence)
            consumer.drained.set()  # the rest is not needed

        consumer = self.consumer(self.filters, moment, receive)
        async with consumer.running(extent.created):
            await consumer.drained.wait()
        sequence = found[0] - 1 if found else extent.last
        if await self.begins() <= moment:
            return extent, sequence, True
        # A full history keeps dropping its oldest events, so a reader needs a head start.
        head_start = (extent.last - extent.first) // 100 if extent.first > 1 else 0
        return extent, max(sequence, extent.first - 1 + head_start), False

    async def begins(self) -> datetime:
        """The history has every event from this time on."""
        extent = await self.extent()
        if extent.first <= 1:
            return extent.created
        return (await self._history.message_times())[0] if extent.first <= extent.last else now()

    async def latest(self, subject: str) -> Entry | None:
        """An object's status, or else its last event, which may be an old deletion."""
        stored = await self._latest.last(self._latest.stream.subject(subject))
        return await self._valid(Entry(0, subject, stored.body if stored else b""))

    async def snapshot(self, at: int) -> list[Entry]:
        """The latest status of each object that has no event after the sequence `at`.

        So a reader that goes on from `at` sees every object, and no status after a newer one. It
        is retried until the bus answers.
        """
        backoff = self.bus.backoff()
        while True:
            with contextlib.suppress(BusError):
                return await self._snapshot(at)
            await backoff.wait()

    async def _snapshot(self, at: int) -> list[Entry]:
        prefix = self._latest.stream.subject("")
        bodies = await read_all(self._latest, [prefix + each for each in self.filters])
        entries = (Entry(0, subject.removeprefix(prefix), body) for subject, body in bodies.items())
        latest = {each.subject: await self._valid(each) for each in entries}
        recent: dict[str, Entry] = {}

        def note(entry: Entry) -> None:
            if entry.sequence <= at:
                recent[entry.subject] = entry
            else:
                latest.pop(entry.subject, None)
                recent.pop(entry.subject, None)

        await self.scan(max(1, at - _IN_FLIGHT_EVENTS), note)
        times = {name: e.time for name, each in recent.items() if (e := self.event_of(each))}
        in_flight_since = max(times.values()) - _IN_FLIGHT if times else None
        for subject, time in times.items():
            known = latest.get(subject)
            event = self.event_of(known) if known else None
            if (since := event.time if event else in_flight_since) and time > since:
                latest[subject] = recent[subject]._replace(sequence=0)
        return list(filter(None, latest.values()))

    async def _valid(self, latest: Entry) -> Entry | None:
        """In place of an invalid status, it returns the object's last event in the history."""
        if latest.body and self.event_of(latest):
            return latest
        subject = self._history.stream.subject(latest.subject)
        stored = await self._history.last(subject) if is_well_formed(subject) else None
        return latest._replace(body=stored.body) if stored else None


class Tail:
    """Buffers the history after one sequence. It stops reading while its buffer is full."""

    def __init__(
        self, history: History, created: datetime, after: int, on_change: Callable[[], None]
    ) -> None:
        self.ran_out = False
        """The history lacks what follows the buffered entries."""
        self._history = history
        self._created = created
        self._after = after
        self._on_change = on_change
        self._buffer = deque[Entry]()
        self._bytes = 0
        self._has_room = asyncio.Event()
        self._has_room.set()

    def pop(self) -> Entry | None:
        if not self._buffer:
            return None
        entry = self._buffer.popleft()
        self._bytes -= _size_of(entry)
        if self._bytes < _BUFFER_BYTES / 2:
            self._has_room.set()
        return entry

    async def run(self) -> None:
        backoff = self._history.bus.backoff()
        while not self.ran_out:
            await self._has_room.wait()
            with contextlib.suppress(BusError):
                await self._fill()
                backoff.reset()
                continue
            await backoff.wait()
        self._on_change()

    async def _fill(self) -> None:
        if await self._has_run_out():
            return
        received, arrived = list[Entry](), asyncio.Event()

        def receive(entry: Entry) -> None:
            received.append(entry)
            arrived.set()

        def note_idle(sequence: int) -> None:
            """Without this, a reader of a quiet kind would seem to have fallen off the history."""
            if sequence > (received[-1].sequence if received else self._after):
                receive(Entry(sequence, "", b""))

        consumer = self._history.consumer(self._history.filters, self._after + 1, receive)
        consumer.on_idle = note_idle
        async with consumer.running(self._created):
            while self._bytes < _BUFFER_BYTES:
                await arrived.wait()
                if consumer.unread:
                    await asyncio.sleep(_GATHER_SECONDS)
                arrived.clear()
                batch, received = received, []
                consumer.sequences.clear()  # or it would grow with every name that is ever used
                skips = batch[-1].sequence - self._after > sum(bool(e.subject) for e in batch)
                if skips and await self._has_run_out():
                    return
                self._buffer.extend(batch)
                self._bytes += sum(map(_size_of, batch))
                self._after = batch[-1].sequence
                self._on_change()
            self._has_room.clear()

    async def _has_run_out(self) -> bool:
        self.ran_out = not (await self._history.extent()).continues(self._created, self._after)
        return self.ran_out


def _size_of(entry: Entry) -> int:
    return len(entry.body) + _ENTRY_OVERHEAD_BYTES
