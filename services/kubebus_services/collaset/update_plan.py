"""Decides which pods move to the updated revision, and how. No I/O.

In-place updates never wait for the scale service. Recreations take slots, which only a new pod
gives back, so a template whose pods cannot be made costs one pod and not all of them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache

from kubebus import Json
from kubebus_schemas import pod_lifecycle as lifecycle
from kubebus_schemas.collaset import CollaSet, CollaSetStatus
from kubebus_schemas.kinds import Pod
from kubebus_services.collaset import in_place
from kubebus_services.collaset import pods as pod_facts
from kubebus_services.collaset.pods import Plan, PodPatch, operation, revision_of
from kubebus_services.collaset.pool import Pool
from kubebus_services.collaset.revisions import History
from kubebus_services.collaset.vocabulary import (
    LAST_POD_STATUS,
    PIN,
    RECREATING,
    SCALE_IN,
    SCALE_SERVICE,
    SCALING_IN,
    TRUE,
    UPDATE,
    UPDATE_INCLUDED,
)


@dataclass(kw_only=True)
class UpdatePlan(Plan):
    new_pod_for: int | None = None
    """An ID whose next pod this plan commits to the updated revision: try making one first."""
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
    *,
    refused: bool = False,
) -> UpdatePlan:
    """With `refused`, the updated revision is known not to work, and nothing is moved to it."""
    return _Planner(collaset, pods, pool, history, now).run(refused)


class _Planner:
    def __init__(
        self, collaset: CollaSet, pods: Sequence[Pod], pool: Pool, history: History, now: datetime
    ) -> None:
        self.collaset, self.spec = collaset, collaset.spec
        self.history, self.now = history, now
        self.plan = UpdatePlan(entries=pool.editable())
        self.fits_in_place = cache(self._fits_in_place)
        live = [pod for pod in pods if pod_facts.is_live(collaset, pod)]
        self.pods: dict[int, Pod] = {}
        self.entries = {
            id: data for id, data in self.plan.entries.items() if SCALING_IN not in data
        }
        for id, (pod, *_) in pod_facts.by_instance_id(live).items():
            if id is None or id in pool.foreign or SCALING_IN in self.plan.entries.get(id, ()):
                continue
            if operation(pod).type == SCALE_IN:
                self.entries.pop(id, None)
            elif not lifecycle.marked_to_delete(pod):  # else its ID is as good as vacant
                self.pods[id] = pod

    def run(self, refused: bool) -> UpdatePlan:
        scope = [] if refused else self._scope()
        moving = [id for id in scope if id in self.pods and not self._is_updated(id)]
        if self.spec.paused:
            moving = [id for id in moving if self._has_begun(id)]
        else:
            self._repin([id for id in scope if id not in self.pods])
        to_patch = [id for id in moving if self.fits_in_place(revision_of(self.pods[id]))]
        to_recreate = [id for id in moving if not self.fits_in_place(revision_of(self.pods[id]))]
        for id in to_patch:
            self._update_in_place(id)
        for id in self.pods.keys() - set(moving):
            self._settle(id)
            if not (refused or self._is_updated(id)):
                self.plan.block(self.pods[id], self._why_left())
        self._recreate(to_recreate)
        return self.plan

    def _fits_in_place(self, revision: str) -> bool:
        policy = self.spec.update_strategy.pod_upgrade_policy
        return policy != "Recreate" and in_place.possible(self.history, revision)

    def _is_updated(self, id: int) -> bool:
        return self.history.is_updated(revision_of(self.pods[id]))

    def _is_pinned(self, id: int) -> bool:
        return self.history.is_updated(self.entries.get(id, {}).get(PIN, ""))

    def _has_begun(self, id: int) -> bool:
        return self._is_pinned(id) and operation(self.pods[id]).type == UPDATE

    def _scope(self) -> list[int]:
        rolling = self.spec.update_strategy.rolling_update
        ids = sorted(self.entries.keys() | self.pods.keys(), key=self._scope_order)
        if rolling.by_label:
            return [id for id in ids if id in self.pods and UPDATE_INCLUDED in self.pods[id].labels]
        return ids[: max(0, self.spec.replicas - rolling.by_partition.partition)]

    def _scope_order(self, id: int) -> tuple[object, ...]:
        """Pins count before pods, so that scale and update cannot both spend the partition."""
        pod = self.pods.get(id)
        if pod is None:
            return (1 if self._is_pinned(id) else 5), -id
        operating = operation(pod).type == UPDATE
        if self._is_updated(id):
            rank = 0
        elif self._is_pinned(id):
            rank = 2
        else:
            rank = 3 if operating or RECREATING in self.entries.get(id, ()) else 4
        return rank, not operating, *pod_facts.least_valuable_first(pod, id)

    def _why_left(self) -> str:
        rolling = self.spec.update_strategy.rolling_update
        if self.spec.paused:
            return "spec.paused"
        if rolling.by_label:
            return f"the label {UPDATE_INCLUDED}"
        if partition := rolling.by_partition.partition:
            return f"the partition ({partition})"
        return "a scale-in"

    def _repin(self, vacant: list[int]) -> None:
        for id in vacant:
            if not self._is_pinned(id):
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
            self.plan.label(pod, operation(pod).begin(UPDATE, self.now, deletes=deletes) | keeps)
        else:
            delay = self.spec.update_strategy.operation_delay_seconds
            return self.plan.may_act(pod, delay, self.now)
        return False

    def _update_in_place(self, id: int) -> None:
        pod = self.pods[id]
        if not self._has_begun(id) and revision_of(pod) not in self.plan.trial_patches:
            trial = PodPatch(pod, in_place.patch_for(pod, self.history))
            self.plan.trial_patches[revision_of(pod)] = trial
        self._pin(id, self.history.updated)
        if self._permitted(pod, deletes=False):
            self.plan.patches.append(PodPatch(pod, in_place.patch_for(pod, self.history)))

    def _settle(self, id: int) -> None:
        """For a pod that is not to change: finishes what was done to it, or undoes the drain."""
        pod = self.pods[id]
        pin = self.entries.get(id, {}).get(PIN, "")
        self._pin(id, revision_of(pod) if revision_of(pod) in self.history else pin)
        if not in_place.was_patched(pod):
            if operation(pod).type == UPDATE:
                self.plan.label(pod, operation(pod).undo())
        elif in_place.is_done(pod):
            metadata: Json = {"annotations": {LAST_POD_STATUS: None}}
            chosen = {UPDATE_INCLUDED: None} if self._is_updated(id) else {}
            metadata["labels"] = operation(pod).finish() | chosen
            self.plan.patches.append(PodPatch(pod, {"metadata": metadata}))
        else:
            self.plan.block(pod, pod_facts.failing_container(pod) or "its containers restarting")

    def _recreate(self, due: list[int]) -> None:
        flagged = {id for id, data in self.entries.items() if RECREATING in data}
        slots, all_vacant = self._slots(flagged), not flagged & self.pods.keys()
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
                if id not in flagged or not self._is_pinned(id):
                    self.plan.new_pod_for = id
                flagged.add(id)
                all_vacant = False
                self._pin(id, self.history.updated, recreating=True)
                if self._permitted(pod, deletes=True):
                    self.plan.new_pod_for = id
                    self.plan.deletions.append(pod)

    def _hold(self, id: int, why: str, *, lasting: bool = True) -> None:
        self._settle(id)
        self.plan.block(self.pods[id], why, SCALE_SERVICE)
        if lasting:
            self.plan.held = why

    def _slots(self, flagged: set[int]) -> int:
        proven = any(self._is_updated(id) for id in self.pods)
        short = bool(self.entries.keys() - self.pods.keys() - flagged)
        return math.ceil(self.spec.replicas / 4) if proven and not short else 1

    def _scale_is_healthy(self) -> bool:
        status = self.collaset.status
        current = status.observed_generation == self.collaset.metadata.generation
        return current and status.holds("Scale")
