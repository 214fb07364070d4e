"""What a planner has decided, as a value. The functions in `collaset.client` carry it out."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from kubebus import Json, RecordEvent
from kubebus_schemas.apis.kusionstack import pod_lifecycle as lifecycle
from kubebus_schemas.apis.kusionstack.pod_lifecycle import LabelPatch, Phase
from kubebus_schemas.kinds import PersistentVolumeClaim, Pod
from kubebus_services.collaset.model.instances import Instances
from kubebus_services.collaset.model.patches import Patch, changed_entries, combine
from kubebus_services.collaset.model.podutil import operation

SCALE_SERVICE = "collaset-scale"
UPDATE_SERVICE = "collaset-update"
WRITES_PER_STEP = 500
"""The most writes of one job in one reconcile. The ReplicaSet controller's burst is the same."""


class Blocked(NamedTuple):
    """The arguments of `ctx.waiting_for`."""

    subject: str
    blocker: str
    service: str = ""


@dataclass(kw_only=True)
class Plan:
    instances: Instances = field(default_factory=dict)
    """The set's instances as they should be. They are stored before any other write."""
    pod_patches: dict[str, Patch[Pod]] = field(default_factory=dict)
    """At most one for each pod, because a second would fail its precondition."""
    finished: set[str] = field(default_factory=set)
    """The pods whose patch only returns them to service after an in-place update."""
    pod_deletions: list[Pod] = field(default_factory=list)
    claim_patches: list[Patch[PersistentVolumeClaim]] = field(default_factory=list)
    claim_deletions: list[PersistentVolumeClaim] = field(default_factory=list)
    pod_events: dict[str, list[RecordEvent]] = field(default_factory=dict)
    """By pod name, the Events to record once that pod's patch or deletion has succeeded."""
    warnings: list[RecordEvent] = field(default_factory=list)
    blocked: list[Blocked] = field(default_factory=list)
    requeue_times: list[datetime] = field(default_factory=list)

    @property
    def changes_children(self) -> bool:
        return any((self.pod_patches, self.pod_deletions, self.claim_patches, self.claim_deletions))

    @property
    def begins_changes(self) -> bool:
        """Whether a stale spec could make the plan disturb or change a child."""
        begun = self.pod_patches.keys() - self.finished
        return any((begun, self.pod_deletions, self.claim_patches, self.claim_deletions))

    def patch(self, pod: Pod, body: Json, *events: RecordEvent) -> None:
        earlier = self.pod_patches.get(pod.name, Patch(pod, {})).body
        self.pod_patches[pod.name] = Patch(pod, combine(earlier, body))
        self.pod_events.setdefault(pod.name, []).extend(events)

    def label(self, pod: Pod, labels: LabelPatch, *events: RecordEvent) -> None:
        """Patches the labels that differ, if any do."""
        if changes := changed_entries(pod.labels, labels):
            self.patch(pod, {"metadata": {"labels": changes}}, *events)

    def drain_and_delete(self, pod: Pod, now: datetime) -> None:
        """Asks `pod-lifecycle` to delete the pod once it is drained."""
        self.label(pod, {lifecycle.TO_DELETE: lifecycle.nanoseconds(now)})

    def delete(self, pod: Pod, *events: RecordEvent) -> None:
        self.pod_deletions.append(pod)
        self.pod_events.setdefault(pod.name, []).extend(events)

    def warn(self, reason: str, message: str) -> None:
        self.warnings.append(RecordEvent(reason, message, warning=True))

    def block(self, pod_or_id: Pod | int, blocker: str, service: str = "") -> None:
        """Says what a pod or an instance is waiting for, which `kubebus describe` shows."""
        subject = f"pod/{pod_or_id.name}" if isinstance(pod_or_id, Pod) else f"instance/{pod_or_id}"
        self.blocked.append(Blocked(subject, blocker, service))

    def block_on_drain(self, pod: Pod) -> None:
        if any(label.startswith(Phase.PRE_CHECK.label("")) for label in pod.labels):
            self.block(pod, "a PodTransitionRule", lifecycle.SERVICE)
        elif finalizers := lifecycle.protection_finalizers(pod):
            self.block(pod, f"finalizer {', '.join(finalizers)}")
        else:
            self.block(pod, "draining", lifecycle.SERVICE)

    def check_drained(self, pod: Pod, delay_seconds: int, now: datetime) -> bool:
        """Whether the pod has been drained for `delay_seconds`. If not, it is marked as blocked."""
        drained_at = operation(pod).since(Phase.OPERATE)
        if drained_at is None:
            self.block_on_drain(pod)
            return False
        if delay_seconds and now < (due := drained_at + timedelta(seconds=delay_seconds)):
            self.block(pod, f"operationDelaySeconds ({delay_seconds})")
            self.requeue_times.append(due)
            return False
        return True
