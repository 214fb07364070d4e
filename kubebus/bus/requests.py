"""Answers the requests of outsiders, of whom none may hold up another."""

import asyncio
import contextlib
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Hashable
from typing import NoReturn

from kubebus.bus.connection import Bus, Message
from kubebus.bus.errors import BusError

_MOST_WAITING = 256
_LONGEST_REQUEST = 8192
_ANSWER_SECONDS = 10


async def answer_requests(
    bus: Bus,
    subject: str,
    lane_of: Callable[[Message], Hashable],
    answer: Callable[[Message], Awaitable[bytes]],
    *,
    at_once: int,
) -> NoReturn:
    """Each lane has its own queue. What overflows it, or meets a `BusError`, goes unanswered."""
    waiting: Counter[Hashable] = Counter()
    turns: defaultdict[Hashable, asyncio.Semaphore] = defaultdict(
        lambda: asyncio.Semaphore(at_once)
    )

    async def receive(message: Message) -> None:
        if len(message.data) <= _LONGEST_REQUEST and message.reply:
            lane = lane_of(message)
            if waiting[lane] < _MOST_WAITING:
                waiting[lane] += 1
                group.create_task(reply(message, lane))

    async def reply(message: Message, lane: Hashable) -> None:
        with contextlib.suppress(BusError, TimeoutError):
            async with asyncio.timeout(_ANSWER_SECONDS), turns[lane]:
                body = await answer(message)
            await bus.link.publish(message.reply, body)
        waiting[lane] -= 1
        if not waiting[lane]:
            del waiting[lane], turns[lane]

    async with asyncio.TaskGroup() as group:
        while True:
            try:
                link = bus.link
                async with link.subscribed(subject, receive):
                    await link.lost.wait()
            except BusError:
                await bus.pause_after_failure(5)
