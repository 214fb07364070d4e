"""kubebus's client without its congestion control, for the benchmarks' load and for kopf."""

from collections.abc import Callable

from kubebus.kube.client import Kube
from kubebus.kube.transport import Request, Transport
from kubebus.runtime.settings import Settings


class _PlainTransport(Transport):
    async def call(self, request: Request, guard: Callable[[], None] = lambda: None) -> bytes:
        async with self.open(request, guard) as response:
            return await response.read()


def plain_client(settings: Settings) -> Kube:
    return Kube(_PlainTransport(settings, "bench"))
