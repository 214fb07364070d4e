"""Sequences of events that are hard to bring about on a cluster."""

import contextlib

import pytest

import kubebus as kb
from tests.support.sets import (
    AVAILABLE,
    INSTANCE_ID,
    availability,
    claim_template,
    claims_of,
    conditions,
    id_of,
    image_of,
    labels_of,
    name_of,
    partition,
    retention,
    template,
    uids,
)
from tests.unit.collaset.simulation import CLAIMS, CONTEXTS, PODS, QUOTA_FULL, SETS, Simulation

ORPHANED = "collaset.kusionstack.io/orphaned"


@pytest.fixture
def sim():
    """Three available pods, each with a claim."""
    with contextlib.closing(Simulation(volumeClaimTemplates=[claim_template()])) as sim:
        yield sim.settle()


def reasons(sim, *types):
    shown = conditions(sim.collaset["status"])
    return [shown[type]["reason"] if type in shown else None for type in types]


def claim_of(sim, pod):
    return sim.store[CLAIMS][claims_of(pod)["data"]]


def is_owned(document):
    return any(each.get("controller") for each in document["metadata"]["ownerReferences"])


@pytest.mark.parametrize(
    ("plural", "error", "outcome"),
    [
        (CLAIMS, QUOTA_FULL, "Updated"),
        (PODS, QUOTA_FULL, "Updated"),
        (PODS, (403, {"message": "a policy admits no new pods"}), "UpdateFailed"),
        (PODS, (500, {"message": "failed calling webhook"}), "UpdateFailed"),
    ],
)
def test_a_scale_out_that_was_already_failing_blocks_no_in_place_update(
    sim, plural, error, outcome
):
    before = uids(sim.pods())
    sim.store.refusals[plural] = error
    sim.edit(replicas=5)
    sim.settle().edit(template=template("app:v2"))
    assert [image_of(pod) for pod in sim.settle().pods()] == ["app:v2"] * 3
    assert uids(sim.pods()) == before
    assert reasons(sim, "Scale", "Update") == ["ScaleOutFailed", outcome]

    sim.store.refusals.clear()
    assert [image_of(pod) for pod in sim.settle().pods()] == ["app:v2"] * 5


@pytest.mark.parametrize(
    ("plural", "error"), [(CLAIMS, QUOTA_FULL), (PODS, (403, {"message": "no new pods"}))]
)
def test_a_replacement_that_cannot_begin_cancels_no_other(sim, plural, error):
    sim.edit(
        template=template("app:broken"),
        volumeClaimTemplates=[claim_template("2Gi")],
        updateStrategy=partition(2, podUpgradePolicy="Replace"),
    )
    before = uids(sim.settle().pods())
    assert len(before) == 4
    sim.store.refusals[plural] = error
    sim.edit(updateStrategy=partition(0, podUpgradePolicy="Replace"))
    assert uids(sim.settle().pods()) == before


@pytest.mark.parametrize("when_deleted", ["Delete", "Retain"])
@pytest.mark.parametrize("requests", range(8))
def test_a_pod_that_is_excluded_just_before_its_set_is_deleted_runs_on(sim, requests, when_deleted):
    pod = sim.pods()[0]
    policy = retention(when_deleted=when_deleted)
    sim.edit(replicas=2, scaleStrategy=policy | {"podToExclude": [name_of(pod)]})
    sim.interrupt("scale", requests).store.delete("user", SETS, "web")
    assert reasons(sim.settle(), "Terminating") == ["Deleted"]
    (left,) = sim.store[PODS].values()
    assert uids([left]) == uids([pod])
    assert AVAILABLE in labels_of(left)
    for each in (left, claim_of(sim, pod)):
        assert (each["metadata"]["ownerReferences"], ORPHANED in labels_of(each)) == ([], True)


