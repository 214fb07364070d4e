"""The `member-agent` service: one runs on each member, and connects to the hub's NATS."""

import asyncio
import logging
import secrets
from collections.abc import Sequence
from typing import Annotated

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from msgspec import Meta

import kubebus as kb
from kubebus_schemas.apis.karmada.service import SLICES
from kubebus_schemas.core.quantities import parse_quantity
from kubebus_schemas.core.selectors import is_label_key
from kubebus_schemas.wire.permissions import EVERYTHING
from kubebus_services.membership import protocol
from kubebus_services.membership.agent.bootstrap import bootstrap
from kubebus_services.membership.agent.cluster_info import ClusterInfoSender
from kubebus_services.membership.agent.endpoint_slices import EndpointSliceCollector
from kubebus_services.membership.agent.heartbeat import send_heartbeats
from kubebus_services.membership.agent.work_manager import WorkManager
from kubebus_services.membership.agent.workloads import WorkloadPublisher
from kubebus_services.membership.encryption import decrypt, public_key_of

log = logging.getLogger(__name__)

_RETRIES_FOR_NEW_CRD = 10
_FIRST_INFO_SECONDS = 5.0


class Options(kb.Struct):
    agent_namespace: Annotated[
        str, Meta(description="Where on the member the agent keeps its private key.")
    ] = "kubebus-system"
    heartbeat_seconds: Annotated[
        float, Meta(ge=0.1, le=10, description="The time between heartbeats.")
    ] = 5.0
    resync_seconds: Annotated[
        float, Meta(ge=0.1, description="The time between checks for drift.")
    ] = 15.0
    properties: Annotated[
        tuple[str, ...],
        Meta(description="NAME=QUANTITY pairs by which placements can pick the member."),
    ] = ()


async def serve(agent: kb.AgentContext) -> None:
    options, run_id = agent.options(Options), secrets.token_hex(8)
    properties = parse_properties(options.properties)
    collector, workloads = EndpointSliceCollector(agent), WorkloadPublisher(agent)

    def on_request(request: protocol.WorkRequest) -> None:
        collector.on_request(request)
        workloads.on_request(request)

    works = WorkManager(agent, run_id, options.agent_namespace, options.resync_seconds, on_request)
    private_key = await _start(agent, works)
    public_key = public_key_of(private_key)
    log.info("the public key of %s is %s", agent.name, public_key)
    info = protocol.ClusterInfo(
        run_id, public_key, properties=properties, protocol_version=protocol.VERSION
    )
    sender = ClusterInfoSender(agent, info)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(works.run())
        tasks.create_task(_receive_deliveries(agent, works, private_key, run_id))
        tasks.create_task(_receive_forget_orders(agent, works))
        tasks.create_task(collector.run())
        tasks.create_task(workloads.run())
        tasks.create_task(sender.run())
        # The first heartbeat lets placements pick the member, so its properties go before it.
        await kb.wait_up_to(sender.has_sent, _FIRST_INFO_SECONDS)
        await send_heartbeats(agent, public_key, options.heartbeat_seconds)


def parse_properties(pairs: Sequence[str]) -> dict[str, str]:
    properties = {}
    for pair in pairs:
        name, _, value = pair.partition("=")
        if not is_label_key(name) or parse_quantity(value) is None or name in properties:
            raise kb.KubebusError(
                f"--properties cannot have {pair!r}; give each name once, as in example.com/cost=3"
            )
        properties[name] = value
    return properties


async def _start(agent: kb.AgentContext, works: WorkManager) -> X25519PrivateKey:
    backoff = kb.Backoff(first=0.1, longest=1)
    while True:
        try:
            private_key = await bootstrap(agent.kube, agent.options(Options).agent_namespace)
            await works.report_applied_works()
        except kb.KubebusError as error:
            # A new CRD takes a moment to be served.
            if not (isinstance(error, kb.NotServed) and backoff.failures < _RETRIES_FOR_NEW_CRD):
                agent.problem("starting", str(error))
            await backoff.wait()
        else:
            agent.resolved("starting")
            return private_key


async def _receive_deliveries(
    agent: kb.AgentContext, works: WorkManager, private_key: X25519PrivateKey, run_id: str
) -> None:
    async for delivery in agent.orders(protocol.DELIVERY):
        # A delivery for another run is late or replayed, and may be out of date.
        if delivery.run_id == run_id:
            try:
                works.receive(decrypt(delivery, private_key))
                agent.resolved("delivery")
            except kb.KubebusError as error:
                agent.problem("delivery", str(error))


async def _receive_forget_orders(agent: kb.AgentContext, works: WorkManager) -> None:
    async for order in agent.orders(protocol.FORGET):
        for uid in order.uids:
            works.forget(uid)


service = kb.Agent(
    "member-agent",
    serve,
    sends=[protocol.HEARTBEAT, protocol.CLUSTER_INFO, protocol.RESULT, SLICES],
    takes=[protocol.DELIVERY, protocol.FORGET],
    rights=[kb.Right(EVERYTHING, "*")],  # a Work may hold any kind, roles included
    options=Options,
    credential_role="member",
    publishes_status=True,
)
