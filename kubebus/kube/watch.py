"""Sends one watch request, and yields its events in batches."""

import asyncio
import dataclasses
import time
from collections.abc import AsyncGenerator, Callable
from typing import Literal, TypeAlias

import aiohttp
import msgspec

from kubebus.kube import nesting
from kubebus.kube.client import Kube, resource_path
from kubebus.kube.errors import Unreachable, api_error
from kubebus.kube.transport import Request
from kubebus.runtime.clock import CLOCK_STEP_SECONDS
from kubebus_schemas.core.objects import Api, Json

_GRACE_SECONDS = 5
_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
_EventType: TypeAlias = Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]


class WatchEvent(msgspec.Struct):
    type: _EventType
    object: Json


class _RawEvent(msgspec.Struct, gc=False):
    type: _EventType
    object: dict[str, msgspec.Raw]


_decoder, _raw_decoder = msgspec.json.Decoder(WatchEvent), msgspec.json.Decoder(_RawEvent)


class ReadDeadline:
    """Makes an idle watch yield an empty batch at the monotonic time that `due_at` returns."""

    def __init__(self, due_at: Callable[[], float]) -> None:
        self._due_at = due_at
        self._timeout: asyncio.Timeout | None = None

    def reset(self) -> None:
        """Call it when the time that `due_at` returns has changed."""
        if self._timeout and not self._timeout.expired():
            left = self._due_at() - time.monotonic() + CLOCK_STEP_SECONDS
            self._timeout.reschedule(asyncio.get_running_loop().time() + left)

    async def read(self, content: aiohttp.StreamReader) -> bytes | None:
        """Returns the bytes received: `None` at the deadline, and `b""` when the watch ends."""
        try:
            async with asyncio.timeout(None) as timeout:
                self._timeout = timeout
                self.reset()
                return await content.readany()
        except TimeoutError:
            if timeout.expired():
                return None
            raise
        finally:
            self._timeout = None


async def watch(
    kube: Kube,
    api: Api,
    selector: str,
    version: int,
    seconds: int,
    *,
    namespace: str = "",
    metadata_only: bool = False,
    shallow: bool = False,
    deadline: ReadDeadline | None = None,
) -> AsyncGenerator[list[WatchEvent], None]:
    """Yields the events after resourceVersion `version`. See `nesting.shallow` for `shallow`.

    Without a `deadline`, an empty first batch signals that the watch is open. The API server ends
    the watch after `seconds`; if it does not, the connection is taken to be dead.
    """
    query = {
        "watch": "true",
        "allowWatchBookmarks": "true",
        "resourceVersion": str(version),
        "timeoutSeconds": str(seconds),
    } | ({"labelSelector": selector} if selector else {})
    path = resource_path(api, namespace)
    request = Request("GET", path, query, api=api, seconds=seconds + _GRACE_SECONDS)
    if metadata_only:
        request = dataclasses.replace(request, accept=_METADATA_ONLY)
    async with kube.transport.open(request) as response:
        unfinished: list[bytes] = []
        if deadline is None:
            yield []
        while True:
            received = await (
                deadline.read(response.content) if deadline else response.content.readany()
            )
            if received == b"":
                return
            *lines, rest = (received or b"").split(b"\n")
            if lines:
                lines[0], unfinished = b"".join([*unfinished, lines[0]]), [rest]
                events = _decoded(lines, api, _decode_shallow if shallow else _decoder.decode)
                if events and events[-1].type == "ERROR":
                    status = events.pop().object
                    yield events
                    raise api_error(status.get("code", 500), status, api)
                yield events
            else:
                unfinished.append(rest)
                if deadline:
                    yield []


def _decode_shallow(line: bytes) -> WatchEvent:
    event = _raw_decoder.decode(nesting.as_utf8(line))
    if event.type == "ERROR":
        return _decoder.decode(line)
    return WatchEvent(event.type, nesting.shallow(event.object))


def _decoded(
    lines: list[bytes], api: Api, decode: Callable[[bytes], WatchEvent]
) -> list[WatchEvent]:
    try:
        return [decode(nesting.limit_depth(line)) for line in lines if line]
    except msgspec.DecodeError as error:
        raise Unreachable(f"the watch of {api.resource} sent something else: {error}") from None
