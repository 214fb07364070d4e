"""The scheduling policy of a Fleet placement: which member clusters it goes to."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, field

from kubebus_schemas.core.objects import Struct
from kubebus_schemas.core.selectors import LabelKey, LabelSelector
from kubebus_schemas.crd_hints import Rule

ClusterName = Annotated[str, Meta(min_length=1, max_length=63)]


PropertyName = Annotated[
    str, Meta(description="A key of status.properties, or resources.kubernetes-fleet.io/...")
]


class PropertyRequirement(Struct):
    """A test of one property. A cluster that lacks the property fails it."""

    name: PropertyName
    operator: Annotated[str, Meta(description="Gt, Ge, Lt, Le, Eq or Ne.")]
    values: Annotated[tuple[str, ...], Meta(description="One quantity, such as 3 or 16Gi.")] = ()


class PropertySelector(Struct):
    """Selects the clusters whose properties pass every test. It is for required terms."""

    match_expressions: Annotated[
        tuple[PropertyRequirement, ...], Meta(max_length=100, description="The tests.")
    ] = ()


class PropertySorter(Struct):
    """Scales a preferred term's weight by where a cluster's property lies among all members'."""

    name: PropertyName
    sort_order: Annotated[
        str, Meta(description="Descending prefers the largest value, and Ascending the smallest.")
    ]


class ClusterSelectorTerm(Struct, omit_defaults=True):
    """A requirement that a cluster may match."""

    label_selector: Annotated[
        LabelSelector | None, Meta(description="Matches the MemberCluster's labels.")
    ] = None
    property_selector: PropertySelector | None = None
    property_sorter: PropertySorter | None = None


class ClusterSelector(Struct):
    """Selects the clusters that match any one term. With no terms it selects all."""

    cluster_selector_terms: Annotated[
        tuple[ClusterSelectorTerm, ...], Meta(max_length=10, description="The alternatives.")
    ]


class PreferredClusters(Struct):
    """Adds a weight to the score of each cluster that matches."""

    weight: Annotated[int, Meta(ge=-100, le=100, description="The weight.")]
    preference: ClusterSelectorTerm


class ClusterAffinity(Struct, omit_defaults=True):
    """Requirements that apply when a cluster is picked, and are ignored afterwards."""

    required: ClusterSelector | None = field(
        default=None, name="requiredDuringSchedulingIgnoredDuringExecution"
    )
    preferred: Annotated[
        tuple[PreferredClusters, ...], Meta(max_length=100, description="For PickN only.")
    ] = field(default=(), name="preferredDuringSchedulingIgnoredDuringExecution")


class Affinity(Struct, omit_defaults=True):
    """Which clusters are allowed, and which are preferred."""

    cluster_affinity: ClusterAffinity | None = None


class SpreadConstraint(Struct):
    """Spreads the picks over the values of a label."""

    topology_key: Annotated[LabelKey, Meta(description="The label whose values are the domains.")]
    max_skew: Annotated[
        int, Meta(ge=1, description="How many more picks one domain may have than another.")
    ] = 1
    when_unsatisfiable: Annotated[
        Literal["DoNotSchedule", "ScheduleAnyway"],
        Meta(description="Whether a cluster that would exceed maxSkew is left out, or comes last."),
    ] = "DoNotSchedule"


class Toleration(Struct, omit_defaults=True):
    """Allows clusters that have a matching taint."""

    key: Annotated[str, Meta(max_length=317, description="The taint's key; empty for any.")] = ""
    operator: Annotated[
        Literal["Equal", "Exists"], Meta(description="Exists matches any value.")
    ] = "Equal"
    value: Annotated[str, Meta(max_length=63, description="The taint's value, for Equal.")] = ""
    effect: Annotated[Literal["NoSchedule"] | None, Meta(description="The taint's effect.")] = None

    rules: ClassVar = [
        Rule(
            "self.operator == 'Exists' ? !has(self.value) || self.value == '' : "
            "has(self.key) && self.key != ''",
            "Equal needs a key, and Exists takes no value",
        )
    ]


class Policy(Struct, omit_defaults=True):
    """Which clusters to place on."""

    placement_type: Annotated[
        Literal["PickAll", "PickN", "PickFixed"],
        Meta(description="All that qualify, the best few, or those named. It cannot change."),
    ] = "PickAll"
    number_of_clusters: Annotated[
        Annotated[int, Meta(ge=0, le=2**31 - 1)] | None, Meta(description="How many, for PickN.")
    ] = None
    cluster_names: Annotated[
        tuple[ClusterName, ...], Meta(max_length=100, description="Which, for PickFixed.")
    ] = ()
    affinity: Affinity | None = None
    topology_spread_constraints: Annotated[
        tuple[SpreadConstraint, ...], Meta(max_length=100, description="For PickN only.")
    ] = ()
    tolerations: Annotated[
        tuple[Toleration, ...],
        Meta(max_length=100, description="The taints to allow. They can only be added to."),
    ] = ()

    @property
    def required_terms(self) -> tuple[ClusterSelectorTerm, ...]:
        affinity = self.affinity.cluster_affinity if self.affinity else None
        return affinity.required.cluster_selector_terms if affinity and affinity.required else ()

    @property
    def preferences(self) -> tuple[PreferredClusters, ...]:
        affinity = self.affinity.cluster_affinity if self.affinity else None
        return affinity.preferred if affinity else ()

    @property
    def terms(self) -> tuple[ClusterSelectorTerm, ...]:
        return (*self.required_terms, *(each.preference for each in self.preferences))


class ClusterScore(Struct):
    """How PickN rated a cluster when it picked it. Spread counts before affinity."""

    priority_score: Annotated[int, Meta(description="From the spread constraints.")] = 0
    affinity_score: Annotated[int, Meta(description="From the preferred terms.")] = 0


class ClusterDecision(Struct, omit_defaults=True):
    """Whether a cluster was picked, and why."""

    cluster_name: Annotated[str, Meta(description="The MemberCluster.")]
    selected: Annotated[bool, Meta(description="Whether it was picked.")]
    reason: Annotated[str, Meta(description="Why, as a readable message.")]
    cluster_score: ClusterScore | None = None
