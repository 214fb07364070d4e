"""Caches the last value of one signal from every agent.

NATS permissions vouch for the sender in a signal's subject. Nothing else in it is trusted.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Generic, NoReturn, TypeVar

from kubebus.bus.connection import Bus
from kubebus.bus.decoding import assemble, decode_chunk, decode_nullable, reject
from kubebus.bus.reflector import Reflector
from kubebus.bus.streams import StreamClient
from kubebus.cache.typed import ViewIncomplete
from kubebus.runtime.tasks import alongside
from kubebus_schemas.core.objects import Key
from kubebus_schemas.wire.channels import SIGNAL_TTL_SECONDS, ChunkAssembler, Signal
from kubebus_schemas.wire.subjects import Subjects, key_tokens, token

V = TypeVar("V")

MAX_SENDER_BYTES = 32 << 20
"""For all of one sender's values of one signal, so that no agent can fill a service's memory."""
_SUBJECT_BYTES = 1024
"""About what it takes to keep a subject, even an empty one."""


@dataclass(frozen=True)
class Heard(Generic[V]):
    """The last value of a signal."""

    sender: str
    key: Key
    value: V
    live: bool
    """Whether it arrived while this replica was listening. If not, it may be ten minutes old."""


@dataclass
class _Entry(Generic[V]):
    """One sender's signal for one key. A large value is chunked over several subjects."""

    received_at: float = 0.0
    heard: Heard[V] | None = None
    subjects: set[str] = field(default_factory=set)
    assembly: ChunkAssembler = field(default_factory=ChunkAssembler)
    value_bytes: int = 0

    @property
    def size(self) -> int:
        return self.value_bytes + self.assembly.size + _SUBJECT_BYTES * len(self.subjects)


@dataclass
class _Sender(Generic[V]):
    entries: dict[str, _Entry[V]] = field(default_factory=dict)
    """By key tokens."""
    size: int = 0


