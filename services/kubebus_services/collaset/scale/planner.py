"""Decides which instances a set has, and which pods and claims are created or removed. No I/O.

Replicas are counted in instances, never in pods. A pod that the update service has deleted leaves
an instance that needs a new pod, and so cannot be mistaken for a scale-in.
"""

from collections.abc import Sequence
from datetime import datetime

from kubebus_schemas.apis.kusionstack import pod_lifecycle as lifecycle
from kubebus_schemas.collaset import INSTANCE_ID, CollaSet, CollaSetStatus
from kubebus_schemas.kinds import Pod
from kubebus_services.collaset.model import availability, podutil
from kubebus_services.collaset.model.claimutil import adopt_claim, mounted_by
from kubebus_services.collaset.model.instances import context_name
from kubebus_services.collaset.model.patches import remove_owners
from kubebus_services.collaset.scale import adoption, pod_failures, replacement, scale_in, scale_out
from kubebus_services.collaset.scale.state import ScaleInputs, ScalePlan, ScaleState


def scale_status(collaset: CollaSet, pods: Sequence[Pod], now: datetime) -> CollaSetStatus:
    live = podutil.live_pods(collaset, pods)
    terminating = sum(pod.deleting for pod in pods)
    return CollaSetStatus(
        # Under PersistentSequence a terminating pod still has the name that its successor needs.
        replicas=len(live) + (terminating if podutil.has_sequence_names(collaset) else 0),
        scheduled_replicas=sum(map(podutil.is_scheduled, live)),
        ready_replicas=sum(pod.ready for pod in live),
        available_replicas=sum(availability.is_available(collaset, pod, now) for pod in live),
        terminating_replicas=terminating,
        selector=str(collaset.spec.selector),
    )


def plan_scale(inputs: ScaleInputs) -> ScalePlan:
    """A pure function: the same inputs give the same plan, and are left unchanged."""
    state = ScaleState(inputs)
    _warn_of_ignored_flags(state)
    _match_pods_to_ids(state)
    pod_failures.record_failures(state)
    scale_out.record_pods(state.instances, state.pods)
    replacement.restore_lost_pairs(state)
    replacement.advance_pairs(state)
    adoption.include(state)
    adoption.exclude(state)
    victims = scale_in.choose_victims(state)
    for id in victims:
        scale_in.remove_instance(state, id)
    removed = set(victims)
    staying = [id for id in state.pods if id not in removed and not state.is_leaving(id)]
    for id in staying:
        _keep_instance(state, id)
    if not state.spec.paused:
        scale_out.add_instances(state)
        replacement.begin_pairs(state, staying)
    replacement.label_pairs(state, staying)
    scale_out.plan_creations(state)
    pod_failures.report_failures(state)
    if moment := availability.next_available_at(state.collaset, state.pods.values(), state.now):
        state.plan.requeue_times.append(moment)
    state.plan.staying = {id: pod for id, pod in state.pods.items() if not state.is_leaving(id)}
    return state.plan


def _warn_of_ignored_flags(state: ScaleState) -> None:
    for id, instance in state.instances.items():
        for key, value in instance.ignored_flags.items():
            state.plan.warn(
                "InvalidContextEntry",
                f"entry {id} of ResourceContext {context_name(state.collaset)} has {key}: "
                f'{value[:63]!r}, which is ignored as it is not "true"; remove that key',
            )


def _match_pods_to_ids(state: ScaleState) -> None:
    """Gives every live pod an instance. Of several pods with one ID, only the oldest stays."""
    without_id = []
    for id, group in podutil.by_instance_id(_filter_live_pods(state)).items():
        if id is None or id in state.inputs.stored.foreign:
            without_id += group
            continue
        # Creation times are in whole seconds, so the pod that the instance names wins a tie.
        recorded = state.instances[id].pod_name if id in state.instances else None
        oldest = group[0].metadata.creation_timestamp
        tied = [pod for pod in group if pod.metadata.creation_timestamp == oldest]
        kept = next((pod for pod in tied if pod.name == recorded), group[0])
        _assign(state, id, kept)
        state.plan.pod_deletions += [pod for pod in group if pod is not kept]
        state.plan.deletes_duplicates |= len(group) > 1
    named = {state.instances[id].pod_name: id for id in reversed(state.ids_without_pod())}
    for pod in without_id:
        _renumber(state, pod, named.get(pod.name))


def _filter_live_pods(state: ScaleState) -> list[Pod]:
    """Releases unselected pods. A finished pod is deleted if it holds a claim or a name."""
    live, reuses_names = [], podutil.has_sequence_names(state.collaset)
    for pod in state.inputs.pods:
        if podutil.is_live(state.collaset, pod):
            live.append(pod)
        elif pod.deleting:
            continue
        elif not state.spec.selector.matches(pod.labels):
            state.plan.patch(pod, remove_owners(state.collaset.metadata.uid))
        elif reuses_names or mounted_by(pod) & state.claims.terminating:
            state.plan.delete(pod)
    return live


def _renumber(state: ScaleState, pod: Pod, named_by: int | None) -> None:
    """Gives the pod a new ID. Its claims move first, because only its old ID identifies them."""
    old = podutil.instance_id(pod)
    claims = [] if old is None else state.claims.owned(old)
    id = state.free_id_without_claims() if named_by is None else named_by
    _assign(state, id, pod)
    mounted = mounted_by(pod)
    if moving := [claim for claim in claims if claim.name in mounted]:
        state.plan.claim_patches += [adopt_claim(state.collaset, claim, id) for claim in moving]
    else:
        state.plan.label(pod, {INSTANCE_ID: str(id)})


def _assign(state: ScaleState, id: int, pod: Pod) -> None:
    state.pods[id] = pod
    if id not in state.instances:
        state.add_instance(id, podutil.revision_of(pod) or state.history.current)


def _keep_instance(state: ScaleState, id: int) -> None:
    """For an instance that stays: honours `podToDelete`, and says what its pod waits for."""
    pod, instance, plan = state.pods[id], state.instances[id], state.plan
    if pod.name not in state.pod_to_delete:
        instance.pod_name_spared = False
    if not availability.was_ever_in_service(instance, pod) and lifecycle.CREATING not in pod.labels:
        # `record_pods` has marked the instance, but PodTransitionRules read only the pod's label.
        plan.label(pod, {lifecycle.CREATING: lifecycle.nanoseconds(state.now)})
    if lifecycle.marked_to_delete(pod):
        plan.block_on_drain(pod)
    elif state.is_in_pod_to_delete(id) and instance.is_replacement:
        plan.block(pod, "the pod that it replaces, which has to go first")
    elif state.is_in_pod_to_delete(id) and not state.spec.paused:
        plan.drain_and_delete(pod, state.now)
    elif availability.in_service(pod):
        if not availability.is_available(state.collaset, pod, state.now):
            plan.block(pod, f"minReadySeconds ({state.spec.min_ready_seconds})")
    elif podutil.operation(pod).type is None:
        started = pod.status.phase != "Pending"
        gated = started and (pod.ready or not pod.status.holds(lifecycle.GATE))
        if gated and not podutil.failing_container(pod):
            plan.block(pod, "being put into service", lifecycle.SERVICE)
        else:
            plan.block(pod, podutil.why_not_ready(pod))
