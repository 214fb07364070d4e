"""The agent's side of its cluster's feed: it sends statuses, and answers `kubebus wait`."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Callable
from typing import NoReturn

import msgspec
from msgspec.structs import replace

from kubebus.agent.outbox import Outbox
from kubebus.kube.client import Kube, is_name
from kubebus.kube.errors import KubeError
from kubebus.kube.list_watch import follow_reduced
from kubebus_schemas.core.objects import Api, Json, Key, ObjectMeta
from kubebus_schemas.feed import Confirmation, ObjectStatus, confirmation
from kubebus_schemas.wire import agent_feeds
from kubebus_schemas.wire.agent_feeds import MAX_OBJECTS, AgentState, KindStatuses, Query

Selects = Callable[[Json], object]

_DEBOUNCE_SECONDS = 0.2
_BYTES_PER_SECOND = 256 * 1024
"""A change sends all of its kind's objects again, so a kind with many is sent less often."""


class AgentFeed:
    def __init__(self, kube: Kube, outbox: Outbox) -> None:
        self._kube = kube
        self._outbox = outbox
        self._kinds: dict[str, tuple[Api, Selects]] = {}
        self._has_kinds = asyncio.Event()
        self._too_many: set[str] = set()
        self._state = AgentState(0)

    async def publish(self, api: Api, selects: Selects) -> NoReturn:
        def reduce(document: Json) -> ObjectStatus | None:
            return _status_of(api, document) if selects(document) else None

        self._kinds[api.resource] = api, selects
        self._has_kinds.set()
        sent: list[ObjectStatus] | None = None
        async for objects in follow_reduced(self._kube, api, reduce):
            selected = [each for each in objects.values() if each]
            self._too_many.discard(api.resource)
            if len(selected) > MAX_OBJECTS:
                self._too_many.add(api.resource)  # a part of them would look like deletions
            elif selected != sent:
                value = msgspec.json.encode(KindStatuses(api, tuple(sent := selected)))
                self._outbox.put(agent_feeds.STATUSES.name, Key(api.group, api.plural), value)
                await asyncio.sleep(max(_DEBOUNCE_SECONDS, len(value) / _BYTES_PER_SECOND))
        raise AssertionError("a watch is never given up")

    async def renew(self) -> NoReturn:
        await self._has_kinds.wait()
        counts = itertools.count()
        while True:
            old = set(self._state.answers)
            problem = await self._problem()
            self._send(replace(self._state, count=next(counts), problem=problem))
            await asyncio.sleep(agent_feeds.RENEW_SECONDS)
            recent = {id: each for id, each in self._state.answers.items() if id not in old}
            self._state = replace(self._state, answers=recent)

    async def answer(self, queries: AsyncIterator[Query]) -> None:
        async for query in queries:
            answers = [(query.id, await self._confirm(query))]
            answers[:0] = self._state.answers.items()
            self._send(replace(self._state, answers=dict(answers[-agent_feeds.MAX_ANSWERS :])))

    def _send(self, state: AgentState) -> None:
        self._state = state
        self._outbox.put(agent_feeds.STATE.name, agent_feeds.STATE_KEY, msgspec.json.encode(state))

    async def _problem(self) -> str:
        if self._too_many:
            return f"it has over {MAX_OBJECTS} {min(self._too_many)}, which are not updated"
        with contextlib.suppress(KubeError, TimeoutError):
            async with asyncio.timeout(agent_feeds.RENEW_SECONDS):
                await self._kube.check_ready()
            return ""
        return "its API server does not answer"

    async def _confirm(self, query: Query) -> Confirmation:
        if query.resource not in self._kinds:
            return Confirmation(f"the agent does not publish {query.resource}")
        (api, selects), key = self._kinds[query.resource], query.key
        if not (is_name(key.name) and is_name(key.namespace) == api.namespaced):
            return Confirmation(f"{key} cannot name a {api.kind}; check the namespace")
        try:
            document = await self._kube.get(api, key)
        except KubeError:
            return Confirmation("the agent cannot read it from its API server")
        if document and not selects(document):
            return Confirmation("it exists, but is not among the objects that the agent publishes")
        return confirmation(document, _status_of(api, document) if document else None)


def _status_of(api: Api, document: Json) -> ObjectStatus:
    """It has no labels, which may be as confidential as the rest of the object."""
    metadata, status = msgspec.convert(document["metadata"], ObjectMeta), document.get("status")
    summary = agent_feeds.summary_of(status) if isinstance(status, dict) else {}
    return ObjectStatus.of(api, replace(metadata, labels={}), summary)
