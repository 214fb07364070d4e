import pytest

from kubebus.controller.debounce import Debouncer
from kubebus_schemas.core.objects import Key

BUSY, QUIET = Key("ns", "busy"), Key("ns", "quiet")


def test_child_changes_are_debounced_only_after_a_recent_reconcile_on_a_busy_replica():
    now = [0.0]
    debouncer = Debouncer(lambda: now[0])
    for _ in range(100):
        debouncer.reconciled(BUSY, 5)
    assert debouncer.delay(BUSY) == 0
    for _ in range(20):
        debouncer.reconciled(BUSY, 500)
    assert (debouncer.delay(BUSY), debouncer.delay(QUIET)) == (0.5, 0)
    assert debouncer.delay(QUIET, running=True) == 0.5
    now[0] = 0.5
    assert debouncer.delay(BUSY) == 0
    now[0] = 2.0
    debouncer.reconciled(BUSY, 5)
    assert debouncer.delay(BUSY) == 0


@pytest.mark.parametrize(("children", "gap"), [(2000, 2.0), (100_000, 5.0)])
def test_an_object_with_thousands_of_children_waits_longer(children, gap):
    now = [0.0]
    debouncer = Debouncer(lambda: now[0])
    debouncer.reconciled(BUSY, children)
    assert debouncer.delay(BUSY) == debouncer.delay(BUSY, running=True) == gap
    debouncer.reconciled(QUIET, 1)
    now[0] = gap - 0.25
    assert (debouncer.delay(BUSY), debouncer.delay(QUIET)) == (0.25, 0)
