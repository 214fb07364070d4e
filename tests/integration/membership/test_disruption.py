"""Restarts, lost links and a wiped bus."""

import asyncio
import contextlib

import nats
import pytest

from kubebus.kube.errors import ApiError, Unreachable
from kubebus.testing import crash_after_every_write, eventually
from kubebus_schemas.core.objects import Api, Key
from kubebus_schemas.kinds import ConfigMap, CustomResourceDefinition, Secret
from kubebus_services.membership.commands import registration
from kubebus_services.membership.hub.service import service
from tests.integration.membership.works import (
    APPLIED_WORKS,
    FLEET,
    KARMADA,
    Works,
    condition,
    holders,
    manifest,
    uid,
)
from tests.support.members import Alias
from tests.support.witness import tapped
from tests.support.world import BRIDGE

SLICES = Api("discovery.k8s.io", "v1", "EndpointSlice", "endpointslices")


async def test_restarts_and_a_wiped_bus_write_nothing_anywhere(works, members, world):
    member = works.member
    secret = manifest(Secret.api, "s", works.namespace, stringData={"a": "b"})
    empty = manifest(SLICES, "e", works.namespace, addressType="IPv4", endpoints=[])
    await works.place("k", works.service(81), empty, api=KARMADA)
    await works.place(
        "f", works.namespace_manifest, works.config("canary", a="1"), works.service(), secret
    )

    async def wait_for_a_full_sync():
        await member.kube.delete(ConfigMap.api, Key(works.namespace, "canary"))
        await works.has_data("canary", {"a": "1"})

    async def earlier_tests_works_are_gone():
        for api in (FLEET, KARMADA):
            stored = await world.kube.list(api, works.key("", api).namespace)
            assert not [each for each in stored if "deletionTimestamp" in each["metadata"]]

    await eventually(earlier_tests_works_are_gone)
    await wait_for_a_full_sync()
    on_hub, on_member = world.audit_mark(), member.audit_mark()
    await member.stop_agent()
    await members.stop_membership()
    await world.restart_nats(wipe=True)
    await member.start_agent()
    await members.start_membership()
    await world.ready(BRIDGE, "membership")
    for _ in range(2):
        await wait_for_a_full_sync()
    assert ["/configmaps/canary?" in each for each in member.writes(on_member)] == [True, True]
    ours = ("memberclusters", "/clusters/", works.namespace)
    assert [each for each in world.writes(on_hub) if any(word in each for word in ours)] == []


async def test_a_member_that_is_cut_off_repairs_drift_and_then_catches_up(works, members):
    await works.make_namespace()
    for name in ("kept", "deleted", "abandoned"):
        await works.place(name, works.config(name, version="1"))
    works.member.link.cut()
    await works.put("kept", works.config("kept", version="2"))
    await works.delete("deleted", wait=False)
    await works.delete("abandoned", wait=False)
    await works.hub.patch(FLEET, works.key("abandoned"), {"metadata": {"finalizers": None}})

    neighbour = Works(members["m2"], works.namespace)
    await neighbour.place("w", works.namespace_manifest)
    await neighbour.clear()
    await works.member.kube.delete(ConfigMap.api, Key(works.namespace, "kept"))
    await works.has_data("kept", {"version": "1"})
    assert await works.hub.get(FLEET, works.key("deleted"))

    works.member.link.restore()
    await works.reported("kept")
    await works.gone("deleted")
    assert (await works.data("kept"), await works.data("deleted")) == ({"version": "2"}, None)

    async def only_one_applied_work_is_left():
        assert await works.applied_works() == [works.key("kept").name]

    await eventually(only_one_applied_work_is_left)
    assert holders(await works.on_member(ConfigMap.api, "abandoned")) == []


async def test_a_late_copy_of_a_delivery_changes_nothing(works, world):
    await works.make_namespace()
    async with tapped(world, "kubebus.order.hub.m1.member-delivery") as tap:
        await works.place("w", works.config("a", version="1"))

    async def after_a_replay(round):
        client = await nats.connect(world.settings.nats_url)
        for message in tap.messages:
            await client.publish(message.subject, message.data)
        await client.drain()
        mark = works.member.audit_mark()
        for step in "12":  # by the second, any sync that the copy began has had time to write
            await works.place("bystander", works.config("b", version=round + step))
        assert not [each for each in works.member.writes(mark) if "/configmaps/a?" in each]
        return await works.data("a")

    await works.place("w", works.config("a", version="2"))
    assert await after_a_replay("older") == {"version": "2"}
    await works.delete("w")
    assert await after_a_replay("deleted") is None
    await works.member.stop_agent()
    await works.member.start_agent()
    assert await after_a_replay("restarted") is None


