"""Gathers the objects that failed, drifted or differ on one cluster from its Works. No I/O."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from kubebus_schemas.apis.fleet.differences import without_values
from kubebus_schemas.apis.fleet.placement_status import (
    MAX_LISTED,
    DiffedPlacement,
    DriftedPlacement,
    FailedPlacement,
)
from kubebus_schemas.apis.fleet.work import ManifestCondition, Work
from kubebus_services.placement.envelopes import envelope_of


class Findings(NamedTuple):
    failed: tuple[FailedPlacement, ...] = ()
    drifted: tuple[DriftedPlacement, ...] = ()
    diffed: tuple[DiffedPlacement, ...] = ()

    def without_values(self, paths: int | None = None) -> "Findings":
        """`paths` limits how many each object keeps."""
        return Findings(
            self.failed,
            tuple(
                replace(d, observed_drifts=without_values(d.observed_drifts[:paths]))
                for d in self.drifted
            ),
            tuple(
                replace(d, observed_diffs=without_values(d.observed_diffs[:paths]))
                for d in self.diffed
            ),
        )

    def fitted(self, objects: int, room: int) -> "Findings":
        """At most that many objects in each list, with their differences if they fit in `room`."""
        kept = Findings(self.failed[:objects], self.drifted[:objects], self.diffed[:objects])
        fits = len(msgspec.json.encode((kept.drifted, kept.diffed))) <= room
        return kept if fits else kept.without_values(paths=1)


def findings_of(parts: Sequence[Work]) -> Findings:
    """The failures list the objects that are not applied, and then those that are not available."""
    manifests = [
        (_identity(work, manifest), manifest)
        for work in parts
        if work.current("Applied") or work.current("DiffReported")
        for manifest in work.status.manifest_conditions
        if manifest.has_details or any(each.status == "False" for each in manifest.conditions)
    ]
    failed = (
        FailedPlacement(**identity, condition=condition)
        for type in ("Applied", "DiffReported", "Available")
        for identity, manifest in manifests
        for condition in manifest.conditions
        if (condition.type, condition.status) == (type, "False")
    )
    return Findings(
        tuple(islice(failed, MAX_LISTED)),
        tuple(islice(_drifted(manifests), MAX_LISTED)),
        tuple(islice(_diffed(manifests), MAX_LISTED)),
    )


_Manifests = Sequence[tuple[dict[str, Any], ManifestCondition]]


def _identity(work: Work, manifest: ManifestCondition) -> dict[str, Any]:
    named = {
        k: v for k, v in asdict(manifest.identifier).items() if k not in ("ordinal", "resource")
    }
    return named | {"envelope": envelope_of(work)}


def _drifted(manifests: _Manifests) -> Iterator[DriftedPlacement]:
    for identity, manifest in manifests:
        if details := manifest.drift_details:
            yield DriftedPlacement(
                **identity,
                observation_time=details.observation_time,
                first_drifted_observed_time=details.first_drifted_observed_time,
                target_cluster_observed_generation=details.observed_in_member_cluster_generation,
                observed_drifts=details.observed_drifts,
            )


def _diffed(manifests: _Manifests) -> Iterator[DiffedPlacement]:
    for identity, manifest in manifests:
        if details := manifest.diff_details:
            yield DiffedPlacement(
                **identity,
                observation_time=details.observation_time,
                first_diffed_observed_time=details.first_diffed_observed_time,
                target_cluster_observed_generation=details.observed_in_member_cluster_generation,
                observed_diffs=details.observed_diffs,
            )
