"""Decides which instance IDs a set has, and which pods go or come. No I/O.

Surplus is counted in IDs, never in pods, so a pod that the update service deleted is a vacancy to
fill and cannot be mistaken for a scale-in.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from kubebus_schemas import pod_lifecycle as lifecycle
from kubebus_schemas.collaset import CollaSet, CollaSetStatus
from kubebus_schemas.kinds import Pod
from kubebus_services.collaset import pods as pod_facts
from kubebus_services.collaset.pods import Blocked, Plan, PodPatch, operation, revision_of
from kubebus_services.collaset.pool import Entries, Pool
from kubebus_services.collaset.revisions import History
from kubebus_services.collaset.vocabulary import (
    INSTANCE_ID,
    JUST_CREATED,
    OWNER,
    PIN,
    POD_NAME,
    POD_NAME_UNUSED,
    RECREATING,
    SCALE_IN,
    SCALING_IN,
    TRUE,
)


@dataclass(kw_only=True)
class ScalePlan(Plan):
    creations: list[int] = field(default_factory=list)
    """IDs that get a pod, under the name and pin in their entry. Recreations come first."""
    presumed_gone: list[str] = field(default_factory=list)
    """Pods whose IDs are being refilled only because the cache lacks them."""


def scale_status(collaset: CollaSet, pods: Sequence[Pod]) -> CollaSetStatus:
    live = [pod for pod in pods if pod_facts.is_live(collaset, pod)]
    return CollaSetStatus(
        replicas=len(live),
        scheduled_replicas=sum(pod.status.holds("PodScheduled") for pod in live),
        ready_replicas=sum(pod.ready for pod in live),
        available_replicas=sum(map(pod_facts.is_available, live)),
        terminating_replicas=sum(pod.deleting for pod in pods),
        selector=str(collaset.spec.selector),
    )


def release(collaset: CollaSet, pod: Pod) -> PodPatch:
    reference = {"uid": collaset.metadata.uid, "$patch": "delete"}
    return PodPatch(pod, {"metadata": {"ownerReferences": [reference]}})


def note_pods(entries: Entries, holders: dict[int, Pod]) -> None:
    """Records in the entries that these IDs have these live pods."""
    newcomers = 0
    for id, pod in holders.items():
        entry = entries[id]
        entry[POD_NAME] = pod.name
        entry.pop(POD_NAME_UNUSED, None)
        newcomers += entry.pop(JUST_CREATED, None) is not None
        if revision_of(pod) == entry.get(PIN):
            entry.pop(RECREATING, None)
    # A new ID's pod may have taken the room that a recreation freed. The rollout must not then
    # wait for room that will never come, so the recreation becomes the one that is owed a pod.
    displaced = [data for id, data in entries.items() if RECREATING in data and id not in holders]
    for entry in displaced[:newcomers]:
        entry[JUST_CREATED] = entry.pop(RECREATING)


def plan_scale(
    collaset: CollaSet, pods: Sequence[Pod], pool: Pool, history: History, now: datetime
) -> ScalePlan:
    return _Planner(collaset, pods, pool, history, now).run()


class _Planner:
    def __init__(
        self, collaset: CollaSet, pods: Sequence[Pod], pool: Pool, history: History, now: datetime
    ) -> None:
        self.collaset, self.spec = collaset, collaset.spec
        self.pods, self.pool, self.history, self.now = pods, pool, history, now
        self.plan = ScalePlan(entries=pool.editable())
        self.entries = self.plan.entries
        self.holders: dict[int, Pod] = {}
        self.named = frozenset(collaset.spec.scale_strategy.pod_to_delete)

    def run(self) -> ScalePlan:
        self._match_pods_to_ids()
        note_pods(self.entries, self.holders)
        for id in self._vacant():
            if SCALING_IN in self.entries[id]:
                del self.entries[id]
        victims = self._choose_victims()
        busy = {patch.pod.name for patch in self.plan.patches}
        for id, pod in self.holders.items():
            if pod.name in busy:
                continue
            if id in victims:
                self._scale_in(id, pod)
            else:
                self._keep(pod)
        if not self.spec.paused:
            self._add_ids()
        self._fill_vacancies()
        return self.plan

    def _vacant(self) -> list[int]:
        return sorted(self.entries.keys() - self.holders.keys())

    def _free_ids(self) -> Iterator[int]:
        taken = self.entries, self.pool.foreign
        return (id for id in itertools.count() if not any(id in each for each in taken))

    def _match_pods_to_ids(self) -> None:
        live = []
        for pod in self.pods:
            if pod_facts.is_live(self.collaset, pod):
                live.append(pod)
            elif not (pod.deleting or self.spec.selector.matches(pod.labels)):
                self.plan.patches.append(release(self.collaset, pod))
        strays = []
        for id, group in pod_facts.by_instance_id(live).items():
            if id is None or id in self.pool.foreign:
                strays += group
                continue
            # The entry's own pod wins a tie: creation times are in whole seconds.
            recorded, oldest = self.entries.get(id, {}).get(POD_NAME), group[0].metadata
            tied = [p for p in group if p.metadata.creation_timestamp == oldest.creation_timestamp]
            keeper = next((pod for pod in tied if pod.name == recorded), group[0])
            self._hold(id, keeper)
            self.plan.deletions += [pod for pod in group if pod is not keeper]
        for pod in strays:
            named_by = (id for id in self._vacant() if self.entries[id].get(POD_NAME) == pod.name)
            id = next(itertools.chain(named_by, self._free_ids()))
            self._hold(id, pod)
            self.plan.label(pod, {INSTANCE_ID: str(id)})

    def _hold(self, id: int, pod: Pod) -> None:
        self.holders[id] = pod
        pin = revision_of(pod) or self.history.current
        self.entries.setdefault(id, {OWNER: self.collaset.name, PIN: pin})

    def _choose_victims(self) -> set[int]:
        """A scale-in that has begun is never cancelled, whatever `replicas` says by now."""
        victims = {
            id
            for id, pod in self.holders.items()
            if operation(pod).type == SCALE_IN or SCALING_IN in self.entries[id]
        }
        surplus = len(self.entries) - len(victims) - self.spec.replicas
        if surplus > 0 and not self.spec.paused:
            for id in sorted(self.entries.keys() - victims, key=self._victim_order)[:surplus]:
                if id in self.holders:
                    victims.add(id)
                else:
                    del self.entries[id]
        return victims

    def _victim_order(self, id: int) -> tuple[object, ...]:
        pod = self.holders.get(id)
        if pod is None:
            return 1, JUST_CREATED not in self.entries[id], -id
        doomed = pod.name in self.named or lifecycle.marked_to_delete(pod)
        return 0 if doomed else 2, *pod_facts.least_valuable_first(pod, id)

    def _scale_in(self, id: int, pod: Pod) -> None:
        delay = self.spec.scale_strategy.operation_delay_seconds
        if operation(pod).type != SCALE_IN:
            self.plan.label(pod, operation(pod).begin(SCALE_IN, self.now, deletes=True))
        elif self.plan.may_act(pod, delay, self.now):
            self.entries[id][SCALING_IN] = TRUE
            self.plan.deletions.append(pod)

    def _keep(self, pod: Pod) -> None:
        if lifecycle.marked_to_delete(pod):
            note_awaited_deletion(self.plan, pod)
        elif pod.name in self.named and not self.spec.paused:
            self.plan.label(pod, {lifecycle.TO_DELETE: lifecycle.nanoseconds(self.now)})
        elif not pod_facts.is_available(pod) and operation(pod).type is None:
            if failure := pod_facts.failing_container(pod):
                self.plan.block(pod, failure)
            elif pod.ready or not pod.status.holds(lifecycle.GATE):
                self.plan.block(pod, "being put into service", lifecycle.SERVICE)
            else:
                self.plan.block(pod, "not Ready" if pod.spec.node_name else "not scheduled")

    def _add_ids(self) -> None:
        new_ids = list(
            itertools.islice(self._free_ids(), max(0, self.spec.replicas - len(self.entries)))
        )
        rolling, history = self.spec.update_strategy.rolling_update, self.history
        wanted = 0 if rolling.by_label else self.spec.replicas - rolling.by_partition.partition
        owed = wanted - sum(history.is_updated(data.get(PIN, "")) for data in self.entries.values())
        for rank, id in enumerate(reversed(new_ids)):
            pin = history.updated if rank < owed else history.current
            self.entries[id] = {OWNER: self.collaset.name, PIN: pin, JUST_CREATED: TRUE}

    def _fill_vacancies(self) -> None:
        seen = {pod.name for pod in self.pods}
        spent = seen | self.named
        taken = set(spent) | {data.get(POD_NAME, "") for data in self.entries.values()}
        for id in sorted(self._vacant(), key=lambda id: RECREATING not in self.entries[id]):
            entry = self.entries[id]
            if self.spec.paused and RECREATING not in entry:
                self.plan.blocked.append(Blocked(f"instance/{id}", "spec.paused"))
                continue
            entry[PIN] = self.history.for_pin(entry.get(PIN, ""))
            name = entry.get(POD_NAME)
            if name is None or name in spent or POD_NAME_UNUSED not in entry:
                if name and name not in seen:
                    self.plan.presumed_gone.append(name)
                entry[POD_NAME] = pod_facts.new_name(self.collaset, taken)
                entry[POD_NAME_UNUSED] = TRUE
                taken.add(entry[POD_NAME])
            self.plan.creations.append(id)


def note_awaited_deletion(plan: Plan, pod: Pod) -> None:
    if pod.deleting:
        finalizers = ", ".join(pod.metadata.finalizers)
        plan.block(pod, f"finalizer {finalizers}" if finalizers else "terminating")
    elif protection := lifecycle.protection_finalizers(pod):
        plan.block(pod, f"finalizer {', '.join(protection)}")
    else:
        plan.block(pod, "draining", lifecycle.SERVICE)


def plan_removal(pods: Sequence[Pod], now: datetime) -> Plan:
    """For a set that is being deleted: every pod is drained before it goes."""
    plan = Plan(entries={})
    for pod in pods:
        if pod.deleting or lifecycle.marked_to_delete(pod):
            note_awaited_deletion(plan, pod)
        else:
            plan.label(pod, {lifecycle.TO_DELETE: lifecycle.nanoseconds(now)})
    return plan
