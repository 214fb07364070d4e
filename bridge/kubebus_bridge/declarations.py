"""The views that services declare in their heartbeats, and those that `--feed` asks for.

Every replica of the bridge knows them all, whichever it mirrors. Times are in bus time.
"""

import logging

from kubebus.coordination.peers import Peers
from kubebus_bridge.feed.configured_resources import ConfiguredResources
from kubebus_bridge.mirror.validation import refusal
from kubebus_schemas.core.objects import Api
from kubebus_schemas.wire.presence import BRIDGE, ReplicaPhase, ViewHealth
from kubebus_schemas.wire.views import Path, View

log = logging.getLogger(__name__)

# The bridge's own heartbeat lists every view, and must fit in one message.
_MAX_VIEWS_OF_A_REPLICA = 200


class Declarations:
    def __init__(
        self, peers: Peers, configured: ConfiguredResources, expiry_seconds: float
    ) -> None:
        self.views: dict[str, View] = {}
        """The valid views that have not expired, by name."""
        self.refused: dict[str, ViewHealth] = {}
        """The invalid views that are declared now."""
        self._peers = peers
        self._configured = configured
        self._expiry_seconds = expiry_seconds
        self._declared_at: dict[str, float] = {}
        self._last_seen: dict[str, tuple[int, tuple[View, ...], dict[str, View]]] = {}
        """The sequence of each replica's last heartbeat, its views, and those views by name."""
        self._alive_at: dict[str, float] = {}
        """The time of each service's last heartbeat."""
        self._configured_only: set[str] = set()
        """The views that only `--feed` asks for."""

    def update(self) -> None:
        """Reads the heartbeats that have arrived since the last call."""
        for peer in self._peers.by_subject.values():
            if peer.heartbeat.state is not ReplicaPhase.GONE:
                service = peer.heartbeat.service
                self._alive_at[service] = max(peer.seen_at, self._alive_at.get(service, 0))
        for name, view in self._newly_declared().items():
            if name in self.views or self._accepts(name, view):
                self._declare(name, view)
                self._configured_only.discard(name)
        for name in list(self.refused):
            if not any(name in views for _, _, views in self._last_seen.values()):
                del self.refused[name]
        self._update_configured()
        for name in list(filter(self.has_expired, self.views)):
            del self.views[name]

    def _declare(self, name: str, view: View) -> None:
        self.views[name], self._declared_at[name] = view, self._peers.bus_time

    def _accepts(self, name: str, view: View) -> bool:
        if name not in self.refused and (refused := refusal(view)):
            self.refused[name] = refused
            log.warning("%s", refused.message)
        return name not in self.refused

    def _update_configured(self) -> None:
        """Adds what `--feed` names, unless a service declares a status view of the resource.

        The service's view wins, because it covers all namespaces and knows the secret fields.
        """
        if self._peers.has_synced:
            self._configured.include(self._peers.replicas(BRIDGE))
        declared = {
            view.api.resource
            for name, view in self.views.items()
            if view.projection == "status" and name not in self._configured_only
        }
        wanted = {n: v for n, v in self._configured.views.items() if v.api.resource not in declared}
        for name in self._configured_only - wanted.keys():
            self.views.pop(name, None)
        self._configured_only = (
            set(wanted) if self._peers.has_synced else self._configured_only & set(wanted)
        )
        for name in self._configured_only:
            self._declare(name, wanted[name])

    def _newly_declared(self) -> dict[str, View]:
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

    def undeclared_seconds(self, name: str) -> float:
        """For a view that was never seen declared, it counts from the first call."""
        return self._peers.bus_time - self._declared_at.setdefault(name, self._peers.bus_time)

    def has_expired(self, name: str) -> bool:
        return self.undeclared_seconds(name) > self._expiry_seconds

    def forget_except(self, stored: set[str]) -> None:
        """Forgets the views that are not declared, and have no stream any more."""
        for name in self._declared_at.keys() - stored - self.views.keys():
            del self._declared_at[name]

    def feed_resources(self) -> list[Api]:
        views = reversed([each for each in self.views.values() if each.projection == "status"])
        return [api for _, api in sorted({v.api.resource: v.api for v in views}.items())]

    def secret_paths(self, resource: str) -> tuple[Path, ...]:
        """Those of all the resource's views, since a status view has only those in the status."""
        views = (each for each in self.views.values() if each.api.resource == resource)
        return tuple(path for view in views for path in view.secret_paths)

    def has_controller(self, view: View) -> bool:
        """Whether a service declares the view, and not only `--feed`."""
        return view.name not in self._configured_only

    def is_running(self, service: str) -> bool:
        return any(each.state is ReplicaPhase.RUNNING for each in self._peers.replicas(service))

    def is_retired(self, service: str) -> bool:
        """Whether the service has had no replica for so long that its reports no longer count."""
        bus_time = self._peers.bus_time
        return bus_time - self._alive_at.setdefault(service, bus_time) > self._expiry_seconds

    def wants_change_hints(self) -> bool:
        return any(peer.heartbeat.watches_everything for peer in self._peers.by_subject.values())
