from tests.invariants.chaos.collasets import CollaSets
from tests.invariants.chaos.runner import run_seed
from tests.invariants.chaos.testbed import new_testbed


async def test_every_kind_of_outage_once_on_three_nats_nodes(tmp_path):
    async with new_testbed(tmp_path, 3, CollaSets) as testbed:
        result = await run_seed(testbed, CollaSets, seed=0, fault_count=17)
    assert result.violations == []
    assert result.counts["pods drained by an update"] > 0
    assert result.counts["pods deleted"] > 0
