"""Turns watch events into reconciles, through a work queue of object keys.

An informer calls `_object_changed` or `_child_changed`, and the `DependencyTracker` handles the
kinds in `reads`. Each of them enqueues a key. The queue calls `_process`, for one key at most once
at a time, and `_requeue` schedules the retry or the timer that the result asks for. Each
cause has a `Priority`, and namespaces share the workers as `kubebus.runtime.fairness` describes.

An object's own change is filtered when its turn comes, because that may need a request for its
secret fields. Every other cause sets `ObjectState.woken`, so that the reconcile runs.
"""

import asyncio
import contextlib
import logging
import math
import time
import traceback
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import NoReturn

from opentelemetry.trace import StatusCode

from kubebus.cache.shard_consumer import Change
from kubebus.cache.typed import ViewIncomplete
from kubebus.controller.debounce import Debouncer
from kubebus.controller.dependencies import DependencyTracker
from kubebus.controller.edits import EditTracker
from kubebus.controller.outcomes import Failed, Outdated, Stalled, Waiting
from kubebus.controller.predicates import Predicate
from kubebus.controller.reconciliation import Reconciliation, Result
from kubebus.controller.retries import Retries
from kubebus.controller.sources import Dependency, ObjectState
from kubebus.coordination.lease import Lease, NotHolder
from kubebus.runtime.blocking import waiting_for_threads
from kubebus.runtime.clock import now
from kubebus.runtime.errors import KubebusError, explain, one_line
from kubebus.runtime.fairness import Priority
from kubebus.runtime.queue import WorkQueue
from kubebus.runtime.tasks import alongside
from kubebus.telemetry import metrics
from kubebus.telemetry.logs import log_context
from kubebus.telemetry.overload import OverloadMonitor
from kubebus.telemetry.traces import PendingTraces, reconcile_span
from kubebus_schemas.core.objects import Key
from kubebus_schemas.wire.presence import Progress
from kubebus_schemas.wire.views import shard_of

log = logging.getLogger(__name__)

_LOOP_DEBOUNCE_SECONDS = 0.5
"""How long events wait during a restart loop, which may be causing them with its own writes."""


