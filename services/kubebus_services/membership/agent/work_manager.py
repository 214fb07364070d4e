"""Keeps the latest request for each Work, schedules its syncs and reports the results.

Works are synced in batches: all Works of one placement, or a single Work that has no placement.
"""

import logging
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn

from msgspec.structs import replace

import kubebus as kb
from kubebus_services.membership import protocol
from kubebus_services.membership.agent.applied_works import (
    AppliedWorks,
    applied_work_name,
    holder_of,
    work_of,
)
from kubebus_services.membership.agent.bootstrap import reserved_objects
from kubebus_services.membership.agent.ownership import Holder
from kubebus_services.membership.agent.progress import Progress
from kubebus_services.membership.agent.state import SharedState
from kubebus_services.membership.agent.sync import BatchSync
from kubebus_services.membership.protocol import WorkRequest, WorkResult, WorkVersion

log = logging.getLogger(__name__)

_CONCURRENT_SYNCS = 32
_MAX_TOMBSTONES = 10_000


@dataclass
class _Entry:
    batch: str
    result: WorkResult
    request: WorkRequest | None = None
    forgotten: bool = False
    """The hub has said that the Work no longer exists."""
    failed: bool = False
    """The last sync of this request failed."""
    events: tuple[protocol.MemberEvent, ...] = ()
    """Every result repeats them, because the hub may see only the last result."""


@dataclass
class _Batch:
    backoff: kb.Backoff
    entries: dict[str, _Entry] = field(default_factory=dict)


def _batch_name(placement: str, applied_work: str) -> str:
    return f"placement {placement}" if placement else f"Work {applied_work}"


class WorkManager:
    """It deletes or orphans a Work's objects only when the hub says so about that very Work."""

    def __init__(
        self,
        agent: kb.AgentContext,
        run_id: str,
        namespace: str,
        resync_seconds: float,
        on_request: Callable[[WorkRequest], None],
    ) -> None:
        self._agent = agent
        self._run_id = run_id
        self._resync_seconds = resync_seconds
        self._on_request = on_request
        self._state = SharedState(agent.kube, reserved_objects(namespace), self._requeue_holder)
        self._queue = kb.WorkQueue[str]()
        self._entries: dict[str, _Entry] = {}
        self._batches: dict[str, _Batch] = {}
        self._tombstones: dict[str, None] = {}
        """The UIDs of deleted Works, oldest first, so that a late delivery is ignored."""

    async def report_applied_works(self) -> None:
        """Tells the hub what earlier runs applied, so that it can say which Works were deleted."""
        for applied_work in await AppliedWorks(self._agent.kube).all():
            if work := work_of(applied_work):
                entry = self._entry(work, holder_of(applied_work).placement)
                self._report(entry, entry.result)

    async def run(self) -> NoReturn:
        await self._queue.run(self._process, _CONCURRENT_SYNCS)

    def receive(self, request: WorkRequest) -> None:
        work, version = request.work, request.version
        if work.uid in self._tombstones:
            return
        entry = self._entry(work, str(request.placement_key))
        old = entry.request.version if entry.request else None
        if old and (old == version or version.generation < old.generation or entry.forgotten):
            return
        self._accept(entry, request)
        self._report(entry, WorkResult(work, self._run_id, version, events=entry.events))

    def forget(self, uid: str) -> None:
        entry = self._entries.get(uid)
        if entry is None or entry.result.gone:
            self._drop(uid)
        elif not entry.forgotten:
            entry.forgotten = True
            # A deletion that has begun is finished, even though the hub no longer waits for it.
            if not (entry.request and entry.request.version.intent == "delete"):
                self._accept(entry, WorkRequest(entry.result.work, WorkVersion(0, "orphan")))

    def _entry(self, work: protocol.WorkReference, placement: str) -> _Entry:
        if work.uid not in self._entries:
            name = _batch_name(placement, applied_work_name(work))
            # The delay grows slowly, so that a slow rollout is seen soon after it completes.
            backoff = kb.Backoff(first=0.15, longest=self._resync_seconds, factor=1.3)
            batch = self._batches.setdefault(name, _Batch(backoff))
            entry = _Entry(name, WorkResult(work, self._run_id))
            self._entries[work.uid] = batch.entries[work.uid] = entry
        return self._entries[work.uid]

    def _accept(self, entry: _Entry, request: WorkRequest) -> None:
        entry.request, entry.failed = request, False
        self._requeue(entry.batch)
        self._on_request(request)

    def _report(self, entry: _Entry, result: WorkResult) -> None:
        entry.result = result
        self._agent.signal(protocol.RESULT, protocol.result_key(result.work.uid), result)

    def _drop(self, uid: str) -> None:
        if entry := self._entries.pop(uid, None):
            del self._batches[entry.batch].entries[uid]
            self._requeue(entry.batch)
        self._agent.withdraw(protocol.RESULT, protocol.result_key(uid))
        self._tombstones[uid] = None
        if len(self._tombstones) > _MAX_TOMBSTONES:
            del self._tombstones[next(iter(self._tombstones))]

    def _requeue_holder(self, holder: Holder) -> None:
        self._requeue(_batch_name(holder.placement, holder.name))

    def _requeue(self, name: str) -> None:
        if batch := self._batches.get(name):
            batch.backoff.reset()
            self._queue.add(name)

    async def _process(self, name: str) -> None:
        batch = self._batches.get(name)
        if not (batch and batch.entries):
            self._batches.pop(name, None)
            self._agent.resolved(name)
        elif await self._sync(name, batch):
            batch.backoff.reset()
            self._queue.add_after(name, self._resync_seconds * random.uniform(0.8, 1.0))
        else:
            self._queue.add_after(name, batch.backoff.next_delay())

    async def _sync(self, name: str, batch: _Batch) -> bool:
        """Returns whether every Work of the batch has converged."""
        active = [each for each in batch.entries.values() if not each.result.gone]
        requests = [each.request for each in active if each.request]
        progress: dict[str, Progress] = {}
        try:
            sync = BatchSync(self._state, requests, incomplete=len(requests) < len(active))
            progress = sync.progress
            await sync.run()
        except Exception as error:
            self._agent.problem(name, f"{name}: {kb.redact_error(error, {})}")
            return False
        finally:
            for each in active:
                self._keep_events(each, progress.get(each.result.work.uid, Progress()))
        self._agent.resolved(name)
        for request in requests:
            entry = batch.entries.get(request.work.uid)
            if entry and entry.request is request and request.work.uid in progress:
                self._report_progress(entry, request, progress[request.work.uid])
        return all(each.converged for each in progress.values())

    def _keep_events(self, entry: _Entry, progress: Progress) -> None:
        work, version = entry.result.work, entry.result.version
        for event in progress.events(f"{work.uid}/{version and version.generation}"):
            if event not in entry.events:
                log.info("Work %s: %s", work.name, event.message)
                entry.events = (*entry.events, event)[-protocol.MAX_EVENTS :]

    def _report_progress(self, entry: _Entry, request: WorkRequest, progress: Progress) -> None:
        # A rollout updates a failed member outside its budget, so only a repeated failure counts.
        is_first_failure, entry.failed = progress.failed and not entry.failed, progress.failed
        if is_first_failure:
            return
        result = replace(
            entry.result,
            manifests=progress.manifests,
            problem=progress.problem,
            gone=progress.gone,
            events=entry.events,
            details=progress.encrypted_details(request),
        )
        if progress.gone and entry.forgotten:
            self._drop(result.work.uid)
        elif result != entry.result:
            self._report(entry, result)
