"""Simulations of a large set that is about to do one kind of work, and measures of a reconcile."""

import sys
from collections import Counter

from tests.support.sets import (
    ALL_AT_ONCE,
    AVAILABLE,
    INSTANCE_ID,
    RECREATE,
    availability,
    claim_template,
    name_of,
    retention,
    template,
)
from tests.unit.collaset.simulation import (
    CLAIMS,
    CONTEXTS,
    PODS,
    SETS,
    UNSCHEDULABLE,
    Simulation,
    patched,
)

REPLACE = {"podUpgradePolicy": "Replace"}
WITH_CLAIMS = {"volumeClaimTemplates": [claim_template()]}


class Name(str):
    """Its comparisons run as Python, so that a search of a list is counted although C does it."""

    __hash__ = str.__hash__

    def __eq__(self, other):
        return str.__eq__(self, other)


def names(count, prefix="web"):
    return [Name(f"{prefix}-{id}") for id in range(count)]


def put_all(sim, plural, documents):
    """Replaces a resource's objects at once. One write for each would take quadratic time."""
    store, objects = sim.store, {}
    for each in documents:
        store.version += 1
        name, version = each["metadata"]["name"], str(store.version)
        identity = {"uid": f"{plural}/{name}", "resourceVersion": version}
        objects[name] = each | {"metadata": each["metadata"] | identity}
    store.version += 1
    store.history[plural].append((store.version, objects))


def change_all(sim, plural, patch):
    put_all(sim, plural, [patched(each, patch) for each in sim.store[plural].values()])
    return sim


def label_all(sim, labels):
    return change_all(sim, PODS, {"metadata": {"labels": labels}})


def put_entries(sim, entries):
    contexts = [{"id": id, "data": data} for id, data in entries.items()]
    sim.store.patch("user", CONTEXTS, "web", {"spec": {"contexts": contexts}})
    return sim


def running(count, rules=None, **spec):
    """A set of available pods, which are copies of one that the services have made."""
    sim = Simulation(rules, replicas=1, **spec).settle()
    sim.store.pod_quota = sys.maxsize
    (pod,), claims, entry = sim.pods(), [*sim.store[CLAIMS].values()], sim.entries()[0]

    def copy(document, id, name):
        return patched(document, {"metadata": {"name": name, "labels": {INSTANCE_ID: str(id)}}})

    pods = [copy(pod, id, name) for id, name in enumerate(names(count))]
    for claim in claims:
        copies = [copy(claim, id, name) for id, name in enumerate(names(count, "data"))]
        put_all(sim, CLAIMS, copies)
        for each, name in zip(pods, names(count, "data"), strict=True):
            volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
            each["spec"] = each["spec"] | {"volumes": volumes}
    put_all(sim, PODS, pods)
    put_entries(sim, {id: entry | {"PodName": f"web-{id}"} for id in range(count)})
    return sim.edit(replicas=count)


def reconcile(sim, actor):
    """Runs one reconcile, and returns how many objects of each resource it wrote."""
    writes = Counter()
    sim.store.on_write = lambda author, plural, *_: writes.update([plural] * (author == actor))
    sim.interrupt(actor, sys.maxsize)
    return writes


def lines_run(call):
    """Counts the lines of the product's code that run, and the comparisons of names."""
    count = 0

    def trace(frame, event, _):
        nonlocal count
        code = frame.f_code
        if event == "call":
            count += code is Name.__eq__.__code__
            return trace if frame.f_globals["__name__"].startswith("kubebus") else None
        count += 1
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(earlier)
    return count


def _new_image(count, strategy, **spec):
    return running(count, updateStrategy=strategy, **spec).edit(template=template("app:v2"))


def _drained_for(sim, type):
    phases = {"operating": "1", "operation-type": type, "pre-checked": "1", "operate": "1"}
    labels = {f"{name}.podopslifecycle.kusionstack.io/collaset": v for name, v in phases.items()}
    return label_all(sim, labels | {AVAILABLE: None})


def _without_pods(sim):
    put_all(sim, PODS, [])
    return sim


def _asked_to_replace(count):
    """What `collaset-update` leaves if the image changes while `collaset-scale` is down."""
    sim = _new_image(count, REPLACE, **WITH_CLAIMS)
    reconcile(sim, "update")
    requests = {"to-replace": "1", "replaced-by-replace-update": sim.entries()[0]["Revision"]}
    return label_all(sim, {f"collaset.kusionstack.io/{k}": v for k, v in requests.items()})


