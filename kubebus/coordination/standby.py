"""Decides whether a replica that cannot serve its shards leaves them to its peers. It does no I/O.

An *obstacle* is a reason why a replica cannot serve: it cannot reach the API server, or one of its
views is not mirrored.

1. A replica with an obstacle takes no shards while a peer has none, so a broken new pod delays
   nothing.
2. If it already has shards, it hands them over once that has lasted for `GRACE_SECONDS`. Replicas
   notice a common outage at different times, which must not move any shard.
3. If every replica has an obstacle, they share the shards as usual, since one failed view need not
   stop a service's other controllers.
"""

from collections.abc import Iterable

from kubebus_schemas.wire.presence import Heartbeat, ReplicaPhase

GRACE_SECONDS = 20.0


class Standby:
    def __init__(self) -> None:
        self.standing_by = True
        """It stays true for a new replica with an obstacle, until that has seen its peers."""
        self._behind_since: float | None = None

    def update(
        self, obstacle: str, peers: Iterable[Heartbeat] | None, has_shards: bool, now: float
    ) -> None:
        """`peers` are the other replicas' heartbeats, or `None` if those are not known."""
        if obstacle and peers is None:
            return
        if obstacle and any(map(_can_serve, peers or ())):
            if self._behind_since is None:
                self._behind_since = now
            self.standing_by = not has_shards or now - self._behind_since > GRACE_SECONDS
        else:
            self.standing_by, self._behind_since = False, None

    def seconds(self, now: float) -> float:
        """Returns for how long it has had an obstacle that a peer lacks, if it stands by."""
        since = self._behind_since
        return now - since if self.standing_by and since is not None else 0.0


def _can_serve(heartbeat: Heartbeat) -> bool:
    return heartbeat.state is ReplicaPhase.RUNNING and not heartbeat.obstacle
