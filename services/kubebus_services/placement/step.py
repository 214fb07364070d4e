"""Limits the writes of one reconcile, so that a large placement proceeds in steps."""

from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

import kubebus as kb

T = TypeVar("T")

MAX_WRITES = 500


class Step:
    """Once it is full, `run` does nothing. So no stage starts before the earlier ones have ended.

    A refusal that an action handles does not count, or a few clusters could fill every step.
    """

    def __init__(self) -> None:
        self._writes = 0

    @property
    def full(self) -> bool:
        return self._writes >= MAX_WRITES

    async def counted(self, write: Awaitable[T]) -> T:
        result = await write
        self._writes += 1
        return result

    async def run(self, action: Callable[[T], Awaitable[object]], items: Iterable[T]) -> None:
        """Starts `action` for each item until the step is full. Those that have begun finish."""

        async def unless_full(item: T) -> None:
            try:
                if not self.full:
                    await action(item)
            except Exception:
                self._writes += 1  # or an outage would cost a request for every cluster
                raise

        await kb.together(*map(unless_full, items))
