"""Passes a request to reconcile an object to whichever replica holds the object's shard."""

import time
from collections.abc import Callable
from typing import NoReturn

import msgspec

from kubebus.bus.connection import Message
from kubebus.bus.decoding import decode
from kubebus.bus.errors import BusError
from kubebus.bus.requests import serve_subject
from kubebus.host.process import Host
from kubebus.runtime.errors import KubebusError
from kubebus.runtime.retry import Backoff
from kubebus_schemas.wire.presence import ObjectQuery

_ANSWER_SECONDS = 0.5
_LONGEST_SECONDS = 30.0


class Wakes:
    """Every replica gets each request, and only the holder answers.

    Nothing is stored. If the holder then stops, its successor reconciles the whole shard anyway.
    """

    def __init__(self, host: Host, service: str, accept: Callable[[ObjectQuery], bool]) -> None:
        """`accept` queues the object if this replica holds it, and returns whether it does."""
        self._bus = host.bus
        self._service = service
        self._subject = host.subjects.wakes(service)
        self._accept = accept

    async def send(self, query: ObjectQuery) -> None:
        deadline, backoff = time.monotonic() + _LONGEST_SECONDS, Backoff(0.02, 0.5)
        while not self._accept(query):
            try:
                body = msgspec.json.encode(query)
                await self._bus.connection.request(self._subject, body, _ANSWER_SECONDS)
            except BusError as error:
                if time.monotonic() > deadline:
                    raise KubebusError(
                        f"no replica of {self._service} took {query.key} within "
                        f"{_LONGEST_SECONDS:g} s: {error}; see `kubebus ps`"
                    ) from error
                await backoff.wait()
            else:
                return

    async def run(self) -> NoReturn:
        async def receive(message: Message) -> None:
            query = decode(message.subject, message.data, ObjectQuery)
            if query and self._accept(query) and message.reply:
                await self._bus.connection.publish(message.reply, b"{}")

        await serve_subject(self._bus, self._subject, receive)
