"""One object's events in the feed's history, each with what it changed."""

from datetime import datetime
from typing import NamedTuple

from kubebus.bus.connection import Bus
from kubebus.feed.history import Entry, History
from kubebus_schemas.core.objects import Api, Key
from kubebus_schemas.feed import StatusEvent
from kubebus_schemas.status.display import changes
from kubebus_schemas.wire.subjects import object_tokens


class Step(NamedTuple):
    event: StatusEvent
    changes: list[str]


class Timeline(NamedTuple):
    begins: datetime
    """Nothing is known of the time before this."""
    steps: list[Step]
    latest: StatusEvent | None
    """An object that has long been unchanged has this, but no steps."""


async def timeline_of(bus: Bus, api: Api, key: Key, at_most: int | None = None) -> Timeline:
    """With `at_most`, it has only so many of the last steps."""
    history = History(bus, [subject := object_tokens(api, key)])
    entries: list[Entry] = []
    await history.scan(1, entries.append)
    cut = at_most is not None and len(entries) > at_most
    events = list(filter(None, map(history.event_of, entries[-(at_most or 0) :])))
    steps = [
        Step(new, changes(old, new)) for old, new in zip([None, *events], events, strict=False)
    ]
    begins = events[0].time if cut and events else await history.begins()
    latest = await history.latest(subject)
    return Timeline(begins, steps, history.event_of(latest) if latest else None)
