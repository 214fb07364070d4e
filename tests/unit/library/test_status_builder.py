"""What an unfinished reconcile reports for the conditions that it did not set."""

from datetime import UTC, datetime

import kubebus as kb
from kubebus.controller.status_builder import StatusBuilder
from kubebus_schemas.core.objects import ObjectMeta
from kubebus_schemas.kinds import ConfigMap
from kubebus_schemas.wire.reports import merge
from kubebus_services.placement.service import controller

SCHEDULED, _, _, _, APPLIED, AVAILABLE, *_ = controller.status.conditions
STORED = {"conditions": [{"type": each, "status": "True"} for each in (APPLIED, AVAILABLE)]}


def report(previous, type, unfinished=None):
    builder = StatusBuilder(controller.status, previous)
    builder.set_condition(type, False, "Reason", "")
    subject = ConfigMap(metadata=ObjectMeta(uid="1", generation=1))
    return builder.finish("placement", subject, unfinished=unfinished)


def types_after(last):
    merged = merge(STORED, [last], datetime(2030, 1, 1, tzinfo=UTC))
    return {each["type"] for each in merged["conditions"]}


def test_it_repeats_a_removal_that_the_bridge_may_not_have_stored():
    last = report(None, APPLIED)
    for _ in range(2):
        last = report(last, SCHEDULED, kb.Waiting("Deleting", ""))
        assert types_after(last) == {SCHEDULED, APPLIED}


def test_with_no_earlier_report_the_stored_conditions_are_kept():
    first = report(None, SCHEDULED, kb.Waiting("Deleting", ""))
    assert types_after(first) == {SCHEDULED, APPLIED, AVAILABLE}
