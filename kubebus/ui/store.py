"""The feed's current events, in memory, and a bounded queue of changes for each open stream."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple, NoReturn

from kubebus.bus.connection import Bus
from kubebus.bus.reflector import Reflector
from kubebus.bus.status_events import decode_event
from kubebus.bus.streams import StreamClient
from kubebus.runtime.clock import now
from kubebus_schemas.core.objects import Struct
from kubebus_schemas.feed import SERVICES, StatusEvent
from kubebus_schemas.status.display import columns_of
from kubebus_schemas.status.health import State, health_of
from kubebus_schemas.wire.presence import BRIDGE
from kubebus_schemas.wire.subjects import Subjects

SILENT_SECONDS = 25
"""The bridge renews its event every 10 s."""
_MAX_QUEUED = 20_000
_MAX_CAUSE_LENGTH = 300


class Row(Struct):
    """One object, as a list shows it."""

    id: str
    """`<resource>/<namespace>/<name>`"""
    resource: str
    kind: str
    namespace: str
    name: str
    health: State
    cause: str
    columns: dict[str, str]
    changed: datetime


class Item(NamedTuple):
    event: StatusEvent
    row: Row

    @classmethod
    def of(cls, event: StatusEvent) -> "Item":
        data, (state, cause) = event.data, health_of(event.data)
        id = f"{event.resource}/{data.namespace}/{data.name}"
        identity = id, event.resource, data.kind, data.namespace, data.name
        return cls(
            event, Row(*identity, state, cause[:_MAX_CAUSE_LENGTH], columns_of(data), event.time)
        )

    @property
    def is_service(self) -> bool:
        return self.row.resource == SERVICES.resource


class Listener:
    def __init__(self) -> None:
        self.changes = deque[Item]()
        self.must_list = True
        """It has to start with every object: it is new, fell behind, or missed deletions."""
        self.arrived = asyncio.Event()

    def add(self, item: Item | None) -> None:
        if item is None or len(self.changes) >= _MAX_QUEUED:
            self.must_list = True
        if self.must_list:
            self.changes.clear()
        elif item:
            self.changes.append(item)
        self.arrived.set()


class Store:
    def __init__(self, bus: Bus) -> None:
        stream = Subjects(bus.settings.cluster).status
        self.items: dict[str, Item] = {}
        """By the ID of their row."""
        self._bus = bus
        self._ids: dict[str, str] = {}
        self._listeners: set[Listener] = set()
        self._reflector = Reflector(StreamClient(bus, stream), self, [stream.subject(">")])
        self._is_synced = False
        self._renewed_at = 0.0

    async def run(self) -> NoReturn:
        await self._reflector.run()

    @contextlib.contextmanager
    def listening(self) -> Iterator[Listener]:
        self._listeners.add(listener := Listener())
        try:
            yield listener
        finally:
            self._listeners.discard(listener)

    def staleness(self) -> str:
        """Why the events may be out of date, if so."""
        if not self._is_synced:
            cause = next(iter(self._bus.unready()), self._reflector.last_error)
            return str(cause or "the feed is being read")
        bridge = self.items.get(f"{SERVICES.resource}//{BRIDGE}")
        if bridge is None or bridge.row.health is not State.HEALTHY:
            return "no bridge is running"
        if time.monotonic() - self._renewed_at > SILENT_SECONDS:
            return f"no bridge has been heard from for over {SILENT_SECONDS} s"
        return ""

    def put(self, subject: str, sequence: int, body: bytes) -> None:
        if (event := decode_event(subject, body)) is None:
            return
        item = Item.of(event)
        if event.deleted:
            self.remove(subject)
        else:
            self.items[item.row.id], self._ids[subject] = item, item.row.id
        if item.is_service and item.row.name == BRIDGE:
            # Only a stored event is dated by the bridge's clock, which may differ from ours.
            age = 0.0 if self._is_synced else max(0.0, (now() - event.time).total_seconds())
            self._renewed_at = time.monotonic() - age
        if self._is_synced:
            self._tell(item)

    def remove(self, subject: str) -> None:
        self.items.pop(self._ids.pop(subject, ""), None)

    def caught_up(self, last_sequence: int) -> None:
        self._is_synced = True
        self._tell(None)

    def interrupted(self) -> None:
        self._is_synced = False

    def _tell(self, item: Item | None) -> None:
        for listener in self._listeners:
            listener.add(item)
