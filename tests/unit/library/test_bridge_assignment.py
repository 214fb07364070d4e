"""Which bridge gets which resources, also beside a release that has one active bridge."""

import random

import msgspec
import pytest

from kubebus_bridge.assignment import PODS_SHARD, assign_resources, resource_shard
from kubebus_schemas.wire.presence import BRIDGE, Heartbeat, ReplicaPhase, ShardTable
from kubebus_schemas.wire.views import SHARDS

FREE = [""] * SHARDS


def replicas(names, phase=ReplicaPhase.RUNNING):
    """Those whose name ends in `old` are of a release with one shard."""
    return [Heartbeat(BRIDGE, n, phase, shards=0 if n.endswith("old") else SHARDS) for n in names]


def settled(owners, names, chance=random):
    """Lets the replicas change the table one at a time, in any order, until none wants to."""
    owners = [owner if owner in names else "" for owner in owners]
    for _ in range(20):
        before = list(owners)
        for name in chance.sample(names, len(names)):
            wanted = assign_resources(owners, replicas(names)).get(name, set())
            assert all(owners[shard] in ("", name) for shard in wanted)
            owners = [
                name if shard in wanted else "" if owner == name else owner
                for shard, owner in enumerate(owners)
            ]
        if owners == before:
            return owners
    raise AssertionError("the shards keep moving")


def test_no_other_resource_is_in_the_shard_of_the_pods():
    assert resource_shard("pods") == PODS_SHARD
    assert {resource_shard(f"kind{number}s") for number in range(500)} == set(range(PODS_SHARD))


@pytest.mark.parametrize("seed", range(20))
def test_as_replicas_come_and_go_the_pods_have_one_alone_and_move_only_when_it_goes(seed):
    chance, owners = random.Random(seed), FREE
    for _ in range(10):
        names, keeper = chance.sample("abcde", chance.randint(1, 5)), owners[PODS_SHARD]
        owners = settled(owners, names, chance)
        assert "" not in owners
        assert owners[PODS_SHARD] == keeper or keeper not in names
        if len(names) > 1:
            assert owners.count(owners[PODS_SHARD]) == 1
            shares = [owners.count(name) for name in names if name != owners[PODS_SHARD]]
            assert max(shares) - min(shares) <= 1


@pytest.mark.parametrize("phase", [ReplicaPhase.RUNNING, ReplicaPhase.LEAVING])
def test_nothing_is_taken_while_an_earlier_release_leads(phase):
    heartbeats = [*replicas(["z-old"], phase), *replicas("ab")]
    targets = assign_resources(["z-old", *FREE[1:]], heartbeats)
    assert not targets.get("a")
    assert not targets.get("b")


def test_beside_an_earlier_release_the_first_name_gets_everything_as_that_release_expects():
    assert assign_resources(FREE, replicas(["b", "a", "c-old"])) == {"a": set(range(SHARDS))}
    assert assign_resources(FREE, replicas(["b", "a-old"])).keys() == {"a-old"}


def test_an_earlier_release_reads_only_the_first_shard_of_the_bridges_table():
    table = ShardTable.of(BRIDGE, ("a", *["b"] * 15))
    assert msgspec.to_builtins(table)["replicas"] == ("a",)
    assert len(table.owners) == len(ShardTable.of("other", table.owners).replicas) == SHARDS
