"""What the bridge writes to a mirror, and when an informer that reads it has synced."""

import msgspec

from kubebus.bus.connection import Bus
from kubebus.cache.informer import Informer
from kubebus.cache.typed import Cache
from kubebus.runtime.settings import Settings
from kubebus_bridge.mirror.index import MirrorIndex
from kubebus_schemas.collaset import CollaSet, ResourceContext
from kubebus_schemas.core.objects import Key
from kubebus_schemas.kinds import Pod
from kubebus_schemas.wire.subjects import Subjects
from kubebus_schemas.wire.views import Entry, Marker, Route, View, shard_of


def key_in(shard):
    return next(key for n in range(999) if shard_of(key := Key("ns", f"child-{n}")) == shard)


def test_an_object_that_changes_parents_leaves_a_tombstone_in_the_old_shard():
    index = MirrorIndex(View(ResourceContext.api, Route("field", path=("owners",))))
    a, b = Key("ns", "a"), Key("ns", "b")
    assert shard_of(a) != shard_of(b)

    def changed(version, *owners):
        metadata = {"namespace": "ns", "name": "x", "uid": "u", "resourceVersion": str(version)}
        messages = index.upsert({"metadata": metadata, "owners": list(owners)}, 1)
        return [(shard, entry.parents) for shard, entry in messages]

    assert changed(1, "a") == [(shard_of(a), (a,))]
    assert changed(1, "a") == []
    assert changed(2, "b") == [(shard_of(a), ()), (shard_of(b), (b,))]
    assert index.has_newer(Key("ns", "x"), 1)
    assert (index.entries, index.subjects) == (1, 2)


def test_a_shard_syncs_only_when_both_the_bridges_list_and_the_replay_are_complete():
    """I2"""
    view = View(CollaSet.api, Route("name"))
    informer, stream = (
        Informer(Bus(Settings(), "unconnected"), view),
        Subjects("hub").mirror(view.name),
    )
    informer.set_shards([3])
    (consumer,) = informer.consumers

    key = key_in(3)

    def synced_after(subject, message):
        consumer.put(stream.subject(subject), 10, msgspec.json.encode(message))
        return informer.has_synced(3)

    assert not synced_after("marker", Marker(1, "complete", listed_through=5))
    consumer.caught_up(6)
    assert informer.has_synced(3)
    # A relist, whose opening marker was overwritten before this informer came to it.
    assert not synced_after(f"3.ns.{key.name}", Entry(key, "uid", 9, epoch=7))
    assert not synced_after("marker", Marker(7, "complete", listed_through=8))
    consumer.caught_up(9)
    assert informer.has_synced(3)
    assert not synced_after("marker", Marker(7, "failed"))
    assert synced_after("marker", Marker(7, "absent", listed_through=8))
    consumer.interrupted()
    assert not informer.has_synced(3)


def test_a_shard_syncs_only_through_its_own_consumer(monkeypatch):
    monkeypatch.setattr("kubebus.cache.informer._LARGE_CACHE", 0)
    view = View(Pod.api, Route("name"))
    informer, stream = (
        Informer(Bus(Settings(), "unconnected"), view),
        Subjects("hub").mirror(view.name),
    )

    def replay(consumer, shard):
        key = key_in(shard)
        entry = Entry(key, "uid", 1, 1, (key,), msgspec.Raw(b"null"), partial=True)
        consumer.put(stream.subject(shard, *key), 2, msgspec.json.encode(entry))
        consumer.put(stream.subject("marker"), 3, msgspec.json.encode(Marker(1, "complete")))
        consumer.caught_up(3)

    def synced():
        return [shard for shard in range(16) if informer.has_synced(shard)]

    informer.set_shards([1])
    replay(informer.consumers[0], 1)
    informer.set_shards([1, 2])
    old, new = informer.consumers
    assert (synced(), bool(informer.unsynced_reason())) == ([1], True)
    replay(new, 2)
    assert (synced(), informer.unsynced_reason()) == ([1, 2], "")
    old.interrupted()
    assert synced() == [2]
    informer.set_shards([2, 3])
    assert (synced(), [list(each.stores) for each in informer.consumers]) == ([2], [[3], [2]])


async def test_a_large_cache_is_compressed_and_keeps_only_recent_children_decoded(monkeypatch):
    monkeypatch.setattr("kubebus.cache.informer._LARGE_CACHE", 3)
    monkeypatch.setattr("kubebus.cache.typed._MOST_DECODED", 4)
    view = View(Pod.api, Route("label", CollaSet.api, labels=("set",)))
    informer, index = Informer(Bus(Settings(), "unconnected"), view), MirrorIndex(view)
    cache, stream = Cache(Pod, informer, None), Subjects("hub").mirror(view.name)
    informer.set_shards(range(16))
    (consumer,) = informer.consumers
    consumer.put(stream.subject("marker"), 1, msgspec.json.encode(Marker(1, "complete")))
    consumer.caught_up(0)
    names = [f"{parent}{number}" for parent in "abc" for number in (1, 2)]
    for name in names:
        metadata = {"namespace": "ns", "name": name, "uid": name, "resourceVersion": "1"}
        ((shard, entry),) = index.upsert({"metadata": metadata | {"labels": {"set": name[0]}}}, 1)
        consumer.put(stream.subject(shard, "ns", name), 2, msgspec.json.encode(entry))

    for parent in "abcbca":
        children = await cache.children(Key("ns", parent))
        assert [pod.name for pod in children] == [f"{parent}1", f"{parent}2"]
    cached = [cache.find(Key("ns", name))[0] for name in names]
    assert [each.decoded.name for each in cached if each.decoded] == ["a1", "a2", "c1", "c2"]
    assert [each.compressed for each in cached] == [False] * 4 + [True] * 2
    assert (await cache.document(Key("ns", "c"), Key("ns", "c2")))["metadata"]["uid"] == "c2"
