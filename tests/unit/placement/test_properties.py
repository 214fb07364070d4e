"""Selecting and scoring clusters by their properties."""

import operator
from datetime import UTC, datetime
from fractions import Fraction

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubebus_schemas.apis.fleet.cluster import MemberCluster
from kubebus_schemas.apis.fleet.policy import Policy, PropertySorter
from kubebus_services.membership.agent.cluster_info import requests_of, with_nodes
from kubebus_services.membership.protocol import ClusterInfo
from kubebus_services.placement.properties import properties_of, property_errors, scorer
from tests.integration.placement.builders import PREFERRED, REQUIRED

RESOURCES = "resources.kubernetes-fleet.io/"
TESTS = {name: getattr(operator, name.lower()) for name in ("Gt", "Ge", "Lt", "Le", "Eq", "Ne")}
SORTER = {"propertySorter": {"name": "a", "sortOrder": "Ascending"}}


def errors(required=None, preferred=None):
    affinity = {REQUIRED: {"clusterSelectorTerms": [required or {}]}}
    affinity[PREFERRED] = [{"weight": 1, "preference": preferred or {}}]
    return list(
        property_errors(msgspec.convert({"affinity": {"clusterAffinity": affinity}}, Policy))
    )


def selector(*tests, name="a"):
    listed = [{"name": name, "operator": op, "values": list(map(str, v))} for op, *v in tests]
    return {"propertySelector": {"matchExpressions": listed}}


@given(st.lists(st.tuples(st.sampled_from(list(TESTS)), st.integers(0, 4)), min_size=1, max_size=4))
def test_only_tests_that_no_value_passes_are_contradictory(tests):
    values = (Fraction(halves, 2) for halves in range(-2, 11))
    can_pass = any(all(TESTS[op](value, operand) for op, operand in tests) for value in values)
    assert bool(errors(selector(*tests))) != can_pass


@pytest.mark.parametrize(
    ("complaint", "terms"),
    {
        "is not one of": (selector(("In", 1)), None),
        "exactly one value": (selector(("Gt", 1, 2)), None),
        "is no property": (selector(("Gt", 1), name=RESOURCES + "free-cpu"), None),
        "takes no propertySorter": (SORTER, None),
        "takes no propertySelector": (None, selector(("Gt", 1))),
        "write Ascending": (None, {"propertySorter": {"name": "a", "sortOrder": "Up"}}),
    }.items(),
)
def test_a_malformed_or_misplaced_expression_is_refused(complaint, terms):
    assert [complaint in each for each in errors(*terms)] == [True]


@pytest.mark.parametrize(
    ("order", "weight", "values", "expected"),
    [
        ("Descending", 5, [0, 1, 2, None], [0, 3, 5, 0]),
        ("Descending", -5, [0, 1, 2], [0, -3, -5]),
        ("Ascending", 10, [0, 1, 3], [10, 7, 0]),
        ("Ascending", 10, [4, 4], [0, 0]),
    ],
)
def test_a_score_is_the_weights_share_with_halves_away_from_zero(order, weight, values, expected):
    members = [{} if each is None else {"a": Fraction(each)} for each in values]
    assert list(map(scorer(PropertySorter("a", order), weight, members), members)) == expected


def test_what_is_available_leaves_out_only_the_pods_that_take_room():
    def pod(cpu, node="n", phase="Running"):
        containers = [{"resources": {"requests": {"cpu": cpu, "memory": "9Gi"}}}, {}]
        return {"spec": {"nodeName": node, "containers": containers}, "status": {"phase": phase}}

    node = {"capacity": {"cpu": "4", "memory": "8Gi"}, "allocatable": {"cpu": "3", "memory": "7Gi"}}
    requested = requests_of([pod("500m"), pod("1", phase="Succeeded"), pod("1", node="")])
    usage = with_nodes(ClusterInfo("run", "key"), [{"status": node}], requested).resources
    junk = {"value": "many", "observationTime": datetime.now(UTC)}
    status = {"resourceUsage": msgspec.to_builtins(usage), "properties": {"junk": junk}}
    member = msgspec.convert(
        {"spec": {"identity": {"kind": "", "name": ""}}, "status": status}, MemberCluster
    )
    expected = {"total-cpu": 4, "allocatable-cpu": 3, "available-cpu": 2.5, "available-memory": 0}
    expected = {RESOURCES + name: value for name, value in expected.items()}
    assert properties_of(member, [*expected, "junk", "missing"]) == expected
