"""The planner, against a hub that is a dictionary."""

import dataclasses
import itertools

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from kubebus import Stalled
from kubebus_schemas.apis.karmada.cluster import Cluster
from kubebus_schemas.apis.karmada.service import MultiClusterService, Slice, SliceReport
from kubebus_schemas.apis.karmada.work import WorkStatus
from kubebus_schemas.apis.work import Workload
from kubebus_schemas.core.objects import StandardCondition
from kubebus_services.multiclusterservice.clusters import (
    SelectedClusters,
    named_clusters,
    relevant_state,
)
from kubebus_services.multiclusterservice.plan import ObservedState, plan_works
from kubebus_services.multiclusterservice.service import check_spec
from kubebus_services.multiclusterservice.status import warnings
from kubebus_services.multiclusterservice.works import Purpose, cluster_of, portable, purpose_of

NOW = "2026-01-01T00:00:00Z"
STATES = ("ready", "silent", "too old", "leaving")


def mcs(providers=(), consumers=(), **spec):
    spec |= {
        "types": ["CrossCluster"],
        "providerClusters": [{"name": name} for name in providers],
        "consumerClusters": [{"name": name} for name in consumers],
    }
    metadata = {"namespace": "shop", "name": "web", "uid": "mcs-uid"}
    return msgspec.convert({"metadata": metadata, "spec": spec}, MultiClusterService)


def service(metadata=None, **spec):
    spec = {"clusterIP": "10.0.0.1", "clusterIPs": ["10.0.0.1"], "ports": [{"port": 80}]} | spec
    metadata = {"namespace": "shop", "name": "web"} | (metadata or {})
    return portable({"metadata": metadata, "spec": spec})


def cluster(name, state="ready", **status):
    conditions = [
        {"type": "Ready", "status": "Unknown" if state == "silent" else "True"},
        {"type": "CompleteAPIEnablements", "status": str(state == "too old")},
    ]
    metadata = {"name": name} | ({"deletionTimestamp": NOW} if state == "leaving" else {})
    status = {"conditions": conditions} | status
    document = {"metadata": metadata, "spec": {"syncMode": "Pull"}, "status": status}
    return msgspec.convert(document, Cluster)


def slice(name="web-1", address="10.1.0.1", type="IPv4"):
    return Slice(name, type, [{"addresses": [address]}], [{"port": 80}])


def all_changes(observed):
    plan = plan_works(observed)
    return [*plan.changes, *plan.copies(lambda *_: False), *plan.surplus_copies]


class Hub:
    def __init__(self, mcs, *names):
        self.mcs, self.service = mcs, service()
        self.states = dict.fromkeys(names, "ready")
        self.slices, self.works = {}, {}
        self.applied_reasons = {}
        """Each member's reason for Applied, if it is not success. None means no report."""
        self._uids = itertools.count()

    def observed(self):
        clusters = {name: cluster(name, state) for name, state in self.states.items()}
        orders = {cluster_of(work): work.metadata.uid for work in self.of(Purpose.COLLECTION_ORDER)}
        reports = {
            name: SliceReport((orders.get(name, "another"),), tuple(slices))
            for name, slices in self.slices.items()
        }
        selected = SelectedClusters.of(self.mcs.spec, clusters)
        stored = list(map(self._reported, self.works.values()))
        return ObservedState(self.mcs, self.service, selected, stored, reports)

    def _reported(self, work):
        reason = self.applied_reasons.get(cluster_of(work), "AppliedSuccessful")
        if reason is None or purpose_of(work) != Purpose.SERVICE:
            return work
        applied = StandardCondition("Applied", str(reason == "AppliedSuccessful"), reason, "")
        return replace(work, status=WorkStatus((applied,)))

    def settle(self):
        """Plans and applies until nothing changes, and returns all the changes."""
        made = []
        for _ in range(5):
            if not (changes := all_changes(self.observed())):
                return made
            made += changes
            for stored, wanted in changes:
                if wanted is None:
                    del self.works[stored.key]
                else:
                    uid = stored.metadata.uid if stored else str(next(self._uids))
                    work = replace(wanted, metadata=replace(wanted.metadata, uid=uid))
                    encoded = msgspec.json.encode(work)
                    self.works[work.key] = msgspec.json.decode(encoded, type=type(work))
        raise AssertionError(f"it does not converge: {changes}")

    def of(self, purpose):
        return [work for work in self.works.values() if purpose_of(work) == purpose]

    def manifests(self, purpose):
        return {
            (cluster_of(work), manifest["metadata"]["name"]): manifest
            for work in self.of(purpose)
            for manifest in work.spec.workload.manifests
        }


@pytest.fixture
def hub():
    """Provider a has one slice, which consumer b has been sent."""
    hub = Hub(mcs(["a"], ["b", "c"]), "a", "b")
    hub.slices["a"] = [slice()]
    hub.settle()
    assert list(hub.manifests(Purpose.DISPATCHED_SLICE)) == [("b", "a-web-1")]
    return hub


