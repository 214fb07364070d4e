"""Fleet's ClusterResourcePlacement and ResourcePlacement."""

from datetime import datetime
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, field

from kubebus_schemas.apis.fleet.meta import (
    AGE,
    NAME_IS_LABEL_VALUE,
    FleetObject,
    cluster_api,
    condition_path,
    namespaced_api,
)
from kubebus_schemas.apis.fleet.placement_status import ClusterPlacementStatus, PlacementStatus
from kubebus_schemas.apis.fleet.policy import Policy
from kubebus_schemas.apis.fleet.work import ApplyStrategy, ReportBackStrategy
from kubebus_schemas.core.objects import Json, Struct
from kubebus_schemas.core.selectors import LabelSelector
from kubebus_schemas.crd_hints import Column, Rule

PLACEMENT_FINALIZER = "kubernetes-fleet.io/crp-cleanup"
SCHEDULER_FINALIZER = "kubernetes-fleet.io/scheduler-cleanup"

COUNT_OR_PERCENTAGE = "^((100|[0-9]{1,2})%|[0-9]{1,9})$"
_BUDGET = {"pattern": COUNT_OR_PERCENTAGE, "minimum": 0}


class ResourceSelector(Struct):
    """Selects objects of one kind: by name, by labels, or else all."""

    group: Annotated[str, Meta(max_length=253, description='The API group; "" for the core.')]
    version: Annotated[str, Meta(max_length=63, description="The API version.")]
    kind: Annotated[str, Meta(max_length=63, description="The kind.")]
    name: Annotated[str, Meta(description="One object's name. It need not exist.")] = ""
    label_selector: LabelSelector | None = None
    selection_scope: Annotated[
        Literal["NamespaceWithResources", "NamespaceOnly", "NamespaceWithResourceSelectors"],
        Meta(
            description="Whether a Namespace comes with all that is in it, with nothing, or with "
            "what the other selectors match there."
        ),
    ] = "NamespaceWithResources"

    rules: ClassVar = [
        Rule(
            "!has(self.labelSelector) || !has(self.name) || self.name == ''",
            "give name or labelSelector, not both",
        )
    ]

    @property
    def selects_namespaces(self) -> bool:
        return (self.group, self.kind) == ("", "Namespace")


class RollingUpdate(Struct):
    """The budgets of a rollout: counts, or percentages of the wanted clusters, rounded up."""

    max_unavailable: Annotated[
        int | str,
        Meta(description="How many clusters may be not ready.", extra_json_schema=_BUDGET),
    ] = "25%"
    max_surge: Annotated[
        int | str,
        Meta(description="How many extra clusters may have a copy.", extra_json_schema=_BUDGET),
    ] = "25%"
    unavailable_period_seconds: Annotated[
        int,
        Meta(
            ge=0,
            le=2**31 - 1,
            description="How long after being applied an untrackable object counts as ready.",
        ),
    ] = 60


class DeleteStrategy(Struct):
    """What happens to placed objects when the placement is deleted."""

    propagation_policy: Annotated[
        Literal["Delete", "Abandon"],
        Meta(description="Abandon leaves them running."),
    ] = "Delete"


class RolloutStrategy(Struct):
    """How a change reaches the clusters."""

    type: Annotated[
        Literal["RollingUpdate", "External"],
        Meta(description="Under External, only staged update runs change the clusters."),
    ] = "RollingUpdate"
    rolling_update: RollingUpdate = field(default_factory=RollingUpdate)
    apply_strategy: ApplyStrategy = field(default_factory=ApplyStrategy)
    delete_strategy: DeleteStrategy | None = None
    report_back_strategy: ReportBackStrategy | None = None

    rules: ClassVar = [
        Rule(
            "!has(oldSelf.type) || oldSelf.type != 'External' || self.type == 'External'",
            "type cannot change back from External; create another placement",
        )
    ]


def _is_set(path: str) -> str:
    return f"(has(self.policy.{path}) && size(self.policy.{path}) > 0)"


_TYPE = "self.policy.placementType"
_PREFERRED = "affinity.clusterAffinity.preferredDuringSchedulingIgnoredDuringExecution"


