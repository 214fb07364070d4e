"""When two templates mean the same, however each was written down.

Upstream stores a template after a round trip through Go's types and Kubernetes' defaulting. Were
that to differ from the manifest that its owner applies again, every pod would be recreated.
"""

import re
from decimal import Decimal
from functools import lru_cache
from typing import Any

import msgspec

from kubebus import Json

_SAFE_DIGITS = str.maketrans("0123456789", "456789bcdf")
# Go writes these even when they are empty. `emptyDir: {}` is not among them: it means something.
_MEANINGLESS_IF_EMPTY = frozenset({"resources", "status", "metadata", "labels", "annotations"})
_QUANTITY_MAPS = frozenset({"requests", "limits", "overhead"})
_QUANTITY_FIELDS = frozenset({"sizeLimit", "divisor"})
_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)([KMGTPE]i|[numkMGTPE])?")
DECIMAL_UNITS = {unit.strip(): Decimal(1000) ** n for n, unit in enumerate("num kMGTPE", -3)}
BINARY_UNITS = {f"{unit}i": Decimal(1024) ** n for n, unit in enumerate("KMGTPE", 1)}

_CONTAINER_DEFAULTS = {
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "stdin": False,
    "tty": False,
}
_PROBE_DEFAULTS = {
    "initialDelaySeconds": 0,
    "timeoutSeconds": 1,
    "periodSeconds": 10,
    "successThreshold": 1,
    "failureThreshold": 3,
}
_DEFAULTS: dict[str, Json] = {
    "spec": {
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "terminationGracePeriodSeconds": 30,
        "securityContext": {},
        "enableServiceLinks": True,
        **dict.fromkeys(("hostNetwork", "hostPID", "hostIPC"), False),
        "volumeMode": "Filesystem",
    },
    **dict.fromkeys(("containers", "initContainers"), _CONTAINER_DEFAULTS),
    **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), _PROBE_DEFAULTS),
    **{
        name: {"defaultMode": 0o644} for name in ("secret", "configMap", "downwardAPI", "projected")
    },
    "ports": {"protocol": "TCP"},
    "env": {"value": ""},
    "volumeMounts": {"readOnly": False},
    "httpGet": {"path": "/", "scheme": "HTTP"},
    "fieldRef": {"apiVersion": "v1"},
    "resourceFieldRef": {"divisor": "0"},
    "hostPath": {"type": ""},
    "serviceAccountToken": {"expirationSeconds": 3600},
}


def canonical(value: Any, parent: str = "") -> Any:
    """The value without what is empty or implied, and with each quantity as a plain number."""
    if isinstance(value, list | tuple):
        return [canonical(item, parent) for item in value]
    if not isinstance(value, dict):
        return value
    defaults = _DEFAULTS.get(parent, {})
    if defaults is _CONTAINER_DEFAULTS and isinstance(value.get("image"), str):
        defaults = defaults | {"imagePullPolicy": _implied_pull_policy(value["image"])}
    result = {}
    for name, inner in value.items():
        is_quantity = parent in _QUANTITY_MAPS or name in _QUANTITY_FIELDS
        number = quantity(inner) if is_quantity else None
        inner = canonical(inner, name) if number is None else format(number.normalize(), "f")
        empty = inner == {} and (name in _MEANINGLESS_IF_EMPTY or name in _QUANTITY_MAPS)
        if not (inner is None or inner == [] or empty or inner == defaults.get(name)):
            result[name] = inner
    return result


def _implied_pull_policy(image: str) -> str:
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


def quantity(value: Any) -> Decimal | None:
    found = _QUANTITY.fullmatch(str(value))
    if found is None:
        return None
    return Decimal(found[1]) * (BINARY_UNITS.get(found[2]) or DECIMAL_UNITS[found[2] or ""])


def content(data: Json) -> bytes:
    return _content_of(msgspec.json.encode(data))


@lru_cache(maxsize=1024)
def _content_of(encoded: bytes) -> bytes:
    return msgspec.json.encode(canonical(msgspec.json.decode(encoded)), order="sorted")


@lru_cache(maxsize=1024)
def short_hash(data: bytes) -> str:
    """32-bit FNV-1, in the alphabet that Kubernetes uses for generated names."""
    value = 0x811C9DC5
    for byte in data:
        value = (value * 0x01000193 & 0xFFFFFFFF) ^ byte
    return str(value).translate(_SAFE_DIGITS)
