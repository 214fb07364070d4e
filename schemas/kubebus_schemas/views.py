"""Views: which objects the bridge mirrors, into which shards, and the messages that result."""

import hashlib
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import field

from kubebus_schemas.objects import Api, Json, Key, Struct
from kubebus_schemas.selectors import LabelSelector

SHARDS = 16
EVERYWHERE = SHARDS
"""The extra shard that every replica follows."""
FORMAT = 1
"""Part of each view's name, so releases that disagree on the messages use separate streams."""
TOMBSTONE_SECONDS = 300.0

Path: TypeAlias = tuple[str, ...]
"""Field names from an object's root. A list on the way stands for each of its items."""


class Route(Struct, omit_defaults=True):
    """Gives an object its parents. It is mirrored into the shard of each.

    - `name`: itself.
    - `owner`: its controller, if that is of the `owner` kind.
    - `field`: the objects of its namespace that are named at `path`.
    - `everywhere`: its namespace, in a shard that all replicas follow.
    """

    by: Literal["name", "owner", "field", "everywhere"]
    owner: Api | None = None
    path: Path = ()

    def parents(self, document: Mapping[str, Any]) -> list[Key]:
        namespace, name = Key.of(document)
        if self.by == "name":
            return [Key(namespace, name)]
        if self.by == "everywhere":
            return [Key(namespace, "")]
        if self.by == "field":
            names = {each for each in _values_at(document, self.path) if isinstance(each, str)}
            return [Key(namespace, each) for each in sorted(names)]
        assert self.owner is not None
        return [
            Key(namespace if self.owner.namespaced else "", reference["name"])
            for reference in document["metadata"].get("ownerReferences", ())
            if reference.get("controller")
            and reference["kind"] == self.owner.kind
            and reference["apiVersion"].rpartition("/")[0] == self.owner.group
        ]

    def shard(self, parent: Key) -> int:
        return EVERYWHERE if self.by == "everywhere" else shard_of(parent)


def shard_of(key: Key) -> int:
    # CRC-32 is linear, so similar names would share low bits without this multiplication.
    mixed = zlib.crc32(str(key).encode()) * 0x9E3779B1 & 0xFFFFFFFF
    return mixed * SHARDS >> 32


def _values_at(value: Any, path: Path) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _values_at(item, path)
    elif not path:
        yield value
    elif isinstance(value, dict) and path[0] in value:
        yield from _values_at(value[path[0]], path[1:])


class View(Struct, omit_defaults=True):
    """A part of one resource that some service needs on the bus."""

    api: Api
    route: Route
    selector: LabelSelector = field(default_factory=LabelSelector)
    projection: Literal["whole", "status"] = "whole"
    """`status` keeps metadata and status only, and puts the kind on the status feed."""
    secret_paths: tuple[Path, ...] = ()

    @property
    def name(self) -> str:
        definition = msgspec.json.encode([FORMAT, self], order="sorted")
        return f"{self.api.plural}-{hashlib.sha256(definition).hexdigest()[:12]}"

    def parents(self, document: Json) -> list[Key]:
        """The document's parents, or none if it is outside this view."""
        selected = self.selector.matches(document["metadata"].get("labels") or {})
        return self.route.parents(document) if selected else []


class Entry(Struct, omit_defaults=True):
    """One object in one shard of a mirror. With no parents it is a tombstone."""

    key: Key
    uid: str
    version: int
    epoch: int
    parents: tuple[Key, ...] = ()
    body: msgspec.Raw = msgspec.Raw()
    partial: bool = False
    """The body is redacted, or left out for its size: read the object from the API server."""
    overdue: bool = False
    """It happened while the watch was down, so other views may still be far behind it."""


ViewState: TypeAlias = Literal["syncing", "complete", "absent", "failed"]


class Marker(Struct, omit_defaults=True):
    """A mirror's state. Each list of the resource begins a new epoch."""

    epoch: int
    state: ViewState
    listed_through: int = 0
    """The stream sequence of the last entry that this epoch's list wrote."""
    position: int = 0
    """The resourceVersion from which a watch can resume."""
    message: str = ""

    @property
    def whole(self) -> bool:
        """Whether an object that the mirror lacks can be taken not to exist."""
        return self.state in ("complete", "absent")
