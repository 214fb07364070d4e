"""Advances an initialized run's status by what is observed, and says what to do next. No I/O.

The status is the run's only memory. A condition that has become True stays so, which makes a
cluster's success, an approval and an elapsed wait final.
"""

from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, TypeVar

from msgspec.structs import replace

from kubebus import SetCondition
from kubebus_schemas.apis.fleet.staged_updates import (
    ClusterUpdate,
    RunStatus,
    Stage,
    StageStatus,
    TaskStatus,
)
from kubebus_schemas.core.objects import timestamp
from kubebus_services.placement.conditions import find, holds, listed, updated
from kubebus_services.placement.staged.stages import RunFailure, concurrency, wait_time

T = TypeVar("T", ClusterUpdate, StageStatus, TaskStatus)

STUCK_AFTER = timedelta(minutes=5)
_ROUNDING = timedelta(seconds=1)
"""A stored time is rounded down."""

_STOPPED = "it is stopped; set spec.state to Run"
_NO_CAUSE = "see the placement's status"
_STARTED = SetCondition("Started", True, "ClusterUpdatingStarted", "its binding has been changed")
_SUCCEEDED = SetCondition("Succeeded", True, "ClusterUpdatingSucceeded", "it has finished")
_CREATED = SetCondition(
    "ApprovalRequestCreated", True, "StageTaskApprovalRequestCreated", "the request exists"
)
_APPROVED = SetCondition(
    "ApprovalRequestApproved", True, "StageTaskApprovalRequestApproved", "it has been approved"
)
_ELAPSED = SetCondition(
    "WaitTimeElapsed", True, "AfterStageTaskWaitTimeElapsed", "the wait is over"
)


class Update(NamedTuple):
    """The state of a binding that has the content which this run gave it."""

    has_succeeded: bool = False
    cause: str = ""


ApprovalState = Literal["pending", "approved", "accepted"]


@dataclass(frozen=True)
class Observed:
    updates: Mapping[str, Update] = field(default_factory=dict)
    """By cluster."""
    approvals: Mapping[str, ApprovalState] = field(default_factory=dict)
    """By the request's name."""
    bound: Set[str] = frozenset()
    """The clusters that still have a binding."""


class Action(NamedTuple):
    verb: Literal["bind", "unbind", "request", "accept"]
    name: str
    """That of a cluster, or of an approval request."""
    stage: str = ""
    task: str = ""


class Plan(NamedTuple):
    status: RunStatus
    conditions: list[SetCondition]
    actions: list[Action]
    wake_at: list[datetime]


def advance(
    status: RunStatus, observed: Observed, *, is_stopped: bool, now: datetime, namespace: str = ""
) -> Plan:
    """Raises `RunFailure` if something else has changed a cluster that the run relies on."""
    planner = _Planner(observed, is_stopped, now, namespace)
    assert status.staged_update_strategy_snapshot and status.deletion_stage_status
    stages, deletion = list(status.stages_status), status.deletion_stage_status
    for at, spec in enumerate(status.staged_update_strategy_snapshot.stages):
        if not holds(stages[at].conditions, "Succeeded"):
            _check_unchanged(stages[: at + 1], observed)
            stages[at] = planner.stage(stages[at], spec)
        if not holds(stages[at].conditions, "Succeeded"):
            break
    else:
        deletion = planner.deletion(deletion)
    status = replace(status, stages_status=tuple(stages), deletion_stage_status=deletion)
    conditions = [planner.progressing]
    if holds(deletion.conditions, "Succeeded"):
        conditions = outcome(True, "every stage has succeeded")
    return Plan(status, conditions, planner.actions, planner.wake_at)


def outcome(has_succeeded: bool, message: str) -> list[SetCondition]:
    reason = "UpdateRunSucceeded" if has_succeeded else "UpdateRunFailed"
    return [
        SetCondition("Progressing", False, reason, message),
        SetCondition("Succeeded", has_succeeded, reason, message),
    ]


def aborted(status: RunStatus, message: str, now: datetime) -> RunStatus:
    """Marks the stage that was under way as failed, with the clusters that it was updating."""

    def failed(stage: StageStatus) -> StageStatus:
        if not stage.conditions or holds(stage.conditions, "Succeeded"):
            return stage
        failure = SetCondition("Succeeded", False, "ClusterUpdatingFailed", message)
        clusters = tuple(_with(c, now, failure) if _is_updating(c) else c for c in stage.clusters)
        return _ended(replace(stage, clusters=clusters), now, False, "Failed", message)

    return _map_stages(status, failed)


