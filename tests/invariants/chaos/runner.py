"""Runs one seed: edits under faults, a wait for convergence, and a check of the history."""

import asyncio
import json
import random
import time
from collections import Counter

from kubebus.runtime.tasks import alongside, together
from kubebus.testing import eventually
from tests.invariants.chaos.faults import Batch, Faults
from tests.invariants.chaos.schedule import batches, schedule
from tests.support.limits import MIB, peak_bytes
from tests.support.world import BRIDGE, NODE

CONVERGE_SECONDS = 180
QUIET_SECONDS = 6
MEMORY_LIMIT = 512 * MIB


async def run_seed(
    testbed, workload_type, seed, fault_count, log=print, *, faults_type=Faults, only=(), at_once=1
):
    """Returns a `CheckResult`. A failure to converge or to stop writing is a violation too."""
    workload = workload_type(testbed, seed, random.Random(f"edits {seed}"))
    injector = Injector(faults_type(testbed, workload, random.Random(f"faults {seed}")), log)
    problems, began, evictions = [], time.monotonic(), _evictions(testbed)
    async with workload.observed(), alongside(_limit_memory(testbed, problems)):
        await workload.start()
        await eventually(workload.check_converged, CONVERGE_SECONDS)
        try:
            async with alongside(workload.keep_editing()):
                await injector.run(fault_count, only, at_once)
            await workload.undo_blocking_edits()
            await _converge_and_stop_writing(testbed, workload)
        except AssertionError as error:
            problems += [str(error)[:2000], *_deaths(testbed)]
    result = workload.check_history()
    result.violations += problems
    result.faults = injector.injected
    result.counts.update(injector.counts, evictions=_evictions(testbed) - evictions)
    result.counts.update(faults=result.faults.total(), seconds=round(time.monotonic() - began))
    if result.violations:
        (testbed.world.path / f"history-{seed}.json").write_text(json.dumps(workload.history()))
    else:
        await workload.clear()
    return result


class Injector:
    """Injects one seed's faults in batches, with a calm after each batch."""

    def __init__(self, faults, log):
        self.injected, self.counts = Counter(), Counter()
        self._faults, self._log = faults, log
        self._testbed, self._world = faults.testbed, faults.world

    async def run(self, count, only, at_once):
        faults = self._faults
        names = [each.__name__ for each in faults.kinds() if not only or each.__name__ in only]
        for names_at_once in batches(schedule(names, count, faults.random), at_once):
            faults.batch, mark = Batch(), self._world.audit_mark()
            began = time.monotonic()
            if len(names_at_once) == 1:
                await self._inject(faults, *names_at_once)
            else:
                await together(*(self._overlap(faults.fork(), name) for name in names_at_once))
            self.counts["writes during faults"] += self._writes(mark).total()
            self.counts["seconds of faults"] += round(time.monotonic() - began)
            await self._calm(overlapping=at_once > 1)
            self.counts["batches"] += 1
            assert not _deaths(self._testbed), f"a process died after {', '.join(names_at_once)}"

    async def _overlap(self, faults, name):
        await asyncio.sleep(faults.random.uniform(0.0, 1.5))
        await self._inject(faults, name)

    async def _inject(self, faults, name):
        started, began = time.strftime("%H:%M:%S", time.gmtime()), time.monotonic()
        fault = next(each for each in faults.kinds() if each.__name__ == name)
        try:
            detail = await fault()
        except AssertionError as error:
            raise AssertionError(f"{name}, from {started}, did not finish: {error}") from error
        self.injected[name] += 1
        where = f"seed {faults.workload.seed} batch {self.counts['batches'] + 1}"
        took = f"({time.monotonic() - began:.0f} s)"
        self._log(f"{started} {where} fault {self.injected.total()}: {name} {detail or ''} {took}")

    async def _calm(self, overlapping):
        """After faults that overlap, it lasts until the services and the bridge have written."""
        mark, began = self._world.audit_mark(), time.monotonic()

        def work_goes_on():
            writes = self._writes(mark)
            assert 0 < writes[BRIDGE] < writes.total(), f"the work did not go on: {writes}"

        await asyncio.sleep(self._faults.random.uniform(0.0, 3.0))
        if self._faults.batch.must_heal:  # before a later fault heals it by accident
            await self._world.ready(*self._testbed.replicated)
        if overlapping:
            await eventually(work_goes_on, CONVERGE_SECONDS)
        self.counts["writes between faults"] += self._writes(mark).total()
        self.counts["seconds between faults"] += round(time.monotonic() - began)

    def _writes(self, mark):
        """Counts the writes that the API server has accepted from each replicated service."""
        services = (
            record["userAgent"].removeprefix("kubebus-")
            for record in self._world.requests(mark)
            if record["verb"] != "list"
            and record.get("responseStatus", {}).get("code") in (200, 201)
            and "dryRun" not in record["requestURI"]
            and record["objectRef"]["resource"] != "events"
        )
        return Counter(each for each in services if each in self._testbed.replicated)


def _evictions(testbed):
    """A replica that was starved asks for a longer lease, so a later freeze may evict nobody."""
    logs = testbed.world.cluster.directory.logs.glob("*.log")
    ours = (log for log in logs if log.name.startswith(testbed.replicated))
    return sum(log.read_bytes().count(b"evicted replica") for log in ours)


def _deaths(testbed):
    return [str(child.failure("died")) for child in testbed.processes() if not child.running]


async def _limit_memory(testbed, problems):
    """Kills a process that passes the limit, as a kubelet would."""
    while True:
        for child in testbed.processes():
            if (peak := peak_bytes(child)) > MEMORY_LIMIT:
                problems.append(f"{child.name} used {peak // MIB} MiB")
                child.process.kill()
        await asyncio.sleep(0.5)


async def _converge_and_stop_writing(testbed, workload):
    async def writes_nothing():
        await workload.check_converged()
        mark = testbed.world.audit_mark()
        await asyncio.sleep(QUIET_SECONDS)
        writes = workload.writes_since(mark)
        assert not writes, f"still writing: {writes[:5]}"

    try:
        await eventually(workload.check_converged, CONVERGE_SECONDS)
        await testbed.world.ready(NODE, *testbed.replicated)
        await eventually(writes_nothing, 3 * QUIET_SECONDS)
        await workload.check_converged()
    except AssertionError as error:
        raise AssertionError(f"did not come to rest: {error}") from error
