"""Fleet's envelopes, which carry objects that must not take effect on the hub."""

from typing import Annotated, ClassVar

from msgspec import Meta

from kubebus_schemas.apis.fleet.meta import FleetObject, cluster_api, namespaced_api
from kubebus_schemas.core.objects import Json


class _Envelope(FleetObject):
    also_served: ClassVar = ()
    data: Annotated[
        dict[str, Json],
        Meta(min_length=1, max_length=50, description="Whole manifests, under any keys."),
    ]


class ClusterResourceEnvelope(_Envelope):
    """Cluster-scoped objects, which only the members that it is placed on get."""

    api: ClassVar = cluster_api("ClusterResourceEnvelope")


class ResourceEnvelope(_Envelope):
    """Objects of its namespace, which only the members that it is placed on get."""

    api: ClassVar = namespaced_api("ResourceEnvelope")


def is_envelope(group: str, kind: str) -> bool:
    apis = (ClusterResourceEnvelope.api, ResourceEnvelope.api)
    return any((group, kind) == (api.group, api.kind) for api in apis)
