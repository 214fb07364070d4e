"""What `kubebus wait` can wait for. Each check says what is missing, and errs towards "not yet"."""

from dataclasses import dataclass
from typing import Literal

from kubebus_schemas.core.objects import Json
from kubebus_schemas.core.upstreams import RolloutCheck, installed_upstreams
from kubebus_schemas.feed import ObjectStatus

_BUILT_IN = {
    "Deployment": RolloutCheck(("replicas", "updatedReplicas", "availableReplicas")),
    "StatefulSet": RolloutCheck(("replicas", "updatedReplicas", "availableReplicas")),
    "DaemonSet": RolloutCheck(("updatedNumberScheduled", "numberAvailable")),
}


@dataclass(frozen=True)
class Goal:
    kind: Literal["condition", "rollout", "delete"]
    condition: str = ""
    value: str = "True"
    generation: int | None = None

    @classmethod
    def parse(cls, text: str, generation: int | None = None) -> "Goal":
        match text.split("="):
            case ["rollout"]:
                return cls("rollout", generation=generation)
            case ["delete"] if generation is None:
                return cls("delete")
            case ["condition", type] if type:
                return cls("condition", type, generation=generation)
            case ["condition", type, value] if value.lower() in ("true", "false", "unknown"):
                return cls("condition", type, value.capitalize(), generation)
        raise ValueError(
            f"cannot wait for {text!r}; write condition=TYPE, condition=TYPE=False, rollout, "
            "or delete (which takes no --generation)"
        )

    def missing(self, data: ObjectStatus | None, desired_replicas: int | None = None) -> str:
        """Why the goal is not reached, or nothing. Without `desired_replicas` it can be wrong."""
        if self.kind == "delete":
            return "it still exists" if data else ""
        if data is None:
            return "it does not exist"
        if self.generation is not None and data.generation != self.generation:
            return f"its generation is {data.generation}, not {self.generation}"
        if behind := _behind(data):
            return behind
        if self.kind == "condition":
            return _unmet(data, self.condition, self.value)
        if check := _rollout_check(data.kind):
            return _incomplete(data, check, desired_replicas)
        return _unmet(data, "Ready", "True")

    def stuck(self, data: ObjectStatus | None) -> str:
        """Why a rollout is not worth waiting for, if it has passed its deadline."""
        if self.kind != "rollout" or data is None or _behind(data):
            return ""
        check = _rollout_check(data.kind)
        if not (check and check.stuck_reason) or self.generation not in (None, data.generation):
            return ""
        progressing = data.condition("Progressing") or {}
        exceeded = progressing.get("reason") == check.stuck_reason
        return str(progressing.get("message", check.stuck_reason)) if exceeded else ""


def _rollout_check(kind: str) -> RolloutCheck | None:
    declared = (each.rollouts[kind] for each in installed_upstreams() if kind in each.rollouts)
    return _BUILT_IN.get(kind) or next(declared, None)


def _behind(data: ObjectStatus) -> str:
    # A later generation comes from a backup, restored with its status into a new object.
    behind = [each for each in data.reporters if each.generation != data.generation]
    seen = [each.generation for each in behind]
    if _rollout_check(data.kind) or "observedGeneration" in data.status:
        seen.append(_number(data.status, "observedGeneration"))
    if other := [each for each in seen if each != data.generation]:
        whose = f" (waiting for {', '.join(each.service for each in behind)})" if behind else ""
        return f"its status is of generation {min(other)}, not {data.generation}{whose}"
    return ""


def _unmet(data: ObjectStatus, type: str, value: str) -> str:
    found = [each for each in data.conditions if str(each.get("type")).lower() == type.lower()]
    if not found:
        return f"it has no condition {type}"
    condition = found[-1]
    if "observedGeneration" in condition and condition["observedGeneration"] != data.generation:
        return f"{type} is of generation {condition['observedGeneration']}, not {data.generation}"
    if condition.get("status") != value:
        why = ": ".join(str(condition[each]) for each in ("reason", "message") if each in condition)
        return f"{type} is {condition.get('status')}" + (f" ({why})" if why else "")
    return ""


def _incomplete(data: ObjectStatus, check: RolloutCheck, desired: int | None) -> str:
    status = data.status
    if data.kind == "DaemonSet" or desired is None:
        desired = _number(status, "desiredNumberScheduled") or _number(status, "replicas")
    wanted = dict.fromkeys(check.at_desired, desired) | dict.fromkeys(check.at_zero, 0)
    wrong = [
        f"{k} is {_number(status, k)}, not {v}"
        for k, v in wanted.items()
        if _number(status, k) != v
    ]
    types = [*check.conditions, *filter(data.condition, check.optional_conditions)]
    unmet = filter(None, (_unmet(data, type, "True") for type in types))
    return ", ".join(wrong) or next(unmet, "")


def _number(status: Json, name: str) -> int:
    value = status.get(name)
    return value if isinstance(value, int) else 0
