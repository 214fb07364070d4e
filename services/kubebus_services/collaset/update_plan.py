"""Decides which pods move to the updated revision, and how. No I/O.

In-place updates never wait for the scale service. Recreations take slots, which only a new pod
gives back, so a template whose pods cannot be made costs one pod and not all of them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum
from functools import cache

from kubebus_schemas import pod_lifecycle as lifecycle
from kubebus_schemas.collaset import CollaSet, CollaSetStatus
from kubebus_schemas.kinds import Pod
from kubebus_services.collaset import in_place
from kubebus_services.collaset import pods as pod_facts
from kubebus_services.collaset.plan import Note, Plan, PodPatch
from kubebus_services.collaset.pods import operation, revision_of
from kubebus_services.collaset.pool import Pool
from kubebus_services.collaset.revisions import History
from kubebus_services.collaset.update_scope import Scope
from kubebus_services.collaset.vocabulary import (
    OLD_TO_REPLACE,
    PIN,
    RECREATING,
    REPLACED_BY_UPDATE,
    SCALE_SERVICE,
    TO_REPLACE,
    TRUE,
    UPDATE,
    UPDATE_INCLUDED,
)


class Refused(Enum):
    """What a dry run has shown not to work with the updated revision."""

    NOTHING = "nothing"
    NEW_PODS = "new pods"
    EVERYTHING = "everything"


@dataclass(kw_only=True)
class UpdatePlan(Plan):
    new_pod_for: int | None = None
    """An ID whose next pod this plan commits to the updated revision: try making one first."""
    needs_room_for_claims: bool = False
    """That ID's pod goes first, so a claim that a quota refuses would leave it with none."""
    trial_patches: dict[str, PodPatch] = field(default_factory=dict)
    """For each old revision, a patch that pods are about to be drained for: try it first."""
    held: str = ""
    """Why recreations that are due cannot start."""


def update_status(collaset: CollaSet, pods: Sequence[Pod], history: History) -> CollaSetStatus:
    live = [pod for pod in pods if pod_facts.is_live(collaset, pod)]
    updated = [pod for pod in live if history.is_updated(revision_of(pod))]
    ready = sum(pod.ready for pod in updated)
    current = collaset.status.current_revision
    if current not in history or ready >= collaset.spec.replicas:
        current = history.updated
    return CollaSetStatus(
        updated_replicas=len(updated),
        updated_ready_replicas=ready,
        updated_available_replicas=sum(map(pod_facts.is_available, updated)),
        operating_replicas=sum(operation(pod).type is not None for pod in live),
        current_revision=current,
        updated_revision=history.updated,
        collision_count=history.collisions(),
    )


def plan_update(
    collaset: CollaSet,
    pods: Sequence[Pod],
    pool: Pool,
    history: History,
    now: datetime,
    refused: Refused = Refused.NOTHING,
) -> UpdatePlan:
    return _Planner(collaset, pods, pool, history, now).run(refused)


