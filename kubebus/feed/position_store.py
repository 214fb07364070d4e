"""Reads and writes durable subscribers' positions on NATS."""

from datetime import datetime
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

from kubebus.bus.connection import Bus
from kubebus.bus.decoding import decode
from kubebus.bus.errors import NotStored, SequenceMismatch
from kubebus.bus.streams import StreamClient
from kubebus.feed.history import History
from kubebus.feed.position import Cursor, Position
from kubebus.feed.resources import BRIDGE_LIVENESS
from kubebus.runtime.errors import KubebusError
from kubebus_schemas.core.objects import Struct
from kubebus_schemas.wire.subjects import POSITION_SUFFIX, Subjects


class StoredPosition(NamedTuple):
    revision: int
    """The message's sequence, or 0 if there is none."""
    position: Position | None
    """An invalid position counts as none."""


class _SerialPosition(Struct):
    """Format 1, in which the processes of a name handled one event at a time."""

    history: str
    """The stream's creation time in nanoseconds, which msgspec would round and nats-py cuts."""
    sequence: Annotated[int, Meta(ge=1, le=2**62)]

    def __post_init__(self) -> None:
        if datetime.fromisoformat(self.history).tzinfo is None:
            raise ValueError("its time has no zone")


class PositionStore:
    def __init__(self, bus: Bus, name: str) -> None:
        self.name = name
        self._subjects = Subjects(bus.settings.cluster)
        self._client = StreamClient(bus, self._subjects.cursors)
        # Not the subject of format 1, so that both releases can run during a rolling update.
        self._subject = self._subjects.cursors.subject(name + POSITION_SUFFIX)

    async def read(self) -> StoredPosition:
        if (stored := await self._client.last(self._subject)) is None:
            return StoredPosition(0, None)
        return StoredPosition(stored.sequence, decode(self._subject, stored.body, Position))

    async def write(self, position: Position, revision: int) -> int:
        """Raises `SequenceMismatch` if another process has written since that revision."""
        body = msgspec.json.encode(position)
        return await self._client.put(self._subject, body, replacing=revision)

    async def migrated(self, history: History) -> Position | None:
        """The name's position in format 1, if it has one."""
        subject, stream = self._subjects.cursors.subject(self.name), self._subjects.history
        stored = await self._client.last(subject)
        if not (old := stored and decode(subject, stored.body, _SerialPosition)):
            return None
        try:
            consumer = await StreamClient(history.bus, stream).consumer_info(self.name)
        except NotStored:
            pass
        else:
            liveness = {stream.subject(BRIDGE_LIVENESS)}  # that format also followed this
            filters = {stream.subject(each) for each in history.filters}
            if set(consumer.config.filter_subjects or ()) - liveness != filters:
                raise self.name_taken()
        return Position.at(history.filters, datetime.fromisoformat(old.history), old.sequence)

    def name_taken(self) -> KubebusError:
        return KubebusError(
            f"the durable subscriber {self.name!r} already follows another resource or namespace; "
            "choose another name"
        )

    async def requeue_set_aside(self) -> list[Cursor]:
        """Has the status of each object that was set aside delivered again, and returns them."""
        while True:
            revision, position = await self.read()
            if position is None:
                raise KubebusError(
                    f"there is no durable subscriber {self.name!r}; see `kubebus subscribers`"
                )
            requeued = position.set_aside
            position.requeue_set_aside()
            try:
                await self.write(position, revision)
            except SequenceMismatch:
                continue
            return requeued


async def all_positions(bus: Bus) -> dict[str, Position]:
    """Through the gateway, these are the positions of the bus's credential."""
    client = StreamClient(bus, Subjects(bus.settings.cluster).cursors)
    subjects = (await client.list_subjects([client.stream.subject("*")])).subjects
    tokens = sorted(each.rpartition(".")[2] for each in subjects if each.endswith(POSITION_SUFFIX))
    names = [each.removesuffix(POSITION_SUFFIX) for each in tokens]
    found = {name: (await PositionStore(bus, name).read()).position for name in names}
    return {name: position for name, position in found.items() if position}
