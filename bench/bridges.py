"""How fast one bridge mirrors, how two split the work, and how soon one replaces the other.

All three use generated pods. A service declares the view and then stops, so no replica reads it.
"""

import asyncio
import contextlib
import itertools
import json
import random
import signal
import statistics
import time
from datetime import datetime
from functools import partial
from typing import NamedTuple

from bench.generated_pods import HERD, PODS, Generator, until_counted, world_with_generator
from bench.harness import (
    Plan,
    alternating,
    by_shards_held,
    cpu_seconds,
    ratio,
    summary,
    until_quiet,
    use_last_release,
)
from bench.programs import counter
from kubebus.bus.streams import StreamClient, stream_names
from kubebus.runtime.tasks import alongside
from kubebus_schemas.core.objects import Key
from kubebus_schemas.wire.subjects import key_tokens
from kubebus_schemas.wire.views import shard_of
from tests.support.limits import cpu_limit
from tests.support.releases import LAST_RELEASE
from tests.support.sets import Space
from tests.support.world import BRIDGE, SCALE, SUBJECTS, UPDATE, World

_MIRRORED_EVENTS, _SECONDS_OF_EDITS, _CORES_EACH = 60_000, 20, 0.25


class Split(NamedTuple):
    quiet_milliseconds: float
    flooded_milliseconds: float
    busiest_percent_of_limit: float
    other_percent_of_limit: float


class Failover(NamedTuple):
    until_100_events_are_mirrored: float
    slowest_later_100: float


async def declare_view(world: World) -> None:
    world.spawn(counter.__file__)
    await until_counted(world, 0)
    await world.stop(counter.__file__)


async def until_mirrored(world: World, generator: Generator) -> None:
    """Waits for the last event that has been released."""
    number = generator.released - 1
    subject = shard_of(generator.owner(number)), key_tokens(Key.of(generator.pod(number)))
    async with world.stream(SUBJECTS.mirrors) as mirrors, asyncio.timeout(300):
        names = await stream_names(mirrors.bus, mirrors.stream.subject(">"))
        views = [name.removeprefix(f"{mirrors.stream.name}_") for name in names]
        (view,) = [each for each in views if each.startswith("pods-")]
        client = StreamClient(mirrors.bus, SUBJECTS.mirror(view))
        while True:
            stored = await client.last(client.stream.subject(*subject))
            if stored and json.loads(stored.body)["version"] == number + 2:
                return
            await asyncio.sleep(0.05)


async def events_a_second(*, released: bool) -> float:
    async with world_with_generator() as (world, generator, flags):
        if released:
            await use_last_release(world)
        world.spawn(BRIDGE, *flags)
        await declare_view(world)
        await until_quiet(world)
        began = time.monotonic()
        generator.release(_MIRRORED_EVENTS)
        await until_mirrored(world, generator)
        return round(_MIRRORED_EVENTS / (time.monotonic() - began))


async def mirroring(plan: Plan) -> None:
    names = {"kubebus": False, LAST_RELEASE: True}
    runs = {name: partial(events_a_second, released=each) for name, each in names.items()}
    rates = await alternating(plan, runs)
    medians = {name: summary(name, each, "events a second") for name, each in rates.items()}
    ratio(medians, *names)


async def fail_over() -> Failover:
    async with world_with_generator() as (world, generator, flags):
        for _ in range(2):
            world.spawn(BRIDGE, *flags)
        await declare_view(world)
        generator.release(PODS)
        await until_mirrored(world, generator)
        await until_quiet(world)
        victim, _ = await by_shards_held(world, BRIDGE)  # the pods are one shard
        began = time.monotonic()
        await victim.stop(signal.SIGKILL)
        times = [began]
        while times[-1] < began + 20:  # long enough for the successor to read the whole mirror
            generator.release(100)
            await until_mirrored(world, generator)
            times.append(time.monotonic())
        first, *later = (round(end - start, 2) for start, end in itertools.pairwise(times))
        return Failover(first, max(later))


async def failover(plan: Plan) -> None:
    (runs,) = (await alternating(plan, {"SIGKILL": fail_over})).values()
    for field, values in zip(Failover._fields, zip(*runs, strict=True), strict=True):
        summary(field.replace("_", " "), values)


async def status_milliseconds(space: Space) -> float:
    """The median time from an edit's arrival at the API server until its status is stored.

    The times are the audit log's, because the generator keeps this process busy.
    """
    mark, ends_at = space.world.audit_mark(), time.monotonic() + _SECONDS_OF_EDITS
    status = await space.status("idle")
    while time.monotonic() < ends_at:
        await space.edit("idle", historyLimit=5 + status["observedGeneration"] % 2)
        await asyncio.sleep(0.05 + random.random() / 10)  # any moment of the CPU limit's period
        status = await space.status("idle")
    await asyncio.sleep(0.5)  # a request is logged after it is answered
    patches = [
        each
        for each in space.world.audit_records(mark)
        if (each["verb"], each.get("objectRef", {}).get("name")) == ("patch", "idle")
    ]
    edits, statuses = patches[::2], patches[1::2]
    assert all(each["objectRef"].get("subresource") == "status" for each in statuses)
    delays = (
        datetime.fromisoformat(status["stageTimestamp"])
        - datetime.fromisoformat(edit["requestReceivedTimestamp"])
        for edit, status in zip(edits, statuses, strict=True)
    )
    return round(1000 * statistics.median(each.total_seconds() for each in delays), 1)


async def _keep_ahead(generator: Generator) -> None:
    while True:
        generator.release(10_000)
        await asyncio.sleep(1)


async def split(count: int) -> Split:
    """Each bridge has a CPU limit, so that a saturated one leaves time for everything else.

    The first bridge keeps the pods. A second need not share the generator's busy proxy with it.
    """
    async with world_with_generator(audited=True) as (world, generator, flags):
        bridges = [world.spawn(BRIDGE, *flags)]
        await declare_view(world)
        bridges += [world.spawn(BRIDGE) for _ in range(count - 1)]
        await world.start(SCALE, UPDATE)
        space = Space(world, "default")
        await space.running("idle", replicas=0)
        for replica in (await world.ready(BRIDGE)).service(BRIDGE).replicas:
            resources = sorted({view.resource for view in replica.activity.mirrors})
            print(f"  one bridge mirrors {', '.join(resources)}".replace(f".{HERD.group}", ""))
        await until_quiet(world)
        with contextlib.ExitStack() as limits:
            for bridge in bridges:
                limits.enter_context(cpu_limit([bridge], _CORES_EACH))
            quiet = await status_milliseconds(space)
            async with alongside(_keep_ahead(generator)):
                began, before = time.monotonic(), list(map(cpu_seconds, bridges))
                flooded = await status_milliseconds(space)
                allowed = (time.monotonic() - began) * _CORES_EACH
                used = [cpu_seconds(each) - was for each, was in zip(bridges, before, strict=True)]
        other, busiest = sorted(round(100 * each / allowed) for each in [0.0, *used][-2:])
        return Split(quiet, flooded, busiest, other)


async def one_and_two(plan: Plan) -> None:
    runs = await alternating(plan, {"one": partial(split, 1), "two": partial(split, 2)})
    for name, readings in runs.items():
        for field, values in zip(Split._fields, zip(*readings, strict=True), strict=True):
            summary(f"{name}, {field.replace('_', ' ')}", values, "")
        slowdowns = [each.flooded_milliseconds / each.quiet_milliseconds for each in readings]
        summary(f"{name}, flooded / quiet", slowdowns, "")
