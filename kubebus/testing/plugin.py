"""The pytest plugin: a `cluster` fixture for async tests, with pytest-asyncio.

Every pytest run loads this module, so it imports the library only when a fixture is used.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from kubebus.runtime.settings import Settings
    from kubebus.testing.cluster import Cluster


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("kubebus")
    group.addoption(
        "--kubebus-up",
        action="store_true",
        help="Use the cluster that `kubebus up` is running. KUBEBUS_DIR names its directory.",
    )
    group.addoption(
        "--kubebus-timeout",
        type=float,
        metavar="SECONDS",
        help="How long `cluster` waits for anything. The default is 90.",
    )


@pytest.fixture(scope="session")
def kubebus_settings(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Settings]:
    """Starts one local cluster with a bridge and a simulated node, and returns its settings.

    The cluster is managed from its own thread, so tests may use any event loop.
    """
    if pytestconfig.getoption("kubebus_up"):
        yield _running_cluster()
        return
    started: Future[Settings] = Future()
    finished = threading.Event()
    serving = _serve(tmp_path_factory.mktemp("kubebus"), started, finished)
    thread = threading.Thread(target=asyncio.run, args=[serving], daemon=True)
    thread.start()
    try:
        yield started.result()
    finally:
        finished.set()
        thread.join()


def _running_cluster() -> Settings:
    from kubebus.local.directory import ClusterDirectory, default_directory

    directory = ClusterDirectory(Path(os.environ.get("KUBEBUS_DIR") or default_directory()))
    if not directory.supervisor_pid():
        pytest.exit(f"no cluster runs in {directory.path}; run `kubebus up --detach`", 4)
    return directory.settings()


async def _serve(directory: Path, started: Future[Settings], finished: threading.Event) -> None:
    from kubebus.local.cluster import BASE_SERVICES, local_cluster

    try:
        async with local_cluster(directory, durable=False) as servers:
            await servers.start_services(BASE_SERVICES, lambda step: None)
            started.set_result(servers.settings)
            await asyncio.to_thread(finished.wait)
    except BaseException as error:
        if started.done():
            raise
        started.set_exception(error)


if find_spec("pytest_asyncio"):
    import pytest_asyncio

    @pytest_asyncio.fixture
    async def cluster(
        kubebus_settings: Settings, pytestconfig: pytest.Config
    ) -> AsyncIterator[Cluster]:
        """Gives the test a namespace of its own, in which it can run controllers."""
        from kubebus.testing.cluster import Cluster

        async with contextlib.aclosing(Cluster(kubebus_settings)) as opened:
            if (timeout := pytestconfig.getoption("kubebus_timeout")) is not None:
                opened.timeout = timeout
            await opened.open()
            yield opened
