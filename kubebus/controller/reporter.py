"""Publishes one controller's reports, each replacing the last by compare-and-set."""

from collections.abc import Callable
from typing import NamedTuple, NoReturn

import msgspec

from kubebus.bus import chunking
from kubebus.bus.connection import Message
from kubebus.bus.decoding import decode
from kubebus.bus.errors import NoResponders, SequenceMismatch
from kubebus.bus.requests import serve_subject
from kubebus.bus.streams import StreamClient
from kubebus.controller.outcomes import Outdated
from kubebus.host.process import Host
from kubebus.kube.errors import Conflict, NotFound
from kubebus.telemetry.traces import request_span, traceparent
from kubebus_schemas.core.documents import resource_version_of
from kubebus_schemas.core.objects import Key
from kubebus_schemas.wire import secret_status
from kubebus_schemas.wire.encryption import new_key
from kubebus_schemas.wire.redaction import STATUS_KEY_ANNOTATION, has_secret_status
from kubebus_schemas.wire.reports import Report
from kubebus_schemas.wire.subjects import key_tokens, resource_tokens, token
from kubebus_schemas.wire.views import View


class _LastReport(NamedTuple):
    sequence: int = 0
    report: Report | None = None
    digest: str = ""


class Reporter:
    def __init__(self, host: Host, service: str, view: View) -> None:
        self._kube, self._view = host.kube, view
        self.client = StreamClient(host.bus, host.subjects.reports)
        self._service = token(service)
        self._requests = host.subjects.report_requests(self._service)
        self._resource = resource_tokens(view.api.group, view.api.plural)
        self._last: dict[Key, _LastReport] = {}
        self._keys: dict[str, Key] = {}

    def _subject(self, key: Key) -> str:
        return self.client.stream.subject(self._resource, key_tokens(key), self._service)

    def forget(self, key: Key) -> None:
        if self._last.pop(key, None):
            del self._keys[self._subject(key)]

    async def run(self, report_again: Callable[[Key], None]) -> NoReturn:
        """Calls `report_again` when the bridge finds an object's report invalid on the bus."""

        async def receive(message: Message) -> None:
            if key := self._keys.get(decode(message.subject, message.data, str) or ""):
                self.forget(key)
                report_again(key)

        await serve_subject(self.client.bus, self._requests, receive)

    async def last(self, key: Key, *, is_new: bool = False) -> Report | None:
        """This service's latest report, which an earlier holder of the shard may have made.

        A new object is taken to have none. If its name has one after all, `publish` starts over.
        """
        if is_new and key not in self._last:
            self._last[key], self._keys[self._subject(key)] = _LastReport(), key
        return (await self._load(key)).report

    async def _load(self, key: Key) -> _LastReport:
        if key not in self._last:
            subject, last = self._subject(key), _LastReport()
            if stored := await self.client.last(subject):
                last = _LastReport(stored.sequence)
                if posting := chunking.decode_message(subject, stored.body):
                    report = await chunking.unpack(self.client, subject, posting)
                    if report and report.encrypted_fields:
                        document = await self._kube.get(self._view.api, key)
                        report = secret_status.decrypted(report, secret_status.key_of(document))
                    last = _LastReport(stored.sequence, report, posting.digest)
            self._last[key], self._keys[subject] = last, key
        return self._last[key]

    async def publish(self, key: Key, report: Report, guard: Callable[[], None]) -> None:
        last = await self._load(key)
        if report == last.report:
            return
        subject, sent = self._subject(key), report
        if has_secret_status(self._view) and secret_status.has_secret_fields(report, self._view):
            sent = secret_status.encrypted(report, self._view, await self._ensure_key(key, guard))
        self.forget(key)  # until the acknowledgement, NATS may hold either report
        try:
            with request_span("report"):
                posting = await chunking.pack(self.client, subject, key, sent, traceparent())
                guard()
                body = msgspec.json.encode(posting)
                sequence = await self.client.put(subject, body, replacing=last.sequence)
        except SequenceMismatch:
            raise Outdated("another replica had replaced its report") from None
        except NoResponders:
            await self.client.ensure()
            raise Outdated("NATS had no stream for its report") from None
        self._last[key] = _LastReport(sequence, report, posting.digest)
        self._keys[subject] = key
        if last.digest != posting.digest:
            await chunking.discard(self.client, subject, last.digest)

    async def _ensure_key(self, key: Key, guard: Callable[[], None]) -> str:
        """Returns the object's key for secret status fields, and creates it if there is none."""
        api, kube = self._view.api, self._kube.guarded_by(guard)
        if (document := await kube.get(api, key)) is None:
            raise Outdated("it was deleted before its report was published")
        if not secret_status.key_of(document):
            annotations = {STATUS_KEY_ANNOTATION: new_key()}
            metadata = {
                "resourceVersion": resource_version_of(document),
                "annotations": annotations,
            }
            try:
                document = await kube.patch(api, key, {"metadata": metadata})
            except (Conflict, NotFound):
                raise Outdated("it changed while its status key was being stored") from None
        return secret_status.key_of(document)
