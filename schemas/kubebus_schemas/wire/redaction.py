"""What is removed from an object before it crosses the bus."""

from base64 import b64encode
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect as types

from kubebus_schemas.core.objects import Json, Object
from kubebus_schemas.core.upstreams import installed_upstreams
from kubebus_schemas.wire.fields import only_fields
from kubebus_schemas.wire.views import Path, View

REVISION = 1
"""Raised when less may cross the bus, so that the bridge discards what it stored before."""

STATUS_KEY_ANNOTATION = "kubebus.dev/status-key"
"""See `secret_status`."""
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

# Any tool may copy an object's content into an annotation, as kapp does.
# So of an object that has secret content, only the metadata named here crosses the bus.
_ALLOWED_METADATA = frozenset(
    {
        *("name", "generateName", "namespace", "uid", "resourceVersion", "generation"),
        *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
        *("labels", "annotations", "ownerReferences", "finalizers"),
    }
)
_OUR_ANNOTATIONS = "kubebus.dev/"


class _Rules(NamedTuple):
    secret_paths: dict[str, tuple[Path, ...]]
    secret_annotations: frozenset[str]
    public_annotations: frozenset[str]


@cache
def _rules() -> _Rules:
    """Those of Kubernetes' own kinds, and those that the installed APIs declare."""
    upstreams = installed_upstreams()
    paths: dict[str, tuple[Path, ...]] = {"secrets": (("data",), ("stringData",))}
    for upstream in upstreams:
        for resource, declared in upstream.secret_paths.items():
            paths[resource] = (*paths.get(resource, ()), *declared)
    return _Rules(
        paths,
        frozenset([_LAST_APPLIED, STATUS_KEY_ANNOTATION]).union(
            *(each.secret_annotations for each in upstreams)
        ),
        frozenset(name for each in upstreams for name in each.public_annotations),
    )


def project(document: Json, view: View) -> tuple[Json, bool]:
    """Returns what the view may carry of a document, and whether readers must fetch the rest.

    The document itself is not changed, because views share it. Its fields other than the metadata
    may be `Raw`, and are decoded only if the kind has secret content.
    """
    projected = _projected(document, view)
    if view.fields:
        projected = only_fields(projected, view.fields)
    if not has_secrets(view):
        return projected, False
    projected = msgspec.json.decode(msgspec.json.encode(projected))
    visible = without_content(projected, view)
    partial = view.projection != "redacted" and visible != projected
    # Readers still get every annotation, but from the API server, under their own rights.
    allowed = _allowed(visible["metadata"])
    withheld = allowed.get("annotations") != visible["metadata"].get("annotations")
    return visible | {"metadata": allowed}, partial or withheld


def for_reader(document: Json, view: View) -> Json:
    """What a reader that does without secret content keeps of a document that it has fetched."""
    return without_content(_projected(document, view), view)


def has_secrets(view: View) -> bool:
    return bool(_paths(view))


def has_secret_status(view: View) -> bool:
    return any(path[0] == "status" for path in _paths(view))


def public_annotations(annotations: dict[str, str]) -> dict[str, str]:
    """Those that a reader sees whether the object came from the mirror or from the API server."""
    secret = _rules().secret_annotations
    return {k: v for k, v in annotations.items() if k not in secret}


def _paths(view: View) -> tuple[Path, ...]:
    return (*_rules().secret_paths.get(view.api.resource, ()), *view.secret_paths)


def known_secret_paths(resource: str) -> tuple[Path, ...]:
    """The resource's secret paths, with those of every type for it that this process defines."""
    paths, kinds = list(_rules().secret_paths.get(resource, ())), Object.__subclasses__()
    while kinds:
        kind = kinds.pop()
        kinds += kind.__subclasses__()
        if (api := getattr(kind, "api", None)) and api.resource == resource:
            paths += secret_paths(kind)
    return tuple(paths)


def _projected(document: Json, view: View) -> Json:
    metadata = {k: v for k, v in document["metadata"].items() if k != "managedFields"}
    if annotations := metadata.get("annotations"):
        metadata["annotations"] = public_annotations(annotations)
    if view.projection == "status":
        metadata.pop("annotations", None)
        document = {"status": document.get("status")}
    elif view.projection == "metadata":
        document = {}
    return document | {"metadata": metadata}


def without_content(document: Json, view: View) -> Json:
    for path in _paths(view):
        document = _without(document, path)
    return document


def _allowed(metadata: Json) -> Json:
    allowed = {k: v for k, v in metadata.items() if k in _ALLOWED_METADATA}
    if annotations := allowed.get("annotations"):
        allowed["annotations"] = {
            name: value
            for name, value in annotations.items()
            if name in _rules().public_annotations or name.startswith(_OUR_ANNOTATIONS)
        }
    return allowed


def _without(value: Any, path: Path) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_without(item, path) for item in value)
    if not isinstance(value, dict):
        return value
    step, rest = path[0], path[1:]
    return {
        name: _without(inner, rest) if step in (name, "*") else inner
        for name, inner in value.items()
        if rest or step not in (name, "*")
    }


def without_secrets(subject: Object, paths: tuple[Path, ...], text: str) -> str:
    """An error's text, without the values of the object's secret fields that it quotes."""
    if (api := getattr(subject, "api", None)) and api.resource == "secrets":
        paths = (*paths, *_rules().secret_paths["secrets"])
    document = msgspec.to_builtins(subject, builtin_types=[bytes]) if paths else {}
    values = {value for path in paths for value in _texts(document, path) if value}
    quoted = {msgspec.json.encode(value).decode()[1:-1] for value in values}
    for value in sorted(values | quoted | {repr(v)[1:-1] for v in values}, key=len, reverse=True):
        text = text.replace(value, "[secret]")
    return text


def _texts(value: Any, path: Path) -> Iterator[str]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item, path)
    elif isinstance(value, dict):
        for name, inner in value.items():
            if not path or path[0] in (name, "*"):
                yield from _texts(inner, path[1:])
    elif isinstance(value, str) and not path:
        yield value
    elif isinstance(value, bytes) and not path:
        yield from (value.decode(errors="replace"), repr(value)[2:-1], b64encode(value).decode())


def secret_paths(kind: type[Object]) -> tuple[Path, ...]:
    """The paths of the fields that a kind's type marks `SECRET`. `*` is any key of a map."""
    return tuple(sorted(set(_marked(types.type_info(kind), (), ()))))


def _marked(info: types.Type, path: Path, within: tuple[type, ...]) -> Iterator[Path]:
    match info:
        case types.Metadata(extra={"secret": True}):
            yield path
        case types.Metadata():
            yield from _marked(info.type, path, within)
        case types.StructType() | types.DataclassType() | types.TypedDictType() if (
            info.cls in within
        ):
            # No finite list of paths covers a recursive type, so all of the nested part is secret.
            yield path
        case types.StructType(array_like=True) | types.NamedTupleType():
            # Its fields have no names in JSON, so all of it is secret if any field is.
            inner = (_marked(each.type, (), (*within, info.cls)) for each in info.fields)
            if info.cls in within or any(map(list, inner)):
                yield path
        case types.TupleType():
            if any(list(_marked(each, (), within)) for each in info.item_types):
                yield path
        case types.StructType() | types.DataclassType() | types.TypedDictType():
            for each in info.fields:
                yield from _marked(each.type, (*path, each.encode_name), (*within, info.cls))
        case types.UnionType():
            for option in info.types:
                yield from _marked(option, path, within)
        case types.CollectionType():
            yield from _marked(info.item_type, path, within)
        case types.DictType():
            yield from _marked(info.value_type, (*path, "*"), within)