@pytest.mark.parametrize(
    ("spec", "providers", "consumers"),
    [
        (mcs(), "", ""),
        (mcs(range={"clusterNames": ["c"]}), "", "c"),
        (mcs(range={"clusterNames": ["c"]}, serviceConsumptionClusters=["b"]), "", "b"),
        (
            mcs([], ["d"], serviceConsumptionClusters=["b"], serviceProvisionClusters=["a"]),
            "a",
            "d",
        ),
        (mcs(["e"], serviceProvisionClusters=["a"]), "e", ""),
    ],
)
def test_the_newest_field_names_the_providers_and_the_consumers(spec, providers, consumers):
    assert named_clusters(spec.spec) == [set(providers), set(consumers)]


def test_skipped_clusters_and_ignored_fields_give_warnings():
    spec = mcs(["a", "b"], ["c", "d", "e"], serviceProvisionClusters=["z"], ports=[{"port": 81}])
    hub = Hub(spec)
    hub.states = {"a": "ready", "b": "silent", "c": "too old", "d": "leaving"}
    events = [(each.reason, each.message.split()[:2]) for each in warnings(hub.observed())]
    assert events == [
        ("SyncServiceFailed", ["cluster", "b"]),
        ("APIIncompatible", ["cluster", "c"]),
        ("ClusterNotFound", ["cluster", "d"]),
        ("ClusterNotFound", ["cluster", "e"]),
        ("FieldIgnored", ["spec.serviceProvisionClusters", "has"]),
        ("FieldIgnored", ["spec.ports", "differs"]),
    ]
    assert {cluster_of(change.work) for change in hub.settle()} == {"a"}


def test_the_api_servers_own_service_is_not_shared():
    web = mcs()
    check_spec(replace(web, metadata=replace(web.metadata, name="kubernetes")))
    metadata = replace(web.metadata, namespace="default", name="kubernetes")
    with pytest.raises(Stalled, match="their own cluster's API server"):
        check_spec(replace(web, metadata=metadata))


def test_the_cluster_predicate_ignores_irrelevant_changes():
    assert len({relevant_state(cluster("a", state)) for state in STATES}) == len(STATES)
    assert relevant_state(cluster("a", kubernetesVersion="v9")) == relevant_state(cluster("a"))


def test_hub_specific_fields_are_stripped_from_the_service(hub):
    metadata = {
        "uid": "u",
        "finalizers": ["example.dev/hold"],
        "labels": {"app": "web", "resourcetemplate.karmada.io/claimed-by": "MultiClusterService"},
        "annotations": {
            "kubectl.kubernetes.io/last-applied-configuration": "{}",
            "multiclusterservice.karmada.io/name": "web",
        },
    }
    spec = {"selector": {"app": "web"}, "ports": [{"port": 80, "nodePort": 30080}]}
    hub.service = service(metadata, **spec)
    hub.settle()
    assert hub.manifests(Purpose.SERVICE)["b", "web"] == {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"namespace": "shop", "name": "web", "labels": {"app": "web"}}
        | {"annotations": {"work.karmada.io/conflict-resolution": "abort"}},
        "spec": spec,
    }


def test_a_change_of_an_immutable_field_recreates_the_work(hub):
    hub.service = service(clusterIP="None", clusterIPs=["None"])
    hub.slices["a"] = [slice(address="fd00::1", type="IPv6")]
    replaced = [(purpose_of(c.work), cluster_of(c.work)) for c in hub.settle() if not c.wanted]
    assert sorted(replaced) == [
        (Purpose.DISPATCHED_SLICE, "b"),
        (Purpose.SERVICE, "a"),
        (Purpose.SERVICE, "b"),
    ]
    assert hub.manifests(Purpose.SERVICE)["b", "web"]["spec"]["clusterIP"] == "None"
    assert hub.manifests(Purpose.DISPATCHED_SLICE)["b", "a-web-1"]["addressType"] == "IPv6"


@pytest.mark.parametrize("name", ["a", "b"])
def test_a_member_whose_own_service_conflicts_neither_gives_nor_gets_slices(hub, name):
    hub.applied_reasons[name] = "AppliedFailed"
    assert hub.settle() == []
    hub.applied_reasons[name] = "ResourceConflict"
    hub.settle()
    assert hub.of(Purpose.DISPATCHED_SLICE) == []
    hub.applied_reasons[name] = "AppliedFailed"
    assert hub.settle() == []
    hub.applied_reasons[name] = "MissingPort"
    hub.settle()
    assert list(hub.manifests(Purpose.DISPATCHED_SLICE)) == [("b", "a-web-1")]


def test_a_member_gets_no_slice_before_it_has_reported_on_the_service_and_loses_none(hub):
    hub.states["c"], hub.applied_reasons = "ready", dict.fromkeys("abc")
    hub.settle()
    assert list(hub.manifests(Purpose.DISPATCHED_SLICE)) == [("b", "a-web-1")]


