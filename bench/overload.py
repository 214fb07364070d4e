"""How long another namespace waits for one more pod, while one tenant or one part misbehaves."""

import asyncio
import contextlib
import math
import statistics
import time
import traceback
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import msgspec

from bench.bystander import Sample
from bench.disturbances import DISTURBANCES, Disturbance, Trial
from bench.harness import Plan, alternating, fresh_world, summary, until_quiet
from kubebus.runtime.tasks import alongside
from kubebus_schemas.apis.fleet.policy import Policy
from kubebus_services.placement.scheduling import ClusterInfo, schedule
from tests.support.limits import MIB
from tests.support.world import SERVICES

PLANNER_ONLY = "pick-n"


async def run(disturbance: Disturbance) -> Trial:
    """A trial that fails keeps what it has measured, so that the others still run."""
    async with fresh_world(scheduling=True) as world, contextlib.AsyncExitStack() as stack:
        trial = Trial(world, stack)
        try:
            await trial.start(*SERVICES)
            await world.namespace(trial.noisy.namespace)
            await trial.bystander.create_sets()
            async with alongside(trial.bystander.watch_pods(), trial.watch_memory()):
                await trial.bystander.add_a_pod_in_each_shard()
                await until_quiet(world)
                async with asyncio.timeout(900):
                    await disturbance(trial)
        except Exception as error:
            traceback.print_exc()
            trial.failures.append(repr(error)[:300])
        trial.read_memory()
        return trial


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[math.ceil(share * len(values)) - 1]


def report(name: str, trials: Sequence[Trial]) -> None:
    """The samples of all rounds are pooled."""
    print(f"{name}: {DISTURBANCES[name].__doc__}")
    phases: dict[str, list[Sample]] = defaultdict(list)
    figures: dict[tuple[str, str], list[float]] = defaultdict(list)
    for trial in trials:
        for phase, samples in trial.samples.items():
            phases[phase] += samples
        for label, (value, unit) in trial.figures.items():
            figures[label, unit].append(value)
    for phase, samples in phases.items():
        edits, pods = zip(*samples, strict=True)
        print(
            f"{'  a new pod ' + phase:<44}median {statistics.median(pods):.2f} s, "
            f"p99 {percentile(pods, 0.99):.2f} s, max {max(pods):.2f} s ({len(pods)} samples; "
            f"the edit alone: p99 {percentile(edits, 0.99):.2f} s)"
        )
    for (label, unit), values in figures.items():
        summary(f"  {label} ", values, unit)
    processes = dict.fromkeys(process for trial in trials for process in trial.peak_bytes)
    peaks = {each: max(trial.peak_bytes[each] for trial in trials) // MIB for each in processes}
    print("  peak MiB:", ", ".join(f"{process} {peak}" for process, peak in peaks.items()))
    for failure in (each for trial in trials for each in trial.failures):
        print(f"  FAILED: {failure}")


def seconds_to_pick() -> float:
    """PickN 100 of 1,000, spread by a label that is unique to each cluster."""
    clusters = [ClusterInfo(f"m-{i}", labels={"host": str(i)}) for i in range(1000)]
    spec = {"placementType": "PickN", "numberOfClusters": 100}
    policy = msgspec.convert(
        spec | {"topologySpreadConstraints": [{"topologyKey": "host"}]}, Policy
    )
    began = time.process_time()
    assert len(schedule(policy, clusters, {}).picked) == 100
    return time.process_time() - began


async def others_amid_overload(plan: Plan) -> None:
    if unknown := set(plan.only) - {*DISTURBANCES, PLANNER_ONLY}:
        choices = ", ".join([*DISTURBANCES, PLANNER_ONLY])
        raise SystemExit(f"there is no disturbance {unknown.pop()}; choose from {choices}")
    results = await alternating(plan, {n: partial(run, each) for n, each in DISTURBANCES.items()})
    for name, trials in results.items():
        report(name, trials)
    if PLANNER_ONLY in plan.only or not plan.only:
        print(f"{PLANNER_ONLY}: {seconds_to_pick.__doc__}")
        summary("  CPU of the planner alone", [seconds_to_pick() for _ in range(plan.rounds)])
    if any(trial.failures for trials in results.values() for trial in trials):
        raise SystemExit("some trials failed")
