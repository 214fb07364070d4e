"""Checks each write in a model against the rules that keep the three services out of each other's
way. It reads only what is stored, and shares no code with the planners."""

import math
from collections import Counter

from tests.support.sets import AVAILABLE, claims_of, id_of, labels_of, name_of, phase, uids
from tests.support.witness import is_live
from tests.unit.collaset_model import CLAIMS, CONTEXTS, PODS, REVISIONS, entries_of

TO_DELETE = "collaset.kusionstack.io/to-delete"
ORIGIN_NAME = "collaset.kusionstack.io/replace-pair-origin-name"
CLAIM_HASH = "collaset.kusionstack.io/pvc-template-hash"
REVISION = "controller-revision-hash"
UPDATES_KEYS = {"Revision", "PodRecreateUpdate"}


def _begins_deleting(old, new):
    return old and new and is_live(old) and "deletionTimestamp" in new["metadata"]


class Referee:
    def __init__(self, model, max_unavailable=math.inf):
        self.model, self.store, self.max_unavailable = model, model.store, max_unavailable
        self.seen = Counter()
        self._drained = {}
        """The ID of each pod that was taken out of service, until it or its successor is back."""
        self._data = {}
        """The claim that each ID's pod last mounted."""
        self._served, self._named, self._most_replicas = set(), set(), 0
        self.store.referee = self

    def __call__(self, author, plural, old, new):
        spec = self.model.collaset["spec"]
        self._named.update(spec.get("scaleStrategy", {}).get("podToDelete", ()))
        self._most_replicas = max(self._most_replicas, spec["replicas"])
        check = {
            PODS: self._pod,
            CLAIMS: self._claim,
            CONTEXTS: self._context,
            REVISIONS: self._revision,
        }.get(plural)
        if check:
            check(author, old, new)
            self._check_budget()

    def _revision(self, author, old, new):
        stored = [str(each["data"]) for each in self.store[REVISIONS].values()]
        assert len(set(stored)) == len(stored), "two revisions have one content"
        if new is None:
            self.seen["pruned"] += 1
            used = {labels_of(pod)[REVISION] for pod in self.model.pods()}
            assert name_of(old) not in used, "a revision in use was pruned"

    def _context(self, author, old, new):
        before, after = entries_of(old), entries_of(new)
        for id, data in before.items():
            assert data["Owner"] == "web" or after.get(id) == data, "another set's ID was touched"
            if id not in after or "ScaleIn" in after[id] or "Excluding" in after[id]:
                self._data.pop(id, None)
        if author == "update":
            assert before.keys() == after.keys(), "update added or freed an ID"
            changes = (before[id].items() ^ after[id].items() for id in before)
            assert {key for change in changes for key, _ in change} <= UPDATES_KEYS
            slots = sum("PodRecreateUpdate" in data for data in after.values())
            assert slots <= math.ceil(self._most_replicas / 4), "too many pods are being recreated"

    def _pod(self, author, old, new):
        ids = [id_of(pod) for pod in self.model.pods()]
        assert len(ids) == len(set(ids)), "an ID has two live pods"
        if new is None or author in ("user", "node"):
            return None
        if AVAILABLE in labels_of(new):
            self._served.add(labels_of(new).get(ORIGIN_NAME))
        if old is None:
            return self._created(author, new)
        if author in ("scale", "update"):
            assert not self.model.actors[author].began_stale, "it acted on a spec that was replaced"
        if author == "update":
            doomed = phase(old, "operation-type") == "scale-in" or TO_DELETE in labels_of(old)
            assert not doomed, "update touched a pod that is being removed"
        if _begins_deleting(old, new) or old["spec"] != new["spec"]:
            self._disturbed(author, old, deleted=not is_live(new))
        if author == "scale" and TO_DELETE in labels_of(new).keys() - labels_of(old).keys():
            asked = name_of(old) in self._named or not is_live(self.model.collaset)
            assert asked or name_of(old) in self._served, "an origin went before its partner served"
            self.seen["replaced"] += not asked
        if AVAILABLE in labels_of(old).keys() - labels_of(new).keys() and is_ready(new):
            self._drained[new["metadata"]["uid"]] = id_of(new)
        if bool(old["metadata"]["ownerReferences"]) != bool(new["metadata"]["ownerReferences"]):
            self._changed_hands(new)
        return None

    def _created(self, author, pod):
        self.seen["created"] += 1
        entry = self.model.entries()[id_of(pod)]
        assert (author, entry["PodName"]) == ("scale", name_of(pod))
        assert (ORIGIN_NAME in labels_of(pod)) == ("ReplaceOriginPodID" in entry)
        for name in claims_of(pod).values():
            claim, earlier = self.store[CLAIMS][name], self._data.get(id_of(pod))
            assert is_live(claim), "a pod was given a claim that is being deleted"
            assert id_of(claim) == id_of(pod), "a pod was given another ID's claim"
            if earlier and labels_of(earlier)[CLAIM_HASH] == labels_of(claim)[CLAIM_HASH]:
                assert uids([earlier]) == uids([claim]), "an ID lost its data"
                self.seen["data kept"] += 1
            self._data[id_of(pod)] = claim

    def _disturbed(self, author, pod, deleted):
        drained = phase(pod, "operate") or phase(pod, "operate", "pod-delete")
        assert drained, "a pod was changed before it was drained"
        assert not is_ready(pod), "a pod was changed while it could take traffic"
        entry = self.model.entries().get(id_of(pod), {})
        self.seen[f"{'deleted' if deleted else 'patched'} by {author}"] += 1
        if deleted and author == "scale":
            assert "ScaleIn" in entry, "a scale-in was not recorded first"
        elif deleted and author == "update":
            assert entry["Revision"] != labels_of(pod)[REVISION], "the ID would get its old pod"

    def _changed_hands(self, pod):
        owned = bool(pod["metadata"]["ownerReferences"])
        self.seen["included" if owned else "excluded"] += 1
        for name in claims_of(pod).values():
            claim = self.store[CLAIMS][name]
            controlled = any(ref.get("controller") for ref in claim["metadata"]["ownerReferences"])
            assert controlled == owned, "a pod changed hands without its claim"

    def _claim(self, author, old, new):
        assert author in ("scale", "node")
        if _begins_deleting(old, new):
            self.seen["claims deleted"] += 1
            running = filter(is_live, self.store[PODS].values())
            mounted = {name for pod in running for name in claims_of(pod).values()}
            assert name_of(old) not in mounted, "a claim in use was deleted"
            assert not uids([old]) & uids(self._data.values()), "an ID's data was deleted"

    def _check_budget(self):
        running = {p["metadata"]["uid"]: p for p in self.store[PODS].values() if is_live(p)}
        serving = {id_of(pod) for pod in self.model.pods() if AVAILABLE in labels_of(pod)}
        excused = {"ScaleIn", "PodJustCreate", "ReplaceOriginPodID"}
        owed = {id for id, data in self.model.entries().items() if not data.keys() & excused}
        for uid, id in list(self._drained.items()):
            if uid in running:
                back = AVAILABLE in labels_of(running[uid])
            else:
                back = id in serving or id not in owed or not is_live(self.model.collaset)
            if back:
                del self._drained[uid]
        assert len(self._drained) <= self.max_unavailable, "too many pods are out of service"


def is_ready(pod):
    conditions = pod.get("status", {}).get("conditions", ())
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)
