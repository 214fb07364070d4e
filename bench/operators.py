"""One small operator on kubebus and on kopf: 1,000 objects each get a ConfigMap and a status."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from bench.harness import (
    Plan,
    alternating,
    changes,
    cpu_seconds,
    create_all,
    fresh_world,
    ratio,
    start_kopf,
    summary,
    until_quiet,
)
from bench.programs import configured, kopf_configured
from kubebus.local.processes import ChildProcess
from kubebus.runtime.tasks import alongside
from kubebus_schemas.core.crd import custom_resource_definition
from kubebus_schemas.kinds import ConfigMap
from tests.support.world import BRIDGE, World

OBJECTS, SITE = 1000, configured.Site.api


class Reading(NamedTuple):
    objects_a_second: float
    milliseconds_of_cpu_each: float


async def kubebus(world: World) -> list[ChildProcess]:
    children = [world.spawn(BRIDGE), world.spawn(configured.__file__)]
    await world.ready(BRIDGE, "configured")
    return [*children, world.cluster.servers["nats-server"]]


async def kopf(world: World) -> list[ChildProcess]:
    return [await start_kopf(world, kopf_configured)]


async def until_all_have_status(world: World) -> None:
    done = set()
    async for site in changes(world, SITE, 0):
        if site.get("status", {}).get("configMap"):
            done.add(site["metadata"]["name"])
        if len(done) == OBJECTS:
            return


async def measure(start: Callable[[World], Awaitable[list[ChildProcess]]]) -> Reading:
    async with fresh_world() as world:
        await world.cluster.install_crd(custom_resource_definition(configured.Site))
        children = await start(world)
        manifests = [
            {"metadata": {"namespace": "default", "name": f"site-{i}"}, "spec": {"text": "hello"}}
            for i in range(OBJECTS)
        ]
        await until_quiet(world)
        began, before = time.monotonic(), cpu_seconds(*children)
        async with alongside(create_all(world, SITE, manifests)):
            await until_all_have_status(world)
        rate = OBJECTS / (time.monotonic() - began)
        await until_quiet(world)
        cpu = (cpu_seconds(*children) - before) / OBJECTS
        stored = await world.kube.list(ConfigMap.api, "default")
        assert sum(each.get("data") == {"text": "hello"} for each in stored) == OBJECTS
        return Reading(round(rate, 1), round(1000 * cpu, 2))


async def beside_kopf(plan: Plan) -> None:
    contenders = {"kubebus": partial(measure, kubebus), "kopf": partial(measure, kopf)}
    readings = await alternating(plan, contenders)
    for index, field in enumerate(Reading._fields):
        medians = {
            name: summary(name, [each[index] for each in runs], field.replace("_", " "))
            for name, runs in readings.items()
        }
        ratio(medians, *contenders)
