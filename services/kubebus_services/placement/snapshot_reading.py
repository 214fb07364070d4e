"""Reads a resource snapshot from the API server, because its content is redacted on the bus."""

from collections.abc import Sequence
from dataclasses import dataclass

import kubebus as kb
from kubebus_schemas.apis.fleet.placement_status import ResourceIdentifier
from kubebus_schemas.apis.fleet.scopes import scope_of
from kubebus_schemas.apis.fleet.snapshots import HASH_ANNOTATION, snapshot_names
from kubebus_schemas.apis.fleet.work import PARTS_ANNOTATION, PLACEMENT_LABEL, parse_number
from kubebus_services.placement.envelopes import placed_objects

Parts = Sequence[Sequence[kb.Json]]

_MAX_PARTS = 100_000
"""More than etcd could hold. Only an edited annotation names more, and then a part is missing."""


@dataclass(frozen=True)
class Snapshot:
    """Describes all the parts of one index, without their content."""

    index: int
    names: Sequence[str]
    digest: str
    resources: Sequence[ResourceIdentifier] | None
    """`None` while a part is missing."""
    placed: Sequence[ResourceIdentifier] = ()
    """As `resources`, but with the objects in each envelope in its place."""

    @staticmethod
    def of(index: int, names: Sequence[str], digest: str, parts: Parts) -> "Snapshot":
        manifests = [each for part in parts for each in part]
        resources = list(map(ResourceIdentifier.of, manifests))
        placed = list(placed_objects(manifests))
        return Snapshot(
            index, names, digest, resources, resources if placed == resources else placed
        )

    @property
    def master(self) -> str:
        return self.names[0]


async def read_snapshot(
    ctx: kb.Context, placement: kb.Object, index: int
) -> tuple[Snapshot | None, Parts | None]:
    """The content is `None` if any part is missing."""
    kind = scope_of(placement).snapshot
    master = await ctx.fetch(kind, snapshot_names(placement.name, index)[0])
    if master is None or master.labels.get(PLACEMENT_LABEL) != placement.name:
        return None, None
    annotations = master.metadata.annotations
    count = min(parse_number(annotations.get(PARTS_ANNOTATION), 1), _MAX_PARTS)
    names, digest = (
        snapshot_names(placement.name, index, count),
        annotations.get(HASH_ANNOTATION, ""),
    )
    parts = [master.spec.selected_resources]
    for name in names[1:]:
        if (part := await ctx.fetch(kind, name)) is None:
            return Snapshot(index, names, digest, None), None
        parts.append(part.spec.selected_resources)
    return Snapshot.of(index, names, digest, parts), parts
