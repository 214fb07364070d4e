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
import statistics
import time
from collections.abc import Sequence
from functools import partial

from kubebus.bus.connection import Bus, connected
from kubebus.bus.errors import BusError
from kubebus.bus.streams import stream_names
from kubebus.settings import Settings
from kubebus.testing import eventually
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.objects import Json, Key
from kubebus_schemas.views import SHARDS, shard_of
from tests.support.nats_nodes import NatsNodes
from tests.support.sets import Space
from tests.support.witness import Witness
from tests.support.world import BRIDGE, SCALE, SERVICES, SUBJECTS, World


def summary(label: str, seconds: Sequence[float]) -> None:
    figures = (
        f"median {statistics.median(seconds):.2f} s, {min(seconds):.2f} to {max(seconds):.2f} s"
    )
    print(f"{label:<36}{figures}, {len(seconds)} trials", flush=True)


class Probe:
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


async def replicas(world: World, trials: int) -> None:
    await world.start(*SERVICES, SCALE, BRIDGE)
    space = Space(world, "default")
    async with space.witness(CollaSet.api) as witness:
        probe = Probe(space, witness)
        await probe.create()
        summary("undisturbed", [await probe.round_trip() for _ in range(trials)])
        for service, number in itertools.product((SCALE, BRIDGE), (signal.SIGKILL, signal.SIGTERM)):
            seconds = []
            for _ in range(trials):
                await asyncio.sleep(random.random())  # any moment between two heartbeats
                victim = world.replicas(service)[0]  # the oldest bridge is the active one
                began = time.monotonic()
                victim.process.send_signal(number)
                await asyncio.sleep(0.05)
                await probe.round_trip()
                seconds.append(time.monotonic() - began)
                await victim.stop()
                await world.start(service)
            summary(f"{service}, {number.name}", seconds)


async def nats_leader(world: World, trials: int) -> None:
    space, elections, resumptions = Space(world, "default"), [], []
    async with NatsNodes(world, 3) as nats, space.witness(CollaSet.api) as witness:
        nats.serve(world)
        await world.start(*SERVICES)
        probe = Probe(space, witness)
        await probe.create()
        for _ in range(trials):
            victim = await nats.leader_of(SUBJECTS.presence)
            survivor = Settings(nats_url=nats.url([nats.ports[victim - 1]]))
            async with connected(survivor, "bench") as bus:
                streams = await stream_names(bus, "kubebus.>")
                await eventually(partial(_all_replicas_current, bus, streams))
                began = time.monotonic()
                await nats.kill(victim)
                elected = asyncio.gather(*(_elected(bus, name) for name in ["", *streams]))
                await probe.round_trip()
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
        return json.loads(await bus.link.request(subject, b"", seconds=0.1))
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
