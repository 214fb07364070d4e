"""Answers `kubebus wait`, which must not take a feed that lags for the truth."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import NoReturn

import msgspec

from kubebus.bus.connection import Link, Message
from kubebus.bus.errors import BusError
from kubebus.host import Host
from kubebus_bridge.status_writer import StatusWriter
from kubebus_schemas.feed import Confirmation
from kubebus_schemas.presence import Question
from kubebus_schemas.subjects import key_tokens, resource_tokens

# Few at a time, so that outsiders take little from the writing of status.
_ANSWERERS = 2
_MOST_WAITING = 256


async def answer_confirmations(host: Host, writers: Mapping[str, StatusWriter]) -> NoReturn:
    waiting: asyncio.Queue[tuple[Link, Message]] = asyncio.Queue(_MOST_WAITING)

    async def receive(message: Message) -> None:
        with contextlib.suppress(asyncio.QueueFull, BusError):
            waiting.put_nowait((host.bus.link, message))

    async def keep_answering() -> NoReturn:
        while True:
            link, message = await waiting.get()
            with contextlib.suppress(BusError, msgspec.DecodeError, TimeoutError):
                async with asyncio.timeout(10):
                    answer = await _answer(host, writers, message)
                await link.publish(message.reply, msgspec.json.encode(answer))

    async with asyncio.TaskGroup() as group:
        for _ in range(_ANSWERERS):
            group.create_task(keep_answering())
        while True:
            try:
                link = host.bus.link
                async with link.subscribed(host.subjects.confirmations.subject(">"), receive):
                    await link.lost.wait()
            except BusError:
                await host.bus.pause_after_failure(5)


async def _answer(
    host: Host, writers: Mapping[str, StatusWriter], message: Message
) -> Confirmation:
    question = msgspec.json.decode(message.data, type=Question)
    key, writer = question.key, writers.get(question.resource)
    if writer is None or (writer.view.namespaces and key.namespace not in writer.view.namespaces):
        return Confirmation(f"the feed does not cover {question.resource} there; see --feed")
    api = writer.view.api
    tokens = resource_tokens(api.group, api.plural), key_tokens(key)
    # NATS grants rights by subject, so that alone may decide which object is meant.
    if message.subject != host.subjects.confirmations.subject(*tokens):
        return Confirmation("the question is not about its subject")
    if bool(key.namespace) != api.namespaced:
        return Confirmation(f"{key} cannot name a {api.kind}; check the namespace")
    return await writer.confirm(key)
