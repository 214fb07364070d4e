"""Staged update runs. The history checker verifies the order of every update that they make."""

import asyncio
from datetime import datetime

import pytest

from kubebus import ApiError, Key
from kubebus.testing import eventually
from kubebus_schemas.apis.fleet.overrides import ResourceOverride, ResourceOverrideSnapshot
from kubebus_schemas.apis.fleet.snapshots import ClusterResourceSnapshot
from kubebus_schemas.apis.fleet.staged_updates import ClusterApprovalRequest
from kubebus_schemas.apis.fleet.work import Work
from kubebus_schemas.kinds import Namespace
from tests.integration.placement.builders import (
    named,
    override,
    pick_fixed,
    pick_n,
    preferring,
    rule,
    stage,
)
from tests.integration.placement.checker import KF
from tests.integration.placement.hub import ALL, Tenant, entries, uid_of
from tests.integration.placement.runs import EXTERNAL, Run, reasons_of, stages_of
from tests.support.sets import conditions, labels_of
from tests.support.world import BRIDGE

pytestmark = pytest.mark.usefixtures("staged_update")

AWAITS_RUN = "RolloutControlledByExternalController"
AT_ONCE = stage("all", *ALL, maxConcurrency="100%")
APPROVALS = ClusterApprovalRequest.api


def time_of(part, type):
    return datetime.fromisoformat(conditions(part)[type]["lastTransitionTime"])


async def external(app, **spec):
    await app.create()
    await app.place(strategy=EXTERNAL, **spec)


async def test_only_the_canary_is_filled_until_its_approval_and_its_wait_have_passed(role, world):
    await external(role)
    await role.status(None, dict.fromkeys(ALL, AWAITS_RUN), RolloutStarted=AWAITS_RUN)
    assert await role.children(ClusterResourceSnapshot) == await role.children(Work) == []

    stages = stage("canary", "m2", after=True, wait="2s"), stage("prod", "m1", "m3")
    run = await Run(role).create(*stages, state="Initialize")
    await run.status("set spec.state to Run", Initialized="InitializedSuccessfully")
    assert await role.children(Work) == []
    await role.configure("too late for this run")
    await run.set_state("Run")
    following = asyncio.create_task(world.kubebus("rollout", "status", f"csur/{run.name}"))
    request = await run.request("after-canary")
    assert labels_of(request) == {
        KF + "targetUpdateRun": run.name,
        KF + "targetUpdatingStage": "canary",
        KF + "taskType": "afterStage",
        KF + "isLatestUpdateRunApproval": "true",
    }
    await role.kube.delete(APPROVALS, Key.of(request))
    assert uid_of(await run.request("after-canary")) != uid_of(request)
    await run.approve("after-canary", generation=7)

    async def only_the_wait_has_passed():
        tasks = stages_of(await run.status_now(Progressing="Waiting"))["canary"][
            "afterStageTaskStatus"
        ]
        assert [[*conditions(each)] for each in tasks] == [
            ["ApprovalRequestCreated"],
            ["WaitTimeElapsed"],
        ]

    await eventually(only_the_wait_has_passed)
    assert await role.values() == {"m2": "first"}
    approved = await world.kubebus("approve", run.name)
    assert approved.stdout == f"clusterapprovalrequest/{run.name}-after-canary approved\n"
    followed = await following
    assert followed.returncode == 0, followed.stderr
    assert (
        "1/3 clusters are updated; waiting after the stage canary: it needs `kubebus approve"
        in followed.stdout
    )
    assert followed.stdout.endswith("successfully rolled out\n")
    assert await role.values() == dict.fromkeys(ALL, "first")
    await role.settled(0)
    canary = stages_of(await run.succeeded())["canary"]
    elapsed = time_of(canary["afterStageTaskStatus"][1], "WaitTimeElapsed")
    assert (elapsed - time_of(canary["clusters"][0], "Succeeded")).total_seconds() >= 2
    assert "ApprovalAccepted" in conditions((await run.request("after-canary"))["status"])
    refused = await world.kubebus("approve", run.name)
    assert (refused.returncode, "no run that waits" in refused.stderr) == (1, True)

    await role.kube.delete(run.scope.run.api, run.key)

    async def no_request_is_left():
        assert await role.kube.list(APPROVALS, "", f"{KF}targetUpdateRun={run.name}") == []

    await eventually(no_request_is_left)
    with pytest.raises(ApiError, match="cannot change back"):
        await role.edit(strategy={"type": "RollingUpdate"})


