"""Puts what a member quotes of an object into the Work's status. No I/O.

A time changes only with the values that it dates, so that a Work at rest is not written.
"""

from datetime import datetime
from typing import TypeVar

from msgspec.structs import replace

from kubebus_schemas.apis.fleet.differences import MAX_DIFFERENCES, DiffDetails, DriftDetails
from kubebus_schemas.apis.fleet.work import BackReportedStatus, ManifestCondition
from kubebus_services.membership.protocol import ManifestDetails

T = TypeVar("T", DriftDetails, DiffDetails, BackReportedStatus)


def with_details(
    stored: ManifestCondition, details: ManifestDetails | None, now: datetime
) -> ManifestCondition:
    details, now = details or ManifestDetails(), now.replace(microsecond=0)
    drift, diff, status = None, None, None
    if details.drifts:
        since = stored.drift_details.first_drifted_observed_time if stored.drift_details else now
        drift = DriftDetails(now, since, details.generation, details.drifts[:MAX_DIFFERENCES])
    if details.diffs:
        since = stored.diff_details.first_diffed_observed_time if stored.diff_details else now
        diff = DiffDetails(now, since, details.generation, details.diffs[:MAX_DIFFERENCES])
    if details.status:
        status = BackReportedStatus(now, details.status)
    return replace(
        stored,
        drift_details=_unless_unchanged(drift, stored.drift_details),
        diff_details=_unless_unchanged(diff, stored.diff_details),
        back_reported_status=_unless_unchanged(status, stored.back_reported_status),
    )


def _unless_unchanged(new: T | None, old: T | None) -> T | None:
    if new and old and replace(new, observation_time=old.observation_time) == old:
        return old
    return new
