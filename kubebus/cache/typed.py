"""Reads a view's objects as typed values, and adds the API server's responses to its stores."""

import contextlib
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any, Generic, TypeAlias, TypeVar

import msgspec
from msgspec.structs import replace

from kubebus.cache import large_values
from kubebus.cache.informer import Informer
from kubebus.cache.lists import KeysToFetch, SharedLists
from kubebus.cache.store import CachedObject, Store
from kubebus.kube import nesting
from kubebus.kube.client import Kube, version_of
from kubebus.kube.errors import NotServed
from kubebus.runtime.errors import KubebusError
from kubebus_schemas.core.objects import (
    Api,
    Json,
    Key,
    Object,
    without_managed_fields,
    without_nulls,
)
from kubebus_schemas.core.selectors import LabelSelector, is_label_value
from kubebus_schemas.wire.fields import only_fields
from kubebus_schemas.wire.redaction import for_reader

T = TypeVar("T", bound=Object)
_DecodedValues: TypeAlias = dict[large_values.LargeValue, Any]

_MOST_DECODED = 5_000
"""In units of `CachedObject.weight`."""
_SNAPSHOT_SECONDS = 30.0
"""A list is not trusted after this long: it might bring back an object whose tombstone expired."""


class ViewIncomplete(Exception):
    """The cache has not synced. The reconcile runs again when it has.

    It is not a `KubebusError`, because a reconciler that caught it by accident would conclude that
    objects do not exist.
    """


class Undecodable(KubebusError):
    """An object does not fit its type."""


def decode_object(kind: type[T], key: Key, source: bytes | Json, label: str = "") -> T:
    try:
        if isinstance(source, bytes):
            if nesting.PLACEHOLDER in source:
                raise msgspec.ValidationError(f"a field has over {nesting.MAX_DEPTH} levels")
            return msgspec.json.decode(source, type=kind)
        return msgspec.convert(source, kind)
    except msgspec.ValidationError as error:
        if "got `null`" in str(error):
            # To Kubernetes a null is a missing field. A Role without rules has `rules: null`.
            document = msgspec.json.decode(source) if isinstance(source, bytes) else source
            if (present := without_nulls(document)) != document:
                return decode_object(kind, key, msgspec.json.encode(present), label)
        detail = str(error).replace(" - at `$.", " at `").replace("`", "'")
        raise Undecodable(
            f"{label or kind.api.kind} {key} is not valid: {detail}; correct that field"
        ) from None


