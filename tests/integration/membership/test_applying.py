"""How the agent applies a Work to a real member."""

import base64
import json
import secrets

import pytest

from kubebus.testing import eventually
from kubebus_schemas.apis.fleet.work import NOT_TRACKABLE
from kubebus_schemas.core.objects import Api, Key
from kubebus_schemas.kinds import (
    ConfigMap,
    CustomResourceDefinition,
    Deployment,
    Namespace,
    PersistentVolumeClaim,
    Secret,
    Service,
    StatefulSet,
)
from tests.integration.membership.works import (
    FLEET,
    JOBS,
    KARMADA,
    condition,
    definition,
    holders,
    manifest,
    owners,
    reasons,
    uid,
    workload,
)
from tests.support.sets import template
from tests.support.witness import tapped

DAEMON_SETS = Api("apps", "v1", "DaemonSet", "daemonsets")
CLUSTER_ROLES = Api(
    "rbac.authorization.k8s.io", "v1", "ClusterRole", "clusterroles", namespaced=False
)
BUDGETS = Api("policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets")


async def test_a_work_is_applied_in_waves_repaired_and_removed(works):
    gadgets = Api(f"{works.namespace}.example.com", "v1", "Gadget", "gadgets")
    rest = [manifest(gadgets, "g", works.namespace), definition(gadgets), works.namespace_manifest]
    kube, key = works.member.kube, Key(works.namespace, "a")
    await works.put("w", works.config("a", kept="1", dropped="2"), works.config("b"), *rest)

    async def first_report():
        work = await works.hub.get(FLEET, works.key("w"))
        assert "status" in work
        return work

    assert reasons(await eventually(first_report)) == ["Applied"] * 5
    work = await works.reported("w", "Available")
    assert condition(work, "Available")["reason"] == NOT_TRACKABLE
    assert holders(await works.on_member(gadgets, "g")) == [works.key("w").name]

    await kube.patch(ConfigMap.api, key, {"data": {"kept": "drifted", "foreign": "3"}})
    await kube.delete(gadgets, Key(works.namespace, "g"))
    await works.has_data("a", {"kept": "1", "dropped": "2", "foreign": "3"})
    await works.place("w", works.config("a", kept="4"), *rest)
    assert await works.data("a") == {"kept": "4", "foreign": "3"}
    assert await works.on_member(ConfigMap.api, "b") is None
    assert await works.on_member(gadgets, "g")

    await works.delete("w")
    assert await works.member.get(Namespace.api, works.namespace) is None
    assert await works.member.get(CustomResourceDefinition.api, gadgets.resource) is None
    assert await works.applied_works() == []


async def test_availability_follows_the_members_own_controllers(works):
    budget = {"minAvailable": 0, "selector": {"matchLabels": {"app": "d"}}}
    steady = [
        works.namespace_manifest,
        works.service(),
        workload(StatefulSet.api, "s", works.namespace),
        workload(DAEMON_SETS, "n", works.namespace),
        manifest(BUDGETS, "b", works.namespace, spec=budget),
    ]
    await works.put("w", *steady, workload(Deployment.api, "d", works.namespace))
    work = await works.reported("w", "Available")
    assert reasons(work, "Available") == ["Available"] * 6

    await works.put("w", *steady, workload(Deployment.api, "d", works.namespace, "app:broken"))
    work = await works.reported("w", "Available", "False")
    assert reasons(work, "Available") == ["Available"] * 5 + ["ManifestNotAvailableYet"]
    assert f"Deployment {works.namespace}/d" in condition(work, "Available")["message"]


