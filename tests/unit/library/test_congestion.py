"""I5: one namespace's writes do not fill the API server's queue while another is writing."""

import asyncio
import time

from kubebus.kube.congestion import CongestionControl
from kubebus.runtime.tasks import alongside, together
from tests.unit.library.virtual_clock import on_virtual_clock


async def flood(seconds_of_work, servers, *, bystander=True):
    """Returns the seconds for 1,000 writes, 96 at a time, and another namespace's latencies."""
    control, server, latencies = CongestionControl(), asyncio.Semaphore(servers), []

    async def write(namespace):
        async with control.writing(namespace, "POST"), server:
            await asyncio.sleep(seconds_of_work)

    async def write_now_and_then():
        while bystander:
            began = time.monotonic()
            await write("other")
            latencies.append(time.monotonic() - began)
            await asyncio.sleep(0.2)

    async with alongside(write_now_and_then()):
        await asyncio.sleep(0.1)
        began = time.monotonic()
        await together(*(write("noisy") for _ in range(1000)), limit=96)
    return time.monotonic() - began, latencies


@on_virtual_clock
async def test_a_flood_on_a_saturated_server_loses_no_speed_and_delays_others_little():
    seconds, latencies = await flood(0.01, servers=1)
    assert seconds < 11
    assert max(latencies) < 0.15  # behind 96 writes it would be 0.97


@on_virtual_clock
async def test_writes_that_are_slow_but_do_not_queue_keep_their_concurrency():
    alone, _ = await flood(0.3, servers=1000, bystander=False)
    shared, _ = await flood(0.3, servers=1000)
    assert alone < 3.4
    assert shared < 5


@on_virtual_clock
async def test_cancelled_and_idle_namespaces_leave_nothing_behind():
    control = CongestionControl()

    async def write(namespace, seconds):
        async with control.writing(namespace, "POST"):
            await asyncio.sleep(seconds)

    await write("other", 0)
    async with alongside(*(write("hanging", 100) for _ in range(10))):
        await asyncio.sleep(10)
        await write("other", 0)
    await asyncio.sleep(10)
    await write("last", 0)
    assert list(control._namespaces) == ["last"]


@on_virtual_clock
async def test_writes_that_hang_do_not_keep_their_namespaces_window():
    control, started = CongestionControl(), []

    async def write(namespace, seconds):
        async with control.writing(namespace, "POST"):
            started.append(time.monotonic())
            await asyncio.sleep(seconds)

    await write("other", 0)
    async with alongside(*(write("hanging", 100) for _ in range(8))):
        await asyncio.sleep(0.1)
        await write("hanging", 0)
    assert started[-1] - started[0] < 1.1
