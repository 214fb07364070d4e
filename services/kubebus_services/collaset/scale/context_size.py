"""Keeps a ResourceContext under etcd's limit of 1.5 MiB for an object. No I/O.

Entries grow while their pods are recreated, replaced or scaled in. A context that a scale-out had
filled would allow none of that, so each kind of growth stops at a limit of its own.
"""

import kubebus as kb
from kubebus_schemas.collaset import CollaSet
from kubebus_services.collaset.model.instances import context_name

SCALE_OUT_BYTES = 2**20
TEMPORARY_BYTES = 2**20 + 2**18
"""For replacements and records of failures. What remains is for flags."""

FAILURE_BYTES = 300
_PAIR_BYTES = 70


def entry_bytes(collaset: CollaSet, *, paired: bool = False) -> int:
    """At most what a new entry takes: its keys, and the names of its set, revision and pod."""
    return 140 + 3 * len(collaset.name) + paired * _PAIR_BYTES


def context_full(collaset: CollaSet, present: int, wanted: int) -> kb.Failed:
    return kb.Failed(
        "ResourceContextFull",
        f"CollaSet {collaset.name} stays at {present} of {wanted} replicas, as ResourceContext "
        f"{context_name(collaset)} has no room for more IDs within etcd's limit on an object's "
        "size; lower spec.replicas, and run the other pods in a set with another context",
    )