class _Planner:
    def __init__(
        self, collaset: CollaSet, pods: Sequence[Pod], pool: Pool, history: History, now: datetime
    ) -> None:
        self.collaset, self.spec = collaset, collaset.spec
        self.history, self.now = history, now
        self.plan = UpdatePlan(entries=pool.editable())
        self.fits_in_place = cache(self._fits_in_place)
        self.scope = Scope(collaset, pods, self.plan.entries, pool.foreign, history)
        self.pods, self.entries = self.scope.pods, self.scope.entries

    def run(self, refused: Refused) -> UpdatePlan:
        scope = [] if refused is Refused.EVERYTHING else self.scope.ids()
        if refused is Refused.NEW_PODS:
            scope = [id for id in scope if id in self.pods and not self._needs_a_new_pod(id)]
        moving = [id for id in scope if id in self.pods and not self.scope.is_updated(id)]
        if self.spec.paused:
            moving = [id for id in moving if self.scope.has_begun(id)]
        else:
            self._repin([id for id in scope if id not in self.pods])
        to_recreate = []
        for id in moving:
            if self._goes_by_replacement(id):
                self._replace(id)
            elif self.fits_in_place(revision_of(self.pods[id])):
                self._update_in_place(id)
            else:
                to_recreate.append(id)
        for id in self.pods.keys() - set(moving):
            self._settle(id)
            if refused is Refused.NOTHING and not self.scope.is_updated(id):
                self.plan.block(self.pods[id], self.scope.why_left())
        self._recreate(to_recreate)
        return self.plan

    def _goes_by_replacement(self, id: int) -> bool:
        return self.spec.update_strategy.pod_upgrade_policy == "Replace" or self.scope.is_origin(id)

    def _needs_a_new_pod(self, id: int) -> bool:
        """A replacement that has begun is left out: it may have its pod, and costs none if not."""
        if self._goes_by_replacement(id):
            return not self.scope.has_begun(id)
        return not self.fits_in_place(revision_of(self.pods[id]))

    def _fits_in_place(self, revision: str) -> bool:
        policy = self.spec.update_strategy.pod_upgrade_policy
        return policy != "Recreate" and in_place.possible(self.history, revision)

    def _repin(self, vacant: list[int]) -> None:
        for id in vacant:
            if not self.scope.is_pinned(id):
                self.entries[id][PIN] = self.history.updated
                self.plan.new_pod_for = id

    def _pin(self, id: int, revision: str, *, recreating: bool = False) -> None:
        if (entry := self.entries.get(id)) is not None:
            entry[PIN] = revision
            entry.pop(RECREATING, None)
            if recreating:
                entry[RECREATING] = TRUE

    def _permitted(self, pod: Pod, *, deletes: bool) -> bool:
        """Begins the pod's lifecycle if need be, and says whether it may be changed now."""
        if operation(pod).has("undo-operation-type"):
            self.plan.block(pod, "undoing an earlier update", lifecycle.SERVICE)
        elif operation(pod).type is None or deletes != (
            lifecycle.PREPARING_TO_DELETE in pod.labels
        ):
            keeps = {} if deletes else {lifecycle.PREPARING_TO_DELETE: None}
            labels = operation(pod).begin(UPDATE, self.now, deletes=deletes) | keeps
            self.plan.label(pod, labels, *self._notes_on_draining(pod))
        else:
            delay = self.spec.update_strategy.operation_delay_seconds
            return self.plan.may_act(pod, delay, self.now)
        return False

    def _notes_on_draining(self, pod: Pod) -> list[Note]:
        notes = [Note("TargetUpdateLifecycle", f"draining the pod for {self.history.updated}", pod)]
        if revision_of(pod) not in self.history:
            message = f"the set has no revision {revision_of(pod)!r}, so the pod is recreated"
            notes.append(Note("TargetCurrentRevisionNotFound", message, pod, warning=True))
        return notes

    def _update_in_place(self, id: int) -> None:
        pod = self.pods[id]
        if not self.scope.has_begun(id) and revision_of(pod) not in self.plan.trial_patches:
            trial = PodPatch(pod, in_place.patch_for(pod, self.history))
            self.plan.trial_patches[revision_of(pod)] = trial
        self._pin(id, self.history.updated)
        if self._permitted(pod, deletes=False):
            patch, updated = in_place.patch_for(pod, self.history), self.history.updated
            notes = [Note("UpdateTarget", f"patched the pod to {updated}", pod)]
            if "spec" in patch:
                notes.append(Note("WaitingUpdateReady", f"waiting for {updated}'s images", pod))
            self.plan.patch(pod, patch, *notes)

    def _replace(self, id: int) -> None:
        """Only asks for it: the scale service makes the new pod, and then removes this one."""
        pod = self.pods[id]
        if not self.scope.has_begun(id):
            self.plan.new_pod_for = id
        self._pin(id, self.history.updated)
        self._conclude(id)
        if not pod_facts.marked_to_replace(pod):
            self.plan.label(pod, {TO_REPLACE: lifecycle.nanoseconds(self.now)})
        self.plan.label(pod, {REPLACED_BY_UPDATE: self.history.updated})
        self.plan.block(pod, "its replacement", SCALE_SERVICE)

    def _settle(self, id: int) -> None:
        """For a pod that is not to change: takes back its pin, its drain and its replacement."""
        pod = self.pods[id]
        pin = self.entries.get(id, {}).get(PIN, "")
        self._pin(id, revision_of(pod) if revision_of(pod) in self.history else pin)
        self._conclude(id)
        if REPLACED_BY_UPDATE in pod.labels:
            self.plan.label(pod, dict.fromkeys((REPLACED_BY_UPDATE, TO_REPLACE, OLD_TO_REPLACE)))

    def _conclude(self, id: int) -> None:
        pod = self.pods[id]
        if not in_place.was_patched(pod):
            self.plan.label(pod, in_place.conclusion(pod)["labels"])
        elif in_place.is_done(pod):
            done = Note("UpdateTargetFinished", f"the pod runs {revision_of(pod)}", pod)
            self.plan.patch(pod, {"metadata": in_place.conclusion(pod)}, done)
            self.plan.label(pod, {UPDATE_INCLUDED: None} if self.scope.is_updated(id) else {})
        else:
            self.plan.block(pod, pod_facts.failing_container(pod) or "its containers restarting")

    def _recreate(self, due: list[int]) -> None:
        for leaving in self.plan.entries.keys() - self.entries.keys():
            self.plan.entries[leaving].pop(RECREATING, None)
        flagged = {id for id, data in self.entries.items() if RECREATING in data}
        slots, all_vacant = self._slots(flagged), not flagged & self.pods.keys()
        serving = {id for id in due if pod_facts.is_available(self.pods[id])}
        if set(due) - serving - flagged:
            # A broken pod may be what a rule waits for, so those that the rule holds give way.
            flagged -= {id for id in serving if operation(self.pods[id]).has("pre-check")}
            due = sorted(due, key=lambda id: id in serving)
        staying = len(self.pods.keys() - flagged)
        for id in due:
            pod = self.pods[id]
            left = len(self.pods) - len(self.plan.deletions) if id in flagged else staying
            if left == 1 and not self._scale_is_healthy():
                self._hold(id, "it is the last live pod, and Scale is not True for this generation")
            elif id not in flagged and (id not in self.entries or len(flagged) >= slots):
                self._hold(id, "the pods recreated before it have not returned", lasting=all_vacant)
            else:
                staying -= id not in flagged
                if id not in flagged or not self.scope.is_pinned(id):
                    self.plan.new_pod_for, self.plan.needs_room_for_claims = id, True
                flagged.add(id)
                all_vacant = False
                self._pin(id, self.history.updated, recreating=True)
                if self._permitted(pod, deletes=True):
                    self.plan.new_pod_for, self.plan.needs_room_for_claims = id, True
                    message = f"deleted the pod, to recreate it on {self.history.updated}"
                    self.plan.delete(pod, Note("UpdateTarget", message, pod))

    def _hold(self, id: int, why: str, *, lasting: bool = True) -> None:
        self._settle(id)
        self.plan.block(self.pods[id], why, SCALE_SERVICE)
        if lasting:
            self.plan.held = why

    def _slots(self, flagged: set[int]) -> int:
        proven = any(self.scope.is_updated(id) for id in self.pods)
        short = bool(self.entries.keys() - self.pods.keys() - flagged)
        return math.ceil(self.spec.replicas / 4) if proven and not short else 1

    def _scale_is_healthy(self) -> bool:
        status = self.collaset.status
        current = status.observed_generation == self.collaset.metadata.generation
        return current and status.holds("Scale")
