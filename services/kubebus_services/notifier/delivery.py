"""The daemon of one subscription: it reads the feed into the outbox, and posts that to the sink.

An event is acknowledged on the feed only once its notification is delivered or in the checkpoint.
So each is sent at least once, whatever becomes of the replica or of the bus.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NoReturn

import aiohttp
import msgspec

import kubebus as kb
from kubebus_schemas.apis.notifications import StatusSubscription
from kubebus_services.notifier import formats, sender, tracker
from kubebus_services.notifier.allow_list import AllowList
from kubebus_services.notifier.checkpoint import Checkpoint
from kubebus_services.notifier.endpoint import Endpoint
from kubebus_services.notifier.outbox import Schedule
from kubebus_services.notifier.state import Notification, State, digest, object_of

log = logging.getLogger(__name__)

SINK_FAILING = "SinkFailing"

_MAX_OUTBOX = 500
_MAX_OUTBOX_BYTES = 2**19
_DELIVERY_WAIT_SECONDS = 1.0
_SAVE_SECONDS = 5.0
_STATUS_SECONDS = 10.0
_RESEND_SECONDS = 60.0
_CHECK_SECONDS = 30.0
_RECHECK_SECONDS = 2.0
_MISSES = 3
"""After a wipe, the feed lacks a resource until its service has declared it again."""


class Delivery:
    def __init__(
        self,
        daemon: kb.DaemonContext,
        subscription: StatusSubscription,
        endpoint: Endpoint,
        allowed: AllowList,
    ) -> None:
        self.started = asyncio.Event()
        self.last_delivery = subscription.status.last_delivery_time
        self.missing_resources = ""
        """Why the feed will have no events of some of the subscription's resources."""
        self._daemon, self._subscription = daemon, subscription
        self._endpoint, self._allowed = endpoint, allowed
        self._checkpoint = Checkpoint(daemon.kube, subscription)
        self._state = State("", _now())
        self._schedule = Schedule()
        self._apis: dict[str, kb.Api] = {}
        self._unconfirmed: set[str] = set()
        """Objects that may have been deleted while their events were lost."""
        self._is_saved = True
        self._status_changed = asyncio.Event()
        self._changed = asyncio.Event()
        self._saved_outbox = False
        """Whether the checkpoint has notifications, which a restart would send."""

    @property
    def failure(self) -> str:
        return self._schedule.failure

    @property
    def pending(self) -> int:
        return len(self._state.outbox) if self.failure else 0

    @property
    def _resends(self) -> bool:
        return self._subscription.spec.sink.format == "Alertmanager" and bool(self._state.failing)

    async def run(self) -> None:
        stored = await self._checkpoint.load()
        self._state = tracker.state_for(self._subscription, stored, _now())
        if self._state is not stored:
            await self._save()
        self._saved_outbox = bool(self._state.outbox)
        ready = self._subscription.status.condition("Ready")
        if ready and ready.reason == SINK_FAILING and (self._state.outbox or self._resends):
            self._schedule = Schedule(ready.message)
        async with (
            sender.new_session() as session,
            kb.alongside(
                self._send(session),
                self._keep_saved(),
                self._check_feed(),
                self._confirm_failing(),
                self._wake(),
            ),
        ):
            await self._read_feed()

    async def _read_feed(self) -> None:
        subscription, state = self._subscription, self._state
        name = digest(subscription.metadata.uid, state.scope, state.since)
        async with self._daemon.subscribe(
            subscription.spec.resources, durable=name, namespace=subscription.metadata.namespace
        ) as feed:
            async for item in feed:
                if isinstance(item, kb.Gap):
                    self._unconfirmed.update(state.digests, state.failing)
                    self._notify()
                    continue
                await self._until(self._has_room)
                self._unconfirmed.discard(object_of(item.event))
                queued = len(state.outbox)
                if tracker.observe(subscription.spec, state, item.event):
                    added = state.outbox[queued:]
                    self._skip_superseded()
                    self._note_change()
                    for each in added:
                        await self._secure(each)

    def _has_room(self) -> bool:
        outbox = self._state.outbox
        return len(outbox) < _MAX_OUTBOX and len(msgspec.json.encode(outbox)) < _MAX_OUTBOX_BYTES

    async def _secure(self, notification: Notification) -> None:
        """A plain change that is delivered at once needs no write of its own. A transition does."""
        outbox, object = self._state.outbox, object_of(notification.event)
        await self._until(
            lambda: notification not in outbox or self._schedule.holds_up(object),
            _DELIVERY_WAIT_SECONDS,
        )
        is_transition = tracker.watched_conditions(
            self._subscription.spec, notification.event.resource
        )
        is_alert = notification.problems or notification.resolved
        if is_transition or is_alert or notification in outbox:
            await self._save()

    async def _send(self, session: aiohttp.ClientSession) -> NoReturn:
        outbox, resend_at = self._state.outbox, 0.0
        while True:
            sent, due = self._schedule.next(outbox) if outbox else (None, math.inf)
            if self._resends and (ready_at := max(resend_at, self._schedule.sink_ready_at)) < due:
                sent, due = None, ready_at
            if due == math.inf:
                await self._changed.wait()
            elif (left := due - time.monotonic()) > 0:
                await kb.wait_up_to(self._changed, left)
            elif await self._post(session, sent) and not sent:
                resend_at = time.monotonic() + _RESEND_SECONDS

    async def _post(self, session: aiohttp.ClientSession, sent: Notification | None) -> bool:
        """Without a notification, it sends the alerts that are firing."""
        subscription, state, before = self._subscription, self._state, self.failure
        if sent:
            request = formats.request_for(subscription, sent, _now())
        else:
            unsent = {object_of(each.event) for each in state.outbox}
            firing = {name: each for name, each in state.failing.items() if name not in unsent}
            request = formats.firing_alerts(subscription, firing, _now())
        self._daemon.kube.guard()
        failure = await sender.post(session, self._endpoint, self._allowed, request)
        self._schedule.record(sent, failure, time.monotonic())
        self._skip_superseded()
        if sent and not failure:
            state.outbox[:] = [each for each in state.outbox if each is not sent]
            self.last_delivery = _now().replace(microsecond=0)
            self._note_change()
        if self.failure != before:
            self._daemon.wake()
            self._notify()
        return failure is None

    def _skip_superseded(self) -> None:
        outbox = self._state.outbox
        if skipped := len(outbox) - len(kept := self._schedule.without_superseded(outbox)):
            log.warning(
                "%s: skipped %d notifications, since %s",
                self._subscription.key,
                skipped,
                self.failure,
            )
            outbox[:] = kept
            self._note_change()

    def _note_change(self) -> None:
        self._is_saved = False
        self._status_changed.set()
        self._notify()

    def _notify(self) -> None:
        changed, self._changed = self._changed, asyncio.Event()
        changed.set()

    async def _until(self, holds: Callable[[], bool], seconds: float | None = None) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not holds():
                    await self._changed.wait()

    async def _save(self) -> None:
        self._is_saved, self._saved_outbox = True, bool(self._state.outbox)
        await self._checkpoint.save(self._state)

    async def _keep_saved(self) -> NoReturn:
        """It saves at once when a backlog is delivered, so that a restart does not repeat it."""
        while True:
            await self._until(lambda: not self._is_saved)
            await self._until(lambda: self._saved_outbox and not self._state.outbox, _SAVE_SECONDS)
            if not self._is_saved:
                await self._save()

    async def _wake(self) -> NoReturn:
        while True:
            await self._status_changed.wait()
            self._status_changed.clear()
            await asyncio.sleep(_DELIVERY_WAIT_SECONDS)
            self._daemon.wake()
            await asyncio.sleep(_STATUS_SECONDS)

    async def _check_feed(self) -> NoReturn:
        misses = 0
        while True:
            with contextlib.suppress(kb.KubebusError):
                if apis := await self._daemon.feed_resources():
                    self._apis = {each.resource: each for each in apis}
                    missing = _missing(self._subscription, self._apis)
                    misses = misses + 1 if missing else 0
                    if not 0 < misses < _MISSES:
                        self._report_missing(missing)
            is_settled = self.started.is_set() and not (0 < misses < _MISSES)
            await self._until(
                lambda: bool(self._unconfirmed) and self.started.is_set(),
                _CHECK_SECONDS if is_settled else 0,
            )
            await asyncio.sleep(_RECHECK_SECONDS)
            await self._forget_deleted()

    async def _confirm_failing(self) -> None:
        """The last daemon may have stopped just after a gap. The feed's backlog goes first."""
        failing = set(self._state.failing)
        await asyncio.sleep(_RESEND_SECONDS)
        self._unconfirmed |= failing & self._state.failing.keys()
        self._notify()

    def _report_missing(self, missing: str) -> None:
        if missing != self.missing_resources or not self.started.is_set():
            self.missing_resources = missing
            self.started.set()
            self._daemon.wake()

    async def _forget_deleted(self) -> None:
        """Only the API server can say that an object is gone: the feed may be half rebuilt."""
        state, namespace = self._state, self._subscription.metadata.namespace
        for object in sorted(self._unconfirmed):
            resource, _, name = object.partition("/")
            if not self._has_room():
                return
            if object not in self._unconfirmed:
                continue
            is_followed, is_gone = resource in self._subscription.spec.resources, True
            if is_followed:
                api = self._apis.get(resource)
                answer = api and await self._daemon.confirm(api, kb.Key(namespace, name))
                if not answer or answer.error:
                    return
                is_gone = answer.data is None
            if is_gone and object in self._unconfirmed:
                tracker.forget(state, object, namespace, _now(), deleted=is_followed)
                self._note_change()
            self._unconfirmed.discard(object)


def _missing(subscription: StatusSubscription, apis: dict[str, kb.Api]) -> str:
    for resource in subscription.spec.resources:
        if resource not in apis:
            choices = ", ".join(name for name, api in apis.items() if api.namespaced)
            return (
                f"spec.resources has {resource}, which is not on the status feed; choose from "
                f"{choices}, or have it added to the bridge's --feed"
            )
        if not apis[resource].namespaced:
            return (
                f"spec.resources has {resource}, which is cluster-scoped, and a subscription sees "
                "only its own namespace; remove it"
            )
    return ""


def _now() -> datetime:
    return datetime.now(UTC)
