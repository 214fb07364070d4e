"""Decides which shards one replica claims, drains and releases. It does no I/O and reads no clock.

Each service has one table of shard owners, which replicas replace by compare-and-set.

1. A replica claims only free shards, and owns one only once the stored table says so.
2. A shard that has to move is drained first: no new work starts in it, and running work gets
   `drain_seconds` to finish.
3. A replica stops owning a shard before it sends the table that releases it. If that request gets
   no answer, it may still be stored, so the replica does not take the shard back.
4. If there is no table, NATS may have been wiped under an owner that has not noticed yet. A replica
   then waits for one lease before it claims anything.
5. A blocking call cannot be cancelled, so it may outlast the drain. The table that releases its
   shard then lists its object as retained, and the next owner works on all the others.
"""

from collections.abc import Callable, Sequence


class ShardOwnership:
    """The shards of one replica under one name.

    In each round of rebalancing, call `apply_table` and then `next_table`.
    """

    def __init__(self, replica: str, *, claim_after: float, drain_seconds: float) -> None:
        """`claim_after` is the bus time after which the replica may create a missing table."""
        self.owned: frozenset[int] = frozenset()
        self.active: frozenset[int] = frozenset()
        """The owned shards that are not draining, so new work may start in them."""
        self._replica = replica
        self._claim_after = claim_after
        self._drain_seconds = drain_seconds
        self._draining_since: dict[int, float] = {}
        self._owners: Sequence[str] = ()
        self._sequence = 0
        self._wanted: frozenset[int] = frozenset()
        self._releasing: frozenset[int] = frozenset()
        """The shards whose release was sent in a request to replace the table at `_sequence`."""

    def may_claim(self, table_exists: bool, bus_time: float) -> bool:
        """Whether the wait of rule 4 is over, or is not needed."""
        return table_exists or bus_time > self._claim_after

    def skip_claim_delay(self) -> None:
        """Ends the wait of rule 4, once it is known that NATS was not wiped recently."""
        self._claim_after = float("-inf")

    def apply_table(
        self, owners: Sequence[str], sequence: int, assigned: frozenset[int], now: float
    ) -> None:
        """Owns what the stored table gives this replica, and drains what is not `assigned` to it.

        `owners` has each shard's owner, or "" if it is free. `sequence` is the table's.
        """
        if sequence != self._sequence:
            self._releasing = frozenset()
        self._owners, self._sequence = owners, sequence
        self._wanted = assigned - self._releasing
        listed = self._listed()
        self._set(listed - self._releasing, listed & self._wanted, now)

    def next_table(self, busy: Callable[[int], bool], now: float) -> tuple[str, ...] | None:
        """Gives up the drained shards, and returns the owners to store, or `None` for no change."""
        listed, wanted = self._listed(), self._wanted
        self._releasing |= {
            shard
            for shard in self.owned - wanted
            if not busy(shard) or now - self._draining_since[shard] > self._drain_seconds
        }
        if not (self._releasing or wanted - listed):
            return None
        self._set(listed - self._releasing, listed & wanted, now)
        claimed = self.owned | wanted
        return tuple(
            self._replica if shard in claimed else "" if owner == self._replica else owner
            for shard, owner in enumerate(self._owners)
        )

    def drop_all(self) -> None:
        """Stops owning every shard, without changing the table."""
        self.owned = self.active = frozenset()
        self._draining_since = {}

    def _listed(self) -> frozenset[int]:
        """Returns the shards that the stored table gives this replica."""
        return frozenset(i for i, owner in enumerate(self._owners) if owner == self._replica)

    def _set(self, owned: frozenset[int], active: frozenset[int], now: float) -> None:
        self.owned, self.active = owned, active
        self._draining_since = {s: self._draining_since.get(s, now) for s in owned - active}
