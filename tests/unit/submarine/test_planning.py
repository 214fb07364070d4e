"""The planners, without a cluster."""

import os
import subprocess
from datetime import UTC, datetime
from fractions import Fraction

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kubebus as kb
from kubebus_schemas.apis.submarine import Submarine, Submarine2021
from kubebus_schemas.core.quantities import parse_quantity
from kubebus_schemas.kinds import PersistentVolumeClaim, Secret
from kubebus_services.submarine import plan as planner
from kubebus_services.submarine.children import Existing
from kubebus_services.submarine.kinds import Deployment, StatefulSet
from kubebus_services.submarine.model import installation_of
from kubebus_services.submarine.options import Options
from kubebus_services.submarine.plan import check_oldest
from kubebus_services.submarine.service import generate_password
from kubebus_services.submarine.status import check_pods_are_admitted, unready
from kubebus_services.submarine.validation import validate
from tests.integration.submarine.support import HOST, NO_TOOLS

MINIO_CLAIM = "submarine-minio-pvc"


def installation(kind=Submarine, **spec):
    metadata = {"namespace": "ml", "name": "lab", "uid": "1"}
    document = {"metadata": metadata, "spec": {"version": "0.8.0"} | spec}
    return installation_of(msgspec.convert(document, kind), Options(allowed_nfs_servers=("nas",)))


def plan_installation(installation, existing, named, generate=generate_password):
    return planner.plan_installation(installation, existing, named, generate)


def stored(plan):
    documents = ((child.kind, msgspec.json.encode(child.manifest)) for child in plan.children)
    return Existing(msgspec.json.decode(text, type=kind) for kind, text in documents)


def pod_template(plan, name):
    (child,) = (each for each in plan.children if (each.kind, each.name) == (Deployment, name))
    return child.body["spec"]["template"]


def host(path):
    return {"storage": {"storageType": "host", "hostPath": path}}


def variable(**fields):
    return {"server": {"env": [{"name": "A"} | fields]}}


@pytest.mark.parametrize(
    ("kind", "spec", "field"),
    [
        *((Submarine, {"version": bad}, "spec.version") for bad in ("", "1 2", "1\n", "x" * 120)),
        *(
            (Submarine, {"mlflow": {"storageSize": bad}}, "spec.mlflow.storageSize")
            for bad in ("", "0", "-1Gi", "10GB", "1m", "8Ei", "1e999", "9" * 9000, "\uff11Gi")
        ),
        (Submarine, {"server": {"replicas": 0}}, "spec.server.replicas"),
        (Submarine, {"agent": {"image": "a b"}}, "spec.agent.image"),
        (Submarine, {"database": {"mysqlRootPasswordSecret": "../a"}}, "mysqlRootPasswordSecret"),
        (Submarine, {"common": {"image": {"pullSecrets": ["a", ""]}}}, "pullSecrets[1]"),
        (Submarine, variable(name="A=b"), "env[0].name"),
        (Submarine, variable(valueFrom={}), "env[0].valueFrom"),
        (Submarine, variable(value="b", valueFrom={"secretKeyRef": {"key": "a"}}), "env[0] has"),
        (Submarine, {"minio": {"accessKey": "ab"}}, "spec.minio.accessKey"),
        (Submarine, {"minio": {"secretKey": "two\nlong lines"}}, "spec.minio.secretKey"),
        *(
            (Submarine2021, host(bad), "spec.storage.hostPath")
            for bad in ("", "/", "/tmp/submarine2", "/tmp/submarine/../../etc", "tmp/submarine")
        ),
        (Submarine2021, {"storage": {"hostPath": "/tmp/submarine"}}, "spec.storage.storageType"),
        (Submarine2021, {"storage": {"storageType": "nfs", "nfsIP": "nas"}}, "storage.nfsPath"),
    ],
)
def test_an_invalid_value_gives_a_short_message_with_its_field(kind, spec, field):
    with pytest.raises(kb.Stalled) as raised:
        validate(installation(kind, **spec))
    assert field in raised.value.message
    assert len(raised.value.message) < 400


@pytest.mark.parametrize(
    "spec", [{"storage": {}}, host("/tmp/submarine"), host("/tmp/submarine/a..b/ü")]
)
def test_storage_that_is_allowed_gets_two_claims(spec):
    validate(allowed := installation(Submarine2021, **spec))
    names = [child.name for child in plan_installation(allowed, Existing(), None).children]
    assert sum(name.endswith("-pvc") for name in names) == 2


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1.5Gi", 3 * 2**29),
        ("500m", Fraction(1, 2)),
        ("+.5k", 500),
        ("1E", 10**18),
        ("12E3", 12000),
        ("7", 7),
        ("1e3Ki", None),
        ("1K", None),
    ],
)
def test_quantities_are_parsed(text, value):
    assert parse_quantity(text) == value


