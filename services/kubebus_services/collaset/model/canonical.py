"""Puts templates in a canonical form, so that two which mean the same compare equal.

Upstream stores a template after a round trip through Go's types and Kubernetes' defaulting. If that
counted as different from the manifest that its owner applies again, every pod would be recreated.
"""

import functools
import hashlib
import math
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from kubebus import Json
from kubebus_schemas.core.objects import objects_in
from kubebus_schemas.core.quantities import parse_quantity

T = TypeVar("T")

_SAFE_DIGITS = str.maketrans("0123456789", "456789bcdf")
# The keys of these maps are chosen by the user, so no default applies inside them.
_STRING_MAPS = frozenset(
    {"labels", "annotations", "nodeSelector", "matchLabels", "volumeAttributes"}
)
# Go drops an empty map, and writes these structs even when they are empty.
_MEANINGLESS_IF_EMPTY = _STRING_MAPS | {"resources", "status", "metadata"}
# Go drops these when they have this value. It keeps others, such as `storageClassName: ""`.
_ZEROS: Json = {
    **dict.fromkeys(("serviceAccountName", "serviceAccount", "priorityClassName", "nodeName"), ""),
    **dict.fromkeys(("schedulerName", "hostname", "subdomain", "dnsPolicy", "volumeName"), ""),
    **dict.fromkeys(("imagePullPolicy", "workingDir", "hostIP", "host", "service", "value"), ""),
    **dict.fromkeys(("subPath", "subPathExpr", "medium", "prefix", "effect"), ""),
    **dict.fromkeys(("hostNetwork", "hostPID", "hostIPC", "readOnly"), False),
    **dict.fromkeys(("stdin", "stdinOnce", "tty"), False),
    "hostPort": 0,
}
_QUANTITY_MAPS = frozenset({"requests", "limits", "overhead"})
_QUANTITY_FIELDS = frozenset({"sizeLimit", "divisor"})

_CONTAINER_DEFAULTS = {
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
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
        "volumeMode": "Filesystem",
    },
    **dict.fromkeys(("containers", "initContainers"), _CONTAINER_DEFAULTS),
    **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), _PROBE_DEFAULTS),
    **{
        name: {"defaultMode": 0o644} for name in ("secret", "configMap", "downwardAPI", "projected")
    },
    "ports": {"protocol": "TCP"},
    "httpGet": {"path": "/", "scheme": "HTTP"},
    "fieldRef": {"apiVersion": "v1"},
    "resourceFieldRef": {"divisor": "0n"},
    "hostPath": {"type": ""},
    "serviceAccountToken": {"expirationSeconds": 3600},
}


def canonical(value: Any, parent: str = "") -> Any:
    """Returns the value without its empty and default fields, and with quantities in one unit."""
    if isinstance(value, list | tuple):
        return [canonical(item, parent) for item in value]
    if not isinstance(value, dict):
        return value
    if parent in _STRING_MAPS:
        return {name: inner for name, inner in value.items() if inner is not None}
    defaults, result = _defaults(value, parent), {}
    for name, inner in value.items():
        is_quantity = parent in _QUANTITY_MAPS or name in _QUANTITY_FIELDS
        number = parse_quantity(str(inner)) if is_quantity else None
        inner = canonical(inner, name) if number is None else f"{math.ceil(number * 10**9)}n"
        empty = inner == {} and (name in _MEANINGLESS_IF_EMPTY or name in _QUANTITY_MAPS)
        if not (empty or inner in (None, [], _ZEROS.get(name), defaults.get(name))):
            result[name] = inner
    if parent == "spec" and result.get("hostNetwork"):
        _drop_implied_host_ports(result)
    return result


def _defaults(value: Json, parent: str) -> Json:
    defaults = _DEFAULTS.get(parent, {})
    if defaults is _CONTAINER_DEFAULTS and isinstance(value.get("image"), str):
        return defaults | {"imagePullPolicy": _implied_pull_policy(value["image"])}
    if parent == "spec":
        return defaults | {"serviceAccount": value.get("serviceAccountName")}
    if parent == "volumes" and value.keys() == {"name", "emptyDir"}:
        return {"emptyDir": {}}
    return defaults


def _drop_implied_host_ports(pod_spec: Json) -> None:
    for container in objects_in(pod_spec, "containers", "initContainers"):
        for port in objects_in(container, "ports"):
            if port.get("hostPort") == port.get("containerPort"):
                port.pop("hostPort", None)


def _implied_pull_policy(image: str) -> str:
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


def cached_by_digest(function: Callable[[bytes], T]) -> Callable[[bytes], T]:
    """As `lru_cache`, for small results. It does not keep the argument, which can be a megabyte."""

    @functools.lru_cache(maxsize=4096)
    def results_for(digest: bytes) -> list[T]:
        return []

    @functools.wraps(function)
    def call(data: bytes) -> T:
        if not (results := results_for(hashlib.sha256(data).digest())):
            results.append(function(data))
        return results[0]

    return call


def canonical_digest(data: Json) -> bytes:
    """Equal for two values that mean the same."""
    return _canonical_digest(msgspec.json.encode(data))


@cached_by_digest
def _canonical_digest(encoded: bytes) -> bytes:
    sorted_json = msgspec.json.encode(canonical(msgspec.json.decode(encoded)), order="sorted")
    return hashlib.sha256(sorted_json).digest()


@cached_by_digest
def short_hash(data: bytes) -> str:
    """32-bit FNV-1, in the alphabet that Kubernetes uses for generated names."""
    value = 0x811C9DC5
    for byte in data:
        value = (value * 0x01000193 & 0xFFFFFFFF) ^ byte
    return str(value).translate(_SAFE_DIGITS)
