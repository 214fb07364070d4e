"""In-place updates, recreations, partitions and revisions."""

import json
import time

import pytest

from kubebus.testing import eventually
from kubebus_schemas.core.objects import Key
from kubebus_schemas.kinds import ControllerRevision, Pod
from tests.support.sets import (
    ALL_AT_ONCE,
    AVAILABLE,
    RECREATE,
    conditions,
    id_of,
    image_of,
    labels_of,
    name_of,
    partition,
    phase,
    restarts,
    template,
    uids,
    was_drained,
)
from tests.support.world import NODE, SCALE

LAST_POD_STATUS = "collaset.kusionstack.io/last-pod-status"
INCLUDED = "collaset.kusionstack.io/update-included"


async def test_scale_and_update_spend_one_partition(space):
    await space.running(replicas=2, updateStrategy=partition(1))
    await space.edit(replicas=3, template=template("app:v2"))
    await space.settled(replicas=3, updated=2)
    await space.edit(replicas=10, updateStrategy=partition(8))
    await space.settled(replicas=10, updated=2)
    assert sorted(await space.images()) == ["app:v1"] * 8 + ["app:v2"] * 2


async def test_lowering_the_partition_step_by_step(space):
    await space.running(updateStrategy=partition(3))
    first = (await space.status())["currentRevision"]
    await space.edit(template=template("app:v2"))
    for kept in (3, 2, 1):
        await space.edit(updateStrategy=partition(kept))
        await space.settled(updated=3 - kept, currentRevision=first)
        assert (await space.images()).count("app:v1") == kept
    await space.edit(updateStrategy=partition(0))
    second = (await space.settled())["updatedRevision"]
    assert second != first
    await space.status(currentRevision=second)

    await space.edit(updateStrategy=partition(3))
    await space.settled(updated=3)


async def test_the_old_template_rolls_a_broken_canary_back(space):
    await space.running(updateStrategy=partition(2))
    await space.edit(template=template("app:broken"))
    await space.status(updatedReplicas=1, availableReplicas=2)
    await space.edit(template=template())
    await space.settled()


async def test_a_lost_pod_returns_with_its_id_and_revision(space):
    pods = await space.running(updateStrategy={"rollingUpdate": {"byLabel": {}}})
    for id, image in ((1, "app:v2"), (2, "app:v3")):
        await space.edit(template=template(image))
        await space.status(updatedReplicas=0)
        await space.patch_pod(pods[id], labels={INCLUDED: "true"})
        await space.settled(updated=1)
    await space.edit(
        updateStrategy={"rollingUpdate": {"byLabel": None, **partition(2)["rollingUpdate"]}}
    )
    await space.settled(updated=1)

    await space.delete_pod(pods[1])
    (successor,) = await space.pods_where(lambda pod: not uids([pod]) & uids(pods), 1)
    await space.settled(updated=1)
    assert id_of(successor) == 1
    assert await space.images() == ["app:v1", "app:v2", "app:v3"]


async def test_by_label_updates_only_the_labelled_pod(space):
    pods = await space.running(updateStrategy={"rollingUpdate": {"byLabel": {}}})
    await space.edit(template=template("app:v2"))
    await space.settled(updated=0)
    await space.patch_pod(pods[1], labels={INCLUDED: "true"})
    await space.settled(updated=1)
    assert await space.images() == ["app:v1", "app:v2", "app:v1"]
    assert INCLUDED not in labels_of((await space.pods())[1])


