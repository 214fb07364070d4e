"""A CollaSet service that crashes after any one write still reaches the same end state."""

import pytest

from kubebus.registry.services import find_service
from kubebus.testing import crash_after_every_write, eventually
from tests.support.sets import RECREATE, Space, claim_template, id_of, image_of, labels_of, template
from tests.support.world import LIFECYCLE, SCALE, UPDATE

RETAINED = "kubebus.dev/retained"


async def end_state(space, pods):
    await pods.catch_up()

    async def settled_entries():
        entries = await space.entries()
        assert [len(data) for data in entries.values()] == [3] * len(await space.pods())
        return entries

    entries = await eventually(settled_entries)
    return {
        "created": sorted(map(id_of, pods.of_type("ADDED"))),
        "deleted": len(pods.of_type("DELETED")),
        "pods": [(image_of(pod), sorted(labels_of(pod))) for pod in await space.pods()],
        "entries": [sorted(data) for data in entries.values()],
        "claims": sorted(
            labels_of(claim).get(RETAINED) or str(id_of(claim))
            for claim in (await space.claims()).values()
        ),
        "revisions": sorted((await space.revisions()).values()),
    }


async def scale_out_in_and_delete(space):
    await space.running(replicas=2)
    await space.edit(replicas=1)
    await space.settled(replicas=1)
    await space.delete()
    await space.gone()


async def update_in_place_and_roll_back(space):
    await space.running(replicas=1)
    for image in ("app:v2", "app:v1"):
        await space.edit(template=template(image))
        await space.settled(replicas=1)


async def recreate(space):
    await space.running(replicas=2, updateStrategy=RECREATE)
    await space.edit(template=template("app:v2"))
    await space.settled(replicas=2)


async def replace_and_keep_claims(space, **spec):
    claims = {"volumeClaimTemplates": [claim_template()]} | spec
    await space.running(replicas=1, updateStrategy={"podUpgradePolicy": "Replace"}, **claims)
    await space.edit(template=template("app:v2"))
    await space.settled(replicas=1)
    await space.pods_where(lambda pod: any("replace" in label for label in labels_of(pod)), 0)


async def replace_and_delete_claims(space):
    policy = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}
    await replace_and_keep_claims(space, scaleStrategy=policy)

    async def only_the_new_claim_is_left():
        assert len(await space.claims()) == 1

    await eventually(only_the_new_claim_is_left)


async def update_and_delete(space):
    await space.running(replicas=1)
    await space.edit(template=template("app:v2"))
    await space.settled(replicas=1)
    await space.delete()
    await space.gone()


@pytest.mark.parametrize(
    ("service", "steps", "fewest_writes"),
    [
        (SCALE, scale_out_in_and_delete, 12),
        (SCALE, recreate, 10),
        (SCALE, replace_and_keep_claims, 12),
        (SCALE, replace_and_delete_claims, 12),
        (UPDATE, update_in_place_and_roll_back, 9),
        (UPDATE, recreate, 6),
        (LIFECYCLE, update_and_delete, 9),
    ],
)
async def test_a_crash_after_any_write_changes_nothing(world, service, steps, fewest_writes):
    async def scenario(namespace):
        await world.namespace(namespace)
        space = Space(world, namespace)
        async with space.witness() as pods:
            await steps(space)
            state = await end_state(space, pods)
        # The garbage collector takes a deleted set's revisions in its own time.
        return state | ({} if state["pods"] else {"revisions": None})

    await world.stop(service)
    crashes = await crash_after_every_write(find_service(service), world.settings, scenario)
    assert crashes >= fewest_writes
