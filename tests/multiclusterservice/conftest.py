import pytest

pytest.register_assert_rewrite("tests.multiclusterservice.sharing")

from kubebus_services.multiclusterservice.service import service  # noqa: E402
from tests.multiclusterservice.sharing import Sharing  # noqa: E402
from tests.support.members import members, running_members  # noqa: E402, F401


@pytest.fixture(scope="module")
async def running_service(session_world, running_members):  # noqa: F811
    async with session_world.running(service):
        yield


@pytest.fixture
async def sharing(space, members, running_service):  # noqa: F811
    sharing = Sharing(space.world, space.namespace)
    yield sharing
    await members.restore()
    await sharing.cleared()
