"""Publishes on the feed whether each service has a live replica."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import msgspec

from kubebus.bus.errors import BusError
from kubebus.coordination.lease import NotHolder
from kubebus.coordination.peers import Peers
from kubebus.host.process import Host
from kubebus.runtime.clock import now
from kubebus.runtime.tasks import alongside
from kubebus_bridge.feed.publisher import FeedPublisher
from kubebus_schemas.core.objects import Api, Json, Key, timestamp
from kubebus_schemas.feed import SERVICES, ObjectStatus
from kubebus_schemas.wire.presence import BRIDGE, ReplicaPhase

# Nothing can announce that the last bridge has crashed, so subscribers watch its `renewTime`.
RENEW_SECONDS = 10
_COVERED = ("resources", "clusters")


class LivenessPublisher:
    def __init__(
        self,
        host: Host,
        peers: Peers,
        guard: Callable[[], None],
        resources: Callable[[], list[Api]],
        clusters: Callable[[], list[str]],
    ) -> None:
        """`clusters` returns the names of the agents' feeds that this bridge keeps."""
        self._clusters = clusters
        self._resources = resources
        self._peers = peers
        self._wake = asyncio.Event()
        self._feed = FeedPublisher(host, SERVICES, guard, self._wake.set)
        self._renewed_at = float("-inf")
        self._leaving = ""

    async def run(self) -> NoReturn:
        async with alongside(self._feed.run()):
            while True:
                self._wake.clear()
                with contextlib.suppress(BusError, NotHolder):
                    await self._publish()
                await self._wake.wait()

    def wake(self) -> None:
        self._wake.set()

    async def publish_exit(self, replica: str) -> None:
        """Counts this replica as stopped from now on."""
        self._leaving = replica
        await self._publish()

    async def _publish(self) -> None:
        if not (self._peers.has_synced and self._feed.has_synced):
            return
        services = {peer.heartbeat.service for peer in self._peers.by_subject.values()}
        covered = {"resources": as_json(self._resources())}
        if clusters := self._clusters():
            covered["clusters"] = clusters
        for service in sorted(services | {key.name for key in self._feed.published_keys()}):
            heartbeats = self._peers.replicas(service)
            replicas = sum(
                heartbeat.state is ReplicaPhase.RUNNING and heartbeat.replica != self._leaving
                for heartbeat in heartbeats
            )
            last = self._feed.last(Key("", service))
            due = service == BRIDGE and (
                time.monotonic() - self._renewed_at >= RENEW_SECONDS
                or (last and any(last.status.get(k) != covered.get(k) for k in _COVERED))
            )
            if last is None or last.status.get("replicas") != replicas or due:
                reason = "Running" if replicas else "NoReplicas"
                fields = {"replicas": replicas} | (covered if service == BRIDGE else {})
                alive = {"status": str(replicas > 0), "reason": reason}
                await self._feed.publish(liveness_event(service, alive, fields, last))
                if service == BRIDGE:
                    self._renewed_at = time.monotonic()


def as_json(resources: Iterable[Api]) -> list[Any]:
    return msgspec.json.decode(msgspec.json.encode(list(resources)), type=list)


def liveness_event(
    service: str, alive: Json, fields: Json, last: ObjectStatus | None
) -> ObjectStatus:
    """`alive` has the status and the reason of the condition Alive."""
    moment = now()
    condition: Json = {"type": "Alive", **alive, "lastTransitionTime": timestamp(moment)}
    if last and (before := last.condition("Alive")) and alive.items() <= before.items():
        condition = before
    status = fields | {"conditions": [condition]}
    if service == BRIDGE:
        status["renewTime"] = timestamp(moment)
    return ObjectStatus(
        api_version=SERVICES.api_version,
        kind=SERVICES.kind,
        namespace="",
        name=service,
        uid=service,
        generation=0,
        resource_version=str(round(moment.timestamp() * 1000)),
        labels={},
        status=status,
        reporters=(),
    )
