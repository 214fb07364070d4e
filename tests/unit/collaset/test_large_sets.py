"""The work of a reconcile is linear in what exists, and large jobs proceed in steps."""

import asyncio
import contextlib
import gc
import threading
import tracemalloc
from collections import Counter

import msgspec
import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

import kubebus as kb
from kubebus_schemas.collaset import MAX_REPLICAS, CollaSet
from kubebus_services.collaset import steps
from kubebus_services.collaset.model.canonical import canonical_digest
from kubebus_services.collaset.scale import pod_failures, replacement, scale_out, state
from kubebus_services.pod_lifecycle import approval
from tests.support.sets import (
    ALL_AT_ONCE,
    INSTANCE_ID,
    conditions,
    id_of,
    image_of,
    manifest,
    partition,
    retention,
    template,
    uids,
)
from tests.unit.collaset import large_sets, test_races
from tests.unit.collaset.large_sets import JOBS, REPLACE, lines_run, reconcile, running
from tests.unit.collaset.simulation import CLAIMS, CONTEXTS, PODS, SETS, Actor, Simulation
from tests.unit.library.virtual_clock import on_virtual_clock


@pytest.fixture
def closing():
    with contextlib.ExitStack() as stack:
        yield lambda sim: stack.enter_context(contextlib.closing(sim))


def shorten_steps(monkeypatch, writes):
    for module in (steps, state, scale_out):
        monkeypatch.setattr(module, "WRITES_PER_STEP", writes)
    for module in (state, scale_out):
        monkeypatch.setattr(module, "FIRST_STEP", 1)
    monkeypatch.setattr(steps, "_REQUESTS_AT_ONCE", writes)
    monkeypatch.setattr(approval, "_APPROVALS_PER_STEP", writes)


def cost(sim, actor):
    return lines_run(lambda: reconcile(sim, actor))


def shown(sim, type):
    return conditions(sim.collaset["status"])[type]


@pytest.mark.parametrize("job", JOBS)
def test_each_further_pod_costs_the_same(job, closing):
    actor, make = JOBS[job]
    reconcile(closing(make(2)), actor)  # fills the caches of templates
    small, medium, large = (cost(closing(make(count)), actor) for count in (60, 120, 180))
    assert medium - small > 60 * 20
    assert large - medium < 1.02 * (medium - small)


@pytest.mark.parametrize("job", JOBS)
def test_a_reconcile_writes_one_step(job, closing, monkeypatch):
    actor, make = JOBS[job]
    sim = closing(make(40))
    shorten_steps(monkeypatch, 5)
    writes = reconcile(sim, actor)
    # It creates one step of pods, and changes one step of those that exist.
    assert 0 < writes[PODS] + writes[CLAIMS] <= 2 * 5
    assert writes[CONTEXTS] <= 2


def test_the_race_rules_hold_and_each_job_ends_when_a_step_is_one_write(monkeypatch):
    shorten_steps(monkeypatch, 1)
    monkeypatch.setattr(test_races.RandomEdits, "seen", Counter())
    limits = settings(max_examples=25, stateful_step_count=10, phases=[Phase.generate])
    run_state_machine_as_test(test_races.RandomEdits, settings=limits)


def test_a_large_job_reports_and_is_requeued_although_a_write_conflicts(closing, monkeypatch):
    sim = closing(running(12).edit(replicas=0))
    shorten_steps(monkeypatch, 5)

    async def conflict(*args, **kwargs):
        raise kb.Outdated

    monkeypatch.setattr(Actor, "patch", conflict)
    reconcile(sim, "scale")
    assert sim.collaset["status"]["replicas"] == 12
    assert sim.actors["scale"].timer == sim.actors["scale"].now


