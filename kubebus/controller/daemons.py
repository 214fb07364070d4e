"""Daemons: background work for one object, which runs while this replica holds the object."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from kubebus.bus.confirmations import confirm
from kubebus.coordination.lease import NotHolder
from kubebus.feed.durable import DurableSubscriber
from kubebus.feed.history import Gap, History
from kubebus.feed.resources import resources_on_the_feed
from kubebus.feed.subscription import Update, check_durable_name, filter_for, updates
from kubebus.host.process import Host
from kubebus.kube.client import Kube
from kubebus.runtime.declarations import check_not_text
from kubebus.runtime.errors import KubebusError, explain
from kubebus.runtime.retry import retry_delay
from kubebus.runtime.tasks import cancel
from kubebus_schemas.core.objects import Api, Json, Key
from kubebus_schemas.feed import Confirmation
from kubebus_schemas.wire.subjects import token

log = logging.getLogger(__name__)

_MAX_RETRY_SECONDS = 30


class Daemon(Protocol):
    async def run(self) -> object: ...


D = TypeVar("D", bound=Daemon)


class DaemonContext:
    """Passed to the `create` of `ctx.daemon`. It is valid until the daemon stops."""

    def __init__(
        self, host: Host, service: str, kube: Kube, wake: Callable[[], None], subscribes: bool
    ) -> None:
        self.kube = kube
        """Plain requests. A write is sent only while this replica holds the object."""
        self._host, self._service = host, service
        self._wake, self._subscribes = wake, subscribes

    def wake(self) -> None:
        """Has the object reconciled, so that its status can say how the daemon is doing."""
        self._wake()

    @contextlib.asynccontextmanager
    async def subscribe(
        self, resources: Sequence[str], *, durable: str, namespace: str | None = None
    ) -> AsyncIterator[AsyncIterator[Update[Json] | Gap]]:
        """As `kubebus.subscribe`, on the service's connection. No event is ever set aside."""
        self._check_declared()
        check_not_text(resources=resources)
        check_durable_name(durable)
        history = History(self._host.bus, [filter_for(each, namespace) for each in resources])
        name = f"service.{token(self._service)}.{durable}"
        subscriber = DurableSubscriber(history, name, sets_aside=False)
        async with subscriber.running(), contextlib.aclosing(updates(subscriber.next)) as items:
            yield items

    async def feed_resources(self) -> list[Api]:
        """The kinds that the status feed covers. It is empty until a bridge has said."""
        self._check_declared()
        return await resources_on_the_feed(self._host.bus)

    async def confirm(self, api: Api, key: Key) -> Confirmation:
        """Has the bridge read an object of the feed. With no `error` and no `data`, it is gone."""
        self._check_declared()
        return await confirm(self._host.bus, api, key)

    def _check_declared(self) -> None:
        if not self._subscribes:
            raise KubebusError("to read the feed, give the controller `subscribes=True`")


@dataclass
class _Running:
    daemon: Any
    fingerprint: object
    task: "asyncio.Task[None]"
    failures: int
    error: str = ""


class Daemons:
    """The daemons of one controller in one replica."""

    def __init__(self, host: Host, service: str, subscribes: bool) -> None:
        self.wake: Callable[[Key], None] = lambda key: None
        self._host, self._service, self._subscribes = host, service, subscribes
        self._running: dict[Key, _Running] = {}
        self._stopping: dict[asyncio.Task[None], Key] = {}

    def objects(self) -> list[Key]:
        return list(self._running)

    async def ensure(
        self, key: Key, kube: Kube, create: Callable[[DaemonContext], D], fingerprint: object
    ) -> D:
        """A daemon that has failed starts again with backoff. Until then this raises its error."""
        last = self._running.get(key)
        same = last if last and last.fingerprint == fingerprint else None
        if same and same.error and not same.task.done():
            raise KubebusError(f"its daemon failed: {same.error}")
        if same and not same.error:
            daemon: D = same.daemon
            return daemon
        self.stop(key)
        if stopping := [task for task, its in self._stopping.items() if its == key]:
            await asyncio.wait(stopping)
        context = DaemonContext(
            self._host, self._service, kube, lambda: self.wake(key), self._subscribes
        )
        daemon = create(context)
        task = asyncio.create_task(self._run(key, daemon))
        self._running[key] = _Running(daemon, fingerprint, task, same.failures if same else 0)
        return daemon

    def stop(self, key: Key) -> None:
        if running := self._running.pop(key, None):
            # It cancels again if the daemon, or a library in it, swallows the cancellation.
            stopping = asyncio.create_task(cancel(running.task))
            self._stopping[stopping] = key
            stopping.add_done_callback(self._stopping.pop)

    async def aclose(self) -> None:
        for key in self.objects():
            self.stop(key)
        if self._stopping:
            await asyncio.wait(self._stopping)

    async def _run(self, key: Key, daemon: Daemon) -> None:
        began = time.monotonic()
        try:
            await daemon.run()
        except Exception as error:
            running = self._running.get(key)
            if running is None or running.daemon is not daemon:
                return
            if not isinstance(error, KubebusError | NotHolder):
                log.exception("the daemon of %s raised", key)
            was_healthy = time.monotonic() - began > 2 * _MAX_RETRY_SECONDS
            running.error = explain(error)
            running.failures = 1 if was_healthy else running.failures + 1
            self.wake(key)
            await asyncio.sleep(retry_delay(running.failures, 0.2, _MAX_RETRY_SECONDS))
            asyncio.get_running_loop().call_soon(self.wake, key)
