"""How many events a second the processes of one durable name handle.

The events are published while the processes are frozen, so that publishing takes none of their CPU.
The time runs from the first handled event to the last.
"""

import asyncio
import contextlib
import json
import signal
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from functools import partial

from bench.harness import Plan, alternating, fresh_world, ratio, summary
from bench.programs import durable_tool
from kubebus.feed.position import LEASE_SECONDS
from kubebus.feed.position_store import PositionStore
from kubebus.runtime.tasks import alongside
from kubebus.testing import eventually
from tests.support.feeds import own_feed
from tests.support.proxies import TcpProxy
from tests.support.world import World

NAMES = [f"thing-{number}" for number in range(200)]
STATUS = {f"count{number}": number for number in range(40)}
"""It makes an event about as large as a CollaSet's."""


class DistantProxy(TcpProxy):
    """It delays what it forwards by 5 ms, so that a round trip takes 10 ms."""

    async def _copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        queue = asyncio.Queue[tuple[float, bytes]]()

        async def forward() -> None:
            while True:
                due, data = await queue.get()
                await asyncio.sleep(due - time.monotonic())
                writer.write(data)

        with contextlib.closing(writer):
            async with alongside(forward()):
                while data := await reader.read(2**16):
                    queue.put_nowait((time.monotonic() + 0.005, data))


@contextlib.asynccontextmanager
async def url_of(world: World, distant: bool) -> AsyncIterator[str]:
    async with DistantProxy(world.cluster.state.ports["nats"]).serving() as proxy:
        yield proxy.proxied_url(world.settings.nats_url) if distant else world.settings.nats_url


async def measure(world: World, count: int, seconds: float, rounds: int, distant: bool) -> int:
    async with own_feed(world.settings) as feed, url_of(world, distant) as url:
        command = [sys.executable, "-P", durable_tool.__file__, str(seconds)]
        env = feed.environment() | {"NATS_URL": url}
        spawn, store = world.cluster.group.spawn, PositionStore(feed.bus, "tool")
        children = [spawn(f"{feed.settings.cluster}-{n}", command, env) for n in range(count)]

        async def has_reached(sequence: int) -> bool:
            _, position = await store.read()
            if position is None or position.gap or len(position.processes) < count:
                return False
            is_idle = not any(each.handling for each in position.processes.values())
            shares = [sum(s.owner == name for s in position.shards) for name in position.processes]
            is_even = min(shares) == len(position.shards) // count
            return is_idle and is_even and min(s.done for s in position.shards) >= sequence

        await eventually(lambda: has_reached(0))
        for child in children:
            child.process.send_signal(signal.SIGSTOP)
        frozen_at = time.monotonic()
        for number in range(rounds):
            await asyncio.gather(*(feed.publish(name, STATUS | {"n": number}) for name in NAMES))
        assert count == 1 or time.monotonic() - frozen_at < LEASE_SECONDS / 2
        for child in children:
            child.process.send_signal(signal.SIGCONT)
        await eventually(lambda: has_reached(rounds * len(NAMES)))
        await asyncio.gather(*(each.stop() for each in children))
    handled = sorted(e for c in children for e in json.loads(c.log.read_text().splitlines()[-1]))
    numbers = defaultdict(list)
    for _, name, number in handled:
        numbers[name].append(number)
    assert numbers == {name: list(range(rounds)) for name in NAMES}
    return round((len(handled) - 1) / (handled[-1][0] - handled[0][0]))


async def throughput(plan: Plan) -> None:
    async with fresh_world() as world:
        contenders = {
            "empty handler": partial(measure, world, 1, 0, 100, False),
            "empty handler, 10 ms to NATS": partial(measure, world, 1, 0, 100, True),
            "20 ms, one process": partial(measure, world, 1, 0.02, 5, False),
            "20 ms, four processes": partial(measure, world, 4, 0.02, 10, False),
        }
        readings = await alternating(plan, contenders)
    medians = {name: summary(name, runs, "events a second") for name, runs in readings.items()}
    ratio(medians, "20 ms, four processes", "20 ms, one process")
