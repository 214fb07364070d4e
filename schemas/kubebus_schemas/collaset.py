"""KusionStack's CollaSet and ResourceContext (`apps.kusionstack.io/v1alpha1`)."""

import math
from datetime import datetime
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, field

from kubebus_schemas.core.objects import Api, Json, Object, Status, Struct
from kubebus_schemas.core.selectors import LabelSelector
from kubebus_schemas.crd_hints import Column, Rule, Scale

INSTANCE_ID = "collaset.kusionstack.io/instance-id"

DEADLINE_EXCEEDED = "ProgressDeadlineExceeded"
"""The reason of the condition `Progressing` when it is False."""

MAX_REPLICAS = 200_000
"""Kubernetes itself supports 150,000 pods in a cluster."""

MAX_UNAVAILABLE_PATTERN = "^([1-9][0-9]?|100)%$"
MAX_UNAVAILABLE_REMEDY = (
    "maxUnavailable must be a count of at least 1 or a percentage from 1% to 100%; "
    "to update with no pod out of service, set podUpgradePolicy to Replace"
)

Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]
PodNames = Annotated[tuple[Annotated[str, Meta(max_length=253)], ...], Meta(max_length=1000)]
Retention = Literal["Delete", "Retain"]

# Only the labels are spelled out, for the selector's rules. The rest is kept as it was written.
_TEMPLATE_SCHEMA = {
    "required": ["metadata"],
    "properties": {
        "metadata": {
            "type": "object",
            "description": "The metadata of each pod.",
            "x-kubernetes-preserve-unknown-fields": True,
            "required": ["labels"],
            "properties": {
                "labels": {
                    "type": "object",
                    "description": "The labels of each pod. The selector must match them.",
                    "minProperties": 1,
                    "maxProperties": 256,
                    "additionalProperties": {"type": "string", "maxLength": 63},
                }
            },
        }
    },
}
_CLAIM_TEMPLATE_SCHEMA = {
    "required": ["metadata", "spec"],
    "properties": {
        "metadata": {
            "type": "object",
            "description": "The metadata of each claim.",
            "x-kubernetes-preserve-unknown-fields": True,
            "required": ["name"],
            "properties": {
                "name": {
                    "type": "string",
                    "description": "The name of the pod's volume that the claim provides.",
                    "maxLength": 63,
                    "pattern": "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$",
                }
            },
        },
        "spec": {
            "type": "object",
            "description": "The spec of each claim. A larger size is applied to existing claims, "
            "and any other change only to new ones.",
            "x-kubernetes-preserve-unknown-fields": True,
        },
    },
}


class ByPartition(Struct):
    """Updates all but a number of pods."""

    partition: Annotated[
        Count | Annotated[str, Meta(max_length=4, pattern="^([1-9]?[0-9]|100)%$")],
        Meta(
            description="How many replicas stay on old revisions: a count, or a percentage such as "
            "80%. A percentage is rounded up, but one below 100% leaves a pod to update."
        ),
    ] = 0

    def kept(self, replicas: int) -> int:
        """How many of that many replicas stay on old revisions."""
        if isinstance(self.partition, int):
            return self.partition
        percent = int(self.partition.partition("%")[0])
        return max(0, min(math.ceil(replicas * percent / 100), replicas - (percent < 100)))


class ByLabel(Struct):
    """Updates only the pods labelled collaset.kusionstack.io/update-included."""


class RollingUpdate(Struct):
    """Chooses the pods to update, and how many at once. byLabel wins over byPartition."""

    by_partition: ByPartition = field(default_factory=ByPartition)
    by_label: ByLabel | None = None
    max_unavailable: Annotated[
        int | str | None,
        Meta(
            description="How many pods an update may have unavailable: a count, or a percentage "
            "that is rounded down to at least one pod. If it is unset, a PodTransitionRule that "
            "covers the pods decides, or else it is 25%."
        ),
    ] = None

    rules: ClassVar = [
        Rule(
            "!has(self.maxUnavailable) || (type(self.maxUnavailable) == int ? "
            f"self.maxUnavailable >= 1 : self.maxUnavailable.matches('{MAX_UNAVAILABLE_PATTERN}'))",
            MAX_UNAVAILABLE_REMEDY,
        )
    ]


class UpdateStrategy(Struct):
    """How pods move to a new template."""

    pod_upgrade_policy: Annotated[
        Literal["InPlaceIfPossible", "InPlaceOnly", "Recreate", "Replace"],
        Meta(
            description="Both in-place policies patch a pod when only its metadata and container "
            "images change, and recreate it otherwise. Replace starts a new pod before it removes "
            "the old one."
        ),
    ] = "InPlaceIfPossible"
    rolling_update: RollingUpdate = field(default_factory=RollingUpdate)
    operation_delay_seconds: Annotated[
        Count, Meta(description="How long a drained pod waits before it is updated.")
    ] = 0


