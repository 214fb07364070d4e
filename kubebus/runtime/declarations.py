"""Errors in what an author declares, which name the file and the line of the declaration."""

import inspect
import sys
from collections.abc import Callable
from typing import NamedTuple

from kubebus.runtime.errors import KubebusError

_OWN_PACKAGES = ("kubebus", "kubebus_schemas", "dataclasses", "typing")


class Location(NamedTuple):
    file: str
    line: int

    @classmethod
    def of_caller(cls) -> "Location":
        """The innermost line that is running outside the library."""
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in _OWN_PACKAGES:
            frame = frame.f_back
        return cls(frame.f_code.co_filename, frame.f_lineno)


class InvalidDeclaration(KubebusError):
    def __init__(self, message: str, location: Location | None = None) -> None:
        file, line = location or Location.of_caller()
        super().__init__(f"{file}, line {line}: {message}")


def check_not_text(**arguments: object) -> None:
    """A string would pass for a list of its letters."""
    for name, value in arguments.items():
        if isinstance(value, str | type):
            shown = value.__name__ if isinstance(value, type) else repr(value)
            raise InvalidDeclaration(f"`{name}` takes a list; write {name}=[{shown}]")


def check_handler(function: Callable[..., object], role: str, *parameters: str) -> None:
    """Refuses a function that cannot be called with these arguments, or that yields."""
    wanted = f"write it as `def name({', '.join(parameters)})`"
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidDeclaration(f"a {role} cannot yield; {wanted}, and return")
    try:
        inspect.signature(function).bind(*parameters)
    except TypeError as error:
        raise InvalidDeclaration(f"this {role} cannot be called: {error}; {wanted}") from None
