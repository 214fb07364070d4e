"""The PodTransitionRules that select a pod, and whether it passes them. No I/O.

Only one question cannot be answered from the pod alone: whether it may be taken out of service.
Each PodTransitionRule's own reconciler decides that, and records a yes on the pod. The record goes
in the same write as the pod's availability, so the pod is never missing from the count.
"""

import itertools
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar

import msgspec

from kubebus import Api, Json, LabelSelector, Object
from kubebus_schemas.kinds import Pod
from kubebus_schemas.pod_lifecycle import (
    SERVICE_AVAILABLE,
    PodTransitionRule,
    PodTransitionRuleSpec,
    TransitionRule,
)

GUARDED = "kubebus.dev/guarded"
"""Labels the pods that a rule selects. They alone are cached by every replica."""
APPROVED_BY = "kubebus.dev/approved-by"
"""An annotation with the UIDs of the PodTransitionRules that let the pod be drained."""

_BOUND = re.compile(r"[0-9]{1,10}|[0-9]{1,3}%")


class AnyRule(Object):
    """A PodTransitionRule that may not fit its type, as upstream's CRD checks very little."""

    api: ClassVar[Api] = PodTransitionRule.api
    spec: Json = {}


@dataclass(frozen=True)
class Guard:
    uid: str
    spec: PodTransitionRuleSpec

    def rules_for(self, labels: Mapping[str, str]) -> list[TransitionRule]:
        if not self.spec.selector.matches(labels):
            return []
        enabled = (rule for rule in self.spec.rules if not rule.disabled)
        return [r for r in enabled if r.filter is None or r.filter.label_selector.matches(labels)]

    def is_broken_for(self, pod: Pod) -> bool:
        return any(map(defect, self.rules_for(pod.labels)))

    def lets_drain(self, pod: Pod) -> bool:
        """A broken rule of either stage says no: a pod that could not return must not leave."""
        limited = any(rule.stage == "PreCheck" for rule in self.rules_for(pod.labels))
        return not (self.is_broken_for(pod) or (limited and self.counts_on(pod)))

    def lets_return(self, pod: Pod) -> bool:
        return not any(defect(r) for r in self.rules_for(pod.labels) if r.stage == "PostCheck")

    def counts_on(self, pod: Pod) -> bool:
        """Whether the pod is in service, and this guard has not agreed to its leaving."""
        return SERVICE_AVAILABLE in pod.labels and self.uid not in approvals(pod)


def approvals(pod: Pod) -> list[str]:
    return pod.metadata.annotations.get(APPROVED_BY, "").split()


def standing_approvals(pod: Pod, guards: Iterable[Guard]) -> list[str]:
    """One that a new or edited rule has put out of turn is given back, as it could deadlock."""
    passed = itertools.takewhile(lambda guard: guard.lets_drain(pod), guards)
    return [guard.uid for guard in passed if guard.uid in approvals(pod)]


def guards_of(rules: Iterable[AnyRule]) -> list[Guard]:
    """In the order in which they approve a pod, so that two never wait for each other's choice."""
    standing = sorted((rule for rule in rules if not rule.deleting), key=lambda rule: rule.name)
    return [Guard(rule.metadata.uid, _read(rule.spec)) for rule in standing]


def _read(spec: Json) -> PodTransitionRuleSpec:
    """What cannot be read holds the pods that it may have been meant for."""
    try:
        return msgspec.convert(spec, PodTransitionRuleSpec)
    except msgspec.ValidationError:
        try:
            selector = msgspec.convert(spec.get("selector"), LabelSelector)
        except msgspec.ValidationError:
            selector = LabelSelector()
        return PodTransitionRuleSpec(selector, (TransitionRule("unreadable"),))


def defect(rule: TransitionRule) -> str:
    """Why the rule cannot be evaluated, if it cannot."""
    policy = rule.available_policy
    lacking = {
        "labelCheck": rule.label_check,
        "webhook": rule.webhook,
        "conditions": rule.conditions or None,
        "maxUnavailablePolicy": policy and policy.max_unavailable_policy,
        "minAvailablePolicy": policy and policy.min_available_policy,
    }
    for name, value in lacking.items():
        if value is not None:
            return f"{name} is not supported; remove it, or disable the rule"
    values = (policy.max_unavailable_value, policy.min_available_value) if policy else ()
    bounds = [str(value) for value in values if value is not None]
    if not bounds:
        return "it has no bound; give availablePolicy a maxUnavailableValue or a minAvailableValue"
    for bound in bounds:
        if not _BOUND.fullmatch(bound):
            return f"availablePolicy has {bound!r}; give a count or a percentage, such as 1 or 25%"
    return ""


def shortfall(rule: TransitionRule, total: int, available: int) -> str:
    """Why a sound rule cannot spare one more of `total` pods, if it cannot."""
    assert rule.available_policy
    most, fewest = (
        rule.available_policy.max_unavailable_value,
        rule.available_policy.min_available_value,
    )
    if most is not None and total - available >= (limit := math.ceil(_of(most, total))):
        return f"{total - available} of {total} pods are unavailable, and at most {limit} may be"
    if fewest is not None and available <= (limit := math.floor(_of(fewest, total))):
        return f"{available} of {total} pods are available, and at least {limit} must be"
    return ""


def _of(bound: int | str, total: int) -> Fraction:
    text = str(bound)
    return Fraction(int(text[:-1]) * total, 100) if text.endswith("%") else Fraction(int(text))
