"""`kubebus init` starts a project, and `kubebus export` writes out the chart and a Dockerfile."""

import keyword
import re
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from kubebus.cli.terminal import say
from kubebus.packaging import project
from kubebus.runtime.errors import KubebusError

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_IMPORTED = ("ClassVar", "Cluster", "ConfigMap")


def init(
    folder: Annotated[Path, typer.Argument(help="Its name also names the service.")],
    kind: Annotated[str, typer.Option(help="The kind to define.")] = "Greeting",
    group: Annotated[str, typer.Option(help="Its API group: a domain of yours.")] = "example.dev",
) -> None:
    """Start a project with a controller, a test and a Dockerfile."""
    name = folder.resolve().name
    module = name.lower().replace("-", "_")
    if not re.fullmatch(r"[a-z]([a-z0-9_]{0,38}[a-z0-9])?", module):
        raise KubebusError(
            f"{name!r} cannot name a service; use at most 40 letters, digits, '-' and '_', "
            "starting with a letter"
        )
    if keyword.iskeyword(module) or module in (*sys.stdlib_module_names, "kubebus", "pytest"):
        raise KubebusError(f"Python already has the name {module}; try {name}-controller")
    if not re.fullmatch(r"[A-Z][A-Za-z0-9]{0,56}", kind) or keyword.iskeyword(kind):
        raise KubebusError(f"--kind cannot be {kind!r}; write it like BackupPlan")
    if kind in _IMPORTED:
        raise KubebusError(f"the project imports the name {kind}; give another --kind")
    if len(group) > 180 or not re.fullmatch(rf"{_LABEL}(\.{_LABEL})+", group):
        raise KubebusError(f"--group cannot be {group!r}; write a domain, such as example.dev")
    project.write_new(folder, project.starter_files(module, kind, group) | project.image_files())
    say(f"Wrote {folder / module}.py. Next, follow {shlex.quote(str(folder / 'README.md'))}.")


def export(folder: Annotated[Path, typer.Argument(help="The folder to write to.")]) -> None:
    """Write out the Helm chart, and a Dockerfile for the image that it runs."""
    project.write_new(folder, project.chart_files() | project.image_files())
    say(f"Wrote {folder / 'chart'} and {folder / 'Dockerfile'}.")
