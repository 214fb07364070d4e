"""Adds instances, and chooses the name and revision of each pod that is missing. No I/O."""

import itertools
from collections import Counter, deque
from collections.abc import Iterator, Mapping

from kubebus import Failed
from kubebus_schemas.apis.kusionstack.instances import Instance
from kubebus_schemas.kinds import Pod
from kubebus_services.collaset.model import podutil
from kubebus_services.collaset.model.availability import stays_never_in_service, was_ever_in_service
from kubebus_services.collaset.model.claimutil import mounted_by
from kubebus_services.collaset.model.instances import Instances, paired_ids, replica_revisions
from kubebus_services.collaset.model.plan import WRITES_PER_STEP
from kubebus_services.collaset.model.pod_templates import sequence_name, unused_pod_name
from kubebus_services.collaset.scale import pod_failures
from kubebus_services.collaset.scale.context_size import SCALE_OUT_BYTES, context_full, entry_bytes
from kubebus_services.collaset.scale.state import FIRST_STEP, ScaleState

CANNOT_BE_CREATED = "its pod cannot be created"


def with_pod(instance: Instance, pod: Pod, *, capacity_contested: bool) -> Instance:
    """Returns the instance as it should be stored now that it has this live pod."""
    stuck = podutil.is_unschedulable(pod) or bool(podutil.failing_container(pod))
    may_go = stuck or capacity_contested or instance.is_replacement
    result = instance.copy()
    result.pod_name = pod.name
    result.pod_name_unused = result.including = result.just_created = False
    result.never_in_service = stays_never_in_service(instance, pod, pod_may_go=may_go)
    result.recreating = instance.recreating and podutil.revision_of(pod) != instance.revision
    return result


def record_pods(instances: Instances, pods: Mapping[int, Pod]) -> None:
    """Brings each instance up to date with its live pod.

    A new instance's pod may take the quota or the node that an older instance's pod has left. The
    older instance would then use up the rollout's budget for ever. So once the new pod is in
    service and the older one's has been refused, the older instance counts as the new one.
    """
    unplaced = unplaced_ids(instances, pods)
    refused = deque(
        id
        for id in unplaced
        if (podutil.is_unschedulable(pods[id]) if id in pods else instances[id].pod_name_unused)
    )
    lacking_room = len(unplaced)
    for id, pod in pods.items():
        was_new = instances[id].is_new and not instances[id].is_replacement
        instances[id] = with_pod(instances[id], pod, capacity_contested=lacking_room > 0)
        if was_new and lacking_room and was_ever_in_service(instances[id], pod):
            # Until it is known whether the older instance finds room, this one keeps the mark.
            marked = refused.popleft() if refused else id
            instances[marked].never_in_service = True
            if marked != id:
                lacking_room -= 1
                instances[marked].recreating = False


def unplaced_ids(instances: Instances, pods: Mapping[int, Pod]) -> list[int]:
    """The instances that have been in service and are to stay, but have no pod on a node."""
    return [
        id
        for id, instance in instances.items()
        if instance.is_member and not (instance.is_paired or podutil.is_scheduled(pods.get(id)))
        if was_ever_in_service(instance, pods.get(id))
    ]


def add_instances(state: ScaleState) -> None:
    """Adds the next step's. The last IDs get the updated revision, as the partition allows."""
    spec, history = state.spec, state.history
    # An instance that is leaving counts until its ID is free, so that the new pod can have that ID.
    present = len(state.instances) - len(paired_ids(state.instances))
    if (missing := state.replicas - present) <= 0:
        return
    pending = sum(each.just_created and not each.is_paired for each in state.instances.values())
    due = min(missing, state.most_pending - pending)
    count = state.reserve(due, entry_bytes(state.collaset), SCALE_OUT_BYTES)
    if not (count or pending):
        state.plan.failures.append(context_full(state.collaset, present, state.replicas))
    state.plan.has_more |= count < missing
    new_ids = sorted(itertools.islice(_ids_to_add(state), count))
    rolling, status = spec.update_strategy.rolling_update, state.collaset.status
    # A scale-out during a stuck rollout should add pods that work.
    stuck = history.is_stuck() and status.updated_ready_replicas < status.updated_replicas
    kept = rolling.by_partition.kept(state.replicas)
    wanted = 0 if rolling.by_label or stuck else state.replicas - kept
    revisions = replica_revisions(state.instances).values()
    updated = sum(any(map(history.is_updated, each)) for each in revisions)
    for rank, id in enumerate(reversed(new_ids), start=missing - count):
        revision = history.updated if rank < wanted - updated else history.current
        state.add_instance(id, revision).just_created = True


