"""Applies overrides to the manifests for one cluster. No I/O.

An override's values may be secret, so no error quotes one.
"""

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jsonpatch
from jsonpointer import JsonPointerException

from kubebus import Json, KubebusError
from kubebus_schemas.apis.fleet.overrides import PatchOperation
from kubebus_schemas.apis.fleet.placement_status import ResourceIdentifier
from kubebus_schemas.apis.work import ORIGIN_ANNOTATION
from kubebus_schemas.core.documents import annotations_of, with_metadata
from kubebus_schemas.core.selectors import is_label_key
from kubebus_services.placement.envelopes import identifier_of
from kubebus_services.placement.overrides.rules import LABEL_VARIABLE, Override

_VARIABLE = re.compile(
    r"\$\{MEMBER-CLUSTER-NAME\}|" + re.escape(LABEL_VARIABLE) + r"(?P<key>[^}]*)(?P<end>\}?)"
)


class OverrideError(KubebusError):
    pass


@dataclass(frozen=True)
class Patcher:
    overrides: Sequence[Override]
    """Those that are pinned for the cluster."""
    cluster: str
    labels: Mapping[str, str]

    def overridden(self, manifests: Sequence[Json]) -> list[Json]:
        """The manifests themselves are not changed, because all clusters share them."""
        for each in self.overrides:
            if each.error:
                raise OverrideError(f"{each}: {each.error}")
        if not self.overrides:
            return list(manifests)
        ordered = sorted(self.overrides, key=lambda each: each.order)
        return [kept for each in manifests if (kept := self._override(each, ordered)) is not None]

    def _override(self, manifest: Json, overrides: Sequence[Override]) -> Json | None:
        placed = identifier_of(manifest)
        if placed is None or not (covering := [o for o in overrides if o.covers(placed)]):
            return manifest
        _check_selectors(covering, placed)
        rules = [(each, *rule) for each in covering for rule in each.rules_for(self.labels)]
        if any(rule.override_type == "Delete" for _, _, rule in rules):
            return None
        patched = copy.deepcopy(manifest)
        for override, position, rule in rules:
            for at, operation in enumerate(rule.json_patch_overrides):
                try:
                    self._apply(operation, patched)
                except OverrideError as error:
                    where = f"overrideRules[{position}].jsonPatchOverrides[{at}]"
                    raise OverrideError(f"{override}: {where} fails on {placed}: {error}") from None
        # A patch may replace all annotations, and the agent needs this one to see a recreation.
        if origin := annotations_of(manifest).get(ORIGIN_ANNOTATION):
            annotations = annotations_of(patched) | {ORIGIN_ANNOTATION: origin}
            return with_metadata(patched, annotations=annotations)
        return patched

    def _apply(self, operation: PatchOperation, manifest: Json) -> None:
        step = {"op": operation.op, "path": operation.path}
        if operation.op != "remove":
            step["value"] = self._expanded(operation.value)
        try:
            jsonpatch.apply_patch(manifest, [step], in_place=True)
        except (jsonpatch.JsonPatchException, JsonPointerException, ValueError):
            if operation.op == "add":
                raise OverrideError(
                    f"it has no parent for {operation.path}; add that first"
                ) from None
            raise OverrideError(f"it has no {operation.path} to {operation.op}") from None
        for name in ("labels", "annotations") if operation.path.startswith("/metadata/") else ():
            texts = manifest["metadata"].get(name) or {}
            if not (isinstance(texts, dict) and all(isinstance(v, str) for v in texts.values())):
                raise OverrideError(f"its {name} would not all be text; put the value in quotes")

    def _expanded(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._expanded(name): self._expanded(inner) for name, inner in value.items()}
        if isinstance(value, list):
            return list(map(self._expanded, value))
        return _VARIABLE.sub(self._value_of, value) if isinstance(value, str) else value

    def _value_of(self, variable: re.Match[str]) -> str:
        if (key := variable["key"]) is None:
            return self.cluster
        if not (variable["end"] and is_label_key(key)):
            raise OverrideError(f"its value has {LABEL_VARIABLE} without a label's key and a }}")
        if key not in self.labels:
            raise OverrideError(f"the member has no label {key}; add it, or narrow the rule")
        return self.labels[key]


def _check_selectors(overrides: Sequence[Override], placed: ResourceIdentifier) -> None:
    naming = [each for each in overrides if each.naming(placed)]
    if naming[1:]:
        raise OverrideError(f"{naming[0]} and {naming[1]} both name {placed}; merge the two")
    for each in naming:
        # Placing the object without its override would be a wrong result that nothing reports.
        if all(selector.version != placed.version for selector in each.naming(placed)):
            raise OverrideError(f"{each} names {placed} in another version; write {placed.version}")
