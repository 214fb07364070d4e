"""Under `OriginalResource`, writes the status that the one member reports to the hub's objects."""

import kubebus as kb
from kubebus_schemas.apis.fleet.placement import Placement
from kubebus_schemas.apis.fleet.placement_status import ResourceIdentifier
from kubebus_schemas.apis.fleet.work import ManifestCondition
from kubebus_schemas.core.documents import resource_version_of
from kubebus_schemas.core.objects import without_nulls
from kubebus_services.placement.conditions import holds
from kubebus_services.placement.envelopes import envelope_of
from kubebus_services.placement.snapshot_reading import Snapshot
from kubebus_services.placement.targets import TargetCluster

# The hub acts on these statuses, so a member must not decide them.
_HUBS_OWN = {
    *(("", kind) for kind in ("Namespace", "PersistentVolume", "PersistentVolumeClaim")),
    ("", "ResourceQuota"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("apiregistration.k8s.io", "APIService"),
    ("certificates.k8s.io", "CertificateSigningRequest"),
    ("policy", "PodDisruptionBudget"),
}


async def mirror_to_originals(
    ctx: kb.Context, placement: Placement, snapshot: Snapshot, target: TargetCluster
) -> None:
    """It writes when the member's status changes, so it never fights a controller of the hub."""
    back = placement.spec.strategy.report_back_strategy
    if not (back and back.type == "Mirror" and back.destination == "OriginalResource"):
        return

    async def none_yet() -> dict[ResourceIdentifier, ManifestCondition]:
        return {}

    written = await ctx.remembered("mirrored", snapshot.index, none_yet)
    selected = set(snapshot.resources or ())
    for work in target.works.by_name.values():
        is_current = work.is_built_from(snapshot.master, target.pin.revision) and work.current(
            "Applied"
        )
        for manifest in (
            work.status.manifest_conditions if is_current and not envelope_of(work) else ()
        ):
            named = manifest.identifier
            original = ResourceIdentifier(
                group=named.group,
                version=named.version,
                kind=named.kind,
                namespace=named.namespace,
                name=named.name,
            )
            is_allowed = original in selected and original.group_kind not in _HUBS_OWN
            if is_allowed and manifest.back_reported_status and written.get(original) != manifest:
                await _write(ctx, original, manifest)
                written[original] = manifest


async def _write(
    ctx: kb.Context, original: ResourceIdentifier, manifest: ManifestCondition
) -> None:
    assert manifest.back_reported_status
    status = manifest.back_reported_status.observed_status.get("status")
    api = await ctx.kube.resolve(original.group, original.version, original.kind)
    key = kb.Key(original.namespace, original.name)
    if not (api and isinstance(status, dict) and (document := await ctx.kube.get(api, key))):
        return
    stored = document.get("status") or {}
    if "observedGeneration" in status:  # the member's generations are not the hub's
        is_observed = holds(manifest.conditions, "Available")
        generation = document["metadata"].get("generation") if is_observed else None
        status = without_nulls(
            status | {"observedGeneration": generation or stored.get("observedGeneration")}
        )
    if status == without_nulls(stored):
        return
    patch: list[kb.Json] = [
        {"op": "add", "path": "/status", "value": status},
        {"op": "add", "path": "/metadata/resourceVersion", "value": resource_version_of(document)},
    ]
    try:
        await ctx.kube.patch(api, key, patch, type="json", subresource="status")
    except kb.Conflict:
        raise kb.Outdated(f"{original} changed while its status was being written") from None
    except kb.ApiError as error:
        if not (error.is_refusal or isinstance(error, kb.NotFound)):
            raise
        cause = kb.redact_error(error, {"kind": original.kind, "status": status})
        ctx.event("StatusNotMirrored", f"the hub refuses that of {original}: {cause}", warning=True)
