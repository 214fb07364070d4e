"""Placements on three members under random edits, with a member cut off as a further fault."""

import asyncio
import contextlib
import dataclasses
import random
from collections import Counter

from kubebus import ApiError, Key, NotFound
from kubebus.runtime.tasks import alongside
from kubebus_schemas.apis.fleet.overrides import ResourceOverride
from kubebus_schemas.apis.fleet.staged_updates import ClusterApprovalRequest
from kubebus_schemas.apis.fleet.work import Work
from kubebus_schemas.kinds import ConfigMap, Namespace, PersistentVolumeClaim, Secret
from kubebus_services.placement.service import controller
from tests.integration.membership.works import claim, manifest
from tests.integration.placement.builders import (
    named,
    namespaces,
    override,
    pick_fixed,
    pick_n,
    placement,
    preferring,
    requiring,
    rolling,
    rule,
    secret,
    stage,
)
from tests.integration.placement.checker import KF, History, HistoryChecker
from tests.integration.placement.hub import ALL, PLACEMENTS, App, entries
from tests.integration.placement.runs import EXTERNAL, Run
from tests.invariants.chaos.faults import stored_version
from tests.invariants.chaos.own_objects import harm_to
from tests.invariants.chaos.recorder import WatchRecorder
from tests.invariants.chaos.workload import CheckResult, Workload
from tests.support.members import control_planes
from tests.support.proxies import TcpProxy
from tests.support.sets import bulky_metadata, bulky_text, name_of

EDITS_PER_SECOND = 1
PLACED = ("settings", "extra")
SPECS = {
    "still": {},
    "rolling": {"strategy": rolling(maxUnavailable=1)},
    "moving": {"policy": pick_fixed("m1", "m2"), "strategy": rolling(maxUnavailable=0, maxSurge=1)},
    "scaled": {"policy": pick_n(2), "strategy": rolling(maxUnavailable=1, maxSurge=0)},
    "brief": {"policy": pick_fixed("m3")},
    "typos": {},
    "overridden": {"strategy": rolling(maxUnavailable=1)},
    "staged": {"strategy": EXTERNAL},
}
"""`still` is never edited, so its copies must never be written again. `typos` gets misspelt edits,
so its copies must never be deleted. `overridden` and `staged` have an override, which is at times
broken. No copy of theirs may ever be without it."""
OVERRIDDEN = ("overridden", "staged")
STAGES = (stage("canary", "m2", after=True, wait="1s"), stage("prod", "m1", "m3"))
UNATTENDED_STAGES = (stage("canary", "m2"), stage("prod", "m1", "m3", maxConcurrency=2))
ADOPTED = "both"
"""A ConfigMap that the members have before the hub places its own."""
WATCHED = (ConfigMap.api, Secret.api, PersistentVolumeClaim.api)


@dataclasses.dataclass
class Shared:
    members: list
    links: dict
    """Each agent's proxies, one for each NATS node."""