def test_a_step_that_changed_nothing_is_not_repeated_at_once(closing, monkeypatch):
    sim = closing(running(12).edit(replicas=0))
    shorten_steps(monkeypatch, 5)

    async def undone_by_a_webhook(actor, target, *args, **kwargs):
        return target

    monkeypatch.setattr(Actor, "patch", undone_by_a_webhook)
    reconcile(sim, "scale")
    assert (sim.actors["scale"].timer - sim.actors["scale"].now).total_seconds() == 30


@pytest.mark.parametrize(("count", "on_the_loop"), [(20, True), (2000, False)])
async def test_only_a_large_set_is_planned_in_a_thread(count, on_the_loop):
    thread = await steps.compute(count, threading.current_thread)
    assert (thread is threading.current_thread()) == on_the_loop


@pytest.mark.parametrize("how", ["send", "slow_start"])
@on_virtual_clock
async def test_a_step_of_slow_requests_ends_in_time(how):
    class Context:
        def wake_after(self, seconds):
            pass

    async def write(item=None):
        await asyncio.sleep(9)
        return True

    document = manifest("ns")
    step = steps.Step(Context(), msgspec.convert(document, CollaSet))
    began = asyncio.get_running_loop().time()
    await (step.send([write] * 400) if how == "send" else step.slow_start(write, range(400)))
    assert asyncio.get_running_loop().time() - began == pytest.approx(18)
    assert not step.complete


