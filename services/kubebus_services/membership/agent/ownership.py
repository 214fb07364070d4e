"""Decides which Work may write an object on a member, and which may delete it. No I/O.

A Work holds an object by naming its AppliedWork in an annotation. With an ownerReference, deleting
an AppliedWork or its CRD would make the garbage collector delete objects that the member had first.

One Fleet Work and one Karmada Work may hold the same object. Only the Fleet Work then writes it, so
that rollout budgets hold. An object is deleted with its last holder, and only if the agent created
it. The annotations name the member, so an object copied from another cluster is not taken for ours.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kubebus import Json, Key
from kubebus_schemas.apis.fleet.work import GROUP, AppliedWork, ApplyStrategy
from kubebus_schemas.apis.karmada import work
from kubebus_schemas.apis.karmada.service import COPY_MANAGER, SLICE_MANAGER_LABEL
from kubebus_schemas.apis.portability import writers_of
from kubebus_schemas.apis.work import CREATED_ANNOTATION, HOLDERS_ANNOTATION
from kubebus_schemas.core.documents import annotations_of, owners_of
from kubebus_schemas.core.managed_fields import take_over
from kubebus_services.membership.agent.manifests import FIELD_MANAGER, SPEC_HASH, ManifestError
from kubebus_services.membership.protocol import Family

_LEFT_BEHIND = "kubebus.dev/left-behind"
_SET_AT_CREATION = {
    ("batch/v1", "Job"): "f:template",
    **{("apps/v1", k): "f:selector" for k in ("Deployment", "StatefulSet", "DaemonSet")},
}
"""A required, immutable field of `spec`. Its field manager is whoever created the object."""


class Holder(NamedTuple):
    """A Work that holds objects. `name` is that of its AppliedWork."""

    name: str
    family: Family
    placement: str
    """Its name, or NAMESPACE/NAME for a ResourcePlacement."""
    member: str

    def is_sibling_of(self, other: "Holder") -> bool:
        return bool(self.placement) and self.placement == other.placement


class LiveObject(NamedTuple):
    """An object as the member has it, with those of its holders that still list it."""

    document: Json
    holders: Sequence[Holder]
    member: str

    @property
    def metadata(self) -> Json:
        metadata: Json = self.document["metadata"]
        return metadata

    @property
    def foreign_owners(self) -> list[Json]:
        return [each for each in owners_of(self.document) if not _is_applied_work(each)]

    @property
    def created_by_agent(self) -> bool:
        stored = annotations_of(self.document).get(CREATED_ANNOTATION)
        return stored == self.created_annotation or self._created_by_earlier_release

    @property
    def is_managed(self) -> bool:
        """Whether a Work holds it or the agent created it. Any other object has to be adopted."""
        return bool(self.holders) or self.created_by_agent

    @property
    def created_annotation(self) -> str:
        return _created_annotation(self.member, Key.of(self.document))

    @property
    def _created_by_earlier_release(self) -> bool:
        """An earlier release set no annotation, but some kinds show who created them."""
        kind = self.document["apiVersion"], self.document["kind"]
        if kind == ("discovery.k8s.io/v1", "EndpointSlice"):
            labels = self.metadata.get("labels") or {}
            return bool(labels.get(SLICE_MANAGER_LABEL) == COPY_MANAGER)
        # A Karmada Work takes over managedFields, so they prove nothing once one holds it.
        return (
            kind in _SET_AT_CREATION
            and any(map(_is_applied_work, owners_of(self.document)))
            and {each.family for each in self.holders} == {"fleet"}
            and writers_of(self.metadata, ("f:spec", _SET_AT_CREATION[kind])) == {FIELD_MANAGER}
        )

    def held_by(self, holder: Holder) -> bool:
        return any(each.name == holder.name for each in self.holders)

    def others(self, holder: Holder) -> list[Holder]:
        return [each for each in self.holders if each.name != holder.name]


def holder_names(document: Json, member: str) -> list[str]:
    """An earlier release wrote ownerReferences, which the next write turns into the annotation."""
    entries = annotations_of(document).get(HOLDERS_ANNOTATION, "").split(",")
    annotated = (each.partition("/")[2] for each in entries if each.startswith(f"{member}/"))
    referenced = (each["name"] for each in owners_of(document) if _is_applied_work(each))
    return list(dict.fromkeys((*annotated, *referenced)))


def _is_applied_work(reference: Json) -> bool:
    group = reference["apiVersion"].partition("/")[0]
    return (group, reference["kind"]) == (GROUP, AppliedWork.api.kind)


def ownership_annotations(key: Key, holders: Sequence[Holder], *, created: bool) -> dict[str, str]:
    """All Works share one field manager, so each apply must repeat all of these."""
    creation = {CREATED_ANNOTATION: _created_annotation(holders[0].member, key)} if created else {}
    return {HOLDERS_ANNOTATION: _holders_annotation(holders)} | creation


def _created_annotation(member: str, key: Key) -> str:
    return f"{member}/{key}"


def _holders_annotation(holders: Iterable[Holder]) -> str:
    return ",".join(sorted({f"{each.member}/{each.name}" for each in holders}))


def check_may_hold(live: LiveObject, holder: Holder, strategy: ApplyStrategy) -> None:
    if live.held_by(holder):
        return
    for other in live.holders:
        if other.family == holder.family and not other.is_sibling_of(holder):
            rival = f"placement {other.placement}" if other.placement else f"Work {other.name}"
            message = f"{rival} holds it; take it out of one of the two"
            raise ManifestError("FailedToTakeOver", message)
    if any(other.is_sibling_of(holder) for other in live.holders):
        return
    if not live.is_managed and strategy.when_to_take_over == "Never":
        raise ManifestError("NotTakenOver", "it exists already, and whenToTakeOver is Never")
    if live.foreign_owners and not strategy.allow_co_ownership:
        owner = "{kind} {name}".format_map(live.foreign_owners[0])
        message = f"{owner} owns it; set allowCoOwnership to share it"
        raise ManifestError("FailedToTakeOver", message)


def is_writer(live: LiveObject, holder: Holder) -> bool:
    return holder.family == "fleet" or all(each.family != "fleet" for each in live.holders)


def hold_patch(live: LiveObject, holder: Holder) -> Json:
    """The metadata patch that holding the object needs, beyond what the apply itself sets."""
    patch, annotations = _migration(live)
    if patch or not is_writer(live, holder):
        names = _holders_annotation([*live.holders, holder])
        if names != annotations_of(live.document).get(HOLDERS_ANNOTATION):
            annotations[HOLDERS_ANNOTATION] = names
    if holder.family == "fleet" and _LEFT_BEHIND in annotations_of(live.document):
        annotations[_LEFT_BEHIND] = None
    if holder.family == "karmada" and not live.is_managed:
        # Karmada overwrites what it adopts: the apply then removes the fields that it lacks.
        patch["managedFields"] = take_over(
            live.document,
            FIELD_MANAGER,
            lambda entry: not entry.get("subresource"),
            keep_metadata=True,
        )
    return patch | ({"annotations": annotations} if annotations else {})


def reason_to_keep(live: LiveObject) -> str:
    """Why the object's metadata forbids deleting it. Empty if it does not."""
    if not live.created_by_agent:
        return "kubebus did not create it, or has no record that it did"
    if live.foreign_owners:
        return "{kind} {name} owns it".format_map(live.foreign_owners[0])
    if _LEFT_BEHIND in annotations_of(live.document):
        return "a placement abandoned it"
    return ""


def release_patch(live: LiveObject, holder: Holder, *, orphaning: bool) -> Json:
    """Removes the holder. The `created` annotation stays, so a later Work may delete the object."""
    others, (patch, annotations) = live.others(holder), _migration(live)
    patch["annotations"] = annotations | {HOLDERS_ANNOTATION: _holders_annotation(others) or None}
    if holder.family == "karmada":
        ours = (work.WORK_NAME_ANNOTATION, work.WORK_NAMESPACE_ANNOTATION)
        patch["annotations"] |= dict.fromkeys((*ours, _LEFT_BEHIND))
        patch["labels"] = {work.MANAGED_LABEL: None}
    elif orphaning and any(each.family == "karmada" for each in others):
        patch["annotations"][_LEFT_BEHIND] = "true"
    if not (others or live.created_by_agent):
        patch["annotations"][SPEC_HASH] = None
    return patch


def _migration(live: LiveObject) -> tuple[Json, dict[str, str | None]]:
    """The metadata fields and annotations that replace an earlier release's ownerReferences."""
    if live.foreign_owners == owners_of(live.document):
        return {}, {}
    fields = {"ownerReferences": live.foreign_owners}
    return fields, {CREATED_ANNOTATION: live.created_annotation} if live.created_by_agent else {}
