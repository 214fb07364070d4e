"""Answers an AdmissionReview with a controller's validator or defaulter."""

import base64
import logging
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import msgspec

from kubebus.cache.typed import Undecodable, decode_object
from kubebus.host.process import Host
from kubebus.runtime.blocking import in_thread, is_async
from kubebus.runtime.errors import KubebusError, explain, one_line
from kubebus_schemas.core.objects import Json, Key, Object, Struct, without_nulls
from kubebus_schemas.core.patches import carry_edit, json_patch
from kubebus_schemas.core.selectors import LabelSelector
from kubebus_schemas.wire.redaction import secret_paths, without_secrets

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Object)
S = TypeVar("S", bound=Struct)
V = TypeVar("V")


class Denied(KubebusError):
    """Refuses a request. Its user sees the message, so name the field and the remedy."""


class _User(Struct):
    username: str = ""


class AdmissionRequest(Struct):
    uid: str
    object: Json
    old_object: Json | None = None
    name: str = ""
    namespace: str = ""
    dry_run: bool = False
    user_info: _User = _User()


class AdmissionContext(Generic[T]):
    """Passed to a validator or a defaulter with the object of the request."""

    def __init__(self, host: Host, request: AdmissionRequest, old: T | None) -> None:
        self.old = old
        """The stored object. It is `None` for a create, and if it does not fit the type."""
        self.user = request.user_info.username
        self.kube = host.kube
        """For reads only, since the request may be a dry run, or be refused by a later check."""
        self.warnings: list[str] = []
        """What is appended here is shown to the user, even if the request passes."""
        self._host = host

    def options(self, type: type[S]) -> S:
        """The values of the service's own options."""
        return self._host.settings.options_of(type)

    def shared(self, type: type[V]) -> V:
        """The value of this type that the service's `lifespan` has yielded."""
        return self._host.shared.get(type)


@dataclass(frozen=True)
class Admission:
    """One validator or defaulter."""

    kind: type[Object]
    handler: Callable[..., Any]
    mutating: bool
    selector: LabelSelector

    @property
    def path(self) -> str:
        return f"/{'default' if self.mutating else 'validate'}/{self.kind.api.resource}"

    async def review(self, host: Host, request: AdmissionRequest) -> Json:
        """Returns the review's `response`, without its UID."""
        if request.old_object and _content(request.old_object) == _content(request.object):
            # An object from before the webhook must still get its finalizer and its status.
            return {"allowed": True}
        key = Key(request.namespace, request.name)
        try:
            obj = decode_object(self.kind, key, request.object)
        except Undecodable as error:
            return _refusal(422, str(error))
        context = AdmissionContext(host, request, self._old(key, request.old_object))
        redact = partial(without_secrets, obj, secret_paths(self.kind))
        try:
            call = self.handler if is_async(self.handler) else partial(in_thread, self.handler)
            response = {"allowed": True} | self._patch(request, obj, await call(obj, context))
        except Denied as error:
            response = _refusal(422, redact(str(error)))
        except Exception as error:
            trace = redact(traceback.format_exc())
            log.error("%s %s: its webhook raised: %s", self.kind.api.kind, key, trace)
            response = _refusal(500, f"the webhook failed: {redact(explain(error))}")
        return response | {"warnings": [one_line(redact(each)) for each in context.warnings]}

    def _old(self, key: Key, document: Json | None) -> Object | None:
        try:
            return None if document is None else decode_object(self.kind, key, document)
        except Undecodable:
            return None  # or it could never be corrected

    def _patch(self, request: AdmissionRequest, obj: Object, result: object) -> Json:
        if result is None:
            return {}
        if not self.mutating:
            raise KubebusError("a validator returns nothing; raise kb.Denied to refuse")
        if not isinstance(result, self.kind):
            raise KubebusError(f"a defaulter returns a {self.kind.__name__}, or None")
        # The handler may have changed the lists and dicts of `obj` in place.
        given = decode_object(self.kind, obj.key, request.object)
        before, after = (without_nulls(msgspec.to_builtins(each)) for each in (given, result))
        if not (patch := json_patch(request.object, carry_edit(request.object, before, after))):
            return {}
        encoded = base64.b64encode(msgspec.json.encode(patch)).decode()
        return {"patchType": "JSONPatch", "patch": encoded}


def _content(document: Json) -> Json:
    ignored = dict.fromkeys(("finalizers", "managedFields", "resourceVersion", "generation"))
    return document | {"status": None, "metadata": document.get("metadata", {}) | ignored}


def _refusal(code: int, message: str) -> Json:
    return {"allowed": False, "status": {"code": code, "message": one_line(message)}}
