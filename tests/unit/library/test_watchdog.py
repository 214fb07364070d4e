"""I14: the watchdog tells a blocking reconcile from a busy event loop, and from too little CPU."""

import subprocess
import sys

from kubebus.telemetry.watchdog import Diagnosis, Sample
from kubebus_schemas.core.objects import Key
from kubebus_schemas.kinds import Pod

BLOCKED = "the reconcile of Pod team/a has blocked the event loop for"


class Process:
    def __init__(self):
        self.sample = Sample(0, 0, 0, 0, 0, (Pod.api, Key("team", "a")), "app.py:7")
        self.diagnosis = Diagnosis("service", self.sample)

    def runs(self, samples, *, seconds=0.5, cpu=0.0, runnable=0.0, turns=0, tasks=0):
        for _ in range(samples):
            was = self.sample
            self.sample = was._replace(
                at=was.at + seconds,
                cpu_seconds=was.cpu_seconds + cpu,
                runnable_seconds=was.runnable_seconds + runnable,
                turns=was.turns + turns,
                task=was.task + tasks,
            )
            self.diagnosis.add(self.sample)
        return self.diagnosis.overload


def test_a_blocking_reconcile_is_logged_once_while_it_blocks(caplog):
    process = Process()
    assert process.runs(1) == ""
    assert process.runs(9) == f"{BLOCKED} 5 s"
    assert caplog.text.count("Pod team/a is blocking the event loop at app.py:7") == 1
    assert process.runs(1, turns=1) == ""


def test_a_call_that_keeps_the_gil_is_found_in_one_late_sample():
    assert Process().runs(1, seconds=6.5, cpu=6.5, turns=1) == f"{BLOCKED} 6 s"


def test_a_busy_event_loop_blames_no_object():
    assert Process().runs(40, cpu=0.5, tasks=1) == Process().runs(40, cpu=0.5, turns=1) == ""


def test_starvation_is_blamed_on_the_cpu_and_not_on_the_object_that_was_running(caplog):
    process = Process()
    for _ in range(6):
        process.runs(9, cpu=0.05, runnable=0.45)
        overload = process.runs(1, cpu=0.05, runnable=0.45, turns=1)
    assert overload.startswith("the process waited for a CPU for 90% of the last 10 s")
    assert len(caplog.records) == 1
    assert process.runs(20, turns=1) == ""


def test_a_pause_counts_as_starvation():
    assert "waited for a CPU for 95%" in Process().runs(1, seconds=10)


SAMPLING_AMID_GARBAGE = """
import asyncio, gc, threading
from kubebus.telemetry.watchdog import _Sampler

async def main():
    sampler = _Sampler()
    for allocations in range(1, 30):  # one of them starts a collection at the worst moment
        gc.collect(0)
        cycle = [threading.local()]
        cycle.append(cycle)
        del cycle
        gc.set_threshold(allocations)
        sampler.take()
        gc.set_threshold(700)
        assert gc.isenabled()

asyncio.run(main())
"""


def test_a_sample_that_starts_a_garbage_collection_does_not_deadlock_the_interpreter():
    subprocess.run([sys.executable, "-c", SAMPLING_AMID_GARBAGE], check=True, timeout=30)
