"""Builds and reads the four kinds of Work that a MultiClusterService uses. No I/O."""

import copy
import hashlib
from collections.abc import Mapping, Sequence
from enum import StrEnum

import msgspec
from msgspec.structs import replace

import kubebus as kb
from kubebus_schemas.apis.karmada import service as karmada
from kubebus_schemas.apis.karmada.cluster import NAMESPACE_PREFIX
from kubebus_schemas.apis.karmada.service import ENDPOINT_SLICES, MultiClusterService, Slice
from kubebus_schemas.apis.karmada.work import CONFLICT_ANNOTATION, WORK_FINALIZER, Work, WorkSpec
from kubebus_schemas.apis.portability import drop_allocations, drop_defaults
from kubebus_schemas.apis.work import Workload
from kubebus_schemas.core.objects import ObjectMeta, StandardCondition
from kubebus_schemas.kinds import Service
from kubebus_schemas.wire.redaction import public_annotations

DISPATCH_FINALIZER = "karmada.io/mcs-endpointslice-dispatch-controller"

# The Works are found by our own labels, because Karmada puts none on a Service's Work.
SERVICE_NAME_LABEL = "kubebus.dev/service-name"
SERVICE_NAMESPACE_LABEL = "kubebus.dev/service-namespace"
PURPOSE_LABEL = "kubebus.dev/purpose"

_COLLECTED_BY_LABEL = "endpointslice.karmada.io/managed-by"
_PROVIDER_ANNOTATION = "endpointslice.karmada.io/provision-cluster"
_MANAGED_BY = {karmada.SLICE_MANAGER_LABEL: karmada.COPY_MANAGER}
_NO_OVERWRITING = {CONFLICT_ANNOTATION: "abort"}

MAX_NAME_LENGTH = 253
_MAX_STEM_LENGTH = 200
"""Leaves room for a digest, and for the prefix of the member's AppliedWork."""


class Purpose(StrEnum):
    SERVICE = "service"
    """Puts the Service on a provider or a consumer. It outlives the MultiClusterService."""
    COLLECTION_ORDER = "collection-order"
    """Asks a provider's agent to report its slices."""
    COLLECTED_SLICE = "collected-slice"
    """Stores one reported slice on the hub, so that it is known if the provider is offline."""
    DISPATCHED_SLICE = "dispatched-slice"
    """Puts a copy of one collected slice on one consumer."""


def claim_metadata(mcs: MultiClusterService) -> dict[str, dict[str, str]]:
    """The labels and annotations that mark the hub's Service as shared."""
    permanent_id = mcs.labels.get(karmada.PERMANENT_ID_LABEL, mcs.metadata.uid)
    return {
        "labels": {
            karmada.CLAIMED_BY_LABEL: mcs.api.kind,
            karmada.PERMANENT_ID_LABEL: permanent_id,
        },
        "annotations": {karmada.NAME_KEY: mcs.name, karmada.NAMESPACE_KEY: mcs.metadata.namespace},
    }


def portable(document: kb.Json) -> Service:
    """The hub's Service, without what the hub has allocated to it."""
    spec, metadata = copy.deepcopy(document["spec"]), document["metadata"]
    drop_allocations(spec, metadata)
    drop_defaults("", "Service", spec, metadata)
    return msgspec.convert(document | {"spec": spec}, Service)


def service_work(mcs: MultiClusterService, cluster: str, service: Service) -> Work:
    claim = claim_metadata(mcs)
    # Annotations such as last-applied-configuration hold a copy of the hub's object.
    annotations = public_annotations(service.metadata.annotations) | _NO_OVERWRITING
    manifest = _manifest(
        Service.api,
        mcs.key,
        labels={k: v for k, v in service.labels.items() if k not in claim["labels"]},
        annotations={k: v for k, v in annotations.items() if k not in claim["annotations"]},
    )
    return _work(mcs, cluster, Purpose.SERVICE, manifest | {"spec": service.spec})


def collection_order(mcs: MultiClusterService, provider: str) -> Work:
    """It leaves out the lists of clusters, which would make each order as large as the fleet."""
    manifest = _manifest(mcs.api, mcs.key) | {"spec": {"types": list(mcs.spec.types)}}
    return _work(mcs, provider, Purpose.COLLECTION_ORDER, manifest)


def collected_slice(mcs: MultiClusterService, provider: str, slice: Slice) -> Work:
    key = kb.Key(mcs.metadata.namespace, slice.name)
    manifest = _manifest(ENDPOINT_SLICES, key, labels={karmada.SLICE_SERVICE_LABEL: mcs.name})
    return _work(mcs, provider, Purpose.COLLECTED_SLICE, manifest | _content(slice))


