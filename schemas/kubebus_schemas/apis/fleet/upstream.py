"""How to recognise Fleet's hub agent, its kinds' secret fields, and their status."""

from kubebus_schemas.core.objects import Json, objects_in
from kubebus_schemas.core.status_rules import StatusRules, condition, text
from kubebus_schemas.core.upstreams import Upstream

_GROUP = "placement.kubernetes-fleet.io"
_SELECTED = (("spec", "selectedResources"),)
_OVERRIDE_VALUE = ("policy", "overrideRules", "jsonPatchOverrides", "value")
_OVERRIDE = (("spec", *_OVERRIDE_VALUE),)
_OVERRIDE_SNAPSHOT = (("spec", "overrideSpec", *_OVERRIDE_VALUE), ("spec", "overrideHash"))
_STEPS = ("Scheduled", "RolloutStarted", "Overridden", "WorkSynchronized", "Applied", "Available")
_UNDER_WAY = (
    *("RolloutNotStartedYet", "ResourceNotAvailableYet", "NotAllWorkAreAvailable"),
    *("SomeManifestsAreNotAvailable", "Deleting"),
)
_WORK = StatusRules(
    conditions=("Applied", "Available"),
    progress_reasons=_UNDER_WAY,
    columns={"APPLIED": condition("Applied"), "AVAILABLE": condition("Available")},
)


def _clusters(status: Json) -> dict[str, list[Json]]:
    entries = objects_in(status, "placementStatuses")
    named = {text("clusterName")(each): objects_in(each, "conditions") for each in entries}
    return {name: conditions for name, conditions in named.items() if name}


def _available_clusters(status: Json) -> str:
    clusters = _clusters(status).values()
    available = sum(condition("Available")({"conditions": each}) == "True" for each in clusters)
    return f"{available}/{len(clusters)}"


UPSTREAM = Upstream(
    "Fleet",
    groups=r"kubernetes-fleet\.io$",
    images=r"fleet.*/hub-agent\b",
    webhooks="fleet",
    secret_paths={
        f"works.{_GROUP}": (("spec", "workload", "manifests"),),
        f"clusterresourcesnapshots.{_GROUP}": _SELECTED,
        f"resourcesnapshots.{_GROUP}": _SELECTED,
        f"clusterresourceenvelopes.{_GROUP}": (("data",),),
        f"resourceenvelopes.{_GROUP}": (("data",),),
        f"clusterresourceoverrides.{_GROUP}": _OVERRIDE,
        f"resourceoverrides.{_GROUP}": _OVERRIDE,
        f"clusterresourceoverridesnapshots.{_GROUP}": _OVERRIDE_SNAPSHOT,
        f"resourceoverridesnapshots.{_GROUP}": _OVERRIDE_SNAPSHOT,
    },
    secret_annotations=(
        "kubernetes-fleet.io/last-applied-configuration",
        "kubernetes-fleet.io/resource-hash",
        "kubernetes-fleet.io/spec-hash",
    ),
    public_annotations=(
        "kubernetes-fleet.io/number-of-enveloped-object",
        "kubernetes-fleet.io/number-of-resource-snapshots",
        "kubernetes-fleet.io/parent-resource-snapshot-name",
        "kubernetes-fleet.io/subindex-of-resource-snapshot",
    ),
    statuses={
        f"ClusterResourcePlacement.{_GROUP}": StatusRules(
            conditions=tuple(f"ClusterResourcePlacement{each}" for each in _STEPS),
            # Only the service can tell whether the hub's content has changed since.
            has_inputs=True,
            progress_reasons=_UNDER_WAY,
            columns={
                "AVAILABLE": _available_clusters,
                "SCHEDULED": condition("ClusterResourcePlacementScheduled"),
                "INDEX": text("observedResourceIndex"),
            },
            clusters=_clusters,
        ),
        f"ClusterResourceBinding.{_GROUP}": _WORK,
        f"Work.{_GROUP}": _WORK,
        f"ClusterResourceSnapshot.{_GROUP}": StatusRules(),
        f"ClusterSchedulingPolicySnapshot.{_GROUP}": StatusRules(conditions=("Scheduled",)),
        "MemberCluster.cluster.kubernetes-fleet.io": StatusRules(
            conditions=("Joined", "Healthy"),
            progress_reasons=("Leaving",),
            failure_reasons=("MemberAgentSilent",),
            columns={
                "JOINED": condition("Joined"),
                "HEALTHY": condition("Healthy"),
                "NODES": text("properties", "kubernetes-fleet.io/node-count", "value"),
            },
        ),
    },
)
