"""What both services need to know of a set's pods, and how a new one is made."""

import random
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from kubebus import Json
from kubebus_schemas import pod_lifecycle as lifecycle
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.kinds import Pod
from kubebus_schemas.pod_lifecycle import LabelPatch, Operation
from kubebus_services.collaset.revisions import History
from kubebus_services.collaset.vocabulary import INSTANCE_ID, OPERATION, REVISION_LABEL

_NAME_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
_STARTING_REASONS = ("", "ContainerCreating", "PodInitializing")


class PodPatch(NamedTuple):
    """A strategic merge patch."""

    pod: Pod
    body: Json


class Blocked(NamedTuple):
    subject: str
    blocker: str
    service: str = ""


@dataclass(kw_only=True)
class Plan:
    """What either service decided. The entries are stored before any pod is touched."""

    entries: dict[int, dict[str, str]]
    patches: list[PodPatch] = field(default_factory=list)
    deletions: list[Pod] = field(default_factory=list)
    blocked: list[Blocked] = field(default_factory=list)
    wake_times: list[datetime] = field(default_factory=list)

    def label(self, pod: Pod, labels: LabelPatch) -> None:
        self.patches.append(PodPatch(pod, {"metadata": {"labels": labels}}))

    def block(self, pod: Pod, blocker: str, service: str = "") -> None:
        self.blocked.append(Blocked(f"pod/{pod.name}", blocker, service))

    def may_act(self, pod: Pod, delay_seconds: int, now: datetime) -> bool:
        """Whether the pod's lifecycle and the delay after it allow the operation. Notes if not."""
        permitted_at = operation(pod).since("operate")
        if permitted_at is None:
            if finalizers := lifecycle.protection_finalizers(pod):
                self.block(pod, f"finalizer {', '.join(finalizers)}")
            elif operation(pod).has("pre-check"):
                self.block(pod, "a PodTransitionRule", lifecycle.SERVICE)
            else:
                self.block(pod, "draining", lifecycle.SERVICE)
            return False
        if delay_seconds and now < (due := permitted_at + timedelta(seconds=delay_seconds)):
            self.block(pod, f"operationDelaySeconds ({delay_seconds})")
            self.wake_times.append(due)
            return False
        return True


def is_live(collaset: CollaSet, pod: Pod) -> bool:
    return not (pod.deleting or pod.finished) and collaset.spec.selector.matches(pod.labels)


def instance_id(pod: Pod) -> int | None:
    text = pod.labels.get(INSTANCE_ID, "")
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else None


def by_instance_id(live: Iterable[Pod]) -> dict[int | None, list[Pod]]:
    """Each ID's pods, oldest first. The first is the one that keeps the ID."""
    groups: dict[int | None, list[Pod]] = {}
    for pod in sorted(live, key=lambda pod: (_seconds(pod.metadata.creation_timestamp), pod.name)):
        groups.setdefault(instance_id(pod), []).append(pod)
    return groups


def revision_of(pod: Pod) -> str:
    return pod.labels.get(REVISION_LABEL, "")


def operation(pod: Pod) -> Operation:
    return Operation(pod.labels, OPERATION)


def is_available(pod: Pod) -> bool:
    return lifecycle.SERVICE_AVAILABLE in pod.labels


def least_valuable_first(pod: Pod, id: int) -> tuple[bool, float, float, int]:
    """Not Ready; then most recently Ready; then newest; then highest ID."""
    ready = pod.status.condition("Ready")
    ready_since = _seconds(ready.last_transition_time) if ready and pod.ready else 0.0
    return pod.ready, -ready_since, -_seconds(pod.metadata.creation_timestamp), -id


def _seconds(moment: datetime | None) -> float:
    return moment.timestamp() if moment else 0.0


def failing_container(pod: Pod) -> str | None:
    images = {container.name: container.image for container in pod.spec.containers}
    for status in pod.status.container_statuses:
        if status.state.waiting and status.state.waiting.reason not in _STARTING_REASONS:
            return f"image {images.get(status.name, status.image)}: {status.state.waiting.reason}"
    return None


def new_name(collaset: CollaSet, taken: Collection[str]) -> str:
    while True:
        name = f"{collaset.name}-"[:58] + "".join(random.choices(_NAME_ALPHABET, k=5))
        if name not in taken:
            return name


def own_labels(id: int, revision: str) -> dict[str, str]:
    return {INSTANCE_ID: str(id), REVISION_LABEL: revision, lifecycle.CONTROL: "true"}


def pod_manifest(
    collaset: CollaSet,
    history: History,
    revision: str,
    id: int,
    name: str,
    now: datetime,
    *,
    first: bool = False,
) -> Json:
    template = history.template(revision)
    metadata, spec = template.get("metadata") or {}, template.get("spec") or {}
    stage = {lifecycle.CREATING if first else lifecycle.COMPLETING: lifecycle.nanoseconds(now)}
    gate, gates = {"conditionType": lifecycle.GATE}, spec.get("readinessGates") or []
    return {
        "metadata": {
            "name": name,
            "generateName": f"{collaset.name}-",
            "labels": (metadata.get("labels") or {}) | own_labels(id, revision) | stage,
            "annotations": metadata.get("annotations"),
            "finalizers": metadata.get("finalizers"),
        },
        "spec": spec | {"readinessGates": gates if gate in gates else [*gates, gate]},
    }
