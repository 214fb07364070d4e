"""The scale planner's inputs, its output, and the working state between them."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from kubebus import Failed
from kubebus_schemas.apis.kusionstack.instances import Instance
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.kinds import PersistentVolumeClaim, Pod
from kubebus_services.collaset.model import podutil
from kubebus_services.collaset.model.claimutil import Claims
from kubebus_services.collaset.model.instances import StoredInstances, desired_replicas
from kubebus_services.collaset.model.plan import WRITES_PER_STEP, Plan
from kubebus_services.collaset.model.revisions import History

FIRST_STEP = 32
"""A set of up to this many pods is always created in one reconcile."""


class Candidate(NamedTuple):
    """A pod to include, as the API server has it, with the claims that it mounts."""

    name: str
    pod: Pod | None
    claims: Sequence[PersistentVolumeClaim] = ()


class Refusal(NamedTuple):
    """A quota's refusal of a pod, or of a claim for one."""

    message: str
    of_claim: bool


@dataclass(frozen=True, kw_only=True)
class ScaleInputs:
    collaset: CollaSet
    pods: Sequence[Pod]
    claims: Claims
    stored: StoredInstances
    history: History
    now: datetime
    name_seed: str
    """The names of new pods are derived from it."""
    candidates: Sequence[Candidate]
    released: Sequence[Pod]
    """Active pods that had an instance ID until the set stopped selecting them."""
    claims_in_use: Collection[str] = ()
    """The names of the claims that any active pod mounts. None of them is deleted."""
    refusals: Mapping[str, Refusal] = field(default_factory=dict)
    """By revision, what a quota that is still full has refused."""


@dataclass(kw_only=True)
class ScalePlan(Plan):
    pods: dict[int, Pod] = field(default_factory=dict)
    """The live pod of each instance that has one."""
    staying: dict[int, Pod] = field(default_factory=dict)
    """The same, without the instances that are being scaled in or excluded."""
    creations: list[int] = field(default_factory=list)
    """The instances that get a pod. Those that have been in service come first."""
    has_more: bool = False
    """Further instances or pods are left for the next step."""
    presumed_gone: list[str] = field(default_factory=list)
    """The pods that the plan takes to be gone only because the cache lacks them."""
    deletes_duplicates: bool = False
    """A pod goes because an older one has its ID, which is wrong if that one is gone already."""
    presumes_no_claims: bool = False
    """The plan takes an instance to lack a claim, but the cache omits claims without an owner."""
    drains_serving_pods: bool = False
    """A scale-in takes pods that serve, which is wrong if others are down without it knowing."""
    failures: list[Failed] = field(default_factory=list)
    """Why some instances get no pod. The first is raised after the plan has been carried out."""


class ScaleState:
    """The scratch state of one call of `plan_scale`. Its steps change `plan`, never the inputs."""

    def __init__(self, inputs: ScaleInputs) -> None:
        self.inputs, self.collaset, self.spec = inputs, inputs.collaset, inputs.collaset.spec
        self.claims, self.history, self.now = inputs.claims, inputs.history, inputs.now
        self.replicas = desired_replicas(inputs.collaset, inputs.pods, inputs.stored.own)
        self.plan = ScalePlan(instances=inputs.stored.copy_own())
        self.instances, self.pods = self.plan.instances, self.plan.pods
        self.pod_to_delete = frozenset(self.spec.scale_strategy.pod_to_delete)
        self.pod_names = {pod.name for pod in inputs.pods}
        self.to_exclude = podutil.to_be_excluded(inputs.collaset, inputs.pods)
        self.released = {pod.name: pod for pod in inputs.released}
        self.unrecorded_failures: set[int] = set()
        """The instances whose pod has failed while the context had no room to record that."""
        self._context_bytes = inputs.stored.size
        self._search_from = 0
        """Every lower ID is taken or has claims, so no search has to pass those again."""

    def ids_without_pod(self) -> list[int]:
        return sorted(self.instances.keys() - self.pods.keys())

    def is_free(self, id: int) -> bool:
        return id not in self.instances and id not in self.inputs.stored.foreign

    def free_ids(self) -> Iterator[int]:
        return filter(self.is_free, itertools.count())

    def free_id_without_claims(self, besides: Collection[PersistentVolumeClaim] = ()) -> int:
        """For a pod that must not be mixed up with the retained claims of an earlier instance."""
        while not self.is_free(self._search_from) or self.claims.of(self._search_from):
            self._search_from += 1
        names = {claim.name for claim in besides}
        theirs = (id for id in map(podutil.instance_id, besides) if id is not None)
        return min(
            id
            for id in (self._search_from, *theirs)
            if self.is_free(id) and all(claim.name in names for claim in self.claims.of(id))
        )

    def free_id(self, id: int) -> None:
        del self.instances[id]
        self._search_from = min(self._search_from, id)

    def reserve(self, count: int, bytes_each: int, limit: int) -> int:
        """Takes room in the context for `count` additions. Returns how many fit under `limit`."""
        fitting = max(0, min(count, (limit - self._context_bytes) // bytes_each))
        self._context_bytes += fitting * bytes_each
        return fitting

    @property
    def most_pending(self) -> int:
        """How many new instances may be waiting for their first pod. It is a slow start of IDs."""
        return min(WRITES_PER_STEP, max(FIRST_STEP, 2 * len(self.pods)))

    def add_instance(self, id: int, revision: str) -> Instance:
        self.instances[id] = Instance(owner=self.collaset.name, revision=revision)
        return self.instances[id]

    def is_scaling_in(self, id: int) -> bool:
        pod = self.pods.get(id)
        return self.instances[id].scaling_in or bool(pod and podutil.is_scaling_in(pod))

    def is_leaving(self, id: int) -> bool:
        return self.is_scaling_in(id) or self.instances[id].excluding

    def is_in_pod_to_delete(self, id: int) -> bool:
        return self.pods[id].name in self.pod_to_delete and not self.instances[id].pod_name_spared
