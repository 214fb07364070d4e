"""Blocking code: it runs in threads, and holds its object until it returns."""

import asyncio
import itertools
import threading

import pytest

import kubebus as kb
from kubebus.testing import eventually
from kubebus_schemas.kinds import ConfigMap
from kubebus_schemas.wire.views import shard_of
from tests.support.widgets import WidgetStatus, copy_size

FINALIZER = "test.dev/outside"


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


def name_where(widgets, holds):
    return next(f"n{i}" for i in itertools.count() if holds(shard_of(widgets.key(f"n{i}"))))


async def test_a_plain_def_runs_once_in_a_thread_and_delays_no_other_object(
    world, widgets, release
):
    calls, cleaned = [], []

    def reconcile(widget, ctx):
        calls.append((widget.name, threading.current_thread() is threading.main_thread()))
        if widget.name == "slow":
            release.wait()
        config = ctx.apply(ConfigMap.named(widget.name, data={"a": "b"}))
        ctx.ready(False, otherwise="AsAsked")
        return WidgetStatus(text=config.data["a"] + ctx.run(ctx.kube.version())[0])

    def cleanup(widget, ctx):
        cleaned.append([each.name for each in ctx.children(ConfigMap)])

    service = widgets.service(reconcile, cleanup=cleanup, finalizer=FINALIZER, owns=[ConfigMap])
    async with world.running(service):
        await widgets.create("slow")
        await eventually(lambda: calls == [("slow", False)])
        await widgets.create()
        await widgets.status(text="bv", Ready="AsAsked")
        assert [name for name, _ in calls].count("slow") == 1
        release.set()
        await world.kube.delete(widgets.api, widgets.key())
        await eventually(lambda: cleaned[:1] == [["a"]])


@pytest.mark.parametrize("style", ["def", "to_thread"])
async def test_cleanup_follows_a_call_that_outlasts_its_replica(world, widgets, release, style):
    steps = []

    def create_outside(widget):
        if widget.name == "a" and not steps:
            steps.append("began")
            release.wait()
            steps.append("created")

    def blocking(widget, ctx):
        create_outside(widget)
        return WidgetStatus(size=widget.spec.size)

    async def threaded(widget, ctx):
        await asyncio.to_thread(create_outside, widget)
        return await copy_size(widget, ctx)

    async def cleanup(widget, ctx):
        steps.append("cleaned")

    async def is_retained():
        (part,) = (await world.describe(widgets.api, widgets.key())).services
        assert part.progress
        assert "a blocking call for it is still running" in part.progress.blocked_by

    reconcile = blocking if style == "def" else threaded
    service = widgets.service(reconcile, cleanup=cleanup, finalizer=FINALIZER)
    async with world.running(service, drain_seconds=0.1) as leaving:
        await widgets.create()
        await eventually(lambda: steps == ["began"])
        async with world.running(service):
            try:
                await world.kube.delete(widgets.api, widgets.key())
                leaving.stopping.set()
                neighbour = name_where(widgets, lambda shard: shard == shard_of(widgets.key()))
                await widgets.create(neighbour, size=1)
                await widgets.status(neighbour, size=1)
                await eventually(is_retained)
                assert steps == ["began"]
            finally:
                release.set()
            await eventually(lambda: "cleaned" in steps)
    assert steps[:3] == ["began", "created", "cleaned"]


async def test_a_call_past_the_time_limit_is_reported_and_not_run_twice(world, widgets, release):
    running, outcomes = [], []

    def reconcile(widget, ctx):
        running.append(widget.spec.size)
        release.wait()
        try:
            ctx.apply(ConfigMap.named(f"size-{widget.spec.size}"))
        except kb.Outdated:
            outcomes.append(widget.spec.size)
            raise
        return WidgetStatus(size=widget.spec.size)

    async with world.running(widgets.service(reconcile, owns=[ConfigMap]), reconcile_timeout=1):
        try:
            await widgets.create(size=1)
            await widgets.status(Ready="ReconcileTimeout")
            await widgets.edit(size=2)
            await world.mirrored(widgets.service().controllers[0].view, widgets.key())
            assert running == [1]
        finally:
            release.set()
        await widgets.status(size=2, Ready="Reconciled")
    assert outcomes[0] == 1
    assert await world.kube.get(ConfigMap.api, widgets.key("size-1")) is None
