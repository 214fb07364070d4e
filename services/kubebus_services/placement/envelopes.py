"""Takes the objects out of an envelope. No I/O."""

import hashlib
from collections.abc import Iterable, Iterator

import msgspec

import kubebus as kb
from kubebus_schemas.apis.fleet.envelopes import is_envelope
from kubebus_schemas.apis.fleet.placement_status import EnvelopeIdentifier, ResourceIdentifier
from kubebus_schemas.apis.fleet.work import (
    ENVELOPE_KIND_LABEL,
    ENVELOPE_NAME_LABEL,
    ENVELOPE_NAMESPACE_LABEL,
    Work,
)

NAME_ANNOTATION = "kubebus.dev/envelope-name"
"""On an envelope's Work, since the label holds at most 63 characters of the name."""


class BadEnvelope(kb.KubebusError):
    """The message quotes no value of a manifest."""


class _Metadata(kb.Struct):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""


class _Header(kb.Struct):
    api_version: str
    kind: str
    metadata: _Metadata


def is_wrapper(manifest: kb.Json) -> bool:
    return is_envelope(*ResourceIdentifier.of(manifest).group_kind)


def identifier_of(manifest: object) -> ResourceIdentifier | None:
    """Returns `None` for something that is no object. With only a generateName it has no name."""
    try:
        header = msgspec.convert(manifest, _Header)
    except msgspec.ValidationError:
        return None
    (group, _, version), metadata = header.api_version.rpartition("/"), header.metadata
    if not (version and header.kind and (metadata.name or metadata.generate_name)):
        return None
    names = {"namespace": metadata.namespace, "name": metadata.name}
    return ResourceIdentifier(group=group, version=version, kind=header.kind, **names)


def placed_objects(manifests: Iterable[kb.Json]) -> Iterator[ResourceIdentifier]:
    """What a member gets of these manifests. It leaves out what `contents_of` would refuse."""
    for manifest in manifests:
        if not is_wrapper(manifest):
            yield ResourceIdentifier.of(manifest)
            continue
        wrapped = filter(None, map(identifier_of, manifest.get("data", {}).values()))
        yield from (each for each in wrapped if each.namespace == kb.Key.of(manifest).namespace)


def contents_of(envelope: kb.Json) -> list[kb.Json]:
    wrapper, data = ResourceIdentifier.of(envelope), envelope.get("data", {})
    for key, manifest in sorted(data.items()):
        where = f"{wrapper}: data[{key[:100]!r}]"
        if (found := identifier_of(manifest)) is None:
            raise BadEnvelope(f"{where} is no object; give it an apiVersion, a kind and a name")
        if found.namespace != wrapper.namespace:
            remedy = "remove its namespace, or use a ResourceEnvelope"
            if wrapper.namespace:
                remedy = f"give it the namespace {wrapper.namespace}, or use another envelope"
            raise BadEnvelope(f"{where} is {found}, which this envelope cannot hold; {remedy}")
    return sorted(data.values(), key=lambda m: msgspec.json.encode(m, order="sorted"), reverse=True)


def work_suffix(wrapper: ResourceIdentifier) -> str:
    identity = f"{wrapper.kind}/{wrapper.namespace}/{wrapper.name}"
    return f"-envelope-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"


def work_labels(wrapper: ResourceIdentifier) -> dict[str, str]:
    return {
        ENVELOPE_KIND_LABEL: wrapper.kind,
        ENVELOPE_NAME_LABEL: wrapper.name[:63].rstrip("-."),
        ENVELOPE_NAMESPACE_LABEL: wrapper.namespace,
    }


def envelope_of(work: Work) -> EnvelopeIdentifier | None:
    if not (kind := work.labels.get(ENVELOPE_KIND_LABEL)):
        return None
    name = work.metadata.annotations.get(NAME_ANNOTATION, "")
    return EnvelopeIdentifier(name, work.labels.get(ENVELOPE_NAMESPACE_LABEL, ""), kind)
