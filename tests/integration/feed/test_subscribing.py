"""The library's subscriber: late, durable, shared, and stalled."""

import asyncio
import contextlib

import pytest

import kubebus as kb
from kubebus.feed.position_store import PositionStore
from kubebus.runtime.tasks import alongside
from kubebus.testing import eventually
from tests.support.watches import bridge_watches
from tests.support.widgets import WidgetStatus
from tests.support.witness import tapped
from tests.support.world import SUBJECTS


@contextlib.asynccontextmanager
async def listening(widgets, seen, durable=None, stall=False):
    """Appends `(name, size)` for each reported status, and each gap's reason."""

    async def follow():
        settings = widgets.space.world.settings
        async with kb.subscribe(widgets.kind, durable=durable, settings=settings) as feed:
            async for item in feed:
                if isinstance(item, kb.Gap):
                    seen.append(item.reason)
                elif item.deleted:
                    seen.append((item.key.name, "deleted"))
                elif item.status.observed_generation == item.event.data.generation:
                    assert isinstance(item.status, WidgetStatus)
                    seen.append((item.key.name, item.status.size))
                if stall:
                    await asyncio.Future()

    async with alongside(follow()):
        yield seen


async def resize(widgets, tap, name, size):
    exists = await widgets.get(name)
    await (widgets.edit if exists else widgets.create)(name, size=size)
    await tap.sees(widgets.subject(name), lambda data: data["status"].get("size") == size)


async def all_acknowledged(world, name):
    async with world.stream(SUBJECTS.history) as client:

        async def check():
            _, position = await PositionStore(client.bus, name).read()
            assert all(each.listed is None for each in position.shards)
            assert not any(each.handling for each in position.processes.values())

        await eventually(check)


@pytest.mark.smoke
async def test_a_late_subscriber_gets_current_status_then_changes(world, widgets):
    async with tapped(world) as tap, world.running(widgets.service()):
        for size in (1, 2):
            await resize(widgets, tap, "a", size)
        async with listening(widgets, []) as seen:
            await eventually(lambda: seen == [("a", 2)])
            await resize(widgets, tap, "a", 3)
            await world.kube.delete(widgets.api, widgets.key())
            await eventually(lambda: ("a", "deleted") in seen)
            assert seen == [("a", 2), ("a", 3), ("a", "deleted")]
            await world.restart_nats()
            await eventually(lambda: "the feed was interrupted" in seen)


async def test_a_durable_subscriber_resumes_and_gets_a_gap_when_history_ran_out(world, widgets):
    async with tapped(world) as tap, world.running(widgets.service()):
        await resize(widgets, tap, "a", 1)
        async with listening(widgets, [], widgets.tag) as seen:
            await eventually(lambda: seen == ["the bus has no record of this name", ("a", 1)])
            await all_acknowledged(world, widgets.tag)
        for size in (2, 3):
            await resize(widgets, tap, "a", size)
        async with world.stream(SUBJECTS.history) as history:
            async with listening(widgets, [], widgets.tag) as seen:
                await eventually(lambda: seen == [("a", 2), ("a", 3)])
                await all_acknowledged(world, widgets.tag)
            for size in (4, 5, 6, 7):
                await resize(widgets, tap, "a", size)
            with history.manager() as manager:
                await manager.purge_stream(history.stream.name, keep=2)
        async with listening(widgets, [], widgets.tag) as seen:
            await eventually(lambda: ("a", 7) in seen)
            await resize(widgets, tap, "a", 8)
            await eventually(lambda: ("a", 8) in seen)
    assert seen == ["the history ran out", ("a", 7), ("a", 8)]


async def test_subscribers_share_a_durable_name_and_unacknowledged_items_are_redelivered(
    world, widgets
):
    shared, dropped = [], []
    async with tapped(world) as tap, world.running(widgets.service()):
        await resize(widgets, tap, "a", 1)
        async with listening(widgets, dropped, widgets.tag, stall=True):
            await eventually(lambda: bool(dropped))
        async with listening(widgets, shared, widgets.tag), listening(widgets, shared, widgets.tag):
            await eventually(lambda: ("a", 1) in shared)
            for size in range(2, 12):
                await resize(widgets, tap, "a", size)
            await eventually(lambda: ("a", 11) in shared)
        assert shared == [*dropped, *(("a", size) for size in range(1, 12))]

        other = kb.subscribe("pods", durable=widgets.tag, settings=world.settings)
        with pytest.raises(kb.KubebusError, match="already follows another resource"):
            async with other as feed:
                await anext(feed)


async def test_ten_subscribers_add_no_watch_and_a_stalled_one_delays_no_other(world, widgets):
    lists = [[] for _ in range(10)]
    async with (
        bridge_watches(world, widgets.api.group) as watches,
        tapped(world) as tap,
        world.running(widgets.service()),
    ):
        await resize(widgets, tap, "a", 1)
        async with contextlib.AsyncExitStack() as stack:
            for index, seen in enumerate(lists):
                durable = f"{widgets.tag}-{index}" if index % 2 == 0 else None
                await stack.enter_async_context(listening(widgets, seen, durable, stall=index == 0))
            await eventually(lambda: all(lists))
            for size in range(2, 22):
                await resize(widgets, tap, "a", size)
            await eventually(lambda: all(seen[-1] == ("a", 21) for seen in lists[1:]))
            assert len(lists[0]) == 1
            await eventually(lambda: len(watches) == 1)


async def test_a_resource_that_is_not_on_the_feed_causes_a_warning(world, caplog):
    async with kb.subscribe("collasets", settings=world.settings):
        await eventually(lambda: "'collasets' is not on the status feed" in caplog.text)
    assert "collasets.apps.kusionstack.io" in caplog.text
