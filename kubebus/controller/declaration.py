"""The declaration of a controller, from which its views, CRDs and permissions are derived."""

from collections.abc import Awaitable, Callable, Sequence
from types import UnionType
from typing import Any, Generic, TypeAlias, TypeVar, Union, get_args, get_origin, overload

import msgspec
from msgspec.structs import replace

from kubebus.controller.blocking_context import BlockingContext
from kubebus.controller.context import Context
from kubebus.controller.status_builder import StatusOwnership
from kubebus.controller.watched import Watched, by_kind
from kubebus.runtime.declarations import (
    InvalidDeclaration,
    Location,
    check_handler,
    check_not_text,
)
from kubebus.webhooks.admission import Admission, AdmissionContext
from kubebus.webhooks.conversion import Conversion, Version
from kubebus_schemas.core.objects import Object, StandardCondition, Status, is_external
from kubebus_schemas.core.selectors import LabelSelector, is_label_key
from kubebus_schemas.wire.channels import Order, Signal
from kubebus_schemas.wire.permissions import Right
from kubebus_schemas.wire.views import Route, View

T = TypeVar("T", bound=Object)
R = TypeVar("R")
AsyncHandler: TypeAlias = Callable[[T, Context], Awaitable[Status | None]]
BlockingHandler: TypeAlias = Callable[[T, BlockingContext], Status | None]
AdmissionHandler: TypeAlias = Callable[[T, AdmissionContext[T]], R]

_KSTATUS = ("Ready", "Reconciling", "Stalled")


