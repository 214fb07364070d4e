"""One replica of the bridge. It runs a `Leader` while it is elected, and otherwise stands by."""

import asyncio
import contextlib
from collections.abc import Sequence

from kubebus.bus.errors import BusError
from kubebus.coordination.leader_election import LeaderElector
from kubebus.coordination.lease import NotHolder
from kubebus.host.process import Host, probe_api_server
from kubebus.runtime.tasks import alongside
from kubebus_bridge.feed.configured_resources import Options, parse_feeds
from kubebus_bridge.feed.liveness import BRIDGE
from kubebus_bridge.leader import Leader
from kubebus_schemas.core.objects import Object
from kubebus_schemas.kinds import Event
from kubebus_schemas.wire.permissions import (
    ANY_CLUSTER,
    Permissions,
    Right,
    inbox_prefix,
    policy_rules,
)
from kubebus_schemas.wire.presence import Activity
from kubebus_schemas.wire.subjects import Subjects


class _Replica:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._feeds = parse_feeds(host.settings.options_of(Options))
        self._elector = LeaderElector(host.bus, BRIDGE, self._activity, observe_all=True)
        self._lease = self._elector.lease
        self._leader: Leader | None = None
        host.health.readiness_checks.append(self._unsynced_views)

    async def run(self) -> None:
        async with alongside(probe_api_server(self._host)):
            await self._elector.run(self._host.health, self._host.stopping, self._lead)

    async def _lead(self) -> None:
        lease = self._lease
        self._leader = leader = Leader(self._host, lease.peers, lease.guard(0))
        try:
            async with alongside(leader.run()):
                await self._elector.until_leadership_ends()
                await self._announce_shutdown(leader)
        finally:
            self._leader = None

    async def _announce_shutdown(self, leader: Leader) -> None:
        """Publishes this replica's exit on the feed, since it may be the last bridge."""
        if self._host.stopping.is_set():
            with contextlib.suppress(BusError, NotHolder, TimeoutError):
                async with asyncio.timeout(0.3):
                    await leader.liveness.publish(leaving=self._lease.replica)

    def _activity(self) -> Activity:
        problems = tuple(self._host.health.unready())
        if self._leader is None:
            return Activity(problems=problems, feeds=self._feeds)
        queues = [writer.queue for writer in self._leader.status_writers.values()]
        return Activity(
            queued=sum(map(len, queues)),
            lag_seconds=round(max((queue.lag for queue in queues), default=0.0), 3),
            problems=problems,
            mirrors=self._leader.views(),
            feeds=self._feeds,
        )

    def _unsynced_views(self) -> list[str]:
        return [
            view.message or f"listing {view.resource}"
            for view in (self._leader.views() if self._leader else ())
            if view.state in ("syncing", "failed")
        ]


class Bridge:
    name = BRIDGE
    crds: Sequence[type[Object]] = ()
    options = Options

    def permissions(self) -> Permissions:
        """Each service's own permissions add what the bridge watches and writes for it."""
        subjects = Subjects(ANY_CLUSTER)
        written = (subjects.presence, subjects.mirrors, subjects.status, subjects.history)
        return Permissions(
            "service",
            rules=policy_rules([Right(Event, "get", "create")]),
            publish=(
                *("$JS.API.INFO", "$JS.API.STREAM.>", "$JS.API.CONSUMER.CREATE.*", "$JS.FC.>"),
                *(stream.subject(">") for stream in written),
                subjects.changes,
                subjects.report_requests("*"),
            ),
            subscribe=(f"{inbox_prefix(BRIDGE)}.>", subjects.confirmations.subject(">")),
        )

    async def serve(self, host: Host) -> None:
        await _Replica(host).run()


service = Bridge()
