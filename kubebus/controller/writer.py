"""Sends the writes of one reconcile.

Each write has UID and resourceVersion preconditions, and a conflict restarts the reconcile. Its
response is cached until the watch reaches that version, so a reconciler reads its own writes.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator
from typing import Any

from kubebus.cache.typed import refresh
from kubebus.controller.outcomes import Outdated
from kubebus.controller.sources import ObjectState, Sources
from kubebus.kube.client import Kube, PatchType
from kubebus.kube.errors import ApiError, Conflict, NotFound, Unreachable
from kubebus.runtime.tasks import together
from kubebus_schemas.core.objects import Api, Json, Key, Object

_RECENT_SECONDS = 1.0
"""For this long, the response to a patch is as good as another read."""


class Writer:
    def __init__(
        self, service: str, obj: Object, sources: Sources, kube: Kube, state: ObjectState
    ) -> None:
        self.service = service
        self.obj = obj
        self.kube = kube
        self._sources = sources
        self.state = state
        self._may_write = state.verified
        self._verifying = asyncio.Lock()
        self._last_patch: tuple[float, Json | None] = -math.inf, None
        """When the reconciled object itself was last patched, and the response."""

    async def refresh(self, api: Api, key: Key) -> Json | None:
        return await refresh(self.kube, api, key, self._sources.caches_of(api))

    async def confirm_current(self, target: Object) -> None:
        at, current = self._last_patch
        just_patched = time.monotonic() - at < _RECENT_SECONDS and target is self.obj
        if not just_patched:
            current = await self.refresh(target.api, target.key)
        seen, stored = target.metadata, current["metadata"] if current else {}
        if (stored.get("uid"), stored.get("generation", 0), "deletionTimestamp" in stored) != (
            seen.uid,
            seen.generation,
            target.deleting,
        ):
            raise Outdated(f"{target.api.kind} {target.key} was edited, replaced or deleted")

    async def create(self, api: Api, manifest: Json, dry_run: bool, strict: bool) -> Json:
        async with self._writing(dry_run):
            document = await self.kube.create(api, manifest, dry_run=dry_run, strict=strict)
            return self._written(api, document, dry_run)

    async def patch(
        self,
        api: Api,
        key: Key,
        preconditions: Json,
        patch: Json | list[Json],
        type: PatchType,
        *,
        subresource: str | None = None,
        dry_run: bool = False,
    ) -> Json:
        if isinstance(patch, list):
            checks = ({"path": f"/metadata/{k}", "value": v} for k, v in preconditions.items())
            patch, type = [*patch, *({"op": "add"} | each for each in checks)], "json"
        else:
            patch = patch | {"metadata": patch.get("metadata", {}) | preconditions}
        async with self._writing(dry_run), self._restart_on_conflict(api, key, preconditions):
            document = await self.kube.patch(
                api, key, patch, type=type, subresource=subresource, dry_run=dry_run
            )
            if (api, key) == (self.obj.api, self.obj.key) and not dry_run:
                self._last_patch = time.monotonic(), document
                self.state.woken = True  # or an edit that undid this patch would pass for none
            return self._written(api, document, dry_run)

    async def delete(self, target: Object, grace_seconds: int | None) -> None:
        api, key, preconditions = target.api, target.key, preconditions_of(target)
        async with self._writing(False), self._restart_on_conflict(api, key, preconditions):
            reply = await self.kube.delete(
                api, key, preconditions=preconditions, grace_seconds=grace_seconds
            )
            for cache in self._sources.caches_of(api):
                if reply.get("metadata", {}).get("deletionTimestamp"):
                    cache.observe(reply)
                else:
                    version = int(target.metadata.resource_version)
                    cache.observe_deleted(key, target.metadata.uid, version)

    def _written(self, api: Api, document: Json, dry_run: bool) -> Json:
        for cache in () if dry_run else self._sources.caches_of(api):
            cache.observe(document)
        return document

    @contextlib.asynccontextmanager
    async def _writing(self, dry_run: bool) -> AsyncIterator[None]:
        if not (dry_run or self._may_write):
            await self._verify()
            raise Outdated("it was reread after a handover, or after a write with no response")
        try:
            yield
        except (ApiError, Unreachable, asyncio.CancelledError) as error:
            refused = isinstance(error, ApiError) and (error.code < 500 or error.rejects_content)
            if not (dry_run or refused):
                # The API server may have applied the write although we saw no success.
                self.state.verified, self.state.unverified_since = False, time.monotonic()
            raise

    async def _verify(self) -> None:
        """Rereads the object and its children, after a handover or a write with no response."""
        async with self._verifying:
            if not self.state.verified:
                key, since = self.obj.key, self.state.unverified_since
                await together(
                    self._sources.primary.refresh(key),
                    *(cache.refresh_children(key, since) for cache in self._sources.owns.values()),
                )
                self.state.verified = True

    @contextlib.asynccontextmanager
    async def _restart_on_conflict(
        self, api: Api, key: Key, preconditions: Json
    ) -> AsyncIterator[None]:
        try:
            yield
        except ApiError as error:
            replaced = error.code == 422 and "metadata.uid" in error.message
            vanished = isinstance(error, NotFound) and "uid" in preconditions
            if not (replaced or vanished or isinstance(error, Conflict)):
                raise
            await self.refresh(api, key)
            raise Outdated(f"a write to {api.kind} {key} conflicted with a change") from error


def preconditions_of(target: Object) -> dict[str, Any]:
    return {"uid": target.metadata.uid, "resourceVersion": target.metadata.resource_version}
