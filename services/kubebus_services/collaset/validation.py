"""What stops both services from acting on a set. Upstream's CRD refuses none of it."""

from kubebus import Stalled
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.pod_lifecycle import CONTROL
from kubebus_services.collaset.pool import Pool
from kubebus_services.collaset.vocabulary import INSTANCE_ID, REVISION_LABEL


def check_spec(collaset: CollaSet) -> None:
    spec = collaset.spec
    metadata, pod_spec = spec.template.get("metadata"), spec.template.get("spec", {})
    labels = metadata.get("labels") if isinstance(metadata, dict) else None
    if not labels or not isinstance(labels, dict):
        raise _invalid("spec.template.metadata.labels is missing; give the pods labels")
    if not isinstance(pod_spec, dict):
        raise _invalid("spec.template.spec is not an object; give it a pod's spec")
    if not str(spec.selector):
        raise _invalid("spec.selector is empty; give it matchLabels or matchExpressions")
    # Every pod gets these labels, whatever the template says. A pod that the selector then
    # rejected would be released and replaced, without end.
    tested = {*spec.selector.match_labels, *(each.key for each in spec.selector.match_expressions)}
    if reserved := sorted(tested & {INSTANCE_ID, REVISION_LABEL}):
        raise _invalid(f"spec.selector tests {reserved[0]}, which kubebus sets; use another label")
    if not (spec.selector.matches(labels) and spec.selector.matches(labels | {CONTROL: "true"})):
        raise _invalid(
            "spec.selector does not match spec.template.metadata.labels; make them agree"
        )


def check_supported(collaset: CollaSet, pool: Pool) -> None:
    spec = collaset.spec
    replacing = {"ReplaceNewPodID", "ReplaceOriginPodID"}
    asked_for = {
        "spec.volumeClaimTemplates": spec.volume_claim_templates,
        "spec.scaleStrategy.podToExclude": spec.scale_strategy.pod_to_exclude,
        "spec.scaleStrategy.podToInclude": spec.scale_strategy.pod_to_include,
        "spec.namingStrategy.podNamingSuffixPolicy: PersistentSequence": (
            spec.naming_strategy.pod_naming_suffix_policy == "PersistentSequence"
        ),
        "a pod replacement in the ResourceContext": any(
            replacing & data.keys() for data in pool.own.values()
        ),
    }
    for feature, present in asked_for.items():
        if present:
            raise unsupported(feature)


def unsupported(feature: str) -> Stalled:
    return Stalled(
        "UnsupportedField", f"{feature} is not supported, so pods are left as they are; remove it"
    )


def _invalid(message: str) -> Stalled:
    return Stalled("InvalidSpec", message)
