"""A Fleet placement's resource snapshots, policy snapshots and bindings."""

import hashlib
import re
from typing import Annotated, ClassVar, Literal, TypeAlias

from msgspec import Meta, field

from kubebus_schemas.apis.fleet.meta import (
    AGE,
    Conditions,
    FleetObject,
    cluster_api,
    condition_path,
    namespaced_api,
)
from kubebus_schemas.apis.fleet.placement_status import (
    ClusterOverrideNames,
    Diffs,
    Drifts,
    Failures,
    OverrideNames,
)
from kubebus_schemas.apis.fleet.policy import ClusterDecision, Policy
from kubebus_schemas.apis.fleet.work import ApplyStrategy, parse_number
from kubebus_schemas.core.objects import Json, Struct
from kubebus_schemas.crd_hints import Column

RESOURCE_INDEX_LABEL = "kubernetes-fleet.io/resource-index"
POLICY_INDEX_LABEL = "kubernetes-fleet.io/policy-index"
LATEST_LABEL = "kubernetes-fleet.io/is-latest-snapshot"

# On resource snapshots.
HASH_ANNOTATION = "kubernetes-fleet.io/resource-hash"
ENVELOPES_ANNOTATION = "kubernetes-fleet.io/number-of-enveloped-object"
SUBINDEX_ANNOTATION = "kubernetes-fleet.io/subindex-of-resource-snapshot"
SELECTORS_ANNOTATION = "kubebus.dev/selector-hashes"
# On policy snapshots.
GENERATION_ANNOTATION = "kubernetes-fleet.io/CRP-generation"
CLUSTERS_ANNOTATION = "kubernetes-fleet.io/number-of-clusters"
# On bindings.
PREVIOUS_STATE_ANNOTATION = "kubernetes-fleet.io/previous-binding-state"
POLICY_HASH_ANNOTATION = "kubebus.dev/policy-hash"
OVERRIDE_INPUTS_ANNOTATION = "kubebus.dev/override-inputs"
"""What the pinned overrides depend on besides their names: their UIDs, and the member's labels."""
EVICTED_ANNOTATION = "kubebus.dev/evicted-by"
"""`NAME/UID` of the eviction that is removing the binding."""
UPDATE_RUN_ANNOTATION = "kubebus.dev/update-run"
"""The UID of the run that last gave the binding its content."""

BindingState: TypeAlias = Literal["Scheduled", "Bound", "Unscheduled"]

LATEST = Column("LATEST", r".metadata.labels.kubernetes-fleet\.io/is-latest-snapshot")


def snapshot_names(placement: str, index: int, parts: int = 1) -> list[str]:
    """The names of a resource snapshot's parts. Fleet calls the first part the master."""
    stem = f"{placement}-{index}"
    return [f"{stem}-snapshot", *(f"{stem}-{subindex}" for subindex in range(parts - 1))]


def binding_name(placement: str, cluster: str) -> str:
    """A deterministic name that is short enough to be a label's value."""
    suffix = hashlib.sha256(f"{placement}/{cluster}".encode()).hexdigest()[:8]
    return f"{f'{placement}-{cluster}'[:54].rstrip('-.')}-{suffix}"


class ResourceSnapshotSpec(Struct):
    """The content. kubebus never changes it."""

    selected_resources: Annotated[
        tuple[Json, ...], Meta(description="Whole objects, without hub-specific fields.")
    ] = ()


class AnyResourceSnapshot(FleetObject):
    columns: ClassVar = [LATEST, AGE]
    spec: ResourceSnapshotSpec = field(default_factory=ResourceSnapshotSpec)

    @property
    def index(self) -> int:
        return parse_number(self.labels.get(RESOURCE_INDEX_LABEL))


class ClusterResourceSnapshot(AnyResourceSnapshot):
    """One part of what a placement selected at one time. It is as sensitive as a Secret."""

    api: ClassVar = cluster_api("ClusterResourceSnapshot", "crs")


class ResourceSnapshot(AnyResourceSnapshot):
    """One part of what a ResourcePlacement selected at one time. It is as sensitive as a Secret."""

    api: ClassVar = namespaced_api("ResourceSnapshot")  # Fleet's short name is a ReplicaSet's
    also_served: ClassVar = ()


