from kubebus.controller.pacing import Pacing
from kubebus_schemas.objects import Key

BUSY, QUIET = Key("ns", "busy"), Key("ns", "quiet")


def test_only_repeats_are_spaced_and_only_while_there_are_many():
    now = [0.0]
    pacing = Pacing(lambda: now[0])
    for _ in range(100):
        pacing.reconciled(BUSY, 5)
    assert pacing.delay(BUSY) == 0
    pacing.reconciled(BUSY, 100_000)
    assert (pacing.delay(BUSY), pacing.delay(QUIET)) == (0.5, 0)
    assert pacing.delay(QUIET, running=True) == 0.5
    now[0] = 0.5
    assert pacing.delay(BUSY) == 0
    now[0] = 2.0
    pacing.reconciled(BUSY, 5)
    assert pacing.delay(BUSY) == 0
