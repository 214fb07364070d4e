"""What the library does for a controller's author."""

import asyncio
import itertools
import time

import msgspec
import pytest

import kubebus as kb
from kubebus.kube.transport import Request, Transport
from kubebus.testing import crash_after_every_write, eventually
from kubebus_schemas.core.objects import Key
from kubebus_schemas.kinds import ConfigMap
from tests.support.sets import conditions, name_of
from tests.support.widgets import WidgetStatus, copy_size
from tests.support.witness import tapped


async def test_events_coalesce_and_one_object_never_runs_twice_at_once(world, widgets):
    seen, release = [], asyncio.Event()

    async def reconcile(widget, ctx):
        if widget.name == "a":
            seen.append(widget.spec.size)
            await release.wait()
        return await copy_size(widget, ctx)

    async with world.running(widgets.service(reconcile)):
        await widgets.create(size=0)
        await eventually(lambda: seen == [0])
        for size in range(1, 21):
            await widgets.edit(size=size)
        await widgets.create("barrier", size=1)
        await widgets.status("barrier", size=1)
        assert seen == [0]
        release.set()
        await widgets.status(size=20, observedGeneration=21, Ready="Reconciled")
    assert set(seen) == {0, 20}


async def test_a_namespace_gets_the_whole_concurrency_and_cannot_hold_up_another(world, widgets):
    running, release = set(), asyncio.Event()

    async def reconcile(widget, ctx):
        if widget.metadata.namespace == widgets.space.namespace:
            running.add(widget.name)
            await release.wait()
        return await copy_size(widget, ctx)

    service = widgets.service(reconcile)
    async with world.running(service, concurrency=3):
        for index in range(8):
            await widgets.create(f"w{index}")

        async def five_wait():
            (replica,) = (await world.overview()).service(service.name).replicas
            assert replica.activity.queued == 5
            assert replica.activity.lag_seconds > 0

        await eventually(five_wait)
        other = Key(f"{widgets.space.namespace}-other", "a")
        await world.namespace(other.namespace)
        await world.kube.create(widgets.api, {"metadata": other._asdict(), "spec": {"size": 7}})

        async def other_is_served():
            assert (await world.kube.get(widgets.api, other)).get("status", {}).get("size") == 7

        await eventually(other_is_served)
        assert len(running) == 3
        release.set()
        await eventually(lambda: len(running) == 8)


async def test_the_api_rate_is_bounded_by_its_setting(world):
    settings = type(world.settings)(kubeconfig=world.settings.kubeconfig, api_rate=20)
    transport, began = Transport(settings, "tests"), time.monotonic()
    await asyncio.gather(*(transport.call(Request("GET", "/version")) for _ in range(50)))
    await transport.close()
    assert time.monotonic() - began >= (50 - 20) / 20 - 0.1


async def test_an_error_is_retried_with_backoff_and_clears_by_itself(world, widgets):
    attempts = []

    async def reconcile(widget, ctx):
        ctx.report(WidgetStatus(size=7))
        if widget.status.condition("Ready") and "status" in seen_stored:
            attempts.append(time.monotonic())
        if len(attempts) < 4:
            raise RuntimeError("the database is away")

    seen_stored = {}
    async with world.running(widgets.service(reconcile)):
        await widgets.create()
        status = await widgets.status(size=7, observedGeneration=1, Ready="ReconcileFailed")
        seen_stored["status"] = status
        assert conditions(status)["Ready"]["message"] == "RuntimeError: the database is away"
        await widgets.status(Ready="Reconciled")
    assert attempts[3] - attempts[2] >= 0.3
    (event,) = await widgets.space.event("ReconcileFailed")
    assert event["type"] == "Warning"


async def test_a_problem_that_returns_in_one_generation_gets_a_second_warning(world, widgets):
    async def reconcile(widget, ctx):
        if widget.labels.get("database") != "up":
            raise kb.Failed("DatabaseAway", "the database is away")

    async def warned_twice():
        assert len(await widgets.space.event("DatabaseAway")) == 2

    async with world.running(widgets.service(reconcile)):
        await widgets.create()
        for label, reason in (("up", "DatabaseAway"), ("down", "Reconciled")):
            await widgets.status(Ready=reason)
            patch = {"metadata": {"labels": {"database": label}}}
            await world.kube.patch(widgets.api, widgets.key(), patch)
        await widgets.status(Ready="DatabaseAway", observedGeneration=1)
        await eventually(warned_twice)


async def test_describe_names_the_object_that_keeps_a_reconcile_starting_over(world, widgets):
    async def reconcile(widget, ctx):
        await ctx.patch(stale, {"data": {"colour": "blue"}})

    async def shows_the_loop():
        target, namespace = f"{widgets.api.resource}/a", widgets.space.namespace
        shown = (await world.kubebus("describe", target, "-n", namespace)).stdout
        assert f"in a row, last because a write to ConfigMap {key} conflicted" in shown

    key = widgets.key("theme")
    created = await world.kube.create(ConfigMap.api, {"metadata": key._asdict()})
    stale = msgspec.convert(created, ConfigMap)
    await world.kube.patch(ConfigMap.api, key, {"data": {"colour": "red"}})
    async with world.running(widgets.service(reconcile)):
        await widgets.create()
        await eventually(shows_the_loop)


