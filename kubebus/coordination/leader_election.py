"""Leader election, for a service that has one active replica while the others stand by."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NoReturn

from kubebus.bus.connection import Bus
from kubebus.coordination.lease import Lease
from kubebus.runtime.tasks import alongside
from kubebus.telemetry import metrics
from kubebus.telemetry.health import Health
from kubebus_schemas.wire.presence import Activity


class LeaderElector:
    """The leader is the replica that owns the service's only shard.

    An expired lease does not end the leadership: `lease.guard(0)` refuses the leader's writes
    until the lease is renewed, or the replica learns that it was evicted.
    """

    def __init__(self, bus: Bus, service: str, activity: Callable[[], Activity]) -> None:
        self._service = service
        self._activity = activity
        self._changed = asyncio.Event()
        self._leading_as = ""
        """The replica's name when it became the leader, or "" while it stands by."""
        self.lease = Lease(bus, service, self, 1)

    async def run(
        self, health: Health, stopping: asyncio.Event, lead: Callable[[], Awaitable[None]]
    ) -> None:
        """Calls `lead` each time that this replica is elected, until `stopping` is set.

        `lead` must return soon after `until_leadership_ends` does.
        """
        health.readiness_checks.append(self.lease.unready)
        with metrics.observe_replica(self._service, self.lease.gauges):
            async with alongside(self._lead_when_elected(lead)):
                await self.lease.run(health, stopping)

    async def until_leadership_ends(self) -> None:
        """Returns when the replica is handing over, or has been evicted."""
        await self._until(lambda: not self.lease.active or self.lease.replica != self._leading_as)

    async def _lead_when_elected(self, lead: Callable[[], Awaitable[None]]) -> NoReturn:
        while True:
            await self._until(lambda: bool(self.lease.active))
            self._leading_as = self.lease.replica
            try:
                await lead()
            finally:
                self._leading_as = ""

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    def lease_changed(self) -> None:
        self._changed.set()

    def busy(self, shard: int) -> bool:
        return bool(self._leading_as)

    def activity(self) -> Activity:
        return self._activity()
