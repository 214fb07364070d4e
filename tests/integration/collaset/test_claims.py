"""Volume claims through scaling, edits of their templates, and deletion of the set."""

import pytest

from kubebus.testing import eventually
from kubebus_schemas.core.objects import Api, Key
from kubebus_schemas.kinds import Pod
from kubebus_services.collaset.model.labels import CLAIM_TEMPLATE
from tests.support.sets import (
    CLAIMS,
    RECREATE,
    RETAINED,
    claim_template,
    claims_of,
    conditions,
    id_of,
    labels_of,
    name_of,
    retention,
    template,
    uids,
)

CLASSES = Api("storage.k8s.io", "v1", "StorageClass", "storageclasses", namespaced=False)
DELETING = retention("Delete", "Delete")
MOUNTS = [{"name": "data", "mountPath": "/data"}]


def stateful(image="app:v1", size="1Gi", **spec):
    overridden = {"volumes": [{"name": "data", "emptyDir": {}}]}
    return {
        "template": template(image, volumeMounts=MOUNTS, pod=overridden),
        "volumeClaimTemplates": [claim_template(size)],
        **spec,
    }


async def mounted(space, volume="data"):
    """The UID of each pod's claim. A name would not do, because a new claim can reuse it."""
    claims = await space.claims()
    return [claims[claims_of(pod)[volume]]["metadata"]["uid"] for pod in await space.pods()]


async def only_these_claims(space, expected):
    async def check():
        assert uids((await space.claims()).values()) == set(expected)

    await eventually(check)


async def test_under_delete_each_id_keeps_its_claim_until_it_is_scaled_in(space):
    pods = await space.running(**stateful(updateStrategy=RECREATE, scaleStrategy=DELETING))
    claims, first = await space.claims(), await mounted(space)
    for pod in pods:
        claim = claims[claims_of(pod)["data"]]
        assert name_of(claim).startswith("web-data-")
        assert id_of(claim) == id_of(pod)
        assert labels_of(claim).items() >= {
            ("app", "web"),
            ("kusionstack.io/control", "true"),
            ("collaset.kusionstack.io/pvc-template-name", "data"),
        }
        assert [volume for volume in pod["spec"]["volumes"] if "emptyDir" in volume] == []

    await space.delete_pod(pods[0])
    await space.edit(**stateful("app:v2", "1024Mi"))
    await space.settled()
    assert not uids(await space.pods()) & uids(pods)
    assert await mounted(space) == first

    await space.edit(replicas=2)
    await space.settled(replicas=2)
    await only_these_claims(space, await mounted(space))
    await space.edit(replicas=3)
    await space.settled()
    assert len(set(await mounted(space)) & set(first)) == 2

    await space.delete()
    await only_these_claims(space, [])


async def claims_where(space, holds):
    async def check():
        claims = (await space.claims()).values()
        assert claims
        assert all(map(holds, claims)), claims

    await eventually(check)


@pytest.mark.parametrize("policy", ["InPlaceIfPossible", "Recreate", "Replace"])
async def test_claims_grow_and_get_new_metadata_and_no_pod_is_touched(space, policy):
    strategy = {"podUpgradePolicy": policy}
    await space.running(**stateful(updateStrategy=strategy, scaleStrategy=DELETING))
    first = await mounted(space)
    async with space.witness() as seen:
        await space.edit(**stateful(size="2Gi"))
        await claims_where(space, lambda claim: claim["status"]["capacity"] == {"storage": "2Gi"})
        labelled = claim_template("2Gi")
        labelled["metadata"] |= {"labels": {"backup": "daily"}, "annotations": {"note": "new"}}
        await space.edit(volumeClaimTemplates=[labelled])
        await claims_where(space, lambda claim: labels_of(claim).get("backup") == "daily")
        await claims_where(space, lambda claim: claim["metadata"]["annotations"]["note"] == "new")
        await space.settled(ClaimsUpToDate="UpToDate")
        await seen.catch_up()
    assert {type for type, _ in seen.events} == {"LISTED"}
    assert uids((await space.claims()).values()) == set(first)


