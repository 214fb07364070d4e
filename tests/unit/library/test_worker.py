"""When a controller's objects are reconciled: priorities, backoff, restart loops and slow work."""

import asyncio
import contextlib
import itertools
import logging
import time
from types import SimpleNamespace

import msgspec
import pytest

import kubebus as kb
from kubebus.bus.connection import Bus
from kubebus.cache.informer import Informer
from kubebus.cache.shard_consumer import Change
from kubebus.cache.store import CachedObject
from kubebus.cache.typed import Cache, ViewIncomplete
from kubebus.cli.describe import progress_rows
from kubebus.controller.daemons import Daemons
from kubebus.controller.reconciliation import Result
from kubebus.controller.sources import Sources
from kubebus.controller.worker import Worker
from kubebus.runtime.clock import now
from kubebus.runtime.settings import Settings
from kubebus.runtime.tasks import alongside
from kubebus.telemetry import metrics
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.core.objects import Key
from kubebus_schemas.kinds import Pod
from kubebus_schemas.wire.views import SHARDS, shard_of
from tests.unit.library.virtual_clock import on_virtual_clock

A = Key("ns", "a")
ALL_SHARDS = frozenset(range(SHARDS))


class Harness:
    """A real worker, whose reconciles the test scripts and whose cache the test fills."""

    def __init__(self, reconcile, concurrency):
        self.runs, self._reconcile, self._versions = [], reconcile, itertools.count(1)
        self.controller = kb.Controller(CollaSet, owns=[Pod])
        self.host = SimpleNamespace(settings=Settings(concurrency=concurrency))
        bus, self.reporter = Bus(self.host.settings, "unconnected"), None
        self.primary = Informer(bus, self.controller.view)
        self.pods = Informer(bus, self.controller.owns[Pod])
        self.primary.set_shards(ALL_SHARDS)
        owns = {Pod: Cache(Pod, self.pods, None)}
        self.sources = Sources(Cache(CollaSet, self.primary, None), owns, {}, {}, None, [])
        self.lease = SimpleNamespace(owned=ALL_SHARDS, active=ALL_SHARDS, valid=True)
        self.lease.guard, self.lease.holds = lambda shard: None, lambda shard: self.lease.valid
        self.lease.retainer = lambda resource, key: ""
        self.daemons = Daemons(self.host, "service", subscribes=False)
        self.worker = Worker(self, self.lease)

    async def run(self, key, state, guard, depend_on):
        self.runs.append((key, time.monotonic()))
        return await self._reconcile(key, state) or Result()

    def store(self, key, observed=None, **metadata):
        document = {"metadata": {"generation": 1} | metadata}
        document["status"] = {"observedGeneration": observed}
        cached = CachedObject("uid", next(self._versions), (key,), msgspec.json.encode(document))
        self.primary.stores[shard_of(key)].put_mirrored(key, cached)

    def change(self, key, appeared=False, **metadata):
        self.store(key, **metadata)
        for listener in self.primary.on_change:
            listener(Change(key, {key}, appeared))

    def child_changed(self, key):
        for listener in self.pods.on_change:
            listener(Change(Key(key.namespace, "pod"), {key}))

    def sync(self):
        for listener in (*self.primary.on_synced, *self.pods.on_synced):
            listener(ALL_SHARDS)

    def set_lease(self, valid):
        self.lease.valid = valid
        self.worker.lease_changed()

    def times(self, key):
        return [at for each, at in self.runs if each == key]

    def described(self, key):
        return dict(progress_rows(self.worker.progress(key)))


@contextlib.asynccontextmanager
async def working(reconcile, concurrency=16):
    harness = Harness(reconcile, concurrency)
    async with alongside(harness.worker.run()):
        yield harness


def gauge(read):
    return {tuple(each.attributes.values())[1:]: each.value for each in read(None)}


def warnings(caplog):
    return [each.getMessage() for each in caplog.records if each.levelno == logging.WARNING]


async def takes_a_second(key, state):
    await asyncio.sleep(1)


async def fails(key, state):
    return Result(kb.Failed("Refused", "over quota"))


