"""Starts a PostgreSQL of the tests' own, on loopback."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest


def find_programs() -> Path:
    """Debian keeps the server's programs off PATH."""
    if not (
        found := shutil.which("initdb")
        or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    ):
        pytest.fail("PostgreSQL's server is not installed; install it, or put its initdb on PATH")
    return Path(found).resolve().parent


@pytest.fixture(scope="session")
def database_url() -> Iterator[str]:
    programs, password = find_programs(), secrets.token_hex()
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        for path in (folder, Path(folder, "password")) if user else ():
            shutil.chown(path, "nobody")

        def run(program: str, *arguments: str) -> None:
            command = [str(programs / program), "--pgdata=data", *arguments]
            subprocess.run(command, check=True, cwd=folder, user=user)

        run("initdb", "--username=admin", "--pwfile=password", "--auth=scram-sha-256", "--no-sync")
        flags = f"-h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync=off"
        run("pg_ctl", "start", f"--options={flags}", "--log=log")
        try:
            yield f"postgresql://admin:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
