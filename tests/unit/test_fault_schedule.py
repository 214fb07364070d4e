"""The fault suite's schedule, without a cluster."""

import itertools
import random
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from tests.invariants.chaos.schedule import FOOTPRINTS, batches, schedule


@given(st.integers(), st.integers(0, 80), st.integers(1, 6))
def test_every_fault_is_in_one_batch_with_none_that_it_clashes_with(seed, count, at_once):
    order = schedule(list(FOOTPRINTS), count, random.Random(seed))
    found = batches(order, at_once)
    assert Counter(itertools.chain(*found)) == Counter(order)
    assert len(order) == count
    for batch in found:
        assert len(batch) <= at_once
        for one, other in itertools.permutations(map(FOOTPRINTS.get, batch), 2):
            assert not one.disturbs & (other.disturbs | other.needs)


def test_faults_overlap_only_if_asked_to():
    order = ["kill", "wipe_nats", "store_junk", "kill", "restart_nats"]
    assert batches(order, 1) == [[name] for name in order]
    assert batches(order, 3) == [["kill", "wipe_nats", "kill"], ["store_junk"], ["restart_nats"]]
