"""A service's lifespan: the code that runs around all of its reconciles."""

import asyncio
import contextlib
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import TypeAlias, TypeVar

from kubebus.controller.replica import Replica
from kubebus.host.process import Host
from kubebus.runtime.blocking import LoopCaller
from kubebus.runtime.declarations import InvalidDeclaration
from kubebus.runtime.errors import KubebusError
from kubebus_schemas.core.objects import Key, Object, Struct

S = TypeVar("S", bound=Struct)
R = TypeVar("R")

Lifespan: TypeAlias = Callable[
    ["ServiceContext"],
    AsyncIterator[object]
    | Iterator[object]
    | AbstractAsyncContextManager[object]
    | AbstractContextManager[object],
]


class ServiceContext:
    """Passed to a service's `lifespan`. It is valid until that ends."""

    def __init__(self, host: Host, replica: Replica, caller: LoopCaller) -> None:
        self.kube = host.kube
        """Plain requests. Every replica runs the lifespan, so no lease guards these."""
        self._host = host
        self._replica = replica
        self._caller = caller

    def options(self, type: type[S]) -> S:
        """The values of the service's own options."""
        return self._host.settings.options_of(type)

    async def wake(self, kind: type[Object], key: Key) -> None:
        """Has an object reconciled, and returns once the replica that holds it has queued it.

        Replicas start to work when the lifespan yields, so call it from a background task.
        """
        await self._replica.wake(kind.api, key)

    def run(self, awaitable: Awaitable[R]) -> R:
        """For a thread: waits for async code, as in `service.run(service.wake(Site, key))`."""
        return self._caller.call(awaitable)


def check_lifespan(lifespan: Lifespan) -> None:
    if inspect.iscoroutinefunction(lifespan):
        raise InvalidDeclaration("the `lifespan` never yields; yield where the service is to run")
    try:
        inspect.signature(lifespan).bind("service")
    except TypeError:
        raise InvalidDeclaration(
            "the `lifespan` cannot be called; write it as `async def lifespan(service)`"
        ) from None


@contextlib.asynccontextmanager
async def opened(lifespan: Lifespan, host: Host, replica: Replica) -> AsyncIterator[None]:
    """Shares what the lifespan yields, for the length of the block."""
    caller = LoopCaller(lambda: KubebusError("the service has stopped"))
    async with contextlib.aclosing(caller):
        given = lifespan(ServiceContext(host, replica, caller))
        async with _as_manager(given) as shared:
            host.shared.set(shared)
            yield


def _as_manager(given: object) -> AbstractAsyncContextManager[object]:
    match given:
        case AbstractAsyncContextManager():
            return given
        case AsyncIterator():
            return contextlib.asynccontextmanager(lambda: given)()
        case AbstractContextManager():
            return _in_threads(given)
        case Iterator():
            return _in_threads(contextlib.contextmanager(lambda: given)())
    raise KubebusError("the `lifespan` never yields; yield where the service is to run")


@contextlib.asynccontextmanager
async def _in_threads(manager: AbstractContextManager[object]) -> AsyncIterator[object]:
    shared = await asyncio.to_thread(manager.__enter__)
    try:
        yield shared
    finally:
        await asyncio.to_thread(manager.__exit__, None, None, None)
