"""One watch request, as batches of events."""

import asyncio
import dataclasses
from collections.abc import AsyncGenerator
from typing import Literal

import aiohttp
import msgspec

from kubebus.kube.client import Kube, resource_path
from kubebus.kube.errors import Unreachable, api_error
from kubebus.kube.nesting import shallow
from kubebus.kube.transport import Request
from kubebus.timing import until_tick
from kubebus_schemas.objects import Api, Json

_IDLE_SECONDS = 0.25
_GRACE_SECONDS = 5
_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"


class WatchEvent(msgspec.Struct):
    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]
    object: Json


_decoder = msgspec.json.Decoder(WatchEvent)


async def watch(
    kube: Kube,
    api: Api,
    selector: str,
    version: int,
    seconds: int,
    *,
    namespace: str = "",
    metadata_only: bool = False,
) -> AsyncGenerator[list[WatchEvent], None]:
    """Yields the events after `version` as they come, and an empty batch when idle.

    The server ends the watch after `seconds`. One that outlives that has died silently. Those of
    `metadata_only` are many and mostly quiet, so they give one empty batch only, at the start.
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
        unfinished = bytearray()
        if metadata_only:
            yield []
        while True:
            received = await _read(response, None if metadata_only else until_tick(_IDLE_SECONDS))
            if received == b"":
                return
            unfinished += received or b""
            if received and b"\n" in received:
                lines, _, unfinished = unfinished.rpartition(b"\n")
                events = _decoded(lines, api)
                if events and events[-1].type == "ERROR":
                    status = events.pop().object
                    yield events
                    raise api_error(status.get("code", 500), status, api)
                yield events
            elif not metadata_only:
                yield []


async def _read(response: aiohttp.ClientResponse, seconds: float | None) -> bytes | None:
    """What has arrived; `None` if nothing comes for a moment, and no bytes at the end."""
    try:
        async with asyncio.timeout(seconds) as idle:
            return await response.content.readany()
    except TimeoutError:
        if idle.expired():
            return None
        raise


def _decoded(lines: bytearray, api: Api) -> list[WatchEvent]:
    try:
        return [_decoder.decode(shallow(line)) for line in bytes(lines).split(b"\n") if line]
    except msgspec.DecodeError as error:
        raise Unreachable(f"the watch of {api.resource} sent something else: {error}") from None
