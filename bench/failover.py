"""How long work stops when a replica, the bridge or a NATS node is lost.

The clock starts with the signal. 50 ms later, when its victim takes no new work, one CollaSet in
each shard is edited. It stops when the last of them has the new generation in its stored status.
"""

import asyncio
import contextlib
import itertools
import json
import random
import signal
import time
from functools import partial

from bench.harness import Plan, by_shards_held, fresh_world, summary
from kubebus.bus.connection import Bus, connected
from kubebus.bus.errors import BusError
from kubebus.bus.streams import stream_names
from kubebus.local.processes import ChildProcess
from kubebus.runtime.settings import Settings
from kubebus.testing import eventually
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.core.objects import Json, Key
from kubebus_schemas.wire.views import SHARDS, shard_of
from tests.support.nats_nodes import NatsNodes
from tests.support.sets import Space
from tests.support.witness import Witness
from tests.support.world import BRIDGE, SCALE, SERVICES, SUBJECTS, World


class Edits:
    def __init__(self, space: Space, witness: Witness) -> None:
        self._space, self._witness = space, witness
        by_shard = {shard_of(Key("default", f"set-{i}")): f"set-{i}" for i in range(200)}
        self._names = list(by_shard.values())
        self._limits = itertools.cycle([5, 6])
        assert len(self._names) == SHARDS

    async def create(self) -> None:
        await asyncio.gather(*(self._space.running(name, replicas=1) for name in self._names))

    async def round_trip(self) -> float:
        began = time.monotonic()
        limit, self._witness.events = next(self._limits), []
        edited = await asyncio.gather(
            *(self._space.edit(n, historyLimit=limit) for n in self._names)
        )
        awaited = {(Key.of(each), each["metadata"]["generation"]) for each in edited}
        async with asyncio.timeout(60):
            while awaited - {
                (Key.of(each), each["status"]["observedGeneration"])
                for _, each in self._witness.events
            }:
                await asyncio.sleep(0.005)
        return time.monotonic() - began


async def replicas(plan: Plan) -> None:
    async with fresh_world(scheduling=True) as world:
        await _lose_replicas(world, plan.trials)


async def nats_leader(plan: Plan) -> None:
    async with fresh_world(scheduling=True) as world:
        await _lose_nats_leaders(world, plan.trials)


async def _lose_replicas(world: World, trials: int) -> None:
    await world.start(*SERVICES, SCALE, BRIDGE)
    space = Space(world, "default")
    async with space.witness(CollaSet.api) as witness:
        edits = Edits(space, witness)
        await edits.create()
        summary("undisturbed", [await edits.round_trip() for _ in range(trials)])
        for service, number in itertools.product((SCALE, BRIDGE), (signal.SIGKILL, signal.SIGTERM)):
            seconds = []
            for _ in range(trials):
                await asyncio.sleep(random.random())  # any moment between two heartbeats
                victim = await _a_holder(world, service)
                began = time.monotonic()
                victim.process.send_signal(number)
                await asyncio.sleep(0.05)
                await edits.round_trip()
                seconds.append(time.monotonic() - began)
                await victim.stop()
                await world.start(service)
            summary(f"{service}, {number.name}", seconds)


async def _a_holder(world: World, service: str) -> ChildProcess:
    """Of two bridges, it is the one that has the CollaSets."""
    return (await by_shards_held(world, service))[-1]


async def _lose_nats_leaders(world: World, trials: int) -> None:
    space, elections, resumptions = Space(world, "default"), [], []
    async with NatsNodes(world, 3) as nats, space.witness(CollaSet.api) as witness:
        nats.serve(world)
        await world.start(*SERVICES)
        edits = Edits(space, witness)
        await edits.create()
        for _ in range(trials):
            victim = await nats.leader_of(SUBJECTS.presence)
            survivor = Settings(nats_url=nats.url([nats.ports[victim - 1]]))
            async with connected(survivor, "bench") as bus:
                streams = await stream_names(bus, "kubebus.>")
                await eventually(partial(_all_replicas_current, bus, streams))
                began = time.monotonic()
                await nats.kill(victim)
                elected = asyncio.gather(*(_elected(bus, name) for name in ["", *streams]))
                await edits.round_trip()
                resumptions.append(time.monotonic() - began)
                elections.append(max(await elected) - began)
            await nats.start(victim)
            await world.ready(*SERVICES)
    summary("every leader elected again", elections)
    summary("work resumed", resumptions)
    summary("the difference", [r - e for r, e in zip(resumptions, elections, strict=True)])


async def _ask(bus: Bus, stream: str) -> Json:
    """A stream's leader answers for it, and the cluster's own leader for the list of names."""
    subject = f"$JS.API.STREAM.INFO.{stream}" if stream else "$JS.API.STREAM.NAMES"
    with contextlib.suppress(BusError):
        return json.loads(await bus.connection.request(subject, b"", seconds=0.1))
    return {"error": "no answer"}


async def _elected(bus: Bus, stream: str) -> float:
    while "error" in (info := await _ask(bus, stream)) or (
        stream and "leader" not in info["cluster"]
    ):
        await asyncio.sleep(0.02)
    return time.monotonic()


async def _all_replicas_current(bus: Bus, streams: list[str]) -> None:
    for stream in streams:
        replicas = (await _ask(bus, stream)).get("cluster", {}).get("replicas", ())
        assert [each["current"] for each in replicas] == [True, True]
