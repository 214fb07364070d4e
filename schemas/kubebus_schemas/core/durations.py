"""Durations as kubectl's flags write them."""

import re

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = r"(\d{1,12}(?:\.\d+)?)(ms|s|m|h|d)"


def seconds_in(text: str) -> float:
    """Reads a duration such as `1h30m`. A bare number means seconds."""
    spelled = f"{text}s" if text[-1:].isdigit() and not re.search("[a-z]", text) else text
    if not re.fullmatch(f"(?:{_DURATION})+", spelled):
        raise ValueError(f"cannot be {text!r}; write it like 90s, 5m or 1h30m")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_DURATION, spelled))
