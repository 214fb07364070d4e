"""Creates the pods that a scale plan asks for, each after its claims."""

import contextlib
import itertools
from collections.abc import Iterator

import kubebus as kb
from kubebus_schemas import pod_lifecycle as lifecycle
from kubebus_schemas.collaset import JUST_CREATED, ORIGIN_ID
from kubebus_schemas.kinds import Pod
from kubebus_services.collaset import shared
from kubebus_services.collaset.claim_templates import claim_manifest
from kubebus_services.collaset.claims import Claim, adopt, in_use
from kubebus_services.collaset.pods import instance_id, names_by_id, pod_manifest
from kubebus_services.collaset.pool import Entries, partners
from kubebus_services.collaset.replacement import origin_label
from kubebus_services.collaset.roster import Roster
from kubebus_services.collaset.vocabulary import (
    PAIR_ORIGIN_NAME,
    PIN,
    POD_NAME,
    POD_NAME_UNUSED,
    RECREATING,
)

_HOPELESS_BATCHES = 2


class Creator:
    def __init__(self, ctx: kb.Context, roster: Roster, entries: Entries) -> None:
        self.ctx, self.collaset = ctx, roster.collaset
        self.history, self.claims = roster.history, roster.claims
        self.entries = entries
        """Updated with what is learnt on the way: spent names and better pins."""
        self.origins = {new: roster.holders[old] for old, new in partners(entries).items()}
        self.created: dict[int, Pod] = {}
        self.errors: dict[int, kb.KubeError | kb.Failed] = {}

    async def create(self, ids: list[int]) -> None:
        """One failure stops no other ID, but a revision that keeps failing is tried sparingly."""
        groups: dict[tuple[bool, str], list[int]] = {}
        await self._check_for_orphans(ids)
        for id in (id for id in ids if id not in self.errors):
            entry = self.entries[id]
            groups.setdefault((RECREATING in entry, entry[PIN]), []).append(id)
        for group in groups.values():
            hopeless = 0
            for batch in _doubling_batches(group):
                await kb.together(*map(self._fill, batch))
                hopeless = hopeless + 1 if self.errors.keys() >= set(batch) else 0
                if hopeless == _HOPELESS_BATCHES:
                    break
            await self._unpin_if_refused([id for id in group if id not in self.created])

    async def _check_for_orphans(self, ids: list[int]) -> None:
        """An earlier set may have left its pods running. Two must not write to one volume."""
        to_adopt = {
            claim.name: id
            for id in ids
            for claim in self.claims.for_pod(id, self.entries[id][PIN]).values()
            if claim and not self.collaset.controls(claim)
        }
        for pod in await self.ctx.fetch_all(Pod, lifecycle.CONTROLLED) if to_adopt else ():
            for name in in_use([pod]) & to_adopt.keys():
                if instance_id(pod) == to_adopt[name]:
                    self.errors[to_adopt[name]] = kb.Failed(
                        "ScaleOutFailed",
                        f"pod {pod.name} still runs with claim {name}; "
                        "add the pod to spec.scaleStrategy.podToInclude, or delete it",
                    )

    async def _fill(self, id: int) -> None:
        revision = self.entries[id][PIN]
        templates = self.history.claim_templates(revision)
        try:
            claims = {
                name: await self._provide_claim(id, templates[name], claim)
                for name, claim in self.claims.for_pod(id, revision).items()
            }
            await self._create_pod(id, claims)
        except kb.KubeError as error:
            self.errors[id] = error
        if origin := self.origins.get(id):
            self._tell_of_partner(id, origin)

    async def _provide_claim(self, id: int, template: kb.Json, claim: Claim | None) -> str:
        if claim is None:
            claim = await self._create_claim(id, template)
        elif not self.collaset.controls(claim):
            await self.ctx.patch(*adopt(self.collaset, claim, id), strategic=True)
        return claim.name

    async def _create_claim(self, id: int, template: kb.Json) -> Claim:
        """A name may still be held by a claim that is terminating, or that was excluded."""
        collisions = itertools.count()
        while True:
            manifest = claim_manifest(self.collaset, template, id, next(collisions))
            try:
                return await self.ctx.create(Claim, manifest)
            except kb.AlreadyExists:
                other = await self.ctx.fetch(Claim, manifest["metadata"]["name"])
            if other is None:
                raise kb.Outdated
            alike = manifest["metadata"]["labels"].items() <= other.labels.items()
            if alike and self.collaset.controls(other) and not other.deleting:
                return other

    async def _create_pod(self, id: int, claims: dict[str, str]) -> None:
        entry = self.entries[id]
        stage = lifecycle.CREATING if JUST_CREATED in entry else lifecycle.COMPLETING
        labels = {stage: lifecycle.nanoseconds(self.ctx.now)}
        if origin := self.origins.get(id):
            labels[PAIR_ORIGIN_NAME] = origin_label(origin.name)
        name = entry[POD_NAME]
        manifest = pod_manifest(self.collaset, self.history, entry[PIN], id, name, claims, labels)
        try:
            self.created[id] = await self.ctx.create(Pod, manifest)
        except kb.AlreadyExists:
            other = await self.ctx.fetch(Pod, name)
            if names_by_id(self.collaset) and other and not self.collaset.controls(other):
                raise
            # The next pass looks at the pod, or chooses another name.
            del entry[POD_NAME_UNUSED]
            self.ctx.wake_after(0)

    def _tell_of_partner(self, id: int, origin: Pod) -> None:
        if partner := self.created.get(id):
            message = f"created pod {partner.name} to replace this one"
            self.ctx.event("CreatePairTarget", message, about=origin)
        elif isinstance(error := self.errors.get(id), kb.ApiError):
            cause = "a quota is full" if error.exceeds_quota else error.message
            message = f"pod {origin.name} stays, as its replacement cannot be created: {cause}"
            self.ctx.event("ReplaceTarget", message, warning=True)

    async def _unpin_if_refused(self, unfilled: list[int]) -> None:
        """An ID that never ran its pinned revision need not stay on one that is refused."""
        errors = [self.errors.get(id) for id in unfilled]
        refused = any(isinstance(e, kb.ApiError) and e.code in (400, 403, 422) for e in errors)
        movable = [
            id
            for id in unfilled
            if self.entries[id].keys() & {JUST_CREATED, RECREATING}
            and ORIGIN_ID not in self.entries[id]
            and not self.history.is_updated(self.entries[id][PIN])
        ]
        if refused and movable:
            ctx, collaset, history = self.ctx, self.collaset, self.history
            with contextlib.suppress(kb.KubeError):
                await shared.try_claims(ctx, collaset, history, self.claims, movable[0])
                await shared.try_pod(ctx, collaset, history, movable[0])
                for id in movable:
                    self.entries[id][PIN] = history.updated


def _doubling_batches(ids: list[int]) -> Iterator[list[int]]:
    start, size = 0, 1
    while start < len(ids):
        yield ids[start : start + size]
        start, size = start + size, min(size * 2, shared.WRITES_AT_ONCE)
