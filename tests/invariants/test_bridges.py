"""I5, I9: active bridges split the resources, and one continues the mirrors that another left."""

import asyncio
import signal

import pytest

from kubebus.testing import eventually
from kubebus_bridge.mirror import loader, writer
from kubebus_bridge.service import service as bridge
from kubebus_schemas.kinds import ConfigMap
from kubebus_schemas.wire.views import Route, View, shard_of
from tests.support.mirrors import declare, mirrored_entries
from tests.support.proxies import ApiProxy
from tests.support.releases import last_release
from tests.support.world import BRIDGE, SUBJECTS


async def resources_of_each_bridge(world):
    replicas = (await world.ready(BRIDGE)).service(BRIDGE).replicas
    return sorted(({view.resource for view in r.activity.mirrors} for r in replicas), key=len)


async def test_a_bridge_that_is_stuck_on_pods_delays_no_other_kind(space, world, widgets):
    await world.stop(BRIDGE)
    first = world.spawn_custom(BRIDGE, "--lease-seconds=600")
    async with world.running(widgets.service()):
        await space.running(replicas=1)
        watches = await world.watches("pods")
        await world.start(BRIDGE)

        async def split():
            pods, others = await resources_of_each_bridge(world)
            assert (pods, "pods" in others, widgets.api.resource in others) == (
                {"pods"},
                False,
                True,
            )
            assert await world.watches("pods") <= watches

        await eventually(split)
        first.process.send_signal(signal.SIGSTOP)
        try:
            await widgets.create(size=1)
            await widgets.status(size=1)
            waited = await world.kubebus(
                "wait", f"{widgets.api.resource}/a", "-n", space.namespace, "--for=condition=Ready"
            )
            assert waited.returncode == 0, waited.stderr
        finally:
            first.process.send_signal(signal.SIGCONT)


async def test_bridges_of_this_release_and_the_last_replace_each_other(world, widgets, tmp_path):
    async def holders(*expected):
        """Waits for these numbers of shards, and for an edit to be served."""

        async def check():
            replicas = (await world.overview()).service(BRIDGE).replicas
            assert sorted(len(each.shards) for each in replicas) == sorted(expected)
            assert all(bool(each.shards) == bool(each.activity.mirrors) for each in replicas)

        await eventually(check)
        size = (await widgets.get())["spec"]["size"] + 1
        await widgets.edit(size=size)
        await widgets.status(size=size)

    env = await last_release(tmp_path)
    async with world.running(widgets.service()):
        await widgets.create(size=1)
        current = [*world.replicas(BRIDGE), world.spawn_custom(BRIDGE)]
        await holders(15, 1)
        earlier = world.spawn_custom(BRIDGE, env=env)
        await holders(16, 0, 0)
        for each in current:
            await each.stop()
        await holders(1)
        for _ in range(2):
            world.spawn(BRIDGE)
        await holders(1, 0, 0)
        await earlier.stop()
        await holders(15, 1)


@pytest.fixture
async def held_load(monkeypatch):
    """Makes every mirror count as large, and its reading wait until the event is set."""
    released, read = asyncio.Event(), loader.MirrorLoader.read_until_later_message

    async def held(self):
        await released.wait()
        await read(self)

    monkeypatch.setattr(writer, "_LARGE_MIRROR", 0)
    monkeypatch.setattr(loader.MirrorLoader, "read_until_later_message", held)
    return released


async def test_events_are_mirrored_while_a_large_mirror_is_still_being_read(
    space, world, held_load
):
    view = View(ConfigMap.api, Route("field", path=("data", "of")), namespaces=(space.namespace,))

    async def put(name, parent):
        body = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"of": parent}}
        body["metadata"] = {"name": name}
        await space.kube.patch(ConfigMap.api, space.key(name), body, type="apply")

    async def mirror_has(**expected):
        async def check():
            entries = await mirrored_entries(world, view)
            found = [(each["key"][1], each["parents"][0][1]) for each in entries]
            assert sorted(found) == sorted(expected.items())

        await eventually(check)

    async def counted(objects):
        (health,) = [each for each in (await world.overview()).views if each.name == view.name]
        assert (health.state, health.objects) == ("complete", objects)

    a, *others = (f"parent-{number}" for number in range(50))
    b = next(each for each in others if shard_of(space.key(each)) != shard_of(space.key(a)))
    withdraw = await declare(world, space.namespace, view)
    for name in ("kept", "moved", "deleted", "later"):
        await put(name, a)
    await mirror_has(kept=a, moved=a, deleted=a, later=a)
    epoch = (await world.marker(view))["epoch"]
    await world.stop(BRIDGE)
    await put("moved", b)
    await space.kube.delete(ConfigMap.api, space.key("deleted"))
    async with world.running(bridge):
        await mirror_has(kept=a, moved=b, later=a)
        held_load.set()
        await eventually(lambda: counted(3))
        await space.kube.delete(ConfigMap.api, space.key("later"))
        await mirror_has(kept=a, moved=b)
        assert (await world.marker(view))["epoch"] == epoch
        await withdraw()


async def test_junk_that_is_found_after_the_watch_has_resumed_causes_a_list(
    space, world, held_load
):
    view = View(ConfigMap.api, Route("name"), namespaces=(space.namespace,))

    async def listed_after(epoch):
        marker = await world.marker(view)
        assert (marker["state"], marker["epoch"] > epoch) == ("complete", True)
        return marker["epoch"]

    withdraw = await declare(world, space.namespace, view)
    epoch = await eventually(lambda: listed_after(0))
    await world.stop(BRIDGE)
    async with world.stream(SUBJECTS.mirror(view.name)) as client:
        await client.put(junk := client.stream.subject("0.ns.junk"), b"junk")
        async with world.running(bridge):
            held_load.set()
            await eventually(lambda: listed_after(epoch))
            assert await client.last(junk) is None
            await withdraw()


async def test_a_watch_asks_only_for_metadata_until_a_view_needs_more(world, widgets):
    whole = View(widgets.api, Route("name"))
    asked, open_watches = [], []

    async def note(request, forward):
        if widgets.tag not in request.path or request.query.get("limit") == "1":
            return await forward()
        asked.append(kind := "metadata" if "Metadata" in request.headers["Accept"] else "whole")
        open_watches.append(kind)
        try:
            return await forward()
        finally:
            open_watches.remove(kind)

    async def mirrored(view, **expected):
        await world.mirrored(view, widgets.key())
        (entry,) = await mirrored_entries(world, view)
        assert entry["body"].get("spec", {}).get("size") == expected.get("size")

    await world.stop(BRIDGE)
    await widgets.create(size=1)
    async with ApiProxy(world).serving() as proxy:
        proxy.intercept = note
        async with world.running(bridge, kubeconfig=proxy.kubeconfig):
            metadata = View(widgets.api, Route("name"), projection="metadata")
            withdrawals = [await declare(world, f"{widgets.tag}-metadata", metadata)]
            await mirrored(metadata)
            await widgets.edit(size=2)
            await mirrored(metadata)
            assert set(asked) == {"metadata"}
            withdrawals.append(await declare(world, f"{widgets.tag}-whole", whole))
            await eventually(lambda: open_watches == ["whole"] and asked.count("whole") > 1)
            await widgets.edit(size=3)
            await mirrored(metadata)
            await mirrored(whole, size=3)
            for withdraw in withdrawals:
                await withdraw()
