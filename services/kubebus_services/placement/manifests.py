"""Chooses which of the hub's objects members get, and splits them into snapshot parts. No I/O."""

from collections.abc import Sequence

import msgspec

from kubebus import Api, Json
from kubebus_schemas.apis.fleet.envelopes import is_envelope
from kubebus_schemas.apis.fleet.placement_status import ResourceIdentifier
from kubebus_schemas.apis.fleet.work import apply_wave
from kubebus_schemas.apis.portability import (
    TRANSIENT_GROUPS,
    controller_manager_wrote,
    is_made_by_every_cluster,
    is_token,
)
from kubebus_schemas.core import documents
from kubebus_services.placement.sanitizing import sanitized, with_min_replicas

PART_BYTES = 800 * 1024

_SKIPPED_SUFFIXES = (".karmada.io", "placement.kubernetes-fleet.io", "cluster.kubernetes-fleet.io")
_SKIPPED_RESOURCES = ("pods", "nodes", "events", "resourcecontexts.apps.kusionstack.io")
# These owners keep creating children, and on a member they create their own.
_SKIPPED_OWNERS = (("v1", "Pod"), ("batch/v1", "CronJob"))

_ACCOUNT_ANNOTATIONS = (
    "kubernetes.io/service-account.name",
    "openshift.io/internal-registry-auth-token.service-account",
)
_COLLASET_CLAIM_LABEL = "collaset.kusionstack.io/pvc-template-name"


def is_placeable(api: Api) -> bool:
    return is_envelope(api.group, api.kind) or not (
        api.group in TRANSIENT_GROUPS
        or api.group.endswith(_SKIPPED_SUFFIXES)
        or api.resource in _SKIPPED_RESOURCES
    )


def manifests_of(documents: Sequence[Json]) -> list[Json]:
    """The manifests to place for these objects, sorted by apply wave, kind and name."""
    identified = [(ResourceIdentifier.of(document), document) for document in documents]
    services = {(id.namespace, id.name) for id, _ in identified if id.group_kind == ("", "Service")}
    identified.sort(key=lambda each: _order(each[0]))
    placed = [sanitized(doc) for id, doc in identified if not _stays_on_hub(id, doc, services)]
    return with_min_replicas(placed)


def digest(manifests: Sequence[Json]) -> str:
    return documents.digest(manifests)


def split(manifests: Sequence[Json]) -> list[list[Json]]:
    """Splits into parts of at most `PART_BYTES`. A larger object gets a part of its own."""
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
    """The API server stores each `<`, `>` and `&` as an escape of six bytes."""
    text = msgspec.json.encode(manifest)
    return len(text) + 5 * sum(map(text.count, b"<>&"))


def _order(id: ResourceIdentifier) -> tuple[int, str, str, str, str, str]:
    return apply_wave(id.group, id.kind), id.group, id.version, id.kind, id.namespace, id.name


def _stays_on_hub(id: ResourceIdentifier, document: Json, services: set[tuple[str, str]]) -> bool:
    metadata = document["metadata"]
    owners, labels = metadata.get("ownerReferences", ()), metadata.get("labels", {})
    if "deletionTimestamp" in metadata or any(
        owner.get("controller") and (owner["apiVersion"], owner["kind"]) in _SKIPPED_OWNERS
        for owner in owners
    ):
        return True
    if is_made_by_every_cluster(document):
        return True
    match id.group_kind:
        case "", "Secret":
            return _is_generated(document)
        case "", "PersistentVolumeClaim":
            return _is_from_a_template(metadata)
        case "apps", "ReplicaSet" | "ControllerRevision":
            return bool(owners)
        case "", "Endpoints":
            return (id.namespace, id.name) in services
        case "discovery.k8s.io", "EndpointSlice":
            return "endpointslice.kubernetes.io/managed-by" in labels
    return False


def _is_generated(secret: Json) -> bool:
    """Whether the hub generated it for a ServiceAccount. It is a credential for the hub only."""
    metadata = secret["metadata"]
    if is_token(secret):
        return controller_manager_wrote(metadata, "f:type")
    has_account = any(each in metadata.get("annotations", {}) for each in _ACCOUNT_ANNOTATIONS)
    return has_account and secret.get("type") == "kubernetes.io/dockercfg"


def _is_from_a_template(claim: Json) -> bool:
    """Whether a StatefulSet or a CollaSet created the claim. Owners change, so they do not count.

    On a member the set creates its own claims, which must not be deleted with the hub's.
    """
    made_by_a_stateful_set = controller_manager_wrote(claim, "f:spec", "f:accessModes")
    return made_by_a_stateful_set or _COLLASET_CLAIM_LABEL in claim.get("labels", {})
