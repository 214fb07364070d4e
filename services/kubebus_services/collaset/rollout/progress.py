"""What `kubebus rollout status` says about a set. No I/O."""

from typing import NamedTuple

import kubebus as kb
from kubebus_schemas.feed import ObjectStatus
from kubebus_schemas.status import rollout
from kubebus_schemas.status.health import State, health_of
from kubebus_services.collaset.rollout.targets import Target


class Progress(NamedTuple):
    is_complete: bool
    message: str


def progress_of(target: Target) -> Progress:
    """Raises if the rollout has passed its deadline."""
    collaset = target.collaset
    data = ObjectStatus.of(collaset.api, collaset.metadata, target.document.get("status") or {})
    name, status, desired = f'collaset "{collaset.name}"', collaset.status, collaset.spec.replicas
    if collaset.deleting:
        raise kb.KubebusError(f"{name} is being deleted, so it will not roll out")
    if rollout.outdated(data) or desired is None:
        return Progress(False, f"Waiting for the spec of {name} to be observed...")
    if stuck := rollout.stuck(data):
        raise kb.KubebusError(
            f"{name} exceeded its progress deadline: {stuck}; "
            "correct its template, or run `kubebus rollout undo`"
        )
    if not rollout.incomplete(data, desired):
        return Progress(True, f"{name} successfully rolled out")
    counts = f"{status.updated_replicas} of {desired} pods are updated"
    is_partial = status.reason("Progressing") == "PartialRolloutComplete"
    if is_partial and all(map(status.holds, ("Ready", "Scale", "Update"))):
        return Progress(True, f"partitioned rollout of {name} complete: {counts}")
    counts += f", {status.updated_available_replicas} of those are available"
    if status.terminating_replicas:
        counts += f", {status.terminating_replicas} are terminating"
    return Progress(False, f"Waiting for {name} to roll out: {counts}{_cause(target, data)}")


def _cause(target: Target, data: ObjectStatus) -> str:
    if target.collaset.spec.paused:
        return "; it is paused, so run `kubebus rollout resume`"
    if (health := health_of(data)).state is State.FAILING:
        return f"; {health.cause}"
    # After what is awaited, which the counts give, the message may name a failing pod.
    progressing = target.collaset.status.condition("Progressing")
    return "".join(progressing.message.partition("; ")[1:]) if progressing else ""
