"""Overrides and envelopes: what each member gets, and what a mistake in one leaves alone."""

import secrets

import yaml

from kubebus import Api, Key
from kubebus.testing import eventually
from kubebus_schemas.apis.fleet.envelopes import ClusterResourceEnvelope, ResourceEnvelope
from kubebus_schemas.apis.fleet.overrides import (
    ClusterResourceOverride,
    ClusterResourceOverrideSnapshot,
    ResourceOverride,
)
from kubebus_schemas.apis.fleet.snapshots import ClusterResourceSnapshot
from kubebus_schemas.apis.fleet.work import GROUP, Work
from kubebus_schemas.kinds import ConfigMap, Event, Namespace
from kubebus_services.placement.snapshots import Options
from tests.integration.placement.builders import named, override, pick_fixed, rule
from tests.integration.placement.checker import KF, annotations_of
from tests.integration.placement.hub import ALL, CLUSTER_ROLES, entries, selected
from tests.integration.placement.runs import BUDGETS, evict
from tests.support.sets import conditions, labels_of, name_of
from tests.support.witness import readable_in, tapped

SETTINGS = named("ConfigMap", "settings")
QUOTAS = Api("", "v1", "ResourceQuota", "resourcequotas")
HELD = "RolloutNotStartedYet"


def setting(value, **fields):
    return rule(("replace", "/data/value", value), **fields)


def annotating(value, **fields):
    return rule(("replace", "/metadata/annotations/value", value), **fields)


async def test_both_kinds_change_what_each_member_gets_and_take_no_index(
    app, world, members, caplog
):
    password = secrets.token_hex(12)
    for member in members:
        await member.edit(labels={"region": f"near-{member.name}"})
    async with tapped(world, ">") as tap:
        await app.running()
        namespace = named("Namespace", app.name)
        marking = rule(("add", "/metadata/annotations", {"owner": password}))
        await app.put(
            ClusterResourceOverride.api, app.name, override(namespace, marking, cluster_scoped=True)
        )
        status = await app.settled(0, Overridden="OverriddenSucceeded")
        for copies in (await app.copies(), await app.copies(Namespace.api, app.name)):
            assert [annotations_of(each)["owner"] for each in copies.values()] == [password] * 3
        assert entries(status)["m1"]["applicableClusterResourceOverrides"] == [f"{app.name}-0"]

        variables = "${MEMBER-CLUSTER-NAME} in ${MEMBER-CLUSTER-LABEL-KEY-region}"
        winning = rule(("replace", "/metadata/annotations/owner", "tenant"))
        rules = setting(variables), winning, rule(clusters=["m3"]), setting("back", clusters=["m3"])
        await app.put(ResourceOverride.api, "own", override(SETTINGS, *rules))
        waited = await world.kubebus("wait", f"crp/{app.name}", "--for=rollout", "--timeout=60s")
        assert waited.returncode == 0, waited.stderr
        assert await app.values() == {"m1": "m1 in near-m1", "m2": "m2 in near-m2"}
        assert {annotations_of(each)["owner"] for each in (await app.copies()).values()} == {
            "tenant"
        }
        pinned = entries(await app.settled(0))["m3"]["applicableResourceOverrides"]
        assert pinned == [{"namespace": app.name, "name": "own-0"}]

        await members["m2"].edit(labels={"region": "far"})
        await app.has_values(m1="m1 in near-m1", m2="m2 in far")
        await app.remove(ResourceOverride.api, "own")
        await app.has_values(**dict.fromkeys(ALL, "first"))
    assert len(await app.children(ClusterResourceSnapshot)) == 1
    assert readable_in(tap, password, app.name) == [app.name]
    assert password not in caplog.text + str(await app.kube.list(Event.api))