class PlacementSpec(Struct):
    """What to place, where, and how fast."""

    resource_selectors: Annotated[
        tuple[ResourceSelector, ...],
        Meta(min_length=1, max_length=100, description="No object may match more than one."),
    ]
    policy: Policy = field(default_factory=Policy)
    strategy: RolloutStrategy = field(default_factory=RolloutStrategy)
    revision_history_limit: Annotated[
        int, Meta(ge=1, le=1000, description="How many indexes of each kind of snapshot to keep.")
    ] = 10
    status_reporting_scope: Annotated[
        Literal["ClusterScopeOnly", "NamespaceAccessible"],
        Meta(description="NamespaceAccessible copies the status into the selected namespace."),
    ] = "ClusterScopeOnly"

    rules: ClassVar = [
        Rule(
            "self.statusReportingScope == oldSelf.statusReportingScope",
            "statusReportingScope cannot change; create another placement",
        ),
        Rule(
            f"{_TYPE} == oldSelf.policy.placementType",
            "policy.placementType cannot change; create another placement",
        ),
        Rule(
            f"has(self.policy.numberOfClusters) == ({_TYPE} == 'PickN')",
            "PickN needs policy.numberOfClusters, and no other type takes it",
        ),
        Rule(
            f"{_TYPE} == 'PickFixed' || !{_is_set('clusterNames')}",
            "only PickFixed takes policy.clusterNames",
        ),
        Rule(
            "!has(self.policy.clusterNames) || self.policy.clusterNames.all(name, "
            "self.policy.clusterNames.exists_one(other, other == name))",
            "policy.clusterNames names a cluster twice; remove one",
        ),
        Rule(
            f"{_TYPE} != 'PickFixed' || !(has(self.policy.affinity) || {_is_set('tolerations')})",
            "PickFixed takes neither policy.affinity nor policy.tolerations",
        ),
        Rule(
            f"{_TYPE} == 'PickN' || !({_is_set('topologySpreadConstraints')} || "
            "has(self.policy.affinity) && has(self.policy.affinity.clusterAffinity) && "
            f"{_is_set(_PREFERRED)})",
            "only PickN takes policy.topologySpreadConstraints and preferred affinity terms",
        ),
        Rule(
            "!has(oldSelf.policy.tolerations) || oldSelf.policy.tolerations.all(old, "
            "has(self.policy.tolerations) && old in self.policy.tolerations)",
            "policy.tolerations can only be added to; keep those that are there",
        ),
    ]


class Placement(FleetObject):
    """What both kinds of placement have."""

    rules: ClassVar = [NAME_IS_LABEL_VALUE]
    spec: PlacementSpec
    status: PlacementStatus = field(default_factory=PlacementStatus)

    @property
    def is_external(self) -> bool:
        """Whether only update runs change what its clusters have."""
        return self.spec.strategy.type == "External"


def _columns(kind: str) -> list[Column]:
    def path(type: str, part: str = "status") -> str:
        return condition_path(kind + type, part)

    return [
        Column("GEN", ".metadata.generation", "integer"),
        Column("TYPE", ".spec.policy.placementType", priority=1),
        Column("INDEX", ".status.observedResourceIndex"),
        Column("SCHEDULED", path("Scheduled")),
        Column("SCHEDULED-GEN", path("Scheduled", "observedGeneration"), "integer"),
        Column("WORK-SYNCHRONIZED", path("WorkSynchronized"), priority=1),
        Column("AVAILABLE", path("Available")),
        Column("AVAILABLE-GEN", path("Available", "observedGeneration"), "integer"),
        AGE,
    ]


class ClusterResourcePlacement(Placement):
    """Copies objects of the hub to member clusters, and keeps the copies up to date."""

    api: ClassVar = cluster_api("ClusterResourcePlacement", "crp")
    columns: ClassVar = _columns("ClusterResourcePlacement")
    status: ClusterPlacementStatus = field(default_factory=ClusterPlacementStatus)


class ResourcePlacement(Placement):
    """Copies objects of its own namespace to member clusters that have that namespace."""

    api: ClassVar = namespaced_api("ResourcePlacement", "rp")
    columns: ClassVar = _columns("ResourcePlacement")


class ClusterResourcePlacementStatus(FleetObject):
    """A copy of a placement's status, for those who may read only the namespace that it places."""

    api: ClassVar = namespaced_api("ClusterResourcePlacementStatus", "crps")
    columns: ClassVar = [
        Column("INDEX", ".sourceStatus.observedResourceIndex"),
        Column("UPDATED", ".lastUpdatedTime", "date"),
        AGE,
    ]
    source_status: Annotated[Json, Meta(description="The status, without differing values.")] = {}
    last_updated_time: Annotated[datetime | None, Meta(description="When it was copied.")] = None
