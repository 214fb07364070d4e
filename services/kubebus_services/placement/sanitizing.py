"""Strips from a copy of an object what the hub's controllers and admission added. No I/O."""

import copy
from collections.abc import Callable, Iterable

from kubebus import Json, Key
from kubebus_schemas.apis.fleet.placement_status import ResourceIdentifier
from kubebus_schemas.apis.karmada import service as karmada
from kubebus_schemas.apis.portability import (
    AUTOSCALERS,
    CA_BUNDLES,
    NAMESPACE_ALLOCATIONS,
    RECREATABLE,
    containing,
    drop_allocations,
    drop_defaults,
    is_token,
    scale_target,
)
from kubebus_schemas.apis.work import CREATED_ANNOTATION, HOLDERS_ANNOTATION, ORIGIN_ANNOTATION

# Finalizers are not kept: on a member that lacks their controller they would block deletion.
_KEPT_METADATA = ("name", "generateName", "namespace", "labels", "annotations")
_HUB_LABELS = (
    karmada.CLAIMED_BY_LABEL,
    karmada.PERMANENT_ID_LABEL,
    "kubernetes.io/legacy-token-last-used",
    "kubernetes.io/legacy-token-invalid-since",
)
_HUB_ANNOTATIONS = (
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",
    "deployment.kubernetes.io/revision-history",
    "deprecated.daemonset.template.generation",
    karmada.NAME_KEY,
    karmada.NAMESPACE_KEY,
    *NAMESPACE_ALLOCATIONS,
    CREATED_ANNOTATION,
    HOLDERS_ANNOTATION,
    ORIGIN_ANNOTATION,
)
_CA_INJECTORS = ("cert-manager.io/inject-", "service.beta.openshift.io/inject-cabundle")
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


def sanitized(document: Json) -> Json:
    """Returns the manifest for an object. The `_strip` functions edit only this new copy."""
    kind, original = ResourceIdentifier.of(document).group_kind, document["metadata"]
    metadata = {k: v for k, v in original.items() if k in _KEPT_METADATA}
    body = {k: v for k, v in document.items() if k != "status"}
    manifest = copy.deepcopy(body | {"metadata": metadata})
    metadata = manifest["metadata"]
    _drop(metadata.get("labels"), _HUB_LABELS)
    _drop(annotations := metadata.setdefault("annotations", {}), _HUB_ANNOTATIONS)
    drop_defaults(*kind, manifest.get("spec", {}), original)
    if kind in CA_BUNDLES and any(each.startswith(_CA_INJECTORS) for each in annotations):
        for config in containing(manifest, CA_BUNDLES[kind]):
            _drop(config, ["caBundle"])
    if strip := _BY_KIND.get(kind):
        strip(manifest)
    if kind in RECREATABLE and "uid" in original:
        annotations[ORIGIN_ANNOTATION] = original["uid"]
    manifest["metadata"] = {name: value for name, value in metadata.items() if value}
    return manifest


def with_min_replicas(manifests: list[Json]) -> list[Json]:
    """Sets each autoscaled workload to `minReplicas`, whatever its replica count on the hub."""
    minimums = {
        scale_target(each): each["spec"].get("minReplicas") or 1
        for each in manifests
        if ResourceIdentifier.of(each).group_kind == (AUTOSCALERS.group, AUTOSCALERS.kind)
    }

    def at_minimum(manifest: Json) -> Json:
        id, spec = ResourceIdentifier.of(manifest), manifest.get("spec")
        count = minimums.get((id.group, id.kind, Key.of(manifest)))
        if count and isinstance(spec, dict) and spec.get("replicas"):
            return manifest | {"spec": spec | {"replicas": count}}
        return manifest

    return list(map(at_minimum, manifests))


def _drop(fields: Json | None, names: Iterable[str]) -> None:
    for name in names:
        if fields:
            fields.pop(name, None)


def _strip_service(service: Json) -> None:
    """A placement also strips the node ports that a user chose, which `drop_allocations` keeps."""
    drop_allocations(spec := service["spec"], service["metadata"])
    _drop(spec, ["healthCheckNodePort"])
    for port in spec.get("ports", ()):
        _drop(port, ["nodePort"])


def _strip_job(job: Json) -> None:
    spec = job["spec"]
    if not spec.get("manualSelector"):
        template = spec["template"].get("metadata", {})
        _drop(template, ["creationTimestamp"])
        _drop(template.get("labels"), _JOB_UID_LABELS)
        _drop(job["metadata"].get("labels"), _JOB_UID_LABELS)
        _drop(spec, ["selector"])  # an empty one would be applied over the member's own


def _strip_claim(claim: Json) -> None:
    """A claim that names the hub's volume would be Lost on a member."""
    annotations = claim["metadata"]["annotations"]
    if _BOUND_BY_CONTROLLER in annotations:
        _drop(claim["spec"], ["volumeName"])
    _drop(annotations, _CLAIM_BINDING_ANNOTATIONS)


def _strip_volume(volume: Json) -> None:
    """With the hub's UID in `claimRef`, a member would find no such claim and reclaim the disk."""
    spec, annotations = volume["spec"], volume["metadata"]["annotations"]
    claim = spec.pop("claimRef", None)
    if claim and _BOUND_BY_CONTROLLER not in annotations:
        spec["claimRef"] = {k: v for k, v in claim.items() if k in ("namespace", "name")}
    _drop(annotations, [_BOUND_BY_CONTROLLER])


def _strip_secret(secret: Json) -> None:
    """The hub's token grants access to the hub. The member fills in its own."""
    if is_token(secret):
        _drop(secret, ["data"])
        _drop(secret["metadata"]["annotations"], ["kubernetes.io/service-account.uid"])


def _strip_account(account: Json) -> None:
    generated = tuple(f"{account['metadata']['name']}-{each}-" for each in ("token", "dockercfg"))
    for field in account.keys() & {"secrets", "imagePullSecrets"}:
        kept = [
            each for each in account.pop(field) if not each.get("name", "").startswith(generated)
        ]
        account |= {field: kept} if kept else {}


def _strip_cluster_role(role: Json) -> None:
    if role.get("aggregationRule"):
        _drop(role, ["rules"])


_BY_KIND: dict[tuple[str, str], Callable[[Json], None]] = {
    ("", "Service"): _strip_service,
    ("", "PersistentVolumeClaim"): _strip_claim,
    ("", "PersistentVolume"): _strip_volume,
    ("", "Secret"): _strip_secret,
    ("", "ServiceAccount"): _strip_account,
    ("batch", "Job"): _strip_job,
    ("rbac.authorization.k8s.io", "ClusterRole"): _strip_cluster_role,
}
