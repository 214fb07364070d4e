"""Scheduling and rollout, including on members that are offline or refuse objects."""

import json
import signal
from datetime import datetime
from itertools import pairwise

import pytest

from kubebus import Key
from kubebus.kube.client import version_of
from kubebus.testing import eventually
from kubebus_schemas.apis.fleet.cluster import MemberCluster
from kubebus_schemas.apis.fleet.snapshots import (
    ClusterResourceBinding,
    ClusterSchedulingPolicySnapshot,
)
from kubebus_schemas.apis.fleet.work import Work
from kubebus_schemas.core.crd import custom_resource_definition
from kubebus_schemas.kinds import ConfigMap, CustomResourceDefinition, Deployment, Namespace
from kubebus_services.placement import step
from kubebus_services.placement.service import controller
from tests.integration.placement.builders import (
    cluster_roles,
    deployment,
    namespaces,
    pick_fixed,
    pick_n,
    requiring,
    rolling,
)
from tests.integration.placement.checker import (
    KF,
    HistoryChecker,
    annotations_of,
    cluster_of,
    index_of,
    is_deleting,
    reported,
)
from tests.integration.placement.hub import ALL, CLUSTER_ROLES, Role, entries, last_reasons, uid_of
from tests.support.sets import Space, conditions
from tests.support.widgets import Widgets
from tests.support.witness import tapped
from tests.support.world import BRIDGE, SUBJECTS

TAINT = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}
AVAILABLE, BLOCKED = "AllWorkAreAvailable", "RolloutNotStartedYet"
UNFULFILLED, FULFILLED = "SchedulingPolicyUnfulfilled", "SchedulingPolicyFulfilled"


def failures(status, cluster):
    failed = entries(status)[cluster]["failedPlacements"]
    return {f"{each['kind']}/{each['name']}": each["condition"]["reason"] for each in failed}


async def works_of(app):
    await app.history.catch_up()
    return [
        work
        for _, work in app.history.events(Work)
        if work["metadata"]["name"].startswith(app.name)
    ]


@pytest.mark.smoke
async def test_the_number_of_clusters_changes_under_one_policy_snapshot(role):
    await role.running(on=["m3"], policy=pick_n(1))
    await role.edit(policy=pick_n(2))
    await role.settled(0, ["m2", "m3"])
    (policy,) = await role.children(ClusterSchedulingPolicySnapshot)
    assert annotations_of(policy) == {KF + "CRP-generation": "2", KF + "number-of-clusters": "2"}
    assert policy["status"]["observedCRPGeneration"] == 2
    assert [each["clusterName"] for each in policy["status"]["targetClusters"]] == ["m2", "m3"]
    await role.edit(policy=pick_n(1))
    await role.settled(0, ["m3"])
    await role.copied_to("m3")
    await role.edit(policy=pick_n(0))
    await role.settled(0, [], Scheduled=FULFILLED)
    await role.copied_to()


async def test_picks_spread_over_regions_and_follow_a_new_policy(role, members, monkeypatch):
    # As a placement on thousands of clusters does, each reconcile leaves writes for the next.
    monkeypatch.setattr(step, "MAX_WRITES", 1)
    for name, region in {"m1": "east", "m2": "east", "m3": "west"}.items():
        await members[name].edit(labels={"region": region})
    spread = {"topologySpreadConstraints": [{"topologyKey": "region"}]}
    await role.running(on=["m2", "m3"], policy=pick_n(2, **spread))
    kept = (await role.uids())["m2"]
    await role.edit(policy={"topologySpreadConstraints": None, **requiring({"region": "east"})})
    await role.settled(0, ["m1", "m2"])
    assert uid_of((await role.copied_to("m1", "m2"))["m2"]) == kept

    # By name alone the second pick would be m2.
    await members["m2"].edit(labels={"region": "west"})
    await role.sibling("b").running(on=["m1", "m3"], policy=pick_n(2, **spread))
    await role.delete()
    await role.gone()
    await role.copied_to()


async def test_a_policy_edit_that_is_cached_before_its_member_label_drops_no_cluster(
    role, service, world
):
    await role.running(on=["m3"], policy=pick_n(1))
    uids = await role.uids()
    await service.stop()
    async with tapped(world, SUBJECTS.mirror(controller.view.name).subject(">")) as tap:
        await role.edit(policy=requiring({"tier": "gold"}))
        await eventually(lambda: any(b'"gold"' in each.data for each in tap.messages))

    async def rescheduled():
        spec = (await role.bindings())["m3"]["spec"]
        state = spec["state"], spec["schedulingPolicySnapshotName"]
        assert state != ("Bound", f"{role.name}-0")
        return state

    (bridge,) = world.replicas(BRIDGE)
    bridge.process.send_signal(signal.SIGSTOP)
    try:
        await role.members["m3"].edit(labels={"tier": "gold"})
        await service.start()
        assert await eventually(rescheduled) == ("Bound", f"{role.name}-1")
    finally:
        bridge.process.send_signal(signal.SIGCONT)
    await role.settled(0, ["m3"])
    assert await role.uids() == uids


