"""Decides which faults come when, and which of them may overlap. No I/O."""

from typing import NamedTuple


class Footprint(NamedTuple):
    disturbs: frozenset
    needs: frozenset
    """What no other fault may disturb meanwhile, or this one could not be injected or seen."""

    def clashes_with(self, other):
        return bool(self.disturbs & (other.disturbs | other.needs) or self.needs & other.disturbs)


def _footprint(disturbs="", needs=""):
    return Footprint(frozenset(disturbs.split()), frozenset(needs.split()))


# Several faults may each take one replica, because no replica is picked twice in a batch.
_ONE_REPLICA = _footprint(needs="replicas")
FOOTPRINTS = {
    **dict.fromkeys(["kill", "terminate", "freeze", "starve_a_replica"], _ONE_REPLICA),
    "starve_everything": _footprint("replicas members"),
    **dict.fromkeys(
        ["restart_nats", "wipe_nats", "lose_a_nats_node", "fill_the_disk"], _footprint("nats")
    ),
    **dict.fromkeys(["fill_a_stream", "store_junk"], _footprint("streams", needs="nats")),
    "restart_api_server": _footprint("api"),
    "compact_history": _footprint("api links"),
    "reinstall_a_crd": _footprint("crds", needs="api"),
    **dict.fromkeys(["throttle", "lose_replies"], _footprint("proxies", needs="api")),
    "slow_api_server": _footprint("proxies", needs="api crds"),
    **dict.fromkeys(["cut_a_link", "stall_a_link"], _footprint("links")),
    "hang_a_webhook": _footprint("webhook", needs="api crds"),
    "enormous_objects": _footprint("enormous", needs="api crds webhook members"),
    **dict.fromkeys(
        ["cut_off_a_member", "kill_an_agent", "freeze_an_agent"], _footprint("members")
    ),
    "unjoin_and_join": _footprint("members", needs="api"),
}


def schedule(kinds, count, random):
    """Every kind comes once, in a random order, before any comes again."""
    order = []
    while kinds and len(order) < count:
        order += random.sample(kinds, len(kinds))
    return order[:count]


def batches(names, at_once):
    """Puts each fault in the first batch that has room, and nothing that clashes with it."""
    found = []
    for name in names:
        for batch in found:
            clashes = (FOOTPRINTS[name].clashes_with(FOOTPRINTS[other]) for other in batch)
            if len(batch) < at_once and not any(clashes):
                batch.append(name)
                break
        else:
            found.append([name])
    return found
