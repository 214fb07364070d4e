"""Sedna's conditions are states, the current one last. A problem is the state Pending.

The library's outcomes would set a condition to False, so problems are caught and shown here.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import kubebus as kb
from kubebus_schemas.sedna import FederatedLearningJob, JointInferenceService

PENDING, RUNNING, TRAINING = "Pending", "Running", "Training"
COMPLETE, FAILED = "Complete", "Failed"
WORKER_FAILED = "workerFailed"
STARTING, RESTARTING = "WorkersStarting", "WorkersRestarting"
DO_TRAINING = "DoTraining"
_ROUTINE = ("", STARTING, RESTARTING, DO_TRAINING)


class State(NamedTuple):
    type: str
    holds: bool
    reason: str = ""
    message: str = ""


class Problem(Exception):
    """Stops a pass, and leaves the children as they are."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason, self.message = reason, message


def invalid(message: str) -> Problem:
    return Problem("InvalidSpec", message)


@contextlib.contextmanager
def blaming(field: str) -> Iterator[None]:
    """Turns the refusal of a child into a problem with the field that it was rendered from."""
    try:
        yield
    except kb.NotOwned as error:
        raise Problem(error.reason, f"{error.message}; delete it or use another name") from error
    except kb.ApiError as error:
        if not (error.rejects_content or error.exceeds_quota):
            raise
        reason = "FailedCreate" if error.code == 403 else "InvalidSpec"
        raise Problem(reason, f"{field} was refused: {error}") from error


def show(
    ctx: kb.Context, owner: JointInferenceService | FederatedLearningJob, states: Sequence[State]
) -> None:
    """Sets the conditions, and gives an event for each that has newly gone wrong or completed."""
    for state in sorted(states, key=lambda each: each.holds):
        ctx.condition(*state)
        old = owner.status.condition(state.type)
        if state.reason not in (*_ROUTINE, old.reason if old else ""):
            warning, version = state.type != COMPLETE, owner.metadata.resource_version
            ctx.event(state.reason, state.message, warning=warning, occurrence=version)
