"""The PodOpsLifecycle state machine, which computes a pod's next labels. No I/O.

A controller begins an operation by adding the label `operating`. The operation then goes through

    pre-check -> pre-checked -> preparing -> operate

and, once no operation on the pod is `operating` any more, through

    operated, post-check -> post-checked -> completing -> no labels.

The time in a label is written once. Every step that waits for nobody else is taken at once.
"""

from dataclasses import dataclass
from datetime import datetime

import msgspec

from kubebus import Json, Stalled, Struct
from kubebus_schemas.apis.kusionstack import pod_lifecycle as lifecycle
from kubebus_schemas.apis.kusionstack.pod_lifecycle import LabelPatch, Operation, Phase
from kubebus_schemas.core.objects import timestamp
from kubebus_schemas.core.patches import merge_patch
from kubebus_schemas.kinds import Pod

_DELETION_ID = "pod-delete"
_DRAIN_PHASES = (Phase.PRE_CHECK, Phase.PRE_CHECKED, Phase.PREPARING, Phase.OPERATE)
_OFFLINE_PHASES = (Phase.PREPARING, Phase.OPERATE, Phase.POST_CHECK)


class _AvailableConditions(Struct):
    expected_finalizers: dict[str, str] | None = None


@dataclass(frozen=True)
class Step:
    """What to change on the pod."""

    labels: LabelPatch
    gate: bool | None
    """What to set the readiness gate's condition to, if that is a change."""
    delete: bool
    awaits_approval: bool


def has_gate(pod: Pod) -> bool:
    return any(gate.condition_type == lifecycle.GATE for gate in pod.spec.readiness_gates)


def gate_patch(value: bool, now: datetime) -> Json:
    """A strategic merge patch that sets the condition of the readiness gate."""
    gate = {"type": lifecycle.GATE, "status": str(value), "lastTransitionTime": timestamp(now)}
    return {"status": {"conditions": [gate]}}


def next_step(pod: Pod, now: datetime, *, may_drain: bool, may_return: bool) -> Step:
    """`may_drain` and `may_return` say whether the pod passes its pre-check and its post-check."""
    state = _State(pod, now)
    state.follow_deletion_label()
    for operation in state.operations():
        if operation.has(Phase.UNDO_OPERATION_TYPE):
            state.remove_phases(operation.id, *Phase)
    operating = [each for each in state.operations() if each.has(Phase.OPERATING)]
    for operation in operating:
        state.prepare(operation, may_drain)
    if not operating:
        state.complete(may_return)
    state.remove_unused_permissions()
    state.mark_availability()
    deletion = Operation(pod.labels, _DELETION_ID)
    drained_for_deletion = deletion.has(Phase.OPERATING) and deletion.has(Phase.OPERATE)
    return Step(
        labels=merge_patch(dict(pod.labels), state.labels),
        gate=state.gate_change(),
        delete=lifecycle.marked_to_delete(pod) and drained_for_deletion,
        awaits_approval=any(each.has(Phase.PRE_CHECK) for each in operating),
    )


