"""Views: which objects the bridge mirrors, into which shards, and the messages that result."""

import hashlib
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import field

from kubebus_schemas.core.objects import Api, Json, Key, Struct
from kubebus_schemas.core.selectors import LabelSelector

SHARDS = 16
EVERYWHERE = SHARDS
"""An additional shard, which every replica caches."""
FORMAT = 1
"""Part of each view's name, so releases that disagree on the messages use separate streams."""
TOMBSTONE_SECONDS = 300.0

Path: TypeAlias = tuple[str, ...]
"""Field names from an object's root. A list on the way stands for each of its items."""

Projection: TypeAlias = Literal["whole", "redacted", "metadata", "status"]
"""How much of each object an informer gets. Secret content never crosses the bus.

- `whole`: all of it. An object with secret content is fetched from the API server.
- `redacted`: all but the secret content.
- `metadata`: only its metadata.
- `status`: metadata and status. It also puts the kind on the status feed.

If the kind has secret content, an object whose annotations were redacted is fetched too.
"""


class Route(Struct, omit_defaults=True):
    """Maps an object to its parents. The object is mirrored into the shard of each parent.

    `by` says what the parents are:

    - `name`: the object itself.
    - `owner`: its controller, if that is of the `owner` kind.
    - `field`: the objects of its namespace that are named at `path`.
    - `label`: the object of the `owner` kind whose name, and perhaps namespace, are in `labels`.
    - `namespace`: the cluster-scoped object whose name follows `prefix` in its namespace.
    - `everywhere`: its namespace, in a shard that every replica caches.
    """

    by: Literal["name", "owner", "field", "label", "namespace", "everywhere"]
    owner: Api | None = None
    path: Path = ()
    labels: tuple[str, ...] = ()
    prefix: str = ""

    def parents(self, document: Mapping[str, Any]) -> list[Key]:
        namespace, name = Key.of(document)
        if self.by == "name":
            return [Key(namespace, name)]
        if self.by == "everywhere":
            return [Key(namespace, "")]
        if self.by == "field":
            names = {each for each in _values_at(document, self.path) if isinstance(each, str)}
            return [Key(namespace, each) for each in sorted(names)]
        if self.by == "namespace":
            fits = namespace.startswith(self.prefix)
            return [Key("", namespace.removeprefix(self.prefix))] if fits else []
        assert self.owner is not None
        if self.by == "label":
            given = document["metadata"].get("labels") or {}
            parent, *elsewhere = [given.get(label, "") for label in self.labels]
            parent_namespace = (elsewhere or [namespace])[0] if self.owner.namespaced else ""
            return [Key(parent_namespace, parent)] if parent else []
        return [
            Key(namespace if self.owner.namespaced else "", reference["name"])
            for reference in document["metadata"].get("ownerReferences", ())
            if reference.get("controller")
            and reference["kind"] == self.owner.kind
            and reference["apiVersion"].rpartition("/")[0] == self.owner.group
        ]

    def child_labels(self, parent: Key) -> dict[str, str]:
        """Returns the labels that every child of `parent` has."""
        return dict(zip(self.labels, (parent.name, parent.namespace), strict=False))

    def child_namespace(self, parent: Key) -> str:
        """Returns the namespace of every child of `parent`, or "" if they can be in any."""
        if self.by == "namespace":
            return self.prefix + parent.name
        return "" if len(self.labels) > 1 else parent.namespace

    def shard(self, parent: Key) -> int:
        return EVERYWHERE if self.by == "everywhere" else shard_of(parent)


def shard_of(key: Key) -> int:
    # CRC-32 is linear, so similar names would share low bits without this multiplication.
    mixed = zlib.crc32(str(key).encode()) * 0x9E3779B1 & 0xFFFFFFFF
    return mixed * SHARDS >> 32


def _values_at(value: Any, path: Path) -> Iterator[Any]:
    if isinstance(value, msgspec.Raw):
        value = msgspec.json.decode(value)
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
    projection: Projection = "whole"
    secret_paths: tuple[Path, ...] = ()
    namespaces: tuple[str, ...] = ()
    """The namespaces that it covers. If there are none, it covers all."""
    fields: tuple[Path, ...] = ()
    """The only fields that it carries, besides the metadata. If there are none, it carries all."""
    finalizer: str = ""
    """An object that has this finalizer stays in the view when it stops matching the selector."""

    @property
    def watch_selector(self) -> str:
        return "" if self.finalizer else str(self.selector)

    @property
    def needs_only_metadata(self) -> bool:
        return self.projection == "metadata" and self.route.by != "field"

    @property
    def name(self) -> str:
        definition = msgspec.json.encode([FORMAT, self], order="sorted")
        return f"{self.api.plural}-{hashlib.sha256(definition).hexdigest()[:12]}"

    def parents(self, document: Json) -> list[Key]:
        """Returns the document's parents, or none if it is outside this view."""
        metadata = document["metadata"]
        selected = self.selector.matches(metadata.get("labels") or {})
        selected = selected or self.finalizer in (metadata.get("finalizers") or ())
        covered = not self.namespaces or metadata.get("namespace") in self.namespaces
        return self.route.parents(document) if selected and covered else []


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
    """The change happened while the watch was down, so other views may still be far behind it."""
    trace: str = ""
    """The W3C `traceparent` of the watch event, if that is traced."""


ViewState: TypeAlias = Literal["syncing", "complete", "absent", "failed"]
"""`absent` means that the API server does not serve the resource."""


class Marker(Struct, omit_defaults=True):
    """The message that holds a mirror's state. Each list of the resource begins a new epoch."""

    epoch: int
    state: ViewState
    listed_through: int = 0
    """The stream sequence of the last entry that this epoch's list wrote."""
    position: int = 0
    """The resourceVersion from which a watch can resume."""
    message: str = ""
    redaction: int = 0
    """The `redaction.REVISION` of the bridge that wrote the mirror."""

    @property
    def has_synced(self) -> bool:
        """Whether the mirror is complete, so that an object that it lacks does not exist."""
        return self.state in ("complete", "absent")
