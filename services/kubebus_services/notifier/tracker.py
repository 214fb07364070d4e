"""Decides which events of the feed a subscription sends, from what it has seen before. No I/O."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

import kubebus as kb
from kubebus_schemas.apis.notifications import StatusSubscription, StatusSubscriptionSpec
from kubebus_schemas.core.status_rules import text
from kubebus_schemas.feed import CHANGED, DELETED, ObjectStatus, StatusEvent, truncate_status
from kubebus_schemas.status import health
from kubebus_services.notifier.state import (
    Failing,
    Notification,
    Problem,
    State,
    digest,
    object_of,
)

_MAX_STATUS_BYTES = 32 * 1024
_MAX_TEXT_LENGTH = 512
_MAX_PROBLEMS = 32


def state_for(subscription: StatusSubscription, stored: State | None, now: datetime) -> State:
    """After an edit of the scope, what is failing or unsent is kept, and the rest starts again."""
    spec = subscription.spec
    scope = digest(sorted(spec.resources), sorted(spec.conditions), str(spec.selector or ""))
    if stored is None:
        return State(scope, subscription.metadata.creation_timestamp or now)
    if stored.scope == scope:
        return stored
    return State(scope, now, failing=stored.failing, outbox=stored.outbox)


def watched_conditions(spec: StatusSubscriptionSpec, resource: str) -> Sequence[str]:
    """A delivery changes a subscription's own status, which must not cause another delivery."""
    return spec.conditions or (("Ready",) if resource == StatusSubscription.api.resource else ())


def observe(spec: StatusSubscriptionSpec, state: State, event: StatusEvent) -> bool:
    """Adds to the outbox if the event is news. Returns whether the state has changed."""
    data, object, types = event.data, object_of(event), watched_conditions(spec, event.resource)
    is_gone = event.deleted or not (spec.selector is None or spec.selector.matches(data.labels))
    conditions = [each for each in data.conditions if not types or each.get("type") in types]
    before, after = state.digests.get(object), None
    was = state.failing[object].problems if object in state.failing else {}
    problems = {} if is_gone else _problems(event, types, was)
    if not is_gone:
        parts = ("type", "status", "lastTransitionTime")
        transitions = sorted([text(part)(each) for part in parts] for each in conditions)
        after = digest(transitions) if types else digest(data.uid, data.resource_version)
    if before == after and problems.keys() == was.keys():
        return False

    if problems.keys() != was.keys():
        is_news = True
    elif spec.sink.format == "Alertmanager":
        is_news = problems != was
    elif is_gone:
        is_news = not types
    elif before is None:
        times = [_transition_time(each) or event.time for each in conditions]
        is_news = any(each >= state.since for each in (times if types else [event.time]))
    else:
        is_news = True

    state.digests.pop(object, None)
    state.failing.pop(object, None)
    if after:
        state.digests[object] = after
    if problems:
        state.failing[object] = Failing(
            event.source, data.api_version, data.kind, data.uid, problems
        )
    if is_news:
        resolved = {type: each for type, each in was.items() if type not in problems}
        sent = replace(event, data=truncate_status(data, _MAX_STATUS_BYTES))
        state.outbox.append(Notification(sent, problems, resolved, is_gone))
    return True


def forget(state: State, object: str, namespace: str, now: datetime, *, deleted: bool) -> None:
    """For an object whose deletion was missed, or that the spec no longer names."""
    state.digests.pop(object, None)
    if failing := state.failing.pop(object, None):
        key = kb.Key(namespace, object.partition("/")[2])
        data = ObjectStatus(failing.api_version, failing.kind, *key, failing.uid, 0, "", {}, {}, ())
        event = StatusEvent(
            id=digest(failing.uid, failing.problems),
            source=failing.source,
            type=DELETED if deleted else CHANGED,
            subject=str(key),
            time=now,
            data=replace(data, truncated=True),
        )
        state.outbox.append(Notification(event, resolved=failing.problems, is_gone=True))


def _transition_time(condition: kb.Json) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text("lastTransitionTime")(condition))
    except ValueError:
        return None
    return moment if moment.tzinfo and 1970 < moment.year < 9000 else None


def _problems(
    event: StatusEvent, types: Sequence[str], earlier: dict[str, Problem]
) -> dict[str, Problem]:
    """A failure lasts until its condition is healthy, and not only until work on it has begun."""
    problems = {}
    failing = [
        each
        for state, each in health.states_of(event.data, types)
        if not types or each.get("type") in types
        if state is health.State.FAILING
        or (state is health.State.PROGRESSING and text("type")(each) in earlier)
    ]
    for each in failing[:_MAX_PROBLEMS]:
        type, reason, message = (
            text(part)(each)[:_MAX_TEXT_LENGTH] for part in ("type", "reason", "message")
        )
        since = earlier[type].since if type in earlier else _transition_time(each) or event.time
        problems[type] = Problem(reason, message, min(since, event.time))
    return problems
