"""Completes and checks the manifests that a reconciler writes. It does no I/O."""

from typing import TypeVar

from kubebus.controller.outcomes import Stalled
from kubebus.runtime.errors import KubebusError
from kubebus_schemas.core.objects import Api, Json, Key, Object, manifest_of

T = TypeVar("T", bound=Object)


def kind_and_manifest(kind: type[T] | T, manifest: Json | None) -> tuple[type[T], Json]:
    if isinstance(kind, Object) and manifest is None:
        return type(kind), manifest_of(kind)
    if isinstance(kind, type) and isinstance(manifest, dict):
        return kind, manifest
    raise KubebusError("a write takes a typed object alone, or a kind and a dict")


def to_create(parent: Object, api: Api, manifest: Json, *, owned: bool) -> Json:
    """The manifest in the parent's namespace, unless it names one, and as its child if `owned`."""
    metadata = dict(manifest["metadata"])
    home = metadata.setdefault("namespace", parent.metadata.namespace) if api.namespaced else ""
    if owned:
        check_can_own(parent, api, Key(home, metadata.get("name", "")))
        metadata["ownerReferences"] = references_with(parent, metadata)
    return manifest | {"metadata": metadata}


def references_with(parent: Object, metadata: Json) -> list[Json]:
    """A child that was read, and is being applied again, names its parent already."""
    given = metadata.get("ownerReferences") or []
    others = [each for each in given if each.get("uid") != parent.metadata.uid]
    return [*others, parent.controller_reference()]


def check_can_own(parent: Object, api: Api, key: Key) -> None:
    """The garbage collector deletes a child whose owner is in another namespace."""
    if parent.api.namespaced and key.namespace != parent.metadata.namespace:
        raise Stalled(
            "InvalidChild",
            f"{api.kind} {key} cannot be owned by {parent.api.kind} {parent.key}, since it is not "
            "in that namespace; watch it with `parent_label` and `parent_namespace_label`, "
            "or create it with owned=False",
        )
    if api.namespaced and not key.namespace:
        raise Stalled(
            "InvalidChild", f"{api.kind} {key} has no namespace; name one in its metadata"
        )
