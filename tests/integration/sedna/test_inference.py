"""JointInferenceServices, from the spec to the children and the status."""

import json
from functools import partial

import pytest

from kubebus.kube.errors import ApiError
from kubebus.testing import eventually
from kubebus_schemas.apis.sedna import Model
from kubebus_schemas.core.objects import Key
from kubebus_schemas.kinds import Deployment, Event, Pod, Service
from kubebus_services.sedna.inference_plan import Autoscaler
from tests.integration.sedna.specs import (
    env_of,
    host_mounts,
    inference_spec,
    learning_spec,
    mining,
    pod_spec,
    template,
)
from tests.integration.sedna.support import FL, JI, worker_name
from tests.support.sets import conditions, labels_of, uids
from tests.support.webhooks import WEBHOOK_NAME, unreachable_webhook
from tests.support.witness import tapped

CLOUD, EDGE = "ji-deployment-cloud", "ji-deployment-edge"


def states(witness):
    """The True conditions of each stored status, without repeats."""
    seen = []
    for _, stored in witness.events:
        held = [t for t, c in conditions(stored.get("status", {})).items() if c["status"] == "True"]
        if "status" in stored and seen[-1:] != [held]:
            seen.append(held)
    return seen


def generations(deployments):
    return {name: each["metadata"]["generation"] for name, each in deployments.items()}


async def test_the_children_are_what_sednas_images_expect(sedna):
    deployments = await sedna.inference()
    owner = await sedna.get(JI, "ji")
    uid, service = owner["metadata"]["uid"], await sedna.get(Service, "ji-cloud")

    def labels(role):
        values = {"name": "ji", "uid": uid, "worker-type": role}
        return {f"jointinferenceservice.sedna.io/{key}": value for key, value in values.items()}

    assert deployments.keys() == {CLOUD, EDGE}
    reference = {"apiVersion": "sedna.io/v1alpha1", "kind": "JointInferenceService", "name": "ji"}
    for child in (*deployments.values(), service):
        assert child["metadata"]["ownerReferences"] == [
            reference | {"uid": uid, "controller": True, "blockOwnerDeletion": True}
        ]
    for name, role, app in [(CLOUD, "cloud", "ji-Cloud-svc"), (EDGE, "edge", "ji-Edge-svc")]:
        spec, expected = deployments[name]["spec"], labels(role) | {"app.sedna.io": app}
        assert labels_of(deployments[name]) == labels_of(spec["template"]) == expected
        assert spec["selector"] == {"matchLabels": expected}
        assert worker_name(deployments[name]).startswith(f"{role}worker-")
    assert labels_of(service) == service["spec"]["selector"] == labels("cloud")
    assert service["spec"]["ports"] == [
        {"name": "tcp-0", "protocol": "TCP", "port": 5000, "targetPort": 5000}
    ]
    both = {"NAMESPACE": sedna.namespace, "SERVICE_NAME": "ji", "DATA_PATH_PREFIX": "/home/data"}
    assert env_of(deployments[CLOUD]) == both | {
        "WORKER_NAME": worker_name(deployments[CLOUD]),
        "MODEL_URL": "/home/data/models/big.pb",
        "BIG_MODEL_BIND_PORT": "5000",
    }
    assert env_of(deployments[EDGE]) == both | {
        "WORKER_NAME": worker_name(deployments[EDGE]),
        "MODEL_URL": "/home/data/models/small.pb",
        "BIG_MODEL_IP": f"ji-cloud.{sedna.namespace}",
        "BIG_MODEL_PORT": "5000",
        "HEM_NAME": "IBT",
        "HEM_PARAMETERS": '[{"key":"threshold","value":"0.5"}]',
        "LC_SERVER": "http://localhost:9100",
    }
    edge = pod_spec(deployments[EDGE])
    assert (edge["hostNetwork"], edge["dnsPolicy"]) == (True, "ClusterFirstWithHostNet")
    assert deployments[EDGE]["spec"]["strategy"] == {"type": "Recreate"}
    assert "hostNetwork" not in pod_spec(deployments[CLOUD])
    assert (owner["status"]["failed"], "startTime" in owner["status"]) == (0, True)


async def test_a_name_can_be_used_again_at_once(sedna):
    old = await sedna.inference()
    await sedna.delete(JI, "ji")
    new = await sedna.inference()
    uid = (await sedna.get(JI, "ji"))["metadata"]["uid"]
    assert not uids(old.values()) & uids(new.values())
    for child in (*new.values(), await sedna.get(Service, "ji-cloud")):
        assert [each["uid"] for each in child["metadata"]["ownerReferences"]] == [uid]
    await sedna.delete(JI, "ji")
    await sedna.no_children_left()


