"""What a reconciler can do: read, write, and say how it went."""

import asyncio
import builtins
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, TypeVar

from kubebus.controller.draft import Draft
from kubebus.controller.events import Recorder
from kubebus.controller.outcomes import Outdated
from kubebus.errors import KubebusError
from kubebus.kube.client import Kube
from kubebus.kube.errors import ApiError, Conflict, NotFound, Unreachable
from kubebus.mirror.cache import Cache, decoded, refresh
from kubebus.timing import now, together
from kubebus_schemas.objects import Api, Json, Key, Object, Status
from kubebus_schemas.selectors import LabelSelector

T = TypeVar("T", bound=Object)

Dependency = tuple[type[Object], Key]
"""An object that was read; with no name, every object of the kind in that namespace."""


@dataclass(frozen=True)
class Caches:
    """The caches of one controller, and all those of its service."""

    primary: Cache[Any]
    owns: Mapping[type[Object], Cache[Any]]
    reads: Mapping[type[Object], Cache[Any]]
    everything: list[Cache[Any]]

    def of(self, api: Api) -> list[Cache[Any]]:
        return [cache for cache in self.everything if cache.view.api == api]


@dataclass
class Memory:
    """What a replica remembers of one object between reconciles."""

    verified: bool = False
    """The cache is known to hold every write that any replica has made for this object."""
    dependencies: set[Dependency] = field(default_factory=set)
    failures: int = 0
    restarts: int = 0
    last_error: str = ""


