"""One replica of a service: its lease, its caches and a worker for each controller."""

import contextlib
import logging
from collections.abc import Sequence
from typing import Any, NoReturn

import msgspec

from kubebus.bus.connection import Message
from kubebus.bus.decoding import decode
from kubebus.bus.errors import BusError
from kubebus.bus.requests import serve_subject
from kubebus.bus.streams import StreamClient
from kubebus.cache.changes import ChangeListener
from kubebus.cache.informer import Informer
from kubebus.cache.signals import SignalListener
from kubebus.cache.typed import Cache
from kubebus.controller.confirmer import answer_input_checks
from kubebus.controller.daemons import Daemons
from kubebus.controller.declaration import Controller
from kubebus.controller.reconciliation import Reconciliation
from kubebus.controller.reporter import Reporter
from kubebus.controller.sources import Sources
from kubebus.controller.wakes import Wakes
from kubebus.controller.worker import Worker
from kubebus.coordination.heartbeat import Requirements
from kubebus.coordination.lease import Lease
from kubebus.host.events import Recorder
from kubebus.host.process import Host
from kubebus.kube.errors import not_served
from kubebus.runtime.clock import tick
from kubebus.runtime.errors import KubebusError
from kubebus.runtime.tasks import alongside
from kubebus.telemetry import metrics
from kubebus_schemas.core.objects import Api, Key, Object
from kubebus_schemas.wire.channels import Signal
from kubebus_schemas.wire.presence import Activity, ObjectQuery
from kubebus_schemas.wire.reports import Refusal
from kubebus_schemas.wire.subjects import token
from kubebus_schemas.wire.views import SHARDS, View, shard_of

log = logging.getLogger(__name__)

_START_UP_SECONDS = 10


