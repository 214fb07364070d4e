"""What one sync achieved for one Work, and the Events that tell the hub about it. No I/O."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from kubebus_schemas.wire.encryption import encrypt_value
from kubebus_services.membership.agent.manifests import Identity
from kubebus_services.membership.protocol import (
    MAX_WORK_BYTES,
    ManifestDetails,
    ManifestResult,
    MemberEvent,
    WorkDetails,
    WorkRequest,
)

_MAX_LIST_LENGTH = 700
"""An Event's message holds 1,024 characters."""


@dataclass
class Progress:
    manifests: tuple[ManifestResult, ...] | None = None
    details: dict[int, ManifestDetails] = field(default_factory=dict, repr=False)
    """By the manifests' ordinals."""
    problem: str = ""
    gone: bool = False
    waiting: bool = False
    adopted: list[Identity] = field(default_factory=list)
    left: dict[Identity, str] = field(default_factory=dict)
    """The objects that the Work released without deleting them, each with the reason."""

    @property
    def failed(self) -> bool:
        return bool(self.problem) or not all(each.applied.holds for each in self.manifests or ())

    @property
    def converged(self) -> bool:
        """Whether there is nothing to retry or to wait for."""
        succeeded = (each.succeeded for each in self.manifests or ())
        return not (self.waiting or self.problem) and all(succeeded)

    def encrypted_details(self, request: WorkRequest) -> bytes:
        if not (self.details and request.reply_key):
            return b""
        details = WorkDetails(self.details)
        if len(msgspec.json.encode(details)) > MAX_WORK_BYTES:
            details = details.trimmed()
        return encrypt_value(details, request.reply_key, request.work.uid)

    def events(self, occurrence: str) -> Iterator[MemberEvent]:
        for names in _join_in_chunks(sorted(map(str, self.adopted))):
            message = f"already had {names}, which it now updates and will never delete"
            yield MemberEvent("Adopted", message, occurrence)
        by_reason = defaultdict[str, list[str]](list)
        for identity, reason in sorted(self.left.items()):
            by_reason[reason].append(str(identity))
        for reason, left in by_reason.items():
            for names in _join_in_chunks(left):
                yield MemberEvent("LeftInPlace", f"left {names} ({reason})", occurrence)


def _join_in_chunks(names: list[str]) -> Iterator[str]:
    chunk: list[str] = []
    for name in names:
        if chunk and len(", ".join([*chunk, name])) > _MAX_LIST_LENGTH:
            yield ", ".join(chunk)
            chunk = []
        chunk.append(name)
    if chunk:
        yield ", ".join(chunk)
