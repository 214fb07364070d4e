"""Joining, health, keys, rights and leaving."""

import asyncio
import signal

import msgspec
import pytest
import yaml

from kubebus.kube.errors import ApiError
from kubebus.testing import eventually
from kubebus_schemas.apis.fleet.cluster import MemberCluster
from kubebus_schemas.apis.karmada.cluster import Cluster
from kubebus_schemas.core.crd import custom_resource_definition
from kubebus_schemas.core.objects import Key
from kubebus_schemas.kinds import (
    ConfigMap,
    Event,
    Namespace,
    Secret,
    Service,
)
from kubebus_services.membership.agent.service import Options
from kubebus_services.membership.commands import registration
from kubebus_services.membership.hub.service import service
from kubebus_services.membership.protocol import AGENT_KEY_ANNOTATION
from tests.integration.membership.works import FLEET, KARMADA, Works, holders, uid
from tests.support.recording_client import RecordingClient
from tests.support.sets import upstream
from tests.support.witness import tapped

KEY_SECRET = Key("kubebus-system", "member-agent-key")


async def member_object(world, kind, name, type=None, reason=None):
    async def check():
        member = msgspec.convert(await world.kube.get(kind.api, Key("", name)), kind)
        assert not type or getattr(member.status.condition(type), "reason", "") == reason, member
        return member

    return await eventually(check)


async def test_both_member_objects_describe_the_member(members, world):
    fleet = await member_object(world, MemberCluster, "m2", "Joined", "MemberClusterJoined")
    karmada = await member_object(world, Cluster, "m2", "CompleteAPIEnablements", "Complete")
    assert (fleet.eligible, karmada.usable) == (True, True)
    assert fleet.labels == {"kubernetes-fleet.io/member-name": "m2"}
    assert fleet.status.properties["kubernetes-fleet.io/node-count"].value == "3"
    assert fleet.status.resource_usage.allocatable["cpu"] == "30000"
    assert karmada.status.kubernetes_version == await members["m2"].kube.version()
    assert karmada.status.node_summary.ready_num == 3
    namespace = await world.kube.get(Namespace.api, Key("", "karmada-es-m2"))
    assert namespace["metadata"]["labels"]["karmada.io/system"] == "true"


async def test_an_agent_that_is_slower_than_the_spec_asks_gets_a_warning(members, world):
    async def ask_for(seconds):
        patch = {"spec": {"heartbeatPeriodSeconds": seconds}}
        await world.kube.patch(MemberCluster.api, Key("", "m2"), patch)

    async def warned():
        assert "SlowHeartbeat" in [each["reason"] for each in await world.kube.list(Event.api)]

    await members["m2"].stop_agent()
    await members["m2"].start_agent(Options(heartbeat_seconds=2))
    try:
        await ask_for(1)
        await eventually(warned)
    finally:
        await ask_for(None)
        await members["m2"].stop_agent()


async def test_silence_and_a_dead_api_server_become_conditions_and_heal(members, world):
    await members.start_membership(ready_seconds=3, healthy_seconds=4)
    members["m2"].link.cut()
    await members["m3"].local.processes["kube-apiserver"].stop(signal.SIGKILL)
    try:
        assert not (
            await member_object(world, Cluster, "m2", "Ready", "ClusterStatusUnknown")
        ).usable
        await member_object(world, Cluster, "m3", "Ready", "ClusterNotReachable")
        silent = await member_object(world, MemberCluster, "m2", "Healthy", "MemberAgentSilent")
        assert (silent.eligible, silent.status.holds("Joined")) == (False, True)
        await member_object(world, MemberCluster, "m3", "Healthy", "MemberClusterUnhealthy")
    finally:
        await members["m3"].local.start_api_server()

    # The last heartbeat is still on the bus, and a new replica must not count it as fresh.
    await members.start_membership()
    await members["m3"].joined()
    assert not (await member_object(world, Cluster, "m2")).ready
    members["m2"].link.restore()
    await members["m2"].joined()


