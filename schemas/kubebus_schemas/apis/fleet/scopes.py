"""The cluster-scoped kinds and their namespaced twins, so that one controller can serve either."""

from typing import NamedTuple

from kubebus_schemas.apis.fleet import placement, snapshots, staged_updates
from kubebus_schemas.core.objects import Object


class Scope(NamedTuple):
    placement: type[placement.Placement]
    snapshot: type[snapshots.AnyResourceSnapshot]
    policy_snapshot: type[snapshots.AnyPolicySnapshot]
    binding: type[snapshots.Binding]
    run: type[staged_updates.UpdateRun]
    strategy: type[staged_updates.UpdateStrategy]
    approval: type[staged_updates.Approval]


CLUSTER = Scope(
    placement.ClusterResourcePlacement,
    snapshots.ClusterResourceSnapshot,
    snapshots.ClusterSchedulingPolicySnapshot,
    snapshots.ClusterResourceBinding,
    staged_updates.ClusterStagedUpdateRun,
    staged_updates.ClusterStagedUpdateStrategy,
    staged_updates.ClusterApprovalRequest,
)
NAMESPACED = Scope(
    placement.ResourcePlacement,
    snapshots.ResourceSnapshot,
    snapshots.SchedulingPolicySnapshot,
    snapshots.ResourceBinding,
    staged_updates.StagedUpdateRun,
    staged_updates.StagedUpdateStrategy,
    staged_updates.ApprovalRequest,
)


def scope_of(subject: Object) -> Scope:
    return NAMESPACED if subject.api.namespaced else CLUSTER
