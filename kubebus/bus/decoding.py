"""Decodes messages from the bus. An invalid one is logged and counted, and never raises.

The caller skips it or replaces it. The log never quotes a message, whose content may be secret.
"""

import functools
import logging
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from kubebus.telemetry import metrics
from kubebus_schemas.core.documents import nests_deeper_than
from kubebus_schemas.wire.limits import MAX_MESSAGE_BYTES, MAX_MESSAGE_DEPTH
from kubebus_schemas.wire.subjects import purpose_of

T = TypeVar("T")

log = logging.getLogger(__name__)

_LOG_SECONDS = 10
# msgspec's own words for a field of the wrong type or a missing one. Its other errors quote values.
_SAFE_ERROR = re.compile(r"(Expected `[^`]*`(, got `\w+`)?|Object missing required field `\w+`)")
_next_log: dict[str, float] = {}


def decode(subject: str, body: bytes, type: type[T]) -> T | None:
    """Returns the JSON message as a `type`, or `None` if it is invalid or past a limit.

    A type can check its values in `__post_init__`, by raising `ValueError`.
    """
    if len(body) <= MAX_MESSAGE_BYTES and nests_deeper_than(body, MAX_MESSAGE_DEPTH):
        reject(subject, f"it is nested more than {MAX_MESSAGE_DEPTH} levels deep")
        return None
    return _decode(subject, body, type, _json_decoder(type))


def decode_msgpack(subject: str, body: bytes, type: type[T]) -> T | None:
    """Like `decode`, for a flat MessagePack type."""
    return _decode(subject, body, type, functools.partial(msgspec.msgpack.decode, type=type))


def reject(subject: str, reason: str) -> None:
    """Counts and logs an invalid message. `reason` must not quote the message."""
    stream = purpose_of(subject)
    metrics.invalid_messages.add(1, {"stream": stream})
    if (now := time.monotonic()) >= _next_log.get(stream, now):
        _next_log[stream] = now + _LOG_SECONDS
        log.warning("ignored an invalid message on %.300s: %s", subject, reason)


@functools.cache
def _json_decoder(type: Any) -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(type).decode


def _decode(subject: str, body: bytes, type: type[T], decoder: Callable[[bytes], T]) -> T | None:
    if len(body) > MAX_MESSAGE_BYTES:
        reject(subject, f"it is larger than {MAX_MESSAGE_BYTES >> 20} MiB")
        return None
    try:
        return decoder(body)
    except Exception as error:  # also RecursionError, UnicodeDecodeError, and a type's own checks
        detail = _SAFE_ERROR.match(str(error)) if isinstance(error, msgspec.DecodeError) else None
        name = getattr(type, "__name__", "message")
        reject(subject, f"it is not a valid {name}" + (f" ({detail[0]})" if detail else ""))
        return None
