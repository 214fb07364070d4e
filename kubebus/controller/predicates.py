"""Decides which changes wake a controller, by comparing a value from before and after each."""

import logging
import math
import traceback
from collections.abc import Callable
from typing import Any

import msgspec

from kubebus.cache.store import CachedObject
from kubebus.cache.typed import Cache
from kubebus.controller.declaration import Controller
from kubebus.controller.sources import Fingerprint
from kubebus.controller.status_builder import StatusOwnership
from kubebus_schemas.core.documents import digest
from kubebus_schemas.core.objects import Json, Key, Object
from kubebus_schemas.wire.redaction import secret_paths, without_secrets

log = logging.getLogger(__name__)


class Predicate:
    """For a kind in `owns` or `reads`: filters out changes that leave `wakes_on`'s value alone."""

    def __init__(self, cache: Cache[Any], wakes_on: Callable[[Any], object] | None) -> None:
        self.cache = cache
        self._wakes_on = wakes_on
        self._known: dict[Key, object] = {}
        if wakes_on:
            # A write or a fetch shows a reconciler a version that no event has, so the object's
            # next event must pass even if it restores the known value.
            cache.on_observed.append(lambda key: self._known.pop(key, None))

    def passes(self, key: Key) -> bool:
        if self._wakes_on is None:
            return True
        before = self._known.pop(key, None)
        if (current := self.cache.peek(key)) is None:
            return True
        if (value := _value_of(self._wakes_on, current)) is None:
            return True
        self._known[key] = value, {each.parents for each in self.cache.find(key)}
        return self._known[key] != before

    def reset(self) -> None:
        self._known.clear()
        for key in self.cache.keys() if self._wakes_on else ():
            self.passes(key)


def fingerprint(
    controller: Controller[Any], obj: Object, cached: CachedObject
) -> Fingerprint | None:
    """For the controller's own kind. It is `None` if every change needs a reconcile."""
    view, generation = controller.view, obj.metadata.generation
    if controller.wakes_on and not obj.deleting:
        value = _value_of(controller.wakes_on, obj)
        managed = controller.finalizer in obj.metadata.finalizers, view.selector.matches(obj.labels)
        return None if value is None else Fingerprint((value, managed), generation, math.inf)
    if controller.status_type is None or cached.content is None:
        return None
    document = msgspec.json.decode(cached.json(), type=Json)
    document["metadata"] |= {"resourceVersion": None, "generation": None}
    # A list's items may lack the two fields that name the kind.
    document |= {"apiVersion": None, "kind": None}
    document["status"] = _of_others(document, controller.status)
    # Without a status subresource, a status write raises the generation by one. So would an edit
    # of a field that the cache lacks.
    sees_all = view.projection == "whole" and not view.fields and cached.is_readable()
    return Fingerprint(digest(document), generation, 1 if sees_all else 0)


def _value_of(wakes_on: Callable[[Any], object], obj: Object) -> tuple[str, object] | None:
    try:
        return obj.metadata.uid, wakes_on(obj)
    except Exception:
        trace = without_secrets(obj, secret_paths(type(obj)), traceback.format_exc())
        log.error("%s %s: `wakes_on` raised: %s", obj.api.kind, obj.key, trace)
        return None


def _of_others(document: Json, own: StatusOwnership) -> object:
    """The status, without the part that this controller writes."""
    if not isinstance(status := document.get("status") or {}, dict):
        return status
    # With several writers, `observedGeneration` tells each that the others have caught up.
    fields = {*own.fields, "conditions", *(["observedGeneration"] if len(own.writers) < 2 else [])}
    conditions = [
        each
        for each in status.get("conditions") or ()
        if not (isinstance(each, dict) and each.get("type") in own.conditions)
    ]
    return {name: value for name, value in status.items() if name not in fields}, conditions
