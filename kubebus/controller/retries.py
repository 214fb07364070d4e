"""Counts one object's failures and restarts, and decides when it is tried again."""

import time
from dataclasses import dataclass

from kubebus.runtime.clock import CLOCK_STEP_SECONDS
from kubebus.runtime.retry import retry_delay

_FIRST_RETRY_SECONDS = 0.1
_LONGEST_RETRY_SECONDS = 30.0
_FIRST_RESTART_SECONDS = 0.002
_LONGEST_RESTART_SECONDS = 10.0
_LOOP_RESTARTS = 10
"""This many restarts in a row are a restart loop."""


@dataclass(slots=True)
class Retries:
    """It outlasts a resync of the cache, so a loop that causes resyncs still backs off."""

    last_error: str = ""
    failures: int = 0
    """The failures that have lengthened the backoff: the first, and those of retries."""
    restarts: int = 0
    """The reconciles in a row that ended with no outcome."""
    restart_cause: str = ""
    _retry_at: float = 0.0
    _restart_at: float = 0.0

    @property
    def looping(self) -> bool:
        return self.restarts >= _LOOP_RESTARTS

    @property
    def restart_delay(self) -> float:
        return max(0.0, self._restart_at - time.monotonic())

    def failed(self, began: float, retry_after: float | None = None) -> float:
        """Returns the seconds until the retry, which are `retry_after` if the failure named that.

        A reconcile that an event started early leaves the retry where it was. Otherwise a burst of
        events would reach the longest backoff within a second.
        """
        moment = time.monotonic()
        if retry_after is not None:
            self.failures += 1
            self._retry_at = moment + retry_after
        elif self.failures and began < self._retry_at - CLOCK_STEP_SECONDS:
            self._retry_at = max(self._retry_at, moment + _FIRST_RETRY_SECONDS)
        else:
            self.failures += 1
            delay = retry_delay(self.failures, _FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS)
            self._retry_at = moment + delay
        return self._retry_at - moment

    def restarted(self, cause: str) -> None:
        self.restarts, self.restart_cause = self.restarts + 1, cause
        delay = retry_delay(self.restarts, _FIRST_RESTART_SECONDS, _LONGEST_RESTART_SECONDS)
        self._restart_at = time.monotonic() + delay

    def finished(self, error: str) -> None:
        """The reconcile ran to its end, so any restart loop is over."""
        self.last_error = error
        self.restarts, self.restart_cause, self._restart_at = 0, "", 0.0