async def test_a_rollback_reverts_the_canary_first_and_a_stopped_run_moves_nothing(
    role, world, service
):
    await role.running()
    before = await role.children(Work)
    await role.edit(strategy=EXTERNAL)
    await role.configure("second")
    await role.settled(0)
    assert await role.children(Work) == before
    await (await Run(role, "update").create(AT_ONCE)).succeeded()
    assert await role.values() == dict.fromkeys(ALL, "second")

    stages = stage("canary", "m2"), stage("prod", "m1", "m3", before=True)
    run = await Run(role, "rollback").create(*stages, resourceSnapshotIndex="0")
    await run.request("before-prod")
    await run.set_state("Stop")
    status = await run.status(Progressing="Stopped")
    assert {c["observedGeneration"] for c in stages_of(status)["canary"]["conditions"]} == {2}
    await run.approve("before-prod")
    mixed = await role.status(
        "", dict.fromkeys(ALL, "AllWorkAreAvailable"), RolloutStarted=AWAITS_RUN
    )
    assert {at: e["observedResourceIndex"] for at, e in entries(mixed).items()} == {
        "m1": "1",
        "m2": "0",
        "m3": "1",
    }

    # After a wipe, a report shows that the run has been reconciled since its approval.
    await world.stop(BRIDGE)
    await world.restart_nats(wipe=True)
    mark = world.audit_mark()
    await world.start(BRIDGE)

    async def has_reported():
        described = await world.describe(run.scope.run.api, run.key)
        assert [each.service for each in described.services if each.report] == ["staged-update"]

    await eventually(has_reported)
    assert [each for each in world.writes(mark) if role.name in each] == []
    assert await role.values() == {"m1": "second", "m2": "first", "m3": "second"}
    await run.set_state("Run")
    await run.succeeded()
    await role.settled(0)
    assert await role.values() == dict.fromkeys(ALL, "first")
    assert len(await role.children(ClusterResourceSnapshot)) == 2


async def test_two_of_three_update_at_once_at_70_percent_in_the_order_of_a_label(role, members):
    for name, rank in {"m1": "10", "m2": "9", "m3": "2"}.items():
        await members[name].edit(labels={"rank": rank})
        await members[name].stop_agent()
    await external(role)
    run = await Run(role).create(stage("all", *ALL, maxConcurrency="70%", sortingLabelKey="rank"))
    status = await run.status("updating m3, m2 in", Progressing="Progressing")
    assert [each["clusterName"] for each in status["stagesStatus"][0]["clusters"]] == [
        "m3",
        "m2",
        "m1",
    ]
    assert (await role.bindings())["m1"]["spec"]["state"] == "Scheduled"
    await run.set_state("Stop")
    await run.status(Progressing="Stopping")
    for member in members:
        await member.start_agent()
    await run.status(Progressing="Stopped")
    assert sorted(await role.copies()) == ["m2", "m3"]


async def test_clusters_that_are_no_longer_picked_are_emptied_last(role):
    await external(role, policy=pick_fixed(*ALL))
    await (await Run(role, "fill").create(AT_ONCE)).succeeded()
    await role.edit(policy=pick_fixed("m3"))
    await role.configure("second")
    run = await Run(role).create(
        stage("canary", "m2", after=True), stage("prod", "m1", "m3", after=True)
    )
    await run.request("after-prod")
    assert await role.values() == {"m1": "first", "m2": "first", "m3": "second"}
    await run.approve("after-prod")
    status = await run.succeeded()
    assert await role.values() == {"m3": "second"}
    assert reasons_of(stages_of(status)["canary"])["Succeeded"] == "StageUpdatingSkippedNoClusters"
    assert [each["clusterName"] for each in status["deletionStageStatus"]["clusters"]] == [
        "m1",
        "m2",
    ]


