"""Resource snapshots: numbered, immutable copies of what a placement selects."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated

from msgspec import Meta

import kubebus as kb
from kubebus_schemas.apis.fleet.placement import Placement
from kubebus_schemas.apis.fleet.scopes import scope_of
from kubebus_schemas.apis.fleet.snapshots import (
    ENVELOPES_ANNOTATION,
    HASH_ANNOTATION,
    LATEST_LABEL,
    RESOURCE_INDEX_LABEL,
    SELECTORS_ANNOTATION,
    SUBINDEX_ANNOTATION,
    AnyResourceSnapshot,
    snapshot_names,
)
from kubebus_schemas.apis.fleet.work import PARTS_ANNOTATION, PLACEMENT_LABEL, parse_number
from kubebus_services.placement import children
from kubebus_services.placement.envelopes import is_wrapper
from kubebus_services.placement.manifests import digest, split
from kubebus_services.placement.selection import Selection
from kubebus_services.placement.snapshot_reading import Parts, Snapshot, read_snapshot
from kubebus_services.placement.typos import SelectorMatches, check_selector_edit, selector_hashes


class Options(kb.Struct):
    snapshot_delay_seconds: Annotated[
        float,
        Meta(ge=0, description="How long a change waits for others to share its snapshot."),
    ] = 15.0
    snapshot_interval_seconds: Annotated[
        float, Meta(ge=0, description="The least time between two snapshots of one placement.")
    ] = 30.0


class Snapshots:
    """One placement's snapshots, for one reconcile. Content is read only when it is needed."""

    def __init__(self, ctx: kb.Context, placement: Placement) -> None:
        self._ctx = ctx
        self._placement = placement
        self._kind = scope_of(placement).snapshot
        self.is_changing = False
        """Whether `ensure_latest` returned a snapshot that a newer one is about to replace."""
        self._selectors = " ".join(selector_hashes(placement.spec.resource_selectors))
        self._contents: dict[int, Parts | None] = {}
        self._fetching = asyncio.Lock()

    async def ensure_latest(self, highest_bound: int, *, at_once: bool = False) -> Snapshot:
        """Returns the complete snapshot to roll out, and creates it if the selection changed.

        `at_once` reads the selection afresh, and does not debounce.
        """
        ctx, placement = self._ctx, self._placement
        selection = Selection(ctx, placement)
        if at_once:
            wanted, matches = (
                digest(await selection.manifests()),
                (await selection.matched()).matches,
            )
        else:
            wanted, matches = await selection.summary()
        # An index is never used twice, even if someone has deleted its snapshot.
        used = max(highest_bound, parse_number(placement.status.observed_resource_index))
        stored = await ctx.children(self._kind)
        if max((each.index for each in stored), default=-1) < used:
            stored = await ctx.children(self._kind, uncached=True)
        index = max([used, *(each.index for each in stored)])
        uids = sorted(each.metadata.uid for each in stored if each.index == index)
        last = await ctx.remembered("snapshot", uids, lambda: self._fetch(index)) if uids else None
        master = next((each for each in stored if last and each.name == last.master), None)
        self._check_selectors(matches, last, master)
        complete = last is not None and last.resources is not None
        is_outdated = last and complete and last.digest != wanted
        self.is_changing = bool(is_outdated and not at_once and self._is_debounced(index, stored))
        if last and complete and (last.digest == wanted or self.is_changing):
            if master and last.digest == wanted:
                # Edited selectors may select the same content, which makes no new snapshot.
                new = await children.annotate(ctx, master, {SELECTORS_ANNOTATION: self._selectors})
                stored = [new if each is master else each for each in stored]
            await children.update_history(ctx, stored, index, placement.spec.revision_history_limit)
            return last
        # Read afresh: the summary may be older than a snapshot that another replica created.
        manifests = await selection.manifests()
        self._check_selectors((await selection.matched()).matches, last, master)
        unchanged = last and last.digest == digest(manifests)
        return await self._create(stored, index if unchanged else index + 1, manifests)

    async def described(self, index: int) -> Snapshot | None:
        """A snapshot that need not be the latest. It is `None` if it has been pruned."""
        stored = await self._ctx.children(self._kind)
        uids = sorted(each.metadata.uid for each in stored if each.index == index)
        return await self._ctx.remembered("described", (index, uids), lambda: self._fetch(index))

    async def content(self, index: int) -> Parts | None:
        """The manifests of each part, or `None` if any part is missing."""
        async with self._fetching:
            if index not in self._contents:
                await self._fetch(index)
        return self._contents[index]

    def _check_selectors(
        self, matches: SelectorMatches, last: Snapshot | None, master: kb.Object | None
    ) -> None:
        spec, status = self._placement.spec, self._placement.status
        hashes = master.metadata.annotations.get(SELECTORS_ANNOTATION, "") if master else ""
        placed = status.selected_resources if not last or last.resources is None else last.resources
        check_selector_edit(spec.resource_selectors, matches, placed, hashes.split())

    async def _fetch(self, index: int) -> Snapshot | None:
        snapshot, self._contents[index] = await read_snapshot(self._ctx, self._placement, index)
        return snapshot

    def _is_debounced(self, index: int, stored: Sequence[AnyResourceSnapshot]) -> bool:
        """Whether the snapshot after `index` has to wait. If so, it requeues the placement."""
        ctx, options = self._ctx, self._ctx.options(Options)
        if not (options.snapshot_delay_seconds or options.snapshot_interval_seconds):
            return False
        noticed = ctx.waiting_for(f"index {index + 1}", "further changes may follow")
        created = next(each.metadata.creation_timestamp for each in stored if each.index == index)
        due = max(
            noticed + timedelta(seconds=options.snapshot_delay_seconds),
            (created or noticed) + timedelta(seconds=options.snapshot_interval_seconds),
        )
        if due > ctx.now:
            ctx.wake_at(due)
        return due > ctx.now

    async def _create(
        self, stored: Sequence[AnyResourceSnapshot], index: int, manifests: Sequence[kb.Json]
    ) -> Snapshot:
        """Creates the parts that the index lacks, the master first."""
        ctx, placement = self._ctx, self._placement
        parts, hash = split(manifests), digest(manifests)
        names = snapshot_names(placement.name, index, len(parts))
        await ctx.confirm_current()
        await children.update_history(ctx, stored, index, placement.spec.revision_history_limit)
        existing = {each.name for each in stored}
        for position, (name, part) in enumerate(zip(names, parts, strict=True)):
            if name in existing:
                continue
            labels = {PLACEMENT_LABEL: placement.name, RESOURCE_INDEX_LABEL: str(index)}
            annotations = {SUBINDEX_ANNOTATION: str(position - 1)}
            if position == 0:
                labels[LATEST_LABEL] = "true"
                annotations = {
                    HASH_ANNOTATION: hash,
                    PARTS_ANNOTATION: str(len(parts)),
                    ENVELOPES_ANNOTATION: str(sum(map(is_wrapper, manifests))),
                    SELECTORS_ANNOTATION: self._selectors,
                }
            metadata = {"name": name, "labels": labels, "annotations": annotations}
            manifest = {"metadata": metadata, "spec": {"selectedResources": part}}
            try:
                await children.create(ctx, self._kind, manifest, owned=True)
            except kb.ApiError as error:
                raise kb.Failed("SnapshotFailed", f"{name}: {kb.redact_error(error)}") from None
        self._contents[index] = parts
        return Snapshot.of(index, names, hash, parts)