async def test_deleted_and_altered_children_are_restored(sedna):
    await sedna.inference()
    started = (await sedna.status(JI, "ji"))["startTime"]
    for kind, name in [(Deployment, EDGE), (Deployment, CLOUD), (Service, "ji-cloud")]:
        old = uids([await sedna.get(kind, name)])
        await sedna.delete(kind, name)
        await sedna.until(kind, name, lambda new, old=old: uids([new]) != old)
    await sedna.edit(Deployment, EDGE, strategy={"type": "RollingUpdate"})
    await sedna.until(Deployment, EDGE, lambda d: d["spec"]["strategy"] == {"type": "Recreate"})
    await sedna.kube.patch(Service.api, sedna.key("ji-cloud"), {"metadata": {"labels": None}})
    await sedna.until(Service, "ji-cloud", lambda service: len(labels_of(service)) == 3)
    for name in (EDGE, CLOUD):
        await sedna.until(Deployment, name, lambda d: d["status"].get("availableReplicas"))
    await sedna.status(JI, "ji", "Running", active=2, startTime=started)


async def test_an_edit_updates_only_the_worker_that_it_affects(sedna):
    await sedna.inference()
    mark = sedna.world.audit_mark()
    await sedna.edit(JI, "ji", edgeWorker={"hardExampleMining": mining("0.9")})
    await sedna.until(Deployment, EDGE, lambda d: '"0.9"' in env_of(d)["HEM_PARAMETERS"])
    await sedna.edit(Model, "small", url="/other/small.pb")
    edge = await sedna.until(Deployment, EDGE, lambda d: "/other/" in env_of(d)["MODEL_URL"])
    assert host_mounts(edge) == {"/other/small.pb": "ro"}
    await sedna.status(JI, "ji", "Running", observedGeneration=2)
    writes = sedna.world.writes(mark, sedna.namespace)
    written = [any(f"/deployments/{name}" in write for write in writes) for name in (CLOUD, EDGE)]
    assert written == [False, True]


async def test_a_missing_model_makes_it_pending_and_leaves_running_workers_alone(sedna):
    await sedna.delete(Model, "small")
    await sedna.create(JI, "ji", **inference_spec())
    status = await sedna.status(JI, "ji", "Pending", "ModelNotFound", active=0)
    assert "spec.edgeWorker.model.name names Model 'small'" in status["conditions"][-1]["message"]
    assert (await sedna.event("ModelNotFound", "ji"))["type"] == "Warning"
    assert (await sedna.all(Deployment), await sedna.all(Service)) == ({}, {})
    await sedna.model("small")
    status = await sedna.status(JI, "ji", "Running", active=2)
    assert "reason" not in conditions(status)["Pending"]

    before = generations(await sedna.all(Deployment))
    await sedna.delete(Model, "small")
    await sedna.status(JI, "ji", "Pending", "ModelNotFound", active=2)

    async def warned_again():
        reasons = [each["reason"] for each in (await sedna.all(Event)).values()]
        assert reasons.count("ModelNotFound") >= 2

    await eventually(warned_again)
    await sedna.edit(JI, "ji", cloudWorker={"template": template("worker:v2")})
    await sedna.status(JI, "ji", "Pending", "ModelNotFound", active=2, observedGeneration=2)
    assert generations(await sedna.all(Deployment)) == before


async def test_a_slow_worker_makes_it_pending_and_never_failed(sedna):
    gated = template(pod={"readinessGates": [{"conditionType": "example.com/warm"}]})
    async with sedna.witness(JI) as witness:
        await sedna.create(JI, "ji", **inference_spec(edge={"template": gated}))
        await sedna.status(JI, "ji", "Pending", "WorkersStarting", active=1)
        (pod,) = await eventually(lambda: non_empty(sedna.pods(EDGE)))
        warm = {"status": {"conditions": [{"type": "example.com/warm", "status": "True"}]}}
        await sedna.kube.patch(Pod.api, Key.of(pod), warm, type="strategic", subresource="status")
        await sedna.status(JI, "ji", "Running", active=2)
        assert states(await witness.catch_up()) == [["Pending"], ["Running"]]


async def non_empty(listing):
    found = await listing
    assert found
    return found


async def backs_off(sedna, kind, name):
    """Only the outcome `failed` counts failures, and that is what the alert is about."""
    (part,) = (await sedna.world.describe(kind.api, sedna.key(name))).services
    assert part.progress
    assert part.progress.last_error.startswith("RequestFailed")
    assert part.progress.failures >= 2


