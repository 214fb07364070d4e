"""Decides how existing claims follow their templates. No I/O, and it deletes nothing.

A larger size, labels and annotations are applied. Any other difference is only reported.
"""

import contextlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from kubebus import Json
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.core.quantities import parse_quantity
from kubebus_schemas.kinds import PersistentVolumeClaim, Pod
from kubebus_services.collaset.model import claimutil
from kubebus_services.collaset.model.availability import in_service
from kubebus_services.collaset.model.canonical import canonical
from kubebus_services.collaset.model.claim_templates import template_hash, template_labels
from kubebus_services.collaset.model.claimutil import AmbiguousRename, Claims
from kubebus_services.collaset.model.labels import CLAIM_HASH, CLAIM_TEMPLATE, LAST_SET, RETAINED
from kubebus_services.collaset.model.patches import Patch, changed_entries
from kubebus_services.collaset.model.podutil import revision_of
from kubebus_services.collaset.model.revisions import History


@dataclass
class ClaimPlan:
    set_name: str
    relabellings: list[Patch[PersistentVolumeClaim]] = field(default_factory=list)
    expansions: list[Patch[PersistentVolumeClaim]] = field(default_factory=list)
    """These are separate, so that a storage class that cannot expand holds back no label."""
    unbound: list[str] = field(default_factory=list)
    """Claims that are too small, but that Kubernetes does not let grow before they are bound."""
    resizing: list[str] = field(default_factory=list)
    """Claims whose volumes are still smaller than they ask for."""
    differing: dict[str, list[str]] = field(default_factory=dict)
    """For each claim, the fields of its template that cannot be applied to it."""

    def relabel(
        self,
        claim: PersistentVolumeClaim,
        labels: Mapping[str, str | None],
        annotations: Json | None = None,
    ) -> None:
        metadata = {
            "labels": changed_entries(claim.labels, labels),
            "annotations": changed_entries(claim.metadata.annotations, annotations or {}),
        }
        if CLAIM_TEMPLATE in metadata["labels"]:
            metadata["annotations"][LAST_SET] = self.set_name
        if any(metadata.values()):
            self.relabellings.append(Patch(claim, {"metadata": metadata}))

    def retain(self, claim: PersistentVolumeClaim, *, superseded: bool) -> None:
        """Labels a claim that its instance no longer mounts."""
        if superseded:
            self.relabellings.append(claimutil.detach_claim(claim, "Superseded"))
        else:
            self.relabel(claim, {RETAINED: "TemplateRemoved"})

    def apply_template(
        self, claim: PersistentVolumeClaim, template: Json, labels: Mapping[str, str]
    ) -> None:
        spec, digest = template.get("spec") or {}, template_hash(template)
        wanted: dict[str, str | None] = {**labels, RETAINED: None}
        grows = _size(spec) > _size(claim.spec)
        # A claim whose template has not changed may have been expanded by hand.
        if digest != claim.labels.get(CLAIM_HASH):
            if fields := _immutable_differences(claim, spec):
                self.differing[claim.name] = fields
            elif not grows:
                wanted[CLAIM_HASH] = digest
        self.relabel(claim, wanted, template["metadata"].get("annotations"))
        if grows and claim.status.get("phase") != "Bound":
            self.unbound.append(claim.name)
        elif grows:
            requests = {"storage": spec["resources"]["requests"]["storage"]}
            self.expansions.append(Patch(claim, {"spec": {"resources": {"requests": requests}}}))
        capacity = parse_quantity(str((claim.status.get("capacity") or {}).get("storage")))
        if capacity and capacity < max(_size(spec), _size(claim.spec)):
            self.resizing.append(claim.name)


def plan_claims(
    collaset: CollaSet,
    history: History,
    claims: Claims,
    pods: Mapping[int, Pod],
    scaled_in: Collection[int],
) -> ClaimPlan:
    plan = ClaimPlan(collaset.name)
    latest = history.claim_templates(history.updated)
    for id, pod in sorted(pods.items()):
        if not claims.owned(id) or revision_of(pod) not in history:
            continue
        names = history.claim_templates(revision_of(pod)).keys()
        volumes = {claim: volume for volume, claim in claimutil.claims_by_volume(pod).items()}
        for claim in claims.owned(id):
            # Only the spec's templates are applied. A revision's copy may be long out of date.
            if (volume := volumes.get(claim.name)) in names & latest.keys():
                template = latest[volume]
                plan.apply_template(claim, template, template_labels(collaset, template, id))
            # Until the pod is in service, a rollback can still return to its other claims.
            elif volume is None and in_service(pod):
                plan.retain(claim, superseded=claims.template_name(claim) in names)
    # The claims of scaled-in instances follow each finished rollout. Otherwise several renames
    # would look like one edit when the instance returns.
    for id in sorted(scaled_in) if history.is_updated(history.current) else ():
        with contextlib.suppress(AmbiguousRename):
            chosen = claims.for_pod(id, history.updated)
            volumes = {claim.name: volume for volume, claim in chosen.items() if claim}
            for claim in claims.owned(id):
                if claim.name in volumes:
                    plan.relabel(claim, {CLAIM_TEMPLATE: volumes[claim.name], RETAINED: None})
                else:
                    plan.retain(claim, superseded=claims.template_name(claim) in latest)
    return plan


def _size(spec: Json) -> Fraction:
    """Returns 0 if the spec has no readable size, which can happen as templates are unchecked."""
    value: object = spec
    for name in ("resources", "requests", "storage"):
        value = value.get(name) if isinstance(value, dict) else None
    return parse_quantity(str(value)) or Fraction(0)


def _immutable_differences(claim: PersistentVolumeClaim, spec: Json) -> list[str]:
    """Compares only the fields that the template sets, because Kubernetes fills in the others."""
    wanted, actual = canonical(spec, "spec"), canonical(claim.spec, "spec")
    names = (wanted.keys() | {"volumeMode"}) - {"resources"}
    fields = sorted(name for name in names if wanted.get(name) != actual.get(name))
    return fields + ["resources.requests.storage"] * (_size(spec) < _size(claim.spec))
