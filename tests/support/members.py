"""Member clusters of the test world: real control planes, with `membership` and their agents.

A package that wants them puts this in its conftest.py, and asks for `members` in a test:

    from tests.support.members import members, running_members  # noqa: F401

The control planes start once in a test process, and are frozen between the modules that use them.
"""

import asyncio
import contextlib
import dataclasses
import signal

import pytest

from kubebus.local.members import LocalMember, start_control_planes
from kubebus.testing import eventually
from kubebus_schemas.apis.fleet.cluster import MEMBER_NAME_LABEL, MemberCluster
from kubebus_schemas.core.objects import Key
from kubebus_services.membership.agent import service as agent
from kubebus_services.membership.commands import registration
from kubebus_services.membership.hub import service as hub
from tests.support.proxies import TcpProxy
from tests.support.world import audit_flags, read_audit_log

DEFAULT_MEMBERS = ("m1", "m2", "m3")
AGENT_OPTIONS = agent.Options(heartbeat_seconds=1, resync_seconds=2)


@pytest.fixture(scope="module")
async def running_members(session_world):
    """The members, for use in module-scoped fixtures."""
    await session_world.restore()
    async with contextlib.aclosing(Members(session_world)) as running:
        await running.restore()
        yield running


@pytest.fixture
async def members(world, running_members):
    await running_members.restore()
    return running_members


class Member:
    """One member. `kube` is its API server, and `link` carries its agent's bytes to NATS."""

    def __init__(self, world, name):
        self.world, self.name = world, name
        self.local = LocalMember(world.cluster, name)
        self.kube = self.local.kube
        self.link = None
        self.host = None
        """The running agent's Host."""
        self._agent = None
        self._audit_log = world.path / f"audit-{name}.log"
        self.local.api_server_flags = audit_flags(self._audit_log)

    @property
    def nats_url(self):
        """The URL with the member's own NATS user. It bypasses `link`."""
        return self.local.settings.nats_url

    async def start_agent(self, options=AGENT_OPTIONS, **settings):
        """Starts the agent in this process, unless it is running already."""
        if self._agent is None:
            own = dataclasses.asdict(self.local.settings)
            own |= {"nats_url": self.link.proxied_url(self.nats_url), "options": options} | settings
            self._agent = contextlib.AsyncExitStack()
            self.host = await self._agent.enter_async_context(
                in_a_task(self.world.running(agent.service, **own))
            )

    async def stop_agent(self):
        running, self._agent = self._agent, None
        if running:
            await running.aclose()

    def spawn_agent(self, env=None):
        """Starts the agent as a process, which `world.restore` stops. `env` adds variables."""
        own = {"KUBECONFIG": self.local.settings.kubeconfig, "NATS_URL": self.nats_url}
        flags = [f"--name={self.name}", "--heartbeat-seconds=1", "--resync-seconds=2"]
        return self.world.spawn("member-agent", *flags, env=own | (env or {}))

    async def join(self, families=registration.FAMILIES, labels=None):
        """Returns once it is eligible and usable, for which its agent must run."""
        await eventually(self._is_not_leaving)
        await registration.register(self.world.kube, self.name, families, labels)
        await self.joined(families)

    async def joined(self, families=registration.FAMILIES):
        async def check():
            assert not await registration.join_blocker(self.world.kube, self.name, families)

        await eventually(check)

    async def leave(self, families=registration.FAMILIES, wait=True):
        await registration.deregister(self.world.kube, self.name, families)
        if wait:
            await eventually(self._is_not_leaving)

    async def _is_not_leaving(self):
        objects = await registration.registered(self.world.kube, self.name)
        assert not [each for each in objects if each.deleting]

    async def reset_registration(self):
        """Joins both APIs, and removes the taints and labels that a test has added."""
        objects = await registration.registered(self.world.kube, self.name)
        if len(objects) < len(registration.FAMILIES) or any(each.deleting for each in objects):
            await self.join()
        for each in await registration.registered(self.world.kube, self.name):
            labels = dict.fromkeys(each.labels.keys() - {MEMBER_NAME_LABEL})
            taints = {"spec": {"taints": None}} if each.spec.taints else {}
            if labels or taints:
                patch = {"metadata": {"labels": labels}} | taints
                await self.world.kube.patch(each.api, each.key, patch)
        await self.joined()

    async def edit(self, *, labels=None, taints=None):
        """Changes its MemberCluster."""
        patch = {"metadata": {"labels": labels or {}}, "spec": {}}
        if taints is not None:
            patch["spec"]["taints"] = taints
        await self.world.kube.patch(MemberCluster.api, Key("", self.name), patch)

    async def get(self, api, name, namespace=""):
        return await self.kube.get(api, Key(namespace, name))

    def audit_mark(self):
        return self._audit_log.stat().st_size

    def writes(self, since=0):
        """What the agent has written to the member, from its API server's audit log."""
        return [
            f"{record['verb']} {record['requestURI']}"
            for record in read_audit_log(self._audit_log, since)
            if record.get("userAgent") == "kubebus-member-agent"
            and record["verb"] != "list"
            and "dryRun" not in record["requestURI"]
        ]

    def signal_control_plane(self, number):
        for child in self.local.processes.values():
            child.process.send_signal(number)