@pytest.mark.parametrize("namespaces", [1, 100])
@on_virtual_clock
async def test_at_a_cold_start_objects_finish_one_after_another(namespaces):
    finished = []

    async def reconcile(key, state):
        await asyncio.sleep(0.125)
        if not state.verified:
            state.verified = True
            raise kb.Outdated
        finished.append(len({each for each, _ in harness.runs}))

    async with working(reconcile) as harness:
        for number in range(1000):
            harness.store(Key(f"ns-{number % namespaces}", str(number)))
        harness.sync()
        await asyncio.sleep(100)
    assert len(finished) == 1000
    assert max(begun - done for done, begun in enumerate(finished)) <= 100


@pytest.mark.parametrize(
    "edit", [{"generation": 2}, {"deletionTimestamp": "now"}, {"appeared": True}], ids=str
)
@on_virtual_clock
async def test_an_edit_goes_ahead_of_the_sweep_and_of_other_changes(edit):
    async with working(takes_a_second, concurrency=1) as harness:
        keys = [Key("ns", str(number)) for number in range(100)]
        for key in keys:
            harness.store(key, observed=1)
        harness.sync()
        await asyncio.sleep(0.5)
        *others, edited = (key for key in keys if not harness.times(key))
        for key in others[:50]:
            harness.change(key, observed=1)
        harness.change(edited, **edit)
        await asyncio.sleep(1)
        assert harness.times(edited) == [1]


@on_virtual_clock
async def test_a_sweep_starts_with_what_was_edited_or_created_during_the_handover():
    async with working(takes_a_second, concurrency=1) as harness:
        for number in range(100):
            harness.store(Key("ns", str(number)), observed=1)
        harness.store(Key("ns", "new"))
        harness.store(Key("ns", "edited"), observed=1, generation=2)
        harness.sync()
        await asyncio.sleep(1.5)
    assert [key.name for key, _ in harness.runs] == ["edited", "new"]


@on_virtual_clock
async def test_jobs_that_work_in_steps_neither_starve_a_sweep_nor_wait_for_it():
    async def reconcile(key, state):
        await asyncio.sleep(1)
        return Result(requeue_at=now() if key == A else None)

    async with working(reconcile, concurrency=1) as harness:
        for number in range(1000):
            harness.store(Key("ns", str(number)))
        harness.sync()
        harness.change(A, appeared=True)
        await asyncio.sleep(100.5)
    assert (len(harness.times(A)), len(harness.runs)) == (81, 101)


@on_virtual_clock
async def test_a_step_that_failed_waits_for_its_retry():
    async def reconcile(key, state):
        await asyncio.sleep(0.01)
        return Result(kb.Failed("Refused", "over quota"), now())

    async with working(reconcile) as harness:
        harness.change(A, appeared=True)
        await asyncio.sleep(60)
    assert len(harness.runs) <= 11


@on_virtual_clock
async def test_failures_that_events_cause_neither_lengthen_the_backoff_nor_put_off_the_retry():
    async with working(fails) as harness:
        harness.change(A, appeared=True)
        for _ in range(50):
            await asyncio.sleep(0.02)
            harness.child_changed(A)
        await asyncio.sleep(0.001)
        assert len(harness.runs) > 50
        assert harness.worker.queue.due_in(A) < 1
        await asyncio.sleep(300)
    *_, before, last = harness.times(A)
    assert 24 <= last - before <= 30


@on_virtual_clock
async def test_an_edit_resets_the_backoff_and_a_resync_does_not():
    async with working(fails) as harness:
        harness.change(A, appeared=True)
        await asyncio.sleep(300)
        failures = harness.worker.progress(A).failures
        harness.sync()
        await asyncio.sleep(0.01)
        assert harness.worker.progress(A).failures >= failures > 10
        harness.change(A, generation=2)
        await asyncio.sleep(0.01)
        assert harness.worker.queue.due_in(A) < 0.1


