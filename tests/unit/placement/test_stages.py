"""Stages, and a run's planner in a simulated fleet on a virtual clock."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubebus_schemas.apis.fleet.staged_updates import (
    DELETE_STAGE,
    ClusterUpdate,
    RunStatus,
    StageStatus,
    StrategySpec,
)
from kubebus_services.placement.staged import planner
from kubebus_services.placement.staged.initialization import stage_status
from kubebus_services.placement.staged.planner import Observed, Update
from kubebus_services.placement.staged.stages import RunFailure, assign, concurrency
from tests.integration.placement.builders import stage
from tests.integration.placement.checker import KF

START = datetime(2030, 1, 1, microsecond=900_000, tzinfo=UTC)
NAMES = [f"m{number}" for number in range(6)]
WAIT = timedelta(seconds=90)


def strategy(*stages):
    return msgspec.convert({"stages": stages}, StrategySpec)


def labelled(names, **labels):
    return {name: {KF + "member-name": name} | labels for name in names}


@given(
    st.dictionaries(st.sampled_from(NAMES), st.integers(0, 12)),
    st.lists(st.sets(st.sampled_from(NAMES), min_size=1), max_size=3),
)
def test_each_cluster_is_in_exactly_one_stage_or_the_run_fails(ranks, members):
    spec = strategy(
        *(stage(f"s{n}", *names, sortingLabelKey="rank") for n, names in enumerate(members))
    )
    clusters = {name: labelled([name], rank=str(rank))[name] for name, rank in ranks.items()}
    if any(sum(name in each for each in members) != 1 for name in ranks):
        with pytest.raises(RunFailure, match=r"is in no stage|is in the stages"):
            assign(spec.stages, clusters)
    else:
        expected = [
            sorted(each & ranks.keys(), key=lambda name: (ranks[name], name)) for each in members
        ]
        assert assign(spec.stages, clusters) == expected


def test_a_missing_selector_takes_none_and_an_empty_one_all():
    spec = strategy({"name": "none"}, {"name": "all", "labelSelector": {}})
    assert assign(spec.stages, labelled("ba")) == [[], ["a", "b"]]
    limits = strategy(*(stage("a", "m", maxConcurrency=each) for each in ("70%", "1%", "100%", 5)))
    assert [concurrency(each, 3) for each in limits.stages] == [2, 1, 3, 5]


class Fleet:
    """It carries out each plan, and checks the actions against what has really happened."""

    def __init__(self, spec, clusters, unwanted=()):
        self.spec, self.now, self.is_stopped = spec, START, False
        self.assigned = assign(spec.stages, labelled(clusters))
        self.updates, self.approvals, self.bound = {}, {}, {*clusters, *unwanted}
        self.succeeded_at = {}
        self.status = RunStatus(
            staged_update_strategy_snapshot=spec,
            stages_status=tuple(
                stage_status("run", each, tuple(map(ClusterUpdate, names)))
                for each, names in zip(spec.stages, self.assigned, strict=True)
            ),
            deletion_stage_status=StageStatus(DELETE_STAGE, tuple(map(ClusterUpdate, unwanted))),
        )

    def reconcile(self, *, is_stored=True):
        observed = Observed(dict(self.updates), dict(self.approvals), set(self.bound))
        plan = planner.advance(self.status, observed, is_stopped=self.is_stopped, now=self.now)
        assert planner.commitments(self.status) <= planner.commitments(plan.status)
        if planner.commitments(plan.status) <= planner.commitments(self.status):
            for action in plan.actions:
                assert not self.is_stopped
                getattr(self, f"_{action.verb}")(action.name)
        if is_stored:
            self.status = plan.status
        return plan

    def succeed(self, name):
        self.updates[name] = Update(True)
        self.succeeded_at.setdefault(name, self.now)

    def _is_approved(self, tasks, name):
        return all(t.type != "Approval" or self.approvals.get(name) == "accepted" for t in tasks)

    def _has_ended(self, at):
        spec, names = self.spec.stages[at], self.assigned[at]
        if not names or not self.succeeded_at.keys() >= set(names):
            return not names
        waited = self.now - max(map(self.succeeded_at.get, names)) >= WAIT
        waits = any(each.type == "TimedWait" for each in spec.after_stage_tasks)
        return (waited or not waits) and self._is_approved(
            spec.after_stage_tasks, f"run-after-{spec.name}"
        )

    def _bind(self, name):
        (at,) = (n for n, names in enumerate(self.assigned) if name in names)
        spec, names = self.spec.stages[at], self.assigned[at]
        assert all(map(self._has_ended, range(at)))
        assert self._is_approved(spec.before_stage_tasks, f"run-before-{spec.name}")
        assert name == next(each for each in names if each not in self.updates)
        self.updates[name] = Update()
        assert len(self.updates.keys() - self.succeeded_at) <= concurrency(spec, len(names))

    def _unbind(self, name):
        assert all(map(self._has_ended, range(len(self.assigned))))
        self.bound.remove(name)

    def _request(self, name):
        self.approvals[name] = "pending"

    def _accept(self, name):
        assert self.approvals[name] == "approved"
        self.approvals[name] = "accepted"


@st.composite
def fleets(draw):
    count, flag = draw(st.integers(1, 3)), st.booleans()
    homes = draw(st.dictionaries(st.sampled_from(NAMES), st.integers(0, count - 1)))
    stages = [
        stage(
            f"s{at}",
            *[name for name, home in homes.items() if home == at] or ["none"],
            before=draw(flag),
            after=draw(flag),
            wait=draw(st.sampled_from([None, "1m30s"])),
            maxConcurrency=draw(st.sampled_from([1, 2, "50%", "100%"])),
        )
        for at in range(count)
    ]
    return Fleet(strategy(*stages), homes, draw(st.sampled_from([(), ("old",)])))


@given(fleets(), st.randoms())
def test_a_run_keeps_to_its_stages_through_stops_and_lost_reports_and_then_ends(fleet, random):
    def progress(chance):
        fleet.now += timedelta(seconds=random.choice([0, 0.3, 30, 89.5]))
        for name in fleet.updates:
            if random.random() < chance:
                fleet.succeed(name)
        for name, state in fleet.approvals.items():
            if state == "pending" and random.random() < chance:
                fleet.approvals[name] = "approved"

    for _ in range(30):
        fleet.is_stopped = random.random() < 0.2
        fleet.reconcile(is_stored=random.random() < 0.8)
        progress(0.4)
    fleet.is_stopped = False
    for _ in range(40):
        progress(2)
        fleet.now += WAIT / 2
        plan = fleet.reconcile()
    assert plan.conditions[-1][:2] == ("Succeeded", True)
    assert fleet.succeeded_at.keys() == fleet.bound


def test_a_failing_cluster_keeps_its_place_and_is_stuck_after_five_minutes():
    fleet = Fleet(strategy(stage("a", "m1", "m2")), ["m1", "m2"])
    fleet.reconcile()
    fleet.updates["m1"] = Update(False, "Available: waiting for its pods")
    (deadline,) = fleet.reconcile().wake_at
    for fleet.now, reason in (
        (deadline - timedelta(seconds=1), "Progressing"),
        (deadline, "Stuck"),
    ):
        plan = fleet.reconcile()
        assert (plan.conditions[0].reason, plan.actions) == (f"UpdateRun{reason}", [])
    assert "waiting for its pods" in plan.conditions[0].message
    assert timedelta(seconds=299) < deadline - START <= timedelta(minutes=5)


def test_a_run_that_was_overtaken_does_not_go_on_when_its_wait_ends():
    fleet = Fleet(strategy(stage("a", "m1", wait="90s"), stage("b", "m2")), ["m1", "m2"])
    fleet.reconcile()
    fleet.succeed("m1")
    (fleet.now,) = fleet.reconcile().wake_at
    del fleet.updates["m1"]
    with pytest.raises(RunFailure, match="changed the binding of m1"):
        fleet.reconcile()
