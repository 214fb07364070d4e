"""Serves a subject across reconnections, if need be so that no client can delay another."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Hashable
from typing import NoReturn

from kubebus.bus.connection import Bus, Message
from kubebus.bus.decoding import reject, reject_unhandled
from kubebus.bus.errors import BusError
from kubebus.runtime.fairness import FairSemaphore

MAX_REQUEST_BYTES = 8192
ANSWER_SECONDS = 10
_MAX_QUEUED = 256


async def answer_requests(
    bus: Bus,
    subject: str,
    queue_key: Callable[[Message], Hashable],
    answer: Callable[[Message], Awaitable[bytes]],
    *,
    concurrency: int,
    accepts: Callable[[Message], bool] = lambda message: True,
    namespace_of: Callable[[Message], str] = lambda message: "",
    max_bytes: Callable[[Message], int] = lambda message: MAX_REQUEST_BYTES,
) -> NoReturn:
    """Replies to each request on `subject` that it `accepts`, with the result of `answer`.

    Requests with the same `queue_key` share a bounded queue, of which `concurrency` are served at a
    time. Namespaces share those places as in a `FairSemaphore`. A request gets no reply if its
    queue is full, or if `answer` raises.
    """
    queued: Counter[Hashable] = Counter()
    slots: defaultdict[Hashable, FairSemaphore] = defaultdict(lambda: FairSemaphore(concurrency))

    async def receive(message: Message) -> None:
        if len(message.data) > (limit := max_bytes(message)) or not message.reply:
            reject(message.subject, f"it is over {limit} bytes, or wants no reply")
        elif accepts(message):
            key = queue_key(message)
            if queued[key] < _MAX_QUEUED:
                queued[key] += 1
                group.create_task(reply(message, key))

    async def reply(message: Message, key: Hashable) -> None:
        try:
            async with asyncio.timeout(ANSWER_SECONDS), slots[key].held_for(namespace_of(message)):
                body = await answer(message)
            await bus.connection.publish(message.reply, body)
        except (BusError, TimeoutError):
            pass
        except Exception as error:
            reject_unhandled(message.subject, error)
        queued[key] -= 1
        if not queued[key]:
            del queued[key], slots[key]

    async with asyncio.TaskGroup() as group:
        await serve_subject(bus, subject, receive)


async def serve_subject(
    bus: Bus, subject: str, receive: Callable[[Message], Awaitable[None]]
) -> NoReturn:
    """Passes the subject's messages to `receive`, and subscribes again on each new connection."""
    backoff = bus.backoff(first=0.5)
    while True:
        try:
            connection = bus.connection
            async with connection.subscribed(subject, receive):
                await connection.lost.wait()
        except BusError:
            await backoff.wait()