async def test_another_key_gets_nothing_until_a_person_pins_it(works, world):
    member = works.member
    await member.stop_agent()
    await member.kube.delete(Secret.api, KEY_SECRET)
    await member.start_agent()
    await member_object(world, Cluster, "m1", "Ready", "AgentKeyRefused")
    async with tapped(world, "kubebus.order.hub.m1.member-delivery") as tap:
        await works.put("w", works.namespace_manifest)
        refused = await member_object(world, MemberCluster, "m1", "Joined", "AgentKeyRefused")
        async with tapped(world, "kubebus.signal.hub.m1.member-heartbeat.>") as beats:
            await eventually(lambda: len(beats.messages) >= 2)
    assert (refused.eligible, tap.messages) == (False, [])

    # An object with no pinned key copies the other API's, and ignores the agent's key.
    unpinned = {"metadata": {"annotations": {AGENT_KEY_ANNOTATION: None}}}
    await world.kube.patch(Cluster.api, Key("", "m1"), unpinned)

    async def has_the_old_pin_again():
        assert (
            await member_object(world, Cluster, "m1")
        ).metadata.annotations == refused.metadata.annotations

    await eventually(has_the_old_pin_again)

    key = (await member.kube.get(Secret.api, KEY_SECRET))["metadata"]["annotations"]
    key = key[AGENT_KEY_ANNOTATION]
    assert key in refused.status.condition("Joined").message
    pinned = await world.kubebus("join", "m1", "--agent-key", key, "-l", "env=test", "--wait")
    assert (pinned.returncode, pinned.stdout.splitlines()[-1]) == (0, "m1 has joined.")
    assert (await member_object(world, MemberCluster, "m1")).labels["env"] == "test"
    await works.reported("w")


async def test_a_members_nats_user_reaches_only_its_own_subjects(members, world):
    foreign = ["kubebus.signal.hub.m1.member-result.x", "kubebus.order.hub.m2.x", "$JS.API.INFO"]
    orders = [f"kubebus.order.hub.{name}.member-forget" for name in ("m1", "m2")]
    await members["m1"].stop_agent()
    await members["m2"].stop_agent()
    try:
        async with (
            RecordingClient(members["m2"].nats_url) as m2,
            RecordingClient(world.settings.nats_url) as hub,
        ):
            await m2.listen(">")
            assert await m2.refused(foreign) == foreign
            for subject in orders:
                await hub.client.publish(subject)
            await eventually(lambda: orders[1] in m2.heard)
            assert all(each.startswith("kubebus.order.hub.m2.") for each in m2.heard)
    finally:
        await asyncio.gather(members["m1"].start_agent(), members["m2"].start_agent())


async def test_leaving_keeps_fleets_objects_and_removes_karmadas(members, world):
    online, offline = (Works(members[name], "leaving") for name in ("m1", "m2"))
    before = {}
    for works in (online, offline):
        await works.place("f", works.namespace_manifest, works.config("placed"), works.service())
        await works.place("k", works.config("shared"), works.service(), api=KARMADA)
        before[works] = uid(await works.on_member(ConfigMap.api, "placed"))
    await members.start_membership(ready_seconds=2, leave_seconds=6)
    await offline.member.stop_agent()
    await offline.member.leave(wait=False)
    # As placement does when it sees a member leave, and before Karmada's Work is deleted.
    await online.member.leave(["fleet"], wait=False)
    await online.clear(FLEET)
    await online.gone("f")
    left = await world.kubebus("leave", "m1")
    assert (left.returncode, "m1 has left." in left.stdout) == (0, True), left.stderr
    await offline.member.leave()

    for name in ("fleet-member-m1", "karmada-es-m1", "fleet-member-m2", "karmada-es-m2"):
        assert [await world.kube.list(api, name) for api in (FLEET, KARMADA)] == [[], []]
    assert "kubectl delete namespace karmada-es-m1`" in left.stdout.replace("fleet-member-m1 ", "")
    assert await online.on_member(ConfigMap.api, "shared") is None
    assert holders(await online.on_member(Service.api, "web")) == []
    assert await online.applied_works() == []

    await offline.member.start_agent()
    await asyncio.gather(online.member.join(), offline.member.join())
    for works in (online, offline):
        # The Work has its old name but fewer objects. What was left is no longer its to prune.
        await works.place("f", works.config("placed"))
        assert uid(await works.on_member(ConfigMap.api, "placed")) == before[works]
        assert await works.on_member(Service.api, "web")
        await works.delete("f")
    assert await offline.on_member(ConfigMap.api, "shared")