async def test_a_reconcile_that_hangs_fails_at_its_time_limit(world, widgets):
    async def reconcile(widget, ctx):
        await asyncio.Future()

    async with world.running(widgets.service(reconcile), reconcile_timeout=0.2):
        await widgets.create()
        await widgets.status(Ready="ReconcileTimeout")


async def test_what_was_read_wakes_its_reader_even_if_it_was_missing(world, widgets):
    async def reconcile(widget, ctx):
        theme = await ctx.get(ConfigMap, "theme")
        if theme is None:
            raise kb.Waiting("ThemeMissing", "no ConfigMap 'theme'")
        return WidgetStatus(text=theme.data["colour"])

    async with world.running(widgets.service(reconcile, reads=[ConfigMap])):
        await widgets.create()
        await widgets.status(Ready="ThemeMissing")
        key = widgets.key("theme")
        await world.kube.create(
            ConfigMap.api, {"metadata": key._asdict(), "data": {"colour": "red"}}
        )
        await widgets.status(text="red", Ready="Reconciled")
        await world.kube.patch(ConfigMap.api, key, {"data": {"colour": "blue"}})
        await widgets.status(text="blue")
        await world.kube.delete(ConfigMap.api, key)
        await widgets.status(text="blue", Ready="ThemeMissing")


async def test_a_timer_runs_the_reconciler_again_with_no_event(world, widgets):
    runs = itertools.count()

    async def reconcile(widget, ctx):
        if next(runs) < 10:
            ctx.wake_after(0.01)
            return None
        return WidgetStatus(text="woken")

    async with world.running(widgets.service(reconcile)):
        await widgets.create()
        await widgets.status(text="woken")


async def test_a_finalizer_stays_until_the_cleanup_returns(world, widgets):
    async def cleanup(widget, ctx):
        if widget.spec.size:
            raise kb.Waiting("Emptying", "it is not empty")

    async with world.running(widgets.service(cleanup=cleanup, finalizer="test.dev/empty")):
        await widgets.create(size=1)
        await widgets.status(size=1)
        others = {"metadata": {"finalizers": ["test.dev/empty", "test.dev/other"]}}
        await world.kube.patch(widgets.api, widgets.key(), others)
        await world.kube.delete(widgets.api, widgets.key())
        await widgets.status(Ready="Emptying")
        await widgets.edit(size=0)

        async def only_ours_went():
            assert (await widgets.get())["metadata"]["finalizers"] == ["test.dev/other"]

        await eventually(only_ours_went)


async def test_a_name_that_is_no_name_never_reaches_another_url(world, widgets):
    async def reconcile(widget, ctx):
        found = await ctx.fetch(ConfigMap, widget.spec.text)
        return WidgetStatus(text=found.name if found else "nothing")

    async with world.running(widgets.service(reconcile)):
        await widgets.create("query", text="kube-root-ca.crt?watch=1")
        await widgets.create("path", text="../secrets/token")
        await widgets.status("query", text="nothing")
        status = await widgets.status("path", Ready="ReconcileFailed")
    assert "cannot name a ConfigMap" in conditions(status)["Ready"]["message"]


async def test_the_crash_harness_finds_a_write_that_hides_the_next(world, widgets):
    async def reconcile(widget, ctx):
        if not [c for c in await ctx.children(ConfigMap) if c.name.endswith("first")]:
            for part in ("first", "second"):
                await ctx.create(ConfigMap, {"metadata": {"name": f"{widget.name}-{part}"}})
        return WidgetStatus(text="done")

    async def scenario(name):
        await widgets.create(name)
        await widgets.status(name, text="done")
        maps = await world.kube.list(ConfigMap.api, widgets.space.namespace)
        return sorted(name_of(m).removeprefix(name) for m in maps if name_of(m).startswith(name))

    service = widgets.service(reconcile, owns=[ConfigMap])
    with pytest.raises(AssertionError, match=r"after write 1 .* is \['-first'\] and not"):
        await crash_after_every_write(service, world.settings, scenario)


async def test_a_task_group_hides_neither_a_restart_nor_a_reason(world, widgets):
    errors = [kb.Outdated(), kb.Stalled("FromATask", "it says why")]

    async def fail(error):
        raise error

    async def reconcile(widget, ctx):
        async with asyncio.TaskGroup() as group:
            group.create_task(fail(errors.pop(0) if errors[1:] else errors[0]))

    async with tapped(world) as tap, world.running(widgets.service(reconcile)):
        await widgets.create()
        await widgets.status(Stalled="FromATask")
    assert "ReconcileFailed" not in str(tap.events(widgets.subject()))
