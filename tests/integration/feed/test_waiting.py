"""`kubebus wait` never succeeds too early, and works for any kind that `--feed` adds."""

import asyncio
import json
import os
import pty
import subprocess
import sys

import msgspec
import pytest

from kubebus.bus.connection import body_of, connected
from kubebus.testing import eventually
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.core.crd import custom_resource_definition
from kubebus_schemas.core.objects import Key
from kubebus_schemas.kinds import Deployment
from kubebus_schemas.wire.presence import ObjectQuery
from kubebus_schemas.wire.subjects import key_tokens, resource_tokens
from tests.support.proxies import ApiProxy
from tests.support.sets import Space, template
from tests.support.widgets import Widgets
from tests.support.witness import tapped
from tests.support.world import BRIDGE, SUBJECTS, probe

TIMED_OUT, STALE = 3, 4


async def wait(space, target, *flags):
    arguments = ["wait", target, "-n", space.namespace, *flags]
    result = await space.world.kubebus(*arguments, env={"KUBECONFIG": "/dev/null"})
    return result.returncode, (result.stderr.splitlines() or [""])[-1]


async def deploy(space, image="app:v1", replicas=2):
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}}
    manifest = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}}
    manifest["spec"] = spec | {"template": template(image)}
    await space.kube.patch(Deployment.api, space.key(), manifest, type="apply")


async def test_a_rollout_passes_when_done_and_not_with_a_broken_image(space, world):
    await world.stop(BRIDGE)
    world.spawn_custom(BRIDGE, f"--feed=deploy/{space.namespace}")
    await deploy(space)
    assert (await wait(space, "deploy/web", "--for=rollout", "--timeout=90s"))[0] == 0
    await deploy(space, "app:broken")
    rollout, old, available = await asyncio.gather(
        wait(space, "deployments.apps/web", "--for=rollout", "--timeout=2"),
        wait(space, "deploy/web", "--for=condition=Available", "--generation=1", "--timeout=0"),
        wait(space, "deploy/web", "--for=condition=available", "--generation=2", "--timeout=1m"),
    )
    assert (rollout[0], old[0], available[0]) == (TIMED_OUT, TIMED_OUT, 0)
    assert "its generation is 2, not 1" in old[1]
    waiting = asyncio.create_task(wait(space, "deploy/web", "--for=delete", "--timeout=90s"))
    await world.kube.delete(Deployment.api, space.key())
    assert (await waiting)[0] == 0

    code, message = await wait(Space(world, "default"), "deploy/web", "--for=delete", "--timeout=0")
    assert code == STALE
    assert "the feed does not cover deployments.apps there" in message


async def test_wait_times_out_with_a_lagging_bridge_and_is_stale_with_a_stopped_one(space, world):
    await space.running()
    async with ApiProxy(world).serving() as proxy:
        lagging = False
        proxy.intercept = lambda request, forward: forward(
            muted=lambda: lagging and "watch" in request.query
        )
        await world.stop(BRIDGE)
        world.spawn_custom(BRIDGE, env={"KUBECONFIG": proxy.kubeconfig})
        assert (await wait(space, "cls/web", "--for=rollout", "--timeout=90s"))[0] == 0
        lagging = True
        await space.edit(template=template("app:broken"))
        for goal in ("rollout", "condition=Update"):
            code, message = await wait(space, "cls/web", f"--for={goal}", "--timeout=0")
            assert code == TIMED_OUT
            assert "its status is of generation 1, not 2" in message
        await world.stop(BRIDGE)
    code, message = await wait(space, "cls/web", "--for=condition=Scale", "--timeout=0")
    assert code == STALE
    assert "no bridge is running" in message


async def test_waits_that_hang_in_one_namespace_do_not_delay_anothers(space, world):
    await space.running()
    held = []

    async def hang(request, forward):
        if "/namespaces/stuck/" in request.path:
            held.append(request.path)
            await asyncio.Future()
        return await forward()

    async with ApiProxy(world).serving() as proxy, connected(world.settings, "tests") as bus:
        proxy.intercept = hang
        await world.stop(BRIDGE)
        world.spawn_custom(BRIDGE, env={"KUBECONFIG": proxy.kubeconfig})
        assert (await wait(space, "cls/web", "--for=rollout", "--timeout=90s"))[0] == 0

        async def ask(key):
            tokens = resource_tokens(CollaSet.api.group, CollaSet.api.plural), key_tokens(key)
            query = msgspec.json.encode(ObjectQuery(CollaSet.api.resource, key))
            return await bus.connection.send(
                SUBJECTS.confirmations.subject(*tokens), query, None, 9
            )

        stuck = [await ask(Key("stuck", f"web-{number}")) for number in range(8)]
        await eventually(lambda: len(held) >= 2)
        assert not json.loads(await body_of(await ask(space.key()))).get("error")
        assert not any(each.done() for each in stuck)
        await world.kill(BRIDGE)


