import pytest

from kubebus import Settings
from kubebus.kube.client import opened

pytest.register_assert_rewrite("tests.e2e.node")

from tests.e2e.node import Node  # noqa: E402


@pytest.fixture(scope="session")
async def node(tmp_path_factory):
    async with opened(Settings()) as kube:
        node = Node(kube, tmp_path_factory.mktemp("node"))
        names = await node.succeed("kubectl", "get", "nodes", "--output=name")
        assert names == "node/real-node\n", "these tests are for the node that `make e2e` starts"
        yield node
