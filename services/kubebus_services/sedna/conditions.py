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

    It raises `problem`, so that the library sets Pending and records that Event. It does not if the
    object is Failed or Complete, because that condition has to stay last.
    """
    ordered = sorted(conditions, key=lambda each: bool(each.holds))
    version = owner.metadata.resource_version
    for each in ordered:
        if problem and each is ordered[-1] and each.type == PENDING:
            raise problem
        ctx.record(each)
        if each.reason not in (*_REASONS_WITHOUT_EVENT, owner.status.reason(each.type)):
            ctx.event(each.reason, each.message, warning=each.type != COMPLETE, occurrence=version)
