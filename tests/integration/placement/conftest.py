import secrets

import pytest

from kubebus import Key
from kubebus.testing import eventually
from kubebus_schemas.apis.fleet.scopes import CLUSTER, NAMESPACED
from kubebus_services.placement.staged.service import service as staged_update_service
from tests.integration.placement.checker import History, HistoryChecker
from tests.integration.placement.hub import App, PlacementService, Role
from tests.support.members import in_a_task, members, running_members  # noqa: F401


@pytest.fixture(scope="module")
async def running_service(session_world, running_members):  # noqa: F811
    service = PlacementService(session_world)
    try:
        yield service
        await session_world.restore()
        await running_members.restore()
        await service.start()
        await App(session_world, running_members).clear(wait=True)
    finally:
        await service.stop()


@pytest.fixture
async def service(members, running_service):  # noqa: F811
    await running_service.start()
    return running_service


@pytest.fixture
async def app(world, members, service):  # noqa: F811
    """A name for a namespace and its placement. The test's history is checked afterwards."""
    app = App(world, members, f"app-{secrets.token_hex(3)}")
    async with in_a_task(History(world.kube).recording()) as app.history:
        yield app
        await app.clear()
        await app.history.catch_up()
    assert HistoryChecker(app.deleted_by_hand).check(app.history.events()).violations == []


@pytest.fixture
def role(app):
    """For a test to which it does not matter what is placed. Its history is checked too."""
    role = Role(app.world, app.members, app.name)
    role.history, role.deleted_by_hand = app.history, app.deleted_by_hand
    return role


@pytest.fixture(scope="module")
async def staged_update(session_world, running_members):  # noqa: F811
    async with in_a_task(session_world.running(staged_update_service)):
        yield
        for scope in (CLUSTER, NAMESPACED):
            for run in await session_world.kube.list(scope.run.api):
                await session_world.kube.delete(scope.run.api, Key.of(run))

        async def gone():
            assert [await session_world.kube.list(s.run.api) for s in (CLUSTER, NAMESPACED)] == [
                [],
                [],
            ]

        await eventually(gone)
