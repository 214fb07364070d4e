"""Stalls a placement after an edit that would remove objects and looks like a typo. No I/O."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import msgspec

import kubebus as kb
from kubebus_schemas.apis.fleet.placement import ResourceSelector
from kubebus_schemas.apis.fleet.placement_status import ResourceIdentifier
from kubebus_schemas.apis.fleet.policy import Policy
from kubebus_services.placement.scheduling import Schedule

_KEPT = "what is placed stays as it is"


class SelectorMatches(NamedTuple):
    objects: frozenset[ResourceIdentifier]
    """The objects that the selectors match, without the content of namespaces."""
    unmatched: Sequence[int]
    """The positions of the selectors that match nothing."""
    namespaces: Collection[str] = ()
    """Those that are selected with all of their content."""


def selector_hashes(selectors: Iterable[ResourceSelector]) -> list[str]:
    encoded = (msgspec.json.encode(each, order="sorted") for each in selectors)
    return [hashlib.sha256(each).hexdigest()[:8] for each in encoded]


def check_selector_edit(
    selectors: Sequence[ResourceSelector],
    matches: SelectorMatches,
    placed: Iterable[ResourceIdentifier],
    old_hashes: Collection[str],
) -> None:
    """Raises `Stalled` if an edit unselects a placed object and a selector matches nothing.

    `old_hashes` tells an edit from a deleted or relabelled object, whose copies are removed.
    """
    kept = {(each.group_kind, each.namespace, each.name) for each in matches.objects}
    unselected = (r for r in placed if (r.group_kind, r.namespace, r.name) not in kept)
    lost = [each for each in unselected if each.namespace not in matches.namespaces]
    hashes = selector_hashes(selectors)
    suspects = [at for at in matches.unmatched if hashes[at] not in old_hashes]
    if not matches.objects and set(hashes) != set(old_hashes):
        suspects = suspects or list(matches.unmatched)
    if lost and suspects:
        raise kb.Stalled(
            "NothingSelected",
            f"spec.resourceSelectors[{suspects[0]}] selects nothing, and the edit would remove "
            f"{lost[0]} from the members, so {_KEPT}; correct the selector, "
            "or delete the placement",
        )


def check_policy_edit(
    policy: Policy, picks: Schedule, placed_on: Collection[str], members: Collection[str]
) -> None:
    """Raises `Stalled` if the new `picks` drop a cluster, and name an unknown one or are empty."""
    dropped = sorted(set(placed_on) - {each.cluster_name for each in picks.picked})
    if not dropped or policy.number_of_clusters == 0:
        return
    if unknown := sorted(set(policy.cluster_names) - set(members)):
        raise kb.Stalled(
            "NoSuchCluster",
            f"spec.policy.clusterNames has {unknown[0]!r}, which is no member, and the edit would "
            f"empty {dropped[0]}, so {_KEPT}; correct or remove the name",
        )
    if not picks.picked:
        why = "".join(f" ({each.cluster_name}: {each.reason})" for each in picks.rejected[:1])
        raise kb.Stalled(
            "NoClusterPicked",
            f"spec.policy picks no cluster{why}, so {_KEPT}; correct it, or delete the placement",
        )
