"""Makes an apply overwrite an object, where it would otherwise merge with it. No I/O."""

from kubebus import Json

MANAGER = "work-api-agent"


def managed_by_us(document: Json) -> list[Json]:
    """The managedFields that give us all but other writers' metadata and the subresources.

    The next apply then removes what it does not name, as it would a field that we had dropped.
    """
    entries: list[Json] = []
    taken: Json = {}
    for entry in document["metadata"].get("managedFields") or ():
        fields = dict(entry.get("fieldsV1") or {})
        if entry.get("subresource"):
            entries.append(entry)
            continue
        if entry.get("manager") != MANAGER and "f:metadata" in fields:
            entries.append(entry | {"fieldsV1": {"f:metadata": fields.pop("f:metadata")}})
        taken = _union(taken, fields)
    ours = {
        "manager": MANAGER,
        "operation": "Apply",
        "apiVersion": document["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": taken,
    }
    return [*entries, ours]


def _union(one: Json, other: Json) -> Json:
    if not (one and other):
        return one or other
    return one | other | {name: _union(one[name], other[name]) for name in one.keys() & other}
