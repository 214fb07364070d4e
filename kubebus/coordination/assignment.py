"""Splits shards evenly, moving as few as possible. Every replica computes the same split."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias

from kubebus_schemas.wire.presence import Heartbeat, ReplicaPhase

Assignment: TypeAlias = Callable[[Sequence[str], Sequence[Heartbeat]], dict[str, set[int]]]
"""Takes each shard's owner and the live replicas, and returns the shards that each should hold."""


def assign(owners: Sequence[str], replicas: Collection[str]) -> dict[str, set[int]]:
    """Returns the shards that each of the running `replicas` should hold next.

    `owners` has each shard's owner, or "" if it is free. Only free shards are handed out. A shard
    that has to move is assigned to nobody until its owner has released it.
    """
    held = {name: [i for i, owner in enumerate(owners) if owner == name] for name in replicas}
    # The larger shares go to the replicas that already hold most, so that fewer shards move.
    ranked = sorted(replicas, key=lambda name: (-len(held[name]), name))
    free = [shard for shard, owner in enumerate(owners) if not owner]
    targets = {}
    for rank, name in enumerate(ranked):
        share = len(owners) // len(ranked) + (rank < len(owners) % len(ranked))
        kept = held[name][:share]
        missing = share - len(kept)
        targets[name] = {*kept, *free[:missing]}
        free = free[missing:]
    return targets


def assign_evenly(owners: Sequence[str], replicas: Sequence[Heartbeat]) -> dict[str, set[int]]:
    return assign(owners, [each.replica for each in replicas if each.state is ReplicaPhase.RUNNING])
