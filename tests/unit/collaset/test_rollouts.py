"""Budgets, deadlines and backoff, on the simulation's virtual clock."""

import contextlib
import functools
import itertools
import json

import pytest

from tests.support.sets import (
    AVAILABLE,
    availability,
    budget,
    claim_template,
    claims_of,
    conditions,
    id_of,
    image_of,
    labels_of,
    name_of,
    partition,
    template,
)
from tests.unit.collaset.simulation import CONTEXTS, PODS, RULES, SETS, UNSCHEDULABLE, Simulation
from tests.unit.collaset.test_scenarios import reasons

POLICIES = ["InPlaceIfPossible", "Recreate"]
BY_ID = {"podNamingSuffixPolicy": "PersistentSequence"}
OUT_OF_CPU = {"phase": "Failed", "reason": "OutOfcpu"}


@pytest.fixture
def running():
    with contextlib.ExitStack() as stack:

        def start(rules=None, **spec):
            sim = Simulation(rules, **{"replicas": 8} | spec)
            return stack.enter_context(contextlib.closing(sim)).settle()

        yield start


def serving(sim, image=None):
    pods = [pod for pod in sim.pods() if AVAILABLE in labels_of(pod)]
    return [pod for pod in pods if image in (None, image_of(pod))]


@pytest.mark.parametrize(
    ("replicas", "chosen", "rule", "out"),
    [
        (3, None, None, 1),
        (11, None, None, 2),
        (8, 3, None, 3),
        (7, "50%", None, 3),
        (8, "1%", None, 1),
        (8, "100%", None, 8),
        (7, None, {"maxUnavailableValue": "50%"}, 4),
        (8, None, {"maxUnavailableValue": 1}, 1),
        (8, None, {"minAvailableValue": 3}, 5),
        (8, None, {"maxUnavailableValue": 0}, 0),
        (8, 3, {"maxUnavailableValue": 5}, 3),
        (8, 5, {"maxUnavailableValue": 3}, 3),
    ],
)
@pytest.mark.parametrize("policy", POLICIES)
def test_how_many_pods_a_broken_rollout_costs(running, policy, replicas, chosen, rule, out):
    strategy = budget(chosen, podUpgradePolicy=policy)
    sim = running(rule and {"a": availability(**rule)}, replicas=replicas, updateStrategy=strategy)
    assert len(serving(sim.edit(template=template("app:broken")).settle())) == replicas - out
    assert len(serving(sim.edit(template=template()).settle(), "app:v1")) == replicas


@pytest.mark.parametrize(
    "change",
    [
        {"disabled": True},
        {"stage": "PostCheck"},
        {
            "filter": {
                "labelSelector": {"matchLabels": {"collaset.kusionstack.io/instance-id": "0"}}
            }
        },
    ],
)
def test_a_rule_that_does_not_limit_every_pod_leaves_the_default(running, change):
    spec = availability(maxUnavailableValue="100%")
    sim = running({"a": spec | {"rules": [spec["rules"][0] | change]}})
    assert len(serving(sim.edit(template=template("app:broken")).settle())) == 6


def test_deleting_a_rule_in_mid_rollout_drains_no_more_than_the_default(running):
    sim = running({"a": availability(maxUnavailableValue=1)})
    sim.edit(template=template("app:broken")).settle().store.delete("user", RULES, "a")
    assert len(serving(sim.settle())) == 6


@pytest.mark.parametrize("policy", [*POLICIES, "Replace"])
def test_pods_that_are_lost_in_a_broken_rollout_return_as_they_were(running, policy):
    sim = running(
        updateStrategy={"podUpgradePolicy": policy}, volumeClaimTemplates=[claim_template()]
    )
    before = serving(sim.edit(template=template("app:broken")).settle())
    for pod in before:
        sim.store.delete("user", PODS, name_of(pod))
        sim.interrupt("update", 50).settle()
    after = serving(sim, "app:v1")
    assert {id_of(p): claims_of(p) for p in after} == {id_of(p): claims_of(p) for p in before}


