"""The disturbances of the benchmark `overload`. Each checks that it took effect."""

import asyncio
import contextlib
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import NoReturn

import msgspec
from aiohttp import web

from bench import generated_pods
from bench.bystander import Bystander, Sample
from bench.creation import count_pods
from bench.harness import until_quiet
from bench.programs import controlled_counter, outdated_scale
from kubebus.kube.transport import Request
from kubebus.local.processes import ChildProcess
from kubebus.runtime.tasks import alongside, together
from kubebus.testing import eventually
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.core.crd import custom_resource_definition
from kubebus_schemas.core.objects import Json, Key
from kubebus_schemas.kinds import CustomResourceDefinition, Pod
from tests.support.limits import MIB, peak_bytes
from tests.support.proxies import ApiProxy, TcpProxy, kubeconfig_through
from tests.support.sets import ALL_AT_ONCE, Space, bulky_env, template
from tests.support.stream_junk import store_junk, store_short_owners_table
from tests.support.webhooks import hanging_webhook
from tests.support.world import BRIDGE, LIFECYCLE, NODE, SCALE, SERVICES, World, probe

KILLED_AT_BYTES = 2048 * MIB


class Trial:
    """One disturbance on a fresh cluster, and what was measured."""

    def __init__(self, world: World, stack: contextlib.AsyncExitStack) -> None:
        self.world, self.stack = world, stack
        self.bystander, self.noisy = Bystander(world), Space(world, "noisy")
        self.samples: dict[str, list[Sample]] = {}
        self.figures: dict[str, tuple[float, str]] = {}
        self.peak_bytes: Counter[str] = Counter()
        self.failures: list[str] = []
        self._children: list[tuple[str, ChildProcess]] = []
        self._began = time.monotonic()

    def __str__(self) -> str:
        return f"{time.monotonic() - self._began:.0f} s, {len(self.failures)} failures"

    def spawn(self, service: str, *flags: str) -> ChildProcess:
        child = self.world.spawn(service, *flags)
        self._children.append((Path(service).stem, child))
        return child

    async def start(self, *services: str) -> None:
        for service in services:
            self.spawn(service)
        await self.world.ready(*services)

    async def stop(self, *services: str) -> None:
        self.read_memory()
        stopping = [child for service in services for child in self.world.replicas(service)]
        self._children = [each for each in self._children if each[1] not in stopping]
        await self.world.stop(*services)

    def read_memory(self) -> None:
        nats = peak_bytes(self.world.cluster.servers["nats-server"])
        self.peak_bytes["nats-server"] = max(self.peak_bytes["nats-server"], nats)
        for name, child in list(self._children):
            self.peak_bytes[name] = max(self.peak_bytes[name], peak := peak_bytes(child))
            if peak > KILLED_AT_BYTES:
                child.process.kill()
            elif not child.running:
                self._children.remove((name, child))
                self.failures.append(str(child.failure("died")))

    async def watch_memory(self) -> NoReturn:
        while True:
            self.read_memory()
            await asyncio.sleep(0.5)

    async def sample(self, phase: str = "", during: Awaitable[object] | None = None) -> None:
        self.samples[phase] = await self.bystander.sample(during)

    async def recovery(self, after: str) -> None:
        """Measures a pause that no design avoids, such as a start, a lease or a list."""
        seconds = await self.bystander.add_a_pod_in_each_shard()
        self.figures[f"recovery after {after}"] = seconds, "s"

    async def noisy_pods(self) -> int:
        return await count_pods(self.world, self.noisy.namespace)

    async def until_noisy_pods(self, count: int) -> None:
        while await self.noisy_pods() < count:
            await asyncio.sleep(1)


Disturbance = Callable[[Trial], Awaitable[None]]


async def nothing(trial: Trial) -> None:
    """No disturbance."""
    await trial.sample()


async def huge(trial: Trial) -> None:
    """As many replicas as the CRD accepts of 2,000,000,000 and 150,000, under a quota of 10."""
    await trial.noisy.quota(pods=10)
    trial.figures["replicas accepted"] = await trial.noisy.create_huge(), ""
    await trial.sample(during=trial.noisy.status("huge", Scale="ScaleOutFailed"))
    trial.figures["its pods"] = await trial.noisy_pods(), ""


