"""The three services under random edits, interleavings, stale views and crashes."""

import contextlib
import math
import random
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from tests.support.sets import (
    AVAILABLE,
    availability,
    budget,
    budget_of,
    claim_template,
    claims_of,
    conditions,
    id_of,
    image_of,
    labels_of,
    name_of,
    partition,
    retention,
    template,
)
from tests.support.witness import is_live
from tests.unit.collaset.checker import REVISION, WriteChecker
from tests.unit.collaset.simulation import (
    CLAIMS,
    CONTEXTS,
    PODS,
    REFUSED_IMAGE,
    SETS,
    UNSCHEDULABLE,
    Simulation,
)

POLICIES = st.sampled_from(["InPlaceIfPossible", "Recreate", "Replace"])
RETENTIONS = st.sampled_from(["Delete", "Retain"])
RETENTION_POLICIES = st.builds(retention, RETENTIONS, RETENTIONS) | st.just({})
SEEDS = st.integers(0, 2**32)
BY_ID = {"podNamingSuffixPolicy": "PersistentSequence"}
NEIGHBOUR = {1: {"Owner": "neighbour", "Revision": "theirs", "Unknown": "kept"}}
BUDGETS = st.sampled_from([None, None, 1, 2, "50%"])
IMAGES = st.sampled_from(["app:v1", "app:v2", "app:v3", "app:broken", REFUSED_IMAGE])
MOUNTS = [
    {"name": name, "mountPath": path}
    for name, path in {"data": "/data", "store": "/data", "logs": "/logs"}.items()
]
LABELLED = claim_template() | {"metadata": {"name": "data", "labels": {"backup": "daily"}}}
FIELDS = {
    "template": st.builds(
        template, IMAGES, args=st.sampled_from([[], [], ["-v"]]), volumeMounts=st.just(MOUNTS)
    ),
    "volumeClaimTemplates": st.sampled_from(
        [
            [claim_template()],
            [claim_template("2Gi")],
            [LABELLED],
            [claim_template(storageClassName="fast")],
            [claim_template(name="store")],
            [claim_template("3Gi"), claim_template(name="logs")],
            [],
        ]
    ),
    "paused": st.sampled_from([False, False, False, True]),
    "minReadySeconds": st.sampled_from([0, 0, 1]),
    "progressDeadlineSeconds": st.sampled_from([1, 600]),
    "historyLimit": st.sampled_from([1, 1, 5]),
}
STRATEGIES = st.one_of(
    st.builds(budget, BUDGETS, st.integers(0, 3), podUpgradePolicy=POLICIES),
    st.builds(budget, BUDGETS, podUpgradePolicy=POLICIES, operationDelaySeconds=st.integers(0, 1)),
    st.builds(dict, rollingUpdate=st.just({"byLabel": {}}), podUpgradePolicy=POLICIES),
)
EDITS = st.fixed_dictionaries(
    {}, optional=FIELDS | {"replicas": st.integers(0, 5) | st.none(), "updateStrategy": STRATEGIES}
)


