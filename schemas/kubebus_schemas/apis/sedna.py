"""KubeEdge Sedna's kinds (`sedna.io/v1alpha1`)."""

from datetime import datetime
from typing import Annotated, ClassVar

from msgspec import Meta, field

from kubebus_schemas.core.objects import Api, Json, Object, Status, Struct
from kubebus_schemas.core.status_rules import StatusRules, condition, count, text
from kubebus_schemas.core.upstreams import Upstream
from kubebus_schemas.crd_hints import Column, Rule

_Url = Annotated[
    str,
    Meta(
        description="An absolute path on the worker's node, or an s3, http or https URL to "
        "download. Any other URL reaches the worker as it is."
    ),
]
_CredentialName = Annotated[
    str, Meta(description="The Secret that has the endpoint and the keys for an s3 URL.")
]
_Template = Annotated[Json, Meta(description="The worker's pod template.")]
_StartTime = Annotated[datetime | None, Meta(description="When the controller first saw it.")]
_AGE = Column("AGE", ".metadata.creationTimestamp", "date")


def _api(kind: str, *short_names: str) -> Api:
    return Api("sedna.io", "v1alpha1", kind, f"{kind.lower()}s", short_names=short_names)


class KeyValue(Struct):
    """A metric or a parameter."""

    key: Annotated[str, Meta(description="Its name.")]
    value: Annotated[str, Meta(description="Its value, as text.")]


class Reference(Struct):
    """An object in the same namespace."""

    name: Annotated[str, Meta(description="Its name.")]


class ModelSpec(Struct):
    """Where the model is."""

    url: _Url
    format: Annotated[str, Meta(description="The file format, for people and other tools.")]
    credential_name: _CredentialName = ""
    device_soc_versions: Annotated[
        tuple[str, ...], Meta(description="The chips that it runs on, for other tools.")
    ] = field(default=(), name="device_soc_versions")


class ModelStatus(Status):
    """What training has measured."""

    update_time: Annotated[
        datetime | None, Meta(description="When a node's agent received the metrics.")
    ] = None
    metrics: Annotated[
        tuple[KeyValue, ...] | None, Meta(description="The latest from a trainer, by key.")
    ] = None


class Model(Object):
    """A model that workers load or train."""

    api: ClassVar = _api("Model")
    columns: ClassVar = [
        Column("FORMAT", ".spec.format"),
        Column("URL", ".spec.url"),
        Column("UPDATED", ".status.updateTime", "date"),
        _AGE,
    ]
    spec: ModelSpec
    status: ModelStatus = field(default_factory=ModelStatus)


class DatasetSpec(Struct):
    """Where the samples are."""

    url: _Url
    format: Annotated[str, Meta(description="The file format. Only txt and csv are counted.")]
    node_name: Annotated[str, Meta(description="The node whose agent counts the samples.")]
    credential_name: _CredentialName = ""


class DatasetStatus(Status):
    """What the node's agent has counted."""

    update_time: Annotated[datetime | None, Meta(description="When the count last changed.")] = None
    number_of_samples: Annotated[
        int | None, Meta(description="The samples in the file, without a header or blank lines.")
    ] = None


class Dataset(Object):
    """Samples that a trainer learns from."""

    api: ClassVar = _api("Dataset")
    columns: ClassVar = [
        Column("FORMAT", ".spec.format"),
        Column("NODE", ".spec.nodeName"),
        Column("SAMPLES", ".status.numberOfSamples", "integer"),
        Column("URL", ".spec.url", priority=1),
        _AGE,
    ]
    spec: DatasetSpec
    status: DatasetStatus = field(default_factory=DatasetStatus)


class Autoscaling(Struct, omit_defaults=True):
    """A HorizontalPodAutoscaler for the worker. The fields are those of autoscaling/v2."""

    max_replicas: Annotated[int, Meta(description="The most replicas.")]
    min_replicas: Annotated[int | None, Meta(description="The fewest replicas.")] = None
    metrics: Annotated[tuple[Json, ...], Meta(description="What to scale on.")] = ()
    behavior: Annotated[Json | None, Meta(description="How fast to scale.")] = None

    rules: ClassVar = [
        Rule(
            "self.maxReplicas >= 1 && "
            "(!has(self.minReplicas) || self.minReplicas <= self.maxReplicas)",
            "maxReplicas is below 1 or below minReplicas; raise it",
        )
    ]


class HardExampleMining(Struct):
    """How the edge worker chooses the samples that it sends to the cloud."""

    name: Annotated[str, Meta(description="The algorithm, as the worker's image knows it.")]
    parameters: Annotated[
        tuple[KeyValue, ...] | None, Meta(description="The algorithm's parameters.")
    ] = None


class EdgeWorker(Struct):
    """Runs the small model, close to the data."""

    model: Annotated[Reference, Meta(description="The small Model.")]
    hard_example_mining: HardExampleMining
    template: _Template
    hpa: Autoscaling | None = None


class CloudWorker(Struct):
    """Runs the big model, for the samples that the small one finds hard."""

    model: Annotated[Reference, Meta(description="The big Model.")]
    template: _Template
    hpa: Autoscaling | None = None


