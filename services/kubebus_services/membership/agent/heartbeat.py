"""Sends the hub heartbeats, which say whether the member's API server answers."""

import asyncio
import itertools
from typing import NoReturn

import kubebus as kb
from kubebus_services.membership import protocol
from kubebus_services.membership.protocol import SINGLETON, Heartbeat

_FAILURE_THRESHOLD = 3


async def send_heartbeats(agent: kb.AgentContext, public_key: str, seconds: float) -> NoReturn:
    failures = 0

    async def probe() -> NoReturn:
        nonlocal failures
        while True:
            try:
                await agent.kube.check_ready()
                failures = 0
            except kb.KubeError:
                failures += 1
            await asyncio.sleep(seconds)

    # The probe has a task of its own, so that a hanging API server does not stop the heartbeats.
    async with kb.alongside(probe()):
        counts = itertools.count()
        while True:
            healthy = failures < _FAILURE_THRESHOLD
            heartbeat = Heartbeat(public_key, healthy, seconds, next(counts))
            agent.signal(protocol.HEARTBEAT, SINGLETON, heartbeat)
            await asyncio.sleep(seconds)