class RandomEdits(RuleBasedStateMachine):
    seen = Counter()
    sim = None

    @initialize(
        strategy=st.builds(budget, st.sampled_from([None, 2, "100%"]), podUpgradePolicy=POLICIES),
        budgets=st.lists(st.integers(1, 2), max_size=2),
        by_id=st.sampled_from([False, False, True]),
        policies=RETENTION_POLICIES,
        deletes=st.sampled_from([False, False, False, True]),
    )
    def begin(self, strategy, budgets, by_id, policies, deletes):
        random.seed(0)  # for the pods' names
        self.by_id, self.policies, self.deletes = by_id, policies, deletes
        self.sim = Simulation(
            {f"rule-{n}": availability(maxUnavailableValue=most) for n, most in enumerate(budgets)},
            historyLimit=1,
            template=template(volumeMounts=MOUNTS),
            volumeClaimTemplates=[claim_template()],
            updateStrategy=strategy,
            scaleStrategy=policies,
            namingStrategy=BY_ID if by_id else {},
        )
        contexts = [{"id": id, "data": data} for id, data in NEIGHBOUR.items()]
        pool = {"metadata": {"name": "web"}, "spec": {"contexts": contexts}}
        self.sim.store.put("neighbour", CONTEXTS, "web", pool)
        self.checker = WriteChecker(self.sim, min(budgets, default=math.inf))
        self.sim.settle()

    def _interleave(self, seed):
        rng = random.Random(seed)
        idle = rng.choice([(), (), (), ("scale",), ("update",), ("lifecycle", "rules")])
        self.sim.interleave(rng, rng.choice([3, 15, 60, 200]), idle)

    @rule(edit=EDITS, seed=SEEDS)
    def edit_the_set(self, edit, seed):
        self.sim.edit(**edit)
        self._interleave(seed)

    @rule(policies=RETENTION_POLICIES, by_id=st.booleans(), seed=SEEDS)
    def change_retention_and_naming(self, policies, by_id, seed):
        self.policies, self.by_id = policies, by_id
        self.sim.edit(scaleStrategy=policies, namingStrategy=BY_ID if by_id else {})
        self._interleave(seed)

    @rule(name=st.sampled_from(["store", "data"]), seed=SEEDS)
    def rename_the_volume_and_release(self, name, seed):
        released = template(f"app:v{seed % 7}", volumeMounts=MOUNTS)
        self.sim.edit(volumeClaimTemplates=[claim_template(name=name)], template=released)
        self._interleave(seed)

    @rule(pod_quota=st.sampled_from([2, 4, 100]), seed=SEEDS)
    def change_the_quota(self, pod_quota, seed):
        self.sim.store.pod_quota = pod_quota
        self._interleave(seed)

    @rule(
        how=st.sampled_from(
            [
                *("lose", "fail", "podToDelete"),
                *("to-delete", "to-replace", "to-exclude", "update-included"),
            ]
        ),
        seed=SEEDS,
    )
    def act_on_one_pod(self, how, seed):
        if pods := self.sim.pods():
            name, store = name_of(pods[seed % len(pods)]), self.sim.store
            if how == "lose":
                store.delete("user", PODS, name)
            elif how == "fail":
                store.patch("node", PODS, name, {"status": {"phase": "Failed"}})
            elif how == "podToDelete":
                self.sim.edit(scaleStrategy=self.policies | {"podToDelete": [name]})
            else:
                labels = {f"collaset.kusionstack.io/{how}": "true"}
                store.patch("user", PODS, name, {"metadata": {"labels": labels}})
        self._interleave(seed)

    @rule(seed=SEEDS)
    def exclude_one_pod_and_include_the_others(self, seed):
        if not self.by_id:
            own = [name_of(pod) for pod in self.sim.pods()]
            others = [name for name in self.sim.store[PODS] if name not in own]
            lists = {"podToExclude": own[: seed % 2], "podToInclude": others}
            self.sim.edit(scaleStrategy=self.policies | lists)
        self._interleave(seed)

    def teardown(self):
        if self.sim:
            with contextlib.closing(self.sim):
                self._undo_blocking_edits()
                self._delete() if self.deletes else self._converge()
                self.seen.update(self.checker.seen)

    def _undo_blocking_edits(self):
        """Takes away whatever would rightly keep the set from coming to rest."""
        sim = self.sim
        sim.store.pod_quota = 100
        for name, pod in sim.store[PODS].items():
            # An excluded pod is never fixed, and may have a name that the set needs again.
            in_the_way = image_of(pod) == "app:broken" or "generateName" not in pod["metadata"]
            if in_the_way and not pod["metadata"]["ownerReferences"]:
                sim.store.delete("user", PODS, name)
        sim.edit(paused=False, scaleStrategy=self.policies)

    def _converge(self):
        sim = self.sim
        policy = sim.collaset["spec"]["updateStrategy"]["podUpgradePolicy"]
        sim.edit(
            template=template("app:v9", volumeMounts=MOUNTS),
            updateStrategy=partition(0, podUpgradePolicy=policy),
        )
        sim.wait(60)
        self._undo_blocking_edits()
        pods, status = sim.wait(400).pods(), sim.collaset["status"]
        assert len(pods) == sim.collaset["spec"]["replicas"]
        assert {labels_of(pod)[REVISION] for pod in pods} <= {status["updatedRevision"]}
        held = {type: each["status"] for type, each in conditions(status).items()}
        if held.pop("ClaimsUpToDate", "True") != "True":
            assert conditions(status)["ClaimsUpToDate"]["reason"] == "TemplateChanged"
        assert held == dict.fromkeys(
            ["Scale", "Update", "Available", "Progressing", "Ready"], "True"
        )
        for pod in filter(is_live, sim.store[PODS].values()):
            assert AVAILABLE in labels_of(pod)
            assert not any(".podopslifecycle." in label for label in labels_of(pod))
        assert not any("replace" in label for pod in pods for label in labels_of(pod))
        assert sim.entries() == NEIGHBOUR | {
            id_of(pod): {"Owner": "web", "Revision": status["updatedRevision"], "PodName": name}
            for pod, name in zip(pods, map(name_of, pods), strict=True)
        }
        mounted = {name for pod in sim.store[PODS].values() for name in claims_of(pod).values()}
        assert mounted <= sim.store[CLAIMS].keys()

    def _delete(self):
        sim = self.sim
        sim.store.delete("user", SETS, "web")
        sim.interleave(random.Random(0), 60, idle=("update",))
        assert conditions(sim.settle().collaset["status"])["Terminating"]["reason"] == "Deleted"
        assert (sim.pods(), sim.entries()) == ([], NEIGHBOUR)
        policy = self.policies.get("persistentVolumeClaimRetentionPolicy", {})
        if policy.get("whenDeleted") != "Delete":
            assert not any(c["metadata"]["ownerReferences"] for c in sim.store[CLAIMS].values())


