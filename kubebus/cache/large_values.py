"""Keeps the large values of cached objects within a fixed number of bytes for the whole process.

A large object is split into its large values and a small remainder. Equal values, such as those
that pods have from their template, are held once. A value that is evicted is fetched again only
when something reads it, and most are in fields that the readers' types do not have.
"""

import hashlib
import weakref
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import msgspec
from msgspec import Raw
from msgspec import inspect as types

from kubebus.kube.nesting import PLACEHOLDER

Path: TypeAlias = tuple[str | int, ...]

LARGE_OBJECT_BYTES = 32 * 2**10
_LARGE_VALUE_BYTES = 4 * 2**10
_REMAINDER_BYTES = 16 * 2**10
"""For the small members of one object or array."""
_TOTAL_REMAINDER_BYTES = 64 * 2**10
"""With those of everything inside it."""
_MAX_DEPTH = 12

_members_decoder: msgspec.json.Decoder[dict[str, Raw] | list[Raw]] = msgspec.json.Decoder(
    dict[str, Raw] | list[Raw]
)


class _Pool:
    """Texts by digest, least recently used first."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.texts: dict[bytes, bytes] = {}
        self.size = 0

    def put(self, digest: bytes, text: bytes) -> None:
        self.texts[digest] = text
        self.size += len(text)

    def trim(self) -> None:
        while self.size > self.capacity:
            self.pop(next(iter(self.texts)))

    def pop(self, digest: bytes) -> bytes | None:
        text = self.texts.pop(digest, None)
        self.size -= len(text or b"")
        return text


_typed = _Pool(128 * 2**20)
"""The values that some reader's type has a field for."""
_untyped = _Pool(16 * 2**20)
"""The others, which only a read of the whole document needs."""
_values: "weakref.WeakValueDictionary[bytes, LargeValue]" = weakref.WeakValueDictionary()
_unused: list[bytes] = []


class LargeValue:
    """Stands for one JSON text, which may have been evicted."""

    def __init__(self, digest: bytes) -> None:
        self._digest = digest
        self._pool = _untyped
        self.too_deep = False
        # The collector may run in any thread and at any point, so it must not touch a pool.
        weakref.finalize(self, _unused.append, digest)

    @property
    def held(self) -> bool:
        return self._digest in self._pool.texts

    def text(self) -> bytes:
        text = self._pool.pop(self._digest)
        assert text is not None
        self._pool.put(self._digest, text)
        return text

    @staticmethod
    def of(text: Raw, typed: bool) -> "LargeValue":
        digest = hashlib.sha256(text).digest()
        if (value := _values.get(digest)) is None:
            value = _values[digest] = LargeValue(digest)
        held = _typed.pop(digest) or _untyped.pop(digest)
        if held is None:
            held = bytes(text)
            value.too_deep = PLACEHOLDER in held
        if typed:
            value._pool = _typed
        value._pool.put(digest, held)
        return value


class Placed(NamedTuple):
    path: Path
    value: LargeValue


def _evict() -> None:
    while _unused:
        if (digest := _unused.pop()) not in _values:
            _typed.pop(digest)
            _untyped.pop(digest)
    _typed.trim()
    _untyped.trim()


def split(content: bytes, readers: list[type]) -> tuple[bytes, tuple[Placed, ...]]:
    """Returns the document with `null` in place of each large value, and those values."""
    _evict()  # first, so that an object which was just fetched can always be read
    found: list[Placed] = []
    return msgspec.json.encode(_remainder(Raw(content), (), readers, found)), tuple(found)


def _remainder(text: Raw, path: Path, readers: list[type], found: list[Placed]) -> Any:
    if len(text) < _LARGE_VALUE_BYTES:
        return text
    if len(path) < _MAX_DEPTH and (members := _members(text)):
        named = members.items() if isinstance(members, dict) else enumerate(members)
        steps: list[tuple[str | int, Raw]] = list(named)
        large = sum(len(each) for _, each in steps if len(each) >= _LARGE_VALUE_BYTES)
        # Where nothing inside is large, only the object's own fields are worth keeping apart.
        if len(text) - large <= _REMAINDER_BYTES and (large or len(path) < 2):
            inside: list[Placed] = []
            kept = {step: _remainder(each, (*path, step), readers, inside) for step, each in steps}
            left = msgspec.json.encode(kept if isinstance(members, dict) else list(kept.values()))
            if len(left) <= _TOTAL_REMAINDER_BYTES:
                found += inside
                return Raw(left)
    typed = any(has_field(kind, path) for kind in readers)
    found.append(Placed(path, LargeValue.of(text, typed)))
    return None


def _members(text: Raw) -> dict[str, Raw] | list[Raw] | None:
    try:
        return _members_decoder.decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def joined(remainder: bytes, values: list[tuple[Path, Any]]) -> Any:
    """Decodes what `split` left of a document, and puts these values in their places."""
    root = [msgspec.json.decode(remainder)]
    for path, value in values:
        *steps, last = 0, *path
        parent: Any = root
        for step in steps:
            parent = parent[step]
        parent[last] = value
    return root[0]


def has_field(kind: type, path: Path) -> bool:
    """Whether decoding a document as `kind` may read the value at `path`."""
    return _reads(_type_info(kind), path)


_type_info = cache(types.type_info)


def _reads(info: types.Type, path: Path) -> bool:
    if not path:
        return True
    match info:
        case types.Metadata():
            return _reads(info.type, path)
        case types.UnionType():
            return any(_reads(each, path) for each in info.types)
        case types.NoneType():
            return False
        case types.StructType(array_like=False):
            fields = (each for each in info.fields if each.encode_name == path[0])
            return any(_reads(each.type, path[1:]) for each in fields)
        case types.CollectionType():
            return _reads(info.item_type, path[1:])
        case types.DictType():
            return _reads(info.value_type, path[1:])
    return True