class Cache(Generic[T]):
    """The objects of one view. They are looked up by parent, since that decides their shard."""

    def __init__(self, kind: type[T], informer: Informer, kube: Kube) -> None:
        self.kind = kind
        self.informer = informer
        informer.readers.append(kind)
        self.view = informer.view
        self.on_observed: list[Callable[[Key], object]] = []
        """Called for each response from the API server that is added."""
        self._kube = kube
        self._decoded: dict[Key, int] = {}
        """The weight of the decoded children of each parent, least recently read first."""
        self._decoded_count = 0
        self._lists = SharedLists()

    def keys(self) -> list[Key]:
        stores = self.informer.stores.values()
        return [key for s in stores for parent in s.parents() for key in s.children(parent)]

    def count(self, parent: Key) -> int:
        store = self.informer.stores.get(self.view.route.shard(parent))
        return 0 if store is None else store.count(parent)

    def peek(self, key: Key) -> T | None:
        """Returns the object if that needs no request to the API server."""
        with contextlib.suppress(Undecodable):
            readable = (cached for cached in self.find(key) if cached.is_readable(self.kind))
            return next((self._typed(key, cached) for cached in readable), None)
        return None

    def store(self, parent: Key) -> Store:
        """Returns the parent's shard, or raises `ViewIncomplete` if that has not synced."""
        shard = self.view.route.shard(parent)
        if not self.informer.has_synced(shard):
            raise ViewIncomplete(self.informer.unsynced_reason() or "the shard has moved")
        return self.informer.stores[shard]

    async def get(self, parent: Key, key: Key) -> T | None:
        cached = await self._with_content(parent, key, self.kind)
        return self._typed(key, cached) if cached else None

    async def children(self, parent: Key) -> list[T]:
        """Returns a consistent snapshot: the cache does not change while the children are read."""
        # Fetching one child may evict another's large values, so each is decoded as it comes.
        typed: dict[Key, tuple[CachedObject, T]] = {}
        shared: _DecodedValues = {}
        while True:
            store, children, unfetched, weight = self.store(parent), [], [], 0
            for key in store.children(parent):
                cached = store.get(key)
                assert cached is not None
                weight += cached.weight
                if typed and key in typed and typed[key][0] is cached:
                    children.append((key, cached, typed[key][1]))
                elif cached.is_readable(self.kind):
                    children.append((key, cached, self._child(key, cached, shared)))
                else:
                    unfetched.append(key)
            self._evict_decoded(parent, weight)
            if not unfetched:
                return [child for _, _, child in children]
            typed = {key: (cached, child) for key, cached, child in children}
            for key in unfetched:
                if cached := await self._with_content(parent, key, self.kind):
                    typed[key] = cached, self._child(key, cached, shared)

    def _evict_decoded(self, parent: Key, count: int) -> None:
        """Bounds the decoded objects, since each takes several times its compressed size."""
        self._decoded_count += count - self._decoded.pop(parent, 0)
        while self._decoded and self._decoded_count > _MOST_DECODED:
            oldest = next(iter(self._decoded))
            self._decoded_count -= self._decoded.pop(oldest)
            if (store := self.informer.stores.get(self.view.route.shard(oldest))) is not None:
                for cached in filter(None, map(store.get, store.children(oldest))):
                    cached.decoded = None
        if count:
            self._decoded[parent] = count

    async def _with_content(self, parent: Key, key: Key, kind: type | None) -> CachedObject | None:
        """Returns the cached object, after fetching it if the cache lacks what `kind` reads."""
        while (cached := self.store(parent).get(key)) and not cached.is_readable(kind):
            document = await self.refresh(key)
            store = self.store(parent)
            if document is not None and store.get(key) is cached and not cached.is_readable(kind):
                # The mirror is ahead of the API server, so etcd was restored. A relist follows.
                store.fill(cached, self._encoded(document))
        return cached

    async def document(self, parent: Key, key: Key) -> Json | None:
        """Returns the object with all its fields, including those that its type lacks."""
        if (cached := await self._with_content(parent, key, None)) is None:
            return None
        if self.view.projection == "whole" and not self.view.fields:
            return msgspec.json.decode(cached.json(), type=Json)
        return await self.refresh(key)

    def _encoded(self, document: Json) -> bytes:
        if self.view.fields:
            document = only_fields(document, self.view.fields)
        if self.view.projection in ("metadata", "redacted"):
            return msgspec.json.encode(for_reader(document, self.view))
        return msgspec.json.encode(without_managed_fields(document))

    def _typed(self, key: Key, cached: CachedObject) -> T:
        if isinstance(cached.decoded, self.kind):
            return cached.decoded
        text = cached.json() if cached.large_for(self.kind) else cached.remainder()
        return decode_object(self.kind, key, text, self.view.api.kind)

    def _child(self, key: Key, cached: CachedObject, shared: _DecodedValues) -> T:
        """Keeps a small child decoded. Large ones are not kept, and share their equal values."""
        if isinstance(cached.decoded, self.kind):
            return cached.decoded
        if not (large := cached.large_for(self.kind)):
            cached.decoded = child = self._typed(key, cached)
            return child
        for _, value in large:
            text = value.text()
            if value not in shared:
                shared[value] = msgspec.json.decode(text)
        remainder = cached.remainder()
        if nesting.PLACEHOLDER not in remainder and not any(each.too_deep for _, each in large):
            document = large_values.joined(remainder, [(path, shared[v]) for path, v in large])
            # Converting is stricter than decoding for a few types, so it does not judge validity.
            with contextlib.suppress(msgspec.ValidationError):
                return msgspec.convert(document, self.kind, str_keys=True)
        return self._typed(key, cached)

    async def refresh(self, key: Key) -> Json | None:
        return await refresh(self._kube, self.view.api, key, [self])

    async def check_unserved(self) -> None:
        """A subclass may raise here, so that a 404 for the kind does not count as a deletion."""

    async def refresh_children(self, parent: Key, since: float | None = None) -> None:
        """Updates the cache with every write to the parent's children before `since`, or now.

        That costs a list of the namespace, unless one for another parent started after `since`.
        """
        missing, route = set(self.store(parent).children(parent)), self.view.route
        labels = route.child_labels(parent)
        if not self.informer.not_served and all(map(is_label_value, labels.values())):
            moment = time.monotonic() if since is None else since
            scope = route.child_namespace(parent), *labels.values()
            to_fetch = await self._lists.started_after(
                moment, scope, partial(self._list_children, parent)
            )
            missing = to_fetch.get(parent, set())
        for key in missing:
            await self.refresh(key)

    async def _list_children(self, parent: Key) -> KeysToFetch:
        """Lists the children of `parent`, and of every other parent that the request covers."""
        route, selector, stores = self.view.route, self.view.selector, self.informer.stores
        namespace, labels = route.child_namespace(parent), route.child_labels(parent)
        covered = [parent] if labels else [p for store in stores.values() for p in store.parents()]
        to_fetch = {
            each: set(store.children(each))
            for each in covered
            if route.child_namespace(each) == namespace
            and (store := stores.get(route.shard(each))) is not None
        }
        selector = replace(selector, match_labels=selector.match_labels | labels)
        stale_at = time.monotonic() + _SNAPSHOT_SECONDS
        async for document in _list_documents(self._kube, self.view.api, namespace, selector):
            key, parents = Key.of(document), self.view.parents(document)
            for each in to_fetch.keys() & parents:
                to_fetch[each].discard(key)
            outdated = [each for each in parents if self._is_outdated(each, document)]
            if time.monotonic() > stale_at:
                for each in outdated:
                    to_fetch.setdefault(each, set()).add(key)
            elif outdated:
                self.observe(document)
        return {each: keys for each, keys in to_fetch.items() if keys}

    def _is_outdated(self, parent: Key, child: Json) -> bool:
        if (store := self.informer.stores.get(self.view.route.shard(parent))) is None:
            return False
        cached = store.get(Key.of(child))
        if cached is None or cached.content is None:
            return True
        return (cached.uid, cached.version) != (child["metadata"]["uid"], version_of(child))

    def observe(self, document: Json) -> None:
        """Caches a response from the API server, until the mirror catches up with it."""
        key, uid, version = Key.of(document), document["metadata"]["uid"], version_of(document)
        for listener in self.on_observed:
            listener(key)
        parents = self.view.parents(document)
        content = self._encoded(document)
        shards = [self.view.route.shard(parent) for parent in parents]
        for shard, store in self.informer.stores.items():
            if shard in shards or store.get(key):
                here = tuple(p for p, at in zip(parents, shards, strict=True) if at == shard)
                store.observe(key, CachedObject(uid, version, here, content if here else None))

    def observe_deleted(self, key: Key, uid: str, last_version: int) -> None:
        """Hides an object that the API server says is gone, until the mirror catches up."""
        for store in self.informer.stores.values():
            if (cached := store.get(key)) and cached.uid == uid:
                store.observe(
                    key, CachedObject(uid, max(last_version, cached.version), deleted=True)
                )

    def find(self, key: Key) -> list[CachedObject]:
        """Returns the object's entry in each shard that has one, whether or not it has synced."""
        return [cached for store in self.informer.stores.values() if (cached := store.get(key))]


