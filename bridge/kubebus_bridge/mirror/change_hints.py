"""Watches the metadata of every kind, and publishes hints of where something has changed.

A mirror of each kind would cost a stream, a full list and memory in every replica, although its
controllers only need a trigger. These watches never list. After any gap, a new epoch tells the
controllers that anything may have changed.
"""

import asyncio
import contextlib
import random
import secrets
from collections.abc import Callable
from typing import NoReturn

import msgspec

from kubebus.bus.errors import BusError
from kubebus.host.process import Host
from kubebus.kube.client import version_of
from kubebus.kube.discovery import discover
from kubebus.kube.errors import ApiError, Expired, KubeError, NotServed
from kubebus.kube.watch import WatchEvent, watch
from kubebus.runtime.retry import Backoff
from kubebus.runtime.tasks import alongside, cancel, wait_up_to
from kubebus_schemas.core.objects import Api
from kubebus_schemas.kinds import CustomResourceDefinition
from kubebus_schemas.wire.changes import UNWATCHED, ChangeHint, ChangeScope

_DISCOVERY_SECONDS = 30.0
_WATCH_SECONDS = (60, 120)
_MAX_SCOPES = 1000


async def publish_change_hints(host: Host, wanted: Callable[[], bool]) -> NoReturn:
    while True:
        if wanted():
            async with alongside(_HintPublisher(host).run()):
                while wanted():
                    await asyncio.sleep(1)
        await asyncio.sleep(0.2)


class _HintPublisher:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._scopes: set[ChangeScope] = set()
        self._gap = True
        self._wake = asyncio.Event()
        self._crds_changed = asyncio.Event()

    async def run(self) -> NoReturn:
        async with alongside(self._publish()), asyncio.TaskGroup() as group:
            watches: dict[Api, asyncio.Task[None]] = {}
            pause = 0.25
            while True:
                self._crds_changed.clear()
                try:
                    found = (await discover(self._host.kube.transport)).kinds
                except KubeError:
                    pause = 0.5
                else:
                    served = {api for api in found if api.resource not in UNWATCHED}
                    for api in served - watches.keys():
                        watches[api] = group.create_task(self._watch(api))
                    for api in watches.keys() - served:
                        await cancel(watches.pop(api))
                        self._mark_gap()
                # Discovery lags behind a change to a CRD, so poll it more often after one.
                changed = await wait_up_to(self._crds_changed, pause)
                pause = 0.25 if changed else min(pause * 2, _DISCOVERY_SECONDS)

    def _mark_gap(self) -> None:
        self._gap = True
        self._wake.set()

    async def _publish(self) -> NoReturn:
        """Publishes at least about once a second, so that a listener soon notices a lost hint."""
        epoch, sequence = "", 0
        while True:
            await wait_up_to(self._wake, 1)
            await asyncio.sleep(0.05)
            self._wake.clear()
            scopes, self._scopes = tuple(self._scopes), set()
            if self._gap or len(scopes) > _MAX_SCOPES:
                epoch, scopes, self._gap = secrets.token_hex(8), (), False
            sequence += 1
            with contextlib.suppress(BusError):
                body = msgspec.json.encode(ChangeHint(epoch, sequence, scopes))
                await self._host.bus.connection.publish(self._host.subjects.changes, body)

    async def _watch(self, api: Api) -> None:
        kube, health, topic = self._host.kube, self._host.health, f"changes of {api.resource}"
        version: int | None = None
        backoff, missed, interrupted = Backoff(0.1, 5.0), True, True
        hashes: dict[str, int] = {}
        try:
            while True:
                try:
                    if version is None or interrupted:
                        async with contextlib.aclosing(kube.pages(api, limit=1)) as pages:
                            _, current = await anext(pages)
                        if version is None or version > current:  # etcd was restored
                            version, missed = current, True
                            hashes.clear()
                        interrupted = False
                    seconds = random.randint(*_WATCH_SECONDS)
                    async for events in watch(kube, api, "", version, seconds, metadata_only=True):
                        if missed:  # only now, since a kind may allow lists but no watch
                            missed = False
                            self._mark_gap()
                            health.resolved(topic)
                        for event in events:
                            version = self._handle_event(api, event, hashes)
                            backoff.reset()
                except KubeError as error:
                    refused = isinstance(error, ApiError) and error.code < 500 and error.code != 429
                    expected = isinstance(error, Expired | NotServed)
                    # A gap reconciles everything, so after a mere outage the watch resumes.
                    version, interrupted = None if refused or expected else version, True
                    if refused and not expected and backoff.failures > 4:
                        health.problem(topic, f"the bridge cannot watch {api.resource}: {error}")
                await backoff.wait()
        finally:
            health.forget(topic)

    def _handle_event(self, api: Api, event: WatchEvent, hashes: dict[str, int]) -> int:
        """Records a hint, unless only the status changed. Returns the event's resourceVersion."""
        metadata, version = event.object["metadata"], version_of(event.object)
        metadata.pop("resourceVersion", None)
        if event.type == "BOOKMARK":
            return version
        if api.resource == CustomResourceDefinition.api.resource:
            self._crds_changed.set()
        before = hashes.pop(metadata.get("uid", ""), None)
        if event.type != "DELETED" and metadata.get("generation"):
            metadata.pop("managedFields", None)
            hashes[metadata["uid"]] = hash(msgspec.json.encode(metadata))
            if hashes[metadata["uid"]] == before:
                return version
        self._scopes.add(ChangeScope(api.resource, metadata.get("namespace", "")))
        self._wake.set()
        return version
