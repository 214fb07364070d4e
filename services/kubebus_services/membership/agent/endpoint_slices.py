"""Reports the member's EndpointSlices for each Service that a MultiClusterService shares.

The hub asks for a Service with a suspended Karmada Work that contains the MultiClusterService.
A report has all of a Service's slices, so none is sent until they have been listed in full.
"""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from typing import NoReturn

import kubebus as kb
from kubebus_schemas.apis.karmada import service as karmada
from kubebus_schemas.core.selectors import is_label_value
from kubebus_services.membership.agent.manifests import manifests_of
from kubebus_services.membership.protocol import WorkRequest

# A slice that was imported from another cluster is never exported again.
_IMPORTERS = f"{karmada.COPY_MANAGER},endpointslice-controller.karmada.io"
_OWN_SLICES = f"{karmada.SLICE_SERVICE_LABEL},{karmada.SLICE_MANAGER_LABEL} notin ({_IMPORTERS})"


class EndpointSliceCollector:
    def __init__(self, agent: kb.AgentContext) -> None:
        self._agent = agent
        self._suspended_works: dict[str, WorkRequest] = {}
        self._changed = asyncio.Event()
        self._services: Mapping[kb.Key, tuple[str, ...]] = {}
        """For each Service to report, the UIDs of the Works that ask for it."""
        self._slices: Mapping[kb.Key, kb.Json] | None = None
        self._reported: dict[kb.Key, object] = {}

    def on_request(self, request: WorkRequest) -> None:
        if request.version.intent == "hold" and request.work.family == "karmada":
            self._suspended_works[request.work.uid] = request
            self._changed.set()
        elif self._suspended_works.pop(request.work.uid, None):
            self._changed.set()

    async def run(self) -> NoReturn:
        """Watches EndpointSlices only while some Service is asked for."""
        while True:
            while not self._services:
                await self._apply_next_change()
            async with kb.alongside(self._watch()):
                while self._services:
                    await self._apply_next_change()
            self._slices = None

    async def _apply_next_change(self) -> None:
        await self._changed.wait()
        self._changed.clear()
        services = _requested_services(self._suspended_works)
        for service in self._services.keys() - services.keys():
            self._agent.withdraw(karmada.SLICES, service)
            self._reported.pop(service, None)
        self._services = services
        self._report()

    async def _watch(self) -> None:
        async for slices in kb.follow(self._agent.kube, karmada.ENDPOINT_SLICES, _OWN_SLICES):
            self._slices = slices
            self._report()

    def _report(self) -> None:
        if self._slices is None:
            return
        found: dict[kb.Key, list[kb.Json]] = {service: [] for service in self._services}
        for key, document in self._slices.items():
            name = document["metadata"]["labels"][karmada.SLICE_SERVICE_LABEL]
            if (service := kb.Key(key.namespace, name)) in found:
                found[service].append(document)
        for service, documents in found.items():
            uids = self._services[service]
            state = uids, {each["metadata"]["resourceVersion"] for each in documents}
            if self._reported.get(service) != state:
                self._reported[service] = state
                slices = tuple(map(karmada.Slice.of, sorted(documents, key=kb.Key.of)))
                self._agent.signal(karmada.SLICES, service, karmada.SliceReport(uids, slices))


def _requested_services(works: Mapping[str, WorkRequest]) -> dict[kb.Key, tuple[str, ...]]:
    services = defaultdict[kb.Key, dict[str, None]](dict)
    for uid, request in sorted(works.items()):
        for manifest in manifests_of(request):
            identity = manifest.identity
            if identity.kind == karmada.MultiClusterService.api.kind and _can_name_a_service(
                identity.key
            ):
                services[identity.key][uid] = None
    return {service: tuple(uids) for service, uids in services.items()}


def _can_name_a_service(key: kb.Key) -> bool:
    """The key becomes that of a signal, and one that NATS refuses would hold up the others."""
    return all(part and is_label_value(part) for part in key)
