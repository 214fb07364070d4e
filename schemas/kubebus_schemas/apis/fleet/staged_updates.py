"""Fleet's staged updates: strategies, the runs that follow them, and their approval requests."""

from datetime import datetime
from typing import Annotated, ClassVar, Literal

import msgspec
from msgspec import Meta, field

from kubebus_schemas.apis.fleet.meta import (
    AGE,
    NAME_IS_LABEL_VALUE,
    Conditions,
    FleetObject,
    cluster_api,
    condition_path,
    immutable,
    namespaced_api,
)
from kubebus_schemas.apis.fleet.placement_status import ClusterOverrideNames, OverrideNames
from kubebus_schemas.apis.fleet.work import ApplyStrategy
from kubebus_schemas.core.objects import Object, Status, Struct
from kubebus_schemas.core.selectors import LabelSelector
from kubebus_schemas.crd_hints import Column, Rule

RUN_FINALIZER = "kubernetes-fleet.io/stagedupdaterun-finalizer"
DELETE_STAGE = "kubernetes-fleet.io/deleteStage"
SNAPSHOT_ANNOTATION = "kubebus.dev/resource-snapshot"
"""On a run that names no index: the `TakenSnapshot`, as JSON, that `placement` has made for it."""

AWAITING_SNAPSHOT = "UpdateRunAwaitingSnapshot"
"""The reason of Initialized=Unknown by which a run asks `placement` for a snapshot."""

# On approval requests.
RUN_LABEL = "kubernetes-fleet.io/targetUpdateRun"
STAGE_LABEL = "kubernetes-fleet.io/targetUpdatingStage"
TASK_LABEL = "kubernetes-fleet.io/taskType"
LATEST_APPROVAL_LABEL = "kubernetes-fleet.io/isLatestUpdateRunApproval"

_WAIT_TIME = r"^(?:(?:0|[1-9][0-9]*)(\.[0-9]+)?(?:s|m|h))+$"
_CONCURRENCY = {"pattern": "^(100|[1-9][0-9]?)%$", "minimum": 1}
_ALSO_SERVED = ("v1", "v1alpha1")

TaskType = Annotated[Literal["TimedWait", "Approval"], Meta(description="What is waited for.")]


class StageTask(Struct, omit_defaults=True):
    """Something that a run waits for."""

    type: TaskType
    wait_time: Annotated[
        Annotated[str, Meta(max_length=63, pattern=_WAIT_TIME)] | None,
        Meta(description="For TimedWait, such as 90s or 1h30m, from the last cluster's success."),
    ] = None

    rules: ClassVar = [
        Rule(
            "has(self.waitTime) == (self.type == 'TimedWait')",
            "TimedWait needs a waitTime, and Approval takes none",
        )
    ]


class Stage(Struct, omit_defaults=True):
    """Clusters that are updated together."""

    name: Annotated[
        str, Meta(max_length=63, pattern="^[a-z0-9]+$", description="Unique in the strategy.")
    ]
    label_selector: Annotated[
        LabelSelector | None, Meta(description="Its clusters. {} takes all, and none takes none.")
    ] = None
    sorting_label_key: Annotated[
        str, Meta(description="Orders the clusters by this integer label, and then by name.")
    ] = ""
    max_concurrency: Annotated[
        int | str,
        Meta(
            description="How many are updated at once. A percentage is rounded down, but not to 0.",
            extra_json_schema=_CONCURRENCY,
        ),
    ] = 1
    before_stage_tasks: Annotated[
        tuple[StageTask, ...], Meta(max_length=1, description="At most one Approval.")
    ] = ()
    after_stage_tasks: Annotated[
        tuple[StageTask, ...],
        Meta(max_length=2, description="At most one of each type. They run side by side."),
    ] = ()

    rules: ClassVar = [
        Rule(
            "!has(self.beforeStageTasks) || self.beforeStageTasks.all(t, t.type == 'Approval')",
            "beforeStageTasks takes only an Approval",
        )
    ]


class StrategySpec(Struct):
    """The stages. Each cluster that the placement has picked must be in exactly one."""

    stages: Annotated[tuple[Stage, ...], Meta(max_length=31, description="They run in order.")]


class UpdateStrategy(FleetObject):
    spec: StrategySpec


class ClusterStagedUpdateStrategy(UpdateStrategy):
    """The stages in which a ClusterStagedUpdateRun updates the clusters."""

    api: ClassVar = cluster_api("ClusterStagedUpdateStrategy", "csus")
    also_served: ClassVar = _ALSO_SERVED


class StagedUpdateStrategy(UpdateStrategy):
    """The stages in which a StagedUpdateRun of the same namespace updates the clusters."""

    api: ClassVar = namespaced_api("StagedUpdateStrategy", "sus")


class RunSpec(Struct):
    """What to roll out, in which stages."""

    placement_name: Annotated[
        str, Meta(max_length=255, description="A placement whose strategy is External.")
    ]
    staged_rollout_strategy_name: Annotated[str, Meta(max_length=255, description="The stages.")]
    resource_snapshot_index: Annotated[
        str,
        Meta(max_length=63, description="An earlier snapshot. By default a new one is taken."),
    ] = ""
    state: Annotated[
        Literal["Initialize", "Run", "Stop"],
        Meta(description="Initialize only plans. Stop lets the started clusters finish."),
    ] = "Initialize"

    rules: ClassVar = [
        *immutable("placementName", "stagedRolloutStrategyName", "resourceSnapshotIndex"),
        Rule(
            "oldSelf.state == 'Initialize' ? self.state != 'Stop' : self.state != 'Initialize'",
            "state goes from Initialize to Run, and then between Run and Stop",
        ),
    ]


