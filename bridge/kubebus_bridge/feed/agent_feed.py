"""Keeps one agent's feed: streams with the agent's name as their cluster, filled from its signals.

The agent is not trusted, so what it can make the bridge store is bounded. The limits count
messages, because NATS reserves the storage for a limit in bytes.
"""

import asyncio
import contextlib
import logging
import re
import time
from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from kubebus.bus.errors import BusError, NotStored
from kubebus.bus.streams import StreamClient
from kubebus.cache.signals import SignalListener
from kubebus.cache.typed import ViewIncomplete
from kubebus.coordination.lease import NotHolder
from kubebus.host.process import Host
from kubebus.runtime.clock import now
from kubebus.runtime.tasks import alongside, wait_up_to
from kubebus_bridge.feed.liveness import RENEW_SECONDS, as_json, liveness_event
from kubebus_bridge.feed.publisher import HISTORY_SECONDS, FeedPublisher
from kubebus_schemas.core.objects import Api, Json, Key, timestamp
from kubebus_schemas.feed import DURABLE_TTL_SECONDS, SERVICES, ObjectStatus, truncate_status
from kubebus_schemas.wire.agent_feeds import (
    HUB_METADATA,
    STATE_KEY,
    AgentState,
    KindStatuses,
    summary_of,
)
from kubebus_schemas.wire.presence import BRIDGE
from kubebus_schemas.wire.subjects import Subjects

log = logging.getLogger(__name__)

SILENT_SECONDS = 20.0

_MAX_KINDS = 16
_MAX_EVENTS = 50_000
_HISTORY_EVENTS = 2000
_MAX_STATUS_BYTES = 4096
_NAME = re.compile(r"[a-z0-9][-a-z0-9.]{0,252}")
_BRIDGE = Key("", BRIDGE)
_UNKNOWN = {"status": "Unknown", "reason": "NotHeardYet", "message": "its agent is not heard yet"}


class Signals(NamedTuple):
    statuses: SignalListener[KindStatuses]
    states: SignalListener[AgentState]