class _State:
    """A working copy of one pod's labels."""

    def __init__(self, pod: Pod, now: datetime) -> None:
        self.pod, self.now = pod, now
        self.labels = dict(pod.labels)
        self.gated = has_gate(pod)

    def operations(self) -> list[Operation]:
        """These are views of `labels`, and so reflect each later change."""
        return lifecycle.operations(self.labels)

    def add_label(self, label: str) -> None:
        self.labels.setdefault(label, lifecycle.nanoseconds(self.now))

    def remove_phases(self, id: str, *phases: Phase) -> None:
        for phase in phases:
            self.labels.pop(phase.label(id), None)

    def follow_deletion_label(self) -> None:
        deletion = Operation(self.labels, _DELETION_ID)
        if not lifecycle.marked_to_delete(self.pod):
            if deletion.has(Phase.OPERATING):
                self.remove_phases(_DELETION_ID, *Phase)
        elif deletion.type is None:
            patch = deletion.begin(lifecycle.OperationType.DELETE, self.now, deletes=True)
            self.remove_phases(_DELETION_ID, *Phase)
            self.labels.update({label: value for label, value in patch.items() if value})

    def prepare(self, operation: Operation, may_drain: bool) -> None:
        id = operation.id
        if not operation.has(Phase.PRE_CHECKED):
            self.add_label(Phase.PRE_CHECK.label(id))
            if not may_drain:
                return
            self.remove_phases(id, Phase.PRE_CHECK)
            self.add_label(Phase.PRE_CHECKED.label(id))
        if operation.type:
            self.add_label(lifecycle.permission_label(operation.type))
        if operation.has(Phase.OPERATE):
            return
        if operation.has(Phase.PREPARING) and self._drained():
            self.remove_phases(id, Phase.PREPARING)
            self.add_label(Phase.OPERATE.label(id))
        else:
            self.add_label(Phase.PREPARING.label(id))

    def _drained(self) -> bool:
        # Endpoints follow Ready, and the kubelet can be slow to set that after the gate changes.
        offline = not (self.pod.status.holds(lifecycle.GATE) or self.pod.ready) or self.pod.finished
        return (offline or not self.gated) and not lifecycle.protection_finalizers(self.pod)

    def complete(self, may_return: bool) -> None:
        self.labels.pop(lifecycle.PREPARING_TO_DELETE, None)
        for operation in self.operations():
            id = operation.id
            if operation.has(Phase.COMPLETING):
                gate_is_open = (
                    self.pod.status.holds(lifecycle.GATE) and not self._about_to_be_ready()
                )
                back = gate_is_open or not self.gated
                stays_offline = lifecycle.STAY_OFFLINE in self.labels
                if (back or stays_offline) and self._has_expected_finalizers():
                    self.remove_phases(id, *Phase)
                continue
            if type := self.labels.get(Phase.OPERATION_TYPE.label(id)):
                self.labels[Phase.DONE_OPERATION_TYPE.label(id)] = type
            self.remove_phases(id, Phase.OPERATION_TYPE, *_DRAIN_PHASES)
            self.add_label(Phase.OPERATED.label(id))
            if may_return or operation.has(Phase.POST_CHECKED):
                self.remove_phases(id, Phase.POST_CHECK)
                self.add_label(Phase.POST_CHECKED.label(id))
                self.add_label(Phase.COMPLETING.label(id))
            else:
                self.add_label(Phase.POST_CHECK.label(id))

    def _about_to_be_ready(self) -> bool:
        """Whether only the kubelet's next status is missing. Waiting for that saves a write."""
        needed = (
            "ContainersReady",
            *(gate.condition_type for gate in self.pod.spec.readiness_gates),
        )
        return not self.pod.ready and all(map(self.pod.status.holds, needed))

    def remove_unused_permissions(self) -> None:
        types = (self.labels.get(Phase.OPERATION_TYPE.label(op.id)) for op in self.operations())
        needed = {lifecycle.permission_label(type) for type in types if type}
        for label in list(self.labels):
            if label.startswith(lifecycle.permission_label("")) and label not in needed:
                del self.labels[label]

    def wants_traffic(self) -> bool:
        offline = any(op.has(phase) for op in self.operations() for phase in _OFFLINE_PHASES)
        return not offline and lifecycle.STAY_OFFLINE not in self.labels

    def gate_change(self) -> bool | None:
        wanted, present = self.wants_traffic(), self.pod.status.condition(lifecycle.GATE)
        if not self.gated or (present and present.status == str(wanted)):
            return None
        # A new pod cannot be Ready yet, and a write would race with the scheduler and the kubelet.
        starting = not present and self.pod.status.phase == "Pending" and not self.operations()
        return None if starting else wanted

    def mark_availability(self) -> None:
        serving = self.pod.ready and (self.pod.status.holds(lifecycle.GATE) or not self.gated)
        if self.pod.finished or not (serving and self.wants_traffic()):
            self.labels.pop(lifecycle.SERVICE_AVAILABLE, None)
        elif lifecycle.SERVICE_AVAILABLE not in self.labels:
            completing = any(operation.has(Phase.COMPLETING) for operation in self.operations())
            if not completing and self._has_expected_finalizers():
                self.add_label(lifecycle.SERVICE_AVAILABLE)
                self.labels.pop(lifecycle.CREATING, None)
                self.labels.pop(lifecycle.COMPLETING, None)

    def _has_expected_finalizers(self) -> bool:
        text = self.pod.metadata.annotations.get(lifecycle.AVAILABLE_CONDITIONS, "{}")
        try:
            expected = msgspec.json.decode(text, type=_AvailableConditions).expected_finalizers
        except msgspec.DecodeError as error:
            raise Stalled(
                "InvalidAnnotation",
                f"annotation {lifecycle.AVAILABLE_CONDITIONS} of pod {self.pod.name} is not valid: "
                f'{error}; write {{"expectedFinalizers": {{"KEY": "FINALIZER"}}}}',
            ) from None
        return set((expected or {}).values()) <= set(self.pod.metadata.finalizers)