def test_a_set_that_is_deleted_half_way_through_an_inclusion_gives_the_claim_back(sim):
    pod = sim.pods()[0]
    policy = retention(when_deleted="Delete")
    sim.edit(replicas=2, scaleStrategy=policy | {"podToExclude": [name_of(pod)]})
    sim.settle().edit(replicas=3, scaleStrategy=policy | {"podToInclude": [name_of(pod)]})
    sim.interrupt("scale", 50)
    assert is_owned(claim_of(sim, pod))
    assert not is_owned(sim.store[PODS][name_of(pod)])

    sim.store.delete("user", SETS, "web")
    assert reasons(sim.settle(), "Terminating") == ["Deleted"]
    left = [claim for claim in sim.store[CLAIMS].values() if not is_owned(claim)]
    assert left == [claim_of(sim, pod)]


def test_a_retained_claim_outlives_its_set_even_without_its_labels(sim):
    name = claims_of(sim.pods()[0])["data"]
    sim.store.patch("user", CLAIMS, name, {"metadata": {"labels": None}})
    sim.edit(scaleStrategy=retention())
    sim.store.delete("user", SETS, "web")
    assert not any(map(is_owned, sim.settle().store[CLAIMS].values()))


@pytest.mark.parametrize("requests", range(6))
def test_a_pod_whose_id_another_set_has_taken_keeps_its_claim_under_a_new_one(sim, requests):
    (pod,) = [each for each in sim.pods() if id_of(each) == 1]
    taken = {"contexts": [{"id": 1, "data": {"Owner": "neighbour"}}]}
    sim.store.patch("neighbour", CONTEXTS, "web", {"spec": taken})
    sim.interrupt("scale", requests).settle()
    assert labels_of(sim.store[PODS][name_of(pod)])[INSTANCE_ID] == "3"

    sim.store.delete("user", PODS, name_of(pod))
    (successor,) = [each for each in sim.settle().pods() if id_of(each) == 3]
    assert claims_of(successor) == claims_of(pod)


@pytest.mark.parametrize(
    "spec",
    [
        {"template": template(pod={"volumes": ["data"]})},
        {"template": template(pod={"readinessGates": {"conditionType": "a"}})},
        {"volumeClaimTemplates": [claim_template() | {"spec": "1Gi"}]},
        {"volumeClaimTemplates": [claim_template() | {"metadata": {"name": "a", "labels": ["b"]}}]},
    ],
)
def test_a_template_of_the_wrong_shape_is_reported_and_changes_nothing(sim, spec):
    pods, entries = sim.pods(), sim.entries()
    sim.edit(replicas=4, **spec)
    assert reasons(sim.settle(), "Scale", "Update", "Stalled") == ["InvalidSpec"] * 3
    assert (sim.pods(), sim.entries()) == (pods, entries)


def test_a_failed_pod_that_still_shows_ready_does_not_wait_for_a_rule():
    rules = {"a": availability(maxUnavailableValue=1)}
    with contextlib.closing(Simulation(rules, replicas=1)) as sim:
        (pod,) = sim.settle().pods()
        sim.store.patch("node", PODS, name_of(pod), {"status": {"phase": "Failed"}})
        sim.store.delete("user", SETS, "web")
        assert reasons(sim.settle(), "Terminating") == ["Deleted"]


@pytest.mark.parametrize("names", [["store"], []])
def test_a_rename_or_removal_costs_no_claim_even_under_replace_and_delete(sim, names):
    before = {claims_of(pod)["data"] for pod in sim.pods()}
    sim.edit(
        volumeClaimTemplates=[claim_template(name=name) for name in names],
        updateStrategy={"podUpgradePolicy": "Replace"},
        scaleStrategy=retention("Delete", "Delete"),
    )
    assert [list(claims_of(pod)) for pod in sim.settle().pods()] == [names] * 3
    assert sim.store[CLAIMS].keys() == before


def sizes(sim):
    return {c["spec"]["resources"]["requests"]["storage"] for c in sim.store[CLAIMS].values()}


