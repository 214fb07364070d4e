"""Tells users' edits from other changes, so that the work queue can put them first."""

import msgspec

from kubebus.cache.informer import Informer
from kubebus_schemas.core.objects import Key, Struct
from kubebus_schemas.wire.views import shard_of


class _Metadata(Struct):
    generation: int = 0
    deletion_timestamp: str | None = None


class _Status(Struct):
    observed_generation: int | None = None


class _Header(Struct):
    metadata: _Metadata
    status: _Status | None = None


class EditTracker:
    """Remembers each object's generation, and whether it is being deleted."""

    def __init__(self, informer: Informer) -> None:
        self._informer = informer
        self._seen: dict[Key, _Header] = {}
        self.pending: set[Key] = set()
        """The objects with an edit that no reconcile has finished with."""

    def observe(self, key: Key, *, appeared: bool = False) -> bool:
        """Reads the cached object. Returns whether it was edited since the last call."""
        edited = appeared
        if header := self._header(key):
            if key in self._seen:
                edited |= self._seen[key].metadata != header.metadata
            elif header.status and header.status.observed_generation:
                # It was edited while no replica held its shard.
                edited |= header.status.observed_generation < header.metadata.generation
            self._seen[key] = header
        if edited:
            self.pending.add(key)
        return edited

    def has_status(self, key: Key) -> bool:
        header = self._seen.get(key)
        return bool(header and header.status and header.status.observed_generation)

    def generation(self, key: Key) -> int:
        return self._seen[key].metadata.generation if key in self._seen else 0

    def forget(self, key: Key) -> None:
        self._seen.pop(key, None)
        self.pending.discard(key)

    def _header(self, key: Key) -> _Header | None:
        store = self._informer.stores.get(shard_of(key))
        cached = None if store is None else store.get(key)
        if cached is None or cached.content is None:
            return None
        try:
            return msgspec.json.decode(cached.json(), type=_Header)
        except (msgspec.DecodeError, RecursionError):
            return None  # the reconcile reports what is wrong with it
