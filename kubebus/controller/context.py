"""What a reconciler can do: read, write, and say how it went."""

import builtins
from collections.abc import Awaitable, Callable, Iterable
from contextvars import ContextVar
from datetime import datetime, timedelta
from typing import Any, TypeVar

import msgspec

from kubebus.cache.signals import Heard
from kubebus.cache.typed import decode_object, list_objects
from kubebus.controller.actions import RecordEvent, SetCondition
from kubebus.controller.children import Children
from kubebus.controller.daemons import D, DaemonContext, Daemons
from kubebus.controller.manifests import kind_and_manifest, to_create
from kubebus.controller.outcomes import NotOwned, Outdated
from kubebus.controller.sources import Dependency, Memo, Sources
from kubebus.controller.status_builder import StatusBuilder
from kubebus.controller.writer import Writer, preconditions_of
from kubebus.host.events import Recorder
from kubebus.host.process import Host
from kubebus.kube.client import is_name
from kubebus.kube.errors import AlreadyExists
from kubebus.runtime.clock import now
from kubebus.runtime.errors import KubebusError
from kubebus.runtime.tasks import together
from kubebus_schemas.core.objects import Api, Json, Key, Object, Status, Struct
from kubebus_schemas.core.selectors import LabelSelector
from kubebus_schemas.wire.changes import ChangeScope
from kubebus_schemas.wire.channels import Order, Signal, encode_chunks

T = TypeVar("T", bound=Object)
S = TypeVar("S", bound=Struct)
V = TypeVar("V")

_scopes: ContextVar[dict[ChangeScope, int]] = ContextVar("scopes")


