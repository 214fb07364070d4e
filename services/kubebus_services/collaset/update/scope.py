"""Decides which of a set's instances an update may move, and in what order. No I/O."""

from collections.abc import Sequence
from functools import cached_property

from kubebus_schemas.apis.kusionstack import pod_lifecycle as lifecycle
from kubebus_schemas.apis.kusionstack.instances import Instance
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.kinds import Pod
from kubebus_services.collaset.model import instances, labels, podutil
from kubebus_services.collaset.model.availability import was_ever_in_service
from kubebus_services.collaset.model.podutil import revision_of
from kubebus_services.collaset.model.revisions import History


class Scope:
    """The update service's view of a set, with its own copy of the instances.

    `instances` and `pods` omit what the scale service handles: replacements and leaving instances.
    An instance "targets" the revision that its next pod would get, which its pod may not run yet.
    """

    def __init__(
        self,
        collaset: CollaSet,
        pods: Sequence[Pod],
        stored: instances.StoredInstances,
        history: History,
    ) -> None:
        self.collaset, self.spec, self.history = collaset, collaset.spec, history
        self.replicas = instances.desired_replicas(collaset, pods, stored.own)
        self.all_instances = own = stored.copy_own()
        self._stored_revisions = instances.replica_revisions(own)
        self._pairs = instances.paired_ids(own)
        self.instances = {id: own[id] for id in self._stored_revisions}
        self.pods: dict[int, Pod] = {}
        for id, (pod, *_) in podutil.by_instance_id(podutil.live_pods(collaset, pods)).items():
            known = id in own or id in stored.foreign or labels.PAIR_ORIGIN_NAME in pod.labels
            if id is None or (known and id not in self.instances):
                continue
            if podutil.is_scaling_in(pod):
                self.instances.pop(id, None)
            elif not lifecycle.marked_to_delete(pod):  # Such a pod is treated as already gone.
                self.pods[id] = pod

    def instance(self, id: int) -> Instance:
        """For a pod whose ID the scale service has not recorded yet, returns a blank instance."""
        return self.instances.get(id) or Instance()

    def revision(self, id: int) -> str:
        return revision_of(self.pods[id]) if id in self.pods else self.instances[id].revision

    def is_updated(self, id: int) -> bool:
        """Whether the instance's pod, or if it has none its next pod, has the updated revision."""
        return self.history.is_updated(self.revision(id))

    def targets_updated(self, id: int) -> bool:
        return self.history.is_updated(self.instance(id).revision)

    def is_origin(self, id: int) -> bool:
        return podutil.marked_to_replace(self.pods[id]) or self.instance(id).is_origin

    def has_begun(self, id: int) -> bool:
        return _is_under_way(self.pods[id]) and self._counts_against_partition(id)

    def has_updated_replacement(self, id: int) -> bool:
        replacement = self.all_instances[self._pairs[id]] if id in self._pairs else Instance()
        return self.history.is_updated(replacement.revision)

    def _counts_against_partition(self, id: int) -> bool:
        return any(map(self.history.is_updated, self._stored_revisions.get(id, ())))

    @cached_property
    def ids(self) -> list[int]:
        """The instances that should have the updated revision, in the order of their update."""
        rolling = self.spec.update_strategy.rolling_update
        names = podutil.to_be_excluded(self.collaset, self.pods.values())
        excluded = {
            id for id, pod in self.pods.items() if pod.name in names and not self.is_origin(id)
        }
        ids = sorted((self.instances.keys() | self.pods.keys()) - excluded)
        kept = rolling.by_partition.kept(self.replicas)
        if kept or len(ids) > self.replicas or not all(map(self.is_updated, ids)):
            ids.sort(key=self._order)  # otherwise all are included, and none has to move
        if rolling.by_label:
            with_pod = (id for id in ids if id in self.pods)
            return [id for id in with_pod if labels.UPDATE_INCLUDED in self.pods[id].labels]
        count = max(0, self.replicas - kept)
        if self.history.is_rollback() and 0 < len(canaries := self._canaries(ids)) <= count:
            return sorted({*ids[:count], *canaries}, key=self._order)
        if kept and (reserved := self._reserved_for_scale_out()):
            spent = sum(map(self._counts_against_partition, ids))
            return ids[: max(count - reserved, min(count, spent))]
        # The scale service chooses the surplus instances. Until it has, no pair is broken up.
        undecided = (id for id in ids[count : max(0, len(ids) - kept)] if id in self.pods)
        return ids[:count] + [id for id in undecided if self.is_origin(id) and self.has_begun(id)]

    def _reserved_for_scale_out(self) -> int:
        """How many instances a scale-out that is under way has yet to add.

        It gives them the updated revision, so no running pod needs to be updated in their place.
        """
        ids = self._stored_revisions.keys() | self.pods.keys()
        if len(ids) >= self.replicas:
            return 0
        served = (was_ever_in_service(self.instances.get(id), self.pods.get(id)) for id in ids)
        return 0 if all(served) else self.replicas - len(ids)

    def _canaries(self, ids: list[int]) -> list[int]:
        """After a rollback, the instances that are still on the revision that was given up."""
        return [id for id in ids if self.revision(id) in self.history and not self.is_updated(id)]

    def _order(self, id: int) -> tuple[object, ...]:
        """Stored revisions come first, so that scale and update cannot both spend the partition."""
        pod, counted = self.pods.get(id), self._counts_against_partition(id)
        if pod is None:
            return (1 if counted else 5), -id
        under_way = _is_under_way(pod)
        if self.is_updated(id):
            rank = 0
        elif counted:
            rank = 2
        else:
            rank = 3 if under_way or self.instance(id).recreating else 4
        # A canary should be a pod that can run, and a second attempt should go to the same pod.
        pending = lifecycle.never_in_service(pod) and podutil.is_unschedulable(pod)
        on_current = revision_of(pod) == self.history.current
        order = podutil.disruption_order(self.collaset, pod, id)
        return rank, not under_way, pending, on_current, *order

    def why_out_of_scope(self) -> str:
        rolling = self.spec.update_strategy.rolling_update
        if self.spec.paused:
            return "spec.paused"
        if rolling.by_label:
            return f"the label {labels.UPDATE_INCLUDED}"
        if rolling.by_partition.kept(self.replicas):
            return f"the partition ({rolling.by_partition.partition})"
        return "a scale-in or an exclusion"


def _is_under_way(pod: Pod) -> bool:
    return podutil.is_updating(pod) or labels.REPLACED_BY_UPDATE in pod.labels
