"""Reads a pod's labels and status: its instance, revision and operation, and why it is failing."""

from collections.abc import Iterable
from datetime import datetime

from kubebus import Json, Object
from kubebus_schemas.apis.kusionstack.pod_lifecycle import Operation, OperationType, is_active
from kubebus_schemas.collaset import INSTANCE_ID, CollaSet
from kubebus_schemas.core.objects import OwnerReference
from kubebus_schemas.kinds import ContainerStatus, Pod
from kubebus_services.collaset.model import labels

_OPERATION_ID = "collaset"
_HEALTHY_REASONS = ("", "ContainerCreating", "PodInitializing", "Completed")


def is_live(collaset: CollaSet, pod: Pod) -> bool:
    """Whether the pod is active and matches the selector. Only such pods count as replicas."""
    return is_active(pod) and collaset.spec.selector.matches(pod.labels)


def live_pods(collaset: CollaSet, pods: Iterable[Pod]) -> list[Pod]:
    return [pod for pod in pods if is_live(collaset, pod)]


def controller_of(child: Object) -> OwnerReference | None:
    return next((each for each in child.metadata.owner_references if each.controller), None)


def instance_id(child: Object) -> int | None:
    text = child.labels.get(INSTANCE_ID, "")
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else None


def by_age(child: Object) -> tuple[float, str]:
    """A sort key that puts the oldest first."""
    return _seconds(child.metadata.creation_timestamp), child.name


def by_instance_id(pods: Iterable[Pod]) -> dict[int | None, list[Pod]]:
    """Groups pods by instance ID, oldest first."""
    groups: dict[int | None, list[Pod]] = {}
    for pod in sorted(pods, key=by_age):
        groups.setdefault(instance_id(pod), []).append(pod)
    return groups


def revision_of(pod: Pod) -> str:
    return pod.labels.get(labels.REVISION, "")


def operation(pod: Pod) -> Operation:
    """Scale and update share one operation ID, so a scale-in can take over an update's drain."""
    return Operation(pod.labels, _OPERATION_ID)


def is_updating(pod: Pod) -> bool:
    return operation(pod).type == OperationType.UPDATE


def is_scaling_in(pod: Pod) -> bool:
    return operation(pod).type == OperationType.SCALE_IN


def was_patched(pod: Pod) -> bool:
    return labels.LAST_POD_STATUS in pod.metadata.annotations


def end_update(pod: Pod) -> Json:
    """A metadata patch that finishes the update if the pod was patched, and otherwise undoes it."""
    if was_patched(pod):
        return {"annotations": {labels.LAST_POD_STATUS: None}, "labels": operation(pod).finish()}
    return {"labels": operation(pod).undo() if is_updating(pod) else {}}


def marked_to_replace(pod: Pod) -> bool:
    return labels.TO_REPLACE in pod.labels or labels.OLD_TO_REPLACE in pod.labels


def has_sequence_names(collaset: CollaSet) -> bool:
    return collaset.spec.naming_strategy.pod_naming_suffix_policy == "PersistentSequence"


def to_be_excluded(collaset: CollaSet, pods: Iterable[Pod]) -> set[str]:
    """The names of those pods whose exclusion is asked for and allowed."""
    if has_sequence_names(collaset):
        return set()
    strategy = collaset.spec.scale_strategy
    listed = set(strategy.pod_to_exclude)
    asked = {pod.name for pod in pods if pod.name in listed or labels.TO_EXCLUDE in pod.labels}
    return asked.difference(strategy.pod_to_include)


def why_not_exclude(collaset: CollaSet) -> str:
    """For a pod that has the label, and that `to_be_excluded` omits."""
    if has_sequence_names(collaset):
        return "the set has PersistentSequence names, and would need this one again"
    return "it is in podToInclude; remove it from there"


def disruption_order(collaset: CollaSet, pod: Pod, id: int) -> tuple[bool, float, float, int]:
    """A sort key: not Ready first, then most recently Ready, then newest, then highest ID."""
    if has_sequence_names(collaset):  # As in a StatefulSet, age does not count.
        return pod.ready, 0.0, 0.0, -id
    ready = pod.status.condition("Ready")
    ready_since = _seconds(ready.last_transition_time) if ready and pod.ready else 0.0
    return pod.ready, -ready_since, -_seconds(pod.metadata.creation_timestamp), -id


def _seconds(moment: datetime | None) -> float:
    return moment.timestamp() if moment else 0.0


def is_scheduled(pod: Pod | None) -> bool:
    return pod is not None and pod.status.holds("PodScheduled")


def is_unschedulable(pod: Pod) -> bool:
    scheduled = pod.status.condition("PodScheduled")
    return scheduled is not None and scheduled.status == "False"


def failing_container(pod: Pod) -> str | None:
    """Describes the first one that fails. Init containers come first, as the rest wait for them."""
    images = {each.name: each.image for each in (*pod.spec.init_containers, *pod.spec.containers)}
    for what, status in _container_statuses(pod):
        state = status.state.waiting or status.state.terminated
        if state and state.reason not in _HEALTHY_REASONS:
            image = images.get(status.name, status.image)
            return f"{what} {status.name}, image {image}: {state.reason}"
    return None


def why_not_ready(pod: Pod) -> str:
    if failure := failing_container(pod):
        return failure
    if not pod.spec.node_name:
        return "not scheduled"
    for what, status in _container_statuses(pod):
        if status.state.running and not status.ready:
            return f"{what} {status.name}: running, but not ready"
    return "not Ready"


def _container_statuses(pod: Pod) -> list[tuple[str, ContainerStatus]]:
    return [
        *(("init container", each) for each in pod.status.init_container_statuses),
        *(("container", each) for each in pod.status.container_statuses),
    ]
