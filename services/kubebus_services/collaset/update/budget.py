"""Limits how many instances a rollout makes unavailable (`maxUnavailable`). No I/O.

Only instances that have been in service count. Those that a scale-out cannot create, schedule or
start neither use up the budget nor enlarge it, so a failing scale-out blocks no update.
"""

import math
from collections.abc import Sequence
from datetime import datetime

from kubebus_schemas.apis.kusionstack import transition_rules
from kubebus_schemas.apis.kusionstack.pod_lifecycle import PodTransitionRuleSpec, TransitionRule
from kubebus_schemas.apis.kusionstack.transition_rules import rules_for, scaled_value, why_invalid
from kubebus_schemas.kinds import Pod
from kubebus_services.collaset.model import availability, podutil
from kubebus_services.collaset.update.scope import Scope

_DEFAULT_MAX_UNAVAILABLE = "25%"


class Budget:
    def __init__(self, scope: Scope, rules: Sequence[PodTransitionRuleSpec], now: datetime) -> None:
        self._scope, self._rules = scope, rules
        self._invalid = [spec for spec in rules if any(map(why_invalid, spec.rules))]
        pods = scope.pods
        self.served = {
            id
            for id in scope.instances.keys() | pods.keys()
            if availability.was_ever_in_service(scope.instances.get(id), pods.get(id))
        }
        self.serving = {id for id in self.served & pods.keys() if availability.in_service(pods[id])}
        self._covering = self._rules_covering([pods[id] for id in self.served & pods.keys()])
        # A scale-in that is due may take any of the pods that this budget leaves in service.
        self.limit = self.limit_for(min(len(self.served), scope.replicas))
        staying = {id for id in self.serving if not podutil.is_updating(pods[id])}
        self._down = self.served - staying
        self._warming_up = {
            id for id in staying if not availability.is_available(scope.collaset, pods[id], now)
        }
        """In service, but for less than `minReadySeconds`."""
        self._updated_and_warming_up = sum(map(scope.is_updated, self._warming_up))
        self._updated_and_down = sum(map(scope.is_updated, self._down))

    def _rules_covering(self, pods: Sequence[Pod]) -> list[TransitionRule]:
        """The availability rules that apply to every one of the pods."""
        template_labels = self._scope.spec.template["metadata"]["labels"]
        covering = []
        for spec in self._rules:
            common = set(map(id, spec.rules))
            for labels in [pod.labels for pod in pods] or [template_labels]:
                common.intersection_update(map(id, rules_for(spec, labels)))
                if not common:
                    break
            covering += [rule for rule in spec.rules if id(rule) in common]
        return [rule for rule in covering if rule.stage == "PreCheck" and not why_invalid(rule)]

    def limit_for(self, total: int) -> int:
        """How many of `total` instances may be unavailable.

        `pod-lifecycle` enforces a PodTransitionRule across sets. It is applied here too, so that no
        more pods wait to be drained than it allows, even if it is deleted during the rollout.
        """
        chosen = self._scope.spec.update_strategy.rolling_update.max_unavailable
        if chosen is None and self._covering:
            bounds = [transition_rules.bounds_of(rule, total) for rule in self._covering]
            return max(1, min(min(most, total - fewest) for most, fewest in bounds))
        return max(1, math.floor(scaled_value(chosen or _DEFAULT_MAX_UNAVAILABLE, total)))

    def allows(self, id: int) -> bool:
        """Whether the instance's pod may be updated now."""
        if podutil.is_updating(self._scope.pods[id]):
            return True
        if id not in self.serving:
            return not self.keeps_on_current_revision(id)
        # A pod that awaits `minReadySeconds` is counted as unavailable already. Only those of the
        # updated revision can hold it back, or a rollback would have to wait as well.
        is_warming_up = id in self._warming_up
        warming_up = self._updated_and_warming_up if is_warming_up else len(self._warming_up)
        return len(self._down) + warming_up < self.limit

    def spend(self, id: int) -> None:
        if id in self.served:
            self._down.add(id)
            self._warming_up.discard(id)

    def keeps_on_current_revision(self, id: int) -> bool:
        """Whether an instance that is down should return on the last revision that worked.

        It should while pods of the updated revision use up the whole budget. Otherwise each
        eviction or restart would hand one more instance to a broken rollout.
        """
        scope, pod = self._scope, self._scope.pods.get(id)
        if scope.targets_updated(id):
            return False
        if pod is None and scope.spec.update_strategy.pod_upgrade_policy == "Replace":
            # It is replaced once it is back, unless its pod cannot be made any more.
            return id in self.served and scope.collaset.status.reason("Scale") in (None, "Scaled")
        if scope.revision(id) != scope.history.current:
            return False
        return self._updated_and_down >= self.limit and not (pod and podutil.failing_container(pod))

    def has_invalid_rule(self, id: int) -> bool:
        labels = self._scope.pods[id].labels
        return any(why_invalid(rule) for spec in self._invalid for rule in rules_for(spec, labels))