@pytest.mark.parametrize("policy", [*POLICIES, "Replace"])
def test_they_do_so_too_beside_a_failing_scale_out(running, policy):
    sim = running(replicas=4, updateStrategy={"podUpgradePolicy": policy})
    sim.forced_status = lambda pod: UNSCHEDULABLE if id_of(pod) == 4 else None
    sim.edit(replicas=5).settle().edit(template=template("app:v2")).settle()
    before = serving(sim.edit(template=template("app:broken")).settle(), "app:v2")
    for pod in before:
        sim.store.delete("user", PODS, name_of(pod))
        sim.interrupt("update", 50).settle()
    assert len(serving(sim, "app:v2")) == len(before) >= 3


def test_a_lost_origin_whose_name_is_still_taken_returns_as_it_was(running):
    strategy = {"podUpgradePolicy": "Replace"}
    sim = running(replicas=1, updateStrategy=strategy, namingStrategy=BY_ID)
    sim.edit(template=template("app:broken")).settle().store.delete("user", PODS, "web-0")
    for name in ("scale", "update", "scale", "update"):
        sim.interrupt(name, 50)
    assert len(serving(sim.settle(), "app:v1")) == 1


@pytest.mark.parametrize("naming", [{}, BY_ID])
@pytest.mark.parametrize("policy", POLICIES)
def test_an_autoscaler_hands_a_broken_rollout_no_pods_and_hides_no_deadline(
    running, policy, naming
):
    sim = running(replicas=4, updateStrategy={"podUpgradePolicy": policy}, namingStrategy=naming)
    sim.edit(template=template("app:broken"))
    for replicas in (5, 4) * 4:
        assert len(serving(sim.wait(100).edit(replicas=replicas).settle())) >= 3
    assert reasons(sim, "Progressing") == ["ProgressDeadlineExceeded"]
    assert len(serving(sim.edit(replicas=8).settle(), "app:v1")) == 8 - 2


def test_a_crash_loop_is_no_progress(running):
    sim = running(replicas=1).edit(template=template("app:v2"))
    offline = "podopslifecycle.kusionstack.io/stay-offline"
    sim.forced_status = lambda pod: UNSCHEDULABLE
    (pod,) = serving(sim.edit(replicas=2).settle())
    for value in ("true", None) * 4:
        sim.store.patch("user", PODS, name_of(pod), {"metadata": {"labels": {offline: value}}})
        sim.wait(100)
    assert reasons(sim, "Progressing") == ["ProgressDeadlineExceeded"]


@pytest.mark.parametrize("image", ["app:v2", "app:broken"])
@pytest.mark.parametrize("policy", [*POLICIES, "Replace"])
def test_the_old_template_rolls_a_canary_back_though_the_partition_stays(running, policy, image):
    sim = running(updateStrategy=partition(7, podUpgradePolicy=policy))
    for each in (image, f"{image}-again"):
        images = [image_of(pod) for pod in sim.edit(template=template(each)).settle().pods()]
        assert [other for other in images if other != "app:v1"] == [each]
    assert len(serving(sim.edit(template=template()).settle(), "app:v1")) == 8


def test_a_return_to_an_old_revision_after_a_finished_rollout_keeps_to_the_partition(running):
    sim = running().edit(template=template("app:v2")).settle()
    sim.edit(template=template(), updateStrategy=partition(3))
    assert len(serving(sim.settle(), "app:v2")) == 3


def test_a_canary_is_a_pod_that_can_run(running):
    sim = running(replicas=3)
    sim.forced_status = lambda pod: UNSCHEDULABLE
    sim.edit(replicas=4).settle().edit(template=template("app:v2"), updateStrategy=partition(3))
    assert len(serving(sim.settle(), "app:v2")) == 1


def test_a_pod_that_is_slow_to_terminate_keeps_its_place_through_a_scale_out_and_in(running):
    sim = running(replicas=3, namingStrategy=BY_ID)
    sim.store.delete("user", PODS, "web-0")
    sim.run_node = functools.partial(sim.run_node, removes=False)
    sim.edit(replicas=4).settle().edit(replicas=3).settle()
    del sim.run_node
    assert sorted(map(name_of, sim.settle().pods())) == ["web-0", "web-1", "web-2"]


