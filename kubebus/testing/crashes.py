"""Crashes a service after each of its writes in turn, and checks that it still converges.

This finds reconcilers that take their first write as proof that the second was made.
"""

import asyncio
import contextlib
import dataclasses
import itertools
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NoReturn

import msgspec

from kubebus.bus.connection import connected
from kubebus.bus.streams import StreamClient
from kubebus.controller.service import Service
from kubebus.coordination.heartbeat import heartbeat_subject
from kubebus.host.process import hosting
from kubebus.kube.client import opened
from kubebus.kube.transport import Request
from kubebus.runtime.settings import Settings
from kubebus.runtime.tasks import alongside
from kubebus.testing.accounts import Account, AccountTransport
from kubebus.webhooks.serving import serving
from kubebus_schemas.core.objects import Struct
from kubebus_schemas.kinds import Event
from kubebus_schemas.wire.presence import Heartbeat, ReplicaPhase
from kubebus_schemas.wire.subjects import Subjects


class _CrashTrigger:
    """Counts the writes of one run of a scenario, and stops the replica that makes write `limit`.

    A write belongs to the run if it mentions `name`, or changes an object that the run wrote.
    """

    def __init__(self) -> None:
        self.name = ""
        self.limit = 0
        self.writes: list[str] = []
        self.written_paths: set[str] = set()
        self.write_lock = asyncio.Lock()

    def counts(self, request: Request) -> bool:
        mentioned = self.name in request.path or self.name.encode() in (request.body or b"")
        concerned = bool(self.name) and (mentioned or request.path in self.written_paths)
        return request.writes and request.api != Event.api and concerned

    def record(self, request: Request, reply: bytes) -> None:
        self.writes.append(f"{request.method} {request.path}")
        if request.method == "POST":
            made = msgspec.json.decode(reply).get("metadata", {}).get("name")
            self.written_paths.add(f"{request.path}/{made}")
        else:
            self.written_paths.add(request.path)


class _CrashingTransport(AccountTransport):
    def __init__(
        self, settings: Settings, service: str, account: Account | None, trigger: _CrashTrigger
    ) -> None:
        super().__init__(settings, service, account)
        self.crashed = asyncio.Event()
        self._trigger = trigger

    async def call(self, request: Request, guard: Callable[[], None] = lambda: None) -> bytes:
        trigger = self._trigger
        if not trigger.counts(request):
            return await super().call(request, guard)
        async with trigger.write_lock:
            body = await super().call(request, guard)
            trigger.record(request, body)
            if len(trigger.writes) == trigger.limit:
                self.crashed.set()
                await asyncio.Future()  # The service never learns that the write succeeded.
            return body


async def crash_after_every_write(
    service: Service,
    settings: Settings,
    scenario: Callable[[str], Awaitable[object]],
    *,
    options: Struct | None = None,
    replicas: int = 1,
    account: Account | None = None,
) -> int:
    """Runs `scenario` once normally, then with `service` crashing after write 1, 2 and so on.

    Its `replicas` run in this process, and it must have no others. A new one replaces each that
    crashes. `scenario` gets a new name for each run, to use as its namespace or in its
    objects' names. It returns the end state, which must equal that of the first run.

    Returns the number of crashes.
    """
    trigger = _CrashTrigger()
    settings = dataclasses.replace(settings, options=options or settings.options)

    async def run(limit: int) -> object:
        trigger.name, trigger.limit, trigger.writes = f"crash-{secrets.token_hex(4)}", limit, []
        trigger.written_paths.clear()
        try:
            return await scenario(trigger.name)
        except Exception as error:
            error.add_note(f"{service.name} was to stop after write {limit} of {trigger.writes}")
            raise

    restarts = (
        _restart_after_each_crash(service, settings, account, trigger) for _ in range(replicas)
    )
    async with _serving_webhooks(service, settings, account), alongside(*restarts):
        expected = await run(0)
        if not trigger.writes:
            raise AssertionError(f"{service.name} wrote nothing that mentions {trigger.name}")
        for limit in itertools.count(1):
            state = await run(limit)
            if state != expected:
                raise AssertionError(
                    f"with {service.name} stopped after write {limit} of {trigger.writes}, "
                    f"the end state is {state!r} and not {expected!r}"
                )
            if len(trigger.writes) < limit:
                break
    return limit - 1


@contextlib.asynccontextmanager
async def _serving_webhooks(
    service: Service, settings: Settings, account: Account | None
) -> AsyncIterator[None]:
    """Serves them apart from the replicas, so that a crash fails no request of the scenario."""
    async with contextlib.AsyncExitStack() as stack:
        if service.webhooks:
            enter = stack.enter_async_context
            transport = AccountTransport(settings, service.name, account)
            host = await enter(hosting(service.name, settings, transport))
            await enter(service.opened(host))
            registrar = await enter(opened(settings))
            registered = await enter(serving(host, service.webhooks, registrar))
            await registered.wait()
        yield


async def _restart_after_each_crash(
    service: Service, settings: Settings, account: Account | None, trigger: _CrashTrigger
) -> NoReturn:
    while True:
        transport = _CrashingTransport(settings, service.name, account, trigger)
        replica = None
        try:
            async with hosting(service.name, settings, transport) as host:
                if service.prepare:
                    await service.prepare(host.kube)
                async with service.opened(host) as replica, alongside(replica.run()):
                    await transport.crashed.wait()
        finally:
            if replica:
                await _evict(settings, service.name, replica.lease.replica)


async def _evict(settings: Settings, service: str, replica: str) -> None:
    """Marks the crashed replica as gone, so that its successor need not wait for its lease."""
    presence = Subjects(settings.cluster).presence
    async with connected(settings, "kubebus-testing") as bus:
        gone = msgspec.json.encode(Heartbeat(service, replica, ReplicaPhase.GONE))
        await StreamClient(bus, presence).put(heartbeat_subject(presence, service, replica), gone)
