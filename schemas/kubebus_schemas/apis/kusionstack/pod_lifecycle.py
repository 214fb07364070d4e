"""PodOpsLifecycle: the pod labels through which an operation waits for traffic to drain."""

from collections.abc import Mapping
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, ClassVar, Literal, TypeAlias

import msgspec
from msgspec import Meta, field

from kubebus_schemas.core.objects import Api, Json, Object, Status, Struct
from kubebus_schemas.core.selectors import LabelSelector
from kubebus_schemas.crd_hints import Column, Rule
from kubebus_schemas.kinds import Pod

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
OLD_TO_DELETE = f"{_DOMAIN}/to-delete"


class Phase(StrEnum):
    """The first part of an operation's label: `<phase>.podopslifecycle.kusionstack.io/<id>`.

    A label's value is the time at which the phase began, or for the `*_TYPE` labels a type.
    """

    OPERATING = "operating"
    """A controller has asked for the operation. It removes this label when it has finished."""
    OPERATION_TYPE = "operation-type"
    PRE_CHECK = "pre-check"
    """The pod waits for its PodTransitionRules."""
    PRE_CHECKED = "pre-checked"
    PREPARING = "preparing"
    """The pod is being drained."""
    OPERATE = "operate"
    """The pod is drained, and the controller may change or delete it."""
    OPERATED = "operated"
    DONE_OPERATION_TYPE = "done-operation-type"
    POST_CHECK = "post-check"
    """The pod waits for its PodTransitionRules again."""
    POST_CHECKED = "post-checked"
    COMPLETING = "completing"
    """The pod is returning to service."""
    UNDO_OPERATION_TYPE = "undo-operation-type"
    """The controller has cancelled the operation."""

    def label(self, id: str) -> str:
        return _PREFIXES[self] + id


class OperationType(StrEnum):
    """The types of operation that kubebus begins. Other controllers have types of their own."""

    UPDATE = "update"
    SCALE_IN = "scale-in"
    DELETE = "delete"


_PHASES = frozenset(Phase)
_PREFIXES = {phase: f"{phase}.{_DOMAIN}/" for phase in Phase}

LabelPatch: TypeAlias = dict[str, str | None]
"""Labels to set. `None` removes one."""


def permission_label(type: str) -> str:
    return f"operation-permission.{_DOMAIN}/{type}"


def operations(labels: Mapping[str, str]) -> list["Operation"]:
    """Every operation that has a label among these, by ID."""
    parts = (label.partition(f".{_DOMAIN}/") for label in labels)
    ids = {id for phase, _, id in parts if id and phase in _PHASES}
    return [Operation(labels, id) for id in sorted(ids)]


def nanoseconds(moment: datetime) -> str:
    """Formats a time as the value of a label."""
    return str(round(moment.timestamp() * 1_000_000) * 1000)


def time_in(label_value: str) -> datetime:
    """The reverse of `nanoseconds`. A malformed value counts as 1970."""
    try:
        return datetime.fromtimestamp(int(label_value) / 1e9, UTC)
    except (ValueError, OverflowError, OSError):
        return datetime.fromtimestamp(0, UTC)


def is_active(pod: Pod) -> bool:
    """Whether the pod is neither terminating, Succeeded nor Failed."""
    return not (pod.deleting or pod.finished)


def marked_to_delete(pod: Pod) -> bool:
    return TO_DELETE in pod.labels or OLD_TO_DELETE in pod.labels


def never_in_service(pod: Pod) -> bool:
    """Whether neither the pod, nor an earlier pod of its instance, has been in service."""
    return CREATING in pod.labels and SERVICE_AVAILABLE not in pod.labels


def protection_finalizers(pod: Pod) -> list[str]:
    return [each for each in pod.metadata.finalizers if each.startswith(PROTECTION_PREFIX)]


class Operation(msgspec.Struct, frozen=True, gc=False):
    """A view of the labels that one operation ID has on a pod."""

    labels: Mapping[str, str]
    id: str

    def has(self, phase: Phase) -> bool:
        return phase.label(self.id) in self.labels

    def since(self, phase: Phase) -> datetime | None:
        return time_in(self.labels[phase.label(self.id)]) if self.has(phase) else None

    @property
    def type(self) -> str | None:
        """The type of the operation that is under way, if one is."""
        if not self.has(Phase.OPERATING) or self.has(Phase.UNDO_OPERATION_TYPE):
            return None
        return self.labels.get(Phase.OPERATION_TYPE.label(self.id), "")

    def begin(self, type: OperationType, now: datetime, *, deletes: bool = False) -> LabelPatch:
        """Starts the operation. One that is under way only changes type, and keeps its drain."""
        patch: LabelPatch = {}
        if self.type is None:
            patch = {phase.label(self.id): None for phase in Phase if self.has(phase)}
            patch[Phase.OPERATING.label(self.id)] = nanoseconds(now)
        patch[Phase.OPERATION_TYPE.label(self.id)] = type.value
        if deletes and PREPARING_TO_DELETE not in self.labels:
            patch[PREPARING_TO_DELETE] = nanoseconds(now)
        return patch

    def finish(self) -> LabelPatch:
        return {Phase.OPERATING.label(self.id): None}

    def undo(self) -> LabelPatch:
        return {Phase.UNDO_OPERATION_TYPE.label(self.id): self.type or ""}


