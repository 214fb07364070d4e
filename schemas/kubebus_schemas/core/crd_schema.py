"""Turns a kind's msgspec type into the OpenAPI schema of one version of its CRD."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import inspect as types

from kubebus_schemas.core.objects import Json, Object
from kubebus_schemas.crd_hints import Rule

KEEP_UNKNOWN = "x-kubernetes-preserve-unknown-fields"


@dataclass(frozen=True)
class _Place:
    """Where in the kind a type is."""

    path: str
    within: tuple[type, ...]
    defaults: bool

    def refusal(self, problem: str) -> TypeError:
        return TypeError(f"a CRD cannot describe {self.path}: {problem}")


def hint(cls: type, name: str) -> Any:
    """A class variable. A field of that name is part of the schema, and no hint."""
    return () if name in getattr(cls, "__struct_fields__", ()) else getattr(cls, name, ())


def given(**values: Any) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def root_schema(kind: type[Object]) -> Json:
    root = types.type_info(kind)
    assert isinstance(root, types.StructType)
    properties: Json = {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
    }
    fields = [field for field in root.fields if field.name != "metadata"]
    for field in fields:
        # A default in a status would pass for something that a service had reported.
        place = _Place(kind.__name__, (kind,), defaults=field.name != "status")
        properties[field.encode_name] = _field_schema(field, place)
    if initial_status := hint(kind, "initial_status"):
        properties["status"]["default"] = initial_status
    return _object_schema(kind, fields, properties)


def _object_schema(cls: type, fields: list[types.Field], properties: Json) -> Json:
    return given(
        type="object",
        description=inspect.cleandoc(cls.__doc__) if cls.__doc__ else None,
        properties=properties or None,
        required=[field.encode_name for field in fields if field.required] or None,
        **_validations(hint(cls, "rules")),
    )


def _field_schema(field: types.Field, outer: _Place) -> Json:
    schema = _schema(field.type, _Place(f"{outer.path}.{field.name}", outer.within, outer.defaults))
    if not outer.defaults or field.required:
        return schema
    factory = field.default_factory
    default = field.default if factory is msgspec.NODEFAULT else factory()
    if isinstance(default, msgspec.Struct):
        # The API server fills in nested defaults only below a parent that is present.
        inner = schema.get("properties", {})
        schema["default"] = {
            name: value
            for name, value in msgspec.to_builtins(default).items()
            if name in schema.get("required", ())
            or (
                _is_value(value)
                and not isinstance(value, dict)
                and value != inner[name].get("default")
            )
        }
    elif _is_value(default):
        schema["default"] = msgspec.to_builtins(default)
    return schema


def _is_value(default: object) -> bool:
    is_unset = default is msgspec.UNSET or default is msgspec.NODEFAULT
    return not is_unset and default not in (None, "", b"", (), [], {}, set())


def _schema(info: types.Type, place: _Place) -> Json:
    match info:
        case types.Metadata():
            extra = dict(info.extra_json_schema or {})
            if examples := extra.pop("examples", None):
                extra["example"] = examples[0]
            return _schema(info.type, place) | extra
        case types.StructType(tag=None, array_like=False):
            if info.cls in place.within:
                raise place.refusal("its type contains itself; use kb.Json there")
            inner = _Place(place.path, (*place.within, info.cls), place.defaults)
            properties = {each.encode_name: _field_schema(each, inner) for each in info.fields}
            return _object_schema(info.cls, list(info.fields), properties)
        case types.UnionType():
            return _union_schema(info, place)
        case types.ListType() | types.VarTupleType() | types.SetType() | types.FrozenSetType():
            items = _schema(info.item_type, place)
            return given(
                type="array", items=items, minItems=info.min_length, maxItems=info.max_length
            )
        case types.DictType():
            return _map_schema(info, place)
        case types.AnyType():
            return {KEEP_UNKNOWN: True}
    return _scalar_schema(info, place)


def _scalar_schema(info: types.Type, place: _Place) -> Json:
    match info:
        case types.StrType():
            lengths = given(minLength=info.min_length, maxLength=info.max_length)
            return given(type="string", **lengths, pattern=info.pattern)
        case types.IntType() | types.FloatType():
            return _number_schema(info)
        case types.BytesType():
            # The API server counts the characters of the base64, so these bounds are rounded.
            shortest, longest = (n and 4 * -(-n // 3) for n in (info.min_length, info.max_length))
            return given(type="string", format="byte", minLength=shortest, maxLength=longest)
        case types.BoolType():
            return {"type": "boolean"}
        case types.DateTimeType():
            return {"type": "string", "format": "date-time"}
        case types.DateType():
            return {"type": "string", "format": "date"}
        case types.UUIDType():
            return {"type": "string", "format": "uuid"}
        case types.LiteralType():
            return _enum_schema(list(info.values), place)
        case types.EnumType():
            return _enum_schema([each.value for each in info.cls], place)
    raise place.refusal("use a kb.Struct, a list, a dict, a Literal, an enum or a scalar")


def _number_schema(info: types.IntType | types.FloatType) -> Json:
    """For a whole value the API server cuts off a bound's fraction, so those become CEL rules."""
    schema = given(minimum=info.ge, maximum=info.le)
    step, rules = info.multiple_of, []
    for bound, name, sign in ((info.gt, "Minimum", ">"), (info.lt, "Maximum", "<")):
        if bound is not None and bound % 1:
            rules.append(Rule(f"self {sign} {bound}", f"must be {sign} {bound}"))
        elif bound is not None:
            schema |= {name.lower(): bound, f"exclusive{name}": True}
    if step and step % 1:
        rule = f"self / {step} == double(int(self / {step}))"
        rules.append(Rule(rule, f"must be a multiple of {step}"))
    elif step:
        schema["multipleOf"] = step
    type = "integer" if isinstance(info, types.IntType) else "number"
    return {"type": type} | schema | _validations(rules)


def _validations(rules: Sequence[Rule]) -> Json:
    return {"x-kubernetes-validations": [each._asdict() for each in rules]} if rules else {}


def _enum_schema(values: list[Any], place: _Place) -> Json:
    for python_type, name in ((str, "string"), (int, "integer")):
        if all(type(each) is python_type for each in values):
            return {"type": name, "enum": values}
    raise place.refusal("its values must all be strings, or all be integers")


def _map_schema(info: types.DictType, place: _Place) -> Json:
    if info.key_type != types.StrType():
        raise place.refusal("it cannot limit a dict's keys; use `str`, and check them in `rules`")
    values: Json = {KEEP_UNKNOWN: True}
    if not isinstance(info.value_type, types.AnyType):
        values = {"additionalProperties": _schema(info.value_type, place)}
    return given(
        type="object", **values, minProperties=info.min_length, maxProperties=info.max_length
    )


def _union_schema(info: types.UnionType, place: _Place) -> Json:
    options = [each for each in info.types if not isinstance(each, types.NoneType)]
    if len(options) == 1:
        return _schema(options[0], place)
    schemas = {each.get("type"): each for each in (_schema(option, place) for option in options)}
    if schemas.keys() == {"integer", "string"}:
        # A bound applies only to values of its own type.
        bounds = {k: v for each in schemas.values() for k, v in each.items() if k != "type"}
        if "enum" not in bounds:
            return {"x-kubernetes-int-or-string": True} | bounds
    raise place.refusal("the only union that it allows is int | str")
