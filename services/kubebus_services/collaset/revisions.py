"""A set's revisions: what they hold, what they are called, and which ones count as equal."""

import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

import msgspec

from kubebus import Json
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.kinds import ControllerRevision
from kubebus_services.collaset.vocabulary import HASH_LABEL

_DEFAULT_HISTORY_LIMIT = 20
_SAFE_DIGITS = str.maketrans("0123456789", "456789bcdf")
# Go writes these even when they are empty. `emptyDir: {}` is not among them: it means something.
_MEANINGLESS_IF_EMPTY = frozenset({"resources", "status", "metadata", "labels", "annotations"})
_QUANTITY_MAPS = frozenset({"requests", "limits", "overhead"})
_QUANTITY_FIELDS = frozenset({"sizeLimit", "divisor"})
_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)([KMGTPE]i|[numkMGTPE])?")
_MULTIPLIERS = {
    **{unit: Decimal(1000) ** power for power, unit in enumerate("num kMGTPE", -3)},
    **{f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)},
}


def revision_data(collaset: CollaSet) -> Json:
    spec: Json = {"template": {"$patch": "replace"} | collaset.spec.template}
    if collaset.spec.volume_claim_templates:
        spec["volumeClaimTemplates"] = list(collaset.spec.volume_claim_templates)
    return {"spec": spec}


@lru_cache(maxsize=1024)
def short_hash(data: bytes) -> str:
    """32-bit FNV-1, in the alphabet that Kubernetes uses for generated names."""
    value = 0x811C9DC5
    for byte in data:
        value = (value * 0x01000193 & 0xFFFFFFFF) ^ byte
    return str(value).translate(_SAFE_DIGITS)


def revision_manifest(collaset: CollaSet, collisions: int, number: int) -> Json:
    data = revision_data(collaset)
    digest = short_hash(msgspec.json.encode(data, order="sorted") + str(collisions).encode())
    name = f"{collaset.name.replace('.', '-')[: 62 - len(digest)]}-{digest}"
    labels = collaset.spec.selector.match_labels | {HASH_LABEL: digest}
    return {"metadata": {"name": name, "labels": labels}, "data": data, "revision": number}


def canonical(value: Any, parent: str = "") -> Any:
    """A form in which a template equals itself after a round trip through Go's types."""
    if isinstance(value, list | tuple):
        return [canonical(item) for item in value]
    if not isinstance(value, dict):
        return value
    result = {}
    for name, inner in value.items():
        is_quantity = parent in _QUANTITY_MAPS or name in _QUANTITY_FIELDS
        inner = _quantity(inner) if is_quantity else canonical(inner, name)
        empty = inner == {} and (name in _MEANINGLESS_IF_EMPTY or name in _QUANTITY_MAPS)
        if not (inner is None or inner == [] or empty or (name, inner) == ("divisor", "0")):
            result[name] = inner
    return result


def _quantity(value: Any) -> Any:
    found = _QUANTITY.fullmatch(str(value))
    if found is None:
        return canonical(value)
    return format((Decimal(found[1]) * _MULTIPLIERS[found[2] or " "]).normalize(), "f")


@lru_cache(maxsize=1024)
def _content_of(encoded: bytes) -> bytes:
    return msgspec.json.encode(canonical(msgspec.json.decode(encoded)), order="sorted")


def content(data: Json) -> bytes:
    return _content_of(msgspec.json.encode(data))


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

    def is_updated(self, name: str) -> bool:
        return name in self._updated_names

    def spec(self, name: str) -> Json:
        spec: Json = self._revisions[name].data.get("spec") or {}
        return spec

    def template(self, name: str) -> Json:
        return self.spec(name).get("template") or {}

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