def test_a_missing_report_keeps_the_slices_and_an_empty_one_removes_them(hub):
    del hub.slices["a"]
    assert hub.settle() == []
    hub.states["c"] = "ready"
    hub.settle()
    assert sorted(hub.manifests(Purpose.DISPATCHED_SLICE)) == [("b", "a-web-1"), ("c", "a-web-1")]
    hub.slices["a"] = []
    hub.settle()
    assert hub.of(Purpose.DISPATCHED_SLICE) == hub.of(Purpose.COLLECTED_SLICE) == []


@pytest.mark.parametrize(("sender", "orders"), [("a", ("an earlier order",)), ("b", None)])
def test_a_report_that_was_not_asked_for_is_dropped(hub, sender, orders):
    (order,) = hub.of(Purpose.COLLECTION_ORDER)
    report = SliceReport(orders or (order.metadata.uid,), (slice("web-2"),))
    observed = dataclasses.replace(hub.observed(), reports={sender: report})
    assert all_changes(observed) == []


@pytest.mark.parametrize("state", ["silent", "too old"])
@pytest.mark.parametrize("name", ["a", "b"])
def test_nothing_is_written_for_an_unusable_cluster_until_it_recovers(hub, name, state):
    hub.states[name], hub.slices["a"] = state, [slice("web-2")]
    hub.service = service(ports=[{"port": 81}])
    assert name not in {cluster_of(change.work) for change in hub.settle()}
    assert list(hub.manifests(Purpose.DISPATCHED_SLICE)) == [("b", "a-web-1")]
    hub.states[name] = "ready"
    hub.settle()
    assert list(hub.manifests(Purpose.DISPATCHED_SLICE)) == [("b", "a-web-2")]


def test_a_dead_provider_is_withdrawn_once_it_is_off_the_list(hub):
    hub.states = {"a": "silent", "b": "silent"}
    hub.mcs = mcs(["z"], ["b"])
    hub.settle()
    assert [(purpose_of(w), cluster_of(w)) for w in hub.works.values()] == [(Purpose.SERVICE, "b")]


def test_names_stay_valid_and_distinct():
    hub = Hub(mcs([], ["c"]), "a", "a-b", "c")
    long = "x" * 197 + "." + "y" * 54
    hub.slices = {
        "a": [slice("b-web"), slice(long + "1"), slice(long + "2")],
        "a-b": [slice("web")],
    }
    hub.settle()
    names = [name for _, name in hub.manifests(Purpose.DISPATCHED_SLICE)]
    assert len(names) == 4
    for name in names + [f"karmada.{work.name}" for work in hub.works.values()]:
        msgspec.convert(msgspec.to_builtins(slice(name)), Slice)


def test_an_edited_work_is_repaired_or_else_reported(hub):
    before = dict(hub.works)
    for key, work in before.items():
        if purpose_of(work) != Purpose.COLLECTION_ORDER:
            hub.works[key] = replace(work, spec=replace(work.spec, workload=Workload(({},))))
    report = hub.slices.pop("a")
    with pytest.raises(Stalled, match=r"Work karmada-es-a/web-1-\w+ no longer holds"):
        hub.settle()
    hub.slices["a"] = report
    hub.settle()
    assert {key: w.spec for key, w in hub.works.items()} == {k: w.spec for k, w in before.items()}


NAMES = st.sampled_from("abcd")
SLICES = st.lists(
    st.builds(
        slice, st.sampled_from(["web-1", "web-2"]), st.sampled_from(["10.0.0.1", "10.0.0.2"])
    ),
    unique_by=lambda each: each.name,
)
MOMENTS = st.tuples(
    st.sets(NAMES),
    st.sets(NAMES),
    st.dictionaries(NAMES, st.sampled_from(STATES)),
    st.dictionaries(NAMES, SLICES),
)


@given(st.lists(MOMENTS, max_size=4), st.sets(NAMES), st.sets(NAMES), st.sets(NAMES), st.data())
def test_any_history_converges_to_the_last_spec(history, providers, consumers, members, data):
    hub = Hub(mcs())
    for earlier_providers, earlier_consumers, hub.states, hub.slices in history:
        hub.mcs = mcs(earlier_providers, earlier_consumers)
        hub.settle()
    hub.mcs, hub.states = mcs(providers, consumers), dict.fromkeys(members, "ready")
    hub.slices = {name: data.draw(SLICES) for name in "abcd"}
    hub.settle()
    providers, consumers = (providers or members) & members, (consumers or members) & members
    assert set(hub.manifests(Purpose.SERVICE)) == {(n, "web") for n in providers | consumers}
    assert set(hub.manifests(Purpose.COLLECTION_ORDER)) == {(name, "web") for name in providers}
    assert set(hub.manifests(Purpose.COLLECTED_SLICE)) == {
        (name, each.name) for name in providers for each in hub.slices[name]
    }
    assert {
        key: copy["endpoints"] for key, copy in hub.manifests(Purpose.DISPATCHED_SLICE).items()
    } == {
        (consumer, f"{provider}-{each.name}"): each.endpoints
        for provider in providers
        for consumer in consumers - {provider}
        for each in hub.slices[provider]
    }
