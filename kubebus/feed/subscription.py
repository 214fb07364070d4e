"""`kubebus.subscribe`, the typed subscriber for tools that read the status feed."""

import asyncio
import concurrent.futures
import contextlib
import itertools
import re
from collections import OrderedDict
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Generic, NoReturn, Protocol, TypeAlias, TypeVar, overload

import msgspec

from kubebus.bus.connection import Bus, kept_connected
from kubebus.feed.durable import DurableSubscriber
from kubebus.feed.history import Gap as Gap
from kubebus.feed.history import History
from kubebus.feed.latest import Subscriber
from kubebus.feed.replay import Replay
from kubebus.feed.resources import warn_unless_on_the_feed
from kubebus.runtime.errors import KubebusError
from kubebus.runtime.settings import Settings
from kubebus.runtime.tasks import alongside
from kubebus.runtime.threads import run_in_thread
from kubebus_schemas.core.objects import Api, Json, Key
from kubebus_schemas.feed import StatusEvent
from kubebus_schemas.wire.subjects import resource_tokens, token

S_co = TypeVar("S_co", covariant=True)
S = TypeVar("S")
NextItem: TypeAlias = Callable[[], Awaitable[StatusEvent | Gap]]

_BACKLOG_BEFORE_COALESCING = 1000


class _Kind(Protocol[S_co]):
    api: ClassVar[Api]

    @property
    def status(self) -> S_co: ...


@dataclass(frozen=True)
class Update(Generic[S_co]):
    """One object's stored status, or its deletion."""

    event: StatusEvent
    _type: Any

    @property
    def key(self) -> Key:
        return self.event.data.key

    @property
    def deleted(self) -> bool:
        return self.event.deleted

    @property
    def status(self) -> S_co:
        """Raises `msgspec.ValidationError` if what is stored does not fit the kind's type."""
        typed: S_co = msgspec.convert(self.event.data.status, self._type)
        return typed


@overload
def subscribe(
    kind: type[_Kind[S]],
    *,
    namespace: str | None = None,
    durable: str | None = None,
    since: datetime | None = None,
    settings: Settings | None = None,
) -> contextlib.AbstractAsyncContextManager[AsyncIterator[Update[S] | Gap]]: ...


@overload
def subscribe(
    kind: str | None = None,
    *,
    namespace: str | None = None,
    durable: str | None = None,
    since: datetime | None = None,
    settings: Settings | None = None,
) -> contextlib.AbstractAsyncContextManager[AsyncIterator[Update[Json] | Gap]]: ...


def subscribe(
    kind: type[_Kind[Any]] | str | None = None,
    *,
    namespace: str | None = None,
    durable: str | None = None,
    since: datetime | None = None,
    settings: Settings | None = None,
) -> contextlib.AbstractAsyncContextManager[AsyncIterator[Update[Any] | Gap]]:
    """Follows the status feed: each object's current status, then every change.

    `kind` is a type, a full resource name such as `deployments.apps`, or `None` for all resources.
    `settings` default to those of the environment.

    With a `durable` name, the subscriber resumes where that name stopped, and processes that use
    the same name share the objects. An item is redelivered unless the next one was asked for.

    With `since`, it yields the changes from that time on, in place of the current statuses. For a
    durable name, that applies only to its first run.
    """
    if durable is not None:
        check_durable_name(durable)
    if since is not None and since.tzinfo is None:
        raise KubebusError("`since` needs a time with a zone; start from `datetime.now(UTC)`")
    status: Any = Json
    if kind is not None and not isinstance(kind, str):
        status = next(f.type for f in msgspec.structs.fields(kind) if f.name == "status")  # type: ignore[arg-type]
        kind = kind.api.resource
    return _subscribed(
        kind, namespace, status, durable, since, settings or Settings.for_subscriber()
    )


def check_durable_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][-A-Za-z0-9_]{0,62}", name):
        raise KubebusError(f"{name!r} cannot name a subscriber; use letters, digits, '-' and '_'")


