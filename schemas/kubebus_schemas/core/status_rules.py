"""How to read one kind's status: its rollout, its health and its columns.

A status can have any shape, since the installed CRD may not be ours. So no function here raises.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from kubebus_schemas.core.objects import Json, objects_in

Cell: TypeAlias = Callable[[Json], str]


@dataclass(frozen=True, kw_only=True)
class StatusRules:
    """The first seven fields say when the rollout is complete, or stuck."""

    at_desired: tuple[str, ...] = ()
    """The counts that must equal the desired replicas."""
    at_zero: tuple[str, ...] = ()
    conditions: tuple[str, ...] = ()
    """The conditions that must be True."""
    optional_conditions: tuple[str, ...] = ()
    """The conditions that must be True if they are present."""
    one_of: tuple[str, ...] = ()
    """Conditions of which one must be True."""
    fields: tuple[str, ...] = ()
    """The fields that must be present."""
    stuck: Mapping[str, str] = field(default_factory=dict)
    """Conditions that end a wait early, each with that reason, or else with the status True."""
    has_inputs: bool = False
    """If one of our services reconciles it, no wait succeeds until that has confirmed it."""

    knows_all_conditions: bool = True
    """Otherwise False may be the good status of a condition, so only the usual ones count."""
    neutral_conditions: tuple[str, ...] = ()
    """Conditions for which False is no problem."""
    healthy_reasons: tuple[str, ...] = ()
    """With these reasons, an unmet condition is no problem."""
    progress_reasons: tuple[str, ...] = ()
    """With these reasons, an unmet condition is work under way and no failure."""
    failure_reasons: tuple[str, ...] = ()
    """With these reasons, even an Unknown condition is a failure."""

    columns: Mapping[str, Cell] = field(default_factory=dict)
    """The most important come first."""
    plotted: tuple[str, ...] = ()
    """The counts that show a rollout's course."""
    untracked_fields: tuple[str, ...] = ()
    """Fields whose changes a timeline leaves out."""
    progress: Cell | None = None
    """Says in a sentence how far the rollout is. `kubebus rollout status` follows such a kind."""
    clusters: Callable[[Json], Mapping[str, list[Json]]] | None = None
    """Returns the conditions of each cluster to which the object is rolled out."""


def integer(value: Any) -> int | None:
    """Some projects store a number, such as `observedGeneration`, as text."""
    if isinstance(value, str) and value.isascii() and value.isdecimal() and len(value) < 20:
        return int(value)
    return value if type(value) is int else None


def count(name: str) -> Cell:
    """Kubernetes leaves a count of zero out."""
    return lambda status: str(integer(status.get(name)) or 0)


def ratio(part: str, whole: str) -> Cell:
    return lambda status: f"{count(part)(status)}/{count(whole)(status)}"


def text(*path: str) -> Cell:
    def cell(status: Json) -> str:
        value: Any = status
        for name in path:
            value = value.get(name) if isinstance(value, dict) else None
        return str(value) if isinstance(value, str | int | float) else ""

    return cell


def condition(type: str) -> Cell:
    def cell(status: Json) -> str:
        found = (each for each in objects_in(status, "conditions") if each.get("type") == type)
        return text("status")(next(found, {}))

    return cell
