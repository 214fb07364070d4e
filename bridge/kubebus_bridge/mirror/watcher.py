"""Keeps the mirrors of one resource and selector up to date, so that none waits for another.

A mirror is opened in a task of its own, is listed if it needs that, and then catches up in a new
watch. Once two watches have both caught up, one takes over the other's mirrors, so at rest there is
only one. The API server holds the events that a mirror lacks, so the bridge buffers none.
"""

import asyncio
import itertools
import math
import time
from typing import NoReturn

from kubebus.host.process import Host
from kubebus_bridge.mirror.lifecycle import Mirror
from kubebus_bridge.mirror.lister import Lister
from kubebus_bridge.mirror.shared_watch import SharedWatch
from kubebus_bridge.mirror.source import Source
from kubebus_schemas.core.objects import Api

_GATHER_SECONDS = 1.0
"""How long a list waits for mirrors that may be about to need it too, as after a wipe of NATS."""


class ResourceWatcher:
    """Each mirror is used by one task at a time, which releases it when it is done."""

    def __init__(self, host: Host, api: Api, selector: str) -> None:
        self.mirrors: dict[str, Mirror] = {}
        self._source = Source(host, api, selector)
        self._lister = Lister(host, self._source)
        self._released: list[Mirror] = []
        self._wake = asyncio.Event()
        self._opening: set[Mirror] = set()
        self._unlisted: list[Mirror] = []
        self._listing = False
        self._watches: list[SharedWatch] = []

    def add(self, mirror: Mirror) -> None:
        self.mirrors[mirror.name] = mirror
        self._release(mirror)

    def _release(self, mirror: Mirror) -> None:
        self._released.append(mirror)
        self._wake.set()

    async def run(self) -> NoReturn:
        try:
            async with asyncio.TaskGroup() as self._group:
                while True:
                    self._wake.clear()
                    self._assign_released()
                    await self._wake.wait()
        finally:
            self._lister.close()

    def _assign_released(self) -> None:
        released, self._released = [each for each in self._released if not each.removed], []
        complete = []
        for mirror in released:
            if mirror.writer is None:
                self._opening.add(mirror)
                self._group.create_task(self._open(mirror))
            elif mirror.list_at is not None:
                self._unlisted.append(mirror)
            else:
                complete.append(mirror)
        self._start_watch(complete, just_listed=False)
        if self._unlisted and not self._listing:
            self._listing = True
            self._group.create_task(self._list())
        elif not self._listing:
            self._lister.close()

    async def _open(self, mirror: Mirror) -> None:
        while mirror.writer is None and not mirror.removed:
            await mirror.open()
        self._opening.discard(mirror)
        self._release(mirror)

    async def _list(self) -> None:
        await asyncio.sleep(min(each.list_at or 0.0 for each in self._unlisted) - time.monotonic())
        deadline = time.monotonic() + _GATHER_SECONDS
        while time.monotonic() < deadline and self._others_may_need_a_list(deadline):
            await asyncio.sleep(0.02)
        mirrors, self._unlisted = [each for each in self._unlisted if each.writer], []
        if mirrors:
            await self._lister.run(mirrors)
        listed = [each for each in mirrors if each.writer and each.list_at is None]
        self._start_watch(listed, just_listed=True)
        self._released += [each for each in mirrors if each not in listed]
        self._listing = False
        self._wake.set()

    def _others_may_need_a_list(self, deadline: float) -> bool:
        return (
            bool(self._released)
            or any(mirror.retry_at < deadline for mirror in self._opening)
            or any(each.mirrors and each.established_at == math.inf for each in self._watches)
        )

    def _start_watch(self, mirrors: list[Mirror], *, just_listed: bool) -> None:
        if mirrors:
            watch = SharedWatch(
                self._source,
                mirrors,
                just_listed=just_listed,
                release=self._release,
                after_batch=self._merge_watches,
            )
            self._watches.append(watch)
            task = self._group.create_task(watch.run())
            task.add_done_callback(lambda _: self._watches.remove(watch))

    def _merge_watches(self) -> None:
        # The newest comes first, so that it is the one to end when either could.
        for watch, other in itertools.permutations(reversed(self._watches), 2):
            watch.hand_over(other)
