"""Runs `kubebus ui`."""

import contextlib
import re
import secrets
import sys

from kubebus.testing import eventually


@contextlib.asynccontextmanager
async def running_ui(world, address="127.0.0.1:0", env=None):
    """Yields the URL that it prints."""
    command = [sys.executable, "-m", "kubebus", "ui", f"--address={address}"]
    env = world.cluster.environment() | {"KUBECONFIG": "/dev/null"} | (env or {})
    child = world.cluster.group.spawn(f"ui-{secrets.token_hex(3)}", command, env)
    try:
        await eventually(lambda: "Open http" in child.log.read_text())
        yield re.search(r"Open (\S+)", child.log.read_text())[1]
    finally:
        await child.stop()