async def test_what_the_member_fills_in_is_not_taken_for_drift(works):
    pod = template(name="once", pod={"restartPolicy": "Never"})
    rule = {
        "clusterRoleSelectors": [
            {"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}
        ]
    }
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    content = [
        # A placement leaves this much of the selector that the hub generated.
        manifest(
            JOBS, "once", works.namespace, spec={"selector": {"matchLabels": {}}, "template": pod}
        ),
        manifest(CLUSTER_ROLES, works.namespace, aggregationRule=rule, rules=[]),
        manifest(PersistentVolumeClaim.api, "data", works.namespace, spec=claim),
        works.service(type="NodePort"),
    ]
    await works.make_namespace()
    await works.place("w", *content)

    async def filled_in():
        assert (await works.on_member(JOBS, "once"))["status"].get("active")
        assert (await works.member.get(CLUSTER_ROLES, works.namespace))["rules"]
        assert (await works.on_member(PersistentVolumeClaim.api, "data"))["spec"].get("volumeName")

    await eventually(filled_in)
    mark = works.member.audit_mark()
    await works.place("w", *content, works.config("new"))
    written = [each for each in works.member.writes(mark) if works.namespace in each]
    assert [each for each in written if "/appliedworks/" not in each and "/new?" not in each] == []


async def test_a_namespace_stays_while_another_work_has_something_in_it(works):
    await works.place("first", works.namespace_manifest, works.config("a"))
    await works.place("second", works.config("b", kept="yes"))
    await works.delete("first")
    namespace = await works.member.get(Namespace.api, works.namespace)
    assert (namespace["status"]["phase"], holders(namespace)) == ("Active", [])
    assert await works.on_member(ConfigMap.api, "a") is None
    assert await works.data("b") == {"kept": "yes"}


async def test_a_bad_manifest_blocks_pruning_but_no_other_manifest(works):
    await works.place("w", works.namespace_manifest, works.config("old"))
    bad = [
        (works.config("good", again="x"), "Duplicated"),
        (works.config("Not_A_Name"), "ManifestApplyFailed"),
        (works.config("typo") | {"dta": {}}, "ManifestApplyFailed"),
        (works.config("a/b"), "DecodingErred"),
        ({"kind": "ConfigMap", "metadata": []}, "DecodingErred"),
        (manifest(ConfigMap.api, "homeless"), "DecodingErred"),
        (manifest(Api("nowhere.example.com", "v1", "Thing", "things"), "t"), "DecodingErred"),
        (manifest(Namespace.api, "kubebus-system"), "FailedToTakeOver"),
    ]
    good = [works.namespace_manifest, works.config("good", a="1")]
    work = await works.place("w", *good, *(each for each, _ in bad), status="False")
    assert reasons(work) == ["Applied", "Applied", *(reason for _, reason in bad)]
    assert not condition(work, "Available")
    assert await works.data("good") == {"a": "1"}
    assert await works.on_member(ConfigMap.api, "old")

    await works.place("w", *good)
    assert await works.on_member(ConfigMap.api, "old") is None


async def test_content_past_the_message_limit_arrives_and_is_nowhere_in_the_clear(works, world):
    value, filler = secrets.token_hex(12), secrets.token_hex(300_000)
    encoded = base64.b64encode(value.encode()).decode()
    content = [
        works.namespace_manifest,
        manifest(Secret.api, "s", works.namespace, data={"password": encoded}),
        works.config("a", filler=filler),
        works.config("b", filler=filler),
        # The API server quotes the value when it refuses either of these.
        manifest(Secret.api, "bad", works.namespace, metadata={"labels": {"a": f"{value}!"}}),
        works.service(selector={"app": f"{value}!"}),
    ]
    async with tapped(world, ">") as tap:
        work = await works.place("w", *content, status="False")
    assert reasons(work) == ["Applied"] * 4 + ["ManifestApplyFailed"] * 2
    assert (await works.on_member(Secret.api, "s"))["data"] == {"password": encoded}
    assert await works.data("b") == {"filler": filler}
    told = [condition(each, "Applied")["message"] for each in work["status"]["manifestConditions"]]
    assert ("metadata.labels" in told[4], "spec.selector" in told[5]) == (True, True)
    assert sum(each.subject.startswith("kubebus.order.hub.m1.") for each in tap.messages) >= 2
    said = b"".join(each.data for each in tap.messages) + json.dumps(work["status"]).encode()
    for text in (value, encoded, filler[:32]):
        shifted = (base64.b64encode(text[skip:].encode())[:20] for skip in range(3))
        assert not [form for form in (text.encode(), *shifted) if form in said]


async def test_an_object_that_moves_between_parts_is_never_deleted(works):
    await works.make_namespace()
    a, b, c = (works.config(name, is_=name) for name in "abc")

    async def uids():
        return [uid(await works.on_member(ConfigMap.api, name)) for name in "abc"]

    await works.put("0", a, b, part=(0, 2))
    await works.place("1", c, part=(0, 2))
    before = await uids()

    await works.put("0", a, part=(1, 3))
    await works.put("1", c, part=(1, 3))
    await works.place("bystander", works.config("d"))  # by now the agent has had those two
    assert await uids() == before
    await works.place("2", b, part=(1, 3))
    assert holders(await works.on_member(ConfigMap.api, "b")) == [works.key("2").name]

    # The agent restarts, and is told of the surplus parts' end as soon as of the rest.
    await works.member.stop_agent()
    await works.put("0", a, b, c, part=(2, 1))
    await works.delete("1", wait=False)
    await works.delete("2", wait=False)
    await works.member.start_agent()
    await works.gone("1")
    await works.gone("2")
    assert await uids() == before
    assert holders(await works.on_member(ConfigMap.api, "c")) == [works.key("0").name]


async def test_the_apply_strategy_decides_about_objects_that_exist(works):
    await works.make_namespace()
    kube, wanted = works.member.kube, works.config("a", by="hub")
    owner = await kube.create(ConfigMap.api, works.config("owner"))
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid(owner)}
    theirs = works.config("a", by="member")
    theirs["metadata"]["ownerReferences"] = [reference]
    await kube.create(ConfigMap.api, theirs)
    sharing = {"allowCoOwnership": True, "type": "ServerSideApply"}
    for strategy, reason in [
        ({"whenToTakeOver": "Never"}, "NotTakenOver"),
        ({}, "FailedToTakeOver"),
        (sharing, "ManifestApplyFailed"),
    ]:
        work = await works.place("w", wanted, applyStrategy=strategy, status="False")
        assert (reasons(work), await works.data("a")) == ([reason], {"by": "member"})
    forcing = sharing | {"serverSideApplyConfig": {"force": True}}
    await works.place("w", wanted, applyStrategy=forcing)
    rival = await works.place("x", works.config("a"), applyStrategy=forcing, status="False")
    assert (reasons(rival), await works.data("a")) == (["FailedToTakeOver"], {"by": "hub"})
    await works.delete("x")

    await works.delete("w")
    kept = await works.on_member(ConfigMap.api, "a")
    assert (owners(kept), holders(kept), kept["data"]) == (["owner"], [], {"by": "hub"})