async def test_failed_is_not_final(sedna):
    unknown_account = template(pod={"serviceAccountName": "nobody"})
    await sedna.create(JI, "ji", **inference_spec(edge={"template": unknown_account}))
    status = await sedna.status(JI, "ji", "Failed", "workerFailed", failed=1, active=1)
    assert [each["status"] for each in status["conditions"]] == ["False", "False", "True"]
    assert "nobody" in (await sedna.event("workerFailed", "ji"))["message"]
    await sedna.edit(JI, "ji", edgeWorker={"template": template(pod={"serviceAccountName": None})})
    await sedna.status(JI, "ji", "Running", failed=0, active=2)


async def test_failed_stays_the_only_true_condition_while_a_model_is_missing(sedna):
    unknown_account = template(pod={"serviceAccountName": "nobody"})
    await sedna.create(JI, "ji", **inference_spec(edge={"template": unknown_account}))
    await sedna.status(JI, "ji", "Failed", "workerFailed")
    await sedna.delete(Model, "small")
    await sedna.until(JI, "ji", lambda ji: "reason" in conditions(ji["status"])["Pending"])
    status = await sedna.status(JI, "ji", "Failed", "workerFailed")
    assert [each["status"] for each in status["conditions"]] == ["False", "False", "True"]
    assert (await sedna.event("ModelNotFound", "ji"))["type"] == "Warning"


async def test_an_api_error_is_retried_with_backoff_while_a_worker_has_failed_too(sedna):
    unknown_account = template(pod={"serviceAccountName": "nobody"})
    await sedna.create(JI, "ji", **inference_spec(edge={"template": unknown_account}))
    await sedna.status(JI, "ji", "Failed", "workerFailed")
    (service,) = (await sedna.all(Service)).values()
    dry_run = partial(
        sedna.kube.create,
        Service.api,
        {"metadata": sedna.key("a")._asdict(), "spec": {"ports": [{"port": 80}]}},
        dry_run=True,
    )
    async with unreachable_webhook(sedna.kube, sedna.namespace, Service.api, "CREATE", dry_run):
        await sedna.kube.delete(Service.api, Key.of(service))
        await eventually(partial(backs_off, sedna, JI, "ji"))
        await sedna.status(JI, "ji", "Failed", "workerFailed")


async def test_an_autoscaler_owns_the_replicas_until_it_is_removed(sedna):
    await sedna.inference(cloud={"hpa": {"maxReplicas": 5}})
    autoscaler = await sedna.until(Autoscaler, f"hpa-{CLOUD}", bool)
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": CLOUD}
    assert (autoscaler["spec"]["scaleTargetRef"], autoscaler["spec"]["maxReplicas"]) == (target, 5)
    with pytest.raises(ApiError, match="below minReplicas"):
        await sedna.edit(JI, "ji", cloudWorker={"hpa": {"minReplicas": 6}})

    await sedna.edit(Deployment, CLOUD, replicas=3)
    await sedna.edit(JI, "ji", cloudWorker={"hpa": None, "template": template("worker:v2")})
    await sedna.status(JI, "ji", "Running", observedGeneration=2)
    cloud = await sedna.get(Deployment, CLOUD)
    assert (cloud["spec"]["replicas"], pod_spec(cloud)["containers"][0]["image"]) == (
        3,
        "worker:v2",
    )
    assert await sedna.all(Autoscaler) == {}


async def test_an_s3_model_is_downloaded_and_its_keys_stay_in_the_secret(sedna):
    await sedna.edit(Model, "big", url="s3://b/m/x.pb", credentialName="keys")
    async with tapped(sedna.world, ">") as tap:
        await sedna.create(JI, "ji", **inference_spec())
        await sedna.status(JI, "ji", "Pending", "SecretNotFound")
        metadata = {"name": "keys", "annotations": {"s3-endpoint": "s3.example.com"}}
        keys = {"ACCESS_KEY_ID": "hunter2hunter2", "SECRET_ACCESS_KEY": "hunter2hunter2"}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": keys}
        await sedna.apply(text=json.dumps(secret))
        await sedna.status(JI, "ji", "Running")
    (pod,) = await sedna.pods(CLOUD)
    (initializer,) = pod["spec"]["initContainers"]
    assert initializer["args"] == ["s3://b/m/x.pb", "/downloads/b/m/"]
    assert env_of(pod)["MODEL_URL"] == "/downloads/b/m/x.pb"
    assert env_of(initializer) == {
        "INDIRECT_URL_MARK": "@",
        "S3_ENDPOINT_URL": "https://s3.example.com",
        **{key: {"secretKeyRef": {"name": "keys", "key": key}} for key in keys},
    }
    mirrored = [each.data for each in tap.messages if each.subject.endswith(".keys")]
    assert {b"s3-endpoint" in each for each in mirrored} == {False}
    seen = b"".join(message.data for message in tap.messages) + json.dumps(pod).encode()
    assert (b"hunter2" in seen, b"aHVudGVyMm" in seen) == (False, False)


