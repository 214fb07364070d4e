"""A hub of 1,000 members: PickN 100 of them, and what they cost at rest with 10,000 Works.

Their agents are simulated: they decrypt and answer, and no more.
"""

import asyncio
import contextlib
import itertools
import time
from typing import NamedTuple, NoReturn

import msgspec
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from bench.harness import (
    Plan,
    alternating,
    at_a_rate,
    cpu_seconds,
    fresh_world,
    resident_bytes,
    summary,
)
from kubebus.agent.outbox import Outbox
from kubebus.bus.connection import Bus, Message, connected
from kubebus.bus.errors import BusError
from kubebus.kube.client import Kube
from kubebus.runtime.tasks import alongside, together
from kubebus.testing import eventually
from kubebus_schemas.apis.fleet.cluster import NAMESPACE_PREFIX, MemberCluster
from kubebus_schemas.apis.fleet.placement import ClusterResourcePlacement
from kubebus_schemas.apis.fleet.work import WORK_FINALIZER, Work
from kubebus_schemas.apis.work import Identifier
from kubebus_schemas.core.objects import Key
from kubebus_schemas.kinds import ConfigMap
from kubebus_schemas.wire.channels import Chunk, ChunkAssembler
from kubebus_services.membership import protocol
from kubebus_services.membership.commands import registration
from kubebus_services.membership.encryption import decrypt, public_key_of
from kubebus_services.membership.protocol import (
    ClusterInfo,
    ConditionResult,
    Delivery,
    Heartbeat,
    ManifestResult,
    WorkResult,
)
from tests.support.sets import conditions
from tests.support.world import BRIDGE, SUBJECTS

MEMBERS, PICKED, HEARTBEAT_SECONDS = 1000, 100, 5.0
WORKS, REST_SECONDS = 10_000, 60
"""An agent resends its results once a minute, so the measurement has one round of that."""
APPLIED = ConditionResult(True, "Simulated", "nothing was applied")


class Reading(NamedTuple):
    joined: float
    delivered: float
    reported: float


class RestReading(NamedTuple):
    percent_of_a_core: float
    megabytes: float


class Agents:
    def __init__(self, bus: Bus, *, applying: bool = True) -> None:
        """Unless `applying`, a result only acknowledges its Work, which causes no status write."""
        self.acknowledged: set[str] = set()
        self._applying = applying
        self.outboxes = {f"m-{i}": Outbox(bus, f"m-{i}") for i in range(MEMBERS)}
        self.reached: set[str] = set()
        self._bus, self._key = bus, X25519PrivateKey.generate()
        self.public_key = public_key_of(self._key)

    async def run(self) -> NoReturn:
        outboxes, encode = list(self.outboxes.values()), msgspec.json.encode
        for each in outboxes:
            each.put(
                protocol.CLUSTER_INFO.name,
                protocol.SINGLETON,
                encode(ClusterInfo("1", self.public_key)),
            )
        orders = SUBJECTS.all_orders.subject("*", protocol.DELIVERY.name)
        beats = itertools.count()

        async def beat(index: int) -> None:
            heartbeat = Heartbeat(self.public_key, True, HEARTBEAT_SECONDS, next(beats))
            outboxes[index].put(protocol.HEARTBEAT.name, protocol.SINGLETON, encode(heartbeat))

        async with (
            self._bus.connection.subscribed(orders, self._receive),
            alongside(*map(self._deliver, outboxes)),
        ):
            while True:
                await at_a_rate(MEMBERS / HEARTBEAT_SECONDS, MEMBERS, beat)

    async def _deliver(self, outbox: Outbox) -> NoReturn:
        while True:
            with contextlib.suppress(BusError):
                await outbox.deliver(self._bus.connection)
            await asyncio.sleep(1)

    async def _receive(self, message: Message) -> None:
        member = message.subject.split(".")[-2]
        encoded = ChunkAssembler().add(msgspec.msgpack.decode(message.data, type=Chunk))
        request = decrypt(msgspec.json.decode(encoded, type=Delivery), self._key)
        ordinals = range(len(request.manifests))
        results = tuple(ManifestResult(Identifier(each), APPLIED, APPLIED) for each in ordinals)
        result = WorkResult(request.work, "1", request.version, results if self._applying else None)
        key = protocol.result_key(request.work.uid)
        self.outboxes[member].put(protocol.RESULT.name, key, msgspec.json.encode(result))
        self.reached.add(member)
        self.acknowledged.add(request.work.uid)

    async def join(self, kube: Kube) -> None:
        async def all_have_joined() -> bool:
            await asyncio.sleep(2)
            members = msgspec.convert(await kube.list(MemberCluster.api), list[MemberCluster])
            return sum(m.eligible and m.status.holds("ReadyToJoin") for m in members) == MEMBERS

        key = self.public_key
        await together(*(registration.register(kube, m, ["fleet"], {}, key) for m in self.outboxes))
        await eventually(all_have_joined, 600)


