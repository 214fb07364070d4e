"""A placement's binding for one member cluster, and what it means for that cluster's Works."""

from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

import kubebus as kb
from kubebus_schemas.apis.fleet.cluster import NAMESPACE_PREFIX, MemberCluster
from kubebus_schemas.apis.fleet.placement import Placement
from kubebus_schemas.apis.fleet.policy import ClusterDecision
from kubebus_schemas.apis.fleet.scopes import scope_of
from kubebus_schemas.apis.fleet.snapshots import (
    EVICTED_ANNOTATION,
    POLICY_HASH_ANNOTATION,
    PREVIOUS_STATE_ANNOTATION,
    AnyPolicySnapshot,
    Binding,
    BindingSpec,
    BindingStatus,
    binding_name,
)
from kubebus_schemas.apis.fleet.work import PLACEMENT_LABEL, WORK_FINALIZER, ApplyStrategy, Work
from kubebus_services.placement import children
from kubebus_services.placement.bindings import binding_patch
from kubebus_services.placement.envelopes import BadEnvelope
from kubebus_services.placement.overrides.patching import OverrideError
from kubebus_services.placement.overrides.pins import Pin
from kubebus_services.placement.overrides.placement_overrides import Overrides
from kubebus_services.placement.progress import (
    Progress,
    binding_progress,
    current_works,
    override_failure,
    sync_failure,
)
from kubebus_services.placement.snapshots import Snapshots
from kubebus_services.placement.step import Step
from kubebus_services.placement.work_contents import work_contents
from kubebus_services.placement.works import Works

_REQUEUE_SECONDS = 5.0


