"""A large MultiClusterService is planned with linear work, and written in steps."""

import dataclasses
import itertools
from collections import Counter
from itertools import islice
from unittest.mock import AsyncMock, Mock

import msgspec
import pytest
from msgspec.structs import replace

from kubebus_services.multiclusterservice import apply, works
from kubebus_services.multiclusterservice.apply import MAX_FAILURES, MAX_WRITES, apply_plan
from kubebus_services.multiclusterservice.plan import MAX_SLICES, plan_works
from kubebus_services.multiclusterservice.status import service_applied, slices_dispatched
from kubebus_services.multiclusterservice.works import Purpose, cluster_of, provider_of, purpose_of
from tests.support.operations import lines_run
from tests.unit.multiclusterservice.test_planner import Hub, all_changes, mcs, slice


def names(count, prefix="c"):
    return [f"{prefix}{number:04}" for number in range(count)]


def slices(count, address="10.1.0.1"):
    return [slice(name, address) for name in names(count, "web-")]


def without_copies(hub):
    """Stores every Work but the copies."""
    for _ in range(2):
        for stored, work in plan_works(hub.observed()).changes:
            if work:
                hub.works[work.key] = work
            else:
                del hub.works[stored.key]
    return hub


def first_step_cost(size):
    """Every cluster provides a slice to every other, so the copies are size squared."""
    hub = Hub(mcs(), *names(size))
    hub.slices = dict.fromkeys(hub.states, slices(1))
    state = without_copies(hub).observed()

    def first_step():
        plan = plan_works(state)
        assert len(list(islice(plan.copies(lambda *_: False), MAX_WRITES))) == MAX_WRITES
        service_applied(state, plan, [])
        slices_dispatched(state, plan, [], True)

    return lines_run(first_step)


def test_a_step_plans_only_the_copies_that_it_writes():
    assert first_step_cost(400) < 4.4 * first_step_cost(100)


def test_planning_builds_no_set_of_clusters_for_each_cluster():
    elements = 0

    class Counted(frozenset):
        """Set operations run in C, where no count of lines sees them."""

        def counted(name):
            def operation(self, other):
                nonlocal elements
                elements += len(self)
                return Counted(getattr(frozenset, name)(self, frozenset(other)))

            return operation

        __and__, __or__, __sub__ = map(counted, ["__and__", "__or__", "__sub__"])

    hub = Hub(mcs(), *names(40))
    hub.slices = {name: slices(1) for name in names(3)} | {name: [] for name in names(40)[3:]}
    hub.settle()
    hub.states |= dict.fromkeys(names(40)[20:], "silent")
    state = hub.observed()
    sets = {each: Counted(getattr(state.clusters, each)) for each in ("providers", "consumers")}
    all_changes(dataclasses.replace(state, clusters=dataclasses.replace(state.clusters, **sets)))
    assert 0 < elements <= 5 * 40


def test_a_collection_order_does_not_grow_with_the_lists_of_clusters():
    small, large = (works.collection_order(mcs(names(size)), "c0000") for size in (1, 1000))
    assert msgspec.json.encode(small) == msgspec.json.encode(large)


def test_a_report_of_too_many_slices_changes_nothing_for_its_provider_and_stops_no_other():
    hub = Hub(mcs(["a", "b"], ["c"]), "a", "b", "c")
    hub.slices = {"a": slices(1), "b": slices(1)}
    hub.settle()
    hub.slices = {"a": slices(MAX_SLICES + 1), "b": slices(2)}
    assert {provider_of(each.work) for each in hub.settle()} == {"b"}
    state = hub.observed()
    (condition,) = slices_dispatched(state, plan_works(state), [], False)
    assert (condition.holds, "a reports over 1,000" in condition.message) == (False, True)


