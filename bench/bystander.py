"""A tenant that adds pods to its own CollaSets, and measures how long each takes to appear."""

import asyncio
import itertools
import math
import time
from collections import Counter
from collections.abc import Awaitable
from typing import NamedTuple, NoReturn

from kubebus.kube.client import version_of
from kubebus.kube.watch import watch
from kubebus.runtime.tasks import together, wait_up_to
from kubebus_schemas.kinds import Pod
from kubebus_schemas.wire.views import SHARDS, shard_of
from tests.invariants.chaos.faults import stored_version
from tests.support.sets import Space, labels_of
from tests.support.world import World

PODS_A_SECOND, FEWEST_SAMPLES, PATIENCE_SECONDS = 5, 100, 60


class Sample(NamedTuple):
    edit: float
    """Until the API server had answered the edit, in which kubebus has no part."""
    pod: float
    """From sending the edit until a watch showed the pod. It is infinite if none came."""


class Bystander:
    """It has a set in each shard."""

    def __init__(self, world: World) -> None:
        self._space = Space(world, "bystander")
        candidates = (self._space.key(f"web-{number}") for number in range(400))
        self._names = list({shard_of(key): key.name for key in candidates}.values())
        assert len(self._names) == SHARDS
        self._turns = itertools.cycle(self._names)
        self._asked: Counter[str] = Counter()
        self._appeared: Counter[str] = Counter()
        self._awaited: dict[tuple[str, int], asyncio.Event] = {}
        self._editing = {name: asyncio.Lock() for name in self._names}

    async def create_sets(self) -> None:
        await self._space.world.namespace(self._space.namespace)
        self._version = await stored_version(self._space.kube)
        await together(*(self._space.create(name, replicas=0) for name in self._names))

    async def watch_pods(self) -> NoReturn:
        kube, namespace = self._space.kube, self._space.namespace
        while True:  # the API server ends the watch of a reader that falls behind
            async for events in watch(kube, Pod.api, "", self._version, 3600, namespace=namespace):
                for event in events:
                    self._version = version_of(event.object)
                    if event.type == "ADDED":
                        name = labels_of(event.object)["app"]
                        self._appeared[name] += 1
                        self._awaited.pop((name, self._appeared[name])).set()

    async def add_a_pod(self, patience_seconds: float = PATIENCE_SECONDS) -> Sample:
        name, began = next(self._turns), time.monotonic()
        async with self._editing[name]:
            self._asked[name] += 1
            appeared = self._awaited[name, self._asked[name]] = asyncio.Event()
            await self._space.edit(name, replicas=self._asked[name])
        answered = time.monotonic()
        came = await wait_up_to(appeared, patience_seconds)
        return Sample(answered - began, time.monotonic() - began if came else math.inf)

    async def add_a_pod_in_each_shard(self) -> float:
        """Returns the seconds until all have appeared."""
        samples = await together(*(self.add_a_pod(3 * PATIENCE_SECONDS) for _ in self._names))
        return max(each.pod for each in samples)

    async def sample(self, during: Awaitable[object] | None = None) -> list[Sample]:
        """Adds pods at a steady rate, so that a pause counts in every sample that it delays."""
        began, samples = time.monotonic(), []

        async def disturbance() -> None:
            await (during or asyncio.sleep(0))

        async with asyncio.TaskGroup() as tasks:
            lasting = tasks.create_task(disturbance())
            while len(samples) < FEWEST_SAMPLES or not lasting.done():
                samples.append(tasks.create_task(self.add_a_pod()))
                await asyncio.sleep(began + len(samples) / PODS_A_SECOND - time.monotonic())
        return [each.result() for each in samples]
