"""Words an API server's refusal without the content that it may quote. No I/O."""

import json
from collections.abc import Iterator
from typing import Any

import kubebus as kb

_SHORTEST_HIDDEN = 4
_LONGEST_MESSAGE = 400


def discreet(error: Exception, manifest: kb.Json) -> str:
    """Results cross the bus in the clear, and end up in statuses that many may read."""
    if not isinstance(error, kb.KubebusError):
        return f"applying it raised {type(error).__name__}"
    if not isinstance(error, kb.ApiError):
        return str(error)
    if manifest.get("kind") == "Secret":
        # A webhook may quote any part of it in any encoding, so none of the text can be kept.
        causes = error.details.get("causes") or ()
        fields = ", ".join(sorted({each["field"] for each in causes if each.get("field")}))
        refusal = f"the API server refused it ({error.code} {error.reason})"
        advice = "its words may quote the Secret, so apply it there with --dry-run=server"
        return f"{refusal}{f' for {fields}' if fields else ''}; {advice}"[:_LONGEST_MESSAGE]
    metadata, text = manifest.get("metadata", {}), str(error)
    public = [*map(manifest.get, ("apiVersion", "kind")), *map(metadata.get, ("name", "namespace"))]
    identity = " ".join(filter(None, public))
    for value in sorted(set(_strings(manifest)), key=lambda each: (-len(each), each)):
        if len(value) >= _SHORTEST_HIDDEN and value not in identity:
            text = text.replace(json.dumps(value)[1:-1], "***").replace(value, "***")
    return text[:_LONGEST_MESSAGE]


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)
