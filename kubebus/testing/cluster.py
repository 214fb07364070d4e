"""`Cluster`, with which a test runs controllers and applies objects on a real cluster."""

import asyncio
import contextlib
import dataclasses
import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from kubebus.cache.typed import decode_object
from kubebus.controller.declaration import Controller
from kubebus.controller.replica import Replica
from kubebus.controller.service import Service
from kubebus.host.process import hosting
from kubebus.kube.client import Kube
from kubebus.kube.errors import KubeError
from kubebus.kube.transport import Transport
from kubebus.registry.installed_crds import check_replaceable
from kubebus.runtime.settings import Settings
from kubebus.runtime.tasks import cancel
from kubebus.testing.accounts import Account, AccountTransport
from kubebus.testing.crashes import crash_after_every_write
from kubebus.testing.waiting import DEFAULT_SECONDS, eventually
from kubebus.webhooks.serving import serving
from kubebus_schemas.core.objects import Api, Key, Object, Status, Struct, is_external, manifest_of
from kubebus_schemas.kinds import Namespace, ServiceAccount

T = TypeVar("T", bound=Object)
R = TypeVar("R")

_QUIET_SECONDS = 0.3
_CLEAN_UP_SECONDS = 10.0


class Cluster:
    """One test's use of a cluster, which the `cluster` fixture provides.

    Objects go into `namespace` unless they name another. Controllers run in the test's process,
    each with only the rights that it declares. Every wait fails after `timeout` seconds.
    """

    def __init__(self, settings: Settings, timeout: float = DEFAULT_SECONDS) -> None:
        self.settings = dataclasses.replace(settings, lease_seconds=1.5)
        self.timeout = timeout
        self.kube = Kube(Transport(settings, "kubebus-test"))
        self.namespace = f"test-{secrets.token_hex(4)}"
        self._services: dict[Service | Controller[Any], Service] = {}
        self._started: set[Service | Controller[Any]] = set()
        self._accounts: dict[Service, Account] = {}
        self._replicas: list[Replica] = []
        self._tasks: list[asyncio.Task[None]] = []
        self._running = contextlib.AsyncExitStack()
        self._created: dict[tuple[Api, Key], None] = {}

    async def open(self) -> None:
        await self._new_namespace(self.namespace)

    async def aclose(self) -> None:
        """Deletes the objects that the test applied, and then stops its controllers."""
        try:
            async with self._running:
                await self._delete_all()
            self._check_rights()
        finally:
            with contextlib.suppress(KubeError):
                await self.kube.delete(Namespace.api, Key("", self.namespace))
            await self.kube.transport.close()

    async def start(
        self, target: Service | Controller[Any], *, options: Struct | None = None, replicas: int = 1
    ) -> None:
        """Installs the target's CRDs and runs it until the test ends, unless it is running."""
        if target not in self._started:
            self._started.add(target)
            service = await self._install(target)
            for _ in range(replicas):
                await self._start_replica(service, options)

    async def _start_replica(self, service: Service, options: Struct | None) -> None:
        settings = dataclasses.replace(self.settings, options=options)
        transport = AccountTransport(settings, service.name, self._accounts[service])
        started, stopping = asyncio.Event(), asyncio.Event()

        async def serve() -> None:
            async with hosting(service.name, settings, transport) as host:
                host = dataclasses.replace(host, stopping=stopping)
                if service.prepare:
                    await service.prepare(host.kube)
                async with (
                    service.opened(host) as replica,
                    serving(host, service.webhooks, self.kube) as registered,
                ):
                    await registered.wait()
                    self._replicas.append(replica)
                    started.set()
                    await replica.run()

        async def stop() -> None:
            stopping.set()
            await (task if started.is_set() else cancel(task))

        task = asyncio.create_task(serve())
        self._tasks.append(task)
        self._running.push_async_callback(stop)
        await self._eventually(lambda: _assert(started.is_set(), f"{service.name} has not started"))

    async def apply(self, wanted: T) -> T:
        """Applies the object, without its status, by server-side apply."""
        key, api = self._key(type(wanted), wanted.name, wanted.metadata.namespace), wanted.api
        manifest = manifest_of(wanted)
        manifest |= {"apiVersion": api.api_version, "kind": api.kind}
        given = {k: v for k, v in manifest["metadata"].items() if k in ("labels", "annotations")}
        manifest["metadata"] = given | key._asdict()
        self._created[api, key] = None
        stored = await self.kube.patch(api, key, manifest, type="apply", manager="kubebus-test")
        return decode_object(type(wanted), key, stored)

    async def get(self, kind: type[T], name: str, namespace: str = "") -> T | None:
        key = self._key(kind, name, namespace)
        document = await self.kube.get(kind.api, key)
        return None if document is None else decode_object(kind, key, document)

    async def delete(self, target: Object) -> None:
        """Deletes the object, and waits until it is gone."""
        key = self._key(type(target), target.name, target.metadata.namespace)
        await self.kube.delete(target.api, key)
        await self._eventually(lambda: self._is_gone(target.api, key))

    async def settle(
        self,
        target: Service | Controller[Any],
        wanted: T,
        *,
        until: Callable[[T], bool] = lambda _: True,
        timeout: float | None = None,
    ) -> T:
        """Starts `target`, applies `wanted`, and returns it once the test's controllers are idle.

        Kubernetes' own controllers may still be working, for example on a Deployment's pods.
        Use `until` to wait for them.
        """
        await self.start(target)
        await self.apply(wanted)
        return await self._eventually(lambda: self._assert_settled(wanted, until), timeout)

    async def crash_after_every_write(
        self,
        target: Service | Controller[Any],
        scenario: Callable[["Cluster"], Awaitable[object]],
        *,
        options: Struct | None = None,
        replicas: int = 1,
    ) -> int:
        """Calls `kubebus.testing.crash_after_every_write`, with a new namespace for each run."""

        async def run(namespace: str) -> object:
            cluster = _CrashScenarioCluster(self.settings, self.timeout)
            cluster.namespace, cluster._accounts = namespace, self._accounts
            async with contextlib.aclosing(cluster):
                await cluster.open()
                return await scenario(cluster)

        service = await self._install(target)
        account = self._accounts[service]
        return await crash_after_every_write(
            service, self.settings, run, options=options, replicas=replicas, account=account
        )

    async def _eventually(
        self, check: Callable[[], Awaitable[R]], timeout: float | None = None
    ) -> R:
        """It fails at once if a controller lacks a right, or has ended."""

        async def checked() -> R:
            self._check_rights()
            for task in filter(asyncio.Task.done, self._tasks):
                task.result()
            return await check()

        return await eventually(checked, self.timeout if timeout is None else timeout)

    def _check_rights(self) -> None:
        for account in self._accounts.values():
            account.check()

    async def _assert_settled(self, wanted: T, until: Callable[[T], bool]) -> T:
        async def snapshot() -> tuple[T | None, list[int]]:
            stored = await self.get(type(wanted), wanted.name, wanted.metadata.namespace)
            assert all(each.at_rest for each in self._replicas), "a controller is still working"
            return stored, [each.activity().reconciles for each in self._replicas]

        stored, reconciles = await snapshot()
        assert stored is not None, f"{wanted.name} is gone"
        status = getattr(stored, "status", None)
        if isinstance(status, Status) and self._is_reported(type(stored)):
            current = status.observed_generation == stored.metadata.generation
            assert current, f"no controller has reported on this generation of {stored}"
        assert until(stored), f"`until` does not hold for {stored}"
        await asyncio.sleep(_QUIET_SECONDS)
        assert await snapshot() == (stored, reconciles), f"{wanted.name} is still changing"
        return stored

    def _is_reported(self, kind: type[Object]) -> bool:
        controllers = [c for service in self._accounts for c in service.controllers]
        same = [each for each in controllers if each.kind.api.resource == kind.api.resource]
        return not is_external(kind) and (not same or any(each.reconcile for each in same))

    async def _install(self, target: Service | Controller[Any]) -> Service:
        if target in self._services:
            return self._services[target]
        if isinstance(service := target, Controller):
            name = f"test-{len(self._services)}-{service.kind.api.plural}"
            service = Service.around(name[:40].rstrip("-"), [service])
        service.check()
        await check_replaceable(self.kube, definitions := service.definitions())
        for manifest in (*definitions, *service.manifests):
            group, _, version = manifest["apiVersion"].rpartition("/")
            api = await self.kube.resolve(group, version, manifest["kind"])
            assert api, f"the cluster does not serve {manifest['kind']}"
            await self.kube.patch(api, Key.of(manifest), manifest, type="apply")
        for kind in service.crds:
            await self._eventually(partial(self._is_served, kind.api))
        self._services[target] = service
        self._accounts[service] = account = Account(service, self.namespace)
        await self._running.enter_async_context(account.granted(self.kube))
        return service

    async def _new_namespace(self, name: str) -> None:
        await self.kube.create(Namespace.api, {"metadata": {"name": name}})

        async def admits_pods() -> bool:
            return not await self._is_gone(ServiceAccount.api, Key(name, "default"))

        await self._eventually(admits_pods)

    async def _delete_all(self) -> None:
        for api, key in reversed(self._created):
            with contextlib.suppress(KubeError):
                await self.kube.delete(api, key)

        async def are_finalized() -> bool:
            held = {h.kind.api.resource for s in self._accounts for h in s.holds if h.finalizers}
            return all(
                [await self._is_gone(*each) for each in self._created if each[0].resource in held]
            )

        # A test may have left a cleanup unable to finish.
        with contextlib.suppress(AssertionError, KubeError):
            await eventually(are_finalized, _CLEAN_UP_SECONDS)

    async def _is_served(self, api: Api) -> bool:
        # Discovery, unlike a list, needs no conversion webhook, which is not running yet.
        return await self.kube.resolve(api.group, api.version, api.kind) is not None

    async def _is_gone(self, api: Api, key: Key) -> bool:
        return await self.kube.get(api, key) is None

    def _key(self, kind: type[Object], name: str, namespace: str) -> Key:
        return Key((namespace or self.namespace) if kind.api.namespaced else "", name)


class _CrashScenarioCluster(Cluster):
    """Starts no service, because `crash_after_every_write` already runs it."""

    async def start(
        self, target: Service | Controller[Any], *, options: Struct | None = None, replicas: int = 1
    ) -> None:
        return None


async def _assert(holds: bool, message: str) -> None:
    assert holds, message
