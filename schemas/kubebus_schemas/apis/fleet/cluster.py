"""Fleet's MemberCluster (`cluster.kubernetes-fleet.io/v1beta1`)."""

from datetime import datetime
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, field

from kubebus_schemas.core.objects import Api, Condition, Object, StandardCondition, Status, Struct
from kubebus_schemas.crd_hints import Column, Rule

NAMESPACE_PREFIX = "fleet-member-"
MEMBER_FINALIZER = "kubernetes-fleet.io/membercluster-finalizer"
MEMBER_NAME_LABEL = "kubernetes-fleet.io/member-name"
NODE_COUNT = "kubernetes-fleet.io/node-count"
NAMESPACES_COLLECTED = "NamespaceCollectionSucceeded"
"""While this condition is True, `status.namespaces` is complete."""
MAX_NAMESPACES = 200


class Identity(Struct):
    """An RBAC subject. It is stored and given no rights: a member needs none on the hub."""

    kind: Annotated[str, Meta(description="User, Group or ServiceAccount.")]
    name: Annotated[str, Meta(description="The subject's name.")]
    namespace: Annotated[str, Meta(description="A ServiceAccount's namespace.")] = ""
    api_group: Annotated[str, Meta(description="The API group of the kind.")] = ""


class Taint(Struct):
    """Stops placements that do not tolerate it from picking the cluster."""

    key: Annotated[str, Meta(description="The taint's key.")]
    effect: Annotated[
        Literal["NoSchedule"], Meta(description="NoSchedule: objects already placed stay.")
    ]
    value: Annotated[str, Meta(description="The taint's value.")] = ""


class DeleteOptions(Struct):
    """The checks to make before the MemberCluster is deleted."""

    validation_mode: Annotated[
        Literal["Skip", "Strict"], Meta(description="Ignored: kubebus makes no such check.")
    ] = "Strict"


class MemberClusterSpec(Struct):
    """The member's identity, heartbeat period and taints."""

    identity: Identity
    heartbeat_period_seconds: Annotated[
        int,
        Meta(ge=1, le=600, description="An agent with a longer period causes a warning."),
    ] = 60
    taints: Annotated[tuple[Taint, ...], Meta(max_length=100, description="Its taints.")] = ()
    delete_options: DeleteOptions | None = None


class AgentStatus(Struct, omit_defaults=True):
    """The state of the member's agent."""

    type: Annotated[str, Meta(description="MemberAgent.")]
    conditions: Annotated[tuple[Condition, ...], Meta(description="Joined and Healthy.")] = ()
    last_received_heartbeat: Annotated[
        datetime | None, Meta(description="The last heartbeat before the conditions changed.")
    ] = None


class Property(Struct):
    """One property of the member, such as its node count."""

    value: Annotated[str, Meta(description="A quantity.")]
    observation_time: Annotated[datetime, Meta(description="When this value was first seen.")]


class ResourceUsage(Struct, omit_defaults=True):
    """CPU and memory, summed over the member's nodes."""

    capacity: Annotated[dict[str, int | str], Meta(description="Their capacity.")] = {}
    allocatable: Annotated[dict[str, int | str], Meta(description="What pods may use.")] = {}
    available: Annotated[
        dict[str, int | str], Meta(description="What the pods' requests leave of that.")
    ] = {}
    observation_time: Annotated[
        datetime | None, Meta(description="When these values were first seen.")
    ] = None


class MemberClusterStatus(Status, kw_only=True):
    """What the member's agent has reported."""

    conditions: Annotated[
        tuple[StandardCondition, ...],
        Meta(description="ReadyToJoin, Joined, Healthy and NamespaceCollectionSucceeded."),
    ] = ()
    agent_status: Annotated[tuple[AgentStatus, ...], Meta(description="One entry: the agent.")] = ()
    properties: Annotated[dict[str, Property], Meta(description="Properties, by name.")] = {}
    resource_usage: ResourceUsage | None = None
    namespaces: Annotated[
        dict[str, str],
        Meta(description="Up to 200 of its namespaces, each with the Work that placed it, if any."),
    ] = {}


class MemberCluster(Object):
    """A cluster that placements can pick. Deleting it leaves the placed objects on the cluster."""

    api: ClassVar = Api(
        "cluster.kubernetes-fleet.io",
        "v1beta1",
        "MemberCluster",
        "memberclusters",
        namespaced=False,
        short_names=("cluster",),
    )
    also_served: ClassVar = ("v1",)
    categories: ClassVar = ("fleet", "fleet-cluster")
    rules: ClassVar = [
        Rule(
            "self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,48}[a-z0-9])?$')",
            "metadata.name becomes part of a namespace's: use at most 50 characters, and no dot",
        )
    ]
    columns: ClassVar = [
        Column("JOINED", '.status.conditions[?(@.type=="Joined")].status'),
        Column("HEALTHY", '.status.conditions[?(@.type=="Healthy")].status'),
        Column("NODES", r".status.properties.kubernetes-fleet\.io/node-count.value"),
        Column("AGE", ".metadata.creationTimestamp", "date"),
    ]
    spec: MemberClusterSpec
    status: MemberClusterStatus = field(default_factory=MemberClusterStatus)

    @property
    def work_namespace(self) -> str:
        return NAMESPACE_PREFIX + self.name

    @property
    def eligible(self) -> bool:
        """Whether a placement may newly pick it. Healthy stays True through a short outage."""
        return not self.deleting and self.status.holds("Joined") and self.status.holds("Healthy")
