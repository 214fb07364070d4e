"""A placement's binding and Works for one member cluster, and every write to them."""

from collections.abc import Awaitable
from dataclasses import dataclass, field

from msgspec.structs import replace

import kubebus as kb
from kubebus_schemas.apis.fleet.cluster import NAMESPACE_PREFIX, MemberCluster
from kubebus_schemas.apis.fleet.placement import ClusterResourcePlacement
from kubebus_schemas.apis.fleet.policy import ClusterDecision
from kubebus_schemas.apis.fleet.snapshots import (
    POLICY_HASH_ANNOTATION,
    PREVIOUS_STATE_ANNOTATION,
    BindingSpec,
    BindingStatus,
    ClusterResourceBinding,
    ClusterSchedulingPolicySnapshot,
    binding_name,
)
from kubebus_schemas.apis.fleet.work import (
    BINDING_LABEL,
    DELETE_OBJECTS_ANNOTATION,
    INDEX_LABEL,
    PARTS_ANNOTATION,
    PLACEMENT_LABEL,
    SNAPSHOT_ANNOTATION,
    WORK_FINALIZER,
    Work,
    work_names,
)
from kubebus_schemas.apis.retention import DELETE_CLAIMS_ANNOTATION
from kubebus_schemas.apis.work import Workload
from kubebus_services.placement import children
from kubebus_services.placement.progress import Progress, binding_progress, current_works
from kubebus_services.placement.snapshots import Snapshots
from kubebus_services.placement.step import Step

_REQUEUE_SECONDS = 5.0


