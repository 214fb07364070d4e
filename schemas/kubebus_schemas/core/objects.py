"""What every Kubernetes object has in common."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import (
    Annotated,
    Any,
    ClassVar,
    Literal,
    NamedTuple,
    Self,
    TypeAlias,
    dataclass_transform,
)

import msgspec
from msgspec import Meta, field

Json: TypeAlias = dict[str, Any]

SECRET = Meta(extra={"secret": True})
"""Marks a field whose value never crosses the bus: `password: Annotated[str, SECRET]`."""


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Struct(msgspec.Struct, rename="camel", frozen=True):
    """A Kubernetes-style record: snake_case in Python, camelCase on the wire.

    Instances come from a shared cache, so do not change the lists and dicts inside them.
    """


class Api(Struct):
    """Where the API server serves a kind."""

    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool = True
    short_names: tuple[str, ...] = ()

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def resource(self) -> str:
        """The name that kubectl and RBAC use, such as `deployments.apps`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural


class Key(NamedTuple):
    """Names one object of a known kind. Cluster-scoped objects have an empty namespace."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @classmethod
    def of(cls, document: Mapping[str, Any]) -> "Key":
        metadata = document["metadata"]
        return cls(metadata.get("namespace", ""), metadata["name"])


class OwnerReference(Struct, omit_defaults=True, gc=False):
    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool = False
    block_owner_deletion: bool = False


class ObjectMeta(Struct, omit_defaults=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[OwnerReference, ...] = ()


class Condition(Struct, omit_defaults=True, gc=False):
    """One aspect of an object's state."""

    type: Annotated[str, Meta(description="The aspect that this condition describes.")]
    status: Annotated[Literal["True", "False", "Unknown"], Meta(description="Whether it holds.")]
    reason: Annotated[str, Meta(description="The cause, as one word for programs.")] = ""
    message: Annotated[str, Meta(description="The cause, for people.")] = ""
    last_transition_time: Annotated[
        datetime | None, Meta(description="When `status` last changed.")
    ] = None


class StandardCondition(Condition):
    """One aspect of an object's state, as of one generation."""

    observed_generation: Annotated[int, Meta(description="The generation that it describes.")] = 0


class Status(Struct, kw_only=True):
    """The base of a status. kubebus fills in both of these fields.

    Declare `conditions` again with `StandardCondition` to have each carry its generation.
    """

    observed_generation: Annotated[
        int, Meta(description="The newest generation that every writing service has seen.")
    ] = 0
    conditions: Annotated[
        tuple[Condition, ...], Meta(description="The outcome of each service's last pass.")
    ] = ()

    def condition(self, type: str) -> Condition | None:
        return next((each for each in self.conditions if each.type == type), None)

    def reason(self, type: str) -> str | None:
        condition = self.condition(type)
        return condition.reason if condition else None

    def holds(self, type: str) -> bool:
        """Whether the condition is present and True."""
        condition = self.condition(type)
        return condition is not None and condition.status == "True"


class Object(Struct, kw_only=True):
    """The base of a kind. A subclass sets `api` and declares the fields that it needs.

    One that another project defines also sets `external = True`. Its status is then never written,
    and no CRD is generated for it.
    """

    api: ClassVar[Api]
    metadata: ObjectMeta = field(default_factory=ObjectMeta)

    @classmethod
    def named(cls, name: str, **fields: Any) -> Self:
        """A new object, such as a test would create."""
        return cls(metadata=ObjectMeta(name=name), **fields)

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def key(self) -> Key:
        return Key(self.metadata.namespace, self.metadata.name)

    @property
    def labels(self) -> Mapping[str, str]:
        return self.metadata.labels

    @property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def orphaning(self) -> bool:
        """Whether it is being deleted with `--cascade=orphan`, and its children still name it."""
        return "orphan" in self.metadata.finalizers

    def controls(self, child: "Object") -> bool:
        uid = self.metadata.uid
        return any(ref.controller and ref.uid == uid for ref in child.metadata.owner_references)

    def controller_reference(self) -> Json:
        """The ownerReference that makes this object a child's controller."""
        return {
            "apiVersion": self.api.api_version,
            "kind": self.api.kind,
            "name": self.name,
            "uid": self.metadata.uid,
            "controller": True,
            "blockOwnerDeletion": True,
        }


def is_external(kind: type[Object]) -> bool:
    return getattr(kind, "external", False) is True


def manifest_of(obj: Object) -> Json:
    """What a client would apply: the object without its status, nulls and the server's metadata."""
    manifest: Json = without_nulls(msgspec.to_builtins(obj))
    manifest.pop("status", None)
    chosen = ("name", "namespace", "labels", "annotations", "finalizers", "ownerReferences")
    return manifest | {"metadata": {k: v for k, v in manifest["metadata"].items() if k in chosen}}


def objects_in(parent: Json, *names: str) -> list[Json]:
    """Returns the objects in list fields. A template or a status may hold anything there."""
    lists = (items for name in names if isinstance(items := parent.get(name), list))
    return [each for items in lists for each in items if isinstance(each, dict)]


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: without_nulls(inner) for name, inner in value.items() if inner is not None}
    return [*map(without_nulls, value)] if isinstance(value, list | tuple) else value


def without_managed_fields(document: Json) -> Json:
    metadata = {k: v for k, v in document["metadata"].items() if k != "managedFields"}
    return document | {"metadata": metadata}


def timestamp(moment: datetime) -> str:
    """Formats a time as Kubernetes stores it: UTC, whole seconds."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
