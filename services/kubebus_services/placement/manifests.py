"""Turns the hub's objects into what members should get, and that into snapshot parts. Pure."""

import copy
import hashlib
from collections.abc import Callable, Iterable, Sequence

import msgspec

from kubebus import Api, Json
from kubebus_schemas.fleet_placement import ResourceIdentifier
from kubebus_schemas.fleet_work import apply_wave

PART_BYTES = 800 * 1024

SKIPPED_GROUPS = (
    "coordination.k8s.io",
    "events.k8s.io",
    "metrics.k8s.io",
    "custom.metrics.k8s.io",
    "external.metrics.k8s.io",
)
_SKIPPED_SUFFIXES = (".karmada.io", "placement.kubernetes-fleet.io", "cluster.kubernetes-fleet.io")
_SKIPPED_RESOURCES = ("pods", "nodes", "events", "resourcecontexts.apps.kusionstack.io")
# These make children without end, and the member's own copy will make its own.
_PROLIFIC_OWNERS = (("v1", "Pod"), ("batch/v1", "CronJob"))

_KEPT_METADATA = ("name", "generateName", "namespace", "labels", "annotations", "finalizers")
_HUB_LABELS = (
    "resourcetemplate.karmada.io/claimed-by",
    "multiclusterservice.karmada.io/permanent-id",
)
_HUB_ANNOTATIONS = (
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "multiclusterservice.karmada.io/name",
    "multiclusterservice.karmada.io/namespace",
)
_COLLASET_CLAIM_LABEL = "collaset.kusionstack.io/pvc-template-name"
_JOB_UID_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")
_BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
_CLAIM_BINDING_ANNOTATIONS = (
    _BOUND_BY_CONTROLLER,
    "pv.kubernetes.io/bind-completed",
    "volume.kubernetes.io/selected-node",
    "volume.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/storage-resizer",
    "volume.beta.kubernetes.io/storage-provisioner",
)


def is_placeable(api: Api) -> bool:
    return not (
        api.group in SKIPPED_GROUPS
        or api.group.endswith(_SKIPPED_SUFFIXES)
        or api.resource in _SKIPPED_RESOURCES
    )


def identify(document: Json) -> ResourceIdentifier:
    group, _, version = document["apiVersion"].rpartition("/")
    metadata = document["metadata"]
    return ResourceIdentifier(
        group=group,
        version=version,
        kind=document["kind"],
        namespace=metadata.get("namespace", ""),
        name=metadata["name"],
    )


def manifests_of(documents: Sequence[Json]) -> list[Json]:
    """What is placed of these objects, in an order that depends on nothing but their names."""
    identified = [(identify(document), document) for document in documents]
    services = {(id.namespace, id.name) for id, _ in identified if _kind(id) == ("", "Service")}
    identified.sort(key=lambda each: _order(each[0]))
    return [_stripped(id, doc) for id, doc in identified if not _stays_on_hub(id, doc, services)]


def digest(manifests: Sequence[Json]) -> str:
    return hashlib.sha256(msgspec.json.encode(manifests, order="sorted")).hexdigest()


def split(manifests: Sequence[Json]) -> list[list[Json]]:
    """Parts of at most `PART_BYTES`, except that a larger object has one to itself."""
    parts: list[list[Json]] = [[]]
    room = PART_BYTES
    for manifest in manifests:
        size = _stored_size(manifest)
        if size > room and parts[-1]:
            parts.append([])
            room = PART_BYTES
        parts[-1].append(manifest)
        room -= size
    return parts


def _stored_size(manifest: Json) -> int:
    """The API server spends six bytes on each `<`, `>` and `&`."""
    text = msgspec.json.encode(manifest)
    return len(text) + 5 * sum(map(text.count, b"<>&"))


def _kind(id: ResourceIdentifier) -> tuple[str, str]:
    return id.group, id.kind


def _order(id: ResourceIdentifier) -> tuple[int, str, str, str, str, str]:
    return apply_wave(id.group, id.kind), id.group, id.version, id.kind, id.namespace, id.name


