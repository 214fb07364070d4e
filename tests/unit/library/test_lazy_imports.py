"""Importing the package, asking for help and loading the pytest plugin import almost nothing."""

import ast
import inspect
import subprocess
import sys

import pytest

import kubebus
import kubebus.testing

HEAVY = {"aiohttp", "kubernetes", "nats", "opentelemetry", "rattler"}
PACKAGE = {"kubebus", "kubebus.runtime", "kubebus.runtime.lazy"}
MAIN = "import sys; from kubebus.cli.main import main; sys.argv[1:] = {!r}; main()"


def run_python(code):
    """Returns what the code prints, and the modules that it has imported by its end."""
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    result = subprocess.run(
        [sys.executable, "-c", f"{report}\n{code}"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    modules = set(result.stderr.split())
    assert not HEAVY & modules
    return result.stdout, {name for name in modules if name.startswith("kubebus")}


def test_importing_the_package_imports_none_of_the_library():
    assert run_python("import kubebus")[1] == PACKAGE


def test_the_pytest_plugin_imports_none_of_the_library():
    _, modules = run_python("import kubebus.testing.plugin")
    assert modules == PACKAGE | {"kubebus.testing", "kubebus.testing.plugin"}


def test_help_describes_every_command_without_importing_any():
    output, modules = run_python(MAIN.format(["--help"]))
    assert modules - PACKAGE == {
        "kubebus.cli",
        "kubebus.cli.main",
        "kubebus.runtime.errors",
        # Finding a command's source imports the packages above it.
        "kubebus_services",
        "kubebus_services.collaset",
        "kubebus_services.collaset.rollout",
        "kubebus_services.membership",
        "kubebus_services.membership.commands",
        "kubebus_services.placement",
        "kubebus_services.placement.evictions",
        "kubebus_services.placement.staged",
    }
    rows = [line.split(maxsplit=1) for line in output.partition("Commands:\n")[2].splitlines()]
    summaries = dict(rows)
    assert len(summaries) == 27
    assert summaries["down"] == "Stop the local cluster."
    assert summaries["leave"] == "Remove a member from the hub."
    assert summaries["credentials"] == "Issue, list and revoke credentials for NATS."


def test_a_command_imports_no_other_command():
    _, modules = run_python(MAIN.format(["env", "--help"]))
    commands = {name.rpartition(".")[2] for name in modules if name.startswith("kubebus.cli.")}
    assert commands == {"main", "options", "env"}


@pytest.mark.parametrize("package", [kubebus, kubebus.testing])
def test_a_type_checker_sees_the_names_that_are_loaded(package):
    body = ast.parse(inspect.getsource(package)).body
    imports = next(node for node in body if isinstance(node, ast.If)).body
    typed = {each.name: node.module for node in imports for each in node.names}
    assert typed == {name: module for module, names in package._MODULES.items() for name in names}
    assert sorted(typed) == sorted(package.__all__)
    for name in package.__all__:
        assert name in dir(package)
        assert getattr(package, name) is getattr(sys.modules[typed[name]], name)
    assert not hasattr(package, "nonesuch")
