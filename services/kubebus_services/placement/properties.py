"""Cluster properties: reading them, and selecting and scoring clusters by them. No I/O."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise

from kubebus_schemas.apis.fleet.cluster import MemberCluster
from kubebus_schemas.apis.fleet.policy import (
    Policy,
    PropertyRequirement,
    PropertySelector,
    PropertySorter,
)
from kubebus_schemas.core.quantities import parse_quantity

Properties = Mapping[str, Fraction]

_RESOURCE_PREFIX = "resources.kubernetes-fleet.io/"
_RESOURCE = re.compile(re.escape(_RESOURCE_PREFIX) + "(total|allocatable|available)-(cpu|memory)")
_OPERATORS: Mapping[str, Callable[[Fraction, Fraction], bool]] = {
    "Gt": operator.gt,
    "Ge": operator.ge,
    "Lt": operator.lt,
    "Le": operator.le,
    "Eq": operator.eq,
    "Ne": operator.ne,
}
_PATH = "spec.policy.affinity"


def names_used_by(policy: Policy) -> set[str]:
    selectors = (term.property_selector for term in policy.terms if term.property_selector)
    tested = {test.name for selector in selectors for test in selector.match_expressions}
    return tested | {term.property_sorter.name for term in policy.terms if term.property_sorter}


def properties_of(member: MemberCluster, names: Iterable[str]) -> Properties:
    """A value that is no quantity counts as missing."""
    values = {name: parse_quantity(_text_of(member, name)) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def _text_of(member: MemberCluster, name: str) -> str:
    status = member.status
    if (found := _RESOURCE.fullmatch(name)) and (usage := status.resource_usage):
        amounts = {"total": usage.capacity, "allocatable": usage.allocatable}
        return str(amounts.get(found[1], usage.available).get(found[2], ""))
    return status.properties[name].value if name in status.properties else ""


def passes(selector: PropertySelector, properties: Properties) -> bool:
    tests = selector.match_expressions
    return all(each.name in properties and _holds(each, properties[each.name]) for each in tests)


def _holds(test: PropertyRequirement, value: Fraction) -> bool:
    return _OPERATORS[test.operator](value, _operand(test))


def _operand(test: PropertyRequirement) -> Fraction:
    return parse_quantity(test.values[0]) or Fraction()


def scorer(
    sorter: PropertySorter, weight: int, members: Iterable[Properties]
) -> Callable[[Properties], int]:
    """Scales the weight by where a cluster's value lies among those of all `members`."""
    values = [each[sorter.name] for each in members if sorter.name in each]
    low, high = min(values, default=0), max(values, default=0)

    def score(properties: Properties) -> int:
        if sorter.name not in properties or low == high:
            return 0
        share = (properties[sorter.name] - low) / (high - low)
        size = abs(weight) * (share if sorter.sort_order == "Descending" else 1 - share)
        return int(size + Fraction(1, 2)) * (1 if weight > 0 else -1)  # halves away from zero

    return score


def property_errors(policy: Policy) -> Iterator[str]:
    for name in sorted(names_used_by(policy)):
        if not name.strip() or (
            name.startswith(_RESOURCE_PREFIX) and not _RESOURCE.fullmatch(name)
        ):
            yield (
                f"{_PATH}: {name!r} is no property; name a key of a member's status.properties, "
                f"or {_RESOURCE_PREFIX}<total|allocatable|available>-<cpu|memory>"
            )
    for term in policy.required_terms:
        if term.property_sorter:
            yield f"{_PATH}: a required term takes no propertySorter; move it to a preferred one"
        if term.property_selector:
            yield from _test_errors(term.property_selector.match_expressions)
    for term in (each.preference for each in policy.preferences):
        if term.property_selector:
            yield f"{_PATH}: a preferred term takes no propertySelector; move it to a required one"
        if (sorter := term.property_sorter) and sorter.sort_order not in (
            "Ascending",
            "Descending",
        ):
            yield f"{_PATH}: sortOrder is {sorter.sort_order!r}; write Ascending or Descending"


def _test_errors(tests: Sequence[PropertyRequirement]) -> Iterator[str]:
    by_name = defaultdict(list)
    for test in tests:
        if test.operator not in _OPERATORS:
            yield f"{_PATH}: the operator of {test.name} is not one of {', '.join(_OPERATORS)}"
        elif len(test.values) != 1 or parse_quantity(test.values[0]) is None:
            yield f"{_PATH}: a test of {test.name} needs exactly one value, such as 3 or 16Gi"
        else:
            by_name[test.name].append(test)
    for name, alike in by_name.items():
        # A test's outcome changes only at its operand, so these values stand for all others.
        operands = sorted(map(_operand, alike))
        between = ((low + high) / 2 for low, high in pairwise(operands))
        samples = (operands[0] - 1, *operands, *between, operands[-1] + 1)
        if not any(all(_holds(test, value) for test in alike) for value in samples):
            yield f"{_PATH}: no value of {name} passes all of its tests; correct one of them"
