"""Answers `kubebus wait` from the API server, so that it never succeeds on a feed that lags."""

from collections.abc import Callable, Mapping
from typing import NoReturn

import msgspec

from kubebus.bus.connection import Message
from kubebus.bus.decoding import decode
from kubebus.bus.requests import answer_requests
from kubebus.host.process import Host
from kubebus_bridge.status.writer import StatusWriter
from kubebus_schemas.feed import Confirmation
from kubebus_schemas.wire.presence import ObjectQuery
from kubebus_schemas.wire.subjects import key_tokens, resource_tokens

# Kept low, so that outside tools cannot starve status writes or other resources' queries.
_CONCURRENCY_PER_RESOURCE = 2


async def answer_confirmations(
    host: Host, writers: Mapping[str, StatusWriter], holds: Callable[[str], bool]
) -> NoReturn:
    """`holds` says whether this bridge, and not another, has the resource with a given plural."""

    def is_ours(message: Message) -> bool:
        _, *rest = message.subject.removeprefix(host.subjects.confirmations.subject("")).split(".")
        return holds(next(iter(rest), ""))

    def writer_for(message: Message) -> StatusWriter | None:
        return next((each for each in writers.values() if is_about(message, each)), None)

    def is_about(message: Message, writer: StatusWriter) -> bool:
        tokens = resource_tokens(writer.view.api.group, writer.view.api.plural)
        return message.subject.startswith(host.subjects.confirmations.subject(tokens, ""))

    async def answer(message: Message) -> bytes:
        if not (query := decode(message.subject, message.data, ObjectQuery)):
            return msgspec.json.encode(Confirmation("that is not a question"))
        writer = writers.get(query.resource)
        return msgspec.json.encode(await _answer(host, writer, message.subject, query))

    subject = host.subjects.confirmations.subject(">")
    await answer_requests(
        host.bus,
        subject,
        writer_for,
        answer,
        concurrency=_CONCURRENCY_PER_RESOURCE,
        accepts=is_ours,
        namespace_of=lambda message: message.subject.split(".")[-2],
    )


async def _answer(
    host: Host, writer: StatusWriter | None, subject: str, query: ObjectQuery
) -> Confirmation:
    key = query.key
    if writer is None or not writer.covers(key):
        return Confirmation(f"the feed does not cover {query.resource} there; see --feed")
    api = writer.view.api
    tokens = resource_tokens(api.group, api.plural), key_tokens(key)
    # NATS grants rights by subject, so that alone may decide which object is meant.
    if subject != host.subjects.confirmations.subject(*tokens):
        return Confirmation("the question is not about its subject")
    if bool(key.namespace) != api.namespaced:
        return Confirmation(f"{key} cannot name a {api.kind}; check the namespace")
    return await writer.confirm(key)
