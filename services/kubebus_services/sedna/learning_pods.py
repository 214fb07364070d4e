"""The pods of a FederatedLearningJob, and what each records about itself. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from kubebus import Json
from kubebus_schemas.kinds import Pod
from kubebus_schemas.sedna import FederatedLearningJob
from kubebus_services.sedna import workers
from kubebus_services.sedna.storage import Source, Storage, digest
from kubebus_services.sedna.workers import WorkerOptions

AGGREGATION, TRAIN = "aggregation", "train"
PORT = 7363
LONGEST_NAME = 51

_PREFIX = "kubebus.dev/sedna-"


class Sources(NamedTuple):
    model: Source
    datasets: Sequence[Source]
    pretrained: Source | None = None
    aggregation_data: Source | None = None


class Stamp(NamedTuple):
    """Kept in a pod's annotations. A pod that another controller made has a blank one."""

    revision: str
    run: str
    """Tells this start of the revision from an earlier one, whose reports may still be around."""
    slot: str
    attempt: str
    worker: str
    model: str
    spec: str
    """A digest of the job's spec, which unlike the revision needs no Model or Dataset."""

    @classmethod
    def of(cls, pod: Pod) -> "Stamp":
        return cls(*(pod.metadata.annotations.get(_PREFIX + name, "") for name in cls._fields))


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

    @cached_property
    def hash(self) -> str:
        return digest([worker.template for worker in self.workers])

    def pod(self, worker: Worker, run: str, attempt: int) -> Json:
        uid, model = self.job.metadata.uid, self.job.spec.aggregation_worker.model.name
        role = "agg" if worker.slot == AGGREGATION else TRAIN
        name = f"{role}worker-{digest(uid, worker.slot, self.hash, run)}"
        stamp = Stamp(self.hash, run, worker.slot, str(attempt), name, model, digest(self.job.spec))
        given, spec = worker.template["metadata"], worker.template["spec"]
        annotations = {_PREFIX + key: value for key, value in stamp._asdict().items()}
        metadata = {
            "name": f"{self.job.name}-{worker.slot}-{digest(uid, self.hash, attempt)}",
            "labels": given["labels"],
            "annotations": (given.get("annotations") or {}) | annotations,
            "finalizers": given.get("finalizers"),
        }
        containers = [_with_worker_name(each, name) for each in spec["containers"]]
        return {"metadata": metadata, "spec": spec | {"containers": containers}}


def _with_worker_name(container: Json, name: str) -> Json:
    env = [e | {"value": name} if e["name"] == "WORKER_NAME" else e for e in container["env"]]
    return container | {"env": env}


def revision_of(job: FederatedLearningJob, sources: Sources, options: WorkerOptions) -> Revision:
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
            storage=_storage(sources, dataset),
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
    return Revision(job, [aggregator, *trainers])


def _storage(sources: Sources, dataset: Source | None) -> Storage:
    storage = Storage()
    storage.add("MODEL_URL", sources.model)
    if sources.pretrained:
        storage.add("PRETRAINED_MODEL_URL", sources.pretrained)
    if sources.aggregation_data:
        storage.add("AGG_DATA_PATH", sources.aggregation_data, download=False)
    if dataset:
        storage.add("TRAIN_DATASET_URL", dataset)
    return storage