@pytest.mark.parametrize("actor", ["scale", "update"])
def test_no_number_in_the_spec_adds_work(actor, closing):
    def with_numbers(number):
        strategy = partition(number // 2, operationDelaySeconds=number)
        sim = closing(running(10)).edit(template=template("app:v2"), updateStrategy=strategy)
        (pod, *_), id = sim.pods(), {INSTANCE_ID: str(number * 4000)}
        sim.store.patch("user", PODS, pod["metadata"]["name"], {"metadata": {"labels": id}})
        return cost(sim.edit(replicas=number, historyLimit=number), actor)

    with_numbers(1000)  # fills the caches of templates
    assert with_numbers(MAX_REPLICAS) < 1.01 * with_numbers(1000)


def test_a_thousand_names_to_include_cost_one_list(closing, monkeypatch):
    sim = closing(running(3)).edit(scaleStrategy={"podToInclude": large_sets.names(1000, "gone")})
    assert count_requests(monkeypatch, "request", lambda: reconcile(sim, "scale")) == 1
    assert len(sim.store.reports["scale"].waits) == 200


def count_requests(monkeypatch, method, call):
    calls, original = [], getattr(Actor, method)
    with monkeypatch.context() as patched:
        patched.setattr(Actor, method, lambda *a, **k: calls.append(a) or original(*a, **k))
        call()
    return len(calls)


@pytest.mark.parametrize("replicas", [MAX_REPLICAS + 1, 2_000_000_000])
def test_too_many_replicas_stall_the_set_which_can_still_be_deleted(replicas, closing):
    sim = closing(Simulation()).settle()
    before = sim.store[PODS], sim.store[CONTEXTS]
    sim.edit(replicas=replicas, template=template("app:v2")).settle()
    assert (sim.store[PODS], sim.store[CONTEXTS]) == before
    for type in ("Scale", "Update", "Stalled"):
        assert shown(sim, type)["reason"] == "InvalidSpec"
        assert f"spec.replicas of CollaSet web is {replicas}" in shown(sim, type)["message"]
    sim.store.delete("user", SETS, "web")
    assert shown(sim.settle(), "Terminating")["reason"] == "Deleted"


def set_quota(sim, hard, used):
    """The simulation's own refusal names no quota, so this replaces it."""
    status = {"hard": {"pods": str(hard)}, "used": {"pods": str(used)}}
    sim.store.put("user", "resourcequotas", "q", {"metadata": {"name": "q"}, "status": status})
    message = f"exceeded quota: q, requested: pods=1, used: pods={used}, limited: pods={hard}"
    sim.store.refusals = {PODS: (403, {"message": message})} if used >= hard else {}


def test_a_huge_set_under_a_small_quota_holds_few_ids_and_sends_few_creates(closing, monkeypatch):
    sim = closing(Simulation(replicas=150_000))
    sim.store.pod_quota = 10
    assert count_requests(monkeypatch, "create", lambda: reconcile(sim, "scale")) <= 2 + 15
    assert (len(sim.settle().pods()), len(sim.entries())) == (10, 10 + 32)
    assert count_requests(monkeypatch, "request", lambda: retry(sim)) == 1


def retry(sim):
    """One reconcile with no crash before it, so the service remembers the last one."""
    actor = sim.actors["scale"]
    sim.store.seconds_skipped += 0.1
    actor.catch_up_fully()
    sim._loop.run_until_complete(actor.work(10_000))


@pytest.mark.parametrize(("hard", "used"), [(4, 3), (3, 2)], ids=["raised", "freed"])
def test_a_quota_that_is_still_full_costs_no_request(hard, used, closing, monkeypatch):
    sim = closing(Simulation()).settle()
    set_quota(sim, 3, 3)
    sim.edit(replicas=4).settle()
    set_quota(sim, 3, 4)
    assert count_requests(monkeypatch, "request", lambda: retry(sim)) == 0
    assert "exceeded quota: q" in shown(sim, "Scale")["message"]
    sim.store.seconds_skipped += 10
    assert count_requests(monkeypatch, "request", lambda: retry(sim)) == 1
    set_quota(sim, hard, used)
    retry(sim)
    assert (len(sim.pods()), shown(sim, "Scale")["reason"]) == (4, "Scaled")


def test_a_set_of_twenty_is_created_in_one_reconcile(closing):
    sim = closing(Simulation(replicas=20))
    assert reconcile(sim, "scale") == {"controllerrevisions": 1, CONTEXTS: 2, PODS: 20}


def test_a_scale_out_in_steps_spends_the_partition_on_its_last_ids(closing, monkeypatch):
    sim = closing(Simulation()).settle()
    shorten_steps(monkeypatch, 2)
    sim.edit(replicas=12, template=template("app:v2"), updateStrategy=partition(6)).settle()
    assert sorted(id_of(pod) for pod in sim.pods() if image_of(pod) == "app:v2") == [*range(6, 12)]


def context_bytes(sim):
    return len(msgspec.json.encode(sim.store[CONTEXTS]["web"]))


def with_a_neighbour(closing, size, **spec):
    """Another set's entry takes up that many bytes of the context."""
    sim = closing(Simulation(**spec)).settle()
    large_sets.put_entries(sim, sim.entries() | {999: {"Owner": "other", "Padding": "x" * size}})
    return sim


def test_a_scale_out_stops_at_a_full_context_and_a_rollout_still_ends(closing):
    sim = with_a_neighbour(closing, 2**20 - 2000, updateStrategy=REPLACE)
    count = len(sim.edit(replicas=50).settle().pods())
    assert 10 < count < 50
    assert 2**20 - 300 < context_bytes(sim) < 2**20 + 300
    assert shown(sim, "Scale")["reason"] == "ResourceContextFull"
    assert f"stays at {count} of 50 replicas" in shown(sim, "Scale")["message"]
    assert {image_of(pod) for pod in sim.edit(template=template("app:v2")).settle().pods()} == {
        "app:v2"
    }
    assert shown(sim.edit(replicas=5).settle(), "Scale")["reason"] == "Scaled"


def test_a_context_that_an_earlier_release_filled_keeps_its_pods_and_replaces_them_singly(closing):
    sim = with_a_neighbour(closing, replacement.TEMPORARY_BYTES, updateStrategy=REPLACE)
    before, most = uids(sim.pods()), []
    assert uids(sim.settle().pods()) == before
    sim.store.on_write = lambda *write: most.append(len(sim.pods()))
    sim.edit(template=template("app:v2")).settle()
    assert ([image_of(pod) for pod in sim.pods()], max(most)) == (["app:v2"] * 3, 4)


def test_failures_that_a_full_context_cannot_record_wait_their_turn(closing):
    sim = with_a_neighbour(closing, pod_failures.TEMPORARY_BYTES)
    large_sets.change_all(sim, PODS, {"status": {"phase": "Failed"}}).settle()
    assert sum("PodFailures" in data for data in sim.entries().values()) == len(sim.pods()) == 1
    assert len(sim.wait(200).pods()) == 3


def test_a_rules_status_is_bounded(closing, monkeypatch):
    decisions = []
    sim = closing(JOBS["transition rule"][1](2100))
    monkeypatch.setattr(Actor, "report", lambda actor, status: decisions.append(status))
    sim.interrupt("rules", 5)
    assert (len(decisions[0].targets), len(decisions[0].details)) == (2000, 200)


def test_a_step_records_a_bounded_number_of_events(closing, monkeypatch):
    sim, events = closing(running(120).edit(replicas=0)), []
    monkeypatch.setattr(Actor, "event", lambda actor, **event: events.append(event))
    assert (reconcile(sim, "scale")[PODS], len(events)) == (120, 50)


def allocated(call):
    """The most bytes that the call had allocated at once, and those that it left behind."""
    tracemalloc.start()
    try:
        call()
        gc.collect()
        return tracemalloc.get_traced_memory()[::-1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("actor", ["scale", "update"])
def test_an_enormous_template_is_not_copied_for_each_pod_or_kept(actor, closing):
    def enormous(version):
        return template(f"app:v{version}", args=["x" * 900_000])

    sim = closing(running(100, template=enormous(1), updateStrategy=ALL_AT_ONCE))
    reconcile(sim.edit(template=enormous(2), replicas=200), "update")
    large_sets.label_all(sim, {"again": "true"})
    sim.edit(replicas=300)
    peak, _ = allocated(lambda: reconcile(sim, actor))
    assert peak < 10 * 900_000
    assert steps.requests_at_once(sim.actors[actor].subject) == 1


def test_a_templates_mounts_are_not_searched_again_for_each_pod(closing):
    def creating(replicas):
        mounts = [{"name": "data", "mountPath": f"/{n}"} for n in range(5000)]
        spec = {"template": template(volumeMounts=mounts), **large_sets.WITH_CLAIMS}
        return cost(closing(running(10, **spec).edit(replicas=replicas)), "scale")

    assert creating(21) - creating(11) < 10 * 5000


def test_the_caches_of_hashes_keep_no_template():
    def hash_all():
        for version in range(20):
            canonical_digest(template(f"app:v{version}", args=["x" * 900_000]))

    assert allocated(hash_all)[1] < 100_000


def test_claims_are_not_up_to_date_until_all_have_the_retention_policy(closing, monkeypatch):
    deleting = retention(when_deleted="Delete")
    sim = closing(running(8, **large_sets.WITH_CLAIMS, scaleStrategy=deleting))
    sim.edit(scaleStrategy=retention())
    shorten_steps(monkeypatch, 5)
    for writes, reason in ((5, "Patching"), (3, "UpToDate")):
        assert reconcile(sim, "scale")[CLAIMS] == writes
        assert shown(sim, "ClaimsUpToDate")["reason"] == reason


def test_a_partition_holds_while_a_quota_stops_a_scale_out_between_steps(closing):
    sim = closing(Simulation(None, replicas=4).settle())
    sim.store.pod_quota = 4
    sim.edit(replicas=50, template=template("app:v2"), updateStrategy=partition(45)).settle()
    assert Counter(map(image_of, sim.pods())) == {"app:v1": 4}
    sim.store.pod_quota = 50
    sim.wait(400)
    assert Counter(map(image_of, sim.settle().pods())) == {"app:v1": 45, "app:v2": 5}
