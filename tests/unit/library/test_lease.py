"""I3: the rules in `lease_state` and `shards`. Time is an argument, so no test waits."""

import itertools

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubebus.coordination.lease_state import LeaseMachine, LeaseState, StoredHeartbeat
from kubebus.coordination.peers import Peers
from kubebus.coordination.shards import ShardOwnership
from kubebus_schemas.wire.presence import Heartbeat, ReplicaPhase

BOTH, FIRST, NONE = frozenset({0, 1}), frozenset({0}), frozenset()


def new_lease(lease_seconds=10):
    names = (f"replica-{number}" for number in itertools.count(1))
    return LeaseMachine(lambda: next(names), lease_seconds, drain_seconds=5)


def acquire(lease, now):
    """Stores a heartbeat, and takes shard 0 of two."""
    lease.heartbeat_stored(1, sent_at=now, now=now)
    lease.shards.apply_table([lease.replica, "other"], 1, FIRST, now)
    return lease


def test_a_lease_is_held_from_its_first_heartbeat_until_90_percent_after_that_was_sent():
    lease = new_lease()
    assert lease.state(100) is LeaseState.JOINING
    lease.heartbeat_stored(1, sent_at=100, now=104)
    assert lease.state(108.9) is LeaseState.HELD
    assert lease.state(109) is LeaseState.EXPIRED


def test_a_write_needs_both_the_shard_and_a_lease_that_is_held():
    lease = acquire(new_lease(), now=100)
    assert lease.may_write(0, "replica-1", now=101)
    assert not lease.may_write(1, "replica-1", now=101)
    assert not lease.may_write(0, "replica-1", now=109)


def test_a_late_heartbeat_that_is_stored_keeps_the_shards():
    lease = acquire(new_lease(), now=100)
    lease.heartbeat_stored(2, sent_at=500, now=500)
    assert lease.may_write(0, "replica-1", now=501)


def test_an_expiry_between_two_snapshots_shows_but_a_routine_renewal_does_not():
    lease = acquire(new_lease(), now=100)
    before = lease.snapshot(100)
    lease.heartbeat_stored(2, sent_at=101, now=101)
    assert lease.snapshot(101) == before
    assert lease.snapshot(110) != before
    lease.heartbeat_stored(3, sent_at=109, now=111)
    assert lease.snapshot(111).held
    assert lease.snapshot(111) != before


def test_a_lost_acknowledgement_keeps_the_shards_but_does_not_extend_the_lease():
    lease = acquire(new_lease(), now=100)
    lease.heartbeat_rejected(StoredHeartbeat(7, ReplicaPhase.RUNNING), now=101)
    assert (lease.replica, lease.sequence, lease.shards.owned) == ("replica-1", 7, FIRST)
    assert (lease.state(108), lease.state(109)) == (LeaseState.HELD, LeaseState.EXPIRED)


@pytest.mark.parametrize(
    "stored", [StoredHeartbeat(7, ReplicaPhase.GONE), None], ids=["evicted", "wiped"]
)
def test_after_an_eviction_old_work_cannot_write_even_if_the_shard_comes_back(stored):
    lease = acquire(new_lease(), now=100)
    lease.heartbeat_rejected(stored, now=101)
    assert lease.state(101) is LeaseState.EVICTED
    assert not lease.may_write(0, "replica-1", now=101)
    lease.rejoin(bus_time=0)
    assert (lease.state(101), lease.shards.owned) == (LeaseState.JOINING, NONE)
    acquire(lease, now=102)
    assert lease.may_write(0, "replica-2", now=103)
    assert not lease.may_write(0, "replica-1", now=103)


def test_junk_in_place_of_a_heartbeat_costs_the_shards_only_if_it_may_hide_an_eviction():
    lease = acquire(new_lease(), now=100)
    lease.heartbeat_rejected(StoredHeartbeat(7, None), now=108)
    assert (lease.state(108), lease.sequence) == (LeaseState.HELD, 7)
    lease.heartbeat_rejected(StoredHeartbeat(8, None), now=109)
    assert lease.state(109) is LeaseState.EVICTED


