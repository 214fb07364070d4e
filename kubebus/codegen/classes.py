"""Writes the source of typed kinds from their OpenAPI schemas. It does no I/O.

A field that may be left out defaults to `None`, so that an applied object has only what was set.
A status is only read, so its scalars default to zero values instead. Enums become `str`, because
the kind's own project may add values.
"""

import json
import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from kubebus.codegen import names
from kubebus.codegen.schemas import KindSchema
from kubebus.runtime.errors import KubebusError, one_line
from kubebus_schemas.core.objects import Api, Condition, Json, Object, Status

_MAX_DEPTH = 40
_MAX_CLASSES = 20_000
_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
_FORMATS = {"date-time": "datetime", "byte": "bytes"}
_ZERO_VALUES = {"str": '""', "int": "0", "float": "0.0", "bool": "False"}
# The API server always returns a quantity as a string.
_WELL_KNOWN = {"Quantity": "str", "IntOrString": "int | str", "ObjectMeta": "{lib}.ObjectMeta"}
_INHERITED = {
    "Status": {"observedGeneration": "int", "conditions": ""},
    "Condition": {"type": "str", "reason": "str", "message": "str", "status": ""}
    | {"lastTransitionTime": "datetime"},
}
_METHODS = {
    "Object": {*dir(Object), "api", "external"},
    "Status": {*dir(Status)} - {*Status.__struct_fields__},
    "Condition": {*dir(Condition)} - {*Condition.__struct_fields__},
}
_SECRET_REPR = ["", "def __repr__(self) -> str:", '    return f"Secret({self.key})"']


class _Type(NamedTuple):
    annotation: str
    module: str = ""
    """Where it is defined, if it is a generated class."""
    needs_arguments: bool = True


@dataclass(frozen=True)
class _Place:
    name: str
    """The name for a class that is defined here."""
    module: str
    definitions: Json
    in_status: bool = False
    within: tuple[str, ...] = ()


@dataclass
class _Module:
    classes: dict[str, str] = field(default_factory=dict)
    imports: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))


