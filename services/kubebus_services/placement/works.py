"""A placement's Works for one member cluster, and every write to them."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

import kubebus as kb
from kubebus_schemas.apis.fleet.cluster import NAMESPACE_PREFIX, MemberCluster
from kubebus_schemas.apis.fleet.placement import Placement
from kubebus_schemas.apis.fleet.snapshots import Binding, BindingSpec
from kubebus_schemas.apis.fleet.work import (
    BINDING_LABEL,
    DELETE_OBJECTS_ANNOTATION,
    INDEX_LABEL,
    OVERRIDES_ANNOTATION,
    PARTS_ANNOTATION,
    SNAPSHOT_ANNOTATION,
    WORK_FINALIZER,
    ReportBackStrategy,
    Work,
    placement_labels,
)
from kubebus_schemas.apis.retention import DELETE_CLAIMS_ANNOTATION
from kubebus_schemas.apis.work import Workload
from kubebus_services.placement import children
from kubebus_services.placement.step import Step
from kubebus_services.placement.work_contents import WorkContent


@dataclass
class Works:
    """It lasts for one reconcile. Each write updates `by_name`."""

    ctx: kb.Context
    step: Step
    placement: Placement
    cluster: str
    by_name: dict[str, Work] = field(default_factory=dict)

    @property
    def has_details(self) -> bool:
        return any(map(_has_details, self.by_name.values()))

    async def write(self, binding: Binding, revision: str, contents: Sequence[WorkContent]) -> None:
        """`revision` is that of the overrides which the contents have had."""
        stored = [self.by_name.get(each.name) for each in contents]
        if any(work and work.deleting for work in stored):
            return
        if not all(stored):
            await self._confirm_member()
        snapshot = binding.spec.resource_snapshot_name
        shared_labels = placement_labels(self.placement.key) | {
            BINDING_LABEL: binding.name,
            INDEX_LABEL: str(binding.spec.snapshot_index),
        }
        shared_annotations = self._deletion_annotations(delete_objects=False) | {
            SNAPSHOT_ANNOTATION: snapshot,
            OVERRIDES_ANNOTATION: revision or None,
            PARTS_ANNOTATION: str(len(contents)),
        }
        strategies = {k: v for k, v in self._strategies(binding.spec).items() if v}
        for content, work in zip(contents, stored, strict=True):
            labels = shared_labels | content.labels
            annotations = shared_annotations | content.annotations
            spec = {"workload": {"manifests": content.manifests}} | strategies
            if work is None:
                metadata = {
                    "name": content.name,
                    "namespace": NAMESPACE_PREFIX + self.cluster,
                    "labels": labels,
                    "annotations": {k: v for k, v in annotations.items() if v},
                    "finalizers": [WORK_FINALIZER],
                }
                manifest = {"metadata": metadata, "spec": spec}
                await self._write(children.create(self.ctx, Work, manifest))
            elif not work.is_built_from(snapshot, revision):
                await self._write(
                    self.ctx.patch(work, _json_patch(work, labels, annotations, spec))
                )

    async def update_and_prune(self, spec: BindingSpec, parts: Sequence[Work]) -> None:
        annotations, strategies = (
            self._deletion_annotations(delete_objects=False),
            self._strategies(spec),
        )
        for work in parts:
            if (work.spec.apply_strategy, work.spec.report_back_strategy) != (
                *strategies.values(),
            ):
                work = await self._write(self.ctx.patch(work, {"spec": strategies}))
            await self._annotate(work, annotations)
        # An object may have moved out of a surplus Work, so the member must apply the others first.
        if all(self.by_name[work.name].current("Applied") for work in parts):
            needed = {work.name for work in parts}
            await self.delete([work for name, work in self.by_name.items() if name not in needed])

    async def delete(self, works: Sequence[Work], *, orphan: bool = False) -> None:
        if any(not work.deleting for work in works):
            await self._confirm_member()
        annotations = self._deletion_annotations(delete_objects=not orphan)
        for work in works:
            if not (work := await self._annotate(work, annotations)).deleting:
                await self.step.counted(self.ctx.delete(work))

    async def read_details(self, known: dict[str, Work]) -> None:
        """Fetches the Works whose status quotes values, which the cache lacks.

        `known` has those that an earlier reconcile fetched, by UID, and gets the new ones.
        """
        for work in list(filter(_has_details, self.by_name.values())):
            whole = known.get(work.metadata.uid)
            if not (whole and whole.metadata.resource_version == work.metadata.resource_version):
                whole = await self.ctx.fetch(Work, work.name, work.key.namespace)
                if whole is None or whole.metadata.uid != work.metadata.uid:
                    raise kb.Outdated
            known[work.metadata.uid] = self._keep(whole)

    def _strategies(self, spec: BindingSpec) -> kb.Json:
        back: ReportBackStrategy | None = self.placement.spec.strategy.report_back_strategy
        mirrors = back and back.type == "Mirror"
        return {
            "applyStrategy": spec.apply_strategy,
            "reportBackStrategy": back if mirrors else None,
        }

    async def _write(self, write: Awaitable[Work]) -> Work:
        return self._keep(await self.step.counted(write))

    def _keep(self, work: Work) -> Work:
        """Drops the manifests, or a reconcile would hold a copy for each cluster."""
        self.by_name[work.name] = replace(work, spec=replace(work.spec, workload=Workload()))
        return self.by_name[work.name]

    async def _annotate(self, work: Work, annotations: kb.Json) -> Work:
        if changes := children.annotation_changes(work, annotations):
            return await self._write(self.ctx.patch(work, {"metadata": {"annotations": changes}}))
        return work

    def _deletion_annotations(self, *, delete_objects: bool) -> kb.Json:
        """They tell `membership` what the member may delete. `None` removes an annotation."""
        claims = self.placement.metadata.annotations.get(DELETE_CLAIMS_ANNOTATION) == "true"
        allowed = {DELETE_OBJECTS_ANNOTATION: delete_objects, DELETE_CLAIMS_ANNOTATION: claims}
        return {name: "true" if is_allowed else None for name, is_allowed in allowed.items()}

    async def _confirm_member(self) -> None:
        """`membership` takes over a leaving member's Works, and the cache may not show that yet."""
        await self.ctx.confirm(MemberCluster, self.cluster, lambda m: m and not m.deleting)


def _has_details(work: Work) -> bool:
    return any(each.has_details for each in work.status.manifest_conditions)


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
