"""ResourcePlacements, what confines them, and selectors within one namespace."""

from kubebus import Key
from kubebus.testing import eventually
from kubebus_schemas.apis.fleet.cluster import MemberCluster
from kubebus_schemas.apis.fleet.envelopes import ResourceEnvelope
from kubebus_schemas.apis.fleet.overrides import ResourceOverride
from kubebus_schemas.apis.fleet.snapshots import ResourceSnapshot
from kubebus_schemas.apis.fleet.work import GROUP, Work
from kubebus_schemas.kinds import ConfigMap, Namespace
from tests.integration.placement.builders import (
    cluster_roles,
    named,
    namespaces,
    override,
    pick_fixed,
    rule,
)
from tests.integration.placement.checker import annotations_of
from tests.integration.placement.hub import CLUSTER_ROLES, Role, Tenant, entries, selected
from tests.support.sets import conditions

ABANDON = {"deleteStrategy": {"propagationPolicy": "Abandon"}}


async def tenant_of(app, *clusters):
    """The app places only its namespace, for a ResourcePlacement of the same name."""
    selectors = [namespaces(name=app.name, selectionScope="NamespaceOnly")]
    await app.running(on=clusters, resourceSelectors=selectors, policy=pick_fixed(*clusters))
    return Tenant(app.world, app.members, app.name)


def last_message(status, cluster):
    return entries(status)[cluster]["conditions"][-1]["message"]


async def test_it_uses_only_the_members_that_have_its_namespace(app, world):
    tenant = await tenant_of(app, "m1", "m2")
    await tenant.put(ConfigMap.api, "neighbour")
    await tenant.place()
    assert selected(await tenant.settled(0, ["m1", "m2"])) == ["ConfigMap/settings"]
    assert await tenant.names(Work) == [f"{app.name}.{app.name}-work"] * 2
    assert await tenant.copies(name="neighbour") == {}
    member = await app.kube.get(MemberCluster.api, Key("", "m1"))
    assert member["status"]["namespaces"][app.name] == f"{app.name}-work"

    for name, scope in {"ours": "Namespaced", "theirs": "Cluster"}.items():
        body = override(
            named("ConfigMap", "settings"),
            rule(("replace", "/data/value", name)),
            placement={"name": app.name, "scope": scope},
        )
        await tenant.put(ResourceOverride.api, name, body)
    await app.edit(policy=pick_fixed("m1", "m2", "m3"))
    await tenant.has_values(m1="ours", m2="ours", m3="ours")
    waited = await world.kubebus("wait", f"rp/{app.name}", "-n", app.name, "--for=rollout")
    assert waited.returncode == 0, waited.stderr
    await tenant.delete()
    await tenant.gone()
    assert await tenant.copies() == {}
    assert len(await app.copies(Namespace.api, app.name)) == 3


async def test_it_cannot_reach_beyond_its_namespace(app, members, world):
    tenant = await tenant_of(app, "m1")
    rival = Role(world, members, f"{app.name}.{app.name}")
    await rival.running(on=["m1"], policy=pick_fixed("m1"))
    await tenant.place(resourceSelectors=[cluster_roles()])
    status = await tenant.status(Scheduled="InvalidResourceSelectors")
    assert "is cluster-scoped" in conditions(status)["ResourcePlacementScheduled"]["message"]
    reserved = Tenant(world, members, "default")
    await reserved.place()
    await reserved.status(Scheduled="InvalidResourceSelectors")

    # Its Work's name is that of the other placement's.
    await tenant.edit(resourceSelectors=[named("ConfigMap", "settings")])
    assert "already exists" in last_message(await tenant.status(0, {"m1": "SyncWorkFailed"}), "m1")
    assert await rival.values() == {"m1": "first"}
    await rival.delete()
    await tenant.settled(0, ["m1"])

    # The hub cannot know that a member's kind is cluster-scoped.
    role = {"apiVersion": CLUSTER_ROLES.api_version, "kind": "ClusterRole"}
    disguised = role | {"metadata": {"namespace": app.name, "name": app.name}}
    await tenant.put(ResourceEnvelope.api, "escape", {"data": {"role": disguised}})
    envelope = named("ResourceEnvelope", "escape", GROUP) | {"version": "v1beta1"}
    await tenant.edit(resourceSelectors=[envelope])
    status = await tenant.status(1, Applied="ApplyFailed")
    assert "is cluster-scoped" in last_message(status, "m1")

    # Nor does the agent trust a snapshot, which a tenant with too many rights could write.
    elsewhere = {"apiVersion": "v1", "kind": "ConfigMap"} | {
        "metadata": {"namespace": "default", "name": app.name}
    }
    forged = {"spec": {"selectedResources": [elsewhere, role | {"metadata": {"name": app.name}}]}}
    await tenant.put(ResourceSnapshot.api, f"{app.name}-1-snapshot", forged)
    await app.kube.delete(Work.api, Key("fleet-member-m1", f"{app.name}.{app.name}-work"))

    async def both_are_refused():
        failed = entries(await tenant.status_now())["m1"].get("failedPlacements", ())
        assert ["only objects of its own namespace" in f["condition"]["message"] for f in failed][
            :2
        ] == [True] * 2

    await eventually(both_are_refused)
    assert await members["m1"].get(ConfigMap.api, app.name, "default") is None
    assert await members["m1"].get(CLUSTER_ROLES, app.name) is None


async def test_abandoned_copies_outlive_the_namespace_on_the_hub(app, members):
    await members["m1"].kube.create(Namespace.api, {"metadata": {"name": app.name}})
    tenant = Tenant(app.world, members, app.name)
    await tenant.create()
    await tenant.put(
        ResourceOverride.api,
        "own",
        override(named("ConfigMap", "settings"), rule(("replace", "/data/value", "own"))),
    )
    await tenant.place(strategy=ABANDON)
    await tenant.settled(0, ["m1"])
    before = await tenant.uids()
    await tenant.remove(Namespace.api, app.name)
    await tenant.gone()
    assert (await tenant.uids(), await tenant.values()) == (before, {"m1": "own"})
    assert "kubebus.dev/applied-works" not in annotations_of((await tenant.copies())["m1"])


async def test_selectors_can_take_a_namespace_with_only_some_of_its_objects(app):
    namespace = namespaces(name=app.name, selectionScope="NamespaceWithResourceSelectors")
    await app.place(
        resourceSelectors=[named("ConfigMap", "settings"), namespace], policy=pick_fixed("m1")
    )
    await app.status(Scheduled="InvalidResourceSelectors")
    await app.create()
    await app.put(ConfigMap.api, "neighbour")
    await app.copied_to("m1")
    status = await app.settled(None, ["m1"])
    assert selected(status) == [f"Namespace/{app.name}", "ConfigMap/settings"]
    assert await app.copies(name="neighbour") == {}
    await app.edit(resourceSelectors=[named("ConfigMap", "setings"), namespace])
    await app.status(Scheduled="NothingSelected")
    await app.edit(resourceSelectors=[namespace, namespaces(name="other")])
    await app.status(Scheduled="InvalidResourceSelectors")
    assert await app.values() == {"m1": "first"}