async def test_a_run_that_cannot_be_planned_fails_and_changes_nothing(role, world):
    await external(role)
    rolling, short, wrong = (role.sibling(each) for each in ("rolling", "short", "wrong"))
    await rolling.place()
    await short.place(strategy=EXTERNAL, policy=pick_n(4))
    await wrong.place(strategy=EXTERNAL, resourceSelectors=[named("Namespace", "kube-system")])
    cases = {
        "m3 is in no stage": ([stage("a", "m1", "m2")], {}),
        "m1 is in the stages a and b": ([stage("a", *ALL), stage("b", "m1")], {}),
        "two stages are called a": ([stage("a", *ALL), stage("a", "m9")], {}),
        "give m1 that label": ([stage("a", *ALL, sortingLabelKey="rank")], {}),
        "waitTime must be more than 0s": ([stage("a", *ALL, wait="0s")], {}),
        "no snapshot of index '7'": ([], {"resourceSnapshotIndex": "7"}),
        "no ClusterStagedUpdateStrategy '../x'": ([], {"stagedRolloutStrategyName": "../x"}),
        "no ClusterResourcePlacement 'a/b'": ([], {"placementName": "a/b"}),
        "spec.strategy.type to External": ([], {"placementName": rolling.name}),
        "picked 3 of 4": ([], {"placementName": short.name}),
        "reserved namespace kube-system": ([], {"placementName": wrong.name}),
    }
    runs = {
        complaint: await Run(role, f"run-{number}").create(*stages, **fields)
        for number, (complaint, (stages, fields)) in enumerate(cases.items())
    }
    for complaint, run in runs.items():
        status = await run.status(Initialized="InitializedFailed")
        assert complaint in conditions(status)["Initialized"]["message"]
    assert await role.children(ClusterResourceSnapshot) == await role.children(Work) == []
    await wrong.status(Scheduled="InvalidResourceSelectors")
    waited = await world.kubebus("wait", f"csur/{run.name}", "--for=rollout")
    assert (waited.returncode, complaint in waited.stderr) == (3, True)


async def test_a_run_aborts_when_its_plan_no_longer_fits(role, members):
    await members["m1"].edit(labels={"rank": "1"})
    await members["m3"].edit(labels={"rank": "2"})
    await external(role, policy=pick_n(3))
    stages = stage("canary", "m2"), stage("prod", "m1", "m3", before=True, sortingLabelKey="rank")

    async def overtake():
        await (await Run(role, "rollback").create(stage("all", *ALL, maxConcurrency=3))).succeeded()

    changes = {
        "changed the stage prod": lambda: members["m1"].edit(labels={"rank": "3"}),
        "changed the binding of m2": overtake,
        "applyStrategy has changed": lambda: role.edit(
            strategy={"applyStrategy": {"allowCoOwnership": True}}
        ),
        "policy has changed": lambda: role.edit(policy=preferring(1, a="b")),
        "numberOfClusters has changed": lambda: role.edit(policy=pick_n(4)),
        "has been deleted": role.delete,
    }
    for number, (complaint, change) in enumerate(changes.items()):
        await role.edit(policy=pick_n(3))
        run = await Run(role, f"run-{number}").create(*stages)
        await run.request("before-prod")
        await change()
        status = await run.status(complaint, Succeeded="Failed")
        assert reasons_of(stages_of(status)["prod"])["Succeeded"] == "StageUpdatingFailed"


async def test_a_tenants_run_keeps_the_overrides_that_it_was_planned_with(app, world, members):
    def setting(value):
        return override(named("ConfigMap", "settings"), rule(("replace", "/data/value", value)))

    tenant = Tenant(world, members, app.name)
    for member in members:
        await member.kube.create(Namespace.api, {"metadata": {"name": app.name}})
    await tenant.create()
    await tenant.put(ResourceOverride.api, "own", setting("planned"))
    await tenant.place(strategy=EXTERNAL, policy=pick_fixed("m1", "m2"))
    run = await Run(tenant).create(stage("canary", "m2", after=True), stage("prod", "m1"))
    await run.status(f"approve {run.name}-after-canary -n {app.name}`")
    await run.request("after-canary")
    await tenant.put(ResourceOverride.api, "own", setting("edited"))
    assert (
        await world.kubebus("approve", f"{run.name}-after-canary", "-n", app.name)
    ).returncode == 0
    await run.succeeded()
    assert await tenant.values() == {"m1": "planned", "m2": "planned"}

    # The snapshot's name recurs, so only its UID shows that the override is another.
    later = await Run(tenant, "later").create(stage("all", "m1", "m2"), state="Initialize")
    await later.status(Initialized="InitializedSuccessfully")
    snapshots = ResourceOverrideSnapshot.api
    await tenant.remove(snapshots, "own-1")
    await eventually(lambda: tenant.kube.get(snapshots, Key(app.name, "own-1")))
    await later.set_state("Run")
    await later.status("own-1", "is gone", Succeeded="Failed")
    assert await tenant.values() == {"m1": "planned", "m2": "planned"}
