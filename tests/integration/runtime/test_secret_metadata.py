"""I8: a copy of a secret in an annotation, as kapp writes one, stays off the bus."""

import contextlib
import fnmatch
import os
import secrets
from pathlib import Path

import pytest

import kubebus as kb
from kubebus.testing import eventually
from kubebus_schemas.kinds import Secret
from tests.support.releases import last_release
from tests.support.witness import tapped
from tests.support.world import BRIDGE

COPY = "kapp.k14s.io/original"


async def create_secret(space, name, copy):
    metadata = {"labels": {"for": space.namespace}, "annotations": {COPY: copy}}
    await space.kube.create(Secret.api, {"metadata": space.key(name)._asdict() | metadata})


def reader(widgets, seen, **how):
    """A service that notes the annotations of its widget and of the Secrets with a label."""

    async def reconcile(widget, ctx):
        for each in (widget, *await ctx.list(Secret)):
            seen.add(each.metadata.annotations.get(COPY))

    selector = kb.LabelSelector({"for": widgets.space.namespace})
    return widgets.service(reconcile, reads=[kb.Watched(Secret, selector=selector, **how)])


@pytest.mark.parametrize("how", [{}, {"metadata_only": True}, {"redacted": True}], ids=str)
async def test_annotations_reach_the_reconciler_but_not_the_bus(world, space, widgets, how):
    of_secret, edited, of_widget = copies = [secrets.token_hex(12) for _ in range(3)]
    seen = set()
    async with tapped(world, ">") as tap, world.running(reader(widgets, seen, **how)):
        await create_secret(space, "login", of_secret)
        metadata = widgets.key()._asdict() | {"annotations": {COPY: of_widget}}
        await space.kube.create(widgets.api, {"metadata": metadata})
        await eventually(lambda: {of_secret, of_widget} <= seen)
        edit = {"metadata": {"annotations": {COPY: edited}}}
        await space.kube.patch(Secret.api, space.key("login"), edit)
        await eventually(lambda: edited in seen)
        await tap.sees(widgets.subject(), lambda data: data["status"])
    assert any(each.subject.endswith(".login") for each in tap.messages)
    recorded = b"".join(each.data for each in tap.messages).decode()
    assert [each for each in copies if each in recorded] == []


async def test_a_child_secret_keeps_others_annotations_and_is_not_written_again(world, widgets):
    space, sizes = widgets.space, []

    async def reconcile(widget, ctx):
        # With no data, only its withheld annotations make the cache fetch it.
        metadata = {"name": "child", "annotations": {"example.com/mine": "kept"}}
        await ctx.apply(Secret, {"metadata": metadata})
        sizes.append(widget.spec.size)

    async with world.running(widgets.service(reconcile, owns=[Secret])):
        await widgets.create(size=1)
        await eventually(lambda: 1 in sizes)
        passes = len(sizes)
        theirs = {"metadata": {"annotations": {COPY: "theirs"}}}
        stored = await space.kube.patch(Secret.api, space.key("child"), theirs)
        await eventually(lambda: len(sizes) > passes)
        mark = world.audit_mark()
        await widgets.edit(size=2)
        await eventually(lambda: 2 in sizes)
        assert [each for each in world.writes(mark, space.namespace) if "secrets" in each] == []
        assert await space.kube.get(Secret.api, space.key("child")) == stored


async def test_what_the_last_releases_bridge_stored_leaves_natss_disk(world, widgets, tmp_path):
    space, seen = widgets.space, set()
    replaced, current = copies = [secrets.token_hex(12) for _ in range(2)]

    def on_disk():
        found = b""
        # NATS deletes files and folders meanwhile. Unlike `rglob`, `walk` skips a lost folder.
        for folder, _, names in os.walk(world.cluster.directory.path / "nats"):
            for name in fnmatch.filter(names, "*.blk"):
                with contextlib.suppress(FileNotFoundError):
                    found += Path(folder, name).read_bytes()
        return [each for each in copies if each.encode() in found]

    env = await last_release(tmp_path)
    await world.stop(BRIDGE)
    earlier = world.spawn_custom(BRIDGE, env=env)
    await create_secret(space, "login", replaced)
    await widgets.create()
    async with world.running(reader(widgets, seen, metadata_only=True)):
        await eventually(lambda: replaced in seen)
        edit = {"metadata": {"annotations": {COPY: current}}}
        await space.kube.patch(Secret.api, space.key("login"), edit)
        await eventually(lambda: on_disk() == copies)

        await earlier.stop()
        await world.start(BRIDGE)
        await eventually(lambda: on_disk() == [])
        await create_secret(space, "later", "later")
        await eventually(lambda: "later" in seen)
    assert on_disk() == []
