"""Decodes messages from the bus. An invalid one is logged and counted, and never raises.

The caller skips it or replaces it. The log never quotes a message, whose content may be secret.
"""

import logging
import re
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import msgspec

from kubebus.bus.errors import BusError
from kubebus.telemetry import metrics
from kubebus_schemas.core.documents import nests_deeper_than
from kubebus_schemas.core.objects import Json
from kubebus_schemas.wire.channels import Chunk, ChunkAssembler
from kubebus_schemas.wire.limits import MAX_MESSAGE_BYTES, MAX_MESSAGE_DEPTH
from kubebus_schemas.wire.subjects import purpose_of

T = TypeVar("T")

log = logging.getLogger(__name__)

_LOG_SECONDS = 10
# msgspec's own words for a field of the wrong type or a missing one. Its other errors quote values.
_SAFE_ERROR = re.compile(r"(Expected `[^`]*`(, got `\w+`)?|Object missing required field `\w+`)")
_next_log: dict[str, float] = {}
_decoders: dict[object, Callable[[bytes], Any]] = {}
_decode_chunk = msgspec.msgpack.Decoder(Chunk).decode


def decode(subject: str, body: bytes, type: type[T]) -> T | None:
    """Returns the JSON message as a `type`, or `None` if it is invalid or past a limit.

    A type can check its values in `__post_init__`, by raising `ValueError`.
    """
    found = decode_nullable(subject, body, type)
    return found[0] if found else None


def decode_nullable(subject: str, body: bytes, type: type[T]) -> tuple[T] | None:
    """Like `decode`, for a user's type, of which `None` may be a valid value."""
    if reason := past_limit(body):
        reject(subject, reason)
        return None
    if (decoder := _decoders.get(type)) is None:
        decoder = _decoders[type] = msgspec.json.Decoder(type).decode
    return _attempt(subject, decoder, body, type)


def past_limit(body: bytes) -> str:
    """Says which limit a JSON message is past, or returns "" if it is within them."""
    if len(body) > MAX_MESSAGE_BYTES:
        return f"it is larger than {MAX_MESSAGE_BYTES >> 20} MiB"
    if nests_deeper_than(body, MAX_MESSAGE_DEPTH):
        return f"it is nested more than {MAX_MESSAGE_DEPTH} levels deep"
    return ""


def decode_reply(subject: str, body: bytes) -> Json:
    """Decodes the server's reply to a request on `subject`, or raises `BusError`.

    It has no size limit, because one page of a stream's subjects can be larger than any message.
    """
    if found := _attempt(subject, partial(msgspec.json.decode, type=Json), body, dict):
        reply: Json = found[0]
        return reply
    raise BusError(f"NATS's reply on {subject} is not valid; check what else subscribes to it")


def decode_chunk(subject: str, body: bytes) -> Chunk | None:
    """Decodes one message of a signal or an order."""
    found = _attempt(subject, _decode_chunk, body, Chunk)
    return found[0] if found else None


def assemble(subject: str, assembler: ChunkAssembler, chunk: Chunk) -> bytes | None:
    """Returns the value if this chunk completes a valid one."""
    try:
        return assembler.add(chunk)
    except msgspec.DecodeError as error:
        reject(subject, str(error))
        return None


def reject(subject: str, reason: str) -> None:
    """Counts and logs an invalid message. `reason` must not quote the message."""
    stream = purpose_of(subject)
    metrics.invalid_messages.add(1, {"stream": stream})
    if (now := time.monotonic()) >= _next_log.get(stream, now):
        _next_log[stream] = now + _LOG_SECONDS
        log.warning("ignored an invalid message on %.300s: %s", subject, reason)


def reject_unhandled(subject: str, error: Exception) -> None:
    """Rejects a message that its handler failed on. The error's own text may quote the message."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    reject(subject, f"handling it raised {type(error).__name__} at {frame.filename}:{frame.lineno}")


def _attempt(
    subject: str, decoder: Callable[[bytes], T], body: bytes, type: object
) -> tuple[T] | None:
    try:
        return (decoder(body),)
    except Exception as error:  # also RecursionError, UnicodeDecodeError, and a type's own checks
        detail = _SAFE_ERROR.match(str(error)) if isinstance(error, msgspec.DecodeError) else None
        name = getattr(type, "__name__", "value").lstrip("_")
        reject(subject, f"it is not a valid {name}" + (f" ({detail[0]})" if detail else ""))
        return None
