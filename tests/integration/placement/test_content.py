"""What is selected, how it is snapshotted, and what the status says of it."""

import asyncio
import contextlib
import copy
import time

from kubebus import Api, Key
from kubebus.kube.discovery import discover
from kubebus.testing import crash_after_every_write, eventually
from kubebus_schemas.apis.fleet.placement import ClusterResourcePlacement
from kubebus_schemas.apis.fleet.snapshots import (
    ClusterResourceBinding,
    ClusterResourceSnapshot,
    ClusterSchedulingPolicySnapshot,
)
from kubebus_schemas.apis.fleet.work import Work
from kubebus_schemas.kinds import (
    ConfigMap,
    Deployment,
    Namespace,
    PersistentVolumeClaim,
    Pod,
    Secret,
    Service,
    ServiceAccount,
    StatefulSet,
)
from kubebus_services.placement import manifests
from kubebus_services.placement.service import service as placement_service
from kubebus_services.placement.snapshots import Options
from tests.integration.placement.builders import (
    cluster_roles,
    deployment,
    namespaces,
    pick_fixed,
    requiring,
    rolling,
    stateful_set,
)
from tests.integration.placement.checker import KF, PREFIX
from tests.integration.placement.hub import (
    ALL,
    CLUSTER_ROLES,
    NO_DEBOUNCE,
    App,
    Role,
    entries,
    reasons,
    selected,
    uid_of,
)
from tests.support.sets import conditions, labels_of, name_of
from tests.support.world import BRIDGE, SUBJECTS

JOBS = Api("batch", "v1", "Job", "jobs")
API_SERVICES = Api("apiregistration.k8s.io", "v1", "APIService", "apiservices", namespaced=False)
CHILD_KINDS = (
    ClusterResourceSnapshot,
    ClusterSchedulingPolicySnapshot,
    ClusterResourceBinding,
    Work,
)


async def latest(app):
    found = await app.children(ClusterResourceSnapshot)
    return [
        name_of(each) for each in found if labels_of(each).get(KF + "is-latest-snapshot") == "true"
    ]


async def test_a_namespace_is_placed_updated_and_removed(app):
    status = await app.running()
    assert await app.values() == dict.fromkeys(ALL, "first")
    assert list(reasons(status).items()) == [
        ("Scheduled", "SchedulingPolicyFulfilled"),
        ("RolloutStarted", "RolloutStarted"),
        ("Overridden", "NoOverrideSpecified"),
        ("WorkSynchronized", "WorkSynchronized"),
        ("Applied", "ApplySucceeded"),
        ("Available", "ResourceAvailable"),
    ]
    for each in (status, *entries(status).values()):
        assert [(c["status"], c["observedGeneration"]) for c in each["conditions"]] == [
            ("True", 1)
        ] * 6
    assert selected(status) == [f"Namespace/{app.name}", "ConfigMap/settings"]
    for binding in (await app.bindings()).values():
        assert binding["spec"]["state"] == "Bound"
        assert reasons(binding["status"])["Available"] == "AllWorkAreAvailable"

    uids = await app.uids()
    await app.configure("second")
    status = await app.settled(1)
    assert (await app.values(), await app.uids()) == (dict.fromkeys(ALL, "second"), uids)
    assert await latest(app) == status["clusterResourceSnapshots"] == [f"{app.name}-1-snapshot"]
    metadata = (await app.get())["metadata"]
    assert metadata["generation"] == 1
    assert metadata["finalizers"] == [KF + "crp-cleanup", KF + "scheduler-cleanup"]

    await app.edit(revisionHistoryLimit=2)
    for index, value in ((2, "first"), (3, "third")):
        await app.configure(value)
        await app.settled(index)
    assert await app.names(ClusterResourceSnapshot) == [f"{app.name}-{n}-snapshot" for n in (2, 3)]

    await app.delete()
    await app.gone()
    assert [await app.children(kind) for kind in CHILD_KINDS] == [[]] * 4
    assert [await member.get(Namespace.api, app.name) for member in app.members] == [None] * 3
    assert await app.kube.get(ConfigMap.api, Key(app.name, "settings"))


