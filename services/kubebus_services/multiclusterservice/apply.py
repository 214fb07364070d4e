"""Writes a plan's changes to the API server, in steps. A failed write blocks no other cluster."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec

import kubebus as kb
from kubebus_schemas.apis.karmada.work import Work
from kubebus_services.multiclusterservice.plan import Change, Plan, is_up_to_date
from kubebus_services.multiclusterservice.works import (
    DISPATCH_FINALIZER,
    Purpose,
    cluster_of,
    provider_of,
    purpose_of,
)

MAX_WRITES = 200
"""For each stage of one reconcile. Failed writes do not count, or they could fill every step."""
MAX_FAILURES = 8
"""After this many in one stage, a cluster's other changes wait for the retry."""

Confirm = Callable[[Sequence[Change]], Awaitable[None]]


class Outcome(NamedTuple):
    service_errors: list[str]
    """The errors for Services and collection orders."""
    slice_errors: list[str]
    unfinished: bool
    """Whether changes were left for the next reconcile, which has been requeued."""


class _Failure(NamedTuple):
    work: Work
    message: str


class _Stage:
    """Writes the first `MAX_WRITES` changes that the API server accepts."""

    def __init__(self, ctx: kb.Context, confirm: Confirm) -> None:
        self.written: list[Change] = []
        self.failures: list[_Failure] = []
        self._ctx = ctx
        self._confirm = confirm
        self._failed = Counter[str]()

    @property
    def full(self) -> bool:
        return len(self.written) >= MAX_WRITES

    def gave_up_on(self, cluster: str) -> bool:
        return self._failed[cluster] >= MAX_FAILURES

    async def run(self, changes: Iterable[Change]) -> None:
        todo = (each for each in changes if not self.gave_up_on(cluster_of(each.work)))
        while batch := list(islice(todo, MAX_WRITES - len(self.written))):
            await self._confirm(batch)
            # Deletes come last, so that a slice's replacement is stored before it is deleted.
            for group in ([c for c in batch if c.wanted], [c for c in batch if not c.wanted]):
                failures = await kb.together(*(_write(self._ctx, each) for each in group))
                self.written += (c for c, f in zip(group, failures, strict=True) if f is None)
                self.failures += filter(None, failures)
                self._failed.update(cluster_of(each.work) for each in failures if each)


async def apply_plan(
    ctx: kb.Context, plan: Plan, stored: Sequence[Work], confirm: Confirm
) -> Outcome:
    """`confirm` gets each batch of changes before it is written.

    A collected slice is written before its copies are dispatched, and finalized after them. So
    after a crash at any point, the collected slices say what the copies should be.
    """
    others, copies, surplus = stages = [_Stage(ctx, confirm) for _ in range(3)]
    await others.run(plan.changes)
    written = {each.work.key for each in others.written}
    unwritten = (each.work for each in plan.changes if each.work.key not in written)
    blocked = {provider_of(w) for w in unwritten if purpose_of(w) == Purpose.COLLECTED_SLICE}
    await copies.run(plan.copies(lambda provider, to: provider in blocked or copies.gave_up_on(to)))
    # A consumer gets a slice's replacement before it loses the slice. Mere updates hold up no
    # deletion, or a provider whose endpoints keep changing would keep a dead one in service.
    due = [each for each in plan.surplus_copies if provider_of(each.work) not in blocked]
    waiting = _with_creates_left(plan, copies.written, due) if copies.full and due else set()
    await surplus.run(each for each in due if _route(each) not in waiting)

    deleted = {each.work.key for each in surplus.written}
    blocked |= {provider_of(c.work) for c in plan.surplus_copies if c.work.key not in deleted}
    blocked |= {provider_of(each.work) for each in copies.failures}
    held = (w for w in stored if w.deleting and DISPATCH_FINALIZER in w.metadata.finalizers)
    finalized = [work for work in held if provider_of(work) not in blocked][:MAX_WRITES]

    async def finalize(work: Work) -> None:
        await ctx.remove_finalizer(work, DISPATCH_FINALIZER)

    await kb.together(*map(finalize, finalized))
    if unfinished := any(each.full for each in stages) or len(finalized) == MAX_WRITES:
        ctx.wake_after(0)
    failures = [failure for stage in stages for failure in stage.failures]
    slices = (Purpose.COLLECTED_SLICE, Purpose.DISPATCHED_SLICE)
    return Outcome(
        [each.message for each in failures if purpose_of(each.work) not in slices],
        [each.message for each in failures if purpose_of(each.work) in slices],
        unfinished,
    )


def _route(copy: Change) -> tuple[str, str]:
    return provider_of(copy.work), cluster_of(copy.work)


def _with_creates_left(
    plan: Plan, written: Sequence[Change], deletes: Sequence[Change]
) -> set[tuple[str, str]]:
    """Those of the deletes' pairs of a provider and a consumer that still lack a copy."""
    routes, done = set(map(_route, deletes)), {each.work.key for each in written}
    lacking: set[tuple[str, str]] = set()
    for each in plan.copies(lambda *route: route not in routes or route in lacking):
        if each.stored is None and each.work.key not in done:
            lacking.add(_route(each))
    return lacking


async def _write(ctx: kb.Context, change: Change) -> _Failure | None:
    stored, wanted = change
    try:
        if wanted is None:
            await ctx.delete(change.work)
            return None
        # The name contains our digest, so an existing Work is ours even if it lost its labels.
        stored = stored or await ctx.ensure(Work, _document(wanted), owned=False)
        if not is_up_to_date(stored, wanted):
            added = () if stored.deleting else wanted.metadata.finalizers
            patch = _document(wanted)
            patch["metadata"]["finalizers"] = [*dict.fromkeys(stored.metadata.finalizers + added)]
            await ctx.patch(stored, patch)
    except kb.KubeError as error:
        return _Failure(change.work, f"cannot write Work {change.work.key}: {error}")
    return None


def _document(work: Work) -> kb.Json:
    return {"metadata": msgspec.to_builtins(work.metadata), "spec": msgspec.to_builtins(work.spec)}
