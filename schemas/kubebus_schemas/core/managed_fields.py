"""Reads `metadata.managedFields`, and rewrites it so that an apply removes fields it never set."""

from collections.abc import Callable, Sequence

from kubebus_schemas.core.objects import Json

MUST_NOT_EXIST = "1"
"""As an apply's resourceVersion: it is ignored by a create, and conflicts with a stored object."""

_ITSELF: Json = {".": {}}


def managers_of(document: Json | None, *path: str) -> set[str]:
    """The managers that own the field at `path`, or one inside it. Steps are like `f:status`."""
    managers = set()
    for entry in (document["metadata"].get("managedFields") if document else None) or ():
        fields = entry.get("fieldsV1")
        for step in path:
            fields = fields.get(step) if fields else None
        if fields is not None:
            managers.add(entry.get("manager", ""))
    return managers


def take_over(
    document: Json,
    manager: str,
    chosen: Callable[[Json], bool],
    *,
    keep_metadata: bool = False,
    unowned: Sequence[tuple[str, str]] = (),
) -> list[Json]:
    """The managedFields in which `manager` has applied the fields of the `chosen` entries.

    Its next apply then removes those that it does not name. With `keep_metadata`, other managers
    keep their labels and annotations. The `unowned` fields, such as `("spec", "replicas")`, go to
    no manager, so that the apply leaves them as they are.
    """
    entries: list[Json] = []
    taken: Json = {}
    for entry in document["metadata"].get("managedFields") or ():
        if not chosen(entry):
            entries.append(entry)
            continue
        fields = dict(entry.get("fieldsV1") or {})
        if keep_metadata and entry.get("manager") != manager and "f:metadata" in fields:
            entries.append(entry | {"fieldsV1": {"f:metadata": fields.pop("f:metadata")}})
        taken = _union(taken, fields)
    for parent, name in unowned:
        if inner := taken.get(f"f:{parent}"):
            taken[f"f:{parent}"] = {k: v for k, v in inner.items() if k != f"f:{name}"}
    applied = {
        "manager": manager,
        "operation": "Apply",
        "apiVersion": document["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": taken,
    }
    return [*entries, applied]


def _union(one: Json, other: Json) -> Json:
    """An empty object stands for the field itself, which "." does beside the fields in it."""
    both = {
        name: _union(one[name] or _ITSELF, other[name] or _ITSELF)
        for name in one.keys() & other
        if one[name] or other[name]
    }
    return one | other | both
