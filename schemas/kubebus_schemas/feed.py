"""The status feed's messages: CloudEvents 1.0, in structured mode."""

import hashlib
from datetime import datetime
from typing import Literal

import msgspec
from msgspec.structs import replace

from kubebus_schemas.objects import Api, Json, Key, Struct

CHANGED = "kubebus.status.changed.v1"
DELETED = "kubebus.status.deleted.v1"

SERVICES = Api("kubebus", "v1", "Service", "services", namespaced=False)
"""The pseudo-resource under which each service's liveness is published."""


class Reporter(Struct):
    """A service whose report is part of the status, and the generation that it had seen."""

    service: str
    generation: int


class ObjectStatus(Struct):
    """What the API server has stored of one object."""

    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str
    generation: int
    resource_version: str
    labels: dict[str, str]
    status: Json
    reporters: tuple[Reporter, ...]
    truncated: bool = False
    """The event was too large for the bus, so `status` has little beyond its conditions."""

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)

    def condition(self, type: str) -> Json | None:
        conditions: list[Json] = self.status.get("conditions") or []
        return next((each for each in conditions if each.get("type") == type), None)


class StatusEvent(Struct, kw_only=True):
    specversion: Literal["1.0"] = "1.0"
    id: str
    source: str
    type: str
    subject: str
    time: datetime
    datacontenttype: Literal["application/json"] = "application/json"
    data: ObjectStatus

    @property
    def deleted(self) -> bool:
        return self.type == DELETED


def status_event(
    cluster: str, api: Api, data: ObjectStatus, now: datetime, *, deleted: bool = False
) -> StatusEvent:
    """An event whose `id` depends only on the change, so a repeat can be recognised."""
    type = DELETED if deleted else CHANGED
    identity = msgspec.json.encode([type, data.uid, data.resource_version, data.reporters])
    return StatusEvent(
        id=hashlib.sha256(identity).hexdigest()[:32],
        source=f"/kubebus/{cluster}/{api.resource}",
        type=type,
        subject=str(data.key),
        time=now,
        data=data,
    )


def fitted(data: ObjectStatus, limit: int) -> ObjectStatus:
    """Cuts an object's status down until it encodes within `limit` bytes."""
    if len(msgspec.json.encode(data)) <= limit:
        return data
    stored = data.status.get("conditions")
    conditions = [c for c in stored if isinstance(c, dict)] if isinstance(stored, list) else []
    conditions = [
        {name: value[:1024] if isinstance(value, str) else value for name, value in each.items()}
        for each in conditions
    ]
    observed = {k: v for k, v in data.status.items() if k == "observedGeneration"}
    data = replace(data, truncated=True, status=observed | {"conditions": conditions})
    if len(msgspec.json.encode(data)) > limit:
        data = replace(data, labels={})
    while conditions and len(msgspec.json.encode(data)) > limit:
        conditions = conditions[: len(conditions) // 2]
        data = replace(data, status=observed | {"conditions": conditions})
    return data
