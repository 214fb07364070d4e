"""Finds out why a process is slow: a blocked event loop, or too little CPU.

It runs on a thread of its own, so it can log the cause while the event loop is still blocked.
"""

import asyncio
import contextlib
import gc
import logging
import sys
import sysconfig
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from traceback import walk_stack
from types import FrameType
from typing import NamedTuple

from kubebus.runtime.clock import until_tick
from kubebus.runtime.threads import call_from_thread
from kubebus.telemetry import metrics
from kubebus.telemetry.health import Health
from kubebus.telemetry.logs import object_of, track_objects_of_tasks
from kubebus_schemas.core.objects import Api, Key

log = logging.getLogger(__name__)

_SAMPLE_SECONDS = 0.5
_BLOCKED_SECONDS = 1.0
_STARVATION_WINDOW_SECONDS = 10.0
_STARVED_FRACTION = 0.75
# Each object is a time series, so only this many are named in the metric.
_MOST_NAMED_OBJECTS = 100
_LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<frozen")


class Sample(NamedTuple):
    """The state of the event loop's thread at one moment. Its counters only grow."""

    at: float
    cpu_seconds: float
    runnable_seconds: float
    """The time for which it has waited for a CPU, a cgroup's throttling included."""
    turns: int
    """How many of the watchdog's callbacks the event loop has run."""
    task: int
    """The identity of the running task."""
    reconciling: tuple[Api, Key] | None
    location: str


class Diagnosis:
    """Turns samples into log lines and metrics. It reads no clock."""

    def __init__(self, service: str, first: Sample) -> None:
        self._service = service
        self._last = self._window_start = first
        self._starved_in_window = 0.0
        self._starvation = ""
        self._blocked_seconds = self._counted_seconds = 0.0
        self._blocker = ""
        self._named: set[str] = set()

    @property
    def overload(self) -> str:
        """What slows the process now, or "" if nothing does."""
        if self._blocker:
            return f"{self._blocker} has blocked the event loop for {self._blocked_seconds:.0f} s"
        return self._starvation

    def add(self, sample: Sample) -> None:
        last, self._last = self._last, sample
        elapsed, cpu = sample.at - last.at, sample.cpu_seconds - last.cpu_seconds
        # The watchdog itself is late if the process was paused, or a C function kept the GIL.
        late = elapsed - _SAMPLE_SECONDS if elapsed > _BLOCKED_SECONDS else 0.0
        starved = min(elapsed, max(sample.runnable_seconds - last.runnable_seconds, late - cpu))
        self._count_starvation(sample, starved)
        same_step = (sample.turns, sample.task) == (last.turns, last.task)
        if not same_step:
            self._end_block()
        if same_step or late:
            self._count_block(sample, (elapsed if same_step else late) - starved)

    def _count_starvation(self, sample: Sample, seconds: float) -> None:
        metrics.cpu_starved_seconds.add(seconds, {"service": self._service})
        self._starved_in_window += seconds
        window = sample.at - self._window_start.at
        if window < _STARVATION_WINDOW_SECONDS:
            return
        fraction, before = self._starved_in_window / window, self._starvation
        self._window_start, self._starved_in_window, self._starvation = sample, 0.0, ""
        if fraction >= _STARVED_FRACTION:
            self._starvation = (
                f"the process waited for a CPU for {fraction:.0%} of the last {window:.0f} s; "
                "raise its CPU limit or request, or add replicas"
            )
            if not before:
                log.warning("%s", self._starvation)
        elif before:
            log.info("recovered: CPU starvation")

    def _count_block(self, sample: Sample, seconds: float) -> None:
        self._blocked_seconds += seconds
        if self._blocked_seconds < _BLOCKED_SECONDS:
            return
        labels = {"service": self._service, "resource": "", "object": ""}
        blocker = "code outside a reconcile"
        if sample.reconciling:
            api, key = sample.reconciling
            blocker = f"the reconcile of {api.kind} {key}"
            if len(self._named) < _MOST_NAMED_OBJECTS:
                self._named.add(str(key))
            labels |= {"resource": api.resource, "object": str(key) * (str(key) in self._named)}
        metrics.loop_blocked_seconds.add(self._blocked_seconds - self._counted_seconds, labels)
        self._counted_seconds = self._blocked_seconds
        if not self._blocker:
            self._blocker = blocker
            log.warning(
                "%s is blocking the event loop at %s, so this replica's other work waits; "
                "move slow calls to asyncio.to_thread",
                blocker,
                sample.location,
            )

    def _end_block(self) -> None:
        if self._blocker:
            log.info("%s blocked the event loop for %.1f s", self._blocker, self._blocked_seconds)
        self._blocker, self._blocked_seconds, self._counted_seconds = "", 0.0, 0.0


class _Sampler:
    """Create it on the event loop's thread, and call `take` on another."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._schedstat = Path(f"/proc/self/task/{threading.get_native_id()}/schedstat")
        self._turns = self._pings = 0

    def take(self) -> Sample:
        # The task comes first, because reading a file lets the event loop's thread move on.
        turns, task = self._turns, asyncio.current_task(self._loop)
        with _no_garbage_collection():
            location = _location(sys._current_frames()[self._thread])
        runnable = 0.0
        with contextlib.suppress(OSError):  # only Linux has it
            runnable = int(self._schedstat.read_bytes().split()[1]) / 1e9
        if turns == self._pings:
            self._pings += 1
            call_from_thread(self._loop, self._turn)
        now, cpu = time.monotonic(), time.process_time()
        return Sample(now, cpu, runnable, turns, id(task), object_of(task), location)

    def _turn(self) -> None:
        self._turns += 1


@contextlib.contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """A collection within `sys._current_frames` can deadlock Python 3.11 (CPython's gh-106883)."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _location(innermost: FrameType) -> str:
    """Returns the innermost line of the program's own code, if the stack has one."""
    lines = [f"{frame.f_code.co_filename}:{line}" for frame, line in walk_stack(innermost)]
    return next((each for each in lines if not each.startswith(_LIBRARIES)), lines[0])


@contextlib.contextmanager
def watchdog(service: str, health: Health) -> Iterator[None]:
    """Watches the running event loop for the duration of the block, and sets `health.overload`."""
    track_objects_of_tasks(asyncio.get_running_loop())
    sampler, stop = _Sampler(), threading.Event()

    def watch() -> None:
        diagnosis = Diagnosis(service, sampler.take())
        while not stop.wait(until_tick(_SAMPLE_SECONDS)):
            diagnosis.add(sampler.take())
            health.overload = diagnosis.overload

    thread = threading.Thread(target=watch, name="kubebus-watchdog", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
