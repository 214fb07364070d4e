"""Reads a list in pages that are bounded in bytes, although the API server limits only their items.

Each page's limit follows the size of the objects before it. Since small objects can be followed by
large ones, a page that passes `MAX_PAGE_BYTES` is abandoned, and asked for again with fewer items.
"""

import asyncio
import dataclasses
import time
from collections.abc import AsyncGenerator, Iterator

import msgspec

from kubebus.kube.errors import ApiError, Expired, KubeError
from kubebus.kube.nesting import decode_shallow, limit_depth
from kubebus.kube.transport import Request, Transport
from kubebus.runtime.retry import Backoff
from kubebus.telemetry.traces import request_span
from kubebus_schemas.core.objects import Json

MAX_PAGE_BYTES = 8 * 2**20
# Decoded JSON can take twenty times the space of its text, so a page is decoded in parts.
_BATCH_BYTES = 2**19
_GROWTH = 4
_RETRIES = 3
_SLOW_SECONDS = 10.0
"""A page that fails after this long may have been too large for the API server to load in time."""


class _Page(msgspec.Struct):
    metadata: Json
    items: list[msgspec.Raw] | None = None


_page_decoder = msgspec.json.Decoder(_Page)
_item_decoder = msgspec.json.Decoder(Json)


async def read_list(
    transport: Transport, request: Request, most: int, *, shallow: bool = False
) -> AsyncGenerator[tuple[list[Json], Json], None]:
    """Yields one or more batches of at most `most` items, each with the list's metadata."""
    limit, position, backoff = most, dict[str, str](), Backoff(0.5, 5.0)
    while True:
        query, began = request.query | position | {"limit": str(limit)}, time.monotonic()
        try:
            # One item cannot be split, and a server that ignores the limit ends up here too.
            body, whole = await _read(
                transport, dataclasses.replace(request, query=query), bounded=limit > 1
            )
        except KubeError as error:
            # Starting again would cost a server that is already slow all the earlier pages.
            too_large = limit > 1 and time.monotonic() - began > _SLOW_SECONDS
            worth_retrying = (position or too_large) and _is_transient(error)
            if not worth_retrying or backoff.failures == _RETRIES:
                raise
            limit = max(1, limit // 8) if too_large else limit
            await backoff.wait()
            continue
        if not whole:
            # An item may hold this text more than once, so the count alone might not converge.
            limit = max(1, min(body.count(b'"resourceVersion":') - 2, limit * 3 // 4))
            continue
        backoff.reset()
        page = _page_decoder.decode(limit_depth(body))
        items = page.items or []
        for batch in _batches(items):
            yield (
                list(map(decode_shallow if shallow else _item_decoder.decode, batch)),
                page.metadata,
            )
            await asyncio.sleep(0)
        if not (token := page.metadata.get("continue")):
            return
        position = {"continue": token}
        item_bytes = max(len(body) // len(items), len(items[-1])) if items else 1
        limit = max(1, min(most, limit * _GROWTH, MAX_PAGE_BYTES * 2 // 3 // item_bytes))


async def _read(transport: Transport, request: Request, *, bounded: bool) -> tuple[bytes, bool]:
    """Returns the response's body or its start, and whether that is all of it."""
    chunks, size = [], 0
    with request_span(f"{request.method} {request.resource}", {"url.path": request.path}):
        async with transport.open(request) as response:
            async for chunk in response.content.iter_any():
                chunks.append(chunk)
                size += len(chunk)
                if bounded and size > MAX_PAGE_BYTES:
                    response.close()
                    return b"".join(chunks), False
    return b"".join(chunks), True


def _is_transient(error: KubeError) -> bool:
    if isinstance(error, ApiError):
        return not isinstance(error, Expired) and (error.code == 429 or error.code >= 500)
    return True


def _batches(items: list[msgspec.Raw]) -> Iterator[list[msgspec.Raw]]:
    start = size = 0
    for index, item in enumerate(items):
        if size >= _BATCH_BYTES:
            yield items[start:index]
            start, size = index, 0
        size += len(item)
    yield items[start:]
