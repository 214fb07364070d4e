"""Reads which resources the feed covers from the bridge's liveness event."""

import asyncio
import contextlib
import logging
from typing import NamedTuple

import msgspec

from kubebus.bus.connection import Bus
from kubebus.bus.decoding import decode
from kubebus.bus.errors import BusError
from kubebus.bus.status_events import decode_event
from kubebus.bus.streams import StreamClient
from kubebus_schemas.core.objects import Api, Key
from kubebus_schemas.core.status_rules import text
from kubebus_schemas.feed import SERVICES
from kubebus_schemas.wire.subjects import Subjects, object_tokens

log = logging.getLogger(__name__)

_CHECK_INTERVAL_SECONDS = 3

BRIDGE_LIVENESS = object_tokens(SERVICES, Key("", "bridge"))


class Coverage(NamedTuple):
    resources: list[Api]
    hub: str = ""
    """For an agent's feed: the cluster whose bridge keeps it."""


async def coverage_of_the_feed(bus: Bus) -> Coverage:
    client = StreamClient(bus, Subjects(bus.settings.cluster).status)
    subject = client.stream.subject(BRIDGE_LIVENESS)
    stored = await client.last(subject)
    if stored is None or (event := decode_event(subject, stored.body)) is None:
        return Coverage([])
    listed = msgspec.json.encode(event.data.status.get("resources", []))
    resources, hub = decode(subject, listed, list[Api]), text("hub")(event.data.status)
    return Coverage([] if resources is None else [*resources, SERVICES], hub)


async def resources_on_the_feed(bus: Bus) -> list[Api]:
    return (await coverage_of_the_feed(bus)).resources


async def warn_unless_on_the_feed(bus: Bus, resource: str) -> None:
    """It only warns, because the resource's service may still be starting."""
    names: list[str] = []
    while not names:
        await asyncio.sleep(_CHECK_INTERVAL_SECONDS)
        with contextlib.suppress(BusError):
            names = [api.resource for api in await resources_on_the_feed(bus)]
    if resource not in names:
        log.warning(
            "%r is not on the status feed, which has %s; give its full name, "
            "or add it to the bridge's --feed",
            resource,
            ", ".join(names),
        )
