"""Copies into a manifest the values that the member's own controllers have set. No I/O.

Leaving a field out is not enough: an apply removes a field that an earlier one had set.
"""

import contextlib
import copy
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from kubebus import Json
from kubebus_schemas.apis.portability import FILLED_IN, Path, containing, is_token
from kubebus_schemas.core.quantities import parse_quantity
from kubebus_services.membership.agent.manifests import Identity

_STORAGE = ("spec", "resources", "requests", "storage")
_JOB_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")
_GENERATED: dict[tuple[str, str], list[Path]] = {
    ("", "Service"): [
        *(("spec", each) for each in ("clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy")),
        ("spec", "healthCheckNodePort"),
        ("spec", "ports", "nodePort"),
    ],
    ("", "PersistentVolume"): [("spec", "claimRef")],
    ("batch", "Job"): [
        ("spec", "selector"),
        *(("metadata", "labels", each) for each in _JOB_LABELS),
        *(("spec", "template", "metadata", "labels", each) for each in _JOB_LABELS),
    ],
}
"""An apply that lacks these keeps them, so only a comparison has to allow for them."""


def with_members_values(identity: Identity, wanted: Json, live: Json) -> Json:
    """Returns `wanted` itself, not a copy, if there is no value to retain."""
    kind = (identity.group, identity.kind)
    if kind == ("", "ServiceAccount"):
        return _with_members_pull_secrets(wanted, live)
    if not (paths := FILLED_IN.get(kind)):
        return wanted
    retained = copy.deepcopy(wanted)
    for path in paths:
        _retain(retained, live, path)
    # A claim cannot shrink, and a resizer may have grown it.
    if kind == ("", "PersistentVolumeClaim") and _size(live) > _size(wanted):
        for requests in containing(retained, _STORAGE):
            requests["storage"] = live["spec"]["resources"]["requests"]["storage"]
    return wanted if retained == wanted else retained


def with_generated_values(identity: Identity, wanted: Json, live: Json) -> Json:
    paths = _GENERATED.get((identity.group, identity.kind), [])
    if wanted.get("aggregationRule") or is_token(wanted):
        paths = [("rules",), ("data",)]
    filled = copy.deepcopy(wanted) if paths else wanted
    for path in paths:
        _retain(filled, live, path)
    return filled


def _retain(wanted: Any, live: Any, path: Path) -> None:
    if isinstance(wanted, list) and isinstance(live, list):
        theirs = {each.get("name"): each for each in live}
        for each in wanted:
            _retain(each, theirs.get(each.get("name")), path)
    elif isinstance(wanted, dict) and isinstance(live, dict) and path[0] in live:
        if path[1:]:
            _retain(wanted.get(path[0]), live[path[0]], path[1:])
        elif wanted.get(path[0]) is None:
            wanted[path[0]] = live[path[0]]


def _size(claim: Json) -> Fraction:
    for requests in containing(claim, _STORAGE):
        return parse_quantity(str(requests.get("storage"))) or Fraction(0)
    return Fraction(0)


def replicas_of(document: Json) -> int | None:
    with contextlib.suppress(KeyError, TypeError):
        count = document["spec"]["replicas"]
        return count if isinstance(count, int) else None
    return None


def autoscaled_replicas(autoscaler: Json) -> int:
    """The autoscaler's status survives the workload's deletion and a restart of the agent."""
    status = autoscaler.get("status", {})
    return int(max(status.get("currentReplicas", 0), status.get("desiredReplicas", 0)))


def with_members_replicas(wanted: Json, live: Json, *, edited: bool) -> Json:
    """Keeps the live count. An autoscaler never scales up from 0, so there an edit wins."""
    if replicas_of(live) == 0 and edited and replicas_of(wanted):
        return wanted
    return wanted | {"spec": (wanted.get("spec") or {}) | {"replicas": replicas_of(live)}}


def _with_members_pull_secrets(wanted: Json, live: Json) -> Json:
    """An apply replaces a ServiceAccount's list whole, and a registry's controller adds to it."""
    listed: Sequence[Json] = wanted.get("imagePullSecrets") or ()
    prefix = f"{live['metadata']['name']}-dockercfg-"
    added = [
        each
        for each in live.get("imagePullSecrets") or ()
        if each.get("name", "").startswith(prefix) and each not in listed
    ]
    return wanted | {"imagePullSecrets": [*listed, *added]} if added else wanted
