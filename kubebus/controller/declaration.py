"""The declaration of a controller, from which its views, CRDs and permissions are derived."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from types import UnionType
from typing import Any, Generic, TypeAlias, TypeVar, Union, get_args, get_origin

import msgspec

from kubebus.controller.context import Context
from kubebus.controller.status_builder import StatusOwnership
from kubebus.runtime.errors import KubebusError
from kubebus_schemas.core.objects import Object, StandardCondition, Status
from kubebus_schemas.core.selectors import LabelSelector
from kubebus_schemas.wire.channels import Order, Signal
from kubebus_schemas.wire.fields import declared_fields
from kubebus_schemas.wire.permissions import Right
from kubebus_schemas.wire.redaction import secret_paths
from kubebus_schemas.wire.views import Projection, Route, View

T = TypeVar("T", bound=Object)
Handler: TypeAlias = Callable[[T, Context], Awaitable[Status | None]]


@dataclass(frozen=True)
class Watched:
    """A kind in `owns` or `reads`, when the bare type does not say enough."""

    kind: type[Object]
    _: KW_ONLY
    selector: LabelSelector = field(default_factory=LabelSelector)
    """Only objects that match are cached and can wake the controller."""
    parent_field: str | None = None
    """For children without an ownerReference: the dotted path at which they name their parents."""
    parent_label: str | None = None
    """For children without an ownerReference: the label that holds their parent's name."""
    parent_namespace_label: str | None = None
    """The label that holds the parent's namespace, if that can differ from the child's."""
    parent_namespace_prefix: str | None = None
    """For children that live in the namespace `<prefix><their cluster-scoped parent's name>`."""
    metadata_only: bool = False
    """Caches only the metadata, so the type's other fields keep their defaults."""
    redacted: bool = False
    """Leaves out secret fields, which saves a request to the API server for each change."""
    declared_only: bool = False
    """Caches only the fields that the type declares. A change of any other wakes nothing."""
    wakes_on: Callable[[Any], object] | None = None
    """In `reads`: a change wakes an object's readers only if it changes this function's value."""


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
    - `selector`: reconcile only the objects that match.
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
        selector: LabelSelector | None = None,
        redacted: bool = False,
        declared_only: bool = False,
        optional: bool = False,
        finalizer: str | None = None,
        conditions: Sequence[str] = ("Ready", "Reconciling", "Stalled"),
        negative_polarity: Sequence[str] = (),
        current_condition_last: bool = False,
        status_fields: Sequence[str] | None = None,
        writers: Sequence[str] = (),
    ) -> None:
        self.kind = kind
        self.finalizer = finalizer
        self.hears = tuple(hears)
        self.orders = tuple(orders)
        self.rights = tuple(rights)
        self.watches_everything = watches_everything
        self.optional = optional
        primary = Watched(
            kind,
            selector=selector or LabelSelector(),
            redacted=redacted,
            declared_only=declared_only,
        )
        self.view = _view(primary, Route("name"))
        self.wakes_on = {each.kind: each.wakes_on for each in _watched(reads) if each.wakes_on}
        self.owns = {each.kind: _view(each, self._child_route(each)) for each in _watched(owns)}
        self.reads = {each.kind: _view(each, Route("everywhere")) for each in _watched(reads)}
        self.status_type = _status_type(kind)
        self.status = StatusOwnership(
            fields=self._wire_names(status_fields),
            conditions=tuple(conditions),
            negative_polarity=tuple(negative_polarity),
            writers=tuple(writers),
            current_condition_last=current_condition_last,
            conditions_have_generation=_has_standard_conditions(self.status_type),
        )
        self.reconcile: Handler[T] | None = None
        self.cleanup_handler: Handler[T] | None = None
        for path in self.view.secret_paths:
            if path[0] == "status" and set(path[1:2]) & set(self.status.fields):
                raise KubebusError(
                    f"{kind.api.kind}'s {'.'.join(path)} is secret, but reports cross the bus; "
                    "keep the value in a Secret"
                )

    def reconciler(self, handler: Handler[T]) -> Handler[T]:
        """Decorates the function that is called with each object that is not being deleted."""
        self.reconcile = handler
        return handler

    def cleanup(self, handler: Handler[T]) -> Handler[T]:
        """Decorates the function for objects that are being deleted. Raise `Waiting` until done."""
        self.cleanup_handler = handler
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

    def _child_route(self, child: Watched) -> Route:
        if child.parent_field:
            return Route("field", path=tuple(child.parent_field.split(".")))
        if child.parent_label:
            labels = tuple(filter(None, [child.parent_label, child.parent_namespace_label]))
            return Route("label", owner=self.kind.api, labels=labels)
        if child.parent_namespace_prefix:
            return Route("namespace", prefix=child.parent_namespace_prefix)
        return Route("owner", owner=self.kind.api)

    def _wire_names(self, chosen: Sequence[str] | None) -> tuple[str, ...]:
        fields = msgspec.structs.fields(self.status_type) if self.status_type else ()
        names = {f.name: f.encode_name for f in fields if f.name not in Status.__struct_fields__}
        if unknown := sorted(set(chosen or ()) - names.keys()):
            raise KubebusError(
                f"status_fields of {self.kind.api.kind} names {unknown}; choose from {list(names)}"
            )
        return tuple(names[name] for name in (names if chosen is None else chosen))


def _watched(kinds: Sequence[type[Object] | Watched]) -> list[Watched]:
    return [each if isinstance(each, Watched) else Watched(each) for each in kinds]


def _view(watched: Watched, route: Route) -> View:
    kind = watched.kind
    if not hasattr(kind, "api"):
        raise KubebusError(f"{kind.__name__} does not say where it is served; set its `api`")
    projection: Projection = "redacted" if watched.redacted else "whole"
    if watched.metadata_only:
        projection = "metadata"
        if required := [each.name for each in msgspec.structs.fields(kind) if each.required]:
            raise KubebusError(
                f"{kind.__name__} is watched for its metadata only, but requires {required}; "
                "give those fields defaults"
            )
    fields = declared_fields(kind) if watched.declared_only and not watched.metadata_only else ()
    return View(kind.api, route, watched.selector, projection, secret_paths(kind), fields=fields)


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
