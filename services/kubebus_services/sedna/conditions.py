"""Sedna's conditions. Each is a state of the object, and clients take the last as the current."""

from collections.abc import Sequence

import kubebus as kb
from kubebus_schemas.apis.sedna import FederatedLearningJob, JointInferenceService
from kubebus_services.sedna.errors import Problem

_Owner = JointInferenceService | FederatedLearningJob

PENDING, RUNNING, TRAINING = "Pending", "Running", "Training"
COMPLETE, FAILED = "Complete", "Failed"

WORKER_FAILED = "workerFailed"
STARTING, RESTARTING = "WorkersStarting", "WorkersRestarting"
DO_TRAINING = "DoTraining"
_REASONS_WITHOUT_EVENT = ("", STARTING, RESTARTING, DO_TRAINING)


def set_conditions(
    ctx: kb.Context, owner: _Owner, conditions: Sequence[kb.SetCondition], problem: Problem | None
) -> None:
    """Sets the conditions, the True ones last, and records an Event for each new reason.

    It raises `problem`, so that the library records that Event, counts the outcome and retries.
    """
    ordered = sorted(conditions, key=lambda each: bool(each.holds))
    version = owner.metadata.resource_version
    for each in ordered:
        ctx.record(each)
        if problem and each.type == PENDING:
            continue
        if each.reason not in (*_REASONS_WITHOUT_EVENT, owner.status.reason(each.type)):
            ctx.event(each.reason, each.message, warning=each.type != COMPLETE, occurrence=version)
    if problem:
        if ordered[-1].type != PENDING:
            problem.condition = ""  # Failed or Complete has to stay last
        raise problem