async def test_a_class_that_cannot_expand_is_reported_until_it_can(space):
    name = space.namespace
    await space.kube.create(
        CLASSES, {"metadata": {"name": name}, "provisioner": "kubebus.dev/simulated"}
    )
    await space.running(volumeClaimTemplates=[claim_template(storageClassName=name)])
    first, larger = await mounted(space), claim_template("2Gi", storageClassName=name)
    larger["metadata"]["labels"] = {"backup": "daily"}
    await space.edit(replicas=4, volumeClaimTemplates=[larger])
    status = await space.settled(replicas=4, ClaimsUpToDate="ExpansionRefused")
    assert "must support resize" in conditions(status)["ClaimsUpToDate"]["message"]
    assert (await space.event("ExpansionRefused"))[0]["type"] == "Warning"
    await claims_where(space, lambda claim: "backup" in labels_of(claim))

    await space.kube.patch(CLASSES, Key("", name), {"allowVolumeExpansion": True})
    await space.edit(historyLimit=5)
    await space.status(ClaimsUpToDate="UpToDate")
    await claims_where(space, lambda claim: claim["status"]["capacity"] == {"storage": "2Gi"})
    assert (await mounted(space))[:3] == first
    await space.kube.delete(CLASSES, Key("", name))


async def test_any_other_edit_reaches_only_new_claims_and_says_how_to_get_one(space):
    await space.running(replicas=2, **stateful(size="2Gi", scaleStrategy=DELETING))
    first = await mounted(space)
    changed = [claim_template("1Gi", accessModes=["ReadWriteMany"])]
    await space.edit(replicas=3, volumeClaimTemplates=changed, template=template(args=["-v"]))
    status = await space.settled(ClaimsUpToDate="TemplateChanged")
    message = conditions(status)["ClaimsUpToDate"]["message"]
    for part in ("accessModes, resources.requests.storage", "2 differ", "to-replace"):
        assert part in message
    assert (await mounted(space))[:2] == first

    # Both of the ways that the message gives.
    one, other, _ = await space.pods()
    await space.patch_pod(one, labels={"collaset.kusionstack.io/to-replace": "true"})
    await space.kube.delete(CLAIMS, space.key(claims_of(other)["data"]))
    await space.delete_pod(other)
    await claims_where(space, lambda claim: claim["spec"]["accessModes"] == ["ReadWriteMany"])
    await space.settled(ClaimsUpToDate="UpToDate")


def volumes(*names):
    mounts = [{"name": name, "mountPath": "/data"} for name in names]
    claims = [claim_template(name=name) for name in names]
    return {"template": template(volumeMounts=mounts), "volumeClaimTemplates": claims}


@pytest.mark.parametrize("policy", [retention(), DELETING], ids=["Retain", "Delete"])
async def test_a_renamed_or_removed_template_keeps_its_claims(space, policy):
    await space.running(replicas=2, scaleStrategy=policy, **volumes("data"))
    first = await mounted(space)
    await space.edit(**volumes("store"))
    await space.settled(replicas=2)
    assert await mounted(space, "store") == first

    await space.edit(**volumes())
    await space.settled(replicas=2, ClaimsUpToDate=None)
    await claims_where(space, lambda claim: labels_of(claim).get(RETAINED) == "TemplateRemoved")

    await space.edit(**volumes("store"))
    await space.settled(replicas=2)
    assert await mounted(space, "store") == first
    await claims_where(space, lambda claim: RETAINED not in labels_of(claim))
    await only_these_claims(space, first)


async def test_a_set_that_returns_under_any_template_name_mounts_its_renamed_claims(space):
    await space.running(replicas=2, **volumes("data"))
    first = await mounted(space)
    await space.edit(replicas=1, **volumes("store"))
    await claims_where(space, lambda claim: labels_of(claim)[CLAIM_TEMPLATE] == "store")

    for name in ("data", "third"):
        await space.delete()
        await space.gone()
        await space.running(replicas=2, **volumes(name))
        assert await mounted(space, name) == first
        await claims_where(space, lambda claim, n=name: labels_of(claim)[CLAIM_TEMPLATE] == n)
    await only_these_claims(space, first)


