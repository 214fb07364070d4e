"""MultiClusterServices over three members, under random edits."""

import asyncio
import contextlib
import signal
from collections import Counter, defaultdict

from kubebus import KubeError
from kubebus.runtime.tasks import alongside, together
from kubebus.testing import eventually
from kubebus_schemas.apis.karmada.service import ENDPOINT_SLICES, MultiClusterService
from kubebus_schemas.apis.karmada.work import Work
from kubebus_schemas.kinds import Service
from kubebus_services.multiclusterservice.service import controller
from tests.integration.multiclusterservice.sharing import (
    Sharing,
    addresses,
    cluster_lists,
    content,
    is_copy,
    purpose,
)
from tests.invariants.chaos.faults import stored_version
from tests.invariants.chaos.own_objects import harm_to
from tests.invariants.chaos.recorder import WatchRecorder
from tests.invariants.chaos.workload import CheckResult, Workload
from tests.support.members import control_planes
from tests.support.sets import bulky_metadata, labels_of, name_of

STILL = "still"
"""It is never edited, so its objects on the members must never change."""
SCALED = "scaled"
"""Only its pods change, so its objects must never be deleted on a member that stays joined."""
TYPOS = "typos"
"""Its cluster lists get typos, so its objects on the members must never be deleted."""
OWN = "own"
"""m2 has a Service of this name that conflicts with the hub's, and m3 one that does not."""
BUSY = ("busy-0", "busy-1", "busy-2")
STAYING, REJOINING = ("m1", "m2"), "m3"
KARMADA = ("karmada",)
CLUSTER_LISTS = ("providerClusters", "consumerClusters")
READY_SECONDS = 6
EDITS_PER_SECOND = 1


def start_agent(testbed, member):
    member.agent = member.spawn_agent({"NATS_URL": testbed.world.settings.nats_url})
    testbed.undisturbed.append(member.agent)


def _is_in(member, named):
    return not named or {"name": member.name} in named


