"""Runs blocking code in threads, and keeps track of it, because a thread cannot be cancelled."""

import asyncio
import contextlib
import contextvars
import inspect
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, ParamSpec, TypeVar
from weakref import WeakSet

from kubebus.runtime.errors import KubebusError
from kubebus.runtime.tasks import cancel

P = ParamSpec("P")
T = TypeVar("T")

_MOST_CALLS = 256
"""Of `asyncio.to_thread` at a time. asyncio's own limit is the number of cores plus four."""

_calls: contextvars.ContextVar[set[Future[Any]]] = contextvars.ContextVar("calls")


class _TrackingExecutor(ThreadPoolExecutor):
    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future = super().submit(fn, *args, **kwargs)
        if (calls := _calls.get(None)) is not None:
            calls.add(future)
            future.add_done_callback(calls.discard)
        return future


# A handler waits for calls that need other threads, so handlers have a pool of their own. Whoever
# runs them limits their number.
_handlers = _TrackingExecutor(sys.maxsize, "kubebus-handler")
_tracked_loops: WeakSet[asyncio.AbstractEventLoop] = WeakSet()


@contextlib.asynccontextmanager
async def waiting_for_threads() -> AsyncIterator[None]:
    """Ends only once each call of `asyncio.to_thread` or `in_thread` in the block has returned.

    That holds even if the block is cancelled, or a call was abandoned after a timeout.
    """
    if (loop := asyncio.get_running_loop()) not in _tracked_loops:
        loop.set_default_executor(_TrackingExecutor(_MOST_CALLS, "kubebus-call"))
        _tracked_loops.add(loop)
    calls: set[Future[Any]] = set()
    outer = _calls.set(calls)
    try:
        yield
    finally:
        _calls.reset(outer)
        interruption = None
        while running := [each for each in calls.copy() if not each.done()]:
            try:
                await asyncio.shield(
                    asyncio.gather(*map(asyncio.wrap_future, running), return_exceptions=True)
                )
            except asyncio.CancelledError as error:
                interruption = error
        if interruption:
            raise interruption


def is_async(function: Callable[..., object]) -> bool:
    """Whether calling it gives a coroutine. It sees through decorators and callable objects."""
    candidates = (function, inspect.unwrap(function), type(function).__call__)
    return any(map(inspect.iscoroutinefunction, candidates))


async def in_thread(function: Callable[..., T], *args: object) -> T:
    """Calls a user's plain function in a thread, with the caller's log fields and trace."""
    call = partial(contextvars.copy_context().run, _call_plain, function, *args)
    return await asyncio.get_running_loop().run_in_executor(_handlers, call)


def _call_plain(function: Callable[..., T], *args: object) -> T:
    try:
        result = function(*args)
    except StopIteration as error:  # a future cannot hold it, and would never finish
        raise RuntimeError(f"{function!r} raised StopIteration") from error
    if inspect.iscoroutine(result):
        result.close()
        raise KubebusError(f"{function!r} returned a coroutine; define it with `async def`")
    return result


class LoopCaller:
    """Lets threads run coroutines on the event loop on which it was made, until it is closed."""

    def __init__(self, closed_error: Callable[[], Exception]) -> None:
        self._loop = asyncio.get_running_loop()
        self._closed_error = closed_error
        self._closed = False
        self._tasks: set[asyncio.Task[Any]] = set()

    def call(self, awaitable: Awaitable[T]) -> T:
        try:
            if self._is_on_loop():
                raise KubebusError("this call would block the event loop; make it from a thread")
            if self._closed:
                raise self._closed_error()
        except Exception:
            _discard(awaitable)
            raise
        return asyncio.run_coroutine_threadsafe(self._run(awaitable), self._loop).result()

    def _is_on_loop(self) -> bool:
        with contextlib.suppress(RuntimeError):
            return asyncio.get_running_loop() is self._loop
        return False

    async def _run(self, awaitable: Awaitable[T]) -> T:
        if self._closed:
            _discard(awaitable)
            raise self._closed_error()
        task = asyncio.current_task()
        assert task is not None
        self._tasks.add(task)
        try:
            return await awaitable
        except asyncio.CancelledError:
            raise self._closed_error() from None
        finally:
            self._tasks.discard(task)

    async def aclose(self) -> None:
        """Makes each running call and each later one raise in its thread."""
        self._closed = True
        await cancel(*self._tasks)


def _discard(awaitable: Awaitable[object]) -> None:
    if inspect.iscoroutine(awaitable):
        awaitable.close()
