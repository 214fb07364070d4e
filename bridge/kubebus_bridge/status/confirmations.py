"""Answers `kubebus wait` from the API server, so that it never succeeds on a feed that lags."""

from collections.abc import Callable, Mapping
from typing import NoReturn

import msgspec
from msgspec.structs import replace

from kubebus.bus.confirmations import query_in
from kubebus.bus.connection import Message
from kubebus.bus.decoding import decode
from kubebus.bus.errors import BusError
from kubebus.bus.requests import ANSWER_SECONDS, answer_requests
from kubebus.host.process import Host
from kubebus.runtime.tasks import together
from kubebus_bridge.feed.agent_feeds import AgentFeeds
from kubebus_bridge.status.writer import StatusWriter
from kubebus_schemas.feed import Confirmation
from kubebus_schemas.wire.presence import InputCheck, ObjectQuery
from kubebus_schemas.wire.subjects import object_tokens, resource_tokens, token

# Kept low, so that outside tools cannot starve status writes or other resources' queries.
_CONCURRENCY_PER_RESOURCE = 2
_MOVED = "another bridge has just taken the feed over"
_CHANGED = "its status changed while it was being checked"


async def answer_confirmations(
    host: Host,
    writers: Mapping[str, StatusWriter],
    holds: Callable[[str], bool],
    agent_feeds: Callable[[], AgentFeeds | None],
) -> NoReturn:
    """`holds` says whether this bridge, and not another, has the resource with a given plural.

    `agent_feeds` returns them if this bridge keeps them. One subscription serves both, because NATS
    withdraws the permission to reply to a request that a connection receives twice.
    """

    def cluster_of(message: Message) -> str:
        query = query_in(message)
        return query.cluster if query else ""

    def is_ours(message: Message) -> bool:
        _, *rest = message.subject.removeprefix(host.subjects.confirmations.subject("")).split(".")
        return agent_feeds() is not None if cluster_of(message) else holds(next(iter(rest), ""))

    def queue_key(message: Message) -> object:
        if (cluster := cluster_of(message)) and (feeds := agent_feeds()):
            return feeds.has(cluster) and cluster
        return next((each for each in writers.values() if is_about(message, each)), None)

    def is_about(message: Message, writer: StatusWriter) -> bool:
        tokens = resource_tokens(writer.view.api.group, writer.view.api.plural)
        return message.subject.startswith(host.subjects.confirmations.subject(tokens, ""))

    async def answer(message: Message) -> bytes:
        if not (query := query_in(message)):
            return msgspec.json.encode(Confirmation("that is not a question"))
        if query.cluster:
            feeds = agent_feeds()
            reply = await feeds.answer(message.subject, query) if feeds else Confirmation(_MOVED)
            return msgspec.json.encode(replace(reply, cluster=query.cluster))
        writer = writers.get(query.resource)
        return msgspec.json.encode(await _answer(host, writer, message.subject, query))

    subject = host.subjects.confirmations.subject(">")
    await answer_requests(
        host.bus,
        subject,
        queue_key,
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
    # NATS grants rights by subject, so that alone may decide which object is meant.
    if subject != host.subjects.confirmations.subject(object_tokens(api, key)):
        return Confirmation("the question is not about its subject")
    if bool(key.namespace) != api.namespaced:
        return Confirmation(f"{key} cannot name a {api.kind}; check the namespace")
    return await (
        _confirm_with_inputs(host, writer, query) if query.inputs else writer.confirm(key)
    )


async def _confirm_with_inputs(
    host: Host, writer: StatusWriter, query: ObjectQuery
) -> Confirmation:
    """The services check first, so a status that has changed since then shows in its version."""
    key = query.key
    services = writer.services_that_check_inputs(key)
    checks = await together(*(_check_inputs(host, each, query) for each in services))
    answer = await writer.confirm(key)
    if writer.services_that_check_inputs(key) != services:
        return replace(answer, outdated=_CHANGED)
    if answer.data and writer.awaits_first_report(answer.data):
        return replace(answer, outdated="no service has reported on it; see `kubebus ps`")
    version = int(answer.data.resource_version) if checks and answer.data else 0
    reasons = (c.outdated or (_CHANGED if version > c.resource_version else "") for c in checks)
    return replace(answer, outdated=next(filter(None, reasons), ""))


async def _check_inputs(host: Host, service: str, query: ObjectQuery) -> InputCheck:
    subject = host.subjects.input_checks(token(service))
    try:
        body = await host.bus.connection.request(
            subject, msgspec.json.encode(query), ANSWER_SECONDS - 2
        )
    except BusError:
        body = None
    silent = InputCheck(f"{service} has not confirmed that the status is current; see `kubebus ps`")
    return (body and decode(subject, body, InputCheck)) or silent
