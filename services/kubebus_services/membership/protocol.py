"""The messages between the hub and a member's agent.

The hub sends each Work as a `WorkRequest`, encrypted in a `Delivery`, and repeats it until the
agent's `WorkResult` names that version. Hub and agent may be of different releases, so the field
names on the wire must not change.
"""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, field

import kubebus as kb
from kubebus_schemas.apis.fleet.cluster import ResourceUsage
from kubebus_schemas.apis.fleet.differences import Difference, without_values
from kubebus_schemas.apis.fleet.work import ApplyStrategy
from kubebus_schemas.apis.karmada.cluster import ApiEnablement, NodeSummary
from kubebus_schemas.apis.work import Identifier

AGENT_KEY_ANNOTATION = "kubebus.dev/agent-key"
"""On a MemberCluster or Cluster: the public key, in hex, to which its Works are encrypted."""

Family: TypeAlias = Literal["fleet", "karmada"]
"""The API that a member object or a Work belongs to."""
Intent: TypeAlias = Literal["apply", "hold", "delete", "orphan"]
"""`hold` suspends the Work. `orphan` releases its objects and leaves them on the member."""
_Name: TypeAlias = Annotated[str, Meta(max_length=253, pattern=r"^[a-z0-9][-a-z0-9.]*\Z")]
"""Each side puts these into URLs and subjects, so a message with any other does not decode."""
_Uid: TypeAlias = Annotated[str, Meta(min_length=1, max_length=128)]

MAX_EVENTS = 50
"""In one result."""
MAX_WORK_BYTES = int(1.35 * 2**20)
"""The details in a Work's status are trimmed if it would be larger, as etcd stores 1.5 MiB."""
VERSION = 2
"""From this version on, an agent compares objects, mirrors statuses and confines a tenant."""


class Heartbeat(kb.Struct):
    public_key: str
    healthy: bool
    """Whether the member's API server answers."""
    period_seconds: float
    count: int


class ClusterInfo(kb.Struct, omit_defaults=True):
    """Describes the agent and its cluster. What the agent could not find out is None."""

    run_id: str = field(name="run")
    """Changes at each start of the agent, which then needs all of its Works again."""
    public_key: str
    kubernetes_version: str | None = None
    apis: tuple[ApiEnablement, ...] | None = None
    nodes: NodeSummary | None = None
    resources: ResourceUsage | None = None
    properties: dict[str, str] = {}
    """Those that the agent's `--properties` gives."""
    namespaces: dict[str, str] | None = None
    """Up to one more than a status lists, each with the Work that holds it."""
    protocol_version: int = 1


class WorkReference(kb.Struct):
    family: Family
    namespace: _Name
    name: _Name
    uid: _Uid


class WorkVersion(kb.Struct):
    """Identifies a request. The generation is not enough, because a label edit keeps it."""

    generation: int
    intent: Intent
    index: int = 0
    """The index of the placement's resource snapshot."""
    parts: int = 1
    """How many Works that snapshot is split into."""
    delete_claims: bool = False
    reply_key_id: str = ""
    """Identifies the request's `reply_key`, so that a new key is sent like any other change."""


class WorkRequest(kb.Struct):
    """What a member is to do about one Work. It crosses the bus only inside a `Delivery`."""

    work: WorkReference
    version: WorkVersion = field(name="stamp")
    placement: str = ""
    """The Works of one placement are applied together."""
    manifests: tuple[kb.Json, ...] = ()
    strategy: ApplyStrategy = field(default_factory=ApplyStrategy)
    placement_namespace: str = ""
    """Set for a ResourcePlacement, whose manifests must all be in this namespace."""
    mirrors_status: bool = False
    reply_key: str = ""
    """The key for the result's `details`. Only the hub's replica that sent it has a copy."""
    publishes_workloads: bool = False
    """The agent is to put the status of the placed workloads on the feed."""

    @property
    def placement_key(self) -> kb.Key:
        return kb.Key(self.placement_namespace, self.placement)

    def __repr__(self) -> str:
        return f"WorkRequest({self.work}, {self.version})"  # the manifests may be Secrets


class Delivery(kb.Struct):
    """An encrypted `WorkRequest`, which only one run of one member's agent accepts."""

    run_id: str = field(name="run")
    ephemeral_key: bytes
    ciphertext: bytes


class Forget(kb.Struct):
    """These Works no longer exist on the hub. The agent orphans their objects."""

    uids: tuple[_Uid, ...]


class ConditionResult(kb.Struct, gc=False):
    holds: bool
    reason: str
    message: str


class ManifestResult(kb.Struct, omit_defaults=True):
    identifier: Identifier
    applied: ConditionResult
    """Under ReportDiff it says whether the object could be compared."""
    available: ConditionResult | None = None

    @property
    def succeeded(self) -> bool:
        return self.applied.holds and (self.available is None or self.available.holds)


class ManifestDetails(kb.Struct, omit_defaults=True):
    """What a result quotes of one object."""

    generation: int = 0
    drifts: tuple[Difference, ...] = ()
    diffs: tuple[Difference, ...] = ()
    status: kb.Json | None = None


class WorkDetails(kb.Struct, omit_defaults=True):
    """It crosses the bus only encrypted with the request's `reply_key`."""

    by_ordinal: dict[int, ManifestDetails] = {}
    is_trimmed: bool = False

    def trimmed(self) -> "WorkDetails":
        """With one path for each object, and no values or statuses."""
        kept = {
            ordinal: ManifestDetails(
                each.generation, without_values(each.drifts[:1]), without_values(each.diffs[:1])
            )
            for ordinal, each in self.by_ordinal.items()
        }
        return WorkDetails(kept, is_trimmed=True)

    def __repr__(self) -> str:
        return f"WorkDetails({list(self.by_ordinal)})"


class MemberEvent(kb.Struct):
    """Something that the agent did, which the hub records as a Kubernetes Event."""

    reason: str
    message: str
    occurrence: str


class WorkResult(kb.Struct, omit_defaults=True):
    """The state of one Work on a member."""

    work: WorkReference
    run_id: str = field(name="run")
    version: WorkVersion | None = field(default=None, name="stamp")
    """The request that the agent has. None if it knows the Work only from an AppliedWork."""
    manifests: tuple[ManifestResult, ...] | None = field(default=None, name="outcomes")
    """None until that request has been applied."""
    problem: str = ""
    """An error that is not about any one manifest."""
    gone: bool = False
    """All of the Work's objects have been deleted or orphaned."""
    events: tuple[MemberEvent, ...] = field(default=(), name="notices")
    details: bytes = b""
    """The encrypted `WorkDetails`, if there are any."""


SINGLETON = kb.Key("", "agent")
"""The key of a signal that each member has only one of."""

# These are separate signals, so that a heartbeat does not requeue every Work of the member.
HEARTBEAT = kb.Signal("member-heartbeat", Heartbeat)
CLUSTER_INFO = kb.Signal("member-profile", ClusterInfo)
RESULT = kb.Signal("member-result", WorkResult)

DELIVERY = kb.Order("member-delivery", Delivery)
FORGET = kb.Order("member-forget", Forget)


def result_key(work_uid: str) -> kb.Key:
    """Results are keyed by UID, so that none counts for a later Work of the same name."""
    return kb.Key("", work_uid)