class Services(Workload):
    services = ("membership", "multiclusterservice")
    env = {"KUBEBUS_READY_SECONDS": str(READY_SECONDS)}
    views = (controller.view, *controller.owns.values(), *controller.reads.values())
    admitted = {Work.api: ["CREATE", "UPDATE"]}

    @classmethod
    @contextlib.asynccontextmanager
    async def prepared(cls, testbed):
        members = await control_planes(testbed.world, *STAYING, REJOINING)
        for member in members:
            start_agent(testbed, member)
        await together(*(member.join(KARMADA) for member in members))
        yield members

    def __init__(self, testbed, seed, random):
        super().__init__(testbed, seed, random)
        self.members = testbed.shared
        self.sharing = Sharing(self.world, f"chaos-{seed}", testbed.observer)
        self.recorders, self.settled_at, self.edits = {}, {}, 0
        self.own, self.typos_made = [], 0
        self.fault_random = type(random)(f"members {seed}")

    @contextlib.asynccontextmanager
    async def observed(self):
        namespace = self.sharing.namespace
        await self.world.namespace(namespace)
        for member in self.members:
            since = await stored_version(member.kube)
            for api in (ENDPOINT_SLICES, Service.api):
                recorder = WatchRecorder(member.kube, api, namespace, since)
                self.recorders[f"{member.name} {api.plural}"] = recorder
        async with alongside(*(each.run() for each in self.recorders.values())):
            yield

    async def start(self):
        first, second, third = self.members
        for member, spec in ((second, {"ports": [{"port": 443}]}), (third, {})):
            await self.sharing.prepare(member)
            self.own.append(await self.sharing.create_service(OWN, on=member, **spec))
        lists = dict.fromkeys((STILL, TYPOS), ([first], [second]))
        lists |= dict.fromkeys((SCALED, OWN), ([], [])) | dict.fromkeys(BUSY, ([first], []))
        for name, (providers, consumers) in lists.items():
            await together(*(self.sharing.scale(member, 1, name) for member in self.members))
            await self.sharing.create_service(name)
            await self.sharing.create(providers, consumers, name)

    async def keep_editing(self):
        self.settled_at = {title: len(each.events) for title, each in self.recorders.items()}
        while True:
            await asyncio.sleep(self.random.expovariate(EDITS_PER_SECOND))
            # Drawn before anything is read, so that a seed gives the same edits on every run.
            name, choice = (
                self.random.choice([SCALED, TYPOS, OWN, *BUSY]),
                self.random.randrange(10),
            )
            member, count = self.random.choice(self.members), self.random.randrange(4)
            lists = [self.random.sample(self.members, self.random.randrange(3)) for _ in range(2)]
            async with self.lock:
                with contextlib.suppress(KubeError):
                    await self._edit(name, choice, member, count, lists)
                    self.edits += 1

    async def _edit(self, name, choice, member, count, lists):
        sharing = self.sharing
        if await sharing.stored(name) is None:
            await sharing.create(*lists, name)
        elif await sharing.service(name=name) is None:
            await sharing.create_service(name)
        elif name == SCALED or choice < 4:
            await sharing.scale(member, count, name)
        elif name == TYPOS:
            typos = [(["m11"], ["m2"]), (["m1"], ["m22"])]
            await sharing.edit(*[*typos, (["m1"], ["m2"])][choice % 3], name)
            self.typos_made += choice % 3 < len(typos)
        elif choice < 8:
            await sharing.edit(*lists, name)
        elif choice == 8:
            await sharing.delete(name)
        else:
            await sharing.kube.delete(Service.api, sharing.key(name))

    async def undo_blocking_edits(self):
        await self.sharing.edit(["m1"], ["m2"], TYPOS)

    async def delete_something(self, random):
        with contextlib.suppress(KubeError):
            await self.sharing.kube.delete(Service.api, self.sharing.key(random.choice(BUSY)))

    @contextlib.asynccontextmanager
    async def enormous_objects(self, namespace):
        sharing = Sharing(self.world, namespace, self.testbed.observer)
        first, second, _ = self.members
        await sharing.scale(first, 1)
        await sharing.create_service()
        await sharing.kube.patch(Service.api, sharing.key(), {"metadata": bulky_metadata()})
        bulky = sharing.manifest(**cluster_lists([first], [second]))
        bulky["metadata"] |= bulky_metadata()
        await sharing.kube.create(MultiClusterService.api, bulky)

        async def is_shared():
            return bool(await sharing.copies(second))

        await eventually(is_shared)
        yield "a MultiClusterService and a Service of 900 KB"
        await sharing.cleared()
        await sharing.scale(first, 0)

    def extra_faults(self):
        return [self.kill_an_agent, self.freeze_an_agent, self.unjoin_and_join]

    async def kill_an_agent(self):
        member = self.fault_random.choice(self.members)
        self.testbed.undisturbed.remove(member.agent)
        await member.agent.stop(signal.SIGKILL)
        await asyncio.sleep(self.fault_random.uniform(0, 3))
        start_agent(self.testbed, member)
        return member.name

    async def freeze_an_agent(self):
        member = self.fault_random.choice(self.members)
        member.agent.process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(READY_SECONDS + 2)
        member.agent.process.send_signal(signal.SIGCONT)
        return member.name

    async def unjoin_and_join(self):
        """Waits for the member to be ready first, because otherwise it would keep its objects."""
        member = self.members[-1]
        await member.join(KARMADA)
        await member.leave(KARMADA)
        await member.join(KARMADA)

    async def check_converged(self):
        for name in (STILL, SCALED, TYPOS, *BUSY):
            await self._check(name)
        await self._check_own()

    async def _check_own(self):
        """The first and the last member share what they would if the second were not there."""
        sharing, (first, _, third) = self.sharing, self.members
        mcs, service = await sharing.stored(OWN), await sharing.service(name=OWN)
        lists = [mcs["spec"][field] for field in CLUSTER_LISTS] if mcs and service else [[{}], [{}]]
        providers, consumers = ({m for m in self.members if _is_in(m, each)} for each in lists)
        for member, other in ((first, third), (third, first)):
            shares = member in consumers and other in providers
            offered = await sharing.own_slices(other, OWN) if shares else []
            assert bool(offered) == shares, other.name
            copies = (await sharing.copies(member, OWN)).values()
            assert addresses(copies) == addresses(offered), member.name
        if self.members[1] in providers | consumers:
            await sharing.check_status(OWN, ServiceApplied="ServiceAppliedFailed")

    async def _check(self, name):
        sharing = self.sharing
        mcs, service = await sharing.stored(name), await sharing.service(name=name)
        if mcs and service:
            assert "deletionTimestamp" not in mcs["metadata"], name
            providers, consumers = (
                [m for m in self.members if _is_in(m, mcs["spec"][field])]
                for field in CLUSTER_LISTS
            )
            await sharing.check_synced(providers, consumers, self.members, name)
            return
        allowed = {"collection-order"} if mcs else {"service"} if service else set()
        assert set(map(purpose, await sharing.works(name))) <= allowed, name
        for member in self.members:
            assert await sharing.copies(member, name) == {}, (name, member.name)
            assert service or await sharing.service(member, name) is None, (name, member.name)
        if mcs:
            await sharing.check_status(name, ServiceApplied="ServiceAppliedFailed")

    def check_history(self):
        result = check_events(self.history(), self.settled_at)
        result.violations += harm_to(self.own, self.history())
        result.counts.update(edits=self.edits, typos=self.typos_made, own=len(self.own))
        return result

    def history(self):
        return {title: each.events for title, each in self.recorders.items()}

    async def clear(self):
        await self.sharing.cleared()


def check_events(history, settled_at):
    """`history` has each member's events, under `<member> <plural>`. No I/O."""
    violations, counts, offered = [], Counter(), defaultdict(list)
    events = [
        (*title.split(), index >= settled_at.get(title, 0), type, document)
        for title, events in history.items()
        for index, (type, document) in enumerate(events)
    ]
    for member, plural, _, _, document in events:
        if plural == "endpointslices" and not is_copy(document):
            offered[member, f"{member}-{name_of(document)}"].append(content(document))
    for member, plural, settled, type, document in events:
        name, complaints = name_of(document), {}
        if plural == "endpointslices":
            if not is_copy(document):
                continue
            provider = name.partition("-")[0]
            counts[f"copies {type.lower()}"] += 1
            complaints["is a copy of the member's own slice"] = provider == member
            complaints["has endpoints that its provider never had"] = (
                content(document) not in offered[provider, name]
            )
            service = labels_of(document)["kubernetes.io/service-name"]
            complaints["mixes in a Service that conflicts"] = service == OWN and "m2" in (
                member,
                provider,
            )
        else:
            provider, service = member, name
        complaints["changed, though nothing was edited"] = settled and service == STILL
        complaints["was deleted without cause"] = (
            settled and (service, type) == (SCALED, "DELETED") and {member, provider} <= {*STAYING}
        )
        complaints["was deleted for a typo"] = settled and (service, type) == (TYPOS, "DELETED")
        violations += [f"{name} on {member} {what}" for what, holds in complaints.items() if holds]
    return CheckResult(violations, counts)
