"""Lists the fields in which a member's object differs from what is wanted. No I/O."""

import base64
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import msgspec

from kubebus import Json
from kubebus_schemas.apis.fleet.differences import MAX_DIFFERENCES, Difference
from kubebus_schemas.core.upstreams import FieldPath

REDACTED = "(redacted for security reasons)"

_MAX_LENGTH = 1024
_IGNORED_KEYS = ("kubernetes.io/", "k8s.io/", "kubernetes-fleet.io/", "kubebus.dev/", "karmada.io/")


class Comparison(NamedTuple):
    differences: tuple[Difference, ...] = ()
    is_degraded: bool = False
    """Every field was compared, because the member called the dry run of the manifest invalid."""

    def reason(self, found: str) -> str:
        return f"{found}InDegradedMode" if self.is_degraded else found


MISSING = Comparison((Difference("/", "(the whole object)"),))


def differences(wanted: Json, live: Json, secret: Sequence[FieldPath]) -> tuple[Difference, ...]:
    """`secret` has the kind's secret fields. Tools copy those into annotations, as kapp does."""
    secret = [*secret, ("metadata", "annotations")] if secret else []

    def shown(value: Any, steps: tuple[str | int, ...]) -> str | None:
        fields = [each for each in steps if isinstance(each, str)]
        if value is None:
            return None
        if any(all(a in (b, "*") for a, b in zip(path, fields, strict=False)) for path in secret):
            return REDACTED
        return _shortened(value if isinstance(value, str) else msgspec.json.encode(value).decode())

    found = islice(_differing(_compared(wanted), _compared(live), ()), MAX_DIFFERENCES)
    return tuple(Difference(_pointer(at), shown(a, at), shown(b, at)) for at, a, b in found)


def _compared(document: Json) -> Json:
    metadata = {
        name: {
            key: value
            for key, value in (document["metadata"].get(name) or {}).items()
            if not any(each in key for each in _IGNORED_KEYS)
        }
        for name in ("labels", "annotations")
    }
    compared = document | {"metadata": metadata, "status": None}
    match compared:
        case {"kind": "Secret", "stringData": dict(texts)}:  # the API server stores it as `data`
            data = {k: base64.b64encode(str(v).encode()).decode() for k, v in texts.items()}
            return compared | {"stringData": None, "data": (compared.get("data") or {}) | data}
    return compared


def _differing(
    wanted: Any, live: Any, at: tuple[str | int, ...]
) -> Iterator[tuple[tuple[str | int, ...], Any, Any]]:
    """A null counts as a missing field, which covers a pod template's `creationTimestamp`."""
    if isinstance(wanted, dict) and isinstance(live, dict):
        for name in sorted(wanted.keys() | live.keys()):
            yield from _differing(wanted.get(name), live.get(name), (*at, name))
    elif isinstance(wanted, list) and isinstance(live, list):
        for index, pair in enumerate(zip_longest(wanted, live)):
            yield from _differing(pair[0], pair[1], (*at, index))
    elif wanted != live or isinstance(wanted, bool) != isinstance(live, bool):
        yield at, wanted, live


def _pointer(steps: tuple[str | int, ...]) -> str:
    return _shortened("".join("/" + str(s).replace("~", "~0").replace("/", "~1") for s in steps))


def _shortened(text: str) -> str:
    return text if len(text) <= _MAX_LENGTH else text[: _MAX_LENGTH - 3] + "..."
