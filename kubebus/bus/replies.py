"""Tracks the requests that wait for a reply, and times them out.

A timeout is counted in steps, and a step that ends late does not count. After the event loop was
blocked or starved, the reply may be waiting unread in the socket, and NATS is not to blame.
"""

import asyncio
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from kubebus.bus.errors import BusError

Reply: TypeAlias = "asyncio.Future[bytes | BusError]"

_STEPS = 4
_LATE_SECONDS = 0.25
# It ends a request that was lost while every step is late.
_MOST_UNCOUNTED_STEPS = 20


@dataclass(slots=True)
class _Request:
    reply: Reply
    step_seconds: float
    timer: asyncio.TimerHandle
    steps: int = 0
    late_steps: int = 0


class PendingReplies:
    def __init__(self, timeout_error: Callable[[], BusError]) -> None:
        self._timeout_error = timeout_error
        self._tokens = itertools.count()
        self._requests: dict[str, _Request] = {}

    def expect(self, seconds: float) -> tuple[str, Reply]:
        """Returns the token for a new request's reply subject, and the future of its outcome."""
        token, step = str(next(self._tokens)), seconds / _STEPS
        reply: Reply = asyncio.get_running_loop().create_future()
        self._requests[token] = _Request(reply, step, self._start_step(token, step))
        return token, reply

    def resolve(self, token: str, outcome: bytes | BusError) -> None:
        if request := self._requests.pop(token, None):
            request.timer.cancel()
            if not request.reply.done():
                request.reply.set_result(outcome)

    def fail_all(self, message: str) -> None:
        for token in list(self._requests):
            self.resolve(token, BusError(message))

    def _start_step(self, token: str, seconds: float) -> asyncio.TimerHandle:
        due = time.monotonic() + seconds
        return asyncio.get_running_loop().call_later(seconds, self._end_step, token, due)

    def _end_step(self, token: str, due: float) -> None:
        request = self._requests[token]
        if time.monotonic() > due + _LATE_SECONDS and request.late_steps < _MOST_UNCOUNTED_STEPS:
            request.late_steps += 1
        else:
            request.steps += 1
        if request.steps < _STEPS:
            request.timer = self._start_step(token, request.step_seconds)
        else:
            self.resolve(token, self._timeout_error())
