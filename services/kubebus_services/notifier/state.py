"""What a subscription remembers, and its form in a DeliveryCheckpoint. No I/O."""

import hashlib
import zlib
from datetime import datetime

import msgspec

import kubebus as kb
from kubebus_schemas.feed import StatusEvent

_MAX_STORED_BYTES = 900_000
"""As base64 that is 1.2 MB, and etcd stores 1.5 MiB."""
_MAX_DECODED_BYTES = 64 * 2**20


class Problem(kb.Struct):
    """A failing condition."""

    reason: str
    message: str
    since: datetime


class Failing(kb.Struct):
    """An object with failing conditions, by their type."""

    source: str
    api_version: str
    kind: str
    uid: str
    problems: dict[str, Problem]


class Notification(kb.Struct, omit_defaults=True):
    event: StatusEvent
    problems: dict[str, Problem] = {}
    resolved: dict[str, Problem] = {}
    """What was failing until this event."""
    is_gone: bool = False
    """The object was deleted, or has left the selector."""


class State(msgspec.Struct, rename="camel"):
    """Objects are named `<resource>/<name>`."""

    scope: str
    """A digest of the parts of the spec that choose the events."""
    since: datetime
    """When that scope began. An earlier change is no news, unless it is a failure."""
    digests: dict[str, str] = {}
    failing: dict[str, Failing] = {}
    outbox: list[Notification] = []

    def encode(self) -> bytes:
        encoded = zlib.compress(plain := msgspec.json.encode(self), level=1)
        if len(encoded) > _MAX_STORED_BYTES or len(plain) > _MAX_DECODED_BYTES:
            raise kb.KubebusError(
                f"it follows {len(self.digests):,} objects, which are too many for its checkpoint; "
                "split it by spec.selector or spec.resources"
            )
        return encoded

    @classmethod
    def decode(cls, encoded: bytes) -> "State | None":
        try:
            plain = zlib.decompressobj().decompress(encoded, _MAX_DECODED_BYTES)
            return msgspec.json.decode(plain, type=cls)
        except (zlib.error, ValueError, RecursionError):
            return None


def object_of(event: StatusEvent) -> str:
    return f"{event.resource}/{event.data.name}"


def digest(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()[:16]
