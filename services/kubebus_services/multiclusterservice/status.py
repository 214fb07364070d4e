"""Decides the conditions and Events of a MultiClusterService. No I/O."""

from collections.abc import Iterator, Sequence

from kubebus import RecordEvent, SetCondition
from kubebus_schemas.apis.karmada.service import SERVICE_APPLIED, SLICES_DISPATCHED
from kubebus_services.multiclusterservice.clusters import NOT_READY, ignored_cluster_fields
from kubebus_services.multiclusterservice.plan import MAX_SLICES, ObservedState, Plan
from kubebus_services.multiclusterservice.works import Purpose, cluster_of, last_applied, live

_MAX_LISTED = 10


def warnings(state: ObservedState) -> Iterator[RecordEvent]:
    spec = state.mcs.spec
    yield from state.clusters.skipped.values()
    for message in ignored_cluster_fields(spec):
        yield RecordEvent("FieldIgnored", message, warning=True)
    if spec.ports and state.service:
        served = {each["port"] for each in state.service.spec.get("ports", ())}
        if served != {each.port for each in spec.ports}:
            message = (
                "spec.ports differs from the Service's ports, all of which are shared; "
                "change the Service, or remove the field"
            )
            yield RecordEvent("FieldIgnored", message, warning=True)


def service_applied(state: ObservedState, plan: Plan, errors: list[str]) -> SetCondition:
    type, clusters = SERVICE_APPLIED, state.clusters
    if errors := errors + _member_errors(state, Purpose.SERVICE):
        return SetCondition(type, False, "ServiceAppliedFailed", first_of(errors))
    if clusters.suspected_typos:
        return SetCondition(type, False, "NoSuchCluster", first_of(clusters.suspected_typos))
    changed = {change.work.key for change in plan.changes}
    unchanged = (work for work in live(state.stored, Purpose.SERVICE) if work.key not in changed)
    if pending := clusters.usable - {cluster_of(w) for w in unchanged if w.current("Applied")}:
        message = f"waiting for {listed(sorted(pending))} to apply the Service"
        return SetCondition(type, None, "ServiceAppliedPending", message)
    message = f"the Service is applied on {listed(sorted(clusters.usable)) or 'no cluster'}"
    if skipped := [f"{name} ({event.reason})" for name, event in clusters.skipped.items()]:
        message += f"; skipped: {listed(skipped)}"
    return SetCondition(type, True, "ServiceAppliedSucceed", message)


def slices_dispatched(
    state: ObservedState, plan: Plan, errors: list[str], unfinished: bool
) -> list[SetCondition]:
    """Absent until the first slice. Unknown only between steps, as that costs two more writes."""
    type, clusters = SLICES_DISPATCHED, state.clusters
    errors = errors + [
        f"{name} reports over {MAX_SLICES:,} EndpointSlices, so its last endpoints stay; split the "
        "Service, or raise that cluster's --max-endpoints-per-slice"
        for name in sorted(state.oversized)
    ]
    if errors := errors + _member_errors(state, Purpose.DISPATCHED_SLICE):
        return [SetCondition(type, False, f"{type}Failed", first_of(errors))]
    skipped = sorted(clusters.providers - clusters.usable)
    if not_ready := [name for name in skipped if clusters.skipped[name].reason == NOT_READY]:
        message = (
            f"not ready: {listed(not_ready)}; "
            "its last endpoints stay in the consumers until it recovers or is taken off the list"
        )
        return [SetCondition(type, False, "ProviderNotReady", message)]
    if not (plan.slice_count or state.mcs.status.condition(type)):
        return []
    if unfinished:
        return [SetCondition(type, None, f"{type}Pending", "more Works have to be written")]
    message = "the providers' slices are sent to consumers"
    return [SetCondition(type, True, f"{type}Succeed", message)]


def _member_errors(state: ObservedState, purpose: Purpose) -> list[str]:
    return sorted(
        f"{cluster_of(work)}: {applied.message}"
        for work in live(state.stored, purpose)
        if (applied := last_applied(work)) and applied.status == "False"
    )


def first_of(errors: Sequence[str]) -> str:
    return errors[0] + (f" (and {len(errors) - 1} more)" if errors[1:] else "")


def listed(names: Sequence[str]) -> str:
    more = len(names) - _MAX_LISTED
    return ", ".join(names[:_MAX_LISTED]) + (f" and {more} more" if more > 0 else "")
