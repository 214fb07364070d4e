"""Stalls a placement whose spec is invalid, before anything changes. No I/O.

Our CRD rejects most invalid specs itself, but Fleet's CRD leaves that to a webhook.
"""

import re
from collections.abc import Iterator

import kubebus as kb
from kubebus_schemas.apis.fleet.placement import (
    COUNT_OR_PERCENTAGE,
    Placement,
    PlacementSpec,
    RollingUpdate,
)
from kubebus_schemas.apis.fleet.policy import Policy
from kubebus_schemas.apis.retention import DELETE_CLAIMS_ANNOTATION
from kubebus_services.placement.label_selectors import label_selector_errors
from kubebus_services.placement.properties import property_errors


def check_spec(placement: Placement) -> None:
    spec = placement.spec
    if len(placement.name) > 63:
        raise kb.Stalled("InvalidName", "metadata.name is too long; use at most 63 characters")
    delete_claims = placement.metadata.annotations.get(DELETE_CLAIMS_ANNOTATION)
    if delete_claims not in (None, "true", "false"):
        raise kb.Stalled(
            "InvalidStrategy", f'the annotation {DELETE_CLAIMS_ANNOTATION} takes "true" or "false"'
        )
    for reason, errors in (
        ("InvalidResourceSelectors", _selector_errors(spec)),
        ("InvalidResourceSelectors", _namespace_errors(placement)),
        ("InvalidPolicy", _policy_errors(spec.policy)),
        ("InvalidStrategy", _strategy_errors(spec)),
    ):
        if error := next(errors, None):
            raise kb.Stalled(reason, error)


def _selector_errors(spec: PlacementSpec) -> Iterator[str]:
    for position, selector in enumerate(spec.resource_selectors):
        path = f"spec.resourceSelectors[{position}]"
        if selector.name and selector.label_selector:
            yield f"{path} has both name and labelSelector; remove one"
        if selector.name in (".", "..") or {"/", "%"} & set(selector.name):
            yield f"{path}.name is {selector.name!r}, which no object can be called; correct it"
        yield from label_selector_errors(f"{path}.labelSelector", selector.label_selector)


def _namespace_errors(placement: Placement) -> Iterator[str]:
    """Two options of a ClusterResourcePlacement are about one namespace, which it must name."""
    spec = placement.spec
    selectors = [each for each in spec.resource_selectors if each.selects_namespaces]
    options = {each.selection_scope for each in selectors} | {spec.status_reporting_scope}
    options &= {"NamespaceWithResourceSelectors", "NamespaceAccessible"}
    if placement.api.namespaced or not options:
        return
    if len(selectors) != 1 or not selectors[0].name:
        yield f"spec.resourceSelectors: {min(options)} needs one Namespace selector, with a name"
    elif "NamespaceAccessible" in options:
        for each in placement.status.selected_resources:
            if each.group_kind == ("", "Namespace") and each.name != selectors[0].name:
                yield f"NamespaceAccessible keeps its namespace; select {each.name} again"


def _policy_errors(policy: Policy) -> Iterator[str]:
    type = policy.placement_type
    misplaced = {
        "numberOfClusters": type != "PickN" and policy.number_of_clusters is not None,
        "clusterNames": type != "PickFixed" and policy.cluster_names,
        "affinity": type == "PickFixed" and policy.affinity,
        "tolerations": type == "PickFixed" and policy.tolerations,
        "preferred affinity terms": type != "PickN" and policy.preferences,
        "topologySpreadConstraints": type != "PickN" and policy.topology_spread_constraints,
    }
    for name in (name for name, given in misplaced.items() if given):
        yield f"spec.policy: {type} takes no {name}; remove that"
    if type == "PickN" and policy.number_of_clusters is None:
        yield "spec.policy: PickN needs numberOfClusters; add it"
    if len(set(policy.cluster_names)) < len(policy.cluster_names):
        yield "spec.policy.clusterNames names a cluster twice; remove one"
    if any(t.value if t.operator == "Exists" else not t.key for t in policy.tolerations):
        yield "spec.policy.tolerations: Equal needs a key, and Exists takes no value"
    for term in policy.terms:
        yield from label_selector_errors("spec.policy.affinity", term.label_selector)
    yield from property_errors(policy)


def _strategy_errors(spec: PlacementSpec) -> Iterator[str]:
    limits = spec.strategy.rolling_update
    for name, limit in (("maxUnavailable", limits.max_unavailable), ("maxSurge", limits.max_surge)):
        if not re.fullmatch(COUNT_OR_PERCENTAGE, str(limit)):
            yield f"spec.strategy.rollingUpdate.{name} is {limit!r}; give a count or a percentage"
    # Our CRD fills in the defaults, so only other values show that someone has set it.
    if spec.strategy.type == "External" and limits != RollingUpdate():
        yield "spec.strategy: External takes no rollingUpdate; remove that"
    if (back := spec.strategy.report_back_strategy) and back.type == "Mirror":
        path, policy = "spec.strategy.reportBackStrategy", spec.policy
        if back.destination is None:
            yield f"{path}: Mirror needs a destination; add WorkAPI or OriginalResource"
        is_single = policy.number_of_clusters == 1 or len(policy.cluster_names) == 1
        if back.destination == "OriginalResource" and not is_single:
            yield f"{path}: OriginalResource needs PickN 1, or PickFixed with one name; use WorkAPI"
