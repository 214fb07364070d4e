"""Takes over the children that Sedna's own controller made.

An apply leaves another writer's fields in place. Sedna's include s3 keys as literal values, beside
which a `secretKeyRef` is refused, and a mount of the node's root.
"""

from typing import TypeVar

import kubebus as kb
from kubebus_schemas.drift import APPLIED_BY

T = TypeVar("T", bound=kb.Object)

_OURS = {"manager": "kubebus", "operation": "Apply"}


async def taken_over(ctx: kb.Context, child: T) -> T:
    """Records its creator's fields as applied by us, so that an apply drops those it omits."""
    if APPLIED_BY in child.metadata.annotations:
        return child
    stored = await ctx.kube.get(child.api, child.key)  # no cache has the managedFields
    if stored is None:
        return child
    entries = stored["metadata"].get("managedFields") or []
    creator = next(filter(_set_the_owner, entries), None)
    if creator is None or any(_OURS.items() <= each.items() for each in entries):
        return child
    creator["fieldsV1"].get("f:spec", {}).pop("f:replicas", None)  # or it would go back to 1
    creator.update(_OURS)
    return await ctx.patch(child, {"metadata": {"managedFields": entries}})


def _set_the_owner(entry: kb.Json) -> bool:
    return "f:ownerReferences" in entry.get("fieldsV1", {}).get("f:metadata", {})
