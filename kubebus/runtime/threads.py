"""Runs a coroutine on an event loop of its own, which the main event loop cannot block."""

import asyncio
import concurrent.futures
import contextlib
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from kubebus.runtime.tasks import alongside


async def run_in_thread(name: str, work: Callable[[], Coroutine[Any, Any, Any]]) -> None:
    """Raises what `work` raises. If it is cancelled, it cancels `work` and waits for its end."""
    loop, stop = asyncio.new_event_loop(), asyncio.Event()
    outcome = concurrent.futures.Future[None]()

    async def until_stopped() -> None:
        async with alongside(work()):
            await stop.wait()

    def main() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(until_stopped())
        except BaseException as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)

    threading.Thread(target=main, name=name, daemon=True).start()
    ended = asyncio.wrap_future(outcome)
    try:
        await asyncio.wait([ended])
    finally:
        call_from_thread(loop, stop.set)
        await asyncio.shield(ended)


def call_from_thread(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    """Schedules the callback on another thread's loop, unless that loop has closed."""
    with contextlib.suppress(RuntimeError):
        loop.call_soon_threadsafe(callback)
