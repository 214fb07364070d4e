"""Turns either kind of Work into a request for its member. No I/O."""

from msgspec.structs import replace

from kubebus import Key
from kubebus_schemas.apis.fleet import work as fleet_work
from kubebus_schemas.apis.fleet.work import ApplyStrategy, parse_number
from kubebus_schemas.apis.karmada import work as karmada_work
from kubebus_schemas.apis.retention import DELETE_CLAIMS_ANNOTATION
from kubebus_schemas.core.documents import digest
from kubebus_services.membership.hub.kinds import Work, kinds_of
from kubebus_services.membership.protocol import (
    VERSION,
    ClusterInfo,
    Intent,
    WorkReference,
    WorkRequest,
    WorkVersion,
)

# Karmada overwrites an object that it finds, whoever owns it.
_KARMADA_STRATEGY = ApplyStrategy(allow_co_ownership=True)


def is_suspended(work: Work) -> bool:
    return isinstance(work, karmada_work.Work) and work.spec.suspend_dispatching


def may_have_details(work: Work) -> bool:
    """Whether the member's result may quote objects, and so needs a key."""
    return isinstance(work, fleet_work.Work) and (
        work.spec.apply_strategy.compares or work.spec.mirrors_status
    )


def is_too_new_for(work: Work, agent: ClusterInfo | None) -> bool:
    """An agent of an earlier release would overwrite an object that it is only to compare."""
    needs_more = may_have_details(work) or bool(placement_of(work).namespace)
    return needs_more and agent is not None and agent.protocol_version < VERSION


def apply_request(work: Work, reply_key: str = "", *, hold: bool = False) -> WorkRequest:
    """It lacks the manifests, as the cached Work does."""
    generation, placement = work.metadata.generation, placement_of(work)
    intent: Intent = "hold" if hold or is_suspended(work) else "apply"
    version = WorkVersion(generation, intent, delete_claims=_deletes_claims(work))
    if isinstance(work, karmada_work.Work):
        return WorkRequest(_reference(work), version, strategy=_KARMADA_STRATEGY)
    parts = work.metadata.annotations.get(fleet_work.PARTS_ANNOTATION) if placement.name else None
    version = replace(
        version,
        index=parse_number(work.labels.get(fleet_work.INDEX_LABEL), 0),
        parts=parse_number(parts, 1),
        reply_key_id=reply_key and digest(reply_key)[:16],
    )
    return replace(
        _request(work, version),
        strategy=work.spec.apply_strategy,
        mirrors_status=work.spec.mirrors_status,
        reply_key=reply_key,
    )


def removal_request(work: Work, intent: Intent) -> WorkRequest:
    version = WorkVersion(work.metadata.generation, intent, delete_claims=_deletes_claims(work))
    return _request(work, version)


def _request(work: Work, version: WorkVersion) -> WorkRequest:
    namespace, name = placement_of(work)
    return WorkRequest(_reference(work), version, name, placement_namespace=namespace)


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


def placement_of(work: Work) -> Key:
    return fleet_work.placement_of(work) if isinstance(work, fleet_work.Work) else Key("", "")