async def test_an_in_place_update_keeps_a_sidecar_and_waits_for_the_new_image(space, world):
    (original,) = await space.running(replicas=1)
    await world.stop(SCALE)
    await space.delete_pod(original)
    original["spec"]["containers"].insert(0, {"name": "sidecar", "image": "proxy:v1"})
    injected = await space.clone(original, "web-injected", mesh="on")
    await world.start(SCALE)
    await space.settled(replicas=1)

    # The kubelet is stopped once the pod is drained, so the patch finds the old container running.
    await space.protect([injected])
    await space.edit(template=template("app:v2"))
    await space.status(readyReplicas=0)
    await world.stop(NODE)
    await space.unprotect([injected])
    (patched,) = await space.pods_where(lambda pod: image_of(pod) == "app:v2", 1)
    old = next(c for c in patched["status"]["containerStatuses"] if c["name"] == "main")
    states = json.loads(patched["metadata"]["annotations"][LAST_POD_STATUS])["containerStates"]
    assert list(states) == ["main"]
    assert (states["main"]["latestImage"], states["main"]["lastImageID"]) == (
        "app:v2",
        old["imageID"],
    )
    await space.edit(historyLimit=5)
    await space.status(updatedReplicas=1, operatingReplicas=1)
    # That count alone does not show that the update is still waiting.
    (waiting,) = await space.pods()
    assert LAST_POD_STATUS in waiting["metadata"].get("annotations", {})

    await world.start(NODE)
    await space.settled(replicas=1)
    (pod,) = await space.pods()
    assert uids([pod]) == uids([injected])
    assert [c["image"] for c in pod["spec"]["containers"]] == ["proxy:v1", "app:v2"]
    assert labels_of(pod)["mesh"] == "on"
    assert LAST_POD_STATUS not in pod["metadata"].get("annotations", {})


async def test_an_image_is_patched_only_after_ready_has_gone_false(space):
    await space.running()
    async with space.witness() as seen:
        await space.edit(template=template("app:v2"))
        await space.settled()
        await seen.catch_up()
    first_patched = {name_of(p): p for _, p in reversed(seen.events) if image_of(p) == "app:v2"}
    assert len(first_patched) == 3
    for pod in first_patched.values():
        assert conditions(pod["status"])["Ready"]["status"] == "False"
        assert AVAILABLE not in labels_of(pod)


async def test_a_new_tag_of_the_same_digest_finishes(space):
    digest = "@sha256:" + "0" * 64
    await space.running(replicas=1, template=template(f"app:v1{digest}"))
    await space.edit(template=template(f"app:v2{digest}"))
    await space.settled(replicas=1)
    assert restarts(await space.pods()) == [1]


@pytest.mark.smoke
async def test_an_annotation_restarts_nothing_and_a_variable_recreates(space):
    before = await space.running()
    await space.edit(template=template(annotations={"note": "new"}))
    await space.settled()
    annotated = await space.pods()
    assert uids(annotated) == uids(before)
    assert restarts(annotated) == [0, 0, 0]
    assert all(pod["metadata"]["annotations"] == {"note": "new"} for pod in annotated)

    await space.edit(template=template(env=[{"name": "MODE", "value": "fast"}]))
    await space.settled()
    recreated = await space.pods()
    assert not uids(recreated) & uids(before)
    assert [id_of(pod) for pod in recreated] == [0, 1, 2]


async def test_in_place_only_falls_back_to_recreating(space):
    before = await space.running(replicas=1, updateStrategy={"podUpgradePolicy": "InPlaceOnly"})
    await space.edit(template=template(args=["--fast"]))
    await space.settled(replicas=1)
    assert uids(await space.pods()) != uids(before)


async def test_raising_the_partition_undoes_a_held_update(space):
    pods = await space.running(updateStrategy=ALL_AT_ONCE)
    first = (await space.status())["updatedRevision"]
    await space.protect(pods)
    await space.edit(template=template("app:v2"))
    await space.pods_where(lambda pod: phase(pod, "preparing"), 3)
    await space.status(availableReplicas=0)

    await space.edit(updateStrategy=partition(1))
    (undone,) = await space.pods_where(lambda pod: AVAILABLE in labels_of(pod), 1)
    assert (await space.entries())[id_of(undone)]["Revision"] == first
    await space.unprotect(pods)
    await space.settled(updated=2)
    assert (await space.images())[id_of(undone)] == "app:v1"


async def test_the_operation_delay_is_waited_out(space):
    await space.running(replicas=1, updateStrategy={"operationDelaySeconds": 10})
    await space.edit(template=template("app:v2"))
    (pod,) = await space.pods_where(lambda pod: phase(pod, "operate"), 1)
    await space.pods_where(lambda pod: image_of(pod) == "app:v2", 1)
    assert time.time_ns() >= int(phase(pod, "operate")) + 10 * 10**9


async def test_a_rollback_reuses_the_old_revision_and_numbers_it_highest(space):
    await space.running()
    first = (await space.status())["updatedRevision"]
    await space.edit(template=template("app:v2"))
    second = (await space.settled())["updatedRevision"]
    await space.edit(template=template("app:v1"))
    await space.settled(updatedRevision=first)
    assert await space.revisions() == {second: 2, first: 3}


