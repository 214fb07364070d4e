"""A subscriber that starts at a time in the feed's history, and then follows every change."""

import asyncio
import contextlib
from collections import deque
from datetime import datetime
from typing import NoReturn

from kubebus.bus.errors import BusError
from kubebus.feed.history import RAN_OUT, TOO_SHORT, Entry, Gap, History, Tail
from kubebus.runtime.tasks import alongside
from kubebus_schemas.feed import StatusEvent


class Replay:
    def __init__(self, history: History, since: datetime) -> None:
        self._history, self._since = history, since
        self._first = deque[Gap | Entry]()
        """A gap and its snapshot, which come before the tail."""
        self._tail: Tail | None = None
        self._changed = asyncio.Event()
        self._exhausted = asyncio.Event()

    async def run(self) -> NoReturn:
        backoff, since = self._history.bus.backoff(), self._since
        while True:
            with contextlib.suppress(BusError):
                if self._tail is None:
                    extent, after, reaches = await self._history.before(since)
                    await self._follow(extent.created, after, "" if reaches else TOO_SHORT)
                extent = await self._history.extent()
                await self._follow(extent.created, extent.last, RAN_OUT)
            await backoff.wait()

    async def _follow(self, created: datetime, after: int, gap: str) -> None:
        tail = Tail(self._history, created, after, self._changed.set)
        async with alongside(tail.run()):
            if gap:
                self._first.extend([Gap(gap), *await self._history.snapshot(after)])
            self._tail = tail
            self._exhausted.clear()
            self._changed.set()
            await self._exhausted.wait()

    async def next(self) -> StatusEvent | Gap:
        while True:
            self._changed.clear()
            tail = self._tail
            item = self._first.popleft() if self._first else tail.pop() if tail else None
            if isinstance(item, Gap):
                return item
            if item is None:
                if tail and tail.ran_out:
                    self._exhausted.set()
                await self._changed.wait()
            elif event := self._history.event_of(item):
                return event
