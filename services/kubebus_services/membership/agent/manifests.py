"""Parses a Work's manifests, orders them in waves, and prepares each for its apply."""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import msgspec

import kubebus as kb
from kubebus_schemas.apis.fleet.work import apply_wave
from kubebus_schemas.apis.karmada import work as karmada_work
from kubebus_schemas.apis.portability import SERVER_SET_METADATA, is_token
from kubebus_schemas.apis.work import CREATED_ANNOTATION, Identifier
from kubebus_schemas.core.documents import annotations_of, digest, with_metadata
from kubebus_services.membership.protocol import ManifestDetails, WorkRequest

T = TypeVar("T")

FIELD_MANAGER = "work-api-agent"
SPEC_HASH = "kubernetes-fleet.io/spec-hash"
JOB_TTL = "kubebus.dev/ttl-seconds-after-finished"

_CONCURRENT_REQUESTS = 8


class ManifestError(kb.KubebusError):
    """A manifest cannot be applied. The message quotes no value, so it needs no redaction."""

    def __init__(self, reason: str, message: str, details: ManifestDetails | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        self.details = details


class Identity(NamedTuple):
    """Identifies an object, whichever version of its kind is used."""

    group: str
    kind: str
    key: kb.Key

    @classmethod
    def of(cls, identifier: Identifier) -> "Identity":
        return cls(identifier.group, identifier.kind, kb.Key(identifier.namespace, identifier.name))

    @classmethod
    def of_document(cls, document: kb.Json) -> "Identity":
        return cls(document["apiVersion"].rpartition("/")[0], document["kind"], kb.Key.of(document))

    @property
    def wave(self) -> int:
        return apply_wave(self.group, self.kind)

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


class _Metadata(kb.Struct):
    name: str = ""
    generate_name: str = ""
    namespace: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _PartialObject(kb.Struct):
    api_version: str
    kind: str
    metadata: _Metadata


@dataclass(frozen=True)
class Manifest:
    request: WorkRequest
    identifier: Identifier
    content: kb.Json = field(repr=False)
    error: str = ""
    """Set if the manifest does not identify an object that the Work may hold."""
    error_reason: str = "DecodingErred"

    @property
    def identity(self) -> Identity:
        return Identity.of(self.identifier)

    @property
    def wave(self) -> int:
        """A token's Secret comes after its ServiceAccount, or the member would delete it."""
        return self.identity.wave + is_token(self.content)

    @property
    def is_job(self) -> bool:
        return (self.identifier.group, self.identifier.kind) == ("batch", "Job")

    @property
    def may_not_overwrite(self) -> bool:
        resolution = annotations_of(self.content).get(karmada_work.CONFLICT_ANNOTATION)
        return self.request.work.family == "karmada" and resolution == "abort"


async def in_waves(
    action: Callable[[T], Coroutine[Any, Any, None]], items: Sequence[T], wave: Callable[[T], int]
) -> None:
    """Runs `action` concurrently for the items of each wave, starting with the lowest wave."""
    for number in sorted(set(map(wave, items))):
        actions = (action(each) for each in items if wave(each) == number)
        await kb.together(*actions, limit=_CONCURRENT_REQUESTS)


def manifests_of(request: WorkRequest) -> list[Manifest]:
    return [_parse(request, ordinal, each) for ordinal, each in enumerate(request.manifests)]


def _parse(request: WorkRequest, ordinal: int, content: kb.Json) -> Manifest:
    try:
        partial = msgspec.convert(content, _PartialObject)
    except msgspec.ValidationError as error:
        return Manifest(request, Identifier(ordinal), content, f"it is no object: {error}")
    group, _, version = partial.api_version.rpartition("/")
    name, namespace = partial.metadata.name, partial.metadata.namespace or ""
    if partial.metadata.generate_name and not name:
        unnamed = Identifier(ordinal, group, version, partial.kind, "", namespace)
        message = "it has only a generateName; give it a metadata.name"
        return Manifest(request, unnamed, content, message, "FoundGenerateName")
    if not (name and version and partial.kind) or any(map(_is_invalid_name, (name, namespace))):
        message = "it needs an apiVersion, a kind, and a metadata.name with no '/' or '%'"
        return Manifest(request, Identifier(ordinal), content, message)
    identifier = Identifier(ordinal, group, version, partial.kind, "", namespace, name)
    if (allowed := request.placement_namespace) and namespace != allowed:
        message = f"a ResourcePlacement places only objects of its own namespace, {allowed}"
        return Manifest(request, identifier, content, message)
    return Manifest(request, identifier, content)


def _is_invalid_name(text: str) -> bool:
    return text in (".", "..") or "/" in text or "%" in text


def prepare(manifest: Manifest) -> kb.Json:
    """Removes what an API server sets, and adds the metadata that Fleet or Karmada would add."""
    document = {name: value for name, value in manifest.content.items() if name != "status"}
    document = _without_placeholders(manifest.identity, document)
    if manifest.is_job:
        document = _without_ttl(document)
    metadata = {k: v for k, v in document["metadata"].items() if k not in SERVER_SET_METADATA}
    work = manifest.request.work
    if work.family == "fleet":
        annotations = {SPEC_HASH: digest(document | {"metadata": metadata})}
    else:
        metadata["labels"] = (metadata.get("labels") or {}) | {karmada_work.MANAGED_LABEL: "true"}
        annotations = {
            karmada_work.WORK_NAME_ANNOTATION: work.name,
            karmada_work.WORK_NAMESPACE_ANNOTATION: work.namespace,
        }
    metadata["annotations"] = (metadata.get("annotations") or {}) | annotations
    metadata["annotations"].pop(CREATED_ANNOTATION, None)  # only the agent may set it
    return document | {"metadata": metadata}


def _without_ttl(job: kb.Json) -> kb.Json:
    """Moves the TTL to an annotation, because a finished Job has to stay to show that it ran."""
    match job:
        case {"spec": {"ttlSecondsAfterFinished": int(seconds), **spec}}:
            annotations = annotations_of(job) | {JOB_TTL: str(seconds)}
            return with_metadata(job, annotations=annotations) | {"spec": spec}
    return job


def _without_placeholders(identity: Identity, document: kb.Json) -> kb.Json:
    """Removes empty fields that the member fills in, which a second apply would reset."""
    match identity.group, identity.kind, document:
        case "rbac.authorization.k8s.io", "ClusterRole", {"aggregationRule": rule} if rule:
            return {name: value for name, value in document.items() if name != "rules"}
        case "batch", "Job", {"spec": {"selector": dict(selector), **spec}}:
            return document if any(selector.values()) else document | {"spec": spec}
    return document
