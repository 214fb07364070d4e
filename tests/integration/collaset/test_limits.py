"""The limits on `replicas`: the stated one, a quota, and the size of a ResourceContext."""

import pytest

from kubebus.kube.errors import ApiError
from kubebus_schemas.collaset import CollaSet, ResourceContext
from tests.integration.collaset import crds
from tests.support.sets import conditions, uids

TOO_MANY = "spec.replicas.*less than or equal to 200000"


async def scale(space, name, replicas):
    body = {"spec": {"replicas": replicas}}
    await space.kube.patch(CollaSet.api, space.key(name), body, subresource="scale")


async def test_a_stored_set_with_too_many_replicas_stalls_and_can_be_mended(space, world):
    async with crds.installed(world):
        pods = await space.running(replicas=2)
        await space.edit(replicas=2_000_000_000)
        await space.create("doomed", replicas=2_000_000_000)
        for name in ("doomed", "web"):
            status = await space.status(name, Scale="InvalidSpec", Stalled="InvalidSpec")
    assert "spec.replicas of CollaSet web" in conditions(status)["Stalled"]["message"]
    assert {event["type"] for event in await space.event("InvalidSpec")} == {"Warning"}

    with pytest.raises(ApiError, match=TOO_MANY):
        await space.create("new", replicas=200_001)
    with pytest.raises(ApiError, match=TOO_MANY):
        await scale(space, "web", 200_001)
    await space.edit(minReadySeconds=0, historyLimit=5)
    await space.status(Stalled="InvalidSpec")
    await space.delete("doomed")
    await space.gone("doomed")
    await scale(space, "web", 2)
    await space.settled(replicas=2)
    assert uids(await space.pods()) == uids(pods)


async def test_a_huge_set_fills_its_quota_with_few_ids_and_follows_it_up(space):
    await space.quota(pods=2)
    await space.create(replicas=150_000)
    for room in (2, 3):
        await space.quota(pods=room)
        await space.status(replicas=room, Scale="ScaleOutFailed")
        assert len(await space.entries()) <= room + 32


async def test_a_context_that_etcd_refuses_is_reported_as_full(space):
    await space.running(replicas=1)
    context = await space.kube.get(ResourceContext.api, space.key())

    async def pad(size):
        neighbour = {"id": 99, "data": {"Owner": "neighbour", "Padding": "x" * size}}
        body = {"spec": {"contexts": [*context["spec"]["contexts"], neighbour]}}
        await space.kube.patch(ResourceContext.api, space.key(), body)

    await pad(2**20)
    await space.edit(replicas=2)
    status = await space.status(replicas=1, Scale="ResourceContextFull")
    assert "stays at 1 of 2 replicas" in conditions(status)["Scale"]["message"]

    # A replacement is allowed beyond that, until etcd itself refuses.
    fits, too_large = 3 * 2**19 - 2048, 3 * 2**19
    while too_large - fits > 32:
        try:
            await pad(size := (fits + too_large) // 2)
            fits = size
        except ApiError:
            too_large = size
    await pad(fits)
    await space.edit(replicas=1)
    await space.status(Scale="Scaled")
    (pod,) = await space.pods()
    await space.patch_pod(pod, labels={"collaset.kusionstack.io/to-replace": "true"})

    status = await space.status(Scale="ResourceContextFull")
    assert "would pass etcd's limit" in conditions(status)["Scale"]["message"]
    await pad(0)
    await space.pods_where(lambda each: uids([each]) != uids([pod]), 1)
