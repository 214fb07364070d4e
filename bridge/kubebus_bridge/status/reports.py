"""Caches each service's latest report on every object of one resource.

An invalid report is skipped, and its service is asked to publish the true one again.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import NamedTuple, NoReturn

import msgspec

from kubebus.bus import chunking
from kubebus.bus.errors import BusError
from kubebus.bus.reflector import Reflector
from kubebus.bus.streams import StreamClient
from kubebus.host.process import Host
from kubebus.runtime.tasks import alongside
from kubebus_bridge.status.planner import newest_report
from kubebus_schemas.core.objects import Api, Key
from kubebus_schemas.wire.reports import Report, ReportMessage
from kubebus_schemas.wire.subjects import is_well_formed, resource_tokens

_ASK_SECONDS = 2.0
_ASK_AT_MOST_SECONDS = 300.0
"""After this an invalid report is deleted. A service that starts later finds that it has none."""


class Received(NamedTuple):
    sequence: int
    message: ReportMessage


class ReportCache:
    def __init__(
        self,
        host: Host,
        api: Api,
        on_change: Callable[[Key, str], None],
        on_synced: Callable[[], None],
    ) -> None:
        self.has_synced = False
        self.services: set[str] = set()
        """Every service whose report `reports` has returned."""
        self._client = StreamClient(host.bus, host.subjects.reports)
        self._on_change = on_change
        self._on_synced = on_synced
        self._keys: dict[str, Key] = {}
        self._received: dict[Key, dict[str, Received]] = {}
        self._accepted: dict[str, Report] = {}
        self._subjects = host.subjects
        self._invalid: dict[str, tuple[int, float]] = {}
        """The sequence of each invalid report, and when it was found."""
        self._has_invalid = asyncio.Event()
        without_chunks = self._client.stream.subject(
            resource_tokens(api.group, api.plural), "*.*.*"
        )
        self.reflector = Reflector(self._client, self, [without_chunks])

    async def run(self) -> NoReturn:
        async with alongside(self.reflector.run()):
            while True:
                await self._has_invalid.wait()
                with contextlib.suppress(BusError):
                    await self._ask_for_replacements()
                await asyncio.sleep(_ASK_SECONDS)
                if not self._invalid:
                    self._has_invalid.clear()

    async def _ask_for_replacements(self) -> None:
        for subject, invalid in list(self._invalid.items()):
            sequence, found_at = invalid
            if is_well_formed(subject) and time.monotonic() < found_at + _ASK_AT_MOST_SECONDS:
                requests = self._subjects.report_requests(subject.rpartition(".")[2])
                await self._client.bus.connection.publish(requests, msgspec.json.encode(subject))
            elif self.has_synced and self._invalid.get(subject) is invalid:
                await self._client.delete_message(sequence)
                if self._invalid.get(subject) is invalid:
                    del self._invalid[subject]
                    if subject not in self._keys:
                        self.reflector.forget(subject)

    def _mark_invalid(self, subject: str, sequence: int) -> None:
        self._invalid[subject] = sequence, time.monotonic()
        self._has_invalid.set()

    def reported_keys(self) -> list[Key]:
        return list(self._received)

    async def reports(self, key: Key, generation: int) -> list[Report]:
        """Returns each service's newest report, oldest first. `generation` is the object's."""
        reports = []
        for subject, received in sorted(self.messages(key).items(), key=lambda m: m[1].sequence):
            last = self._accepted.get(subject)
            report = await chunking.unpack(self._client, subject, received.message)
            if report is None:
                report = last
                # Its chunks may only have been deleted for a newer report, which is on its way.
                if self.messages(key).get(subject) is received and subject not in self._invalid:
                    self._mark_invalid(subject, received.sequence)
            if last and report:
                report = newest_report(last, report, generation)
            if report and subject in self._keys:
                self._accepted[subject] = report
                self.services.add(report.service)
                reports.append(report)
        return reports

    def accepted(self, key: Key) -> list[Report]:
        """What `reports` last returned for the object."""
        return list(filter(None, map(self._accepted.get, self.messages(key))))

    def messages(self, key: Key) -> dict[str, Received]:
        return dict(self._received.get(key, {}))

    async def delete(self, messages: dict[str, Received]) -> None:
        """Deletes these messages from the stream. A report that has replaced one is kept."""
        for subject, received in messages.items():
            await self._client.delete_message(received.sequence)
            await chunking.discard(self._client, subject, received.message.digest)
            if self._received.get(received.message.key, {}).get(subject) is received:
                self.remove(subject)
                self.reflector.forget(subject)

    def put(self, subject: str, sequence: int, body: bytes) -> None:
        if (message := chunking.decode_message(subject, body)) is None:
            self._mark_invalid(subject, sequence)
            return
        self._invalid.pop(subject, None)
        self._keys[subject] = message.key
        self._received.setdefault(message.key, {})[subject] = Received(sequence, message)
        self._on_change(message.key, message.trace if self.has_synced else "")

    def remove(self, subject: str) -> None:
        self._accepted.pop(subject, None)
        self._invalid.pop(subject, None)
        if key := self._keys.pop(subject, None):
            del self._received[key][subject]
            if not self._received[key]:
                del self._received[key]

    def caught_up(self, last_sequence: int) -> None:
        self.has_synced = True
        self._on_synced()

    def interrupted(self) -> None:
        self.has_synced = False