def test_a_replica_that_was_short_of_cpu_asks_for_a_longer_lease_but_writes_no_longer():
    lease = new_lease(3)
    lease.renewal_took(1.4, cpu_seconds=1.4, now=100)
    lease.renewal_took(8, cpu_seconds=0.01, now=100)  # paused
    assert lease.announced_seconds(100, 60) == 3
    lease.renewal_took(8, cpu_seconds=1, now=100)
    lease.renewal_took(2, cpu_seconds=1, now=100)
    assert [lease.announced_seconds(101, limit) for limit in (60, 10, -1)] == [16, 10, 3]
    assert acquire(lease, now=101).state(103.8) is LeaseState.EXPIRED
    assert lease.announced_seconds(220, 60) == 3


@given(
    lease_seconds=st.floats(1, 30),
    delivery_seconds=st.floats(0, 5),
    gaps=st.lists(st.floats(0.05, 5), min_size=1, max_size=20),
    peer_clock_rate=st.floats(0.9, 1.1),
)
def test_a_lease_expires_before_a_peer_may_evict_it_even_if_their_clocks_drift(
    lease_seconds, delivery_seconds, gaps, peer_clock_rate
):
    lease, now = new_lease(lease_seconds), delivery_seconds
    peers = Peers(lambda: now * peer_clock_rate)
    peers.observer = "peer"
    peers.caught_up(0)

    def receive(replica):
        heartbeat = Heartbeat("service", replica, ReplicaPhase.RUNNING, lease_seconds)
        peers.put(
            f"kubebus.presence.hub.service.replica.{replica}", 1, msgspec.json.encode(heartbeat)
        )

    lease.heartbeat_stored(1, sent_at=0, now=now)
    receive(lease.replica)
    for gap in itertools.islice(itertools.cycle(gaps), 1000):
        now += gap
        receive("peer")
        if peers.silent():
            break
    assert peers.silent()
    assert lease.state(now) is LeaseState.EXPIRED


def test_without_a_table_a_replica_waits_one_lease_after_each_time_that_it_joins():
    lease = new_lease()
    assert lease.shards.may_claim(table_exists=True, bus_time=0)
    assert not lease.shards.may_claim(table_exists=False, bus_time=10)
    assert lease.shards.may_claim(table_exists=False, bus_time=10.1)
    lease.shards.skip_claim_delay()
    assert lease.shards.may_claim(table_exists=False, bus_time=0)
    lease.rejoin(bus_time=50)
    assert not lease.shards.may_claim(table_exists=False, bus_time=60)
    assert lease.shards.may_claim(table_exists=False, bus_time=60.1)


@pytest.fixture
def shards():
    return ShardOwnership("me", claim_after=0, drain_seconds=5)


def rebalance(shards, owners, sequence, assigned, now=0, busy=()):
    shards.apply_table(owners, sequence, assigned, now)
    return shards.next_table(lambda shard: shard in busy, now)


def test_a_shard_is_owned_only_once_the_table_that_claims_it_is_stored(shards):
    assert rebalance(shards, ["", "other"], 1, FIRST) == ("me", "other")
    assert shards.owned == NONE
    assert rebalance(shards, ["me", "other"], 2, FIRST) is None
    assert shards.owned == shards.active == FIRST


def test_a_busy_shard_starts_no_new_work_and_is_released_once_it_is_idle(shards):
    assert rebalance(shards, ["me", "me"], 1, FIRST, busy=[1]) is None
    assert (shards.owned, shards.active) == (BOTH, FIRST)
    assert rebalance(shards, ["me", "me"], 1, FIRST) == ("me", "")
    assert shards.owned == FIRST


def test_a_shard_that_stays_busy_is_released_after_the_drain_time(shards):
    tables = [rebalance(shards, ["me"], 1, NONE, now, busy=[0]) for now in (100, 103, 105, 105.1)]
    assert tables == [None, None, None, ("",)]


def test_a_release_that_got_no_answer_is_repeated_and_never_taken_back(shards):
    assert rebalance(shards, ["me", "me"], 1, FIRST) == ("me", "")
    shards.apply_table(["me", "me"], 1, BOTH, now=1)
    assert shards.owned == shards.active == FIRST
    assert shards.next_table(lambda shard: True, now=1) == ("me", "")


def test_a_release_that_lost_the_compare_and_set_is_forgotten(shards):
    assert rebalance(shards, ["me", "me", ""], 1, FIRST) == ("me", "", "")
    assert rebalance(shards, ["me", "me", "other"], 2, BOTH) is None
    assert shards.owned == shards.active == BOTH
