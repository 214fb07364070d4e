from kubebus.testing import eventually
from kubebus_schemas.kinds import Pod
from tests.support.sets import (
    CLAIMS,
    RECREATE,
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

MOUNTS = [{"name": "data", "mountPath": "/data"}]


def stateful(image="app:v1", size="1Gi", **spec):
    overridden = {"volumes": [{"name": "data", "emptyDir": {}}]}
    return {
        "template": template(image, volumeMounts=MOUNTS, pod=overridden),
        "volumeClaimTemplates": [claim_template(size)],
        **spec,
    }


async def mounted(space):
    """The UID of each pod's claim, as a name can come back."""
    claims = await space.claims()
    return [claims[claims_of(pod)["data"]]["metadata"]["uid"] for pod in await space.pods()]


async def only_these_claims(space, expected):
    async def check():
        assert uids((await space.claims()).values()) == set(expected)

    await eventually(check)


async def test_each_id_keeps_its_claim_until_it_is_scaled_in(space):
    pods = await space.running(**stateful(updateStrategy=RECREATE))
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


async def test_a_changed_template_gives_new_pods_and_claims_and_the_old_claims_go(space):
    before = await space.running(**stateful())
    first = await mounted(space)
    await space.edit(**stateful(size="2Gi"))
    await space.settled()
    second = await mounted(space)
    assert not uids(await space.pods()) & uids(before)
    assert not set(second) & set(first)
    await only_these_claims(space, second)
    sizes = [c["spec"]["resources"]["requests"]["storage"] for c in (await space.claims()).values()]
    assert sizes == ["2Gi"] * 3

    await space.edit(template=template(), volumeClaimTemplates=None)
    await space.settled()
    await only_these_claims(space, [])


async def test_a_rollback_from_pods_that_never_served_returns_to_the_old_claims(space):
    await space.running(replicas=1, **stateful())
    first = await mounted(space)
    await space.edit(**stateful("app:broken", "2Gi"))
    await space.status(updatedReplicas=1, scheduledReplicas=1, availableReplicas=0)
    await space.edit(**stateful())
    await space.settled(replicas=1)
    assert await mounted(space) == first
    await only_these_claims(space, first)


async def test_retained_claims_are_mounted_again_after_scaling_and_after_deletion(space, world):
    spec = stateful(scaleStrategy=retention())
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
    (pod,) = await space.running(replicas=1, **stateful())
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
        await space.edit(**stateful(size="-1Gi"))
        status = await space.status(Update="UpdateFailed")
        assert "must be greater than zero" in conditions(status)["Update"]["message"]
        await space.edit(**stateful(size="2Gi"))
        await space.status(Update="UpdateFailed", Scale="Scaled")
        await space.edit(replicas=2, **stateful())
        status = await space.status(Update="Updated", Scale="ScaleOutFailed")
        assert "persistentvolumeclaims=1" in conditions(status)["Scale"]["message"]
        await seen.catch_up()
        await claims.catch_up()
    assert {type for type, _ in seen.events + claims.events} == {"LISTED"}
