"""The connections, health checks and stop signal that every service's process has."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, Protocol, runtime_checkable

from kubebus.bus.connection import Bus
from kubebus.host.shared import Shared
from kubebus.kube.client import Kube
from kubebus.kube.errors import KubeError
from kubebus.kube.transport import Transport
from kubebus.runtime.settings import Settings
from kubebus.runtime.tasks import alongside
from kubebus.telemetry.health import Health, serve_health
from kubebus.telemetry.watchdog import watchdog
from kubebus_schemas.core.objects import Object, Struct
from kubebus_schemas.wire.permissions import Permissions, inbox_prefix
from kubebus_schemas.wire.subjects import Subjects


@dataclass(frozen=True)
class Host:
    settings: Settings
    subjects: Subjects
    bus: Bus
    kube: Kube
    health: Health
    stopping: asyncio.Event
    shared: Shared = field(default_factory=Shared)


@runtime_checkable
class Runnable(Protocol):
    """What `kubebus run` runs."""

    @property
    def name(self) -> str: ...

    @property
    def crds(self) -> Sequence[type[Object]]: ...

    @property
    def options(self) -> type[Struct] | None: ...

    def permissions(self) -> Permissions:
        """What it may do on the API server and on NATS."""

    async def serve(self, host: Host) -> None:
        """Works until `host.stopping` is set, then hands over."""


@contextlib.asynccontextmanager
async def hosting(
    name: str, settings: Settings, transport: Transport | None = None
) -> AsyncIterator[Host]:
    """Connects in the background, and keeps retrying, so services start in any order."""
    transport = transport or Transport(settings, f"kubebus-{name}")
    bus, health = (
        Bus(settings, f"kubebus-{name}", inbox_prefix(settings.agent_name or name)),
        Health(),
    )
    host = Host(settings, Subjects(settings.cluster), bus, Kube(transport), health, asyncio.Event())
    try:
        async with (
            serve_health(health, settings.health_address),
            alongside(bus.stay_connected(health)),
        ):
            with watchdog(name, health):
                yield host
    finally:
        await bus.close()
        await transport.close()


def probe_api_server(host: Host) -> Coroutine[Any, Any, NoReturn]:
    """Keeps readiness true to the API server's state, even while nothing is being written."""
    obstacles = ["contacting the API server"]
    host.health.readiness_checks.append(lambda: obstacles)
    host.health.serving_checks.append(lambda: obstacles)
    return _keep_probing(host, obstacles)


async def _keep_probing(host: Host, obstacles: list[str]) -> NoReturn:
    while True:
        try:
            await host.kube.check_ready()
        except KubeError as error:
            obstacles[:] = [str(error)]
            host.health.problem("API server", str(error))
            await asyncio.sleep(1)
        else:
            obstacles.clear()
            host.health.resolved("API server")
            await asyncio.sleep(10)