Stage = Literal["PreCheck", "PostCheck"]
_NOT_SUPPORTED = Meta(description="Not supported: a rule that has it rejects its pods.")


def _count_or_percentage(name: str) -> Rule:
    """Explains the usual mistakes. `Bound`'s pattern is the full check.

    Before Kubernetes 1.34, CEL's cost estimate ignores `maxLength` on an int-or-string, so a
    regular expression here would put the CRD over its cost budget.
    """
    return Rule(
        f"!has(self.{name}) || (type(self.{name}) == int ? self.{name} >= 0 : "
        f"self.{name}.endsWith('%'))",
        f"{name} must be a count or a percentage, such as 1 or 25%",
    )


Bound = Annotated[int | str | None, Meta(extra_json_schema={"pattern": "^[0-9]{1,3}%$"})]


class AvailablePolicy(Struct):
    """Bounds on the selected pods, as counts or percentages. Both must hold."""

    max_unavailable_value: Annotated[
        Bound, Meta(description="The most that may be out of service, rounded up.")
    ] = None
    min_available_value: Annotated[
        Bound, Meta(description="The fewest that stay in service, rounded down.")
    ] = None
    max_unavailable_policy: Annotated[Json | None, _NOT_SUPPORTED] = None
    min_available_policy: Annotated[Json | None, _NOT_SUPPORTED] = None

    rules: ClassVar = [
        Rule(
            "has(self.maxUnavailableValue) || has(self.minAvailableValue)",
            "availablePolicy has no bound; give maxUnavailableValue or minAvailableValue",
        ),
        _count_or_percentage("maxUnavailableValue"),
        _count_or_percentage("minAvailableValue"),
    ]


class TransitionFilter(Struct):
    """Narrows one rule to some of the selected pods."""

    label_selector: Annotated[
        LabelSelector, Meta(description="The pods that the rule counts and applies to.")
    ] = field(default_factory=LabelSelector)


class TransitionRule(Struct):
    """One test that a pod must pass."""

    name: Annotated[str, Meta(min_length=1, description="Names the rule in the status.")]
    disabled: Annotated[bool, Meta(description="Whether to ignore the rule.")] = False
    stage: Annotated[
        Stage, Meta(description="Before a pod is drained, or before it returns to service.")
    ] = "PreCheck"
    filter: TransitionFilter | None = None
    available_policy: AvailablePolicy | None = None
    conditions: Annotated[tuple[str, ...], _NOT_SUPPORTED] = ()
    label_check: Annotated[Json | None, _NOT_SUPPORTED] = None
    webhook: Annotated[Json | None, _NOT_SUPPORTED] = None


class PodTransitionRuleSpec(Struct):
    """Which pods are held to which rules."""

    selector: Annotated[LabelSelector, Meta(description="The pods that the rules protect.")]
    rules: Annotated[
        tuple[TransitionRule, ...], Meta(max_length=64, description="A pod must pass every one.")
    ] = ()


class Rejection(Struct):
    """Why a pod waits."""

    rule_name: Annotated[str, Meta(description="The rule that it does not pass.")] = ""
    reason: Annotated[str, Meta(description="The cause, for people.")] = ""


class TransitionDetail(Struct):
    """A pod that is at a check."""

    name: Annotated[str, Meta(description="The pod.")] = ""
    stage: Annotated[str, Meta(description="PreCheck or PostCheck.")] = ""
    passed: Annotated[bool, Meta(description="Whether it passes every rule.")] = False
    passed_rules: Annotated[tuple[str, ...], Meta(description="The rules that it passes.")] = ()
    reject_info: Annotated[tuple[Rejection, ...], Meta(description="The others.")] = ()


class PodTransitionRuleStatus(Status):
    """The pods that the rules select, and their verdicts on those that wait."""

    targets: Annotated[tuple[str, ...], Meta(description="The selected pods.")] = ()
    details: Annotated[tuple[TransitionDetail, ...], Meta(description="Those at a check.")] = ()


class PodTransitionRule(Object):
    """Limits which pods may be taken out of service."""

    api: ClassVar = Api(
        "apps.kusionstack.io",
        "v1alpha1",
        "PodTransitionRule",
        "podtransitionrules",
        short_names=("ptr",),
    )
    columns: ClassVar = [
        Column("READY", '.status.conditions[?(@.type=="Ready")].status'),
        Column("AGE", ".metadata.creationTimestamp", "date"),
    ]
    spec: PodTransitionRuleSpec
    status: PodTransitionRuleStatus = field(default_factory=PodTransitionRuleStatus)
