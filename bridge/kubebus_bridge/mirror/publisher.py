"""Publishes to one stream in order, and resends what an interruption left unacknowledged.

Every message names the stream sequence that it must follow, which fences the publisher. If another
bridge has written since, or the stream was recreated, NATS rejects the next message.
"""

import itertools
from collections import deque
from datetime import datetime
from typing import NamedTuple

from kubebus.bus.errors import SequenceMismatch
from kubebus.bus.replies import Reply
from kubebus.bus.streams import StreamClient, creation_time

_MAX_IN_FLIGHT = 1024
_MAX_IN_FLIGHT_BYTES = 2 * 2**20


class _Message(NamedTuple):
    sequence: int
    subject: str
    body: bytes
    replacing: int | None


class OrderedPublisher:
    """After a call fails, only `resume` may be called."""

    def __init__(self, client: StreamClient, created: datetime, sequence: int) -> None:
        self.sequence = sequence
        """The stream's last sequence, once every message that was added is stored."""
        self._client = client
        self._created = created
        self._unacknowledged: deque[_Message] = deque()
        self._bytes = 0
        self._replies: deque[Reply] = deque()
        """One for each unacknowledged message that has been sent."""

    def add(self, subject: str, body: bytes, replacing: int | None = None) -> int:
        """Queues a message for `send`, and returns the sequence that it will have."""
        self.sequence += 1
        self._unacknowledged.append(_Message(self.sequence, subject, body, replacing))
        self._bytes += len(body)
        return self.sequence

    async def send(self) -> None:
        """Sends what was added, and waits while too much is unacknowledged."""
        while len(self._replies) < len(self._unacknowledged):
            sequence, subject, body, replacing = self._unacknowledged[len(self._replies)]
            self._replies.append(
                await self._client.send(subject, body, after=sequence - 1, replacing=replacing)
            )
        while len(self._replies) > _MAX_IN_FLIGHT or self._bytes > _MAX_IN_FLIGHT_BYTES:
            await self._wait_for_ack()

    async def flush(self) -> None:
        """Returns once every message is stored."""
        await self.send()
        while self._replies:
            await self._wait_for_ack()

    async def _wait_for_ack(self) -> None:
        await self._client.wait_for_ack(self._replies.popleft())
        self._drop_first()

    def _drop_first(self) -> None:
        self._bytes -= len(self._unacknowledged.popleft().body)

    async def resume(self) -> None:
        """Stores what is missing. Raises `SequenceMismatch` if the stream is not as it was left."""
        await self._drop_stored()
        while self._unacknowledged:
            try:
                await self.flush()
            except SequenceMismatch:
                if not await self._drop_stored():  # or else an earlier copy has just been stored
                    raise

    async def _drop_stored(self) -> int:
        """Drops the messages that were stored with no acknowledgement, and returns their number."""
        self._replies.clear()
        info = await self._client.info()
        count = info.state.last_seq - (self.sequence - len(self._unacknowledged))
        if creation_time(info) != self._created or not 0 <= count <= len(self._unacknowledged):
            raise not_as_left(self._client)
        latest = {each.subject: each for each in itertools.islice(self._unacknowledged, count)}
        for sequence, subject, body, _ in latest.values():
            stored = await self._client.last(subject)
            if stored and stored.sequence > info.state.last_seq:
                return await self._drop_stored()  # earlier copies are still arriving
            if stored != (sequence, body):
                raise not_as_left(self._client)
        for _ in range(count):
            self._drop_first()
        return count


def not_as_left(client: StreamClient) -> SequenceMismatch:
    return SequenceMismatch(f"NATS stream {client.stream.name} is not as it was left")