async def test_a_rename_that_is_ambiguous_is_reported_and_drains_no_pod(space):
    await space.running(replicas=1, volumeClaimTemplates=[claim_template(name=n) for n in "ab"])
    async with space.witness() as seen:
        await space.edit(volumeClaimTemplates=[claim_template(name=name) for name in "xy"])
        status = await space.status(Update="AmbiguousClaimTemplates")
        await seen.catch_up()
    assert "one change at a time" in conditions(status)["Update"]["message"]
    assert {type for type, _ in seen.events} == {"LISTED"}


async def test_a_rollback_from_pods_that_never_served_returns_to_the_old_claims(space):
    await space.running(replicas=1, **stateful())
    first = await mounted(space)
    await space.edit(**stateful("app:broken", "2Gi"))
    await space.status(updatedReplicas=1, scheduledReplicas=1, availableReplicas=0)
    await space.edit(**stateful())
    await space.settled(replicas=1)
    assert await mounted(space) == first
    await only_these_claims(space, first)


@pytest.mark.parametrize("policy", [{}, {"persistentVolumeClaimRetentionPolicy": {}}])
async def test_claims_are_mounted_again_after_scaling_and_after_deletion(space, world, policy):
    spec = stateful(scaleStrategy=policy)
    await space.running(**spec)
    first = await mounted(space)
    for replicas in (1, 3):
        await space.edit(replicas=replicas)
        await space.settled(replicas=replicas)
    assert await mounted(space) == first

    for cascade in ("background", "foreground"):

        async def guarded():
            claims = (await space.claims()).values()
            owners = [{ref["kind"] for ref in c["metadata"]["ownerReferences"]} for c in claims]
            assert owners == [{"CollaSet", "Namespace"}] * 3

        await eventually(guarded)
        await world.kubectl("-n", space.namespace, "delete", "cls/web", f"--cascade={cascade}")
        await space.gone()
        await space.running(**spec)
        assert await mounted(space) == first

    await space.edit(scaleStrategy=retention(when_deleted="Delete"))
    await space.delete()
    await only_these_claims(space, [])


async def test_a_claim_that_another_pod_uses_outlives_a_scale_in(space):
    (pod,) = await space.running(replicas=1, **stateful(scaleStrategy=DELETING))
    first = await mounted(space)
    volumes = [volume for volume in pod["spec"]["volumes"] if volume["name"] == "data"]
    spec = template(pod={"volumes": volumes})["spec"]
    await space.kube.create(Pod.api, {"metadata": space.key("backup")._asdict(), "spec": spec})
    await space.edit(replicas=0)
    await space.settled(replicas=0)

    async def freed():
        assert await space.entries() == {}

    await eventually(freed)
    assert uids((await space.claims()).values()) == set(first)


async def test_a_claim_that_cannot_be_made_is_reported_and_drains_no_pod(space):
    await space.quota(persistentvolumeclaims=1)
    await space.running(replicas=1, **stateful())
    async with space.witness() as seen, space.witness(CLAIMS) as claims:
        await space.edit(volumeClaimTemplates=[claim_template(), claim_template("-1Gi", "logs")])
        status = await space.status(Update="UpdateFailed")
        assert "must be greater than zero" in conditions(status)["Update"]["message"]
        await space.edit(volumeClaimTemplates=[claim_template(), claim_template(name="logs")])
        await space.status(Update="UpdateFailed", Scale="Scaled")
        await space.edit(replicas=2, **stateful())
        status = await space.status(Update="Updated", Scale="ScaleOutFailed")
        assert "persistentvolumeclaims=1" in conditions(status)["Scale"]["message"]
        await seen.catch_up()
        await claims.catch_up()
    assert {type for type, _ in seen.events + claims.events} == {"LISTED"}
