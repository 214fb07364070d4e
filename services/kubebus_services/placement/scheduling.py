"""The scheduler: picks the member clusters for one placement. No I/O.

A picked cluster stays picked until the policy changes, `numberOfClusters` is lowered, or it leaves.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from kubebus_schemas.apis.fleet.cluster import NAMESPACES_COLLECTED, MemberCluster
from kubebus_schemas.apis.fleet.policy import (
    ClusterDecision,
    ClusterScore,
    ClusterSelectorTerm,
    Policy,
    PreferredClusters,
)
from kubebus_services.placement.properties import Properties, passes, properties_of, scorer
from kubebus_services.placement.spread import Spread

_NOT_ELIGIBLE = "the cluster has not joined, is silent or is unhealthy"
_PICKED = "picked by the scheduling policy"


@dataclass(frozen=True)
class ClusterInfo:
    """What the scheduler needs to know about a member that is not leaving."""

    name: str
    eligible: bool = True
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: Sequence[tuple[str, str]] = ()
    """The key and value of each taint. The only effect is NoSchedule."""
    properties: Properties = field(default_factory=dict)
    """Only those that the policy names."""
    lacks_namespace: bool = False
    """It is known not to have the namespace of the ResourcePlacement."""

    @staticmethod
    def of(
        member: MemberCluster, property_names: Iterable[str] = (), namespace: str = ""
    ) -> "ClusterInfo":
        taints, status = [(each.key, each.value) for each in member.spec.taints], member.status
        lacks = (
            namespace and status.holds(NAMESPACES_COLLECTED) and namespace not in status.namespaces
        )
        known = properties_of(member, property_names)
        return ClusterInfo(member.name, member.eligible, member.labels, taints, known, bool(lacks))


@dataclass(frozen=True)
class ExistingPick:
    """A cluster that already has a binding."""

    decision: ClusterDecision
    current: bool
    """Whether it was picked under the latest policy snapshot, and is not Unscheduled."""
    bound: bool


@dataclass(frozen=True)
class Schedule:
    picked: Sequence[ClusterDecision]
    """In picking order, so that a reconcile that resumes after a crash picks the same clusters."""
    rejected: Sequence[ClusterDecision]
    desired: int
    """How many clusters the policy asks for."""

    @property
    def unfilled(self) -> int:
        return self.desired - len(self.picked)


def schedule(
    policy: Policy, clusters: Sequence[ClusterInfo], existing: Mapping[str, ExistingPick]
) -> Schedule:
    clusters = sorted(clusters, key=lambda cluster: cluster.name)
    kept = [existing[c.name] for c in clusters if c.name in existing and existing[c.name].current]
    kept_names = {each.decision.cluster_name for each in kept}
    qualifying = _Filter(policy)
    rejections = {
        cluster.name: qualifying.rejection(cluster, has_binding=cluster.name in existing)
        for cluster in clusters
        if cluster.name not in kept_names
    }
    candidates = [cluster for cluster in clusters if rejections.get(cluster.name) == ""]
    if policy.placement_type == "PickN":
        desired = policy.number_of_clusters or 0
        picked = [
            each.decision for each in sorted(kept, key=_keep_priority, reverse=True)[:desired]
        ]
        if missing := desired - len(picked):
            further = _best_first(policy, clusters, picked, candidates, existing)
            picked = [*picked, *islice(further, missing)]
        if len(picked) < desired:
            forbidden = {each.name for each in candidates} - {each.cluster_name for each in picked}
            rejections |= dict.fromkeys(forbidden, "picking it would exceed maxSkew")
    else:
        picked = [each.decision for each in kept]
        picked += [ClusterDecision(cluster.name, True, _PICKED) for cluster in candidates]
        desired = len(picked)
    if policy.placement_type == "PickFixed":
        desired = len(policy.cluster_names)
        rejections = {
            name: rejections.get(name, "there is no MemberCluster of this name, or it is leaving")
            for name in sorted(set(policy.cluster_names) - kept_names)
        }
    rejected = [ClusterDecision(name, False, why) for name, why in rejections.items() if why]
    return Schedule(picked, rejected, desired)


class _Filter:
    """Decides which clusters qualify under a policy."""

    def __init__(self, policy: Policy) -> None:
        self._type, self._terms = policy.placement_type, policy.required_terms
        self._names = set(policy.cluster_names)
        self._tolerated_keys = {t.key for t in policy.tolerations if t.operator == "Exists"}
        self._tolerated = {(t.key, t.value) for t in policy.tolerations if t.operator == "Equal"}

    def rejection(self, cluster: ClusterInfo, has_binding: bool) -> str:
        """Why the cluster cannot be picked, or an empty string if it can."""
        # Only PickN can replace an unhealthy cluster. If another type dropped it, the cluster would
        # delete everything when it recovered, and then be picked again.
        if not (cluster.eligible or (has_binding and self._type != "PickN")):
            return _NOT_ELIGIBLE
        if self._type == "PickFixed":
            return "" if cluster.name in self._names else "it is not in clusterNames"
        for key, value in () if "" in self._tolerated_keys else cluster.taints:
            if not (key in self._tolerated_keys or (key, value) in self._tolerated):
                return f"its taint {key} is not tolerated"
        if self._terms and not any(_matches(term, cluster) for term in self._terms):
            return "it matches none of the required affinity terms"
        return "it does not have the placement's namespace" if cluster.lacks_namespace else ""


def _matches(term: ClusterSelectorTerm, cluster: ClusterInfo) -> bool:
    return (term.label_selector is None or term.label_selector.matches(cluster.labels)) and (
        term.property_selector is None or passes(term.property_selector, cluster.properties)
    )


def _scorer(
    preferred: PreferredClusters, clusters: Sequence[ClusterInfo]
) -> Callable[[Properties], int]:
    if sorter := preferred.preference.property_sorter:
        return scorer(sorter, preferred.weight, (each.properties for each in clusters))
    return lambda _: preferred.weight


def _rank(score: ClusterScore | None) -> tuple[int, int]:
    return (score.priority_score, score.affinity_score) if score else (0, 0)


def _keep_priority(pick: ExistingPick) -> tuple[bool, tuple[int, int], str]:
    return pick.bound, _rank(pick.decision.cluster_score), pick.decision.cluster_name


def _best_first(
    policy: Policy,
    clusters: Sequence[ClusterInfo],
    kept: Sequence[ClusterDecision],
    candidates: Sequence[ClusterInfo],
    existing: Container[str],
) -> Iterator[ClusterDecision]:
    """Yields PickN's further picks, for as long as the spread constraints allow one."""
    labels = {each.name: each.labels for each in clusters}
    terms = [(each.preference, _scorer(each, clusters)) for each in policy.preferences]
    affinity = {
        cluster.name: sum(score(cluster.properties) for t, score in terms if _matches(t, cluster))
        for cluster in candidates
    }
    names = sorted(affinity, key=lambda name: (affinity[name], name in existing, name))
    spread = Spread(
        policy.topology_spread_constraints, [*labels.values()], [labels[name] for name in names]
    )
    for decision in kept:
        spread.count(labels[decision.cluster_name])
    for position, score in spread.picks():
        name = names[position]
        yield ClusterDecision(name, True, _PICKED, ClusterScore(score, affinity[name]))