class Controller(Generic[T]):
    """Reconciles every object of one kind.

    - `owns`: kinds of its children, read with `ctx.children`. A child's change wakes its parent.
    - `reads`: kinds read with `ctx.get` and `ctx.list`. A change wakes the objects that read it.
      Every replica caches all of these, so prefer `owns`, or narrow them with a selector.
    - `hears`: signals from agents, read with `ctx.heard`.
    - `orders`: those that it sends to agents, with `ctx.order`.
    - `rights`: what it does on the API server besides reading its kind and `reads`, writing its
      children and its finalizer, and recording Events.
    - `watches_everything`: allows `ctx.wake_on`, for kinds that are not known in advance.
    - `subscribes`: its daemons may read the status feed.
    - `selector`: reconcile only the objects that match.
    - `wakes_on`: a change of the object wakes it only if it changes this function's value. By
      default any change does, except of the status that this controller writes.
    - `redacted`, `declared_only`: as for `Watched`.
    - `optional`: the kind's CRD may be missing, and the service is ready all the same.
    - `finalizer`: held on each object until the `cleanup` handler returns.
    - `conditions`: the condition types that it writes. Failures go to the first. `Ready` is True
      after a reconcile that ends without setting it. While it is not, `Stalled` or else
      `Reconciling` is True, as kstatus expects.
    - `negative_polarity`: those of `conditions` that a failure sets to True instead of False.
    - `current_condition_last`: conditions are stored in the order in which they were set.
    - `status_fields`: the status fields that it writes, if not all.
    - `writers`: all services that write this kind's status, if there are several.
    - `takes_over`: it overwrites status that another field manager has written.
    - `versions`: the kind's other versions. The controller's own is the one that is stored.
    """

    def __init__(
        self,
        kind: type[T],
        *,
        owns: Sequence[type[Object] | Watched] = (),
        reads: Sequence[type[Object] | Watched] = (),
        hears: Sequence[Signal[Any]] = (),
        orders: Sequence[Order[Any]] = (),
        rights: Sequence[Right] = (),
        watches_everything: bool = False,
        subscribes: bool = False,
        selector: LabelSelector | None = None,
        wakes_on: Callable[[T], object] | None = None,
        redacted: bool = False,
        declared_only: bool = False,
        optional: bool = False,
        finalizer: str | None = None,
        conditions: Sequence[str] = _KSTATUS,
        negative_polarity: Sequence[str] = (),
        current_condition_last: bool = False,
        status_fields: Sequence[str] | None = None,
        writers: Sequence[str] = (),
        takes_over: bool = False,
        versions: Sequence[Version[Any, T]] = (),
    ) -> None:
        check_not_text(owns=owns, reads=reads, conditions=conditions, writers=writers)
        check_not_text(negative_polarity=negative_polarity, status_fields=status_fields)
        self.location = Location.of_caller()
        self.kind = kind
        self.finalizer = finalizer
        self.hears = tuple(hears)
        self.orders = tuple(orders)
        self.rights = tuple(rights)
        self.watches_everything = watches_everything
        self.subscribes = subscribes
        self.optional = optional
        self.wakes_on = wakes_on
        self.view = Watched(
            kind,
            selector=LabelSelector() if selector is None else selector,
            redacted=redacted,
            declared_only=declared_only,
            wakes_on=wakes_on,
        ).view(Route("name"))
        if finalizer and str(self.view.selector):
            self.view = replace(self.view, finalizer=finalizer)
        children, others = by_kind("owns", owns), by_kind("reads", reads)
        self.owns = {each.kind: each.view_as_child(kind.api) for each in children.values()}
        self.reads = {each.kind: each.view_for_reading() for each in others.values()}
        self.child_filters = {each.kind: each.wakes_on for each in children.values()}
        self.read_filters = {each.kind: each.wakes_on for each in others.values()}
        self.status_type = None if is_external(kind) else _status_type(kind)
        self.status = StatusOwnership(
            fields=self._wire_names(status_fields),
            conditions=tuple(conditions),
            negative_polarity=tuple(negative_polarity),
            writers=tuple(writers),
            current_condition_last=current_condition_last,
            conditions_have_generation=_has_standard_conditions(self.status_type),
            takes_over=takes_over,
        )
        self.conversion = Conversion(kind, tuple(versions)) if versions else None
        self.admissions: list[Admission] = []
        self.reconcile: Callable[[T, Any], Any] | None = None
        self.cleanup_handler: Callable[[T, Any], Any] | None = None
        self.cleanup_location = self.location
        self.confirm_handler: Callable[[T, Any], Any] | None = None
        self._check_finalizer_and_rights()
        self._check_status()

    @overload
    def reconciler(self, handler: AsyncHandler[T]) -> AsyncHandler[T]: ...

    @overload
    def reconciler(self, handler: BlockingHandler[T]) -> BlockingHandler[T]: ...

    def reconciler(self, handler: Callable[[T, Any], Any]) -> Callable[[T, Any], Any]:
        """Decorates the function that is called with each object that is not being deleted.

        A plain `def` runs in a thread, and gets a `BlockingContext`.
        """
        self._check_handler(handler, "reconciler", taken=self.reconcile is not None)
        self.reconcile = handler
        return handler

    @overload
    def cleanup(self, handler: AsyncHandler[T]) -> AsyncHandler[T]: ...

    @overload
    def cleanup(self, handler: BlockingHandler[T]) -> BlockingHandler[T]: ...

    def cleanup(self, handler: Callable[[T, Any], Any]) -> Callable[[T, Any], Any]:
        """Decorates the function for objects that are being deleted. Raise `Waiting` until done."""
        self._check_handler(handler, "cleanup", taken=self.cleanup_handler is not None)
        self.cleanup_handler, self.cleanup_location = handler, Location.of_caller()
        return handler

    def confirmer(self, handler: Callable[[T, Any], R]) -> Callable[[T, Any], R]:
        """Decorates the function that `kubebus wait` consults before it succeeds.

        It returns why the stored status does not describe the object's current inputs, if so. A
        kind needs one if a change of something other than its spec starts a rollout.
        """
        self._check_handler(handler, "confirmer", taken=self.confirm_handler is not None)
        if self.status_type is None:
            raise InvalidDeclaration(
                f"the status of {self.kind.api.kind} is not written, so it needs no confirmer"
            )
        self.confirm_handler = handler
        return handler

    def validator(self, handler: AdmissionHandler[T, R]) -> AdmissionHandler[T, R]:
        """Decorates the function that checks each create and update. Raise `Denied` to refuse."""
        self._add_admission(handler, "validator", mutating=False)
        return handler

    def defaulter(self, handler: AdmissionHandler[T, R]) -> AdmissionHandler[T, R]:
        """Decorates the function that returns the object to store, for each create and update."""
        self._add_admission(handler, "defaulter", mutating=True)
        return handler

    @property
    def views(self) -> list[View]:
        views = [self.view, *self.owns.values(), *self.reads.values()]
        if self.status_type is not None:
            in_status = tuple(path for path in self.view.secret_paths if path[0] == "status")
            views.append(
                View(self.kind.api, Route("name"), projection="status", secret_paths=in_status)
            )
        return views

    def _add_admission(self, handler: Callable[..., Any], role: str, *, mutating: bool) -> None:
        self._check_handler(handler, role, any(a.mutating == mutating for a in self.admissions))
        self.admissions.append(Admission(self.kind, handler, mutating, self.view.selector))

    def _check_handler(self, handler: Callable[..., Any], role: str, taken: bool) -> None:
        if taken:
            raise InvalidDeclaration(
                f"the controller of {self.kind.api.kind} has a {role} already; "
                "call both functions from one"
            )
        check_handler(handler, role, "obj", "ctx")

    def _check_finalizer_and_rights(self) -> None:
        if self.finalizer is not None and not is_label_key(self.finalizer):
            raise InvalidDeclaration(
                f"{self.finalizer!r} cannot name a finalizer; write it like example.dev/cleanup"
            )
        if not all(isinstance(each, Right) and each.verbs for each in self.rights):
            raise InvalidDeclaration('each of `rights` needs verbs; write kb.Right(Kind, "get")')

    def _check_status(self) -> None:
        status, name = self.status, self.kind.api.kind
        has_own_conditions = status.conditions not in ((), _KSTATUS)
        if not self.status_type and (has_own_conditions or status.writers or status.takes_over):
            why = "is `external`" if is_external(self.kind) else "has no status from kb.Status"
            raise InvalidDeclaration(
                f"{name} {why}, so its status is not written; "
                "change that, or remove `conditions`, `writers` and `takes_over`"
            )
        if unknown := sorted({*status.negative_polarity} - {*status.conditions}):
            raise InvalidDeclaration(f"negative_polarity names {unknown}; add them to `conditions`")

    def _wire_names(self, chosen: Sequence[str] | None) -> tuple[str, ...]:
        fields = msgspec.structs.fields(self.status_type) if self.status_type else ()
        names = {f.name: f.encode_name for f in fields if f.name not in Status.__struct_fields__}
        if unknown := sorted(set(chosen or ()) - names.keys()):
            raise InvalidDeclaration(
                f"status_fields of {self.kind.api.kind} names {unknown}; choose from {list(names)}"
            )
        return tuple(names[name] for name in (names if chosen is None else chosen))


def _has_standard_conditions(status: type[Status] | None) -> bool:
    if status is None:
        return False
    declared = next(f.type for f in msgspec.structs.fields(status) if f.name == "conditions")
    while get_args(declared):
        declared = get_args(declared)[0]
    return issubclass(declared, StandardCondition)


def _status_type(kind: type[Object]) -> type[Status] | None:
    """Status is reported only for kinds whose `status` derives from `Status`."""
    declared = next((f.type for f in msgspec.structs.fields(kind) if f.name == "status"), None)
    options = get_args(declared) if get_origin(declared) in (Union, UnionType) else (declared,)
    return next((o for o in options if isinstance(o, type) and issubclass(o, Status)), None)
