"""A set's revisions: what they hold, what they are called, and which ones count as equal."""

from collections.abc import Collection, Iterator, Sequence

import msgspec

from kubebus import Json
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.kinds import ControllerRevision
from kubebus_services.collaset.content import content, short_hash
from kubebus_services.collaset.vocabulary import HASH_LABEL

_DEFAULT_HISTORY_LIMIT = 20


def revision_data(collaset: CollaSet) -> Json:
    spec: Json = {"template": {"$patch": "replace"} | collaset.spec.template}
    if collaset.spec.volume_claim_templates:
        spec["volumeClaimTemplates"] = list(collaset.spec.volume_claim_templates)
    return {"spec": spec}


def revision_manifest(collaset: CollaSet, collisions: int, number: int) -> Json:
    data = revision_data(collaset)
    digest = short_hash(msgspec.json.encode(data, order="sorted") + str(collisions).encode())
    name = f"{collaset.name.replace('.', '-')[: 62 - len(digest)]}-{digest}"
    labels = collaset.spec.selector.match_labels | {HASH_LABEL: digest}
    return {"metadata": {"name": name, "labels": labels}, "data": data, "revision": number}


class History:
    """The revisions of one set, of which at least one equals its spec."""

    def __init__(self, collaset: CollaSet, revisions: Sequence[ControllerRevision]) -> None:
        self._collaset = collaset
        self._revisions = {revision.name: revision for revision in revisions}
        equal = matching(collaset, revisions)
        self._updated_names = {revision.name for revision in equal}
        self.updated = max(equal, key=lambda revision: (revision.revision, revision.name)).name
        reported = collaset.status.current_revision
        self.current = reported if self.usable(reported) else self.updated

    def __contains__(self, name: str) -> bool:
        return name in self._revisions

    def __iter__(self) -> Iterator[str]:
        return iter(self._revisions)

    def order(self, name: str) -> tuple[bool, int]:
        """Oldest first. After a rollback the updated revision is last before it is renumbered."""
        return self.is_updated(name), self._revisions[name].revision

    def alike(self, one: str, other: str) -> bool:
        return one == other or (self.is_updated(one) and self.is_updated(other))

    def is_updated(self, name: str) -> bool:
        return name in self._updated_names

    def spec(self, name: str) -> Json:
        spec: Json = self._revisions[name].data.get("spec") or {}
        return spec

    def template(self, name: str) -> Json:
        return self.spec(name).get("template") or {}

    def claim_templates(self, name: str) -> dict[str, Json]:
        templates = self.spec(name).get("volumeClaimTemplates") or ()
        return {(each.get("metadata") or {}).get("name", ""): each for each in templates}

    def usable(self, name: str) -> bool:
        """Whether the set would keep a pod of this revision. The selector may have changed."""
        if name not in self:
            return False
        labels = (self.template(name).get("metadata") or {}).get("labels") or {}
        return self._collaset.spec.selector.matches(labels)

    def for_pin(self, pin: str) -> str:
        return pin if self.usable(pin) else self.updated

    def collisions(self) -> int:
        """How many names were taken before the updated revision's. One from upstream has none."""
        for count in range(8):
            if _name_at(self._collaset, count) == self.updated:
                return count
        return self._collaset.status.collision_count

    def renumbering(self) -> tuple[ControllerRevision, int] | None:
        """After a rollback, the old revision that is to be numbered highest."""
        updated = self._revisions[self.updated]
        others = [each.revision for each in self._revisions.values() if each is not updated]
        highest = max(others, default=0)
        return (updated, highest + 1) if others and updated.revision <= highest else None

    def prunable(self, in_use: Collection[str]) -> list[ControllerRevision]:
        limit = (self._collaset.spec.history_limit or _DEFAULT_HISTORY_LIMIT) + 2
        kept = {self.updated, self._collaset.status.current_revision, *in_use}
        unused = [each for each in self._revisions.values() if each.name not in kept]
        unused.sort(key=lambda revision: (revision.revision, revision.name))
        return unused[: max(0, len(self._revisions) - limit)]


def matching(
    collaset: CollaSet, revisions: Sequence[ControllerRevision]
) -> list[ControllerRevision]:
    wanted = content(revision_data(collaset))
    return [revision for revision in revisions if content(revision.data) == wanted]


def _name_at(collaset: CollaSet, collisions: int) -> str:
    name: str = revision_manifest(collaset, collisions, 0)["metadata"]["name"]
    return name