class Alias:
    """A member's cluster under another name, so that each run starts with no namespace."""

    def __init__(self, member, name):
        self.world, self.kube, self.name, self._member = member.world, member.kube, name, member

    get, joined = Member.get, Member.joined

    @contextlib.asynccontextmanager
    async def running_agent(self):
        """Runs the alias's agent in place of the member's own, which `restore` starts again."""
        options, url = agent.Options(heartbeat_seconds=0.2), self.world.settings.nats_url
        await self._member.stop_agent()
        await self._member.start_agent(options, agent_name=self.name, nats_url=url)
        try:
            yield
        finally:
            await self._member.stop_agent()


async def control_planes(world, *names):
    """Members with no agent and no registration yet, started unless the world has them."""
    known = vars(world).setdefault("member_clusters", {})
    if new := [Member(world, name) for name in names if name not in known]:
        if not world.cluster.servers["nats-server"].running:
            await world.cluster.start_nats()  # their simulated nodes use the local cluster's own
        await start_control_planes(world.cluster, [member.local for member in new])
        known |= {member.name: member for member in new}
    for name in names:
        known[name].signal_control_plane(signal.SIGCONT)
    return [known[name] for name in names]


class Members:
    """`members["m1"]` is a `Member`; iterating gives the default ones."""

    def __init__(self, world, defaults=DEFAULT_MEMBERS):
        self.world = world
        self._defaults = defaults
        self._present = {}
        self._links = contextlib.AsyncExitStack()
        self._membership = None
        self._membership_options = None

    def __getitem__(self, name):
        return self._present[name]

    def __iter__(self):
        return (self._present[name] for name in self._defaults)

    async def add(self, name="m4", *, join=True):
        """Adds a member, with its agent running. `restore` makes it leave."""
        (member,) = await self._start_members(name)
        await member.start_agent()
        if join:
            await member.join()
        return member

    async def start_membership(self, **options):
        """Runs `membership` in this process, and restarts it if the options have changed."""
        if options != self._membership_options:
            await self.stop_membership()
            self._membership, self._membership_options = contextlib.AsyncExitStack(), options
            running = self.world.running(hub.service, options=hub.Options(**options))
            await self._membership.enter_async_context(in_a_task(running))

    async def stop_membership(self):
        running, self._membership, self._membership_options = self._membership, None, None
        if running:
            await running.aclose()

    async def restore(self):
        """Leaves exactly the default members, connected and joined. Their objects stay."""
        defaults = await self._start_members(*self._defaults)
        await self.start_membership()
        for member in self._present.values():
            member.link.restore()
        await asyncio.gather(*(member.start_agent() for member in self._present.values()))
        extras = [each for each in self._present.values() if each not in defaults]
        await asyncio.gather(
            *(each.reset_registration() for each in defaults), *map(self._drop, extras)
        )

    async def aclose(self):
        """The default members stay registered, so no module waits for them to join."""
        extras = [each for name, each in self._present.items() if name not in self._defaults]
        if extras:
            await self.world.restore()
            await self.restore()
        await self.stop_membership()
        for member in self._present.values():
            await member.stop_agent()
            member.signal_control_plane(signal.SIGSTOP)
        await self._links.aclose()

    async def _start_members(self, *names):
        for member in await control_planes(self.world, *names):
            if member.name not in self._present:
                link = TcpProxy(self.world.cluster.state.ports["nats"])
                member.link = await self._links.enter_async_context(link.serving())
                self._present[member.name] = member
        return [self._present[name] for name in names]

    async def _drop(self, member):
        await member.leave()
        await member.stop_agent()
        member.signal_control_plane(signal.SIGSTOP)
        del self._present[member.name]


@contextlib.asynccontextmanager
async def in_a_task(context):
    """A task group must be left by the task that entered it, and each test is a task of its own."""
    entered, done = asyncio.get_running_loop().create_future(), asyncio.Event()

    async def hold():
        async with context as value:
            entered.set_result(value)
            await done.wait()

    task = asyncio.create_task(hold())
    try:
        await asyncio.wait([entered, task], return_when=asyncio.FIRST_COMPLETED)
        yield entered.result() if entered.done() else task.result()
    finally:
        done.set()
        await task