@pytest.mark.parametrize("rule", [None, {"a": availability(maxUnavailableValue=1)}])
@pytest.mark.parametrize("policy", POLICIES)
def test_a_new_instance_stays_outside_the_budget_though_its_pod_is_lost(running, policy, rule):
    sim = running(rule, replicas=2, updateStrategy={"podUpgradePolicy": policy})
    sim.forced_status = lambda pod: UNSCHEDULABLE if id_of(pod) >= 2 else None
    for pod in sim.edit(replicas=4).settle().pods():
        if id_of(pod) >= 2:
            sim.store.put("user", PODS, name_of(pod), None)
    sim.settle().edit(template=template("app:v2"))
    assert len(serving(sim.settle(), "app:v2")) == 2


def test_a_lost_pod_whose_room_a_scale_out_took_blocks_no_update(running):
    sim = running(replicas=3)
    sim.store.pod_quota = 3
    lost = sim.edit(replicas=4).settle().pods()[0]
    # The order in which a scale service whose cache lags would see it.
    sim.store.pod_quota = 4
    assert len(sim.interrupt("scale", 50).pods()) == 4
    sim.store.put("user", PODS, name_of(lost), None)
    sim.store.pod_quota = 3
    sim.settle().edit(template=template("app:v2"))
    assert len(serving(sim.settle(), "app:v2")) == 3


@pytest.mark.parametrize("policy", POLICIES)
def test_each_slot_waits_for_min_ready_seconds(running, policy):
    sim = running(minReadySeconds=100, updateStrategy={"podUpgradePolicy": policy})
    assert sim.collaset["status"]["availableReplicas"] == 0
    assert sim.wait(101).collaset["status"]["availableReplicas"] == 8
    sim.edit(template=template("app:v2"))
    for wave in (1, 2, 3, 4):
        status = sim.wait(50 if wave == 1 else 100).collaset["status"]
        assert (status["updatedReplicas"], status["availableReplicas"]) == (2 * wave, 6)
    assert reasons(sim.wait(100), "Progressing") == ["RolloutComplete"]


def test_pods_that_only_await_min_ready_seconds_keep_to_the_budget_and_can_roll_back(running):
    sim = running().edit(minReadySeconds=3600, template=template("app:v2"))
    assert len(serving(sim.wait(60), "app:v2")) == 2
    sim.wait(3600).edit(template=template("app:broken"))
    assert len(serving(sim.wait(60))) == 6


def test_an_origin_stays_for_its_replacements_min_ready_seconds(running):
    sim = running(replicas=1, minReadySeconds=100, updateStrategy={"podUpgradePolicy": "Replace"})
    sim.edit(template=template("app:v2"))
    assert len(serving(sim.wait(90))) == 2
    assert [image_of(pod) for pod in sim.wait(20).pods()] == ["app:v2"]


@pytest.mark.parametrize("pruned", [False, True], ids=["our CRD", "upstream's"])
def test_the_deadline_outlasts_a_wiped_bus_and_starts_again_with_a_fix(running, pruned):
    sim = running().edit(template=template("app:broken"))
    kstatus = "Progressing", "Reconciling", "Stalled"
    stuck = ["ProgressDeadlineExceeded", None, "ProgressDeadlineExceeded"]
    assert reasons(sim.wait(590), *kstatus) == ["RollingOut", "RollingOut", None]
    assert "app:broken: ErrImagePull" in conditions(sim.collaset["status"])["Ready"]["message"]
    assert reasons(sim.wait(20), *kstatus) == stuck

    sim.store.reports.clear()
    if pruned:
        sim.store.patch("user", SETS, "web", {"status": {"progress": None}})
    sim.store.seconds_skipped += 1
    assert reasons(sim.settle(), *kstatus) == stuck
    assert sim.actors["update"].warnings == ["ProgressDeadlineExceeded"]

    sim.edit(template=template("app:broken-2"))
    assert reasons(sim.wait(590), "Progressing") == ["RollingOut"]
    assert reasons(sim.wait(20), *kstatus) == stuck