async def sees_label(app, cluster, **labels):
    """Waits until the service has seen a member's labels, and so every earlier member edit."""
    probe = app.sibling("probe")
    await probe.place(policy=requiring(labels))

    async def picked():
        assert cluster in entries(await probe.status_now())

    await eventually(picked)
    await probe.delete()
    await probe.gone()


async def test_a_tainted_cluster_is_picked_only_by_name_or_with_a_toleration(role, members):
    await members["m1"].edit(taints=[TAINT])
    await role.running(on=["m2", "m3"])
    named = role.sibling("named")
    status = await named.running(on=["m1"], policy=pick_fixed("m1", "absent"))
    assert (await named.status(Scheduled=UNFULFILLED)) == status
    (unfilled,) = [each for each in status["placementStatuses"] if "clusterName" not in each]
    assert conditions(unfilled)["Scheduled"]["reason"] == "ScheduleFailed"
    assert conditions(unfilled)["Scheduled"]["message"].startswith("absent: ")
    await role.edit(policy={"tolerations": [TAINT]})
    await role.settled(0)


async def test_a_tainted_relabelled_or_offline_cluster_stays_picked_and_catches_up(role, members):
    for member in members:
        await member.edit(labels={"env": "prod"})
    await role.running(policy=requiring({"env": "prod"}), strategy=rolling(maxUnavailable=1))
    uids = await role.uids()
    await members.start_membership(healthy_seconds=4)
    members["m1"].link.cut()
    await members["m2"].edit(taints=[TAINT])
    await members["m3"].edit(labels={"env": "test"})

    async def only_m1_is_unhealthy():
        found = await role.kube.list(MemberCluster.api)
        healthy = [conditions(each["status"])["Healthy"]["status"] == "True" for each in found]
        assert healthy == [False, True, True]

    await eventually(only_m1_is_unhealthy)
    await members["m3"].edit(labels={"after": "silence"})
    await sees_label(role, "m3", after="silence")
    await role.configure("second")
    await role.status(1, {"m1": "ApplyInProgress", "m2": AVAILABLE, "m3": AVAILABLE})
    assert await role.values() == {"m1": "first", "m2": "second", "m3": "second"}
    members["m1"].link.restore()
    await role.settled(1)
    assert (await role.values(), await role.uids()) == (dict.fromkeys(ALL, "second"), uids)


async def test_a_member_that_leaves_keeps_its_objects_and_one_that_joins_fills_a_slot(app, members):
    await app.running(policy=pick_n(3))
    single = app.sibling("single", Role)
    await single.running(on=["m3"], policy=pick_n(1, **requiring({KF + "member-name": "m3"})))
    await single.edit(policy={"affinity": None})
    await single.settled(0, ["m3"])
    uids = await app.uids(), await app.uids(Namespace.api, app.name)

    await members["m3"].leave()
    await app.settled(0, ["m1", "m2"], Scheduled=UNFULFILLED)
    await single.settled(0, ["m2"])
    assert sorted(await app.bindings()) == ["m1", "m2"]
    assert (await app.uids(), await app.uids(Namespace.api, app.name)) == uids

    # A create that lands after the leave must not wait there for the next member of that name.
    first = await app.kube.get(Work.api, Key("fleet-member-m1", f"{app.name}-work"))
    late = {k: first["metadata"][k] for k in ("name", "labels", "annotations", "finalizers")}
    late["namespace"] = "fleet-member-m3"
    await app.kube.create(Work.api, {"metadata": late, "spec": first["spec"]})

    async def is_deleted():
        assert await app.kube.list(Work.api, "fleet-member-m3") == []

    await eventually(is_deleted)

    await members["m3"].join()
    await app.settled(0, Scheduled=FULFILLED)
    await app.configure("second")
    await app.settled(1)
    assert await app.values() == dict.fromkeys(ALL, "second")
    assert (await app.uids(), await app.uids(Namespace.api, app.name)) == uids
    assert await single.values() == {"m2": "first", "m3": "first"}


