"""Pods a second, from the first set's creation until all pods exist. No pod is scheduled."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

from bench.chart import bar_chart
from bench.harness import (
    Plan,
    alternating,
    create_all,
    fresh_world,
    ratio,
    start_kopf,
    summary,
    until_quiet,
    use_last_release,
)
from bench.programs import kopf_sets
from kubebus.kube.client import resource_path
from kubebus.kube.transport import Request
from kubebus.local import server_flags
from kubebus.runtime.tasks import alongside
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.core.crd import custom_resource_definition
from kubebus_schemas.core.objects import Api
from kubebus_schemas.kinds import Pod, StatefulSet
from tests.support.releases import LAST_RELEASE
from tests.support.sets import manifest, template
from tests.support.world import BRIDGE, SCALE, UPDATE, World

REPLICA_SETS = Api("apps", "v1", "ReplicaSet", "replicasets")
Contender = Callable[[World], Awaitable[Api]]
"""Gets ready, and returns the kind to create."""


async def direct(world: World) -> Api:
    return Pod.api


async def built_in(world: World, api: Api, *, throttled: bool = False) -> Api:
    cluster, name = world.cluster, "kube-controller-manager"
    await cluster.servers[name].stop()
    flags = [
        each for each in server_flags.controller_manager(cluster.directory) if "-api-" not in each
    ]
    cluster.spawn_server(name, flags if throttled else [*flags, "--kube-api-qps=-1"])
    await world.namespace("controllers-have-started")
    return api


async def kopf(world: World) -> Api:
    await world.cluster.install_crd(custom_resource_definition(kopf_sets.PodSet))
    await start_kopf(world, kopf_sets)
    return kopf_sets.PodSet.api


async def kubebus(world: World) -> Api:
    await world.start(BRIDGE, SCALE, UPDATE)
    return CollaSet.api


async def released(world: World) -> Api:
    await use_last_release(world)
    return await kubebus(world)


async def count_pods(world: World, namespace: str = "default") -> int:
    page = await world.kube.call(Request("GET", resource_path(Pod.api, namespace), {"limit": "1"}))
    return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)


async def pods_a_second(contender: Contender, sets: int = 100, pods: int = 20) -> float:
    async with fresh_world() as world:
        api = await contender(world)
        manifests = [manifest("default", f"set-{i}", replicas=pods) for i in range(sets)]
        if api == StatefulSet.api:
            for each in manifests:
                each["spec"] |= {"podManagementPolicy": "Parallel", "serviceName": "none"}
        if api == Pod.api:
            metadata = {"namespace": "default", "generateName": "pod-", "labels": {"app": "web"}}
            manifests = [template() | {"metadata": metadata}] * sets * pods
        await until_quiet(world)
        began = time.monotonic()
        async with alongside(create_all(world, api, manifests)):
            while left := sets * pods - await count_pods(world):
                await asyncio.sleep(min(max(left / 2000, 0.02), 2))  # counting costs etcd a scan
        return round(sets * pods / (time.monotonic() - began), 1)


async def beside_peers(plan: Plan) -> None:
    contenders: dict[str, Contender] = {
        "direct": direct,
        "replicaset": partial(built_in, api=REPLICA_SETS),
        "statefulset": partial(built_in, api=StatefulSet.api),
        "kopf": kopf,
        "kubebus": kubebus,
        LAST_RELEASE: released,
        "replicaset-default": partial(built_in, api=REPLICA_SETS, throttled=True),
    }
    runs = {name: partial(pods_a_second, each) for name, each in contenders.items()}
    rates = await alternating(plan, runs)
    medians = {name: summary(name, each, "pods a second") for name, each in rates.items()}
    for peer in ("kopf", "replicaset", "statefulset", LAST_RELEASE, "replicaset-default", "direct"):
        ratio(medians, "kubebus", peer)
    if plan.chart:
        plan.chart.write_text(bar_chart("Pods created a second, in 100 sets of 20", rates))


async def at_larger_sizes(plan: Plan) -> None:
    shapes = {f"{sets}x{pods}": (sets, pods) for sets, pods in ((100, 20), (1000, 20), (1, 2000))}
    runs = {name: partial(pods_a_second, kubebus, *shape) for name, shape in shapes.items()}
    medians = {
        name: summary(name, [1000 / each for each in rates], "ms a pod")
        for name, rates in (await alternating(plan, runs)).items()
    }
    for name in ("1000x20", "1x2000"):
        ratio(medians, name, "100x20")
