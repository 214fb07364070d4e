"""Who may write and who may delete an object on a member. No I/O.

A claim is an ownerReference to an AppliedWork. One claim of each family may stand on an object;
Fleet's is then the writer, so that its rollout budgets hold. An object goes with its last claim.
"""

from collections.abc import Sequence
from typing import NamedTuple

from kubebus import Json
from kubebus_schemas import karmada_work
from kubebus_schemas.fleet_work import GROUP, AppliedWork, ApplyStrategy
from kubebus_schemas.membership import Family
from kubebus_services.membership.agent.manifests import Refusal
from kubebus_services.membership.agent.takeover import managed_by_us

_LEFT_BEHIND = "kubebus.dev/left-behind"


class Claim(NamedTuple):
    name: str
    uid: str
    family: Family
    placement: str

    @property
    def reference(self) -> Json:
        kind = {"apiVersion": AppliedWork.api.api_version, "kind": AppliedWork.api.kind}
        return kind | {"name": self.name, "uid": self.uid}

    def is_sibling_of(self, other: "Claim") -> bool:
        return bool(self.placement) and self.placement == other.placement


class Owned(NamedTuple):
    """An object as the member has it, with those of its claims whose AppliedWork exists."""

    document: Json
    claims: Sequence[Claim]

    @property
    def metadata(self) -> Json:
        metadata: Json = self.document["metadata"]
        return metadata

    @property
    def foreign_owners(self) -> list[Json]:
        return [each for each in owners(self.document) if not is_claim(each)]

    def held_by(self, claim: Claim) -> bool:
        return any(each.uid == claim.uid for each in self.claims)

    def others(self, claim: Claim) -> list[Claim]:
        return [each for each in self.claims if each.uid != claim.uid]


def owners(document: Json) -> list[Json]:
    return document["metadata"].get("ownerReferences") or []


def is_claim(reference: Json) -> bool:
    group = reference["apiVersion"].partition("/")[0]
    return (group, reference["kind"]) == (GROUP, AppliedWork.api.kind)


def check_may_claim(owned: Owned, claim: Claim, strategy: ApplyStrategy) -> None:
    if owned.metadata.get("deletionTimestamp"):
        raise Refusal("ManifestApplyFailed", "it is being deleted, and will then be made again")
    if owned.held_by(claim):
        return
    for other in owned.claims:
        if other.family == claim.family and not other.is_sibling_of(claim):
            holder = f"placement {other.placement}" if other.placement else f"Work {other.name}"
            raise Refusal("FailedToTakeOver", f"{holder} holds it; take it out of one of the two")
    if any(other.is_sibling_of(claim) for other in owned.claims):
        return
    if not owned.claims and strategy.when_to_take_over == "Never":
        raise Refusal("NotTakenOver", "it exists already, and whenToTakeOver is Never")
    if owned.foreign_owners and not strategy.allow_co_ownership:
        owner = "{kind} {name}".format_map(owned.foreign_owners[0])
        raise Refusal("FailedToTakeOver", f"{owner} owns it; set allowCoOwnership to share it")


def is_writer(owned: Owned, claim: Claim) -> bool:
    return claim.family == "fleet" or all(each.family != "fleet" for each in owned.claims)


def claiming_patch(owned: Owned, claim: Claim) -> Json:
    """The changes of metadata that applying would not make."""
    alive = {each.uid for each in owned.claims}
    kept = [each for each in owners(owned.document) if not is_claim(each) or each["uid"] in alive]
    if not (owned.held_by(claim) or is_writer(owned, claim)):
        kept.append(claim.reference)
    patch: Json = {} if kept == owners(owned.document) else {"ownerReferences": kept}
    if claim.family == "fleet" and _LEFT_BEHIND in owned.metadata.get("annotations", {}):
        patch["annotations"] = {_LEFT_BEHIND: None}
    if claim.family == "karmada" and not owned.claims:
        patch["managedFields"] = managed_by_us(owned.document)
    return patch


def goes_with(owned: Owned, claim: Claim) -> bool:
    left_behind = _LEFT_BEHIND in owned.metadata.get("annotations", {})
    return not (owned.others(claim) or owned.foreign_owners or left_behind)


def releasing_patch(owned: Owned, claim: Claim, *, orphaning: bool) -> Json:
    """Dead claims go too, or the garbage collector would take the object for theirs."""
    others = owned.others(claim)
    alive = {each.uid for each in others}
    kept = [each for each in owners(owned.document) if not is_claim(each) or each["uid"] in alive]
    patch: Json = {"ownerReferences": kept}
    if claim.family == "karmada":
        marks = (karmada_work.WORK_NAME_ANNOTATION, karmada_work.WORK_NAMESPACE_ANNOTATION)
        patch["annotations"] = dict.fromkeys((*marks, _LEFT_BEHIND))
        patch["labels"] = {karmada_work.MANAGED_LABEL: None}
    elif orphaning and any(each.family == "karmada" for each in others):
        patch["annotations"] = {_LEFT_BEHIND: "true"}
    return patch
