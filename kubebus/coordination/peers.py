"""The heartbeats and shard tables that one replica has seen, and which peers are silent.

Silence is measured in *bus time*: the observer's own clock, counted only while its own heartbeats
come back through the stream that carries its peers'. So a NATS outage makes no peer look silent.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from kubebus.bus.decoding import decode, reject
from kubebus_schemas.wire.presence import (
    BRIDGE,
    MAX_LEASE_SECONDS,
    Heartbeat,
    ReplicaPhase,
    ShardTable,
)
from kubebus_schemas.wire.subjects import token

# A longer gap between our own heartbeats means that this process or NATS was stalled.
_LONGEST_COUNTED_GAP_SECONDS = 0.6
_LONGEST_NAME = 253
_PREFIX_TOKENS = 3


@dataclass
class Peer:
    """A replica's last heartbeat."""

    heartbeat: Heartbeat
    sequence: int
    seen_at: float
    """In bus time."""


class Invalid(NamedTuple):
    """A stored message that is not a valid heartbeat or table."""

    sequence: int
    seen_at: float
    """In bus time."""


class Peers:
    """A copy of the presence stream, which a `Reflector` fills. It includes the observer itself."""

    def __init__(
        self,
        clock: Callable[[], float] = time.monotonic,
        shard_counts: Mapping[str, int] | None = None,
    ) -> None:
        """`shard_counts` has the length of each service's table, where that is known."""
        self._shard_counts = shard_counts or {}
        self.invalid: dict[str, Invalid] = {}
        self.on_change: list[Callable[[], None]] = []
        """Called when bus time advances, a table changes, or a peer appears or changes phase."""
        self.observer = ""
        """The name of the replica that keeps this copy."""
        self.has_synced = False
        self.by_subject: dict[str, Peer] = {}
        self.tables: dict[str, tuple[ShardTable, int]] = {}
        """Each shard table and its stream sequence, by subject."""
        self.bus_time = 0.0
        """The seconds for which the observer has seen NATS work."""
        self._clock = clock
        self._own_heartbeat_at = clock()

    def silence(self, peer: Peer) -> float:
        """Returns the bus time since the peer's last heartbeat."""
        return self.bus_time - peer.seen_at

    def silent(self) -> list[Peer]:
        """Returns the peers that have been silent for longer than their lease."""
        return [
            peer
            for peer in self.by_subject.values()
            if peer.heartbeat.state is not ReplicaPhase.GONE
            and peer.heartbeat.replica != self.observer
            and self.silence(peer) > peer.heartbeat.lease_seconds
        ]

    def replicas(self, service: str) -> list[Heartbeat]:
        """Returns the last heartbeat of each of the service's replicas that has not gone."""
        heartbeats = (peer.heartbeat for peer in self.by_subject.values())
        return [h for h in heartbeats if h.service == service and h.state is not ReplicaPhase.GONE]

    def put(self, subject: str, sequence: int, body: bytes) -> None:
        """An invalid message is noted in `invalid`, and the subject keeps its last valid value."""
        value: ShardTable | Heartbeat | None
        if subject.endswith(".owners"):
            value = decode(subject, body, ShardTable)
        else:
            value = decode(subject, body, Heartbeat)
        if value and (fault := self._fault_of(subject, value)):
            reject(subject, fault)
            value = None
        if value is None:
            self.invalid[subject] = Invalid(sequence, self.bus_time)
            self._notify()
        elif isinstance(value, ShardTable):
            self.put_table(subject, sequence, value)
        else:
            self.invalid.pop(subject, None)
            self._put_heartbeat(subject, sequence, value)

    def _fault_of(self, subject: str, value: ShardTable | Heartbeat) -> str:
        if isinstance(value, Heartbeat):
            names: tuple[str, ...] = (value.replica,)
            tail = f".replica.{token(value.replica)}"
            if not 0 <= value.lease_seconds <= MAX_LEASE_SECONDS:
                return f"its lease is not between 0 and {MAX_LEASE_SECONDS} s"
        else:
            names, tail = value.owners, ".owners"
            count = self._shard_counts.get(value.service, len(names))
            if len(names) != count and (value.service, len(names)) != (BRIDGE, 1):
                return f"it has {len(names)} shards, not {count}"
        if any(len(name) > _LONGEST_NAME for name in (value.service, *names)):
            return f"it has a name of more than {_LONGEST_NAME} characters"
        if subject.split(".", _PREFIX_TOKENS)[-1] != token(value.service) + tail:
            return "it belongs on another subject"
        return ""

    def put_table(self, subject: str, sequence: int, table: ShardTable) -> None:
        if subject in self.invalid and self.invalid[subject].sequence < sequence:
            del self.invalid[subject]
        if sequence > self.tables.get(subject, (None, 0))[1]:
            self.tables[subject] = table, sequence
            self._notify()

    def _put_heartbeat(self, subject: str, sequence: int, heartbeat: Heartbeat) -> None:
        now = self._clock()
        gap = now - self._own_heartbeat_at
        elapsed = min(gap, _LONGEST_COUNTED_GAP_SECONDS) if self.has_synced else 0.0
        known = self.by_subject.get(subject)
        self.by_subject[subject] = Peer(heartbeat, sequence, self.bus_time + elapsed)
        if heartbeat.replica == self.observer:
            self.bus_time += elapsed
            self._own_heartbeat_at = now
        elif known and known.sequence and known.heartbeat.state == heartbeat.state:
            return
        self._notify()

    def _notify(self) -> None:
        for listener in self.on_change:
            listener()

    def remove(self, subject: str) -> None:
        self.by_subject.pop(subject, None)
        self.tables.pop(subject, None)
        self.invalid.pop(subject, None)

    def caught_up(self, last_sequence: int) -> None:
        self.has_synced = True
        self._own_heartbeat_at = self._clock()
        self._notify()

    def interrupted(self) -> None:
        self.has_synced = False
