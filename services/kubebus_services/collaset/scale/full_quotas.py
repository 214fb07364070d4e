"""Remembers the ResourceQuotas that refused a set's pods, and wakes the set when one changes.

Only a set that was refused reads a quota. While the cached quota still has no room, the set sends
no create, so a busy namespace's changes of usage cost no requests.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple, Self

import kubebus as kb
from kubebus_schemas.collaset import CollaSet
from kubebus_services.collaset.model.quotas import QuotaRefusal, ResourceQuota
from kubebus_services.collaset.scale.state import Refusal

QUOTAS = kb.Watched(ResourceQuota, wakes_on=lambda quota: quota.status)
# A LimitRange or a webhook can change what a pod requests, so the API server is asked again.
_TRUSTED_FOR = timedelta(seconds=10)


class _Remembered(NamedTuple):
    refusal: Refusal
    parsed: QuotaRefusal
    time: datetime


class FullQuotas:
    """Each revision's last refusal. Losing these costs one more refused request."""

    def __init__(self) -> None:
        self._by_revision: dict[str, _Remembered] = {}

    @classmethod
    async def of(cls, ctx: kb.Context, collaset: CollaSet) -> Self:
        async def empty() -> Self:
            return cls()

        return await ctx.remembered("full quotas", collaset.metadata.generation, empty)

    async def still_refusing(self, ctx: kb.Context) -> dict[str, Refusal]:
        for revision, each in list(self._by_revision.items()):
            quota = await ctx.get(ResourceQuota, each.parsed.quota)
            is_recent = ctx.now - each.time < _TRUSTED_FOR
            if not (is_recent and quota and each.parsed.still_holds(quota)):
                del self._by_revision[revision]
        return {revision: each.refusal for revision, each in self._by_revision.items()}

    async def remember(self, ctx: kb.Context, refusals: Mapping[str, Refusal]) -> None:
        for revision, refusal in refusals.items():
            if parsed := QuotaRefusal.parse(refusal.message):
                quota = await ctx.get(ResourceQuota, parsed.quota)
                self._by_revision[revision] = _Remembered(refusal, parsed, ctx.now)
                if quota and not parsed.still_holds(quota):
                    ctx.wake_after(1)  # It may have changed just before it was read.
