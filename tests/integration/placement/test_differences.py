"""Drift and diff reporting, the other apply strategies, and statuses that are copied back."""

import asyncio
import secrets

from kubebus import Api, Key
from kubebus.testing import eventually
from kubebus_schemas.apis.fleet.placement import ClusterResourcePlacementStatus
from kubebus_schemas.apis.fleet.work import Work
from kubebus_schemas.kinds import ConfigMap, Deployment, Event, Namespace, Secret, Service
from kubebus_services.membership import protocol
from tests.integration.placement.builders import (
    applying,
    deployment,
    named,
    pick_fixed,
    pick_n,
    rolling,
    secret,
)
from tests.integration.placement.checker import PREFIX, annotations_of
from tests.integration.placement.hub import ALL, CLUSTER_ROLES, entries, uid_of
from tests.support.sets import conditions
from tests.support.witness import readable_in, tapped
from tests.support.world import BRIDGE

STATUS_COPIES = ClusterResourcePlacementStatus.api
ONLY_M1 = pick_fixed("m1")
NOT_APPLIED = "NotAllWorkHaveBeenApplied"


def differences(status, kind, cluster="m1"):
    """The drifts or the diffs of each object, as (path, hub's value, member's value)."""
    listed, inner = {"drift": ("drifted", "Drifts"), "diff": ("diffed", "Diffs")}[kind]
    return {
        each["name"]: [
            (d["path"], d.get("valueInHub"), d.get("valueInMember"))
            for d in each[f"observed{inner}"]
        ]
        for each in entries(status).get(cluster, {}).get(f"{listed}Placements", ())
    }


async def showing(app, kind, expected, **reasons):
    async def check():
        status = await app.status_now(**reasons)
        assert differences(status, kind) == expected
        return status

    return await eventually(check)


async def create_on(member, app, api, name, body):
    if not await member.get(Namespace.api, app.name):
        await member.kube.create(Namespace.api, {"metadata": {"name": app.name}})
    return await member.kube.create(api, body | {"metadata": {"namespace": app.name, "name": name}})


async def test_an_object_that_differs_is_adopted_only_once_it_is_alike(
    app, members, world, service, caplog
):
    ours, theirs = secrets.token_hex(12), secrets.token_hex(12)
    before = await create_on(
        members["m1"], app, ConfigMap.api, "settings", {"data": {"value": theirs}}
    )
    async with tapped(world, ">") as tap:
        await app.create()
        await app.configure(ours)
        spec = {
            "strategy": applying(whenToTakeOver="IfNoDiff"),
            "statusReportingScope": "NamespaceAccessible",
        }
        await app.place(policy=ONLY_M1, **spec)
        status = await showing(app, "diff", {"settings": [("/data/value", ours, theirs)]})
        (failed,) = entries(status)["m1"]["failedPlacements"]
        assert failed["condition"]["reason"] == "FailedToTakeOver"
        assert (await app.copies())["m1"] == before

        async def is_copied_without_values():
            copy = await app.kube.get(STATUS_COPIES, Key(app.name, app.name))
            assert differences(copy["sourceStatus"], "diff") == {
                "settings": [("/data/value", None, None)]
            }

        await eventually(is_copied_without_values)
        # Every key that is held in memory is lost.
        await asyncio.gather(service.stop(), members.stop_membership(), world.stop(BRIDGE))
        mark = world.audit_mark()
        await asyncio.gather(service.start(), members.start_membership(), world.start(BRIDGE))
        waited = await world.kubebus(
            "wait", f"crp/{app.name}", f"--for=condition={PREFIX}Scheduled"
        )
        assert waited.returncode == 0, waited.stderr
        assert [each for each in world.writes(mark) if app.name in each] == []

        await members["m1"].kube.patch(
            ConfigMap.api, Key.of(before), {"data": {"value": theirs + "2"}}
        )
        later = await showing(app, "diff", {"settings": [("/data/value", ours, theirs + "2")]})
        first, second = (entries(each)["m1"]["diffedPlacements"][0] for each in (status, later))
        assert first["firstDiffedObservedTime"] == second["firstDiffedObservedTime"]
        await members["m1"].kube.patch(ConfigMap.api, Key.of(before), {"data": {"value": ours}})
        assert differences(await app.settled(0, ["m1"]), "diff") == {}
    key = annotations_of(await app.get())["kubebus.dev/status-key"]
    assert readable_in(tap, ours, theirs, key, "/data/value", app.name) == [app.name]
    assert theirs not in caplog.text + str(await app.kube.list(Event.api))


