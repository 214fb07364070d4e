"""A subscriber that gets each object's current status from the feed, and then its changes."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

from kubebus.bus.connection import Bus
from kubebus.bus.reflector import Reflector
from kubebus.bus.status_events import decode_event
from kubebus.bus.streams import StreamClient
from kubebus_schemas.feed import StatusEvent
from kubebus_schemas.wire.subjects import Subjects


class Subscriber:
    def __init__(
        self, bus: Bus, receive: Callable[[StatusEvent], None], subject_filter: str = ">"
    ) -> None:
        """`subject_filter` matches `<group>.<plural>.<namespace>.<name>`."""
        stream = Subjects(bus.settings.cluster).status
        self.synced = asyncio.Event()
        self.on_resumed: list[Callable[[], None]] = []
        """Called on each sync after the first, since changes may have been missed before it."""
        self._receive = receive
        self._has_synced = False
        self._ids: dict[str, str] = {}
        self._reflector = Reflector(
            StreamClient(bus, stream), self, [stream.subject(subject_filter)]
        )

    async def run(self) -> NoReturn:
        await self._reflector.run()

    def put(self, subject: str, sequence: int, body: bytes) -> None:
        if (event := decode_event(subject, body)) is None:
            return
        known = self._ids.pop(subject, None)
        if not event.deleted:
            self._ids[subject] = event.id
        # The stream also holds recent deletions of objects that this subscriber never saw.
        stale_deletion = event.deleted and known is None and not self.synced.is_set()
        if event.id != known and not stale_deletion:
            self._receive(event)
        if event.deleted and self.synced.is_set():
            self._reflector.forget_soon(subject, sequence)

    def remove(self, subject: str) -> None:
        """Keeps the event's ID, so that an unchanged object is not delivered again after a wipe."""

    def caught_up(self, last_sequence: int) -> None:
        for listener in self.on_resumed if self._has_synced else ():
            listener()
        self._has_synced = True
        self.synced.set()

    def interrupted(self) -> None:
        self.synced.clear()
