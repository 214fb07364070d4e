"""Whether an object has reached a state. Each check says what is missing, and errs to "not yet"."""

from kubebus_schemas.core.status_rules import StatusRules, integer
from kubebus_schemas.feed import ObjectStatus
from kubebus_schemas.status.rules import rules_of


def outdated(data: ObjectStatus) -> str:
    """Why the status is not of the object's current generation."""
    rules = rules_of(data)
    # A later generation comes from a backup, restored with its status into a new object.
    behind = [each for each in data.reporters if each.generation != data.generation]
    seen = [each.generation for each in behind]
    observed = integer(data.status.get("observedGeneration"))
    if observed is not None or rules.at_desired:
        seen.append(observed or 0)
    if other := [each for each in seen if each != data.generation]:
        whose = f" (waiting for {', '.join(each.service for each in behind)})" if behind else ""
        return f"its status is of generation {min(other)}, not {data.generation}{whose}"
    return ""


def unmet(data: ObjectStatus, type: str, value: str = "True") -> str:
    found = [each for each in data.conditions if str(each.get("type")).lower() == type.lower()]
    if not found:
        return f"it has no condition {type}"
    condition = found[-1]
    if (observed := integer(condition.get("observedGeneration"))) not in (None, data.generation):
        return f"{type} is of generation {observed}, not {data.generation}"
    if condition.get("status") != value:
        why = ": ".join(str(condition[each]) for each in ("reason", "message") if each in condition)
        return f"{type} is {condition.get('status')}" + (f" ({why})" if why else "")
    return ""


def incomplete(data: ObjectStatus, desired_replicas: int | None) -> str:
    """What the rollout lacks. Without `desired_replicas`, it can miss an unfinished scaling."""
    rules = rules_of(data)
    types = [*rules.conditions, *filter(data.condition, rules.optional_conditions)]
    alternatives = [unmet(data, each) for each in rules.one_of]
    causes = (
        missing_counts(data, rules, desired_replicas),
        *(unmet(data, each) for each in types),
        *(alternatives if all(alternatives) else ()),
        *(f"it has no {name} yet" for name in rules.fields if name not in data.status),
    )
    return next(filter(None, causes), "")


def missing_counts(data: ObjectStatus, rules: StatusRules, desired: int | None = None) -> str:
    def number(name: str) -> int:
        return integer(data.status.get(name)) or 0

    if data.kind == "DaemonSet" or desired is None:
        desired = number("desiredNumberScheduled") or number("replicas")
    wanted = dict.fromkeys(rules.at_desired, desired) | dict.fromkeys(rules.at_zero, 0)
    return ", ".join(f"{k} is {number(k)}, not {v}" for k, v in wanted.items() if number(k) != v)


def stuck(data: ObjectStatus) -> str:
    """Why the rollout is not worth waiting for."""
    for type, reason in () if outdated(data) else rules_of(data).stuck.items():
        condition = data.condition(type) or {}
        if condition.get("reason") == reason if reason else not unmet(data, type):
            return str(condition.get("message") or reason or f"{type} is True")
    return ""
