"""Caches the shards of one view that this replica owns, and tracks which of them have synced."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable
from typing import NoReturn

from kubebus.bus.connection import Bus
from kubebus.cache.shard_consumer import Change, ShardConsumer
from kubebus.cache.store import Store
from kubebus.runtime.tasks import alongside
from kubebus_schemas.wire.views import EVERYWHERE, View

_LARGE_CACHE = 10_000
"""Past this many objects, a cache is compressed, and is not replayed when it gains a shard."""


class Informer:
    """Like client-go's informer, except that it reads the bridge's mirror and not a watch."""

    def __init__(self, bus: Bus, view: View) -> None:
        self.view = view
        self.stores: dict[int, Store] = {}
        self.readers: list[type] = []
        """The types as which its objects are read."""
        self.on_change: list[Callable[[Change], None]] = []
        """Called for each change to an object in a shard that has synced."""
        self.on_synced: list[Callable[[frozenset[int]], None]] = []
        """Called with the shards that have just synced, in which anything may have changed."""
        self.consumers = [
            ShardConsumer(bus, view, self.on_change, self.on_synced, compress_after=_LARGE_CACHE)
        ]
        self._bus = bus
        self._waiting_for_bridge = f"waiting for the bridge to mirror {view.api.resource}"
        self._consumer_of: dict[int, ShardConsumer] = {}
        self._consumer_added = asyncio.Event()

    def has_synced(self, shard: int) -> bool:
        """Whether the shard is complete, so that an object that it lacks does not exist."""
        return shard in self._consumer_of and shard in self._consumer_of[shard].synced_shards

    @property
    def not_served(self) -> bool:
        """Whether the API server does not serve the kind."""
        states = {each.marker and each.marker.state for each in self.consumers if each.stores}
        return states == {"absent"}

    @property
    def unread(self) -> int:
        """The number of mirror messages that have not been received yet."""
        return sum(each.reflector.unread for each in self.consumers)

    def sync_error(self) -> str:
        """Returns why a shard cannot sync however long it waits, or "" if there is no error."""
        return next(filter(None, map(ShardConsumer.sync_error, self.consumers)), "")

    def unsynced_reason(self) -> str:
        """Returns why some shard has not synced, or "" if all have."""
        if all(each.synced_shards == each.stores.keys() for each in self.consumers):
            return ""
        return self.sync_error() or self._waiting_for_bridge

    def obstacle(self) -> str:
        """Returns why no shard could sync now, or "". It is known even while no shard is owned."""
        consumer = self.consumers[0]
        if consumer.marker and consumer.marker.has_synced:
            return ""
        return consumer.mirror_error() or self._waiting_for_bridge

    def set_shards(self, shards: Iterable[int]) -> None:
        """Starts to cache these shards, and drops all others."""
        shards = set(shards)
        if self.view.route.by == "everywhere" and shards:
            shards = {EVERYWHERE}
        if shards == self.stores.keys():
            return
        shares = {consumer: shards & consumer.stores.keys() for consumer in self.consumers}
        if gained := shards - self.stores.keys():
            shares.setdefault(self._quickest_to_replay(shares), set()).update(gained)
        self._consumer_of = {
            shard: consumer for consumer, share in shares.items() for shard in share
        }
        self.stores = {
            s: self.stores[s] if s in self.stores else Store(self.readers) for s in shards
        }
        for consumer, share in shares.items():
            consumer.set_stores({shard: self.stores[shard] for shard in share})

    def _quickest_to_replay(self, kept: dict[ShardConsumer, set[int]]) -> ShardConsumer:
        """Picks or adds a small consumer, since one that gains a shard replays all its shards."""
        for consumer, shards in kept.items():
            if sum(len(self.stores[shard]) for shard in shards) <= _LARGE_CACHE:
                return consumer
        added = ShardConsumer(
            self._bus, self.view, self.on_change, self.on_synced, compress_after=0
        )
        self.consumers.append(added)
        self._consumer_added.set()
        return added

    async def run(self) -> NoReturn:
        started = 0
        async with contextlib.AsyncExitStack() as running:
            while True:
                self._consumer_added.clear()
                added, started = self.consumers[started:], len(self.consumers)
                await running.enter_async_context(alongside(*(each.run() for each in added)))
                await self._consumer_added.wait()
        raise AssertionError("nothing here swallows an error")