def _ids_to_add(state: ScaleState) -> Iterator[int]:
    """IDs with retained claims come first, unless the pods' names form an unbroken sequence."""
    claims, taken = state.claims, {*state.instances, *state.inputs.stored.foreign}
    in_sequence = podutil.has_sequence_names(state.collaset) and not claims.any_was_detached()
    retained = set() if in_sequence else claims.ids() - taken
    yield from sorted(retained)
    yield from (id for id in state.free_ids() if id not in retained)


def plan_creations(state: ScaleState) -> None:
    """Plans the next step's pods for instances that lack one, and records their names."""
    instances, plan = state.instances, state.plan
    taken = {*state.pod_names, *state.pod_to_delete, *(i.pod_name for i in instances.values())}
    # A pod that is being included may make a new instance surplus.
    including = any(each.including for each in instances.values())
    vacant = sorted(state.ids_without_pod(), key=lambda id: instances[id].is_new)
    # Each group has its own share of the step, so one that keeps failing delays no other.
    groups = len({creation_group(instances[id]) for id in vacant})
    writes_each = 1 + len(state.spec.volume_claim_templates)
    share = max(FIRST_STEP, WRITES_PER_STEP // writes_each // max(1, groups))
    planned: Counter[tuple[bool, str]] = Counter()
    for id in vacant:
        instance = instances[id]
        if not instance.is_member or (including and instance.just_created):
            continue
        begun = instance.pod_name or instance.recreating or instance.is_replacement
        if state.spec.paused and not begun:
            plan.block(id, "spec.paused")
            continue
        instance.revision = state.history.usable_or_updated(instance.revision)
        if pod_failures.check_backoff(state, id) or _check_still_mounted(state, id):
            continue
        if planned[creation_group(instance)] >= share:
            plan.has_more = True
            continue
        name = _next_name(state, id, taken)
        if name in state.pod_names:
            plan.block(id, f"the earlier pod {name} going")
            continue
        if name != instance.pod_name or not instance.pod_name_unused:
            if instance.pod_name and instance.pod_name not in state.pod_names:
                plan.presumed_gone.append(instance.pod_name)
            instance.pod_name, instance.pod_name_unused = name, True
            taken.add(name)
        instance.pod_name_spared |= name in state.pod_to_delete
        planned[creation_group(instance)] += 1
        lacks_claims = state.claims.lacks_any(id, instance.revision)
        refusal = state.inputs.refusals.get(instance.revision)
        if refusal and (lacks_claims or not refusal.of_claim):
            plan.block(id, CANNOT_BE_CREATED)
            plan.failures.insert(0, Failed("ScaleOutFailed", refusal.message))
        else:
            plan.creations.append(id)
            plan.presumes_no_claims |= lacks_claims


def creation_group(instance: Instance) -> tuple[bool, str]:
    return instance.is_new, instance.revision


def _check_still_mounted(state: ScaleState, id: int) -> bool:
    """Whether a released pod still mounts the instance's claim. Two pods must not write to it."""
    pod = state.released.get(state.instances[id].pod_name)
    if pod and (claims := mounted_by(pod) & {claim.name for claim in state.claims.of(id)}):
        message = (
            f"pod {pod.name}, which the set no longer selects, still runs with claim "
            f"{min(claims)}; delete the pod, and its successor starts"
        )
        state.plan.failures.append(Failed("ScaleOutFailed", message))
        return True
    return False


def _next_name(state: ScaleState, id: int, taken: set[str]) -> str:
    if podutil.has_sequence_names(state.collaset):
        return sequence_name(state.collaset, id)
    name, unused = state.instances[id].pod_name, state.instances[id].pod_name_unused
    if name and unused and name not in state.pod_names and name not in state.pod_to_delete:
        return name
    return unused_pod_name(state.collaset, f"{state.inputs.name_seed} {id}", taken)
