"""`eventually`, with which a test waits for a condition instead of sleeping."""

import inspect
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar, cast, overload

from kubebus.runtime.retry import Backoff

T = TypeVar("T")

DEFAULT_SECONDS = 90.0


@overload
async def eventually(check: Callable[[], Awaitable[T]], seconds: float = DEFAULT_SECONDS) -> T: ...


@overload
async def eventually(check: Callable[[], T], seconds: float = DEFAULT_SECONDS) -> T: ...


async def eventually(check: Callable[[], Awaitable[T] | T], seconds: float = DEFAULT_SECONDS) -> T:
    """Repeats `check` until none of its assertions fails, and returns what it returns.

    A result of `False` counts as a failed assertion, so `check` may be a predicate.
    """
    deadline, backoff = time.monotonic() + seconds, Backoff(first=0.01, longest=0.2, factor=1.5)
    while True:
        try:
            result = check()
            value = cast(T, await result if inspect.isawaitable(result) else result)
            if value is False:
                raise AssertionError(f"{check} was still False after {seconds:g} s")
            return value
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        await backoff.wait()
