"""Maps a manifest's kind to the member's resource. It caches for one sync, as CRDs change."""

import time

import kubebus as kb
from kubebus_schemas.apis.work import Identifier
from kubebus_services.membership.agent.manifests import ManifestError

_NEW_KIND_SECONDS = 5.0


class RestMapper:
    def __init__(self, kube: kb.Kube) -> None:
        self._kube = kube
        self._cache: dict[tuple[str, str, str], kb.Api] = {}
        self._retry_until = 0.0

    def expect_new_kinds(self) -> None:
        """Makes `require` wait for a missing kind, as a new CRD takes a moment to be served."""
        self._retry_until = time.monotonic() + _NEW_KIND_SECONDS

    async def require(self, wanted: Identifier) -> kb.Api:
        backoff = kb.Backoff(first=0.1, longest=0.1)
        while (api := await self.find(wanted)) is None:
            if time.monotonic() > self._retry_until:
                kind = f"{wanted.kind} in {'/'.join(filter(None, (wanted.group, wanted.version)))}"
                message = f"the member does not serve {kind}; place its CRD"
                raise ManifestError("DecodingErred", message)
            await backoff.wait()
        return api

    async def find(self, wanted: Identifier) -> kb.Api | None:
        """Returns `None` if the kind is not served, and raises if it has another scope."""
        api = await self._resolve(wanted, wanted.version)
        if api and api.namespaced != bool(wanted.namespace):
            advice = "needs a" if api.namespaced else "is cluster-scoped, so takes no"
            raise ManifestError("DecodingErred", f"a {api.kind} {advice} metadata.namespace")
        return api

    async def in_any_version(self, wanted: Identifier) -> kb.Api | None:
        if api := await self._resolve(wanted, wanted.version):
            return api
        await self._kube.check_ready()  # a server that is starting may not know its CRDs yet
        return await self._resolve(wanted, "")

    async def _resolve(self, wanted: Identifier, version: str) -> kb.Api | None:
        name = (wanted.group, version, wanted.kind)
        if name not in self._cache and (api := await self._kube.resolve(*name)):
            self._cache[name] = api
        return self._cache.get(name)
