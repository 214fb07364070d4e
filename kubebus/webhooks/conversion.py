"""Answers a ConversionReview, by converting each object through its kind's stored version."""

import logging
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, TypeVar

import msgspec

from kubebus.cache.typed import decode_object
from kubebus.runtime.blocking import in_thread, is_async
from kubebus.runtime.declarations import InvalidDeclaration, check_handler
from kubebus.runtime.errors import KubebusError, explain
from kubebus_schemas.core.objects import Json, Key, Object, Struct, without_nulls
from kubebus_schemas.wire.redaction import secret_paths, without_secrets

log = logging.getLogger(__name__)

V = TypeVar("V", bound=Object)
T = TypeVar("T", bound=Object)


@dataclass(frozen=True)
class Version(Generic[V, T]):
    """Another version of a controller's kind, and the functions that convert to and from it.

    Metadata is carried over, and so is the status unless a function gives one. A function that
    gives metadata replaces the labels and annotations.
    """

    kind: type[V]
    _: KW_ONLY
    to_stored: Callable[[V], T]
    from_stored: Callable[[T], V]

    def __post_init__(self) -> None:
        for function in (self.to_stored, self.from_stored):
            check_handler(function, "conversion", "obj")
            if is_async(function):
                raise InvalidDeclaration("a conversion does no I/O; define it with a plain `def`")


class ConversionRequest(Struct):
    uid: str
    objects: list[Json]
    desired: str = msgspec.field(name="desiredAPIVersion")


@dataclass(frozen=True)
class Conversion:
    kind: type[Object]
    versions: tuple[Version[Any, Any], ...]

    def __post_init__(self) -> None:
        api = self.kind.api
        names = [each.api.version for each in self.kinds]
        for each in self.versions:
            same = msgspec.structs.replace(each.kind.api, version=api.version, short_names=())
            if same != msgspec.structs.replace(api, short_names=()) or len({*names}) < len(names):
                raise InvalidDeclaration(
                    f"{each.kind.__name__} is no other version of {api.resource}; "
                    "give each an `api` that differs only in its version"
                )

    @property
    def kinds(self) -> list[type[Object]]:
        return [self.kind, *(each.kind for each in self.versions)]

    @property
    def path(self) -> str:
        return f"/convert/{self.kind.api.resource}"

    async def review(self, request: ConversionRequest) -> Json:
        """Returns the review's `response`, without its UID."""
        try:
            converted = await in_thread(
                lambda: [self.convert(each, request.desired) for each in request.objects]
            )
        except KubebusError as error:
            log.warning("%s", error)
            return {"result": {"status": "Failure", "message": str(error)}}
        return {"result": {"status": "Success"}, "convertedObjects": converted}

    def convert(self, document: Json, api_version: str) -> Json:
        if document.get("apiVersion") == api_version:
            return document
        if source := self._version(document.get("apiVersion")):
            document = _converted(document, source.kind, source.to_stored, self.kind)
        if target := self._version(api_version):
            document = _converted(document, self.kind, target.from_stored, target.kind)
        return document

    def _version(self, api_version: object) -> Version[Any, Any] | None:
        """Returns `None` for the stored version."""
        found = next((v for v in self.versions if v.kind.api.api_version == api_version), None)
        if found is None and api_version != self.kind.api.api_version:
            raise KubebusError(
                f"{self.kind.api.kind} has no version {api_version!r}; add it to `versions`"
            )
        return found


def _converted(
    document: Json, source: type[Object], function: Callable[[Any], object], target: type[Object]
) -> Json:
    metadata = document.get("metadata", {})
    key = Key(metadata.get("namespace", ""), metadata.get("name", ""))
    obj = decode_object(source, key, document)
    try:
        if not isinstance(result := function(obj), target):
            raise KubebusError(f"the function returned no {target.__name__}")
    except Exception as error:
        why = without_secrets(obj, secret_paths(source), explain(error))
        raise KubebusError(
            f"cannot convert {source.api.kind} {key} to {target.api.version}: {why}"
        ) from None
    converted: Json = without_nulls(msgspec.to_builtins(result))
    if given := converted["metadata"]:
        # The API server lets a conversion change only these two.
        metadata = metadata | {name: given.get(name, {}) for name in ("labels", "annotations")}
    if _has_default_status(result):
        converted.pop("status", None)
        converted |= {"status": document["status"]} if "status" in document else {}
    identity = {"apiVersion": target.api.api_version, "kind": target.api.kind}
    return converted | identity | {"metadata": metadata}


def _has_default_status(obj: Object) -> bool:
    for field in msgspec.structs.fields(obj):
        if field.name == "status":
            factory = field.default_factory
            default = field.default if factory is msgspec.NODEFAULT else factory()
            return bool(getattr(obj, field.name) == default)
    return True
