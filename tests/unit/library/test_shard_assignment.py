import msgspec
from hypothesis import given
from hypothesis import strategies as st

from kubebus.coordination.assignment import assign
from kubebus.coordination.peers import Peers
from kubebus_schemas.wire.presence import Heartbeat, ReplicaPhase


def settle(owners, replicas, random):
    """Lets one replica at a time release and claim, in any order. Returns how many shards moved."""
    claims = 0
    while True:
        targets = assign(owners, replicas)
        held = {m: {i for i, owner in enumerate(owners) if owner == m} for m in replicas}
        unsettled = [replica for replica in replicas if targets[replica] != held[replica]]
        if not unsettled:
            return claims
        replica = random.choice(unsettled)
        for shard in held[replica] - targets[replica]:
            owners[shard] = ""
        for shard in targets[replica] - held[replica]:
            assert owners[shard] == ""
            owners[shard] = replica
            claims += 1


@given(st.lists(st.sampled_from("abcdefghijklmnopqrst"), max_size=60), st.randoms())
def test_joins_and_leaves_end_even_and_move_the_fewest_shards(toggles, random):
    owners, replicas = [""] * 16, []
    for name in toggles:
        if name in replicas:
            replicas.remove(name)
            owners = ["" if owner == name else owner for owner in owners]
            unavoidable = owners.count("") if replicas else 0
        else:
            replicas.append(name)
            unavoidable = 16 // len(replicas)
        assert settle(owners, replicas, random) == unavoidable
        shares = [owners.count(replica) for replica in replicas]
        assert not replicas or (sum(shares) == 16 and max(shares) - min(shares) <= 1)


class Observer:
    def __init__(self):
        self.time = 0.0
        self.peers = Peers(lambda: self.time)
        self.peers.observer = "me"
        self.peers.caught_up(0)

    def receives(self, replica, after=0.0):
        self.time += after
        heartbeat = msgspec.json.encode(Heartbeat("service", replica, ReplicaPhase.RUNNING, 3.0))
        self.peers.put(f"kubebus.presence.hub.service.replica.{replica}", 1, heartbeat)
        return [peer.heartbeat.replica for peer in self.peers.silent()]


def test_a_peer_is_silent_after_its_full_lease_and_no_sooner():
    observer = Observer()
    observer.receives("me")
    observer.receives("peer", after=0.4)
    assert [observer.receives("me", after=0.5 if i else 0.1) for i in range(7)] == [[]] * 6 + [
        ["peer"]
    ]


def test_a_nats_outage_makes_no_peer_silent():
    observer = Observer()
    observer.receives("peer")
    assert observer.receives("me", after=600) == []
    observer.peers.interrupted()
    assert [observer.receives("me", after=0.5) for _ in range(20)] == [[]] * 20


def test_listeners_hear_of_a_new_peer_or_phase_but_not_of_a_peers_every_heartbeat():
    observer, changes = Observer(), []
    observer.peers.on_change.append(lambda: changes.append(observer.time))
    for replica in ("peer", "peer", "me", "peer", "me"):
        observer.receives(replica, after=1)
    leaving = msgspec.json.encode(Heartbeat("service", "peer", ReplicaPhase.LEAVING, 3.0))
    observer.peers.put("kubebus.presence.hub.service.replica.peer", 2, leaving)
    assert changes == [1, 3, 5, 5]
