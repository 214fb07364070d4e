"""Creates the pods that a scale plan asks for."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import kubebus as kb
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.kinds import Pod
from kubebus_services.collaset.pods import pod_manifest
from kubebus_services.collaset.pool import Entries
from kubebus_services.collaset.revisions import History
from kubebus_services.collaset.shared import WRITES_AT_ONCE
from kubebus_services.collaset.vocabulary import (
    JUST_CREATED,
    PIN,
    POD_NAME,
    POD_NAME_UNUSED,
    RECREATING,
)

_HOPELESS_BATCHES = 2


@dataclass
class Creator:
    ctx: kb.Context
    collaset: CollaSet
    history: History
    entries: Entries
    """Updated with what is learnt on the way: spent names and better pins."""
    created: dict[int, Pod] = field(default_factory=dict)
    errors: dict[int, kb.KubeError] = field(default_factory=dict)

    async def create(self, ids: list[int]) -> None:
        """One failure stops no other ID, but a revision that keeps failing is tried sparingly."""
        groups: dict[tuple[bool, str], list[int]] = {}
        for id in ids:
            groups.setdefault((RECREATING in self.entries[id], self.entries[id][PIN]), []).append(
                id
            )
        for group in groups.values():
            hopeless = 0
            for batch in _doubling_batches(group):
                await kb.together(*map(self._create, batch))
                hopeless = hopeless + 1 if self.errors.keys() >= set(batch) else 0
                if hopeless == _HOPELESS_BATCHES:
                    break
            await self._unpin_if_refused([id for id in group if id not in self.created])

    def _manifest(self, id: int, revision: str) -> kb.Json:
        entry = self.entries[id]
        return pod_manifest(
            self.collaset,
            self.history,
            revision,
            id,
            entry[POD_NAME],
            self.ctx.now,
            first=JUST_CREATED in entry,
        )

    async def _create(self, id: int) -> None:
        try:
            self.created[id] = await self.ctx.create(Pod, self._manifest(id, self.entries[id][PIN]))
        except kb.AlreadyExists:
            # The next pass looks the name up, and finds our own pod or someone else's.
            del self.entries[id][POD_NAME_UNUSED]
            self.ctx.wake_after(0)
        except kb.KubeError as error:
            self.errors[id] = error

    async def _unpin_if_refused(self, unfilled: list[int]) -> None:
        """An ID that never ran its pinned revision need not stay on one that is refused."""
        errors = [self.errors.get(id) for id in unfilled]
        refused = any(isinstance(e, kb.ApiError) and e.code in (400, 403, 422) for e in errors)
        movable = [
            id
            for id in unfilled
            if self.entries[id].keys() & {JUST_CREATED, RECREATING}
            and not self.history.is_updated(self.entries[id][PIN])
        ]
        if refused and movable:
            with contextlib.suppress(kb.KubeError):
                manifest = self._manifest(movable[0], self.history.updated)
                await self.ctx.create(Pod, manifest, dry_run=True)
                for id in movable:
                    self.entries[id][PIN] = self.history.updated


def _doubling_batches(ids: list[int]) -> Iterator[list[int]]:
    start, size = 0, 1
    while start < len(ids):
        yield ids[start : start + size]
        start, size = start + size, min(size * 2, WRITES_AT_ONCE)