class Steps:
    """Runs one step at a time against the dictionary hub."""

    def __init__(self):
        self.refusing, self.versions = set(), itertools.count(1)

    async def write(self, ctx, change):
        self.tried.append(change)
        if cluster_of(change.work) in self.refusing:
            return apply._Failure(change.work, "refused")
        if change.wanted:
            metadata = replace(change.wanted.metadata, resource_version=str(next(self.versions)))
            self.hub.works[change.work.key] = replace(change.wanted, metadata=metadata)
        else:
            del self.hub.works[change.work.key]
        return None

    async def take(self, hub):
        self.hub, self.tried, ctx, state = hub, [], Mock(), hub.observed()
        self.outcome = await apply_plan(ctx, plan_works(state), state.stored, AsyncMock())
        assert ctx.wake_after.called == self.outcome.unfinished
        return self.tried


@pytest.fixture
def steps(monkeypatch):
    steps = Steps()
    monkeypatch.setattr(apply, "_write", steps.write)
    return steps


async def test_many_copies_are_written_in_steps_and_a_small_provider_is_served_first(steps):
    hub = Hub(mcs(["large", "small"], names(30)), "large", "small", *names(30))
    hub.slices = {"large": slices(20), "small": slices(1)}
    first = await steps.take(without_copies(hub))
    assert Counter(provider_of(each.work) for each in first) == {"small": 30, "large": 170}
    assert [len(await steps.take(hub)) for _ in range(4)] == [MAX_WRITES, MAX_WRITES, 30, 0]
    assert not steps.outcome.unfinished


async def test_no_copy_is_written_before_its_providers_slices_are_collected(steps):
    hub = without_copies(Hub(mcs(["large", "small"], ["c"]), "large", "small", "c"))
    hub.slices = {"large": slices(MAX_WRITES + 50), "small": slices(1)}
    copies = [c for c in await steps.take(hub) if purpose_of(c.work) == Purpose.DISPATCHED_SLICE]
    assert [provider_of(each.work) for each in copies] == ["small"]


async def test_a_consumer_that_refuses_every_write_takes_no_step_from_another(steps):
    hub = Hub(mcs(["p"], ["a", "b"]), "p", "a", "b")
    hub.slices, steps.refusing = {"p": slices(600)}, {"a"}
    tried = Counter(cluster_of(each.work) for each in await steps.take(without_copies(hub)))
    assert (tried["b"], tried["a"] <= MAX_WRITES + MAX_FAILURES) == (MAX_WRITES, True)
    assert steps.outcome.slice_errors


async def test_a_copy_is_deleted_after_its_replacement_but_waits_for_no_update(steps):
    hub = Hub(mcs(["live", "dead"], names(30)), "live", "dead", *names(30))
    hub.slices = {"live": [slice("old")], "dead": slices(1)}
    hub.settle()
    hub.slices["live"] = slices(10)
    for has_old in (True, False):
        await steps.take(hub)
        assert (("c0029", "live-old") in hub.manifests(Purpose.DISPATCHED_SLICE)) == has_old

    hub.mcs, hub.slices["live"] = mcs(["live"], names(30)), slices(10, "10.2.0.1")
    await steps.take(hub)
    assert steps.outcome.unfinished
    assert set(map(provider_of, hub.of(Purpose.DISPATCHED_SLICE))) == {"live"}


async def test_a_step_that_updates_fill_deletes_no_copy_whose_replacement_is_left(steps):
    hub = Hub(mcs(["p"], ["c"]), "p", "c")
    hub.slices = {"p": [*slices(MAX_WRITES), slice("old")]}
    hub.settle()
    hub.slices = {"p": [*slices(MAX_WRITES, "10.2.0.1"), slice("new")]}
    without_copies(hub)
    for wanted in ("p-old", "p-new"):
        await steps.take(hub)
        held = {name for _, name in hub.manifests(Purpose.DISPATCHED_SLICE)}
        assert held & {"p-old", "p-new"} == {wanted}


async def test_endpoints_that_change_before_every_step_reach_every_consumer(steps):
    hub = Hub(mcs(["p"], names(30)), "p", *names(30))
    hub.slices = {"p": slices(10)}
    hub.settle()
    reached = set()
    for number in range(2):
        hub.slices = {"p": slices(10, f"10.2.0.{number}")}
        reached |= {cluster_of(each.work) for each in await steps.take(hub)}
    assert reached == {"p", *names(30)}