class JointInferenceServiceSpec(Struct):
    """The two workers."""

    edge_worker: EdgeWorker
    cloud_worker: CloudWorker


class JointInferenceServiceStatus(Status):
    """How the workers are doing. Exactly one of Pending, Running and Failed is True."""

    start_time: _StartTime = None
    active: Annotated[int, Meta(description="Deployments with an available replica.")] = 0
    failed: Annotated[int, Meta(description="Deployments that cannot make progress.")] = 0
    metrics: Annotated[
        tuple[KeyValue, ...] | None, Meta(description="The edge worker's latest report, by key.")
    ] = None


class JointInferenceService(Object):
    """Inference at the edge, which hands hard samples to a bigger model in the cloud."""

    api: ClassVar = _api("JointInferenceService", "ji")
    columns: ClassVar = [
        Column("STATE", '.status.conditions[?(@.status=="True")].type'),
        Column("REASON", '.status.conditions[?(@.status=="True")].reason'),
        Column("ACTIVE", ".status.active", "integer"),
        Column("FAILED", ".status.failed", "integer"),
        _AGE,
    ]
    spec: JointInferenceServiceSpec
    status: JointInferenceServiceStatus = field(default_factory=JointInferenceServiceStatus)


class AggregationWorker(Struct):
    """Merges the trainers' results, round by round."""

    model: Annotated[Reference, Meta(description="The Model that the job trains.")]
    template: _Template


class TrainingWorker(Struct):
    """Trains on one Dataset. The template, not the Dataset, chooses its node."""

    dataset: Annotated[Reference, Meta(description="The Dataset to train on.")]
    template: _Template


class WebSocketTransmitter(Struct):
    """Sends weights over the connection to the aggregator. This is the default."""


class S3Transmitter(Struct):
    """Sends weights through object storage."""

    agg_data_path: Annotated[str, Meta(description="The s3 URL under which they are kept.")]
    credential_name: _CredentialName = ""


class Transmitter(Struct):
    """How weights travel. s3 wins if both are set."""

    ws: WebSocketTransmitter | None = None
    s3: S3Transmitter | None = None


class FederatedLearningJobSpec(Struct):
    """The workers. An edit that changes any of their pods starts training again."""

    aggregation_worker: AggregationWorker
    training_workers: Annotated[
        tuple[TrainingWorker, ...], Meta(description="The trainers: one or more.")
    ]
    pretrained_model: Annotated[Reference | None, Meta(description="A Model to start from.")] = None
    transmitter: Transmitter | None = None


class FederatedLearningJobStatus(Status):
    """How far the job is. Counts are of the current spec's pods that are not terminating."""

    phase: Annotated[
        str, Meta(description="Pending, Running, Succeeded or Failed. The last two are final.")
    ] = ""
    start_time: _StartTime = None
    completion_time: Annotated[datetime | None, Meta(description="When it succeeded.")] = None
    active: Annotated[int, Meta(description="Pods that have not finished.")] = 0
    succeeded: Annotated[int, Meta(description="Pods that have succeeded.")] = 0
    failed: Annotated[int, Meta(description="Pods that have failed.")] = 0


class FederatedLearningJob(Object):
    """Trains one model on data that never leaves its nodes."""

    api: ClassVar = _api("FederatedLearningJob", "fl")
    columns: ClassVar = [
        Column("PHASE", ".status.phase"),
        Column("ACTIVE", ".status.active", "integer"),
        Column("SUCCEEDED", ".status.succeeded", "integer"),
        Column("FAILED", ".status.failed", "integer"),
        Column("ROUND", '.status.conditions[?(@.type=="Training")].message', priority=1),
        _AGE,
    ]
    spec: FederatedLearningJobSpec
    status: FederatedLearningJobStatus = field(default_factory=FederatedLearningJobStatus)


_STARTING = ("WorkersStarting", "WorkersRestarting")

UPSTREAM = Upstream(
    "Sedna",
    groups=r"^sedna\.io$",
    images=r"(^|/)sedna-(gm|lc)\b",
    webhooks="sedna",
    statuses={
        "JointInferenceService.sedna.io": StatusRules(
            conditions=("Running",),
            neutral_conditions=("Running",),
            progress_reasons=_STARTING,
            columns={
                "RUNNING": condition("Running"),
                "ACTIVE": count("active"),
                "FAILED": count("failed"),
            },
            plotted=("active", "failed"),
        ),
        "FederatedLearningJob.sedna.io": StatusRules(
            one_of=("Running", "Complete"),
            stuck={"Failed": ""},
            neutral_conditions=("Running", "Training", "Complete"),
            progress_reasons=_STARTING,
            columns={"PHASE": text("phase")}
            | {name.upper(): count(name) for name in ("active", "succeeded", "failed")},
            plotted=("active", "succeeded", "failed"),
        ),
        "Dataset.sedna.io": StatusRules(
            fields=("numberOfSamples",), columns={"SAMPLES": text("numberOfSamples")}
        ),
        "Model.sedna.io": StatusRules(columns={"UPDATED": text("updateTime")}),
    },
)
