"""Which claim an ID's pod mounts, and which claims are certainly out of date. No I/O.

A claim's hash label is compared with the templates in the stored revisions, never with the spec
alone. If no revision explains it, the claim is used where it suits and is never called outdated.
"""

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import NamedTuple, TypeAlias

from kubebus import Json
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.kinds import PersistentVolumeClaim, Pod
from kubebus_schemas.quantities import parse_quantity
from kubebus_services.collaset.claim_templates import claim_labels, template_hash
from kubebus_services.collaset.content import canonical, content
from kubebus_services.collaset.pods import controller_of, instance_id, revision_of
from kubebus_services.collaset.revisions import History
from kubebus_services.collaset.vocabulary import CLAIM_HASH, CLAIM_TEMPLATE, ORPHANED, TRUE

Claim: TypeAlias = PersistentVolumeClaim


class ClaimPatch(NamedTuple):
    """A strategic merge patch."""

    claim: Claim
    body: Json


def mounted_by(pod: Pod) -> set[str]:
    sources = (volume.persistent_volume_claim for volume in pod.spec.volumes)
    return {source.claim_name for source in sources if source}


def in_use(pods: Iterable[Pod]) -> set[str]:
    return {name for pod in pods if not (pod.deleting or pod.finished) for name in mounted_by(pod)}


def adopt(collaset: CollaSet, claim: Claim, id: int) -> ClaimPatch:
    labels = claim_labels(collaset, id) | {ORPHANED: None}
    references = [collaset.controller_reference()]
    return ClaimPatch(claim, {"metadata": {"labels": labels, "ownerReferences": references}})


def release(collaset: CollaSet, claim: Claim, *, for_good: bool = False) -> ClaimPatch:
    """Unless it is `for_good`, a later set may adopt the claim."""
    uids = [collaset.metadata.uid, *keepers(claim)]
    metadata: Json = {"ownerReferences": [{"uid": uid, "$patch": "delete"} for uid in uids]}
    if for_good:
        metadata["labels"] = {ORPHANED: TRUE}
    return ClaimPatch(claim, {"metadata": metadata})


def keepers(claim: Claim) -> list[str]:
    """The UID of the namespace, if that is a second owner of the claim."""
    return [each.uid for each in claim.metadata.owner_references if each.kind == "Namespace"]


class Claims:
    """The claims that a set controls, and any among `claims` that it may adopt.

    `in_use` names those that some running pod mounts, whoever owns it. None of them is deleted.
    """

    def __init__(
        self,
        collaset: CollaSet,
        history: History,
        claims: Iterable[Claim],
        in_use: Collection[str] = (),
    ) -> None:
        self._collaset, self._history, self._in_use = collaset, history, in_use
        self._by_id: dict[int | None, list[Claim]] = {}
        self.terminating: set[str] = set()
        # Of two that are alike the older has the data: the newer can only be a late create's.
        for claim in sorted(claims, key=lambda c: (str(c.metadata.creation_timestamp), c.name)):
            if claim.deleting:
                self.terminating.add(claim.name)
            elif collaset.controls(claim) or self._adoptable(claim):
                self._by_id.setdefault(instance_id(claim), []).append(claim)

    def _adoptable(self, claim: Claim) -> bool:
        labels = self._collaset.spec.selector.match_labels
        prefix = f"{self._collaset.name}-{self._template_name(claim)}-"[:58]
        # With no labels to go by, every retained claim in the namespace would match.
        ours = labels.items() <= claim.labels.items() if labels else claim.name.startswith(prefix)
        free = controller_of(claim) is None and ORPHANED not in claim.labels
        return ours and free and CLAIM_HASH in claim.labels

    def _template_name(self, claim: Claim) -> str:
        """Upstream's early releases left it to be read from the claim's name."""
        from_name = claim.name.removeprefix(f"{self._collaset.name}-").rpartition("-")[0]
        return claim.labels.get(CLAIM_TEMPLATE, from_name)

    def of(self, id: int) -> list[Claim]:
        return self._by_id.get(id, [])

    def owned(self, id: int) -> list[Claim]:
        return [claim for claim in self.of(id) if self._collaset.controls(claim)]

    def unused(self, id: int) -> list[Claim]:
        return [claim for claim in self.owned(id) if claim.name not in self._in_use]

    def for_pod(self, id: int, revision: str) -> dict[str, Claim | None]:
        """For each of the revision's templates, the claim to mount, or `None` for a new one."""
        templates = self._history.claim_templates(revision)
        return {name: self._choose(id, revision, name) for name in templates}

    def _choose(self, id: int, revision: str, name: str) -> Claim | None:
        template = self._history.claim_templates(revision)[name]
        named = [each for each in self.of(id) if self._template_name(each) == name]
        exact = [claim for claim in named if self._is_from(claim, template)]
        # Upstream gives a pod on an old revision a claim from the newest template.
        later = [c for c in named if self._sources(c) and not self._predates(c, revision)]
        unexplained = [c for c in named if not self._sources(c) and _satisfies(c, template)]
        return next(iter(exact or later or unexplained), None)

    def outdated(self, id: int, pod: Pod, *, retain: bool) -> list[Claim]:
        """Those that the pod's revision has moved on from. `retain` keeps a changed template's."""
        revision = revision_of(pod)
        unmounted = [claim for claim in self.unused(id) if claim.name not in mounted_by(pod)]
        if not unmounted or revision not in self._history:
            return []
        templates = self._history.claim_templates(revision)
        return [
            claim
            for claim in unmounted
            if self._predates(claim, revision)
            and not (
                (template := templates.get(self._template_name(claim)))
                and (retain or self._is_from(claim, template))
            )
        ]

    @cached_property
    def _revisions_by_hash(self) -> dict[tuple[str, str], list[str]]:
        found: dict[tuple[str, str], list[str]] = {}
        for revision in self._history:
            for name, template in self._history.claim_templates(revision).items():
                found.setdefault((name, template_hash(template)), []).append(revision)
        return found

    def _sources(self, claim: Claim) -> list[str]:
        """The revisions that have the template that the claim was made from."""
        key = self._template_name(claim), claim.labels.get(CLAIM_HASH, "")
        return self._revisions_by_hash.get(key, [])

    def _is_from(self, claim: Claim, template: Json) -> bool:
        name = self._template_name(claim)
        sources = (self._history.claim_templates(each)[name] for each in self._sources(claim))
        return any(content(source) == content(template) for source in sources)

    def _predates(self, claim: Claim, revision: str) -> bool:
        sources, order = self._sources(claim), self._history.order
        return bool(sources) and max(map(order, sources)) < order(revision)


def _satisfies(claim: Claim, template: Json) -> bool:
    """Whether the claim is what the template asks for. It may have been expanded since."""
    wanted, actual = canonical(template.get("spec") or {}, "spec"), canonical(claim.spec, "spec")
    wanted_size, actual_size = (
        parse_quantity(str(spec.pop("resources", {}).get("requests", {}).get("storage"))) or 0
        for spec in (wanted, actual)
    )
    same_mode = wanted.get("volumeMode") == actual.get("volumeMode")
    return same_mode and wanted.items() <= actual.items() and actual_size >= wanted_size
