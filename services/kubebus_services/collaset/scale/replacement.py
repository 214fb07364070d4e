"""Replaces a pod (the origin) with a pod of a new instance (the replacement). No I/O.

The two instances name each other, and that is the record of the pair. The pods' labels are a copy.
"""

from collections import Counter

from kubebus_schemas.apis.kusionstack.pod_lifecycle import marked_to_delete
from kubebus_schemas.kinds import Pod
from kubebus_services.collaset.model import availability, labels
from kubebus_services.collaset.model.instances import paired_ids
from kubebus_services.collaset.model.podutil import marked_to_replace, revision_of
from kubebus_services.collaset.scale.context_size import TEMPORARY_BYTES, entry_bytes
from kubebus_services.collaset.scale.state import ScaleState

_LONGEST_LABEL_VALUE = 63


def origin_label(name: str) -> str:
    return name[:_LONGEST_LABEL_VALUE].rstrip("-.")


def restore_lost_pairs(state: ScaleState) -> None:
    """If the context was lost, only the labels show that a replacement is not a surplus pod."""
    unrecorded = {str(id): id for id in state.pods.keys() - state.inputs.stored.own.keys()}
    for origin, pod in state.pods.items():
        id = unrecorded.get(pod.labels.get(labels.PAIR_REPLACEMENT_ID, ""))
        named = None if id is None else state.pods[id].labels.get(labels.PAIR_ORIGIN_NAME)
        if id is not None and named == origin_label(pod.name):
            _pair(state, origin, id)


def _pair(state: ScaleState, origin: int, replacement: int) -> None:
    state.instances[origin].replacement_id = replacement
    state.instances[replacement].origin_id = origin


def _unpair(state: ScaleState, *ids: int) -> None:
    for id in ids:
        state.instances[id].replacement_id = state.instances[id].origin_id = None


def end_pair(state: ScaleState, *, keep: int, drop: int, replaced: bool = True) -> None:
    """Dissolves the pair, and scales in one of its two instances."""
    _unpair(state, keep, drop)
    state.instances[drop].scaling_in = True
    state.instances[drop].replaced |= replaced


def advance_pairs(state: ScaleState) -> None:
    pairs = paired_ids(state.instances)
    _unpair(state, *(state.instances.keys() - pairs.keys() - set(pairs.values())))
    for origin, id in pairs.items():
        if state.is_scaling_in(origin) or state.is_scaling_in(id):
            end_pair(state, keep=origin, drop=id, replaced=False)
        elif origin in state.pods:
            _advance(state, origin, id)
        elif availability.was_ever_in_service(state.instances[id], state.pods.get(id)):
            end_pair(state, keep=id, drop=origin)
        else:
            end_pair(state, keep=origin, drop=id)  # The origin is created again, like any lost pod.


def _advance(state: ScaleState, origin: int, replacement: int) -> None:
    old, new = state.pods[origin], state.pods.get(replacement)
    if marked_to_delete(old):
        return
    revision = revision_of(new) if new else state.instances[replacement].revision
    serves = new is not None and availability.in_service(new) and not marked_to_delete(new)
    if marked_to_replace(old):
        wanted = state.history.equivalent(revision, _wanted_revision(state, old))
    else:
        wanted = serves  # The request was withdrawn, which is too late once the new pod serves.
    if not wanted:
        end_pair(state, keep=origin, drop=replacement)
    elif new and serves and availability.is_available(state.collaset, new, state.now):
        state.plan.drain_and_delete(old, state.now)
    else:
        state.plan.block(old, f"its replacement, instance {replacement}, becoming available")


def _wanted_revision(state: ScaleState, origin: Pod) -> str:
    requested = origin.labels.get(labels.REPLACED_BY_UPDATE) or revision_of(origin)
    return state.history.usable_or_updated(requested)


def begin_pairs(state: ScaleState, staying: list[int]) -> None:
    """Begins the next step's. Each revision has its own, so one that fails delays no other."""
    replacements = [each for each in state.instances.values() if each.is_replacement]
    pending = Counter(each.revision for each in replacements if each.just_created)
    size, under_way = entry_bytes(state.collaset, paired=True), bool(replacements)
    for id in staying:
        pod = state.pods[id]
        deleted = marked_to_delete(pod) or state.is_in_pod_to_delete(id)
        if deleted or state.instances[id].is_paired or not marked_to_replace(pod):
            continue
        revision = _wanted_revision(state, pod)
        if pending[revision] >= state.most_pending:
            state.plan.has_more = True
            state.plan.block(pod, "the replacements before it being created")
        # One pair is allowed in any case, so that the rollout ends.
        elif state.reserve(1, size, TEMPORARY_BYTES) or not under_way:
            replacement, under_way = state.free_id_without_claims(), True
            state.add_instance(replacement, revision).just_created = True
            _pair(state, id, replacement)
            pending[revision] += 1
        else:
            state.plan.block(pod, "room in the ResourceContext, once other replacements have ended")


def label_pairs(state: ScaleState, staying: list[int]) -> None:
    pairs = paired_ids(state.instances)
    ids = {origin: str(id) for origin, id in pairs.items()}
    origins = {id: origin for origin, id in pairs.items()}
    for id in staying:
        name = origin_label(state.pods[origins[id]].name) if id in origins else None
        wanted = {labels.PAIR_REPLACEMENT_ID: ids.get(id), labels.PAIR_ORIGIN_NAME: name}
        state.plan.label(state.pods[id], wanted)
