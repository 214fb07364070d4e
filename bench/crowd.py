"""What a service's replicas need to cache 150,000 generated pods, and to take over a lost one's."""

import signal
import time
from typing import NamedTuple

from bench.generated_pods import HERD, HERDS, PODS, PODS_EACH, until_counted, world_with_generator
from bench.harness import Plan, alternating, nats_disk_bytes, resident_bytes, summary, until_quiet
from bench.programs import counter
from kubebus.runtime.tasks import together
from kubebus.testing import eventually
from kubebus_schemas.core.objects import Json, Key
from kubebus_schemas.wire.views import shard_of
from tests.support.world import BRIDGE, World


class Reading(NamedTuple):
    seconds_to_mirror: float
    bytes_a_pod: float
    bridge_bytes_a_pod: float
    nats_megabytes: float
    nats_disk_bytes_a_pod: float
    largest_share_of_pods: float
    largest_share_of_memory: float
    seconds_to_recover: float


async def recovery(world: World, herds: list[Json]) -> float:
    """From the kill until an edit in each shard has been reconciled."""
    keys = {shard_of(key): key for key in map(Key.of, herds)}.values()
    began = time.monotonic()
    await world.replicas(counter.__file__)[-1].stop(signal.SIGKILL)
    await together(*(world.kube.patch(HERD, key, {"spec": {"edited": True}}) for key in keys))
    for key in keys:

        async def is_reconciled(key: Key = key) -> bool:
            status = (await world.kube.get(HERD, key))["status"]
            return (status["observedGeneration"], status["pods"]) == (2, PODS_EACH)

        await eventually(is_reconciled)
    return time.monotonic() - began


async def measure() -> Reading:
    async with world_with_generator() as (world, generator, flags):
        bridge = world.spawn(BRIDGE, *flags)
        alone = world.spawn(counter.__file__)
        await until_counted(world, 0)
        empty, empty_bridge, began = resident_bytes(alone), resident_bytes(bridge), time.monotonic()
        generator.release(PODS)
        await until_counted(world, PODS_EACH)
        mirrored, whole = time.monotonic() - began, resident_bytes(alone) - empty
        in_bridge = resident_bytes(bridge) - empty_bridge
        in_nats = resident_bytes(world.cluster.servers["nats-server"]) / 1e6
        on_disk = nats_disk_bytes(world) / PODS

        await alone.stop()
        four = [world.spawn(counter.__file__) for _ in range(4)]

        async def cached() -> list[int]:
            seen = await world.ready("counter", replicas=4)
            counts = [each.activity.cached for each in seen.service("counter").replicas]
            assert sum(counts) == PODS + HERDS
            return counts

        share = max(await eventually(cached, 300)) / (PODS + HERDS)
        await until_quiet(world)
        memory = max(resident_bytes(each) - empty for each in four) / whole
        readings = mirrored, whole / PODS, in_bridge / PODS, in_nats, on_disk, share, memory
        recovered = await recovery(world, generator.herds)
        return Reading(*(round(each, 2) for each in (*readings, recovered)))


async def many_pods(plan: Plan) -> None:
    (runs,) = (await alternating(plan, {"generated": measure})).values()
    for name, values in zip(Reading._fields, zip(*runs, strict=True), strict=True):
        summary(name.replace("_", " "), values, "")
