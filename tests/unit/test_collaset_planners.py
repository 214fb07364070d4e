"""The three planners and the simulated kubelet, driven in random orders on plain values."""

import itertools
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.kinds import ControllerRevision, Pod
from kubebus_services.collaset import in_place
from kubebus_services.collaset.pods import pod_manifest
from kubebus_services.collaset.pool import Pool
from kubebus_services.collaset.revisions import (
    History,
    content,
    matching,
    revision_manifest,
    short_hash,
)
from kubebus_services.collaset.scale_plan import note_pods, plan_scale
from kubebus_services.collaset.update_plan import plan_update
from kubebus_services.pod_lifecycle.steps import next_step
from kubebus_services.simulated_node import kubelet
from tests.support.sets import AVAILABLE, id_of, image_of, manifest, partition, template
from tests.unit.test_schemas import patched

START = datetime(2030, 1, 1, tzinfo=UTC)


class Model:
    def __init__(self, **spec):
        self.spec = manifest("ns", **spec)["spec"]
        self.pods, self.entries, self.revisions = {}, {}, []
        self.room, self.created, self.deleted = 100, 0, 0
        self._ticks = itertools.count()

    def now(self):
        return START + timedelta(seconds=next(self._ticks))

    def inputs(self):
        healthy = {"observedGeneration": 1, "conditions": [{"type": "Scale", "status": "True"}]}
        healthy["currentRevision"] = self.revisions[0].name if self.revisions else ""
        document = {"metadata": {"name": "web", "generation": 1}, "spec": self.spec}
        collaset = msgspec.convert(document | {"status": healthy}, CollaSet)
        if not matching(collaset, self.revisions):
            revision = revision_manifest(collaset, 0, len(self.revisions) + 1)
            self.revisions.append(msgspec.convert(revision, ControllerRevision))
        pods = [msgspec.convert(pod, Pod) for pod in self.pods.values()]
        return collaset, pods, Pool(None, self.entries, {}), History(collaset, self.revisions)

    def carry_out(self, plan):
        self.entries = plan.entries
        for pod, body in plan.patches:
            self.pods[pod.name] = patched(self.pods[pod.name], body)
        for pod in plan.deletions:
            assert not pod.ready, "a pod was deleted while it could take traffic"
            del self.pods[pod.name]
            self.deleted += 1

    def scale(self):
        collaset, pods, pool, history = self.inputs()
        plan = plan_scale(collaset, pods, pool, history, self.now())
        self.carry_out(plan)
        for id in plan.creations[: max(0, self.room - len(self.pods))]:
            name, pin = self.entries[id]["PodName"], self.entries[id]["Revision"]
            self.pods[name] = patched({}, pod_manifest(collaset, history, pin, id, name, START))
            self.pods[name]["metadata"] |= {"resourceVersion": "1", "uid": name}
            self.created += 1

    def update(self):
        self.carry_out(plan_update(*self.inputs(), self.now()))

    def lifecycle(self):
        for name, pod in list(self.pods.items()):
            step = next_step(msgspec.convert(pod, Pod), self.now(), rules_pass=True)
            pod = self.pods[name] = patched(pod, {"metadata": {"labels": step.labels}})
            if step.gate is not None:
                gate = {"type": "pod.kusionstack.io/service-ready", "status": str(step.gate)}
                others = [
                    c
                    for c in pod.get("status", {}).get("conditions", ())
                    if c["type"] != gate["type"]
                ]
                self.pods[name] = patched(pod, {"status": {"conditions": [*others, gate]}})

    def node(self):
        for pod in self.pods.values():
            pod["status"] = kubelet.next_status(msgspec.convert(pod, kubelet.Pod), self.now())

    def settle(self):
        for _ in range(200):
            before = msgspec.json.encode([self.pods, self.entries])
            for actor in (self.scale, self.update, self.lifecycle, self.node):
                actor()
            if before == msgspec.json.encode([self.pods, self.entries]):
                return self
        raise AssertionError("the planners never came to rest")

    def images(self):
        return [image_of(pod) for pod in sorted(self.pods.values(), key=id_of)]


steps = st.lists(st.sampled_from(["scale", "update", "lifecycle", "node"]), max_size=25)
edits = st.fixed_dictionaries(
    {},
    optional={
        "replicas": st.integers(0, 6),
        "template": st.builds(
            template, st.sampled_from(["app:v1", "app:v2"]), args=st.sampled_from([[], ["-v"]])
        ),
        "updateStrategy": st.builds(
            partition,
            st.integers(0, 4),
            podUpgradePolicy=st.sampled_from(["InPlaceIfPossible", "Recreate"]),
        ),
    },
)