class Context:
    """Passed to a reconciler with its object. It is good for that one call."""

    def __init__(
        self,
        subject: Object,
        caches: Caches,
        kube: Kube,
        memory: Memory,
        draft: Draft,
        recorder: Recorder,
        depend_on: Callable[[Dependency], None],
    ) -> None:
        self.now = now()
        """When this reconcile began."""
        self._subject = subject
        self._caches = caches
        self._kube = kube
        self._memory = memory
        self._draft = draft
        self._recorder = recorder
        self._depend_on = depend_on
        self._may_write = memory.verified
        self._verifying = asyncio.Lock()
        self._timer: datetime | None = None

    async def children(self, kind: type[T], *, uncached: bool = False) -> builtins.list[T]:
        """The object's children of a kind in `owns`, with this service's own writes included.

        `uncached` asks the API server, which scans the namespace: keep it for rare decisions.
        """
        cache: Cache[T] = _declared(self._caches.owns, kind, "owns")
        if uncached:
            await cache.refresh_children(self._subject.key)
        children = await cache.children(self._subject.key)
        if cache.view.route.by == "owner":
            return [child for child in children if self._subject.controls(child)]
        return children

    async def get(self, kind: type[T], name: str, namespace: str | None = None) -> T | None:
        """An object of a kind in `reads`, by default from the same namespace."""
        cache: Cache[T] = _declared(self._caches.reads, kind, "reads")
        key = self._key(kind.api, name, namespace)
        self._depend_on((kind, key))
        return await cache.get(Key(key.namespace, ""), key)

    async def list(self, kind: type[T], selector: LabelSelector | None = None) -> builtins.list[T]:
        """The objects of a kind in `reads`, in the same namespace."""
        cache: Cache[T] = _declared(self._caches.reads, kind, "reads")
        namespace = self._key(kind.api, "", None)
        self._depend_on((kind, namespace))
        found = await cache.children(namespace)
        return [each for each in found if selector is None or selector.matches(each.labels)]

    async def fetch(self, kind: type[T], name: str, namespace: str | None = None) -> T | None:
        """An object of any kind, from the API server. Its changes wake nothing."""
        key = self._key(kind.api, name, namespace)
        document = await self._refresh(kind.api, key)
        return None if document is None else decoded(kind, key, document)

    async def confirm_current(self) -> None:
        """Starts the reconcile over if the object has been edited, deleted or replaced."""
        current = await self._refresh(self._subject.api, self._subject.key)
        seen, stored = self._subject.metadata, current["metadata"] if current else {}
        if (stored.get("uid"), stored.get("generation", 0), "deletionTimestamp" in stored) != (
            seen.uid,
            seen.generation,
            self._subject.deleting,
        ):
            raise Outdated

    async def create(
        self, kind: type[T], manifest: Json, *, owned: bool = True, dry_run: bool = False
    ) -> T:
        """Creates an object, by default as a child in the same namespace.

        Give it a name that a repeat would choose too, so that the repeat raises `AlreadyExists`.
        """
        metadata = dict(manifest["metadata"])
        if kind.api.namespaced:
            metadata.setdefault("namespace", self._subject.metadata.namespace)
        if owned:
            references = metadata.get("ownerReferences") or []
            metadata["ownerReferences"] = [*references, self._subject.controller_reference()]
        async with self._writing(dry_run):
            document = await self._kube.create(
                kind.api, manifest | {"metadata": metadata}, dry_run=dry_run
            )
            return self._written(kind, document, dry_run)

    async def patch(
        self,
        target: T,
        patch: Json,
        *,
        strategic: bool = False,
        subresource: str | None = None,
        dry_run: bool = False,
    ) -> T:
        """Applies a merge patch. If `target` has changed since it was read, starts over."""
        metadata = patch.get("metadata", {}) | _preconditions(target)
        async with self._writing(dry_run), self._unless_changed(target):
            document = await self._kube.patch(
                target.api,
                target.key,
                patch | {"metadata": metadata},
                type="strategic" if strategic else "merge",
                subresource=subresource,
                dry_run=dry_run,
            )
            return self._written(type(target), document, dry_run)

    async def delete(self, target: Object, *, grace_seconds: int | None = None) -> None:
        """Deletes an object. If it has changed since it was read, starts over."""
        async with self._writing(False), self._unless_changed(target):
            reply = await self._kube.delete(
                target.api,
                target.key,
                preconditions=_preconditions(target),
                grace_seconds=grace_seconds,
            )
            for cache in self._caches.of(target.api):
                if reply.get("metadata", {}).get("deletionTimestamp"):
                    cache.observe(reply)
                else:
                    version = int(target.metadata.resource_version)
                    cache.observe_deleted(target.key, target.metadata.uid, version)

    def report(self, status: Status) -> None:
        """Sets the status fields now, so that they are reported even if a later step fails."""
        self._draft.set_fields(status)

    def condition(self, type: str, holds: bool | None, reason: str, message: str = "") -> None:
        """Sets one of the controller's conditions. `None` is Unknown."""
        self._draft.set_condition(type, holds, reason, message)

    def waiting_for(self, subject: str, blocker: str, *, service: str = "") -> datetime:
        """Tells `kubebus describe` what holds `subject` up. Returns since when it has."""
        return self._draft.add_wait(subject, blocker, service, self.now)

    def event(
        self, reason: str, message: str, *, warning: bool = False, about: Object | None = None
    ) -> None:
        """Records a Kubernetes Event. A repeat within one generation is dropped."""
        about = about or self._subject
        self._recorder.record(about.api, about.metadata, reason, message, warning)

    def wake_at(self, moment: datetime) -> None:
        """Runs the reconciler again by then. Timers are not stored: derive them from state."""
        self._timer = min(moment, self._timer or moment)

    def wake_after(self, seconds: float) -> None:
        self.wake_at(now() + timedelta(seconds=seconds))

    def _key(self, api: Api, name: str, namespace: str | None) -> Key:
        return Key((namespace or self._subject.metadata.namespace) if api.namespaced else "", name)

    async def _refresh(self, api: Api, key: Key) -> Json | None:
        return await refresh(self._kube, api, key, self._caches.of(api))

    def _written(self, kind: type[T], document: Json, dry_run: bool) -> T:
        if not dry_run:
            for cache in self._caches.of(kind.api):
                cache.observe(document)
        return decoded(kind, Key.of(document), document)

    @contextlib.asynccontextmanager
    async def _writing(self, dry_run: bool) -> AsyncIterator[None]:
        if not (dry_run or self._may_write):
            await self._verify()
            raise Outdated
        try:
            yield
        except (ApiError, Unreachable, asyncio.CancelledError) as error:
            if not dry_run and not (isinstance(error, ApiError) and error.code < 500):
                self._memory.verified = False  # it may have been carried out all the same
            raise

    async def _verify(self) -> None:
        """Brings in whatever an earlier holder, or a write that went unanswered, has done."""
        async with self._verifying:
            if not self._memory.verified:
                key = self._subject.key
                await together(
                    self._caches.primary.refresh(key),
                    *(cache.refresh_children(key) for cache in self._caches.owns.values()),
                )
                self._memory.verified = True

    @contextlib.asynccontextmanager
    async def _unless_changed(self, target: Object) -> AsyncIterator[None]:
        try:
            yield
        except ApiError as error:
            replaced = error.code == 422 and "metadata.uid" in error.message
            if not (replaced or isinstance(error, Conflict | NotFound)):
                raise
            await self._refresh(target.api, target.key)
            raise Outdated from error


def _preconditions(target: Object) -> Json:
    return {"uid": target.metadata.uid, "resourceVersion": target.metadata.resource_version}


def _declared(caches: Mapping[type[Object], Cache[Any]], kind: type[T], where: str) -> Cache[T]:
    if kind not in caches:
        raise KubebusError(f"{kind.__name__} is not cached; add it to the controller's `{where}`")
    return caches[kind]
