"""Waits for an object to reach a goal.

A feed event only triggers a check. The bridge answers each check from the API server, so a lagging
feed cannot make the wait succeed too early.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

from kubebus.bus.confirmations import confirm
from kubebus.bus.connection import Bus
from kubebus.bus.errors import BusError
from kubebus.feed.goals import Goal
from kubebus.feed.latest import Subscriber
from kubebus.feed.resources import coverage_of_the_feed
from kubebus.kube.names import resolve
from kubebus.runtime.tasks import alongside, wait_up_to
from kubebus_schemas.core.objects import Api, Key
from kubebus_schemas.feed import SERVICES, Confirmation, StatusEvent
from kubebus_schemas.wire.subjects import object_tokens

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
        api, hub = None, ""
        while True:
            may_be_done.clear()
            if api is None and (resolved := await _resolved(bus, resource)):
                api, hub = resolved
                key = key if api.namespaced else Key("", key.name)
                subscriber = Subscriber(bus, receive, object_tokens(api, key))
                await stack.enter_async_context(alongside(subscriber.run()))
            result = await _check(bus, hub, api, key, goal) if api else _not_on_the_feed(resource)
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


async def _resolved(bus: Bus, resource: str) -> tuple[Api, str] | None:
    try:
        resources, hub = await coverage_of_the_feed(bus)
    except BusError:
        return None
    api = resolve(resource, [each for each in resources if each != SERVICES])
    return (api, hub) if api else None


async def _check(bus: Bus, hub: str, api: Api, key: Key, goal: Goal) -> WaitResult:
    result = _result_of(await confirm(bus, api, key, hub=hub), goal)
    if result.outcome == "reached" and goal.is_success:  # only now, since it may take many requests
        return _result_of(await confirm(bus, api, key, inputs=True, hub=hub), goal)
    return result


def _result_of(reply: Confirmation, goal: Goal) -> WaitResult:
    if reply.error:
        return WaitResult("stale", reply.error)
    if stuck := goal.stuck(reply.data):
        return WaitResult("stuck", stuck)
    if missing := goal.missing(reply.data, reply.desired_replicas) or reply.outdated:
        return WaitResult("unmet", "; ".join([missing, *reply.refusals]))
    return WaitResult("reached")
