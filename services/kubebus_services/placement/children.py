"""The writes that a placement's snapshots, bindings and Works have in common."""

from collections.abc import Sequence
from typing import TypeAlias, TypeVar

import msgspec

import kubebus as kb
from kubebus_schemas.apis.fleet.overrides import OverrideSnapshot
from kubebus_schemas.apis.fleet.snapshots import (
    LATEST_LABEL,
    AnyPolicySnapshot,
    AnyResourceSnapshot,
)
from kubebus_schemas.apis.fleet.work import PLACEMENT_LABEL, PLACEMENT_NAMESPACE_LABEL
from kubebus_schemas.core.patches import merge_patch

T = TypeVar("T", bound=kb.Object)
AnySnapshot: TypeAlias = AnyResourceSnapshot | AnyPolicySnapshot | OverrideSnapshot


async def create(ctx: kb.Context, kind: type[T], manifest: kb.Json, *, owned: bool = False) -> T:
    """Creates an object, or restarts the reconcile if this placement has already created it."""
    labels = manifest["metadata"]["labels"]

    def ours(found: T) -> bool:
        names = (PLACEMENT_LABEL, PLACEMENT_NAMESPACE_LABEL)
        return all(found.labels.get(each) == labels.get(each) for each in names)

    try:
        return await ctx.ensure(kind, manifest, owned=owned, ours=ours, restart=True)
    except kb.NotOwned as error:  # callers report it as they do any other refused write
        raise kb.AlreadyExists(409, {"message": error.message}) from None


def diff(old: kb.Struct, new: kb.Struct) -> kb.Json:
    return merge_patch(msgspec.to_builtins(old), msgspec.to_builtins(new))


async def patch_status(ctx: kb.Context, child: AnyPolicySnapshot, status: kb.Struct) -> None:
    if patch := diff(child.status, status):
        await ctx.patch(child, {"status": patch}, subresource="status")


async def annotate(ctx: kb.Context, child: T, annotations: kb.Json) -> T:
    """Patches the annotations that differ. A value of `None` removes one."""
    if changes := annotation_changes(child, annotations):
        return await ctx.patch(child, {"metadata": {"annotations": changes}})
    return child


def annotation_changes(child: kb.Object, wanted: kb.Json) -> kb.Json:
    return {k: v for k, v in wanted.items() if child.metadata.annotations.get(k) != v}


async def update_history(
    ctx: kb.Context, snapshots: Sequence[AnySnapshot], latest: int, limit: int
) -> None:
    """Moves the is-latest label to index `latest`, which need not exist yet, and trims history."""
    kept = set(sorted({latest, *(each.index for each in snapshots)})[-limit:])
    parts = [each for each in snapshots if LATEST_LABEL not in each.labels]
    masters = [each for each in snapshots if LATEST_LABEL in each.labels]
    # The old label is cleared before the new one is set, so two are never the latest at once.
    masters = [m if m.index == latest else await _label(ctx, m, "false") for m in masters]
    for snapshot in (*parts, *masters):  # masters last, so that no part outlives its master
        if snapshot.index not in kept and not snapshot.deleting:
            await ctx.delete(snapshot)
    for master in masters:
        if master.index == latest:
            await _label(ctx, master, "true")


async def _label(ctx: kb.Context, master: AnySnapshot, value: str) -> AnySnapshot:
    if master.labels[LATEST_LABEL] == value:
        return master
    return await ctx.patch(master, {"metadata": {"labels": {LATEST_LABEL: value}}})
