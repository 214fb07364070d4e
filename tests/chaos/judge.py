"""Reads the stored history of a namespace, and says what should not have happened. No I/O.

etcd numbers all writes in one sequence, so the histories of sets, contexts and pods can be merged.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.chaos.editor import IMAGE_ONLY, STILL
from tests.support.sets import AVAILABLE, id_of, labels_of, name_of, phase
from tests.support.witness import is_live


def version(document):
    return int(document["metadata"]["resourceVersion"])


def uid(document):
    return document["metadata"]["uid"]


def _container(pod_or_template):
    (container,) = pod_or_template["spec"]["containers"]
    return container["image"], container.get("env")


@dataclass
class _Set:
    name: str
    specs: list = field(default_factory=list)
    """Every spec that it has had, with the version at which it was replaced."""
    deleting: bool = False
    observed: int = 0
    may_create: int = 0
    may_scale_in: int = 0
    named: set = field(default_factory=set)


class Judge:
    def __init__(self, deleted_by_hand, late_windows):
        """`late_windows` are the ranges of versions in which a frozen replica's create may land."""
        self.violations = []
        self.counts = Counter()
        self._deleted_by_hand, self._late_windows = deleted_by_hand, late_windows
        self._sets, self._born = {}, {}
        self._recorded_names = defaultdict(set)
        self._live = defaultdict(set)
        self._late, self._was_available = set(), set()

    def review(self, sets, contexts, pods):
        events = [
            (version(document), handle, type, document)
            for handle, history in ((self._set, sets), (self._context, contexts), (self._pod, pods))
            for type, document in history
        ]
        for _, handle, type, document in sorted(events, key=lambda event: event[0]):
            handle(type, document)
        return self

    def _violation(self, document, what):
        self.violations.append(f"{name_of(document)} at version {version(document)}: {what}")

    def _set(self, type, document):
        state = self._sets.setdefault(uid(document), _Set(name_of(document)))
        spec = document["spec"]
        if not state.specs or state.specs[-1][0] != spec:
            change = spec["replicas"] - (state.specs[-1][0]["replicas"] if state.specs else 0)
            state.may_create += max(0, change)
            state.may_scale_in += max(0, -change)
            if state.specs:
                state.specs[-1][1] = version(document)
            state.specs.append([spec, float("inf")])
            state.named.update(spec.get("scaleStrategy", {}).get("podToDelete", ()))
        state.deleting |= type == "DELETED" or "deletionTimestamp" in document["metadata"]
        observed = document.get("status", {}).get("observedGeneration", 0)
        if observed < state.observed or observed > document["metadata"]["generation"]:
            self._violation(
                document, f"observedGeneration went from {state.observed} to {observed}"
            )
        state.observed = observed

    def _context(self, type, document):
        entries = [] if type == "DELETED" else document["spec"]["contexts"]
        self._recorded_names[name_of(document)] = {e["data"].get("PodName") for e in entries}

    def _pod(self, type, pod):
        owner = pod["metadata"]["ownerReferences"][0]["uid"]
        state, holders = self._sets[owner], self._live[owner, id_of(pod)]
        if type == "ADDED":
            self._created(state, pod, holders)
        elif uid(pod) in holders and (type == "DELETED" or not is_live(pod)):
            self._deleted(state, pod, holders)
            holders.discard(uid(pod))
        if AVAILABLE in labels_of(pod):
            self._was_available.add(uid(pod))
        elif state.name in STILL and not state.deleting and uid(pod) in self._was_available:
            self._violation(pod, "a pod of an unedited set was taken out of service")

    def _created(self, state, pod, holders):
        self.counts["pods created"] += 1
        # A name that was already used once, or that its ID has moved on from, is a late create's.
        reused = any(name == name_of(pod) for name, _ in self._born.values())
        stale = reused or name_of(pod) not in self._recorded_names[state.name]
        self._born[uid(pod)] = name_of(pod), version(pod)
        if stale and any(first <= version(pod) <= last for first, last in self._late_windows):
            self.counts["late creates"] += 1
            self._late.add(uid(pod))
            state.may_scale_in += 1
            state.may_create += 1
        else:
            if holders - self._late:
                self._violation(pod, f"ID {id_of(pod)} has two live pods")
            if state.may_create <= 0:
                self._violation(pod, "created without cause")
            state.may_create -= 1
        holders.add(uid(pod))

    def _deleted(self, state, pod, holders):
        self.counts["pods deleted"] += 1
        type = phase(pod, "operation-type")
        if uid(pod) in self._deleted_by_hand or (len(holders) > 1 and holders & self._late):
            state.may_create += 1
            return
        if not (phase(pod, "operate") or phase(pod, "operate", "pod-delete")):
            self._violation(pod, "deleted without being drained")
        if state.deleting:
            return
        if state.name in (*STILL, *IMAGE_ONLY) and not self._late:
            self._violation(pod, "deleted from a set that never asked for it")
        elif type == "scale-in" and state.may_scale_in > 0:
            state.may_scale_in -= 1
        elif name_of(pod) in state.named or (type == "update" and self._was_outdated(state, pod)):
            state.may_create += 1
        else:
            self._violation(pod, "deleted without cause")

    def _was_outdated(self, state, pod):
        """Whether some spec, during the pod's life, differed in a way that needs a new pod."""
        image, env = _container(pod)
        for spec, replaced_at in state.specs:
            wanted_image, wanted_env = _container(spec["template"])
            recreates = spec["updateStrategy"]["podUpgradePolicy"] == "Recreate"
            differs = wanted_env != env or (recreates and wanted_image != image)
            if differs and replaced_at > self._born[uid(pod)][1]:
                return True
        return False


def unconverged(collaset, pods):
    """Why a set is not yet as its spec says, judged by the pods and not by the status alone."""
    spec, status = collaset["spec"], collaset.get("status", {})
    own = [pod for pod in pods if pod["metadata"]["ownerReferences"][0]["uid"] == uid(collaset)]
    updated = sum(_container(pod) == _container(spec["template"]) for pod in own)
    kept = spec["updateStrategy"]["rollingUpdate"]["byPartition"]["partition"]
    expected = {
        "observedGeneration": collaset["metadata"]["generation"],
        "replicas": spec["replicas"],
        "availableReplicas": spec["replicas"],
        "updatedAvailableReplicas": updated,
        "operatingReplicas": 0,
        "terminatingReplicas": 0,
    }
    checks = {
        "is being deleted": "deletionTimestamp" in collaset["metadata"],
        f"has {len(own)} pods": len({id_of(pod) for pod in own}) != spec["replicas"]
        or len(own) != spec["replicas"],
        "has pods that are not available": any(AVAILABLE not in labels_of(pod) for pod in own),
        f"has {updated} updated pods": updated < spec["replicas"] - kept,
        f"has status {status}": not expected.items() <= status.items(),
        "has a False condition": any(c["status"] != "True" for c in status.get("conditions", ())),
    }
    return [f"{name_of(collaset)} {problem}" for problem, present in checks.items() if present]
