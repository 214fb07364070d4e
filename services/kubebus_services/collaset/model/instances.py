"""A set's instances, as its ResourceContext stores them, and how many the set should have."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import msgspec

from kubebus import Json
from kubebus_schemas.apis.kusionstack.instances import VALID_IDS, Instance
from kubebus_schemas.collaset import CollaSet, ResourceContext
from kubebus_schemas.kinds import Pod
from kubebus_services.collaset.model import labels, podutil

Instances: TypeAlias = dict[int, Instance]


def context_name(collaset: CollaSet) -> str:
    return collaset.spec.scale_strategy.context or collaset.name


@dataclass(frozen=True)
class StoredInstances:
    """A ResourceContext, which several sets may share, parsed for one of them."""

    context: ResourceContext | None
    own: Instances
    foreign: dict[int, dict[str, str]]
    """The entries of other sets, and those with an invalid ID. They are never changed."""

    @classmethod
    def parse(cls, collaset: CollaSet, context: ResourceContext | None) -> Self:
        stored = cls(context, {}, {})
        for entry in context.spec.contexts if context else ():
            instance = Instance.parse(entry.data)
            if instance.owner == collaset.name and entry.id in VALID_IDS:
                stored.own[entry.id] = instance
            else:
                stored.foreign[entry.id] = entry.data
        return stored

    @property
    def size(self) -> int:
        """The bytes that the context takes."""
        return len(msgspec.json.encode(self.context)) if self.context else 0

    def copy_own(self) -> Instances:
        """Returns instances that the caller may change."""
        return {id: instance.copy() for id, instance in self.own.items()}

    def entries_with(self, own: Instances) -> list[Json]:
        """Returns the context's `spec.contexts`, with `own` in place of the set's instances."""
        entries = self.foreign | {
            id: dict(self.own[id].stored) if instance == self.own.get(id) else instance.to_data()
            for id, instance in own.items()
        }
        return [{"id": id, "data": data} for id, data in sorted(entries.items())]


def paired_ids(instances: Instances) -> dict[int, int]:
    """Maps each origin's ID to its replacement's, where the two entries name each other."""
    return {
        origin: id
        for origin, instance in instances.items()
        if (id := instance.replacement_id) in instances and instances[id].origin_id == origin
    }


def replica_revisions(instances: Instances) -> dict[int, set[str]]:
    """The IDs that count as replicas, with their revisions. A pair counts once, and has both."""
    revisions = {id: {each.revision} for id, each in instances.items() if each.is_member}
    for origin, replacement in paired_ids(instances).items():
        revisions.get(origin, set()).update(revisions.pop(replacement, ()))
    return revisions


def desired_replicas(collaset: CollaSet, pods: Sequence[Pod], instances: Instances) -> int:
    """Without `spec.replicas`, a set keeps the number that it has, and a new set gets 1."""
    if collaset.spec.replicas is not None:
        return collaset.spec.replicas
    ids: set[int | None] = set(replica_revisions(instances))
    for pod in podutil.live_pods(collaset, pods):
        id = podutil.instance_id(pod)
        if podutil.is_scaling_in(pod):
            ids.discard(id)
        elif id not in instances and labels.PAIR_ORIGIN_NAME not in pod.labels:
            ids.add(id)  # The context was lost.
    scaled_to_zero = bool(pods or instances) or collaset.status.holds("Scale")
    return len(ids) or (0 if scaled_to_zero else 1)
