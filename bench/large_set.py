"""One set of 2,000 pods: its creation, an in-place update, and then single events of its pods."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from bench.harness import (
    Plan,
    alternating,
    changes,
    cpu_seconds,
    fresh_world,
    ratio,
    summary,
    until_quiet,
    use_last_release,
)
from kubebus.kube.client import version_of
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.core.objects import Json, Key
from kubebus_schemas.kinds import Pod
from tests.support.releases import LAST_RELEASE
from tests.support.sets import ALL_AT_ONCE, Space, template
from tests.support.world import SCALE, SERVICES, UPDATE, World

PODS, EVENTS = 2000, 5
_SECONDS_BETWEEN_EVENTS = 2.5


class Reading(NamedTuple):
    seconds_until_available: float
    seconds_to_update: float
    milliseconds_for_a_label: float
    """The CPU time of the busier of the scale and update services, for a change that they read."""
    milliseconds_for_a_message: float
    """The same for a change of `status.message`, which they do not read."""


async def seconds_until_available(world: World, edit: Awaitable[Json]) -> float:
    began, edited = time.monotonic(), await edit
    wanted = {
        "observedGeneration": edited["metadata"]["generation"],
        "updatedAvailableReplicas": PODS,
    }
    async for stored in changes(world, CollaSet.api, version_of(edited)):
        if wanted.items() <= stored.get("status", {}).items():
            break
    return round(time.monotonic() - began, 1)


async def milliseconds_of_cpu(world: World, change: Callable[[int], Awaitable[object]]) -> float:
    """It subtracts what the services use in as long a time at rest."""
    children = [*world.replicas(SCALE), *world.replicas(UPDATE)]
    readings = [list(map(cpu_seconds, children))]
    for number in range(EVENTS):
        await asyncio.gather(change(number), asyncio.sleep(_SECONDS_BETWEEN_EVENTS))
    readings.append(list(map(cpu_seconds, children)))
    await asyncio.sleep(EVENTS * _SECONDS_BETWEEN_EVENTS)
    readings.append(list(map(cpu_seconds, children)))
    used = ((busy - start) - (idle - busy) for start, busy, idle in zip(*readings, strict=True))
    return round(1000 * max(used) / EVENTS, 1)


async def measure(*, released: bool) -> Reading:
    async with fresh_world(scheduling=True) as world:
        if released:
            await use_last_release(world)
        await world.start(*SERVICES)
        await until_quiet(world)
        space = Space(world, "default")
        creating = space.create(replicas=PODS, updateStrategy=ALL_AT_ONCE)
        created = await seconds_until_available(world, creating)
        await until_quiet(world)
        updated = await seconds_until_available(world, space.edit(template=template("app:v2")))
        pod, *_ = await space.pods()
        await until_quiet(world)

        async def label(number: int) -> None:
            await space.patch_pod(pod, labels={"change": str(number)})

        async def message(number: int) -> None:
            patch = {"status": {"message": str(number)}}
            await world.kube.patch(Pod.api, Key.of(pod), patch, subresource="status")

        costs = [await milliseconds_of_cpu(world, each) for each in (label, message)]
        return Reading(created, updated, *costs)


async def beside_last_release(plan: Plan) -> None:
    names = {"kubebus": False, LAST_RELEASE: True}
    runs = await alternating(plan, {n: partial(measure, released=r) for n, r in names.items()})
    for index, field in enumerate(Reading._fields):
        medians = {
            name: summary(name, [each[index] for each in readings], field.replace("_", " "))
            for name, readings in runs.items()
        }
        ratio(medians, *names)
