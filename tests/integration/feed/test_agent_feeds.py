"""The feeds that the bridge keeps for agents, and what an agent cannot do to another feed."""

import asyncio
import dataclasses
import secrets

import kubebus as kb
from kubebus.bus.connection import connected
from kubebus.bus.streams import StreamClient, stream_names
from kubebus.feed.resources import coverage_of_the_feed
from kubebus.local.member_node import delete_streams_named_after
from kubebus.testing import eventually
from kubebus_schemas.feed import SERVICES, ObjectStatus
from kubebus_schemas.wire import agent_feeds
from kubebus_schemas.wire.subjects import Subjects
from tests.support.widgets import publishing_agent
from tests.support.world import SUBJECTS


async def coverage(world, cluster):
    async with connected(dataclasses.replace(world.settings, cluster=cluster), "tests") as bus:
        try:
            return await coverage_of_the_feed(bus)
        except kb.KubebusError as error:
            raise AssertionError(str(error)) from None


async def test_an_agent_gets_no_feed_under_a_name_that_another_cluster_has(world, widgets):
    await widgets.create()
    taken = f"taken-{secrets.token_hex(3)}"
    async with connected(world.settings, "tests") as bus:
        await StreamClient(bus, Subjects(taken).status).ensure()
    agent = publishing_agent(widgets)
    async with world.running(agent, agent_name="hub"), world.running(agent, agent_name=taken):

        def has_refused_both():
            log = "".join(each.log.read_text() for each in world.replicas("bridge"))
            return all(f"the feed of {name} is not updated" in log for name in ("hub", taken))

        await eventually(has_refused_both)
        for stream in (SUBJECTS.status, Subjects(taken).status):
            async with world.stream(stream) as client:
                assert not (
                    await client.list_subjects([stream.subject(f"{widgets.tag}_test_dev.>")])
                ).subjects
    assert (await coverage(world, "hub")).hub == ""


async def test_an_agent_can_neither_forge_liveness_nor_put_text_on_its_feed(world, widgets):
    name, text = f"edge-{secrets.token_hex(3)}", secrets.token_hex(8)
    status = {"replicas": 2, "note": text, "conditions": [{"type": "Ready", "message": text}]}
    data = ObjectStatus.of(widgets.api, kb.ObjectMeta("a", "ns", labels={"a": text}), status)

    async def lie(agent):
        agent.signal(agent_feeds.STATE, agent_feeds.STATE_KEY, agent_feeds.AgentState(0))
        for number, api in enumerate([SERVICES, kb.Api("a.dev", "v1", "Bad", "a/b"), widgets.api]):
            agent.signal(
                agent_feeds.STATUSES,
                kb.Key("", str(number)),
                agent_feeds.KindStatuses(api, (data,)),
            )
        await asyncio.Future()

    async def has_only_widgets():
        assert await coverage(world, name) == ([widgets.api, SERVICES], "hub")

    async with world.running(kb.Agent("liar", lie), agent_name=name):
        await eventually(has_only_widgets)
        settings = dataclasses.replace(world.settings, cluster=name)
        async with kb.subscribe(widgets.api.resource, settings=settings) as feed:
            shown = (await anext(feed)).event.data
    assert (shown.status, shown.labels) == ({"replicas": 2, "conditions": [{"type": "Ready"}]}, {})


async def test_a_local_member_frees_its_name_of_an_earlier_releases_streams_only_once(world):
    old = Subjects(f"old-{secrets.token_hex(3)}")

    async def left_after_a_start(bus, *streams):
        for each in streams:
            await StreamClient(bus, each).ensure()
        await delete_streams_named_after(old.cluster, bus)
        return await stream_names(bus, f"kubebus.*.{old.cluster}.>")

    async with connected(world.settings, "tests") as bus:
        assert await left_after_a_start(bus, old.presence, old.status, old.mirror("pods-1")) == []
        assert await left_after_a_start(bus, old.status) == [old.status.name]
