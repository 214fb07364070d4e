"""Finds the fields that a type declares, and drops all others from a document."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw
from msgspec import inspect as types

from kubebus_schemas.core.objects import Json, Object
from kubebus_schemas.wire.views import Path

MAX_DEPTH = 8


def declared_fields(kind: type[Object]) -> tuple[Path, ...]:
    """The paths of all that decoding as `kind` can read. The metadata is always kept whole."""
    paths = {p[:1] if p[:1] == ("metadata",) else p for p in _declared(types.type_info(kind), ())}
    return () if () in paths else tuple(sorted(paths))


def _declared(info: types.Type, path: Path, within: tuple[type, ...] = ()) -> Iterator[Path]:
    match info:
        case types.Metadata():
            yield from _declared(info.type, path, within)
        case types.UnionType(types=(only, types.NoneType())):
            yield from _declared(only, path, within)
        case types.CollectionType():
            yield from _declared(info.item_type, path, within)
        case types.StructType(array_like=False, tag=None, forbid_unknown_fields=False) if (
            info.fields and info.cls not in within and len(path) < MAX_DEPTH
        ):
            for each in info.fields:
                yield from _declared(each.type, (*path, each.encode_name), (*within, info.cls))
        case _:
            yield path


def only_fields(document: Json, paths: tuple[Path, ...]) -> Json:
    """Returns the document's fields at `paths`, for encoding. Its own values may still be `Raw`."""
    kept = {"metadata": document["metadata"]}
    for name, decoder in _decoders(paths).items():
        if name in document:
            kept[name] = _trimmed(document[name], decoder) if decoder else document[name]
    return kept


def _trimmed(value: Any, decoder: "msgspec.json.Decoder[Any]") -> Any:
    try:
        return decoder.decode(value if isinstance(value, Raw) else msgspec.json.encode(value))
    except msgspec.ValidationError:
        return value  # it does not fit the type, which its reader reports


@lru_cache(maxsize=1024)
def _decoders(paths: tuple[Path, ...]) -> "dict[str, msgspec.json.Decoder[Any] | None]":
    """One for each top-level field that is kept in part. It skips the rest without decoding it."""
    return {
        name: None if () in inner else msgspec.json.Decoder(_type_with(inner))
        for name, inner in _by_first_step(paths).items()
    }


def _by_first_step(paths: tuple[Path, ...]) -> dict[str, tuple[Path, ...]]:
    grouped: dict[str, tuple[Path, ...]] = {}
    for path in paths:
        grouped[path[0]] = (*grouped.get(path[0], ()), path[1:])
    return grouped


def _type_with(paths: tuple[Path, ...]) -> Any:
    """The type of an object, or a list of objects, with these fields. Absent ones stay absent."""
    names, fields = {}, list[Any]()
    for number, (name, inner) in enumerate(_by_first_step(paths).items()):
        names[attribute := f"field_{number}"] = name
        whole = () in inner
        fields.append(
            (attribute, Raw, Raw()) if whole else (attribute, _type_with(inner), msgspec.UNSET)
        )
    struct: Any = msgspec.defstruct("Part", fields, rename=names, omit_defaults=True, gc=False)
    return struct | list[struct] | None
