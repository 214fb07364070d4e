"""Stores messages on NATS that no kubebus process would send."""

import json
from collections import Counter

from kubebus.bus.connection import connected
from kubebus.bus.streams import StreamClient, stream_names
from kubebus.runtime.errors import KubebusError
from kubebus.testing import eventually
from kubebus_schemas.wire.subjects import Stream, token
from tests.support.world import SUBJECTS

_FIELDS = ("key", "version", "epoch", "state", "service", "replicas", "type", "data", "body")
BODIES = (
    b"junk",
    b"",
    b"\xff\xfe\x00\xc1",
    b"[" * 50_000,
    b'{"body":' + b"[" * 50_000,
    b"\x91" * 50_000,  # as deep, in MessagePack
    b"null",
    b"[1, 2, 3]",
    b"{}",
    json.dumps(dict.fromkeys(_FIELDS, -1.5)).encode(),
)


async def store_junk(world, random, *, overwrite, mirrors=True):
    """Stores junk in every stream, under new subjects that look like its own.

    With `overwrite`, it also replaces live messages. Returns what NATS acknowledged, by stream.
    """
    stored = Counter()

    async def attempt(bus):
        for name in await stream_names(bus, "kubebus.>"):
            if stored[name] or (name.startswith(SUBJECTS.mirrors.name) and not mirrors):
                continue
            info = await StreamClient(bus, Stream(name, "")).info()
            client = StreamClient(bus, Stream(name, info.config.subjects[0].removesuffix(".>")))
            listed = (await client.list_subjects([client.stream.subject(">")])).subjects
            live = sorted(each for each in listed if not each.endswith(".junk"))
            chosen = random.sample(live, min(3, len(live)))
            new = [f"{each.rpartition('.')[0]}.junk" for each in chosen]
            for subject in [client.stream.subject("junk"), *new, *(chosen if overwrite else ())]:
                await client.put(subject, random.choice(BODIES))
                stored[name] += 1

    await _until_done(world, attempt)
    needed = (SUBJECTS.presence, SUBJECTS.reports, SUBJECTS.status, *[SUBJECTS.mirrors] * mirrors)
    assert all(any(name.startswith(each.name) for name in +stored) for each in needed), stored
    return stored


async def store_short_owners_table(world, service):
    """Cuts a service's table to three entries, as if it had three shards."""
    subject = SUBJECTS.presence.subject(token(service), "owners")

    async def attempt(bus):
        client = StreamClient(bus, SUBJECTS.presence)
        owners = ["", "", ""]
        if (last := await client.last(subject)) and last.body.startswith(b'{"service"'):
            owners = (json.loads(last.body)["replicas"] * 3)[:3]
        await client.put(subject, json.dumps({"service": service, "replicas": owners}).encode())

    await _until_done(world, attempt)


async def _until_done(world, attempt):
    async def connect_and_attempt():
        try:
            async with connected(world.settings, "junk") as bus:
                await attempt(bus)
        except KubebusError as error:
            raise AssertionError(str(error)) from None

    await eventually(connect_and_attempt)
