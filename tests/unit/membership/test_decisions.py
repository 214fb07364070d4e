"""The protocol, and the decisions of hub and agent that need no I/O."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import kubebus as kb
from kubebus_schemas.apis.fleet.cluster import Identity, MemberCluster, MemberClusterSpec
from kubebus_schemas.apis.fleet.work import Work
from kubebus_schemas.apis.work import Identifier
from kubebus_schemas.core.objects import ObjectMeta
from kubebus_schemas.wire.encryption import new_key
from kubebus_services.membership.agent.applied_works import applied_work_name
from kubebus_services.membership.agent.cluster_info import with_nodes
from kubebus_services.membership.agent.sync import newest_complete_parts
from kubebus_services.membership.encryption import decrypt, encrypt, public_key_of
from kubebus_services.membership.hub.health import AgentSignals, as_condition, fleet_status
from kubebus_services.membership.hub.work_requests import apply_request
from kubebus_services.membership.hub.work_status import answers, status_of
from kubebus_services.membership.protocol import (
    AGENT_KEY_ANNOTATION,
    ClusterInfo,
    ConditionResult,
    Delivery,
    Heartbeat,
    ManifestResult,
    MemberEvent,
    WorkReference,
    WorkRequest,
    WorkResult,
    WorkVersion,
)

START = datetime(2030, 1, 1, tzinfo=UTC)
WORK = WorkReference("fleet", "fleet-member-a", "w", "uid")
KEY = "ab" * 32


def test_a_delivery_decrypts_only_with_the_members_key_and_only_if_it_is_unmodified():
    ours, another = X25519PrivateKey.generate(), X25519PrivateKey.generate()
    request = WorkRequest(WORK, WorkVersion(1, "apply"), manifests=({"data": "hunter2"},))
    delivery = encrypt(request, public_key_of(ours), "run")
    assert decrypt(delivery, ours) == request
    assert "hunter2" not in repr(request)
    assert encrypt(request, public_key_of(ours), "run").ciphertext != delivery.ciphertext
    for modified, key in [
        (delivery, another),
        (replace(delivery, run_id="later"), ours),
        (replace(delivery, ciphertext=delivery.ciphertext[:-1]), ours),
        (replace(delivery, ephemeral_key=bytes(32)), ours),
    ]:
        with pytest.raises(kb.KubebusError, match="damaged"):
            decrypt(modified, key)


def test_messages_keep_their_field_names_on_the_wire():
    """A hub and an agent of different releases have to understand each other."""
    version = WorkVersion(1, "apply")
    applied = ManifestResult(Identifier(0), ConditionResult(True, "Applied", ""))
    result = WorkResult(WORK, "1", version, (applied,), "x", True, (MemberEvent("a", "b", "c"),))
    for message, names in [
        (result, "work run stamp outcomes problem gone notices"),
        (
            WorkRequest(WORK, version),
            "work stamp placement manifests strategy "
            "placementNamespace mirrorsStatus replyKey publishesWorkloads",
        ),
        (version, "generation intent index parts deleteClaims replyKeyId"),
        (applied.applied, "holds reason message"),
        (ClusterInfo("1", KEY), "run publicKey"),
        (Delivery("1", b"", b""), "run ephemeralKey ciphertext"),
    ]:
        assert list(msgspec.to_builtins(message)) == names.split()


def after(member, seconds, silence=0, healthy=True, live=True):
    """The member with the status that the hub would store after so many seconds."""
    heartbeat = Heartbeat(KEY, healthy, 5, 0) if live else None
    signals = AgentSignals(START + timedelta(seconds=seconds), silence, heartbeat)
    status, conditions, _ = fleet_status(member, signals, 300)
    return replace(member, status=replace(status, conditions=tuple(map(as_condition, conditions))))


NEW = MemberCluster(
    metadata=ObjectMeta("a", creation_timestamp=START, annotations={AGENT_KEY_ANNOTATION: KEY}),
    spec=MemberClusterSpec(Identity("User", "a")),
)


def test_a_member_is_eligible_through_five_minutes_of_silence_or_failed_probes():
    assert not after(NEW, 10, silence=11).eligible  # that heartbeat is older than the object
    joined = after(NEW, 10)
    assert after(joined, 309, silence=299).eligible
    assert not after(joined, 310, silence=300).eligible
    unhealthy = after(joined, 100, healthy=False)
    assert after(unhealthy, 399, healthy=False).eligible
    assert not after(unhealthy, 400, healthy=False).eligible


@given(st.lists(st.tuples(st.sampled_from([0, 100, 400]), st.booleans()), max_size=6))
def test_neither_a_repeated_heartbeat_nor_a_restart_changes_the_status(history):
    member = NEW
    for step, (silence, healthy) in enumerate(history, 1):
        member = after(member, 500 * step, silence, healthy)
        assert after(member, 500 * step + 5, silence, healthy) == member
        assert after(member, 500 * step + 5, live=False) == member


@given(st.lists(st.sampled_from([None, (0, 3), (1, 2), (2, 4)]), min_size=4, max_size=4))
def test_a_snapshot_is_applied_only_once_all_of_its_parts_have_arrived(versions):
    requests = [
        WorkRequest(replace(WORK, name=str(number)), WorkVersion(1, "apply", *version))
        for number, version in enumerate(versions)
        if version
    ]
    complete = [
        version for version in versions if version and versions.count(version) >= version[1]
    ]
    chosen = [(each.version.index, each.version.parts) for each in newest_complete_parts(requests)]
    assert chosen == complete


def test_a_huge_works_status_stays_small_and_a_stale_result_changes_nothing():
    work, fine = Work(metadata=ObjectMeta(generation=2)), ConditionResult(True, "Available", "yes")
    failed = ConditionResult(False, "ManifestApplyFailed", "no" * 1000)
    manifests = tuple(
        ManifestResult(Identifier(number), *((failed,) if number % 2 else (fine, fine)))
        for number in range(5000)
    )
    result = WorkResult(WORK, "run", WorkVersion(2, "apply"), manifests)
    status = status_of(work, result, START)
    assert len(msgspec.json.encode(status)) < 256 * 1024
    assert all(each.identifier.ordinal % 2 for each in status.manifest_conditions)
    stored = replace(work, status=status)
    assert status_of(stored, result, START + timedelta(hours=1)) == status
    request = apply_request(stored)
    assert answers(result, request)
    assert not answers(result, apply_request(stored, new_key()))
    for stale in (
        replace(result, manifests=None),
        WorkResult(WORK, "r", WorkVersion(1, "apply"), ()),
    ):
        assert not answers(stale, request)


def test_numbers_and_short_texts_are_hidden_where_an_error_gives_them_as_values():
    message = 'ports[1]: Invalid value: 731942, Invalid value: 42, {Value:1}, "ab" is not abc'
    manifest = {"kind": "Pod", "metadata": {}, "spec": [731942, 42, 1, "ab"]}
    assert kb.redact_error(kb.ApiError(422, {"message": message}), manifest).endswith(
        'ports[1]: Invalid value: ***, Invalid value: ***, {Value:***}, "***" is not abc'
    )
    kept = kb.redact_error(kb.ApiError(422, {"message": message}), manifest, keep_numbers=True)
    assert kept.endswith(message.replace('"ab"', '"***"'))


def test_an_api_error_is_reported_without_the_manifests_values():
    error = kb.ApiError(422, {"message": 'Pod "web-1" is invalid: env: "two\\nlines", not hunter2'})
    pod = {"kind": "Pod", "metadata": {"name": "web-1"}, "spec": ["two\nlines", {"a": "hunter2"}]}
    assert kb.redact_error(error, pod) == 'Pod "web-1" is invalid: env: "***", not ***'
    assert "hunter2" not in kb.redact_error(
        error, {"kind": "Secret", "data": {"a": "aHVudGVyMg=="}}
    )


def test_node_quantities_are_summed_in_any_notation():
    amounts = [{"cpu": "1500m", "memory": "1Gi"}, {"cpu": "2", "memory": "1024e3"}, {}]
    info = with_nodes(ClusterInfo("run", KEY), [{"status": {"capacity": a}} for a in amounts])
    assert info.resources.capacity == {"cpu": "3500m", "memory": "1049576Ki"}


def test_the_longest_work_names_give_valid_and_distinct_appliedwork_names():
    names = {
        applied_work_name(replace(WORK, family="karmada", name="a" * 252 + end)) for end in "bc"
    }
    assert [len(name) <= 253 for name in names] == [True, True]
