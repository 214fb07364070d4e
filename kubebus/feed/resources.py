"""Which resources are on the feed, as the bridge says there."""

import msgspec

from kubebus.bus.connection import Bus
from kubebus.bus.streams import StreamClient
from kubebus_schemas.feed import SERVICES, StatusEvent
from kubebus_schemas.objects import Api, Key
from kubebus_schemas.subjects import Subjects, key_tokens, resource_tokens

BRIDGE_LIVENESS = (
    f"{resource_tokens(SERVICES.group, SERVICES.plural)}.{key_tokens(Key('', 'bridge'))}"
)


async def resources_on_the_feed(bus: Bus) -> list[Api]:
    client = StreamClient(bus, Subjects(bus.settings.cluster).status)
    if (stored := await client.last(client.stream.subject(BRIDGE_LIVENESS))) is None:
        return []
    status = msgspec.json.decode(stored.body, type=StatusEvent).data.status
    return [*msgspec.convert(status.get("resources", []), list[Api]), SERVICES]
