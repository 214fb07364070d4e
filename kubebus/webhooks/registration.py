"""Keeps a service's certificates in a Secret, and has the API server trust and reach them.

A deployed service only adds its CA bundle to what was installed with it. On the local cluster
nothing is installed, so there it also creates the configurations, and a Service for its port.
"""

import asyncio
import base64
import contextlib

import msgspec

from kubebus.kube.client import Kube
from kubebus.kube.errors import ApiError, KubeError
from kubebus.runtime.clock import now
from kubebus.runtime.errors import KubebusError
from kubebus.webhooks import certificates
from kubebus.webhooks.certificates import KeyPair
from kubebus.webhooks.configuration import MUTATING, VALIDATING, Webhooks, webhook_for
from kubebus_schemas.core.drift import covers
from kubebus_schemas.core.managed_fields import MUST_NOT_EXIST
from kubebus_schemas.core.objects import Api, Json, Key
from kubebus_schemas.kinds import ConfigMap, CustomResourceDefinition, Secret, Service

PROBE_PATH = "/probe"
_PROBE_LABEL = "kubebus.dev/webhook-probe"
_SECRET_KEY = "certificates.pem"
_REMEDY = "apply what `kubebus manifests` prints, or upgrade the chart with `kubebus rights`"


class Registration:
    """That of a deployed service."""

    def __init__(self, kube: Kube, webhooks: Webhooks, namespace: str) -> None:
        self._kube = kube
        self._webhooks = webhooks
        self._namespace = namespace

    async def certificates(self) -> list[KeyPair]:
        """Returns the current pairs. It raises `Conflict` if a peer has just replaced them."""
        key = Key(self._namespace, self._webhooks.secret_name)
        document = await self._kube.get(Secret.api, key)
        text = msgspec.convert(document, Secret).data.get(_SECRET_KEY, b"") if document else b""
        stored = certificates.parse(text)
        pairs = certificates.rotated(stored, f"{self._webhooks.name}.{key.namespace}.svc", now())
        if pairs != stored:
            version = document["metadata"]["resourceVersion"] if document else MUST_NOT_EXIST
            secret = {"metadata": {"resourceVersion": version}}
            await self._apply(
                Secret.api, key, secret | {"data": {_SECRET_KEY: certificates.as_text(pairs)}}
            )
        return pairs

    async def publish(self, pairs: list[KeyPair]) -> None:
        """Makes the API server trust these certificates. It writes nothing if it does."""
        bundle = base64.b64encode(b"".join(each.certificate for each in pairs)).decode()
        for conversion in self._webhooks.conversions:
            wanted = self._webhooks.crd_conversion(conversion, self._namespace)
            self._complete(wanted["webhook"], bundle)
            key = Key("", conversion.kind.api.resource)
            if (stored := await self._kube.get(CustomResourceDefinition.api, key)) is None:
                raise KubebusError(f"there is no CRD {key}; apply what `kubebus crds` prints")
            if not covers(stored["spec"].get("conversion"), wanted):
                patch = {"spec": {"conversion": wanted}}
                await self._kube.patch(CustomResourceDefinition.api, key, patch)
        await self._publish_configurations(bundle)

    def _complete(self, webhook: Json, bundle: str) -> None:
        webhook["clientConfig"]["caBundle"] = bundle

    async def _publish_configurations(self, bundle: str) -> None:
        key = Key("", self._webhooks.name)
        for api, wanted in self._webhooks.configurations(self._namespace, "").items():
            stored = (await self._kube.get(api, key) or {}).get("webhooks") or []
            names = [each["name"] for each in stored]
            if missing := [w["name"] for w in wanted["webhooks"] if w["name"] not in names]:
                raise KubebusError(f"{api.kind} {key} lacks the webhook {missing[0]}; {_REMEDY}")
            if any(each["clientConfig"].get("caBundle") != bundle for each in stored):
                patch = [{"name": name, "clientConfig": {"caBundle": bundle}} for name in names]
                await self._kube.patch(api, key, {"webhooks": patch}, type="strategic")

    async def _apply(self, api: Api, key: Key, manifest: Json) -> None:
        metadata = manifest.get("metadata", {}) | {"name": key.name}
        identity = {"apiVersion": api.api_version, "kind": api.kind, "metadata": metadata}
        await self._kube.patch(api, key, manifest | identity, type="apply")


class LocalRegistration(Registration):
    """That of a process beside the local cluster. The API server calls one replica at a time."""

    def __init__(self, kube: Kube, webhooks: Webhooks, namespace: str, port: int) -> None:
        super().__init__(kube, webhooks, namespace)
        self._port = port
        self._has_published = False

    async def publish(self, pairs: list[KeyPair]) -> None:
        """The replica that started last is called. If it stops, another takes its place."""
        if self._has_published and await self._another_listens():
            return
        key = Key(self._namespace, self._webhooks.name)
        spec = {"type": "ExternalName", "externalName": "127.0.0.1"}
        if not covers(await self._kube.get(Service.api, key), {"spec": spec}):
            await self._apply(Service.api, key, {"spec": spec})
        await super().publish(pairs)
        self._has_published = True

    def _complete(self, webhook: Json, bundle: str) -> None:
        super()._complete(webhook, bundle)
        webhook["clientConfig"]["service"]["port"] = self._port

    async def _publish_configurations(self, bundle: str) -> None:
        key = Key("", self._webhooks.name)
        declared = self._webhooks.configurations(self._namespace, self._namespace)
        for api in (MUTATING, VALIDATING):
            wanted = declared.get(api) or self._webhooks.empty_configuration(api)
            wanted["webhooks"].append(self._probe(api))
            for each in wanted["webhooks"]:
                self._complete(each, bundle)
            if not covers(await self._kube.get(api, key), wanted):
                await self._apply(api, key, wanted)

    def _probe(self, api: Api) -> Json:
        """A webhook that only `send_probe` triggers."""
        client = self._webhooks.client_config(self._namespace, PROBE_PATH)
        selector = {"matchLabels": {_PROBE_LABEL: self._webhooks.service}}
        own = {"name": "probe.kubebus.dev", "objectSelector": selector}
        return webhook_for(ConfigMap.api, client) | own

    async def send_probe(self) -> None:
        """The API server loads a configuration a moment after it is stored. This shows when."""
        labels = {_PROBE_LABEL: self._webhooks.service}
        metadata = {"namespace": self._namespace, "name": "webhook-probe", "labels": labels}
        with contextlib.suppress(ApiError):
            await self._kube.create(ConfigMap.api, {"metadata": metadata}, dry_run=True)

    async def withdraw(self) -> None:
        """Removes the admission webhooks, which would fail every write, unless a peer has them."""
        with contextlib.suppress(KubeError):
            for api in () if await self._another_listens() else (MUTATING, VALIDATING):
                await self._kube.delete(api, Key("", self._webhooks.name))

    async def _another_listens(self) -> bool:
        stored = await self._kube.get(VALIDATING, Key("", self._webhooks.name)) or {}
        ports = {each["clientConfig"]["service"]["port"] for each in stored.get("webhooks", ())}
        for port in ports - {self._port}:
            with contextlib.suppress(OSError):
                _, writer = await asyncio.open_connection("127.0.0.1", port)
                writer.close()
                return True
        return False
