"""Answers `kubebus wait`, which must not take a feed that lags for the truth."""

import asyncio
import contextlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NoReturn

import msgspec

from kubebus.bus.connection import Message
from kubebus.bus.errors import BusError
from kubebus.host import Host
from kubebus_bridge.status_writer import StatusWriter
from kubebus_schemas.feed import Confirmation
from kubebus_schemas.presence import Question
from kubebus_schemas.subjects import key_tokens, resource_tokens

# For each resource: outsiders take little from the writing of status, or from one another.
_ANSWERERS = 2
_MOST_WAITING = 256
_LONGEST_QUESTION = 8192


async def answer_confirmations(host: Host, writers: Mapping[str, StatusWriter]) -> NoReturn:
    waiting: Counter[StatusWriter | None] = Counter()
    turns: defaultdict[StatusWriter | None, asyncio.Semaphore] = defaultdict(
        lambda: asyncio.Semaphore(_ANSWERERS)
    )

    async def receive(message: Message) -> None:
        if len(message.data) > _LONGEST_QUESTION or not message.reply:
            return
        with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            question = msgspec.json.decode(message.data, type=Question)
            writer = writers.get(question.resource)
            if waiting[writer] < _MOST_WAITING:
                waiting[writer] += 1
                group.create_task(reply(message, question, writer))

    async def reply(message: Message, question: Question, writer: StatusWriter | None) -> None:
        with contextlib.suppress(BusError, TimeoutError):
            async with asyncio.timeout(10), turns[writer]:
                answer = await _answer(host, writer, message.subject, question)
            await host.bus.link.publish(message.reply, msgspec.json.encode(answer))
        waiting[writer] -= 1
        if not waiting[writer]:
            del waiting[writer], turns[writer]

    async with asyncio.TaskGroup() as group:
        while True:
            try:
                link = host.bus.link
                async with link.subscribed(host.subjects.confirmations.subject(">"), receive):
                    await link.lost.wait()
            except BusError:
                await host.bus.pause_after_failure(5)


async def _answer(
    host: Host, writer: StatusWriter | None, subject: str, question: Question
) -> Confirmation:
    key = question.key
    if writer is None or not writer.covers(key):
        return Confirmation(f"the feed does not cover {question.resource} there; see --feed")
    api = writer.view.api
    tokens = resource_tokens(api.group, api.plural), key_tokens(key)
    # NATS grants rights by subject, so that alone may decide which object is meant.
    if subject != host.subjects.confirmations.subject(*tokens):
        return Confirmation("the question is not about its subject")
    if bool(key.namespace) != api.namespaced:
        return Confirmation(f"{key} cannot name a {api.kind}; check the namespace")
    return await writer.confirm(key)
