"""Turns either kind of Work into a request for its member. No I/O."""

from kubebus_schemas.apis.fleet import work as fleet_work
from kubebus_schemas.apis.fleet.work import ApplyStrategy
from kubebus_schemas.apis.karmada import work as karmada_work
from kubebus_schemas.apis.retention import DELETE_CLAIMS_ANNOTATION
from kubebus_services.membership.hub.kinds import Work, kinds_of
from kubebus_services.membership.protocol import Intent, WorkReference, WorkRequest, WorkVersion

# Karmada overwrites an object that it finds, whoever owns it.
_KARMADA_STRATEGY = ApplyStrategy(allow_co_ownership=True)


def is_suspended(work: Work) -> bool:
    return isinstance(work, karmada_work.Work) and work.spec.suspend_dispatching


def unsupported_settings(work: Work) -> list[str]:
    if isinstance(work, karmada_work.Work):
        return []
    settings = [f"spec.applyStrategy.{each}" for each in work.spec.apply_strategy.unsupported]
    if (back := work.spec.report_back_strategy) and back.type == "Mirror":
        settings.append("spec.reportBackStrategy.type: Mirror")
    return settings


def apply_request(work: Work) -> WorkRequest:
    """It lacks the manifests, as the cached Work does."""
    intent: Intent = "hold" if is_suspended(work) or unsupported_settings(work) else "apply"
    index, parts, placement, strategy = 0, 1, _placement(work), _KARMADA_STRATEGY
    if isinstance(work, fleet_work.Work):
        index = _parse_int(work.labels.get(fleet_work.INDEX_LABEL, ""), 0)
        strategy = work.spec.apply_strategy
    if placement:
        parts = _parse_int(work.metadata.annotations.get(fleet_work.PARTS_ANNOTATION, ""), 1)
    version = WorkVersion(work.metadata.generation, intent, index, parts, _deletes_claims(work))
    return WorkRequest(_reference(work), version, placement, strategy=strategy)


def removal_request(work: Work, intent: Intent) -> WorkRequest:
    version = WorkVersion(work.metadata.generation, intent, delete_claims=_deletes_claims(work))
    return WorkRequest(_reference(work), version, _placement(work))


def preserves_objects(work: Work) -> bool:
    """Whether the objects outlive the Work. A placement's do, unless the placement deleted it."""
    if isinstance(work, karmada_work.Work):
        return work.spec.preserve_resources_on_deletion
    asked = work.metadata.annotations.get(fleet_work.DELETE_OBJECTS_ANNOTATION) == "true"
    return fleet_work.BINDING_LABEL in work.labels and not asked


def _deletes_claims(work: Work) -> bool:
    return work.metadata.annotations.get(DELETE_CLAIMS_ANNOTATION) == "true"


def _reference(work: Work) -> WorkReference:
    return WorkReference(kinds_of(work).family, *work.key, work.metadata.uid)


def _placement(work: Work) -> str:
    is_fleets = isinstance(work, fleet_work.Work)
    return work.labels.get(fleet_work.PLACEMENT_LABEL, "") if is_fleets else ""


def _parse_int(text: str, default: int) -> int:
    return int(text) if text.isdecimal() and len(text) < 10 else default
