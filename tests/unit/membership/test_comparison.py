"""The differences that an agent finds, and how a Work's status keeps them."""

from datetime import UTC, datetime, timedelta

import jsonpointer
import msgspec
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from kubebus import ObjectMeta
from kubebus_schemas.apis.fleet.differences import Difference
from kubebus_schemas.apis.fleet.work import Work, WorkSpec
from kubebus_schemas.apis.work import Identifier, Workload
from kubebus_schemas.wire.redaction import known_secret_paths
from kubebus_services.membership import protocol
from kubebus_services.membership.agent.comparison import REDACTED, differences
from kubebus_services.membership.hub.work_status import status_of
from tests.unit.membership.test_decisions import WORK

NOW = datetime(2030, 1, 1, tzinfo=UTC)
keys = st.sampled_from(["a", "b/c", "~"])
values = st.recursive(
    st.sampled_from(["x", "", 1, 0, 2.5]),
    lambda v: st.lists(v, max_size=2) | st.dictionaries(keys, v),
)


def having(**fields):
    return {"metadata": {}} | fields


@given(values, values)
def test_each_difference_points_at_a_field_that_differs(ours, theirs):
    wanted, live = having(spec=ours), having(spec=theirs)
    found = differences(wanted, live, ())
    assert bool(found) == (ours != theirs)
    for each in found:
        sides = [jsonpointer.resolve_pointer(side, each.path, None) for side in (wanted, live)]
        assert sides[0] != sides[1]
        assert [v is None for v in sides] == [
            each.value_in_hub is None,
            each.value_in_member is None,
        ]


def test_status_server_metadata_and_kubernetes_own_keys_do_not_count():
    ignored = {"deployment.kubernetes.io/revision": "1", "kubebus.dev/created": "m1/a"}
    live = {"metadata": {"uid": "1", "annotations": ignored}, "status": {"replicas": 1}}
    template = {"metadata": {"creationTimestamp": None}}
    assert differences(having(spec=template), live | {"spec": {"metadata": {}}}, ()) == ()


def test_a_secrets_values_are_redacted_wherever_they_are():
    wanted, paths = having(kind="Secret", stringData={"a": "b"}), known_secret_paths("secrets")
    assert differences(wanted, having(kind="Secret", data={"a": "Yg=="}), paths) == ()
    live = {"kind": "Secret", "metadata": {"annotations": {"copy": "b"}, "labels": {"a": "b"}}}
    assert differences(wanted, live, paths) == (
        Difference("/data", REDACTED),
        Difference("/metadata/annotations/copy", None, REDACTED),
        Difference("/metadata/labels/a", None, "b"),
    )


def status_with(work, value, now):
    manifests = tuple(
        protocol.ManifestResult(Identifier(n), protocol.ConditionResult(True, "Applied", ""))
        for n in range(3)
    )
    drifts = tuple(Difference(f"/{n}", value, value) for n in range(100))
    details = protocol.WorkDetails(
        {n: protocol.ManifestDetails(1, drifts, status={"a": 1}) for n in range(3)}
    )
    return status_of(work, protocol.WorkResult(WORK, "run", None, manifests), now, details)


def test_a_time_changes_only_with_the_values_that_it_dates():
    later, work = NOW + timedelta(hours=1), Work(metadata=ObjectMeta(generation=1))
    work = replace(work, status=status_with(work, "x", NOW))
    assert status_with(work, "x", later) == work.status
    changed = status_with(work, "y", later).manifest_conditions[0]
    assert (
        changed.drift_details.first_drifted_observed_time,
        changed.drift_details.observation_time,
    ) == (NOW, later)
    assert changed.back_reported_status.observation_time == NOW


def test_a_work_that_would_be_too_large_keeps_one_path_for_each_object():
    work = Work(
        metadata=ObjectMeta(generation=1), spec=WorkSpec(Workload(({"data": "x" * 900_000},)))
    )
    assert not status_with(work, "x", NOW).condition("StatusTrimmed", 1)
    status = status_with(work, "x" * 1000, NOW)
    assert status.condition("StatusTrimmed", 1).reason == "Oversized"
    kept = [
        (m.drift_details.observed_drifts, m.back_reported_status)
        for m in status.manifest_conditions
    ]
    assert kept == [((Difference("/0"),), None)] * 3
    assert len(msgspec.json.encode(replace(work, status=status))) < protocol.MAX_WORK_BYTES


def test_a_drift_keeps_its_first_time_when_its_object_moves_in_the_work():
    def status(work, ordinal, now):
        applied = protocol.ConditionResult(True, "Applied", "")
        manifest = protocol.ManifestResult(Identifier(ordinal, kind="Role", name="a"), applied)
        details = protocol.WorkDetails({ordinal: protocol.ManifestDetails(1, (Difference("/a"),))})
        return status_of(work, protocol.WorkResult(WORK, "run", None, (manifest,)), now, details)

    (moved,) = status(
        Work(status=status(Work(), 0, NOW)), 1, NOW + timedelta(hours=1)
    ).manifest_conditions
    assert (moved.identifier.ordinal, moved.drift_details.first_drifted_observed_time) == (1, NOW)
