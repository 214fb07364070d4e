"""A durable subscriber: a named position in the feed's history, which processes can share.

Only one event is unacknowledged at a time, so together the processes see the feed in order. NATS
drops old history without telling a consumer. To detect that, the subscriber stores a cursor with
the sequence of the last event that it handled.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from datetime import datetime
from typing import NamedTuple, NoReturn

import msgspec

from kubebus.bus.connection import Bus, Connection, Message, is_stream_message
from kubebus.bus.decoding import decode, reject
from kubebus.bus.errors import BusError, NotStored
from kubebus.bus.ordered_consumer import delivery_of, read_all
from kubebus.bus.status_events import decode_event
from kubebus.bus.streams import StreamClient
from kubebus.feed.resources import BRIDGE_LIVENESS
from kubebus.runtime.errors import KubebusError
from kubebus_schemas.core.objects import Struct
from kubebus_schemas.feed import DURABLE_TTL_SECONDS, StatusEvent
from kubebus_schemas.wire.subjects import Subjects, is_well_formed

_NANOSECONDS = 1_000_000_000
_ACK_SECONDS = 6


class Gap(NamedTuple):
    """Changes, including deletions, may have been missed. The current statuses follow."""

    reason: str


class _Cursor(Struct):
    history: str
    """The creation time of the history stream that `sequence` refers to."""
    sequence: int
    """The last event that was handled."""
    replayed_through: int
    """Events up to this sequence may be older than the snapshot that followed the last `Gap`."""


class DurableSubscriber:
    def __init__(self, bus: Bus, name: str, subject_filter: str) -> None:
        subjects = Subjects(bus.settings.cluster)
        self._bus, self._name, self._subject_filter = bus, name, subject_filter
        self._history = StreamClient(bus, subjects.history)
        self._latest = StreamClient(bus, subjects.status)
        self._cursors = StreamClient(bus, subjects.cursors)
        self._cursor_subject = subjects.cursors.subject(name)
        self._consumer = ""
        self._wants_liveness = subject_filter == ">" or subject_filter.startswith(
            "kubebus.services."
        )
        self._snapshot_ids: set[str] = set()

    async def items(self) -> AsyncGenerator[StatusEvent | Gap, None]:
        """An item is acknowledged when the caller asks for the next one."""
        backoff = self._bus.backoff()
        while True:
            try:
                connection, history = self._bus.connection, await self._ensure_consumer()
                async with contextlib.aclosing(self._messages(connection)) as messages:
                    async for message in messages:
                        async with contextlib.aclosing(
                            self._handle(connection, history, message)
                        ) as out:
                            async for item in out:
                                yield item
                        backoff.reset()
            except BusError:
                await backoff.wait()

    async def _ensure_consumer(self) -> str:
        """Creates the consumer if it is missing, and returns the history's creation time."""
        history = await self._history.created_text()
        await self._cursors.info()  # only the bridge creates it, as only it knows the replica count
        # The bridge's periodic liveness event keeps an idle subscriber's cursor advancing. It also
        # gives a new subscriber the first message, which triggers its snapshot.
        suffixes = (
            {self._subject_filter}
            if self._wants_liveness
            else {self._subject_filter, BRIDGE_LIVENESS}
        )
        filters = sorted(self._history.stream.subject(suffix) for suffix in suffixes)
        try:
            existing = await self._history.consumer_info(self._name)
        except NotStored:
            name = await self._create(filters, await self._cursor(history))
        else:
            name = existing.name
            if existing.config.filter_subjects != filters:
                raise KubebusError(
                    f"the durable subscriber {self._name!r} already follows another resource or "
                    "namespace; choose another name"
                )
        self._consumer = f"{self._history.stream.name}.{name}"  # a gateway renames it
        return history

    async def _create(self, filters: list[str], cursor: _Cursor | None) -> str:
        created = await self._history.create_durable_consumer(
            self._name,
            filters,
            start_sequence=cursor.sequence if cursor else None,
            ack_seconds=_ACK_SECONDS,
            inactive_seconds=DURABLE_TTL_SECONDS,
        )
        return created.name

    async def _cursor(self, history: str, reached: int = 0) -> _Cursor | None:
        """An invalid cursor counts as none. `reached` is a sequence that the history has had."""
        stored = await self._cursors.last(self._cursor_subject)
        cursor = decode(self._cursor_subject, stored.body, _Cursor) if stored else None
        if cursor is None or cursor.history != history:
            return None
        if (furthest := max(cursor.sequence, cursor.replayed_through)) > reached:
            reached = (await self._history.info()).state.last_seq
        if cursor.sequence < 1 or furthest > reached:
            reject(self._cursor_subject, "it is not a position in the history")
            return None
        return cursor

    async def _messages(self, connection: Connection) -> AsyncGenerator[Message, None]:
        inbox, arrived = connection.new_inbox(), asyncio.Queue[Message]()
        # nats-py has no call for a bare pull request: `fetch` needs a subscription of its own.
        request = msgspec.json.encode({"batch": 1, "expires": _NANOSECONDS})
        async with connection.subscribed(inbox, arrived.put):
            while True:
                await connection.publish(
                    f"$JS.API.CONSUMER.MSG.NEXT.{self._consumer}", request, inbox
                )
                try:
                    async with asyncio.timeout(3):
                        message = await arrived.get()
                except TimeoutError:
                    raise BusError("the durable subscriber's consumer does not respond") from None
                if is_stream_message(message):
                    yield message
                elif (message.headers or {}).get("Status") != "408":
                    raise BusError("the durable subscriber's consumer is gone")

    async def _handle(
        self, connection: Connection, history: str, message: Message
    ) -> AsyncGenerator[StatusEvent | Gap, None]:
        """Yields a `Gap` and a snapshot if events were lost, and then the message's event."""
        sequence, ack = delivery_of(message)[0], b"-NAK"
        extending = asyncio.create_task(_extend_ack_deadline(connection, message))
        try:
            info = await self._history.info()
            if info.created != datetime.fromisoformat(history):
                raise BusError("the feed's history was replaced")
            cursor = await self._cursor(history, info.state.last_seq)
            if cursor is None or info.state.first_seq > cursor.sequence + 1:
                yield Gap("the history ran out" if cursor else "the bus has no record of this name")
                snapshot = await self._snapshot()
                info = await self._history.info()
                for event in snapshot:
                    yield event
                cursor = _Cursor(history, sequence - 1, info.state.last_seq)
            if sequence > cursor.sequence:
                replayed = sequence <= cursor.replayed_through
                new = decode_event(message.subject, message.data)
                if new and await self._should_deliver(message.subject, new, replayed):
                    yield new
                moved = _Cursor(history, sequence, cursor.replayed_through)
                await self._cursors.put(self._cursor_subject, msgspec.json.encode(moved))
            ack = b"+ACK"
        finally:
            extending.cancel()
            with contextlib.suppress(BusError):
                await connection.request(message.reply, ack)

    async def _snapshot(self) -> list[StatusEvent]:
        bodies = await read_all(self._latest, [self._latest.stream.subject(self._subject_filter)])
        found = [await self._event_on(subject, body) for subject, body in bodies.items()]
        events = list(filter(None, found))
        self._snapshot_ids = {event.id for event in events}
        return events

    async def _event_on(self, subject: str, body: bytes) -> StatusEvent | None:
        """Decodes an object's latest event. For an invalid one, it takes the history's last."""
        if event := decode_event(subject, body):
            return event
        suffix = subject.removeprefix(f"{self._latest.stream.prefix}.")
        subject = self._history.stream.subject(suffix)
        stored = await self._history.last(subject) if is_well_formed(subject) else None
        return decode_event(subject, stored.body) if stored else None

    async def _should_deliver(self, subject: str, event: StatusEvent, replayed: bool) -> bool:
        """False for unwanted liveness events, and for those that the snapshot has covered."""
        suffix = subject.removeprefix(f"{self._history.stream.prefix}.")
        if suffix == BRIDGE_LIVENESS and not self._wants_liveness:
            return False
        if not replayed:
            return True
        stored = await self._latest.last(subject := self._latest.stream.subject(suffix))
        latest = await self._event_on(subject, stored.body) if stored else None
        superseded = latest is not None and latest.time > event.time
        return not superseded and event.id not in self._snapshot_ids


async def _extend_ack_deadline(connection: Connection, message: Message) -> NoReturn:
    while True:
        await asyncio.sleep(_ACK_SECONDS / 4)
        with contextlib.suppress(BusError):
            await connection.publish(message.reply, b"+WPI")
