"""Signals and orders, which pass between controllers and agents, and how they are chunked."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec
from msgspec.structs import replace

from kubebus_schemas.core.objects import Key, Struct
from kubebus_schemas.wire.limits import MAX_CHUNKS, MAX_MESSAGE_BYTES

V = TypeVar("V")

SIGNAL_TTL_SECONDS = 600
"""How long a signal is kept after its agent last sent it."""
_CHUNK_OVERHEAD_BYTES = 2048


@dataclass(frozen=True)
class Signal(Generic[V]):
    """A value that agents keep up to date. NATS keeps the last one for each sender and key."""

    name: str
    type: type[V]


@dataclass(frozen=True)
class Order(Generic[V]):
    """A message for one agent. It arrives at most once: repeat it until a signal confirms it."""

    name: str
    type: type[V]


class Chunk(Struct, omit_defaults=True):
    """One message of a signal or an order. A `count` of 0 withdraws a signal."""

    key: Key
    digest: str = ""
    index: int = 0
    count: int = 0
    data: bytes = b""


def encode_chunks(key: Key, value: bytes, max_message_bytes: int) -> list[bytes]:
    size, digest = max_message_bytes - _CHUNK_OVERHEAD_BYTES, hashlib.sha256(value).hexdigest()
    pieces = [value[start : start + size] for start in range(0, len(value), size)]
    chunks = [Chunk(key, digest, index, len(pieces), piece) for index, piece in enumerate(pieces)]
    return [msgspec.msgpack.encode(chunk) for chunk in chunks or [Chunk(key)]]


class ChunkAssembler:
    """Joins a value's chunks, which may arrive in any order. A newer value's replace them."""

    def __init__(self) -> None:
        self.size = 0
        """The bytes that it holds."""
        self._chunks: dict[int, Chunk] = {}
        self._counts: Counter[str] = Counter()

    def add(self, chunk: Chunk) -> bytes | None:
        """Returns the value if this chunk completes it. Raises `DecodeError` for an invalid one."""
        if not 0 <= chunk.index < chunk.count <= MAX_CHUNKS or len(chunk.digest) != 64:
            raise msgspec.DecodeError(f"it is not one of at most {MAX_CHUNKS} chunks of a value")
        if replaced := self._chunks.get(chunk.index):
            self.size -= len(replaced.data)
            self._counts[replaced.digest] -= 1
            if not self._counts[replaced.digest]:
                del self._counts[replaced.digest]
        self._chunks[chunk.index] = replace(chunk, key=Key("", ""))  # `size` does not count keys
        self.size += len(chunk.data)
        self._counts[chunk.digest] += 1
        if self.size > MAX_MESSAGE_BYTES:
            self._take()
            raise msgspec.DecodeError(f"its value is larger than {MAX_MESSAGE_BYTES >> 20} MiB")
        if self._counts[chunk.digest] < chunk.count:
            return None
        value = b"".join(each.data for each in self._take() if each.digest == chunk.digest)
        if hashlib.sha256(value).hexdigest() != chunk.digest:
            raise msgspec.DecodeError("its chunks do not match their digest")
        return value

    def _take(self) -> list[Chunk]:
        chunks = [each for _, each in sorted(self._chunks.items())]
        self.size, self._chunks, self._counts = 0, {}, Counter()
        return chunks
