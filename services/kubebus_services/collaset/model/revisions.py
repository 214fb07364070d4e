"""A set's ControllerRevisions: what they hold, how they are named, and which count as equal.

Only the name of a claim template tells revisions apart, because no other edit needs a new pod.
"""

from collections.abc import Collection, Iterator, Sequence

import msgspec

from kubebus import Json
from kubebus_schemas.collaset import DEADLINE_EXCEEDED, CollaSet
from kubebus_schemas.core.objects import objects_in
from kubebus_schemas.kinds import ControllerRevision
from kubebus_services.collaset.model.canonical import canonical_digest, short_hash
from kubebus_services.collaset.model.labels import CHANGE_CAUSE, REVISION_HASH, ROLLED_BACK

_DEFAULT_HISTORY_LIMIT = 20
_MAX_CAUSE_LENGTH = 1024


def revision_data(collaset: CollaSet) -> Json:
    spec: Json = {"template": {"$patch": "replace"} | collaset.spec.template}
    if collaset.spec.volume_claim_templates:
        spec["volumeClaimTemplates"] = list(collaset.spec.volume_claim_templates)
    return {"spec": spec}


def _identity(data: Json) -> Json:
    spec = data.get("spec") or {}
    names = sorted(claim_templates_in(spec))
    return {"spec": spec | {"volumeClaimTemplates": names}} if names else data


def claim_templates_in(spec: Json) -> dict[str, Json]:
    templates = objects_in(spec, "volumeClaimTemplates")
    return {(each.get("metadata") or {}).get("name", ""): each for each in templates}


def revision_manifest(collaset: CollaSet, collisions: int, number: int) -> Json:
    data = revision_data(collaset)
    identity = msgspec.json.encode(_identity(data), order="sorted")
    digest = short_hash(identity + str(collisions).encode())
    name = f"{collaset.name.replace('.', '-')[: 62 - len(digest)]}-{digest}"
    labels = collaset.spec.selector.match_labels | {REVISION_HASH: digest}
    metadata: Json = {"name": name, "labels": labels}
    if cause := collaset.metadata.annotations.get(CHANGE_CAUSE):
        metadata["annotations"] = {CHANGE_CAUSE: cause[:_MAX_CAUSE_LENGTH]}
    return {"metadata": metadata, "data": data, "revision": number}


class History:
    """The revisions of one set.

    `updated` names the revision that equals the spec, which must be among them. `is_stored` says
    whether the API server has it yet. `current` names the last one that was fully rolled out.
    """

    def __init__(
        self, collaset: CollaSet, revisions: Sequence[ControllerRevision], *, is_stored: bool = True
    ) -> None:
        self.is_stored = is_stored
        self._collaset = collaset
        self._revisions = {revision.name: revision for revision in revisions}
        equal = matching(collaset, revisions)
        self._updated_names = {revision.name for revision in equal}
        self.updated = max(equal, key=lambda revision: (revision.revision, revision.name)).name
        reported = collaset.status.current_revision
        self.current = reported if self.usable(reported) else self.updated

    @property
    def is_empty(self) -> bool:
        """Whether no revision is stored, as for a set that no service has acted on yet."""
        return len(self._revisions) == 1 and not self.is_stored

    def __contains__(self, name: str) -> bool:
        return name in self._revisions

    def __iter__(self) -> Iterator[str]:
        """Newest first."""
        return iter(sorted(self._revisions, key=lambda name: -self._revisions[name].revision))

    def equivalent(self, one: str, other: str) -> bool:
        return one == other or (self.is_updated(one) and self.is_updated(other))

    def is_updated(self, name: str) -> bool:
        return name in self._updated_names

    def spec(self, name: str) -> Json:
        """The revision's spec, with only the names of its claim templates."""
        spec: Json = _identity(self._revisions[name].data).get("spec") or {}
        return spec

    def template(self, name: str) -> Json:
        return self.spec(name).get("template") or {}

    def claim_templates(self, name: str) -> dict[str, Json]:
        """The revision's claim templates. Where the set's spec has the same name, that one wins."""
        latest = claim_templates_in(revision_data(self._collaset)["spec"])
        return {k: latest.get(k, v) for k, v in self.stored_claim_templates(name).items()}

    def stored_claim_templates(self, name: str) -> dict[str, Json]:
        return claim_templates_in(self._revisions[name].data.get("spec") or {})

    def loses_claim_templates(self, name: str) -> bool:
        """Whether the revision has a claim template whose name the updated revision lacks."""
        kept = self.stored_claim_templates(self.updated).keys()
        return name in self and not self.stored_claim_templates(name).keys() <= kept

    def usable(self, name: str) -> bool:
        """Whether the set would keep a pod of this revision. The selector may have changed."""
        if name not in self:
            return False
        labels = (self.template(name).get("metadata") or {}).get("labels") or {}
        return self._collaset.spec.selector.matches(labels)

    def usable_or_updated(self, name: str) -> str:
        return name if self.usable(name) else self.updated

    def collisions(self) -> int:
        """How many names were taken before the updated revision's. Upstream's names do not say."""
        for count in range(8):
            if revision_manifest(self._collaset, count, 0)["metadata"]["name"] == self.updated:
                return count
        return self._collaset.status.collision_count

    def renumbering(self) -> tuple[ControllerRevision, int] | None:
        """After a rollback, returns the reused revision and the number that makes it newest."""
        updated = self._revisions[self.updated]
        others = [each.revision for each in self._revisions.values() if each is not updated]
        highest = max(others, default=0)
        return (updated, highest + 1) if others and updated.revision <= highest else None

    def is_rollback(self) -> bool:
        """Whether the spec went back to the current revision during an unfinished rollout.

        The status does not keep that fact, so the revision is annotated when it is renumbered.
        """
        if self.renumbering():
            return self.is_updated(self._collaset.status.current_revision)
        return ROLLED_BACK in self._revisions[self.updated].metadata.annotations

    def is_stuck(self) -> bool:
        """Whether the status says that the updated revision's rollout has passed its deadline."""
        status = self._collaset.status
        exceeded = status.reason("Progressing") == DEADLINE_EXCEEDED
        return exceeded and self.is_updated(status.updated_revision)

    def prunable(self, in_use: Collection[str]) -> list[ControllerRevision]:
        limit = (self._collaset.spec.history_limit or _DEFAULT_HISTORY_LIMIT) + 2
        kept = {self.updated, self._collaset.status.current_revision, *in_use}
        unused = [each for each in self._revisions.values() if each.name not in kept]
        unused.sort(key=lambda revision: (revision.revision, revision.name))
        return unused[: max(0, len(self._revisions) - limit)]


def matching(
    collaset: CollaSet, revisions: Sequence[ControllerRevision]
) -> list[ControllerRevision]:
    wanted = canonical_digest(_identity(revision_data(collaset)))
    return [each for each in revisions if canonical_digest(_identity(each.data)) == wanted]
