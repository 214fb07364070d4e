"""Programs that only tests need, from PATH or else from conda-forge."""

import shutil
import sys
from pathlib import Path

from kubebus.local import programs
from tests.support.world import run

ROOT = Path(__file__).parents[2]


async def program(name, spec):
    if found := shutil.which(name):
        return Path(found)
    prefix = programs.cache_folder() / f"test-{name}"
    if not (prefix / "bin" / name).exists():
        await programs.from_conda_forge([spec], prefix)
    return prefix / "bin" / name


async def installed_wheel(folder):
    """Builds the wheel and installs it in `folder`. Returns what to put on PYTHONPATH."""
    built = await run(
        sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT
    )
    assert built.returncode == 0, built.stderr
    (wheel,) = folder.glob("*.whl")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index"]
    installed = await run(*pip, "--target", folder / "site", wheel)
    assert installed.returncode == 0, installed.stderr
    return folder / "site"
