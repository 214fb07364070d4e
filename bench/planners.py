"""The CPU time of CollaSet's planners in one reconcile of a large set. It needs no cluster."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

from bench.harness import Plan
from kubebus_services.collaset.scale import claim_updates, finalize
from kubebus_services.collaset.scale import service as scale
from kubebus_services.collaset.update import service as update
from kubebus_services.pod_lifecycle import service as lifecycle
from tests.unit.collaset.large_sets import JOBS, reconcile

_SIZES = (500, 2000, 8000)
_PLANNERS = {
    "plan_scale": scale,
    "plan_claims": claim_updates,
    "plan_deletion": finalize,
    "plan_update": update,
    "decide": lifecycle,
}


async def at_three_sizes(plan: Plan) -> None:
    print(f"{'ms, for this many pods':28}", *(f"{size:7}" for size in _SIZES))
    for job in plan.only or JOBS:
        # A simulation runs an event loop of its own.
        seconds = [await asyncio.to_thread(_planning_seconds, job, size) for size in _SIZES]
        if all(seconds):  # Releasing a deleted set's claims takes no planner.
            print(f"{job:28}", *(f"{each * 1000:7.0f}" for each in seconds), flush=True)


def _planning_seconds(job: str, pods: int) -> float:
    actor, make = JOBS[job]
    spent: list[float] = []

    def timed(planner: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            began = time.thread_time()
            result = planner(*args)
            spent.append(time.thread_time() - began)
            return result

        return call

    with contextlib.ExitStack() as stack:
        sim = stack.enter_context(contextlib.closing(make(pods)))
        for name, caller in _PLANNERS.items():
            stack.enter_context(mock.patch.object(caller, name, timed(getattr(caller, name))))
        reconcile(sim, actor)
    return sum(spent)
