"""Retry delays, and the few ways in which tasks wait for one another."""

import asyncio
import contextlib
import random
from collections.abc import AsyncIterator, Coroutine
from datetime import UTC, datetime
from typing import Any, TypeVar

T = TypeVar("T")


def now() -> datetime:
    return datetime.now(UTC)


def retry_delay(failures: int, first: float, longest: float) -> float:
    """Doubles with each failure. Jitter keeps the victims of one outage from retrying together."""
    return min(longest, first * 2.0 ** min(failures - 1, 32)) * random.uniform(0.8, 1.0)


async def wait_up_to(event: asyncio.Event, seconds: float) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


async def cancel(*tasks: "asyncio.Task[Any]") -> None:
    """Cancels tasks and waits until they have ended."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@contextlib.asynccontextmanager
async def alongside(*work: Coroutine[Any, Any, Any]) -> AsyncIterator[None]:
    """Runs `work` for the length of the block. A failure of either ends both, and is raised."""

    async def supervised(each: Coroutine[Any, Any, Any]) -> None:
        try:
            await each
        except asyncio.CancelledError as error:
            # It awaited something that was cancelled. A task group would let it vanish in silence.
            if (task := asyncio.current_task()) and not task.cancelling():
                raise RuntimeError(f"{each!r} was cancelled by accident") from error
            raise

    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(supervised(each)) for each in work]
            yield
            for task in tasks:
                task.cancel()
    except BaseExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__
    finally:
        for each in work:
            each.close()  # one that was cancelled before it started


async def together(*work: Coroutine[Any, Any, T], limit: int = 16) -> list[T]:
    """Runs all of `work`, `limit` at a time, even if some fails; then raises the first failure."""
    slots = asyncio.Semaphore(limit)

    async def in_turn(each: Coroutine[Any, Any, T]) -> T:
        async with slots:
            return await each

    try:
        outcomes = await asyncio.gather(*map(in_turn, work), return_exceptions=True)
    finally:
        for each in work:
            each.close()  # after a cancellation, some have never started
    results: list[T] = []
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results
