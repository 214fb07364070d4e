"""Collects what `kubebus ps` and `kubebus describe` show. It needs NATS, but no API server."""

import asyncio
import contextlib
from datetime import datetime

import msgspec

from kubebus.bus import chunking
from kubebus.bus.confirmations import confirm
from kubebus.bus.connection import Bus
from kubebus.bus.decoding import decode, reject
from kubebus.bus.errors import BusError, NotStored
from kubebus.bus.ordered_consumer import OrderedConsumer, read_all
from kubebus.bus.status_events import decode_event
from kubebus.bus.streams import StreamClient
from kubebus.coordination.lease import surplus_warning
from kubebus.coordination.peers import Peers
from kubebus.runtime.errors import KubebusError
from kubebus_schemas.core.objects import Api, Key, Struct
from kubebus_schemas.feed import ObjectStatus
from kubebus_schemas.wire.presence import (
    BRIDGE,
    Activity,
    ObjectQuery,
    Progress,
    ReplicaPhase,
    ViewHealth,
)
from kubebus_schemas.wire.reports import Report
from kubebus_schemas.wire.subjects import Subjects, key_tokens, resource_tokens
from kubebus_schemas.wire.views import shard_of

_LISTEN_SECONDS = 2.0


class ReplicaState(Struct):
    name: str
    state: str
    """`running`, `standby`, `leaving`, or `silent` if it sent no heartbeat while we listened."""
    shards: list[int]
    activity: Activity


class ServiceState(Struct):
    name: str
    replicas: list[ReplicaState]
    unheld_shards: list[int]
    warnings: list[str]
    resources: tuple[str, ...] = ()
    """The resources that its controllers reconcile."""

    @property
    def live(self) -> list[ReplicaState]:
        return [replica for replica in self.replicas if replica.state != "silent"]

    @property
    def ready(self) -> bool:
        """Whether every shard is held, and no replica has a problem."""
        holders = [replica for replica in self.live if replica.shards]
        has_problems = any(replica.activity.problems for replica in self.live)
        return bool(holders) and not (self.unheld_shards or has_problems)


class Overview(Struct):
    services: list[ServiceState]
    views: list[ViewHealth]
    resources: list[Api]
    """The resources that some service reconciles or reports on."""

    def service(self, name: str) -> ServiceState:
        found = (each for each in self.services if each.name == name)
        return next(found, ServiceState(name, [], [], []))


class ServicePart(Struct):
    """One service's report on an object, and the replica that holds the object's shard."""

    service: str
    replica: str | None
    report: Report | None
    progress: Progress | None


class Blocker(Struct):
    """Something that an object is waiting for."""

    subject: str
    blocker: str
    since: datetime | None
    reported_by: str


class Description(Struct):
    """One object's stored status, and what each service is doing about it."""

    stored: ObjectStatus
    shard: int
    services: list[ServicePart]
    waiting: list[Blocker]


async def overview(bus: Bus) -> Overview:
    """Waits briefly for a new heartbeat from every replica, since a stored one may be old."""
    client = StreamClient(bus, Subjects(bus.settings.cluster).presence)
    received = asyncio.Event()
    peers = Peers()

    def receive(subject: str, sequence: int, body: bytes) -> None:
        peers.put(subject, sequence, body)
        received.set()

    consumer = OrderedConsumer(client, [client.stream.subject(">")], receive)
    try:
        identity = await client.created()
    except NotStored:
        raise KubebusError(
            f"no service of cluster {bus.settings.cluster!r} has joined this NATS; "
            "start one with `kubebus run`, or check --cluster and --nats-url"
        ) from None
    async with consumer.running(identity):
        stored_through = (await consumer.caught_up()).last_sequence

        def silent() -> set[str]:
            old = [p.heartbeat for p in peers.by_subject.values() if p.sequence <= stored_through]
            return {each.replica for each in old if each.state is not ReplicaPhase.GONE}

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LISTEN_SECONDS):
                while silent():
                    received.clear()
                    await received.wait()
        return _summarise(peers, silent())


def _summarise(peers: Peers, silent: set[str]) -> Overview:
    tables = {table.service: table.owners for table, _ in peers.tables.values()}
    heartbeats = [peer.heartbeat for peer in peers.by_subject.values()]
    services = []
    for name in sorted({*tables, *(heartbeat.service for heartbeat in heartbeats)}):
        owners, replicas = tables.get(name, ()), []
        for heartbeat in sorted(peers.replicas(name), key=lambda heartbeat: heartbeat.replica):
            shards = [shard for shard, owner in enumerate(owners) if owner == heartbeat.replica]
            phase = (
                "leaving"
                if heartbeat.state is ReplicaPhase.LEAVING and (shards or not heartbeat.obstacle)
                else "running"
                if shards
                else "standby"
            )
            state = "silent" if heartbeat.replica in silent else phase
            replicas.append(ReplicaState(heartbeat.replica, state, shards, heartbeat.activity))
        live = {replica.name for replica in replicas if replica.state != "silent"}
        unheld = [shard for shard, owner in enumerate(owners) if owner not in live]
        surplus = len(live) > len(owners) > 1
        warnings = [surplus_warning(name, len(live), len(owners))] if surplus else []
        warnings += [
            f"{name} {replica.name}: {replica.activity.overload}"
            for replica in replicas
            if replica.activity.overload
        ]
        declared = (view for heartbeat in peers.replicas(name) for view in heartbeat.views)
        primary = {
            v.api.resource for v in declared if v.route.by == "name" and v.projection != "status"
        }
        services.append(ServiceState(name, replicas, unheld, warnings, tuple(sorted(primary))))
    live_heartbeats = [heartbeat for heartbeat in heartbeats if heartbeat.replica not in silent]
    views = [view for heartbeat in live_heartbeats for view in heartbeat.activity.mirrors]
    apis = {
        view.api for heartbeat in heartbeats for view in heartbeat.views if view.route.by == "name"
    }
    return Overview(
        services,
        sorted(views, key=lambda view: view.name),
        sorted(apis, key=lambda api: api.resource),
    )


