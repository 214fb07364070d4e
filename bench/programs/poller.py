"""A controller that always has work: it waits as if on I/O, writes its status, and goes again."""

import asyncio
import os
from typing import ClassVar

import kubebus as kb

WAIT_SECONDS = 0.25


class TargetStatus(kb.Status):
    polls: int = 0
    polled_by: int = 0


class Target(kb.Object):
    api: ClassVar = kb.Api("bench.kubebus.dev", "v1", "Target", "targets")
    status: TargetStatus = TargetStatus()


targets = kb.Controller(Target)


@targets.reconciler
async def poll(target: Target, ctx: kb.Context) -> TargetStatus:
    await asyncio.sleep(WAIT_SECONDS)
    ctx.wake_after(0)
    return TargetStatus(polls=target.status.polls + 1, polled_by=os.getpid())
