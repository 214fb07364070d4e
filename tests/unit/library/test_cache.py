"""A cache over time: reading our own writes, expiring tombstones, and sharing list requests."""

import asyncio
import contextlib
import time

import msgspec
import pytest

from kubebus.bus.connection import Bus
from kubebus.cache.informer import Informer
from kubebus.cache.lists import SharedLists
from kubebus.cache.typed import Cache, ViewIncomplete
from kubebus.runtime.settings import Settings
from kubebus.runtime.tasks import alongside
from kubebus_bridge.mirror.index import MirrorIndex
from kubebus_schemas.core.objects import Key
from kubebus_schemas.kinds import Pod
from kubebus_schemas.wire.subjects import Subjects
from kubebus_schemas.wire.views import Marker, Route, View, shard_of
from tests.unit.library.virtual_clock import on_virtual_clock

KEY = Key("ns", "pod")
VIEW = View(Pod.api, Route("name"))
STREAM = Subjects("hub").mirror(VIEW.name)


def pod(version):
    return {"metadata": KEY._asdict() | {"uid": "uid", "resourceVersion": str(version)}}


class MirroredPod:
    """A synced cache with no connection. The test hands it the messages that the bridge makes."""

    def __init__(self):
        informer = Informer(Bus(Settings(), "unconnected"), VIEW)
        informer.set_shards([shard_of(KEY)])
        self.cache, self.index = Cache(Pod, informer, None), MirrorIndex(VIEW)
        (self.consumer,) = informer.consumers
        self.consumer.put(STREAM.subject("marker"), 1, msgspec.json.encode(Marker(1, "complete")))
        self.consumer.caught_up(0)
        self.changes = []
        informer.on_change.append(self.changes.append)

    def deliver(self, version, deleted=False):
        index = self.index
        messages = index.delete(KEY, version, 1) if deleted else index.upsert(pod(version), 1)
        for shard, entry in messages:
            self.consumer.put(STREAM.subject(shard, *KEY), 2, msgspec.json.encode(entry))

    async def version(self):
        found = await self.cache.get(KEY, KEY)
        return found and int(found.metadata.resource_version)


@contextlib.asynccontextmanager
async def mirrored_pod():
    mirrored = MirroredPod()
    async with alongside(mirrored.consumer.expire_tombstones()):
        yield mirrored


@on_virtual_clock
async def test_our_own_write_is_read_until_the_mirror_passes_it_however_long_that_takes():
    async with mirrored_pod() as mirrored:
        mirrored.cache.observe(pod(5))
        await asyncio.sleep(3600)
        assert await mirrored.version() == 5
        mirrored.deliver(4)
        assert await mirrored.version() == 5
        mirrored.deliver(6)
        assert await mirrored.version() == 6


@on_virtual_clock
async def test_our_own_delete_hides_the_object_however_long_the_mirror_lags():
    async with mirrored_pod() as mirrored:
        mirrored.deliver(4)
        mirrored.cache.observe_deleted(KEY, "uid", 4)
        await asyncio.sleep(3600)
        mirrored.deliver(5)
        assert await mirrored.version() is None


@pytest.mark.parametrize("seen_by_the_mirror", [True, False])
@on_virtual_clock
async def test_a_tombstone_blocks_late_responses_for_a_minute_and_is_then_freed(seen_by_the_mirror):
    async with mirrored_pod() as mirrored:
        await asyncio.sleep(59)
        if seen_by_the_mirror:
            mirrored.deliver(4)
            mirrored.deliver(5, deleted=True)
        else:
            mirrored.cache.observe(pod(4))
            mirrored.cache.observe_deleted(KEY, "uid", 4)
        await asyncio.sleep(59)
        mirrored.cache.observe(pod(4))
        assert await mirrored.version() is None
        await asyncio.sleep(62)
        mirrored.cache.observe(pod(4))
        assert await mirrored.version() == 4


async def test_a_watch_event_notifies_the_listeners_only_while_the_shard_has_synced():
    mirrored = MirroredPod()
    mirrored.deliver(1)
    mirrored.deliver(2)
    mirrored.consumer.interrupted()
    mirrored.deliver(3)
    assert [(each.key, each.appeared) for each in mirrored.changes] == [(KEY, True), (KEY, False)]
    with pytest.raises(ViewIncomplete):
        await mirrored.version()


@on_virtual_clock
async def test_a_list_is_shared_only_with_parents_that_needed_it_before_it_started():
    lists, started = SharedLists(), []

    async def run_list():
        started.append(time.monotonic())
        await asyncio.sleep(10)
        return {}

    await asyncio.sleep(5)
    await asyncio.gather(*(lists.started_after(since, "ns", run_list) for since in (1, 2, 3)))
    assert started == [5]
    await lists.started_after(6, "ns", run_list)
    assert started == [5, 15]
