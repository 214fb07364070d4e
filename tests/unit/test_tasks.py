import asyncio

import pytest

from kubebus.telemetry import health
from kubebus.timing import alongside, together


async def test_work_that_is_cancelled_by_accident_does_not_vanish():
    abandoned = asyncio.Future()
    abandoned.cancel()

    async def work():
        await abandoned

    with pytest.raises(RuntimeError, match=r"work at .* was cancelled by accident"):
        async with alongside(work()):
            await asyncio.Future()


async def test_one_failure_stops_no_other_work():
    done = []

    async def work(number):
        done.append(1 / number)

    with pytest.raises(ZeroDivisionError):
        await together(*map(work, (0, 1, 2)), limit=1)
    assert done == [1, 0.5]


def test_a_loop_that_stops_pulsing_fails_both_probes(monkeypatch):
    state = health.Health()
    state.pulse("watch of pods")
    assert state.stuck() == []
    monkeypatch.setattr(health, "_STUCK_SECONDS", -1)
    assert state.stuck() == state.unready() == ["watch of pods is stuck"]
