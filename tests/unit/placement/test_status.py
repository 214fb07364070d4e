"""How a placement's status is derived from its Works."""

from datetime import UTC, datetime, timedelta

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from kubebus_schemas.apis.fleet.placement import ClusterResourcePlacement
from kubebus_schemas.apis.fleet.placement_status import ResourceIdentifier
from kubebus_schemas.apis.fleet.policy import ClusterDecision
from kubebus_schemas.apis.fleet.snapshots import BindingSpec, snapshot_names
from kubebus_schemas.apis.fleet.work import (
    NOT_TRACKABLE,
    PARTS_ANNOTATION,
    SNAPSHOT_ANNOTATION,
    ApplyStrategy,
    Work,
    work_names,
)
from kubebus_services.placement.progress import binding_progress
from kubebus_services.placement.scheduling import Schedule
from kubebus_services.placement.snapshot_reading import Snapshot
from kubebus_services.placement.status import RolloutResult, placement_status
from tests.integration.placement.builders import placement
from tests.integration.placement.checker import STEPS

NOW = datetime(2030, 1, 1, tzinfo=UTC)
PLACEMENT = msgspec.convert(
    placement("app") | {"metadata": {"name": "app", "generation": 4}}, ClusterResourcePlacement
)
WORKS = work_names(PLACEMENT.key, 2)


def master(index):
    return snapshot_names("app", index)[0]


def work(name, index, reported=None, applied="True", available="True", reason="", failing=1):
    """Generation follows index. Its conditions name the index that the member reported on."""
    reported = index if reported is None else reported
    statuses = {"Applied": applied} | ({"Available": available} if applied == "True" else {})
    conditions = [
        {"type": type, "status": status, "reason": reason, "message": f"result of {reported}"}
        | {"observedGeneration": reported + 1, "lastTransitionTime": NOW}
        for type, status in statuses.items()
    ]
    manifest = {"identifier": {"ordinal": 0, "name": f"of-{reported}"}, "conditions": conditions}
    annotations = {SNAPSHOT_ANNOTATION: master(index), PARTS_ANNOTATION: "2"}
    document = {
        "metadata": {"name": name, "generation": index + 1, "annotations": annotations},
        "status": {"conditions": conditions, "manifestConditions": [manifest] * failing},
    }
    return msgspec.convert(document, Work)


def progress(index, works, **fields):
    binding = BindingSpec("Bound", "m", "", master(index), ClusterDecision("m", True, ""), **fields)
    return binding_progress(PLACEMENT.key, binding, {each.name: each for each in works})


def status_of(index, results, rejected=(), unfilled=0, placement=PLACEMENT, now=NOW):
    resources = [ResourceIdentifier(version="v1", kind="ConfigMap", name=f"of-{index}")]
    snapshot = Snapshot(index, snapshot_names("app", index, 2), "", resources)
    picked = [ClusterDecision(name, True, "picked") for name in results]
    refused = [ClusterDecision(name, False, "tainted") for name in rejected]
    schedule = Schedule(picked, refused, len(picked) + unfilled)
    return placement_status(placement, snapshot, schedule, results, now)


def test_an_untrackable_cluster_is_ready_only_after_the_period():
    untrackable = progress(0, [work(WORKS[0], 0), work(WORKS[1], 0, reason=NOT_TRACKABLE)])
    assert untrackable.conditions[-1][1:3] == (True, "NotAllWorkAreAvailabilityTrackable")
    healths = [untrackable.health(NOW + timedelta(seconds=age), 60) for age in (0, 60.9, 61)]
    assert healths == ["Pending", "Pending", "Ready"]
    assert untrackable.health(NOW, 0) == "Ready"
    assert progress(0, [work(name, 0) for name in WORKS]).health(NOW, 60) == "Ready"


def test_a_missing_part_or_an_old_strategy_is_neither_ready_nor_failed():
    assert progress(0, [work(WORKS[0], 0)]).health(NOW, 0) == "Pending"
    changed = ApplyStrategy(allow_co_ownership=True)
    works = [work(name, 0) for name in WORKS]
    assert progress(0, works, apply_strategy=changed).health(NOW, 0) == "Pending"


def test_unfilled_slots_are_listed_once_for_each_rejected_cluster_at_most():
    status, conditions = status_of(0, {}, rejected=["m1", "m2"], unfilled=5)
    assert [each.conditions[0].message for each in status.placement_statuses] == [
        "m1: tainted",
        "m2: tainted",
    ]
    assert [condition[1:3] for condition in conditions] == [(False, "SchedulingPolicyUnfulfilled")]
    assert not status_of(0, {}, rejected=["m1"])[0].placement_statuses


def test_failures_are_capped_for_one_cluster_and_for_all():
    failing = RolloutResult(
        True, progress(0, [work(n, 0, applied="False", failing=80) for n in WORKS])
    )
    for clusters, each in ((1, 100), (50, 20)):
        status, _ = status_of(0, {f"m{number}": failing for number in range(clusters)})
        assert {len(entry.failed_placements) for entry in status.placement_statuses} == {each}


@st.composite
def targets(draw):
    """A binding, with Works that lag behind it, and reports that lag behind those."""
    index, status = draw(st.sampled_from([2, 2, 2, 1])), st.sampled_from(["True", "True", "False"])
    lag = st.sampled_from([0, 0, 0, 0, 1])
    works = []
    for name in WORKS:
        built = index - draw(lag)
        works.append(work(name, built, max(0, built - draw(lag)), draw(status), draw(status)))
    return RolloutResult(
        index == 2, progress(index, works), draw(st.sampled_from(["", "blocker"]))
    ), works


@given(st.dictionaries(st.sampled_from(["m1", "m2", "m3"]), targets(), min_size=1))
def test_a_status_shows_results_of_its_own_index_only(fleet):
    results = {name: result for name, (result, _) in fleet.items()}
    status, overall = status_of(2, results)
    assert status.cluster_resource_snapshots == ("app-2-snapshot", "app-2-0")
    for entry in status.placement_statuses:
        result, works = fleet[entry.cluster_name]
        shown = {each.type: each.status for each in entry.conditions}
        assert list(shown) == STEPS[: len(shown)]
        assert set(list(shown.values())[:-1]) == {"True"}
        assert {each.observed_generation for each in entry.conditions} == {4}
        assert {each.name for each in entry.failed_placements} <= {"of-2"}
        if not result.is_started:
            assert shown == {
                "Scheduled": "True",
                "RolloutStarted": "False" if result.blocker else "Unknown",
            }
        for type in shown.keys() & {"Applied", "Available"}:
            said = [
                each.status
                for one in works
                for each in one.status.conditions
                if (each.type, each.message) == (type, "result of 2")
            ]
            expected = "False" if "False" in said else "True" if len(said) == 2 else "Unknown"
            assert shown[type] == expected
    for position, condition in enumerate(overall):
        said = {entry.conditions[position].status for entry in status.placement_statuses}
        assert condition.holds == (None if "Unknown" in said else "False" not in said)
    assert len(overall) == len(STEPS) or not overall[-1].holds
    assert all(condition.holds for condition in overall[:-1])

    reported = msgspec.structs.replace(PLACEMENT, status=status)
    assert status_of(2, results, placement=reported, now=NOW + timedelta(hours=1))[0] == status