class Placements(Workload):
    services = ("membership", "placement", "staged-update")
    creators = ("placement",)
    env = {"KUBEBUS_SNAPSHOT_DELAY_SECONDS": "0", "KUBEBUS_SNAPSHOT_INTERVAL_SECONDS": "0"}
    views = (controller.view, *controller.owns.values(), *controller.reads.values())
    admitted = {Work.api: ["CREATE", "UPDATE"]}

    @classmethod
    @contextlib.asynccontextmanager
    async def prepared(cls, testbed):
        async with contextlib.AsyncExitStack() as stack:
            shared = Shared(await control_planes(testbed.world, *ALL), {})
            for member in shared.members:
                links = [
                    await stack.enter_async_context(TcpProxy(p).serving())
                    for p in testbed.nats.ports
                ]
                shared.links[member.name] = links
                url = testbed.nats.url([link.port for link in links])
                testbed.undisturbed.append(member.spawn_agent({"NATS_URL": url}))
            await asyncio.gather(*(member.join(["fleet"]) for member in shared.members))
            yield shared

    def __init__(self, testbed, seed, random):
        super().__init__(testbed, seed, random)
        self.kube, self.members = testbed.observer, testbed.shared.members
        self.apps = {
            role: App(self.world, self.members, f"chaos-{seed}-{role}", self.kube) for role in SPECS
        }
        self.hub = History(self.kube)
        self.copies, self.own = {}, []
        self.removed_from_hub = Counter()
        self.edits = self.typos_made = 0
        self.runs, self.suffixes = [], {}
        self._fault_random = type(random)(f"members {seed}")

    @contextlib.asynccontextmanager
    async def observed(self):
        for member in self.members:
            since = await stored_version(member.kube)
            for api in WATCHED:
                self.copies[member.name, api.plural] = WatchRecorder(member.kube, api, None, since)
        async with self.hub.recording(), alongside(*(c.run() for c in self.copies.values())):
            yield
            await self.hub.catch_up()

    async def start(self):
        moving = self.apps["moving"]
        for member in self.members:
            await member.kube.create(Namespace.api, manifest(Namespace.api, moving.name))
            theirs = manifest(ConfigMap.api, ADOPTED, moving.name, data={"theirs": "yes"})
            self.own.append(await member.kube.create(ConfigMap.api, theirs))
        for role, app in self.apps.items():
            await app.create()
            if app is moving:
                await app.put(ConfigMap.api, ADOPTED, {"data": {"ours": "yes"}})
            if role in OVERRIDDEN:
                await self._override(role, "first")
            await app.place(**SPECS[role])
        await self._start_run(*UNATTENDED_STAGES)

    async def _override(self, role, suffix):
        """It gives `settings` a key of the cluster's own. The suffix `broken` makes it fail."""
        self.suffixes[role] = suffix
        variable = "LABEL-KEY-missing" if suffix == "broken" else "NAME"
        patch = rule(("add", "/data/own", f"${{MEMBER-CLUSTER-{variable}}} {suffix}"))
        await self.apps[role].put(
            ResourceOverride.api, "own", override(named("ConfigMap", "settings"), patch)
        )

    async def _start_run(self, *stages, **fields):
        self.runs.append(Run(self.apps["staged"], f"run-{len(self.runs)}"))
        await self.runs[-1].create(*stages, **fields)

    async def _edit_runs(self, edit_random):
        choice, run = edit_random.randrange(8), self.runs[-1]
        if choice == 0:
            await self.apps["staged"].configure(str(edit_random.randrange(5)))
            await self._start_run(
                *STAGES, **edit_random.choice([{}, {"resourceSnapshotIndex": "0"}])
            )
        elif choice == 1:
            await self._override("staged", str(edit_random.randrange(5)))
        elif choice < 4:
            await run.set_state("Stop" if choice == 2 else "Run")
        elif await self.kube.get(ClusterApprovalRequest.api, Key("", f"{run.name}-after-canary")):
            await run.approve("after-canary")

    async def _create_member_objects(self):
        """Gives each member objects of its own, in two namespaces that its agent created."""
        for member in self.members:
            for role, api in (("scaled", Secret.api), ("brief", PersistentVolumeClaim.api)):
                if await member.get(Namespace.api, name := self.apps[role].name):
                    password = manifest(Secret.api, "own", name, **secret(b"theirs"))
                    document = password if api is Secret.api else claim("own", name)
                    self.own.append(await member.kube.create(api, document))

    async def keep_editing(self):
        async with self.lock:
            await self._create_member_objects()
            # How many random edits follow depends on how long the faults take.
            await self._make_typo(0)
            await self.apps["staged"].configure("next")
            await self._start_run(*STAGES)
        while True:
            await asyncio.sleep(self.random.expovariate(EDITS_PER_SECOND))
            # Drawn before anything is read, so that a seed gives the same edits on every run.
            edit_random = random.Random(self.random.getrandbits(32))
            async with self.lock:
                with contextlib.suppress(ApiError):
                    await self._edit(edit_random)
                    self.edits += 1

    async def _edit(self, edit_random):
        roles = [
            *["rolling", "typos", "overridden"] * 2,
            *["scaled", "staged"] * 3,
            "moving",
            "brief",
        ]
        role, choice = edit_random.choice(roles), edit_random.randrange(4)
        app = self.apps[role]
        if role == "staged":
            await self._edit_runs(edit_random)
        elif role == "overridden" and choice < 3:
            await self._override(role, edit_random.choice(["a", "b", "c", "broken"]))
        elif role == "moving":
            await app.edit(policy=pick_fixed(*edit_random.sample(ALL, edit_random.choice([1, 2]))))
        elif role == "typos" and choice < 3:
            await self._make_typo(choice)
        elif role == "brief" and choice < 2:
            await (app.delete() if await app.get() else app.place(**SPECS[role]))
        elif role == "scaled" and choice == 0:
            await app.edit(policy=pick_n(edit_random.randrange(4)))
        elif role == "scaled" and choice == 1:
            await app.edit(policy=preferring(10, **{KF + "member-name": edit_random.choice(ALL)}))
        elif choice == 2 and role != "typos":
            await self._toggle_extra(app)
        else:
            await app.configure(str(edit_random.randrange(5)))

    async def _make_typo(self, choice):
        """The choice 2 corrects the last one."""
        app = self.apps["typos"]
        typos = [{"resourceSelectors": [namespaces(name=f"{app.name}x")]}]
        typos += [{"policy": requiring({KF + "member-name": "m0"})}]
        await app.edit(**self._correct_spec() | [*typos, {}][choice])
        self.typos_made += choice < len(typos)

    def _correct_spec(self):
        selectors = [namespaces(name=self.apps["typos"].name)]
        return {"resourceSelectors": selectors, "policy": {"affinity": None}}

    async def undo_blocking_edits(self):
        await self.apps["typos"].edit(**self._correct_spec())
        await self._override("overridden", "last")
        for run in self.runs:
            with contextlib.suppress(NotFound):
                await run.set_state("Stop")
        await self.apps["staged"].configure("last")
        await self._start_run(*UNATTENDED_STAGES)

    async def _toggle_extra(self, app):
        if await self.kube.get(ConfigMap.api, Key(app.name, "extra")):
            self.removed_from_hub[app.name, "extra"] += 1
            await app.remove(ConfigMap.api, "extra")
        else:
            await app.put(ConfigMap.api, "extra", {"data": {"value": "more"}})

    async def delete_something(self, random):
        with contextlib.suppress(ApiError):
            await self._toggle_extra(self.apps[random.choice(["rolling", "scaled"])])

    @contextlib.asynccontextmanager
    async def enormous_objects(self, namespace):
        app = App(self.world, self.members, namespace, self.kube)
        await app.configure(bulky_text())
        bulky = placement(namespace, policy=pick_n(2_000_000_000))
        bulky["metadata"] |= bulky_metadata()
        await self.kube.create(PLACEMENTS, bulky)
        await app.copied_to(*ALL)
        await app.status()
        yield "a placement and a ConfigMap of 900 KB, for 2000000000 clusters"
        await app.delete()
        await app.gone()
        await app.remove(ConfigMap.api, "settings")

    def extra_faults(self):
        return [self.cut_off_a_member] * 2

    async def cut_off_a_member(self):
        name, how = self._fault_random.choice(ALL), self._fault_random.choice(["cut", "stall"])
        for link in self.testbed.shared.links[name]:
            getattr(link, how)()
        await asyncio.sleep(self._fault_random.uniform(4, 10))
        for link in self.testbed.shared.links[name]:
            link.restore()
        return f"{name} {how}"

    async def check_converged(self):
        await self.runs[-1].status_now(Succeeded="Succeeded")
        for role, app in self.apps.items():
            picked = await self._picked(app)
            assert sorted(await app.bindings()) == picked
            for name in PLACED:
                original = await self.kube.get(ConfigMap.api, Key(app.name, name))
                copies = {at: copy["data"] for at, copy in (await app.copies(name=name)).items()}
                suffix = self.suffixes.get(role) if name == "settings" else None
                assert copies == {
                    at: original["data"] | ({"own": f"{at} {suffix}"} if suffix else {})
                    for at in (picked if original else ())
                }

    async def _picked(self, app):
        if (stored := await app.get()) is None:
            return []
        policy, picked = stored["spec"]["policy"], sorted(entries(await app.status_now()))
        if policy["placementType"] == "PickN":
            assert len(picked) == policy["numberOfClusters"]
        else:
            assert picked == sorted(policy.get("clusterNames", ALL))
        await app.settled_now(on=picked, Scheduled="SchedulingPolicyFulfilled")
        return picked

    def check_history(self):
        checker = HistoryChecker().check(self.hub.events())
        checker.counts.update({"edits": self.edits, "typos": self.typos_made, "own": len(self.own)})
        checker.violations += harm_to(self.own, self.history(), may_change=[ADOPTED])
        names = {app.name for app in self.apps.values()}
        overridden = [Key(self.apps[role].name, "settings") for role in OVERRIDDEN]
        for cluster in ALL:
            for _, copy in self.copies[cluster, "configmaps"].events:
                if Key.of(copy) in overridden and not copy["data"].get("own", "").startswith(
                    cluster
                ):
                    checker.violations.append(f"{cluster} got {Key.of(copy)} without its override")
            seen = Counter(
                (type, *Key.of(copy))
                for type, copy in self.copies[cluster, "configmaps"].events
                if copy["metadata"]["namespace"] in names and name_of(copy) in PLACED
            )
            for (type, app, name), count in seen.items():
                causes = checker.removals[app, cluster] + self.removed_from_hub[app, name]
                if type == "DELETED":
                    checker.counts["copies deleted"] += count
                if type == "DELETED" and app == self.apps["typos"].name:
                    checker.violations.append(f"{cluster} deleted {app}/{name} for a typo")
                if type == "DELETED" and count > causes:
                    checker.violations.append(f"{cluster} deleted {app}/{name} without cause")
                if type != "ADDED" and app == self.apps["still"].name:
                    checker.violations.append(
                        f"{cluster} changed {app}/{name}, which nobody edited"
                    )
        return CheckResult(checker.violations, checker.counts)

    def history(self):
        members = {" ".join(title): each.events for title, each in self.copies.items()}
        return {"hub": self.hub.events()} | members

    async def clear(self):
        for run in self.runs:
            with contextlib.suppress(NotFound):
                await self.kube.delete(run.scope.run.api, run.key)
        await self.apps["still"].clear(wait=True)
        for app in self.apps.values():
            await app.remove(Namespace.api, app.name)
            for member in self.members:
                with contextlib.suppress(ApiError):
                    await member.kube.delete(Namespace.api, app.key)
