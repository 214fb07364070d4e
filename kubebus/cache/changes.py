"""Receives the bridge's hints of which resources and namespaces have changed."""

from collections.abc import Callable
from typing import NoReturn

from kubebus.bus.connection import Bus, Message
from kubebus.bus.decoding import decode
from kubebus.bus.requests import serve_subject
from kubebus_schemas.wire.changes import ChangeHint, ChangeScope
from kubebus_schemas.wire.subjects import Subjects

_MAX_SCOPES = 100_000


class ChangeListener:
    """Serves the controllers that watch every kind, and so have no mirror of what they read."""

    def __init__(self, bus: Bus) -> None:
        self.on_change: list[Callable[[ChangeScope], None]] = []
        self.on_gap: list[Callable[[], None]] = []
        """Called when hints were missed, so anything may have changed."""
        self._bus = bus
        self._last = ChangeHint("", 0)
        self._count = 0
        self._gap_at = 0
        self._changed_at: dict[ChangeScope, int] = {}

    def version(self, scope: ChangeScope) -> int:
        """Returns a number that grows whenever something in the scope may have changed."""
        return self._changed_at.get(scope, self._gap_at)

    async def run(self) -> NoReturn:
        await serve_subject(self._bus, Subjects(self._bus.settings.cluster).changes, self._receive)

    async def _receive(self, message: Message) -> None:
        if (hint := decode(message.subject, message.data, ChangeHint)) is None:
            return
        last, self._last = self._last, hint
        self._count += 1
        consecutive = (self._last.epoch, self._last.sequence) == (last.epoch, last.sequence + 1)
        if not consecutive or len(self._changed_at) > _MAX_SCOPES:
            self._gap_at, self._changed_at = self._count, {}
            for on_gap in self.on_gap:
                on_gap()
            return
        for resource, namespace in self._last.touched:
            for scope in (ChangeScope(resource, ""), ChangeScope("", namespace)):
                self._changed_at[scope] = self._count
                for listener in self.on_change:
                    listener(scope)