async def test_the_feed_covers_a_crd_installed_later_in_only_the_named_namespaces(space, world):
    widgets = Widgets(space)
    await world.stop(BRIDGE)
    bridge = world.spawn_custom(BRIDGE, f"--feed={widgets.api.resource}/{space.namespace}")

    async def says_so():
        assert "correct it, or install its CRD" in (await probe(bridge, "/readyz"))[1]

    await eventually(says_so)
    await widgets.install()
    elsewhere = {"metadata": {"namespace": "default", "name": "a"}}
    async with tapped(world, f"kubebus.status.hub.{widgets.tag}_test_dev.>") as tap:
        await world.kube.create(widgets.api, elsewhere)
        await widgets.create(size=1)
        await tap.sees(widgets.subject(), lambda data: data["status"] == {})
        assert {message.subject for message in tap.messages} == {widgets.subject()}
        async with world.running(widgets.service()):
            await tap.sees(widgets.subject(), lambda data: data["status"].get("size") == 1)
            outside = widgets.subject().replace(space.namespace, "default")
            await tap.sees(outside, lambda data: data["status"].get("size") == 0)

    refused = await world.kubebus("run", BRIDGE, "--feed=jobs/No Such")
    assert "--feed cannot be 'jobs/No Such'" in refused.stderr


async def test_the_feed_covers_what_any_live_bridge_asks_for(space, world):
    await deploy(space)
    await world.stop(BRIDGE)
    active = world.spawn_custom(BRIDGE, "--feed=deployments.apps/default")
    elsewhere = Space(world, "default")
    assert (await wait(elsewhere, "deploy/none", "--for=delete", "--timeout=1m"))[0] == 0
    standby = world.spawn_custom(BRIDGE, f"--feed=deploy/{space.namespace},nothings")
    assert (await wait(space, "deploy/web", "--for=rollout", "--timeout=1m"))[0] == 0
    assert "the API server has no 'nothings'" in (await probe(active, "/readyz"))[1]
    await standby.stop()

    async def only_its_own():
        assert (await probe(active, "/readyz"))[0] == 200
        _, message = await wait(space, "deploy/web", "--for=rollout", "--timeout=0")
        assert "the feed does not cover deployments.apps there" in message

    await eventually(only_its_own)
    assert (await wait(elsewhere, "deploy/none", "--for=delete", "--timeout=1m"))[0] == 0


async def test_watch_is_a_table_on_a_terminal_and_json_lines_in_a_pipe(space, world):
    await space.running(replicas=1)
    command = [sys.executable, "-m", "kubebus", "watch", "cls", "-n", space.namespace]
    env = world.cluster.environment() | {"TERM": "xterm", "COLUMNS": "200", "LINES": "20"}
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    table = subprocess.Popen(command, stdout=terminal, stdin=subprocess.DEVNULL, env=env)
    lines = world.path / "piped-watch.json"
    with lines.open("wb") as output:
        piped = subprocess.Popen(command, stdout=output, env=env)
    drawn = bytearray()

    def shows(text):
        try:
            drawn.extend(os.read(screen, 2**16))
        except BlockingIOError:
            return False
        return text in drawn

    try:
        await eventually(lambda: shows(b" 1/1 ") and lines.stat().st_size > 0)
        await space.edit(replicas=2)
        await eventually(lambda: shows(b" 2/2 "))
    finally:
        for each in (table, piped):
            each.kill()
            each.wait()
        os.close(screen)
        os.close(terminal)
    assert b"NAMESPACE" in drawn
    assert b"\x1b[2K" in drawn, "it is not redrawn in place"
    assert json.loads(lines.read_text().splitlines()[0])["data"]["name"] == "web"


async def retire_the_version_and_wait_for_a_delete(widgets):
    manifest = custom_resource_definition(widgets.kind)
    (old,) = manifest["spec"]["versions"]
    retired = old | {"served": False, "storage": False}
    manifest["spec"]["versions"] = [retired, old | {"name": "v2"}]
    await widgets.space.world.cluster.install_crd(manifest)

    async def says_why():
        target = f"{widgets.api.resource}/a"
        code, message = await wait(widgets.space, target, "--for=delete", "--timeout=0")
        if code == 0:
            pytest.fail("it passed, though the object exists")
        assert "is served as v2, not v1" in message

    await eventually(says_why)


async def test_an_unserved_version_is_not_a_deletion_even_while_the_mirror_lags(world, widgets):
    stalled = False

    async def stall_the_mirror(request, forward):
        if stalled and request.path.endswith("/widgets"):
            await asyncio.Future()
        return await forward()

    await world.stop(BRIDGE)
    async with ApiProxy(world).serving() as proxy, tapped(world, widgets.subject()) as tap:
        proxy.intercept = stall_the_mirror
        world.spawn_custom(BRIDGE, "--kubeconfig", proxy.kubeconfig)
        await widgets.create()
        async with world.running(widgets.service()):
            await tap.sees(widgets.subject(), lambda data: bool(data["reporters"]))
            stalled = True
            await retire_the_version_and_wait_for_a_delete(widgets)
        await world.stop(BRIDGE)
    assert not [e for e in tap.events(widgets.subject()) if e["type"].endswith("deleted.v1")]


async def test_an_object_that_leaves_the_feed_gets_no_deleted_event(space, world, widgets):
    await widgets.create()
    async with tapped(world, widgets.subject()) as tap:
        await world.stop(BRIDGE)
        world.spawn_custom(BRIDGE, f"--feed={widgets.api.resource}")
        await tap.sees(widgets.subject(), lambda data: True)
        await world.stop(BRIDGE)
        world.spawn_custom(BRIDGE, f"--feed={widgets.api.resource}/default")

        async def withdrawn():
            async with world.stream(SUBJECTS.status) as client:
                assert await client.last(widgets.subject()) is None

        await eventually(withdrawn)
        async with world.running(widgets.service()):
            await tap.sees(widgets.subject(), lambda data: bool(data["reporters"]))
            await retire_the_version_and_wait_for_a_delete(widgets)
    assert not [e for e in tap.events(widgets.subject()) if e["type"].endswith("deleted.v1")]
