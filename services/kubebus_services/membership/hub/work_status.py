"""Turns a member's result into a Work's status. No I/O."""

from collections.abc import Container, Mapping, Sequence
from datetime import datetime

import msgspec
from msgspec.structs import asdict, replace

from kubebus_schemas.apis.fleet import work as fleet_work
from kubebus_schemas.apis.karmada import work as karmada_work
from kubebus_schemas.apis.work import Identifier, WorkConditions
from kubebus_schemas.core.objects import StandardCondition
from kubebus_services.membership.hub.kinds import Work
from kubebus_services.membership.hub.manifest_details import with_details
from kubebus_services.membership.protocol import (
    MAX_WORK_BYTES,
    ConditionResult,
    ManifestResult,
    WorkDetails,
    WorkRequest,
    WorkResult,
)

# A Work's spec may take most of etcd's size limit, so its status has to stay small.
_MAX_LISTED_MANIFESTS = 250
_MAX_MESSAGE_LENGTH = 600
_MAX_NAME_LENGTH = 253

_OUTDATED_AGENT = ConditionResult(
    False, "UnsupportedFeature", "the member's agent is too old for this Work; upgrade it"
)
_TRIMMED = ConditionResult(True, "Oversized", "values and statuses are left out, for their size")


def answers(result: WorkResult, request: WorkRequest) -> bool:
    """Whether the result is of the request's generation. Until one is, the stored status stays."""
    sent, version = request.version, result.version
    if not version or (version.generation, version.reply_key_id) != (
        sent.generation,
        sent.reply_key_id,
    ):
        return False
    return result.manifests is not None or bool(result.problem)


def outdated_agent_status(work: Work, now: datetime) -> WorkConditions:
    assert isinstance(work, fleet_work.Work)
    type = "DiffReported" if work.spec.apply_strategy.reports_diff else "Applied"
    return fleet_work.WorkStatus(_conditions(work, work.status, {type: _OUTDATED_AGENT}, now))


def status_of(
    work: Work, result: WorkResult, now: datetime, details: WorkDetails | None = None
) -> WorkConditions:
    """With `details`, the Work must be whole, as the API server has it."""
    manifests = result.manifests or ()
    if isinstance(work, karmada_work.Work):
        applied = _applied(manifests, result.problem)
        reason = "AppliedSuccessful" if applied.holds else "AppliedFailed"
        for specific in (karmada_work.MISSING_PORT_REASON, karmada_work.CONFLICT_REASON):
            if any(each.applied.reason == specific for each in manifests):
                reason = specific
        states = {"Applied": replace(applied, reason=reason)}
        return karmada_work.WorkStatus(_conditions(work, work.status, states, now))
    status = _fleet_status(work, result, details or WorkDetails(), now)
    if details and len(msgspec.json.encode(replace(work, status=status))) > MAX_WORK_BYTES:
        return _fleet_status(work, result, details.trimmed(), now)
    return status


def _fleet_status(
    work: fleet_work.Work, result: WorkResult, details: WorkDetails, now: datetime
) -> fleet_work.WorkStatus:
    manifests, reports_diff = result.manifests or (), work.spec.apply_strategy.reports_diff
    stored = {each.identifier: each for each in work.status.manifest_conditions}
    # An object's ordinal changes when another is added before it.
    moved = {replace(id, ordinal=0, resource=""): each for id, each in stored.items()}
    listed = []
    for each in _listed(manifests, details.by_ordinal):
        identifier = _shortened(each.identifier)
        old = stored.get(identifier) or moved.get(replace(identifier, ordinal=0, resource=""))
        old = old or fleet_work.ManifestCondition(identifier=identifier)
        states = {"DiffReported" if reports_diff else "Applied": each.applied}
        conditions = _conditions(work, old, states | {"Available": each.available}, now)
        entry = replace(old, identifier=identifier, conditions=conditions)
        listed.append(with_details(entry, details.by_ordinal.get(identifier.ordinal), now))
    summary: dict[str, ConditionResult | None]
    if reports_diff:
        summary = {"DiffReported": _diff_reported(manifests, result.problem)}
    else:
        applied = _applied(manifests, result.problem)
        summary = {
            "Applied": applied,
            "Available": _available(manifests) if applied.holds else None,
        }
    summary["StatusTrimmed"] = _TRIMMED if details.is_trimmed else None
    return fleet_work.WorkStatus(_conditions(work, work.status, summary, now), tuple(listed))


def _failures(manifests: Sequence[ManifestResult], verb: str) -> str:
    failed = [(each, each.applied) for each in manifests if not each.applied.holds]
    return _summary(failed, verb) if failed else ""


def _diff_reported(manifests: Sequence[ManifestResult], problem: str) -> ConditionResult:
    if message := _failures(manifests, "compared") or problem:
        return ConditionResult(False, "SomeManifestsHaveNotReportedDiff", message)
    return ConditionResult(True, "AllManifestsDiffReported", "every manifest has been compared")


def _applied(manifests: Sequence[ManifestResult], problem: str) -> ConditionResult:
    if message := _failures(manifests, "applied") or problem:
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


def _listed(
    manifests: Sequence[ManifestResult], detailed: Container[int]
) -> Sequence[ManifestResult]:
    if len(manifests) <= _MAX_LISTED_MANIFESTS:
        return manifests
    failing = [each for each in manifests if not each.succeeded]
    quoted = [m for m in manifests if m.succeeded and m.identifier.ordinal in detailed]
    return [*failing, *quoted][:_MAX_LISTED_MANIFESTS]


def _shortened(identifier: Identifier) -> Identifier:
    """A placement's status repeats what a member reports, and must have room for the others."""
    texts = {k: v[:_MAX_NAME_LENGTH] for k, v in asdict(identifier).items() if isinstance(v, str)}
    return replace(identifier, **texts)


def _conditions(
    work: Work, old: WorkConditions, states: Mapping[str, ConditionResult | None], now: datetime
) -> tuple[StandardCondition, ...]:
    generation, now = work.metadata.generation, now.replace(microsecond=0)
    given = ((type, state) for type, state in states.items() if state)
    return tuple(_condition(type, state, generation, old, now) for type, state in given)


def _condition(
    type: str, state: ConditionResult, generation: int, stored: WorkConditions, now: datetime
) -> StandardCondition:
    old = stored.condition(type, generation)
    since = old.last_transition_time if old and old.status == str(state.holds) else now
    reason, message = state.reason[:_MAX_NAME_LENGTH], state.message[:_MAX_MESSAGE_LENGTH]
    return StandardCondition(
        type, "True" if state.holds else "False", reason, message, since, generation
    )