class Generator:
    def __init__(
        self, *, module_of: Callable[[str], str] | None = None, descriptions: bool = True
    ) -> None:
        """`module_of` gives the module of `kubebus_schemas` for each named schema.

        Without it, all classes go into one module, named "", that imports only `kubebus`.
        """
        self._module_of = module_of or (lambda name: "")
        self._lib = "objects" if module_of else "kb"
        self._descriptions = descriptions
        self._modules: defaultdict[str, _Module] = defaultdict(_Module)
        self._named: dict[str, _Type] = {}
        self._count = 0

    def modules(self, kinds: Sequence[KindSchema], docstring: str) -> dict[str, str]:
        places = []
        for kind in kinds:
            module = self._module_of(kind.name)
            name = self._reserve(kind.api.kind, module)
            places.append(_Place(name, module, kind.definitions))
        for kind, place in zip(kinds, places, strict=True):
            # A type that both a spec and a status use must be the kind that can be applied.
            for name, schema in _properties(kind.schema).items():
                if name != "status" and _reference(schema):
                    self._type(schema, place)
        for kind, place in zip(kinds, places, strict=True):
            self._add_kind(kind, place)
        return {name: self._source(each, docstring) for name, each in self._modules.items()}

    def _add_kind(self, kind: KindSchema, place: _Place) -> None:
        lines = [f"api: ClassVar = {self._api(kind.api)}", "external: ClassVar = True"]
        fields = _without(kind.schema, "apiVersion", "kind", "metadata")
        lines += self._fields(fields, place, "Object")[0]
        lines += _SECRET_REPR if kind.api.resource == "secrets" else []
        self._define(place, "Object", kind.schema, lines)

    def _api(self, api: Api) -> str:
        arguments = [_literal(each) for each in (api.group, api.version, api.kind, api.plural)]
        arguments += [] if api.namespaced else ["namespaced=False"]
        if api.short_names:
            arguments.append(f"short_names=({', '.join(map(_literal, api.short_names))},)")
        return f"{self._lib}.Api({', '.join(arguments)})"

    def _type(self, schema: object, place: _Place, base: str = "Struct") -> _Type:
        if not isinstance(schema, dict):
            return _Type("Any")
        if name := _reference(schema):
            found = self._named_type(name, place, base)
            if found.module and found.module != place.module:
                self._modules[place.module].imports[found.module].add(found.annotation)
            return found
        if schema.get("x-kubernetes-int-or-string"):
            return _Type("int | str")
        if (type := str(schema.get("type"))) in _SCALARS:
            formatted = _FORMATS.get(str(schema.get("format"))) if type == "string" else None
            return _Type(formatted or _SCALARS[type])
        if type == "array":
            return _Type(f"Sequence[{self._item(schema.get('items'), place)}]")
        if _properties(schema) and len(place.within) < _MAX_DEPTH:
            return self._struct(schema, place, base)
        if isinstance(values := schema.get("additionalProperties"), dict):
            return _Type(f"dict[str, {self._item(values, place)}]")
        return _Type("dict[str, Any]" if type == "object" else "Any")

    def _item(self, schema: object, place: _Place) -> str:
        if len(place.within) >= _MAX_DEPTH:
            return "Any"
        inner = replace(place, name=f"{place.name}Item", within=(*place.within, ""))
        nullable = isinstance(schema, dict) and schema.get("nullable")
        return self._type(schema, inner).annotation + (" | None" if nullable else "")

    def _named_type(self, name: str, place: _Place, base: str) -> _Type:
        short = name.rpartition(".")[2]
        if name.startswith("io.k8s.apimachinery.") and short in _WELL_KNOWN:
            return _Type(_WELL_KNOWN[short].format(lib=self._lib))
        if name in place.within:
            return _Type("Any")
        if name not in self._named:
            schema = place.definitions.get(name, {})
            if "x-kubernetes-group-version-kind" in schema:  # as in a StatefulSet's claim templates
                short, schema = f"Embedded{short}", _without(schema, "apiVersion", "kind", "status")
            module, within = self._module_of(name), (*place.within, name)
            inner = replace(place, name=short, module=module, within=within)
            self._named[name] = self._type(schema, inner, base)
        return self._named[name]

    def _struct(self, schema: Json, place: _Place, base: str) -> _Type:
        if any(re.search(r'[\\"\x00-\x1f]', name) for name in _properties(schema)):
            return _Type("dict[str, Any]")  # msgspec cannot name such a field
        if base == "Status" and not _has_conditions(schema, place.definitions):
            base = "Struct"
        place = replace(place, name=self._reserve(place.name, place.module))
        lines, needs_arguments = self._fields(schema, place, base)
        self._define(place, base, schema, lines)
        return _Type(place.name, place.module, needs_arguments)

    def _fields(self, schema: Json, place: _Place, base: str) -> tuple[list[str], bool]:
        """Returns their lines, and whether any has no default."""
        lines, needs_arguments, taken = list[str](), False, set(_METHODS.get(base, ()))
        inherited = _INHERITED.get(base, {})
        taken |= {names.attribute_name(each, ()) for each in inherited}
        for name, inner in _properties(schema).items():
            attribute = names.attribute_name(name, () if name in inherited else taken)
            taken.add(attribute)
            annotation, default = self._field(name, inner, schema, place, base)
            if inherited.get(name) == annotation.removesuffix(" | None"):
                continue
            needs_arguments |= not default
            value = _value(default, None if names.default_wire_name(attribute) == name else name)
            overrides = name in inherited and (base, name) != ("Status", "conditions")
            ignore = "  # type: ignore[assignment]" if overrides else ""
            lines += [f"{attribute}: {annotation}{value}{ignore}", *self._docstring(inner)]
        return lines, needs_arguments

    def _field(
        self, name: str, schema: Json, parent: Json, outer: _Place, base: str
    ) -> tuple[str, str]:
        """Returns its annotation and its default. A default that ends in `()` is a factory."""
        is_status = (base, name) == ("Object", "status")
        place = replace(
            outer,
            name=outer.name.rstrip("_") + name[:1].upper() + name[1:],
            in_status=outer.in_status or is_status,
            within=(*outer.within, ""),
        )
        if (base, name) == ("Status", "conditions"):
            place = replace(place, name=f"{outer.name.removesuffix('Status')}Condition")
            return f"tuple[{self._type(schema['items'], place, 'Condition').annotation}, ...]", "()"
        found = self._type(schema, place, "Status" if is_status else "Struct")
        annotation = found.annotation
        required = name in (parent.get("required") or ()) and not schema.get("nullable")
        # A built-in kind's schema gives every zero value as a default, and requires no `spec`.
        is_built_in_spec = (base, name) == ("Object", "spec") and _reference(schema)
        required = required and not schema.get("default")
        if base == "Object" and name in ("spec", "status") and not found.needs_arguments:
            return annotation, f"{annotation}()"
        if (required or is_built_in_spec) and not place.in_status:
            return annotation, ""
        if annotation.startswith("Sequence["):
            return annotation, "()"
        if annotation.startswith("dict[") and (place.in_status or annotation != "dict[str, Any]"):
            return annotation, "{}"
        if place.in_status and annotation in _ZERO_VALUES:
            return annotation, _ZERO_VALUES[annotation]
        return annotation if annotation == "Any" else f"{annotation} | None", "None"

    def _reserve(self, wanted: str, module: str) -> str:
        self._count += 1
        if self._count > _MAX_CLASSES:
            raise KubebusError(f"these kinds need over {_MAX_CLASSES} classes; generate fewer")
        classes = self._modules[module].classes
        classes[name := names.class_name(wanted, classes)] = ""
        return name

    def _define(self, place: _Place, base: str, schema: Json, lines: list[str]) -> None:
        described = self._docstring(schema)
        body = "\n".join([*described, *([""] if described and lines else []), *lines]) or "pass"
        head = f"class {place.name}({self._lib}.{base}, kw_only=True, omit_defaults=True):"
        classes = self._modules[place.module].classes
        del classes[place.name]  # It moves behind the classes that it uses.
        classes[place.name] = f"{head}\n{textwrap.indent(body, '    ')}\n"

    def _docstring(self, schema: Json) -> list[str]:
        """The description's first paragraph."""
        text = str(schema.get("description") or "").strip().partition("\n\n")[0]
        text = " ".join(one_line(text).split()).replace("\\", "\\\\").replace('"', "'")
        wrapped = textwrap.wrap(text, 90, break_long_words=False, break_on_hyphens=False)
        return ['"""' + "\n".join(wrapped) + '"""'] if wrapped and self._descriptions else []

    def _source(self, module: _Module, docstring: str) -> str:
        body = "\n\n".join(module.classes.values())
        code = re.sub(r'""".*?"""', "", body, flags=re.S)

        def uses(name: str) -> bool:
            return re.search(rf"[ \[]{name}\b", code) is not None

        typing = ", ".join(filter(uses, ("Any", "ClassVar")))
        standard = [
            *(["from collections.abc import Sequence"] if uses("Sequence") else []),
            *(["from datetime import datetime"] if uses("datetime") else []),
            *([f"from typing import {typing}"] if typing else []),
        ]
        own = ["import kubebus as kb"]
        if self._lib != "kb":
            own = ["from kubebus_schemas.core import objects"]
            for name, used in sorted(module.imports.items()):
                own.append(f"from kubebus_schemas.{name} import {', '.join(sorted(used))}")
        groups = [[f'"""{docstring}"""'], standard, ["import msgspec"] * uses("msgspec"), own]
        return "\n\n".join("\n".join(each) for each in groups if each) + f"\n\n\n{body}"