tools = st.fixed_dictionaries({"enabled": st.booleans()})
final_specs = st.fixed_dictionaries(
    {}, optional={"tensorboard": tools, "mlflow": tools, "minio": tools}
)
old_specs = st.fixed_dictionaries({}, optional={"tensorboard": tools, "storage": st.just(HOST)})
installations = st.one_of(
    final_specs.map(lambda spec: installation(**spec)),
    old_specs.map(lambda spec: installation(Submarine2021, **spec)),
)


@given(installations)
def test_a_plan_that_was_applied_is_planned_again_unchanged(installation):
    first = plan_installation(installation, Existing(), None)
    second = plan_installation(installation, stored(first), None)
    assert [each.manifest for each in second.children] == [each.manifest for each in first.children]
    resizes = [each.resize for each in second.storage if each.resize]
    assert (second.deletions, second.patches, resizes) == ([], [], [])


@given(installations)
def test_the_same_input_gives_the_same_plan(installation):
    first, second = (plan_installation(installation, Existing(), None, bytes) for _ in range(2))
    assert first == second


@given(installations)
def test_all_that_a_pod_refers_to_is_written_before_it(installation):
    written = {}
    for child in plan_installation(installation, Existing(), None).children:
        written[child.kind.api.kind, child.name] = child.body
        if child.kind not in (Deployment, StatefulSet):
            continue
        pod = child.body["spec"]["template"]["spec"]
        volumes = {each["name"]: each for each in pod.get("volumes", ())}
        if account := pod.get("serviceAccountName"):
            assert ("ServiceAccount", account) in written
        if data := volumes.get("volume"):
            assert ("PersistentVolumeClaim", data["persistentVolumeClaim"]["claimName"]) in written
        for container in (*pod.get("initContainers", ()), *pod["containers"]):
            assert {each["name"] for each in container.get("volumeMounts", ())} <= volumes.keys()
            for source in (e["valueFrom"] for e in container.get("env", ()) if "valueFrom" in e):
                reference = source["secretKeyRef"]
                assert written["Secret", reference["name"]]["data"][reference["key"]]


def test_every_pod_gets_the_pull_secrets_once_each():
    spec = {"common": {"image": {"pullSecrets": ["a", "b", "a"]}}}
    children = plan_installation(installation(**spec), Existing(), None).children
    pods = [
        c.body["spec"]["template"]["spec"] for c in children if "template" in c.body.get("spec", ())
    ]
    assert [pod["imagePullSecrets"] for pod in pods] == [[{"name": "a"}, {"name": "b"}]] * 6


def test_equal_keys_give_fingerprints_that_cannot_be_compared_or_printed():
    keyed = installation(minio={"accessKey": "guessable", "secretKey": "guessable"})
    plans = [plan_installation(keyed, Existing(), None) for _ in range(2)]
    first, second = (pod_template(each, "submarine-minio") for each in plans)
    assert first["metadata"] != second["metadata"]
    assert "guessable" not in repr([keyed, keyed.owner, plans])


def test_minios_old_keys_are_not_dropped_before_it_has_started_with_the_new():
    def changed(plan, key):
        keyed = installation(minio={"secretKey": key})
        return plan_installation(keyed, stored(plan) if plan else Existing(), None)

    def keys(plan):
        data = stored(plan).get(Secret, "submarine-minio-secret").data
        return data["MINIO_SECRET_KEY"], data.get("MINIO_SECRET_KEY_OLD")

    first = changed(None, "first-key")
    second = changed(first, "second-key")
    third, undone = changed(second, "third-key"), changed(second, "first-key")
    assert keys(first) == (b"first-key", None)
    assert keys(second) == keys(third) == (b"second-key", b"first-key")
    assert [each.reason for each in third.warnings] == ["KeyChangeWaiting"]
    assert keys(undone) == (b"first-key", b"second-key")


def test_minios_keys_change_only_once_while_it_is_disabled_unless_it_has_no_data():
    def after_two_changes(has_run):
        existing = Existing()
        for key, enabled in [("first-key", has_run), ("second-key", False), ("third-key", False)]:
            keyed = installation(minio={"secretKey": key, "enabled": enabled})
            plan = plan_installation(keyed, existing, None)
            claim = (existing if key != "first-key" else stored(plan)).get(
                PersistentVolumeClaim, MINIO_CLAIM
            )
            existing = stored(plan).including([claim] if claim else [])
        data = existing.get(Secret, "submarine-minio-secret").data
        return data["MINIO_SECRET_KEY"], data["MINIO_SECRET_KEY_OLD"]

    assert after_two_changes(has_run=True) == (b"second-key", b"first-key")
    assert after_two_changes(has_run=False) == (b"third-key", b"second-key")