async def list_objects(
    kube: Kube, kind: type[T], namespace: str, selector: LabelSelector | None
) -> list[T]:
    """Decodes each page as it comes, so that only the fields that `kind` has stay in memory."""
    documents = _list_documents(kube, kind.api, namespace, selector)
    return [decode_object(kind, Key.of(document), document) async for document in documents]


async def _list_documents(
    kube: Kube, api: Api, namespace: str, selector: LabelSelector | None
) -> AsyncIterator[Json]:
    """Lists objects page by page. A kind whose CRD is missing has none."""
    try:
        async for page, _ in kube.pages(api, namespace, str(selector or "")):
            for document in page:
                yield document
    except NotServed:
        await kube.check_ready()  # a server that is starting may not know its CRDs yet


async def refresh(kube: Kube, api: Api, key: Key, caches: list[Cache[Any]]) -> Json | None:
    """Reads an object from the API server, and adds the response to `caches`."""
    known = [(cache, cached) for cache in caches for cached in cache.find(key)]
    try:
        document = await kube.get(api, key)
    except NotServed:
        await kube.check_ready()  # a server that is starting may not know its CRDs yet
        for cache in caches:
            await cache.check_unserved()
        document = None
    if document is None:
        for cache, cached in known:
            cache.observe_deleted(key, cached.uid, cached.version)
    else:
        for cache in caches:
            cache.observe(document)
    return document
