"""Placed Secrets arrive whole, and are nowhere on the bus in the clear."""

import secrets

from kubebus.testing import eventually
from kubebus_schemas.apis.fleet.snapshots import ClusterResourceSnapshot
from kubebus_schemas.apis.fleet.work import Work
from kubebus_schemas.kinds import (
    Secret,
)
from tests.integration.placement.builders import pick_fixed, secret
from tests.integration.placement.checker import KF, annotations_of
from tests.support.witness import encodings, tapped


async def test_large_secrets_are_split_and_never_readable_on_the_bus(app, world):
    password = secrets.token_hex(24).encode()
    bulk = password * (225 * 1024 // len(password))
    async with tapped(world, ">") as tap:
        await app.create()
        for name in "bcd":
            await app.put(Secret.api, name, secret(bulk))
        applied = {"kubectl.kubernetes.io/last-applied-configuration": password.decode()}
        await app.put(Secret.api, "b", annotations=applied)
        await app.place(policy=pick_fixed("m1", "m2"))
        status = await app.settled(0, ["m1", "m2"])
        assert status["clusterResourceSnapshots"] == [f"{app.name}-0-snapshot", f"{app.name}-0-0"]
        assert await app.names(Work) == [f"{app.name}-0"] * 2 + [f"{app.name}-work"] * 2
        copies = await app.copies(Secret.api, "d")
        assert [each["data"] for each in copies.values()] == [secret(bulk)["data"]] * 2
        uids = {name: await app.uids(Secret.api, name) for name in "cd"}

        # The first pushes c into the second part. The second leaves room for all in one.
        await app.put(Secret.api, "a", secret(bulk))
        await app.settled(1, ["m1", "m2"])
        for index, name in ((2, "a"), (3, "b")):
            await app.remove(Secret.api, name)
            await app.settled(index, ["m1", "m2"])

        async def one_work_each():
            assert await app.names(Work) == [f"{app.name}-work"] * 2

        await eventually(one_work_each)
        assert {name: await app.uids(Secret.api, name) for name in "cd"} == uids
        assert await app.copies(Secret.api, "b") == {}

    recorded = b"\n".join(f"{m.subject} {m.headers}".encode() + m.data for m in tap.messages)
    assert len(recorded) > 2 * 3 * len(bulk), "the recording missed the deliveries"
    snapshots = await app.children(ClusterResourceSnapshot)
    hashes = [annotations_of(each).get(KF + "resource-hash", "").encode() for each in snapshots]
    assert [each for each in (*encodings(password), *hashes) if each and each in recorded] == []
    assert any(each in str(snapshots).encode() for each in encodings(password))


async def test_a_secrets_annotations_are_delivered_sealed_and_an_edit_is_noticed(app, world):
    first, second = secrets.token_hex(12), secrets.token_hex(12)
    name = "kapp.k14s.io/original"

    async def delivered(index):
        await app.settled(index, ["m1"])
        return annotations_of((await app.copies(Secret.api, "login"))["m1"])[name]

    async with tapped(world, ">") as tap:
        await app.create()
        await app.put(Secret.api, "login", annotations={name: first})
        await app.place(policy=pick_fixed("m1"))
        assert await delivered(0) == first
        await app.put(Secret.api, "login", annotations={name: second})
        assert await delivered(1) == second
    recorded = b"".join(each.data for each in tap.messages)
    forms = encodings(first.encode()) | encodings(second.encode())
    assert [each for each in forms if each in recorded] == []
