"""What the CRD refuses, and what the services report when it is upstream's that is installed."""

import contextlib

import pytest
import yaml

from kubebus.kube.errors import ApiError
from kubebus.testing import eventually
from kubebus_schemas.collaset import CollaSet, ResourceContext
from kubebus_schemas.crd import custom_resource_definition
from kubebus_schemas.kinds import ControllerRevision, Pod
from tests.support.sets import (
    conditions,
    id_of,
    manifest,
    name_of,
    partition,
    template,
    uids,
    upstream,
)
from tests.support.world import BRIDGE, SCALE, SERVICES, UPDATE


def requirement(**test):
    return {"selector": {"matchExpressions": [{"key": "app", **test}]}}


REFUSED = {
    "spec.replicas": {"replicas": -1},
    "matchLabels does not match": {"selector": {"matchLabels": {"app": "other"}}},
    "matchExpressions does not match": requirement(operator="NotIn", values=["web"]),
    "need values": requirement(operator="In"),
    "selector is empty": {"selector": {}},
    "spec.template.metadata": {"template": {"spec": {}}},
    "podUpgradePolicy": {"updateStrategy": {"podUpgradePolicy": "Sideways"}},
    "partition": {"updateStrategy": partition(-1)},
    "operationDelaySeconds": {"scaleStrategy": {"operationDelaySeconds": -1}},
    "both podToDelete and podToExclude": {
        "scaleStrategy": {"podToDelete": ["a"], "podToExclude": ["b", "a"]}
    },
    "both podToExclude and podToInclude": {
        "scaleStrategy": {"podToInclude": ["a"], "podToExclude": ["a"]}
    },
    "PersistentSequence names cannot": {
        "namingStrategy": {"podNamingSuffixPolicy": "PersistentSequence"},
        "scaleStrategy": {"podToInclude": ["a"]},
    },
}
CORE_EXAMPLES = {
    "apps_v1alpha1_collaset": {"collaset-sample": 3},
    "docs-basic": {"collaset-sample": 2},
    "docs-shared-context": {"collaset-sample-a": 2, "collaset-sample-b": 2},
    "demo-client": {"client": 1},
    "demo-server": {"server": 3},
    "demo-server-updated": {"server": 3},
}


@pytest.mark.parametrize("complaint", REFUSED)
async def test_the_crd_refuses(world, complaint):
    with pytest.raises(ApiError, match=complaint):
        await world.kube.create(
            CollaSet.api, manifest("default", **REFUSED[complaint]), dry_run=True
        )


@pytest.mark.parametrize(
    "test",
    [
        {"operator": "In", "values": ["db", "web"]},
        {"operator": "NotIn", "values": ["db"]},
        {"operator": "Exists"},
        {"key": "canary", "operator": "DoesNotExist"},
        {"key": "canary", "operator": "NotIn", "values": ["yes"]},
    ],
)
async def test_the_crd_accepts_matching_expressions_and_fills_in_defaults(world, test):
    given = manifest("default", **requirement(**test), template=template(pod={"novel": {"a": 1}}))
    del given["spec"]["replicas"]
    spec = (await world.kube.create(CollaSet.api, given, dry_run=True))["spec"]
    assert (spec["replicas"], spec["historyLimit"]) == (0, 20)
    assert spec["updateStrategy"]["podUpgradePolicy"] == "InPlaceIfPossible"
    assert spec["updateStrategy"]["rollingUpdate"] == {"byPartition": {"partition": 0}}
    assert spec["template"]["spec"]["novel"] == {"a": 1}


@pytest.mark.parametrize(("before", "after"), [(None, "x"), ("x", "y"), ("x", None)])
async def test_the_context_cannot_change(space, before, after):
    await space.create(replicas=0, scaleStrategy={"context": before})
    with pytest.raises(ApiError, match="context cannot change"):
        await space.edit(scaleStrategy={"context": after} if after else None)


@pytest.mark.parametrize(
    ("field", "spec"),
    [
        ("volumeClaimTemplates", {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}),
        ("podToExclude", {"scaleStrategy": {"podToExclude": ["a"]}}),
        ("podToInclude", {"scaleStrategy": {"podToInclude": ["a"]}}),
        ("PersistentSequence", {"namingStrategy": {"podNamingSuffixPolicy": "PersistentSequence"}}),
        ("Replace", {"updateStrategy": {"podUpgradePolicy": "Replace"}}),
    ],
)
async def test_an_unsupported_field_is_reported_and_changes_no_pod(space, field, spec):
    before = await space.running(replicas=1)
    await space.edit(template=template("app:v2"), **spec)
    status = await space.status(Update="UnsupportedField")
    assert field in conditions(status)["Update"]["message"]
    assert (uids(await space.pods()), await space.images()) == (uids(before), ["app:v1"])


async def test_an_unsupported_pod_label_gets_an_event(space):
    (pod,) = await space.running(replicas=1)
    await space.patch_pod(pod, labels={"collaset.kusionstack.io/to-replace": "true"})
    (event,) = await space.event("UnsupportedLabel")
    assert name_of(pod) in event["message"]


async def replace_crds(world, definitions, prunes_selector):
    text = yaml.safe_dump_all(definitions)
    replaced = await world.kubectl("replace", "-f", "-", stdin=text)
    assert replaced.returncode == 0, replaced.stderr

    async def in_force():
        stored = await world.kube.create(CollaSet.api, manifest("default"), dry_run=True)
        assert ("historyLimit" not in stored["spec"]) == prunes_selector

    await eventually(in_force)


