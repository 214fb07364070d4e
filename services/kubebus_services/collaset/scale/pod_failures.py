"""Backs off the creation of pods for an instance whose pods keep failing. No I/O.

A node can reject a pod as soon as it is bound, and the scheduler then picks that node again.
"""

from datetime import datetime, timedelta

import kubebus as kb
from kubebus_schemas.apis.kusionstack.instances import Instance, PodFailures
from kubebus_schemas.kinds import Pod
from kubebus_services.collaset.model import availability, podutil
from kubebus_services.collaset.scale.context_size import FAILURE_BYTES, TEMPORARY_BYTES
from kubebus_services.collaset.scale.state import ScaleState

_LONGEST_DELAY_SECONDS = 300
_RESET_AFTER = timedelta(minutes=1)
_FINISHED_PODS_KEPT = 3


def record_failures(state: ScaleState) -> None:
    """Counts each finished pod once, and resets the count when a pod has served for a while."""
    finished = [pod for pod in state.inputs.pods if pod.finished and not pod.deleting]
    any_recorded = any(each.failures for each in state.instances.values())
    for pod in finished:
        id = podutil.instance_id(pod)
        if id in state.instances and id not in state.pods:
            _count_failure(state, id, pod, is_first=not any_recorded)
            any_recorded |= bool(state.instances[id].failures)
    for id, pod in state.pods.items():
        if state.instances[id].failures and availability.in_service(pod):
            if (reset_at := availability.in_service_since(pod) + _RESET_AFTER) <= state.now:
                state.instances[id].failures = None
            else:
                state.plan.requeue_times.append(reset_at)
    # Such a pod is the only record of its failure, so it stays until there is room for one.
    kept = {state.instances[id].pod_name for id in state.unrecorded_failures}
    state.plan.pod_deletions = [pod for pod in state.plan.pod_deletions if pod.name not in kept]
    planned = {*kept, *state.plan.pod_patches, *(pod.name for pod in state.plan.pod_deletions)}
    for pod in sorted(finished, key=podutil.by_age)[:-_FINISHED_PODS_KEPT]:
        if pod.name not in planned:
            state.plan.delete(pod)


def _count_failure(state: ScaleState, id: int, pod: Pod, *, is_first: bool) -> None:
    instance, revision = state.instances[id], podutil.revision_of(pod)
    last = _plausible_failures(instance, state.now)
    if instance.pod_name != pod.name or (last and last.uid == pod.metadata.uid):
        return
    # A context that was this large before there was a limit must not stop every recovery.
    if not (instance.failures or state.reserve(1, FAILURE_BYTES, TEMPORARY_BYTES) or is_first):
        state.unrecorded_failures.add(id)
        return
    in_a_row = last.count if last and last.revision == revision else 0
    reason = pod.status.reason or podutil.failing_container(pod) or pod.status.phase
    instance.failures = PodFailures(in_a_row + 1, pod.metadata.uid, revision, reason, state.now)
    instance.pod_name_unused = False
    instance.never_in_service = availability.stays_never_in_service(instance, pod, pod_may_go=True)


def _plausible_failures(instance: Instance, now: datetime) -> PodFailures | None:
    """Clocks differ a little, but a time far ahead is a manual edit, and would block for ever."""
    record = instance.failures
    plausible = record and record.seen_at.tzinfo and record.seen_at < now + _RESET_AFTER
    return record if plausible else None


def _repeated_failures(instance: Instance, now: datetime) -> PodFailures | None:
    """A first failure causes no delay. Nor do those of another revision, as this may be the fix."""
    record = _plausible_failures(instance, now)
    return record if record and record.count > 1 and record.revision == instance.revision else None


def check_backoff(state: ScaleState, id: int) -> bool:
    """Whether the instance's next pod has to wait. If so, the instance is marked as blocked."""
    if id in state.unrecorded_failures:
        state.plan.block(id, "room in the ResourceContext, once other failed pods have recovered")
        return True
    if (failures := _repeated_failures(state.instances[id], state.now)) is None:
        return False
    # Not `kb.retry_delay`: with its jitter, each reconcile would compute a different time.
    seconds = min(2 ** min(failures.count - 1, 16), _LONGEST_DELAY_SECONDS)
    if (retry_at := failures.seen_at + timedelta(seconds=seconds)) <= state.now:
        return False
    state.plan.block(id, f"a backoff after {failures.count} failed pods: {failures.reason}")
    state.plan.requeue_times.append(retry_at)
    return True


def report_failures(state: ScaleState) -> None:
    """Reports them until a pod is in service, so that the condition does not flap at each retry."""
    reasons = {
        id: failures.reason
        for id, instance in state.instances.items()
        if (failures := _repeated_failures(instance, state.now)) and not state.is_leaving(id)
        if id not in state.pods or not availability.in_service(state.pods[id])
    }
    if reasons:
        id, reason = min(reasons.items())
        message = (
            f"the pods of {len(reasons)} of its instances keep failing, and are retried with "
            f"backoff; instance {id}'s last failed with {reason}"
        )
        state.plan.failures.append(kb.Failed("PodsFailing", message))
