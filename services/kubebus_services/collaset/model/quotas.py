"""Reads a ResourceQuota's refusal, and says whether the quota would still refuse. No I/O."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import ClassVar, NamedTuple, Self

from msgspec import field

import kubebus as kb
from kubebus_schemas.core.quantities import parse_quantity

_REFUSAL = re.compile(r"exceeded quota: ([^\s,]+), requested: (\S+), used: (\S+), limited: (\S+)")


class QuotaStatus(kb.Struct):
    """Admission enforces these amounts, and not those of the spec."""

    hard: dict[str, str] = {}
    used: dict[str, str] = {}


class ResourceQuota(kb.Object):
    api: ClassVar = kb.Api("", "v1", "ResourceQuota", "resourcequotas")
    status: QuotaStatus = field(default_factory=QuotaStatus)


class QuotaRefusal(NamedTuple):
    """The amounts are only of the resources that the request would have exceeded."""

    quota: str
    requested: dict[str, Fraction]
    used: dict[str, Fraction]
    limited: dict[str, Fraction]

    @classmethod
    def parse(cls, message: str) -> Self | None:
        if not (found := _REFUSAL.search(message)):
            return None
        quota, *lists = found.groups()
        pairs = ((pair.partition("=")[::2] for pair in each.split(",")) for each in lists)
        return cls(quota, *(_amounts(dict(each)) for each in pairs))

    @property
    def is_exactly_full(self) -> bool:
        """Whether the quota was full but not overdrawn, so that a deletion makes room."""
        return all(amount <= self.limited.get(name, 0) for name, amount in self.used.items())

    def still_holds(self, quota: ResourceQuota) -> bool:
        """Whether the quota has the same limits, and still no room for the request."""
        hard, used = _amounts(quota.status.hard), _amounts(quota.status.used)
        return self.limited.items() <= hard.items() and any(
            used.get(name, 0) + self.requested.get(name, 0) > limit
            for name, limit in self.limited.items()
        )


def _amounts(quantities: Mapping[str, str]) -> dict[str, Fraction]:
    return {name: parse_quantity(text) or Fraction(0) for name, text in quantities.items()}
