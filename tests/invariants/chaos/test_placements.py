from tests.invariants.chaos.placements import Placements
from tests.invariants.chaos.runner import run_seed
from tests.invariants.chaos.testbed import new_testbed


async def test_placements_under_a_few_faults(tmp_path):
    faults = []
    async with new_testbed(tmp_path, 1, Placements) as testbed:
        result = await run_seed(testbed, Placements, seed=22, fault_count=6, log=faults.append)
    assert result.violations == []
    assert all(fault in str(faults) for fault in ("wipe_nats", "cut_off_a_member")), (
        "choose another seed"
    )
    assert result.counts["ready clusters disturbed"] > 0
    assert min(result.counts["typos"], result.counts["own"]) > 0
    assert min(result.counts["overridden Works"], result.counts["clusters updated by a run"]) > 3
