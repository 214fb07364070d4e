"""A large placement is planned with linear work, written in steps, and has a status that fits."""

import msgspec
import pytest

from kubebus_schemas.apis.fleet.placement import RollingUpdate
from kubebus_schemas.apis.fleet.work import Work
from kubebus_services.placement.manifests import manifests_of, split
from kubebus_services.placement.rollout import BindingInfo, plan_rollout
from kubebus_services.placement.status import RolloutResult
from kubebus_services.placement.step import MAX_WRITES, Step
from kubebus_services.placement.works import Works
from tests.support.operations import lines_run
from tests.unit.placement.test_status import PLACEMENT, WORKS, progress, status_of, work

AVAILABLE = RolloutResult(True, progress(0, [work(name, 0) for name in WORKS]))
FAILED = RolloutResult(True, progress(0, [work(name, 0, applied="False") for name in WORKS]))


def rollout_cost(size, surge=1):
    states = ("Bound", "Scheduled", "Unscheduled")
    bindings = [BindingInfo(f"m{n}", states[n % 3], "Ready", has_works=True) for n in range(size)]
    return lines_run(plan_rollout, bindings, 2_000_000_000, RollingUpdate("25%", surge))


def status_cost(size):
    results = {f"m{number}": AVAILABLE for number in range(size)}
    return lines_run(status_of, 0, results, ["tainted"], 2_000_000_000)


def snapshot_cost(size):
    documents = [
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "a", "name": f"c{n}"}}
        for n in range(size)
    ]
    return lines_run(lambda: split(manifests_of(documents)))


@pytest.mark.parametrize("cost", [rollout_cost, status_cost, snapshot_cost])
def test_planning_is_linear(cost):
    assert cost(1000) < 4.4 * cost(250)


def test_a_rollouts_work_does_not_depend_on_its_budget():
    assert rollout_cost(100, surge=999_999_999) == rollout_cost(100)


def test_the_status_of_thousands_of_clusters_fits_in_etcd_and_lists_the_failed_one():
    results = {f"m{number:04}": AVAILABLE for number in range(4000)} | {"m3999": FAILED}
    fields, conditions = status_of(0, results)
    assert len(msgspec.json.encode(fields)) < 1.3 * 2**20
    names = [each.cluster_name for each in fields.placement_statuses]
    assert (names == sorted(names), len(names) > 1000, names[-1]) == (True, True, "m3999")
    assert "not on 1 of 4000 clusters (m3999)" in conditions[-1].message


async def nothing():
    pass


async def test_a_full_step_starts_nothing_more_and_refused_writes_do_not_fill_it():
    step, written = Step(), []

    async def refuse():
        raise PermissionError

    async def write(number):
        try:
            await step.counted(refuse() if number < 1000 else nothing())
            written.append(number)
        except PermissionError:
            pass

    await step.run(write, range(4000))
    await step.run(write, [9999])
    assert (step.full, written) == (True, list(range(1000, 1000 + MAX_WRITES)))


async def test_an_outage_ends_a_step():
    step, tried = Step(), []

    async def fail(number):
        tried.append(number)
        raise ConnectionError

    with pytest.raises(ConnectionError):
        await step.run(fail, range(4000))
    assert len(tried) == MAX_WRITES


async def test_a_reconcile_keeps_no_manifests_of_the_works_that_it_writes():
    async def response():
        spec = {"workload": {"manifests": [{"data": "x" * 100_000}]}}
        return msgspec.convert({"metadata": {"name": "app-work"}, "spec": spec}, Work)

    works = Works(None, Step(), PLACEMENT, "m1")
    await works._write(response())
    assert len(msgspec.json.encode(works.by_name["app-work"])) < 1000