async def huge_without_limit(trial: Trial) -> None:
    """2,000,000,000 replicas under a quota of 10, with no limit in the CRD, as in upstream's."""
    kube, crd = trial.world.kube, custom_resource_definition(CollaSet)
    spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    spec["properties"]["replicas"] = {"type": "integer", "format": "int32"}
    await kube.patch(CustomResourceDefinition.api, Key.of(crd), {"spec": crd["spec"]})
    await trial.noisy.quota(pods=10)

    async def is_accepted() -> bool:
        if await trial.noisy.create_huge() == 2_000_000_000:
            return True
        await trial.noisy.delete("huge")
        await trial.noisy.gone("huge")
        return False

    await asyncio.sleep(1)  # the API server takes a moment to use the new schema
    await eventually(is_accepted)
    await trial.sample(during=trial.noisy.status("huge"))
    trial.figures["its pods"] = await trial.noisy_pods(), ""


async def replace(trial: Trial) -> None:
    """A Replace rollout of 2,000 pods at once, begun while collaset-scale was down."""
    noisy, pods = trial.noisy, 2000
    await noisy.create(replicas=pods, updateStrategy=ALL_AT_ONCE | {"podUpgradePolicy": "Replace"})
    while (await noisy.kube.get(CollaSet.api, noisy.key())).get("status", {}).get(
        "updatedAvailableReplicas"
    ) != pods:
        await asyncio.sleep(1)
    await trial.stop(SCALE)
    await noisy.edit(template=template("app:v2"))
    await asyncio.sleep(2)
    await until_quiet(trial.world)
    trial.spawn(SCALE)
    await trial.recovery("the start")
    await trial.sample(during=trial.until_noisy_pods(pods + 1))
    assert (await noisy.status(observed=False))["updatedReplicas"] > 0


async def webhook(trial: Trial) -> None:
    """20 sets behind a pod webhook that hangs for 10 s."""
    world, noisy = trial.world, trial.noisy
    hanging = hanging_webhook(world, world.kube, {Pod.api: ["CREATE"]}, noisy.namespace)
    reviews = await trial.stack.enter_async_context(hanging)
    await asyncio.sleep(1)  # the API server takes a moment to use it
    await together(*(noisy.create(f"set-{number}") for number in range(20)))
    await trial.sample(during=asyncio.sleep(25))
    assert reviews
    assert await trial.noisy_pods() == 0
    trial.figures["requests held"] = len(reviews), ""


async def large_pods(trial: Trial) -> None:
    """A set of 450 pods of 900 KB that hardly compress, and then a NATS wipe."""
    # Each change of these pods would store another 400 MB, and etcd takes 2 GB.
    await trial.stop(NODE, LIFECYCLE)
    await trial.world.cluster.servers["kube-scheduler"].stop()
    await trial.noisy.create(replicas=450, template=template(env=bulky_env()))

    async def until_counted() -> None:
        # Counting them with a list would cost the API server more than kubebus does.
        await eventually(partial(trial.noisy.status, replicas=450), 600)

    await trial.sample("while they are created", until_counted())
    await trial.world.restart_nats(wipe=True)
    await trial.recovery("the wipe")
    await trial.sample("after that")


async def new_view(trial: Trial) -> None:
    """A new service's view of 150,000 generated pods is listed beside the running watch."""
    world, kube = trial.world, trial.world.kube
    (model,) = await trial.noisy.running(replicas=1)
    await world.cluster.install_crd(custom_resource_definition(controlled_counter.Herd))
    keys = (trial.noisy.key(f"herd-{number}") for number in range(generated_pods.HERDS))
    herds = await together(
        *(kube.create(generated_pods.HERD, {"metadata": k._asdict()}) for k in keys)
    )
    proxy = await trial.stack.enter_async_context(ApiProxy(world).serving())
    await trial.stop(BRIDGE)
    trial.spawn(BRIDGE, "--kubeconfig", proxy.kubeconfig)
    await world.ready(*SERVICES)
    await trial.bystander.add_a_pod_in_each_shard()
    proxy.intercept = partial(
        _list_generated_pods, world, generated_pods.Generator(model, herds), {}
    )
    began = time.monotonic()
    trial.spawn(controlled_counter.__file__)
    await trial.sample(during=generated_pods.until_counted(world, generated_pods.PODS_EACH))
    trial.figures["until the new service had counted"] = time.monotonic() - began, "s"