@dataclass
class TargetCluster:
    """One cluster's binding and Works during one reconcile. Each write updates these fields."""

    ctx: kb.Context
    step: Step
    placement: ClusterResourcePlacement
    name: str
    member: MemberCluster | None = None
    """`None` if the member is leaving or has left."""
    binding: ClusterResourceBinding | None = None
    works: dict[str, Work] = field(default_factory=dict)
    sync_error: str = ""

    @property
    def spec(self) -> BindingSpec | None:
        """The binding's spec, or `None` if the binding is missing or being deleted."""
        return self.binding.spec if self.binding and not self.binding.deleting else None

    @property
    def is_picked(self) -> bool:
        return self.spec is not None and self.spec.state != "Unscheduled"

    def progress(self) -> Progress:
        if self.spec is None:
            return Progress()
        # An edit of the apply strategy may reach this binding only in a later step.
        spec = replace(self.spec, apply_strategy=self.placement.spec.strategy.apply_strategy)
        return binding_progress(self.placement.name, spec, self.works, self.sync_error)

    async def schedule(
        self, policy: ClusterSchedulingPolicySnapshot, decision: ClusterDecision
    ) -> None:
        """Creates the binding, or updates it to the latest policy."""
        ctx, strategy = self.ctx, self.placement.spec.strategy.apply_strategy
        annotations = {POLICY_HASH_ANNOTATION: policy.spec.policy_hash}
        if self.binding is None:
            metadata = {
                "name": binding_name(self.placement.name, self.name),
                "labels": {PLACEMENT_LABEL: self.placement.name},
                "annotations": annotations,
                "finalizers": [WORK_FINALIZER],
            }
            spec = BindingSpec("Scheduled", self.name, policy.name, "", decision, strategy)
            manifest = {"metadata": metadata, "spec": spec}
            await self._write_binding(children.create(ctx, ClusterResourceBinding, manifest))
        elif self.spec:
            await self._patch_binding(
                annotations,
                state="Bound" if self.spec.resource_snapshot_name else "Scheduled",
                scheduling_policy_snapshot_name=policy.name,
                cluster_decision=decision,
                apply_strategy=strategy,
            )

    async def unschedule(self) -> None:
        strategy = self.placement.spec.strategy.apply_strategy
        await self._patch_binding(state="Unscheduled", apply_strategy=strategy)

    async def bind(self, snapshot: str) -> None:
        await self._patch_binding(state="Bound", resource_snapshot_name=snapshot)

    async def _patch_binding(self, annotations: kb.Json | None = None, **changes: object) -> None:
        assert self.binding
        old, new = self.binding.spec, replace(self.binding.spec, **changes)
        if new != old:
            annotations = dict(annotations or {})
            if new.state != old.state:
                previous = old.state if new.state == "Unscheduled" else None
                annotations[PREVIOUS_STATE_ANNOTATION] = previous
            patch = {"metadata": {"annotations": annotations}, "spec": children.diff(old, new)}
            await self._write_binding(self.ctx.patch(self.binding, patch))

    async def patch_status(self, status: BindingStatus) -> None:
        if self.binding and (patch := children.diff(self.binding.status, status)):
            write = self.ctx.patch(self.binding, {"status": patch}, subresource="status")
            await self._write_binding(write)

    async def _write_binding(self, write: Awaitable[ClusterResourceBinding]) -> None:
        self.binding = await self.step.counted(write)

    async def _write_work(self, write: Awaitable[Work]) -> Work:
        """Drops the response's manifests, or a reconcile would hold a copy for each cluster."""
        work = await self.step.counted(write)
        self.works[work.name] = replace(work, spec=replace(work.spec, workload=Workload()))
        return self.works[work.name]

    async def _annotate_work(self, work: Work, annotations: kb.Json) -> Work:
        if changes := children.annotation_changes(work, annotations):
            patch = {"metadata": {"annotations": changes}}
            return await self._write_work(self.ctx.patch(work, patch))
        return work

    async def sync_works(self, snapshots: Snapshots) -> None:
        """Makes the Works match the binding. A refused write is retried, and blocks no other."""
        spec, self.sync_error = self.spec, ""
        if not (spec and spec.resource_snapshot_name and (spec.state == "Bound" or self.works)):
            return
        try:
            parts = current_works(self.placement.name, spec.resource_snapshot_name, self.works)
            if parts is None:
                await self._write_works(spec, snapshots)
            else:
                await self._update_and_prune_works(spec, parts)
        except kb.ApiError as error:
            if error.code == 429 or (error.code >= 500 and "too large" not in error.message):
                raise  # a failed binding is exempt from the budget, so an outage must not fail it
            self.sync_error = f"could not write its Work: {kb.redact_error(error)}"
            self.ctx.wake_after(_REQUEUE_SECONDS)

    async def _write_works(self, spec: BindingSpec, snapshots: Snapshots) -> None:
        snapshot = spec.resource_snapshot_name
        parts = await snapshots.content(spec.snapshot_index)
        if parts is None:
            self.sync_error = f"the snapshot {snapshot} is gone"
            return
        names = work_names(self.placement.name, len(parts))
        if any(self.works[name].deleting for name in names if name in self.works):
            return
        if not self.works.keys() >= set(names):
            await self._confirm_member()
        assert self.binding
        labels = {
            PLACEMENT_LABEL: self.placement.name,
            BINDING_LABEL: self.binding.name,
            INDEX_LABEL: str(spec.snapshot_index),
        }
        annotations = self._deletion_annotations(delete_objects=False)
        annotations |= {SNAPSHOT_ANNOTATION: snapshot, PARTS_ANNOTATION: str(len(parts))}
        for name, part in zip(names, parts, strict=True):
            content = {"workload": {"manifests": part}, "applyStrategy": spec.apply_strategy}
            if (work := self.works.get(name)) is None:
                metadata = {
                    "name": name,
                    "namespace": NAMESPACE_PREFIX + self.name,
                    "labels": labels,
                    "annotations": {k: v for k, v in annotations.items() if v},
                    "finalizers": [WORK_FINALIZER],
                }
                manifest = {"metadata": metadata, "spec": content}
                await self._write_work(children.create(self.ctx, Work, manifest))
            elif not work.is_built_from(snapshot):
                patch = _json_patch(work, labels, annotations, content)
                await self._write_work(self.ctx.patch(work, patch))

    async def _update_and_prune_works(self, spec: BindingSpec, parts: list[Work]) -> None:
        annotations = self._deletion_annotations(delete_objects=False)
        for work in parts:
            if work.spec.apply_strategy != spec.apply_strategy:
                patch = {"spec": {"applyStrategy": spec.apply_strategy}}
                work = await self._write_work(self.ctx.patch(work, patch))
            await self._annotate_work(work, annotations)
        # An object may have moved out of a surplus Work, so the member must apply the others first.
        if all(self.works[work.name].current("Applied") for work in parts):
            needed = {work.name for work in parts}
            await self._delete_works([w for name, w in self.works.items() if name not in needed])

    async def remove(self, *, orphan: bool = False) -> None:
        """Deletes the binding and the Works. The binding is finalized once the Works are gone."""
        if self.binding and not self.binding.deleting:
            await self.step.counted(self.ctx.delete(self.binding))
            self.binding = await self.ctx.fetch(ClusterResourceBinding, self.binding.name)
        await self._delete_works(list(self.works.values()), orphan=orphan)
        if not self.works:
            await self.finalize_binding()

    async def finalize_binding(self) -> None:
        if self.binding:
            await self._remove_finalizer(self.binding)
            self.binding = await self.ctx.fetch(ClusterResourceBinding, self.binding.name)

    async def _remove_finalizer(self, binding: ClusterResourceBinding) -> ClusterResourceBinding:
        if WORK_FINALIZER not in binding.metadata.finalizers:
            return binding
        return await self.step.counted(self.ctx.remove_finalizer(binding, WORK_FINALIZER))

    async def forget(self) -> None:
        """Deletes a leaving member's binding. The member keeps its objects."""
        ctx, live = self.ctx, [work for work in self.works.values() if not work.deleting]
        if not (self.binding or live):
            return
        member = await ctx.confirm(MemberCluster, self.name, lambda m: m is None or m.deleting)
        if self.binding and not (binding := await self._remove_finalizer(self.binding)).deleting:
            await self.step.counted(ctx.delete(binding))
        # `membership` deletes a leaving member's Works. One that is created after the member has
        # left would go to a later member of this name.
        for work in () if member else live:
            await self.step.counted(ctx.delete(work))

    async def _delete_works(self, works: list[Work], *, orphan: bool = False) -> None:
        if any(not work.deleting for work in works):
            await self._confirm_member()
        annotations = self._deletion_annotations(delete_objects=not orphan)
        for work in works:
            if not (work := await self._annotate_work(work, annotations)).deleting:
                await self.step.counted(self.ctx.delete(work))

    def _deletion_annotations(self, *, delete_objects: bool) -> kb.Json:
        """They tell `membership` what the member may delete. `None` removes an annotation."""
        claims = self.placement.metadata.annotations.get(DELETE_CLAIMS_ANNOTATION) == "true"
        allowed = {DELETE_OBJECTS_ANNOTATION: delete_objects, DELETE_CLAIMS_ANNOTATION: claims}
        return {name: "true" if is_allowed else None for name, is_allowed in allowed.items()}

    async def _confirm_member(self) -> None:
        """`membership` takes over a leaving member's Works, and the cache may not show that yet."""
        await self.ctx.confirm(MemberCluster, self.name, lambda m: m and not m.deleting)


