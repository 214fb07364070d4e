"""Compares a run's plan with its inputs as they are now. No I/O."""

from collections.abc import Iterable

from kubebus_schemas.apis.fleet.snapshots import UPDATE_RUN_ANNOTATION, Binding, snapshot_names
from kubebus_schemas.apis.fleet.staged_updates import Approval, ClusterUpdate, UpdateRun
from kubebus_services.placement.bindings import bound, current_conditions
from kubebus_services.placement.conditions import holds
from kubebus_services.placement.overrides.pins import Pin
from kubebus_services.placement.staged.inputs import Inputs
from kubebus_services.placement.staged.planner import ApprovalState, Observed, Update
from kubebus_services.placement.staged.stages import RunFailure, assign


def planned_clusters(run: UpdateRun) -> dict[str, ClusterUpdate]:
    return {each.cluster_name: each for s in run.status.stages_status for each in s.clusters}


def snapshot_name(run: UpdateRun) -> str:
    return snapshot_names(run.spec.placement_name, int(run.status.resource_snapshot_index_used))[0]


def planned_pin(cluster: ClusterUpdate) -> Pin:
    """It has only the names."""
    return Pin(cluster.cluster_resource_override_snapshots, cluster.resource_override_snapshots)


def is_planned_with(run: UpdateRun, uid: str) -> bool:
    """Fleet's own CRD drops the UIDs, and then any object of the right name will do."""
    return not run.status.input_uids or uid in run.status.input_uids


def check_plan(run: UpdateRun, inputs: Inputs) -> None:
    """Raises `RunFailure` if the plan no longer fits the placement or the members."""
    status, placement, picked = run.status, inputs.placement, inputs.picked
    assert status.staged_update_strategy_snapshot and status.deletion_stage_status
    if placement is None or not is_planned_with(run, placement.metadata.uid):
        raise RunFailure(f"the placement {run.spec.placement_name} has been deleted")
    if placement.spec.strategy.apply_strategy != status.applied_strategy:
        raise RunFailure("the placement's applyStrategy has changed")
    if placement.spec.policy.number_of_clusters not in (None, status.policy_observed_cluster_count):
        raise RunFailure("the placement's numberOfClusters has changed")
    if inputs.policy_index is None:
        return  # its bindings are being changed
    if inputs.policy_index != status.policy_snapshot_index_used:
        raise RunFailure("the placement's policy has changed")
    if changed := sorted(picked.keys() ^ planned_clusters(run).keys()):
        raise RunFailure(
            f"the placement has {'picked' if changed[0] in picked else 'lost'} {changed[0]}"
        )
    assigned = assign(status.staged_update_strategy_snapshot.stages, picked)
    for stage, names in zip(status.stages_status, assigned, strict=True):
        if names != [each.cluster_name for each in stage.clusters]:
            raise RunFailure(f"a member's labels have changed the stage {stage.stage_name}")
    to_empty = {each.cluster_name for each in status.deletion_stage_status.clusters}
    if unplanned := sorted(set(inputs.unscheduled) - to_empty):
        raise RunFailure(f"the placement no longer wants {unplanned[0]}")


def observe(run: UpdateRun, inputs: Inputs, approvals: Iterable[Approval]) -> Observed:
    updates = {
        name: _update_of(binding)
        for name, cluster in planned_clusters(run).items()
        if (binding := inputs.bindings.get(name)) and _has_content_of(run, cluster, binding)
    }
    states = {each.name: _state_of(each) for each in approvals if not each.deleting}
    return Observed(updates, states, inputs.bindings.keys())


def _has_content_of(run: UpdateRun, cluster: ClusterUpdate, binding: Binding) -> bool:
    assert run.status.applied_strategy
    wanted = bound(
        binding.spec, snapshot_name(run), planned_pin(cluster), run.status.applied_strategy
    )
    by_this_run = binding.metadata.annotations.get(UPDATE_RUN_ANNOTATION) == run.metadata.uid
    return by_this_run and binding.spec == wanted


def _update_of(binding: Binding) -> Update:
    conditions = current_conditions(binding)
    unmet = (f"{each.type}: {each.message}" for each in conditions if each.status != "True")
    return Update(
        holds(conditions, "Available") or holds(conditions, "DiffReported"), next(unmet, "")
    )


def _state_of(approval: Approval) -> ApprovalState:
    if approval.holds("ApprovalAccepted"):
        return "accepted"
    return "approved" if approval.holds("Approved") else "pending"
