"""Durable subscribers: shared, failing, fallen behind, and upgraded."""

import asyncio
import contextlib
import json
import re
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

import kubebus as kb
from kubebus.bus.connection import connected
from kubebus.feed.history import History
from kubebus.feed.position import MAX_TRIES
from kubebus.feed.position_store import PositionStore
from kubebus.runtime.clock import now
from kubebus.testing import eventually
from tests.support.feeds import THINGS
from tests.support.releases import last_release
from tests.support.world import run

NAMES = [f"thing-{number}" for number in range(100)]
FIRST_RUN = "the bus has no record of this name"

PROGRAM = """
import asyncio, os, sys
import kubebus as kb

async def main(last):
    async with kb.subscribe("things.example.dev", durable="tool") as feed:
        async for item in feed:
            if isinstance(item, kb.Gap):
                continue
            if item.status["n"] == last:
                return
            print(item.key.name, item.status["n"], flush=True)
            if item.status["n"] < 0:
                os._exit(9)

asyncio.run(main(int(sys.argv[1])))
"""


class Seen:
    def __init__(self):
        self.gaps, self.numbers = [], defaultdict(list)

    def add(self, item):
        if isinstance(item, kb.Gap):
            self.gaps.append(item.reason)
        else:
            self.numbers[item.key.name].append(item.status["n"])

    async def ends_at(self, number, names=NAMES):
        await eventually(lambda: all(self.numbers[name][-1:] == [number] for name in names))


async def follow(feed, seen, handle=None, **options):
    async with feed.subscribe(**{"durable": "tool"} | options) as items:
        async for item in items:
            if handle and not isinstance(item, kb.Gap):
                await handle(item)
            seen.add(item)


async def position(feed):
    return (await PositionStore(feed.bus, "tool").read()).position


async def shared_by(feed, count):
    async def check():
        stored = await position(feed)
        assert stored
        owners = {each.owner for each in stored.shards}
        return not stored.gap and "" not in owners and len(owners) == count

    await eventually(check)


async def run_program(feed, last, env=None):
    done = await run(
        sys.executable, "-P", "-c", PROGRAM, last, env=feed.environment() | (env or {})
    )
    return done.returncode, [tuple(line.split()) for line in done.stdout.splitlines()]


async def test_processes_handle_objects_in_parallel_and_each_objects_events_once_and_in_order(feed):
    seen, handling, most = Seen(), set(), 0

    async def handle(item):
        nonlocal most
        assert item.key.name not in handling
        handling.add(item.key.name)
        most = max(most, len(handling))
        try:
            await asyncio.sleep(0.005)
        finally:
            handling.discard(item.key.name)

    await feed.count(NAMES, [0])
    async with kb.alongside(follow(feed, seen, handle), follow(feed, seen, handle)):
        await shared_by(feed, 2)
        await seen.ends_at(0)
        await feed.count(NAMES, range(1, 10))
        async with kb.alongside(follow(feed, seen, handle)):  # it joins and leaves amid events
            await shared_by(feed, 3)
            await feed.count(NAMES, range(10, 15))
            await eventually(lambda: most == 3)
        await seen.ends_at(14)
    assert seen.gaps == [FIRST_RUN]
    assert seen.numbers == {name: list(range(15)) for name in NAMES}


async def test_a_handler_that_hangs_holds_up_only_its_own_object(feed):
    seen, released = Seen(), asyncio.Event()

    async def handle(item):
        if (item.key.name, item.status["n"]) == (NAMES[0], 1):
            await released.wait()

    async with kb.alongside(follow(feed, seen, handle), follow(feed, seen, handle)):
        await shared_by(feed, 2)
        await feed.count(NAMES, range(4))
        await seen.ends_at(3, NAMES[1:])
        assert seen.numbers[NAMES[0]] == [0]
        released.set()
        await seen.ends_at(3)
    assert seen.numbers == {name: [0, 1, 2, 3] for name in NAMES}