class ClaimRetention(Struct):
    """What becomes of volume claims. Unless it says Delete, they are kept."""

    when_scaled: Annotated[
        Retention, Meta(description="On scale-in, and when their pod is replaced.")
    ] = "Retain"
    when_deleted: Annotated[Retention, Meta(description="When the set is deleted.")] = "Retain"


def _disjoint(first: str, second: str) -> Rule:
    return Rule(
        f"!has(self.{first}) || !has(self.{second}) || "
        f"self.{first}.all(name, !(name in self.{second}))",
        f"a pod cannot be in both {first} and {second}; remove it from one",
    )


class ScaleStrategy(Struct):
    """How pods are added and removed."""

    context: Annotated[
        str,
        Meta(
            max_length=253,
            description="The ResourceContext that holds the instance IDs. Defaults to the set's "
            "name, and cannot change.",
        ),
    ] = ""
    pod_to_delete: Annotated[
        PodNames, Meta(description="Pods to remove first on scale-in, or else to replace.")
    ] = ()
    pod_to_exclude: Annotated[PodNames, Meta(description="Pods to release, still running.")] = ()
    pod_to_include: Annotated[PodNames, Meta(description="Pods to adopt.")] = ()
    persistent_volume_claim_retention_policy: ClaimRetention | None = None
    operation_delay_seconds: Annotated[
        Count, Meta(description="How long a drained pod waits before scale-in deletes it.")
    ] = 0

    rules: ClassVar = [
        Rule(
            "(has(self.context) ? self.context : '') == "
            "(has(oldSelf.context) ? oldSelf.context : '')",
            "context cannot change; create another CollaSet to use another context",
        ),
        _disjoint("podToDelete", "podToExclude"),
        _disjoint("podToDelete", "podToInclude"),
        _disjoint("podToExclude", "podToInclude"),
    ]


class NamingStrategy(Struct):
    """How pods are named."""

    pod_naming_suffix_policy: Annotated[
        Literal["Random", "PersistentSequence"],
        Meta(description="Whether a pod's name ends in random letters or in its instance ID."),
    ] = "Random"


class CollaSetSpec(Struct):
    """The pods that the set should have."""

    selector: Annotated[LabelSelector, Meta(description="Must match the template's labels.")]
    template: Annotated[
        Json, Meta(description="The pod template.", extra_json_schema=_TEMPLATE_SCHEMA)
    ]
    replicas: Annotated[
        Count | None,
        Meta(
            description="How many pods to run. If it is left out, kubebus sets it to the number "
            "that the set has, or to 1 for a new set.",
            # Not `le`: a stored set with more must still decode, or it could not be finalized.
            extra_json_schema={"maximum": MAX_REPLICAS},
        ),
    ] = None
    volume_claim_templates: Annotated[
        tuple[Annotated[Json, Meta(extra_json_schema=_CLAIM_TEMPLATE_SCHEMA)], ...],
        Meta(max_length=64, description="Volume claims to create for each instance ID."),
    ] = ()
    paused: Annotated[
        bool, Meta(description="Start no scaling or update. Lost pods are still replaced.")
    ] = False
    history_limit: Annotated[
        Count, Meta(description="How many old revisions to keep. 0 means 20.")
    ] = 20
    naming_strategy: NamingStrategy = field(default_factory=NamingStrategy)
    update_strategy: UpdateStrategy = field(default_factory=UpdateStrategy)
    scale_strategy: ScaleStrategy = field(default_factory=ScaleStrategy)
    min_ready_seconds: Annotated[
        Count, Meta(description="How long a pod must be in service to count as available.")
    ] = 0
    progress_deadline_seconds: Annotated[
        int,
        Meta(
            ge=1,
            le=2**31 - 1,
            description="How long the set may make no progress before Progressing turns False.",
        ),
    ] = 600

    rules: ClassVar = [
        Rule(
            "(has(self.selector.matchLabels) && size(self.selector.matchLabels) > 0) || "
            "(has(self.selector.matchExpressions) && size(self.selector.matchExpressions) > 0)",
            "selector is empty; give it matchLabels or matchExpressions",
        ),
        Rule(
            "!has(self.selector.matchLabels) || self.selector.matchLabels.all(key, "
            "key in self.template.metadata.labels && "
            "self.template.metadata.labels[key] == self.selector.matchLabels[key])",
            "selector.matchLabels does not match template.metadata.labels; make them agree",
        ),
        Rule(
            "!has(self.selector.matchExpressions) || self.selector.matchExpressions.all(test, "
            "(test.operator in ['In', 'Exists']) == (test.key in self.template.metadata.labels && "
            "(!has(test.values) || size(test.values) == 0 || "
            "self.template.metadata.labels[test.key] in test.values)))",
            "selector.matchExpressions does not match template.metadata.labels; make them agree",
        ),
        Rule(
            "!has(self.volumeClaimTemplates) || self.volumeClaimTemplates.all(one, "
            "self.volumeClaimTemplates.exists_one(each, each.metadata.name == one.metadata.name))",
            "two volumeClaimTemplates have one name; give each its own",
        ),
        Rule(
            "self.namingStrategy.podNamingSuffixPolicy != 'PersistentSequence' || "
            "((!has(self.scaleStrategy.podToExclude) || size(self.scaleStrategy.podToExclude) == 0)"
            " && (!has(self.scaleStrategy.podToInclude) || "
            "size(self.scaleStrategy.podToInclude) == 0))",
            "PersistentSequence names cannot be used with podToExclude or podToInclude",
        ),
    ]


