"""Chooses the instances to scale in, and removes each one's pod, claims and ID in turn. No I/O."""

from kubebus import RecordEvent
from kubebus_schemas.apis.kusionstack.pod_lifecycle import OperationType, marked_to_delete
from kubebus_services.collaset.model import podutil
from kubebus_services.collaset.model.availability import in_service, was_ever_in_service
from kubebus_services.collaset.model.claimutil import detach_claim, retention
from kubebus_services.collaset.model.instances import paired_ids, replica_revisions
from kubebus_services.collaset.scale.replacement import end_pair
from kubebus_services.collaset.scale.state import ScaleState


def choose_victims(state: ScaleState) -> list[int]:
    """A scale-in that has begun is never cancelled, whatever `replicas` says by now."""
    replicas = [id for id in replica_revisions(state.instances) if not state.is_scaling_in(id)]
    surplus = 0 if state.spec.paused else len(replicas) - state.replicas
    pairs, chosen = paired_ids(state.instances), set()
    if surplus > 0:
        deferred = {origin for origin, new in pairs.items() if _is_deferred(state, origin, new)}
        replicas.sort(key=lambda id: _victim_order(state, id, id in deferred))
        chosen = set(replicas[:surplus]) - deferred
        pods = (state.pods[id] for id in chosen & state.pods.keys())
        state.plan.drains_serving_pods = any(map(in_service, pods))
    for origin in chosen & pairs.keys():
        end_pair(state, keep=origin, drop=pairs[origin], replaced=False)
    return [id for id in state.instances if id in chosen or state.is_scaling_in(id)]


def _is_deferred(state: ScaleState, origin: int, replacement: int) -> bool:
    """Whether a request to delete or exclude the pair has to wait until it is a single pod."""
    pods = [state.pods[id] for id in (origin, replacement) if id in state.pods]
    named = [pod for pod in pods if pod.name in state.pod_to_delete]
    excluded = any(pod.name in state.to_exclude for pod in pods)
    return pods[0] not in named and (bool(named) or excluded)


def _victim_order(state: ScaleState, id: int, deferred: bool) -> tuple[object, ...]:
    pod, instance = state.pods.get(id), state.instances[id]
    # An origin is marked for deletion too, but that removes no replica.
    marked = pod is not None and marked_to_delete(pod) and not instance.is_origin
    if marked or (pod and pod.name in state.pod_to_delete):
        rank = 0
    elif deferred:
        rank = 1
    elif pod is None and (instance.just_created or not instance.pod_name):
        rank = 2
    else:
        rank = 3
    # Clients know these pods by number, so the highest goes, as from a StatefulSet.
    if podutil.has_sequence_names(state.collaset):
        return rank, -id
    # Taking a broken pod that has been in service would free its slot for the rollout to break
    # another, so new instances go before it.
    served = was_ever_in_service(instance, pod)
    if pod is None:
        return rank, served, False, -id
    order = podutil.disruption_order(state.collaset, pod, id)
    return rank, served, True, pod.ready, in_service(pod), not podutil.is_updating(pod), *order


def remove_instance(state: ScaleState, id: int) -> None:
    """Takes the next step: drains the pod, deletes it, or frees the ID."""
    pod, plan = state.pods.get(id), state.plan
    delay = state.spec.scale_strategy.operation_delay_seconds
    if pod is None:
        _free_id(state, id)
    elif not podutil.is_scaling_in(pod):
        labels = podutil.operation(pod).begin(OperationType.SCALE_IN, state.now, deletes=True)
        began = RecordEvent("BeginScaleInLifecycle", "draining the pod, to scale in", about=pod)
        plan.label(pod, labels, began)
    elif pod.name not in plan.pod_patches and plan.check_drained(pod, delay, state.now):
        state.instances[id].scaling_in = True
        plan.delete(pod, RecordEvent("TargetDeleted", f"deleted pod {pod.name}, to scale in"))


def _free_id(state: ScaleState, id: int) -> None:
    """Deletes or detaches the claims first, so that a crash cannot leave them behind.

    This is the only place where a CollaSet plans the deletion of a PersistentVolumeClaim, and
    `client.change_children` sends it. Those of a deleted set are left to the garbage collector: see
    `finalize`.
    """
    instance, claims = state.instances[id], state.claims.owned(id)
    # Kuperator leaves entries that record no pod and no scale-in. Their claims must stay.
    was_in_use = instance.scaling_in or instance.pod_name
    unused = [claim for claim in claims if claim.name not in state.inputs.claims_in_use]
    if was_in_use and unused and retention(state.collaset).when_scaled == "Delete":
        instance.scaling_in = True
        state.plan.claim_deletions += unused
    elif instance.replaced and claims:
        state.plan.claim_patches += [detach_claim(each, "Replaced") for each in claims]
    else:
        state.free_id(id)
