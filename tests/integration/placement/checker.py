"""Checks every stored version of placements and their children, independently of the service."""

import contextlib
import math
from collections import Counter, defaultdict
from functools import partial

from kubebus.kube.client import version_of
from kubebus.runtime.tasks import alongside
from kubebus.testing import eventually
from kubebus_schemas.apis.fleet.cluster import MemberCluster
from kubebus_schemas.apis.fleet.placement import ClusterResourcePlacement
from kubebus_schemas.apis.fleet.snapshots import (
    ClusterResourceBinding,
    ClusterResourceSnapshot,
    ClusterSchedulingPolicySnapshot,
)
from kubebus_schemas.apis.fleet.staged_updates import ClusterStagedUpdateRun
from kubebus_schemas.apis.fleet.work import Work
from tests.integration.placement.run_checker import RunChecker
from tests.invariants.chaos.faults import stored_version
from tests.invariants.chaos.recorder import WatchRecorder
from tests.support.sets import conditions, labels_of, name_of

KF = "kubernetes-fleet.io/"
PREFIX = "ClusterResourcePlacement"
OVERRIDES = "kubebus.dev/override-revision"
STEPS = ["Scheduled", "RolloutStarted", "Overridden", "WorkSynchronized", "Applied", "Available"]
RECORDED = (
    MemberCluster,
    ClusterResourcePlacement,
    ClusterResourceSnapshot,
    ClusterSchedulingPolicySnapshot,
    ClusterResourceBinding,
    Work,
    ClusterStagedUpdateRun,
)


class History:
    def __init__(self, kube):
        self.kube, self.recorders, self._since = kube, {}, 0

    @contextlib.asynccontextmanager
    async def recording(self):
        self._since = since = await stored_version(self.kube)
        self.recorders = {
            kind: WatchRecorder(self.kube, kind.api, None, since) for kind in RECORDED
        }
        async with alongside(*(each.run() for each in self.recorders.values())):
            yield self

    async def catch_up(self):
        """Waits until it has seen what the hub holds now.

        It lists for each attempt: a watch that a replaced CRD has ended never sees an object that
        was deleted before its relist.
        """

        async def has_seen(kind, recorder):
            newest = max(map(version_of, await self.kube.list(kind.api)), default=0)
            seen = version_of(recorder.events[-1][1]) if recorder.events else 0
            return newest <= max(seen, self._since)

        for kind, recorder in self.recorders.items():
            await eventually(partial(has_seen, kind, recorder))

    def events(self, *kinds):
        chosen = (self.recorders[kind].events for kind in kinds or RECORDED)
        return sorted((event for each in chosen for event in each), key=lambda e: version_of(e[1]))


def annotations_of(document):
    return document["metadata"].get("annotations", {})


def is_deleting(document):
    return "deletionTimestamp" in document["metadata"]


def parent_of(document):
    return labels_of(document).get(KF + "parent-CRP")


def cluster_of(work):
    return work["metadata"]["namespace"].removeprefix("fleet-member-")


def index_of(work):
    return labels_of(work)[KF + "parent-resource-snapshot-index"]


def reported(work, type):
    """The status of a condition, if it is for the Work's current generation."""
    condition = conditions(work.get("status", {})).get(type, {})
    current = condition.get("observedGeneration") == work["metadata"]["generation"]
    return condition["status"] if current else None


def is_envelope(manifest):
    return manifest["kind"].endswith("ResourceEnvelope")


def content_of(binding):
    """What a rollout changes."""
    lists = (
        "resourceSnapshotName",
        "clusterResourceOverrideSnapshots",
        "resourceOverrideSnapshots",
    )
    return [
        *map(binding["spec"].get, lists),
        annotations_of(binding).get("kubebus.dev/override-inputs"),
    ]


def identifier(manifest):
    group, _, version = manifest["apiVersion"].rpartition("/")
    fields = {"group": group, "version": version, "kind": manifest["kind"]}
    fields |= {name: manifest["metadata"].get(name) for name in ("namespace", "name")}
    return {name: value for name, value in fields.items() if value}


