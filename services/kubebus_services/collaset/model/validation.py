"""Stalls a set whose spec is invalid. Our CRD refuses most of these, but upstream's does not."""

import re
from itertools import combinations

from kubebus import Stalled
from kubebus_schemas.apis.kusionstack.pod_lifecycle import CONTROL, OLD_TO_DELETE, TO_DELETE
from kubebus_schemas.collaset import (
    INSTANCE_ID,
    MAX_REPLICAS,
    MAX_UNAVAILABLE_PATTERN,
    MAX_UNAVAILABLE_REMEDY,
    CollaSet,
)
from kubebus_services.collaset.model.labels import OLD_TO_REPLACE, REVISION, TO_EXCLUDE, TO_REPLACE
from kubebus_services.collaset.model.podutil import has_sequence_names

_REQUESTS = frozenset({TO_DELETE, OLD_TO_DELETE, TO_REPLACE, OLD_TO_REPLACE, TO_EXCLUDE})


def check_spec(collaset: CollaSet) -> None:
    _check_replicas(collaset)
    _check_template(collaset)
    _check_claim_templates(collaset)
    _check_pod_lists(collaset)


def check_budget(collaset: CollaSet) -> None:
    """Only the update service checks this, so that an invalid budget does not stop scaling."""
    value = collaset.spec.update_strategy.rolling_update.max_unavailable
    if value is None:
        return
    if not (value >= 1 if isinstance(value, int) else re.match(MAX_UNAVAILABLE_PATTERN, value)):
        raise _invalid(f"spec.updateStrategy.rollingUpdate.{MAX_UNAVAILABLE_REMEDY}")


def _check_replicas(collaset: CollaSet) -> None:
    if (collaset.spec.replicas or 0) > MAX_REPLICAS:
        raise _invalid(
            f"spec.replicas of CollaSet {collaset.name} is {collaset.spec.replicas}, and the limit "
            f"is {MAX_REPLICAS}; lower it. Until then its pods are left as they are"
        )


def _check_template(collaset: CollaSet) -> None:
    spec = collaset.spec
    metadata, pod_spec = spec.template.get("metadata"), spec.template.get("spec", {})
    labels = metadata.get("labels") if isinstance(metadata, dict) else None
    if not labels or not isinstance(labels, dict):
        raise _invalid("spec.template.metadata.labels is missing; give the pods labels")
    if requests := sorted(_REQUESTS & labels.keys()):
        raise _invalid(
            f"spec.template has the label {requests[0]}, so each new pod would be removed at "
            "once; put it on single pods instead"
        )
    if not isinstance(pod_spec, dict):
        raise _invalid("spec.template.spec is not an object; give it a pod's spec")
    for name in ("volumes", "readinessGates"):
        items = pod_spec.get(name) or []
        if not (isinstance(items, list) and all(isinstance(each, dict) for each in items)):
            raise _invalid(f"spec.template.spec.{name} is not a list of objects; make it one")
    if not str(spec.selector):
        raise _invalid("spec.selector is empty; give it matchLabels or matchExpressions")
    # Every pod gets these labels, whatever the template says. A pod that the selector then
    # rejected would be released and replaced, without end.
    tested = {*spec.selector.match_labels, *(each.key for each in spec.selector.match_expressions)}
    if reserved := sorted(tested & {INSTANCE_ID, REVISION}):
        raise _invalid(f"spec.selector tests {reserved[0]}, which kubebus sets; use another label")
    if not (spec.selector.matches(labels) and spec.selector.matches(labels | {CONTROL: "true"})):
        raise _invalid(
            "spec.selector does not match spec.template.metadata.labels; make them agree"
        )


def _check_claim_templates(collaset: CollaSet) -> None:
    names = set()
    for index, template in enumerate(collaset.spec.volume_claim_templates):
        metadata, path = template.get("metadata"), f"spec.volumeClaimTemplates[{index}]"
        name = metadata.get("name") if isinstance(metadata, dict) else None
        if not name or not isinstance(name, str):
            raise _invalid(f"{path}.metadata.name is missing; give it the name of its volume")
        if name in names:
            raise _invalid(f"{path}.metadata.name repeats {name!r}; give each its own name")
        names.add(name)
        parts = {
            "metadata.labels": template["metadata"].get("labels"),
            "metadata.annotations": template["metadata"].get("annotations"),
            "spec": template.get("spec"),
        }
        for part, value in parts.items():
            if not isinstance(value, dict | None):
                raise _invalid(f"{path}.{part} is not an object; make it one")


def _check_pod_lists(collaset: CollaSet) -> None:
    strategy = collaset.spec.scale_strategy
    if has_sequence_names(collaset) and (strategy.pod_to_exclude or strategy.pod_to_include):
        raise _invalid(
            "PersistentSequence names cannot be used with podToExclude or podToInclude; "
            "empty those lists"
        )
    lists = {
        "podToDelete": set(strategy.pod_to_delete),
        "podToExclude": set(strategy.pod_to_exclude),
        "podToInclude": set(strategy.pod_to_include),
    }
    for one, other in combinations(lists, 2):
        if both := lists[one] & lists[other]:
            raise _invalid(f"pod {min(both)} is in both {one} and {other}; remove it from one")


def _invalid(message: str) -> Stalled:
    return Stalled("InvalidSpec", message)