async def test_fleet_writes_a_shared_service_and_karmada_takes_it_over(works):
    await works.place("k", works.service(81), api=KARMADA)
    made = await works.on_member(Service.api, "web")
    assert made["metadata"]["labels"] == {"karmada.io/managed": "true"}

    async def serves(port):
        service = await works.on_member(Service.api, "web")
        assert [each["port"] for each in service["spec"]["ports"]] == [port]
        assert (uid(service), service["spec"]["clusterIP"]) == (
            uid(made),
            made["spec"]["clusterIP"],
        )

    await works.place("f", works.namespace_manifest, works.service(82))
    await works.place("k", works.service(83), api=KARMADA)
    await serves(82)
    await works.delete("f")
    await eventually(lambda: serves(83))
    await works.delete("k", KARMADA)
    assert await works.on_member(Service.api, "web") is None
    namespace = await works.member.get(Namespace.api, works.namespace)
    assert (namespace["status"]["phase"], holders(namespace)) == ("Active", [])


@pytest.mark.smoke
async def test_karmada_overwrites_suspends_and_preserves(works):
    await works.make_namespace()
    theirs = works.service(8080, selector={"own": "yes"})
    theirs["metadata"]["labels"] = {"team": "a"}
    made = await works.member.kube.create(Service.api, theirs)
    await works.put("record", works.config("never"), api=KARMADA, suspendDispatching=True)
    work = await works.place("k", works.service(), api=KARMADA, preserveResourcesOnDeletion=True)
    assert condition(work, "Applied")["reason"] == "AppliedSuccessful"
    await works.delete("k", KARMADA)

    service = await works.on_member(Service.api, "web")
    assert [each["port"] for each in service["spec"]["ports"]] == [80]
    assert service["spec"]["selector"] == {"app": "web"}
    assert service["spec"]["clusterIP"] == made["spec"]["clusterIP"]
    assert (holders(service), service["metadata"]["labels"]) == ([], {"team": "a"})
    record = await works.hub.get(KARMADA, works.key("record", KARMADA))
    assert ("status" in record, "finalizers" in record["metadata"]) == (False, False)
    assert await works.on_member(ConfigMap.api, "never") is None