class HistoryChecker:
    def __init__(self, deleted_by_hand=()):
        self.violations, self.counts = [], Counter()
        self.removals = Counter()
        """How often each placement was taken off each cluster."""
        self._deleted_by_hand, self._left, self._placements = set(deleted_by_hand), set(), {}
        self.runs = RunChecker(self.counts)

    def check(self, events):
        for type, document in events:
            kind = document["kind"]
            if kind == "MemberCluster":
                if is_deleting(document):
                    self._left.add(name_of(document))
                continue
            if KF + "parent-placement-namespace" in labels_of(document):
                continue
            if kind == PREFIX and type == "ADDED":
                self._placements[name_of(document)] = _PlacementState(self, document)
            is_run = kind == "ClusterStagedUpdateRun"
            if (
                state := self.runs
                if is_run
                else self._placements.get(parent_of(document) or name_of(document))
            ):
                try:
                    state.observe(type, document)
                except AssertionError as error:
                    where = f"{kind} {name_of(document)} at {version_of(document)}"
                    self.violations.append(f"{where}: {str(error)[:500]}")
        return self

    def is_exempt(self, document, cluster):
        return document["metadata"]["uid"] in self._deleted_by_hand or cluster in self._left


class _PlacementState:
    """The state of one placement at one point in the history."""

    def __init__(self, checker, placement):
        self.checker, self.placement, self.name = checker, placement, name_of(placement)
        self.snapshots, self.policy, self.bindings = {}, None, {}
        self.works = defaultdict(dict)
        self.versions = defaultdict(list)
        """Every version of every Work, by cluster and index."""
        self.bound = set()

    def observe(self, type, document):
        match document["kind"]:
            case "ClusterResourcePlacement":
                before, self.placement = self.placement.get("status", {}), document
                if document.get("status", {}) != before:
                    self._check_status(before, document["status"])
            case "ClusterResourceSnapshot":
                first = self.snapshots.setdefault(name_of(document), document)
                assert first["spec"] == document["spec"], "a snapshot changed"
            case "ClusterSchedulingPolicySnapshot":
                if labels_of(document)[KF + "is-latest-snapshot"] == "true":
                    self.policy = document
            case "ClusterResourceBinding":
                self._observe_binding(type, document)
            case "Work":
                self._observe_work(type, document)

    @property
    def is_external(self):
        return self.placement["spec"].get("strategy", {}).get("type") == "External"

    def _parts(self, index):
        master = self.snapshots.get(f"{self.name}-{index}-snapshot")
        assert master, f"index {index} has no master"
        count = int(annotations_of(master)[KF + "number-of-resource-snapshots"])
        names = [name_of(master), *(f"{self.name}-{index}-{sub}" for sub in range(count - 1))]
        assert self.snapshots.keys() >= set(names), f"index {index} was used while it lacked a part"
        works = [f"{self.name}-work", *(f"{self.name}-{sub}" for sub in range(count - 1))]
        return {work: self.snapshots[name] for work, name in zip(works, names, strict=True)}

    def _check_status(self, before, status):
        index = status.get("observedResourceIndex")
        entries = [each for each in status.get("placementStatuses", ()) if "clusterName" in each]
        if self.is_external and not index:
            assert not status.get("selectedResources"), "resources with no index"
            assert not {PREFIX + each for each in STEPS[2:]} & conditions(status).keys()
            for entry in entries:
                own = entry.get("observedResourceIndex")
                self._check_cluster(entry, own, self._parts(own).keys() if own else set())
            return
        rises = int(index or -1) >= int(before.get("observedResourceIndex") or -1)
        assert rises or self.is_external, "the index fell"
        if index is None:
            allowed = {PREFIX + "Scheduled", PREFIX + "StatusSynced"}
            assert conditions(status).keys() <= allowed, "results with no index"
            return
        self.checker.counts["statuses"] += 1
        parts = self._parts(index)
        assert status["clusterResourceSnapshots"] == [*map(name_of, parts.values())], "wrong parts"
        content = [m for part in parts.values() for m in part["spec"]["selectedResources"]]
        assert status["selectedResources"] == [*map(identifier, content)], "wrong resources"
        for entry in entries:
            assert entry["observedResourceIndex"] == index, "a cluster has another index"
            self._check_cluster(entry, index, parts.keys())
        for step in (*STEPS[1:], "DiffReported"):
            if overall := conditions(status).get(PREFIX + step):
                observed = {conditions(entry).get(step, {}).get("status") for entry in entries}
                worst = next((s for s in (None, "Unknown", "False", "True") if s in observed), None)
                assert overall["status"] == worst, f"{step} is {overall['status']} for {observed}"

    def _check_cluster(self, entry, index, names):
        cluster = entry["clusterName"]
        shown = {type: each["status"] for type, each in conditions(entry).items()}
        versions = self.versions[cluster, index]
        stale = f"{cluster} shows a result that no Work of index {index} had"
        if shown.keys() - set(STEPS[:2]):
            assert (cluster, f"{self.name}-{index}-snapshot") in self.bound, stale
        if shown.get("WorkSynchronized") == "True":
            assert set(map(name_of, versions)) >= names, stale
        for step in ("Applied", "Available", "DiffReported"):
            observed = {
                name_of(work) for work in versions if reported(work, step) == shown.get(step)
            }
            if shown.get(step) in ("True", "False"):
                assert observed >= names if shown[step] == "True" else observed, stale
        failed = {
            (manifest["identifier"].get("name", ""), condition["type"])
            for work in versions
            if reported(work, "Applied") or reported(work, "DiffReported")
            for manifest in work["status"].get("manifestConditions", ())
            for condition in manifest["conditions"]
            if condition["status"] == "False"
        }
        for each in entry.get("failedPlacements", ()):
            assert (each["name"], each["condition"]["type"]) in failed, stale

    def _observe_work(self, type, work):
        cluster, name = cluster_of(work), name_of(work)
        before = self.works[cluster].pop(name, None)
        if type != "DELETED":
            self.works[cluster][name] = work
        self.versions[cluster, index_of(work)].append(work)
        self._check_content(work)
        binding = self.bindings.get(cluster)
        going = before and not is_deleting(before) and (is_deleting(work) or type == "DELETED")
        if (
            going
            and binding
            and not (is_deleting(binding) or self.checker.is_exempt(work, cluster))
        ):
            index = binding["spec"]["resourceSnapshotName"].split("-")[-2]
            assert name not in self._parts(index), "a Work that was needed was deleted"

    def _check_content(self, work):
        """An override may change or withhold an object, but can add none."""
        parts, manifests = (
            self._parts(index_of(work)),
            work["spec"]["workload"].get("manifests", []),
        )
        if envelope := labels_of(work).get(KF + "envelope-name"):
            selected = (m for part in parts.values() for m in part["spec"]["selectedResources"])
            (wrapper,) = (m for m in selected if is_envelope(m) and name_of(m) == envelope)
            expected, manifests = (
                sorted(each, key=str) for each in (wrapper["data"].values(), manifests)
            )
        else:
            part = parts[name_of(work)]["spec"]["selectedResources"]
            expected = [each for each in part if not is_envelope(each)]
        if OVERRIDES in annotations_of(work):
            self.checker.counts["overridden Works"] += 1
            assert all(identifier(m) in [*map(identifier, expected)] for m in manifests), (
                "a new object"
            )
        else:
            assert manifests == expected, "a Work is not its snapshot's part"

    def _observe_binding(self, type, binding):
        spec = binding["spec"]
        cluster = spec["targetCluster"]
        before = self.bindings.get(cluster)
        self.bound.add((cluster, spec["resourceSnapshotName"]))
        try:
            if before and not is_deleting(before) and not is_deleting(self.placement):
                self._check_binding_update(
                    before, binding, gone=is_deleting(binding) or type == "DELETED"
                )
        finally:
            self.bindings[cluster] = binding
            if type == "DELETED":
                del self.bindings[cluster]
                self.checker.removals[self.name, cluster] += 1
        if type == "DELETED" and not self.checker.is_exempt(binding, cluster):
            assert not self.works[cluster], "a binding went before its Works"

    def _check_binding_update(self, before, after, gone):
        old, new = before["spec"], after["spec"]
        cluster = old["targetCluster"]
        if gone and "kubebus.dev/evicted-by" in annotations_of(before):
            self.checker.counts["evictions"] += 1
        elif gone and not self.checker.is_exempt(before, cluster):
            assert old["state"] == "Unscheduled", "a wanted binding was deleted"
            if self.is_external:
                self.checker.runs.check_removal(self.name, cluster)
            else:
                self._check_max_unavailable(cluster)
        elif old["state"] != new["state"] == "Unscheduled":
            outdated = old["schedulingPolicySnapshotName"] != name_of(self.policy)
            assert outdated or self._wanted() > self._desired(), "a pick was dropped for no reason"
        elif content_of(before) != content_of(after):
            if self.is_external:
                self.checker.runs.check_update(after)
            elif old["resourceSnapshotName"]:
                self._check_max_unavailable(cluster)
            elif not self.works[cluster]:
                self._check_max_surge()

    def _wanted(self):
        live = [each for each in self.bindings.values() if not is_deleting(each)]
        return sum(each["spec"]["state"] != "Unscheduled" for each in live)

    def _desired(self):
        policy = self.policy["spec"]["policy"]
        if policy["placementType"] == "PickAll":
            return self._wanted()
        number = annotations_of(self.policy).get(KF + "number-of-clusters")
        return int(number or len(policy.get("clusterNames", ())))

    def _limit(self, name):
        limit = self.placement["spec"].get("strategy", {}).get("rollingUpdate", {}).get(name, "25%")
        return math.ceil(int(limit[:-1]) * self._desired() / 100) if "%" in str(limit) else limit

    def _has_reported(self, cluster, type, status):
        """The Works that ever reported this at their current generation, as a cache may lag."""
        snapshot = self.bindings[cluster]["spec"]["resourceSnapshotName"]
        index = snapshot and snapshot.split("-")[-2]
        present = {
            (work["metadata"]["uid"], work["metadata"]["generation"])
            for work in self.works[cluster].values()
        }
        observed = {
            name_of(work)
            for work in self.versions[cluster, index]
            if (work["metadata"]["uid"], work["metadata"]["generation"]) in present
            and reported(work, type) == status
        }
        return observed, index

    def _is_ready(self, cluster):
        reports_diff = self.bindings[cluster]["spec"]["applyStrategy"]["type"] == "ReportDiff"
        available, index = self._has_reported(
            cluster, "DiffReported" if reports_diff else "Available", "True"
        )
        return bool(available) and available >= self._parts(index).keys()

    def _check_max_unavailable(self, cluster):
        failed = any(self._has_reported(cluster, step, "False")[0] for step in STEPS[-2:])
        if self._is_ready(cluster) and not failed:
            self.checker.counts["ready clusters disturbed"] += 1
            others = [c for c, b in self.bindings.items() if c != cluster and not is_deleting(b)]
            ready = [each for each in others if self._is_ready(each)]
            fewest = self._desired() - self._limit("maxUnavailable")
            assert len(ready) >= fewest, f"maxUnavailable needs {fewest} ready, not only {ready}"

    def _check_max_surge(self):
        self.checker.counts["clusters added"] += 1
        placed = [
            cluster
            for cluster, binding in self.bindings.items()
            if (
                self.works[cluster]
                or (binding["spec"]["state"] == "Bound" and not is_deleting(binding))
            )
            and not self._has_reported(cluster, "Applied", "False")[0]
        ]
        most = self._desired() + self._limit("maxSurge")
        assert len(placed) < most, f"maxSurge allows {most}, and {placed} have it already"