class PolicySnapshotSpec(Struct):
    """The policy without numberOfClusters, which is in an annotation."""

    policy_hash: Annotated[str, Meta(description="Its SHA-256 in hex, then in base64.")]
    policy: Policy = field(default_factory=Policy)


class PolicySnapshotStatus(Struct):
    """The scheduler's decisions under the policy."""

    observed_crp_generation: Annotated[
        int, Meta(description="The placement's generation when it was scheduled.")
    ] = field(default=0, name="observedCRPGeneration")
    conditions: Conditions = ()
    target_clusters: Annotated[
        tuple[ClusterDecision, ...],
        Meta(max_length=1000, description="The picked clusters, and up to 20 rejected ones."),
    ] = ()


class AnyPolicySnapshot(FleetObject):
    columns: ClassVar = [LATEST, AGE]
    spec: PolicySnapshotSpec
    status: PolicySnapshotStatus = field(default_factory=PolicySnapshotStatus)

    @property
    def index(self) -> int:
        return parse_number(self.labels.get(POLICY_INDEX_LABEL))


class ClusterSchedulingPolicySnapshot(AnyPolicySnapshot):
    """A placement's policy at one time."""

    api: ClassVar = cluster_api("ClusterSchedulingPolicySnapshot", "csps")


class SchedulingPolicySnapshot(AnyPolicySnapshot):
    """A ResourcePlacement's policy at one time."""

    api: ClassVar = namespaced_api("SchedulingPolicySnapshot", "sps")
    also_served: ClassVar = ()


class BindingSpec(Struct, omit_defaults=True):
    """The cluster, and the content that it should have."""

    state: Annotated[
        BindingState,
        Meta(description="Picked, given content, or no longer wanted and waiting to be removed."),
    ]
    target_cluster: Annotated[str, Meta(description="The MemberCluster.")]
    scheduling_policy_snapshot_name: Annotated[str, Meta(description="The policy that picked it.")]
    resource_snapshot_name: Annotated[
        str, Meta(description="The master snapshot of its content; empty until it is Bound.")
    ]
    cluster_decision: ClusterDecision
    apply_strategy: ApplyStrategy = field(default_factory=ApplyStrategy)
    cluster_resource_override_snapshots: ClusterOverrideNames = ()
    resource_override_snapshots: OverrideNames = ()

    @property
    def snapshot_index(self) -> int:
        """The index in the resource snapshot's name, or -1 if the binding has no snapshot."""
        found = re.search(r"-([0-9]+)-snapshot$", self.resource_snapshot_name)
        return int(found[1]) if found else -1


class BindingStatus(Struct, omit_defaults=True):
    """The progress of the binding's own snapshot, which need not be the latest."""

    conditions: Conditions = ()
    failed_placements: Failures = ()
    drifted_placements: Drifts = ()
    diffed_placements: Diffs = ()


class Binding(FleetObject):
    columns: ClassVar = [
        Column("CLUSTER", ".spec.targetCluster"),
        Column("STATE", ".spec.state"),
        Column("SNAPSHOT", ".spec.resourceSnapshotName"),
        Column("APPLIED", condition_path("Applied")),
        Column("AVAILABLE", condition_path("Available")),
        AGE,
    ]
    spec: BindingSpec
    status: BindingStatus = field(default_factory=BindingStatus)

    @property
    def policy_hash(self) -> str | None:
        """The hash of the policy that picked the cluster."""
        return self.metadata.annotations.get(POLICY_HASH_ANNOTATION)

    @property
    def is_picked(self) -> bool:
        return not self.deleting and self.spec.state != "Unscheduled"


class ClusterResourceBinding(Binding):
    """Binds a placement to one cluster."""

    api: ClassVar = cluster_api("ClusterResourceBinding", "crb")


class ResourceBinding(Binding):
    """Binds a ResourcePlacement to one cluster."""

    api: ClassVar = namespaced_api("ResourceBinding", "rb")
    also_served: ClassVar = ()
