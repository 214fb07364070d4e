"""The work of the elected bridge.

It keeps a mirror of each view that a service declares in its heartbeats, and a status writer for
each view with the `status` projection. It removes both once no service declares the view.
"""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from kubebus.bus.errors import BusError
from kubebus.bus.streams import StreamClient, stream_names
from kubebus.coordination.lease import NotHolder
from kubebus.coordination.peers import Peers
from kubebus.host.events import Recorder
from kubebus.host.process import Host
from kubebus.runtime.clock import tick
from kubebus.runtime.tasks import cancel
from kubebus_bridge.feed.configured_resources import ConfiguredResources
from kubebus_bridge.feed.liveness import BRIDGE, LivenessPublisher
from kubebus_bridge.feed.publisher import ensure_feed_streams
from kubebus_bridge.mirror.change_hints import publish_change_hints
from kubebus_bridge.mirror.lifecycle import Mirror
from kubebus_bridge.mirror.validation import refusal
from kubebus_bridge.mirror.watcher import ResourceWatcher
from kubebus_bridge.mirror.writer import STATUS_OF
from kubebus_bridge.status.confirmations import answer_confirmations
from kubebus_bridge.status.writer import StatusWriter
from kubebus_schemas.core.objects import Api
from kubebus_schemas.wire.channels import SIGNAL_TTL_SECONDS
from kubebus_schemas.wire.presence import ReplicaPhase, ViewHealth
from kubebus_schemas.wire.subjects import resource_tokens
from kubebus_schemas.wire.views import Path, View

log = logging.getLogger(__name__)

# The bridge's own heartbeat lists every view, and must fit in one message.
_MAX_VIEWS_OF_A_REPLICA = 200
_MAX_REFUSALS = 20


