"""Decides which pods move to the updated revision, and how. No I/O.

Every update that drains a pod keeps within the budget. In-place updates never wait for the scale
service. Recreations have further safeguards, so that a template whose pods cannot be created costs
at most one pod.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum
from functools import cache

from kubebus import RecordEvent
from kubebus_schemas.apis.kusionstack import pod_lifecycle as lifecycle
from kubebus_schemas.apis.kusionstack.pod_lifecycle import Phase, PodTransitionRuleSpec
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.kinds import Pod
from kubebus_services.collaset.model import labels, podutil
from kubebus_services.collaset.model.availability import in_service, stays_never_in_service
from kubebus_services.collaset.model.instances import StoredInstances
from kubebus_services.collaset.model.patches import Patch
from kubebus_services.collaset.model.plan import SCALE_SERVICE, Plan
from kubebus_services.collaset.model.podutil import revision_of
from kubebus_services.collaset.model.quotas import QuotaRefusal
from kubebus_services.collaset.model.revisions import History
from kubebus_services.collaset.update import in_place
from kubebus_services.collaset.update.budget import Budget
from kubebus_services.collaset.update.scope import Scope


class Refused(Enum):
    """What a dry run has shown not to work with the updated revision."""

    NOTHING = "nothing"
    NEW_PODS = "new pods"
    EVERYTHING = "everything"


@dataclass(kw_only=True)
class UpdatePlan(Plan):
    dry_run_id: int | None = None
    """An instance whose next pod this plan commits to the updated revision. Dry-run it first."""
    needs_room_for_claims: bool = False
    """That instance's pod is deleted first, so a claim that a quota refuses would leave it none."""
    dry_run_patches: dict[str, Patch[Pod]] = field(default_factory=dict)
    """For each old revision, a patch that pods are about to be drained for. Dry-run it first."""
    held: str = ""
    """Why recreations that are due cannot start."""


def plan_update(
    collaset: CollaSet,
    pods: Sequence[Pod],
    stored: StoredInstances,
    history: History,
    rules: Sequence[PodTransitionRuleSpec],
    now: datetime,
    refused: Refused = Refused.NOTHING,
) -> UpdatePlan:
    """A pure function: the same arguments give the same plan, and are left unchanged."""
    scope = Scope(collaset, pods, stored, history)
    return _Planner(scope, Budget(scope, rules, now), now).run(refused)


