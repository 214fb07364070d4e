"""Releases running pods (`podToExclude`) and adopts them (`podToInclude`). No I/O.

The decision is first stored in the instance, and is then always completed: the claims change owner,
and then the pod does. So a crash never leaves a pod with one owner and its claims with another.
"""

from collections.abc import Sequence
from datetime import timedelta

from kubebus import Json
from kubebus_schemas.apis.kusionstack import pod_lifecycle as lifecycle
from kubebus_schemas.apis.kusionstack.instances import Instance
from kubebus_schemas.collaset import INSTANCE_ID, CollaSet
from kubebus_schemas.kinds import PersistentVolumeClaim, Pod
from kubebus_services.collaset.model import labels, podutil
from kubebus_services.collaset.model.claimutil import adopt_claim, release_claim
from kubebus_services.collaset.model.instances import Instances
from kubebus_services.collaset.model.patches import changed_entries, combine, remove_owners
from kubebus_services.collaset.model.plan import Blocked
from kubebus_services.collaset.scale.state import ScaleState

# A change to a pod that the set does not own triggers no reconcile, so it has to be polled.
_POLL_INTERVAL = timedelta(seconds=3)


def candidate_names(collaset: CollaSet, pods: Sequence[Pod], instances: Instances) -> list[str]:
    """The pods to fetch before planning: those to include that are not yet the set's."""
    asked = () if collaset.spec.paused else collaset.spec.scale_strategy.pod_to_include
    begun = (each.pod_name for each in instances.values() if each.including)
    return sorted({*asked, *begun} - {pod.name for pod in pods} - {""})


def include(state: ScaleState) -> None:
    begun = {each.pod_name: id for id, each in state.instances.items() if each.including}
    for name, pod, mounted in state.inputs.candidates:
        claims = [claim for claim in mounted if labels.CLAIM_HASH in claim.labels]
        if pod is None:
            state.plan.blocked.append(Blocked(f"pod/{name}", "podToInclude names no such pod"))
        elif refusal := _why_not_include(state.collaset, pod, claims, begun.get(name)):
            state.plan.warn("IncludeNotAllowed", f"pod {name} is not included, as {refusal}")
            state.plan.requeue_times.append(state.now + _POLL_INTERVAL)
        else:
            id = begun.pop(name) if name in begun else _begin_including(state, pod, claims)
            _adopt(state, id, pod, claims)
    for id in begun.values():  # These pods can no longer be included, so their claims are released.
        state.instances[id].including, state.instances[id].excluding = False, True


def _why_not_include(
    collaset: CollaSet, pod: Pod, claims: list[PersistentVolumeClaim], id: int | None
) -> str:
    if not lifecycle.CONTROLLED.matches(pod.labels):
        return f"it lacks the label {lifecycle.CONTROL}=true"
    if not collaset.spec.selector.matches(pod.labels):
        return f"its labels do not match the selector {collaset.spec.selector}"
    if not lifecycle.is_active(pod):
        return "it has stopped or is being deleted"
    for child in (pod, *claims):
        owner = podutil.controller_of(child)
        if owner and not (collaset.controls(child) and podutil.instance_id(child) == id):
            what = "it" if child is pod else f"its claim {child.name}"
            return f"{what} is controlled by {owner.kind} {owner.name}; exclude it there first"
    return ""


def _begin_including(state: ScaleState, pod: Pod, claims: list[PersistentVolumeClaim]) -> int:
    id = state.free_id_without_claims(besides=claims)
    instance = state.add_instance(id, podutil.revision_of(pod))
    instance.pod_name, instance.including = pod.name, True
    state.plan.presumes_no_claims = True
    return id


def _adopt(state: ScaleState, id: int, pod: Pod, claims: list[PersistentVolumeClaim]) -> None:
    collaset = state.collaset
    if unowned := [claim for claim in claims if not collaset.controls(claim)]:
        state.plan.claim_patches += [adopt_claim(collaset, claim, id) for claim in unowned]
    else:
        changes = {INSTANCE_ID: str(id), labels.ORPHANED: None, labels.TO_EXCLUDE: None}
        references = [collaset.controller_reference()]
        state.plan.patch(pod, {"metadata": {"labels": changes, "ownerReferences": references}})


def exclude(state: ScaleState) -> None:
    collaset, plan = state.collaset, state.plan
    for id, pod in state.pods.items():
        if not (state.is_leaving(id) or state.spec.paused):
            _begin_excluding(state, id, pod)
    for id in [id for id, each in state.instances.items() if each.excluding]:
        if claims := state.claims.owned(id):
            plan.claim_patches += [release_claim(collaset, each, orphaned=True) for each in claims]
        elif id in state.pods:
            plan.patch(state.pods[id], exclusion_patch(collaset, state.pods[id]))
        else:
            state.free_id(id)


def _begin_excluding(state: ScaleState, id: int, pod: Pod) -> None:
    if pod.name in state.to_exclude:
        if _is_being_removed(pod, state.instances[id]):
            state.plan.block(pod, "its replacement or deletion, which comes before its exclusion")
        else:
            state.instances[id].excluding = True
    elif labels.TO_EXCLUDE in pod.labels:
        refusal = podutil.why_not_exclude(state.collaset)
        state.plan.warn("ExcludeNotAllowed", f"pod {pod.name} is not excluded, as {refusal}")


def _is_being_removed(pod: Pod, instance: Instance) -> bool:
    deleted = lifecycle.marked_to_delete(pod) or podutil.is_scaling_in(pod)
    return instance.is_paired or deleted or podutil.marked_to_replace(pod)


def outliving_their_set(collaset: CollaSet, instances: Instances, pods: Sequence[Pod]) -> list[Pod]:
    """A request to exclude a pod still holds if the set is deleted before it is carried out."""
    asked, outliving = podutil.to_be_excluded(collaset, pods), []
    for pod in podutil.live_pods(collaset, pods):
        id = podutil.instance_id(pod)
        instance = instances[id] if id in instances else Instance()
        if instance.excluding or (pod.name in asked and not _is_being_removed(pod, instance)):
            outliving.append(pod)
    return outliving


def exclusion_patch(collaset: CollaSet, pod: Pod) -> Json:
    """It also ends any update of the pod, which would otherwise stay out of service for ever."""
    label = {"labels": changed_entries(pod.labels, {labels.ORPHANED: "true"})}
    metadata = combine(podutil.end_update(pod), label)
    return combine({"metadata": metadata}, remove_owners(collaset.metadata.uid))