def test_a_slow_rollout_that_makes_progress_is_never_stuck(running):
    sim = running(progressDeadlineSeconds=10, updateStrategy={"operationDelaySeconds": 100})
    sim.edit(template=template("app:v2"))
    assert reasons(sim.wait(350), "Progressing") == ["RollingOut"]
    assert reasons(sim.wait(100), "Progressing") == ["RolloutComplete"]
    assert sim.actors["update"].warnings == []


@pytest.mark.parametrize(
    ("spec", "progressing", "ready"),
    [
        ({"paused": True}, "Paused", "Paused"),
        ({"updateStrategy": partition(7)}, "PartialRolloutComplete", "Reconciled"),
    ],
)
def test_a_rollout_that_the_user_holds_has_no_deadline(running, spec, progressing, ready):
    sim = running().edit(template=template("app:v2"), **spec).wait(1000)
    assert reasons(sim, "Progressing", "Ready", "Stalled") == [progressing, ready, None]


@pytest.mark.parametrize("naming", ["Random", "PersistentSequence"])
def test_the_backoff_doubles_up_to_five_minutes_and_a_fix_skips_it(running, naming):
    sim, times = running(replicas=0, namingStrategy={"podNamingSuffixPolicy": naming}), []

    def reject(pod):
        times.append(sim.store.now())
        return OUT_OF_CPU if image_of(pod) == "app:v1" else None

    sim.forced_status = reject
    sim.edit(replicas=1).wait(1200)
    gaps = [int((b - a).total_seconds()) for a, b in itertools.pairwise(times)]
    assert gaps == [0, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]
    assert reasons(sim, "Scale") == ["PodsFailing"]
    assert len(sim.store[PODS]) <= 3

    sim.edit(template=template("app:v2")).settle()
    assert (len(serving(sim)), reasons(sim, "Scale")) == (1, ["Scaled"])
    assert sim.wait(61).entries()[0].keys() == {"Owner", "Revision", "PodName"}


@pytest.mark.parametrize("seen_at", ["9999-12-31T23:59:59Z", "2030-01-01T00:00:00", "soon"])
def test_a_hand_edited_record_of_failures_is_ignored(running, seen_at):
    sim = running(replicas=1)
    ((id, entry),) = sim.entries().items()
    record = {"count": 9, "uid": "", "revision": entry["Revision"], "reason": "", "seenAt": seen_at}
    contexts = [{"id": id, "data": entry | {"PodFailures": json.dumps(record)}}]
    sim.store.patch("user", CONTEXTS, "web", {"spec": {"contexts": contexts}})
    sim.store.delete("user", PODS, entry["PodName"])
    assert len(serving(sim.settle())) == 1


@pytest.mark.parametrize(
    ("replicas", "kept", "updated"),
    [(8, "75%", 2), (8, "70%", 2), (8, "99%", 1), (8, "100%", 0), (8, "0%", 8), (1, "50%", 1)],
)
def test_a_partition_that_is_a_percentage(running, replicas, kept, updated):
    sim = running(replicas=replicas, updateStrategy=partition(kept))
    sim.edit(template=template("app:v2"))
    assert len(serving(sim.settle(), "app:v2")) == updated


def test_a_pod_is_not_deleted_as_the_duplicate_of_one_that_only_the_cache_still_has(running):
    sim = running(replicas=1)
    (pod,) = sim.pods()
    older = {"name": "older", "uid": "older", "creationTimestamp": "2000-01-01T00:00:00Z"}
    sim.store.put("user", PODS, "older", pod | {"metadata": pod["metadata"] | older})
    sim.actors["scale"].catch_up_fully()
    sim.store.put("user", PODS, "older", None)
    sim._loop.run_until_complete(sim.actors["scale"].work(10_000))
    assert sim.pods() == [pod]
