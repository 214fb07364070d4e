"""Remembers what each object's last reconcile read, and enqueues the object when that changes."""

import logging
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

from kubebus.cache.shard_consumer import Change
from kubebus.cache.signals import Heard
from kubebus.controller.declaration import Controller
from kubebus.controller.predicates import Predicate
from kubebus.controller.sources import Dependency, Sources
from kubebus_schemas.core.objects import Key

log = logging.getLogger(__name__)


class DependencyTracker:
    def __init__(
        self,
        controller: Controller[Any],
        sources: Sources,
        enqueue: Callable[[Key, str], None],
        sweep: Callable[[Key], None],
    ) -> None:
        """`sweep` enqueues an object after a gap, in which anything may have changed."""
        self._enqueue = enqueue
        self._sweep = sweep
        self._dependents: dict[Dependency, set[Key]] = {}
        self._dependencies: dict[Key, dict[Dependency, tuple[Callable[[Any], object], ...]]] = {}
        """What each object read, and every `wakes_on` that it gave for that."""
        for kind, cache in sources.reads.items():
            predicate = Predicate(cache, controller.read_filters[kind])
            cache.informer.on_change.append(partial(self._object_changed, predicate))
            cache.informer.on_synced.append(partial(self._cache_synced, predicate))
        for listener in sources.hears.values():
            listener.on_change.append(partial(self._signal_changed, listener))
            listener.on_synced.append(partial(self._enqueue_all_readers, listener))
        if changes := sources.changes:
            changes.on_change.append(partial(self._enqueue_readers, changes))
            changes.on_gap.append(partial(self._enqueue_all_readers, changes))

    def depend(self, key: Key, dependency: Dependency) -> None:
        wakes_on, dependency = dependency.wakes_on, Dependency(dependency.source, dependency.part)
        read = self._dependencies.setdefault(key, {})
        read[dependency] = read.get(dependency, ()) + ((wakes_on,) if wakes_on else ())
        self._dependents.setdefault(dependency, set()).add(key)

    def forget(self, key: Key) -> None:
        for dependency in self._dependencies.pop(key, ()):
            self._dependents[dependency].discard(key)
            if not self._dependents[dependency]:
                del self._dependents[dependency]

    def _object_changed(self, predicate: Predicate, change: Change) -> None:
        if predicate.passes(change.key):
            for part in {change.key, Key(change.key.namespace, ""), Key("", "")}:
                self._enqueue_readers(predicate.cache, part, change.trace)

    def _cache_synced(self, predicate: Predicate, shards: frozenset[int]) -> None:
        predicate.reset()
        self._enqueue_all_readers(predicate.cache)

    def _signal_changed(
        self, listener: object, before: Heard[Any] | None, after: Heard[Any] | None
    ) -> None:
        either = after or before
        assert either is not None
        for part in product((either.sender, None), (either.key, None)):
            dependency = Dependency(listener, part)
            for dependent in self._dependents.get(dependency, ()):
                if _signal_differs(self._dependencies[dependent][dependency], before, after):
                    self._enqueue(dependent, "")

    def _enqueue_readers(self, source: object, part: tuple[object, ...], trace: str = "") -> None:
        for dependent in self._dependents.get(Dependency(source, part), ()):
            self._enqueue(dependent, trace)

    def _enqueue_all_readers(self, source: object) -> None:
        for dependency, dependents in self._dependents.items():
            for dependent in dependents if dependency.source is source else ():
                self._sweep(dependent)


def _signal_differs(
    wakes_on: tuple[Callable[[Any], object], ...],
    before: Heard[Any] | None,
    after: Heard[Any] | None,
) -> bool:
    if not wakes_on or before is None or after is None or before.live != after.live:
        return True
    try:
        return any(each(before.value) != each(after.value) for each in wakes_on)
    except Exception:
        log.exception("`wakes_on` raised for a signal from %s", after.sender)
        return True
