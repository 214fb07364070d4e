"""PickN makes the decisions of a plain search, with work that is linear in the clusters."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubebus_schemas.apis.fleet.policy import ClusterDecision
from kubebus_services.placement.scheduling import ClusterInfo, ExistingPick, schedule
from tests.integration.placement.builders import preferring
from tests.support.operations import lines_run
from tests.unit.placement.test_scheduling import pick_n

KEYS = ["zone", "rack", "host"]


def skew(key, clusters, names):
    domains = {each.labels[key] for each in clusters if key in each.labels}
    picked = [each.labels.get(key) for each in clusters if each.name in names]
    counts = [picked.count(domain) for domain in domains]
    return max(counts) - min(counts)


def spread_score(policy, clusters, names, candidate):
    """None if a constraint forbids the candidate."""
    total = 0
    for each in policy.topology_spread_constraints:
        if each.topology_key in candidate.labels:
            after = skew(each.topology_key, clusters, [*names, candidate.name])
            if after <= each.max_skew:
                total += skew(each.topology_key, clusters, names) - after
            elif each.when_unsatisfiable == "DoNotSchedule":
                return None
            else:
                total -= 1000
    return total


def plain_search(policy, clusters, existing):
    """Scores every cluster afresh for each pick. Returns each new pick's name and scores."""
    names, picks = [name for name, each in existing.items() if each.current], []
    while len(names) < policy.number_of_clusters:
        ranks = []
        for cluster in (each for each in clusters if each.eligible and each.name not in names):
            score = spread_score(policy, clusters, names, cluster)
            affinity = sum(
                each.weight
                for each in policy.preferences
                if each.preference.label_selector.matches(cluster.labels)
            )
            if score is not None:
                ranks.append((score, affinity, cluster.name in existing, cluster.name))
        if not ranks:
            break
        score, affinity, _, name = max(ranks)
        names.append(name)
        picks.append((name, score, affinity))
    return picks


constraints = st.fixed_dictionaries(
    {
        "topologyKey": st.sampled_from(KEYS),
        "maxSkew": st.integers(1, 3),
        "whenUnsatisfiable": st.sampled_from(["DoNotSchedule", "ScheduleAnyway"]),
    }
)


@settings(max_examples=300)
@given(st.lists(constraints, max_size=4), st.integers(0, 20), st.integers(0, 2**32))
def test_pick_n_decides_as_a_plain_search_does(constraints, count, seed):
    random = Random(seed)
    domains = {key: random.choice([1, 2, 3, 5, 100]) for key in KEYS}
    clusters = [
        ClusterInfo(
            f"m{number:02}",
            eligible=random.random() < 0.9,
            labels={
                k: str(random.randrange(n)) for k, n in domains.items() if random.random() < 0.9
            },
        )
        for number in range(random.randrange(18))
    ]
    existing = {
        each.name: ExistingPick(ClusterDecision(each.name, True, ""), random.random() < 0.6, True)
        for each in clusters
        if random.random() < 0.3
    }
    affinity = preferring(random.choice([-5, 5]), zone="1")
    policy = pick_n(count, topologySpreadConstraints=constraints, **affinity)
    result = schedule(policy, clusters, existing)
    new = [
        (each.cluster_name, score.priority_score, score.affinity_score)
        for each in result.picked
        if (score := each.cluster_score)
    ]
    assert new == plain_search(policy, clusters, existing)
    picked = {each.cluster_name for each in result.picked}
    left_out = [each.name for each in clusters if each.eligible and each.name not in picked]
    too_skewed = [each.cluster_name for each in result.rejected if "maxSkew" in each.reason]
    assert too_skewed == (left_out if result.unfilled else [])


def cost(size, count, keys):
    clusters = [
        ClusterInfo(f"m{n}", labels={"zone": str(n % 3), "rack": str(n // 10), "host": str(n)})
        for n in range(size)
    ]
    spread = [{"topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway"} for key in keys]
    policy = pick_n(count, topologySpreadConstraints=spread, **preferring(5, zone="1"))
    assert len(schedule(policy, clusters, {}).picked) == min(size, count)
    return lines_run(schedule, policy, clusters, {})


@pytest.mark.parametrize("keys", [[], ["host"], ["zone"], KEYS])
def test_picking_is_linear_in_the_clusters_whatever_the_number_in_the_spec(keys):
    cost(2, 1, keys)  # the first call also fills caches
    small = cost(250, 2_000_000_000, keys)
    assert small == cost(250, 251, keys)
    assert cost(1000, 2_000_000_000, keys) < 4.4 * small
    assert cost(1000, 100, keys) < 4.4 * cost(250, 25, keys)


def test_tolerations_do_not_multiply_the_taints():
    taints = [(f"key-{number}", "") for number in range(100)]
    policy = pick_n(1, tolerations=[{"key": key} for key, _ in taints])
    clusters = [ClusterInfo(f"m{number}", taints=taints) for number in range(50)]
    assert lines_run(schedule, policy, clusters, {}) < 4 * len(clusters) * len(taints)
