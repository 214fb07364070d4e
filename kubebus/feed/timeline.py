"""One object's events in the feed's history, each with what it changed."""

from itertools import pairwise
from typing import NamedTuple

from kubebus.feed.history import Entry, History
from kubebus_schemas.feed import StatusEvent
from kubebus_schemas.status.display import changes


class Step(NamedTuple):
    event: StatusEvent
    changes: list[str]


async def timeline_of(history: History, at_most: int | None = None) -> list[Step]:
    """`history` has one object's filter. With `at_most`, only so many of the last are returned."""
    entries: list[Entry] = []
    await history.scan(1, entries.append)
    events = list(filter(None, map(history.event_of, entries[-at_most:] if at_most else entries)))
    return [Step(new, changes(old, new)) for old, new in pairwise([None, *events]) if new]
