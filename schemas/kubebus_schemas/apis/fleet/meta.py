"""What the kinds of `placement.kubernetes-fleet.io` have in common."""

from typing import Annotated, ClassVar

from msgspec import Meta
from msgspec.structs import replace

from kubebus_schemas.apis.fleet.work import GROUP
from kubebus_schemas.core.objects import Api, Object, StandardCondition
from kubebus_schemas.crd_hints import Column, Rule

AGE = Column("AGE", ".metadata.creationTimestamp", "date")
NAME_IS_LABEL_VALUE = Rule(
    "size(self.metadata.name) <= 63",
    "metadata.name becomes a label's value: use at most 63 characters",
)

Conditions = Annotated[tuple[StandardCondition, ...], Meta(description="Its conditions so far.")]


class FleetObject(Object):
    also_served: ClassVar[tuple[str, ...]] = ("v1",)
    categories: ClassVar = ("fleet", "fleet-placement")


def namespaced_api(kind: str, *short_names: str) -> Api:
    name = kind.lower()
    plural = name.removesuffix("y") + {"y": "ies", "s": "es"}.get(name[-1], "s")
    return Api(GROUP, "v1beta1", kind, plural, short_names=short_names)


def cluster_api(kind: str, *short_names: str) -> Api:
    return replace(namespaced_api(kind, *short_names), namespaced=False)


def condition_path(type: str, part: str = "status") -> str:
    return f'.status.conditions[?(@.type=="{type}")].{part}'


def immutable(*fields: str) -> list[Rule]:
    return [
        Rule(
            f"has(self.{name}) ? has(oldSelf.{name}) && self.{name} == oldSelf.{name} "
            f": !has(oldSelf.{name})",
            f"{name} cannot change; create another object",
        )
        for name in fields
    ]
