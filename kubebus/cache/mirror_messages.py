"""Decodes a mirror's messages, for informers and for the bridge that loads the mirror.

An epoch is the sequence of the marker that began a list, so no message is older than its epoch.
"""

from kubebus.bus.decoding import decode, reject
from kubebus_schemas.core.objects import Struct
from kubebus_schemas.wire.subjects import Stream, key_tokens
from kubebus_schemas.wire.views import EVERYWHERE, Entry, Marker, Route

_SHARDS = {str(shard): shard for shard in range(EVERYWHERE + 1)}


class _Metadata(Struct, gc=False):
    name: str
    uid: str
    resource_version: str
    namespace: str = ""


class _Object(Struct, gc=False):
    metadata: _Metadata


def shard_in(stream: Stream, subject: str) -> int | None:
    """Returns the shard that an entry's subject names. Any other subject is rejected."""
    shard = _SHARDS.get(subject[len(stream.prefix) + 1 :].partition(".")[0])
    if shard is None:
        reject(subject, "its subject names no shard")
    return shard


def decode_marker(subject: str, sequence: int, body: bytes) -> Marker | None:
    marker = decode(subject, body, Marker)
    if marker is None or (
        0 <= marker.epoch <= sequence
        and 0 <= marker.listed_through < sequence
        and marker.position >= 0
    ):
        return marker
    reject(subject, "its epoch or its position is out of range")
    return None


def decode_entry(
    route: Route, shard: int, subject: str, sequence: int, body: bytes
) -> Entry | None:
    if (entry := decode(subject, body, Entry)) is None:
        return None
    if subject.split(".", 5)[-1] != key_tokens(entry.key):
        reject(subject, "it is about another object than its subject")
    elif not 0 <= entry.epoch < sequence or entry.version < 0:
        reject(subject, "its epoch or its version is out of range")
    elif any(route.shard(parent) != shard for parent in entry.parents):
        reject(subject, "it is in another shard than its parent")
    elif bool(entry.parents) != bool(entry.body):
        reject(subject, "it is neither an object nor a tombstone")
    elif not entry.parents or entry.partial or _holds_its_object(subject, entry):
        return entry
    return None


def _holds_its_object(subject: str, entry: Entry) -> bool:
    content = bytes(entry.body)
    if (found := decode(subject, content, _Object)) is None:
        return False
    key = entry.key
    if found.metadata != _Metadata(key.name, entry.uid, str(entry.version), key.namespace):
        reject(subject, "it holds another object than it names")
    elif not content.isascii() and content.decode(errors="replace").encode() != content:
        reject(subject, "its object is not UTF-8")  # msgspec does not check the fields it skips
    else:
        return True
    return False