def _deleted(sim):
    sim.store.delete("user", SETS, "web")
    return sim


def _to_include(count):
    sim = running(count, **WITH_CLAIMS)
    for plural in (PODS, CLAIMS):
        change_all(sim, plural, {"metadata": {"ownerReferences": None}})
    return put_entries(sim, {}).edit(scaleStrategy={"podToInclude": names(min(count, 1000))})


def _to_exclude(count):
    return running(count).edit(scaleStrategy={"podToExclude": names(min(count, 1000))})


def _capacity_taken(count):
    """Half of the pods are new and serve, and the older half found no node."""
    sim = running(count)
    pods, half = [*sim.store[PODS].values()], count // 2
    unplaced = [each | {"status": UNSCHEDULABLE} for each in pods[:half]]
    put_all(sim, PODS, unplaced + pods[half:])
    new = {"PodNeverInService": "true"}
    return put_entries(sim, {i: e | new if i >= half else e for i, e in sim.entries().items()})


def _waiting_at_a_rule(count):
    sim = running(count, {"rule": availability(maxUnavailableValue="90%")})
    phases = {"operating": "1", "operation-type": "update", "pre-check": "1"}
    labels = {f"{name}.podopslifecycle.kusionstack.io/collaset": v for name, v in phases.items()}
    # These go into the rule's status, which takes no subclass of str.
    pods = sim.store[PODS].values()
    put_all(sim, PODS, [patched(p, {"metadata": {"name": str(name_of(p))}}) for p in pods])
    return label_all(sim, labels)


def _failed(count):
    sequence = {"podNamingSuffixPolicy": "PersistentSequence"}
    return change_all(
        running(count, namingStrategy=sequence), PODS, {"status": {"phase": "Failed"}}
    )


JOBS = {
    "scale out": ("scale", lambda n: running(n, **WITH_CLAIMS).edit(replicas=2 * n)),
    "lost pods": ("scale", lambda n: _without_pods(running(n, **WITH_CLAIMS))),
    "failed pods": ("scale", _failed),
    "released pods": ("scale", lambda n: label_all(running(n, **WITH_CLAIMS), {"app": "other"})),
    "pods without an ID": ("scale", lambda n: label_all(running(n), {INSTANCE_ID: None})),
    "capacity taken": ("scale", _capacity_taken),
    "scale in": ("scale", lambda n: running(n).edit(replicas=1)),
    "scale in, drained": ("scale", lambda n: _drained_for(running(n).edit(replicas=0), "scale-in")),
    "scale in, claims": (
        "scale",
        lambda n: _without_pods(running(n, **WITH_CLAIMS, scaleStrategy=retention("Delete"))).edit(
            replicas=0
        ),
    ),
    "larger claims": (
        "scale",
        lambda n: running(n, **WITH_CLAIMS).edit(volumeClaimTemplates=[claim_template("2Gi")]),
    ),
    "in place": ("update", lambda n: _new_image(n, ALL_AT_ONCE)),
    "in place, drained": ("update", lambda n: _drained_for(_new_image(n, ALL_AT_ONCE), "update")),
    "in place, with a rule": (
        "update",
        lambda n: _new_image(n, {}, rules={"rule": availability(maxUnavailableValue="90%")}),
    ),
    "recreate": ("update", lambda n: _drained_for(_new_image(n, RECREATE), "update")),
    "replace, asking": ("update", lambda n: _new_image(n, REPLACE)),
    "replace, pairing": ("scale", _asked_to_replace),
    "include": ("scale", _to_include),
    "exclude": ("scale", _to_exclude),
    "exclude, with a new image": (
        "update",
        lambda n: _new_image(n, ALL_AT_ONCE).edit(
            scaleStrategy={"podToExclude": names(min(n, 1000), "gone")}
        ),
    ),
    "finalize": ("scale", lambda n: _deleted(running(n))),
    "finalize, claims": ("scale", lambda n: _deleted(running(n, **WITH_CLAIMS))),
    "finalize, excluding": ("scale", lambda n: _deleted(_to_exclude(n))),
    "transition rule": ("rules", _waiting_at_a_rule),
}
"""For each kind of work: the actor that does it, and how to make a set of n pods that needs it."""