async def test_a_handler_that_blocks_its_event_loop_keeps_renewing_its_lease(feed):
    async def until_it_says_that_it_is_slow():
        async with connected(feed.settings, "tests") as bus:

            async def check():
                _, stored = await PositionStore(bus, "tool").read()
                return [each.slow for each in stored.processes.values()] == [True]

            await eventually(check)

    async def block(item):
        with ThreadPoolExecutor() as pool:
            pool.submit(asyncio.run, until_it_says_that_it_is_slow()).result()

    await feed.count("a", [1])
    async with kb.alongside(follow(feed, seen := Seen(), block)):
        await seen.ends_at(1, "a")


async def test_an_event_that_keeps_failing_is_set_aside_and_holds_up_no_other(feed, world, caplog):
    seen, tries, mended = Seen(), [], False

    async def handle(item):
        if item.status["n"] < 0 and not mended:
            tries.append(sum(map(len, seen.numbers.values())))
            raise ValueError("hunter2")

    async def restarted():
        while True:
            with contextlib.suppress(ValueError):
                await follow(feed, seen, handle)

    async def subscribers(*flags):
        return (await world.kubebus("subscribers", *flags, env=feed.environment())).stdout

    async with kb.alongside(follow(feed, seen)):
        await shared_by(feed, 1)
    await feed.count(["bad"], [-1])
    await feed.count(NAMES, range(30))
    async with kb.alongside(restarted()):
        await eventually(lambda: "things.ns.bad is set aside after 5 tries" in caplog.text)
        assert (len(tries), tries[0], tries[-1]) == (MAX_TRIES, 0, 3000)
        assert seen.numbers == {name: list(range(30)) for name in NAMES}
        listed = await subscribers()
        assert listed.splitlines()[-1].split()[1:] == [
            *("example_dev.things.ns.bad", "set", "aside", "5", "ValueError")
        ]
        assert "hunter2" not in listed + caplog.text
        mended = True
        await feed.latest.purge()  # as for an object that has long been deleted
        assert "of 1 objects" in await subscribers("--retry", "tool")
        await seen.ends_at(-1, ["bad"])
    (subscriber,) = json.loads(await subscribers("-o", "json"))
    assert (subscriber["setAside"], subscriber["behind"], subscriber["processes"]) == ([], 0, 0)


async def test_an_event_that_kills_its_process_is_found_and_the_others_go_first(feed):
    async with kb.alongside(follow(feed, Seen())):
        await shared_by(feed, 1)
    await feed.count(["bad"], [-1])
    await feed.count(NAMES, [1])
    await feed.count(["end"], [2])
    runs = [await run_program(feed, 2)]
    while runs[-1][0] and len(runs) < 3:
        runs.append(await run_program(feed, 2))
    assert runs[0] == (9, [("bad", "-1")])
    assert runs[-1] == (0, [(name, "1") for name, _ in runs[-1][1]])
    assert {name for name, _ in runs[-1][1]} == set(NAMES)
    (retrying,) = (await position(feed)).retrying
    assert (retrying.tries, retrying.error) == (1, "its process vanished")


async def test_a_slow_subscriber_that_fell_off_a_moving_history_catches_up_after_one_gap(feed):
    seen, number = Seen(), 0

    async def keep_changing():
        nonlocal number
        while True:
            await feed.count(NAMES[:1], [number := number + 1])
            await asyncio.sleep(0.02)

    async with kb.alongside(follow(feed, Seen())):
        await shared_by(feed, 1)
    with feed.history.manager() as manager:
        await manager.update_stream((await feed.history.info()).config, max_msgs=50)
    await feed.count(NAMES, range(-5, 1))
    async with kb.alongside(follow(feed, seen, lambda item: asyncio.sleep(0.01))):
        async with kb.alongside(keep_changing()):
            await seen.ends_at(0, NAMES[1:])
        await feed.count(NAMES[:1], [number + 1])
        await seen.ends_at(number + 1, NAMES[:1])
    assert seen.gaps == ["the history ran out"]
    changing = seen.numbers.pop(NAMES[0])
    assert changing == sorted(set(changing))
    assert seen.numbers == {name: [0] for name in NAMES[1:]}


