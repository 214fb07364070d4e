"""Decodes the status feed's events, for the bridge and for subscribers."""

from kubebus.bus.decoding import decode, reject
from kubebus_schemas.feed import StatusEvent
from kubebus_schemas.wire.subjects import key_tokens

# Converting a time from outside these years to another zone can overflow.
_YEARS = range(1970, 9000)


def decode_event(subject: str, body: bytes) -> StatusEvent | None:
    if (event := decode(subject, body, StatusEvent)) is None:
        return None
    if not subject.endswith(f".{key_tokens(event.data.key)}") or subject.count(".") != 6:
        reject(subject, "it is about another object than its subject")
    elif event.time.tzinfo is None or event.time.year not in _YEARS:
        reject(subject, "its time has no zone, or is out of range")
    else:
        return event
    return None
