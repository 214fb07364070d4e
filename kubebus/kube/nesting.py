"""Decodes the API server's JSON, which can be nested ten times deeper than Python can recurse."""

import re

import msgspec

from kubebus_schemas.core.documents import nests_deeper_than
from kubebus_schemas.core.objects import Json
from kubebus_schemas.wire.limits import MAX_MESSAGE_DEPTH

MAX_DEPTH = 200
PLACEHOLDER = b'"kubebus left out a value that is nested more than %d levels deep"' % MAX_DEPTH

_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*+"|[\[\]{}]')
# Extra nesting for the trial decode. It allows for the stack in use when the document is walked.
_HEADROOM = 600
# A newer Python decodes deeper documents than the bus carries. Messages add levels of their own.
_MAX_WHOLE_DEPTH = MAX_MESSAGE_DEPTH - 50
_fields_decoder = msgspec.json.Decoder(dict[str, msgspec.Raw])


def limit_depth(text: bytes) -> bytes:
    """Replaces deep values with `PLACEHOLDER`, but only if Python or the bus needs that."""
    if not nests_deeper_than(text, MAX_DEPTH):
        return text
    if nests_deeper_than(text, _MAX_WHOLE_DEPTH):
        return _replace_deep_values(text)
    try:
        msgspec.json.decode(b"[" * _HEADROOM + text + b"]" * _HEADROOM, type=msgspec.Raw)
    except RecursionError:
        return _replace_deep_values(text)
    return text


def decode(text: bytes) -> Json:
    return msgspec.json.decode(limit_depth(text), type=Json)


def shallow(fields: dict[str, msgspec.Raw]) -> Json:
    """Decodes only an object's metadata, without its `managedFields`, and leaves the rest `Raw`."""
    metadata = _fields_decoder.decode(fields["metadata"])
    metadata.pop("managedFields", None)
    return {**fields, "metadata": msgspec.json.decode(msgspec.json.encode(metadata))}


def decode_shallow(text: msgspec.Raw) -> Json:
    return shallow(_fields_decoder.decode(as_utf8(bytes(text))))


def as_utf8(text: bytes) -> bytes:
    """Nothing checks the bytes of a `Raw` value, and a mirror's readers refuse invalid ones."""
    return text if text.isascii() else text.decode(errors="replace").encode()


def _replace_deep_values(text: bytes) -> bytes:
    kept, resume, depth = [], 0, 0
    for found in _TOKEN.finditer(text):
        if found[0] in (b"{", b"["):
            depth += 1
            if depth == MAX_DEPTH + 1:
                kept += [text[resume : found.start()], PLACEHOLDER]
        elif found[0] in (b"}", b"]"):
            depth -= 1
            if depth == MAX_DEPTH:
                resume = found.end()
    return b"".join([*kept, text[resume:]])
