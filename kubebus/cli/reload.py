"""`kubebus run --reload` restarts a service whenever its source is edited."""

import asyncio
import contextlib
import os
import sys
from pathlib import Path
from typing import NoReturn

from kubebus.cli.terminal import progress
from kubebus.runtime.errors import KubebusError

_POLL_SECONDS = 0.25
_MAX_FILES = 10_000


async def run_with_reload(target: str, arguments: list[str]) -> NoReturn:
    """A service that exits, as it does after a syntax error, is started again at the next edit."""
    if not (target.endswith(".py") or ":" in target):
        raise KubebusError(f"--reload is for a file.py or a module:name, which {target!r} is not")
    folder = Path(target).absolute().parent if target.endswith(".py") else Path.cwd()
    # Bytecode is dated in whole seconds, so it could hide the second of two quick edits.
    command = [sys.executable, "-B", "-P", "-m", "kubebus", *arguments]
    while True:
        sources = _sources_in(folder)
        child = await asyncio.create_subprocess_exec(*command)
        try:
            has_exited = False
            while _sources_in(folder) == sources:
                if child.returncode is not None and not has_exited:
                    has_exited = True
                    progress(f"it exited with {child.returncode}; waiting for an edit")
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            with contextlib.suppress(ProcessLookupError):
                child.terminate()
            await child.wait()
        progress("a file has changed; restarting")


def _sources_in(folder: Path) -> dict[Path, tuple[int, int]]:
    """It polls, which also works in containers and on network file systems."""
    found = {}
    for parent, folders, files in os.walk(folder):
        is_environment = "pyvenv.cfg" in files
        folders[:] = [each for each in folders if each.isidentifier() and not is_environment]
        for path in (Path(parent, name) for name in files if name.endswith(".py")):
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                found[path] = status.st_mtime_ns, status.st_size
        if len(found) > _MAX_FILES:
            raise KubebusError(
                f"{folder} has over {_MAX_FILES} Python files; give the service a folder of its own"
            )
    return found
