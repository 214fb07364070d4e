"""Reads a set's revisions, and plans the return to one of them."""

from collections.abc import Sequence

import msgspec

import kubebus as kb
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.core.objects import objects_in
from kubebus_schemas.kinds import ControllerRevision
from kubebus_services.collaset.model.labels import CHANGE_CAUSE
from kubebus_services.collaset.model.revisions import claim_templates_in, matching, revision_data


async def revisions_of(kube: kb.Kube, collaset: CollaSet) -> list[ControllerRevision]:
    """Oldest first. No selector is used, since the set's may have changed since."""
    found: list[ControllerRevision] = []
    async for page, _ in kube.pages(ControllerRevision.api, collaset.metadata.namespace):
        found += filter(collaset.controls, msgspec.convert(page, list[ControllerRevision]))
    return sorted(found, key=lambda each: (each.revision, each.name))


def numbered(
    collaset: CollaSet, revisions: Sequence[ControllerRevision], number: int
) -> ControllerRevision:
    if found := [each for each in revisions if each.revision == number]:
        return found[-1]
    numbers = ", ".join(str(each.revision) for each in revisions) or "none"
    raise kb.KubebusError(f"{collaset.name} has no revision {number}; choose from: {numbers}")


def previous(collaset: CollaSet, revisions: Sequence[ControllerRevision]) -> ControllerRevision:
    """The newest that differs from the spec, which may itself have no revision yet."""
    current = {each.name for each in matching(collaset, revisions)}
    if earlier := [each for each in revisions if each.name not in current]:
        return earlier[-1]
    raise kb.KubebusError(f"{collaset.name} has no earlier revision; edit its template instead")


def template_of(revision: ControllerRevision) -> kb.Json:
    template = (revision.data.get("spec") or {}).get("template") or {}
    return {name: value for name, value in template.items() if name != "$patch"}


def images_of(revision: ControllerRevision) -> str:
    containers = objects_in(template_of(revision).get("spec") or {}, "containers")
    return ",".join(str(each.get("image", "")) for each in containers)


def undo_patch(collaset: CollaSet, revision: ControllerRevision) -> list[kb.Json]:
    """A claim template that the set still has stays as it is, because a claim cannot shrink."""
    template = template_of(revision)
    if not collaset.spec.selector.matches((template.get("metadata") or {}).get("labels") or {}):
        raise kb.KubebusError(
            f"the selector of {collaset.name} does not match the labels of revision "
            f"{revision.revision}; choose another with --to-revision"
        )
    current = claim_templates_in(revision_data(collaset)["spec"])
    earlier = claim_templates_in(revision.data.get("spec") or {})
    annotations = {k: v for k, v in collaset.metadata.annotations.items() if k != CHANGE_CAUSE}
    annotations |= {k: v for k, v in revision.metadata.annotations.items() if k == CHANGE_CAUSE}
    changes: kb.Json = {"/spec/template": template}
    if annotations != collaset.metadata.annotations:
        changes["/metadata/annotations"] = annotations
    if current.keys() != earlier.keys():
        changes["/spec/volumeClaimTemplates"] = [current.get(k, v) for k, v in earlier.items()]
    return [{"op": "add", "path": path, "value": value} for path, value in changes.items()]
