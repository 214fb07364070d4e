"""Makes the API server fail some writes with an outage, not a refusal."""

import asyncio
import base64
import contextlib
import ssl

from aiohttp import web

from kubebus.kube.errors import ApiError
from kubebus.local.ports import free_port
from kubebus.testing import eventually
from kubebus_schemas.core.objects import Api, Key

WEBHOOK_NAME = "down.example.com"

_WEBHOOKS = Api(
    "admissionregistration.k8s.io",
    "v1",
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
    namespaced=False,
)


@contextlib.asynccontextmanager
async def unreachable_webhook(kube, namespace, api, operation, dry_run):
    """Registers a webhook that nothing serves, and waits until `dry_run()` fails because of it."""
    rule = {"apiGroups": [api.group], "apiVersions": [api.version], "resources": [api.plural]}
    webhook = {
        "name": WEBHOOK_NAME,
        "clientConfig": {"url": f"https://127.0.0.1:{free_port()}"},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [rule | {"operations": [operation]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }

    async def in_effect():
        try:
            await dry_run()
        except ApiError:
            return True
        return False

    await kube.create(_WEBHOOKS, {"metadata": {"name": namespace}, "webhooks": [webhook]})
    try:
        await eventually(in_effect)
        yield
    finally:
        await kube.delete(_WEBHOOKS, Key("", namespace))


@contextlib.asynccontextmanager
async def hanging_webhook(world, kube, operations, namespace=None):
    """Serves a webhook that never answers, so each request fails after the API server's 10 s.

    `operations` has those that it holds for each API. It yields the list of the reviews received.
    """
    reviews, pki, port = [], world.cluster.directory.pki, free_port()

    async def hang(request):
        reviews.append((await request.json())["request"]["uid"])
        await asyncio.Future()

    app = web.Application(client_max_size=2**23)
    app.router.add_post("/", hang)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(pki / "apiserver.crt", pki / "apiserver.key")
    authority = base64.b64encode((pki / "ca.crt").read_bytes()).decode()
    selected = {"kubernetes.io/metadata.name": namespace} if namespace else {}
    webhook = {
        "name": "hanging.example.com",
        "clientConfig": {"url": f"https://127.0.0.1:{port}/", "caBundle": authority},
        "namespaceSelector": {"matchLabels": selected},
        "rules": [
            {"apiGroups": [api.group], "apiVersions": ["*"], "resources": [api.plural]}
            | {"operations": verbs}
            for api, verbs in operations.items()
        ],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 10,
    }
    async with contextlib.AsyncExitStack() as stack:
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
        await kube.create(_WEBHOOKS, {"metadata": {"name": "hanging"}, "webhooks": [webhook]})
        stack.push_async_callback(kube.delete, _WEBHOOKS, Key("", "hanging"))
        yield reviews
