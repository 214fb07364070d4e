"""Applies one manifest to the member: it creates, adopts, updates or recreates the object."""

import contextlib
from collections.abc import Collection, Sequence
from http import HTTPStatus
from typing import NamedTuple

from msgspec.structs import replace

import kubebus as kb
from kubebus_schemas.apis.fleet.differences import Difference
from kubebus_schemas.apis.portability import AUTOSCALERS, ScaleTarget, scale_target
from kubebus_schemas.core.documents import (
    annotations_of,
    digest,
    resource_version_of,
    with_metadata,
)
from kubebus_schemas.wire.redaction import known_secret_paths
from kubebus_services.membership.agent import ownership, recreation, retained_fields, volume_claims
from kubebus_services.membership.agent.applied_works import AppliedWorks
from kubebus_services.membership.agent.bootstrap import ensure_namespace
from kubebus_services.membership.agent.comparison import Comparison, differences
from kubebus_services.membership.agent.manifests import (
    SPEC_HASH,
    Identity,
    Manifest,
    ManifestError,
    prepare,
)
from kubebus_services.membership.agent.ownership import Holder, LiveObject
from kubebus_services.membership.agent.server_side_apply import Writer, patch_metadata
from kubebus_services.membership.agent.service_conflicts import check_compatible
from kubebus_services.membership.agent.state import SharedState
from kubebus_services.membership.protocol import ManifestDetails

_CONFLICT_RETRIES = 3
_TERMINATING = "it is being deleted, and will then be made again"


class Applied(NamedTuple):
    document: kb.Json
    """The object as the member now has it."""
    adopted: bool = False
    """The object existed already, and this apply took it over."""
    drifts: tuple[Difference, ...] = ()
    """Under FullComparison: what the member has besides the placed fields."""


