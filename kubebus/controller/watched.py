"""A kind in a controller's `owns` or `reads`, and the view that mirrors it."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import msgspec

from kubebus.runtime.declarations import InvalidDeclaration, check_handler
from kubebus_schemas.core.objects import Api, Object
from kubebus_schemas.core.selectors import LabelSelector
from kubebus_schemas.wire.fields import declared_fields
from kubebus_schemas.wire.redaction import secret_paths
from kubebus_schemas.wire.views import Projection, Route, View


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
    """A change of an object wakes the controller only if it changes this function's value."""

    def __post_init__(self) -> None:
        check_kind(self.kind)
        _check_selector(self.selector)
        if len(routes := self._routes()) > 1:
            raise InvalidDeclaration(f"{' and '.join(routes)} each find the parent; keep one")
        if self.parent_namespace_label and not self.parent_label:
            raise InvalidDeclaration("parent_namespace_label needs a parent_label; add that")
        if self.wakes_on is not None:
            check_handler(self.wakes_on, "`wakes_on` function", "obj")

    def _routes(self) -> list[str]:
        names = ("parent_field", "parent_label", "parent_namespace_prefix")
        return [name for name in names if getattr(self, name)]

    def view_as_child(self, parent: Api) -> View:
        name, namespaced = self.kind.__name__, self.kind.api.namespaced
        if parent.namespaced and self.parent_namespace_prefix:
            raise InvalidDeclaration(
                f"parent_namespace_prefix is for a cluster-scoped parent, which {parent.kind} is "
                "not; use parent_label and parent_namespace_label"
            )
        if parent.namespaced and not namespaced and not self.parent_namespace_label:
            raise InvalidDeclaration(
                f"{name} is cluster-scoped, so a namespaced {parent.kind} cannot be its owner; "
                f"write kb.Watched({name}, parent_label=..., parent_namespace_label=...)"
            )
        if self.parent_field:
            return self.view(Route("field", path=tuple(self.parent_field.split("."))))
        if self.parent_label:
            labels = tuple(filter(None, [self.parent_label, self.parent_namespace_label]))
            return self.view(Route("label", owner=parent, labels=labels))
        if self.parent_namespace_prefix:
            return self.view(Route("namespace", prefix=self.parent_namespace_prefix))
        return self.view(Route("owner", owner=parent))

    def view_for_reading(self) -> View:
        if routes := self._routes():
            raise InvalidDeclaration(
                f"{self.kind.__name__} has {routes[0]}, which is for children; move it to `owns`"
            )
        return self.view(Route("everywhere"))

    def view(self, route: Route) -> View:
        kind = self.kind
        projection: Projection = "redacted" if self.redacted else "whole"
        if self.metadata_only:
            projection = "metadata"
            if required := [each.name for each in msgspec.structs.fields(kind) if each.required]:
                raise InvalidDeclaration(
                    f"{kind.__name__} is watched for its metadata only, but requires {required}; "
                    "give those fields defaults, or declare a type without them"
                )
        fields = declared_fields(kind) if self.declared_only and not self.metadata_only else ()
        return View(kind.api, route, self.selector, projection, secret_paths(kind), fields=fields)


def by_kind(argument: str, kinds: Sequence[type[Object] | Watched]) -> dict[type[Object], Watched]:
    found: dict[type[Object], Watched] = {}
    for each in kinds:
        watched = each if isinstance(each, Watched) else Watched(each)
        if found.setdefault(watched.kind, watched) != watched:
            name = watched.kind.__name__
            raise InvalidDeclaration(
                f"`{argument}` has {name} twice, and a type can name only one cache; "
                f"merge the two, or watch a subclass, as in `class Other{name}({name}): ...`"
            )
    return found


def check_kind(kind: object) -> None:
    if not (isinstance(kind, type) and issubclass(kind, Object)):
        raise InvalidDeclaration(f"{kind!r} is no kind; give a class that derives from kb.Object")
    if not isinstance(getattr(kind, "api", None), Api):
        raise InvalidDeclaration(
            f"{kind.__name__} does not say where it is served; set `api: ClassVar = kb.Api(...)`"
        )


def _check_selector(selector: object) -> None:
    if not isinstance(selector, LabelSelector):
        raise InvalidDeclaration(
            f"{selector!r} is no selector; write kb.LabelSelector.parse('key=value')"
        )
    try:
        LabelSelector.parse(str(selector))
    except ValueError as error:
        raise InvalidDeclaration(f"the selector is not valid: {error}") from None