class Leader:
    def __init__(self, host: Host, peers: Peers, guard: Callable[[], None]) -> None:
        self.liveness = LivenessPublisher(host, peers, guard, self._feed_resources)
        self.status_writers: dict[str, StatusWriter] = {}
        """By resource: two releases may declare a kind, but one writer serves both."""
        self._host = host
        self._peers = peers
        self._guard = guard
        self._recorder = Recorder(host.kube, BRIDGE)
        self._mirrors: dict[str, Mirror] = {}
        self._refused: dict[str, ViewHealth] = {}
        """The invalid views that are declared now."""
        self._watchers: dict[tuple[str, ...], ResourceWatcher] = {}
        self._tasks: dict[object, asyncio.Task[None]] = {}
        self._declared_at: dict[str, float] = {}
        """The bus time at which each view was last declared."""
        self._last_seen: dict[str, tuple[int, tuple[View, ...], dict[str, View]]] = {}
        """The sequence of each replica's last heartbeat, its views, and those views by name."""
        self._alive_at: dict[str, float] = {}
        """The bus time of each service's last heartbeat."""
        self._configured = ConfiguredResources(host)
        self._configured_only: set[str] = set()
        """The views that only `--feed` asks for."""

    def views(self) -> tuple[ViewHealth, ...]:
        refused = list(self._refused.values())[:_MAX_REFUSALS]
        return (*(mirror.health() for mirror in self._mirrors.values()), *refused)

    def _feed_resources(self) -> list[Api]:
        return [writer.view.api for _, writer in sorted(self.status_writers.items())]

    async def run(self) -> NoReturn:
        changed = asyncio.Event()
        self._peers.on_change.append(changed.set)
        try:
            async with asyncio.TaskGroup() as self._group:
                self._group.create_task(self.liveness.run())
                self._group.create_task(self._recorder.run())
                self._group.create_task(self._maintain_streams())
                self._group.create_task(self._configured.run())
                self._group.create_task(answer_confirmations(self._host, self.status_writers))
                self._group.create_task(publish_change_hints(self._host, self._change_hints_wanted))
                while True:
                    changed.clear()
                    await self._sync_views()
                    self.liveness.wake()
                    await changed.wait()
        finally:
            self._peers.on_change.remove(changed.set)
            for mirror in self._mirrors.values():
                mirror.close()
            self._host.health.forget("streams")

    async def _sync_views(self) -> None:
        bus_time = self._peers.bus_time
        for peer in self._peers.by_subject.values():
            if peer.heartbeat.state is not ReplicaPhase.GONE:
                service = peer.heartbeat.service
                self._alive_at[service] = max(peer.seen_at, self._alive_at.get(service, 0))
        for name, view in self._newly_declared().items():
            if name in self._mirrors or self._accepts(name, view):
                self._declared_at[name] = bus_time
                self._configured_only.discard(name)
                if name not in self._mirrors:
                    self._add(view)
        for name in list(self._refused):
            if not any(name in views for _, _, views in self._last_seen.values()):
                del self._refused[name]
        await self._sync_configured_views(bus_time)
        for name in [n for n in self._mirrors if self._expired(n) or self._failed_and_unused(n)]:
            await self._remove(name)
        for mirror in self._mirrors.values():
            view = mirror.view
            if view.projection == "status" and view.api.resource not in self.status_writers:
                secret = partial(self._secret_paths, view.api.resource)
                writer = StatusWriter(
                    self._host, view, self._guard, self._recorder, self._retired, secret
                )
                self.status_writers[view.api.resource] = writer
                self._tasks[view.name] = self._group.create_task(writer.run())

    def _accepts(self, name: str, view: View) -> bool:
        if name not in self._refused and (refused := refusal(view)):
            self._refused[name] = refused
            log.warning("%s", refused.message)
        return name not in self._refused

    async def _sync_configured_views(self, bus_time: float) -> None:
        """Mirrors what `--feed` names, unless a service declares a status view of the resource.

        The service's view wins, because it covers all namespaces and knows the secret fields.
        """
        if self._peers.has_synced:
            self._configured.include(self._peers.replicas(BRIDGE))
        declared = {
            mirror.view.api.resource
            for name, mirror in self._mirrors.items()
            if mirror.view.projection == "status" and name not in self._configured_only
        }
        wanted = {n: v for n, v in self._configured.views.items() if v.api.resource not in declared}
        for name in self._configured_only - wanted.keys():
            await self._remove(name)
        self._configured_only = (
            set(wanted) if self._peers.has_synced else self._configured_only & set(wanted)
        )
        for name in self._configured_only:
            self._declared_at[name] = bus_time
            if name not in self._mirrors:
                self._add(wanted[name])

    def _change_hints_wanted(self) -> bool:
        return any(peer.heartbeat.watches_everything for peer in self._peers.by_subject.values())

    def _newly_declared(self) -> dict[str, View]:
        """Returns the views in the heartbeats that have arrived since the last call."""
        before, self._last_seen, declared = self._last_seen, {}, dict[str, View]()
        for subject, peer in self._peers.by_subject.items():
            sequence, given, views = before.get(subject, (0, (), {}))
            if given != peer.heartbeat.views:  # computing names is costly
                given = peer.heartbeat.views
                views = {view.name: view for view in given[:_MAX_VIEWS_OF_A_REPLICA]}
                if len(given) > _MAX_VIEWS_OF_A_REPLICA:
                    log.warning(
                        "%s declares %d views, of which only %d are mirrored; split the service",
                        *(subject, len(given), _MAX_VIEWS_OF_A_REPLICA),
                    )
            self._last_seen[subject] = peer.sequence, given, views
            if sequence != peer.sequence:
                declared |= views
        return declared

    def _expired(self, name: str) -> bool:
        bus_time = self._peers.bus_time
        undeclared_for = bus_time - self._declared_at.setdefault(name, bus_time)
        return undeclared_for > self._host.settings.view_expiry_seconds

    def _failed_and_unused(self, name: str) -> bool:
        """Such a view is removed early, since disabling a service revokes the right to watch it."""
        undeclared_for = self._peers.bus_time - self._declared_at[name]
        unused = undeclared_for > self._host.settings.lease_seconds
        return unused and self._mirrors[name].health().state == "failed"

    def _secret_paths(self, resource: str) -> tuple[Path, ...]:
        """Those of all the resource's views, since a status view has only those in the status."""
        views = (each.view for each in self._mirrors.values() if each.view.api.resource == resource)
        return tuple(path for view in views for path in view.secret_paths)

    def _retired(self, service: str) -> bool:
        """Whether the service has had no replica for so long that its reports no longer count."""
        bus_time = self._peers.bus_time
        absent_for = bus_time - self._alive_at.setdefault(service, bus_time)
        return absent_for > self._host.settings.view_expiry_seconds

    def _add(self, view: View) -> None:
        key = _watch_key(view)
        if key not in self._watchers:
            self._watchers[key] = watcher = ResourceWatcher(
                self._host, view.api, str(view.selector)
            )
            self._tasks[key] = self._group.create_task(watcher.run())
        mirror = Mirror(self._host, view, self._guard, self._mirrors.values())
        self._mirrors[mirror.name] = mirror
        self._watchers[key].add(mirror)

    async def _remove(self, name: str) -> None:
        mirror = self._mirrors.pop(name)
        mirror.close()
        view, key = mirror.view, _watch_key(mirror.view)
        del self._watchers[key].mirrors[name]
        if not self._watchers[key].mirrors:
            del self._watchers[key]
            await cancel(self._tasks.pop(key))
        if name in self._tasks:
            del self.status_writers[view.api.resource]
            await cancel(self._tasks.pop(name))

    async def _maintain_streams(self) -> NoReturn:
        host = self._host
        backoff = host.bus.backoff()
        while True:
            try:
                await ensure_feed_streams(host)
                for stream in (host.subjects.reports, host.subjects.presence):
                    await StreamClient(host.bus, stream).ensure(scale=True)
                await StreamClient(host.bus, host.subjects.signals).ensure(
                    scale=True, max_age_seconds=SIGNAL_TTL_SECONDS
                )
                await self._delete_undeclared()
            except (BusError, NotHolder) as error:
                if backoff.failures >= 5:
                    host.health.problem("streams", str(error))
                await backoff.wait()
            else:
                backoff.reset()
                host.health.resolved("streams")
                await tick(2)

    async def _delete_undeclared(self) -> None:
        """Deletes the streams of expired views, including those that an earlier bridge left."""
        subjects, bus = self._host.subjects, self._host.bus
        streams = await stream_names(bus, subjects.mirrors.subject(">"))
        names = {stream.removeprefix(f"{subjects.mirrors.name}_") for stream in streams}
        for name in names:
            if name not in self._mirrors and self._expired(name):
                self._guard()
                await self._purge_status(name)
                await StreamClient(bus, subjects.mirror(name)).delete()
                log.info("removed view %s, which no service declares any more", name)
        for name in self._declared_at.keys() - names - self._mirrors.keys():
            del self._declared_at[name]

    async def _purge_status(self, name: str) -> None:
        """Purges a removed status view's feed events and reports, which would go stale."""
        subjects, bus = self._host.subjects, self._host.bus
        info = await StreamClient(bus, subjects.mirror(name)).info()
        group, _, plural = (info.config.metadata or {}).get(STATUS_OF, "").rpartition("/")
        if plural and f"{plural}.{group}".rstrip(".") not in self.status_writers:
            for stream in (subjects.status, subjects.reports):
                below = stream.subject(resource_tokens(group, plural), ">")
                await StreamClient(bus, stream).purge(below)


def _watch_key(view: View) -> tuple[str, ...]:
    return view.api.api_version, view.api.plural, str(view.selector)
