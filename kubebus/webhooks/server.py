"""The HTTPS server of a service's webhooks. Every replica answers for every object."""

import asyncio
import contextlib
import ssl
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any, Generic, NoReturn, TypeVar

import msgspec
from aiohttp import web

from kubebus.host.process import Host
from kubebus.kube.client import Kube
from kubebus.kube.errors import Conflict, KubeError
from kubebus.runtime.clock import now
from kubebus.runtime.errors import KubebusError
from kubebus.runtime.retry import Backoff
from kubebus.runtime.tasks import alongside
from kubebus.webhooks import certificates
from kubebus.webhooks.admission import AdmissionRequest
from kubebus.webhooks.configuration import PORT, Webhooks
from kubebus.webhooks.conversion import ConversionRequest
from kubebus.webhooks.registration import PROBE_PATH, LocalRegistration, Registration
from kubebus_schemas.core.objects import Json, Key, Struct
from kubebus_schemas.kinds import Namespace
from kubebus_schemas.wire.permissions import DEFAULT_NAMESPACE, LOCAL_CLUSTER_LABEL

R = TypeVar("R", AdmissionRequest, ConversionRequest)

_MAX_REVIEW_BYTES = 64 * 2**20
"""One conversion may have a whole list."""
_MAX_CONCURRENT_REVIEWS = 64
_SYNC_SECONDS = 10.0
_MOST_PROBES = 30
_TOPIC = "webhooks"


class _Review(Struct, Generic[R]):
    api_version: str
    kind: str
    request: R


class WebhookServer:
    def __init__(self, host: Host, webhooks: Webhooks, registrar: Kube) -> None:
        self._registrar = registrar
        self.registered = asyncio.Event()
        self._host = host
        self._webhooks = webhooks
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._served: certificates.KeyPair | None = None
        self._slots = asyncio.Semaphore(_MAX_CONCURRENT_REVIEWS)
        self._probes = 0
        self._registration: Registration | None = None

    def unready(self) -> list[str]:
        return [] if self.registered.is_set() else ["registering its webhooks"]

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        runner = web.AppRunner(
            self._application(), access_log=None, shutdown_timeout=2, handler_cancellation=True
        )
        await runner.setup()
        try:
            is_deployed = self._host.settings.webhook_namespace is not None
            address = (None, PORT) if is_deployed else ("127.0.0.1", 0)
            await web.TCPSite(runner, *address, ssl_context=self._tls).start()
            async with alongside(self._keep_registered(runner.addresses[0][1])):
                yield
        finally:
            try:
                if isinstance(self._registration, LocalRegistration):
                    await self._registration.withdraw()
            finally:
                await runner.cleanup()

    def _application(self) -> web.Application:
        app = web.Application(client_max_size=_MAX_REVIEW_BYTES)
        for each in self._webhooks.admissions:
            review = partial(each.review, self._host)
            app.router.add_post(each.path, partial(self._answer, _Review[AdmissionRequest], review))
        for conversion in self._webhooks.conversions:
            answer = partial(self._answer, _Review[ConversionRequest], conversion.review)
            app.router.add_post(conversion.path, answer)
        if self._host.settings.webhook_namespace is None:
            answer = partial(self._answer, _Review[AdmissionRequest], self._count_probe)
            app.router.add_post(PROBE_PATH, answer)
        return app

    async def _answer(
        self, shape: Any, review: Callable[[Any], Awaitable[Json]], request: web.Request
    ) -> web.Response:
        async with self._slots:
            try:
                given = msgspec.json.decode(await request.read(), type=shape)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                raise web.HTTPBadRequest(text=f"that is no review: {error}") from None
            response = await review(given.request) | {"uid": given.request.uid}
        body = {"apiVersion": given.api_version, "kind": given.kind, "response": response}
        return web.Response(body=msgspec.json.encode(body), content_type="application/json")

    async def _count_probe(self, request: AdmissionRequest) -> Json:
        self._probes += 1
        return {"allowed": True}

    async def _keep_registered(self, port: int) -> NoReturn:
        health, backoff = self._host.health, Backoff(0.05, 5)
        while True:
            try:
                self._registration = self._registration or await self._choose_registration(port)
                await self._register(self._registration)
            except Conflict:
                await backoff.wait()
            except KubebusError as error:
                if self._registration is None and not isinstance(error, KubeError):
                    raise
                health.problem(_TOPIC, f"cannot register the webhooks: {error}")
                await backoff.wait()
            else:
                health.resolved(_TOPIC)
                backoff.reset()
                await asyncio.sleep(_SYNC_SECONDS)

    async def _choose_registration(self, port: int) -> Registration:
        kube, namespace = self._registrar, self._host.settings.webhook_namespace
        if namespace is not None:
            return Registration(kube, self._webhooks, namespace)
        home = await kube.get(Namespace.api, Key("", DEFAULT_NAMESPACE))
        if not home or LOCAL_CLUSTER_LABEL not in home["metadata"].get("labels", {}):
            raise KubebusError(
                f"{self._webhooks.service} has webhooks, and only the API server of `kubebus up` "
                "can call this process; deploy it with `kubebus manifests` or the chart"
            )
        return LocalRegistration(kube, self._webhooks, DEFAULT_NAMESPACE, port)

    async def _register(self, registration: Registration) -> None:
        pairs = await registration.certificates()
        await registration.publish(pairs)
        if (pair := certificates.to_serve(pairs, now())) != self._served:
            with tempfile.NamedTemporaryFile() as file:  # `ssl` reads keys only from files
                file.write(certificates.as_text([pair]))
                file.flush()
                self._tls.load_cert_chain(file.name)
            self._served = pair
        if isinstance(registration, LocalRegistration) and not self.registered.is_set():
            await self._until_in_force(registration)
        self.registered.set()

    async def _until_in_force(self, registration: LocalRegistration) -> None:
        """It gives up after a while, since a replica that started later may get the calls."""
        backoff = Backoff(0.01, 0.2)
        while backoff.failures < _MOST_PROBES:
            before = self._probes
            await registration.send_probe()
            if self._probes >= before + 2:  # one call for each configuration
                return
            await backoff.wait()
