"""A replica that cannot serve leaves the shards to one that can."""

from kubebus.coordination.standby import GRACE_SECONDS, Standby
from kubebus_schemas.wire.presence import Heartbeat, ReplicaPhase

ABLE = Heartbeat("service", "peer", ReplicaPhase.RUNNING)
UNABLE = Heartbeat("service", "peer", ReplicaPhase.RUNNING, obstacle="no API server")
LEAVING = Heartbeat("service", "peer", ReplicaPhase.LEAVING)


def stands_by(standby, obstacle, peers, *, has_shards=False, now=0):
    standby.update(obstacle, peers, has_shards, now)
    return standby.standing_by


def test_a_new_replica_takes_no_shard_while_a_peer_may_serve_it_better():
    standby = Standby()
    assert stands_by(standby, "no view", None)
    assert stands_by(standby, "no view", [UNABLE, ABLE])
    assert not stands_by(standby, "", [ABLE])
    assert not stands_by(Standby(), "", None)


def test_if_no_replica_can_serve_they_share_the_shards():
    for peers in ([], [UNABLE], [LEAVING]):
        assert not stands_by(Standby(), "no view", peers)


def test_a_holder_hands_over_only_after_a_peer_was_better_off_for_the_whole_grace_period():
    standby = Standby()
    history = [(0, ABLE), (GRACE_SECONDS, ABLE), (21, UNABLE), (22, ABLE), (42, ABLE), (43, ABLE)]
    decisions = [
        stands_by(standby, "down", [peer], has_shards=True, now=at) for at, peer in history
    ]
    assert decisions == [False] * 5 + [True]
    assert standby.seconds(43) == 21