async def test_deleting_a_members_namespace_removes_nothing_from_it(members, world):
    works = Works(members["m3"], "by-mistake")
    await works.place("f", works.namespace_manifest, works.config("f"))
    await works.place("k", works.config("k"), api=KARMADA)
    for name, api in (("f", FLEET), ("k", KARMADA)):
        await world.kube.delete(Namespace.api, Key("", works.key(name, api).namespace))
        await works.delete(name, api)
        assert holders(await works.on_member(ConfigMap.api, name)) == []
    await member_object(world, Cluster, "m3", "ReadyToJoin", "NamespaceTerminating")
    for kind in (Cluster, MemberCluster):
        await member_object(world, kind, "m3", "ReadyToJoin", f"{kind.api.kind}ReadyToJoin")


async def test_leaving_keeps_the_hubs_namespace_and_what_a_user_put_in_it(members, world):
    name, key = "with-notes", Key("fleet-member-with-notes", "notes")
    await registration.register(world.kube, name, ["fleet"])
    await member_object(world, MemberCluster, name, "ReadyToJoin", "MemberClusterReadyToJoin")
    for api in (ConfigMap.api, FLEET):
        await world.kube.create(api, {"metadata": key._asdict()})
    await registration.deregister(world.kube, name)

    async def has_left():
        assert await registration.registered(world.kube, name) == []

    await eventually(has_left)
    stored = await world.kube.get(Namespace.api, Key("", key.namespace))
    assert "deletionTimestamp" not in stored["metadata"]
    assert await world.kube.get(ConfigMap.api, key)
    assert await world.kube.get(FLEET, key) is None


async def test_the_output_and_the_errors_of_join_and_leave(members, world):
    joined = await world.kubebus("join", "edge", "--api", "karmada", "--wait", "--timeout", "0")
    try:
        assert (joined.returncode, "stopped waiting" in joined.stderr) == (1, True)
        assert "kubebus join edge --values-for NATS_URL" in joined.stdout
        edge = await member_object(world, Cluster, "edge", "Ready", "ClusterStatusNeverUpdated")
        assert not edge.usable
        assert len(await registration.registered(world.kube, "edge")) == 1
    finally:
        await registration.deregister(world.kube, "edge")
    refused = {
        ("join", "Edge.1"): "cannot name a member",
        ("join", "other", "--agent-key", "abc"): "64 hex digits",
        ("join", "other", "--label", "env"): "KEY=VALUE",
        ("leave", "other"): "no member 'other'",
    }
    for arguments, complaint in refused.items():
        result = await world.kubebus(*arguments)
        (line,) = result.stderr.splitlines()
        assert (result.returncode, complaint in line) == (1, True)
    dotted = {"metadata": {"name": "a.b"}, "spec": {"identity": {"kind": "User", "name": "a"}}}
    with pytest.raises(ApiError, match="no dot"):
        await world.kube.create(MemberCluster.api, dotted)


async def test_a_work_outside_a_members_namespace_gets_a_warning(members, space):
    kube = space.world.kube
    await kube.create(FLEET, {"metadata": {"namespace": space.namespace, "name": "lost"}})

    async def warned():
        assert [e["reason"] for e in await kube.list(Event.api, space.namespace)] == [
            "NoSuchMember"
        ]

    await eventually(warned)
    await kube.delete(FLEET, Key(space.namespace, "lost"))


async def test_upstreams_crds_and_examples_work_in_place_of_ours(works, world):
    theirs = [
        "fleet/crds/cluster.kubernetes-fleet.io_memberclusters.yaml",
        "fleet/crds/placement.kubernetes-fleet.io_works.yaml",
        "karmada/crds/work.karmada.io_works.yaml",
    ]

    async def with_status_written_afresh():
        key = Key("", "m1")
        await world.kube.patch(MemberCluster.api, key, {"status": None}, subresource="status")
        return await member_object(world, MemberCluster, "m1", "Joined", "MemberClusterJoined")

    async def has_what_upstream_prunes():
        assert (await with_status_written_afresh()).status.observed_generation

    for kind, path in [
        (MemberCluster, "fleet/examples/fleet_v1beta1_membercluster.yaml"),
        (Cluster, "karmada/examples/cr_cluster.yaml"),
    ]:
        example = next(yaml.safe_load_all(upstream(path).read_text()))
        await world.kube.create(kind.api, example, dry_run=True, strict=True)
    try:
        for path in theirs:
            await world.cluster.install_crd(yaml.safe_load(upstream(path).read_text()))
        await works.place("k", works.service(), api=KARMADA)
        await works.put("f", works.config("a"))
        await works.reported("f", "Available")
        assert (await with_status_written_afresh()).eligible
    finally:
        for kind in service.crds:
            await world.cluster.install_crd(custom_resource_definition(kind))
        await eventually(has_what_upstream_prunes)
