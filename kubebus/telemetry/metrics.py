"""Defines every metric. They cost almost nothing until `exporting` installs an exporter."""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from opentelemetry import metrics
from opentelemetry.metrics import CallbackOptions, Observation

from kubebus_schemas.wire.presence import Activity

ReplicaState: TypeAlias = tuple[int, Activity]
"""The number of shards that a replica holds, and its activity."""

_meter = metrics.get_meter("kubebus")
_states: dict[Callable[[], ReplicaState], str] = {}

reconcile_seconds = _meter.create_histogram(
    "kubebus.reconcile.duration",
    "s",
    "How long reconciles take, by outcome.",
    explicit_bucket_boundaries_advisory=[0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 60],
)
api_requests = _meter.create_counter(
    "kubebus.api.requests", "{request}", "Requests to the API server, by response code."
)
lease_expirations = _meter.create_counter(
    "kubebus.lease.expirations", "{expiration}", "Times that a replica's lease was not renewed."
)
loop_blocked_seconds = _meter.create_counter(
    "kubebus.event_loop.blocked", "s", "Time for which one task blocked the event loop."
)
cpu_starved_seconds = _meter.create_counter(
    "kubebus.cpu.starved", "s", "Time for which the process had work but no CPU."
)
lists = _meter.create_counter("kubebus.lists", "{list}", "Lists by the bridge, including relists.")
invalid_messages = _meter.create_counter(
    "kubebus.invalid.messages", "{message}", "Messages from NATS that were invalid, by stream."
)


@contextlib.contextmanager
def observe_replica(service: str, state: Callable[[], ReplicaState]) -> Iterator[None]:
    """Makes the gauges report a replica's state. `state` may be called from another thread."""
    _states[state] = service
    try:
        yield
    finally:
        del _states[state]


def _gauge(name: str, unit: str, description: str, read: Callable[[int, Activity], float]) -> None:
    def observe(options: CallbackOptions) -> Iterator[Observation]:
        for state, service in list(_states.items()):
            with contextlib.suppress(RuntimeError):  # the event loop changed what was being read
                yield Observation(read(*state()), {"service": service})

    _meter.create_observable_gauge(f"kubebus.{name}", [observe], unit, description)


_gauge("shards", "{shard}", "Shards that the replica holds.", lambda shards, _: shards)
_gauge("queue.depth", "{object}", "Objects in the work queue.", lambda _, now: now.queued)
_gauge("queue.lag", "s", "Age of the oldest queued object.", lambda _, now: now.lag_seconds)
_gauge("unread", "{message}", "Mirror messages yet to be received.", lambda _, now: now.unread)
_gauge("cached", "{object}", "Objects in the replica's caches.", lambda _, now: now.cached)
_gauge("problems", "{problem}", "Reasons why /readyz fails.", lambda _, now: len(now.problems))


class Overload(NamedTuple):
    """The state of one resource's work queue."""

    restart_loops: int
    slow_seconds: dict[str, float]
    """For each slow namespace, how long its work has run, or else how long it last took."""


_overloads: dict[Callable[[], Overload], str] = {}


@contextlib.contextmanager
def observe_overload(resource: str, state: Callable[[], Overload]) -> Iterator[None]:
    """As `observe_replica`, for the gauges of a work queue."""
    _overloads[state] = resource
    try:
        yield
    finally:
        del _overloads[state]


def _restart_loops(options: CallbackOptions) -> Iterator[Observation]:
    for state, resource in list(_overloads.items()):
        with contextlib.suppress(RuntimeError):
            yield Observation(state().restart_loops, {"resource": resource})


def _slow_namespaces(options: CallbackOptions) -> Iterator[Observation]:
    for state, resource in list(_overloads.items()):
        with contextlib.suppress(RuntimeError):
            for namespace, seconds in state().slow_seconds.items():
                # Prometheus gives the label `namespace` to the pod that it scraped.
                yield Observation(seconds, {"resource": resource, "object_namespace": namespace})


_meter.create_observable_gauge(
    "kubebus.restart_loops", [_restart_loops], "{object}", "Objects that keep starting over."
)
_meter.create_observable_gauge(
    "kubebus.slow_reconcile", [_slow_namespaces], "s", "How long a slow namespace's work takes."
)
