"""Turns a member's result into a Work's status. No I/O."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import asdict, replace

from kubebus_schemas.apis.fleet import work as fleet_work
from kubebus_schemas.apis.karmada import work as karmada_work
from kubebus_schemas.apis.work import Identifier, WorkConditions
from kubebus_schemas.core.objects import StandardCondition
from kubebus_services.membership.hub.kinds import Work
from kubebus_services.membership.hub.work_requests import unsupported_settings
from kubebus_services.membership.protocol import ConditionResult, ManifestResult, WorkResult

# A Work's spec may take most of etcd's size limit, so its status has to stay small.
_MAX_LISTED_MANIFESTS = 250
_MAX_MESSAGE_LENGTH = 600
_MAX_NAME_LENGTH = 253


def status_of(work: Work, result: WorkResult | None, now: datetime) -> WorkConditions:
    """Keeps the stored status until there is a result for the Work's current generation."""
    generation, now = work.metadata.generation, now.replace(microsecond=0)

    def conditions(
        old: WorkConditions, **states: ConditionResult | None
    ) -> tuple[StandardCondition, ...]:
        given = ((type, state) for type, state in states.items() if state)
        return tuple(_condition(type, state, generation, old, now) for type, state in given)

    if settings := unsupported_settings(work):
        message = f"{settings[0]} is not supported; remove it"
        refusal = ConditionResult(False, "UnsupportedFeature", message)
        return fleet_work.WorkStatus(conditions(work.status, Applied=refusal))
    if not (result and result.version and result.version.generation == generation):
        return work.status
    if result.manifests is None and not result.problem:
        return work.status
    manifests = result.manifests or ()
    applied = _applied(manifests, result.problem)
    if isinstance(work, karmada_work.Work):
        reason = "AppliedSuccessful" if applied.holds else "AppliedFailed"
        for specific in (karmada_work.MISSING_PORT_REASON, karmada_work.CONFLICT_REASON):
            if any(each.applied.reason == specific for each in manifests):
                reason = specific
        applied = replace(applied, reason=reason)
        return karmada_work.WorkStatus(conditions(work.status, Applied=applied))
    stored = {each.identifier: each for each in work.status.manifest_conditions}
    listed = (
        fleet_work.ManifestCondition(
            identifier=(identifier := _shortened(each.identifier)),
            conditions=conditions(
                stored.get(identifier, WorkConditions()),
                Applied=each.applied,
                Available=each.available,
            ),
        )
        for each in _listed(manifests)
    )
    available = _available(manifests) if applied.holds else None
    summary = conditions(work.status, Applied=applied, Available=available)
    return fleet_work.WorkStatus(summary, tuple(listed))


def _applied(manifests: Sequence[ManifestResult], problem: str) -> ConditionResult:
    failed = [(each, each.applied) for each in manifests if not each.applied.holds]
    if failed or problem:
        message = _summary(failed, "applied") if failed else problem
        return ConditionResult(False, "SomeManifestsAreNotApplied", message)
    return ConditionResult(True, "AllManifestsApplied", "every manifest is applied")


def _available(manifests: Sequence[ManifestResult]) -> ConditionResult:
    states = [(each, each.available) for each in manifests if each.available]
    if waiting := [(each, state) for each, state in states if not state.holds]:
        message = _summary(waiting, "available")
        return ConditionResult(False, "SomeManifestsAreNotAvailable", message)
    if any(state.reason == "NotTrackable" for _, state in states):
        message = "some objects cannot show that they work"
        return ConditionResult(True, fleet_work.NOT_TRACKABLE, message)
    return ConditionResult(True, "AllManifestsAvailable", "every object is available")


def _summary(failing: Sequence[tuple[ManifestResult, ConditionResult]], adjective: str) -> str:
    manifest, state = failing[0]
    first = manifest.identifier
    name = "/".join(filter(None, (first.namespace, first.name)))
    label = f"{first.kind} {name}" if name else f"manifest {first.ordinal}"
    others = f" (nor are {len(failing) - 1} more)" if len(failing) > 1 else ""
    return f"{label} is not {adjective}{others}: {state.message}"


def _listed(manifests: Sequence[ManifestResult]) -> Sequence[ManifestResult]:
    if len(manifests) <= _MAX_LISTED_MANIFESTS:
        return manifests
    failing = [each for each in manifests if not (each.available and each.available.holds)]
    return failing[:_MAX_LISTED_MANIFESTS]


def _shortened(identifier: Identifier) -> Identifier:
    """A placement's status repeats what a member reports, and must have room for the others."""
    texts = {k: v[:_MAX_NAME_LENGTH] for k, v in asdict(identifier).items() if isinstance(v, str)}
    return replace(identifier, **texts)


def _condition(
    type: str, state: ConditionResult, generation: int, stored: WorkConditions, now: datetime
) -> StandardCondition:
    old = stored.condition(type, generation)
    since = old.last_transition_time if old and old.status == str(state.holds) else now
    reason, message = state.reason[:_MAX_NAME_LENGTH], state.message[:_MAX_MESSAGE_LENGTH]
    return StandardCondition(
        type, "True" if state.holds else "False", reason, message, since, generation
    )