class Applier:
    """Lasts for one sync, which applies `manifests`."""

    def __init__(
        self, state: SharedState, applied_works: AppliedWorks, manifests: Collection[Manifest]
    ) -> None:
        self._state = state
        self._applied_works = applied_works
        self._kube = state.kube
        self._placed_scale_targets = {
            scale_target(each.content)
            for each in manifests
            if (each.identity.group, each.identity.kind) == (AUTOSCALERS.group, AUTOSCALERS.kind)
        }
        self._autoscalers: dict[str, dict[ScaleTarget, kb.Json]] = {}

    async def apply(self, manifest: Manifest, api: kb.Api, holder: Holder) -> Applied:
        """An object that already matches is not written."""
        applied = await self._apply_with_retries(manifest, api, holder)
        if manifest.request.strategy.comparison_option != "FullComparison":
            return applied
        remaining = await self.compare(manifest, api, applied.document)
        return applied._replace(drifts=remaining.differences)

    async def _apply_with_retries(self, manifest: Manifest, api: kb.Api, holder: Holder) -> Applied:
        async with self._state.lock(manifest.identity):
            # A conflict needs a fresh read and no delay, so these attempts do not back off.
            for _ in range(_CONFLICT_RETRIES):
                with contextlib.suppress(kb.Conflict, kb.AlreadyExists):
                    return await self._apply(manifest, api, holder)
            return await self._apply(manifest, api, holder)

    async def _apply(self, manifest: Manifest, api: kb.Api, holder: Holder) -> Applied:
        strategy = manifest.request.strategy
        force = strategy.type != "ServerSideApply" or strategy.server_side_apply_config.force
        writer = Writer(self._kube, api, force)
        document = await self._kube.get(api, manifest.identity.key)
        if document is None:
            return Applied(await self._create(writer, manifest, [holder]))
        live = await self._applied_works.with_holders(document, holder)
        if live.metadata.get("deletionTimestamp"):
            raise ManifestError("ManifestApplyFailed", _TERMINATING)
        if manifest.may_not_overwrite and not (live.created_by_agent or live.held_by(holder)):
            # A placement's copy comes from the same hub object, and may lag during a rollout.
            if all(each.family != "fleet" for each in live.holders):
                check_compatible(manifest, document)
            return Applied(document)
        ownership.check_may_hold(live, holder, strategy)
        is_compared = await self._check_no_difference(manifest, api, live)
        adopted = not live.is_managed
        if patch := ownership.hold_patch(live, holder):
            document = await patch_metadata(self._kube, api, document, patch)
        if ownership.is_writer(live, holder):
            live = live._replace(document=document, holders=[*live.holders, holder])
            document = await self._update(writer, manifest, live, unless_changed=is_compared)
        return Applied(document, adopted)

    async def compare(self, manifest: Manifest, api: kb.Api, document: kb.Json) -> Comparison:
        """A value that the member decides, such as an autoscaled count, is no difference."""
        wanted = await self._with_retained_values(manifest, prepare(manifest), document)
        secret, is_degraded = known_secret_paths(api.resource), False
        if manifest.request.strategy.comparison_option == "PartialComparison":
            try:
                wanted = await Writer(self._kube, api, force=True).dry_run(wanted)
            except kb.ApiError as error:
                if error.code != HTTPStatus.UNPROCESSABLE_ENTITY:
                    raise
                is_degraded = True
        wanted = retained_fields.with_generated_values(manifest.identity, wanted, document)
        return Comparison(differences(wanted, document, secret), is_degraded)

    async def _check_no_difference(self, manifest: Manifest, api: kb.Api, live: LiveObject) -> bool:
        """Raises if a difference forbids the apply. Returns whether one would have."""
        strategy, document = manifest.request.strategy, live.document
        is_held = any(each.family == "fleet" for each in live.holders)
        if is_held:
            if strategy.when_to_apply != "IfNotDrifted" or _is_edited(prepare(manifest), document):
                return False
        elif strategy.when_to_take_over != "IfNoDiff":
            return False
        if not (found := await self.compare(manifest, api, document)).differences:
            return True
        details = ManifestDetails(live.metadata.get("generation", 0))
        if is_held:
            message = "it was changed on the member; undo that, or change the hub's object"
            details = replace(details, drifts=found.differences)
            raise ManifestError(found.reason("FoundDrifts"), message, details)
        message = "it exists with other values; make the two alike, or change whenToTakeOver"
        raise ManifestError("FailedToTakeOver", message, replace(details, diffs=found.differences))

    async def _create(
        self, writer: Writer, manifest: Manifest, holders: Sequence[Holder]
    ) -> kb.Json:
        identity = manifest.identity
        if manifest.request.work.family == "karmada" and writer.api.namespaced:
            await ensure_namespace(self._kube, identity.key.namespace)
        wanted = _annotated(manifest, holders, created=True)
        placed = retained_fields.replicas_of(wanted)
        # An autoscaled workload returns at its previous size, or its pods would be deleted.
        if placed is not None and (autoscaler := await self._autoscaler_of(identity)):
            previous = self._state.recreating.get(identity, 0)
            count = max(placed, previous, retained_fields.autoscaled_replicas(autoscaler))
            wanted = wanted | {"spec": wanted["spec"] | {"replicas": count}}
        document = await writer.create(wanted)
        self._state.recreating.pop(identity, None)
        self._state.up_to_date[identity] = resource_version_of(document), digest(wanted)
        return document

    async def _with_retained_values(
        self, manifest: Manifest, placed: kb.Json, document: kb.Json
    ) -> kb.Json:
        """Returns `placed` itself if the member has no value to keep."""
        wanted = retained_fields.with_members_values(manifest.identity, placed, document)
        if await self._member_decides_replicas(manifest.identity, wanted, document):
            edited = _is_edited(placed, document)
            return retained_fields.with_members_replicas(wanted, document, edited=edited)
        return wanted

    async def _update(
        self, writer: Writer, manifest: Manifest, live: LiveObject, *, unless_changed: bool
    ) -> kb.Json:
        identity, document = manifest.identity, live.document
        placed = _annotated(manifest, live.holders, created=live.created_by_agent)
        edited = _is_edited(placed, document)
        wanted = await self._with_retained_values(manifest, placed, document)
        fingerprint = digest(wanted)
        if self._state.up_to_date.get(identity) == (resource_version_of(document), fingerprint):
            return document
        if (
            unless_changed or wanted is not placed
        ):  # a retained value must not overwrite a newer one
            wanted = with_metadata(wanted, resourceVersion=resource_version_of(document))
        wanted = with_metadata(wanted, uid=live.metadata["uid"])
        may_recreate = await self._may_recreate(writer.api, manifest, live)
        # A Job that was recreated on the hub is meant to run again, even if it is identical.
        if may_recreate and manifest.is_job:
            return await self._recreate(writer, manifest, live)
        try:
            document = await writer.update(wanted, document, edited=edited)
        except kb.ApiError as error:
            if may_recreate and error.code == HTTPStatus.UNPROCESSABLE_ENTITY:
                return await self._recreate(writer, manifest, live)
            raise
        self._state.up_to_date[identity] = resource_version_of(document), fingerprint
        return document

    async def _may_recreate(self, api: kb.Api, manifest: Manifest, live: LiveObject) -> bool:
        return (
            recreation.was_recreated_on_hub(manifest.content, live.document)
            and recreation.has_no_local_data(manifest.identity, live.document)
            and not ownership.reason_to_keep(live)
            and not await volume_claims.ClaimOwners(self._kube).reason_to_keep(api, live.document)
        )

    async def _recreate(self, writer: Writer, manifest: Manifest, live: LiveObject) -> kb.Json:
        api, key, document = writer.api, manifest.identity.key, live.document
        wanted = _annotated(manifest, live.holders, created=True)
        if refusal := await kb.dry_run(self._kube.create, api, wanted):
            raise refusal
        self._state.recreating[manifest.identity] = retained_fields.replicas_of(document) or 0
        same_uid = {"uid": live.metadata["uid"]}
        if recreation.can_adopt_pods(wanted, document):
            await self._kube.delete(api, key, preconditions=same_uid, propagation="Orphan")
        elif await volume_claims.detach_claims_from(self._kube, api, document):
            await self._kube.delete(api, key, preconditions=same_uid)
        if await self._kube.get(api, key):
            raise ManifestError("ManifestApplyFailed", _TERMINATING)
        return await self._create(writer, manifest, live.holders)

    async def _member_decides_replicas(
        self, identity: Identity, wanted: kb.Json, document: kb.Json
    ) -> bool:
        ours, theirs = map(retained_fields.replicas_of, (wanted, document))
        if theirs is None or ours == theirs:
            return False
        # An autoscaler that this sync is about to create counts too.
        autoscaled = identity in self._placed_scale_targets or await self._autoscaler_of(identity)
        return ours is None or bool(autoscaled)

    async def _autoscaler_of(self, identity: Identity) -> kb.Json | None:
        namespace = identity.key.namespace
        if namespace and namespace not in self._autoscalers:
            found = await self._kube.list(AUTOSCALERS, namespace)
            self._autoscalers[namespace] = {scale_target(each): each for each in found}
        return self._autoscalers.get(namespace, {}).get(identity)


def _is_edited(placed: kb.Json, document: kb.Json) -> bool:
    """Whether the manifest has changed since it was last applied to the object."""
    return annotations_of(placed).get(SPEC_HASH) not in (
        None,
        annotations_of(document).get(SPEC_HASH),
    )


def _annotated(manifest: Manifest, holders: Sequence[Holder], *, created: bool) -> kb.Json:
    wanted = prepare(manifest)
    annotations = ownership.ownership_annotations(manifest.identity.key, holders, created=created)
    wanted["metadata"]["annotations"] |= annotations
    return wanted