class Replica:
    def __init__(self, host: Host, service: str, controllers: Sequence[Controller[Any]]) -> None:
        self._host = host
        self._service = service
        views = {view.name: view for controller in controllers for view in controller.views}
        requirements = Requirements(
            tuple(views.values()), any(each.watches_everything for each in controllers)
        )
        self.lease = Lease(
            host.bus, service, self, SHARDS, requirements=requirements, unfinished=self._unfinished
        )
        self.wakes = Wakes(host, service, self._accept_wake)
        self._changes = ChangeListener(host.bus) if requirements.everything else None
        self._listeners: dict[Signal[Any], SignalListener[Any]] = {
            signal: SignalListener(host.bus, signal, lambda: self.lease.peers.bus_time)
            for controller in controllers
            for signal in controller.hears
        }
        self._recorder = Recorder(host.kube, service)
        self._caches: list[Cache[Any]] = []
        self._workers = [self._worker(controller) for controller in controllers]
        self._by_resource = {
            each.reconciliation.controller.kind.api.resource: each for each in self._workers
        }
        self._required = {each.view.name for each in controllers if not each.optional}
        host.health.readiness_checks += [self.lease.unready, self._unsynced]
        host.health.serving_checks.append(self._obstacles)

    def _worker(self, controller: Controller[Any]) -> Worker:
        sources = Sources(
            primary=self._cache(controller.kind, controller.view),
            owns={kind: self._cache(kind, view) for kind, view in controller.owns.items()},
            reads={kind: self._cache(kind, view) for kind, view in controller.reads.items()},
            hears={signal: self._listeners[signal] for signal in controller.hears},
            changes=self._changes if controller.watches_everything else None,
            service_caches=self._caches,
        )
        reporter = None
        if controller.status_type:
            reporter = Reporter(self._host, self._service, controller.view)
        daemons = Daemons(self._host, self._service, controller.subscribes)
        reconciliation = Reconciliation(
            self._host, self._service, controller, sources, reporter, self._recorder, daemons
        )
        return Worker(reconciliation, self.lease)

    def _cache(self, kind: type[Object], view: View) -> Cache[Any]:
        for cache in self._caches:
            if (cache.kind, cache.view) == (kind, view):
                return cache
        self._caches.append(Cache(kind, Informer(self._host.bus, view), self._host.kube))
        return self._caches[-1]

    async def run(self) -> None:
        by_resource = {name: worker.reconciliation for name, worker in self._by_resource.items()}
        async with alongside(
            answer_input_checks(self._host, self._service, self.lease, by_resource),
            *(cache.informer.run() for cache in self._caches),
            *(each.run() for each in [*self._listeners.values(), self._changes] if each),
            *(worker.run() for worker in self._workers),
            self._recorder.run(),
            self._serve_describe(),
            self._log_refused_reports(),
            self._detect_lost_reports(),
            self._report_unsynced_views(),
        ):
            with metrics.observe_replica(self._service, self.lease.gauges):
                await self.lease.run(self._host.health, self._host.stopping)

    def lease_changed(self) -> None:
        for worker in self._workers:
            worker.lease_changed()
        for cache in self._caches:
            cache.informer.set_shards(self.lease.owned)

    def busy(self, shard: int) -> bool:
        return any(worker.busy(shard) for worker in self._workers)

    def _unfinished(self) -> list[tuple[str, Key]]:
        return [each for worker in self._workers for each in worker.unfinished()]

    async def wake(self, api: Api, key: Key) -> None:
        if api.resource not in self._by_resource:
            raise KubebusError(f"{self._service} does not reconcile {api.kind}; wake its own kind")
        if bool(key.namespace) != api.namespaced:
            remedy = "give its namespace" if api.namespaced else 'give "" as its namespace'
            raise KubebusError(f"{key} cannot name a {api.kind}; {remedy}")
        await self.wakes.send(ObjectQuery(api.resource, key))

    def _accept_wake(self, query: ObjectQuery) -> bool:
        worker = self._by_resource.get(query.resource)
        if worker is None or not self.lease.holds(shard_of(query.key)):
            return False
        worker.wake(query.key)
        return True

    @property
    def at_rest(self) -> bool:
        """It is ready, and nothing runs or is queued, though a timer may be set."""
        working = any(worker.queue.running or len(worker.queue) for worker in self._workers)
        return not (working or self._host.health.unready())

    def activity(self) -> Activity:
        informers = [cache.informer for cache in self._caches]
        return Activity(
            queued=sum(len(worker.queue) for worker in self._workers),
            lag_seconds=round(max((worker.queue.lag for worker in self._workers), default=0), 3),
            unread=sum(informer.unread for informer in informers),
            cached=sum(len(store) for informer in informers for store in informer.stores.values()),
            reconciles=sum(worker.reconciles for worker in self._workers),
            problems=tuple(self._host.health.unready()),
        )

    def _unsynced(self) -> list[str]:
        return [reason for cache in self._caches if (reason := cache.informer.unsynced_reason())]

    def _obstacles(self) -> list[str]:
        return [reason for cache in self._caches if (reason := cache.informer.obstacle())]

    async def _report_unsynced_views(self) -> NoReturn:
        """Logs why this replica is doing nothing, once that has lasted too long to be start-up."""
        health, waited = self._host.health, 0
        names = [cache.view.name for cache in self._caches]
        while True:
            await tick(1)
            waited = waited + 1 if self._unsynced() else 0
            self._check_name_clash()
            for name, cache in zip(names, self._caches, strict=True):
                topic = f"view {name}"
                if cache.informer.not_served and name in self._required:
                    health.problem(topic, not_served(cache.view.api))
                elif fault := cache.informer.sync_error():
                    health.problem(topic, fault)
                elif cache.informer.unsynced_reason() and waited >= _START_UP_SECONDS:
                    remedy = "check `kubebus ps`, and start `kubebus run bridge` if none is running"
                    if cache.view.finalizer or cache.view.fields:
                        remedy += ", or upgrade a bridge that is older than this service"
                    health.problem(topic, f"{cache.informer.unsynced_reason()}; {remedy}")
                else:
                    health.resolved(topic)

    def _check_name_clash(self) -> None:
        """Another program with this name would take shards and never reconcile their objects."""
        for peer in self.lease.peers.replicas(self._service):
            theirs = {view.api.resource for view in peer.views if view.route.by == "name"}
            if theirs and not theirs & self._by_resource.keys():
                self._host.health.problem(
                    "name clash",
                    f"replica {peer.replica} is also called {self._service}, but reconciles "
                    f"{', '.join(sorted(theirs))}; give one of the two services another name",
                )
                return
        self._host.health.resolved("name clash")

    async def _detect_lost_reports(self) -> NoReturn:
        """Has every report published again after NATS has lost the stream."""
        client, known = StreamClient(self._host.bus, self._host.subjects.reports), None
        while True:
            with contextlib.suppress(BusError):
                if (identity := await client.ensure()) != known:
                    known = identity
                    for worker in self._workers:
                        worker.report_again()
            await tick(2 if known else 0.2)

    async def _log_refused_reports(self) -> NoReturn:
        async def receive(message: Message) -> None:
            if refusal := decode(message.subject, message.data, Refusal):
                log.warning("%s %s: %s", refusal.resource, refusal.key, refusal.message)

        subject = self._host.subjects.report_refusals(token(self._service))
        await serve_subject(self._host.bus, subject, receive)

    async def _serve_describe(self) -> NoReturn:
        """Answers `kubebus describe` with an object's last error and next retry."""
        bus = self._host.bus

        async def answer(message: Message) -> None:
            if (question := decode(message.subject, message.data, ObjectQuery)) is None:
                return
            if worker := self._by_resource.get(question.resource):
                progress = worker.progress(question.key)
                await bus.connection.publish(message.reply, msgspec.json.encode(progress))

        backoff = bus.backoff(first=0.5)
        while True:
            try:
                connection, replica = bus.connection, self.lease.replica
                subject = self._host.subjects.inspection(self._service, replica)
                async with connection.subscribed(subject, answer):
                    while self.lease.replica == replica and not connection.lost.is_set():
                        await tick(1)
            except BusError:
                await backoff.wait()