async def test_a_bad_image_stops_at_one_member_and_its_repair_starts_there(app):
    async def images():
        copies = await app.copies(Deployment.api, "web")
        pods = [copy["spec"]["template"]["spec"] for copy in copies.values()]
        return [pod["containers"][0]["image"] for pod in pods]

    await app.create()
    await app.put(Deployment.api, "web", deployment("app:v1"))
    await app.place(strategy=rolling(maxUnavailable=1))
    await app.settled(0)
    await app.put(Deployment.api, "web", deployment("app:broken"))
    stuck = {"m1": "NotAllWorkAreAvailable", "m2": BLOCKED, "m3": BLOCKED}
    status = await app.status(1, stuck, RolloutStarted=BLOCKED, Applied=None)
    assert failures(status, "m1") == {"Deployment/web": "ManifestNotAvailableYet"}
    assert await images() == ["app:broken", "app:v1", "app:v1"]

    await app.put(Deployment.api, "web", deployment("app:v2"))
    await app.settled(2)
    assert await images() == ["app:v2"] * 3
    given = dict.fromkeys((index_of(work), cluster_of(work)) for work in await works_of(app))
    assert list(given)[3:] == [("1", "m1"), ("2", "m1"), ("2", "m2"), ("2", "m3")]


async def test_an_untrackable_kind_reaches_members_a_period_apart(app, service, world):
    widgets = await Widgets(Space(world, app.name)).install()
    crd = custom_resource_definition(widgets.kind)
    kind = CustomResourceDefinition.api
    chosen = {"group": kind.group, "version": "v1", "kind": kind.kind, "name": widgets.api.resource}
    await app.create()
    await widgets.create(size=1)
    await app.place(
        resourceSelectors=[namespaces(name=app.name), chosen],
        strategy=rolling(maxUnavailable=1, unavailablePeriodSeconds=2),
    )
    untrackable = "NotAllWorkAreAvailabilityTrackable"
    await app.status(0, dict.fromkeys(ALL, untrackable))
    await widgets.edit(size=2)
    await app.status(1, {"m1": untrackable, "m2": BLOCKED, "m3": BLOCKED})
    await service.stop()
    await service.start()
    await app.settled(1)
    copies = (await app.copies(widgets.api, "a")).values()
    assert [each["spec"]["size"] for each in copies] == [2] * 3
    times = [
        datetime.fromisoformat(conditions(work["status"])["Available"]["lastTransitionTime"])
        for work in await app.children(Work)
    ]
    assert all((after - before).total_seconds() > 2 for before, after in pairwise(times))

    # While the hub cannot list a kind, its objects are not taken for deleted.
    crd["spec"]["versions"][0]["served"] = False
    await app.edit(resourceSelectors=[namespaces(name=app.name)], policy={})
    await app.status(2)
    await app.kube.patch(kind, Key.of(crd), {"spec": crd["spec"]})
    await app.status(2, Scheduled="SelectionIncomplete")
    await app.edit(resourceSelectors=[namespaces(name=app.name, selectionScope="NamespaceOnly")])
    await app.status(3, Scheduled=FULFILLED)
    await app.kube.delete(kind, Key.of(crd))


async def test_max_unavailable_zero_empties_the_old_cluster_after_the_new_one_is_ready(
    role, members
):
    await role.running(
        on=["m1"], policy=pick_fixed("m1"), strategy=rolling(maxUnavailable=0, maxSurge=1)
    )
    uids, binding = await role.uids(), (await role.bindings())["m1"]
    members["m2"].link.cut()
    await role.edit(policy=pick_fixed("m2"))
    await role.status(0, {"m2": "ApplyInProgress"})
    dropped = (await role.bindings())["m1"]
    assert (dropped["spec"]["state"], is_deleting(dropped)) == ("Unscheduled", False)
    assert annotations_of(dropped)[KF + "previous-binding-state"] == "Bound"

    # Picked again, it is the same binding, and nothing on the member has moved.
    await role.edit(policy=pick_fixed("m1", "m2"))
    await role.status(0, {"m1": AVAILABLE, "m2": "ApplyInProgress"})
    assert (uid_of((await role.bindings())["m1"]), await role.uids()) == (uid_of(binding), uids)

    await role.edit(policy=pick_fixed("m2"))
    await role.status(0, {"m2": "ApplyInProgress"})
    members["m2"].link.restore()
    await role.settled(0, ["m2"])
    await role.copied_to("m2")
    works = await works_of(role)
    ready = next(w for w in works if cluster_of(w) == "m2" and reported(w, "Available") == "True")
    assert version_of(ready) < version_of(next(filter(is_deleting, works)))


