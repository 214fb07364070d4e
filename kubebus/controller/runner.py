"""Decides when each object of one controller is reconciled."""

import logging
import time
from datetime import timedelta
from functools import partial
from typing import NoReturn

from opentelemetry.trace import StatusCode

from kubebus.controller.attempt import Attempts, Result
from kubebus.controller.outcomes import Failed, Outdated, Stalled, Waiting
from kubebus.controller.pacing import Pacing
from kubebus.controller.queue import WorkQueue
from kubebus.controller.sources import Dependency, Memory
from kubebus.controller.wakes import Wakes
from kubebus.errors import KubebusError, explain
from kubebus.mirror.cache import ViewIncomplete
from kubebus.mirror.strand import Change
from kubebus.sharding.lease import Lease, NotHolder
from kubebus.telemetry import metrics
from kubebus.telemetry.logs import about
from kubebus.telemetry.traces import Causes, reconciling
from kubebus.timing import now, retry_delay
from kubebus_schemas.objects import Key
from kubebus_schemas.presence import Progress
from kubebus_schemas.views import shard_of

log = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS = 0.1
_LONGEST_RETRY_SECONDS = 30.0


class Runner:
    def __init__(self, attempts: Attempts, lease: Lease) -> None:
        self.attempts = attempts
        self.queue: WorkQueue[Key] = WorkQueue()
        self.reconciles = 0
        self._lease = lease
        self._memories: dict[Key, Memory] = {}
        self._wakes = Wakes(attempts.controller, attempts.sources, self._wake)
        self._causes = Causes[Key]()
        self._pacing = Pacing()
        self._parked: dict[Key, str] = {}
        """Objects that cannot run until the lease or a view changes, and why."""
        self._primary = attempts.sources.primary.reader
        self._primary.on_change.append(self._object_changed)
        self._primary.on_whole.append(self._start_afresh)
        for cache in attempts.sources.owns.values():
            cache.reader.on_change.append(self._child_changed)
            cache.reader.on_whole.append(self._start_afresh)

    async def run(self) -> NoReturn:
        await self.queue.run(self._work, self.attempts.host.settings.concurrency)

    def busy(self, shard: int) -> bool:
        return any(shard_of(key) == shard for key in self.queue.running)

    def progress(self, key: Key) -> Progress:
        memory, due = self._memories.get(key, Memory()), self.queue.due_in(key)
        next_run = None if due is None else now() + timedelta(seconds=due)
        blocked_by = self._parked.get(key) or self._primary.obstacle()
        return Progress(memory.last_error, memory.failures, next_run, blocked_by)

    def lease_changed(self) -> None:
        for key, task in self.queue.running.items():
            if not self._lease.holds(shard_of(key)):
                task.cancel()
        for key in [each for each in self._memories if shard_of(each) not in self._lease.owned]:
            self._forget(key)
        parked, self._parked = self._parked, {}
        for key in parked:
            self.queue.add(key)

    def report_again(self) -> None:
        """For when the stream of reports has been replaced."""
        if reporter := self.attempts.reporter:
            for key in self._memories:
                reporter.forget(key)
                self.queue.add(key)

    def _object_changed(self, change: Change) -> None:
        if change.appeared:
            # It was made after we took the shard, so no other replica has worked on it. If the
            # news is old, though, another tool may have, and its children may not have arrived.
            self._forget(change.key)
            self._memories[change.key] = Memory(verified=not change.overdue)
        self._wake(change.key, change.trace)

    def _wake(self, key: Key, trace: str) -> None:
        self._causes.add(key, trace)
        self.queue.add(key)

    def _child_changed(self, change: Change) -> None:
        for parent in change.parents:
            if delay := self._pacing.delay(parent, running=parent in self.queue.running):
                self._causes.add(parent, change.trace)
                self.queue.add_after(parent, delay)
            else:
                self._wake(parent, change.trace)

    def _start_afresh(self, shards: frozenset[int]) -> None:
        keys = {key for key in self._memories if shard_of(key) in shards}
        for shard in shards & self._primary.stores.keys():
            keys.update(self._primary.stores[shard].parents())
        for key in keys:
            self._forget(key)
            self._memories[key] = Memory()  # now, so that one list can verify them all
            self.queue.add(key)

    def _forget(self, key: Key) -> None:
        self._parked.pop(key, None)
        self._memories.pop(key, None)
        self._wakes.forget(key)
        if self.attempts.reporter:
            self.attempts.reporter.forget(key)

    def _depend(self, key: Key, memory: Memory, dependency: Dependency) -> None:
        if self._memories.get(key) is memory:
            self._wakes.depend(key, dependency)

    async def _work(self, key: Key) -> None:
        shard, causes = shard_of(key), self._causes.take(key)
        if shard not in self._lease.owned:
            self._forget(key)
            return
        if shard not in self._lease.active or not self._lease.valid:
            self._parked[key] = "the replica is handing its shard over, or cannot reach NATS"
            return
        self._parked.pop(key, None)
        memory = self._memories.setdefault(key, Memory())
        self._wakes.forget(key)
        api, began = self.attempts.controller.kind.api, time.monotonic()
        with about(api, key), reconciling(api, key, causes) as span:
            outcome = await self._attempt(key, memory)
            span.set_attribute("kubebus.outcome", outcome)
            if outcome in ("failed", "stalled"):
                span.set_status(StatusCode.ERROR, memory.last_error)
        if outcome == "restarted":
            self._causes.add(key, *causes)
        owned = self.attempts.sources.owns.values()
        self._pacing.reconciled(key, sum(cache.count(key) for cache in owned))
        labels = {"resource": api.resource, "outcome": outcome}
        metrics.reconcile_seconds.record(time.monotonic() - began, labels)

    async def _attempt(self, key: Key, memory: Memory) -> str:
        """Returns how it ended, in one word."""
        guard = self._lease.guard(shard_of(key))
        try:
            result = await self.attempts.run(key, memory, guard, partial(self._depend, key, memory))
        except ViewIncomplete as error:
            self._parked[key] = str(error)
            return "blocked"
        except (Outdated, NotHolder):
            memory.restarts += 1
            self.queue.add_after(key, retry_delay(memory.restarts, 0.002, 1.0))
            return "restarted"
        except Exception as error:
            if not isinstance(error, KubebusError):
                log.exception("%s: could not reconcile", self._named(key))
            result = Result(Failed("ReconcileFailed", explain(error)))
        if result is None:
            self._forget(key)
            return "absent"
        self._finished(key, memory, result)
        outcomes = ((Failed, "failed"), (Stalled, "stalled"), (Waiting, "waiting"))
        return next(
            (word for type, word in outcomes if isinstance(result.unfinished, type)), "done"
        )

    def _finished(self, key: Key, memory: Memory, result: Result) -> None:
        self.reconciles += 1
        unfinished = result.unfinished
        troubled = unfinished is not None and not isinstance(unfinished, Waiting)
        error = f"{unfinished.reason}: {unfinished.message}" if unfinished and troubled else ""
        if error and error != memory.last_error:
            log.warning("%s: %s", self._named(key), error)
        memory.last_error, memory.restarts = error, 0
        memory.failures = memory.failures + 1 if isinstance(unfinished, Failed) else 0
        if memory.failures:
            delay = retry_delay(memory.failures, _FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS)
            self.queue.add_after(key, delay)
        if result.timer:
            self.queue.add_after(key, max(0.0, (result.timer - now()).total_seconds()))

    def _named(self, key: Key) -> str:
        return f"{self.attempts.controller.kind.api.kind} {key}"