class SignalListener(Generic[V]):
    def __init__(self, bus: Bus, signal: Signal[V], clock: Callable[[], float]) -> None:
        """`clock` gives `Peers.bus_time`, so that a NATS outage does not count as silence."""
        self.on_change: list[Callable[[Heard[V] | None, Heard[V] | None], None]] = []
        """Called with a value before and after its change. At most one of them is `None`."""
        self.on_synced: list[Callable[[], None]] = []
        self._signal = signal
        self._clock = clock
        self._stream = Subjects(bus.settings.cluster).signals
        self._entries: dict[str, dict[str, _Entry[V]]] = {}
        """By key tokens, then by sender."""
        self._senders: dict[str, _Sender[V]] = {}
        self._synced_at: float | None = None
        filter = self._stream.subject("*", token(signal.name), ">")
        self._reflector = Reflector(StreamClient(bus, self._stream), self, [filter])

    def heard(self, sender: str | None, key: Key | None) -> list[Heard[V]]:
        """Returns the last values. `None` matches every sender, or every key."""
        self._require_synced()
        if sender is not None:
            own = self._senders.get(sender, _Sender()).entries
            entries = [*own.values()] if key is None else [own.get(key_tokens(key), _Entry())]
        elif key is not None:
            entries = [*self._entries.get(key_tokens(key), {}).values()]
        else:
            entries = [entry for group in self._entries.values() for entry in group.values()]
        found = [entry.heard for entry in entries if entry.heard]
        return sorted(found, key=lambda each: (each.sender, each.key))

    def silence(self, sender: str, key: Key) -> float:
        """Returns the bus time since the sender's last signal, or else since the cache synced."""
        entry = self._entries.get(key_tokens(key), {}).get(sender)
        since = max(self._require_synced(), entry.received_at if entry else 0.0)
        return max(0.0, self._clock() - since)

    def _require_synced(self) -> float:
        """Returns when the cache synced, or raises `ViewIncomplete` if it has not."""
        if self._synced_at is None:
            raise ViewIncomplete(f"waiting for the bridge's stream of {self._signal.name} signals")
        return self._synced_at

    async def run(self) -> NoReturn:
        async with alongside(self._reflector.run()):
            while True:
                await asyncio.sleep(SIGNAL_TTL_SECONDS / 10)
                limit = self._clock() - SIGNAL_TTL_SECONDS  # NATS expires them without notice
                entries = [entry for group in self._entries.values() for entry in group.values()]
                expired = [entry for entry in entries if entry.received_at < limit]
                for subject in [subject for entry in expired for subject in entry.subjects]:
                    self.remove(subject)
                    self._reflector.forget(subject)

    def _parse_subject(self, subject: str) -> tuple[str, str]:
        sender, _, *below = subject.removeprefix(f"{self._stream.prefix}.").split(".")
        return sender.replace("_", "."), ".".join(below[:-1])

    def put(self, subject: str, sequence: int, body: bytes) -> None:
        sender, tokens = self._parse_subject(subject)
        own = self._senders.get(sender) or _Sender()
        entry = own.entries.get(tokens) or _Entry()
        added = len(body) + (0 if subject in entry.subjects else _SUBJECT_BYTES)
        if own.size - entry.value_bytes + added > MAX_SENDER_BYTES:
            reject(subject, f"its sender has over {MAX_SENDER_BYTES >> 20} MiB of this signal")
            if self._synced_at is not None:
                # The reflector records the subject once this call has returned.
                asyncio.get_running_loop().call_soon(self._forget_unless_held, subject)
            return
        self._senders[sender] = own
        own.entries[tokens] = self._entries.setdefault(tokens, {})[sender] = entry
        before = entry.size
        try:
            self._update(entry, subject, body)
        finally:
            own.size += entry.size - before

    def _forget_unless_held(self, subject: str) -> None:
        sender, tokens = self._parse_subject(subject)
        if subject not in self._entries.get(tokens, {}).get(sender, _Entry()).subjects:
            self._reflector.forget(subject)

    def _update(self, entry: _Entry[V], subject: str, body: bytes) -> None:
        sender, tokens = self._parse_subject(subject)
        entry.subjects.add(subject)
        entry.received_at = self._clock()
        if (part := decode_chunk(subject, body)) is None:
            return
        if key_tokens(part.key) != tokens:
            reject(subject, "it is about another object than its subject")
        elif not part.count:
            entry.value_bytes = 0
            self._set(entry, None)
        elif (encoded := assemble(subject, entry.assembly, part)) is not None and (
            found := decode_nullable(subject, encoded, self._signal.type)
        ):
            entry.value_bytes = len(encoded) + sum(map(len, part.key))
            self._set(entry, Heard(sender, part.key, found[0], self._synced_at is not None))

    def remove(self, subject: str) -> None:
        sender, tokens = self._parse_subject(subject)
        if entry := self._entries.get(tokens, {}).get(sender):
            own, before = self._senders[sender], entry.size
            entry.subjects.discard(subject)
            own.size -= before - (entry.size if entry.subjects else 0)
            if not entry.subjects:
                del own.entries[tokens]
                if not own.entries:
                    del self._senders[sender]
                del self._entries[tokens][sender]
                if not self._entries[tokens]:
                    del self._entries[tokens]
                self._set(entry, None)

    def _set(self, entry: _Entry[V], heard: Heard[V] | None) -> None:
        before, entry.heard = entry.heard, heard
        if before != heard:
            for listener in self.on_change:
                listener(before, heard)

    def caught_up(self, last_sequence: int) -> None:
        self._synced_at = self._clock()
        for listener in self.on_synced:
            listener()

    def interrupted(self) -> None:
        self._synced_at = None
        for group in self._entries.values():
            for entry in group.values():
                entry.heard = entry.heard and replace(entry.heard, live=False)