async def _list_generated_pods(
    world: World,
    generator: generated_pods.Generator,
    snapshot: Json,
    request: web.Request,
    forward: Callable[[], Awaitable[web.StreamResponse]],
) -> web.StreamResponse:
    """Answers a list of all pods with the real ones, followed by the generated ones."""
    if request.path != "/api/v1/pods" or "watch" in request.query:
        return await forward()
    if "continue" not in request.query:
        selector = request.query.get("labelSelector", "")
        page = await world.kube.call(Request("GET", request.path, {"labelSelector": selector}))
        snapshot.update(real=page["items"], version=page["metadata"]["resourceVersion"])
    real, start = snapshot["real"], int(request.query.get("continue", 0))
    total = len(real) + generated_pods.PODS
    end = min(start + int(request.query.get("limit", total)), total)
    items = real[start:end]
    for index in range(max(start - len(real), 0), end - len(real)):
        items.append(pod := generator.pod(index))
        pod["metadata"]["resourceVersion"] = snapshot["version"]
    metadata = {"resourceVersion": snapshot["version"], "continue": str(end) if end < total else ""}
    body = msgspec.json.encode({"kind": "PodList", "metadata": metadata, "items": items})
    return web.Response(body=body, content_type="application/json")


async def cold_start(trial: Trial) -> None:
    """3,000 new sets of one pod are there when the services start."""
    await trial.stop(*SERVICES)
    await together(*(trial.noisy.create(f"set-{number}", replicas=1) for number in range(3000)))
    await until_quiet(trial.world)
    began = time.monotonic()

    async def first_pod() -> None:
        while not await trial.noisy_pods():
            await asyncio.sleep(0.1)
        trial.figures["from the start to their first pod"] = time.monotonic() - began, "s"

    for service in SERVICES:
        trial.spawn(service)
    await together(first_pod(), trial.recovery("the start"))
    await trial.sample()
    rate = await trial.noisy_pods() / (time.monotonic() - began)
    trial.figures["their pods, since the start"] = rate, "a second"


async def junk(trial: Trial) -> None:
    """Junk in the streams every 2 s; then junk in place of live messages; then a bad table."""
    chance = random.Random(0)

    async def keep_storing(mirrors: bool) -> NoReturn:
        while True:
            await store_junk(trial.world, chance, overwrite=False, mirrors=mirrors)
            await asyncio.sleep(2)

    for phase, mirrors in (("with the mirrors spared", False), ("with the mirrors too", True)):
        async with alongside(keep_storing(mirrors)):
            await trial.sample(phase)
    await store_junk(trial.world, chance, overwrite=True)
    await trial.recovery("overwritten messages")
    await store_short_owners_table(trial.world, SCALE)
    await trial.recovery("a table of 3 owners")
    await trial.world.ready(*SERVICES)


async def outdated(trial: Trial) -> None:
    """Every reconcile of 20 sets raises Outdated."""
    await trial.stop(SCALE)
    child = trial.spawn(outdated_scale.__file__)
    await trial.world.ready(SCALE)
    await together(*(trial.noisy.create(f"set-{number}") for number in range(20)))
    await trial.sample()
    assert 'outcome="restarted"' in (await probe(child, "/metrics"))[1]
    assert await trial.noisy_pods() == 0


async def unready_replica(trial: Trial) -> None:
    """A second replica of collaset-scale never gets ready, because it cannot reach the API."""
    world = trial.world
    link = await trial.stack.enter_async_context(
        TcpProxy(world.cluster.state.ports["api"]).serving()
    )
    link.cut()
    child = trial.spawn(SCALE, "--kubeconfig", kubeconfig_through(world, link.port))
    await trial.sample()
    assert (await probe(child, "/readyz"))[0] != 200


DISTURBANCES: dict[str, Disturbance] = {
    each.__name__.replace("_", "-"): each
    for each in (
        *(nothing, huge, huge_without_limit, replace, webhook, large_pods),
        *(new_view, cold_start, junk, outdated, unready_replica),
    )
}
