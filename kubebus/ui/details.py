"""The JSON of one object's page, and of the page that lists objects by member cluster."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Sequence

from kubebus.bus.connection import Bus
from kubebus.coordination import inspection
from kubebus.coordination.inspection import Blocker, Overview
from kubebus.feed.history import History
from kubebus.feed.timeline import Step, timeline_of
from kubebus.runtime.errors import KubebusError
from kubebus.ui.store import Item
from kubebus_schemas.core.objects import Api, Json
from kubebus_schemas.core.status_rules import text
from kubebus_schemas.feed import StatusEvent
from kubebus_schemas.status.display import clusters_of, counts_of, fields_of
from kubebus_schemas.status.health import State, health_of, states_of
from kubebus_schemas.wire.subjects import object_tokens

_MAX_STEPS = 500
_MAX_OBJECTS_OF_A_CLUSTER = 100
_CONDITION_FIELDS = ("type", "status", "reason", "message", "lastTransitionTime")


async def details_of(bus: Bus, item: Item, overview: Overview | None) -> Json:
    """What cannot be read while NATS is down is left out, and `note` says so."""
    event, data, api = item.event, item.event.data, _api_of(item.event)
    steps, note = list[Step](), ""
    waiting: list[Json] = [{"subjects": [], "blocker": item.row.cause}] if item.row.cause else []
    try:
        steps = await timeline_of(History(bus, [object_tokens(api, data.key)]), _MAX_STEPS)
    except KubebusError as error:
        note = f"The history cannot be read: {error}."
    if overview and not note:
        with contextlib.suppress(KubebusError):
            blockers = (await inspection.describe(bus, overview, api, data.key)).waiting
            waiting += _grouped(blockers)
    conditions = [
        {name: text(name)(each) for name in _CONDITION_FIELDS} | {"health": state}
        for state, each in states_of(data)
    ]
    return {
        "object": item.row,
        "event": event,
        "conditions": sorted(conditions, key=lambda each: list(State).index(each["health"])),
        "fields": fields_of(data.status),
        "clusters": [
            {"name": name, "health": state, "cause": cause}
            for name, (state, cause) in clusters_of(data).items()
        ],
        "waiting": waiting,
        "rollout": [
            {"time": each.time, "counts": counts_of(each.data)} for each in last_rollout(steps)
        ],
        "timeline": [
            {"time": each.time, "health": health_of(each.data).state, "changes": changes}
            for each, changes in steps
            if changes
        ],
        "note": note,
    }


def _grouped(blockers: Iterable[Blocker]) -> list[Json]:
    """Many pods wait for the same thing. What holds up the fewest is often the cause."""
    groups: defaultdict[str, list[Blocker]] = defaultdict(list)
    for each in blockers:
        groups[each.blocker].append(each)
    return [
        {
            "subjects": [each.subject for each in alike],
            "blocker": blocker,
            "since": min((each.since for each in alike if each.since), default=None),
        }
        for blocker, alike in sorted(groups.items(), key=lambda group: len(group[1]))
    ]


def last_rollout(steps: Sequence[Step]) -> list[StatusEvent]:
    """The events from the last healthy one before the latest spell of work or failure."""
    events = [each.event for each in steps if not each.event.deleted]
    events = [each for each in events if each.data.uid == events[-1].data.uid]
    healthy = [health_of(each.data).state is State.HEALTHY for each in events]
    starts = (n for n in reversed(range(len(events) - 1)) if healthy[n] and not healthy[n + 1])
    return events[next(starts, 0) :]


def by_cluster(items: Iterable[Item]) -> list[Json]:
    """The worst clusters come first, and so do the worst objects of each."""
    found: defaultdict[str, list[Json]] = defaultdict(list)
    for event, row in items:
        for name, (state, cause) in clusters_of(event.data).items():
            found[name].append({"id": row.id, "name": row.name, "health": state, "cause": cause})
    clusters = []
    for name, objects in found.items():
        objects.sort(key=_worst_first)
        clusters.append(
            {"name": name, "health": objects[0]["health"], "count": len(objects)}
            | {"objects": objects[:_MAX_OBJECTS_OF_A_CLUSTER]}
        )
    return sorted(clusters, key=_worst_first)


def _worst_first(entry: Json) -> tuple[int, str]:
    return list(State).index(entry["health"]), entry["name"]


def _api_of(event: StatusEvent) -> Api:
    data = event.data
    group, _, version = data.api_version.rpartition("/")
    return Api(group, version, data.kind, event.resource.partition(".")[0], bool(data.namespace))
