"""Turns the names in a schema into Python names, whatever characters they have."""

import keyword
import re
from collections.abc import Container

# A run of capitals is one word, with any plural "s", as in `podIPs`.
_WORD = re.compile(r"[A-Z]{2,}\d*s(?![a-z])|[A-Z]+\d*(?![a-z])|[A-Z]?[a-z]+\d*|\d+")
_USED_BY_THE_SOURCE = frozenset(
    {
        "bool",
        "bytes",
        "datetime",
        "dict",
        "float",
        "int",
        "kb",
        "msgspec",
        "objects",
        "str",
        "tuple",
    }
    | {"Any", "ClassVar", "Sequence"}
)


def attribute_name(field: str, taken: Container[str]) -> str:
    return _free("_".join(_WORD.findall(field)).lower(), "field_", taken)


def class_name(text: str, taken: Container[str]) -> str:
    return _free("".join(each[0].upper() + each[1:] for each in _WORD.findall(text)), "Type", taken)


def default_wire_name(attribute: str) -> str:
    """The name that `kb.Struct` gives an attribute in JSON."""
    first, *rest = attribute.strip("_").split("_")
    return first + "".join(each.title() for each in rest)


def _free(name: str, prefix: str, taken: Container[str]) -> str:
    name = name if name[:1].isalpha() else prefix + name
    while keyword.iskeyword(name) or name in _USED_BY_THE_SOURCE or name in taken:
        name += "_"
    return name