def _stays_on_hub(id: ResourceIdentifier, document: Json, services: set[tuple[str, str]]) -> bool:
    metadata = document["metadata"]
    owners, labels = metadata.get("ownerReferences", ()), metadata.get("labels", {})
    if "deletionTimestamp" in metadata or any(
        owner.get("controller") and (owner["apiVersion"], owner["kind"]) in _PROLIFIC_OWNERS
        for owner in owners
    ):
        return True
    match _kind(id):
        case "", "ConfigMap":
            return id.name == "kube-root-ca.crt"
        case "", "ServiceAccount":
            return id.name == "default"
        case "", "Secret":
            return document.get("type") == "kubernetes.io/service-account-token"
        case "", "PersistentVolumeClaim":
            return _is_from_a_template(metadata)
        case "apps", "ReplicaSet" | "ControllerRevision":
            return bool(owners)
        case "", "Endpoints":
            # The label still tells once the Service has gone.
            managed = "endpoints.kubernetes.io/managed-by" in labels
            return managed or (id.namespace, id.name) in services
        case "discovery.k8s.io", "EndpointSlice":
            return "endpointslice.kubernetes.io/managed-by" in labels
    return False


def _is_from_a_template(claim: Json) -> bool:
    """A member's set makes its own claims, whose data must not go when the hub's claims do.

    Only marks of birth count. Owners come and go, and a claim that stops being placed is deleted.
    """
    return _COLLASET_CLAIM_LABEL in claim.get("labels", {}) or any(
        entry.get("manager") == "kube-controller-manager"
        and "f:accessModes" in entry.get("fieldsV1", {}).get("f:spec", {})
        for entry in claim.get("managedFields", ())
    )


def _stripped(id: ResourceIdentifier, document: Json) -> Json:
    metadata = {k: v for k, v in document["metadata"].items() if k in _KEPT_METADATA}
    body = {k: v for k, v in document.items() if k != "status"}
    manifest = copy.deepcopy(body | {"metadata": metadata})
    metadata = manifest["metadata"]
    _drop(metadata.get("labels"), _HUB_LABELS)
    _drop(metadata.get("annotations"), _HUB_ANNOTATIONS)
    if strip := _STRIPPERS.get(_kind(id)):
        strip(metadata, manifest["spec"])
    manifest["metadata"] = {name: value for name, value in metadata.items() if value}
    return manifest


def _drop(fields: Json | None, names: Iterable[str]) -> None:
    for name in names:
        if fields:
            fields.pop(name, None)


def _strip_service(metadata: Json, spec: Json) -> None:
    if spec.get("clusterIP") != "None":
        _drop(spec, ["clusterIP", "clusterIPs"])
    _drop(spec, ["healthCheckNodePort"])
    for port in spec.get("ports", ()):
        _drop(port, ["nodePort"])


def _strip_job(metadata: Json, spec: Json) -> None:
    if not spec.get("manualSelector"):
        template = spec["template"].get("metadata", {})
        _drop(template, ["creationTimestamp"])
        _drop(template.get("labels"), _JOB_UID_LABELS)
        _drop(metadata.get("labels"), _JOB_UID_LABELS)
        _drop(spec, ["selector"])  # an empty one would be applied over the member's own


def _strip_claim(metadata: Json, spec: Json) -> None:
    """A claim that names the hub's volume would be Lost on a member."""
    if _BOUND_BY_CONTROLLER in metadata.get("annotations", {}):
        _drop(spec, ["volumeName"])
    _drop(metadata.get("annotations"), _CLAIM_BINDING_ANNOTATIONS)


def _strip_volume(metadata: Json, spec: Json) -> None:
    """A member would take the hub's claim, known by its UID, for deleted, and reclaim the disk."""
    claim = spec.pop("claimRef", None)
    if claim and _BOUND_BY_CONTROLLER not in metadata.get("annotations", {}):
        spec["claimRef"] = {k: v for k, v in claim.items() if k in ("namespace", "name")}
    _drop(metadata.get("annotations"), [_BOUND_BY_CONTROLLER])


_STRIPPERS: dict[tuple[str, str], Callable[[Json, Json], None]] = {
    ("", "Service"): _strip_service,
    ("batch", "Job"): _strip_job,
    ("", "PersistentVolumeClaim"): _strip_claim,
    ("", "PersistentVolume"): _strip_volume,
}
