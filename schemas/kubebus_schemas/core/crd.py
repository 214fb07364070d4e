"""Generates a CustomResourceDefinition from a kind's msgspec types."""

from collections.abc import Iterator

from kubebus_schemas.core.crd_schema import KEEP_UNKNOWN, given, hint, root_schema
from kubebus_schemas.core.objects import Json, Object

GENERATED = "kubebus.dev/generated"
"""The annotation by which a CRD of ours is told from that of another project."""


def custom_resource_definition(
    kind: type[Object], *others: type[Object], conversion: Json | None = None
) -> Json:
    """`kind` is the version that is stored. Raises `TypeError` for what a CRD cannot describe."""
    api, stored = kind.api, _version(kind)
    versions = {name: stored | {"name": name} for name in hint(kind, "also_served")}
    for other in others:
        version = versions[other.api.version] = _version(other)
        if not conversion and _fields(version["schema"]) != _fields(stored["schema"]):
            raise TypeError(
                f"{kind.__name__} and {other.__name__} are versions of {api.resource} with "
                "different fields; give the controller `versions=[kb.Version(...)]` to convert them"
            )
    versions.pop(api.version, None)
    annotations = {GENERATED: "true"} | dict(hint(kind, "crd_annotations"))
    spec = given(
        group=api.group,
        scope="Namespaced" if api.namespaced else "Cluster",
        names=given(
            kind=api.kind,
            listKind=f"{api.kind}List",
            plural=api.plural,
            singular=api.kind.lower(),
            shortNames=list(api.short_names) or None,
            categories=list(hint(kind, "categories")) or None,
        ),
        versions=[stored, *(each | {"storage": False} for each in versions.values())],
        conversion=conversion,
    )
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": api.resource, "annotations": annotations},
        "spec": spec,
    }


def dropped_fields(fields: Json, kept: Json, path: tuple[str, ...] = ()) -> Iterator[str]:
    """The dotted paths in the schema `fields` that the schema `kept` would prune."""
    for inner in ("items", "additionalProperties"):
        if isinstance(fields.get(inner), dict) and isinstance(kept.get(inner), dict):
            yield from dropped_fields(fields[inner], kept[inner], path)
    unknown_stay = kept.get(KEEP_UNKNOWN) or kept.get("additionalProperties")
    if not unknown_stay and (fields.get(KEEP_UNKNOWN) or fields.get("additionalProperties")):
        yield ".".join([*path, "*"])
    for name, schema in fields.get("properties", {}).items():
        if name in kept.get("properties", {}):
            if path or name != "metadata":
                yield from dropped_fields(schema, kept["properties"][name], (*path, name))
        elif not unknown_stay:
            yield ".".join([*path, name])


def _fields(schema: object) -> object:
    """A schema without its descriptions."""
    if not isinstance(schema, dict):
        return schema
    return {k: _fields(v) for k, v in schema.items() if k != "description" or isinstance(v, dict)}


def _version(kind: type[Object]) -> Json:
    api = kind.api
    version: Json = {
        "name": api.version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": root_schema(kind)},
    }
    subresources: Json = {"status": {}} if "status" in kind.__struct_fields__ else {}
    if scale := hint(kind, "scale"):
        subresources["scale"] = {
            "specReplicasPath": scale.desired,
            "statusReplicasPath": scale.current,
            "labelSelectorPath": scale.selector,
        }
    if subresources:
        version["subresources"] = subresources
    if columns := hint(kind, "columns"):
        version["additionalPrinterColumns"] = [
            given(
                name=each.name, jsonPath=each.path, type=each.type, priority=each.priority or None
            )
            for each in columns
        ]
    return version
