"""How to recognise Fleet's hub agent, its kinds' secret fields, and their status."""

from kubebus_schemas.apis.fleet import run_progress
from kubebus_schemas.core.objects import Json, objects_in
from kubebus_schemas.core.status_rules import StatusRules, condition, text
from kubebus_schemas.core.upstreams import FieldPath, Upstream

_GROUP = "placement.kubernetes-fleet.io"
_SELECTED = (("spec", "selectedResources"),)
_OVERRIDE_VALUE = ("policy", "overrideRules", "jsonPatchOverrides", "value")
_OVERRIDE = (("spec", *_OVERRIDE_VALUE),)
_OVERRIDE_SNAPSHOT = (("spec", "overrideSpec", *_OVERRIDE_VALUE), ("spec", "overrideHash"))
_STEPS = ("Scheduled", "RolloutStarted", "Overridden", "WorkSynchronized")
_OUTCOMES = ("Available", "DiffReported")
_WITHOUT_STATUS = (
    *("ResourceSnapshot", "ResourceEnvelope", "StagedUpdateStrategy"),
    *("ResourceOverride", "ResourceOverrideSnapshot"),
)
_UNDER_WAY = (
    *("RolloutNotStartedYet", "ResourceNotAvailableYet", "NotAllWorkAreAvailable"),
    *("SomeManifestsAreNotAvailable", "Deleting"),
)
_WORK = StatusRules(
    optional_conditions=("Applied",),
    one_of=_OUTCOMES,
    neutral_conditions=("StatusTrimmed",),
    progress_reasons=_UNDER_WAY,
    columns={"APPLIED": condition("Applied"), "AVAILABLE": condition("Available")},
)


def _differences(*parent: str, drifts: str, diffs: str) -> tuple[FieldPath, ...]:
    """Even a path may quote an object, since it has the keys of maps."""
    entry = ("status", *parent)
    return (*entry, drifts, "observedDrifts"), (*entry, diffs, "observedDiffs")


_LISTS = {"drifts": "driftedPlacements", "diffs": "diffedPlacements"}
_BINDING_DIFFERENCES = _differences(**_LISTS)
_PLACEMENT_DIFFERENCES = _differences("placementStatuses", **_LISTS)


def _clusters(status: Json) -> dict[str, list[Json]]:
    entries = objects_in(status, "placementStatuses")
    named = {text("clusterName")(each): objects_in(each, "conditions") for each in entries}
    return {name: conditions for name, conditions in named.items() if name}


def _available_clusters(status: Json) -> str:
    clusters = _clusters(status).values()
    available = sum(condition("Available")({"conditions": each}) == "True" for each in clusters)
    return f"{available}/{len(clusters)}"


def _placement(kind: str) -> StatusRules:
    return StatusRules(
        conditions=tuple(kind + each for each in _STEPS),
        optional_conditions=(f"{kind}Applied",),
        one_of=tuple(kind + each for each in _OUTCOMES),
        # Only the service can tell whether the hub's content has changed since.
        has_inputs=True,
        progress_reasons=_UNDER_WAY,
        columns={
            "AVAILABLE": _available_clusters,
            "SCHEDULED": condition(f"{kind}Scheduled"),
            "INDEX": text("observedResourceIndex"),
        },
        clusters=_clusters,
    )


_RUN = StatusRules(
    conditions=("Initialized", "Succeeded"),
    stuck={"Initialized": "UpdateRunInitializedFailed", "Succeeded": "UpdateRunFailed"},
    healthy_reasons=("UpdateRunSucceeded",),
    progress_reasons=("UpdateRunWaiting", "UpdateRunStopped"),
    columns={
        "UPDATED": run_progress.updated_clusters,
        "STAGE": run_progress.current_stage,
        "INDEX": text("resourceSnapshotIndexUsed"),
    },
    progress=run_progress.sentence,
)

UPSTREAM = Upstream(
    "Fleet",
    groups=r"kubernetes-fleet\.io$",
    images=r"fleet.*/hub-agent\b",
    webhooks="fleet",
    secret_paths={
        f"works.{_GROUP}": (
            ("spec", "workload", "manifests"),
            ("status", "manifestConditions", "backReportedStatus", "observedStatus"),
            *_differences("manifestConditions", drifts="driftDetails", diffs="diffDetails"),
        ),
        f"clusterresourcebindings.{_GROUP}": _BINDING_DIFFERENCES,
        f"resourcebindings.{_GROUP}": _BINDING_DIFFERENCES,
        f"clusterresourceplacements.{_GROUP}": _PLACEMENT_DIFFERENCES,
        f"resourceplacements.{_GROUP}": _PLACEMENT_DIFFERENCES,
        f"clusterresourceplacementstatuses.{_GROUP}": (("sourceStatus",),),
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
        "kubernetes-fleet.io/previous-binding-state",
        "kubernetes-fleet.io/subindex-of-resource-snapshot",
    ),
    statuses={
        **{
            f"{prefix}{kind}.{_GROUP}": rules
            for prefix in ("Cluster", "")
            for kind, rules in {
                "ResourcePlacement": _placement(f"{prefix}ResourcePlacement"),
                "ResourceBinding": _WORK,
                "SchedulingPolicySnapshot": StatusRules(conditions=("Scheduled",)),
                "StagedUpdateRun": _RUN,
                "ApprovalRequest": StatusRules(conditions=("Approved",)),
                **dict.fromkeys(_WITHOUT_STATUS, StatusRules()),
            }.items()
        },
        f"ClusterResourcePlacementEviction.{_GROUP}": StatusRules(
            conditions=("Valid", "Executed"),
            stuck={
                "Valid": "ClusterResourcePlacementEvictionInvalid",
                "Executed": "ClusterResourcePlacementEvictionNotExecuted",
            },
            columns={"VALID": condition("Valid"), "EXECUTED": condition("Executed")},
        ),
        f"ClusterResourcePlacementDisruptionBudget.{_GROUP}": StatusRules(),
        f"ClusterResourcePlacementStatus.{_GROUP}": StatusRules(),
        f"Work.{_GROUP}": _WORK,
        "MemberCluster.cluster.kubernetes-fleet.io": StatusRules(
            conditions=("Joined", "Healthy"),
            neutral_conditions=("NamespaceCollectionSucceeded",),
            progress_reasons=("Leaving",),
            untracked_fields=("namespaces",),
            failure_reasons=("MemberAgentSilent",),
            columns={
                "JOINED": condition("Joined"),
                "HEALTHY": condition("Healthy"),
                "NODES": text("properties", "kubernetes-fleet.io/node-count", "value"),
            },
        ),
    },
)
