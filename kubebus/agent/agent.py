"""`Agent`, which declares an agent, and the context that its function is given."""

import asyncio
import contextlib
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from typing import Any, Literal, NoReturn, TypeVar

import msgspec

from kubebus.agent.feed import AgentFeed
from kubebus.agent.outbox import Outbox
from kubebus.bus.connection import Connection, Message
from kubebus.bus.decoding import assemble, decode_chunk, decode_nullable, reject
from kubebus.bus.errors import BusError, NoResponders
from kubebus.host.local_run import LocalRun
from kubebus.host.process import Host, probe_api_server
from kubebus.runtime.errors import KubebusError
from kubebus.runtime.tasks import alongside
from kubebus_schemas.core.objects import Api, Json, Key, Object, Struct
from kubebus_schemas.wire import agent_feeds
from kubebus_schemas.wire.channels import ChunkAssembler, Order, Signal
from kubebus_schemas.wire.limits import MAX_MESSAGE_BYTES
from kubebus_schemas.wire.permissions import ANY_CLUSTER, Permissions, Right, policy_rules
from kubebus_schemas.wire.subjects import Subjects, token

S = TypeVar("S", bound=Struct)
V = TypeVar("V")

_MAX_QUEUED_ORDERS = 1024
_MAX_PARTIAL_ORDERS = 64
_MAX_PARTIAL_BYTES = 4 * MAX_MESSAGE_BYTES
_MAX_ORDER_TYPES = 64


class AgentContext:
    """Passed to an agent's function. It is valid for as long as that function runs."""

    def __init__(self, host: Host, name: str, publishes_status: bool = False) -> None:
        self.name = name
        """The name of the node or member that the agent runs on."""
        self.kube = host.kube
        """A client of the agent's own cluster."""
        self._host = host
        self._outbox = Outbox(host.bus, name)
        self._feed = AgentFeed(host.kube, self._outbox) if publishes_status else None
        self._assemblers: dict[str, ChunkAssembler] = {}
        self._orders: dict[str, asyncio.Queue[bytes]] = defaultdict(
            lambda: asyncio.Queue(_MAX_QUEUED_ORDERS)
        )

    def options(self, type: type[S]) -> S:
        return self._host.settings.options_of(type)

    def signal(self, signal: Signal[V], key: Key, value: V) -> None:
        """Sets a signal and returns at once. The value is resent if NATS may have lost it."""
        self._outbox.put(signal.name, key, msgspec.json.encode(value))

    def withdraw(self, signal: Signal[Any], key: Key) -> None:
        """Removes a signal, even one that an earlier run of the agent sent."""
        self._outbox.put(signal.name, key, None)

    async def orders(self, order: Order[V]) -> AsyncIterator[V]:
        """Yields orders as they arrive. New ones are dropped while 1,024 are queued."""
        subject = self._host.subjects.orders(self.name, order.name)
        while True:
            encoded = await self._orders[token(order.name)].get()
            if found := decode_nullable(subject, encoded, order.type):
                yield found[0]

    async def publish_status(self, api: Api, selects: Callable[[Json], object]) -> NoReturn:
        """Keeps a kind's selected objects on a feed that has the agent's name as its cluster.

        Only their counts and conditions are sent, without messages or labels.
        """
        if self._feed is None:
            raise KubebusError("publish_status needs an Agent with `publishes_status=True`")
        await self._feed.publish(api, selects)

    def problem(self, topic: str, message: str) -> None:
        """Logs the message once, and fails /readyz until `resolved` is called for the topic."""
        self._host.health.problem(topic, message)

    def resolved(self, topic: str) -> None:
        self._host.health.resolved(topic)

    async def _exchange_messages(self) -> NoReturn:
        bus = self._host.bus
        backoff = bus.backoff()
        while True:
            try:
                connection = bus.connection
                # Subscribe first, so that an order sent in response to a signal is not lost.
                async with connection.subscribed(
                    self._host.subjects.orders(self.name), self._receive
                ):
                    await self._send_signals(connection)
            except BusError:
                await backoff.wait()

    async def _send_signals(self, connection: Connection) -> NoReturn:
        backoff = self._host.bus.backoff()
        while True:
            try:
                async with alongside(self._outbox.deliver(connection)):
                    while not connection.lost.is_set():
                        await asyncio.sleep(0.25)
                        if self._outbox.delivering:
                            backoff.reset()
                            self.resolved("signals")
            except BusError as error:
                if backoff.failures >= 5:
                    no_stream = "NATS has no stream for signals; start `kubebus run bridge`"
                    self.problem(
                        "signals", no_stream if type(error) is NoResponders else str(error)
                    )
            if connection.lost.is_set():
                raise BusError("the connection is lost")
            await backoff.wait()

    async def _receive(self, message: Message) -> None:
        subject, partial = message.subject, self._assemblers
        if (name := subject.rpartition(".")[2]) not in self._orders and (
            len(self._orders) >= _MAX_ORDER_TYPES
        ):
            reject(subject, "this agent takes no such order")
        elif chunk := decode_chunk(subject, message.data):
            assembler = partial.pop(chunk.digest, None) or ChunkAssembler()
            if (encoded := assemble(subject, assembler, chunk)) is not None:
                with contextlib.suppress(asyncio.QueueFull):
                    self._orders[name].put_nowait(encoded)
            elif assembler.size:
                partial[chunk.digest] = assembler
            while (
                len(partial) > _MAX_PARTIAL_ORDERS
                or sum(each.size for each in partial.values()) > _MAX_PARTIAL_BYTES
            ):
                del partial[next(iter(partial))]


