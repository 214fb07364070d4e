"""200 sets of 10 pods are created while kubebus is short of CPU for 90 s, and then it is not."""

import asyncio
import contextlib
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from bench.creation import count_pods
from bench.harness import Plan, alternating, fresh_world, summary, until_quiet
from kubebus.runtime.tasks import together
from kubebus_schemas.collaset import CollaSet
from tests.support.limits import cpu_limit
from tests.support.sets import Space
from tests.support.world import BRIDGE, LIFECYCLE, SCALE, SERVICES, UPDATE, World, probe

SETS, PODS_EACH, STARVED_SECONDS, BUSY_PROCESSES = 200, 10, 90, 45
STARVED = (BRIDGE, SCALE, UPDATE, LIFECYCLE)
Pressure = Callable[[World], AbstractContextManager[None]]


@contextlib.contextmanager
def tenth_of_a_core(world: World) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        limits = [stack.enter_context(cpu_limit(world.replicas(name), 0.1)) for name in STARVED]
        yield
        assert any(throttled() for throttled in limits)


@contextlib.contextmanager
def busy_machine(world: World) -> Iterator[None]:
    """This slows Kubernetes and NATS too. An alarm ends each process, if nothing else does."""
    program = f"import signal\nsignal.alarm({3 * STARVED_SECONDS})\nwhile True: pass"
    command = [sys.executable, "-S", "-c", program]
    busy = [world.cluster.group.spawn(f"busy-{i}", command, {}) for i in range(BUSY_PROCESSES)]
    try:
        yield
        assert all(each.running for each in busy)
    finally:
        for each in busy:
            each.process.kill()


def logged(world: World, text: str) -> int:
    logs = (child.log.read_text() for name in STARVED for child in world.replicas(name))
    return sum(log.count(text) for log in logs)


async def replica_names(world: World) -> set[str]:
    seen = await world.ready(*STARVED)
    return {replica.name for name in STARVED for replica in seen.service(name).replicas}


async def counters(world: World) -> Counter[str]:
    """Adds up each counter of the starved services, over all its labels."""
    totals: Counter[str] = Counter()
    for name in STARVED:
        assert world.replicas(name), f"{name} died"
        for line in (await probe(world.replicas(name)[0], "/metrics"))[1].splitlines():
            if line.startswith("kubebus_") and "_total" in line:
                metric = line.partition("{")[0].partition(" ")[0]
                totals[metric] += round(float(line.rpartition(" ")[2]))
    return totals


async def finished_sets(world: World) -> int:
    statuses = (each.get("status", {}) for each in await world.kube.list(CollaSet.api))
    wanted = {"observedGeneration": 1, "replicas": PODS_EACH, "updatedAvailableReplicas": PODS_EACH}
    return sum(wanted.items() <= each.items() for each in statuses)


async def starve(world: World, pressure: Pressure) -> dict[str, float]:
    space, start = Space(world, "default"), await counters(world)
    with pressure(world):
        began = time.monotonic()
        await together(*(space.create(f"set-{i}", replicas=PODS_EACH) for i in range(SETS)))
        await asyncio.sleep(began + STARVED_SECONDS - time.monotonic())
        load = float(Path("/proc/loadavg").read_text().split()[0])
        pods, sets = await count_pods(world), await finished_sets(world)
    lifted, at_lift = time.monotonic(), await counters(world)
    async with asyncio.timeout(900):
        while await finished_sets(world) < SETS:
            await asyncio.sleep(1)
    seconds, end = time.monotonic() - lifted, await counters(world)
    assert await count_pods(world) == SETS * PODS_EACH
    return {
        "seconds under pressure": round(lifted - began, 1),
        "load average over its last minute": load,
        "pods created under pressure": pods,
        "sets finished under pressure": sets,
        "seconds to converge afterwards": round(seconds, 1),
        "API requests under pressure": (at_lift - start)["kubebus_api_requests_total"],
        "API requests afterwards": (end - at_lift)["kubebus_api_requests_total"],
        "relists": (end - start)["kubebus_lists_total"],
        "lease expiries": (end - start)["kubebus_lease_expirations_total"],
    }


async def measure(pressure: Pressure) -> dict[str, float]:
    async with fresh_world(scheduling=True) as world:
        await world.start(*SERVICES)
        await until_quiet(world)
        assert (await counters(world))["kubebus_lists_total"], "the metric has another name"
        names = await replica_names(world)
        readings = await starve(world, pressure)
        renamed = names - await replica_names(world)  # as an evicted replica is
        evictions = logged(world, "was evicted")
        assert bool(renamed) == bool(evictions), "the log has other words for an eviction"
        return readings | {"evictions": evictions, "tracebacks": logged(world, "Traceback")}


async def converge_after_starving(plan: Plan) -> None:
    pressures: dict[str, Pressure] = {"quota": tenth_of_a_core, "load": busy_machine}
    results = await alternating(plan, {n: partial(measure, each) for n, each in pressures.items()})
    for name, runs in results.items():
        for label in runs[0]:
            summary(f"{name}: {label} ", [each[label] for each in runs], "")
