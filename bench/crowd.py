"""150,000 pods, which are generated: a proxy feeds them to the real bridge as a watch stream.

Each is a copy of one that CollaSet and the simulated node made. All else is the real API server's.
"""

import asyncio
import signal
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator
from typing import NamedTuple

import msgspec
from aiohttp import web

from bench.harness import Plan, alternating, fresh_world, resident_bytes, summary, until_quiet
from bench.programs import counter
from kubebus.runtime.tasks import together
from kubebus.testing import eventually
from kubebus_schemas.core.crd import custom_resource_definition
from kubebus_schemas.core.objects import Json, Key
from kubebus_schemas.wire.views import shard_of
from tests.support.proxies import ApiProxy
from tests.support.sets import INSTANCE_ID, Space
from tests.support.world import BRIDGE, SERVICES, World

HERDS, PODS_EACH = 500, 300
PODS, HERD = HERDS * PODS_EACH, counter.Herd.api


class Reading(NamedTuple):
    seconds_to_mirror: float
    bytes_a_pod: float
    bridge_bytes_a_pod: float
    largest_share_of_pods: float
    largest_share_of_memory: float
    seconds_to_recover: float


class Generator:
    def __init__(self, model: Json, herds: list[Json]) -> None:
        self.flowing = asyncio.Event()
        self._model, self._herds, self._version = model, herds, 1

    async def serve(
        self, request: web.Request, forward: Callable[[], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        if request.path != "/api/v1/pods":
            return await forward()
        if "watch" not in request.query:
            assert self._version == 1 or request.query["limit"] == "1", "the bridge relists"
            return web.json_response({"metadata": {"resourceVersion": str(self._version)}})
        response = web.StreamResponse()
        await response.prepare(request)
        try:
            async with asyncio.timeout(int(request.query["timeoutSeconds"]) - 2):
                await self.flowing.wait()
                for lines in self._events(after=int(request.query["resourceVersion"])):
                    await response.write(lines)
                await asyncio.Future()
        except TimeoutError:
            return response

    def _events(self, after: int) -> Iterator[bytes]:
        for start in range(after + 1, PODS + 2, 50):
            versions = range(start, min(start + 50, PODS + 2))
            self._version = max(self._version, versions[-1])
            events = [{"type": "ADDED", "object": self.pod(each)} for each in versions]
            yield msgspec.json.Encoder().encode_lines(events)

    def pod(self, version: int) -> Json:
        number, index = divmod(version - 2, PODS_EACH)
        herd, model, uid = self._herds[number]["metadata"], self._model, uuid.UUID(int=version)
        owner = {"apiVersion": HERD.api_version, "kind": HERD.kind, "controller": True}
        own = {
            "name": f"{herd['name']}-{index:05}",
            "uid": str(uid),
            "resourceVersion": str(version),
            "labels": model["metadata"]["labels"] | {"app": herd["name"], INSTANCE_ID: str(index)},
            "ownerReferences": [owner | {"name": herd["name"], "uid": herd["uid"]}],
        }
        container = model["status"]["containerStatuses"][0]
        container = container | {"containerID": f"containerd://{uid.hex * 2}"}
        status = model["status"] | {"containerStatuses": [container]}
        return model | {"metadata": model["metadata"] | own, "status": status}


async def until_counted(world: World, pods: int) -> None:
    async def check() -> None:
        await asyncio.sleep(1)
        herds = await world.kube.list(HERD)
        assert all(each.get("status", {}).get("pods") == pods for each in herds)

    await eventually(check, 900)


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
    async with fresh_world(scheduling=True) as world, ApiProxy(world).serving() as proxy:
        await world.start(*SERVICES)
        (model,) = await Space(world, "default").running(replicas=1)
        await world.stop(*SERVICES)
        await world.restart_nats(wipe=True)
        await world.cluster.install_crd(custom_resource_definition(counter.Herd))
        names = ({"metadata": {"namespace": "default", "name": f"herd-{i}"}} for i in range(HERDS))
        herds = await together(*(world.kube.create(HERD, each) for each in names))
        generator = Generator(model, herds)
        proxy.intercept = generator.serve
        bridge = world.spawn(BRIDGE, "--kubeconfig", proxy.kubeconfig)
        alone = world.spawn(counter.__file__)
        await until_counted(world, 0)
        empty, empty_bridge, began = resident_bytes(alone), resident_bytes(bridge), time.monotonic()
        generator.flowing.set()
        await until_counted(world, PODS_EACH)
        mirrored, whole = time.monotonic() - began, resident_bytes(alone) - empty
        in_bridge = resident_bytes(bridge) - empty_bridge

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
        readings = mirrored, whole / PODS, in_bridge / PODS, share, memory
        return Reading(*(round(each, 2) for each in (*readings, await recovery(world, herds))))


async def many_pods(plan: Plan) -> None:
    (runs,) = (await alternating(plan, {"generated": measure})).values()
    for name, values in zip(Reading._fields, zip(*runs, strict=True), strict=True):
        summary(name.replace("_", " "), values, "")
