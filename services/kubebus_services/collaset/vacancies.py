"""The scale planner's part in adding IDs, and in naming the pod for each that has none. No I/O."""

import itertools

from kubebus_schemas.collaset import JUST_CREATED, ORIGIN_ID
from kubebus_schemas.kinds import Pod
from kubebus_services.collaset import pods as pod_facts
from kubebus_services.collaset.plan import Blocked
from kubebus_services.collaset.pool import Entries, partners, replica_pins
from kubebus_services.collaset.roster import Roster
from kubebus_services.collaset.vocabulary import (
    INCLUDING,
    PIN,
    POD_NAME,
    POD_NAME_SPARED,
    POD_NAME_UNUSED,
    RECREATING,
    TRUE,
)


def note_pods(entries: Entries, holders: dict[int, Pod]) -> None:
    """Records in the entries that these IDs have these live pods."""
    newcomers = 0
    for id, pod in holders.items():
        entry = entries[id]
        entry[POD_NAME] = pod.name
        entry.pop(POD_NAME_UNUSED, None)
        entry.pop(INCLUDING, None)
        newcomers += entry.pop(JUST_CREATED, None) is not None
        if pod_facts.revision_of(pod) == entry.get(PIN):
            entry.pop(RECREATING, None)
    # A new ID's pod may have taken the room that a recreation freed. The rollout must not then
    # wait for room that will never come, so the recreation becomes the one that is owed a pod.
    displaced = [data for id, data in entries.items() if RECREATING in data and id not in holders]
    for entry in displaced[:newcomers]:
        entry[JUST_CREATED] = entry.pop(RECREATING)


def presumed_live(entries: Entries, holders: dict[int, Pod]) -> list[Pod]:
    """The pods whose room `note_pods` would take to be untouched by a new ID's pod."""
    if not any(JUST_CREATED in entries[id] for id in holders):
        return []
    return [pod for id, pod in holders.items() if RECREATING in entries[id]]


def add_ids(roster: Roster) -> None:
    spec, history = roster.spec, roster.history
    # An ID that is leaving holds its place until it is free, so that the new pod can have it.
    places = len(roster.entries) - len(partners(roster.entries))
    new_ids = list(itertools.islice(roster.free_ids(), max(0, spec.replicas - places)))
    if not new_ids:
        return
    rolling = spec.update_strategy.rolling_update
    wanted = 0 if rolling.by_label else spec.replicas - rolling.by_partition.partition
    spent = sum(any(map(history.is_updated, p)) for p in replica_pins(roster.entries).values())
    for rank, id in enumerate(reversed(new_ids)):
        pin = history.updated if rank < wanted - spent else history.current
        roster.record(id, pin, {JUST_CREATED: TRUE})


def fill(roster: Roster) -> None:
    entries, plan = roster.entries, roster.plan
    taken = {*roster.pod_names, *(data.get(POD_NAME, "") for data in entries.values())}
    taken |= roster.to_delete
    # The pod that is coming may make a new ID surplus.
    including = any(INCLUDING in data for data in entries.values())
    for id in sorted(roster.vacant(), key=lambda id: RECREATING not in entries[id]):
        entry = entries[id]
        if roster.is_leaving(id) or INCLUDING in entry or (including and JUST_CREATED in entry):
            continue
        if roster.spec.paused and not entry.keys() & {RECREATING, ORIGIN_ID}:
            plan.blocked.append(Blocked(f"instance/{id}", "spec.paused"))
            continue
        entry[PIN] = roster.history.for_pin(entry.get(PIN, ""))
        name = _next_name(roster, id, taken)
        if name in roster.pod_names:
            plan.blocked.append(Blocked(f"instance/{id}", f"the earlier pod {name} going"))
            continue
        if (name, TRUE) != (entry.get(POD_NAME), entry.get(POD_NAME_UNUSED)):
            if (previous := entry.get(POD_NAME)) and previous not in roster.pod_names:
                plan.presumed_gone.append(previous)
            entry |= {POD_NAME: name, POD_NAME_UNUSED: TRUE}
            taken.add(name)
        if name in roster.to_delete:
            entry[POD_NAME_SPARED] = TRUE
        plan.creations.append(id)
        plan.presumes_no_claims |= None in roster.claims.for_pod(id, entry[PIN]).values()


def _next_name(roster: Roster, id: int, taken: set[str]) -> str:
    if pod_facts.names_by_id(roster.collaset):
        return pod_facts.sequence_name(roster.collaset, id)
    entry = roster.entries[id]
    name = entry.get(POD_NAME, "")
    spent = name in roster.pod_names or name in roster.to_delete or POD_NAME_UNUSED not in entry
    return pod_facts.random_name(roster.collaset, taken) if spent or not name else name
