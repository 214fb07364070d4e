"""Finds the API server and proves who we are, from a kubeconfig or from inside a pod."""

import asyncio
import os
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kubebus.errors import explain
from kubebus.kube.errors import KubeError
from kubebus.settings import Settings

_RELOAD_SECONDS = 60.0
_PLUGIN_SECONDS = 60.0


@dataclass(frozen=True)
class Access:
    server: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None
    headers: dict[str, str] = field(repr=False)


class Credentials:
    """Loads access when first needed, and again when it is old, has expired or was refused."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._access: Access | None = None
        self._good_until = 0.0
        self._tls: tuple[object, ssl.SSLContext] | None = None
        self._lock = asyncio.Lock()

    async def access(self) -> Access:
        if self._access is None or time.time() >= self._good_until:
            async with self._lock:
                if self._access is None or time.time() >= self._good_until:
                    self._access = await self._load()
        return self._access

    def refused(self, access: Access) -> None:
        # Many requests are refused at once; only the first may discard, or they would race.
        if self._access is access:
            self._access = None

    async def _load(self) -> Access:
        # Imported late: it takes a third of a second, which commands that need only NATS save.
        from kubernetes.aio.client import Configuration
        from kubernetes.aio.config import load_incluster_config

        config = Configuration()
        paths = self._settings.kubeconfig or os.environ.get("KUBECONFIG")
        in_pod = not paths and "KUBERNETES_SERVICE_HOST" in os.environ
        self._good_until = time.time() + _RELOAD_SECONDS
        try:
            if in_pod:
                load_incluster_config(config, try_refresh_token=False)
            else:
                async with asyncio.timeout(_PLUGIN_SECONDS):
                    await self._load_kubeconfig(paths or "~/.kube/config", config)
            token = config.api_key.get("BearerToken", "").strip()
            headers = {"Authorization": token} if token else {}
            tls = self._tls_context(config)
        except KubeError:
            raise
        except Exception as error:
            # A YAML error quotes the line that it stopped at, which may hold a credential.
            cause = getattr(error, "problem", None) or explain(error)
            source = "this pod's ServiceAccount" if in_pod else f"kubeconfig {paths or ''}".strip()
            raise KubeError(
                f"cannot use {source}: {cause}; check --kubeconfig and --context"
            ) from None
        return Access(config.host, tls, config.tls_server_name, config.proxy, headers)

    async def _load_kubeconfig(self, paths: str, config: Any) -> None:
        from kubernetes.aio.config.exec_provider import ExecProvider
        from kubernetes.aio.config.kube_config import KubeConfigLoader, KubeConfigMerger

        if not any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep)):
            raise KubeError(
                f"there is no kubeconfig at {paths}; set --kubeconfig or KUBECONFIG, "
                'or run `kubebus up --detach` and `eval "$(kubebus env)"`'
            )
        files = KubeConfigMerger(paths)
        # kubectl takes the first file's current context; the loader would take the last's.
        chosen = (file.get("current-context") for file in files.config_files.values())
        context = self._settings.context or next(filter(None, chosen), None)
        loader = KubeConfigLoader(files.config, active_context=context, config_base_path=None)
        await loader.load_and_set(config)
        user = loader._user
        if user and "exec" in user and not (config.api_key.get("BearerToken") or config.cert_file):
            # The loader swallows a plugin's failure and goes on anonymously.
            await ExecProvider(user["exec"]).run()
            raise KubeError("the kubeconfig's exec plugin gave no credentials; check its output")
        if expiry := getattr(loader, "exec_plugin_expiry", None):
            lifetime = expiry.timestamp() - time.time()
            self._good_until = time.time() + max(1.0, lifetime * 0.8)

    def _tls_context(self, config: Any) -> ssl.SSLContext:
        """The same context for the same files, since connections are pooled by context."""
        from kubernetes.aio.client.rest import RESTClientObject

        files = (config.ssl_ca_cert, config.cert_file, config.key_file)
        contents = config.verify_ssl, [Path(each).read_bytes() for each in files if each]
        if self._tls is None or self._tls[0] != contents:
            self._tls = contents, RESTClientObject(config).ssl_context
        return self._tls[1]