class ClusterUpdate(Struct, omit_defaults=True):
    """One cluster's progress, in the conditions Started and Succeeded."""

    cluster_name: Annotated[str, Meta(description="The MemberCluster.")]
    cluster_resource_override_snapshots: ClusterOverrideNames = ()
    resource_override_snapshots: OverrideNames = ()
    conditions: Conditions = ()


class TaskStatus(Struct, omit_defaults=True):
    """One task's progress."""

    type: TaskType
    approval_request_name: Annotated[str, Meta(description="For an Approval: its request.")] = ""
    conditions: Conditions = ()


TaskStatuses = Annotated[tuple[TaskStatus, ...], Meta(description="Each of those tasks.")]


class StageStatus(Struct, omit_defaults=True):
    """One stage's progress."""

    stage_name: Annotated[str, Meta(description="The stage.")]
    clusters: Annotated[tuple[ClusterUpdate, ...], Meta(description="Its clusters, in order.")]
    before_stage_task_status: TaskStatuses = ()
    after_stage_task_status: TaskStatuses = ()
    start_time: Annotated[datetime | None, Meta(description="When its clusters began.")] = None
    end_time: Annotated[datetime | None, Meta(description="When it ended.")] = None
    conditions: Conditions = ()


class RunStatus(Status, kw_only=True):
    """The plan that initialization made, and how far the run has got with it."""

    conditions: Conditions = ()
    resource_snapshot_index_used: Annotated[str, Meta(description="What it rolls out.")] = ""
    policy_snapshot_index_used: Annotated[str, Meta(description="What picked the clusters.")] = ""
    policy_observed_cluster_count: Annotated[int, Meta(description="How many were picked.")] = 0
    applied_strategy: ApplyStrategy | None = None
    staged_update_strategy_snapshot: StrategySpec | None = None
    stages_status: Annotated[tuple[StageStatus, ...], Meta(description="Each stage.")] = ()
    deletion_stage_status: StageStatus | None = None
    input_uids: Annotated[
        tuple[str, ...],
        Meta(description="The UIDs of the placement and the override snapshots, as names recur."),
    ] = field(default=(), name="inputUIDs")


class UpdateRun(FleetObject):
    rules: ClassVar = [NAME_IS_LABEL_VALUE]
    columns: ClassVar = [
        Column("PLACEMENT", ".spec.placementName"),
        Column("INDEX", ".status.resourceSnapshotIndexUsed"),
        Column("STATE", ".spec.state"),
        Column("INITIALIZED", condition_path("Initialized")),
        Column("PROGRESSING", condition_path("Progressing", "reason")),
        Column("SUCCEEDED", condition_path("Succeeded")),
        AGE,
        Column("STRATEGY", ".spec.stagedRolloutStrategyName", priority=1),
    ]
    spec: RunSpec
    status: RunStatus = field(default_factory=RunStatus)


class ClusterStagedUpdateRun(UpdateRun):
    """Rolls one snapshot of a ClusterResourcePlacement out, stage by stage."""

    api: ClassVar = cluster_api("ClusterStagedUpdateRun", "csur")
    also_served: ClassVar = _ALSO_SERVED


class StagedUpdateRun(UpdateRun):
    """Rolls one snapshot of a ResourcePlacement of the same namespace out, stage by stage."""

    api: ClassVar = namespaced_api("StagedUpdateRun", "sur")


class TakenSnapshot(Struct, omit_defaults=True):
    """It names the run's UID, so that it does not count for a copy of the run's manifest."""

    run_uid: str
    index: int = -1
    error: str = ""

    @staticmethod
    def of(run: Object) -> "TakenSnapshot | None":
        try:
            text = run.metadata.annotations.get(SNAPSHOT_ANNOTATION, "")
            taken = msgspec.json.decode(text, type=TakenSnapshot)
        except msgspec.DecodeError:
            return None
        return taken if taken.run_uid == run.metadata.uid else None


class ApprovalSpec(Struct):
    """What waits for the approval."""

    parent_stage_rollout: Annotated[str, Meta(max_length=253, description="The run.")]
    target_stage: Annotated[str, Meta(max_length=253, description="The stage.")]

    rules: ClassVar = immutable("parentStageRollout", "targetStage")


class ApprovalStatus(Struct):
    """A person sets Approved, at the request's generation. The run answers ApprovalAccepted."""

    conditions: Conditions = ()


class Approval(FleetObject):
    columns: ClassVar = [
        Column("RUN", ".spec.parentStageRollout"),
        Column("STAGE", ".spec.targetStage"),
        Column("APPROVED", condition_path("Approved")),
        AGE,
    ]
    spec: ApprovalSpec
    status: ApprovalStatus = field(default_factory=ApprovalStatus)

    def holds(self, type: str) -> bool:
        wanted = type, "True", self.metadata.generation
        return any(
            (c.type, c.status, c.observed_generation) == wanted for c in self.status.conditions
        )


class ClusterApprovalRequest(Approval):
    """Asks a person to let a ClusterStagedUpdateRun go on. See `kubebus approve`."""

    api: ClassVar = cluster_api("ClusterApprovalRequest", "careq")
    also_served: ClassVar = _ALSO_SERVED


class ApprovalRequest(Approval):
    """Asks a person to let a StagedUpdateRun go on. See `kubebus approve`."""

    api: ClassVar = namespaced_api("ApprovalRequest", "areq")
