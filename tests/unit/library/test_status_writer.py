"""What the bridge writes to an object's status, and when. Time is an argument, so no test waits."""

from datetime import UTC, datetime
from functools import partial

import pytest
from msgspec.structs import replace

from kubebus.kube.errors import ApiError
from kubebus_bridge.status import planner
from kubebus_bridge.status.cache import StatusObject
from kubebus_bridge.status.debounce import Pending, StatusDebouncer
from kubebus_bridge.status.planner import Postpone, Skip, Write, WriteHistory
from kubebus_schemas.core.objects import Key, ObjectMeta
from kubebus_schemas.feed import ObjectStatus, Reporter
from kubebus_schemas.wire.reports import Report, Wait, merge

NOW = datetime(2030, 1, 1, tzinfo=UTC)
BUSY, QUIET = Key("ns", "busy"), Key("ns", "quiet")


def stored(generation=2, **status):
    return StatusObject(metadata=ObjectMeta(uid="uid", generation=generation), status=status)


def report(service="a", generation=2, uid="uid", writers=("a", "b"), **fields):
    """Each service owns the status field that has its name."""
    return Report(service, uid, generation, (service,), writers=writers, fields=fields)


def merged(subject, *reports, retired=()):
    selected, _ = planner.select_reports(list(reports), subject, lambda name: name in retired)
    return merge(subject.merge_base, selected, NOW)


def test_a_write_waits_eight_times_the_last_latency_and_at_most_two_seconds():
    debouncer = StatusDebouncer()
    delay = partial(debouncer.delay, pending=Pending.OTHER, written_at=None)
    assert delay(QUIET, now=10) == 0
    debouncer.record_write(BUSY, latency=0.125, now=10)
    assert (delay(BUSY, now=10), delay(QUIET, now=10)) == (1, 0)
    debouncer.record_write(QUIET, latency=60, now=10.5)
    assert delay(BUSY, now=10.5) == 0.5, "another object's write postponed it"
    debouncer.forget(BUSY)
    assert delay(BUSY, now=10.5) == 2
    assert delay(Key("other", "name"), now=10.5) == 0, "another namespace waited"


def test_progress_waits_for_a_pause_in_the_reports_but_is_written_every_two_seconds():
    debouncer = StatusDebouncer()
    delay = partial(debouncer.delay, BUSY, Pending.PROGRESS, 10)
    assert delay(now=10.25) == 0.75
    debouncer.record_report(BUSY, now=10.75)
    assert delay(now=11) == 0.5
    debouncer.record_report(BUSY, now=11.75)
    assert (delay(now=11.75), delay(now=12)) == (0.25, 0)
    assert debouncer.delay(BUSY, Pending.OTHER, 10, now=11.75) == 0


def test_part_of_a_generation_waits_two_seconds_at_most():
    debouncer = StatusDebouncer()
    assert debouncer.delay(BUSY, Pending.PART_OF_A_GENERATION, None, now=10) == 2
    debouncer.record_report(BUSY, now=11.5)
    assert debouncer.delay(BUSY, Pending.PART_OF_A_GENERATION, None, now=12) == 0


def pending(subject, *reports, written=0, running=("a", "b")):
    return planner.debounceable(subject, list(reports), written, running.__contains__, NOW)


def test_a_change_is_debounced_but_a_new_generation_is_not():
    reports = [report("a", a=5), report("b")]
    assert pending(stored(a=4, observedGeneration=2), *reports) is Pending.OTHER
    assert pending(stored(a=4, observedGeneration=1), *reports) is None
    assert pending(stored(a=5, observedGeneration=2), *reports) is None


def test_a_report_waits_for_another_service_only_once_and_only_if_that_runs():
    subject, first = stored(a=4, observedGeneration=1), report("a", a=5)
    assert pending(subject, first) is Pending.PART_OF_A_GENERATION
    assert pending(subject, first, running=("a",)) is Pending.OTHER
    assert pending(subject, first, written=2) is Pending.OTHER


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ({"Reconciling": "True", "Available": "False"}, Pending.PROGRESS),
        ({"Reconciling": "True", "Available": "True"}, Pending.PROGRESS),
        ({"Reconciling": "True", "Available": "False", "Scale": "False"}, Pending.OTHER),
        ({"Available": "True"}, Pending.OTHER),
    ],
    ids=["counts", "better", "worse", "finished"],
)
def test_only_an_unfinished_object_that_gets_no_worse_makes_progress(after, expected):
    def conditions(statuses):
        return [{"type": type, "status": status} for type, status in statuses.items()]

    before = conditions({"Reconciling": "True", "Available": "False"})
    owned = {"owned_conditions": ("Reconciling", "Available", "Scale")}
    first = replace(report("a", a=5), conditions=tuple(conditions(after)), **owned)
    subject = stored(a=4, observedGeneration=2, conditions=before)
    assert pending(subject, first, report("b")) is expected