@settings(max_examples=150)
@given(st.lists(st.tuples(edits, steps), max_size=5))
def test_any_edits_in_any_interleaving_converge_with_one_pod_for_each_id(story):
    model = Model().settle()
    for edit, actors in story:
        model.spec |= edit
        for actor in actors:
            getattr(model, actor)()
            ids = [id_of(pod) for pod in model.pods.values()]
            assert len(ids) == len(set(ids))
            assert set(ids) <= model.entries.keys()
    collaset, pods, _, history = model.settle().inputs()

    kept = collaset.spec.update_strategy.rolling_update.by_partition.partition
    updated = sum(history.is_updated(pod.labels["controller-revision-hash"]) for pod in pods)
    assert len(pods) == len(model.entries) == collaset.spec.replicas
    assert updated >= collaset.spec.replicas - kept
    assert all(AVAILABLE in pod.labels for pod in pods)
    assert all(data.keys() == {"Owner", "Revision", "PodName"} for data in model.entries.values())


@settings(max_examples=100)
@given(st.integers(1, 6), st.integers(0, 6), st.integers(0, 8), steps)
def test_scale_and_update_never_overspend_the_partition(before, added, kept, actors):
    model = Model(replicas=before).settle()
    model.spec |= {
        "replicas": before + added,
        "template": template("app:v2"),
        "updateStrategy": partition(kept),
    }
    for actor in actors:
        getattr(model, actor)()
    assert model.settle().images().count("app:v2") == max(0, before + added - kept)
    assert (model.created, model.deleted) == (before + added, 0)


@settings(max_examples=100)
@given(
    st.integers(2, 6),
    st.lists(st.sampled_from(["scale", "update", "lifecycle", "node"]), max_size=80),
)
def test_with_no_room_for_any_pod_a_recreation_costs_at_most_one(replicas, actors):
    model = Model(replicas=replicas, updateStrategy={"podUpgradePolicy": "Recreate"}).settle()
    model.spec["template"], model.room = template("app:v2"), 0
    for actor in actors:
        getattr(model, actor)()
    assert model.settle().images() == ["app:v1"] * (replicas - 1)


def test_a_new_ids_pod_that_takes_a_recreations_room_frees_its_slot():
    entries = {0: {"PodRecreateUpdate": "true"}, 3: {"PodJustCreate": "true"}}
    note_pods(entries, {3: msgspec.convert({"metadata": {"name": "new"}}, Pod)})
    assert entries == {0: {"PodJustCreate": "true"}, 3: {"PodName": "new"}}


def test_the_hash_is_upstreams():
    claim = (
        '{"metadata":{"name":"www","creationTimestamp":null},"spec":{"accessModes":'
        '["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}},"storageClassName":'
        '"standard","volumeMode":"Filesystem"},"status":{}}'
    )
    assert short_hash(claim.encode()) == "594d8857f9"


@pytest.mark.parametrize(
    ("one", "other", "equal"),
    [
        ({"limits": {"cpu": 1}}, {"limits": {"cpu": "1000m"}}, True),
        ({"limits": {"memory": "1Gi"}}, {"limits": {"memory": "1073741824"}}, True),
        ({"limits": {"memory": "1e3"}}, {"limits": {"memory": "1k"}}, True),
        ({"limits": {"memory": "1Gi"}}, {"limits": {"memory": "1G"}}, False),
        ({"resources": {}, "metadata": {"creationTimestamp": None}}, {}, True),
        ({"emptyDir": {}}, {}, False),
        ({"value": "1000m"}, {"value": "1"}, False),
    ],
)
def test_which_templates_count_as_equal(one, other, equal):
    assert (content(one) == content(other)) is equal


@pytest.mark.parametrize(
    ("status", "done"),
    [
        ({}, False),
        ({"imageID": "new"}, True),
        ({"containerID": "c2"}, True),
        ({"imageID": "", "state": {"waiting": {"reason": "ErrImagePull"}}}, False),
        ({"image": "docker.io/library/app:v2"}, True),
        ({"image": "mirror.example/app:v2"}, False),
    ],
)
def test_when_an_in_place_update_is_done(status, done):
    record = {"main": {"latestImage": "app:v2", "lastImageID": "old", "lastContainerID": "c1"}}
    annotation = msgspec.json.encode({"containerStates": record}).decode()
    old = {"name": "main", "image": "app:v1", "imageID": "old", "containerID": "c1"}
    pod = {
        "metadata": {"annotations": {"collaset.kusionstack.io/last-pod-status": annotation}},
        "spec": template("app:v2")["spec"],
        "status": {"containerStatuses": [old | {"state": {"running": {}}} | status]},
    }
    assert in_place.is_done(msgspec.convert(pod, Pod)) is done
