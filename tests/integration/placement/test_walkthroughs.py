"""Runs the commands of the manual's pages about fleets, and compares what they print."""

import os
import re
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[3] / "docs"
ALREADY_DONE = ("kubebus up", "eval")


@pytest.mark.parametrize("page", ["overrides", "staged-updates", "draining"])
@pytest.mark.usefixtures("staged_update")
async def test_a_pages_commands_do_what_it_says(app, world, page):
    await app.clear(wait=True)
    blocks = re.findall(r"```console\n(.*?)```", (DOCS / f"{page}.md").read_text(), re.S)
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks).replace("member-", "m"), re.M)
    assert len(steps) > 6
    folders = Path(sys.executable).parent, world.cluster.directory.bin, os.environ["PATH"]
    env = {
        "PATH": os.pathsep.join(map(str, folders)),
        "KUBECACHEDIR": str(world.path / "kubectl-cache"),
    }
    for command, printed in steps:
        if not command.startswith(ALREADY_DONE):
            done = await world.run("sh", "-c", command, env=env)
            assert done.returncode == 0, (command, done.stdout, done.stderr)
            assert printed.strip() in ("", done.stdout.strip()), command