@dataclass
class TargetCluster:
    """One cluster's binding and Works during one reconcile. Each write updates these fields."""

    ctx: kb.Context
    step: Step
    placement: Placement
    name: str
    member: MemberCluster | None = None
    """`None` if the member is leaving or has left."""
    binding: Binding | None = None
    works: Works = field(init=False)
    failure: kb.SetCondition | None = None
    """Why the Works could not be made to match the binding."""

    def __post_init__(self) -> None:
        self.works = Works(self.ctx, self.step, self.placement, self.name)

    @property
    def spec(self) -> BindingSpec | None:
        """The binding's spec, or `None` if the binding is missing or being deleted."""
        return self.binding.spec if self.binding and not self.binding.deleting else None

    @property
    def is_picked(self) -> bool:
        return self.spec is not None and self.spec.state != "Unscheduled"

    @property
    def is_evicted(self) -> bool:
        return self.binding is not None and EVICTED_ANNOTATION in self.binding.metadata.annotations

    @property
    def pin(self) -> Pin:
        return Pin.of(self.binding) if self.binding else Pin()

    @property
    def labels(self) -> Mapping[str, str]:
        return self.member.labels if self.member else {}

    @property
    def strategy(self) -> ApplyStrategy:
        """The one that the binding is to have until it is next given content.

        An edit reaches it at once, unless that would fill or update all clusters together.
        """
        wanted, spec = self.placement.spec.strategy.apply_strategy, self.spec
        if not (spec and spec.resource_snapshot_name):
            return wanted
        begins_to_apply = spec.apply_strategy.reports_diff and not wanted.reports_diff
        return spec.apply_strategy if begins_to_apply or self.placement.is_external else wanted

    def has(self, snapshot: str, pin: Pin) -> bool:
        """Whether the binding has been given this content, to treat as the placement says."""
        return (
            self.spec is not None
            and (self.spec.resource_snapshot_name, self.pin) == (snapshot, pin)
            and self.strategy == self.placement.spec.strategy.apply_strategy
        )

    def progress(self) -> Progress:
        if self.spec is None:
            return Progress()
        # An edit of the apply strategy may reach this binding only in a later step.
        spec, works = replace(self.spec, apply_strategy=self.strategy), self.works.by_name
        return binding_progress(self.placement.key, spec, works, self.pin.revision, self.failure)

    async def schedule(self, policy: AnyPolicySnapshot, decision: ClusterDecision) -> None:
        """Creates the binding, or updates it to the latest policy."""
        ctx, strategy = self.ctx, self.strategy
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
            await self._write_binding(children.create(ctx, self._kind, manifest))
        elif self.spec:
            await self._patch_binding(
                annotations,
                state="Bound" if self.spec.resource_snapshot_name else "Scheduled",
                scheduling_policy_snapshot_name=policy.name,
                cluster_decision=decision,
                apply_strategy=strategy,
            )

    @property
    def _kind(self) -> type[Binding]:
        return scope_of(self.placement).binding

    async def unschedule(self) -> None:
        await self._patch_binding(state="Unscheduled", apply_strategy=self.strategy)

    async def bind(self, snapshot: str, pin: Pin) -> None:
        assert self.binding
        strategy = self.placement.spec.strategy.apply_strategy
        patch = binding_patch(self.binding, snapshot, pin, strategy, {})
        await self._write_binding(self.ctx.patch(self.binding, patch))

    async def mark_evicted(self, eviction: str) -> None:
        assert self.binding
        patch = {"metadata": {"annotations": {EVICTED_ANNOTATION: eviction}}}
        await self._write_binding(self.ctx.patch(self.binding, patch))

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

    async def _write_binding(self, write: Awaitable[Binding]) -> None:
        self.binding = await self.step.counted(write)

    async def sync_works(self, snapshots: Snapshots, overrides: Overrides) -> None:
        """Makes the Works match the binding. A refused write is retried, and blocks no other."""
        spec, works, self.failure = self.spec, self.works.by_name, None
        if not (spec and spec.resource_snapshot_name and (spec.state == "Bound" or works)):
            return
        try:
            key, snapshot = self.placement.key, spec.resource_snapshot_name
            if parts := current_works(key, snapshot, self.pin.revision, works):
                await self.works.update_and_prune(spec, parts)
            else:
                await self._build_works(spec, snapshots, overrides)
        except OverrideError as error:
            self.failure = override_failure(str(error))
        except BadEnvelope as error:
            self.failure = sync_failure(str(error))
        except kb.ApiError as error:
            if error.code == 429 or (error.code >= 500 and "too large" not in error.message):
                raise  # a failed binding is exempt from the budget, so an outage must not fail it
            self.failure = sync_failure(f"could not write its Work: {kb.redact_error(error)}")
            self.ctx.wake_after(_REQUEUE_SECONDS)

    async def _build_works(
        self, spec: BindingSpec, snapshots: Snapshots, overrides: Overrides
    ) -> None:
        """All of the content is made before any is written, so an error in it changes no Work."""
        assert self.binding
        if (parts := await snapshots.content(spec.snapshot_index)) is None:
            self.failure = sync_failure(f"the snapshot {spec.resource_snapshot_name} is gone")
        elif (patcher := await overrides.patcher(self.pin, self.name, self.labels)) is None:
            self.failure = override_failure("an override snapshot that it pins is gone")
        else:
            key, existing = self.placement.key, self.works.by_name
            contents = work_contents(key, parts, existing, patcher.overridden)
            await self.works.write(self.binding, self.pin.revision, contents)

    async def remove(self, *, orphan: bool = False) -> None:
        """Deletes the binding and the Works. The binding is finalized once the Works are gone."""
        if self.binding and not self.binding.deleting:
            await self.step.counted(self.ctx.delete(self.binding))
            self.binding = await self.ctx.fetch(self._kind, self.binding.name)
        await self.works.delete(list(self.works.by_name.values()), orphan=orphan)
        if not self.works.by_name:
            await self.finalize_binding()

    async def finalize_binding(self) -> None:
        if self.binding:
            await self._remove_finalizer(self.binding)
            self.binding = await self.ctx.fetch(self._kind, self.binding.name)

    async def _remove_finalizer(self, binding: Binding) -> Binding:
        if WORK_FINALIZER not in binding.metadata.finalizers:
            return binding
        return await self.step.counted(self.ctx.remove_finalizer(binding, WORK_FINALIZER))

    async def forget(self) -> None:
        """Deletes a leaving member's binding. The member keeps its objects."""
        ctx, live = self.ctx, [work for work in self.works.by_name.values() if not work.deleting]
        if not (self.binding or live):
            return
        member = await ctx.confirm(MemberCluster, self.name, lambda m: m is None or m.deleting)
        if self.binding and not (binding := await self._remove_finalizer(self.binding)).deleting:
            await self.step.counted(ctx.delete(binding))
        # `membership` deletes a leaving member's Works. One that is created after the member has
        # left would go to a later member of this name.
        for work in () if member else live:
            await self.step.counted(ctx.delete(work))


Targets = Mapping[str, TargetCluster]


async def load_targets(ctx: kb.Context, step: Step, placement: Placement) -> list[TargetCluster]:
    """Returns one for each member, and for each former member that still has a binding or Work."""
    targets: dict[str, TargetCluster] = {}

    def target(name: str) -> TargetCluster:
        if name not in targets:
            targets[name] = TargetCluster(ctx, step, placement, name)
        return targets[name]

    for member in await ctx.list(MemberCluster):
        target(member.name).member = None if member.deleting else member
    for binding in await ctx.children(scope_of(placement).binding):
        target(binding.spec.target_cluster).binding = binding
    for work in await ctx.children(Work):
        if work.metadata.namespace.startswith(NAMESPACE_PREFIX):
            cluster = work.metadata.namespace.removeprefix(NAMESPACE_PREFIX)
            target(cluster).works.by_name[work.name] = work
    return list(targets.values())
