"""How a rollout or an update run gives a binding its content, and sees the outcome. No I/O."""

import msgspec
from msgspec.structs import replace

from kubebus import Json
from kubebus_schemas.apis.fleet.meta import Conditions
from kubebus_schemas.apis.fleet.snapshots import OVERRIDE_INPUTS_ANNOTATION, Binding, BindingSpec
from kubebus_schemas.apis.fleet.work import ApplyStrategy
from kubebus_schemas.core.patches import merge_patch
from kubebus_services.placement.conditions import find
from kubebus_services.placement.overrides.pins import Pin


def bound(spec: BindingSpec, snapshot: str, pin: Pin, strategy: ApplyStrategy) -> BindingSpec:
    return replace(
        spec,
        state="Bound",
        resource_snapshot_name=snapshot,
        cluster_resource_override_snapshots=pin.cluster_scoped,
        resource_override_snapshots=pin.namespaced,
        apply_strategy=strategy,
    )


def binding_patch(
    binding: Binding, snapshot: str, pin: Pin, strategy: ApplyStrategy, annotations: Json
) -> Json:
    specs = binding.spec, bound(binding.spec, snapshot, pin, strategy)
    return {
        "metadata": {"annotations": annotations | {OVERRIDE_INPUTS_ANNOTATION: pin.inputs or None}},
        "spec": merge_patch(*map(msgspec.to_builtins, specs)),
    }


def started_message(pin: Pin) -> str:
    """The message of RolloutStarted=True. A pin can change while the generation does not."""
    overrides = f", with revision {pin.revision} of its overrides" if pin.revision else ""
    return f"it has been given the latest snapshot{overrides}"


def describes_another_pin(conditions: Conditions, pin: Pin) -> bool:
    """Whether the conditions say that the rollout has started, but with other overrides."""
    started = find(conditions, "RolloutStarted")
    return bool(started and started.status == "True" and started.message != started_message(pin))


def current_conditions(binding: Binding) -> Conditions:
    """Its conditions, if they are about the content that it has now."""
    conditions, generation = binding.status.conditions, binding.metadata.generation
    if describes_another_pin(conditions, Pin.of(binding)):
        return ()
    return tuple(each for each in conditions if each.observed_generation == generation)
