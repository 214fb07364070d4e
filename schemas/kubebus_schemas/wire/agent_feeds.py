"""The messages by which an agent puts objects of its own cluster on a feed of that name.

The agent sends signals, and the hub's bridge keeps the feed's streams.
"""

from typing import Annotated

from msgspec import Meta

from kubebus_schemas.core.objects import Api, Json, Key, Struct, objects_in
from kubebus_schemas.feed import Confirmation, ObjectStatus
from kubebus_schemas.wire.channels import Order, Signal

HUB_METADATA = "kubebus.hub"
"""In the metadata of such a feed's streams: the cluster whose bridge keeps them."""
MAX_OBJECTS = 5000
"""Of one kind."""
MAX_ANSWERS = 32
RENEW_SECONDS = 5.0

_CONDITION_FIELDS = ("type", "status", "reason", "lastTransitionTime", "observedGeneration")
_MAX_CONDITIONS = 16


class KindStatuses(Struct):
    """All of one kind's objects, so that one that is missing is known to be gone."""

    api: Api
    objects: Annotated[tuple[ObjectStatus, ...], Meta(max_length=MAX_OBJECTS)]


class Query(Struct):
    """Asks the agent to read an object from its API server, for `kubebus wait`."""

    id: str
    resource: str
    key: Key


class AgentState(Struct):
    count: int
    problem: str = ""
    """Why the statuses may be out of date."""
    answers: Annotated[dict[str, Confirmation], Meta(max_length=MAX_ANSWERS)] = {}
    """To the latest queries, by their IDs."""


STATUSES = Signal("feed-statuses", KindStatuses)
STATE = Signal("feed-state", AgentState)
STATE_KEY = Key("", "agent")
QUERY = Order("feed-query", Query)


def summary_of(status: Json) -> Json:
    """The counts and the conditions. Any other text, such as a message, may quote the object."""
    counts = {name: value for name, value in status.items() if type(value) is int}
    conditions = [
        {name: each[name] for name in _CONDITION_FIELDS if name in each}
        for each in objects_in(status, "conditions")[:_MAX_CONDITIONS]
    ]
    return counts | ({"conditions": conditions} if conditions else {})
