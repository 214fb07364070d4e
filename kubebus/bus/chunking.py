"""Encodes and decodes reports. One that is too large for a message is split into chunks.

The chunks are stored on `<subject>.<digest>.<index>`. The message on the subject itself then holds
only the digest, so a single compare-and-set still decides which report is current.
"""

import hashlib
import re

import msgspec

from kubebus.bus.decoding import decode, past_limit, reject
from kubebus.bus.streams import StreamClient
from kubebus.runtime.errors import KubebusError
from kubebus_schemas.core.objects import Key
from kubebus_schemas.wire.limits import MAX_CHUNKS, MAX_MESSAGE_BYTES
from kubebus_schemas.wire.reports import Report, ReportMessage
from kubebus_schemas.wire.subjects import key_tokens, token

_DIGEST = re.compile("[0-9a-f]{64}")


async def pack(
    client: StreamClient, subject: str, key: Key, report: Report, trace: str = ""
) -> ReportMessage:
    """Returns the message to publish on `subject`, after storing any chunks that it refers to."""
    size, inline = client.bus.connection.max_body_bytes, ReportMessage(key, report, trace=trace)
    encoded = msgspec.json.encode(inline)
    if reason := past_limit(encoded):
        raise KubebusError(f"cannot report the status of {key}, because {reason}; report less")
    if len(encoded) <= size:
        return inline
    value = msgspec.json.encode(report)
    digest = hashlib.sha256(value).hexdigest()
    starts = range(0, len(value), size)
    for index, start in enumerate(starts):
        await client.put(f"{subject}.{digest}.{index}", value[start : start + size])
    return ReportMessage(key, digest=digest, parts=len(starts), trace=trace)


def decode_message(subject: str, body: bytes) -> ReportMessage | None:
    """Decodes the message on a report's subject."""
    if (message := decode(subject, body, ReportMessage)) is None:
        return None
    if not subject.rpartition(".")[0].endswith(f".{key_tokens(message.key)}"):
        reject(subject, "it is about another object than its subject")
    elif message.report is not None and not message.digest:
        return message if _is_valid(subject, message.report) else None
    elif message.report or not _DIGEST.fullmatch(message.digest):
        reject(subject, "it has neither a report alone nor a digest alone")
    elif not 0 < message.parts <= MAX_CHUNKS:
        reject(subject, f"it does not have from 1 to {MAX_CHUNKS} chunks")
    else:
        return message
    return None


async def unpack(client: StreamClient, subject: str, message: ReportMessage) -> Report | None:
    """Returns the message's report, or `None` if its chunks are invalid or have been discarded."""
    if message.report is not None:
        return message.report
    value = bytearray()
    for index in range(message.parts):
        if (part := await client.last(f"{subject}.{message.digest}.{index}")) is None:
            return None
        value += part.body
        if len(value) > MAX_MESSAGE_BYTES:
            break
    if hashlib.sha256(value).hexdigest() != message.digest:
        reject(subject, "its chunks are too large, or do not match its digest")
        return None
    report = decode(subject, bytes(value), Report)
    return report if report and _is_valid(subject, report) else None


async def read(client: StreamClient, subject: str, body: bytes) -> Report | None:
    """Returns the report of a message on `subject`, or `None` if it has no valid one."""
    message = decode_message(subject, body)
    return await unpack(client, subject, message) if message else None


def _is_valid(subject: str, report: Report) -> bool:
    required = (each.get(name) for each in report.conditions for name in ("type", "status"))
    if token(report.service) != subject.rpartition(".")[2]:
        reject(subject, "it is from another service than its subject")
    elif not 0 <= report.generation < 2**63:
        reject(subject, "its generation is out of range")
    elif not all(isinstance(each, str) for each in required):
        reject(subject, "one of its conditions has no type or no status")
    elif any(wait.since.tzinfo is None for wait in report.waits):
        reject(subject, "one of its times has no zone")
    else:
        return True
    return False


async def discard(client: StreamClient, subject: str, digest: str) -> None:
    """Deletes the chunks, if any, of a report that has been replaced or deleted."""
    if digest:
        await client.purge(f"{subject}.{digest}.*")
