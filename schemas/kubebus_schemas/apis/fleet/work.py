"""Fleet's Work and AppliedWork (`placement.kubernetes-fleet.io/v1beta1`)."""

import re
from datetime import datetime
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, field

from kubebus_schemas.apis.fleet.differences import DiffDetails, DriftDetails
from kubebus_schemas.apis.work import Identifier, WorkConditions, Workload
from kubebus_schemas.core.objects import Api, Json, Key, Object, StandardCondition, Struct
from kubebus_schemas.crd_hints import Column

GROUP = "placement.kubernetes-fleet.io"
WORK_FINALIZER = "kubernetes-fleet.io/work-cleanup"

PLACEMENT_LABEL = "kubernetes-fleet.io/parent-CRP"
PLACEMENT_NAMESPACE_LABEL = "kubernetes-fleet.io/parent-placement-namespace"
ENVELOPE_KIND_LABEL = "kubernetes-fleet.io/envelope-work"
ENVELOPE_NAME_LABEL = "kubernetes-fleet.io/envelope-name"
ENVELOPE_NAMESPACE_LABEL = "kubernetes-fleet.io/envelope-namespace"
BINDING_LABEL = "kubernetes-fleet.io/parent-resource-binding"
INDEX_LABEL = "kubernetes-fleet.io/parent-resource-snapshot-index"
SNAPSHOT_ANNOTATION = "kubernetes-fleet.io/parent-resource-snapshot-name"
PARTS_ANNOTATION = "kubernetes-fleet.io/number-of-resource-snapshots"
"""How many Works share this placement and index. A member applies them once it has them all."""
OVERRIDES_ANNOTATION = "kubebus.dev/override-revision"
"""Identifies the overrides that a Work's manifests have had. It is absent if there are none."""
DELETE_OBJECTS_ANNOTATION = "kubebus.dev/delete-objects"
"""A placement sets it before it deletes a Work. Without it, the Work's objects are orphaned."""

NOT_TRACKABLE = "SomeManifestsAreNotAvailabilityTrackable"
"""The reason of Available=True when the availability of some object cannot be tracked."""

_RBAC = "rbac.authorization.k8s.io"
_WAVES = (
    {"": "Namespace", "scheduling.k8s.io": "PriorityClass"},
    {
        "": "ConfigMap Secret ServiceAccount ResourceQuota LimitRange "
        "PersistentVolume PersistentVolumeClaim",
        "apiextensions.k8s.io": "CustomResourceDefinition",
        "networking.k8s.io": "NetworkPolicy IngressClass",
        "policy": "PodDisruptionBudget",
        "storage.k8s.io": "StorageClass CSIDriver CSINode CSIStorageCapacity",
    },
    {_RBAC: "Role ClusterRole"},
    {_RBAC: "RoleBinding ClusterRoleBinding"},
    {
        "": "Service Pod ReplicationController",
        "apps": "Deployment StatefulSet DaemonSet ReplicaSet",
        "autoscaling": "HorizontalPodAutoscaler",
        "batch": "Job CronJob",
        "networking.k8s.io": "Ingress",
    },
    {
        "apiregistration.k8s.io": "APIService",
        "admissionregistration.k8s.io": "MutatingWebhookConfiguration "
        "ValidatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding",
    },
)
_WAVE_OF = {
    (group, kind): number
    for number, wave in enumerate(_WAVES)
    for group, kinds in wave.items()
    for kind in kinds.split()
}


def apply_wave(group: str, kind: str) -> int:
    """Lower waves are applied first, since later ones need them. Unknown kinds come last."""
    return _WAVE_OF.get((group, kind), len(_WAVES))


def parse_number(text: str | None, default: int = -1) -> int:
    """Parses a count or an index from a label or an annotation, which anyone may have edited."""
    return int(text) if text and re.fullmatch("[0-9]{1,9}", text) else default


def work_names(placement: Key, parts: int = 1) -> list[str]:
    """The names of a placement's Works in one member's namespace, one for each snapshot part."""
    stem = ".".join(filter(None, placement))
    return [f"{stem}-work", *(f"{stem}-{subindex}" for subindex in range(parts - 1))]


def placement_labels(placement: Key) -> dict[str, str]:
    """The labels by which a Work or an AppliedWork names its placement."""
    namespace = {PLACEMENT_NAMESPACE_LABEL: placement.namespace} if placement.namespace else {}
    return {PLACEMENT_LABEL: placement.name} | namespace


def placement_of(work: Object) -> Key:
    """The reverse of `placement_labels`. The name is empty if the Work has no placement."""
    return Key(work.labels.get(PLACEMENT_NAMESPACE_LABEL, ""), work.labels.get(PLACEMENT_LABEL, ""))


class ServerSideApplyConfig(Struct):
    """Options of ServerSideApply."""

    force: Annotated[bool, Meta(description="Take fields over from their other managers.")] = False


