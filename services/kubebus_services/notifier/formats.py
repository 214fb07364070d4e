"""Builds the request for a notification, in each sink's format. No I/O."""

import html
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec

import kubebus as kb
from kubebus_schemas.apis.notifications import StatusSubscription
from kubebus_schemas.status.display import condition_text, summary
from kubebus_services.notifier.state import Failing, Notification, Problem, digest, object_of
from kubebus_services.notifier.tracker import watched_conditions

_JSON = "application/json"
_MAX_CHAT_LENGTH = 3000
_ALERT_LIFETIME = timedelta(hours=1)
"""Alertmanager resolves an alert that has not been sent again for so long."""


class Request(NamedTuple):
    key: str
    """It is the same for each attempt, also after a restart."""
    content_type: str
    body: bytes


def request_for(
    subscription: StatusSubscription, notification: Notification, now: datetime
) -> Request:
    event, encode = notification.event, msgspec.json.encode
    key = f"{digest(subscription.metadata.uid)}-{digest(event.id)}"
    match subscription.spec.sink.format:
        case "CloudEvents":
            return Request(key, "application/cloudevents+json; charset=utf-8", encode(event))
        case "Slack":
            return Request(key, _JSON, encode({"text": _chat_text(subscription, notification)}))
        case "Alertmanager":
            data = event.data
            about = Failing(event.source, data.api_version, data.kind, data.uid, {})
            ends = (
                (notification.problems, now + _ALERT_LIFETIME),
                (notification.resolved, event.time),
            )
            alerts = [
                alert
                for problems, end in ends
                for alert in _alerts(subscription, object_of(event), about, problems, end)
            ]
            return Request(key, _JSON, encode(alerts))


def firing_alerts(
    subscription: StatusSubscription, failing: dict[str, Failing], now: datetime
) -> Request:
    """Alertmanager keeps alerts only in memory, so it expects each to be sent again."""
    alerts = [
        alert
        for object, each in failing.items()
        for alert in _alerts(subscription, object, each, each.problems, now + _ALERT_LIFETIME)
    ]
    return Request(digest(subscription.metadata.uid, now), _JSON, msgspec.json.encode(alerts))


def _alerts(
    subscription: StatusSubscription,
    object: str,
    about: Failing,
    problems: dict[str, Problem],
    end: datetime,
) -> Iterator[kb.Json]:
    """An alert is known by its labels, so the reason, which may change, is an annotation."""
    resource, _, name = object.partition("/")
    namespace = subscription.metadata.namespace
    for type, problem in problems.items():
        yield {
            "labels": {
                "alertname": "KubebusConditionFailing",
                "cluster": about.source.removeprefix("/kubebus/").rpartition("/")[0],
                "namespace": namespace,
                "resource": resource,
                "name": name,
                "condition": type,
                "subscription": subscription.name,
            },
            "annotations": {
                "summary": f"{about.kind} {namespace}/{name}: {type} is failing",
                "reason": problem.reason,
                "description": problem.message,
            },
            "startsAt": problem.since,
            "endsAt": max(problem.since, end),
        }


def _chat_text(subscription: StatusSubscription, notification: Notification) -> str:
    event, data = notification.event, notification.event.data
    types = watched_conditions(subscription.spec, event.resource)
    conditions = (condition_text(each) for each in data.conditions if each.get("type") in types)
    if notification.is_gone:
        state, detail = "was deleted" if event.deleted else "is no longer followed", ""
    else:
        detail = ", ".join(conditions) or summary(data)
        recovered = "has recovered" if notification.resolved else "has changed"
        state = "is failing" if notification.problems else recovered
    text = f"{data.kind} {data.key} {state}" + (f": {detail}" if detail else "")
    text = " ".join(text.split())[:_MAX_CHAT_LENGTH]
    # No mention or disguised link: Slack reads `<!channel>`, and Mattermost `@all` and `[a](b)`.
    return html.escape(text, quote=False).replace("@", "@\u200b").replace("](", "]\u200b(")