async def test_an_override_that_fails_holds_the_rollout_and_changes_no_copy(role):
    password = secrets.token_hex(12)
    await role.override(annotating("good"))
    await role.running()
    before = await role.copies(), await role.children(Work)
    held = {"m1": "OverriddenFailed", "m2": HELD, "m3": HELD}
    for complaint, broken in {
        "the member has no label tier": annotating(password + "${MEMBER-CLUSTER-LABEL-KEY-tier}"),
        "without a label's key": annotating("${MEMBER-CLUSTER-LABEL-KEY-" + password),
        "it has no /spec/size to replace": rule(("replace", "/spec/size", password)),
        "remove takes none": rule(("remove", "/rules", password)),
    }.items():
        await role.override(broken)

        async def reported(complaint=complaint):
            status = await role.status_now(0, held)
            message = conditions(entries(status)["m1"])["Overridden"]["message"]
            assert f"ClusterResourceOverride {role.name}" in message
            assert (complaint in message, password in str(status)) == (True, False)

        await eventually(reported)
    assert (await role.copies(), await role.children(Work)) == before

    await role.override(annotating("fixed"))
    await role.has_values(**dict.fromkeys(ALL, "fixed"))
    rival = role.sibling("rival")
    selector = {"clusterResourceSelectors": (await role.get())["spec"]["resourceSelectors"]}
    await rival.override(annotating("other", clusters=["m3"]), **selector)
    status = await role.status(0, Overridden="OverriddenFailed")
    assert "both name" in conditions(entries(status)["m3"])["Overridden"]["message"]
    assert await role.values() == dict.fromkeys(ALL, "fixed")
    await role.put(BUDGETS, role.name, {"spec": {"minAvailable": 3}})
    assert (await evict(role, "m3"))[0] == "Valid Executed"


async def test_ten_snapshots_are_kept_and_a_name_that_recurs_is_rolled_out(role):
    async def snapshots():
        label = f"{KF}parent-resource-override={role.name}"
        found = await role.kube.list(ClusterResourceOverrideSnapshot.api, "", label)
        return {
            int(labels_of(s)[KF + "override-index"]): labels_of(s)[KF + "is-latest-snapshot"]
            for s in found
        }

    async def has(expected):
        assert await snapshots() == expected

    elsewhere = role.sibling("elsewhere")
    selector = {"clusterResourceSelectors": [named("ClusterRole", role.name, CLUSTER_ROLES.group)]}
    await elsewhere.override(rule(), placement={"name": "another"}, **selector)
    await role.override(annotating("one"))
    await role.running(on=["m1"], policy=pick_fixed("m1"))
    await role.remove(ClusterResourceOverride.api, role.name)
    await eventually(lambda: has({}))

    async def is_gone():
        assert await role.kube.get(ClusterResourceOverride.api, role.key) is None

    await eventually(is_gone)
    for index in range(11):
        await role.override(annotating(f"again {index}"))
        older = dict.fromkeys(range(max(0, index - 9), index), "false")
        await eventually(lambda latest=older | {index: "true"}: has(latest))
    await role.has_values(m1="again 10")


async def test_a_changed_override_waits_for_the_content_that_changed_with_it(role, service):
    await service.start(Options(snapshot_delay_seconds=3600))
    await role.override(annotating("overridden"))
    await role.running(on=["m1"], policy=pick_fixed("m1"))
    await role.remove(CLUSTER_ROLES, role.name)
    await role.remove(ClusterResourceOverride.api, role.name)
    status = await role.status(0, {"m1": HELD})
    assert "the next snapshot" in entries(status)["m1"]["conditions"][-1]["message"]
    assert await role.values() == {"m1": "overridden"}


async def test_content_that_keeps_changing_does_not_hold_up_earlier_overrides(
    role, service, members
):
    await service.start(Options(snapshot_delay_seconds=3600))
    await role.running()
    await members["m1"].stop_agent()
    await role.override(annotating("overridden"))
    await role.status(0, {"m1": "ApplyInProgress", "m2": HELD, "m3": HELD})
    await role.configure("debounced")
    await members["m1"].start_agent()
    await role.has_values(**dict.fromkeys(ALL, "overridden"))


async def test_a_members_refusal_quotes_no_value_of_an_override(role):
    await role.override(rule(("add", "/rules", [{"verbs": [731942]}])))
    await role.create()
    await role.place(policy=pick_fixed("m1"))
    status = await role.status(0, Applied="ApplyFailed")
    message = entries(status)["m1"]["conditions"][-1]["message"]
    assert ("verbs" in message, "***" in message, "731942" in str(status)) == (True, True, False)


