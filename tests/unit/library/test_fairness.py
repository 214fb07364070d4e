"""How namespaces and priorities share the workers, the API rate and the Event recorder."""

import asyncio
import contextlib
import time
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubebus.cache.lists import SharedLists
from kubebus.host.events import Recorder
from kubebus.kube.client import resource_path
from kubebus.kube.rate_limit import RateLimiter
from kubebus.kube.transport import Request
from kubebus.runtime.fairness import FairQueue, FairSemaphore, Priority
from kubebus.runtime.queue import WorkQueue
from kubebus.runtime.tasks import alongside
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.core.objects import Key, ObjectMeta
from kubebus_schemas.kinds import Namespace, Pod
from tests.unit.library.virtual_clock import on_virtual_clock


@contextlib.asynccontextmanager
async def running(concurrency=16):
    """Work hangs for 10 s and is retried, except in namespaces whose names start with `quick`."""
    queue, started = WorkQueue(lambda key: key.namespace), {}

    async def work(key):
        started.setdefault(key, time.monotonic())
        await asyncio.sleep(0.125 if key.namespace.startswith("quick") else 10)
        if not key.namespace.startswith("quick"):
            queue.add(key)

    async with alongside(queue.run(work, concurrency)):
        yield queue, started


def add(queue, namespace, count, priority=Priority.CHANGE):
    for number in range(count):
        queue.add(Key(namespace, str(number)), priority)


@pytest.mark.parametrize("hanging", [1, 5, 15])
@on_virtual_clock
async def test_namespaces_that_hang_never_delay_another(hanging):
    async with running() as (queue, started):
        for number in range(hanging):  # one by one, so that the first takes all that it can
            add(queue, f"hanging-{number}", 40, Priority.EDIT)
            await asyncio.sleep(0.25)
        for number in range(100):
            key, added = Key("quick", str(number)), time.monotonic()
            queue.add(key, Priority.BACKGROUND)
            await asyncio.sleep(0.5)
            assert started[key] == added


@pytest.mark.parametrize("namespace", ["alone", ""])
@on_virtual_clock
async def test_a_namespace_that_is_alone_gets_exactly_the_concurrency(namespace):
    async with running() as (queue, _):
        add(queue, namespace, 40)
        await asyncio.sleep(1)
        assert len(queue.running) == 16


@on_virtual_clock
async def test_a_namespace_gets_a_quarter_at_once_while_another_holds_every_worker():
    async with running() as (queue, _):
        add(queue, "hanging", 40)
        await asyncio.sleep(1)
        add(queue, "quick", 100)
        await asyncio.sleep(0.01)
        assert Counter(key.namespace for key in queue.running) == {"hanging": 16, "quick": 4}


@on_virtual_clock
async def test_a_busy_namespace_gets_half_the_workers_from_one_that_hangs():
    async with running() as (queue, _):
        add(queue, "hanging", 40)
        await asyncio.sleep(1)
        add(queue, "quick", 10_000)
        await asyncio.sleep(20.01)
        assert Counter(key.namespace for key in queue.running) == {"hanging": 8, "quick": 8}