async def test_what_the_hub_adds_is_not_placed_and_makes_no_snapshot(app, service, world):
    await app.create()
    web = deployment("app:v1")
    job = copy.deepcopy(web["spec"]["template"]["spec"]) | {"restartPolicy": "Never"}
    ports = {"type": "NodePort", "selector": {"app": "web"}, "ports": [{"port": 80}]}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    token = {"type": "kubernetes.io/service-account-token"}
    await service.stop()
    await app.put(Deployment.api, "web", web)
    await app.put(JOBS, "once", {"spec": {"template": {"spec": job}}})
    await app.put(Service.api, "web", {"spec": ports})
    await app.put(PersistentVolumeClaim.api, "data", {"spec": claim})
    await app.put(StatefulSet.api, "db", stateful_set(claim))
    await app.put(ServiceAccount.api, "web")
    await app.put(
        Secret.api, "token", token, annotations={"kubernetes.io/service-account.name": "web"}
    )

    async def the_set_has_made_its_claim():
        assert await app.kube.get(PersistentVolumeClaim.api, Key(app.name, "data-db-0"))

    await eventually(the_set_has_made_its_claim)
    await app.place(policy=pick_fixed("m1"), strategy=rolling(unavailablePeriodSeconds=1))
    await service.start()
    status = await app.settled(0, ["m1"])
    assert sorted(selected(status)) == [
        "ConfigMap/settings",
        "Deployment/web",
        "Job/once",
        f"Namespace/{app.name}",
        "PersistentVolumeClaim/data",
        "Secret/token",
        "Service/web",
        "ServiceAccount/web",
        "StatefulSet/db",
    ]

    async def serving(but=()):
        pods = await app.kube.list(Pod.api, app.name, "app=web")
        stored = await app.kube.get(Deployment.api, Key(app.name, "web"))
        assert stored["status"].get("availableReplicas") == len(pods) == 1
        assert uid_of(pods[0]) not in but
        for api, name in ((ConfigMap.api, "kube-root-ca.crt"), (ServiceAccount.api, "default")):
            assert await app.kube.get(api, Key(app.name, name))
        return pods[0]

    pod = await eventually(serving)
    await app.kube.delete(Pod.api, Key.of(pod), grace_seconds=0)
    await eventually(lambda: serving(but=[uid_of(pod)]))

    # A restart replays every event. The edit that follows it is the only cause of a write.
    await service.stop()
    await world.stop(BRIDGE)
    mark = world.audit_mark()
    await world.start(BRIDGE)
    await service.start()
    await app.sibling("barrier", Role).running(on=[], policy=pick_fixed())
    ours = [each for each in world.writes(mark) if app.name in each and "barrier" not in each]
    assert ours == []
    await app.configure("second")
    await app.settled(1, ["m1"])
    assert await app.values() == {"m1": "second"}


async def test_labels_select_and_unselect(app):
    chosen = {"labelSelector": {"matchLabels": {"team": app.name}}}
    await app.create()
    selectors = [namespaces(**chosen), cluster_roles(name=app.name)]
    await app.place(resourceSelectors=selectors, policy=pick_fixed("m1"))
    assert selected(await app.settled(0, ["m1"])) == []
    await app.put(Namespace.api, app.name, labels={"team": app.name})
    await app.settled(1, ["m1"])
    await app.copied_to("m1")
    await app.put(CLUSTER_ROLES, app.name)
    await app.settled(2, ["m1"])

    selectors[0]["selectionScope"] = "NamespaceOnly"
    await app.edit(resourceSelectors=selectors)
    await app.settled(3, ["m1"])
    assert (list(await app.copies(Namespace.api, app.name)), await app.copies()) == (["m1"], {})

    await app.put(Namespace.api, app.name, labels={"team": None})
    assert selected(await app.status(4)) == [f"ClusterRole/{app.name}"]
    await app.copied_to(api=Namespace.api, name=app.name)
    await app.copied_to("m1", api=CLUSTER_ROLES, name=app.name)


