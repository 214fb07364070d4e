"""The scenario of `kubebus demo`: a CollaSet finishes an update while its scale-out fails.

The demo follows the status feed, prints each change, and fails if a step does not happen.
"""

import asyncio
import tempfile
from collections.abc import Callable
from pathlib import Path

from kubebus.bus.connection import connected
from kubebus.feed.latest import Subscriber
from kubebus.kube.client import Kube
from kubebus.local.cluster import BASE_SERVICES, LocalCluster, local_cluster
from kubebus.local.programs import Progress
from kubebus.runtime.errors import KubebusError, one_line
from kubebus.runtime.tasks import alongside
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.core.objects import Api, Json, Key
from kubebus_schemas.feed import ObjectStatus, StatusEvent
from kubebus_schemas.kinds import Pod
from kubebus_schemas.wire.subjects import key_tokens, resource_tokens

_SERVICES = (*BASE_SERVICES, "collaset-scale", "collaset-update", "pod-lifecycle")
_QUOTAS = Api("", "v1", "ResourceQuota", "resourcequotas")
_QUOTA, _WEB = Key("default", "pods"), Key("default", "web")
_OLD_IMAGE, _NEW_IMAGE = "nginx:1.26", "nginx:1.27"
_STEP_SECONDS = 90


async def run_demo(progress: Progress) -> None:
    """Runs the scenario on a temporary local cluster."""
    with tempfile.TemporaryDirectory(prefix="kubebus-demo-") as directory:
        async with local_cluster(Path(directory), progress, durable=False) as cluster:
            await cluster.start_services(_SERVICES, progress)
            await run_scenario(cluster)
    _print_line("The update never waited for the scale-out. The cluster has been removed.")


async def run_scenario(cluster: LocalCluster) -> None:
    kube, printer = cluster.kube, _StatusPrinter()
    web = f"{resource_tokens(CollaSet.api.group, CollaSet.api.plural)}.{key_tokens(_WEB)}"
    async with (
        connected(cluster.settings, "kubebus-demo") as bus,
        alongside(Subscriber(bus, printer.receive, web).run()),
    ):
        _print_heading(f"1. A CollaSet of 3 pods of {_OLD_IMAGE}, under a quota of 3 pods")
        await _set_quota(kube, 3)
        await _apply_collaset(kube, 3, _OLD_IMAGE)
        await printer.wait_for("3 available pods", lambda data: _is_done(data, 1, 3))
        originals = await _pod_uids(kube, _OLD_IMAGE)

        _print_heading(f"2. One edit asks for 5 pods and for {_NEW_IMAGE}")
        await _apply_collaset(kube, 5, _NEW_IMAGE)
        await printer.wait_for(
            "3 updated pods while the quota refuses more",
            lambda data: _is_done(data, 2, 3) and "exceeded quota" in _scale_failure(data),
        )
        if len(originals) != 3 or await _pod_uids(kube, _NEW_IMAGE) != originals:
            raise KubebusError("the demo failed: the 3 pods were not all updated in place")

        _print_heading("3. The quota is lifted")
        await _set_quota(kube, 5)
        await printer.wait_for(
            "5 available pods", lambda data: _is_done(data, 2, 5) and not _scale_failure(data)
        )
        if len(await _pod_uids(kube, _NEW_IMAGE)) != 5:
            raise KubebusError("the demo failed: 5 pods do not run the new image")
        print()


class _StatusPrinter:
    """Prints the CollaSet's status when it changes, and waits for an expected status."""

    def __init__(self) -> None:
        self._latest: ObjectStatus | None = None
        self._changed = asyncio.Event()
        self._line = self._failure = ""

    def receive(self, event: StatusEvent) -> None:
        self._latest = data = event.data
        self._changed.set()
        count, scale, update = data.status.get, data.condition("Scale"), data.condition("Update")
        if not (scale and update) or count("observedGeneration") != data.generation:
            return
        line = (
            f"Scale={scale['status']:<5} Update={update['status']:<5} pods={count('replicas')} "
            f"updated={count('updatedReplicas')} available={count('availableReplicas')}"
        )
        if line != self._line:
            _print_line(f"feed> {line}")
        if (failure := _scale_failure(data)) and not self._failure:
            _print_line(f"feed> {failure}")
        self._line, self._failure = line, failure

    async def wait_for(self, what: str, holds: Callable[[ObjectStatus], bool]) -> None:
        try:
            async with asyncio.timeout(_STEP_SECONDS):
                while not (self._latest and holds(self._latest)):
                    self._changed.clear()
                    await self._changed.wait()
        except TimeoutError:
            last = self._latest.status if self._latest else "nothing"
            raise KubebusError(
                f"the demo failed: the feed never showed {what}, but {last}"
            ) from None


def _print_line(text: str) -> None:
    print(one_line(text), flush=True)


def _print_heading(text: str) -> None:
    print(f"\n{text}", flush=True)


def _is_done(data: ObjectStatus, generation: int, pods: int) -> bool:
    counts = ("replicas", "availableReplicas", "updatedAvailableReplicas")
    wanted = {"observedGeneration": generation} | dict.fromkeys(counts, pods)
    return wanted.items() <= data.status.items()


def _scale_failure(data: ObjectStatus) -> str:
    scale = data.condition("Scale") or {}
    return f"{scale['reason']}: {scale['message']}" if scale.get("status") == "False" else ""


async def _pod_uids(kube: Kube, image: str) -> set[str]:
    """Returns the UIDs of the pods that run the image."""
    return {
        pod["metadata"]["uid"]
        for pod in await kube.list(Pod.api, _WEB.namespace)
        if [each["image"] for each in pod["status"].get("containerStatuses", ())] == [image]
    }


async def _apply_object(kube: Kube, api: Api, key: Key, spec: Json) -> None:
    manifest = {"apiVersion": api.api_version, "kind": api.kind, "spec": spec}
    await kube.patch(api, key, manifest | {"metadata": key._asdict()}, type="apply")


async def _apply_collaset(kube: Kube, replicas: int, image: str) -> None:
    labels = {"app": "web"}
    pod = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "web", "image": image}]},
    }
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": pod}
    await _apply_object(kube, CollaSet.api, _WEB, spec)


async def _set_quota(kube: Kube, pods: int) -> None:
    """Returns once the quota's status has the limit, because only then is it enforced."""
    hard = {"pods": str(pods)}
    await _apply_object(kube, _QUOTAS, _QUOTA, {"hard": hard})
    async with asyncio.timeout(_STEP_SECONDS):
        while (await kube.get(_QUOTAS, _QUOTA) or {}).get("status", {}).get("hard") != hard:
            await asyncio.sleep(0.05)