def test_no_sequence_of_edits_breaks_a_race_rule_or_the_budget_and_each_comes_to_rest():
    run_state_machine_as_test(
        RandomEdits, settings=settings(max_examples=150, stateful_step_count=15)
    )
    reached = {
        *("patched by update", "deleted by update", "deleted by scale", "deleted by lifecycle"),
        *("replaced", "excluded", "included", "data kept", "claims deleted", "pruned"),
        *("data renamed", "claims expanded", "claims detached"),
        *("updated outside the budget", "filled a budget of several"),
    }
    assert reached <= set(+RandomEdits.seen), RandomEdits.seen


def test_a_drained_pod_is_not_patched_for_a_spec_that_was_replaced():
    state, policies = RandomEdits(), retention("Delete", "Delete")
    strategy = budget(None, podUpgradePolicy="InPlaceIfPossible")
    state.begin(strategy=strategy, by_id=False, policies=policies, deletes=False, budgets=[])
    state.act_on_one_pod(how="lose", seed=0)
    state.act_on_one_pod(how="lose", seed=3189648)
    state.change_retention_and_naming(by_id=False, policies=policies, seed=463342614)
    state.act_on_one_pod(how="podToDelete", seed=1)
    state.rename_the_volume_and_release(name="data", seed=4263371)
    state.rename_the_volume_and_release(name="store", seed=63)
    state.teardown()  # The checker asserts after each write, and this once all is at rest.


@contextlib.contextmanager
def checked(**spec):
    with contextlib.closing(Simulation(**spec)) as sim:
        yield sim, WriteChecker(sim)


@settings(max_examples=60)
@given(st.integers(2, 9), BUDGETS, st.integers(0, 9), st.data(), SEEDS)
def test_no_edits_leave_fewer_pods_in_service_than_the_budget_allows(
    replicas, chosen, added, data, seed
):
    """The pods of the scale-out are never scheduled, and so change nothing."""
    strategies = st.builds(budget, st.just(chosen), st.integers(0, 1), podUpgradePolicy=POLICIES)
    edits = st.fixed_dictionaries({}, optional=FIELDS | {"updateStrategy": strategies})
    spec = {"replicas": replicas, "updateStrategy": budget(chosen)}
    with checked(template=template(volumeMounts=MOUNTS), **spec) as (sim, checker):
        floor, rng = replicas - budget_of(chosen, replicas), random.Random(seed)

        def check(*write):
            checker(*write)
            assert sum(AVAILABLE in labels_of(pod) for pod in sim.pods()) >= floor

        sim.settle().store.on_write = check
        sim.forced_status = lambda pod: UNSCHEDULABLE if id_of(pod) >= replicas else None
        sim.edit(replicas=replicas + added)
        for edit in data.draw(st.lists(edits, min_size=2, max_size=5)):
            sim.edit(**edit).interleave(rng, rng.choice([15, 60, 300]))
        sim.wait(5)


@settings(max_examples=40)
@given(st.integers(2, 7), st.booleans(), st.sampled_from([[], ["-v"]]), st.booleans(), SEEDS)
def test_a_scale_in_takes_the_pods_that_a_broken_rollout_has_cost(left, by_id, args, later, seed):
    with checked(replicas=8, namingStrategy=BY_ID if by_id else {}) as (sim, _):
        sim.settle().edit(template=template("app:broken", args=args))
        if later:
            sim.interleave(random.Random(seed), 200, idle=("scale",) * (not args))
        sim.edit(replicas=left).interleave(random.Random(seed), 200)
        serving = [pod for pod in sim.settle().pods() if AVAILABLE in labels_of(pod)]
        assert len(serving) >= min(6, left - 1)


