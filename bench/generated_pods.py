"""150,000 pods, which are generated: a proxy feeds them to the real bridge as a watch stream.

Each is a copy of one that CollaSet and the simulated node made. All else is the real API server's.
"""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable

import msgspec
from aiohttp import web

from bench.harness import fresh_world
from bench.programs import counter
from kubebus.runtime.tasks import together
from kubebus.testing import eventually
from kubebus_schemas.core.crd import custom_resource_definition
from kubebus_schemas.core.objects import Json, Key
from tests.support.proxies import ApiProxy
from tests.support.sets import INSTANCE_ID, Space
from tests.support.world import SERVICES, World

HERDS, PODS_EACH = 500, 300
PODS, HERD = HERDS * PODS_EACH, counter.Herd.api
_EVENTS_PER_WRITE = 50


class Generator:
    """Event number n has resourceVersion n + 2. It adds pod n, or else changes pod n % `PODS`."""

    def __init__(self, model: Json, herds: list[Json]) -> None:
        self.herds = herds
        self.released = 0
        """How many events have happened."""
        self._more = asyncio.Event()
        self._template = msgspec.json.encode(_with_placeholders(model)).decode()

    def release(self, count: int) -> None:
        self.released += count
        self._more.set()

    async def serve(
        self, request: web.Request, forward: Callable[[], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        if request.path != "/api/v1/pods" or "labelSelector" in request.query:
            return await forward()
        if "watch" not in request.query:
            assert not self.released or request.query["limit"] == "1", "the bridge relists"
            return web.json_response({"metadata": {"resourceVersion": str(self.released + 1)}})
        response, sent = web.StreamResponse(), int(request.query["resourceVersion"]) - 1
        await response.prepare(request)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(int(request.query["timeoutSeconds"]) - 2):
                while True:
                    while sent == self.released:
                        self._more.clear()
                        await self._more.wait()
                    numbers = range(sent, sent := min(sent + _EVENTS_PER_WRITE, self.released))
                    await response.write("".join(map(self._event, numbers)).encode())
                    await asyncio.sleep(0)
        return response

    def _event(self, number: int) -> str:
        type = "ADDED" if number < PODS else "MODIFIED"
        return f'{{"type":"{type}","object":{self._text(number)}}}\n'

    def pod(self, number: int) -> Json:
        return msgspec.json.decode(self._text(number), type=Json)

    def owner(self, number: int) -> Key:
        return Key.of(self.herds[number % PODS // PODS_EACH])

    def _text(self, number: int) -> str:
        herd, index = divmod(number % PODS, PODS_EACH)
        owner, uid = self.herds[herd]["metadata"], uuid.UUID(int=number % PODS)
        values = {"herd": owner["name"], "owner": owner["uid"], "index": index}
        return self._template % (values | {"uid": uid, "id": uid.hex * 2, "version": number + 2})


def _with_placeholders(model: Json) -> Json:
    owner = {"apiVersion": HERD.api_version, "kind": HERD.kind, "controller": True}
    own = {
        "name": "%(herd)s-%(index)05d",
        "uid": "%(uid)s",
        "resourceVersion": "%(version)d",
        "labels": model["metadata"]["labels"] | {"app": "%(herd)s", INSTANCE_ID: "%(index)d"},
        "ownerReferences": [owner | {"name": "%(herd)s", "uid": "%(owner)s"}],
    }
    container = model["status"]["containerStatuses"][0] | {"containerID": "containerd://%(id)s"}
    status = model["status"] | {"containerStatuses": [container]}
    return model | {"metadata": model["metadata"] | own, "status": status}


@contextlib.asynccontextmanager
async def world_with_generator(
    *, audited: bool = False
) -> AsyncIterator[tuple[World, Generator, list[str]]]:
    """No service runs yet. The last value is the flags of a bridge that gets the generated pods."""
    async with (
        fresh_world(scheduling=True, audited=audited) as world,
        ApiProxy(world).serving() as proxy,
    ):
        await world.start(*SERVICES)
        (model,) = await Space(world, "default").running(replicas=1)
        await world.stop(*SERVICES)
        await world.restart_nats(wipe=True)
        await world.cluster.install_crd(custom_resource_definition(counter.Herd))
        names = ({"metadata": {"namespace": "default", "name": f"herd-{i}"}} for i in range(HERDS))
        generator = Generator(model, await together(*(world.kube.create(HERD, n) for n in names)))
        proxy.intercept = generator.serve
        yield world, generator, ["--kubeconfig", str(proxy.kubeconfig)]


async def until_counted(world: World, pods: int) -> None:
    async def check() -> None:
        await asyncio.sleep(1)
        herds = await world.kube.list(HERD)
        assert all(each.get("status", {}).get("pods") == pods for each in herds)

    await eventually(check, 900)
