"""Which override snapshots a binding pins, and with which of the member's labels. No I/O."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from kubebus import Key, Struct
from kubebus_schemas.apis.fleet.placement_status import NamespacedName, ResourceIdentifier
from kubebus_schemas.apis.fleet.snapshots import OVERRIDE_INPUTS_ANNOTATION, Binding
from kubebus_schemas.core.documents import digest
from kubebus_services.placement.overrides.rules import Override


class Inputs(Struct):
    """It crosses the bus, so it names the snapshots by UID, and not by a hash of their values."""

    uids: str
    labels: dict[str, str]


class Pin(NamedTuple):
    cluster_scoped: tuple[str, ...] = ()
    namespaced: tuple[NamespacedName, ...] = ()
    inputs: str = ""
    """The `Inputs` as JSON."""

    @staticmethod
    def of(binding: Binding) -> "Pin":
        spec, annotations = binding.spec, binding.metadata.annotations
        names = spec.cluster_resource_override_snapshots, spec.resource_override_snapshots
        return Pin(*names, annotations.get(OVERRIDE_INPUTS_ANNOTATION, "")) if any(names) else Pin()

    @property
    def keys(self) -> list[Key]:
        namespaced = (Key(each.namespace, each.name) for each in self.namespaced)
        return [*(Key("", name) for name in self.cluster_scoped), *namespaced]

    @property
    def revision(self) -> str:
        """It changes with anything that could change a manifest, and is empty with no override."""
        return digest(self)[:16] if self.keys else ""

    def labels_if_of(
        self, overrides: Sequence[Override], current: Mapping[str, str]
    ) -> Mapping[str, str] | None:
        """The pinned labels, or `None` if these are not the snapshots that were pinned.

        A controller other than ours pins only names, and then the `current` labels count.
        """
        try:
            inputs = msgspec.json.decode(self.inputs, type=Inputs)
        except msgspec.DecodeError:
            return current
        return inputs.labels if inputs.uids == _uids(overrides) else None


def applicable(
    overrides: Iterable[Override], placement: Key, placed: Sequence[ResourceIdentifier]
) -> list[Override]:
    return [o for o in overrides if o.is_for(placement) and any(map(o.covers, placed))]


def pin_for(overrides: Iterable[Override], labels: Mapping[str, str]) -> Pin:
    """Pins those with a rule for the cluster. One that is not valid may be meant for any."""
    return pin_all([each for each in overrides if each.error or each.rules_for(labels)], labels)


def pin_all(overrides: Sequence[Override], labels: Mapping[str, str]) -> Pin:
    if not (ordered := sorted(overrides, key=lambda each: each.order)):
        return Pin()
    used = {k: v for k, v in sorted(labels.items()) if any(k in o.label_keys for o in ordered)}
    return Pin(
        tuple(each.snapshot for each in ordered if each.snapshot and not each.key.namespace),
        tuple(
            NamespacedName(o.key.namespace, o.snapshot)
            for o in ordered
            if o.snapshot and o.key.namespace
        ),
        msgspec.json.encode(Inputs(_uids(ordered), used)).decode(),
    )


def _uids(overrides: Iterable[Override]) -> str:
    return digest(sorted(each.snapshot_uid for each in overrides))[:16]
