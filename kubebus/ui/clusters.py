"""Reads the feed of the page's own cluster, and those of its members while they are looked at."""

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import AsyncIterator
from typing import NoReturn

from kubebus.bus.connection import Bus, kept_connected
from kubebus.runtime.errors import KubebusError
from kubebus.runtime.tasks import alongside, wait_up_to
from kubebus.ui.services import Services
from kubebus.ui.store import Store

_IDLE_SECONDS = 60
_SYNC_SECONDS = 2


class Cluster:
    def __init__(self, bus: Bus) -> None:
        self.bus = bus
        self.store = Store(bus)
        self.services = Services(bus, self.store)
        self.users = 0
        self.used_at = time.monotonic()


class Clusters:
    def __init__(self, bus: Bus) -> None:
        self.home = Cluster(bus)
        self._members: dict[str, asyncio.Future[Cluster]] = {}

    def names(self) -> list[str]:
        return [self.home.bus.settings.cluster, *self.home.store.member_feeds()]

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as self._tasks:
            self._tasks.create_task(self.home.store.run())
            await self.home.services.run()

    @contextlib.asynccontextmanager
    async def using(self, name: str) -> AsyncIterator[Cluster]:
        """`name` is one of `names`. Raises `KubebusError` if NATS cannot be reached for it."""
        cluster = self.home
        if name != cluster.bus.settings.cluster:
            if name not in self._members:
                self._members[name] = asyncio.get_running_loop().create_future()
                self._tasks.create_task(self._read_member(name))
            cluster = await asyncio.shield(self._members[name])
        cluster.users += 1
        try:
            yield cluster
        finally:
            cluster.users, cluster.used_at = cluster.users - 1, time.monotonic()

    async def _read_member(self, name: str) -> None:
        settings, opened = (
            dataclasses.replace(self.home.bus.settings, cluster=name),
            self._members[name],
        )
        try:
            async with kept_connected(settings, "kubebus-ui") as bus:
                cluster = Cluster(bus)
                cluster.services.note = "A member's feed has the placed workloads, and no services."
                async with alongside(cluster.store.run()):
                    await wait_up_to(cluster.store.has_synced, _SYNC_SECONDS)
                    opened.set_result(cluster)
                    while cluster.users or time.monotonic() < cluster.used_at + _IDLE_SECONDS:
                        await asyncio.sleep(_IDLE_SECONDS / 4)
                    del self._members[name]
        except KubebusError as error:
            if not opened.done():
                del self._members[name]
                opened.set_exception(error)
