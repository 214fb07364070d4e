"""Checks a view that another process declares, since its text goes into subjects and URLs."""

import re

from kubebus_schemas.core.selectors import LabelSelector
from kubebus_schemas.wire.fields import MAX_DEPTH
from kubebus_schemas.wire.presence import ViewHealth
from kubebus_schemas.wire.views import Path, View

_LABEL = re.compile(r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?")
_GROUP = re.compile(r"(?:[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?)?")
_MAX_SELECTOR_LENGTH = 4096
_MAX_FIELDS = 1000
_SHOWN_LENGTH = 100


def refusal(view: View) -> ViewHealth | None:
    """Returns the state to report in place of mirroring the view, or `None` if it is valid."""
    if not (problem := _problem(view)):
        return None
    resource = _shown(view.api.resource)
    message = f"cannot mirror {resource}: {problem}; correct the controller that declares it"
    return ViewHealth(_shown(view.name), resource, "failed", message=message)


def _shown(text: str) -> str:
    return ascii(text[-_SHOWN_LENGTH:])[1:-1]


def _problem(view: View) -> str:
    api, route = view.api, view.route
    for field, pattern in (("plural", _LABEL), ("version", _LABEL), ("group", _GROUP)):
        if not pattern.fullmatch(getattr(api, field)):
            return f"its {field} is not a lowercase DNS name"
    if not _is_valid(view.selector):
        return f"'{_shown(str(view.selector))}' is not a valid label selector"
    if route.by in ("owner", "label") and route.owner is None:
        return "its route names no owner"
    if (route.by == "label" and not route.labels) or (route.by == "field" and not route.path):
        return f"its route names no {route.by}"
    if view.projection == "status" and route.by != "name":
        return "a view of status must be routed by name"
    if any(path in ((), ("*",), ("metadata",)) for path in view.secret_paths):
        return "a secret field cannot be the whole object or its metadata"
    if len(view.fields) > _MAX_FIELDS or not all(map(_is_field, view.fields)):
        return f"its type has over {_MAX_FIELDS} fields, or one whose name JSON has to escape"
    return ""


def _is_field(path: Path) -> bool:
    plain = all(step.isprintable() and not {'"', "\\"} & set(step) for step in path)
    return plain and 0 < len(path) <= MAX_DEPTH and (path[0] != "metadata" or len(path) == 1)


def _is_valid(selector: LabelSelector) -> bool:
    """Whether the API server reads the selector's text as the same tests."""
    text = str(selector)
    if len(text) > _MAX_SELECTOR_LENGTH:
        return False
    try:
        parsed = LabelSelector.parse(text).match_expressions
    except ValueError:
        return False
    keys = [*sorted(selector.match_labels), *(each.key for each in selector.match_expressions)]
    return [each.key for each in parsed] == keys
