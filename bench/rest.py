"""What the services use when nothing happens, and whether that grows when much does."""

import asyncio
import itertools
import json
import random
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from bench.harness import (
    Plan,
    alternating,
    cpu_seconds,
    fresh_world,
    nats_disk_bytes,
    resident_bytes,
    summary,
    until_quiet,
)
from kubebus.bus.connection import connected
from kubebus.local.service_accounts import hub_permissions
from kubebus.runtime.tasks import alongside, together
from tests.support.sets import Space, manifest, template
from tests.support.world import NODE, SERVICES, SUBJECTS, World, new_world

REST_SECONDS, LIVE_SETS = 30, 20
_PADDING = {f"{number:063}": "x" * 63 for number in range(200)}
"""Every feed event repeats these 26 KB of labels, so the history fills in minutes, not hours."""


class Reading(NamedTuple):
    percent_of_a_core: float
    percent_in_nats: float
    largest_megabytes: float
    writes: int


async def measure_rest() -> Reading:
    with tempfile.TemporaryDirectory(prefix="kubebus-bench-") as folder:
        async with new_world(Path(folder)) as world:
            children = await world.cluster.start_services(
                list(hub_permissions()), lambda step: None
            )
            space = Space(world, "default")
            await together(*(space.running(f"set-{i}") for i in range(LIVE_SETS)))
            await until_quiet(world)
            groups = [c for c in children if c.name != NODE], [world.cluster.servers["nats-server"]]
            mark, before = world.audit_mark(), [cpu_seconds(*each) for each in groups]
            await asyncio.sleep(REST_SECONDS)
            used = (cpu_seconds(*each) - was for each, was in zip(groups, before, strict=True))
            return Reading(
                *(round(100 * each / REST_SECONDS, 1) for each in used),
                round(max(map(resident_bytes, groups[0])) / 1e6),
                len(world.writes(mark)),
            )


async def at_rest(plan: Plan) -> None:
    (runs,) = (await alternating(plan, {"at-rest": measure_rest})).values()
    for name, values in zip(Reading._fields, zip(*runs, strict=True), strict=True):
        summary(name.replace("_", " "), values, "")


async def churn(space: Space) -> None:
    """Each second a set comes, one goes, and one is updated and resized. No name is used twice."""
    chance = random.Random(0)
    for number in itertools.count():
        wanted = manifest(space.namespace, f"set-{number}", replicas=2)
        wanted["metadata"]["labels"] = _PADDING
        await space.kube.create(space.api, wanted)
        if number >= LIVE_SETS:
            await space.delete(f"set-{number - LIVE_SETS}")
            name = f"set-{number - LIVE_SETS // 2}"
            await space.edit(name, replicas=chance.randint(1, 3), template=template("app:v2", name))
        await asyncio.sleep(1)


async def usage(world: World) -> list[int]:
    async with connected(world.settings, "bench") as bus:
        streams = json.loads(await bus.connection.request("$JS.API.STREAM.LIST", b""))["streams"]
    states = {each["config"]["name"]: each["state"] for each in streams}
    history = states.pop(SUBJECTS.history.name)
    children = [*(world.replicas(n)[0] for n in SERVICES), world.cluster.servers["nats-server"]]
    return [
        *(round(resident_bytes(each) / 1e6) for each in children),
        sum(each["messages"] for each in states.values()),
        sum(each["bytes"] for each in states.values()) // 1000,
        history["bytes"] // 1000,
        sum(each["consumer_count"] for each in [*states.values(), history]),
        nats_disk_bytes(world) // 10**6,
    ]


async def under_churn(plan: Plan) -> None:
    columns = ["minute", *(f"{name} MB" for name in (*SERVICES, "NATS"))]
    columns += ["messages", "stream KB", "history KB", "consumers", "disk MB"]
    print(*columns, sep="  ")
    async with fresh_world(scheduling=True) as world:
        await world.start(*SERVICES)
        began = time.monotonic()
        async with alongside(churn(Space(world, "default"))):
            for minute in range(1, round(plan.minutes) + 1):
                await asyncio.sleep(began + 60 * minute - time.monotonic())
                cells = zip([minute, *await usage(world)], columns, strict=True)
                print(*(f"{value:>{len(title)}}" for value, title in cells), sep="  ", flush=True)