async def test_a_drift_stays_until_the_original_changes(role, members):
    await role.running(on=["m1"], policy=ONLY_M1, strategy=applying(whenToApply="IfNotDrifted"))
    edit = {"metadata": {"annotations": {"value": "edited"}, "labels": {"not-placed": "x"}}}
    await members["m1"].kube.patch(CLUSTER_ROLES, role.key, edit)
    drift = {role.name: [("/metadata/annotations/value", "first", "edited")]}
    status = await showing(role, "drift", drift, Applied="ApplyFailed")
    assert entries(status)["m1"]["failedPlacements"][0]["condition"]["reason"] == "FoundDrifts"
    assert await role.values() == {"m1": "edited"}
    await role.configure("second")
    assert differences(await role.settled(1, ["m1"]), "drift") == {}
    assert await role.values() == {"m1": "second"}
    await members["m1"].kube.delete(CLUSTER_ROLES, role.key)
    await role.copied_to("m1")


async def test_a_full_comparison_reports_only_what_the_member_has_added(app, members):
    await app.create()
    await app.put(Deployment.api, "web", deployment("web:v1"))
    await app.put(Service.api, "web", {"spec": {"type": "NodePort", "ports": [{"port": 80}]}})
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "job:v1"}]}
    job = {"spec": {"suspend": True, "template": {"spec": pod}}}
    await app.put(Api("batch", "v1", "Job", "jobs"), "once", job)
    await app.place(policy=ONLY_M1, strategy=applying(comparisonOption="FullComparison"))
    assert differences(await app.settled(0, ["m1"]), "drift") == {}
    edit = {"metadata": {"labels": {"team": "a"}}, "data": {"value": "edited"}}
    await members["m1"].kube.patch(ConfigMap.api, Key(app.name, "settings"), edit)
    drift = {"settings": [("/metadata/labels/team", None, "a")]}
    await showing(app, "drift", drift, Applied="ApplySucceeded")
    assert await app.values() == {"m1": "first"}


async def test_report_diff_writes_nothing_and_hides_a_secrets_values(app, members, world):
    m1, hidden = members["m1"], "(redacted for security reasons)"
    before = await create_on(m1, app, Secret.api, "login", secret(b"theirs"))
    immutable = {"data": {"value": "theirs", "own": "x"}, "immutable": True}
    await create_on(m1, app, ConfigMap.api, "frozen", immutable)
    await app.create()
    await app.put(Secret.api, "login", secret(b"ours"))
    await app.put(ConfigMap.api, "frozen", {"data": {"value": "ours"}, "immutable": True})
    mark = m1.audit_mark()
    await app.place(policy=ONLY_M1, strategy=applying(type="ReportDiff"))
    expected = {
        "frozen": [("/data/own", None, "x"), ("/data/value", "ours", "theirs")],
        "settings": [("/", "(the whole object)", None)],
        "login": [("/data/value", hidden, hidden)],
    }
    status = await showing(
        app, "diff", expected, DiffReported="DiffReportingCompleted", Applied=None
    )
    assert [*conditions(entries(status)["m1"])][-2:] == ["WorkSynchronized", "DiffReported"]
    (work,) = await app.children(Work)
    reasons = [each["conditions"][0]["reason"] for each in work["status"]["manifestConditions"]]
    assert reasons == ["NoDiffFound", "FoundDiffInDegradedMode", "FoundDiff", "FoundDiff"]
    assert (await world.kubebus("wait", f"crp/{app.name}", "--for=rollout")).returncode == 0
    await app.delete()
    await app.gone()
    assert [each for each in m1.writes(mark) if app.name in each] == []
    assert await m1.get(Secret.api, "login", app.name) == before