async def test_a_foreign_object_is_left_alone_and_blocks_it_until_deleted(sedna):
    foreign = await sedna.create(Service, "ji-cloud", ports=[{"port": 80}])
    await sedna.create(JI, "ji", **inference_spec())
    await sedna.status(JI, "ji", "Pending", "ErrResourceExists")
    assert '"ji-cloud"' in (await sedna.event("ErrResourceExists", "ji"))["message"]
    assert (await sedna.get(Service, "ji-cloud"), await sedna.all(Deployment)) == (foreign, {})
    await sedna.delete(Service, "ji-cloud")
    await sedna.status(JI, "ji", "Running")


async def test_an_invalid_template_is_reported_and_changes_no_worker(sedna):
    before = generations(await sedna.inference())
    for generation, (given, expected_text) in enumerate(
        [
            ({"spec": {"containers": []}}, "spec.edgeWorker.template.spec.containers"),
            (template(name="No_Good"), "No_Good"),
            (template(comand=["run"]), "comand"),
        ],
        start=2,
    ):
        valid = {"template": template("worker:v2")}
        await sedna.edit(JI, "ji", edgeWorker={"template": given}, cloudWorker=valid)
        status = await sedna.status(
            JI, "ji", "Pending", "InvalidSpec", active=2, observedGeneration=generation
        )
        assert expected_text in status["conditions"][-1]["message"]
    await sedna.edit(JI, "ji", **inference_spec())
    await sedna.status(JI, "ji", "Running")
    assert generations(await sedna.all(Deployment)) == before


async def test_a_webhook_that_is_down_keeps_either_kind_pending_and_is_named(sedna):
    service = {"metadata": sedna.key("a")._asdict(), "spec": {"ports": [{"port": 80}]}}
    dry_run = partial(sedna.kube.create, Service.api, service, dry_run=True)
    async with unreachable_webhook(sedna.kube, sedna.namespace, Service.api, "CREATE", dry_run):
        for kind, spec in [(JI, inference_spec()), (FL, learning_spec(count=1))]:
            await sedna.create(kind, "a", **spec)
            status = await sedna.status(kind, "a", "Pending", "RequestFailed", active=0)
            assert WEBHOOK_NAME in status["conditions"][-1]["message"]
            await eventually(partial(backs_off, sedna, kind, "a"))
    for kind in (JI, FL):
        await sedna.status(kind, "a", "Running", active=2)


async def test_a_deployment_that_sedna_made_loses_its_literal_keys_and_root_mount(sedna):
    await sedna.delete(Model, "small")
    owner = await sedna.create(JI, "ji", **inference_spec())
    await sedna.status(JI, "ji", "Pending", "ModelNotFound")
    uid = owner["metadata"]["uid"]
    values = {"name": "ji", "uid": uid, "worker-type": "edge"}
    labels = {f"jointinferenceservice.sedna.io/{key}": value for key, value in values.items()}
    labels["app.sedna.io"] = "ji-Edge-svc"
    key = {"name": "ACCESS_KEY_ID", "value": "hunter2"}
    theirs = template(
        volumeMounts=[{"name": "root", "mountPath": "/home/data/"}],
        pod={
            "volumes": [{"name": "root", "hostPath": {"path": "/"}}],
            "initContainers": [{"name": "storage-initializer", "image": "old:v1", "env": [key]}],
        },
    )
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
    metadata = {"labels": labels, "ownerReferences": [reference | {"name": "ji", "uid": uid}]}
    spec = {
        "selector": {"matchLabels": labels},
        "template": theirs | {"metadata": {"labels": labels}},
    }
    manifest = {"metadata": sedna.key(EDGE)._asdict() | metadata, "spec": spec | {"replicas": 2}}
    old = await sedna.kube.create(Deployment.api, manifest)

    await sedna.secret("keys", "value")
    await sedna.model("small", "s3://b/small.pb", credentialName="keys")
    await sedna.status(JI, "ji", "Running", active=2)
    new = await sedna.get(Deployment, EDGE)
    assert (uids([new]), new["spec"]["replicas"]) == (uids([old]), 2)
    assert [each["name"] for each in pod_spec(new)["volumes"]] == ["sedna-storage-initializer"]
    assert "hunter2" not in json.dumps(new)
