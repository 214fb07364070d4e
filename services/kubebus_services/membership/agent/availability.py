"""Whether an applied object works yet. No I/O."""

from collections.abc import Callable

from kubebus import Json
from kubebus_schemas.membership import Verdict

_AVAILABLE = Verdict(True, "Available", "it is available")
_NOT_TRACKABLE = Verdict(True, "NotTrackable", "it has no way to show that it works")

_ONCE_APPLIED = {
    "": {"Namespace", "Secret", "ConfigMap", "ServiceAccount", "LimitRange", "ResourceQuota"},
    "apps": {"ControllerRevision"},
    "networking.k8s.io": {"NetworkPolicy", "IngressClass"},
    "rbac.authorization.k8s.io": {"Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"},
    "scheduling.k8s.io": {"PriorityClass"},
    "storage.k8s.io": {"StorageClass", "CSIDriver", "CSINode", "CSIStorageCapacity"},
}


def availability(group: str, kind: str, document: Json) -> Verdict:
    if kind in _ONCE_APPLIED.get(group, ()):
        return _AVAILABLE
    if (group, kind) not in _TRACKED or document.get("spec", {}).get("type") == "ExternalName":
        return _NOT_TRACKABLE
    works, awaited = _TRACKED[group, kind]
    if works(document.get("spec", {}), document.get("status", {}), document["metadata"]):
        return _AVAILABLE
    # No counts: each change of this text would be a write on the hub.
    return Verdict(False, "ManifestNotAvailableYet", f"waiting for {awaited}")


def _observed(status: Json, metadata: Json) -> bool:
    return bool(status.get("observedGeneration") == metadata.get("generation"))


def _deployment(spec: Json, status: Json, metadata: Json) -> bool:
    counts = {status.get("availableReplicas", 0), status.get("updatedReplicas", 0)}
    return (
        _observed(status, metadata)
        and counts == {spec.get("replicas", 1)}
        and not status.get("unavailableReplicas")
    )


def _stateful_set(spec: Json, status: Json, metadata: Json) -> bool:
    return (
        _observed(status, metadata)
        and status.get("availableReplicas", 0) == spec.get("replicas", 1)
        and status.get("currentReplicas", 0) == status.get("updatedReplicas", 0)
        and status.get("currentRevision") == status.get("updateRevision")
    )


def _daemon_set(spec: Json, status: Json, metadata: Json) -> bool:
    return (
        _observed(status, metadata)
        and status.get("numberAvailable", 0) == status.get("desiredNumberScheduled", 0)
        and status.get("currentNumberScheduled", 0) == status.get("updatedNumberScheduled", 0)
    )


def _service(spec: Json, status: Json, metadata: Json) -> bool:
    if spec.get("type") == "LoadBalancer":
        ingress = status.get("loadBalancer", {}).get("ingress") or ()
        return any(each.get("ip") or each.get("hostname") for each in ingress)
    return any(spec.get("clusterIPs") or ())


def _definition(spec: Json, status: Json, metadata: Json) -> bool:
    holding = {each["type"] for each in status.get("conditions") or () if each["status"] == "True"}
    return {"Established", "NamesAccepted"} <= holding


def _disruption_budget(spec: Json, status: Json, metadata: Json) -> bool:
    return _observed(status, metadata) and any(
        each["type"] == "DisruptionAllowed" and _observed(each, metadata)
        for each in status.get("conditions") or ()
    )


_PODS = "all of its pods to be updated and available"
_TRACKED: dict[tuple[str, str], tuple[Callable[[Json, Json, Json], bool], str]] = {
    ("apps", "Deployment"): (_deployment, _PODS),
    ("apps", "StatefulSet"): (_stateful_set, _PODS),
    ("apps", "DaemonSet"): (_daemon_set, _PODS),
    ("", "Service"): (_service, "its address"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"): (_definition, "it to be established"),
    ("policy", "PodDisruptionBudget"): (_disruption_budget, "its controller to see it"),
}
