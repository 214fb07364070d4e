"""When a handler first saw each version of a pod. It is written out once, for a pod named `end`."""

import json
import time
from pathlib import Path

_seen: dict[str, float] = {}


def note(name: str, version: str, annotations: dict[str, str]) -> None:
    _seen.setdefault(version, time.monotonic())
    if name == "end":
        Path(annotations["file"]).write_text(json.dumps(_seen) + "\n")