WRONG_OVERRIDES = {
    "may not change": override(SETTINGS, rule(("replace", "/metadata/name", "x"))),
    "may not change /kind": override(SETTINGS, rule(("remove", "/status/phase"))),
    "no blank segment": override(SETTINGS, rule(("remove", "/data/ /a"))),
    "must start with /": override(SETTINGS, rule(("remove", "data"))),
    "Delete takes none": override(SETTINGS, setting("x") | {"overrideType": "Delete"}),
    "needs a labelSelector": override(
        SETTINGS, rule() | {"clusterSelector": {"clusterSelectorTerms": [{}]}}
    ),
    "selects by name": override(SETTINGS | {"labelSelector": {}}, rule()),
    "an object twice": override(SETTINGS, rule(), resourceSelectors=[SETTINGS] * 2),
}


async def test_the_crd_refuses_an_invalid_override(world):
    api = ResourceOverride.api
    header = {"apiVersion": api.api_version, "kind": api.kind, "metadata": {"name": "a"}}
    documents = yaml.safe_dump_all(header | each for each in WRONG_OVERRIDES.values())
    refused = await world.kubectl("create", "--dry-run=server", "-f", "-", stdin=documents)
    assert refused.stdout == ""
    for complaint, line in zip(WRONG_OVERRIDES, refused.stderr.splitlines(), strict=True):
        assert complaint in line


async def test_only_members_get_what_an_envelope_holds(app):
    def inside(kind, name, api_version="v1", **fields):
        metadata = {"namespace": app.name, "name": name}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata} | fields

    quota = inside("ResourceQuota", "limit", spec={"hard": {"pods": "3"}})
    role = inside("ClusterRole", app.name, CLUSTER_ROLES.api_version) | {
        "metadata": {"name": app.name}
    }
    await app.create()
    await app.put(ResourceEnvelope.api, "limits", {"data": {"quota": quota}})
    await app.put(ClusterResourceEnvelope.api, app.name, {"data": {"role": role}})
    more = rule(("replace", "/spec/hard/pods", "9"), clusters=["m2"])
    await app.put(ResourceOverride.api, "more", override(named("ResourceQuota", "limit"), more))
    envelope = named("ClusterResourceEnvelope", app.name, GROUP) | {"version": "v1beta1"}
    selectors = [named("Namespace", app.name), envelope]
    await app.place(resourceSelectors=selectors, policy=pick_fixed("m1", "m2"))
    status = await app.settled(0, ["m1", "m2"])
    assert selected(status)[2:] == [
        f"ClusterResourceEnvelope/{app.name}",
        "ResourceEnvelope/limits",
    ]
    quotas = await app.copies(QUOTAS, "limit")
    assert {at: each["spec"]["hard"]["pods"] for at, each in quotas.items()} == {
        "m1": "3",
        "m2": "9",
    }
    assert sorted(await app.copies(CLUSTER_ROLES, app.name)) == ["m1", "m2"]
    assert await app.kube.get(QUOTAS, Key(app.name, "limit")) is None
    works = await app.children(Work)
    assert not any(
        "Envelope" in m["kind"] for w in works for m in w["spec"]["workload"]["manifests"]
    )
    assert (
        len({name_of(each) for each in works if f"{app.name}-work-envelope-" in name_of(each)}) == 2
    )

    await app.configure("not placed")
    await app.settled(1, ["m1", "m2"])
    works = await app.children(Work)
    await app.put(ResourceEnvelope.api, "limits", {"data": {"role": role}})
    status = await app.status(2, {"m1": "SyncWorkFailed", "m2": HELD})
    message = entries(status)["m1"]["conditions"][-1]["message"]
    assert f"ResourceEnvelope {app.name}/limits: data['role'] is ClusterRole" in message
    assert await app.children(Work) == works

    nameless = inside("ConfigMap", "") | {"metadata": {"namespace": app.name, "generateName": "a-"}}
    data = {"role": None, "twin": inside("ConfigMap", "settings"), "nameless": nameless}
    await app.put(ResourceEnvelope.api, "limits", {"data": data})
    status = await app.status(3, {"m1": "NotAllWorkHaveBeenApplied", "m2": HELD})
    failed = entries(status)["m1"]["failedPlacements"]
    assert sorted(each["condition"]["reason"] for each in failed) == [
        "Duplicated",
        "FoundGenerateName",
    ]
    assert failed[0]["envelope"] == {
        "name": "limits",
        "namespace": app.name,
        "type": "ResourceEnvelope",
    }

    await app.remove(ResourceEnvelope.api, "limits")
    await app.copied_to(api=QUOTAS, name="limit")
    assert sorted(await app.copies(ConfigMap.api, "settings")) == ["m1", "m2"]