class Worker:
    """The work queue of one controller in one replica."""

    def __init__(self, reconciliation: Reconciliation, lease: Lease) -> None:
        self.reconciliation = reconciliation
        self.queue: WorkQueue[Key] = WorkQueue(lambda key: key.namespace)
        self.reconciles = 0
        self._lease = lease
        self._api = reconciliation.controller.kind.api
        self._states: dict[Key, ObjectState] = {}
        self._retries: dict[Key, Retries] = {}
        """Only for objects whose last reconcile failed, stalled or started over."""
        self._monitor = OverloadMonitor(self._api, "reconcile")
        self._dependencies = DependencyTracker(
            reconciliation.controller, reconciliation.sources, self._enqueue, self._sweep
        )
        self._causes = PendingTraces[Key]()
        self._debouncer = Debouncer()
        self._blocked: dict[Key, str] = {}
        """Objects that cannot run until the lease or a view changes, and why."""
        self._primary = reconciliation.sources.primary.informer
        self._edits = EditTracker(self._primary)
        self._daemons = reconciliation.daemons
        self._daemons.wake = self.wake
        self._primary.on_change.append(self._object_changed)
        self._primary.on_synced.append(self._primary_synced)
        for kind, cache in reconciliation.sources.owns.items():
            predicate = Predicate(cache, reconciliation.controller.child_filters[kind])
            cache.informer.on_change.append(partial(self._child_changed, predicate))
            cache.informer.on_synced.append(partial(self._children_synced, predicate))

    async def run(self) -> NoReturn:
        reporter = self.reconciliation.reporter
        reporting = [reporter.run(self.wake)] if reporter else []
        async with contextlib.aclosing(self._daemons), alongside(*reporting):
            with self._monitor.exporting():
                await self.queue.run(self._process, self.reconciliation.host.settings.concurrency)

    def busy(self, shard: int) -> bool:
        return any(shard_of(key) == shard for key in self.queue.running)

    def unfinished(self) -> list[tuple[str, Key]]:
        """The objects whose reconcile has been cancelled, but has not ended."""
        resource, owned = self._api.resource, self._lease.owned
        return [(resource, key) for key in self.queue.running if shard_of(key) not in owned]

    def wake(self, key: Key) -> None:
        self._enqueue(key, "")

    def progress(self, key: Key) -> Progress:
        retries, due = self._retries.get(key, Retries()), self.queue.due_in(key)
        cached = next(iter(self.reconciliation.sources.primary.find(key)), None)
        return Progress(
            uid=cached.uid if cached else "",
            generation=self._edits.generation(key),
            waiting=self._states.get(key, ObjectState()).waiting,
            last_error=retries.last_error,
            failures=retries.failures,
            next_run=None if due is None else now() + timedelta(seconds=due),
            blocked_by=self._blocked.get(key) or self._primary.unsynced_reason(),
            running_since=_ago(self.queue.running_for(key)),
            queued_since=_ago(self.queue.queued_for(key)),
            restarts=retries.restarts,
            restart_cause=retries.restart_cause,
        )

    def lease_changed(self) -> None:
        """Cancels the reconciles of shards that were lost, and retries the blocked objects."""
        for key, task in self.queue.running.items():
            if not self._lease.holds(shard_of(key)):
                task.cancel()
        for key in [each for each in self._states if shard_of(each) not in self._lease.owned]:
            self._forget(key)
        for key in self._daemons.objects():
            if not self._lease.holds(shard_of(key)):
                self._daemons.stop(key)
                self._sweep(key)
        blocked, self._blocked = self._blocked, {}
        for key in blocked:
            self._sweep(key)

    def report_again(self) -> None:
        """Reconciles every object again, because the stream of reports has been replaced."""
        if reporter := self.reconciliation.reporter:
            for key in self._states:
                reporter.forget(key)
                self._sweep(key)

    def _object_changed(self, change: Change) -> None:
        key = change.key
        if change.appeared:
            # It was created after we took the shard, so no other replica has worked on it. If the
            # event is late, though, another tool may have made children that are not cached yet.
            self._forget(key)
            self._states[key] = ObjectState(verified=not change.overdue, is_new=not change.overdue)
        if self._observe_edit(key, appeared=change.appeared):
            self._causes.add(key, change.trace)
            self.queue.add(key, Priority.EDIT)
        else:
            self._queue_change(key, change.trace, self._debounce(key))

    def _observe_edit(self, key: Key, *, appeared: bool = False) -> bool:
        """Returns whether the object was edited, which resets its backoff."""
        edited = self._edits.observe(key, appeared=appeared)
        if edited and key in self._retries:
            self._retries[key].failures = 0
        return edited

    def _enqueue(self, key: Key, trace: str, delay: float = 0.0) -> None:
        self._mark_woken(key)
        self._queue_change(key, trace, delay)

    def _mark_woken(self, key: Key) -> None:
        if state := self._states.get(key):
            state.woken = True

    def _queue_change(self, key: Key, trace: str, delay: float) -> None:
        self._causes.add(key, trace)
        if self._is_looping(key):
            delay = max(delay, _LOOP_DEBOUNCE_SECONDS)
        self.queue.add_after(key, delay, Priority.CHANGE)

    def _child_changed(self, predicate: Predicate, change: Change) -> None:
        for parent in change.parents if predicate.passes(change.key) else ():
            self._enqueue(parent, change.trace, self._debounce(parent))

    def _children_synced(self, predicate: Predicate, shards: frozenset[int]) -> None:
        predicate.reset()
        self._resync(shards)

    def _debounce(self, key: Key) -> float:
        return self._debouncer.delay(key, running=key in self.queue.running)

    def _sweep(self, key: Key) -> None:
        """Queues an object that may not have changed, behind those that have."""
        self._mark_woken(key)
        if self._is_looping(key):
            self.queue.add_after(key, self._retries[key].restart_delay)
        else:
            edited = key in self._edits.pending
            self.queue.add(key, Priority.EDIT if edited else Priority.BACKGROUND)

    def _is_looping(self, key: Key) -> bool:
        return key in self._retries and self._retries[key].looping

    def _keys_in(self, shards: frozenset[int]) -> set[Key]:
        keys = {key for key in self._states if shard_of(key) in shards}
        for shard in shards & self._primary.stores.keys():
            keys.update(self._primary.stores[shard].parents())
        return keys

    def _primary_synced(self, shards: frozenset[int]) -> None:
        for key in self._keys_in(shards):
            self._observe_edit(key)
        self._resync(shards)

    def _resync(self, shards: frozenset[int]) -> None:
        # Objects that were never reconciled go first: the others probably need nothing.
        for key in sorted(self._keys_in(shards), key=self._edits.has_status):
            self._forget_reads(key)
            self._states[key] = ObjectState()  # before any runs, so one list verifies them all
            self._sweep(key)

    def _forget(self, key: Key) -> None:
        self._forget_reads(key)
        self._daemons.stop(key)
        self._edits.forget(key)
        self._retries.pop(key, None)
        self._monitor.loop_ended(key)

    def _forget_reads(self, key: Key) -> None:
        self._blocked.pop(key, None)
        if state := self._states.pop(key, None):
            state.is_discarded = True
        self._dependencies.forget(key)
        if self.reconciliation.reporter:
            self.reconciliation.reporter.forget(key)

    def _depend(self, key: Key, state: ObjectState, dependency: Dependency) -> None:
        if self._states.get(key) is state:
            self._dependencies.depend(key, dependency)

    async def _process(self, key: Key) -> None:
        shard, causes = shard_of(key), self._causes.take(key)
        if shard not in self._lease.owned:
            self._forget(key)
            return
        if shard not in self._lease.active or not self._lease.valid:
            self._blocked[key] = "the replica is handing its shard over, or cannot reach NATS"
            return
        if retainer := self._lease.retainer(self._api.resource, key):
            self._blocked[key] = f"a blocking call for it is still running in replica {retainer}"
            return
        state = self._states.setdefault(key, ObjectState())
        try:
            async with waiting_for_threads():
                if not await self._skip_if_unchanged(key, state):
                    await self._reconcile_and_measure(key, state, causes)
        finally:
            if shard not in self._lease.active:
                self._lease.rebalance_soon()

    async def _skip_if_unchanged(self, key: Key, state: ObjectState) -> bool:
        if state.seen is None or state.woken or state.due_at <= time.monotonic():
            return False
        guard = self._lease.guard(shard_of(key))
        if not await self.reconciliation.skip_if_unchanged(key, state, guard):
            return False
        self._edits.pending.discard(key)
        if state.due_at < math.inf:  # the change has cancelled the timer
            self.queue.add_after(key, state.due_at - time.monotonic())
        return True

    async def _reconcile_and_measure(
        self, key: Key, state: ObjectState, causes: Sequence[str]
    ) -> None:
        was_blocked = self._blocked.pop(key, None) is not None
        state.seen, state.woken = None, False
        self._dependencies.forget(key)
        api, began = self._api, time.monotonic()
        outcome = "restarted"  # if it is cancelled
        try:
            with (
                log_context(api, key),
                reconcile_span(api, key, causes) as span,
                self._monitor.timing(key),
            ):
                outcome = await self._reconcile(key, state, was_blocked)
                span.set_attribute("kubebus.outcome", outcome)
                if outcome in ("failed", "stalled"):
                    span.set_status(StatusCode.ERROR, self._retries[key].last_error)
        finally:
            state.is_new = False
            labels = {"resource": api.resource, "outcome": outcome}
            metrics.reconcile_seconds.record(time.monotonic() - began, labels)
        if outcome == "restarted":
            self._causes.add(key, *causes)
        owned = self.reconciliation.sources.owns.values()
        self._debouncer.reconciled(key, sum(cache.count(key) for cache in owned))

    async def _reconcile(self, key: Key, state: ObjectState, was_blocked: bool) -> str:
        """Reconciles once, and returns the `outcome` label of the metric and the span."""
        guard, began = self._lease.guard(shard_of(key)), time.monotonic()
        try:
            result = await self.reconciliation.run(
                key, state, guard, partial(self._depend, key, state)
            )
        except asyncio.CancelledError:
            self._count_restart(key, "the replica's lease expired")  # the queue adds it again
            raise
        except ViewIncomplete as error:
            self._blocked[key] = str(error)
            if not was_blocked:  # events during one long list are no loop
                self._count_restart(key, f"a cache had not synced: {error}")
            return "blocked"
        except (Outdated, NotHolder) as error:
            retries = self._count_restart(key, _cause_of(error))
            priority = Priority.BACKGROUND if retries.looping else Priority.RESTART
            self.queue.add_after(key, retries.restart_delay, priority)
            return "restarted"
        except Exception as error:
            if not isinstance(error, KubebusError):
                log.exception("%s: could not reconcile", self._log_name(key))
            result = Result(Failed("ReconcileFailed", explain(error)))
        if result is None:
            self._forget(key)
            return "absent"
        self._requeue(key, state, result, began)
        outcomes = ((Failed, "failed"), (Stalled, "stalled"), (Waiting, "waiting"))
        return next(
            (word for type, word in outcomes if isinstance(result.unfinished, type)), "done"
        )

    def _count_restart(self, key: Key, cause: str) -> Retries:
        retries = self._retries.setdefault(key, Retries())
        retries.restarted(cause)
        if retries.looping:
            self._monitor.loop_began(key, retries.restarts, cause)
        return retries

    def _requeue(self, key: Key, state: ObjectState, result: Result, began: float) -> None:
        self.reconciles += 1
        self._edits.pending.discard(key)
        self._monitor.loop_ended(key)
        unfinished, retries = result.unfinished, self._retries.pop(key, Retries())
        error = f"{unfinished.reason}: {unfinished.message}" if unfinished else ""
        state.waiting = error if isinstance(unfinished, Waiting) else ""
        if error and not state.waiting:
            if error != retries.last_error:
                log.warning("%s: %s", self._log_name(key), error)
            retries.finished(error)
            self._retries[key] = retries
        delay = (unfinished and unfinished.retry_after) or math.inf
        if isinstance(unfinished, Failed):
            delay = retries.failed(began, unfinished.retry_after)
        else:
            retries.failures = 0
        if result.requeue_at:
            timer = (result.requeue_at - now()).total_seconds()
            if timer > 0 or not isinstance(unfinished, Failed):  # a failed step awaits its retry
                delay = min(delay, timer)
        state.due_at = time.monotonic() + delay
        if delay < math.inf:
            self.queue.add_after(key, delay, Priority.BACKGROUND if delay > 0 else Priority.CHANGE)

    def _log_name(self, key: Key) -> str:
        return f"{self._api.kind} {key}"


def _ago(seconds: float | None) -> datetime | None:
    return None if seconds is None else now() - timedelta(seconds=seconds)


def _cause_of(error: Exception) -> str:
    """The error's message, or else where it was raised."""
    if str(error):
        return one_line(error)
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    place = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}, line {line}"
    return f"{type(error).__name__} was raised in {place}"
