"""No message stops a process, and what an invalid one replaced is put back."""

import asyncio
import json

import pytest

import kubebus as kb
from kubebus.bus.connection import connected
from kubebus.bus.errors import BusError
from kubebus.bus.ordered_consumer import read_all
from kubebus.bus.streams import StreamClient
from kubebus.runtime.tasks import alongside
from kubebus.testing import eventually
from kubebus_schemas.kinds import Pod
from kubebus_schemas.wire.subjects import POSITION_SUFFIX, Stream
from kubebus_services.collaset.scale.service import controller
from tests.support.junk import BODIES, HEADERS, TOKENS, publish_raw
from tests.support.widgets import WidgetStatus
from tests.support.world import BRIDGE, SCALE, SERVICES, SUBJECTS

PODS, SETS = SUBJECTS.mirror(controller.owns[Pod].name), SUBJECTS.mirror(controller.view.name)
SET = "apps_kusionstack_io.collasets"


async def stored(world, stream, filter):
    async with world.stream(stream) as client:
        try:
            return await read_all(client, [stream.subject(filter)])
        except BusError as error:
            raise AssertionError(str(error)) from None


async def publish_junk(world, space, valid, first):
    """Overwrites the valid messages, and adds others beside them and on every other subject."""
    here, odd = f"{SET}.{space.namespace}", [each.decode("latin-1") for each in TOKENS]
    subjects = [
        *valid,
        *(PODS.subject(each) for each in ("no-shard", "99.a.b", "3.a.b", "3", *odd)),
        *(SUBJECTS.status.subject(here, each) for each in ("absent", "a.b", *odd)),
        *(SUBJECTS.reports.subject(here, "absent", each) for each in (SCALE, *odd)),
        *(SUBJECTS.history.subject(here, each) for each in ("web", *odd)),
        *(SUBJECTS.presence.subject(each, "replica", "junk") for each in (SCALE, BRIDGE)),
        SUBJECTS.cursors.subject(space.namespace + POSITION_SUFFIX),
        SUBJECTS.signals.subject("node", "signal", space.namespace, "web", 0),
        SUBJECTS.confirmations.subject(here, "web"),
        SUBJECTS.report_requests(SCALE),
        SUBJECTS.changes,
    ]
    headers, replies = [b"", *HEADERS], [b"nobody", b"\xff", b"", b"a\x0cb"]
    messages = [
        (subject.encode("latin-1"), *(each[n % len(each)] for each in (BODIES, headers, replies)))
        for n, subject in enumerate(subjects, first)
    ]
    await publish_raw(world.settings.nats_url, messages)


async def test_junk_on_every_stream_is_replaced_or_skipped_live_and_at_a_start(world, space):
    filters = {
        PODS: [f"*.{space.namespace}.*", "marker"],
        SETS: [f"*.{space.namespace}.*"],
        SUBJECTS.status: [f"{SET}.{space.namespace}.web", "kubebus.services._.bridge"],
        SUBJECTS.reports: [f"{SET}.{space.namespace}.web.*"],
    }
    seen = {None: [], space.namespace: []}

    async def messages():
        found = [await stored(world, s, each) for s in filters for each in filters[s]]
        return {subject: body for each in found for subject, body in each.items()}

    async def healed():
        found = await messages()
        assert found.keys() == valid.keys()
        assert not [subject for subject, body in found.items() if body in BODIES]
        assert not set((await stored(world, PODS, ">")).values()) & set(BODIES)
        assert not set((await stored(world, SUBJECTS.status, f"{SET}.>")).values()) & set(BODIES)
        return json.loads(found[space.subject()])["data"]["status"]

    async def follow(durable):
        where = {"namespace": space.namespace, "durable": durable, "settings": world.settings}
        async with kb.subscribe(controller.kind, **where) as feed:
            async for item in feed:
                if not isinstance(item, kb.Gap):
                    seen[durable].append("deleted" if item.deleted else item.status.replicas)

    def running():
        return [child.name for name in SERVICES for child in world.replicas(name)]

    await space.running()
    valid, before = await messages(), running()
    assert len(valid) == 3 + 1 + 1 + 2 + 2
    async with space.witness() as pods, alongside(*map(follow, seen)):
        await eventually(lambda: all(seen.values()))
        await publish_junk(world, space, valid, 0)
        assert (await eventually(healed))["replicas"] == 3
        assert running() == before
        assert "ignored an invalid message" in world.replicas(BRIDGE)[0].log.read_text()

        await world.stop(BRIDGE, SCALE)
        await publish_junk(world, space, valid, 1)
        await world.start(BRIDGE, SCALE)
        assert (await eventually(healed))["replicas"] == 3
        await space.edit(replicas=4)
        await space.settled(replicas=4)
        await eventually(lambda: all(4 in each for each in seen.values()))
        await pods.catch_up()
    assert (len(pods.of_type("ADDED")), pods.of_type("DELETED")) == (1, [])
    assert not any("deleted" in each for each in seen.values())
    assert len(running()) == len(SERVICES)
    for stream, filter in {
        SUBJECTS.reports: f"{SET}.{space.namespace}.absent.>",
        SUBJECTS.history: f"{SET}.{space.namespace}.>",
        SUBJECTS.signals: "node.signal.>",
    }.items():
        async with world.stream(stream) as client:
            await client.purge(stream.subject(filter))  # other tests share these streams


async def test_a_report_whose_chunk_is_overwritten_is_published_again(world, widgets):
    async def reconcile(widget, ctx):
        return WidgetStatus(text="x" * 1_100_000)

    async def chunks():
        found = await stored(world, SUBJECTS.reports, f"{widgets.tag}_test_dev.*.*.*.*.*.*")
        assert len(found) == 2
        assert b"junk" not in found.values()
        return found

    async with world.running(widgets.service(reconcile)):
        await widgets.create()
        await widgets.status(observedGeneration=1)
        async with world.stream(SUBJECTS.reports) as client:
            await client.put(min(await chunks()), b"junk")
        await world.kube.patch(widgets.api, widgets.key(), {"metadata": {"labels": {"a": "b"}}})
        await eventually(chunks)


async def test_a_stream_is_read_whatever_its_subjects_and_headers(world):
    async with connected(world.settings, "tests") as bus:
        client = StreamClient(bus, Stream("odd", "odd"))
        await client.ensure()
        odd = [(b"odd." + each, b"odd", b"", b"") for each in (*TOKENS, b">", b"a..b")]
        headed = [(b"odd.%d" % n, b"read", each, b"") for n, each in enumerate(HEADERS)]
        await publish_raw(world.settings.nats_url, odd + headed)
        await client.put("odd.last", b"read")
        found = await asyncio.wait_for(read_all(client, ["odd.>"]), 30)
        await client.delete()
    assert list(found.values()).count(b"read") == len(HEADERS) + 1


@pytest.mark.parametrize("body", BODIES[:5], ids=range(5))
async def test_a_reply_that_is_not_jetstreams_is_an_error_that_callers_retry(world, body):
    async with connected(world.settings, "tests") as bus:

        async def answer(message):
            await bus.connection.publish(message.reply, body)

        async with bus.connection.subscribed("unstored.a", answer):
            with pytest.raises(BusError, match="what else subscribes"):
                await StreamClient(bus, Stream("unstored", "unstored")).put("unstored.a", b"")