@on_virtual_clock
async def test_after_an_outage_each_object_is_retried_once_and_not_all_together():
    async def reconcile(key, state):
        return await fails(key, state) if time.monotonic() < 300 else None

    async with working(reconcile) as harness:
        for number in range(100):
            harness.change(Key("ns", str(number)), appeared=True)
        await asyncio.sleep(400)
    seconds = [int(at) for _, at in harness.runs if at >= 300]
    assert len(seconds) == 100
    assert max(seconds) < 330
    assert max(map(seconds.count, seconds)) < 30


@on_virtual_clock
async def test_a_restart_loop_backs_off_and_shows_its_cause_until_it_ends(caplog):
    async def reconcile(key, state):
        if time.monotonic() < 100:
            raise kb.Outdated("Pod ns/p changed")

    async with working(reconcile) as harness:
        harness.change(A, appeared=True)
        await asyncio.sleep(99)
        assert len(harness.runs) < 26
        restarts = f"{len(harness.runs)} in a row, last because Pod ns/p changed"
        assert harness.described(A)["Restarts"] == restarts
        assert gauge(metrics._restart_loops) == {(): 1}
        await asyncio.sleep(12)
        assert "Restarts" not in harness.described(A)
        assert gauge(metrics._restart_loops) == {(): 0}
    assert warnings(caplog) == [
        "CollaSet ns/a: its reconcile has started over 10 times in a row, "
        "last because Pod ns/p changed"
    ]


@on_virtual_clock
async def test_a_restart_loop_that_causes_its_own_events_is_slowed_and_says_where_it_is():
    async def reconcile(key, state):
        await asyncio.sleep(0.01)
        harness.child_changed(key)
        raise kb.Outdated

    async with working(reconcile) as harness:
        harness.change(A, appeared=True)
        await asyncio.sleep(100)
        assert f"raised in {__name__}.reconcile, line " in harness.described(A)["Restarts"]
    assert len(harness.runs) < 215


@pytest.mark.parametrize("cause", ["lease expired", "had not synced: no pods"])
@on_virtual_clock
async def test_a_reconcile_that_always_loses_its_lease_or_its_cache_is_a_loop_too(cause, caplog):
    async def reconcile(key, state):
        if "synced" in cause:
            raise ViewIncomplete("no pods")
        await asyncio.sleep(4)

    async with working(reconcile) as harness:
        harness.change(A, appeared=True)
        for _ in range(100):
            await asyncio.sleep(0.5)
            harness.set_lease(False)
            await asyncio.sleep(0.5)
            harness.set_lease(True)
            harness.sync()
        assert cause in harness.described(A)["Restarts"]
    assert len(harness.runs) < 30
    (line,) = warnings(caplog)
    assert cause in line


@on_virtual_clock
async def test_events_during_one_long_list_delay_nothing_once_it_ends(caplog):
    async def reconcile(key, state):
        if not synced:
            raise ViewIncomplete("no pods")

    async with working(reconcile) as harness:
        synced = False
        for _ in range(30):
            harness.child_changed(A)
            await asyncio.sleep(1)
        synced, synced_at = True, time.monotonic()
        harness.sync()
        await asyncio.sleep(0.01)
        assert harness.times(A)[-1] == synced_at
    assert not warnings(caplog)


@on_virtual_clock
async def test_a_namespace_that_hangs_shows_in_one_log_line_a_metric_and_describe(caplog):
    async def reconcile(key, state):
        if time.monotonic() < 100:
            await asyncio.sleep(10)
            return await fails(key, state)
        return None

    async with working(reconcile, concurrency=1) as harness:
        for key in (A, Key("ns", "b")):
            harness.change(key, appeared=True)
        await asyncio.sleep(8)
        assert harness.described(A)["Running"] == "for 8s"
        assert harness.described(Key("ns", "b"))["Queued"] == "for 8s"
        assert gauge(metrics._slow_namespaces) == {("",): 0, ("ns",): 8}
        await asyncio.sleep(100)
        assert gauge(metrics._slow_namespaces) == {("",): 0, ("ns",): 10}
        await asyncio.sleep(100)
        assert gauge(metrics._slow_namespaces) == {("",): 0}
    (line,) = (each for each in warnings(caplog) if "Refused" not in each)
    assert line.startswith("CollaSet ns/a: its reconcile has run for over 5 s")