async def test_a_subscriber_of_a_quiet_namespace_keeps_up_with_the_history(feed):
    async with kb.alongside(follow(feed, seen := Seen(), namespace="quiet")):
        await shared_by(feed, 1)
        await feed.count(NAMES, [1])

        async def has_passed_them():
            return min(each.done for each in (await position(feed)).shards) == len(NAMES)

        await eventually(has_passed_them)
        await feed.history.purge()
        await feed.publish("a", {"n": 1}, namespace="quiet")
        await seen.ends_at(1, "a")
    assert (seen.gaps, seen.numbers) == ([FIRST_RUN], {"a": [1]})


@pytest.mark.parametrize("nanoseconds", ["123456001", "123456999"])
async def test_the_time_in_a_position_of_format_1_is_not_rounded(feed, nanoseconds):
    old = {"history": f"2026-01-01T00:00:00.{nanoseconds}Z", "sequence": 1, "replayedThrough": 1}
    await feed.cursors.put(feed.cursors.stream.subject("tool"), json.dumps(old).encode())
    migrated = await PositionStore(feed.bus, "tool").migrated(History(feed.bus, [">"]))
    assert migrated.history.microsecond == 123456


async def test_a_snapshot_has_an_event_that_a_crashed_bridge_left_only_in_the_history(feed):
    await feed.count(["a"], [1])
    for name in "ab":
        await feed.publish(name, {"n": 2}, streams=[feed.history])
    async with kb.alongside(follow(feed, seen := Seen())):
        await seen.ends_at(2, "ab")
    assert seen.numbers == {"a": [2], "b": [2]}


async def test_a_position_of_the_last_release_is_resumed_with_no_gap(feed, tmp_path):
    await feed.count(["a"], [1])
    with feed.history.manager() as manager:
        old = asyncio.create_task(run_program(feed, 3, await last_release(tmp_path)))

        async def has_begun():
            return await feed.cursors.last(feed.cursors.stream.subject("tool")) is not None

        await eventually(has_begun)
        await feed.count(["a"], [2, 3, 4])
        assert await old == (0, [("a", "1"), ("a", "2")])
        assert await manager.consumer_info(feed.history.stream.name, "tool")
    with pytest.raises(kb.KubebusError, match="already follows another resource"):
        await follow(feed, Seen(), namespace="other")
    async with kb.alongside(follow(feed, seen := Seen())):
        await seen.ends_at(4, "a")
    assert (seen.gaps, seen.numbers) == ([], {"a": [3, 4]})


@pytest.mark.parametrize("durable", [None, "tool"])
@pytest.mark.parametrize("reaches_back", [True, False])
async def test_a_subscriber_can_start_from_a_time(feed, durable, reaches_back):
    await feed.count("ab", [1])
    since = now()
    await feed.count("ac", [2])
    await feed.count("a", [3, 4])
    if not reaches_back:
        with feed.history.manager() as manager:
            await manager.purge_stream(feed.history.stream.name, keep=2)
    async with kb.alongside(follow(feed, seen := Seen(), since=since, durable=durable)):
        await seen.ends_at(4, "a")
        await feed.count("a", [5])
        await seen.ends_at(5, "a")
    if reaches_back:
        assert (seen.gaps, seen.numbers) == ([], {"a": [2, 3, 4, 5], "c": [2]})
    else:
        assert seen.gaps == ["the history does not reach back that far"]
        assert seen.numbers == {"a": [3, 4, 5], "b": [1], "c": [2]}


async def test_watch_can_start_from_a_time(feed, session_world):
    await feed.count("a", [1])
    flags = ["-A", "-o=table", f"--since={now().isoformat()}"]
    await feed.count("a", [2, 0])
    command = [sys.executable, "-m", "kubebus", "watch", *flags]
    watching = session_world.cluster.group.spawn("watch-since", command, feed.environment())
    await eventually(lambda: "n=0" in watching.log.read_text())
    await watching.stop()
    assert re.findall(r"thing ns/a  (\S+)", watching.log.read_text()) == ["n=2", "n=0"]


def test_a_time_without_a_zone_is_refused():
    with pytest.raises(kb.KubebusError, match="needs a time with a zone"):
        kb.subscribe(THINGS.resource, since=now().replace(tzinfo=None))
