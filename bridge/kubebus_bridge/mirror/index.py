"""Tracks what a mirror holds, and computes the messages that bring it up to date. No I/O."""

from typing import NamedTuple

import msgspec

from kubebus_schemas.core.objects import Json, Key
from kubebus_schemas.wire.redaction import project
from kubebus_schemas.wire.views import Entry, View


class Mirrored(NamedTuple):
    """What one shard's subject holds of an object."""

    uid: str
    version: int
    live: bool


class MirrorIndex:
    """What a mirror holds, or will hold once the messages returned so far are stored."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._objects: dict[Key, dict[int, Mirrored]] = {}
        self.entries = 0
        self.subjects = 0
        """The number of entries and tombstones."""

    def live_keys(self) -> set[Key]:
        return {
            key for key, shards in self._objects.items() if any(m.live for m in shards.values())
        }

    def record(self, shard: int, entry: Entry) -> None:
        shards = self._objects.setdefault(entry.key, {})
        self.entries += bool(entry.parents) - (shard in shards and shards[shard].live)
        self.subjects += shard not in shards
        shards[shard] = Mirrored(entry.uid, entry.version, bool(entry.parents))

    def forget_tombstone(self, shard: int, tombstone: Entry) -> bool:
        """Returns whether the tombstone was still its subject's latest message."""
        shards = self._objects.get(tombstone.key, {})
        if shards.get(shard) != (tombstone.uid, tombstone.version, False):
            return False
        del shards[shard]
        self.subjects -= 1
        if not shards:
            del self._objects[tombstone.key]
        return True

    def has_newer(self, key: Key, version: int) -> bool:
        """Whether an event is stale. A resumed watch repeats events that were already applied."""
        return any(each.version > version for each in self._objects.get(key, {}).values())

    def upsert(self, document: Json, epoch: int, overdue: bool = False) -> list[tuple[int, Entry]]:
        """Returns an entry for each of the object's shards, and a tombstone for each it left."""
        key, metadata = Key.of(document), document["metadata"]
        uid, version = metadata["uid"], int(metadata["resourceVersion"])
        parents_by_shard: dict[int, list[Key]] = {}
        for parent in self._view.parents(document):
            parents_by_shard.setdefault(self._view.route.shard(parent), []).append(parent)
        held = self._objects.get(key, {})
        outdated = [shard for shard in parents_by_shard if held.get(shard) != (uid, version, True)]
        messages = self._tombstones(key, version, epoch, keep=set(parents_by_shard))
        if outdated:
            visible, redacted = project(document, self._view)
            body = msgspec.Raw(msgspec.json.encode(visible))
            for shard in outdated:
                parents = tuple(parents_by_shard[shard])
                entry = Entry(key, uid, version, epoch, parents, body, redacted, overdue)
                self.record(shard, entry)
                messages.append((shard, entry))
        return messages

    def delete(self, key: Key, version: int, epoch: int) -> list[tuple[int, Entry]]:
        """Returns a tombstone for each shard that has the object."""
        return self._tombstones(key, version, epoch, keep=set())

    def _tombstones(
        self, key: Key, version: int, epoch: int, keep: set[int]
    ) -> list[tuple[int, Entry]]:
        messages = [
            (shard, Entry(key, mirrored.uid, version, epoch))
            for shard, mirrored in self._objects.get(key, {}).items()
            if mirrored.live and shard not in keep
        ]
        for shard, entry in messages:
            self.record(shard, entry)
        return messages


def encode_entry(entry: Entry, limit: int) -> bytes:
    """Encodes the entry, leaving the object out if the message would exceed `limit` bytes."""
    message = msgspec.json.encode(entry)
    if len(message) <= limit:
        return message
    stub = msgspec.structs.replace(entry, body=msgspec.Raw(b"null"), partial=True)
    return msgspec.json.encode(stub)
