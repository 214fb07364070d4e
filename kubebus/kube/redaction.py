"""Describes a failed write without the content that the API server's message may quote."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from kubebus.kube.errors import ApiError
from kubebus.runtime.errors import KubebusError
from kubebus_schemas.core.objects import Json
from kubebus_schemas.wire.redaction import known_secret_paths
from kubebus_schemas.wire.views import Path

_SHORTEST_HIDDEN = 4
_SHORT_VALUE = re.compile(r'(?<=")[^"]{1,3}(?=")|(?:(?<=[Vv]alue:)|(?<=[Vv]alue: ))[-\w.]{1,3}\b')
_LONGEST_MESSAGE = 400
_CHECK_POLICIES = "check its admission policies"
# Any tool may copy an object's content into an annotation.
_ANNOTATIONS = ("metadata", "annotations")


def redact_error(
    error: Exception, manifest: Json | None = None, *, keep_numbers: bool = False
) -> str:
    """The text of `error`, made safe for a status, an Event or a log.

    The values of `manifest` are replaced with `***`. A webhook may quote a Secret in any encoding,
    so for a Secret only the code and the refused fields are kept. Without a manifest, the same
    goes for each refusal by validation or admission.
    """
    if not isinstance(error, KubebusError):
        return f"applying it raised {type(error).__name__}"
    if not isinstance(error, ApiError):
        return str(error)
    if manifest is None:
        return _without_message(error, _CHECK_POLICIES) if _may_quote(error) else str(error)
    if manifest.get("kind") == "Secret":
        advice = "its words may quote the Secret, so apply it there with --dry-run=server"
        return _without_message(error, advice)
    metadata, text = manifest.get("metadata", {}), str(error)
    public = [*map(manifest.get, ("apiVersion", "kind")), *map(metadata.get, ("name", "namespace"))]
    identity = " ".join(filter(None, public))
    values = {str(each) for each in _scalars(manifest) if isinstance(each, str) or not keep_numbers}
    for value in sorted(values, key=lambda each: (-len(each), each)):
        if len(value) >= _SHORTEST_HIDDEN and value not in identity:
            text = text.replace(json.dumps(value)[1:-1], "***").replace(value, "***")
    # A shorter one also occurs within words, so it is hidden only where a message gives a value.
    text = _SHORT_VALUE.sub(lambda m: "***" if m[0] in values - {*public} else m[0], text)
    return text[:_LONGEST_MESSAGE]


def redact_refusal(error: ApiError, resource: str, more_paths: Sequence[Path] = ()) -> None:
    """Removes from the error all that may quote an object, if its kind has secret fields.

    The API server's own validation quotes only the field that it names, so that text is kept if it
    names no secret one. A policy or a webhook can quote any field, in any encoding.
    """
    if not (_may_quote(error) and (secret_paths := [*more_paths, *known_secret_paths(resource)])):
        return
    causes = error.details.get("causes") or ()
    paths = [*secret_paths, _ANNOTATIONS]
    if causes and not _is_denial(error) and all(_is_public(each, paths) for each in causes):
        return
    error.message = _without_message(error, _CHECK_POLICIES)
    error.args = (error.message,)
    kept = [{name: each[name] for name in ("field", "reason") if name in each} for each in causes]
    error.details = error.details | {"causes": kept}


def _is_denial(error: ApiError) -> bool:
    """Whether a policy or a webhook refused the request. A webhook chooses the code."""
    return re.search("denied (the )?request", error.message) is not None


def _may_quote(error: ApiError) -> bool:
    # RBAC and a terminating namespace also answer 403, but they quote no content.
    denied = error.code != 403 or "denied" in error.message
    return _is_denial(error) or (error.rejects_content and denied)


def _is_public(cause: Json, secret_paths: Sequence[Path]) -> bool:
    """Whether the cause is about a field that neither holds a secret one nor is inside one."""
    field = cause.get("field") or "<nil>"
    if field == "<nil>":  # the whole object
        return "some validation rules were not checked" in cause.get("message", "")
    if field == "patch":  # the patched object did not decode, and the message quotes all of it
        return False
    # What follows a map's key is dropped, since the key may have dots of its own.
    steps = re.sub(r"\[\d+\]", "", field).partition("[")[0].split(".")
    return not any(
        all(step == secret for step, secret in zip(steps, _to_wildcard(path), strict=False))
        for path in secret_paths
    )


def _to_wildcard(path: Path) -> Path:
    return path[: path.index("*")] if "*" in path else path


def _without_message(error: ApiError, advice: str) -> str:
    causes = error.details.get("causes") or ()
    fields = ", ".join(sorted({each["field"] for each in causes if each.get("field")}))
    refusal = f"the API server refused it ({error.code} {error.reason})"
    return f"{refusal}{f' for {fields}' if fields else ''}; {advice}"[:_LONGEST_MESSAGE]


def _scalars(value: Any) -> Iterator[str | float]:
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _scalars(inner)