def restamped(status: RunStatus, generation: int) -> RunStatus:
    def stamp(part: T) -> T:
        conditions = (replace(each, observed_generation=generation) for each in part.conditions)
        return replace(part, conditions=tuple(conditions))

    return _map_stages(
        status,
        lambda stage: replace(
            stamp(stage),
            clusters=tuple(map(stamp, stage.clusters)),
            before_stage_task_status=tuple(map(stamp, stage.before_stage_task_status)),
            after_stage_task_status=tuple(map(stamp, stage.after_stage_task_status)),
        ),
    )


def commitments(status: RunStatus) -> set[tuple[str, ...]]:
    """What a later step depends on. The run acts only once all of it is stored."""

    def reached() -> Iterator[tuple[str, ...]]:
        for stage in status.stages_status:
            yield stage.stage_name, status.resource_snapshot_index_used
            for cluster in stage.clusters:
                yield stage.stage_name, repr(replace(cluster, conditions=()))
                if holds(cluster.conditions, "Succeeded"):
                    yield stage.stage_name, cluster.cluster_name
            for task in (*stage.before_stage_task_status, *stage.after_stage_task_status):
                if _has_passed(task):
                    yield stage.stage_name, task.type, task.approval_request_name

    return set(reached())


def _map_stages(status: RunStatus, change: Callable[[StageStatus], StageStatus]) -> RunStatus:
    deletion = status.deletion_stage_status and change(status.deletion_stage_status)
    stages = tuple(map(change, status.stages_status))
    return replace(status, stages_status=stages, deletion_stage_status=deletion)


def _check_unchanged(stages: list[StageStatus], observed: Observed) -> None:
    """A stage begins only while the earlier ones still have the content that they proved.

    Otherwise a run that a rollback has overtaken would carry on once its wait has passed.
    """
    has_begun = any(holds(each.conditions, "Started") for each in stages[-1].clusters)
    for stage in stages[-1:] if has_begun else stages:
        for each in stage.clusters:
            if holds(each.conditions, "Started") and each.cluster_name not in observed.updates:
                raise RunFailure(
                    f"another run or a person has changed the binding of {each.cluster_name}"
                )


def _with(part: T, now: datetime, *changes: SetCondition) -> T:
    return replace(part, conditions=updated(part.conditions, changes, 0, now))


def _ended(stage: StageStatus, now: datetime, is_good: bool, how: str, message: str) -> StageStatus:
    reason, moment = f"StageUpdating{how}", now.replace(microsecond=0)
    return _with(
        replace(stage, start_time=stage.start_time or moment, end_time=moment),
        now,
        SetCondition("Progressing", False, reason, message),
        SetCondition("Succeeded", is_good, reason, message),
    )


def _is_updating(cluster: ClusterUpdate) -> bool:
    return holds(cluster.conditions, "Started") and not holds(cluster.conditions, "Succeeded")


def _has_passed(task: TaskStatus) -> bool:
    return holds(task.conditions, "ApprovalRequestApproved") or holds(
        task.conditions, "WaitTimeElapsed"
    )


def _since(cluster: ClusterUpdate, type: str, now: datetime) -> datetime:
    found = find(cluster.conditions, type)
    return (found.last_transition_time if found else None) or now


