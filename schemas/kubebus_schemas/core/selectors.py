"""Label selectors: matching them, and converting to and from kubectl's syntax."""

import re
from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from kubebus_schemas.core.objects import Struct
from kubebus_schemas.crd_hints import Rule

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}"
_VALUE = rf"(?:{_NAME})?"
_SPACES = " \t\r\n"
_SPACE = f"[{_SPACES}]"
_TERM = re.compile(
    rf"!{_SPACE}*+(?P<absent>{_KEY})"
    rf"|(?P<key>{_KEY})(?:{_SPACE}*+(?P<sign>!=|==?){_SPACE}*+(?P<value>{_VALUE})"
    rf"|{_SPACE}++(?P<word>in|notin){_SPACE}*+\((?P<values>[^()]*+)\))?"
)
# A term runs to the next comma outside parentheses.
_TERM_AND_COMMA = re.compile(r"((?:[^,(]++|\([^)]*+\)?)*+),?")
_NOT_A_SUBDOMAIN = re.compile(r"[^/]*?(\.[-.]|-\.)[^/]*+/")

LabelKey = Annotated[str, Meta(max_length=317, pattern=f"^{_KEY}$")]
LabelValue = Annotated[str, Meta(max_length=63, pattern=f"^{_VALUE}$")]
Labels = Annotated[dict[str, LabelValue], Meta(max_length=128)]


def is_label_key(text: str) -> bool:
    return re.fullmatch(_KEY, text) is not None and not _NOT_A_SUBDOMAIN.match(text)


def is_label_value(text: str) -> bool:
    return re.fullmatch(_VALUE, text) is not None


class Requirement(Struct, omit_defaults=True):
    """A test of one label."""

    key: Annotated[LabelKey, Meta(description="The label to test.")]
    operator: Annotated[
        Literal["In", "NotIn", "Exists", "DoesNotExist"], Meta(description="How to test it.")
    ]
    values: Annotated[
        tuple[LabelValue, ...], Meta(max_length=64, description="The values for In and NotIn.")
    ] = ()

    rules: ClassVar = [
        Rule(
            "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            "In and NotIn need values; Exists and DoesNotExist take none",
        )
    ]

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self.operator in ("In", "NotIn"):
            return (labels.get(self.key) in self.values) == (self.operator == "In")
        return (self.key in labels) == (self.operator == "Exists")

    def __str__(self) -> str:
        if self.operator in ("In", "NotIn"):
            return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"
        return self.key if self.operator == "Exists" else f"!{self.key}"


class LabelSelector(Struct, omit_defaults=True):
    """Selects the objects that pass every test. With no tests it selects all."""

    match_labels: Annotated[Labels, Meta(description="Labels that must have these values.")] = {}
    match_expressions: Annotated[
        tuple[Requirement, ...], Meta(max_length=32, description="Further tests.")
    ] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        tests = self.match_expressions
        return self.match_labels.items() <= labels.items() and (
            not tests or all(requirement.matches(labels) for requirement in tests)
        )

    def __str__(self) -> str:
        equalities = [f"{key}={value}" for key, value in sorted(self.match_labels.items())]
        return ",".join([*equalities, *map(str, self.match_expressions)])

    @classmethod
    def parse(cls, text: str) -> "LabelSelector":
        """Reads kubectl's syntax, such as `app=web,tier in (a,b),!canary`."""
        if not text.strip(_SPACES):
            return cls()
        terms = _TERM_AND_COMMA.findall(f"{text},")[:-1]
        return cls(match_expressions=tuple(_parse_term(term.strip(_SPACES)) for term in terms))


def _parse_term(term: str) -> Requirement:
    found = _TERM.fullmatch(term)
    values = tuple(each.strip(_SPACES) for each in ((found and found["values"]) or "").split(","))
    if (
        found is None
        or _NOT_A_SUBDOMAIN.match(found["absent"] or found["key"])
        or not all(map(is_label_value, values))
    ):
        raise ValueError(
            f"{term[:400]!r} is not a label test; write key, !key, key=value, key!=value, "
            "key in (a,b) or key notin (a,b)"
        )
    if found["absent"]:
        return Requirement(found["absent"], "DoesNotExist")
    if found["sign"]:
        return Requirement(
            found["key"], "NotIn" if found["sign"] == "!=" else "In", (found["value"],)
        )
    if found["word"]:
        return Requirement(found["key"], "In" if found["word"] == "in" else "NotIn", values)
    return Requirement(found["key"], "Exists")
