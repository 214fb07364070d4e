"""Inference services and learning jobs under random edits, with an agent that counts."""

import asyncio
import contextlib
from collections import Counter

from kubebus.kube.client import version_of
from kubebus.kube.errors import KubeError
from kubebus.runtime.tasks import alongside
from kubebus_schemas.apis.sedna import Dataset, Model
from kubebus_schemas.kinds import Deployment, Pod
from kubebus_services.sedna import inference, learning
from tests.integration.sedna.specs import (
    env_of,
    inference_spec,
    learning_spec,
    mining,
    template,
    trainers,
)
from tests.integration.sedna.support import FL, JI, SednaClient
from tests.invariants.chaos.faults import stored_version
from tests.invariants.chaos.recorder import WatchRecorder
from tests.invariants.chaos.workload import CheckResult, Workload
from tests.support.sets import bulky_env, labels_of, name_of

BUSY, QUIET = ("busy-0", "busy-1"), "quiet"
JOB_NAME = "federatedlearningjob.sedna.io/name"
RECORDED = (Deployment, Pod)


def is_quiet(document):
    return name_of(document).startswith(f"{QUIET}-")


def batch_size(pod):
    return int(env_of(pod)["batch_size"])


class Sedna(Workload):
    """Each edit raises a number, so a worker that goes back to an old spec shows."""

    services = (inference.service.name, learning.service.name)
    creators = services
    env = {"KUBEBUS_COUNT_SECONDS": "2", "KUBEBUS_RETRY_SECONDS": "2"}
    views = tuple(
        view
        for controller in (inference.controller, learning.controller)
        for view in (controller.view, *controller.owns.values())
    )
    admitted = {Pod.api: ["CREATE"], Deployment.api: ["CREATE", "UPDATE"]}

    @classmethod
    @contextlib.asynccontextmanager
    async def prepared(cls, testbed):
        root = testbed.world.path / "node"
        root.mkdir()
        flags = ["--name", "edge", "--port", "0", "--host-root", str(root), "--allow", "/"]
        testbed.undisturbed.append(testbed.world.spawn("sedna-agent", *flags))
        yield root

    def __init__(self, testbed, seed, random):
        super().__init__(testbed, seed, random)
        self.sedna = SednaClient(self.world, f"chaos-{seed}")
        self.sedna.kube = testbed.observer
        self.file = testbed.shared / f"{seed}.txt"
        self.edits, self.recorders = 0, []

    @contextlib.asynccontextmanager
    async def observed(self):
        kube, namespace = self.sedna.kube, self.sedna.namespace
        await self.world.namespace(namespace)
        since = await stored_version(kube)
        self.recorders = [WatchRecorder(kube, kind.api, namespace, since) for kind in RECORDED]
        async with alongside(*(recorder.run() for recorder in self.recorders)):
            yield

    async def start(self):
        self.file.touch()
        await self.sedna.references()
        await self.sedna.dataset("counted", f"/{self.file.name}", "txt")
        for name in (*BUSY, QUIET):
            await self.sedna.create(JI, name, **inference_spec({"hardExampleMining": mining("0")}))
            await self.sedna.create(FL, name, **learning_spec(trainingWorkers=trainers(2, "0")))

    async def keep_editing(self):
        while True:
            await asyncio.sleep(self.random.uniform(0.2, 1.5))
            async with self.lock:
                with contextlib.suppress(KubeError):
                    await self._edit(self.random.choice(BUSY), self.random.random())

    async def _edit(self, name, dice):
        self.edits += 1
        if dice < 0.3:
            await self.sedna.edit(
                JI, name, edgeWorker={"hardExampleMining": mining(str(self.edits))}
            )
        elif dice < 0.6:
            await self.sedna.edit(FL, name, trainingWorkers=trainers(2, str(self.edits)))
        elif dice < 0.8:
            await self.delete_something(self.random)
        else:
            with self.file.open("a") as file:
                file.write("sample\n")

    async def delete_something(self, random):
        kind = random.choice(RECORDED)
        with contextlib.suppress(KubeError):
            names = [
                name for name, each in (await self.sedna.all(kind)).items() if not is_quiet(each)
            ]
            for name in random.sample(names, min(1, len(names))):
                await self.sedna.delete(kind, name)

    @contextlib.asynccontextmanager
    async def enormous_objects(self, namespace):
        sedna, bulky = SednaClient(self.world, namespace), template(env=bulky_env())
        sedna.kube = self.testbed.observer
        await sedna.references()
        await sedna.create(JI, "ji", **inference_spec(cloud={"template": bulky}))
        await sedna.create(FL, "fl", **learning_spec(trainingWorkers=trainers(1, env=bulky_env())))
        await sedna.status(JI, "ji", "Running", active=2)
        await sedna.status(FL, "fl", "Running", active=2)
        yield "a service and a job of 900 KB"
        await sedna.clear()

    async def check_converged(self):
        deployments, pods = [await self.sedna.all(kind) for kind in RECORDED]
        for name, service in (await self.sedna.all(JI)).items():
            assert_running(service, active=2)
            (wanted,) = service["spec"]["edgeWorker"]["hardExampleMining"]["parameters"]
            edge = deployments.get(f"{name}-deployment-edge")
            assert edge
            assert f'"{wanted["value"]}"' in env_of(edge)["HEM_PARAMETERS"]
        for name, job in (await self.sedna.all(FL)).items():
            assert_running(job, active=3)
            wanted = batch_size(job["spec"]["trainingWorkers"][0]["template"])
            own = [pod for pod in pods.values() if labels_of(pod).get(JOB_NAME) == name]
            assert [env_of(pod).get("batch_size") for pod in own] == [None, *[str(wanted)] * 2]
        counted = (await self.sedna.get(Dataset, "counted")).get("status", {})
        assert counted.get("numberOfSamples") == len(self.file.read_text().splitlines())
        assert "status" not in await self.sedna.get(Model, "big")

    def check_history(self):
        deployments, pods = (recorder.events for recorder in self.recorders)
        violations = [
            f"{name_of(document)} was disturbed, though nothing of its owner's was edited"
            for type, document in [*deployments, *pods]
            if is_quiet(document) and (type == "DELETED" or document["metadata"]["generation"] > 1)
        ]
        counts = Counter(edits=self.edits)
        newest = Counter()
        for type, pod in pods:
            if type == "ADDED" and "-train-" in name_of(pod):
                counts["trainers created"] += 1
                job, version = labels_of(pod)[JOB_NAME], version_of(pod)
                late = any(start <= version <= end for start, end in self.late_windows)
                if batch_size(pod) < newest[job] and not late:
                    violations.append(f"{name_of(pod)} was made from an older spec than its peers")
                newest[job] = max(newest[job], batch_size(pod))
        return CheckResult(violations, counts)

    def writes_since(self, mark):
        return self.world.writes(mark, self.sedna.namespace)

    def history(self):
        return {k.api.plural: c.events for k, c in zip(RECORDED, self.recorders, strict=True)}

    async def clear(self):
        await self.sedna.clear()


def assert_running(owner, active):
    status = owner.get("status", {})
    assert status.get("observedGeneration") == owner["metadata"]["generation"], status
    seen = status["conditions"][-1]["type"], status["active"], status["failed"]
    assert seen == ("Running", active, 0), status