async def test_the_end_of_report_diff_is_rolled_out_within_the_budget(role, members):
    await role.running(strategy=rolling(maxUnavailable=1))
    await role.edit(strategy=applying(type="ReportDiff"))
    await role.configure("second")
    await role.status(1, DiffReported="DiffReportingCompleted")
    assert await role.values() == dict.fromkeys(ALL, "first")
    await members["m1"].stop_agent()
    await role.edit(strategy=applying(type="ClientSideApply"))
    await role.status(1, {"m1": "ApplyInProgress"} | dict.fromkeys(ALL[1:], "RolloutNotStartedYet"))
    await members["m1"].start_agent()
    await role.has_values(**dict.fromkeys(ALL, "second"))


async def test_an_agent_of_an_earlier_release_is_not_asked_to_compare(role, members, monkeypatch):
    await members["m1"].stop_agent()
    monkeypatch.setattr(protocol, "VERSION", 1)  # the hub has imported its own
    await members["m1"].start_agent()
    await role.create()
    await role.place(policy=ONLY_M1, strategy=applying(whenToApply="IfNotDrifted"))
    status = await role.status(0, {"m1": NOT_APPLIED})
    assert "too old for this Work; upgrade it" in entries(status)["m1"]["conditions"][-1]["message"]
    assert await role.copies() == {}
    await members["m1"].stop_agent()
    monkeypatch.undo()
    await members["m1"].start_agent()
    await role.settled(0, ["m1"])


async def test_a_members_status_is_mirrored_to_the_work_and_to_the_original(app, members):
    def mirror(destination):
        return {"reportBackStrategy": {"type": "Mirror", "destination": destination}}

    await app.create()
    await app.put(Deployment.api, "web", deployment("web:v1"))
    await app.put(Service.api, "web", {"spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}})
    await app.place(policy=pick_n(1), strategy=mirror("WorkAPI"))
    await app.copied_to("m3", api=Service.api, name="web")
    address = {"loadBalancer": {"ingress": [{"hostname": "web.example.com"}]}}
    await members["m3"].kube.patch(
        Service.api, Key(app.name, "web"), {"status": address}, subresource="status"
    )

    async def in_the_work():
        (work,) = await app.children(Work)
        listed = (each.get("backReportedStatus") for each in work["status"]["manifestConditions"])
        found = {
            each["observedStatus"]["kind"]: each["observedStatus"]["status"]
            for each in listed
            if each
        }
        assert (found["Deployment"].get("readyReplicas"), found["Service"]) == (1, address)

    async def original():
        return (await app.kube.get(Service.api, Key(app.name, "web")))["status"]

    await app.settled(0, ["m3"])
    await eventually(in_the_work)
    assert await original() != address
    await app.edit(strategy=mirror("OriginalResource"))

    async def on_the_hub():
        assert await original() == address

    await eventually(on_the_hub)
    await app.edit(policy=pick_n(2))
    await app.status(0, Scheduled="InvalidStrategy")


async def test_a_status_copy_returns_and_its_namespace_cannot_change(app):
    async def copy(unless=None):
        found = await app.kube.get(STATUS_COPIES, Key(app.name, app.name))
        assert found
        assert uid_of(found) != unless
        assert [*conditions(found["sourceStatus"])][-1:] == [PREFIX + "Available"]
        return found

    await app.place(policy=ONLY_M1, statusReportingScope="NamespaceAccessible")
    await app.status(StatusSynced="StatusSyncFailed")
    await app.create()
    await app.settled(None, ["m1"], StatusSynced="StatusSyncSucceeded")
    first = await eventually(copy)
    assert PREFIX + "StatusSynced" not in conditions(first["sourceStatus"])
    await app.remove(STATUS_COPIES, app.name)
    await eventually(lambda: copy(unless=uid_of(first)))
    await app.kube.delete(app.api, app.key, propagation="Orphan")
    await app.gone()
    await app.place(policy=ONLY_M1, statusReportingScope="NamespaceAccessible")
    await app.settled(None, ["m1"], StatusSynced="StatusSyncSucceeded")
    await app.put(Namespace.api, f"{app.name}-other")
    await app.edit(resourceSelectors=[named("Namespace", f"{app.name}-other")])
    await app.status(Scheduled="InvalidResourceSelectors")