@pytest.mark.parametrize("namespaces", [1, 500])
@on_virtual_clock
async def test_an_edit_goes_ahead_of_a_sweep(namespaces):
    async with running(concurrency=1) as (queue, started):
        for number in range(namespaces):
            add(queue, f"quick-{number}", 1000 // namespaces, Priority.BACKGROUND)
        await asyncio.sleep(1.0625)
        edited = Key(f"quick-{namespaces - 1}", str(1000 // namespaces - 1))
        queue.add(edited, Priority.EDIT)
        await asyncio.sleep(1)
        assert started[edited] == 1.125


@pytest.mark.parametrize("namespace_of", [lambda item: "one", str], ids=["one", "many"])
def test_every_priority_has_a_turn_in_each_round(namespace_of):
    queue, served = FairQueue(), Counter()
    for item in [(priority, number) for priority in Priority for number in range(100)]:
        queue.put(item, namespace_of(item), item[0])
    for _ in range(50):
        (priority, _), namespace = queue.start(1)
        served[priority] += 1
        queue.finish(namespace)
    assert [served[each] for each in sorted(Priority)] == [2, 8, 8, 32]


_ITEMS = st.tuples(st.sampled_from("abcdef"), st.integers(0, 5))


@given(
    st.integers(1, 8),
    st.lists(st.tuples(st.sampled_from([*Priority, "remove", "finish"]), _ITEMS), max_size=80),
)
def test_the_bounds_hold_and_no_item_or_free_place_is_lost(limit, steps):
    queue, waiting, active = FairQueue(), set(), []
    for step, item in steps:
        if step == "remove":
            queue.remove(item, item[0])
            waiting.discard(item)
        elif step != "finish":
            queue.put(item, item[0], step)
            waiting.add(item)
        elif active:
            queue.finish(active.pop(item[1] % len(active)))
        while started := queue.start(limit):
            waiting.remove(started[0])
            active.append(started[1])
        most = 2 * limit + limit // 4 - 1
        assert len(active) <= most
        assert max(Counter(active).values(), default=0) <= limit
        assert not waiting or len(active) >= limit
        assert len(active) == most or {each[0] for each in waiting} <= set(active)


@on_virtual_clock
async def test_a_cancelled_holder_or_waiter_frees_its_place_in_a_semaphore():
    semaphore = FairSemaphore(1)

    async def hold(seconds):
        async with semaphore.held_for("ns"):
            await asyncio.sleep(seconds)

    tasks = [asyncio.create_task(hold(100)) for _ in range(3)]
    await asyncio.sleep(1)
    for index in (2, 0, 1):  # the last is admitted and cancelled at once
        tasks[index].cancel()
    await hold(1)
    assert time.monotonic() == 2


@on_virtual_clock
async def test_namespaces_take_turns_at_the_api_rate():
    limiter = RateLimiter(8)
    flood = asyncio.gather(*(limiter.wait("busy") for _ in range(807)))
    await asyncio.sleep(1.0625)
    await limiter.wait("other")
    assert time.monotonic() == 1.25
    await flood
    assert time.monotonic() == 100


@pytest.mark.parametrize(
    ("api", "segments", "namespace"),
    [(Pod.api, (), "ns"), (CollaSet.api, ("a", "status"), "ns"), (Namespace.api, ("a",), "")],
)
def test_a_request_counts_for_the_namespace_in_its_path(api, segments, namespace):
    assert Request("GET", resource_path(api, "ns", *segments)).namespace == namespace


@on_virtual_clock
async def test_a_namespace_with_slow_lists_does_not_delay_the_list_of_another():
    lists = SharedLists()

    async def listed(seconds, *scope):
        await lists.started_after(0, scope, lambda: asyncio.sleep(seconds, {}))

    async with alongside(*(listed(30, "slow", str(number)) for number in range(16))):
        await asyncio.sleep(1)
        await listed(1, "other")
        assert time.monotonic() == 2


@on_virtual_clock
async def test_events_that_hang_in_one_namespace_neither_delay_nor_displace_those_of_another():
    sent = []

    class Client:
        async def create(self, api, event):
            if event["metadata"]["namespace"] == "hanging":
                await asyncio.sleep(10)
            sent.append((event["metadata"]["namespace"], event["message"], time.monotonic()))

    def record(namespace, count):
        about = ObjectMeta(namespace=namespace, uid=namespace)
        for number in range(count):
            recorder.record(Pod.api, about, "Reason", str(number), warning=False)

    recorder = Recorder(Client(), "service")
    async with alongside(recorder.run()):
        record("hanging", 2000)
        await asyncio.sleep(1)
        record("other", 3)
        await asyncio.sleep(1)
        assert sent == [("other", str(number), 1) for number in range(3)]
        await asyncio.sleep(100_000)
        assert len(sent) == 1001
