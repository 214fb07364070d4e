"""Applies one object to the member, or lets go of it."""

import asyncio
import contextlib
import weakref
from collections.abc import Callable
from typing import Literal, TypeAlias

import kubebus as kb
from kubebus_schemas.kinds import Namespace
from kubebus_schemas.objects import Key
from kubebus_schemas.work import Identifier
from kubebus_services.membership.agent import claims
from kubebus_services.membership.agent.claims import Claim, Owned
from kubebus_services.membership.agent.ledgers import Ledgers
from kubebus_services.membership.agent.manifests import (
    SPEC_HASH,
    Identity,
    Manifest,
    as_applied,
    digest,
)
from kubebus_services.membership.agent.takeover import MANAGER

Parting: TypeAlias = Literal["delete", "orphan", "hand over"]
"""`hand over` keeps the claim until another part of the placement has one."""


class Objects:
    def __init__(
        self, kube: kb.Kube, ledgers: Ledgers, on_release: Callable[[Claim], None]
    ) -> None:
        self._kube = kube
        self._ledgers = ledgers
        self._on_release = on_release
        """Called with each claim that remains on an object after another has gone."""
        self._locks = weakref.WeakValueDictionary[Identity, asyncio.Lock]()
        self._in_step: dict[Identity, tuple[str, str]] = {}
        """The resourceVersion at which an object was last seen to match, and what it matched."""

    async def apply(self, manifest: Manifest, api: kb.Api, claim: Claim) -> kb.Json:
        """Returns the object as the member has it. One that already matches is not written."""
        identity = manifest.identity
        async with self._locks.setdefault(identity, asyncio.Lock()):
            document = await self._kube.get(api, identity.key)
            if document is None:
                if claim.family == "karmada" and api.namespaced:
                    await self._ensure_namespace(identity.key.namespace)
                return await self._write(manifest, api, None, [claim])
            owned = await self._ledgers.with_claims(document, claim)
            claims.check_may_claim(owned, claim, manifest.envelope.strategy)
            if patch := claims.claiming_patch(owned, claim):
                document = await self._patch_metadata(api, owned, patch)
            if not claims.is_writer(owned, claim):
                return document
            holders = owned.claims if owned.held_by(claim) else [*owned.claims, claim]
            return await self._write(manifest, api, document, list(holders))

    async def _write(
        self, manifest: Manifest, api: kb.Api, live: kb.Json | None, holders: list[Claim]
    ) -> kb.Json:
        identity, strategy = manifest.identity, manifest.envelope.strategy
        wanted = as_applied(manifest)
        # All Works share one field manager, so each must repeat the others' claims.
        wanted["metadata"]["ownerReferences"] = [each.reference for each in holders]
        force = strategy.type != "ServerSideApply" or strategy.server_side_apply_config.force
        fingerprint = digest(wanted)

        async def send(dry_run: bool) -> kb.Json:
            return await self._kube.patch(
                api,
                identity.key,
                wanted,
                type="apply",
                manager=MANAGER,
                force=force,
                dry_run=dry_run,
            )

        if live is None:
            live = await send(dry_run=False)
        elif self._in_step.get(identity) != (live["metadata"]["resourceVersion"], fingerprint):
            wanted["metadata"]["uid"] = live["metadata"]["uid"]
            edited = _spec_hash(wanted) not in (None, _spec_hash(live))
            if edited or _content(await send(dry_run=True)) != _content(live):
                live = await send(dry_run=False)
        self._in_step[identity] = (live["metadata"]["resourceVersion"], fingerprint)
        return live

    async def _ensure_namespace(self, name: str) -> None:
        if await self._kube.get(Namespace.api, Key("", name)) is None:
            with contextlib.suppress(kb.AlreadyExists):
                await self._kube.create(Namespace.api, {"metadata": {"name": name}})

    async def release(
        self, resource: Identifier, api: kb.Api | None, claim: Claim, parting: Parting
    ) -> bool:
        """Whether the claim is now gone. A deleted object keeps it for as long as it lingers."""
        identity = Identity.of(resource)
        self._in_step.pop(identity, None)
        if api is None or api.namespaced != bool(resource.namespace):
            return True
        async with self._locks.setdefault(identity, asyncio.Lock()):
            if (document := await self._kube.get(api, identity.key)) is None:
                return True
            owned = await self._ledgers.with_claims(document, claim)
            try:
                return not owned.held_by(claim) or await self._part(api, owned, claim, parting)
            except (kb.Conflict, kb.NotFound):
                return False

    async def _part(self, api: kb.Api, owned: Owned, claim: Claim, parting: Parting) -> bool:
        key, others = Key.of(owned.document), owned.others(claim)
        if parting == "hand over" and not any(each.is_sibling_of(claim) for each in others):
            return False
        if parting == "delete" and await self._may_delete(api, owned, claim):
            if not owned.metadata.get("deletionTimestamp"):
                await self._kube.delete(api, key, preconditions={"uid": owned.metadata["uid"]})
            return await self._kube.get(api, key) is None
        patch = claims.releasing_patch(owned, claim, orphaning=parting == "orphan")
        await self._patch_metadata(api, owned, patch)
        for each in others:
            self._on_release(each)
        return True

    async def _may_delete(self, api: kb.Api, owned: Owned, claim: Claim) -> bool:
        if not claims.goes_with(owned, claim):
            return False
        return api.resource != Namespace.api.resource or (
            not await self._ledgers.others_hold_something_in(owned.metadata["name"], claim)
        )

    async def _patch_metadata(self, api: kb.Api, owned: Owned, patch: kb.Json) -> kb.Json:
        metadata = patch | {"resourceVersion": owned.metadata["resourceVersion"]}
        return await self._kube.patch(api, Key.of(owned.document), {"metadata": metadata})


def _spec_hash(document: kb.Json) -> str | None:
    annotations: dict[str, str] = document["metadata"].get("annotations", {})
    return annotations.get(SPEC_HASH)


def _content(document: kb.Json) -> kb.Json:
    """Without what a controller may have changed between two of our requests."""
    unsteady = {"managedFields": None, "resourceVersion": None}
    return document | {"metadata": document["metadata"] | unsteady, "status": None}
