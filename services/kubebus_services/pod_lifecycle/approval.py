"""Decides which of the pods that wait at a PodTransitionRule may be drained. No I/O."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import ClassVar

from kubebus import Api, Json, Object
from kubebus_schemas.apis.kusionstack import pod_lifecycle as lifecycle
from kubebus_schemas.apis.kusionstack.instances import Instance
from kubebus_schemas.apis.kusionstack.pod_lifecycle import Phase, PodTransitionRuleStatus, is_active
from kubebus_schemas.apis.kusionstack.transition_rules import why_invalid
from kubebus_schemas.collaset import INSTANCE_ID, CollaSet, ResourceContext
from kubebus_schemas.kinds import Pod
from kubebus_services.pod_lifecycle.rule_sets import RuleSet, why_over_budget

Labels = Mapping[str, str]

# The status has to fit in an object, whatever the number of pods.
_MAX_TARGETS = 2000
_MAX_DETAILS = 200
_MAX_VERDICTS = 2000
_APPROVALS_PER_STEP = 500


class RawCollaSet(Object):
    """A CollaSet with an unchecked spec, so that an invalid one stops no rule."""

    api: ClassVar[Api] = CollaSet.api
    spec: Json = {}


@dataclass
class Decision:
    targets: list[str]
    details: list[lifecycle.TransitionDetail] = field(default_factory=list)
    approved: list[Pod] = field(default_factory=list)
    """The pods to approve in this reconcile. Each approval requeues the rule for the others."""

    @property
    def status(self) -> PodTransitionRuleStatus:
        """It has the first targets by name, and the details of those that have waited longest."""
        rules = [len(each.passed_rules) + len(each.reject_info) for each in self.details]
        shown = self.details[: min(_MAX_DETAILS, _MAX_VERDICTS // max([1, *rules]))]
        return PodTransitionRuleStatus(
            targets=tuple(self.targets[:_MAX_TARGETS]),
            details=tuple(sorted(shown, key=lambda detail: detail.name)),
        )


def missing_pods(
    collasets: Sequence[RawCollaSet], contexts: Sequence[ResourceContext], pods: Sequence[Pod]
) -> Iterator[Labels]:
    """Yields the labels of each pod that is missing from an instance that has been in service.

    New instances are left out, because otherwise a failing scale-out would stop every update.
    """
    owners = {each.name: each for each in collasets if not each.deleting}
    held = {
        (owner.uid, pod.labels.get(INSTANCE_ID))
        for pod in filter(is_active, pods)
        for owner in pod.metadata.owner_references
    }
    for entry in (entry for context in contexts for entry in context.spec.contexts):
        instance = Instance.parse(entry.data)
        collaset = owners.get(instance.owner)
        owed = not (instance.is_new or instance.scaling_in or instance.is_replacement)
        if collaset and owed and (collaset.metadata.uid, str(entry.id)) not in held:
            metadata = (collaset.spec.get("template") or {}).get("metadata") or {}
            own = {lifecycle.CONTROL: "true", INSTANCE_ID: str(entry.id)}
            yield (metadata.get("labels") or {}) | own


def decide(
    rule_set: RuleSet,
    ordered: Sequence[RuleSet],
    pods: Sequence[Pod],
    missing: Sequence[Labels] = (),
) -> Decision:
    """Pods are taken in the order in which they began to wait, so every replica agrees."""
    selected = [pod for pod in pods if rule_set.spec.selector.matches(pod.labels)]
    budget = _Budget(rule_set, [pod for pod in selected if is_active(pod)], missing)
    decision = Decision(sorted(pod.name for pod in selected if is_active(pod)))
    waiting = [(since, pod) for pod in selected if (since := _waiting_since(pod, Phase.PRE_CHECK))]
    for _, pod in sorted(waiting, key=lambda each: (each[0], each[1].name)):
        reasons = budget.rejections(pod)
        decision.details.append(_detail(pod, "PreCheck", reasons))
        approvable = not (any(reasons.values()) or rule_set.allows_drain(pod))
        if approvable and _is_next(rule_set, ordered, pod):
            budget.spend(pod)
            if len(decision.approved) < _APPROVALS_PER_STEP:
                decision.approved.append(pod)
    for pod in selected:
        if _waiting_since(pod, Phase.POST_CHECK):
            rules = (rule for rule in rule_set.rules_for(pod.labels) if rule.stage == "PostCheck")
            reasons = {rule.name: why_invalid(rule) for rule in rules}
            decision.details.append(_detail(pod, "PostCheck", reasons))
    return decision


class _Budget:
    def __init__(self, rule_set: RuleSet, pods: Sequence[Pod], missing: Sequence[Labels]) -> None:
        self._rule_set = rule_set
        counted = [*(pod.labels for pod in pods if not lifecycle.never_in_service(pod)), *missing]
        serving = [pod.labels for pod in pods if rule_set.counts_as_available(pod)]
        # Rules are told apart by identity, because two may have the same name.
        self._total = Counter(id(rule) for each in counted for rule in rule_set.rules_for(each))
        self._available = Counter(id(rule) for each in serving for rule in rule_set.rules_for(each))

    def rejections(self, pod: Pod) -> dict[str, str]:
        """Maps each rule's name to why it rejects the pod, or to an empty string."""
        reasons: dict[str, str] = {}
        for rule in self._rule_set.rules_for(pod.labels):
            if not reasons.get(rule.name):
                reasons[rule.name] = why_invalid(rule) or self._why_over_budget(rule, pod)
        return reasons

    def _why_over_budget(self, rule: lifecycle.TransitionRule, pod: Pod) -> str:
        if rule.stage != "PreCheck" or not self._rule_set.counts_as_available(pod):
            return ""
        return why_over_budget(rule, self._total[id(rule)], self._available[id(rule)])

    def spend(self, pod: Pod) -> None:
        self._available.subtract(map(id, self._rule_set.rules_for(pod.labels)))


def _is_next(rule_set: RuleSet, ordered: Sequence[RuleSet], pod: Pod) -> bool:
    """Whether it is this rule set's turn to approve the pod."""
    awaited = next((each for each in ordered if not each.allows_drain(pod)), rule_set)
    return awaited.uid == rule_set.uid and not any(each.is_invalid_for(pod) for each in ordered)


def _waiting_since(pod: Pod, phase: Phase) -> datetime | None:
    times = [since for each in lifecycle.operations(pod.labels) if (since := each.since(phase))]
    return min(times) if times and not pod.deleting else None


def _detail(pod: Pod, stage: str, reasons: dict[str, str]) -> lifecycle.TransitionDetail:
    return lifecycle.TransitionDetail(
        name=pod.name,
        stage=stage,
        passed=not any(reasons.values()),
        passed_rules=tuple(name for name, reason in reasons.items() if not reason),
        reject_info=tuple(lifecycle.Rejection(name, why) for name, why in reasons.items() if why),
    )
