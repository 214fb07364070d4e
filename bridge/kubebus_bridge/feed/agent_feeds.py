"""Starts a feed for each agent that publishes statuses, and passes `kubebus wait` on to it."""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import Callable
from typing import Any, NoReturn

import msgspec

from kubebus.bus.connection import REQUEST_SECONDS
from kubebus.bus.errors import BusError, NotStored
from kubebus.bus.streams import StreamClient, stream_names
from kubebus.cache.signals import Heard, SignalListener
from kubebus.host.process import Host
from kubebus_bridge.feed.agent_feed import AgentFeed, Signals
from kubebus_schemas.feed import Confirmation
from kubebus_schemas.wire import agent_feeds
from kubebus_schemas.wire.agent_feeds import HUB_METADATA, AgentState, Query
from kubebus_schemas.wire.channels import encode_chunks
from kubebus_schemas.wire.presence import ObjectQuery
from kubebus_schemas.wire.subjects import (
    Subjects,
    is_cluster_name,
    key_tokens,
    resource_tokens,
)

log = logging.getLogger(__name__)

_RESTART_SECONDS = 30


class AgentFeeds:
    def __init__(self, host: Host, guard: Callable[[], None], clock: Callable[[], float]) -> None:
        self._host, self._guard = host, guard
        self._signals = Signals(
            SignalListener(host.bus, agent_feeds.STATUSES, clock),
            SignalListener(host.bus, agent_feeds.STATE, clock),
        )
        self._feeds: dict[str, AgentFeed] = {}
        self._waiting: dict[tuple[str, str], asyncio.Future[Confirmation]] = {}
        """By the agent's name and the query's ID."""

    def names(self) -> list[str]:
        return sorted(filter(self.has, self._feeds))

    def has(self, name: str) -> bool:
        return name in self._feeds and self._feeds[name].is_ours

    async def run(self) -> NoReturn:
        self._signals.statuses.on_change.append(self._note_signal)
        self._signals.states.on_change += [self._note_signal, self._note_answers]
        async with asyncio.TaskGroup() as self._tasks:
            self._tasks.create_task(self._resume_stored_feeds())
            self._tasks.create_task(self._signals.states.run())
            await self._signals.statuses.run()

    def _note_signal(self, before: Heard[Any] | None, after: Heard[Any] | None) -> None:
        if after:
            self._start(after.sender)

    def _start(self, name: str) -> None:
        if name not in self._feeds and is_cluster_name(name):
            self._feeds[name] = AgentFeed(self._host, name, self._signals, self._guard)
            self._tasks.create_task(self._run_feed(name))
        if feed := self._feeds.get(name):
            feed.changed.set()

    async def _run_feed(self, name: str) -> None:
        try:
            await self._feeds[name].run()
        except Exception:  # the agent's next signal starts it again
            log.exception("the feed of %s has failed", name)
            await asyncio.sleep(_RESTART_SECONDS)
        finally:
            del self._feeds[name]

    async def _resume_stored_feeds(self) -> None:
        """An agent that is gone sends no signal, and its feed still has to say so."""
        bus, backoff = self._host.bus, self._host.bus.backoff(first=0.5, longest=10)
        while True:
            with contextlib.suppress(BusError):
                for stream in await stream_names(bus, "kubebus.status.*.>"):
                    await self._resume(stream)
                return
            await backoff.wait()

    async def _resume(self, stream: str) -> None:
        name = Subjects.cluster_of(stream)
        with contextlib.suppress(NotStored):
            info = await StreamClient(self._host.bus, Subjects(name).status).info()
            if (info.config.metadata or {}).get(HUB_METADATA) == self._host.settings.cluster:
                self._start(name)

    def _note_answers(self, _: object, state: Heard[AgentState] | None) -> None:
        for id, answer in state.value.answers.items() if state else ():
            if state and (waiter := self._waiting.pop((state.sender, id), None)):
                waiter.set_result(answer)

    async def answer(self, subject: str, query: ObjectQuery) -> Confirmation:
        plural, _, group = query.resource.partition(".")
        tokens = resource_tokens(group, plural), key_tokens(query.key)
        # NATS grants rights by subject, so that alone may decide which object is meant.
        if subject != self._host.subjects.confirmations.subject(*tokens):
            return Confirmation("the question is not about its subject")
        if not self.has(query.cluster):
            return Confirmation("the bridge keeps no feed for that cluster")
        return await self._ask_agent(query)

    async def _ask_agent(self, query: ObjectQuery) -> Confirmation:
        order, connection = (
            Query(secrets.token_hex(8), query.resource, query.key),
            self._host.bus.connection,
        )
        subject = self._host.subjects.orders(query.cluster, agent_feeds.QUERY.name)
        waiter = self._waiting[query.cluster, order.id] = asyncio.get_running_loop().create_future()
        try:
            for part in encode_chunks(
                order.key, msgspec.json.encode(order), connection.max_body_bytes
            ):
                await connection.publish(subject, part)
            await asyncio.wait([waiter], timeout=REQUEST_SECONDS - 0.5)
        finally:
            self._waiting.pop((query.cluster, order.id), None)
        silent = Confirmation(f"the agent of {query.cluster} does not answer")
        return waiter.result() if waiter.done() else silent