def test_a_retained_database_whose_password_is_gone_is_reported():
    first = stored(plan_installation(installation(), Existing(), None))
    claim = Existing([first.get(PersistentVolumeClaim, "submarine-database-pvc")])
    warnings = plan_installation(installation(), claim, None).warnings
    assert [each.reason for each in warnings] == ["PasswordGenerated"]


@pytest.mark.parametrize("storage", [HOST, {"storageType": "nfs", "nfsIP": "nas", "nfsPath": "/"}])
@pytest.mark.parametrize("has_folder", [True, False])
def test_a_lost_volume_returns_to_the_folder_that_its_claim_had(storage, has_folder):
    wanted = installation(Submarine2021, storage=storage)
    first = plan_installation(wanted, Existing(), None)
    claim = stored(first).get(PersistentVolumeClaim, "submarine-database-pvc")
    if not has_folder:
        claim.metadata.annotations.clear()
    storage = plan_installation(wanted, Existing([claim]), None).storage
    locations = [(each.volume, each.sub_path) for each in storage]
    if has_folder:
        assert locations == [(each.volume, each.sub_path) for each in first.storage]
    else:
        assert "namespace-ml" not in repr([(volume.body, path) for volume, path in locations])


def test_a_2021_database_is_not_given_another_password_when_its_secret_goes():
    named = installation(Submarine2021, database={"mysqlRootPasswordSecret": "mine"})
    plan = plan_installation(named, Existing(), Secret(data={"MYSQL_ROOT_PASSWORD": b"x"}))
    assert stored(plan).get(Secret, "submarine-database-secret") is None
    with pytest.raises(kb.Stalled, match="mine, which does not exist"):
        plan_installation(named, stored(plan), None)


def test_the_bucket_step_passes_any_key_to_the_client_as_text(tmp_path):
    plan = plan_installation(installation(), Existing(), None)
    pod = pod_template(plan, "submarine-mlflow")["spec"]
    client = tmp_path / "mc"
    client.write_text('#!/bin/sh\necho "$@"\ncat\n')
    client.chmod(0o755)
    keys = {"MINIO_ACCESS_KEY": "--help", "MINIO_SECRET_KEY": "a'b\" $(echo c) %s \\n *"}
    env = keys | {"PATH": f"{tmp_path}:{os.defpath}"}
    command = pod["initContainers"][1]["command"]
    ran = subprocess.run(command, env=env, input="", capture_output=True, text=True, timeout=60)
    assert ran.stdout.splitlines() == [
        "--config-dir /tmp/.mc alias set minio http://submarine-minio-service:9000",
        *keys.values(),
        "--config-dir /tmp/.mc mb --ignore-existing minio/mlflow",
    ]


def test_only_an_observed_generation_with_enough_ready_pods_counts_as_ready():
    def waiting(**status):
        metadata = {"name": "submarine-server", "generation": 2}
        existing = Existing([msgspec.convert({"metadata": metadata, "status": status}, Deployment)])
        two = installation(server={"replicas": 2}, **NO_TOOLS)
        check_pods_are_admitted(two, existing)
        return unready(two, existing)

    both, late = ["submarine-database", "submarine-server"], "ProgressDeadlineExceeded"
    assert waiting() == both
    assert waiting(observedGeneration=1, readyReplicas=2) == both
    assert waiting(observedGeneration=2, readyReplicas=1) == both
    assert waiting(conditions=[{"type": "Progressing", "status": "False", "reason": late}]) == both
    assert waiting(observedGeneration=2, readyReplicas=2) == ["submarine-database"]


def test_the_oldest_wins_whatever_its_name_or_group():
    def created_at(kind, name, second):
        moment = datetime(2024, 1, 1, 0, 0, second, tzinfo=UTC)
        metadata = {"name": name, "uid": name, "creationTimestamp": moment}
        return msgspec.convert({"metadata": metadata, "spec": {"version": "1"}}, kind)

    everyone = [
        created_at(Submarine, "a", 2),
        created_at(Submarine, "z", 1),
        created_at(Submarine2021, "y", 1),
    ]
    check_oldest(everyone[2], everyone)
    for younger in everyone[:2]:
        with pytest.raises(kb.Stalled, match='Resource "y" already exists'):
            check_oldest(younger, everyone)


def test_the_largest_numbers_in_a_spec_are_passed_on_and_make_the_plan_no_larger():
    def manifests(replicas, size):
        spec = {"server": {"replicas": replicas}, "database": {"storageSize": size}}
        validate(installed := installation(**spec))
        plan = plan_installation(installed, Existing(), None)
        return msgspec.json.encode([child.manifest for child in plan.children])

    small, large = manifests(1, "1Gi"), manifests(2**31 - 1, "7Ei")
    assert b'"replicas":2147483647' in large
    assert len(large) - len(small) < 100
