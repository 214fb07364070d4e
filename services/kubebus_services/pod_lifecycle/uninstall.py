"""Ends every operation on a pod for `kubebus release`, after which no service would. No I/O."""

from datetime import UTC, datetime

import kubebus as kb
from kubebus_schemas.apis.kusionstack import pod_lifecycle as lifecycle
from kubebus_schemas.apis.kusionstack.pod_lifecycle import PodTransitionRule
from kubebus_schemas.kinds import Pod
from kubebus_services.pod_lifecycle.state_machine import gate_patch, has_gate

_TRANSIENT_LABELS = (lifecycle.PREPARING_TO_DELETE, lifecycle.CREATING, lifecycle.COMPLETING)


def release_patch(pod: Pod, now: datetime) -> kb.Json:
    """Removes the operations' labels, and returns the pod to service unless it stays offline."""
    operations = lifecycle.operations(pod.labels)
    phases = {phase.label(each.id) for each in operations for phase in lifecycle.Phase}
    transient = {*phases, *_TRANSIENT_LABELS}
    labels: lifecycle.LabelPatch = {
        label: None
        for label in pod.labels
        if label in transient or label.startswith(lifecycle.permission_label(""))
    }
    patch: kb.Json = {}
    if lifecycle.is_active(pod) and lifecycle.STAY_OFFLINE not in pod.labels:
        if lifecycle.SERVICE_AVAILABLE not in pod.labels:
            labels[lifecycle.SERVICE_AVAILABLE] = lifecycle.nanoseconds(now)
        if has_gate(pod) and not pod.status.holds(lifecycle.GATE):
            patch = gate_patch(True, now)
    return patch | ({"metadata": {"labels": labels}} if labels else {})


HOLD = kb.Hold(
    Pod, selector=lifecycle.CONTROLLED, undo=lambda pod: release_patch(pod, datetime.now(UTC))
)
RULE_HOLD = kb.Hold(PodTransitionRule, finalizers=["finalizer.kusionstack.io/protected"])
"""Kuperator's, which only `pod-lifecycle` removes once that has been uninstalled."""
