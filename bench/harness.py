"""What the benchmarks share: fresh clusters, alternating rounds, and readings of processes."""

import asyncio
import contextlib
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from bench.programs.plain_client import plain_client
from kubebus.kube.client import version_of
from kubebus.kube.watch import watch
from kubebus.local.cluster import local_cluster
from kubebus.local.ports import free_port
from kubebus.local.processes import ChildProcess
from kubebus.runtime.tasks import together
from kubebus.testing import eventually
from kubebus_schemas.core.objects import Api, Json
from tests.support.releases import last_release
from tests.support.world import World, audit_flags, probe

T = TypeVar("T")


@dataclass(frozen=True)
class Plan:
    rounds: int
    trials: int
    minutes: float
    only: Sequence[str]
    chart: Path | None


@contextlib.asynccontextmanager
async def fresh_world(*, scheduling: bool = False, audited: bool = False) -> AsyncIterator[World]:
    """All have the administrator's kubeconfig, as the local controller manager does."""
    with tempfile.TemporaryDirectory(prefix="kubebus-bench-") as folder:
        path = Path(folder, "cluster")
        flags = audit_flags(Path(folder, "audit.log")) if audited else []
        async with local_cluster(path, durable=False, api_server_flags=flags) as cluster:
            if not scheduling:
                await cluster.servers["kube-scheduler"].stop()
            world = World(cluster, Path(folder))
            world.env = {
                "KUBECONFIG": str(cluster.settings.kubeconfig),
                "PYTHONPATH": os.pathsep.join(sys.path),
            }
            yield world


async def use_last_release(world: World) -> None:
    """Makes the services that start from now on those of the last release."""
    paths = (await last_release(world.path))["PYTHONPATH"], world.env["PYTHONPATH"]
    world.env["PYTHONPATH"] = os.pathsep.join(paths)


async def create_all(world: World, api: Api, manifests: Sequence[Json]) -> None:
    kube = plain_client(world.settings)
    try:
        await together(*(kube.create(api, each) for each in manifests), limit=32)
    finally:
        await kube.transport.close()


async def start_kopf(world: World, program: ModuleType) -> ChildProcess:
    port = free_port()
    flags = ["--standalone", "--all-namespaces", "--quiet", f"--liveness=http://127.0.0.1:{port}/"]
    command = [sys.executable, "-m", "kopf", "run", *flags, program.__file__]
    child = world.cluster.group.spawn("kopf", command, world.cluster.environment() | world.env)
    child.health_port = port
    await eventually(lambda: probe(child, "/"))
    return child


async def until_quiet(world: World) -> None:
    """So that nobody's start is charged to what is measured next."""
    for _ in range(30):
        before = cpu_seconds(*world.cluster.group.children)
        await asyncio.sleep(0.5)
        if cpu_seconds(*world.cluster.group.children) - before < 0.15:
            return


async def alternating(
    plan: Plan, contenders: Mapping[str, Callable[[], Awaitable[T]]]
) -> dict[str, list[T]]:
    names = [name for name in contenders if not plan.only or name in plan.only]
    results: dict[str, list[T]] = {name: [] for name in names}
    for number in range(plan.rounds):
        for name in names[:: -1 if number % 2 else 1]:
            results[name].append(await contenders[name]())
            print(f"  round {number + 1}, {name}: {results[name][-1]}", file=sys.stderr, flush=True)
    return results


def summary(label: str, values: Sequence[float], unit: str = "s") -> float:
    """Prints the median and the spread, and returns the former."""
    middle = statistics.median(values)
    spread = f"{min(values):.5g} to {max(values):.5g}, {len(values)} runs"
    print(f"{label:<44}median {middle:.5g} {unit} ({spread})", flush=True)
    return middle


def ratio(medians: Mapping[str, float], one: str, other: str) -> None:
    if one in medians and other in medians:
        print(f"{one} / {other}: {medians[one] / medians[other]:.2f}", flush=True)


def cpu_seconds(*children: ChildProcess) -> float:
    # Unlike /proc/PID/stat, a process's CPU clock is finer than 10 ms. This is Linux's ID of it.
    clocks = (~each.process.pid << 3 | 2 for each in children if each.running)
    return sum(map(time.clock_gettime, clocks))


def resident_bytes(child: ChildProcess) -> int:
    pages = int(Path(f"/proc/{child.process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE")


def nats_disk_bytes(world: World) -> int:
    total = 0
    for folder, _, names in os.walk(world.cluster.directory.path / "nats"):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                total += Path(folder, name).stat().st_size
    return total


async def at_a_rate(
    per_second: float, count: int, step: Callable[[int], Awaitable[object]]
) -> None:
    began = time.monotonic()
    async with asyncio.TaskGroup() as tasks:
        for number in range(count):
            await asyncio.sleep(began + number / per_second - time.monotonic())
            tasks.create_task(step(number))


async def changes(world: World, api: Api, after: int) -> AsyncIterator[Json]:
    """Yields each changed object. It resumes, since the API server drops a watch that is slow."""
    while True:
        async for events in watch(world.kube, api, "", after, 600):
            for event in events:
                after = version_of(event.object)
                yield event.object


async def by_shards_held(world: World, service: str) -> list[ChildProcess]:
    """Returns the service's replicas once they have split the shards, with the fewest first."""
    await world.ready(service)
    counts = {}
    for child in world.replicas(service):
        (count,) = re.findall(
            r"^kubebus_shards\S* (\d+)", (await probe(child, "/metrics"))[1], re.M
        )
        counts[child.name] = int(count)
    return sorted(world.replicas(service), key=lambda child: counts[child.name])