class Context:
    """Passed to a reconciler with its object. It is valid only during that call."""

    def __init__(
        self,
        host: Host,
        sources: Sources,
        writer: Writer,
        status_builder: StatusBuilder,
        recorder: Recorder,
        depend_on: Callable[[Dependency], None],
        daemons: Daemons | None = None,
    ) -> None:
        self.now = now()
        """When this reconcile began."""
        self.kube = writer.kube
        """Plain requests, for kinds that have no type. No cache sees these writes at once."""
        self._host = host
        self._obj = writer.obj
        self._sources = sources
        self._writer = writer
        self._status_builder = status_builder
        self._recorder = recorder
        self._depend_on = depend_on
        self._daemons = daemons
        self.has_daemon = False
        self.requeue_at: datetime | None = None
        """The earliest time that `wake_at` or `wake_after` has asked for."""

    def options(self, type: type[S]) -> S:
        """The values of the service's own options."""
        return self._host.settings.options_of(type)

    def shared(self, type: type[V]) -> V:
        """The value of this type that the service's `lifespan` has yielded."""
        return self._host.shared.get(type)

    def as_stored(self, obj: T) -> T:
        """The object with its stored status, without this service's pending report.

        A report can be lost with the bus, so base a step that cannot be undone on this status. The
        object is reconciled again when the report is stored.
        """
        if not isinstance(self._obj, type(obj)) or obj.key != self._obj.key:
            raise KubebusError("as_stored takes the object that is being reconciled")
        self._writer.state.woken = True
        return self._obj

    async def children(self, kind: type[T], *, uncached: bool = False) -> builtins.list[T]:
        """The object's children of a kind in `owns`, with this service's own writes included.

        `uncached` asks the API server, which scans the namespace: keep it for rare decisions.
        """
        if uncached:
            await self._sources.owned(kind).refresh_children(self._obj.key)
        return await self._children(kind).all()

    async def child(self, kind: type[T], name: str, namespace: str | None = None) -> T | None:
        """One child. Raises `NotOwned` if another object has the name, which costs a request."""
        return await self._children(kind).named(name, namespace)

    async def get(
        self,
        kind: type[T],
        name: str,
        namespace: str | None = None,
        *,
        confirm_absent: bool = False,
    ) -> T | None:
        """An object of a kind in `reads`, by default from the same namespace.

        One made a moment ago may not be cached yet: `confirm_absent` then asks the API server.
        """
        cache, key = self._sources.read(kind), self._key(kind.api, name, namespace)
        self._depend_on(Dependency(cache, key))
        home = Key(key.namespace, "")
        if confirm_absent and is_name(name) and cache.store(home).get(key) is None:
            await cache.refresh(key)
        return await cache.get(home, key)

    async def list(
        self, kind: type[T], selector: LabelSelector | None = None, namespace: str | None = None
    ) -> builtins.list[T]:
        """The objects of a kind in `reads`, by default of the same namespace; `""` is all."""
        cache, home = self._sources.read(kind), self._key(kind.api, "", namespace)
        self._depend_on(Dependency(cache, home))
        homes = [home] if home.namespace else sorted(cache.store(home).parents())
        found = [each for parent in homes for each in await cache.children(parent)]
        return [each for each in found if selector is None or selector.matches(each.labels)]

    async def fetch(self, kind: type[T], name: str, namespace: str | None = None) -> T | None:
        """An object of any kind, from the API server. Its changes wake nothing."""
        key = self._key(kind.api, name, namespace)
        document = await self._writer.refresh(kind.api, key)
        return None if document is None else decode_object(kind, key, document)

    async def fetch_all(
        self, kind: type[T], selector: LabelSelector | None = None
    ) -> builtins.list[T]:
        """As `fetch`, for the same namespace's objects. The API server scans the namespace."""
        return await list_objects(self.kube, kind, self._obj.metadata.namespace, selector)

    async def confirm_current(self, *others: Object) -> None:
        """Starts over if the object, or one of `others`, has a new generation, UID or deletion."""
        await together(*map(self._writer.confirm_current, (self._obj, *others)))

    async def confirm(
        self,
        kind: type[T],
        name: str,
        expected: Callable[[T | None], object],
        namespace: str | None = None,
    ) -> T | None:
        """Fetches an object, and starts the reconcile over unless `expected` holds for it.

        Use it before a step that a stale cache would make wrong. The fetch updates the cache, so
        the next reconcile decides on what is stored.

        ```python
        await ctx.confirm(Node, name, lambda node: node is None)
        await ctx.delete(record_of_the_node)
        ```
        """
        stored = await self.fetch(kind, name, namespace)
        if not expected(stored):
            key = self._key(kind.api, name, namespace)
            raise Outdated(f"the stored {kind.api.kind} {key} was not as expected")
        return stored

    async def apply(
        self, kind: type[T] | T, manifest: Json | None = None, *, adopt: bool = False
    ) -> T:
        """Makes a child of a kind in `owns` match `manifest`, and writes nothing if it does.

        A typed object stands for both arguments. Fields that the manifest no longer has are
        removed, and other writers' stay. Raises `NotOwned` if another object has the name, unless
        `adopt` is set and that object has no controller. Raises `NotServed` without the kind's CRD.
        """
        kind, manifest = kind_and_manifest(kind, manifest)
        return await self._children(kind).apply(manifest, adopt=adopt)

    async def prune(self, kind: type[Object], *, keep: Iterable[str | Key | Object] = ()) -> None:
        """Deletes the children of a kind, except those in `keep` or applied by another service.

        `keep` has names, texts of the form NAMESPACE/NAME, keys or objects.
        """
        unwanted = await self._children(kind).all_but(keep)
        await together(*(self.delete(child) for child in unwanted if not child.deleting))

    async def create(
        self,
        kind: type[T] | T,
        manifest: Json | None = None,
        *,
        owned: bool = True,
        dry_run: bool = False,
        strict: bool = False,
    ) -> T:
        """Creates an object, by default as a child in the same namespace.

        Give it a name that a repeat would choose too, so that the repeat raises `AlreadyExists`.
        `strict` has an unknown field refused, and not dropped.
        """
        kind, manifest = kind_and_manifest(kind, manifest)
        manifest = to_create(self._obj, kind.api, manifest, owned=owned)
        document = await self._writer.create(kind.api, manifest, dry_run, strict)
        return decode_object(kind, Key.of(document), document)

    async def ensure(
        self,
        kind: type[T] | T,
        manifest: Json | None = None,
        *,
        owned: bool = True,
        strict: bool = False,
        ours: Callable[[T], object] | None = None,
        restart: bool = False,
    ) -> T:
        """As `create`, but if the name is taken it returns that object, unchanged.

        It raises `NotOwned` unless `ours` holds for that object. By default a child must be
        controlled by the reconciled object, and with `owned=False` any object will do.

        With `restart`, finding one starts the reconcile over, for a plan that was made without it.
        """
        kind, manifest = kind_and_manifest(kind, manifest)
        try:
            return await self.create(kind, manifest, owned=owned, strict=strict)
        except AlreadyExists:
            metadata = manifest["metadata"]
        found = await self.fetch(kind, metadata["name"], metadata.get("namespace"))
        ours = ours or (self._obj.controls if owned else None)
        if found is not None and ours and not ours(found):
            raise NotOwned(found.name, self._obj.api.kind)
        if found is None or restart:
            raise Outdated(f"the name of {kind.api.kind} {metadata['name']} was taken")
        return found

    async def patch(
        self,
        target: T,
        patch: Json | builtins.list[Json],
        *,
        strategic: bool = False,
        subresource: str | None = None,
        dry_run: bool = False,
    ) -> T:
        """Applies a merge patch. If `target` has changed since it was read, starts over.

        A list is a JSON Patch, which alone keeps the nulls in a value.
        """
        document = await self._writer.patch(
            target.api,
            target.key,
            preconditions_of(target),
            patch,
            "strategic" if strategic else "merge",
            subresource=subresource,
            dry_run=dry_run,
        )
        return decode_object(type(target), target.key, document)

    async def delete(self, target: Object, *, grace_seconds: int | None = None) -> None:
        """Deletes an object. If it has changed since it was read, starts over."""
        await self._writer.delete(target, grace_seconds)

    async def add_finalizer(self, target: T, finalizer: str) -> T:
        """Adds a finalizer other than the controller's declared one, which is added for it."""
        held = target.metadata.finalizers
        return await self._set_finalizers(target, held if finalizer in held else (*held, finalizer))

    async def remove_finalizer(self, target: T, finalizer: str) -> T:
        others = tuple(each for each in target.metadata.finalizers if each != finalizer)
        return await self._set_finalizers(target, others)

    async def _set_finalizers(self, target: T, finalizers: tuple[str, ...]) -> T:
        if finalizers == target.metadata.finalizers:
            return target
        return await self.patch(target, {"metadata": {"finalizers": finalizers}})

    def heard(
        self,
        signal: Signal[V],
        sender: str | None = None,
        key: Key | None = None,
        *,
        wakes_on: Callable[[V], object] | None = None,
    ) -> builtins.list[Heard[V]]:
        """The last values of a signal in `hears`. A change of any of them wakes the object.

        With `wakes_on`, only a change of its result does, also for other reads of the same values.
        """
        listener = self._sources.listener(signal)
        self._depend_on(Dependency(listener, (sender, key), wakes_on))
        return listener.heard(sender, key)

    def silence(self, signal: Signal[Any], sender: str, key: Key) -> float:
        """The seconds for which this replica has listened to a working bus, and heard nothing."""
        self.heard(signal, sender, key)
        return self._sources.listener(signal).silence(sender, key)

    async def order(self, order: Order[V], recipient: str, value: V) -> None:
        """Sends an order to an agent, which gets it only if it is listening."""
        connection, subject = (
            self._host.bus.connection,
            self._host.subjects.orders(recipient, order.name),
        )
        self.kube.guard()
        for part in encode_chunks(
            self._obj.key, msgspec.json.encode(value), connection.max_body_bytes
        ):
            await connection.publish(subject, part)

    def wake_on(self, *, namespace: str = "", api: Api | None = None) -> None:
        """Wakes the object when anything changes in a namespace, or else of a kind.

        Pods, Nodes, Events and Leases do not count, nor does the status of a kind that has
        generations. Call this first, and then read with `ctx.kube`.
        """
        scope = ChangeScope(api.resource, "") if api else ChangeScope("", namespace)
        _scopes.get({}).setdefault(scope, self._version(scope))

    async def remembered(
        self, topic: str, fingerprint: object, compute: Callable[[], Awaitable[V]]
    ) -> V:
        """Calls `compute`, or returns its result from an earlier reconcile.

        That result is reused while `fingerprint` is equal, and nothing has changed that `compute`
        named in a call of `wake_on`.
        """
        memos = self._writer.state.memos
        memo = memos.pop(topic, None)
        if not (
            memo
            and memo.fingerprint == fingerprint
            and all(self._version(scope) == seen for scope, seen in memo.versions.items())
        ):
            outer = _scopes.set({})
            try:
                memo = Memo(fingerprint, _scopes.get(), await compute())
            finally:
                _scopes.reset(outer)
        _scopes.get({}).update(memo.versions)
        memos[topic] = memo
        value: V = memo.value
        return value

    def _version(self, scope: ChangeScope) -> int:
        if (changes := self._sources.changes) is None:
            raise KubebusError("wake_on needs a controller with `watches_everything`")
        self._depend_on(Dependency(changes, scope))
        return changes.version(scope)

    async def daemon(self, create: Callable[[DaemonContext], D], *, restart_on: object = None) -> D:
        """Returns the object's daemon: what `create` returned, whose `run()` is in the background.

        It is replaced when `restart_on` differs. It stops when the object is gone, when this
        replica loses the object, and when a reconcile that has not failed leaves this call out.
        """
        if self._daemons is None or self.has_daemon:
            raise KubebusError("a reconcile can have one daemon; run both parts in its `run`")
        self.has_daemon, fingerprint = True, (self._obj.metadata.uid, restart_on)
        return await self._daemons.ensure(self._obj.key, self.kube, create, fingerprint)

    def report(self, status: Status) -> None:
        """Sets the status fields now, so that they are reported even if a later step fails."""
        self._status_builder.set_fields(status)

    def condition(self, type: str, holds: bool | None, reason: str, message: str = "") -> None:
        """Sets one of the controller's conditions. `None` is Unknown."""
        self._status_builder.set_condition(type, holds, reason, message)

    def ready(self, holds: bool, *, otherwise: str, message: str = "") -> None:
        """Sets `Ready`. `otherwise` and `message` say why, if it does not hold."""
        self.condition("Ready", holds, *(("Reconciled", "") if holds else (otherwise, message)))

    def waiting_for(self, subject: str, blocker: str, *, service: str = "") -> datetime:
        """Tells `kubebus describe` what holds `subject` up. Returns since when it has."""
        return self._status_builder.add_wait(subject, blocker, service, self.now)

    def event(
        self,
        reason: str,
        message: str,
        *,
        warning: bool = False,
        about: Object | None = None,
        occurrence: str = "",
    ) -> None:
        """Records a Kubernetes Event. A repeat in one generation and `occurrence` is dropped."""
        about = about or self._obj
        self._recorder.record(about.api, about.metadata, reason, message, warning, occurrence)

    def record(self, *actions: SetCondition | RecordEvent) -> None:
        """Sets the conditions and records the Events that a planner has decided on."""
        for each in actions:
            if isinstance(each, SetCondition):
                self.condition(*each)
            else:
                self.event(**each._asdict())

    def wake_at(self, moment: datetime) -> None:
        """Runs the reconciler again by then. Timers are not stored: derive them from state."""
        if moment.tzinfo is None:
            raise KubebusError("wake_at needs a time with a zone; start from `ctx.now`")
        self.requeue_at = min(moment, self.requeue_at or moment)

    def wake_after(self, seconds: float) -> None:
        self.wake_at(now() + timedelta(seconds=seconds))

    def _key(self, api: Api, name: str, namespace: str | None) -> Key:
        home = self._obj.metadata.namespace if namespace is None else namespace
        return Key(home if api.namespaced else "", name)

    def _children(self, kind: type[T]) -> Children[T]:
        return Children(self._sources.owned(kind), self._writer, self._host.bus)
