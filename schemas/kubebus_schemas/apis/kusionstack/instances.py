"""The data of a ResourceContext's entry, as a type. CollaSet writes it; pod-lifecycle reads it.

Upstream stores a map of strings, which other tools and people may edit too. Whatever is not
understood here is written back unchanged, and never counts as a request to delete anything.
"""

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Self

import msgspec

from kubebus_schemas.core.objects import Struct

OWNER_KEY = "Owner"
VALID_IDS = range(10**9)

_FLAG_KEYS = {
    "just_created": "PodJustCreate",
    "never_in_service": "PodNeverInService",
    "pod_name_unused": "PodNameUnused",
    "pod_name_spared": "PodNameSpared",
    "recreating": "PodRecreateUpdate",
    "scaling_in": "ScaleIn",
    "replaced": "DropClaims",  # despite the stored name, the retention policy decides
    "excluding": "Excluding",
    "including": "Including",
}
_FLAGS = {key: name for name, key in _FLAG_KEYS.items()}
_ID = re.compile("0|[1-9][0-9]{0,8}")


class PodFailures(Struct):
    """How many of an instance's pods have failed in a row, and which was the last."""

    count: int
    uid: str
    revision: str
    reason: str
    seen_at: datetime


@dataclass(slots=True)
class Instance:
    """The state of one instance ID, which outlives the instance's pods."""

    owner: str = ""
    """The name of the CollaSet."""
    revision: str = ""
    """The revision that the instance's next pod gets."""
    pod_name: str = ""
    """It is stored before the pod is created, so that a repeated create fails."""
    replacement_id: int | None = None
    """The instance that is replacing this one."""
    origin_id: int | None = None
    """The instance that this one is replacing."""
    failures: PodFailures | None = None

    just_created: bool = False
    """The instance has had no pod yet."""
    never_in_service: bool = False
    """None of its pods has been in service, so availability budgets do not count it."""
    pod_name_unused: bool = False
    """No pod named `pod_name` is known to have been created, so the next create uses it again."""
    pod_name_spared: bool = False
    """`podToDelete` listed `pod_name` before the pod was created, so it meant an earlier pod."""
    recreating: bool = False
    """An update is deleting the pod, so that the next one gets `revision`."""
    scaling_in: bool = False
    """The ID is freed once its pod and claims have been dealt with. This is never cancelled."""
    replaced: bool = False
    """It was dropped from a replacement, so no later pod may mount its claims. Despite the name of
    the stored key, they are deleted only if the retention policy says so."""
    excluding: bool = False
    """Its claims, and then its pod, are being released from the set."""
    including: bool = False
    """Its claims, and then its pod, are being adopted by the set."""

    stored: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    """The data that it was parsed from."""

    @classmethod
    def parse(cls, data: Mapping[str, str]) -> Self:
        """Accepts any data. A flag is set only by the exact value `"true"`."""
        return cls(
            owner=data.get(OWNER_KEY, ""),
            revision=data.get("Revision", ""),
            pod_name=data.get("PodName", ""),
            replacement_id=_parse_id(data.get("ReplaceNewPodID")),
            origin_id=_parse_id(data.get("ReplaceOriginPodID")),
            failures=_parse_failures(data.get("PodFailures")),
            stored=data,
            **{_FLAGS[key]: data[key] == "true" for key in data.keys() & _FLAGS.keys()},
        )

    def copy(self) -> "Instance":
        """It is several times quicker than `dataclasses.replace`."""
        return Instance(*_values_of(self))

    def to_data(self) -> dict[str, str]:
        """Returns the stored data, with only the keys of the changed fields rewritten."""
        before = self.parse(self.stored)._encode() if self.stored else {}
        changes = {key: text for key, text in self._encode().items() if text != before.get(key)}
        return {key: text for key, text in {**self.stored, **changes}.items() if text is not None}

    def _encode(self) -> dict[str, str | None]:
        """`None` stands for a key that is absent."""
        return {
            OWNER_KEY: self.owner,
            "Revision": self.revision,
            "PodName": self.pod_name or None,
            "ReplaceNewPodID": None if self.replacement_id is None else str(self.replacement_id),
            "ReplaceOriginPodID": None if self.origin_id is None else str(self.origin_id),
            "PodFailures": msgspec.json.encode(self.failures).decode() if self.failures else None,
            **{key: "true" if getattr(self, name) else None for name, key in _FLAG_KEYS.items()},
        }

    @property
    def ignored_flags(self) -> dict[str, str]:
        """The stored flags whose value is not `"true"`, by key."""
        return {key: text for key, text in self.stored.items() if key in _FLAGS and text != "true"}

    @property
    def is_new(self) -> bool:
        """Whether the entry says that the instance has not been in service."""
        return self.just_created or self.never_in_service

    @property
    def is_origin(self) -> bool:
        return self.replacement_id is not None

    @property
    def is_replacement(self) -> bool:
        return self.origin_id is not None

    @property
    def is_paired(self) -> bool:
        return self.is_origin or self.is_replacement

    @property
    def is_member(self) -> bool:
        """Whether it is neither leaving the set nor still being adopted."""
        return not (self.scaling_in or self.excluding or self.including)


_values_of = operator.attrgetter(*(each.name for each in fields(Instance)))


def _parse_id(text: str | None) -> int | None:
    """A malformed ID becomes one that no instance has, and so forms no pair."""
    if text is None:
        return None
    return int(text) if _ID.fullmatch(text) else VALID_IDS.stop


def _parse_failures(text: str | None) -> PodFailures | None:
    """A malformed record becomes one of no failures, and is removed as any other record is."""
    try:
        return None if text is None else msgspec.json.decode(text, type=PodFailures)
    except msgspec.DecodeError:
        return PodFailures(0, "", "", "", datetime.fromtimestamp(0, UTC))
