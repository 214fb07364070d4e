"""Fleet's evictions, which take a placement off one cluster, and the budgets that limit them."""

from typing import Annotated, ClassVar

from msgspec import Meta, field

from kubebus_schemas.apis.fleet.meta import (
    AGE,
    Conditions,
    FleetObject,
    cluster_api,
    condition_path,
    immutable,
)
from kubebus_schemas.core.objects import StandardCondition, Status, Struct
from kubebus_schemas.crd_hints import Column, Rule

_LIMIT = {"pattern": "^(100|[0-9]{1,2})%$", "minimum": 0}


class EvictionSpec(Struct):
    """What to take off which cluster."""

    placement_name: Annotated[
        str, Meta(min_length=1, max_length=255, description="The ClusterResourcePlacement.")
    ]
    cluster_name: Annotated[str, Meta(max_length=255, description="The MemberCluster.")]

    rules: ClassVar = immutable("placementName", "clusterName")


class EvictionStatus(Status, kw_only=True):
    """The verdict, in the conditions Valid and Executed."""

    conditions: Conditions = ()


class ClusterResourcePlacementEviction(FleetObject):
    """Removes a placement's objects from one cluster. It is judged once, and never retried."""

    api: ClassVar = cluster_api("ClusterResourcePlacementEviction", "crpe")
    also_served: ClassVar = ("v1alpha1",)
    columns: ClassVar = [
        Column("PLACEMENT", ".spec.placementName"),
        Column("CLUSTER", ".spec.clusterName"),
        Column("VALID", condition_path("Valid")),
        Column("EXECUTED", condition_path("Executed")),
        AGE,
    ]
    spec: EvictionSpec
    status: EvictionStatus = field(default_factory=EvictionStatus)

    @property
    def verdict(self) -> StandardCondition | None:
        """Executed, or else Valid if that is False. It is `None` until the eviction is judged."""
        final = (
            each
            for each in self.status.conditions
            if each.type == "Executed" or (each.type, each.status) == ("Valid", "False")
        )
        return next(final, None)


class DisruptionBudgetSpec(Struct, omit_defaults=True):
    """One limit: a count, or a percentage of numberOfClusters that is rounded up."""

    max_unavailable: Annotated[
        int | str | None,
        Meta(description="How many clusters may be unavailable.", extra_json_schema=_LIMIT),
    ] = None
    min_available: Annotated[
        int | str | None,
        Meta(description="How many clusters must stay available.", extra_json_schema=_LIMIT),
    ] = None

    rules: ClassVar = [
        Rule(
            "!has(self.maxUnavailable) || !has(self.minAvailable)",
            "give maxUnavailable or minAvailable, not both",
        )
    ]


class ClusterResourcePlacementDisruptionBudget(FleetObject):
    """Limits the evictions of the ClusterResourcePlacement that has the same name."""

    api: ClassVar = cluster_api("ClusterResourcePlacementDisruptionBudget", "crpdb")
    also_served: ClassVar = ("v1alpha1",)
    columns: ClassVar = [
        Column("MIN-AVAILABLE", ".spec.minAvailable"),
        Column("MAX-UNAVAILABLE", ".spec.maxUnavailable"),
        AGE,
    ]
    spec: DisruptionBudgetSpec