async def measure() -> Reading:
    async with fresh_world() as world, connected(world.settings, "agents") as bus:
        kube, agents = world.kube, Agents(bus)
        await world.start(BRIDGE, "membership", "placement")
        await world.namespace("shop")
        settings = {"metadata": {"namespace": "shop", "name": "settings"}, "data": {"a": "b"}}
        await kube.create(ConfigMap.api, settings)

        async def is_available() -> bool:
            status = (await kube.get(ClusterResourcePlacement.api, Key("", "shop"))).get("status")
            available = conditions(status or {}).get("ClusterResourcePlacementAvailable", {})
            return available.get("status") == "True"

        async with alongside(agents.run()):
            began = time.monotonic()
            await agents.join(kube)
            joined = time.monotonic() - began
            spec = {
                "resourceSelectors": [
                    {"group": "", "version": "v1", "kind": "Namespace", "name": "shop"}
                ],
                "policy": {"placementType": "PickN", "numberOfClusters": PICKED},
            }
            began, placement = time.monotonic(), {"metadata": {"name": "shop"}, "spec": spec}
            await kube.create(ClusterResourcePlacement.api, placement)
            await eventually(lambda: len(agents.reached) == PICKED, 600)
            delivered = time.monotonic() - began
            await eventually(is_available, 600)
            return Reading(*(round(s, 1) for s in (joined, delivered, time.monotonic() - began)))


async def pick_among_many(plan: Plan) -> None:
    (runs,) = (await alternating(plan, {"simulated": measure})).values()
    summary(f"{MEMBERS} members joined", [each.joined for each in runs])
    summary(f"{PICKED} scheduled and delivered", [each.delivered for each in runs])
    summary("Available in the status", [each.reported for each in runs])


async def measure_rest() -> RestReading:
    async with fresh_world() as world, connected(world.settings, "agents") as bus:
        kube, agents = world.kube, Agents(bus, applying=False)
        await world.start(BRIDGE, "membership")
        (membership,) = world.replicas("membership")

        async def create_work(number: int) -> None:
            key = Key(f"{NAMESPACE_PREFIX}m-{number % MEMBERS}", f"work-{number}")
            metadata = key._asdict() | {"finalizers": [WORK_FINALIZER]}
            manifest = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": key.name}}
            spec = {"workload": {"manifests": [manifest]}}
            await kube.create(Work.api, {"metadata": metadata, "spec": spec})

        async with alongside(agents.run()):
            await agents.join(kube)
            await together(*map(create_work, range(WORKS)))
            await eventually(lambda: len(agents.acknowledged) == WORKS, 600)
            await asyncio.sleep(HEARTBEAT_SECONDS)
            before = cpu_seconds(membership)
            await asyncio.sleep(REST_SECONDS)
            percent = 100 * (cpu_seconds(membership) - before) / REST_SECONDS
            return RestReading(round(percent, 1), round(resident_bytes(membership) / 1e6))


async def many_at_rest(plan: Plan) -> None:
    (runs,) = (await alternating(plan, {"simulated": measure_rest})).values()
    summary("membership's CPU", [each.percent_of_a_core for each in runs], "% of a core")
    summary("membership's memory", [each.megabytes for each in runs], "MB")
