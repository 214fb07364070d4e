"""The kinds of Fleet's API and of Karmada's, so that one controller can serve either."""

from dataclasses import dataclass
from typing import TypeAlias

from kubebus_schemas.apis.fleet import cluster
from kubebus_schemas.apis.fleet import work as fleet_work
from kubebus_schemas.apis.karmada import cluster as karmada_cluster
from kubebus_schemas.apis.karmada import work as karmada_work
from kubebus_services.membership.protocol import AGENT_KEY_ANNOTATION, Family

Member: TypeAlias = cluster.MemberCluster | karmada_cluster.Cluster
Work: TypeAlias = fleet_work.Work | karmada_work.Work


@dataclass(frozen=True)
class Kinds:
    family: Family
    member: type[Member]
    work: type[Work]
    namespace_prefix: str
    namespace_labels: dict[str, str]
    member_finalizer: str
    work_finalizer: str
    health_conditions: tuple[str, ...]

    @property
    def other(self) -> "Kinds":
        return KARMADA if self is FLEET else FLEET


FLEET = Kinds(
    "fleet",
    cluster.MemberCluster,
    fleet_work.Work,
    cluster.NAMESPACE_PREFIX,
    {"kubernetes-fleet.io/is-fleet-resource": "true"},
    cluster.MEMBER_FINALIZER,
    fleet_work.WORK_FINALIZER,
    ("Joined", "Healthy", cluster.NAMESPACES_COLLECTED),
)
KARMADA = Kinds(
    "karmada",
    karmada_cluster.Cluster,
    karmada_work.Work,
    karmada_cluster.NAMESPACE_PREFIX,
    {"karmada.io/system": "true"},
    karmada_cluster.CLUSTER_FINALIZER,
    karmada_work.WORK_FINALIZER,
    ("Ready", "CompleteAPIEnablements"),
)


def kinds_of(subject: Member | Work) -> Kinds:
    return FLEET if isinstance(subject, FLEET.member | FLEET.work) else KARMADA


def pinned_key(member: Member | None) -> str:
    return member.metadata.annotations.get(AGENT_KEY_ANNOTATION, "") if member else ""
