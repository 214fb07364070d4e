"""One object's children of one kind: which are its own, and how one is made to match a manifest."""

import re
from collections.abc import Iterable
from functools import partial
from typing import Generic, TypeVar

import msgspec

from kubebus.bus.connection import Bus
from kubebus.cache.typed import Cache, decode_object
from kubebus.controller.manifests import check_can_own, references_with
from kubebus.controller.outcomes import Failed, NotOwned, Stalled
from kubebus.controller.writer import Writer
from kubebus.coordination.presence import is_running
from kubebus.kube.dry_run import apply_if_changed
from kubebus.kube.errors import NotServed, not_served
from kubebus.runtime.errors import KubebusError
from kubebus_schemas.core.documents import annotations_of, owners_of
from kubebus_schemas.core.drift import APPLIED_BY, covers, with_applied_annotations
from kubebus_schemas.core.managed_fields import MUST_NOT_EXIST
from kubebus_schemas.core.objects import Json, Key, Object
from kubebus_schemas.wire.redaction import public_annotations

T = TypeVar("T", bound=Object)


class Children(Generic[T]):
    def __init__(self, cache: Cache[T], writer: Writer, bus: Bus) -> None:
        self._bus = bus
        self._cache = cache
        self._writer = writer
        self._parent = writer.obj
        self._api = cache.view.api
        self._route = cache.view.route

    async def all(self) -> list[T]:
        children = await self._cache.children(self._parent.key)
        if self._route.by == "owner":
            return [child for child in children if self._parent.controls(child)]
        return children

    async def named(self, name: str, namespace: str | None) -> T | None:
        key = self._key(name, namespace)
        document = await self._stored(key)
        return None if document is None else decode_object(self._cache.kind, key, document)

    async def apply(self, manifest: Json, *, adopt: bool) -> T:
        key = self._key(manifest["metadata"]["name"], manifest["metadata"].get("namespace"))
        wanted = with_applied_annotations(
            self._with_owner(msgspec.to_builtins(manifest), key), self._writer.service
        )
        self._check_is_child(key, wanted)
        if self._cache.informer.not_served:
            raise NotServed(404, {"message": not_served(self._api)})
        # For a new parent the create is check enough. If the name is taken it conflicts, and the
        # next reconcile looks. If the parent is gone, the garbage collector deletes the child.
        is_new = self._writer.state.is_new and self._route.by == "owner"
        stored = await self._stored(key, confirm_absent=not is_new, adopt=adopt)
        if stored is None:
            if not is_new:
                await self._writer.confirm_current(self._parent)
            stored = await self._send(key, {"resourceVersion": MUST_NOT_EXIST}, wanted)
        elif not (stored["metadata"].get("deletionTimestamp") or covers(stored, wanted)):
            if not self._is_ours(stored):
                await self._writer.confirm_current(self._parent)
            await self._check_not_applied_by_another(key, stored)
            stored = await self._update(key, stored, wanted)
        return decode_object(self._cache.kind, key, stored)

    def _check_is_child(self, key: Key, wanted: Json) -> None:
        """Refuses a manifest whose object would not be found as this parent's child."""
        if self._route.by == "owner":
            check_can_own(self._parent, self._api, key)
        elif self._parent.key not in self._route.parents(wanted):
            raise Stalled(
                "InvalidChild",
                f"{self._api.kind} {key} would not be a child of {self._parent.key}; make its "
                f"namespace and its {self._route.by} fit the `parent_` arguments of its kb.Watched",
            )

    async def _check_not_applied_by_another(self, key: Key, stored: Json) -> None:
        """A child of a service that no longer runs is taken over, since that was likely renamed."""
        other = annotations_of(stored).get(APPLIED_BY, self._writer.service)
        if other != self._writer.service and await is_running(self._bus, other):
            raise Failed(
                "AppliedByAnother",
                f"{self._api.kind} {key} is applied by the service {other}; give the two children "
                "different names, or stop that service",
            )

    async def all_but(self, keep: Iterable[str | Key | Object]) -> list[T]:
        """The children that `keep` does not name, and that no other service has applied."""
        if isinstance(keep, str | Key):
            raise KubebusError(f"`keep` takes a list; write keep=[{keep!r}]")
        kept, service = set(map(_kept_as, keep)), self._writer.service
        return [
            child
            for child in await self.all()
            if kept.isdisjoint([child.name, f"{child.metadata.namespace}/{child.name}"])
            and child.metadata.annotations.get(APPLIED_BY, service) == service
        ]

    async def _update(self, key: Key, stored: Json, wanted: Json) -> Json:
        unchanged = {name: stored["metadata"][name] for name in ("uid", "resourceVersion")}
        apply = partial(self._send, key, unchanged, wanted)
        return await apply_if_changed(apply, stored, _as_mirrored)

    async def _send(
        self, key: Key, preconditions: Json, wanted: Json, dry_run: bool = False
    ) -> Json:
        body = {"apiVersion": self._api.api_version, "kind": self._api.kind} | wanted
        return await self._writer.patch(
            self._api, key, preconditions, body, "apply", dry_run=dry_run
        )

    def _key(self, name: str, namespace: str | None) -> Key:
        home = (
            namespace
            or self._route.child_namespace(self._parent.key)
            or self._parent.metadata.namespace
        )
        return Key(home if self._api.namespaced else "", name)

    def _with_owner(self, manifest: Json, key: Key) -> Json:
        metadata = manifest["metadata"] | ({"namespace": key.namespace} if key.namespace else {})
        if marks := self._route.child_labels(self._parent.key):
            metadata["labels"] = (metadata.get("labels") or {}) | marks
        if self._route.by == "owner":
            metadata["ownerReferences"] = references_with(self._parent, metadata)
        content = {k: v for k, v in manifest.items() if k not in ("apiVersion", "kind")}
        return content | {"metadata": metadata}

    async def _stored(
        self, key: Key, *, confirm_absent: bool = True, adopt: bool = False
    ) -> Json | None:
        document = await self._cache.document(self._parent.key, key)
        in_doubt = confirm_absent if document is None else not self._is_ours(document)
        if in_doubt and not self._cache.informer.not_served:
            document = await self._writer.refresh(self._api, key)
        if document is None or self._is_ours(document) or (adopt and self._is_orphan(document)):
            return document
        raise NotOwned(key.name, self._parent.api.kind)

    def _is_orphan(self, document: Json) -> bool:
        controlled = any(each.get("controller") for each in owners_of(document))
        deleting = "deletionTimestamp" in document["metadata"]
        return not (controlled or deleting or self._route.parents(document))

    def _is_ours(self, document: Json) -> bool:
        """It ignores the view's selector: a child that has lost a label is ours to repair."""
        if self._route.by == "owner":
            return self._parent.controls(msgspec.convert(document, Object))
        return self._parent.key in self._route.parents(document)


def _kept_as(given: object) -> str:
    """A name, or NAMESPACE/NAME. Anything else is refused, since it would keep nothing."""
    named = given.key if isinstance(given, Object) else given
    if not isinstance(named, str | Key) or not re.fullmatch(r"([^/]*/)?[^/]+", str(named)):
        shown = repr(given) if isinstance(given, str) else f"a {type(given).__name__}"
        raise KubebusError(f"`keep` cannot have {shown}; give names, NAMESPACE/NAME or objects")
    return str(named)


def _as_mirrored(document: Json) -> Json:
    """Removes the annotations that the mirror leaves out."""
    annotations = public_annotations(document["metadata"].get("annotations") or {})
    return document | {"metadata": document["metadata"] | {"annotations": annotations}}
