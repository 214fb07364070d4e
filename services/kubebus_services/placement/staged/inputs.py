"""Reads what a run depends on: its placement, that one's policy and bindings, and the members."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, TypeVar

from msgspec import field as struct_field

import kubebus as kb
from kubebus_schemas.apis.fleet.cluster import MemberCluster
from kubebus_schemas.apis.fleet.placement import RolloutStrategy
from kubebus_schemas.apis.fleet.scopes import CLUSTER, NAMESPACED, Scope, scope_of
from kubebus_schemas.apis.fleet.snapshots import LATEST_LABEL, POLICY_INDEX_LABEL, Binding
from kubebus_schemas.apis.fleet.staged_updates import UpdateRun
from kubebus_schemas.apis.fleet.work import PLACEMENT_LABEL
from kubebus_schemas.core.objects import StandardCondition
from kubebus_schemas.core.selectors import is_label_value
from kubebus_services.placement.conditions import find
from kubebus_services.placement.staged.stages import Labels

T = TypeVar("T", bound=kb.Object)


class _Policy(kb.Struct):
    number_of_clusters: int | None = None


class _PlacementSpec(kb.Struct):
    policy: _Policy = struct_field(default_factory=_Policy)
    strategy: RolloutStrategy = struct_field(default_factory=RolloutStrategy)


class _PlacementStatus(kb.Struct):
    conditions: tuple[StandardCondition, ...] = ()


class PlacementSummary(kb.Object):
    """Every replica caches all placements and policies, so these types have few fields."""

    spec: _PlacementSpec = struct_field(default_factory=_PlacementSpec)
    status: _PlacementStatus = struct_field(default_factory=_PlacementStatus)

    @property
    def scheduled(self) -> StandardCondition | None:
        found = find(self.status.conditions, f"{self.api.kind}Scheduled")
        return found if found and found.observed_generation == self.metadata.generation else None


class _PolicyStatus(kb.Struct):
    scheduled_generation: int = struct_field(default=0, name="observedCRPGeneration")


class _PolicySummary(kb.Object):
    status: _PolicyStatus = struct_field(default_factory=_PolicyStatus)


class ClusterPlacement(PlacementSummary):
    api: ClassVar = CLUSTER.placement.api


class NamespacedPlacement(PlacementSummary):
    api: ClassVar = NAMESPACED.placement.api


class ClusterPolicy(_PolicySummary):
    api: ClassVar = CLUSTER.policy_snapshot.api


class NamespacedPolicy(_PolicySummary):
    api: ClassVar = NAMESPACED.policy_snapshot.api


class MemberMetadata(kb.Object):
    api: ClassVar = MemberCluster.api


_SUMMARIES: Mapping[Scope, tuple[type[PlacementSummary], type[_PolicySummary]]] = {
    CLUSTER: (ClusterPlacement, ClusterPolicy),
    NAMESPACED: (NamespacedPlacement, NamespacedPolicy),
}


def watched_inputs(scope: Scope) -> list[kb.Watched]:
    placement, policy = _SUMMARIES[scope]
    return [
        kb.Watched(placement, declared_only=True, redacted=True),
        kb.Watched(policy, declared_only=True, selector=kb.LabelSelector({LATEST_LABEL: "true"})),
        kb.Watched(scope.binding, redacted=True),
        kb.Watched(MemberMetadata, metadata_only=True, wakes_on=lambda m: (m.labels, m.deleting)),
    ]


@dataclass(frozen=True)
class Inputs:
    placement: PlacementSummary | None = None
    """It is `None` if the placement is missing or being deleted."""
    policy_index: str | None = None
    """It is `None` until the placement's current generation has been scheduled."""
    bindings: dict[str, Binding] = field(default_factory=dict)
    """By cluster. A write replaces its entry."""
    labels: Labels = field(default_factory=dict)
    """Those of the members that are not leaving."""

    @property
    def picked(self) -> Labels:
        picked = (name for name, binding in self.bindings.items() if binding.is_picked)
        return {name: self.labels[name] for name in picked if name in self.labels}

    @property
    def unscheduled(self) -> list[str]:
        return sorted(n for n, each in self.bindings.items() if each.spec.state == "Unscheduled")


async def read_inputs(ctx: kb.Context, run: UpdateRun, *, fresh: bool) -> Inputs:
    """Only a read from the caches wakes the run on a change. A fresh one asks the API server."""
    scope, name = scope_of(run), run.spec.placement_name
    placement_kind, policy_kind = _SUMMARIES[scope]

    async def listed(kind: type[T], labels: dict[str, str]) -> Sequence[T]:
        return await (ctx.fetch_all if fresh else ctx.list)(kind, kb.LabelSelector(labels))

    if not (name and is_label_value(name)):
        return Inputs()
    placement = await (ctx.fetch(placement_kind, name) if fresh else ctx.get(placement_kind, name))
    if placement is None or placement.deleting:
        return Inputs()
    # In this order, the bindings are those that the scheduler had written when it had finished.
    policies = await listed(policy_kind, {PLACEMENT_LABEL: name, LATEST_LABEL: "true"})
    bindings = await listed(scope.binding, {PLACEMENT_LABEL: name})
    members = await listed(MemberMetadata, {})
    generation = placement.metadata.generation
    current = (each for each in policies if each.status.scheduled_generation == generation)
    return Inputs(
        placement,
        next(
            (each.labels.get(POLICY_INDEX_LABEL) for each in current if placement.controls(each)),
            None,
        ),
        {each.spec.target_cluster: each for each in bindings},
        {each.name: each.labels for each in members if not each.deleting},
    )
