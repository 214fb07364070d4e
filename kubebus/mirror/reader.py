"""Follows the shards of a view that this replica holds, and knows when they are whole."""

import asyncio
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple, NoReturn

import msgspec

from kubebus.bus.connection import FORBIDDEN, Bus
from kubebus.bus.follower import Follower
from kubebus.bus.streams import StreamClient
from kubebus.mirror.store import Slot, Store
from kubebus.timing import alongside
from kubebus_schemas.objects import Key
from kubebus_schemas.subjects import Subjects
from kubebus_schemas.views import EVERYWHERE, SHARDS, Entry, Marker, View

# A tombstone is remembered for longer than any request takes, so a late reply cannot undo it.
_TOMBSTONE_MEMORY_SECONDS = 60.0
_MOST_UNCOMPRESSED = 10_000
_entries = msgspec.json.Decoder(Entry)


class Change(NamedTuple):
    key: Key
    parents: set[Key]
    """Those that it had, and those that it has."""
    appeared: bool = False
    overdue: bool = False
    trace: str = ""


class ViewReader:
    def __init__(self, bus: Bus, view: View) -> None:
        self.view = view
        self.stores: dict[int, Store] = {}
        self.marker: Marker | None = None
        self.on_change: list[Callable[[Change], None]] = []
        self.on_whole: list[Callable[[frozenset[int]], None]] = []
        """Called with the shards that have just become whole."""
        self._stream = Subjects(bus.settings.cluster).mirror(view.name)
        self._marker_subject = self._stream.subject("marker")
        self.follower = Follower(StreamClient(bus, self._stream), self, [])
        self._namespaces = bus.settings.namespaces
        self._keys: dict[str, Key] = {}
        self._tombstones: dict[str, float] = {}
        self._replayed: frozenset[int] = frozenset()
        self._replayed_through = 0
        self._newest_epoch = 0
        self._whole: frozenset[int] = frozenset()

    def whole(self, shard: int) -> bool:
        """Whether an object that the shard lacks can be taken not to exist."""
        return shard in self._whole

    def obstacle(self) -> str:
        """Why some followed shard is not whole, or nothing."""
        if self._whole == self.stores.keys():
            return ""
        if self.marker and self.marker.state == "failed":
            return self.marker.message
        if FORBIDDEN in self.follower.trouble:
            return f"cannot read the mirror of {self.view.api.resource}: {self.follower.trouble}"
        return f"waiting for the bridge to mirror {self.view.api.resource}"

    def follow(self, shards: Iterable[int]) -> None:
        shards = set(shards)
        if self.view.route.by == "everywhere" and shards:
            shards = {EVERYWHERE}
        if shards == self.stores.keys():
            return
        self.stores = {
            shard: self.stores[shard] if shard in self.stores else Store() for shard in shards
        }
        for subject in [each for each in self._keys if self._shard(each) not in shards]:
            del self._keys[subject]
            self._tombstones.pop(subject, None)
            self.follower.forget(subject)
        self._replayed &= shards
        self._reconsider()
        self.follower.replay_again(self._filters())

    def _filters(self) -> list[str]:
        if len(self.stores) == SHARDS or EVERYWHERE in self.stores:
            return [self._stream.subject(">")]
        filters = [self._stream.subject(shard, ">") for shard in sorted(self.stores)]
        return [*filters, self._marker_subject] if filters else []

    async def run(self) -> NoReturn:
        async with alongside(self.follower.run()):
            while True:
                await asyncio.sleep(_TOMBSTONE_MEMORY_SECONDS)
                limit = time.monotonic() - _TOMBSTONE_MEMORY_SECONDS
                for subject in [each for each, at in self._tombstones.items() if at < limit]:
                    self.remove(subject)
                    self.follower.forget(subject)
                for store in self.stores.values():
                    store.expire_absences()

    def _shard(self, subject: str) -> int:
        return int(subject[len(self._stream.prefix) + 1 :].partition(".")[0])

    def put(self, subject: str, sequence: int, body: bytes) -> None:
        if subject == self._marker_subject:
            self.marker = msgspec.json.decode(body, type=Marker)
            self._reconsider()
            return
        shard = self._shard(subject)
        if (store := self.stores.get(shard)) is None:
            return
        entry = _entries.decode(body)
        if entry.epoch > self._newest_epoch:
            # The marker that began this list may have been overwritten before we reached it.
            self._newest_epoch = entry.epoch
            self._reconsider()
        if self._namespaces and entry.key.namespace not in ("", *self._namespaces):
            return
        content = None if entry.partial else bytes(entry.body)
        known = store.get(entry.key)
        slot = Slot(entry.uid, entry.version, entry.parents, content)
        if len(self._keys) > _MOST_UNCOMPRESSED:
            slot.compress()
        parents = store.mirror(entry.key, slot)
        self._keys[subject] = entry.key
        if entry.parents:
            self._tombstones.pop(subject, None)
        else:
            self._tombstones[subject] = time.monotonic()
        if shard in self._whole:
            appeared = bool(entry.parents) and (known is None or known.uid != entry.uid)
            self._notify(Change(entry.key, parents, appeared, entry.overdue, entry.trace))

    def remove(self, subject: str) -> None:
        if subject == self._marker_subject:
            self.marker, self._newest_epoch = None, 0
            self._reconsider()
        elif key := self._keys.pop(subject, None):
            self._tombstones.pop(subject, None)
            shard = self._shard(subject)
            parents = self.stores[shard].forget(key)
            if shard in self._whole:
                self._notify(Change(key, parents))

    def _notify(self, change: Change) -> None:
        for listener in self.on_change:
            listener(change)

    def caught_up(self, last_sequence: int) -> None:
        self._replayed, self._replayed_through = frozenset(self.stores), last_sequence
        self._reconsider()

    def interrupted(self) -> None:
        self._replayed, self._newest_epoch = frozenset(), 0
        self._reconsider()

    def _reconsider(self) -> None:
        marker = self.marker
        if marker is None or not marker.whole or marker.epoch < self._newest_epoch:
            whole: frozenset[int] = frozenset()
        elif marker.listed_through > self._replayed_through:
            # The list ended after we caught up, and overwritten entries of it may be yet to come.
            whole = frozenset()
            if self._replayed:
                self._replayed = frozenset()
                self.follower.replay_again()
        else:
            whole = self._replayed
        gained, self._whole = whole - self._whole, whole
        if gained:
            for shard in gained:
                self.stores[shard].doubt_observations()
            for listener in self.on_whole:
                listener(gained)
