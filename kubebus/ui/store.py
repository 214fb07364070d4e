"""The feed's current events, in memory, and a bounded queue of changes for each open stream."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import NamedTuple, NoReturn

from kubebus.bus.connection import Bus
from kubebus.bus.reflector import Reflector
from kubebus.bus.status_events import decode_event
from kubebus.bus.streams import StreamClient
from kubebus.feed.resources import BRIDGE_LIVENESS
from kubebus.runtime.clock import now
from kubebus.runtime.tasks import alongside
from kubebus_schemas.core.objects import Key, Struct
from kubebus_schemas.core.status_rules import text
from kubebus_schemas.feed import SERVICES, StatusEvent
from kubebus_schemas.status.display import columns_of
from kubebus_schemas.status.health import State, health_of
from kubebus_schemas.wire.subjects import Subjects, key_tokens, resource_tokens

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


class _Part:
    """Follows either the objects or the services.

    For a credential that is limited to namespaces, one consumer may not get both.
    """

    def __init__(self, bus: Bus, tell: Callable[[Item | None], None], of_services: bool) -> None:
        stream = Subjects(bus.settings.cluster).status
        wanted = f"{resource_tokens(SERVICES.group, SERVICES.plural)}.>" if of_services else ">"
        self.reflector = Reflector(StreamClient(bus, stream), self, [stream.subject(wanted)])
        self.items: dict[str, Item] = {}
        """By subject."""
        self.is_synced = False
        self._tell, self._of_services = tell, of_services

    def put(self, subject: str, sequence: int, body: bytes) -> None:
        event = decode_event(subject, body)
        if event is None or (event.resource == SERVICES.resource) != self._of_services:
            return
        item = self.items[subject] = Item.of(event)
        if event.deleted:
            self.remove(subject)
        if self.is_synced:
            self._tell(item)
            if event.deleted:
                self.reflector.forget_soon(subject, sequence)

    def remove(self, subject: str) -> None:
        self.items.pop(subject, None)

    def caught_up(self, last_sequence: int) -> None:
        self.is_synced = True
        self._tell(None)

    def interrupted(self) -> None:
        self.is_synced = False


class Store:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._stream = Subjects(bus.settings.cluster).status
        self._listeners: set[Listener] = set()
        self._objects = _Part(bus, self._tell, of_services=False)
        self._services = _Part(bus, self._note_service, of_services=True)
        self._renewed_at = 0.0
        self.has_synced = asyncio.Event()
        """Set once the objects and the services have been read."""

    async def run(self) -> NoReturn:
        async with alongside(self._services.reflector.run()):
            await self._objects.reflector.run()

    def objects(self) -> list[Item]:
        return list(self._objects.items.values())

    def services(self) -> list[Item]:
        return list(self._services.items.values())

    def get(self, resource: str, key: Key) -> Item | None:
        plural, _, group = resource.partition(".")
        subject = self._stream.subject(resource_tokens(group, plural), key_tokens(key))
        return self._objects.items.get(subject)

    @contextlib.contextmanager
    def listening(self) -> Iterator[Listener]:
        self._listeners.add(listener := Listener())
        try:
            yield listener
        finally:
            self._listeners.discard(listener)

    def staleness(self) -> str:
        """Why the events may be out of date, if so."""
        for part in (self._objects, self._services):
            if not part.is_synced:
                cause = next(iter(self._bus.unready()), part.reflector.last_error)
                return str(cause or "the feed is being read")
        if (bridge := self._bridge()) is None or bridge.row.health is not State.HEALTHY:
            alive = (bridge and bridge.event.data.condition("Alive")) or {}
            return text("message")(alive) or "no bridge is running"
        if time.monotonic() - self._renewed_at > SILENT_SECONDS:
            return f"no bridge has been heard from for over {SILENT_SECONDS} s"
        return ""

    def member_feeds(self) -> list[str]:
        names = bridge.event.data.status.get("clusters") if (bridge := self._bridge()) else None
        return [each for each in names if isinstance(each, str)] if isinstance(names, list) else []

    def _bridge(self) -> Item | None:
        return self._services.items.get(self._stream.subject(BRIDGE_LIVENESS))

    def _note_service(self, item: Item | None) -> None:
        """Only a stored event is dated by the bridge's clock, which may differ from ours."""
        self._note_synced()
        if (bridge := self._bridge()) and item in (None, bridge):
            age = 0.0 if item else max(0.0, (now() - bridge.event.time).total_seconds())
            self._renewed_at = time.monotonic() - age

    def _note_synced(self) -> None:
        if self._objects.is_synced and self._services.is_synced:
            self.has_synced.set()

    def _tell(self, item: Item | None) -> None:
        self._note_synced()
        for listener in self._listeners:
            listener.add(item)
