"""Builds a claim from a volume claim template, and hashes the template as upstream does."""

from collections.abc import Sequence
from typing import Any

import msgspec

from kubebus import Json
from kubebus_schemas.apis.kusionstack.pod_lifecycle import CONTROL
from kubebus_schemas.collaset import INSTANCE_ID, CollaSet
from kubebus_schemas.core.quantities import parse_quantity
from kubebus_services.collaset.model.canonical import cached_by_digest, short_hash
from kubebus_services.collaset.model.labels import CLAIM_HASH, CLAIM_TEMPLATE
from kubebus_services.collaset.model.pod_templates import generated_name

# Go writes a struct's fields in the order of their declaration, and a map's in that of their keys.
_GO_FIELDS: dict[str, Sequence[str]] = {
    "": ("kind", "apiVersion", "metadata", "spec", "status"),
    "metadata": ("name", "namespace", "creationTimestamp", "labels", "annotations", "finalizers"),
    "spec": (
        *("accessModes", "selector", "resources", "volumeName", "storageClassName"),
        *("volumeMode", "dataSource", "dataSourceRef"),
    ),
    "selector": ("matchLabels", "matchExpressions"),
}
_GO_ALWAYS_WRITES: dict[str, Json] = {
    "": {"metadata": {}, "spec": {}, "status": {}},
    "metadata": {"creationTimestamp": None},
    "spec": {"resources": {}},
    "dataSource": {"apiGroup": None},
    "dataSourceRef": {"apiGroup": None},
}
_GO_ESCAPES = {ord(each): f"\\u{ord(each):04x}" for each in "<>&\u2028\u2029"}


def template_hash(template: Json) -> str:
    return _template_hash(msgspec.json.encode(template))


@cached_by_digest
def _template_hash(template: bytes) -> str:
    text = msgspec.json.encode(_as_go_writes(msgspec.json.decode(template), "")).decode()
    return short_hash(text.translate(_GO_ESCAPES).encode())


def _as_go_writes(value: Any, parent: str) -> Any:
    if isinstance(value, list):
        return [_as_go_writes(item, parent) for item in value]
    if not isinstance(value, dict):
        return value
    if parent in ("requests", "limits"):
        return {name: _go_quantity(value[name]) for name in sorted(value)}
    given = {name: inner for name, inner in value.items() if inner not in (None, [], {})}
    fields = _GO_ALWAYS_WRITES.get(parent, {}) | given
    order = [*_GO_FIELDS.get(parent, ()), *sorted(fields)]
    return {name: _as_go_writes(fields[name], name) for name in sorted(fields, key=order.index)}


def _go_quantity(value: Any) -> str:
    """Formats a quantity in the largest binary or decimal unit that leaves a whole number."""
    text = str(value)
    if number := parse_quantity(text):
        for unit in [f"{each}i" for each in "EPTGMK"] if text.endswith("i") else "EPTGMk":
            if (count := number / (parse_quantity(f"1{unit}") or 1)).denominator == 1:
                return f"{count}{unit}"
    return str(number) if number and number.denominator == 1 else text


def claim_manifest(collaset: CollaSet, template: Json, id: int, collisions: int = 0) -> Json:
    """The claim's name is deterministic, so a repeated create fails and makes no second claim."""
    metadata = template["metadata"]
    prefix = f"{collaset.name}-{metadata['name']}-"
    seed = f"{collaset.metadata.uid} {id} {metadata['name']} {collisions}"
    return {
        "metadata": {
            "name": generated_name(prefix, seed),
            "labels": template_labels(collaset, template, id)
            | {CLAIM_HASH: template_hash(template)},
            "annotations": metadata.get("annotations"),
            "finalizers": metadata.get("finalizers"),
        },
        "spec": template.get("spec"),
    }


def template_labels(collaset: CollaSet, template: Json, id: int) -> dict[str, str]:
    metadata = template["metadata"]
    given: dict[str, str] = metadata.get("labels") or {}
    return given | claim_labels(collaset, id) | {CLAIM_TEMPLATE: metadata["name"]}


def claim_labels(collaset: CollaSet, id: int) -> dict[str, str]:
    return collaset.spec.selector.match_labels | {CONTROL: "true", INSTANCE_ID: str(id)}