def dispatched_slice(mcs: MultiClusterService, provider: str, slice: Slice, name: str) -> Work:
    """The copy is the same for every consumer. `for_cluster` addresses it to one."""
    manifest = _manifest(
        ENDPOINT_SLICES,
        kb.Key(mcs.metadata.namespace, name),
        labels={karmada.SLICE_SERVICE_LABEL: mcs.name} | _MANAGED_BY,
        annotations={_PROVIDER_ANNOTATION: provider} | _NO_OVERWRITING,
    )
    return _work(mcs, provider, Purpose.DISPATCHED_SLICE, manifest | _content(slice), provider)


def for_cluster(work: Work, cluster: str) -> Work:
    return replace(work, metadata=replace(work.metadata, namespace=NAMESPACE_PREFIX + cluster))


def with_digest(name: str, *identity: str) -> str:
    """Shortens `name` if necessary, and appends a hash of it and of `identity`."""
    digest = hashlib.sha256("/".join([name, *identity]).encode()).hexdigest()
    return f"{name[:_MAX_STEM_LENGTH].rstrip('.-')}-{digest[:10]}"


def _content(slice: Slice) -> kb.Json:
    return {"addressType": slice.address_type, "endpoints": slice.endpoints, "ports": slice.ports}


def _manifest(api: kb.Api, key: kb.Key, **fields: Mapping[str, str]) -> kb.Json:
    metadata = key._asdict() | {name: values for name, values in fields.items() if values}
    return {"apiVersion": api.api_version, "kind": api.kind, "metadata": metadata}


def _work(
    mcs: MultiClusterService, cluster: str, purpose: Purpose, manifest: kb.Json, provider: str = ""
) -> Work:
    namespace, name = mcs.key
    labels = {SERVICE_NAME_LABEL: name, SERVICE_NAMESPACE_LABEL: namespace}
    labels[PURPOSE_LABEL] = purpose.value
    if purpose != Purpose.SERVICE:
        labels |= {karmada.NAME_KEY: name, karmada.NAMESPACE_KEY: namespace}
    if purpose == Purpose.COLLECTED_SLICE:
        labels[_COLLECTED_BY_LABEL] = mcs.api.kind
    suspended = purpose in (Purpose.COLLECTION_ORDER, Purpose.COLLECTED_SLICE)
    finalizers = {Purpose.COLLECTION_ORDER: (), Purpose.COLLECTED_SLICE: (DISPATCH_FINALIZER,)}
    return Work(
        metadata=ObjectMeta(
            name=with_digest(manifest["metadata"]["name"], namespace, name, purpose, provider),
            namespace=NAMESPACE_PREFIX + cluster,
            labels=labels,
            annotations={_PROVIDER_ANNOTATION: provider} if provider else {},
            finalizers=finalizers.get(purpose, (WORK_FINALIZER,)),
        ),
        spec=WorkSpec(Workload((manifest,)), suspend_dispatching=suspended),
    )


def purpose_of(work: Work) -> str:
    return work.labels.get(PURPOSE_LABEL, "")


def cluster_of(work: Work) -> str:
    return work.metadata.namespace.removeprefix(NAMESPACE_PREFIX)


def last_applied(work: Work) -> StandardCondition | None:
    """The last Applied condition, even if it is for an earlier generation."""
    return next((each for each in work.status.conditions if each.type == "Applied"), None)


def provider_of(work: Work) -> str:
    """The cluster that the endpoints of a collected or dispatched slice are in."""
    return work.metadata.annotations.get(_PROVIDER_ANNOTATION) or cluster_of(work)


def live(stored: Sequence[Work], purpose: Purpose) -> list[Work]:
    """The Works of one purpose that are not being deleted."""
    return [work for work in stored if purpose_of(work) == purpose and not work.deleting]


def clusters_with(stored: Sequence[Work], purpose: Purpose) -> set[str]:
    return set(map(cluster_of, live(stored, purpose)))


def service_key(work: Work) -> kb.Key:
    return kb.Key(work.labels[SERVICE_NAMESPACE_LABEL], work.labels[SERVICE_NAME_LABEL])


def slice_of(work: Work) -> Slice:
    try:
        (manifest,) = work.spec.workload.manifests
        return Slice.of(manifest)
    except (KeyError, TypeError, ValueError):
        raise kb.Stalled(
            "InvalidWork", f"Work {work.key} no longer holds one EndpointSlice; delete it"
        ) from None
