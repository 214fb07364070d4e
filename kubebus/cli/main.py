"""The entry point of the `kubebus` command. It imports only the command that it runs."""

import ast
import os
import re
import sys
import traceback
from importlib.metadata import EntryPoint, entry_points, version
from importlib.util import find_spec
from typing import Annotated

import typer

from kubebus.runtime.errors import KubebusError, explain, safe_lines

_GROUP = "kubebus.commands"
"""The entry-point group through which services add commands. See `kubebus.command`."""

_BUILT_IN = {
    "demo": "kubebus.cli.demo:demo",
    "up": "kubebus.cli.up:up",
    "down": "kubebus.cli.down:down",
    "env": "kubebus.cli.env:env",
    "init": "kubebus.cli.project:init",
    "types": "kubebus.cli.types:types",
    "run": "kubebus.cli.run:run",
    "crds": "kubebus.cli.manifests:crds",
    "rights": "kubebus.cli.manifests:rights",
    "manifests": "kubebus.cli.manifests:manifests",
    "export": "kubebus.cli.project:export",
    "watch": "kubebus.cli.watch:watch",
    "wait": "kubebus.cli.wait:wait",
    "history": "kubebus.cli.history:history",
    "subscribers": "kubebus.cli.subscribers:subscribers",
    "ui": "kubebus.cli.ui:ui",
    "ps": "kubebus.cli.ps:ps",
    "describe": "kubebus.cli.describe:describe",
    "check": "kubebus.cli.check:check",
    "release": "kubebus.cli.release:release",
    "credentials": "kubebus.cli.credentials:app",
}
# `run` passes the flags that it does not know to the service.
_CONTEXT_SETTINGS = {"run": {"allow_extra_args": True, "ignore_unknown_options": True}}
_SWITCHES = {
    f"{flag}={value}": switch
    for flag in ("-w", "--watch")
    for value, switch in (("true", "--watch"), ("false", "--no-watch"))
}


def main() -> None:
    arguments = _as_typer_flags(sys.argv[1:])
    try:
        _build_app(arguments)(arguments, prog_name="kubebus")
    except BrokenPipeError:
        # The reader, such as `head`, has closed the pipe. Without this, the flush at exit fails.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (KubebusError, OSError) as error:
        sys.exit(f"kubebus: {explain(error)}")
    except Exception:
        sys.exit("\n".join(safe_lines(traceback.format_exc())))


def _build_app(arguments: list[str]) -> typer.Typer:
    """Loads the command that `arguments` name. The others get placeholders for `--help`."""
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_global_options)
    commands = {name: EntryPoint(name, target, _GROUP) for name, target in _BUILT_IN.items()}
    commands |= {
        each.name: each for each in entry_points(group=_GROUP) if each.name not in commands
    }
    chosen = next((each for each in arguments if not each.startswith("-")), None)
    if chosen in commands and chosen == arguments[0]:
        commands = {chosen: commands[chosen]}  # The list of commands cannot be shown.
    for name, entry_point in commands.items():
        if name != chosen:
            app.command(name, help=_read_help(entry_point))(lambda: None)
        elif isinstance(command := entry_point.load(), typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, context_settings=_CONTEXT_SETTINGS.get(name))(command)
    return app


def _read_help(command: EntryPoint) -> str:
    """Reads a command's docstring from its source, which is much quicker than importing it.

    A group of commands is not a function, so its module's docstring is used.
    """
    spec = find_spec(command.module)
    source = spec and getattr(spec.loader, "get_source", lambda name: None)(command.module)
    module = ast.parse(source or "")
    for node in module.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == command.attr:
            return ast.get_docstring(node) or ""
    return ast.get_docstring(module) or ""


def _print_version(asked: bool) -> None:
    if asked:
        print(f"kubebus {version('kubebus')}")
        raise typer.Exit


def _global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Kubernetes controllers as independent services on NATS."""


def _as_typer_flags(arguments: list[str]) -> list[str]:
    """Accepts `-o=json` and `--watch=false`, as kubectl does and typer does not."""
    return [
        part
        for each in arguments
        for part in (
            each.split("=", 1) if re.match(r"-[flno]=", each) else [_SWITCHES.get(each, each)]
        )
    ]
