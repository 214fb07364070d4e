"""Finds the rules of an object's kind: the built-in ones, or those that an `Upstream` declares."""

from functools import lru_cache

from kubebus_schemas.core.status_rules import StatusRules, condition, count, ratio
from kubebus_schemas.core.upstreams import upstreams_of
from kubebus_schemas.feed import SERVICES, ObjectStatus

_WORKLOAD = StatusRules(
    at_desired=("replicas", "updatedReplicas", "availableReplicas"),
    columns={
        "READY": ratio("readyReplicas", "replicas"),
        "UPDATED": count("updatedReplicas"),
        "AVAILABLE": count("availableReplicas"),
    },
    plotted=("replicas", "updatedReplicas", "availableReplicas"),
)
_BUILT_IN = {
    "Deployment.apps": _WORKLOAD,
    "StatefulSet.apps": _WORKLOAD,
    "DaemonSet.apps": StatusRules(
        at_desired=("updatedNumberScheduled", "numberAvailable"),
        columns={
            "READY": ratio("numberReady", "desiredNumberScheduled"),
            "UPDATED": count("updatedNumberScheduled"),
            "AVAILABLE": count("numberAvailable"),
        },
        plotted=("desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable"),
    ),
    "Job.batch": StatusRules(
        conditions=("Complete",),
        stuck={"Failed": ""},
        neutral_conditions=("Suspended",),
        columns={name.upper(): count(name) for name in ("active", "succeeded", "failed")},
        plotted=("active", "succeeded", "failed"),
    ),
    "Pod.": StatusRules(
        conditions=("Ready",), knows_all_conditions=False, healthy_reasons=("PodCompleted",)
    ),
    "Node.": StatusRules(
        conditions=("Ready",),
        knows_all_conditions=False,
        failure_reasons=("NodeStatusUnknown", "NodeStatusNeverUpdated"),
        columns={"READY": condition("Ready")},
    ),
    "DeliveryCheckpoint.kubebus.dev": StatusRules(),
    "StatusSubscription.kubebus.dev": StatusRules(
        conditions=("Ready",),
        progress_reasons=("Starting",),
        columns={"READY": condition("Ready"), "PENDING": count("pending")},
        plotted=("pending",),
    ),
    f"{SERVICES.kind}.{SERVICES.group}": StatusRules(
        conditions=("Alive",), columns={"ALIVE": condition("Alive"), "REPLICAS": count("replicas")}
    ),
}
# Another project may have its own API group for a kind that works like Kubernetes' own.
_BY_KIND_ALONE = {
    kind: _BUILT_IN[f"{kind}.apps"] for kind in ("Deployment", "StatefulSet", "DaemonSet")
}
_DEFAULT = StatusRules(conditions=("Ready",), knows_all_conditions=False)


def rules_of(data: ObjectStatus) -> StatusRules:
    return rules_for(data.kind, data.api_version.rpartition("/")[0])


@lru_cache(maxsize=1024)
def rules_for(kind: str, group: str) -> StatusRules:
    name = f"{kind}.{group}"
    declared = (each.statuses[name] for each in upstreams_of(group) if name in each.statuses)
    return _BUILT_IN.get(name) or next(declared, _BY_KIND_ALONE.get(kind, _DEFAULT))