class AgentFeed:
    def __init__(self, host: Host, name: str, signals: Signals, guard: Callable[[], None]) -> None:
        self.changed = asyncio.Event()
        self.is_ours = False
        """Whether its streams exist, and no other bridge writes to them."""
        self._host, self._name, self._signals, self._guard = host, name, signals, guard
        self._subjects = Subjects(name)
        self._liveness = self._publisher(SERVICES)
        self._publishers: dict[str, FeedPublisher] = {}
        self._published: dict[str, KindStatuses] = {}
        self._checked_at = self._renewed_at = float("-inf")
        self._problem = ""

    async def run(self) -> None:
        """Returns once the agent has been silent for so long that its feed was deleted."""
        backoff = self._host.bus.backoff(first=0.2, longest=RENEW_SECONDS)
        async with contextlib.AsyncExitStack() as self._running:
            await self._running.enter_async_context(alongside(self._liveness.run()))
            while True:
                self.changed.clear()
                try:
                    if await self._sync():
                        return
                except (BusError, NotHolder, ViewIncomplete) as error:
                    self._checked_at = float("-inf")
                    if backoff.failures == 8:
                        self._warn(str(error))
                    await backoff.wait()
                else:
                    backoff.reset()
                    await wait_up_to(self.changed, RENEW_SECONDS / 2)

    def _publisher(self, api: Api) -> FeedPublisher:
        def on_synced() -> None:
            self._published.pop(api.resource, None)
            self.changed.set()

        return FeedPublisher(self._host, api, self._guard, on_synced, self._name)

    def _warn(self, problem: str) -> None:
        if problem and problem != self._problem:
            log.warning("the feed of %s is not updated: %s", self._name, problem)
        self._problem = problem

    async def _sync(self) -> bool:
        """Returns whether it has deleted the feed."""
        is_heard = bool(self._signals.states.heard(self._name, STATE_KEY))
        if time.monotonic() - self._checked_at > RENEW_SECONDS or not self._liveness.has_synced:
            self._warn(conflict := await self._conflict())
            if not conflict and is_heard:
                await self._ensure_streams()
            self.is_ours = not conflict and await self._hub() is not None
            self._checked_at = time.monotonic()
        if not self.is_ours:
            return not is_heard
        if not self._liveness.has_synced:
            return False
        kinds = [each.value for each in self._signals.statuses.heard(self._name, None)]
        for kind in kinds:
            if self._published.get(kind.api.resource) is not kind and _is_valid(kind):
                await self._publish_kind(kind)
        for feed in self._publishers.values():
            await feed.sweep()
        await self._publish_liveness()
        return not is_heard and await self._delete_if_expired()

    async def _conflict(self) -> str:
        with contextlib.suppress(NotStored):
            await StreamClient(self._host.bus, self._subjects.presence).info()
            return "a cluster of that name has services of its own on this NATS"
        if await self._hub() not in (None, self._host.settings.cluster):
            return "another bridge keeps a feed of that name"
        return ""

    async def _hub(self) -> str | None:
        """The hub that the feed's stream names, or `None` if there is no such stream."""
        with contextlib.suppress(NotStored):
            info = await StreamClient(self._host.bus, self._subjects.status).info()
            return (info.config.metadata or {}).get(HUB_METADATA, "")
        return None

    async def _ensure_streams(self) -> None:
        bus, subjects = self._host.bus, self._subjects
        metadata = {HUB_METADATA: self._host.settings.cluster}
        self._guard()
        await StreamClient(bus, subjects.status).ensure(
            scale=True, max_messages=_MAX_EVENTS, metadata=metadata
        )
        await StreamClient(bus, subjects.history).ensure(
            scale=True,
            history_messages=_HISTORY_EVENTS,
            max_age_seconds=HISTORY_SECONDS,
            metadata=metadata,
        )
        await StreamClient(bus, subjects.cursors).ensure(
            scale=True, max_age_seconds=DURABLE_TTL_SECONDS, metadata=metadata
        )

    async def _publish_kind(self, kind: KindStatuses) -> None:
        api = kind.api
        if api.resource not in self._publishers and len(self._publishers) < _MAX_KINDS:
            self._publishers[api.resource] = self._publisher(api)
            await self._running.enter_async_context(alongside(self._publishers[api.resource].run()))
        if (feed := self._publishers.get(api.resource)) and feed.has_synced:
            objects = {each.key: _bounded(api, each) for each in kind.objects}
            for key in set(feed.published_keys()) - objects.keys():
                await feed.publish_deletion(key)
            for each in objects.values():
                await feed.publish(each)
            self._published[api.resource] = kind

    async def _publish_liveness(self) -> None:
        """It stands in for the event of the cluster's own bridge, which subscribers look for."""
        last = self._liveness.last(_BRIDGE)
        before = (last and last.condition("Alive")) or {}
        heard = self._alive()
        alive = heard or {k: v for k, v in before.items() if k in _UNKNOWN} or _UNKNOWN
        known = msgspec.convert(last.status.get("resources", []) if last else [], list[Api])
        apis = {
            each.resource: each for each in (*known, *(p.api for p in self._publishers.values()))
        }
        fields = {
            "hub": self._host.settings.cluster,
            "resources": as_json(apis.values())[:_MAX_KINDS],
        }
        is_news = not (
            last and alive.items() <= before.items() and fields.items() <= last.status.items()
        )
        is_due = (
            heard
            and heard["status"] == "True"
            and time.monotonic() - self._renewed_at >= RENEW_SECONDS
        )
        if is_news or is_due:
            event = liveness_event(BRIDGE, alive, fields, last)
            await self._liveness.publish(event, in_history=is_news)
            self._renewed_at = time.monotonic()

    def _alive(self) -> Json | None:
        """The condition Alive, or `None` until this bridge has heard the agent or timed out."""
        states = self._signals.states
        if states.silence(self._name, STATE_KEY) > SILENT_SECONDS:
            return {"status": "False", "reason": "AgentSilent", "message": "its agent is silent"}
        live = next((each.value for each in states.heard(self._name, STATE_KEY) if each.live), None)
        if live and live.problem:
            return {"status": "False", "reason": "AgentFailing", "message": live.problem[:200]}
        return {"status": "True", "reason": "Running"} if live else None

    async def _delete_if_expired(self) -> bool:
        """The feed stays for as long as a durable subscriber's position would."""
        last = self._liveness.last(_BRIDGE)
        limit = timestamp(now() - timedelta(seconds=DURABLE_TTL_SECONDS))
        if last is None or last.status.get("renewTime", limit) >= limit:
            return False
        self._guard()
        for stream in (self._subjects.cursors, self._subjects.history, self._subjects.status):
            with contextlib.suppress(NotStored):
                await StreamClient(self._host.bus, stream).delete()
        return True


def _is_valid(kind: KindStatuses) -> bool:
    api = kind.api
    names = [api.plural, api.group or "core", api.version, api.kind.lower(), *api.short_names]
    keys = (part for each in kind.objects for part in (*each.key, each.uid, each.resource_version))
    is_bounded = len(names) < 20 and all(len(each) <= 253 for each in keys)
    return api.group != SERVICES.group and is_bounded and all(map(_NAME.fullmatch, names))


def _bounded(api: Api, data: ObjectStatus) -> ObjectStatus:
    data = replace(data, api_version=api.api_version, kind=api.kind, labels={}, reporters=())
    return truncate_status(replace(data, status=summary_of(data.status)), _MAX_STATUS_BYTES)
