"""Keeps a subscription's state in its DeliveryCheckpoint, where a wipe of the bus leaves it."""

import asyncio
import logging

import msgspec

import kubebus as kb
from kubebus_schemas.apis.notifications import DeliveryCheckpoint, StatusSubscription
from kubebus_services.notifier.state import State

log = logging.getLogger(__name__)

_API = DeliveryCheckpoint.api


class Checkpoint:
    def __init__(self, kube: kb.Kube, subscription: StatusSubscription) -> None:
        self._kube, self._subscription = kube, subscription
        self._version = ""
        self._lock = asyncio.Lock()

    async def load(self) -> State | None:
        """That of a deleted subscription of the same name counts as none."""
        if (document := await self._kube.get(_API, self._subscription.key)) is None:
            return None
        stored = msgspec.convert(document, DeliveryCheckpoint)
        self._version = stored.metadata.resource_version
        if not self._subscription.controls(stored):
            return None
        if (state := State.decode(stored.spec.state)) is None:
            log.warning("DeliveryCheckpoint %s is not valid, so some events are resent", stored.key)
        return state

    async def save(self, state: State) -> None:
        """Raises if it was changed elsewhere. The daemon then starts again, and loads that."""
        metadata: kb.Json = self._subscription.key._asdict()
        owner = self._subscription.controller_reference() | {"blockOwnerDeletion": False}
        metadata["ownerReferences"] = [owner]
        document: kb.Json = {
            "apiVersion": _API.api_version,
            "kind": _API.kind,
            "metadata": metadata,
        }
        async with self._lock:
            document["spec"] = {"state": state.encode()}
            if self._version:
                metadata["resourceVersion"] = self._version
            write = self._kube.replace if self._version else self._kube.create
            self._version = (await write(_API, document))["metadata"]["resourceVersion"]
