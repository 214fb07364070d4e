"""Removes objects from a Work. Each is deleted, or else released and left on the member.

An object is deleted only if the agent created it, no other Work references it, and either no data
is lost or the Work has `kubebus.dev/delete-claims`. `volume_claims` has the rules for claims.
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass

import kubebus as kb
from kubebus_schemas.apis.work import Identifier
from kubebus_schemas.kinds import Namespace
from kubebus_services.membership.agent import (
    contained_objects,
    ownership,
    recreation,
    volume_claims,
)
from kubebus_services.membership.agent.applied_works import AppliedWorks
from kubebus_services.membership.agent.manifests import Identity, in_waves
from kubebus_services.membership.agent.ownership import Holder, LiveObject
from kubebus_services.membership.agent.progress import Progress
from kubebus_services.membership.agent.rest_mapper import RestMapper
from kubebus_services.membership.agent.server_side_apply import patch_metadata
from kubebus_services.membership.agent.state import SharedState
from kubebus_services.membership.protocol import WorkVersion


class _RetryLater(Exception):
    """The Work keeps holding the object until a later sync."""


@dataclass(frozen=True)
class Remover:
    """Removes objects from one Work, during one sync."""

    state: SharedState
    applied_works: AppliedWorks
    mapper: RestMapper
    claim_owners: volume_claims.ClaimOwners
    applied: Set[Identity]
    """The objects that this sync applies."""
    requested: Set[Identity]
    """The objects that any Work of the batch names, even one that cannot be applied yet."""
    version: WorkVersion
    holder: Holder
    progress: Progress

    async def remove_all(self, resources: Sequence[Identifier]) -> list[Identifier]:
        """Returns the resources that the Work still holds, such as those that are terminating."""
        removed, progress = set(), self.progress

        async def attempt(resource: Identifier) -> None:
            identity = Identity.of(resource)
            try:
                api = await self.mapper.in_any_version(resource)
                self.state.up_to_date.pop(identity, None)
                self.state.recreating.pop(identity, None)
                if api and api.namespaced == bool(resource.namespace):
                    async with self.state.lock(identity):
                        await self._remove(api, identity)
                removed.add(resource)
            except _RetryLater:
                pass
            except kb.KubeError as error:
                cause = kb.redact_error(error, {"kind": resource.kind})
                progress.problem = max(progress.problem, f"cannot remove {identity}: {cause}")

        await in_waves(attempt, resources, lambda each: -Identity.of(each).wave)
        remaining = [each for each in resources if each not in removed]
        progress.waiting = bool(remaining)
        return remaining

    async def _remove(self, api: kb.Api, identity: Identity) -> None:
        holder = self.holder
        if (document := await self.state.kube.get(api, identity.key)) is None:
            return
        live = await self.applied_works.with_holders(document, holder)
        if not live.held_by(holder):
            return
        others, orphaning = live.others(holder), self.version.intent == "orphan"
        is_moving = not orphaning and identity in self.requested
        if is_moving and not any(each.is_sibling_of(holder) for each in others):
            raise _RetryLater  # another part of the placement has to hold it first
        try:
            reason = "nothing asked for its deletion"
            if not (orphaning or others):
                reason = await self._reason_to_keep(api, live)
            if not reason:
                await self._delete(api, document)
                return
            patch = ownership.release_patch(live, holder, orphaning=orphaning)
            await patch_metadata(self.state.kube, api, document, patch)
        except (kb.Conflict, kb.NotFound):
            raise _RetryLater from None
        for each in others:
            self.state.requeue(each)  # it may now be the Work that writes the object
        if not others:
            self.progress.left[identity] = reason

    async def _reason_to_keep(self, api: kb.Api, live: LiveObject) -> str:
        """Why the object must not be deleted. Empty if it may be."""
        if reason := ownership.reason_to_keep(live):
            return reason
        if live.metadata.get("deletionTimestamp"):
            raise _RetryLater
        if self.applied and recreation.is_running_job_with_ttl(live.document):
            raise _RetryLater
        if contained_objects.is_container(api):
            return await self._reason_to_keep_container(api, live.document)
        if self.version.delete_claims:
            return ""
        return await self.claim_owners.reason_to_keep(api, live.document)

    async def _reason_to_keep_container(self, api: kb.Api, document: kb.Json) -> str:
        name, records = document["metadata"]["name"], self.applied_works
        # AppliedWorks list an object before it exists, so this also covers one being created.
        is_namespace = api.resource == Namespace.api.resource
        if is_namespace and await records.others_use_namespace(name, self.holder):
            return "another Work has objects in it"
        try:
            content = await contained_objects.find_one(self.state.kube, api, document)
        except contained_objects.Unlistable as error:
            return str(error)
        if content is None:
            return ""
        identity = Identity.of_document(content)
        if identity not in self.applied and await records.placement_holds(content, self.holder):
            raise _RetryLater  # the placement is about to remove that object too
        return f"it holds {identity}"

    async def _delete(self, api: kb.Api, document: kb.Json) -> None:
        kube, key = self.state.kube, kb.Key.of(document)
        if volume_claims.has_claim_templates(api):
            if self.version.delete_claims:
                await volume_claims.delete_claims_of(kube, document)
            else:
                self.progress.left.update(await volume_claims.retained_claims_of(kube, document))
            if not await volume_claims.detach_claims_from(kube, api, document):
                raise _RetryLater
        await kube.delete(api, key, preconditions={"uid": document["metadata"]["uid"]})
        if await kube.get(api, key):
            raise _RetryLater