class ApplyStrategy(Struct):
    """How objects are written to a member."""

    type: Annotated[
        Literal["ClientSideApply", "ServerSideApply", "ReportDiff"],
        Meta(
            description="ClientSideApply overwrites the placed fields. ServerSideApply fails if "
            "another manager has one of them. ReportDiff only compares, and writes nothing."
        ),
    ] = "ClientSideApply"
    server_side_apply_config: ServerSideApplyConfig = field(default_factory=ServerSideApplyConfig)
    allow_co_ownership: Annotated[
        bool, Meta(description="Apply to an object that has another owner on the member.")
    ] = False
    when_to_take_over: Annotated[
        Literal["Always", "IfNoDiff", "Never"],
        Meta(description="Whether to adopt an object that the member already has."),
    ] = "Always"
    when_to_apply: Annotated[
        Literal["Always", "IfNotDrifted"],
        Meta(description="IfNotDrifted keeps a member's edit until the manifest changes."),
    ] = "Always"
    comparison_option: Annotated[
        Literal["PartialComparison", "FullComparison"],
        Meta(description="Whether to compare only the placed fields, or all."),
    ] = "PartialComparison"

    @property
    def reports_diff(self) -> bool:
        return self.type == "ReportDiff"

    @property
    def compares(self) -> bool:
        """Whether the member may have differences to report."""
        return (
            self.reports_diff
            or self.when_to_take_over == "IfNoDiff"
            or self.when_to_apply == "IfNotDrifted"
            or self.comparison_option == "FullComparison"
        )


class ReportBackStrategy(Struct, omit_defaults=True):
    """Whether the status of placed objects is copied to the hub."""

    type: Annotated[Literal["Disabled", "Mirror"], Meta(description="Mirror copies it.")] = (
        "Disabled"
    )
    destination: Annotated[
        Literal["OriginalResource", "WorkAPI"] | None,
        Meta(description="WorkAPI is the Work's status. OriginalResource is the original's too."),
    ] = None


class WorkSpec(Struct):
    """The objects, and how to apply them."""

    workload: Workload = field(default_factory=Workload)
    apply_strategy: ApplyStrategy = field(default_factory=ApplyStrategy)
    report_back_strategy: ReportBackStrategy | None = None

    @property
    def mirrors_status(self) -> bool:
        return self.report_back_strategy is not None and self.report_back_strategy.type == "Mirror"


class BackReportedStatus(Struct):
    """The status that an object has on the member."""

    observation_time: Annotated[datetime, Meta(description="When this status was first seen.")]
    observed_status: Annotated[Json, Meta(description="Its apiVersion, kind and status.")] = {}


class ManifestCondition(WorkConditions, kw_only=True, omit_defaults=True):
    """Whether one manifest is Applied and Available, or else DiffReported."""

    identifier: Identifier
    drift_details: DriftDetails | None = None
    diff_details: DiffDetails | None = None
    back_reported_status: BackReportedStatus | None = None

    @property
    def has_details(self) -> bool:
        """Details quote the object, so a redacted copy of the Work lacks a part of them."""
        return bool(self.drift_details or self.diff_details or self.back_reported_status)


class WorkStatus(WorkConditions):
    """Whether all manifests are Applied and Available, or else DiffReported."""

    manifest_conditions: Annotated[
        tuple[ManifestCondition, ...],
        Meta(description="Each manifest. Of over 250, only 250 that fail or have details."),
    ] = ()


class Work(Object):
    """Objects for the member in whose namespace it is."""

    api: ClassVar = Api(GROUP, "v1beta1", "Work", "works")
    also_served: ClassVar = ("v1",)
    categories: ClassVar = ("fleet", "fleet-placement")
    columns: ClassVar = [
        Column("APPLIED", '.status.conditions[?(@.type=="Applied")].status'),
        Column("AVAILABLE", '.status.conditions[?(@.type=="Available")].status'),
        Column("AGE", ".metadata.creationTimestamp", "date"),
    ]
    spec: WorkSpec = field(default_factory=WorkSpec)
    status: WorkStatus = field(default_factory=WorkStatus)

    def current(self, type: str) -> StandardCondition | None:
        """The condition, once the member has reported on this generation."""
        return self.status.condition(type, self.metadata.generation)

    def is_built_from(self, snapshot: str, overrides: str) -> bool:
        """Whether it holds a part of the snapshot, with these overrides, and is not going."""
        annotations = self.metadata.annotations
        source = annotations.get(SNAPSHOT_ANNOTATION), annotations.get(OVERRIDES_ANNOTATION, "")
        return not self.deleting and source == (snapshot, overrides)


class AppliedWorkSpec(Struct):
    """The Work on the hub."""

    work_name: Annotated[str, Meta(description="Its name.")]
    work_namespace: Annotated[str, Meta(description="Its namespace.")]


class AppliedWorkStatus(Struct):
    """The Work's objects on this cluster."""

    applied_resources: Annotated[
        tuple[Identifier, ...], Meta(description="The objects that are, or will be, applied.")
    ] = ()


class AppliedWork(Object):
    """On a member, the list of one Work's objects."""

    api: ClassVar = Api(GROUP, "v1beta1", "AppliedWork", "appliedworks", namespaced=False)
    also_served: ClassVar = ("v1",)
    categories: ClassVar = ("fleet", "fleet-placement")
    spec: AppliedWorkSpec
    status: AppliedWorkStatus = field(default_factory=AppliedWorkStatus)
