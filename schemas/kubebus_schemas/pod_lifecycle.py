"""PodOpsLifecycle: the pod labels through which an operation waits for traffic to drain."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import ClassVar, TypeAlias

from msgspec import field

from kubebus_schemas.kinds import Pod
from kubebus_schemas.objects import Api, Object, Struct
from kubebus_schemas.selectors import LabelSelector

SERVICE = "pod-lifecycle"

_DOMAIN = "podopslifecycle.kusionstack.io"
CONTROL = "kusionstack.io/control"
CONTROLLED = LabelSelector(match_labels={CONTROL: "true"})
GATE = "pod.kusionstack.io/service-ready"
AVAILABLE_CONDITIONS = "pod.kusionstack.io/available-conditions"
PROTECTION_PREFIX = f"prot.{_DOMAIN}"
SERVICE_AVAILABLE = f"{_DOMAIN}/service-available"
STAY_OFFLINE = f"{_DOMAIN}/stay-offline"
CREATING = f"{_DOMAIN}/creating"
COMPLETING = f"{_DOMAIN}/completing"
PREPARING_TO_DELETE = f"{_DOMAIN}/preparing-to-delete"
TO_DELETE = "collaset.kusionstack.io/to-delete"
_OLD_TO_DELETE = f"{_DOMAIN}/to-delete"

PHASES = (
    "operating",
    "operation-type",
    "pre-check",
    "pre-checked",
    "preparing",
    "operate",
    "operated",
    "done-operation-type",
    "post-check",
    "post-checked",
    "completing",
    "undo-operation-type",
)

LabelPatch: TypeAlias = dict[str, str | None]
"""Labels to set. `None` removes one."""


def phase_label(phase: str, id: str) -> str:
    return f"{phase}.{_DOMAIN}/{id}"


def permission_label(type: str) -> str:
    return phase_label("operation-permission", type)


def operation_ids(labels: Mapping[str, str]) -> list[str]:
    parts = (label.partition(f".{_DOMAIN}/") for label in labels)
    return sorted({id for phase, _, id in parts if id and phase in PHASES})


def nanoseconds(moment: datetime) -> str:
    return str(round(moment.timestamp() * 1_000_000) * 1000)


def marked_to_delete(pod: Pod) -> bool:
    return TO_DELETE in pod.labels or _OLD_TO_DELETE in pod.labels


def protection_finalizers(pod: Pod) -> list[str]:
    return [each for each in pod.metadata.finalizers if each.startswith(PROTECTION_PREFIX)]


@dataclass(frozen=True)
class Operation:
    """One lifecycle ID on one pod, as the service that asks for it sees it."""

    labels: Mapping[str, str]
    id: str

    def has(self, phase: str) -> bool:
        return phase_label(phase, self.id) in self.labels

    def since(self, phase: str) -> datetime | None:
        if not self.has(phase):
            return None
        try:
            return datetime.fromtimestamp(int(self.labels[phase_label(phase, self.id)]) / 1e9, UTC)
        except (ValueError, OverflowError, OSError):
            return datetime.fromtimestamp(0, UTC)

    @property
    def type(self) -> str | None:
        """The type of the operation that is under way, if one is."""
        if not self.has("operating") or self.has("undo-operation-type"):
            return None
        return self.labels.get(phase_label("operation-type", self.id), "")

    def begin(self, type: str, now: datetime, *, deletes: bool = False) -> LabelPatch:
        """Starts afresh, or takes over an operation under way and keeps its drain."""
        patch: LabelPatch = {}
        if self.type is None:
            patch = {phase_label(phase, self.id): None for phase in PHASES if self.has(phase)}
            patch[phase_label("operating", self.id)] = nanoseconds(now)
        patch[phase_label("operation-type", self.id)] = type
        if deletes and PREPARING_TO_DELETE not in self.labels:
            patch[PREPARING_TO_DELETE] = nanoseconds(now)
        return patch

    def finish(self) -> LabelPatch:
        return {phase_label("operating", self.id): None}

    def undo(self) -> LabelPatch:
        return {phase_label("undo-operation-type", self.id): self.type or ""}


class TransitionRuleSpec(Struct):
    selector: LabelSelector | None = None


class PodTransitionRule(Object):
    """Limits which pods may begin an operation."""

    api: ClassVar = Api(
        "apps.kusionstack.io", "v1alpha1", "PodTransitionRule", "podtransitionrules"
    )
    spec: TransitionRuleSpec = field(default_factory=TransitionRuleSpec)
