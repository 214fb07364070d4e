"""Names the namespaces whose work hangs and the objects that keep restarting, in logs and metrics.

Each is logged once when it starts and once when it ends.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterator

from kubebus.telemetry import metrics
from kubebus_schemas.core.objects import Api, Key

log = logging.getLogger(__name__)

_SLOW_SECONDS = 5.0
_RECOVERY_SECONDS = 60.0
"""Longer than the longest backoff, so a namespace does not recover between two retries."""
_MOST_LOOPS_LOGGED = 20


class OverloadMonitor:
    """Watches the work queue of one resource."""

    def __init__(self, api: Api, activity: str) -> None:
        """`activity` is what the log calls one piece of work, such as "reconcile"."""
        self._api = api
        self._activity = activity
        self._slow: dict[str, dict[Key, float]] = {}
        """For each slow namespace, when each piece of slow work that is still running began."""
        self._last_seconds: dict[str, float] = {}
        self._recoveries: dict[str, asyncio.TimerHandle] = {}
        self._loops: dict[Key, bool] = {}
        """The objects in a restart loop, and whether each was logged."""

    def exporting(self) -> contextlib.AbstractContextManager[None]:
        return metrics.observe_overload(self._api.resource, self.state)

    def state(self) -> metrics.Overload:
        moment = time.monotonic()
        seconds = {"": 0.0} | self._last_seconds  # so that the metric exists while all is well
        for namespace, running in self._slow.items():
            if running:
                seconds[namespace] = moment - min(running.values(), default=moment)
        return metrics.Overload(len(self._loops), seconds)

    @contextlib.contextmanager
    def timing(self, key: Key) -> Iterator[None]:
        began, loop, namespace = time.monotonic(), asyncio.get_running_loop(), key.namespace
        timer = loop.call_later(_SLOW_SECONDS, self._became_slow, key, began)
        try:
            yield
        finally:
            timer.cancel()
            if self._slow.get(namespace, {}).pop(key, None) is not None:
                self._last_seconds[namespace] = time.monotonic() - began
                if not self._slow[namespace]:
                    recovery = loop.call_later(_RECOVERY_SECONDS, self._recovered, namespace)
                    self._recoveries[namespace] = recovery

    def _became_slow(self, key: Key, began: float) -> None:
        if recovery := self._recoveries.pop(key.namespace, None):
            recovery.cancel()
        if key.namespace not in self._slow:
            log.warning(
                "%s %s: its %s has run for over %g s, and may delay others in %s; "
                "check for a slow admission webhook or API server",
                self._api.kind,
                key,
                self._activity,
                _SLOW_SECONDS,
                _scope(key.namespace),
            )
        self._slow.setdefault(key.namespace, {})[key] = began

    def _recovered(self, namespace: str) -> None:
        del self._slow[namespace], self._last_seconds[namespace], self._recoveries[namespace]
        kind, scope = self._api.kind, _scope(namespace)
        log.info("recovered: no %s of a %s in %s is slow", self._activity, kind, scope)

    def loop_began(self, key: Key, restarts: int, cause: str) -> None:
        if key in self._loops:
            return
        # One cause, such as a lease that keeps expiring, can put every object into a loop.
        self._loops[key] = len(self._loops) < _MOST_LOOPS_LOGGED
        if self._loops[key]:
            message = "%s %s: its %s has started over %d times in a row, last because %s"
            log.warning(message, self._api.kind, key, self._activity, restarts, cause)

    def loop_ended(self, key: Key) -> None:
        if self._loops.pop(key, False):
            log.info("recovered: %s %s is out of its restart loop", self._api.kind, key)


def _scope(namespace: str) -> str:
    return f"namespace {namespace}" if namespace else "the cluster scope"
