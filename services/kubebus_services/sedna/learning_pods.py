"""Renders a FederatedLearningJob's pods, and the annotations that identify them. No I/O."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from kubebus import Json, Stalled
from kubebus_schemas.apis.sedna import FederatedLearningJob
from kubebus_schemas.kinds import Pod
from kubebus_services.sedna import workers
from kubebus_services.sedna.errors import invalid_spec
from kubebus_services.sedna.storage import Source, Storage, digest
from kubebus_services.sedna.workers import WorkerOptions

AGGREGATION, TRAIN = "aggregation", "train"
PORT = 7363
MAX_NAME_LENGTH = 51
_MAX_TRAINERS = 1000
"""Each reconcile renders every worker, and 1,000 take about 0.3 s."""

_PREFIX = "kubebus.dev/sedna-"
_NO_OPTIONS = WorkerOptions(lc_server="", storage_initializer_image="")


class Sources(NamedTuple):
    model: Source
    datasets: Sequence[Source]
    pretrained: Source | None = None
    aggregation_data: Source | None = None


class PodIdentity(NamedTuple):
    """Each field is an annotation of the pod. All are empty if another controller created it."""

    revision: str
    run: str
    """Differs each time that training starts, so that an earlier run's reports are ignored."""
    slot: str
    attempt: str
    worker: str
    model: str
    spec: str
    """A digest of the job's spec, which unlike the revision needs no Model or Dataset."""

    @classmethod
    def of(cls, pod: Pod) -> "PodIdentity":
        return cls(*(pod.metadata.annotations.get(_PREFIX + name, "") for name in cls._fields))

    def annotations(self) -> dict[str, str]:
        return {_PREFIX + key: value for key, value in self._asdict().items()}


@dataclass(frozen=True)
class Worker:
    slot: str
    """`aggregation`, or `train-<index>`."""
    field: str
    template: Json


@dataclass(frozen=True)
class Revision:
    """All the pods that one state of a job and its references asks for."""

    job: FederatedLearningJob
    workers: Sequence[Worker]
    hash: str

    @cached_property
    def _spec_digest(self) -> str:
        """The spec grows with the workers, so one digest for each would take quadratic time."""
        return digest(self.job.spec)

    def identity(self, worker: Worker, run: str, attempt: int) -> PodIdentity:
        uid, model = self.job.metadata.uid, self.job.spec.aggregation_worker.model.name
        role = "agg" if worker.slot == AGGREGATION else TRAIN
        name = f"{role}worker-{digest(uid, worker.slot, self.hash, run)}"
        return PodIdentity(
            self.hash, run, worker.slot, str(attempt), name, model, self._spec_digest
        )

    def pod(self, worker: Worker, run: str, attempt: int) -> Json:
        uid, identity = self.job.metadata.uid, self.identity(worker, run, attempt)
        given, spec = worker.template["metadata"], worker.template["spec"]
        metadata = {
            "name": f"{self.job.name}-{worker.slot}-{digest(uid, self.hash, attempt)}",
            "labels": given["labels"],
            "annotations": (given.get("annotations") or {}) | identity.annotations(),
            "finalizers": given.get("finalizers"),
        }
        containers = [_with_worker_name(each, identity.worker) for each in spec["containers"]]
        return {"metadata": metadata, "spec": spec | {"containers": containers}}


def _with_worker_name(container: Json, name: str) -> Json:
    env = [e | {"value": name} if e["name"] == "WORKER_NAME" else e for e in container["env"]]
    return container | {"env": env}


def check_trainers(job: FederatedLearningJob) -> None:
    if not (count := len(job.spec.training_workers)):
        raise invalid_spec("spec.trainingWorkers is empty; add a trainer")
    if count > _MAX_TRAINERS:
        raise invalid_spec(
            f"spec.trainingWorkers has {count} trainers; use {_MAX_TRAINERS} at most"
        )


def revision_of(
    job: FederatedLearningJob,
    sources: Sources,
    options: WorkerOptions,
    running: Collection[str] = (),
) -> Revision:
    """`running` has the revisions of the job's pods. A run with writable mounts keeps them."""
    with contextlib.suppress(Stalled):
        writable = _workers(job, sources, options, all_writable=True)
        if (hash := _hash(writable)) in running:
            return Revision(job, writable, hash)
    # The controller's options are left out, or a change of one would restart every job.
    hash = _hash(_workers(job, sources, _NO_OPTIONS))
    return Revision(job, _workers(job, sources, options), hash)


def _hash(workers: Sequence[Worker]) -> str:
    return digest([worker.template for worker in workers])


def _workers(
    job: FederatedLearningJob, sources: Sources, options: WorkerOptions, all_writable: bool = False
) -> list[Worker]:
    spec = job.spec
    common = {
        "NAMESPACE": job.metadata.namespace,
        "JOB_NAME": job.name,
        "WORKER_NAME": "",  # it depends on the revision's hash
        "PARTICIPANTS_COUNT": str(len(spec.training_workers)),
        "TRANSMITTER": "s3" if sources.aggregation_data else "ws",
    }
    for_trainers = {
        "AGG_IP": workers.address_of(job, AGGREGATION),
        "AGG_PORT": str(PORT),
        "MODEL_NAME": spec.aggregation_worker.model.name,
        "LC_SERVER": options.lc_server,
    }

    def worker(slot: str, field: str, given: Json, own: Json, dataset: Source | None) -> Worker:
        template = workers.pod_template(
            given,
            field,
            labels=workers.labels_of(job, TRAIN if dataset else AGGREGATION),
            variables=common | own,
            storage=_storage(sources, dataset, all_writable),
            options=options,
            defaults={"restartPolicy": "OnFailure"},
            overrides={"hostNetwork": True} if dataset else None,
            writes_downloads=True,  # trainers save to MODEL_URL
        )
        return Worker(slot, field, template)

    aggregator = worker(
        AGGREGATION,
        "spec.aggregationWorker.template",
        spec.aggregation_worker.template,
        {"AGG_BIND_PORT": str(PORT)},
        None,
    )
    trainers = [
        worker(
            f"{TRAIN}-{index}",
            f"spec.trainingWorkers[{index}].template",
            trainer.template,
            for_trainers | {"DATASET_NAME": trainer.dataset.name},
            sources.datasets[index],
        )
        for index, trainer in enumerate(spec.training_workers)
    ]
    return [aggregator, *trainers]


def _storage(sources: Sources, dataset: Source | None, all_writable: bool) -> Storage:
    storage = Storage(all_writable)
    storage.add("MODEL_URL", sources.model, writes=True)
    if sources.pretrained:
        storage.add("PRETRAINED_MODEL_URL", sources.pretrained)
    if sources.aggregation_data:
        storage.add("AGG_DATA_PATH", sources.aggregation_data, writes=True, download=False)
    if dataset:
        storage.add("TRAIN_DATASET_URL", dataset)
    return storage