async def test_a_null_in_an_object_is_in_its_work_after_an_update_too(role):
    await role.running(on=["m1"], policy=pick_fixed("m1"))
    await role.configure("second")
    await role.settled(1, ["m1"])
    (work,) = await role.children(Work)
    assert [each["rules"] for each in work["spec"]["workload"]["manifests"]] == [None]


async def test_a_broken_api_stalls_only_the_placements_that_might_have_its_objects(app):
    async def break_group(group):
        spec = {"group": group, "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
        spec["service"] = {"namespace": app.name, "name": "absent"}
        await app.put(API_SERVICES, f"v1.{group}", {"spec": spec})
        cleanup.push_async_callback(app.remove, API_SERVICES, f"v1.{group}")

        async def stale():
            assert group in (await discover(app.kube.transport)).stale_groups

        await eventually(stale)

    async with contextlib.AsyncExitStack() as cleanup:
        await break_group("external.metrics.k8s.io")
        await app.running(on=["m1"], policy=pick_fixed("m1"))
        await break_group("broken.test.dev")
        await app.configure("second")
        status = await app.status(0, Scheduled="ReconcileFailed")
        assert "broken.test.dev" in conditions(status)[PREFIX + "Scheduled"]["message"]
        await app.sibling("role", Role).running(on=["m1"], policy=pick_fixed("m1"))
        assert await app.values() == {"m1": "first"}
    await app.settled(1, ["m1"])


async def test_late_repeated_and_reordered_reports_never_count_for_the_new_index(app, members):
    await app.running(on=["m1"], policy=pick_fixed("m1"))
    (work,) = await app.children(Work)
    old = work["status"]
    await members.stop_membership()

    async def report(status):
        await app.kube.patch(Work.api, Key.of(work), {"status": status}, subresource="status")

    def rewritten(generation, verdict="True"):
        status = copy.deepcopy(old)
        for each in (status, *status["manifestConditions"]):
            for condition in each["conditions"]:
                condition |= {"observedGeneration": generation, "status": verdict}
        return status

    async def pending(limit):
        await app.edit(revisionHistoryLimit=limit)  # so that the status is known to be newer
        status = await app.status(1, {"m1": "ApplyInProgress"}, Applied="ApplyPending")
        assert PREFIX + "Available" not in conditions(status)
        assert "failedPlacements" not in entries(status)["m1"]

    await app.put(ConfigMap.api, "more")
    await pending(11)
    for limit, late in enumerate([rewritten(1, "False"), old, old], 12):
        await report(late)
        await pending(limit)
    await report(rewritten(2))
    await app.settled(1, ["m1"])
    await report(old)
    await pending(20)
    await members.start_membership()
    assert "ConfigMap/more" in selected(await app.settled(1, ["m1"]))
    assert list(await app.copies(name="more")) == ["m1"]


async def test_wait_passes_only_for_the_hubs_current_content_and_describe_fits(role, service):
    async def wait(goal, timeout="0"):
        flags = f"--for={goal}", f"--timeout={timeout}"
        done = await role.world.kubebus("wait", f"crp/{role.name}", *flags)
        return done.returncode, done.stderr

    await service.start(Options(snapshot_delay_seconds=3600, snapshot_interval_seconds=0))
    await role.running(on=["m1"], policy=pick_fixed("m1"))
    assert (await wait("rollout", "1m"))[0] == 0
    await role.configure("second")
    *results, lines = await asyncio.gather(
        wait("rollout"),
        wait("condition=ClusterResourcePlacementAvailable"),
        role.world.kubebus_on_a_terminal(80, "describe", f"crp/{role.name}"),
    )
    for code, said in results:
        assert (code, "the hub's content has changed" in said) == (3, True), said
    assert (max(map(len, lines)) <= 80, "{'" in "".join(lines)) == (True, False), lines
    assert "Stored: available=1/1 scheduled=True index=0" in lines
    assert ["m1", "healthy", "-"] in map(str.split, lines)
    await service.start()
    assert (await wait("rollout", "1m"))[0] == 0
    assert await role.values() == {"m1": "second"}
    await service.stop()
    code, said = await wait("rollout")
    assert (code, "placement has not confirmed" in said) == (3, True), said
    async with role.world.stream(SUBJECTS.reports) as reports:
        await reports.purge(reports.stream.subject("*", "*", "_", role.name, ">"))
    await role.world.stop(BRIDGE)
    await role.world.start(BRIDGE)
    assert (await wait("rollout"))[0] != 0


async def test_changes_that_come_close_together_share_a_snapshot(role, service):
    await service.start(Options(snapshot_delay_seconds=3600, snapshot_interval_seconds=0))
    await role.running(on=["m1"], policy=pick_fixed("m1"))

    async def held():
        described = await role.world.kubebus("describe", f"crp/{role.name}")
        assert "further changes may follow" in described.stdout, described

    for value in ("second", "third"):
        await role.configure(value)
    await eventually(held)
    await role.edit(policy=pick_fixed("m1", "m2"))
    await role.settled(0, ["m1", "m2"])
    assert await role.values() == {"m1": "first", "m2": "first"}
    await service.start(Options(snapshot_delay_seconds=1, snapshot_interval_seconds=2))
    await role.settled(1, ["m1", "m2"])
    assert await role.values() == {"m1": "third", "m2": "third"}
    began = time.time()
    await role.configure("fourth")
    await role.settled(2, ["m1", "m2"])
    assert time.time() - began >= 1


async def test_deleted_children_are_recreated_and_no_index_is_used_twice(role):
    await role.members["m1"].edit(labels={"env": "prod"})
    await role.running(on=["m1"], policy=requiring({"env": "prod"}))
    await role.members["m1"].edit(labels={"env": None})  # rescheduling would drop it
    uids = await role.uids()
    for kind in (ClusterResourceSnapshot, ClusterSchedulingPolicySnapshot):
        (record,) = await role.children(kind)
        await role.kube.delete(kind.api, Key.of(record))

    async def the_policy_is_back():
        found = await role.children(ClusterSchedulingPolicySnapshot)
        assert [name_of(each) for each in found if "status" in each] == [f"{role.name}-0"]

    await eventually(the_policy_is_back)
    await role.settled(1, ["m1"])
    assert await role.uids() == uids

    await role.members["m1"].edit(labels={"env": "prod"})
    for kind in (Work, ClusterResourceBinding):
        await role.settled(1, ["m1"])
        (record,) = await role.children(kind)
        role.deleted_by_hand.add(uid_of(record))
        await role.kube.delete(kind.api, Key.of(record))

        async def replaced(kind=kind, old=record):
            assert [uid_of(each) != uid_of(old) for each in await role.children(kind)] == [True]

        await eventually(replaced)
    await role.settled(1, ["m1"])
    assert await role.uids() == uids
    await role.delete()
    await role.copied_to()


async def test_a_crash_after_any_write_changes_nothing(app, service, world, monkeypatch):
    monkeypatch.setattr(manifests, "PART_BYTES", 1)

    async def scenario(name):
        roles = App(world, app.members, name)
        await asyncio.gather(
            *(roles.put(CLUSTER_ROLES, name + x, labels={"of": name}) for x in "ab")
        )
        chosen = cluster_roles(labelSelector={"matchLabels": {"of": name}})
        await roles.place(resourceSelectors=[chosen], policy=pick_fixed("m1"))
        await roles.settled(0, ["m1"])
        await roles.put(CLUSTER_ROLES, name + "b", labels={"edited": "yes"})
        await roles.settled(1, ["m1"])
        kept = str([await latest(roles), *[await roles.names(kind) for kind in CHILD_KINDS[:2]]])
        placed = await app.members["m1"].kube.list(CLUSTER_ROLES, selector=f"of={name}")
        await roles.delete()
        await roles.gone()
        left = [await roles.children(kind) for kind in CHILD_KINDS]
        left.append(await app.members["m1"].kube.list(CLUSTER_ROLES, selector=f"of={name}"))
        return kept.replace(name, ""), [len(labels_of(each)) for each in placed], left

    await app.clear(wait=True)
    await service.stop()
    crashes = await crash_after_every_write(
        placement_service, world.settings, scenario, options=NO_DEBOUNCE
    )
    assert crashes >= 25
    assert app.history.events(ClusterResourcePlacement)
