"""Declares views with no service, and reads their mirrors."""

import json

import msgspec

from kubebus.bus.ordered_consumer import read_all
from kubebus_schemas.wire.presence import Heartbeat, ReplicaPhase
from tests.support.world import SUBJECTS


async def declare(world, service, *views):
    """Declares views as a replica does, and returns a function that withdraws them."""
    subject = SUBJECTS.presence.subject(service, "replica", "r")

    async def publish(phase, views):
        async with world.stream(SUBJECTS.presence) as client:
            await client.put(
                subject, msgspec.json.encode(Heartbeat(service, "r", phase, 60, views))
            )

    await publish(ReplicaPhase.RUNNING, views)
    return lambda: publish(ReplicaPhase.GONE, ())


async def mirrored_entries(world, view):
    """Returns the entries that are not tombstones."""
    stream = SUBJECTS.mirror(view.name)
    async with world.stream(stream) as client:
        entries = map(json.loads, (await read_all(client, [stream.subject("*.*.*")])).values())
    return [each for each in entries if each.get("parents")]