def _json_patch(work: Work, labels: kb.Json, annotations: kb.Json, spec: kb.Json) -> list[kb.Json]:
    """Updates a Work with a JSON Patch, because a merge patch would drop nulls in manifests."""
    values = {"/metadata/labels": {**work.labels, **labels}, "/spec": spec}
    changes = children.annotation_changes(work, annotations)
    if work.metadata.annotations:
        # Each is patched separately, because the redacted cache lacks those of other tools.
        values |= {f"/metadata/annotations/{k.replace('/', '~1')}": v for k, v in changes.items()}
    else:
        values["/metadata/annotations"] = changes
    return [
        {"path": path} | ({"op": "remove"} if value is None else {"op": "add", "value": value})
        for path, value in values.items()
    ]


async def load_targets(
    ctx: kb.Context, step: Step, placement: ClusterResourcePlacement
) -> list[TargetCluster]:
    """Returns one for each member, and for each former member that still has a binding or Work."""
    targets: dict[str, TargetCluster] = {}

    def target(name: str) -> TargetCluster:
        return targets.setdefault(name, TargetCluster(ctx, step, placement, name))

    for member in await ctx.list(MemberCluster):
        target(member.name).member = None if member.deleting else member
    for binding in await ctx.children(ClusterResourceBinding):
        target(binding.spec.target_cluster).binding = binding
    for work in await ctx.children(Work):
        if work.metadata.namespace.startswith(NAMESPACE_PREFIX):
            target(work.metadata.namespace.removeprefix(NAMESPACE_PREFIX)).works[work.name] = work
    return list(targets.values())
