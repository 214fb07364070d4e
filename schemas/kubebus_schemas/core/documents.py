"""Helpers for objects that are handled as plain JSON, because their kind has no type."""

import hashlib
from itertools import accumulate

import msgspec

from kubebus_schemas.core.objects import Json

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}


def annotations_of(document: Json) -> dict[str, str]:
    return document["metadata"].get("annotations") or {}


def owners_of(document: Json) -> list[Json]:
    return document["metadata"].get("ownerReferences") or []


def resource_version_of(document: Json) -> str:
    return str(document["metadata"]["resourceVersion"])


def conditions_of(status: Json) -> dict[str, str]:
    """Maps each condition's type to "True", "False" or "Unknown"."""
    return {each["type"]: each["status"] for each in status.get("conditions") or ()}


def with_metadata(document: Json, **fields: object) -> Json:
    return document | {"metadata": document["metadata"] | fields}


def digest(value: object) -> str:
    """The SHA-256 of a value's JSON, in hex. It does not depend on the order of the keys."""
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


def nests_deeper_than(text: bytes, levels: int) -> bool:
    """Whether JSON text has more than `levels` of arrays and objects. It does not recurse."""
    # `replace` searches with memchr, which is several times quicker than `count`.
    if len(text) - len(text.replace(b"{", b"").replace(b"[", b"")) <= levels:
        return False
    structure = text.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    # Dropping adjacent quotes leaves every bracket on its side, and few pieces to split.
    brackets = b"".join(structure.replace(b'""', b"").split(b'"')[::2])
    return max(accumulate(map(_STEPS.__getitem__, brackets)), default=0) > levels
