"""What the library and the bridge need to know about a third-party API.

They name no such API. Each one's schemas declare an `Upstream`, and register it in the entry-point
group `kubebus.upstreams`. It applies whether or not that API's services run, because a bridge can
be asked to mirror its kinds by any controller.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from typing import TypeAlias

from kubebus_schemas.core.status_rules import StatusRules

FieldPath: TypeAlias = tuple[str, ...]


@dataclass(frozen=True)
class Upstream:
    """The project that defines an API. `kubebus check` finds its operator by the three patterns."""

    name: str
    groups: str
    """A regular expression for its API groups."""
    images: str
    """A regular expression for the images of its operator."""
    webhooks: str
    """A regular expression for the names of its webhook configurations or their Services."""
    secret_paths: Mapping[str, tuple[FieldPath, ...]] = field(default_factory=dict)
    """For each resource, the fields that never cross the bus."""
    secret_annotations: tuple[str, ...] = ()
    """Annotations that hold an object's content or a hash of it. They never cross the bus."""
    public_annotations: tuple[str, ...] = ()
    """Annotations that may cross the bus even on an object with secret fields."""
    statuses: Mapping[str, StatusRules] = field(default_factory=dict)
    """How to read each kind's status, by `<kind>.<group>`."""


@cache
def installed_upstreams() -> tuple[Upstream, ...]:
    found = tuple(each.load() for each in entry_points(group="kubebus.upstreams"))
    if not found:
        # Going on without them would put the secret fields that they declare on the bus.
        raise ImportError("the entry points of kubebus are missing; install the package again")
    return found


def upstreams_of(*groups: str) -> list[Upstream]:
    """The installed projects that define any of these API groups."""
    return [u for u in installed_upstreams() if any(re.search(u.groups, g) for g in groups)]
