"""Which reports would overwrite another field manager's status, or have replaced another's."""

from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from kubebus_bridge.status.ownership import StatusOwners
from kubebus_bridge.status.planner import replaced_services
from kubebus_schemas.wire.reports import Report

NOW = datetime(2030, 1, 1, tzinfo=UTC)
READY, ISSUING = ({"type": "Ready", "status": each} for each in ("True", "False"))
REPORT = Report(
    "mine", "uid", 2, ("size",), ("Ready",), ("mine",), {"size": 1}, (READY,), defers=True
)
WHOLE_LIST, ITS_READY = {"f:conditions": {}}, {"f:conditions": {'k:{"type":"Ready"}': {".": {}}}}
ITS_OTHER = {"f:conditions": {'k:{"type":"Audited"}': {".": {}}}}


def deferred(status, report=REPORT, **owned):
    entries = [
        {"manager": manager.replace("_", "-"), "fieldsV1": {"f:status": fields}}
        for manager, fields in owned.items()
    ]
    owners = StatusOwners()
    owners.learn({"metadata": {"managedFields": entries}, "status": status})
    owners.note_stored(status, 2, [report], NOW)
    return owners.deferred(status, report, NOW)


@pytest.mark.parametrize(
    ("status", "owned", "claim"),
    [
        ({"size": 2}, {"other": {"f:size": {}}}, "status.size"),
        ({"conditions": [ISSUING]}, {"other": WHOLE_LIST}, "condition Ready"),
        ({"conditions": [ISSUING]}, {"other": ITS_READY, "kubebus_bridge": {}}, "condition Ready"),
        ({"conditions": [ISSUING]}, {"other": WHOLE_LIST, "kubebus_bridge": {}}, "condition Ready"),
        ({"observedGeneration": 2}, {"other": {"f:observedGeneration": {}}}, "observedGeneration"),
    ],
)
def test_a_report_that_would_overwrite_is_left_out_unless_it_takes_over(status, owned, claim):
    report, why = deferred(status, **owned)
    assert report is None
    assert "'other' owns" in why
    assert claim in why
    taking = replace(REPORT, defers=False)
    assert deferred(status, taking, **owned) == (taking, "")


@pytest.mark.parametrize(
    ("status", "owned"),
    [
        ({"size": 1}, {"other": {"f:size": {}}}),
        ({"size": 2}, {"kubebus_bridge": {"f:size": {}}}),
        ({"size": 2}, {"kubebus_mine": {"f:size": {}}}),
        ({"size": 2}, {}),
        ({"colour": "red"}, {"other": {"f:colour": {}}}),
        ({"conditions": [ISSUING]}, {"other": ITS_OTHER, "kubebus_bridge": ITS_READY}),
    ],
)
def test_a_report_that_overwrites_nothing_foreign_is_stored(status, owned):
    assert deferred(status, **owned) == (REPORT, "")


def test_a_condition_of_ones_own_leaves_the_main_controllers_generation_alone():
    report = replace(REPORT, owned_fields=(), owned_conditions=("Audited",), conditions=())
    stored, _ = deferred({"observedGeneration": 1}, report, other={"f:observedGeneration": {}})
    assert stored == replace(report, writers=())


def test_only_a_stopped_service_whose_whole_part_was_claimed_later_is_replaced():
    new = replace(REPORT, service="new", writers=("new",))

    def replaced(*reports, running=("new",)):
        return replaced_services(list(reports), running.__contains__)

    assert replaced(REPORT, new) == replaced(REPORT, new, running=()) == {"mine"}
    assert replaced(new, REPORT) == replaced(REPORT, new, running=("mine", "new")) == set()
    assert replaced(REPORT, replace(new, owned_fields=())) == set()
    assert replaced(REPORT, replace(new, writers=("mine", "new"))) == set()


@pytest.mark.parametrize(("observed", "size"), [(2, 1), (40, 7)])
def test_a_restored_status_is_taken_for_the_services_own(observed, size):
    ready = READY | {"lastTransitionTime": "2029-01-01T00:00:00Z"}
    status = {"observedGeneration": observed, "size": size, "conditions": [ready]}
    entry = {"manager": "restore", "fieldsV1": {"f:status": {f"f:{name}": {} for name in status}}}
    owners = StatusOwners()
    owners.learn({"metadata": {"managedFields": [entry]}, "status": status})
    owners.note_stored(status, 2, [REPORT], NOW)
    later = replace(REPORT, generation=3, fields={"size": 2}, conditions=(ISSUING,))
    assert owners.deferred(status, later, NOW) == (later, "")
    assert owners.deferred(status | {"size": 9}, later, NOW)[0] is None