class _Planner:
    def __init__(self, scope: Scope, budget: Budget, now: datetime) -> None:
        self.scope, self.budget, self.now = scope, budget, now
        self.collaset, self.spec, self.history = scope.collaset, scope.spec, scope.history
        self.plan = UpdatePlan(instances=scope.all_instances)
        self.fits_in_place = cache(self._fits_in_place)
        self.pods, self.instances = scope.pods, scope.instances

    def run(self, refused: Refused) -> UpdatePlan:
        scope = [] if refused is Refused.EVERYTHING else self.scope.ids
        if refused is Refused.NEW_PODS:
            scope = [id for id in scope if id in self.pods and not self._needs_a_new_pod(id)]
        moving = [id for id in scope if id in self.pods and not self.scope.is_updated(id)]
        if self.spec.paused:
            moving = [id for id in moving if self.scope.has_begun(id)]
        else:
            self._move_instances_without_pod([id for id in scope if id not in self.pods])
        to_recreate = []
        # A pod that cannot be drained takes a slot only when no other needs it.
        for id in sorted(moving, key=self.budget.has_invalid_rule):
            if self._uses_replacement(id):
                self._request_replacement(id)
            elif not self.fits_in_place(revision_of(self.pods[id])):
                to_recreate.append(id)
            elif self._take_slot(id):
                self._update_in_place(id)
        for id in self.pods.keys() - set(moving):
            self._keep_revision(id)
            if refused is Refused.NOTHING and not self.scope.is_updated(id):
                self.plan.block(self.pods[id], self.scope.why_out_of_scope())
        self._recreate(to_recreate)
        return self.plan

    def _uses_replacement(self, id: int) -> bool:
        if self.scope.is_origin(id):
            return True
        # A replacement gets empty claims, and renaming or removing a template must cost no data.
        replaces = self.spec.update_strategy.pod_upgrade_policy == "Replace"
        return replaces and not self.history.loses_claim_templates(revision_of(self.pods[id]))

    def _needs_a_new_pod(self, id: int) -> bool:
        """A replacement that has begun does not count: if it fails, its origin still serves."""
        if self._uses_replacement(id):
            return not self.scope.has_begun(id)
        return not self.fits_in_place(revision_of(self.pods[id]))

    def _fits_in_place(self, revision: str) -> bool:
        policy = self.spec.update_strategy.pod_upgrade_policy
        return policy != "Recreate" and in_place.is_possible(self.history, revision)

    def _move_instances_without_pod(self, ids: list[int]) -> None:
        for id in ids:
            if not (self.scope.targets_updated(id) or self.budget.keeps_on_current_revision(id)):
                self.instances[id].revision = self.history.updated
                self.plan.dry_run_id = id

    def _take_slot(self, id: int) -> bool:
        if self.budget.allows(id):
            self.budget.spend(id)
            return True
        self._keep_revision(id)
        self.plan.block(self.pods[id], f"the rollout's budget ({self.budget.limit} unavailable)")
        return False

    def _set_revision(self, id: int, revision: str, *, recreating: bool = False) -> None:
        if instance := self.instances.get(id):
            instance.revision, instance.recreating = revision, recreating
            if recreating:
                pod = self.pods[id]
                instance.never_in_service = stays_never_in_service(instance, pod, pod_may_go=True)

    def _drain(self, pod: Pod, *, deletes: bool) -> bool:
        """Begins to drain the pod if that has not begun. Returns whether it may be changed now."""
        operation = podutil.operation(pod)
        if operation.has(Phase.UNDO_OPERATION_TYPE):
            self.plan.block(pod, "undoing an earlier update", lifecycle.SERVICE)
        elif operation.type is None or deletes != (lifecycle.PREPARING_TO_DELETE in pod.labels):
            keeps = {} if deletes else {lifecycle.PREPARING_TO_DELETE: None}
            begin = operation.begin(lifecycle.OperationType.UPDATE, self.now, deletes=deletes)
            self.plan.label(pod, begin | keeps, *self._drain_events(pod))
        else:
            delay = self.spec.update_strategy.operation_delay_seconds
            return self.plan.check_drained(pod, delay, self.now)
        return False

    def _drain_events(self, pod: Pod) -> Iterator[RecordEvent]:
        # An Event about the set that names no pod is recorded once, however many pods follow.
        yield RecordEvent("TargetUpdateLifecycle", f"draining pods for {self.history.updated}")
        if revision_of(pod) not in self.history:
            message = f"the set has no revision {revision_of(pod)!r}, so the pod is recreated"
            yield RecordEvent("TargetCurrentRevisionNotFound", message, warning=True, about=pod)

    def _update_in_place(self, id: int) -> None:
        pod, updated = self.pods[id], self.history.updated
        if not self.scope.has_begun(id) and revision_of(pod) not in self.plan.dry_run_patches:
            patch = in_place.patch_for(pod, self.history)
            self.plan.dry_run_patches[revision_of(pod)] = Patch(pod, patch)
        self._set_revision(id, updated)
        if self._drain(pod, deletes=False):
            patched = RecordEvent("UpdateTarget", f"patching pods to {updated}")
            self.plan.patch(pod, in_place.patch_for(pod, self.history), patched)

    def _request_replacement(self, id: int) -> None:
        """Labels the pod. The scale service creates the new pod, and then removes this one."""
        pod = self.pods[id]
        if not self.scope.has_begun(id):
            self.plan.dry_run_id = id
        # The origin's revision reserves a place in the partition until the replacement's does.
        # After that, an origin that is lost should return on the revision that it ran.
        paired = self.scope.has_updated_replacement(id) and revision_of(pod) in self.history
        self._set_revision(id, revision_of(pod) if paired else self.history.updated)
        self._end_update(id)
        if not podutil.marked_to_replace(pod):
            self.plan.label(pod, {labels.TO_REPLACE: lifecycle.nanoseconds(self.now)})
        self.plan.label(pod, {labels.REPLACED_BY_UPDATE: self.history.updated})
        self.plan.block(pod, "its replacement", SCALE_SERVICE)

    def _keep_revision(self, id: int) -> None:
        """Leaves the instance on its pod's revision, and ends any drain or replacement."""
        pod = self.pods[id]
        known = revision_of(pod) in self.history
        self._set_revision(id, revision_of(pod) if known else self.scope.instance(id).revision)
        self._end_update(id)
        if labels.REPLACED_BY_UPDATE in pod.labels:
            requests = labels.REPLACED_BY_UPDATE, labels.TO_REPLACE, labels.OLD_TO_REPLACE
            self.plan.label(pod, dict.fromkeys(requests))

    def _end_update(self, id: int) -> None:
        pod = self.pods[id]
        if not podutil.was_patched(pod):
            self.plan.label(pod, podutil.end_update(pod)["labels"])
        elif in_place.is_done(pod):
            done = RecordEvent("UpdateTargetFinished", f"pods have begun to run {revision_of(pod)}")
            self.plan.patch(pod, {"metadata": podutil.end_update(pod)}, done)
            if self.scope.is_updated(id):
                self.plan.label(pod, {labels.UPDATE_INCLUDED: None})
                self.plan.finished.add(pod.name)
        else:
            self.plan.block(pod, podutil.failing_container(pod) or "its containers restarting")

    def _recreate(self, due: list[int]) -> None:
        """Drains and deletes pods, as far as the budget and the safeguards allow."""
        for leaving in self.plan.instances.keys() - self.instances.keys():
            self.plan.instances[leaving].recreating = False
        # An instance that a scale-out still owes a pod may never get one, and holds no slot.
        known = self.budget.served | self.pods.keys()
        recreating = {id for id, each in self.instances.items() if each.recreating and id in known}
        slots, all_deleted = self._recreation_slots(recreating), not recreating & self.pods.keys()
        untouched = len(self.pods.keys() - recreating)
        for id in due:
            pod = self.pods[id]
            remaining = len(self.pods) - len(self.plan.pod_deletions)
            live_pods = remaining if id in recreating else untouched
            # Nothing is lost with a pod that does not work, so a fix is never held back.
            no_slot = in_service(pod) and len(recreating) >= slots
            last_that_works = live_pods == 1 and pod.status.holds("ContainersReady")
            if last_that_works and not self._scale_is_healthy():
                self._hold(id, "it is the last live pod, and Scale is not True for this generation")
            elif id not in recreating and (id not in self.instances or no_slot):
                why = "the pods recreated before it have not returned"
                self._hold(id, why, lasting=all_deleted)
            elif self._take_slot(id):
                untouched -= id not in recreating
                begins = id not in recreating or not self.scope.targets_updated(id)
                recreating.add(id)
                all_deleted = False
                self._set_revision(id, self.history.updated, recreating=True)
                if drained := self._drain(pod, deletes=True):
                    message = f"deleting pods, to recreate them on {self.history.updated}"
                    self.plan.delete(pod, RecordEvent("UpdateTarget", message))
                if begins or drained:
                    self.plan.dry_run_id, self.plan.needs_room_for_claims = id, True

    def _hold(self, id: int, why: str, *, lasting: bool = True) -> None:
        self._keep_revision(id)
        self.plan.block(self.pods[id], why, SCALE_SERVICE)
        if lasting:
            self.plan.held = why

    def _recreation_slots(self, recreating: set[int]) -> int:
        """How many recreations may be waiting for their new pod to exist."""
        proven = any(self.scope.is_updated(id) for id in self.pods)
        short = bool(self.instances.keys() - self.pods.keys() - recreating)
        return self.budget.limit if proven and not short else 1

    def _scale_is_healthy(self) -> bool:
        status = self.collaset.status
        current = status.observed_generation == self.collaset.metadata.generation
        scale = status.condition("Scale") if current else None
        if scale is None:
            return False
        refusal = QuotaRefusal.parse(scale.message)
        return scale.status == "True" or (refusal is not None and refusal.is_exactly_full)
