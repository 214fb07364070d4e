"""Independent observers: a watch on the API server, and plain nats-py subscriptions."""

import asyncio
import base64
import contextlib
import json

import nats

from kubebus.kube.watch import watch
from kubebus.runtime.tasks import alongside
from kubebus.testing import eventually
from kubebus_schemas.core.objects import Key


def is_live(pod):
    finished = pod.get("status", {}).get("phase") in ("Succeeded", "Failed")
    return not (finished or pod["metadata"].get("deletionTimestamp"))


class Witness:
    """Every stored version of one resource in one namespace, in order."""

    def __init__(self, kube, api, namespace):
        self.events = []
        self._kube, self._api, self._namespace = kube, api, namespace

    @contextlib.asynccontextmanager
    async def watching(self):
        async for items, version in self._kube.pages(self._api, self._namespace):
            self.events += [("LISTED", item) for item in items]
            listed_at = version
        async with alongside(self._follow(listed_at)):
            yield self

    async def _follow(self, version):
        while True:
            async for batch in watch(self._kube, self._api, "", version, 600):
                for event in batch:
                    version = int(event.object["metadata"]["resourceVersion"])
                    if event.object["metadata"].get("namespace") == self._namespace:
                        self.events.append((event.type, event.object))
            await asyncio.sleep(0.05)

    async def catch_up(self):
        async def check():
            stored = await self._kube.list(self._api, self._namespace)
            seen = list(self.states())[-1] if self.events else []
            assert _versions(seen) == _versions(stored)

        await eventually(check)
        return self

    def states(self):
        """The objects after each event, from the end of the first list."""
        objects, listed = {}, sum(type == "LISTED" for type, _ in self.events)
        for count, (type, document) in enumerate(self.events, 1):
            objects[Key.of(document)] = document
            if type == "DELETED":
                del objects[Key.of(document)]
            if count >= listed:
                yield list(objects.values())

    def of_type(self, wanted):
        return [document for type, document in self.events if type == wanted]

    def names_ever(self, holds):
        return {document["metadata"]["name"] for _, document in self.events if holds(document)}

    def most_live(self):
        return max(sum(map(is_live, pods)) for pods in self.states())

    def fewest_live(self):
        return min(sum(map(is_live, pods)) for pods in self.states())


def _versions(documents):
    return sorted(document["metadata"]["resourceVersion"] for document in documents)


class Tap:
    def __init__(self):
        self.messages = []

    def events(self, subject):
        return [json.loads(each.data) for each in self.messages if each.subject == subject]

    async def sees(self, subject, holds):
        """The data of the first event on the subject that satisfies `holds`."""

        def check():
            events = self.events(subject)
            matching = [event["data"] for event in events if holds(event["data"])]
            assert matching, events[-1:]
            return matching[0]

        return await eventually(check)


@contextlib.asynccontextmanager
async def tapped(world, subject="kubebus.status.>"):
    tap, client = Tap(), await nats.connect(world.settings.nats_url, reconnect_time_wait=0.05)

    async def keep(message):
        tap.messages.append(message)

    try:
        await client.subscribe(subject, cb=keep)
        await client.flush()
        yield tap
    finally:
        await client.close()


def encodings(value):
    """A value as it would show inside up to two layers of hex and base64."""

    def in_base64(text):
        encoders = (base64.b64encode, base64.urlsafe_b64encode)
        return [encode(text[skip:])[:-4] for skip in range(3) for encode in encoders]

    def wrapped(texts):
        return [each for text in texts for each in (text, text.hex().encode(), *in_base64(text))]

    return set(wrapped(wrapped([value])))


def readable_in(tap, *values):
    """Those of the values that the tapped messages have, in any of their encodings."""
    recorded = b"\n".join(f"{m.subject} {m.headers}".encode() + m.data for m in tap.messages)
    return [v for v in values if any(each in recorded for each in encodings(v.encode()))]
