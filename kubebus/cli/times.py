"""Reads the durations and the times that flags take."""

import contextlib
from datetime import UTC, datetime, timedelta

from kubebus.runtime.clock import now
from kubebus.runtime.errors import KubebusError
from kubebus_schemas.core.durations import seconds_in

_EPOCH = datetime(1970, 1, 2, tzinfo=UTC)


def parse_timeout(text: str) -> float:
    try:
        return seconds_in(text)
    except ValueError as error:
        raise KubebusError(f"--timeout {error}") from None


def parse_since(text: str) -> datetime:
    """Reads a duration before now, or a time. One without a zone is local."""
    moment = now()
    with contextlib.suppress(ValueError):
        return moment - timedelta(seconds=min(seconds_in(text), (moment - _EPOCH).total_seconds()))
    try:
        given = datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise KubebusError(
            f"--since cannot be {text!r}; write it like 90m, 1h or 2026-01-31T22:00:00Z"
        ) from None
    if given > moment:
        raise KubebusError(f"--since is in the future; it is now {moment:%Y-%m-%dT%H:%M:%SZ}")
    return max(given, _EPOCH)