async def describe(bus: Bus, seen: Overview, api: Api, key: Key) -> Description:
    subjects = Subjects(bus.settings.cluster)
    tokens = resource_tokens(api.group, api.plural), key_tokens(key)
    subject = subjects.status.subject(*tokens)
    latest = await StreamClient(bus, subjects.status).last(subject)
    event = decode_event(subject, latest.body) if latest else None
    if latest and not event:
        raise KubebusError(f"the feed's event for {key} is invalid; a running bridge replaces it")
    stored = event.data if event and not event.deleted else None
    client = StreamClient(bus, subjects.reports)
    reports = await _reports(client, tokens, stored.uid) if stored else {}
    writers = {writer for report in reports.values() for writer in report.writers}
    writers |= {each.service for each in stored.reporters} if stored else set()
    # A service whose first reconcile hangs or keeps starting over has not reported yet.
    writers |= {each.name for each in seen.services if each.live and api.resource in each.resources}
    parts = []
    for service in sorted({*reports, *writers}):
        holders = [r.name for r in seen.service(service).live if shard_of(key) in r.shards]
        progress = await _query_progress(bus, service, holders[0], api, key) if holders else None
        parts.append(
            ServicePart(service, next(iter(holders), None), reports.get(service), progress)
        )
    if stored is None:
        return _without_status(seen, api, key, parts)
    defers = any(each.defers for each in reports.values())
    refusals = (await confirm(bus, api, key)).refusals if defers else ()
    waiting = [*_blockers(seen, parts), *(Blocker("status", why, None, BRIDGE) for why in refusals)]
    return Description(stored, shard_of(key), parts, waiting)


def _without_status(seen: Overview, api: Api, key: Key, parts: list[ServicePart]) -> Description:
    """Describes an object that is not on the feed, such as a ConfigMap, as its replicas know it."""
    parts = [each for each in parts if not each.progress or each.progress.uid]
    known = next((each.progress for each in parts if each.progress), None)
    if known is None:
        raise KubebusError(
            f"the status feed has no {api.kind} {key}, and nor does any running service; "
            "check its name, -n and the controller's selector"
        )
    identity = api.api_version, api.kind, key.namespace, key.name, known.uid, known.generation
    stored = ObjectStatus(*identity, resource_version="", labels={}, status={}, reporters=())
    return Description(stored, shard_of(key), parts, _blockers(seen, parts))


async def _reports(client: StreamClient, tokens: tuple[str, str], uid: str) -> dict[str, Report]:
    bodies = await read_all(client, [client.stream.subject(*tokens, "*")])
    reports = [await chunking.read(client, subject, body) for subject, body in bodies.items()]
    return {report.service: report for report in reports if report and report.uid == uid}


async def _query_progress(
    bus: Bus, service: str, replica: str, api: Api, key: Key
) -> Progress | None:
    subject = Subjects(bus.settings.cluster).inspection(service, replica)
    try:
        answer = await bus.connection.request(
            subject, msgspec.json.encode(ObjectQuery(api.resource, key))
        )
    except BusError:
        return None
    progress = decode(subject, answer, Progress)
    if progress and progress.next_run and progress.next_run.tzinfo is None:
        reject(subject, "its time has no zone")
        return None
    return progress


def _blockers(seen: Overview, parts: list[ServicePart]) -> list[Blocker]:
    blockers = []
    for part in parts:
        if part.replica is None:
            blockers.append(Blocker("status", f"{part.service} is stopped", None, part.service))
        for replica in seen.service(part.service).replicas:
            if replica.name == part.replica and (overload := replica.activity.overload):
                blockers.append(Blocker("status", overload, None, part.service))
        if part.progress and part.progress.waiting and not part.report:
            blockers.append(Blocker("reconcile", part.progress.waiting, None, part.service))
        for wait in part.report.waits if part.report else ():
            stopped = wait.service and not seen.service(wait.service).live
            blocker = f"{wait.service} is stopped ({wait.blocker})" if stopped else wait.blocker
            blockers.append(Blocker(wait.subject, blocker, wait.since, part.service))
    return blockers