class Progress(Struct):
    """How far an unfinished rollout or scaling has come. The progress deadline uses it."""

    revision: Annotated[str, Meta(description="The revision that is being rolled out.")] = ""
    generation: Annotated[int, Meta(description="The generation that the counts are for.")] = 0
    done: Annotated[int, Meta(description="The most pods that have matched the spec.")] = 0
    surplus: Annotated[int, Meta(description="The fewest pods that were left to remove.")] = 0
    time: Annotated[datetime | None, Meta(description="When it last made progress.")] = None


class CollaSetStatus(Status):
    """What the set has now. Counts are of live pods: not terminating, Succeeded or Failed."""

    replicas: Annotated[int, Meta(description="Live pods.")] = 0
    scheduled_replicas: Annotated[int, Meta(description="Pods that have a node.")] = 0
    ready_replicas: Annotated[int, Meta(description="Pods that are Ready.")] = 0
    available_replicas: Annotated[
        int, Meta(description="Pods that have been in service for minReadySeconds.")
    ] = 0
    terminating_replicas: Annotated[int, Meta(description="Pods that are being deleted.")] = 0
    selector: Annotated[str, Meta(description="The selector as text, for autoscalers.")] = ""
    updated_replicas: Annotated[int, Meta(description="Pods on the updated revision.")] = 0
    updated_ready_replicas: Annotated[int, Meta(description="Updated pods that are Ready.")] = 0
    updated_available_replicas: Annotated[
        int, Meta(description="Updated pods that are available.")
    ] = 0
    operating_replicas: Annotated[int, Meta(description="Pods in an update or a scale-in.")] = 0
    current_revision: Annotated[
        str, Meta(description="The last revision that was rolled out to every instance.")
    ] = ""
    updated_revision: Annotated[str, Meta(description="The revision that equals the spec.")] = ""
    collision_count: Annotated[
        int, Meta(description="How many names were taken before the updated revision's.")
    ] = 0
    progress: Progress | None = None


class CollaSet(Object):
    """A set of pods with stable instance IDs, drained before each update or removal."""

    api: ClassVar = Api(
        "apps.kusionstack.io", "v1alpha1", "CollaSet", "collasets", short_names=("cls",)
    )
    scale: ClassVar = Scale(".spec.replicas", ".status.replicas", ".status.selector")
    # Without an observedGeneration, kstatus takes a new object for one that is up to date.
    initial_status: ClassVar = {"observedGeneration": 0}
    columns: ClassVar = [
        Column("DESIRED", ".spec.replicas", "integer"),
        Column("CURRENT", ".status.replicas", "integer"),
        Column("AVAILABLE", ".status.availableReplicas", "integer"),
        Column("UPDATED", ".status.updatedReplicas", "integer"),
        Column("UPDATED_READY", ".status.updatedReadyReplicas", "integer"),
        Column("UPDATED_AVAILABLE", ".status.updatedAvailableReplicas", "integer"),
        Column("CURRENT_REVISION", ".status.currentRevision"),
        Column("UPDATED_REVISION", ".status.updatedRevision"),
        Column("AGE", ".metadata.creationTimestamp", "date"),
    ]
    spec: CollaSetSpec
    status: CollaSetStatus = field(default_factory=CollaSetStatus)


class ContextEntry(Struct):
    """One instance ID."""

    id: Annotated[int, Meta(description="The instance ID.")]
    data: Annotated[dict[str, str], Meta(description="Its owner, revision and progress.")] = {}


class ResourceContextSpec(Struct):
    """The IDs in use."""

    contexts: Annotated[tuple[ContextEntry, ...], Meta(description="Entries, by ID.")] = ()


class ResourceContext(Object):
    """The instance IDs of one or more CollaSets. kubebus maintains it."""

    api: ClassVar = Api(
        "apps.kusionstack.io",
        "v1alpha1",
        "ResourceContext",
        "resourcecontexts",
        short_names=("rc",),
    )
    spec: ResourceContextSpec = field(default_factory=ResourceContextSpec)
