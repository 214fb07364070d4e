"""The lease as a state machine. It does no I/O and reads no clock.

A replica's heartbeat is its lease. These rules keep two replicas from working on one shard:

1. A replica may write only while its lease is `HELD`, and only for the shards that it owns.
2. Each heartbeat replaces the previous one by compare-and-set. So does an eviction, which a peer
   writes after `lease_seconds` without a heartbeat. Only one of the two can win, so a replica
   whose heartbeat is stored has not been evicted, however late that heartbeat is.
3. The lease expires 90% of `lease_seconds` after the last stored heartbeat was *sent*. The holder
   therefore stops before any peer may evict it, even if their clocks run at different rates.
4. Expiry is computed from the time at every check. No timer has to fire, so a process that was
   frozen finds its lease expired as soon as it wakes.
5. A replica that was evicted, or whose heartbeat was wiped with NATS, owns nothing any more. It
   joins again under a new name, so work that began under the old name can never write again.
6. After a renewal that was slow because the process was short of CPU, the heartbeats ask peers for
   a longer lease. That only delays an eviction: the right to write still ends as rule 3 says.

```
From             Event                                    To
JOINING          a heartbeat is stored                    HELD
HELD             a heartbeat is stored                    HELD
HELD             90% of the lease passes                  EXPIRED, keeping its shards
EXPIRED          a heartbeat is stored                    HELD, with the same shards
any              a heartbeat finds an eviction or a wipe  EVICTED
EVICTED          `rejoin`                                 JOINING, with a new name and no shards
```

Two threads share a machine. The renewer's makes every transition but the last, and does nothing
while the state is `EVICTED`. The main thread makes the last, and alone changes the name and shards.

Shutdown is independent of these states, since a lease can expire while its replica drains. The
`ReplicaPhase` in each heartbeat goes from `RUNNING` to `LEAVING` on SIGTERM, and then to `GONE`.
It is also `LEAVING` while the replica stands by because of an obstacle (see `standby`).
"""

import math
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from kubebus.coordination.shards import ShardOwnership
from kubebus_schemas.wire.presence import ReplicaPhase

_VALID_FRACTION = 0.9
_EXTENSION_SECONDS = 120.0
# A process that used less of a core than this was paused or idle, and not short of CPU.
_BUSY_FRACTION = 0.02


class LeaseState(Enum):
    JOINING = auto()
    """No heartbeat is known to be stored under the replica's current name."""
    HELD = auto()
    """No peer can have evicted the replica, so it may write."""
    EXPIRED = auto()
    """A peer may have evicted the replica, so it must not write. The next heartbeat will tell."""
    EVICTED = auto()
    """The replica's name is no longer valid."""


class StoredHeartbeat(NamedTuple):
    """What NATS holds on a replica's heartbeat subject."""

    sequence: int
    phase: ReplicaPhase | None
    """It is `None` if the message is not a heartbeat."""


class LeaseSnapshot(NamedTuple):
    """The lease's holder is notified whenever this value changes."""

    replica: str
    owned: frozenset[int]
    active: frozenset[int]
    held: bool
    acquisitions: int
    """Reveals an expiry that began and ended between two snapshots, and may have stopped work."""


class LeaseMachine:
    """One replica's lease. `now` is always monotonic time, and `bus_time` is `Peers.bus_time`."""

    def __init__(
        self, new_name: Callable[[], str], lease_seconds: float, drain_seconds: float
    ) -> None:
        self.phase = ReplicaPhase.RUNNING
        self.obstacle = ""
        self.lease_seconds = lease_seconds
        self._drain_seconds = drain_seconds
        self._new_name = new_name
        self._acquisitions = 0
        self._extended_seconds = self._extended_until = 0.0
        self.rejoin(bus_time=0.0)

    def rejoin(self, bus_time: float) -> None:
        self.replica = self._new_name()
        self.sequence = 0
        """The stream sequence of the heartbeat that the next one must replace, or 0 for none."""
        self.expires_at = 0.0
        self.shards = ShardOwnership(
            self.replica,
            claim_after=bus_time + self.lease_seconds,
            drain_seconds=self._drain_seconds,
        )
        self._evicted = False  # last, because it lets the renewer go on

    def state(self, now: float) -> LeaseState:
        """Returns the state at `now`. This is where a lease is lost by expiry (rules 3 and 4)."""
        if self._evicted:
            return LeaseState.EVICTED
        if not self.sequence:
            return LeaseState.JOINING
        return LeaseState.HELD if now < self.expires_at else LeaseState.EXPIRED

    def heartbeat_stored(self, sequence: int, sent_at: float, now: float) -> None:
        """Acquires or renews the lease, because NATS has acknowledged a heartbeat."""
        if self.state(now) is not LeaseState.HELD:
            self._acquisitions += 1
        self.sequence = sequence
        self.expires_at = sent_at + self.lease_seconds * _VALID_FRACTION

    def heartbeat_rejected(self, stored: StoredHeartbeat | None, now: float) -> None:
        """Handles a failed compare-and-set. This is where a lease is lost for good (rule 5).

        `stored` is what NATS holds in place of the heartbeat that was expected.
        """
        if stored is None or stored.phase is ReplicaPhase.GONE:
            self._evicted = True
        elif stored.phase is None:
            # It may have overwritten an eviction, unless it is too early for one.
            self._evicted = self.state(now) is not LeaseState.HELD
            self.sequence = stored.sequence
        else:
            # It is our own heartbeat, whose acknowledgement was lost. It does not extend the
            # lease, because we do not know when it was sent.
            self.sequence = stored.sequence

    def renewal_took(self, seconds: float, cpu_seconds: float, now: float) -> None:
        """Notes the time between two answers from NATS, with no failure in between (rule 6)."""
        if seconds > self.lease_seconds / 2 and cpu_seconds > seconds * _BUSY_FRACTION:
            self._extended_seconds = max(2 * seconds, self.announced_seconds(now, math.inf))
            self._extended_until = now + _EXTENSION_SECONDS

    def announced_seconds(self, now: float, longest_extension: float) -> float:
        """Returns for how long peers should wait after the next heartbeat (rule 6)."""
        extended = self._extended_seconds if now < self._extended_until else 0.0
        return max(self.lease_seconds, min(extended, longest_extension))

    def may_write(self, shard: int, replica: str, now: float) -> bool:
        """Whether work that began under the name `replica` may write in the shard (rule 1)."""
        return (
            replica == self.replica
            and shard in self.shards.owned
            and self.state(now) is LeaseState.HELD
        )

    def snapshot(self, now: float) -> LeaseSnapshot:
        held = self.state(now) is LeaseState.HELD
        shards = self.shards
        return LeaseSnapshot(self.replica, shards.owned, shards.active, held, self._acquisitions)