@settings(max_examples=30)
@given(st.sampled_from([[], ["-v"]]), SEEDS)
def test_a_broken_pod_that_takes_a_recreations_room_frees_no_slot(args, seed):
    with checked(updateStrategy={"podUpgradePolicy": "Recreate"}) as (sim, _):
        sim.settle().store.pod_quota = 3
        sim.edit(replicas=5, template=template("app:broken", args=args))
        sim.interleave(random.Random(seed), 300)
        assert sum(AVAILABLE in labels_of(pod) for pod in sim.settle().pods()) == 2
        sim.edit(template=template("app:v3")).interleave(random.Random(seed), 300)
        assert [image_of(pod) for pod in sim.settle().pods()] == ["app:v3"] * 3


@settings(max_examples=60)
@given(st.integers(1, 5), st.integers(0, 5), st.integers(0, 8), POLICIES, SEEDS)
def test_scale_and_update_never_overspend_the_partition(before, added, kept, policy, seed):
    with checked(replicas=before) as (sim, checker):
        sim.settle().edit(
            replicas=before + added,
            template=template("app:v2"),
            updateStrategy=partition(kept, podUpgradePolicy=policy),
        )
        sim.interleave(random.Random(seed), 150)
        images = [image_of(pod) for pod in sim.settle().pods()]
    assert images.count("app:v2") == max(0, before + added - kept)
    renewed = checker.seen["deleted by update"] + checker.seen["replaced"]
    assert checker.seen["created"] == before + added + renewed
    assert renewed <= (0 if policy == "InPlaceIfPossible" else images.count("app:v2"))


@settings(max_examples=40)
@given(st.integers(2, 6), SEEDS)
def test_with_no_room_for_any_pod_a_recreation_costs_at_most_one(replicas, seed):
    with checked(replicas=replicas, updateStrategy={"podUpgradePolicy": "Recreate"}) as (sim, _):
        sim.settle().store.pod_quota = 0
        sim.edit(template=template("app:v2"))
        sim.interleave(random.Random(seed), 200)
        assert [image_of(pod) for pod in sim.settle().pods()] == ["app:v1"] * (replicas - 1)


@settings(max_examples=30)
@given(SEEDS)
def test_a_recreation_completes_though_a_scale_out_takes_the_room_that_it_frees(seed):
    with checked(updateStrategy={"podUpgradePolicy": "Recreate"}) as (sim, _):
        sim.settle().store.pod_quota = 3
        sim.edit(replicas=5, template=template("app:v2"))
        sim.interleave(random.Random(seed), 300)
        assert [image_of(pod) for pod in sim.settle().pods()] == ["app:v2"] * 3


@settings(max_examples=20)
@given(SEEDS)
def test_a_scale_in_that_waits_for_one_pair_breaks_up_no_other(seed):
    with checked(updateStrategy=partition(0, podUpgradePolicy="Replace")) as (sim, _):
        sim.settle().edit(template=template("app:broken"))
        before = set(map(name_of, sim.settle().pods()))
        replacements = [name_of(pod) for pod in sim.pods() if image_of(pod) == "app:broken"]
        sim.edit(replicas=2, scaleStrategy={"podToDelete": [replacements[seed % 3]]})
        sim.interleave(random.Random(seed), 50)
        assert set(map(name_of, sim.settle().pods())) == before


@settings(max_examples=20)
@given(POLICIES, SEEDS)
def test_a_fix_reaches_a_broken_pod_that_has_used_up_the_budget(policy, seed):
    rules = {"rule": availability(maxUnavailableValue=1)}
    with contextlib.closing(
        Simulation(rules, updateStrategy=partition(0, podUpgradePolicy=policy))
    ) as sim:
        WriteChecker(sim.settle(), max_unavailable=1)
        sim.edit(template=template("app:broken"))
        sim.settle().edit(template=template("app:v3"))
        sim.interleave(random.Random(seed), 100)
        assert [image_of(pod) for pod in sim.settle().pods()] == ["app:v3"] * 3


@settings(max_examples=20)
@given(SEEDS)
def test_a_refused_revision_does_not_outlive_the_fix_even_beyond_the_partition(seed):
    with checked(template=template(REFUSED_IMAGE), updateStrategy=partition(3)) as (sim, _):
        sim.interleave(random.Random(seed), 30)
        sim.edit(template=template())
        sim.interleave(random.Random(seed), 30)
        assert [image_of(pod) for pod in sim.settle().pods()] == ["app:v1"] * 3