@pytest.mark.parametrize("templates", [[], [claim_template(name="store")]])
def test_a_size_that_was_corrected_does_not_return_with_a_rename_or_removal(templates):
    with contextlib.closing(
        Simulation(replicas=0, volumeClaimTemplates=[claim_template("9Gi")])
    ) as sim:
        sim.settle().edit(replicas=3, volumeClaimTemplates=[claim_template()]).settle()
        assert sizes(sim.edit(volumeClaimTemplates=templates).settle()) == {"1Gi"}


def test_a_paused_sets_claims_grow_when_it_resumes(sim):
    sim.edit(paused=True, volumeClaimTemplates=[claim_template("2Gi")]).settle()
    assert (sizes(sim), reasons(sim, "ClaimsUpToDate")) == ({"1Gi"}, ["Paused"])
    assert sizes(sim.edit(paused=False).settle()) == {"2Gi"}


def test_a_volume_that_has_not_grown_is_reported(sim):
    for name in sim.store[CLAIMS]:
        sim.store.patch("node", CLAIMS, name, {"status": {"capacity": {"storage": "1Gi"}}})
    sim.edit(volumeClaimTemplates=[claim_template("2Gi")]).settle()
    assert (sizes(sim), reasons(sim, "ClaimsUpToDate")) == ({"2Gi"}, ["Resizing"])


def test_a_class_that_cannot_expand_holds_up_no_other(sim):
    def admit(plural, document):
        if plural == CLAIMS and "storageClassName" not in document["spec"]:
            grown = document["spec"]["resources"]["requests"]["storage"] != "1Gi"
            if grown:
                raise kb.ApiError(403, {"message": "the class must support resize"})

    sim.store.admit = admit
    for size in ("1Gi", "2Gi"):
        fast = [claim_template(size, storageClassName="fast")]
        sim.edit(replicas=5, volumeClaimTemplates=fast).settle()
    assert (sizes(sim), reasons(sim, "ClaimsUpToDate")) == (
        {"1Gi", "2Gi"},
        ["ExpansionRefused"],
    )


@pytest.mark.parametrize("naming", ["Random", "PersistentSequence"])
def test_instances_that_a_replacement_renumbered_get_their_claims_back(sim, naming):
    sim.edit(
        template=template("app:v2"),
        updateStrategy={"podUpgradePolicy": "Replace"},
        namingStrategy={"podNamingSuffixPolicy": naming},
    )
    before = {id_of(pod): claims_of(pod) for pod in sim.settle().pods()}
    sim.edit(replicas=1).settle().edit(replicas=3)
    assert {id_of(pod): claims_of(pod) for pod in sim.settle().pods()} == before


@pytest.mark.parametrize(
    ("steps", "volume"), [([[], ["cache"]], None), ([["store"], ["store", "logs"]], "store")]
)
def test_a_scaled_in_instances_claim_follows_each_rollout(sim, steps, volume):
    before = {id_of(pod): claims_of(pod)["data"] for pod in sim.pods()}
    sim.edit(replicas=1).settle()
    for names in steps:
        sim.edit(volumeClaimTemplates=[claim_template(name=each) for each in names]).settle()
    pods = sim.edit(replicas=3).settle().pods()
    mounted_as = [{c: v for v, c in claims_of(pod).items()}.get(before[id_of(pod)]) for pod in pods]
    assert mounted_as == [volume] * 3


def test_a_pending_pod_gets_no_gate_and_is_not_said_to_wait_for_one(sim, monkeypatch):
    waits = {}

    def waiting_for(subject, blocker, service=""):
        waits[subject] = blocker, service

    monkeypatch.setattr(sim.actors["scale"], "waiting_for", waiting_for)
    sim.forced_status = lambda pod: {"phase": "Pending"}
    (pending,) = [p for p in sim.edit(replicas=4).settle().pods() if AVAILABLE not in labels_of(p)]
    assert pending["status"] == {"phase": "Pending"}
    assert waits[f"pod/{name_of(pending)}"] == ("not scheduled", "")