async def test_a_foreign_owner_stops_only_its_object_until_it_may_be_shared(app, members):
    member = members["m1"].kube
    await member.create(Namespace.api, {"metadata": {"name": app.name}})
    owner = await member.create(
        ConfigMap.api, {"metadata": {"namespace": app.name, "name": "owner"}}
    )
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid_of(owner)}
    metadata = {"namespace": app.name, "name": "settings", "ownerReferences": [reference]}
    await member.create(ConfigMap.api, {"metadata": metadata, "data": {"value": "theirs"}})
    await app.create()
    await app.put(ConfigMap.api, "unrelated")
    await app.place()
    results = {"m1": "NotAllWorkHaveBeenApplied", "m2": AVAILABLE, "m3": AVAILABLE}
    status = await app.status(0, results, Applied="ApplyFailed", Available=None)
    assert failures(status, "m1") == {"ConfigMap/settings": "FailedToTakeOver"}
    assert (await app.values())["m1"] == "theirs"
    assert sorted(await app.copies(name="unrelated")) == list(ALL)
    await app.edit(strategy={"applyStrategy": {"allowCoOwnership": True}})
    await app.settled(0)
    assert await app.values() == dict.fromkeys(ALL, "first")


async def test_the_second_placement_of_an_object_fails_and_leaves_the_first_alone(app):
    first = await app.running(on=["m1"], policy=pick_fixed("m1"))
    before = await app.copies()
    second = app.sibling("second")
    await second.place(resourceSelectors=[namespaces(name=app.name)], policy=pick_fixed("m1"))
    status = await second.status(0, Applied="ApplyFailed")
    assert list(failures(status, "m1").values()) == ["FailedToTakeOver"] * 2
    await second.delete()
    await second.gone()
    assert (await app.copies(), await app.status()) == (before, first)


async def test_a_work_that_cannot_be_written_holds_up_only_its_cluster(role):
    key = Key("fleet-member-m1", f"{role.name}-work")
    await role.kube.create(Work.api, {"metadata": key._asdict()})
    await role.create()
    await role.place()
    results = {"m1": "SyncWorkFailed", "m2": AVAILABLE, "m3": AVAILABLE}
    status = await role.status(0, results, WorkSynchronized="WorkNotSynchronizedYet")
    assert "already exists" in entries(status)["m1"]["conditions"][-1]["message"]
    await role.kube.delete(Work.api, key)
    assert set(last_reasons(await role.settled(0)).values()) == {AVAILABLE}


async def test_deletion_waits_for_an_offline_member_and_blocks_no_other(role, members):
    await role.running(on=["m1", "m2"], policy=pick_fixed("m1", "m2"))
    members["m1"].link.cut()
    await role.delete()
    await role.copied_to("m1")
    await role.status(Scheduled="Deleting")
    assert is_deleting((await role.bindings())["m1"])
    members["m1"].link.restore()
    await role.gone()
    assert (await role.copies(), await role.children(ClusterResourceBinding)) == ({}, [])


async def test_the_checker_finds_violations_in_an_altered_history(app):
    limits = rolling(maxUnavailable=1, maxSurge=1)
    chosen = [cluster_roles(labelSelector={"matchLabels": {"of": app.name}})]
    await app.place(resourceSelectors=chosen, policy=pick_fixed("m1", "m2"), strategy=limits)
    await app.settled(0, ["m1", "m2"])
    await app.put(CLUSTER_ROLES, app.name + "-more", labels={"of": app.name})
    await app.settled(1, ["m1", "m2"])
    await app.edit(policy=pick_fixed("m2", "m3"), strategy=rolling(maxUnavailable=0))
    await app.settled(1, ["m2", "m3"])
    await app.history.catch_up()
    history = json.dumps(app.history.events())
    for complaint, (old, new) in {
        "maxUnavailable needs": ('"maxUnavailable": 1', '"maxUnavailable": 0'),
        "maxSurge allows": ('"maxSurge": 1', '"maxSurge": 0'),
        "no Work of index 1 had": ('"generation": 2', '"generation": 3'),
        "wrong resources": ('"observedResourceIndex": "1"', '"observedResourceIndex": "0"'),
        "a wanted binding was deleted": ('"Unscheduled"', '"Bound"'),
    }.items():
        tampered = history.replace(old, new)
        if complaint == "wrong resources":
            tampered = tampered.replace(f'["{app.name}-1-snapshot"]', f'["{app.name}-0-snapshot"]')
        assert complaint in str(HistoryChecker().check(json.loads(tampered)).violations)
