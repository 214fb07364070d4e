"""JSON merge patches (RFC 7386) and JSON Patches (RFC 6902)."""

from collections.abc import Callable
from typing import Any

from kubebus_schemas.core.objects import Json


def merge_patch(old: Json, new: Json) -> Json:
    """The patch that turns `old` into `new`, and names nothing that they agree on."""
    patch: Json = dict.fromkeys(old.keys() - new.keys())
    for name, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(name), dict):
            if nested := merge_patch(old[name], value):
                patch[name] = nested
        elif value != old.get(name):
            patch[name] = value
    return patch


def json_patch(old: Json, new: Json, at: str = "") -> list[Json]:
    """The operations that turn `old` into `new`. A list that differs is replaced as a whole."""
    operations: list[Json] = []
    for name in {**old, **new}:
        path = f"{at}/{name.replace('~', '~0').replace('/', '~1')}"
        if name not in new:
            operations.append({"op": "remove", "path": path})
        elif isinstance(new[name], dict) and isinstance(old.get(name), dict):
            operations += json_patch(old[name], new[name], path)
        elif name not in old or old[name] != new[name]:
            operations.append({"op": "add", "path": path, "value": new[name]})
    return operations


def carry_edit(document: Any, before: Any, after: Any) -> Any:
    """Repeats on `document` the edit that turned `before`, a part of it, into `after`.

    What a type does not declare is in neither of those two, and stays as it is.
    """
    if before == after:
        return document
    if all(isinstance(each, dict) for each in (before, after)):
        document = document if isinstance(document, dict) else {}
        kept = {k: v for k, v in document.items() if k in after or k not in before}
        changed = [name for name in after if before.get(name) != after[name]]
        return kept | {k: carry_edit(document.get(k), before.get(k), after[k]) for k in changed}
    if all(isinstance(each, list) for each in (document, before, after)):
        places = _earlier_places(before, after) if len(document) == len(before) else {}
        return [
            carry_edit(document[places[i]], before[places[i]], item) if i in places else item
            for i, item in enumerate(after)
        ]
    return after


def _earlier_places(before: list[Any], after: list[Any]) -> dict[int, int]:
    """Finds each item in `before`: an equal one, one of its name, or else the one in its place."""

    def name_of(item: Any) -> Any:
        return item.get("name") if isinstance(item, dict) else None

    tests: tuple[Callable[[int, int], object], ...] = (
        lambda old, new: before[old] == after[new],
        lambda old, new: name_of(after[new]) and name_of(before[old]) == name_of(after[new]),
        lambda old, new: old == new and len(before) == len(after) and not name_of(after[new]),
    )
    places: dict[int, int] = {}
    free = list(range(len(before)))
    for is_same in tests:
        for new in range(len(after)):
            old = None if new in places else next((i for i in free if is_same(i, new)), None)
            if old is not None:
                places[new] = old
                free.remove(old)
    return places