class Agent:
    """What `kubebus run SERVICE --name NAME` runs once for each node or member.

    It has no shards and reads no mirror. `run` is called once, and is cancelled at the end.
    `sends`, `takes` and `rights` say what it may do, on the bus and in its own cluster.
    `publishes_status` allows `publish_status`.
    """

    def __init__(
        self,
        name: str,
        run: Callable[[AgentContext], Coroutine[Any, Any, None]],
        *,
        sends: Sequence[Signal[Any]] = (),
        takes: Sequence[Order[Any]] = (),
        rights: Sequence[Right] = (),
        crds: Sequence[type[Object]] = (),
        options: type[Struct] | None = None,
        name_variable: str | None = None,
        credential_role: Literal["agent", "member"] = "agent",
        publishes_status: bool = False,
        local: LocalRun | None = None,
    ) -> None:
        self.name = name
        self.crds = tuple(crds)
        self.options = options
        self.name_variable = name_variable
        """An environment variable for the name, used if `--name` and KUBEBUS_NAME are unset."""
        self.credential_role = credential_role
        """An `agent` runs on the hub's nodes. The `member` agent runs on member clusters, and its
        permissions are those of every credential that is issued with that role."""
        self.local = local
        self._run = run
        self._sends, self._takes, self._rights = tuple(sends), tuple(takes), tuple(rights)
        self._publishes_status = publishes_status
        if publishes_status:
            self._sends += (agent_feeds.STATUSES, agent_feeds.STATE)
            self._takes += (agent_feeds.QUERY,)

    def permissions(self) -> Permissions:
        subjects = Subjects(ANY_CLUSTER)
        return Permissions(
            "agent",
            cluster_rules=policy_rules(self._rights),
            crds=tuple(kind.api.resource for kind in self.crds),
            publish=tuple(subjects.signals.subject("*", token(s.name), ">") for s in self._sends),
            subscribe=tuple(subjects.all_orders.subject("*", token(o.name)) for o in self._takes),
        )

    async def serve(self, host: Host) -> None:
        name = host.settings.agent_name or ""
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", name):
            raise KubebusError(
                f"{self.name} needs the name of its node or member, in lower case, digits, "
                "'-' and '.'; set --name or KUBEBUS_NAME"
            )
        agent = AgentContext(host, name, self._publishes_status)
        host.health.readiness_checks.append(host.bus.unready)
        tasks: list[Coroutine[Any, Any, None]] = [probe_api_server(host)] if self._rights else []
        if feed := agent._feed:
            tasks += [feed.renew(), feed.answer(agent.orders(agent_feeds.QUERY))]
        async with alongside(agent._exchange_messages(), self._run_until_cancelled(agent), *tasks):
            await host.stopping.wait()

    async def _run_until_cancelled(self, agent: AgentContext) -> NoReturn:
        await self._run(agent)
        raise KubebusError(f"the function of {self.name} returned; it must run until cancelled")
