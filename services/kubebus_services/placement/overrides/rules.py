"""One version of an override: whether it is valid, and what it is for. No I/O.

Our CRDs refuse most invalid overrides, but Fleet's leave that to a webhook. An override has no
status, so it is read leniently here, and its error goes to the placements that it is for.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from kubebus import Json, Key, Struct
from kubebus_schemas.apis.fleet import overrides as api
from kubebus_schemas.apis.fleet.overrides import OverridePolicy, OverrideRule, PatchOperation
from kubebus_schemas.apis.fleet.placement_status import ResourceIdentifier
from kubebus_schemas.core.objects import objects_in
from kubebus_services.placement.label_selectors import label_selector_errors

LABEL_VARIABLE = "${MEMBER-CLUSTER-LABEL-KEY-"


class Selector(Struct):
    group: str = ""
    version: str = ""
    kind: str = ""
    name: str = ""
    label_selector: Json | None = None


@dataclass(frozen=True)
class Override:
    key: Key
    """The override's. Its namespace is empty for a ClusterResourceOverride."""
    spec: Json = field(repr=False)
    snapshot: str = ""
    """The name of the snapshot that has this spec. It is empty until there is one."""
    snapshot_uid: str = ""

    def __str__(self) -> str:
        return f"{'' if self.key.namespace else 'Cluster'}ResourceOverride {self.key}"

    @property
    def order(self) -> tuple[bool, str, str]:
        return bool(self.key.namespace), self.snapshot or self.key.name, self.key.namespace

    @cached_property
    def selectors(self) -> Sequence[Selector]:
        given = objects_in(self.spec, "clusterResourceSelectors", "resourceSelectors")
        return msgspec.convert(given, list[Selector])

    @cached_property
    def rules(self) -> Sequence[OverrideRule]:
        """There are none if the override is not valid."""
        return () if self.error else self._policy.override_rules

    @cached_property
    def _policy(self) -> OverridePolicy:
        return msgspec.convert(self.spec.get("policy"), OverridePolicy)

    @cached_property
    def error(self) -> str:
        try:
            return next(_errors(self.selectors, self._policy), "")
        except msgspec.ValidationError as error:
            where = str(error).rpartition(" - at `$")[2].rstrip("`") if "`$" in str(error) else ""
            return f"spec.policy{where} is not valid; correct that field"

    @cached_property
    def label_keys(self) -> frozenset[str]:
        """The labels of a member that decide what this override does there."""
        terms = (
            t
            for r in self.rules
            if r.cluster_selector
            for t in r.cluster_selector.cluster_selector_terms
        )
        selectors = [term.label_selector for term in terms if term.label_selector]
        text = msgspec.json.encode(self.rules).decode()
        return frozenset(re.findall(re.escape(LABEL_VARIABLE) + r"([^}$]*)\}", text)).union(
            *(each.match_labels for each in selectors),
            (test.key for each in selectors for test in each.match_expressions),
        )

    def is_for(self, placement: Key) -> bool:
        if not (named := self.spec.get("placement")):
            return True
        namespace = self.key.namespace if named.get("scope") == "Namespaced" else ""
        return Key(namespace, named.get("name")) == placement

    def naming(self, placed: ResourceIdentifier) -> list[Selector]:
        """The selectors that name the object, in any version of its kind.

        One without a name is not valid, and counts so that its error is seen.
        """
        return [
            each
            for each in (self.selectors if placed.namespace == self.key.namespace else ())
            if (each.group, each.kind) == placed.group_kind and each.name in (placed.name, "")
        ]

    def covers(self, placed: ResourceIdentifier) -> bool:
        return bool(self.naming(placed) or self.naming(namespace_of(placed)))

    def rules_for(self, labels: Mapping[str, str]) -> list[tuple[int, OverrideRule]]:
        """The rules that match a cluster, each with its position."""
        return [(at, rule) for at, rule in enumerate(self.rules) if _matches(rule, labels)]


def namespace_of(placed: ResourceIdentifier) -> ResourceIdentifier:
    """The Namespace that the object is in, or else the object itself."""
    if not placed.namespace:
        return placed
    return ResourceIdentifier(version="v1", kind="Namespace", name=placed.namespace)


def _matches(rule: OverrideRule, labels: Mapping[str, str]) -> bool:
    if rule.cluster_selector is None:
        return False
    terms = rule.cluster_selector.cluster_selector_terms
    return not terms or any(t.label_selector and t.label_selector.matches(labels) for t in terms)


def _errors(selectors: Sequence[Selector], policy: OverridePolicy) -> Iterator[str]:
    if any(not each.name or each.label_selector is not None for each in selectors):
        yield "each selector needs a name, and takes no labelSelector"
    elif len(set(selectors)) < len(selectors):
        yield "its selectors name an object twice; remove one"
    for position, rule in enumerate(policy.override_rules):
        path = f"spec.policy.overrideRules[{position}]"
        for term in rule.cluster_selector.cluster_selector_terms if rule.cluster_selector else ():
            if term.label_selector is None or term.property_selector or term.property_sorter:
                yield f"{path}: each cluster term needs a labelSelector, and takes nothing else"
            yield from label_selector_errors(path, term.label_selector)
        if (rule.override_type == "JSONPatch") != bool(rule.json_patch_overrides):
            yield f"{path}: JSONPatch needs jsonPatchOverrides, and Delete takes none"
        for at, operation in enumerate(rule.json_patch_overrides):
            if error := _operation_error(operation):
                yield f"{path}.jsonPatchOverrides[{at}]: {error}"


def _operation_error(operation: PatchOperation) -> str:
    path = operation.path
    if not path.startswith("/") or not all(each.strip() for each in path.split("/")[1:]):
        return "its path must start with / and have no blank segment"
    if re.match(api.PROTECTED_PATH, path) and not re.match(api.ALLOWED_METADATA_PATH, path):
        return api.PATH_RULE
    if (operation.op == "remove") != (operation.value is msgspec.UNSET):
        return "add and replace need a value, and remove takes none"
    return ""
