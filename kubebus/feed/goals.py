"""What `kubebus wait` can wait for."""

from dataclasses import dataclass
from typing import Literal

from kubebus_schemas.feed import ObjectStatus
from kubebus_schemas.status import rollout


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

    @property
    def is_success(self) -> bool:
        """Whether it counts only for the object's current inputs. A failure may be about those."""
        return self.kind != "delete" and self.value == "True"

    def missing(self, data: ObjectStatus | None, desired_replicas: int | None = None) -> str:
        """Why the goal is not reached, or nothing. Without `desired_replicas` it can be wrong."""
        if self.kind == "delete":
            return "it still exists" if data else ""
        if data is None:
            return "it does not exist"
        if self.generation is not None and data.generation != self.generation:
            return f"its generation is {data.generation}, not {self.generation}"
        if outdated := rollout.outdated(data):
            return outdated
        if self.kind == "condition":
            return rollout.unmet(data, self.condition, self.value)
        return rollout.incomplete(data, desired_replicas)

    def stuck(self, data: ObjectStatus | None) -> str:
        """Why a rollout is not worth waiting for, if it has failed or passed its deadline."""
        if self.kind != "rollout" or data is None or self.generation not in (None, data.generation):
            return ""
        return rollout.stuck(data)