def test_a_report_removes_the_fields_that_it_owns_and_omits_and_keeps_all_others():
    assert merged(stored(a=1, b=1, other=1), report("a")) == {"b": 1, "other": 1}


def test_observed_generation_advances_only_once_every_writer_has_reported():
    subject, first = stored(observedGeneration=1), report("a", a=1)
    assert merged(subject, first)["observedGeneration"] == 1
    assert merged(subject, first, report("b", generation=1))["observedGeneration"] == 1
    assert merged(subject, first, report("b"))["observedGeneration"] == 2


@pytest.mark.parametrize("difference", [{"uid": "other"}, {"generation": 1}, {"generation": 3}])
def test_a_report_on_another_object_or_generation_is_dropped(difference):
    subject = stored(a=1, observedGeneration=2)
    assert merged(subject, report(a=2, **difference)) == subject.status


def test_after_a_restore_an_observed_generation_from_the_future_blocks_no_report():
    status = merged(stored(observedGeneration=9), report("a", a=1), report("b"))
    assert status == {"a": 1, "observedGeneration": 2}


def test_a_retired_services_report_counts_only_while_another_service_requires_it():
    old = report("b", b=1)
    assert "b" in merged(stored(), report("a"), old, retired=["b"])
    assert "b" not in merged(stored(), report("a", writers=("a",)), old, retired=["b"])


def test_a_late_report_does_not_replace_a_newer_one_unless_etcd_was_restored():
    older, newer, recreated = report(generation=1), report(), report(generation=1, uid="new")
    assert planner.newest_report(newer, older, generation=2) is newer
    assert planner.newest_report(newer, older, generation=1) is older
    assert planner.newest_report(newer, recreated, generation=2) is recreated


def test_nothing_is_written_without_a_report_or_a_difference():
    assert WriteHistory("uid").decide({"a": 1}, {"a": 1}, [report(a=1)], now=0) == Skip()
    assert WriteHistory("uid").decide({"observedGeneration": 9}, {}, [], now=0) == Skip()


@pytest.mark.parametrize(
    ("status", "written_at", "dry_run"),
    [({"a": 1}, None, True), ({"a": 0}, None, False), ({"a": 1}, 0, False)],
    ids=["after a restart", "the CRD's default", "after a write"],
)
def test_only_the_first_write_over_an_earlier_status_is_a_dry_run(status, written_at, dry_run):
    history = WriteHistory("uid", written_at=written_at)
    assert history.decide(status, {"a": 2}, [report(a=2)], now=1) == Write(dry_run)


def test_a_write_that_the_crd_pruned_is_repeated_only_when_the_report_or_status_changes():
    history, pruned = WriteHistory("uid", written_at=0), report(a=1)
    history.record_pruned({}, [pruned])
    waiting = replace(pruned, waits=(Wait("pod", "not ready", NOW),))
    assert history.decide({}, {"a": 1}, [waiting], now=1) == Skip()
    assert history.decide({}, {"a": 2}, [report(a=2)], now=1) == Write(False)
    assert history.decide({"b": 1}, {"a": 1, "b": 1}, [pruned], now=1) == Write(False)


def test_a_change_to_only_a_failures_message_is_written_at_most_every_30_seconds():
    def failing(message, reason="Failed"):
        condition = {"type": "Ready", "status": "False", "reason": reason, "message": message}
        return {"conditions": [condition]}

    def decide(status, now):
        return WriteHistory("uid", written_at=100).decide(failing("one"), status, [report()], now)

    assert decide(failing("two"), now=110) == Postpone(20)
    assert decide(failing("two"), now=130) == Write(False)
    assert decide(failing("two", reason="Forbidden"), now=110) == Write(False)


@pytest.mark.parametrize(("code", "longest"), [(503, 2), (422, 30)])
def test_retries_back_off_further_for_an_invalid_status_than_for_an_outage(code, longest):
    history = WriteHistory("uid")
    delays = [history.record_failure(ApiError(code, {})) for _ in range(15)]
    for failures, delay in enumerate(delays):
        assert 0.8 <= delay / min(0.02 * 2**failures, longest) <= 1


def test_the_feed_keeps_the_last_stored_generation_of_a_service_whose_report_is_missing():
    earlier = Reporter("a", 1), Reporter("b", 1), Reporter("retired", 1)
    last = ObjectStatus("v1", "Widget", "ns", "name", "uid", 1, "9", {}, {}, earlier)

    def reporters(uid):
        return planner.feed_reporters(last, uid, [report("b")], lambda name: name != "retired")

    assert reporters("uid") == (Reporter("a", 1), Reporter("b", 2))
    assert reporters("recreated") == (Reporter("b", 2),)
