"""Runs a local member's simulated node, as `python -m kubebus.local.member_node NAME`.

The simulated node is a service, so it needs a bridge. Both run in one process to save memory.
They only stand in for kubelets: a real member has no bridge.
"""

import asyncio
import os
import signal
import sys

import uvloop

from kubebus.bus.connection import Bus, connected
from kubebus.bus.streams import StreamClient, stream_names
from kubebus.host.process import hosting
from kubebus.registry.services import find_service
from kubebus.runtime.settings import Settings
from kubebus.telemetry.logs import configure_logs
from kubebus_schemas.wire.subjects import Stream, Subjects


async def delete_streams_named_after(member: str, bus: Bus) -> None:
    """An earlier release ran these two under the member's own name, which its feed now has."""
    subjects = Subjects(member)
    if await stream_names(bus, subjects.presence.subject(">")):
        names = await stream_names(bus, f"kubebus.*.{member}.>")
        for name in sorted(names, key=subjects.presence.name.__eq__):
            await StreamClient(bus, Stream(name, "")).delete()


async def _serve(member: str) -> None:
    settings = Settings(nats_url=os.environ["NATS_URL"], cluster=f"nodes.{member}")
    async with connected(settings, "kubebus-local") as bus:
        await delete_streams_named_after(member, bus)
    bridge, node = find_service("bridge"), find_service("simulated-node")
    async with (
        hosting(bridge.name, settings) as bridge_host,
        hosting(node.name, settings) as node_host,
    ):

        def stop() -> None:
            bridge_host.stopping.set()
            node_host.stopping.set()

        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop)
        await asyncio.gather(bridge.serve(bridge_host), node.serve(node_host))


if __name__ == "__main__":
    configure_logs("info")
    uvloop.run(_serve(sys.argv[1]))