def filter_for(resource: str | None, namespace: str | None) -> str:
    if resource is None and namespace is None:
        return ">"
    plural, _, group = (resource or "").partition(".")
    kinds = resource_tokens(group, plural) if resource else "*.*"
    return f"{kinds}.{'*' if namespace is None else token(namespace)}.*"


@contextlib.asynccontextmanager
async def _subscribed(
    resource: str | None,
    namespace: str | None,
    status: Any,
    durable: str | None,
    since: datetime | None,
    settings: Settings,
) -> AsyncIterator[AsyncIterator[Update[Any] | Gap]]:
    subject_filter = filter_for(resource, namespace)

    @contextlib.asynccontextmanager
    async def connect() -> AsyncIterator[History]:
        async with kept_connected(settings, "kubebus-subscriber") as bus:
            warning = [warn_unless_on_the_feed(bus, resource)] if resource else []
            async with alongside(*warning):
                yield History(bus, [subject_filter])

    async with contextlib.AsyncExitStack() as stack:
        next_item: NextItem
        if durable:
            next_item = await stack.enter_async_context(_in_thread(connect, durable, since))
        else:
            history = await stack.enter_async_context(connect())
            source = Replay(history, since) if since else _Backlog(history.bus, subject_filter)
            await stack.enter_async_context(alongside(source.run()))
            next_item = source.next
        yield await stack.enter_async_context(contextlib.aclosing(updates(next_item, status)))


async def updates(
    next_item: NextItem, status: Any = Json
) -> AsyncGenerator[Update[Any] | Gap, None]:
    while True:
        item = await next_item()
        yield item if isinstance(item, Gap) else Update(item, status)


@contextlib.asynccontextmanager
async def _in_thread(
    connect: Callable[[], contextlib.AbstractAsyncContextManager[History]],
    name: str,
    since: datetime | None,
) -> AsyncIterator[NextItem]:
    """Runs a durable subscriber in a thread, so that a handler that blocks keeps its lease."""
    started = concurrent.futures.Future[tuple[asyncio.AbstractEventLoop, DurableSubscriber]]()

    async def serve() -> None:
        async with connect() as history:
            subscriber = DurableSubscriber(history, name, since)
            async with subscriber.running():
                if started.set_running_or_notify_cancel():
                    started.set_result((asyncio.get_running_loop(), subscriber))
                await asyncio.Future()

    async with alongside(run_in_thread(f"kubebus-{name}", serve)):
        loop, subscriber = await asyncio.wrap_future(started)

        async def next_item() -> StatusEvent | Gap:
            if event := subscriber.poll():
                await asyncio.sleep(0)  # a long backlog must not starve the program's other tasks
                return event
            return await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(subscriber.next(), loop)
            )

        try:
            yield next_item
        except BaseException as error:
            subscriber.record_failure(error)
            raise


class _Backlog:
    """Buffers events for a slow reader. Past a limit, it keeps only each object's last event."""

    def __init__(self, bus: Bus, subject_filter: str) -> None:
        self._subscriber = Subscriber(bus, self._add, subject_filter)
        self._subscriber.on_resumed.append(lambda: self._add(Gap("the feed was interrupted")))
        self._queue: OrderedDict[object, StatusEvent | Gap] = OrderedDict()
        self._numbers = itertools.count()
        self._arrived = asyncio.Event()

    def _add(self, item: StatusEvent | Gap) -> None:
        slot: object = next(self._numbers)
        if len(self._queue) >= _BACKLOG_BEFORE_COALESCING:
            slot = item if isinstance(item, Gap) else (item.source, item.subject)
            if self._queue.pop(slot, None):
                self._queue.setdefault("behind", Gap("this subscriber fell behind"))
        self._queue[slot] = item
        self._arrived.set()

    async def run(self) -> NoReturn:
        await self._subscriber.run()

    async def next(self) -> StatusEvent | Gap:
        while not self._queue:
            self._arrived.clear()
            await self._arrived.wait()
        return self._queue.popitem(last=False)[1]
