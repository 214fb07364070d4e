"""Runs the examples as a user would: against an installed wheel, outside the checkout."""

import os
import shutil
import sys

import pytest

from tests.support.manual import python_blocks
from tests.support.tools import ROOT, installed_wheel
from tests.support.world import run

OPERATORS = ("secret-copier", "postgres-users", "nightly-jobs")
WHERE = "def test_is_installed():\n    import kubebus\n    assert {!r} in kubebus.__file__\n"


def tutorial_in(examples):
    return {
        path.name: path.read_bytes() for path in (examples / "tutorial").iterdir() if path.is_file()
    }


async def test_the_examples_pass_their_tests_and_strict_mypy(tmp_path, examples):
    if examples != ROOT / "examples" and tutorial_in(examples) == tutorial_in(ROOT / "examples"):
        pytest.skip("the last release's tutorial is byte for byte the one that the other case runs")
    site = await installed_wheel(tmp_path)
    project = shutil.copytree(examples / "tutorial", tmp_path / "project")
    shutil.copy(examples / "alerter.py", project)
    for name in OPERATORS if examples == ROOT / "examples" else ():
        shutil.copytree(examples / name, project, dirs_exist_ok=True)
    tests = sum(path.read_text().count("def test_") for path in project.glob("test_*.py"))
    env = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    env["PYTHONPATH"] = str(site)
    if (ROOT / ".mypy_cache").exists():  # Saves checking the dependencies again.
        shutil.copytree(ROOT / ".mypy_cache", project / ".mypy_cache")
    typed = await run(sys.executable, "-m", "mypy", "--strict", ".", cwd=project, env=env)
    assert typed.returncode == 0, typed.stdout
    (project / "test_where.py").write_text(WHERE.format(str(site)))
    scratch = f"--basetemp={tmp_path / 'scratch'}"
    tested = await run(sys.executable, "-m", "pytest", "-q", scratch, cwd=project, env=env)
    assert f"{tests + 1} passed" in tested.stdout, tested.stdout
    assert tested.returncode == 0


def test_the_tutorials_page_quotes_its_files():
    files = "".join(path.read_text() for path in (ROOT / "examples/tutorial").glob("*.py"))
    blocks = python_blocks("tutorial.md")
    assert len(blocks) > 2
    assert [block for block in blocks if block not in files] == []
