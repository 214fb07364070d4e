"""A status feed under a cluster name of its own, on which a test publishes as a bridge would."""

import contextlib
import dataclasses
import itertools
import secrets
from types import SimpleNamespace

import msgspec

import kubebus as kb
from kubebus.bus.connection import kept_connected
from kubebus.bus.streams import StreamClient
from kubebus.runtime.clock import now
from kubebus_bridge.feed.publisher import ensure_feed_streams
from kubebus_schemas.feed import ObjectStatus, status_event
from kubebus_schemas.wire.subjects import Subjects, object_tokens

THINGS = kb.Api("example.dev", "v1", "Thing", "things")


def stored(status, api=THINGS, name="a", namespace="ns", generation=1, version=1, **fields):
    fields = {"uid": name, "labels": {}, "reporters": ()} | fields
    return ObjectStatus(
        api.api_version,
        api.kind,
        namespace if api.namespaced else "",
        name,
        generation=generation,
        resource_version=str(version),
        status=status,
        **fields,
    )


def event_of(status, api=THINGS, *, time=None, deleted=False, cluster="hub", **fields):
    return status_event(cluster, api, stored(status, api, **fields), time or now(), deleted=deleted)


class Feed:
    def __init__(self, bus):
        self.bus, self.settings = bus, bus.settings
        self.subjects = Subjects(bus.settings.cluster)
        self.history = StreamClient(bus, self.subjects.history)
        self.latest = StreamClient(bus, self.subjects.status)
        self.cursors = StreamClient(bus, self.subjects.cursors)
        self._versions = itertools.count(1)

    async def publish(self, name, status, api=THINGS, *, streams=None, **fields):
        fields |= {"name": name, "version": next(self._versions), "cluster": self.settings.cluster}
        event = event_of(status, api, **fields)
        for client in streams or (self.history, self.latest):
            subject = client.stream.subject(object_tokens(api, event.data.key))
            await client.put(subject, msgspec.json.encode(event), seconds=30)

    async def count(self, names, numbers):
        """Gives each of the objects each of the numbers, in order."""
        for number in numbers:
            await kb.together(*(self.publish(name, {"n": number}) for name in names), limit=64)

    def subscribe(self, **options):
        return kb.subscribe(THINGS.resource, **{"settings": self.settings} | options)

    def environment(self):
        return {"NATS_URL": self.settings.nats_url, "KUBEBUS_CLUSTER": self.settings.cluster}


@contextlib.asynccontextmanager
async def own_feed(settings):
    settings = dataclasses.replace(settings, cluster=f"feed-{secrets.token_hex(4)}")
    async with kept_connected(settings, "tests") as bus:
        feed = Feed(bus)
        await ensure_feed_streams(SimpleNamespace(bus=bus, subjects=feed.subjects))
        try:
            yield feed
        finally:
            for client in (feed.history, feed.latest, feed.cursors):
                with contextlib.suppress(kb.KubebusError):
                    await client.delete()
