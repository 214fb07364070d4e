"""Shares one list request among all the parents that need their children listed.

After a handover, every parent needs that. One list for each would cost the number of parents times
the size of their namespace.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from kubebus.runtime.fairness import FairSemaphore
from kubebus_schemas.core.objects import Key

KeysToFetch = dict[Key, set[Key]]
"""For each parent, the children that a list could not confirm, which need a GET each."""

# Each running list holds one decoded page in memory. With the reserved places, five can run.
_CONCURRENT_LISTS = 3
_RETENTION_SECONDS = 300.0


@dataclass
class _LastList:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    started_at: float = float("-inf")
    result: KeysToFetch = field(default_factory=dict)


class SharedLists:
    def __init__(self) -> None:
        self._last: dict[tuple[str, ...], _LastList] = {}
        self._running = FairSemaphore(_CONCURRENT_LISTS)

    async def started_after(
        self, moment: float, scope: tuple[str, ...], run_list: Callable[[], Awaitable[KeysToFetch]]
    ) -> KeysToFetch:
        """Returns the result of a list of `scope` that started after `moment`.

        It calls `run_list` only if there has been no such list. `scope` starts with a namespace.
        """
        if (last := self._last.get(scope)) is None:
            last = self._last[scope] = _LastList()
            asyncio.get_running_loop().call_later(_RETENTION_SECONDS, self._last.pop, scope)
        if last.started_at <= moment:
            async with last.lock:
                if last.started_at <= moment:
                    async with self._running.held_for(scope[0]):
                        started_at = time.monotonic()
                        last.result = await run_list()
                        last.started_at = started_at
        return last.result
