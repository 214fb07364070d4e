"""Waits for an object to reach a goal.

A feed event only triggers a check. The bridge answers each check from the API server, so a lagging
feed cannot make the wait succeed too early.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

import msgspec

from kubebus.bus.connection import Bus
from kubebus.bus.decoding import decode
from kubebus.bus.errors import BusError, NoResponders
from kubebus.feed.goals import Goal
from kubebus.feed.latest import Subscriber
from kubebus.feed.resources import resources_on_the_feed
from kubebus.kube.names import resolve
from kubebus.runtime.tasks import alongside, wait_up_to
from kubebus_schemas.core.objects import Api, Key
from kubebus_schemas.feed import SERVICES, Confirmation, StatusEvent
from kubebus_schemas.wire.presence import ObjectQuery
from kubebus_schemas.wire.subjects import Subjects, key_tokens, resource_tokens

_MAX_CHECK_INTERVAL_SECONDS = 3.0
_MIN_CHECK_INTERVAL_SECONDS = 0.25
# Added to the timeout while no bridge can answer. A standby bridge takes this long to take over.
_STALE_GRACE_SECONDS = 5.0


class WaitResult(NamedTuple):
    outcome: Literal["reached", "unmet", "stuck", "stale"]
    detail: str = ""


async def wait_for(
    bus: Bus,
    resource: str,
    key: Key,
    goal: Goal,
    seconds: float,
    on_progress: Callable[[str], None],
) -> WaitResult:
    """Calls `on_progress` with what is still missing, each time that changes."""
    deadline, may_be_done, last_detail = time.monotonic() + seconds, asyncio.Event(), ""

    def receive(event: StatusEvent) -> None:
        data = None if event.deleted else event.data
        if not goal.missing(data) or goal.stuck(data):
            may_be_done.set()

    async with contextlib.AsyncExitStack() as stack:
        api = None
        while True:
            may_be_done.clear()
            if api is None and (api := await _resolved(bus, resource)):
                key = key if api.namespaced else Key("", key.name)
                subscriber = Subscriber(bus, receive, _tokens(api, key))
                await stack.enter_async_context(alongside(subscriber.run()))
            result = await _check(bus, api, key, goal) if api else _not_on_the_feed(resource)
            left = deadline - time.monotonic()
            if result.outcome == "stale":
                left += _STALE_GRACE_SECONDS
            if result.outcome in ("reached", "stuck") or left <= 0:
                return result
            if result.detail != last_detail:
                on_progress(last_detail := result.detail)
            await asyncio.sleep(min(_MIN_CHECK_INTERVAL_SECONDS, left))
            if result.outcome == "unmet":
                await wait_up_to(
                    may_be_done, min(_MAX_CHECK_INTERVAL_SECONDS, deadline - time.monotonic())
                )


def _not_on_the_feed(resource: str) -> WaitResult:
    remedy = "check its name and --cluster, and that its service runs or a bridge has it in --feed"
    return WaitResult("stale", f"{resource!r} is not on the status feed; {remedy}")


async def _resolved(bus: Bus, resource: str) -> Api | None:
    try:
        return resolve(resource, [a for a in await resources_on_the_feed(bus) if a != SERVICES])
    except BusError:
        return None


def _tokens(api: Api, key: Key) -> str:
    return f"{resource_tokens(api.group, api.plural)}.{key_tokens(key)}"


async def _check(bus: Bus, api: Api, key: Key, goal: Goal) -> WaitResult:
    subject = Subjects(bus.settings.cluster).confirmations.subject(_tokens(api, key))
    try:
        query = msgspec.json.encode(ObjectQuery(api.resource, key))
        reply = decode(subject, await bus.connection.request(subject, query), Confirmation)
    except NoResponders:
        return WaitResult("stale", "no bridge is running; see `kubebus ps`")
    except BusError as error:
        return WaitResult("stale", f"no bridge answers: {error}")
    if reply is None:
        return WaitResult("stale", f"the answer is invalid; see what subscribes to {subject}")
    if reply.error:
        return WaitResult("stale", reply.error)
    if stuck := goal.stuck(reply.data):
        return WaitResult("stuck", stuck)
    missing = goal.missing(reply.data, reply.desired_replicas)
    if not missing:
        return WaitResult("reached")
    return WaitResult("unmet", "; ".join([missing, *reply.refusals]))