async def test_one_lost_request_is_not_reported_as_a_failure(works, monkeypatch):
    await works.make_namespace()
    transport, lost = works.member.host.kube.transport, []
    send = transport.call

    async def call(request, *guard):
        if request.path.endswith(f"{works.namespace}/configmaps/a") and not lost:
            lost.append(request)
            raise Unreachable("the connection was reset")
        return await send(request, *guard)

    monkeypatch.setattr(transport, "call", call)
    async with tapped(works.member.world, "kubebus.signal.hub.m1.member-result.>") as tap:
        await works.place("w", works.config("a"))
    said = b"".join(each.data for each in tap.messages if works.namespace.encode() in each.data)
    assert (len(lost), b'"Applied"' in said, b"ManifestApplyFailed" in said) == (1, True, False)


async def test_a_member_that_refuses_appliedworks_says_so_and_gets_their_crd_back(works):
    await works.make_namespace()
    kube, key = works.member.kube, Key("", "obstacle")
    metadata = {"name": key.name, "finalizers": ["example.dev/hold"]}
    spec = {"spec": {"workName": "a", "workNamespace": "b"}}
    await kube.create(APPLIED_WORKS, {"metadata": metadata} | spec)
    await kube.delete(CustomResourceDefinition.api, Key("", APPLIED_WORKS.resource))

    async def refusing():
        with contextlib.suppress(ApiError):
            return not await kube.create(
                APPLIED_WORKS, {"metadata": {"name": "a"}} | spec, dry_run=True
            )
        return True

    try:
        await eventually(refusing)
        work = await works.place("w", works.config("a", version="1"), status="False")
    finally:
        await kube.patch(APPLIED_WORKS, key, {"metadata": {"finalizers": None}})
    assert "cannot keep its AppliedWork" in condition(work, "Applied")["message"]
    await works.reported("w")
    assert await works.data("a") == {"version": "1"}


@pytest.mark.parametrize("writes", [1, 2, 3])
async def test_an_agent_that_dies_while_applying_leaks_nothing(works, writes):
    await works.make_namespace()
    transport, made, dead = works.member.host.kube.transport, [], asyncio.Event()
    send = transport.call

    async def call(request, *guard):
        reply = await send(request, *guard)
        if request.writes and works.namespace.encode() in request.body:
            made.append(request.path)
            if len(made) == writes:
                dead.set()
                await asyncio.Future()
        return reply

    transport.call = call
    await works.put("w", works.config("a", version="1"))
    await eventually(dead.is_set)
    await works.member.stop_agent()
    await works.put("w", works.config("b", version="1"))
    await works.member.start_agent()
    await works.reported("w")
    assert (await works.data("a"), await works.data("b")) == (None, {"version": "1"})


async def test_a_works_lifecycle_survives_a_crash_after_any_write(members, world):
    async def scenario(name):
        works = Works(members["m1"], name)
        await works.make_namespace()
        await works.place("w", works.config("a", version="1"))
        first = await works.on_member(ConfigMap.api, "a")
        await works.place("w", works.config("a", version="2"))
        second = await works.on_member(ConfigMap.api, "a")
        await works.delete("w")
        return uid(first) == uid(second), second["data"], await works.data("a")

    await members.stop_membership()
    assert await crash_after_every_write(service, world.settings, scenario) == 4


async def test_joining_and_leaving_survive_a_crash_after_any_write(members, world):
    async def has_left(name):
        assert await registration.registered(world.kube, name) == []

    async def scenario(name):
        alias = Alias(members["m3"], name)
        works = Works(alias, name)
        async with alias.running_agent():
            await registration.register(world.kube, name, ["karmada"])
            try:
                await alias.joined()
                await works.place("k", works.config("a", version="1"), api=KARMADA)
                placed = await works.data("a")
            finally:
                await registration.deregister(world.kube, name)
            await eventually(lambda: has_left(name))
        return placed, await works.data("a"), await works.applied_works()

    await members.stop_membership()
    assert await crash_after_every_write(service, world.settings, scenario) >= 8
