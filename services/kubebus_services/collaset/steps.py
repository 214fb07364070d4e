"""Bounds the writes of one reconcile, so that a large job proceeds in steps.

Leaving some of a plan's writes unsent is as safe as a crash between two of them: the next reconcile
plans again from what is stored.
"""

import asyncio
import random
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias, TypeVar

import msgspec

import kubebus as kb
from kubebus_schemas.collaset import CollaSet
from kubebus_services.collaset.model.plan import WRITES_PER_STEP

_SECONDS_PER_STEP = 10
_REQUESTS_AT_ONCE = 32
_BYTES_AT_ONCE = 2**20
_MAX_FAILED_BATCHES = 2
_RETRY_SECONDS = 30
_MAX_PODS_PLANNED_ON_THE_LOOP = 1000

# More threads would only compete for the GIL, and those of the loop's own pool resolve names.
_PLANNER_THREAD = ThreadPoolExecutor(1, "planner")

T = TypeVar("T")
Write: TypeAlias = Callable[[], Coroutine[Any, Any, object]]


def requests_at_once(collaset: CollaSet) -> int:
    """Fewer for large pods, because each request and its response hold a whole one."""
    size = len(msgspec.json.encode(collaset.spec.template))
    return max(1, min(_REQUESTS_AT_ONCE, _BYTES_AT_ONCE // size))


async def compute(pods: int, planner: Callable[[], T]) -> T:
    """Calls a pure function. For a large set it uses a thread, so that other sets do not wait."""
    if pods <= _MAX_PODS_PLANNED_ON_THE_LOOP:
        return planner()
    return await asyncio.get_running_loop().run_in_executor(_PLANNER_THREAD, planner)


class Step:
    """One reconcile's share of one job. It ends after `WRITES_PER_STEP` writes, or after 10 s."""

    def __init__(self, ctx: kb.Context, collaset: CollaSet) -> None:
        self._ctx, self._collaset = ctx, collaset
        self._clock = asyncio.get_running_loop().time
        self._ends_at = self._clock() + _SECONDS_PER_STEP
        self._writes_left = WRITES_PER_STEP
        self._changed_anything = False
        self.complete = True
        """Whether nothing was left for the next step."""

    async def patch(self, target: kb.Object, body: kb.Json) -> None:
        patched = await self._ctx.patch(target, body, strategic=True)
        version = patched.metadata.resource_version
        self._changed_anything |= version != target.metadata.resource_version

    async def delete(self, target: kb.Object) -> None:
        await self._ctx.delete(target)
        self._changed_anything |= not target.deleting

    def requeue_rest(self) -> None:
        """A webhook may undo every patch, and the same step must not then repeat without pause."""
        if not self.complete:
            self._ctx.wake_after(0 if self._changed_anything else _RETRY_SECONDS)

    async def send(self, writes: Sequence[Write]) -> None:
        """Goes on if some fail, and then raises the first failure. Otherwise requeues the rest."""
        if not writes:
            return
        limit, is_large = requests_at_once(self._collaset), len(writes) > WRITES_PER_STEP
        if len(writes) > _REQUESTS_AT_ONCE:
            # In a fixed order, writes that keep failing could fill every step.
            writes = random.sample(writes, min(len(writes), WRITES_PER_STEP))
        self.complete = not is_large

        async def attempt(write: Write) -> None:
            if self._clock() >= self._ends_at:
                self.complete = False
                return
            try:
                await write()
            except kb.Outdated:
                # Nearly every step of a large job has a conflict, and a restart reports no status.
                if not is_large:
                    raise
                self._changed_anything = True

        await kb.together(*map(attempt, writes), limit=limit)
        self.requeue_rest()

    async def slow_start(
        self,
        write: Callable[[T], Coroutine[Any, Any, bool]],
        items: Sequence[T],
        give_up: Callable[[], bool] = lambda: False,
    ) -> None:
        """Writes in batches of 1, 2, 4 and so on, until two batches in a row have had no success.

        A batch with a failure is followed by one of two. The first item is tried even if the step
        has ended, so that one group of items cannot starve another.
        """
        start, size, failed, largest = 0, 1, 0, requests_at_once(self._collaset)
        while batch := items[start : start + size]:
            succeeded = await kb.together(*map(write, batch), limit=largest)
            failed = 0 if any(succeeded) else failed + 1
            start, self._writes_left = start + len(batch), self._writes_left - len(batch)
            if start == len(items) or failed == _MAX_FAILED_BATCHES or give_up():
                return
            if self._writes_left <= 0 or self._clock() >= self._ends_at:
                self.complete = False
                return
            size = min(size * 2 if all(succeeded) else 2, largest, self._writes_left)
