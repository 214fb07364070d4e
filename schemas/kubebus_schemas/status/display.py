"""A status as people read it: its columns, its fields, and what changed between two events."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from kubebus_schemas.core.objects import Json
from kubebus_schemas.core.status_rules import integer, text
from kubebus_schemas.feed import ObjectStatus, StatusEvent
from kubebus_schemas.status.health import Health, cause_of, health_of, health_of_conditions
from kubebus_schemas.status.rules import rules_of

_MAX_DERIVED_COLUMNS = 6
_MAX_VALUE_LENGTH = 80
_BOOKKEEPING = ("conditions", "observedGeneration")


def columns_of(data: ObjectStatus) -> dict[str, str]:
    """A kind that declares no columns gets `Ready` or its other conditions, and its numbers."""
    if declared := rules_of(data).columns:
        return {name: cell(data.status) for name, cell in declared.items()}
    conditions = [ready] if (ready := data.condition("Ready")) else data.conditions
    cells = {text("type")(each): text("status")(each) for each in conditions}
    cells |= {"phase": phase} if (phase := text("phase")(data.status)) else {}
    cells |= {name: str(data.status[name]) for name in _numbers_in(data.status)}
    return {_header(name): cell for name, cell in list(cells.items())[:_MAX_DERIVED_COLUMNS]}


def _header(name: str) -> str:
    return re.sub("(?<=[a-z0-9])(?=[A-Z])", "-", name[:_MAX_VALUE_LENGTH]).upper()


def _numbers_in(status: Json) -> list[str]:
    return [k for k, v in status.items() if type(v) in (int, float) and k not in _BOOKKEEPING]


def summary(data: ObjectStatus) -> str:
    """Such as `ready=0/8 updated=0 available=0 (QuotaExceeded: the namespace has no room)`."""
    parts = [f"{name.lower()}={cell}" for name, cell in columns_of(data).items() if cell]
    if cause := health_of(data).cause:
        parts.append(f"({cause})")
    return " ".join(parts) or "no status yet"


def counts_of(data: ObjectStatus) -> dict[str, int]:
    """The numbers that a plot of the object's rollout shows."""
    if clusters := clusters_of(data):
        healthy = sum(not each.cause for each in clusters.values())
        return {"clusters": len(clusters), "availableClusters": healthy}
    names = rules_of(data).plotted or _numbers_in(data.status)[:4]
    return {name: integer(data.status.get(name)) or 0 for name in names}


def clusters_of(data: ObjectStatus) -> dict[str, Health]:
    rules = rules_of(data)
    clusters = rules.clusters(data.status) if rules.clusters else {}
    return {name: health_of_conditions(each, rules) for name, each in clusters.items()}


def fields_of(status: Json) -> dict[str, str]:
    """Each field but the conditions, in a few words. An object's own fields are `outer.inner`."""
    fields: dict[str, str] = {}
    for name, value in status.items():
        if isinstance(value, dict) and 0 < len(value) <= 8:
            fields |= {f"{name}.{inner}": _brief(each) for inner, each in value.items()}
        elif name != "conditions":
            fields[name] = _brief(value)
    return fields


def _brief(value: Any) -> str:
    if isinstance(value, list | tuple | dict):
        return f"({len(value)} item{'' if len(value) == 1 else 's'})"
    shown = value if isinstance(value, str) and value else msgspec.json.encode(value).decode()
    return shown if len(shown) <= _MAX_VALUE_LENGTH else f"{shown[: _MAX_VALUE_LENGTH - 1]}…"


def condition_text(*conditions: Json) -> str:
    """Several conditions must have the same reason and message, which it gives once."""
    shown = " ".join(f"{text('type')(each)}={text('status')(each)}" for each in conditions)
    has_cause = conditions[0].get("reason") or conditions[0].get("message")
    return f"{shown} ({cause_of(conditions[0])})" if has_cause else shown


def changes(before: StatusEvent | None, after: StatusEvent) -> list[str]:
    """It is empty if only what people do not read has changed, such as `reporters`."""
    if after.deleted:
        return ["deleted"]
    if before is None:
        return [summary(after.data)]
    if before.deleted or before.data.uid != after.data.uid:
        return [f"created: {summary(after.data)}"]
    return list(_differences(before.data, after.data))


def _differences(old: ObjectStatus, new: ObjectStatus) -> Iterator[str]:
    if old.generation != new.generation:
        yield f"spec edited (generation {new.generation})"
    yield from _changed("label ", old.labels, new.labels)
    yield from _changed("", *(_tracked_fields(each) for each in (old, new)))
    before, after = ({text("type")(c): condition_text(c) for c in d.conditions} for d in (old, new))
    by_cause: dict[str, list[Json]] = {}
    for each in new.conditions:
        if before.get(text("type")(each)) != condition_text(each):
            by_cause.setdefault(cause_of(each), []).append(each)
    yield from (condition_text(*alike) for alike in by_cause.values())
    yield from (f"{type} removed" for type in before if type not in after)
    clusters = ({name: h.state for name, h in clusters_of(d).items()} for d in (old, new))
    yield from _changed("cluster ", *clusters)


def _tracked_fields(data: ObjectStatus) -> dict[str, str]:
    rules = rules_of(data)
    zeros = dict.fromkeys(rules.plotted, "0")
    untracked = (*_BOOKKEEPING, *rules.untracked_fields)
    return zeros | fields_of({k: v for k, v in data.status.items() if k not in untracked})


def _changed(prefix: str, old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for name in new | old:
        if old.get(name) != new.get(name):
            yield f"{prefix}{name} {old.get(name, 'none')} → {new.get(name, 'none')}"
