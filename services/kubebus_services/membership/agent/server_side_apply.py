"""Writes one object to the member with a server-side apply."""

import contextlib
from dataclasses import dataclass
from functools import partial

import kubebus as kb
from kubebus_schemas.core.documents import resource_version_of, with_metadata
from kubebus_schemas.core.managed_fields import MUST_NOT_EXIST, take_over
from kubebus_services.membership.agent import duplicate_keys
from kubebus_services.membership.agent.manifests import FIELD_MANAGER


async def patch_metadata(kube: kb.Kube, api: kb.Api, live: kb.Json, patch: kb.Json) -> kb.Json:
    """Raises `Conflict` if the object has changed since `live` was read."""
    metadata = patch | {"resourceVersion": resource_version_of(live)}
    return await kube.patch(api, kb.Key.of(live), {"metadata": metadata})


@dataclass(frozen=True)
class Writer:
    kube: kb.Kube
    api: kb.Api
    force: bool

    async def create(self, wanted: kb.Json) -> kb.Json:
        """Raises `Conflict` if someone else has just created it."""
        wanted = with_metadata(wanted, resourceVersion=MUST_NOT_EXIST)
        return await self._apply(wanted, exists=False)

    async def update(self, wanted: kb.Json, live: kb.Json, *, edited: bool) -> kb.Json:
        """Writes nothing if the object matches. An `edited` manifest is known to differ."""
        if (migrated := await self._migrate_managed_fields(live)) is not live:
            live, wanted = (
                migrated,
                with_metadata(wanted, resourceVersion=resource_version_of(migrated)),
            )
        if edited:
            return await self._apply(wanted)
        # A controller may write the status between two of our requests, so it is not compared.
        apply = partial(self._apply, wanted)
        return await kb.apply_if_changed(apply, live, lambda each: each | {"status": None})

    async def dry_run(self, wanted: kb.Json) -> kb.Json:
        """Returns the object as an update would leave it."""
        return await self._apply(wanted, dry_run=True)

    async def _migrate_managed_fields(self, live: kb.Json) -> kb.Json:
        """Marks the fields of our creates and updates as applied, so an apply can remove them."""
        entries = live["metadata"].get("managedFields") or ()
        ours = [each for each in entries if each.get("manager") == FIELD_MANAGER]
        if all(each.get("operation") == "Apply" for each in ours):
            return live
        managed_fields = take_over(live, FIELD_MANAGER, lambda entry: entry in ours)
        return await patch_metadata(self.kube, self.api, live, {"managedFields": managed_fields})

    async def _apply(
        self, wanted: kb.Json, *, exists: bool = True, dry_run: bool = False
    ) -> kb.Json:
        """Falls back to a create or an update if a list of the manifest repeats a key."""
        try:
            return await self._send(wanted, dry_run)
        except kb.ApiError as error:
            if not (keys := duplicate_keys.from_error(error)):
                raise
        merged = await self._send(duplicate_keys.removed(wanted, keys), dry_run=True)
        if exists:
            full = duplicate_keys.restored(merged, wanted, keys)
            live = await self.kube.replace(self.api, full, manager=FIELD_MANAGER, dry_run=dry_run)
        else:
            # The dry run's result cannot be used: it has generated values, as a Job's selector.
            metadata = {k: v for k, v in wanted["metadata"].items() if k != "resourceVersion"}
            full = wanted | {"metadata": metadata}
            live = await self.kube.create(self.api, full, manager=FIELD_MANAGER)
        # A conflict means that the object has changed, so the next sync returns to it.
        with contextlib.suppress(kb.Conflict):
            live = live if dry_run else await self._migrate_managed_fields(live)
        return live

    async def _send(self, wanted: kb.Json, dry_run: bool) -> kb.Json:
        return await self.kube.patch(
            self.api,
            kb.Key.of(wanted),
            wanted,
            type="apply",
            manager=FIELD_MANAGER,
            force=self.force,
            dry_run=dry_run,
        )
