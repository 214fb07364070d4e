"""The overrides of one placement, for one reconcile."""

import asyncio
from collections.abc import Mapping, Sequence

import kubebus as kb
from kubebus_schemas.apis.fleet.overrides import (
    ClusterResourceOverride,
    ClusterResourceOverrideSnapshot,
)
from kubebus_services.placement.overrides import reading
from kubebus_services.placement.overrides.patching import Patcher
from kubebus_services.placement.overrides.pins import Pin
from kubebus_services.placement.overrides.rules import Override
from kubebus_services.placement.snapshot_reading import Snapshot


class Overrides:
    def __init__(self, ctx: kb.Context, placement: kb.Key) -> None:
        self._ctx = ctx
        self._placement = placement
        self._fresh: Sequence[Override] | None = None
        self._by_snapshot: dict[kb.Key, Override | None] = {}
        self._fetching = asyncio.Lock()

    async def current(self, snapshot: Snapshot) -> Sequence[Override]:
        """From memory, so they may lag a little. A change to any wakes the placement."""

        async def read() -> Sequence[Override]:
            self._ctx.wake_on(api=ClusterResourceOverride.api)
            self._ctx.wake_on(api=ClusterResourceOverrideSnapshot.api)
            for namespace in reading.namespaces_of(snapshot.placed):
                self._ctx.wake_on(namespace=namespace)
            return await self.fresh(snapshot)

        return await self._ctx.remembered("overrides", snapshot.digest, read)

    async def fresh(self, snapshot: Snapshot) -> Sequence[Override]:
        """Read from the API server once in this reconcile."""
        if self._fresh is None:
            found = await reading.current_overrides(self._ctx, self._placement, snapshot.placed)
            self._by_snapshot |= {kb.Key(o.key.namespace, o.snapshot): o for o in found}
            self._fresh = found
        return self._fresh

    async def patcher(self, pin: Pin, cluster: str, labels: Mapping[str, str]) -> Patcher | None:
        """Returns `None` if a pinned snapshot is gone, or another has taken its name."""
        async with self._fetching:
            for key in pin.keys:
                if key not in self._by_snapshot:
                    self._by_snapshot[key] = await reading.snapshotted(self._ctx, key)
        found = [each for key in pin.keys if (each := self._by_snapshot[key])]
        pinned = pin.labels_if_of(found, labels) if len(found) == len(pin.keys) else None
        return None if pinned is None else Patcher(found, cluster, pinned)
