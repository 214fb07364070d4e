"""Caches and reads its pods as CollaSet's services do, and writes none."""

from typing import ClassVar

import kubebus as kb
from kubebus_schemas.kinds import Pod


class HerdStatus(kb.Status):
    pods: int = 0


class Herd(kb.Object):
    api: ClassVar = kb.Api("bench.kubebus.dev", "v1", "Herd", "herds")
    spec: kb.Json = {}
    status: HerdStatus = HerdStatus()


herds = kb.Controller(Herd, owns=[Pod])


@herds.reconciler
async def count(herd: Herd, ctx: kb.Context) -> HerdStatus:
    return HerdStatus(pods=len(await ctx.children(Pod)))