def _literal(text: str) -> str:
    return json.dumps(text) if text.isascii() and text.isprintable() else ascii(text)


def _value(default: str, wire_name: str | None) -> str:
    is_factory = default != "()" and default.endswith("()")
    if wire_name is None and not is_factory:
        return f" = {default}" if default else ""
    arguments = [] if wire_name is None else [f"name={_literal(wire_name)}"]
    if default:
        arguments.append(f"default_factory={default[:-2]}" if is_factory else f"default={default}")
    return f" = msgspec.field({', '.join(arguments)})"


def _properties(schema: Json) -> dict[str, Json]:
    given = schema.get("properties")
    listed = given.items() if isinstance(given, dict) else ()
    return {name: inner if isinstance(inner, dict) else {} for name, inner in listed}


def _without(schema: Json, *fields: str) -> Json:
    return schema | {
        "properties": {k: v for k, v in _properties(schema).items() if k not in fields}
    }


def _reference(schema: Json) -> str:
    """The name of the schema that it refers to, directly or as the only item of `allOf`."""
    for each in (schema, *(schema.get("allOf") or ())[:1]):
        if isinstance(each, dict) and "$ref" in each:
            return str(each["$ref"]).rpartition("/")[2]
    return ""


def _has_conditions(status: Json, definitions: Json) -> bool:
    if not isinstance(items := _properties(status).get("conditions", {}).get("items"), dict):
        return False
    fields = _properties(definitions.get(_reference(items), items))
    return all(fields.get(name, {}).get("type") == "string" for name in ("type", "status"))