@contextlib.asynccontextmanager
async def upstream_crds(world):
    names = (
        f"kuperator/crds/apps.kusionstack.io_{k}.yaml" for k in ("collasets", "resourcecontexts")
    )
    await replace_crds(world, [yaml.safe_load(upstream(name).read_text()) for name in names], True)
    try:
        yield
    finally:
        await replace_crds(
            world, map(custom_resource_definition, (CollaSet, ResourceContext)), False
        )


@pytest.mark.parametrize("crds", ["ours", "upstream's"])
async def test_upstreams_examples_run_unchanged(space, world, crds):
    async with upstream_crds(world) if crds == "upstream's" else contextlib.nullcontext():
        for example, sets in CORE_EXAMPLES.items():
            path = upstream(f"kuperator/examples/{example}.yaml")
            applied = await world.kubectl("-n", space.namespace, "apply", "-f", path)
            assert applied.returncode == 0, applied.stderr
            for name, replicas in sets.items():
                await space.settled(name, replicas)
    servers = await space.pods("server")
    assert {pod["spec"]["containers"][0]["image"] for pod in servers} == {"wu8685/echo:1.2"}
    assert sorted(await space.entries("foo")) == [0, 1, 2, 3]


async def test_under_upstreams_crds_each_writer_keeps_its_fields_and_then_rests(space, world):
    async with upstream_crds(world):
        await space.running()
        foreign = {"type": "Audited", "status": "True", "reason": "ByOthers"}
        stored = (await space.status())["conditions"]
        patch = {"status": {"conditions": [*stored, foreign]}}
        await space.kube.patch(CollaSet.api, space.key(), patch, subresource="status")
        await space.edit(replicas=4, template=template("app:v2"))
        status = await space.settled(replicas=4, Audited="ByOthers")
        await space.status(currentRevision=status["updatedRevision"])
        assert "selector" not in status

        # The pruned field differs for ever from what is reported, yet must cause no write.
        await world.stop(*SERVICES)
        mark = world.audit_mark()
        await world.start(*SERVICES)
        await space.running("barrier", replicas=0)
        assert [write for write in world.writes(mark, space.namespace) if "/web" in write] == []


async def test_under_upstreams_crds_a_bad_set_is_reported_and_blocks_no_other(space, world):
    async with upstream_crds(world):
        await space.create("negative", replicas=-1)
        await space.create("sideways", updateStrategy={"podUpgradePolicy": "Sideways"})
        await space.create("mismatch", selector={"matchLabels": {"app": "other"}})
        await space.running("good")
        for name, reason, field in [
            ("negative", "InvalidObject", "spec.replicas"),
            ("sideways", "InvalidObject", "spec.updateStrategy.podUpgradePolicy"),
            ("mismatch", "InvalidSpec", "spec.selector"),
        ]:
            status = await space.status(name, Scale=reason, Update=reason)
            assert field in conditions(status)["Scale"]["message"]
            assert await space.pods(name) == []
        events = await space.event("InvalidObject")
        assert {event["involvedObject"]["name"] for event in events} == {"negative", "sideways"}

        await space.edit("negative", replicas=1)
        await space.settled("negative", 1)


async def test_taking_over_upstreams_objects_restarts_no_pod(space, world):
    await world.stop(SCALE, UPDATE, BRIDGE)
    limits = {"limits": {"cpu": 0.5, "memory": "1024Mi"}}
    owner = await space.create(template=template(resources=limits, pod={"volumes": []}))
    reference = {k: owner[k] for k in ("apiVersion", "kind")} | {"name": "web", "controller": True}
    owned = {
        "namespace": space.namespace,
        "ownerReferences": [reference | {"uid": owner["metadata"]["uid"]}],
    }
    as_go_wrote_it = template(resources={"limits": {"cpu": "500m", "memory": "1Gi"}})
    as_go_wrote_it["metadata"]["creationTimestamp"] = None
    data = {"spec": {"template": {"$patch": "replace"} | as_go_wrote_it}}
    revision = {"metadata": owned | {"name": "web-6d7b7c58f"}, "data": data, "revision": 1}
    await space.kube.create(ControllerRevision.api, revision)
    kept = {"Owner": "web", "Revision": "web-6d7b7c58f", "PodDecorationRevisions": "[]"}
    contexts = [{"id": id, "data": kept} for id in range(3)]
    await space.kube.create(
        ResourceContext.api, {"metadata": space.key()._asdict(), "spec": {"contexts": contexts}}
    )
    before = []
    for id in range(3):
        labels = {
            "app": "web",
            "kusionstack.io/control": "true",
            "collaset.kusionstack.io/instance-id": str(id),
            "controller-revision-hash": "web-6d7b7c58f",
        }
        metadata = owned | {"generateName": "web-", "labels": labels}
        gates = {"readinessGates": [{"conditionType": "pod.kusionstack.io/service-ready"}]}
        pod = {"metadata": metadata, "spec": as_go_wrote_it["spec"] | gates}
        before.append(await space.kube.create(Pod.api, pod))

    await world.start(SCALE, UPDATE, BRIDGE)
    await space.settled(updatedRevision="web-6d7b7c58f")
    after = await space.pods()
    assert uids(after) == uids(before)
    assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in after] == [0, 0, 0]
    assert await space.revisions() == {"web-6d7b7c58f": 1}
    assert await space.entries() == {id_of(pod): kept | {"PodName": name_of(pod)} for pod in after}
