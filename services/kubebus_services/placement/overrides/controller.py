"""Keeps a snapshot of each of an override's last ten specs."""

import base64
from typing import Any, ClassVar

import kubebus as kb
from kubebus_schemas.apis.fleet.overrides import (
    OVERRIDE_FINALIZER,
    OVERRIDE_INDEX_LABEL,
    OVERRIDE_LABEL,
    ClusterResourceOverride,
    ClusterResourceOverrideSnapshot,
    ResourceOverride,
    ResourceOverrideSnapshot,
)
from kubebus_schemas.apis.fleet.snapshots import LATEST_LABEL
from kubebus_schemas.core.documents import digest
from kubebus_schemas.core.selectors import is_label_value
from kubebus_services.placement import children
from kubebus_services.placement.overrides.reading import snapshot_kind, snapshotted
from kubebus_services.placement.overrides.rules import Override

_HISTORY_LIMIT = 10


class _Untyped(kb.Object):
    """Even an invalid spec gets its snapshot, so that the placements can report it."""

    spec: kb.Json = {}


class UntypedClusterOverride(_Untyped):
    api: ClassVar = ClusterResourceOverride.api


class UntypedOverride(_Untyped):
    api: ClassVar = ResourceOverride.api


async def reconcile(override: _Untyped, ctx: kb.Context) -> None:
    if not is_label_value(override.name):
        raise kb.Stalled("InvalidName", "metadata.name is too long; use at most 63 characters")
    namespace, hash = override.key.namespace, digest(override.spec)
    stored = await ctx.children(snapshot_kind(namespace))
    index = max((each.index for each in stored), default=-1)
    last = await snapshotted(ctx, kb.Key(namespace, f"{override.name}-{index}")) if stored else None
    if last and digest(last.spec) == hash:
        await children.update_history(ctx, stored, index, _HISTORY_LIMIT)
    else:
        await ctx.confirm_current()
        await children.update_history(ctx, stored, index + 1, _HISTORY_LIMIT)
        await _create_snapshot(ctx, override, index + 1, hash)
    if error := Override(override.key, override.spec).error:
        raise kb.Stalled("InvalidOverride", error)


async def _create_snapshot(ctx: kb.Context, override: _Untyped, index: int, hash: str) -> None:
    labels = {OVERRIDE_LABEL: override.name, OVERRIDE_INDEX_LABEL: str(index), LATEST_LABEL: "true"}
    manifest = {
        "metadata": {"name": f"{override.name}-{index}", "labels": labels},
        "spec": {
            "overrideSpec": override.spec,
            "overrideHash": base64.b64encode(hash.encode()).decode(),
        },
    }
    await ctx.ensure(
        snapshot_kind(override.key.namespace),
        manifest,
        ours=lambda found: found.labels.get(OVERRIDE_LABEL) == override.name,
        restart=True,
    )


async def finalize(override: _Untyped, ctx: kb.Context) -> None:
    stored = await ctx.children(snapshot_kind(override.key.namespace))
    await kb.together(*(ctx.delete(each) for each in stored if not each.deleting))


def _controller(kind: type[_Untyped], snapshots: type[kb.Object]) -> kb.Controller[Any]:
    controller = kb.Controller[Any](
        kind,
        owns=[kb.Watched(snapshots, parent_label=OVERRIDE_LABEL, metadata_only=True)],
        finalizer=OVERRIDE_FINALIZER,
        optional=True,
    )
    controller.reconciler(reconcile)
    controller.cleanup(finalize)
    return controller


CONTROLLERS = (
    _controller(UntypedClusterOverride, ClusterResourceOverrideSnapshot),
    _controller(UntypedOverride, ResourceOverrideSnapshot),
)
