"""Finds the CollaSets that a command's arguments name, in any of kubectl's forms."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import yaml

import kubebus as kb
from kubebus_schemas.collaset import CollaSet

_API = CollaSet.api
_BARE_NAMES = (_API.plural, _API.kind.lower(), *_API.short_names)
_SUFFIXES = ("", f".{_API.group}", f".{_API.version}.{_API.group}")
_NAMES = {name + suffix for name in _BARE_NAMES for suffix in _SUFFIXES}


class Target(NamedTuple):
    collaset: CollaSet
    document: kb.Json

    @classmethod
    def of(cls, document: kb.Json) -> "Target":
        try:
            return cls(msgspec.convert(document, CollaSet), document)
        except msgspec.ValidationError as error:
            raise kb.KubebusError(
                f"CollaSet {kb.Key.of(document)} is not valid: {error}; correct that field"
            ) from None

    def __str__(self) -> str:
        return f"{_API.kind.lower()}.{_API.group}/{self.collaset.name}"


async def find(
    ctx: kb.CommandContext, arguments: Sequence[str], selector: str, files: Sequence[Path]
) -> list[Target]:
    names = _names_in(arguments)
    if bool(arguments) == bool(files) or (selector and (names or files)):
        raise kb.KubebusError(
            "name the sets in one way: collaset/NAME, collaset -l SELECTOR, or -f FILE"
        )
    keys = [kb.Key(ctx.namespace, name) for name in names]
    keys += [key for file in files for key in _keys_in(ctx, file)]
    if keys:
        return [await fetch(ctx.kube, key) for key in dict.fromkeys(keys)]
    try:
        labels = kb.LabelSelector.parse(selector)
    except ValueError as error:
        raise kb.KubebusError(f"--selector: {error}") from None
    if not (documents := await ctx.kube.list(_API, ctx.namespace, str(labels))):
        raise kb.KubebusError(f"no CollaSet in {ctx.namespace} matches; check -n and -l")
    return list(map(Target.of, documents))


async def fetch(kube: kb.Kube, key: kb.Key) -> Target:
    if (document := await kube.get(_API, key)) is None:
        raise kb.KubebusError(f"there is no CollaSet {key}; check its name and -n")
    return Target.of(document)


def other_kind_in(arguments: Sequence[str]) -> tuple[str, list[str]]:
    """The kind and the names, if the arguments all name one kind other than CollaSet."""
    kinds, names = _split(arguments)
    return (
        (kinds[0], names) if len(set(kinds)) == 1 and kinds[0].lower() not in _NAMES else ("", [])
    )


def _split(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    if arguments and "/" not in arguments[0]:
        return [arguments[0]], list(arguments[1:])
    return [each.partition("/")[0] for each in arguments], [e.partition("/")[2] for e in arguments]


def _names_in(arguments: Sequence[str]) -> list[str]:
    kinds, names = _split(arguments)
    if other := [each for each in kinds if each.lower() not in _NAMES]:
        raise kb.KubebusError(
            f"{other[0]!r} is not the kind CollaSet; write collaset/NAME, or use `kubectl rollout` "
            "for a built-in kind"
        )
    return names


def _keys_in(ctx: kb.CommandContext, file: Path) -> list[kb.Key]:
    """The file's other kinds are left out, so that an application's whole manifest will do."""
    try:
        content = sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
        documents = list(_flattened(yaml.safe_load_all(content)))
    except yaml.YAMLError as error:
        cause = getattr(error, "problem", None) or getattr(error, "reason", "")
        line = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise kb.KubebusError(f"{file} is not YAML in UTF-8{line}: {cause}; correct it") from None
    keys = []
    for document in (each for each in documents if each.get("kind") == _API.kind):
        metadata = document.get("metadata")
        if not (isinstance(metadata, dict) and isinstance(name := metadata.get("name"), str)):
            raise kb.KubebusError(f"a CollaSet in {file} has no metadata.name; give it one")
        namespace = str(metadata.get("namespace") or ctx.namespace)
        if ctx.namespace_was_given and namespace != ctx.namespace:
            raise kb.KubebusError(f"{file} puts {name} in the namespace {namespace}; leave out -n")
        keys.append(kb.Key(namespace, name))
    if not keys:
        raise kb.KubebusError(f"{file} has no CollaSet; give a file that has one")
    return keys


def _flattened(documents: Any) -> Iterator[kb.Json]:
    """It looks into a `List`, such as `kubectl get -o yaml` prints."""
    for each in filter(lambda document: isinstance(document, dict), documents):
        items = each.get("items")
        yield from (i for i in items if isinstance(i, dict)) if isinstance(items, list) else [each]