class _Planner:
    def __init__(self, observed: Observed, is_stopped: bool, now: datetime, namespace: str) -> None:
        self._namespace_flag = f" -n {namespace}" if namespace else ""
        self.actions: list[Action] = []
        self.wake_at: list[datetime] = []
        self.progressing = SetCondition("Progressing", False, "UpdateRunStopped", _STOPPED)
        self._observed, self._is_stopped, self._now = observed, is_stopped, now

    def stage(self, stage: StageStatus, spec: Stage) -> StageStatus:
        stage = replace(stage, clusters=tuple(map(self._observe, stage.clusters)))
        if self._is_stopped:
            return self._stopped(stage)
        if not stage.clusters:
            return _ended(stage, self._now, True, "SkippedNoClusters", "it has no cluster")
        before = tuple(
            self._approval(t, stage, "beforeStage") for t in stage.before_stage_task_status
        )
        stage = replace(stage, before_stage_task_status=before)
        if not all(map(_has_passed, before)):
            return self._waiting(stage, "before", [self._approval_hint(each) for each in before])
        if unfinished := [
            each for each in stage.clusters if not holds(each.conditions, "Succeeded")
        ]:
            free = concurrency(spec, len(stage.clusters)) - sum(map(_is_updating, unfinished))
            due = [each.cluster_name for each in unfinished if not _is_updating(each)][
                : max(0, free)
            ]
            self.actions += [Action("bind", name) for name in due]
            return self._updating(stage, due, "updating")
        return self._after_tasks(stage, spec)

    def deletion(self, stage: StageStatus) -> StageStatus:
        """All of its bindings are deleted together, with no approval and no budget."""

        def observe(cluster: ClusterUpdate) -> ClusterUpdate:
            if cluster.cluster_name not in self._observed.bound:
                return _with(cluster, self._now, _STARTED, _SUCCEEDED)
            if self._is_stopped:
                return cluster
            self.actions.append(Action("unbind", cluster.cluster_name))
            return _with(cluster, self._now, _STARTED)

        stage = replace(stage, clusters=tuple(map(observe, stage.clusters)))
        if self._is_stopped:
            return self._stopped(stage)
        if any(map(_is_updating, stage.clusters)):
            return self._updating(stage, [], "emptying")
        return _ended(stage, self._now, True, "Succeeded", "no unwanted cluster is left")

    def _observe(self, cluster: ClusterUpdate) -> ClusterUpdate:
        update = self._observed.updates.get(cluster.cluster_name)
        if update is None or holds(cluster.conditions, "Succeeded"):
            return cluster
        return _with(cluster, self._now, _STARTED, *([_SUCCEEDED] if update.has_succeeded else []))

    def _stopped(self, stage: StageStatus) -> StageStatus:
        if names := [each.cluster_name for each in stage.clusters if _is_updating(each)]:
            message = f"it stops once {listed(names)} has finished"
            return self._progressing(stage, None, "Stopping", "Stopping", message)
        if stage.conditions or any(each.conditions for each in stage.clusters):
            return self._progressing(stage, False, "Stopped", "Stopped", _STOPPED)
        return stage

    def _updating(self, stage: StageStatus, due: list[str], verb: str) -> StageStatus:
        stage = replace(stage, start_time=stage.start_time or self._now.replace(microsecond=0))
        updating = list(filter(_is_updating, stage.clusters))
        names = [*(each.cluster_name for each in updating), *due]
        message = f"{verb} {listed(names)} in the stage {stage.stage_name}"
        stage = self._progressing(stage, True, "Started", "Progressing", message)
        for cluster in updating:
            if (deadline := _since(cluster, "Started", self._now) + STUCK_AFTER) > self._now:
                self.wake_at.append(deadline)
                continue
            cause = self._observed.updates.get(cluster.cluster_name, Update()).cause
            message = (
                f"{verb} {cluster.cluster_name} has taken over 5 minutes: {cause or _NO_CAUSE}"
            )
            self.progressing = SetCondition("Progressing", False, "UpdateRunStuck", message)
            break
        return stage

    def _after_tasks(self, stage: StageStatus, spec: Stage) -> StageStatus:
        tasks, hints = [], []
        last_success = max(_since(each, "Succeeded", self._now) for each in stage.clusters)
        for task, declared in zip(
            stage.after_stage_task_status, spec.after_stage_tasks, strict=True
        ):
            if task.type == "Approval":
                task, hint = self._approval(task, stage, "afterStage"), self._approval_hint(task)
            else:
                due = last_success + _ROUNDING + wait_time(declared)
                task, hint = self._timed_wait(task, due), f"its timed wait ends at {timestamp(due)}"
            tasks.append(task)
            hints += [] if _has_passed(task) else [hint]
        stage = replace(stage, after_stage_task_status=tuple(tasks))
        if hints:
            return self._waiting(stage, "after", hints)
        return _ended(stage, self._now, True, "Succeeded", "its clusters and tasks have finished")

    def _timed_wait(self, task: TaskStatus, due: datetime) -> TaskStatus:
        if due <= self._now:
            return _with(task, self._now, _ELAPSED)
        self.wake_at.append(due)
        return task

    def _approval(self, task: TaskStatus, stage: StageStatus, when: str) -> TaskStatus:
        if _has_passed(task):
            return task
        state = self._observed.approvals.get(name := task.approval_request_name)
        if state in (None, "approved"):
            self.actions.append(
                Action("accept" if state else "request", name, stage.stage_name, when)
            )
        if state is None:
            return task
        return _with(task, self._now, _CREATED, *([_APPROVED] if state == "accepted" else []))

    def _waiting(self, stage: StageStatus, when: str, hints: list[str]) -> StageStatus:
        message = f"waiting {when} the stage {stage.stage_name}: {', and '.join(hints)}"
        return self._progressing(stage, False, "Waiting", "Waiting", message)

    def _progressing(
        self, stage: StageStatus, state: bool | None, of_stage: str, of_run: str, message: str
    ) -> StageStatus:
        self.progressing = SetCondition("Progressing", state, f"UpdateRun{of_run}", message)
        return _with(stage, self._now, self.progressing._replace(reason=f"StageUpdating{of_stage}"))

    def _approval_hint(self, task: TaskStatus) -> str:
        return f"it needs `kubebus approve {task.approval_request_name}{self._namespace_flag}`"
