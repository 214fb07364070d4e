"""I5: one namespace's writes do not fill the API server's queue."""

import asyncio
import random
import time

import pytest

from kubebus.kube.congestion import CongestionControl
from kubebus.runtime.tasks import alongside, together
from tests.unit.library.virtual_clock import on_virtual_clock


async def flood(seconds_of_work, servers, *, same_process=True, at_once=96, pause=0.2):
    """Returns the seconds for 1,000 writes, and another namespace's latencies."""
    control, server, latencies = CongestionControl(), asyncio.Semaphore(servers), []
    other_control = control if same_process else CongestionControl()

    async def write(control, namespace):
        began = time.monotonic()
        async with control.writing(namespace, "POST"), server:
            await asyncio.sleep(seconds_of_work())
        if namespace == "other":
            latencies.append(time.monotonic() - began)

    async def write_steadily():
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(write(other_control, "other"))
                await asyncio.sleep(pause)

    async with alongside(write_steadily()):
        await asyncio.sleep(0.1)
        began = time.monotonic()
        await together(*(write(control, "noisy") for _ in range(1000)), limit=at_once)
    return time.monotonic() - began, latencies


@pytest.mark.parametrize("same_process", [True, False])
@on_virtual_clock
async def test_a_flood_on_a_saturated_server_loses_no_speed_and_delays_others_little(same_process):
    seconds, latencies = await flood(lambda: 0.01, servers=1, same_process=same_process)
    assert seconds < 11
    assert max(latencies) < 0.15  # behind 96 writes it would be 0.97


@on_virtual_clock
async def test_a_flood_that_fits_the_first_window_shrinks_it_too():
    _, latencies = await flood(lambda: 0.01, servers=1, at_once=8)
    assert max(latencies[2:]) < 0.07  # behind 8 writes it would be 0.09


@on_virtual_clock
async def test_a_namespace_without_a_backlog_keeps_its_rate_beside_a_flood():
    _, latencies = await flood(lambda: 0.01, servers=1, pause=0.02)
    assert max(latencies) < 0.25


@on_virtual_clock
async def test_writes_that_are_slow_but_do_not_queue_keep_their_concurrency():
    seconds, _ = await flood(lambda: 0.3, servers=1000)
    assert seconds < 5  # 96 at a time from the start would take 3.3


@on_virtual_clock
async def test_outliers_do_not_shrink_the_window():
    chance = random.Random(0)
    seconds, _ = await flood(lambda: 0.2 if chance.random() < 0.2 else 0.01, servers=1000)
    assert seconds < 2  # 8 at a time would take 6


@on_virtual_clock
async def test_a_server_that_turns_slow_for_other_reasons_holds_no_write_for_long():
    slow_from = time.monotonic() + 0.11
    seconds, _ = await flood(
        lambda: 0.4 if time.monotonic() > slow_from else 0.01, servers=1000, at_once=1000
    )
    assert seconds < 20  # one at a time would take 400


@on_virtual_clock
async def test_cancelled_and_idle_namespaces_leave_nothing_behind():
    control = CongestionControl()

    async def write(namespace, seconds):
        async with control.writing(namespace, "POST"):
            await asyncio.sleep(seconds)

    async with alongside(*(write("hanging", 100) for _ in range(20))):
        await asyncio.sleep(0.05)
    state = control._namespaces["hanging"]
    assert not state.running
    assert not state.waiting
    await asyncio.sleep(61)
    await write("last", 0)
    assert list(control._namespaces) == ["last"]


@pytest.mark.parametrize(("hanging", "longest_wait"), [(8, 1.1), (32, 2.1)])
@on_virtual_clock
async def test_writes_that_hang_do_not_keep_their_namespaces_window(hanging, longest_wait):
    control, started = CongestionControl(), []

    async def write(seconds):
        async with control.writing("hanging", "POST"):
            started.append(time.monotonic())
            await asyncio.sleep(seconds)

    async with alongside(*(write(100) for _ in range(hanging))):
        await asyncio.sleep(0.1)
        await write(0)
    assert started[-1] - started[0] < longest_wait
