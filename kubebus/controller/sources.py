"""What a controller's reconciles read, and what a replica remembers between them."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from kubebus.cache.changes import ChangeListener
from kubebus.cache.signals import SignalListener
from kubebus.cache.typed import Cache
from kubebus.runtime.errors import KubebusError
from kubebus_schemas.core.objects import Api, Object
from kubebus_schemas.wire.changes import ChangeScope
from kubebus_schemas.wire.channels import Signal

T = TypeVar("T", bound=Object)
V = TypeVar("V")


class Dependency(NamedTuple):
    """Something that a reconcile read: a cache or listener, and the part of it."""

    source: object
    part: tuple[object, ...]
    wakes_on: Callable[[Any], object] | None = None
    """For a signal: a new value counts only if it changes what this returns."""


@dataclass(frozen=True)
class Sources:
    primary: Cache[Any]
    owns: Mapping[type[Object], Cache[Any]]
    reads: Mapping[type[Object], Cache[Any]]
    hears: Mapping[Signal[Any], SignalListener[Any]]
    changes: ChangeListener | None
    service_caches: list[Cache[Any]]
    """Every cache of the service, since its other controllers must see this one's writes too."""

    def caches_of(self, api: Api) -> list[Cache[Any]]:
        return [cache for cache in self.service_caches if cache.view.api == api]

    def owned(self, kind: type[T]) -> Cache[T]:
        if kind not in self.owns:
            raise _undeclared(kind.__name__, "owns")
        return self.owns[kind]

    def read(self, kind: type[T]) -> Cache[T]:
        if kind not in self.reads:
            raise _undeclared(kind.__name__, "reads")
        return self.reads[kind]

    def listener(self, signal: Signal[V]) -> SignalListener[V]:
        if signal not in self.hears:
            raise _undeclared(signal.name, "hears")
        return self.hears[signal]


def _undeclared(name: str, where: str) -> KubebusError:
    return KubebusError(f"{name} is not cached; add it to the controller's `{where}`")


class Memo(NamedTuple):
    """A result of `ctx.remembered`, with what it was computed from."""

    fingerprint: object
    versions: dict[ChangeScope, int]
    value: Any


class Fingerprint(NamedTuple):
    """The part of an object whose changes need a reconcile."""

    value: object
    generation: int
    ignored_generations: float
    """By how much the generation may grow without that being a change."""

    def is_like(self, earlier: "Fingerprint") -> bool:
        grown = self.generation - earlier.generation
        return self.value == earlier.value and 0 <= grown <= self.ignored_generations


@dataclass
class ObjectState:
    """What a replica remembers of one object between reconciles."""

    verified: bool = False
    """The cache is known to hold every write that any replica has made for this object."""
    is_discarded: bool = False
    """The worker has dropped this state, so what a reconcile records in it is lost."""
    is_new: bool = False
    """The object has just been created, and no reconcile of it has ended yet."""
    unverified_since: float = field(default_factory=time.monotonic)
    """Any write that the cache may lack was made before this time."""
    problem: tuple[str, str] = ("", "")
    """The reason of the last reconcile's Warning, if it had one, and that Event's occurrence."""
    warned: dict[str, int] = field(default_factory=dict)
    """The last generation in which each reason had a Warning."""
    memos: dict[str, Memo] = field(default_factory=dict)
    seen: Fingerprint | None = None
    """What the last reconcile saw, if it finished and only a change of that needs another."""
    woken: bool = False
    """Since that reconcile began, something other than the object's own change has queued it."""
    due_at: float = math.inf
    """When its retry or its timer is due."""
    waiting: str = ""
    """The reason and message of the `Waiting` with which the last reconcile ended."""
