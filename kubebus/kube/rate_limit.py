"""Applies `--api-rate`. Namespaces take turns, so one with many requests delays no other."""

import asyncio
import time

from kubebus.runtime.fairness import FairSemaphore


class RateLimiter:
    """Allows a burst of one second's requests, then spaces them evenly. A rate of 0 is no limit."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._last_slot = float("-inf")
        self._turn = FairSemaphore(1)

    async def wait(self, namespace: str) -> None:
        if self._rate > 0:
            async with self._turn.held_for(namespace):
                moment = time.monotonic()
                slot = max(self._last_slot, moment - 1.0) + 1.0 / self._rate
                if slot > moment:
                    await asyncio.sleep(slot - moment)
                self._last_slot = slot
