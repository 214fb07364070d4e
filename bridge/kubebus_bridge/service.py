"""A replica of the bridge: active while it holds the one shard, and standing by otherwise."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from typing import NoReturn

from kubebus.bus.errors import BusError
from kubebus.host import Host, probe_api_server
from kubebus.sharding.lease import Lease, NotHolder
from kubebus.telemetry import metrics
from kubebus.timing import alongside
from kubebus_bridge.active import ActiveBridge
from kubebus_bridge.extra_feeds import Options, parse_feeds
from kubebus_bridge.liveness import BRIDGE
from kubebus_schemas.objects import Object
from kubebus_schemas.presence import Activity


class _Replica:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._lease = Lease(host.bus, BRIDGE, self, 1, observe_all=True)
        self._changed = asyncio.Event()
        self._active: ActiveBridge | None = None
        host.health.readiness_checks += [self._lease.unready, self._unsynced]

    async def run(self) -> None:
        with metrics.observing(BRIDGE, self._lease.state):
            async with alongside(probe_api_server(self._host), self._take_turns()):
                await self._lease.run(self._host.health, self._host.stopping)

    async def _take_turns(self) -> NoReturn:
        lease = self._lease
        while True:
            await self._until(lambda: bool(lease.active))
            await self._serve_turn(lease.replica)

    async def _serve_turn(self, replica: str) -> None:
        lease = self._lease
        self._active = active = ActiveBridge(self._host, lease.roster, lease.guard(0))
        try:
            async with alongside(active.run()):
                await self._until(lambda: not lease.active or lease.replica != replica)
                await self._say_goodbye(active)
        finally:
            self._active = None

    async def _say_goodbye(self, active: ActiveBridge) -> None:
        """If this is the last bridge, nobody else can tell subscribers that it has stopped."""
        if self._host.stopping.is_set():
            with contextlib.suppress(BusError, NotHolder, TimeoutError):
                async with asyncio.timeout(0.3):
                    await active.liveness.publish(leaving=self._lease.replica)

    async def _until(self, holds: Callable[[], bool]) -> None:
        while not holds():
            self._changed.clear()
            await self._changed.wait()

    def lease_changed(self) -> None:
        self._changed.set()

    def busy(self, shard: int) -> bool:
        return self._active is not None

    def activity(self) -> Activity:
        problems = tuple(self._host.health.unready())
        if self._active is None:
            return Activity(problems=problems)
        queues = [writer.queue for writer in self._active.status_writers.values()]
        return Activity(
            queued=sum(map(len, queues)),
            lag_seconds=round(max((queue.lag for queue in queues), default=0.0), 3),
            problems=problems,
            mirrors=self._active.views(),
        )

    def _unsynced(self) -> list[str]:
        return [
            view.message or f"listing {view.resource}"
            for view in (self._active.views() if self._active else ())
            if view.state in ("syncing", "failed")
        ]


class Bridge:
    name = BRIDGE
    crds: Sequence[type[Object]] = ()
    options = Options

    async def serve(self, host: Host) -> None:
        parse_feeds(host.settings.options_of(Options))  # a standby must not find out on taking over
        await _Replica(host).run()


service = Bridge()