async def test_the_current_revision_survives_rollouts_that_never_get_ready(space):
    await space.running(historyLimit=1, updateStrategy=ALL_AT_ONCE)
    first = (await space.status())["currentRevision"]
    for attempt in range(5):
        await space.edit(template=template(f"app:broken-{attempt}"))
        status = await space.status(updatedReplicas=3, readyReplicas=0, currentRevision=first)

    async def pruned():
        revisions = await space.revisions()
        assert sorted(revisions.values()) == [1, 5, 6]
        assert {first, status["updatedRevision"]} <= revisions.keys()

    await eventually(pruned)
    await space.edit(template=template("app:v1"))
    await space.settled(updatedRevision=first)


async def test_a_revision_name_that_is_taken_raises_the_collision_count(space):
    await space.running(replicas=0)
    (name,) = await space.revisions()
    await space.kube.patch(
        ControllerRevision.api, space.key(name), {"metadata": {"ownerReferences": None}}
    )
    status = await space.status(collisionCount=1)
    assert set(await space.revisions()) == {name, status["updatedRevision"]}


async def test_a_recreation_to_an_invalid_template_drains_no_pod(space):
    before = await space.running(updateStrategy=RECREATE)
    async with space.witness() as seen:
        mounts = [{"name": "missing", "mountPath": "/data"}]
        await space.edit(template=template("app:v2", volumeMounts=mounts))
        status = await space.status(Update="UpdateFailed", Scale="Scaled", availableReplicas=3)
        await seen.catch_up()
    assert "volumeMounts[0].name: Not found" in conditions(status)["Update"]["message"]
    assert {type for type, _ in seen.events} == {"LISTED"}

    await space.edit(template=template("app:v2"))
    await space.settled()
    assert await space.images() == ["app:v2"] * 3
    assert not uids(await space.pods()) & uids(before)


async def test_an_in_place_change_that_would_be_refused_drains_no_pod(space):
    await space.running()
    async with space.witness() as seen:
        await space.edit(template=template(annotations={"not a key": "x"}))
        await space.status(Update="UpdateFailed", availableReplicas=3)
        await seen.catch_up()
    assert not seen.names_ever(was_drained)


async def test_a_recreation_takes_one_pod_first_and_then_a_quarter(space):
    before = await space.running(replicas=8, updateStrategy=RECREATE)
    await space.protect(before)
    await space.edit(template=template("app:v2"))
    first = await space.pods_where(was_drained, 1)
    await space.status(operatingReplicas=1)
    await space.unprotect(first)
    await space.status(updatedAvailableReplicas=1, operatingReplicas=2, availableReplicas=6)
    await space.unprotect(before)
    await space.settled(replicas=8)


async def test_a_pod_of_an_unknown_revision_is_recreated(space):
    (pod,) = await space.running(replicas=1)
    patch = {"metadata": {"labels": {"controller-revision-hash": "long-gone"}}}
    await space.kube.patch(Pod.api, Key.of(pod), patch)
    await space.pods_where(lambda each: uids([each]) != uids([pod]), 1)
    await space.settled(replicas=1)
    (event,) = await space.event("TargetCurrentRevisionNotFound")
    assert (event["type"], "long-gone" in event["message"]) == ("Warning", True)


async def test_events_tell_each_step_of_a_rollout_once_and_name_the_pods_of_a_scaling(space):
    (first,) = await space.running(replicas=1)
    await space.edit(replicas=2)
    await space.settled(replicas=2)
    (pod,) = [each for each in await space.pods() if name_of(each) != name_of(first)]
    await space.edit(template=template("app:v2"))
    revision = (await space.settled(replicas=2))["updatedRevision"]
    await space.edit(replicas=1, scaleStrategy={"podToDelete": [name_of(pod)]})
    rollout = dict.fromkeys(
        ("TargetUpdateLifecycle", "UpdateTarget", "UpdateTargetFinished"), revision
    )
    for reason, named in (
        rollout | dict.fromkeys(("Scaled", "TargetDeleted"), name_of(pod))
    ).items():
        (event,) = await space.event(reason)
        assert (event["involvedObject"]["name"], named in event["message"]) == ("web", True)
    (event,) = await space.event("BeginScaleInLifecycle")
    assert (event["involvedObject"]["name"], event["type"]) == (name_of(pod), "Normal")
