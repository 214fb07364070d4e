"""The verdict on an eviction."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubebus_schemas.apis.fleet.evictions import DisruptionBudgetSpec as Budget
from kubebus_schemas.apis.fleet.policy import Policy
from kubebus_services.placement.evictions.verdict import BindingState, judge

BLOCKING = Budget(min_available=9)
OTHERS = [BindingState("m2"), BindingState("m3")]


@pytest.mark.parametrize(
    ("type", "own", "budget", "expected"),
    [
        ("PickFixed", {}, None, (False, False)),
        ("PickAll", {"cluster": "m4"}, None, (False, False)),
        ("PickAll", {"is_deleting": True, "was_bound": False}, BLOCKING, (True, True)),
        ("PickAll", {"was_bound": False, "needs_no_budget": True}, None, (True, False)),
        ("PickAll", {"needs_no_budget": True}, BLOCKING, (True, True)),
        ("PickAll", {}, None, (True, True)),
        ("PickAll", {}, Budget(min_available=2), (True, True)),
        ("PickAll", {"is_online": False}, Budget(min_available=2), (True, True)),
        ("PickAll", {}, Budget(min_available="1%"), (True, False)),
        ("PickAll", {}, Budget(max_unavailable=3), (True, False)),
        ("PickN", {}, Budget(), (True, False)),
    ],
)
def test_the_first_rule_that_fits_decides(type, own, budget, expected):
    bindings = [BindingState(**{"cluster": "m1"} | own), *OTHERS]
    assert (
        judge("m1", Policy(type, 3 if type == "PickN" else None), bindings, budget)[:2] == expected
    )


@given(
    st.lists(st.tuples(st.booleans(), st.booleans(), st.booleans()), max_size=8),
    st.integers(0, 8),
    st.integers(0, 8) | st.integers(0, 100).map("{}%".format),
    st.sampled_from(["min_available", "max_unavailable"]),
)
def test_evicting_every_cluster_in_turn_spends_the_whole_budget_and_no_more(
    states, desired, limit, field
):
    bindings = [
        BindingState(f"m{n}", is_deleting=deleting, is_available=available, is_online=online)
        for n, (deleting, available, online) in enumerate(states)
    ]
    count = math.ceil(int(limit[:-1]) * desired / 100) if isinstance(limit, str) else limit
    floor = count if field == "min_available" else max(len(bindings), desired) - count

    def serving():
        return [b for b in bindings if b.is_available and b.is_online and not b.is_deleting]

    before = serving()
    for each in before:
        if judge(
            each.cluster, Policy("PickN", desired), bindings, Budget(**{field: limit})
        ).is_executed:
            bindings[bindings.index(each)] = each._replace(is_deleting=True)
    assert len(serving()) == min(len(before), max(floor, 0))
