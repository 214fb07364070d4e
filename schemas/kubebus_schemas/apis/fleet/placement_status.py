"""The status of a placement, and the parts of it that bindings and update runs have too."""

from typing import Annotated

from msgspec import Meta

from kubebus_schemas.apis.fleet.differences import (
    Differences,
    FirstObservedTime,
    MemberGeneration,
    ObservationTime,
)
from kubebus_schemas.apis.fleet.meta import Conditions
from kubebus_schemas.core.objects import Json, Key, StandardCondition, Status, Struct

MAX_LISTED = 100
"""The most objects that one cluster lists as failed, as drifted or as diffed."""


class ResourceIdentifier(Struct, kw_only=True, omit_defaults=True, gc=False):
    """One placed object."""

    group: Annotated[str, Meta(description="Its API group.")] = ""
    version: Annotated[str, Meta(description="Its API version.")]
    kind: Annotated[str, Meta(description="Its kind.")]
    namespace: Annotated[str, Meta(description="Its namespace, if it has one.")] = ""
    name: Annotated[str, Meta(description="Its name.")]

    @staticmethod
    def of(document: Json) -> "ResourceIdentifier":
        group, _, version = document["apiVersion"].rpartition("/")
        namespace, name = Key.of(document)
        return ResourceIdentifier(
            group=group, version=version, kind=document["kind"], namespace=namespace, name=name
        )

    @property
    def group_kind(self) -> tuple[str, str]:
        return self.group, self.kind

    def __str__(self) -> str:
        return f"{self.kind} {Key(self.namespace, self.name)}"


class EnvelopeIdentifier(Struct, omit_defaults=True):
    """The envelope that an object came in."""

    name: Annotated[str, Meta(description="Its name.")]
    namespace: Annotated[str, Meta(description="Its namespace, if it has one.")] = ""
    type: Annotated[str, Meta(description="Its kind.")] = ""


class FailedPlacement(ResourceIdentifier, kw_only=True):
    """An object that is not applied, or not available, on a cluster."""

    condition: StandardCondition
    envelope: EnvelopeIdentifier | None = None


class DriftedPlacement(ResourceIdentifier, kw_only=True):
    """A placed object that has been changed on a cluster."""

    observation_time: ObservationTime
    first_drifted_observed_time: FirstObservedTime
    target_cluster_observed_generation: MemberGeneration
    observed_drifts: Differences = ()
    envelope: EnvelopeIdentifier | None = None


class DiffedPlacement(ResourceIdentifier, kw_only=True):
    """An object that a cluster lacks, or has with other values, and that was not applied."""

    observation_time: ObservationTime
    first_diffed_observed_time: FirstObservedTime
    target_cluster_observed_generation: MemberGeneration = 0
    observed_diffs: Differences = ()
    envelope: EnvelopeIdentifier | None = None


class NamespacedName(Struct):
    """Names an object in a namespace."""

    namespace: Annotated[str, Meta(description="Its namespace.")]
    name: Annotated[str, Meta(description="Its name.")]


Failures = Annotated[
    tuple[FailedPlacement, ...], Meta(max_length=MAX_LISTED, description="Objects that failed.")
]
Drifts = Annotated[
    tuple[DriftedPlacement, ...], Meta(max_length=MAX_LISTED, description="Objects that drifted.")
]
Diffs = Annotated[
    tuple[DiffedPlacement, ...], Meta(max_length=MAX_LISTED, description="Objects that differ.")
]
ClusterOverrideNames = Annotated[
    tuple[str, ...], Meta(description="The ClusterResourceOverrideSnapshots for the cluster.")
]
OverrideNames = Annotated[
    tuple[NamespacedName, ...], Meta(description="The ResourceOverrideSnapshots for the cluster.")
]


class ClusterStatus(Struct, omit_defaults=True):
    """One cluster's progress with the observed index."""

    cluster_name: Annotated[str, Meta(description="Absent if no cluster could be found.")] = ""
    observed_resource_index: Annotated[
        str,
        Meta(description="The index that it should get, or under External that of its binding."),
    ] = ""
    conditions: Conditions = ()
    failed_placements: Failures = ()
    drifted_placements: Drifts = ()
    diffed_placements: Diffs = ()
    applicable_cluster_resource_overrides: ClusterOverrideNames = ()
    applicable_resource_overrides: OverrideNames = ()


class PlacementStatus(Status, kw_only=True):
    """The rollout of one snapshot index. No field describes any other index."""

    conditions: Conditions = ()
    observed_resource_index: Annotated[
        str,
        Meta(description="The index that this describes. It is empty if the clusters' differ."),
    ] = ""
    selected_resources: Annotated[
        tuple[ResourceIdentifier, ...], Meta(description="The objects in that snapshot.")
    ] = ()
    placement_statuses: Annotated[
        tuple[ClusterStatus, ...], Meta(description="Each picked cluster, then each unfilled slot.")
    ] = ()


class ClusterPlacementStatus(PlacementStatus, kw_only=True):
    """The rollout of one snapshot index. No field describes any other index."""

    cluster_resource_snapshots: Annotated[
        tuple[str, ...], Meta(description="The names of that snapshot's parts, the master first.")
    ] = ()
