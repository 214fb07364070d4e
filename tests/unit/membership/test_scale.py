"""An agent's work, and the hub's for one Work, are linear in the manifests."""

from unittest.mock import AsyncMock, Mock

import msgspec

from kubebus_schemas.apis.fleet.work import AppliedWork, Work
from kubebus_schemas.apis.work import HOLDERS_ANNOTATION, Identifier
from kubebus_schemas.core.objects import ObjectMeta
from kubebus_services.membership.agent import sync
from kubebus_services.membership.agent.applied_works import AppliedWorks
from kubebus_services.membership.agent.ownership import Holder
from kubebus_services.membership.hub.work_status import status_of
from kubebus_services.membership.protocol import (
    ConditionResult,
    ManifestResult,
    WorkReference,
    WorkRequest,
    WorkResult,
    WorkVersion,
)
from tests.support.operations import lines_run
from tests.unit.membership.test_decisions import START, WORK


def config(name):
    metadata = {"name": name, "annotations": {HOLDERS_ANNOTATION: "a/other"}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}


def record(*names):
    resources = [{"ordinal": 0, "kind": "ConfigMap", "name": name} for name in names]
    document = {
        "metadata": {"name": "other"},
        "spec": {"workName": "other", "workNamespace": "fleet-member-a"},
        "status": {"appliedResources": resources},
    }
    return msgspec.convert(document, AppliedWork)


async def test_another_works_list_is_read_once_to_confirm_it_and_again_to_rule_it_out():
    names, ours = [f"c{number}" for number in range(100)], Holder("ours", "fleet", "", "a")
    records = AppliedWorks(None)
    records.named = AsyncMock(return_value=record(*names))
    for name in names:
        assert (await records.with_holders(config(name), ours)).holders
    assert records.named.await_count == 1
    assert not (await records.with_holders(config("late"), ours)).holders
    records.named.return_value = record("late")
    assert (await records.with_holders(config("late"), ours)).holders


async def test_removing_from_every_part_parses_each_part_a_fixed_number_of_times(monkeypatch):
    monkeypatch.setattr(sync, "manifests_of", parse := Mock(wraps=sync.manifests_of))
    monkeypatch.setattr(sync.Remover, "remove_all", AsyncMock())
    parts = [
        WorkRequest(WorkReference("fleet", "n", name, name), WorkVersion(1, "apply", 0, 50))
        for name in map(str, range(50))
    ]
    batch = sync.BatchSync(Mock(), parts, incomplete=False)
    for part in parts:
        await batch._remove(part, record(), [Identifier(0)])
    assert parse.call_count == 2 * len(parts)


def test_a_works_status_is_linear_in_its_manifests():
    def cost(size):
        failed = ConditionResult(False, "ManifestApplyFailed", "no")
        manifests = tuple(ManifestResult(Identifier(number), failed) for number in range(size))
        result = WorkResult(WORK, "run", WorkVersion(1, "apply"), manifests)
        return lines_run(status_of, Work(metadata=ObjectMeta(generation=1)), result, START)

    assert cost(4000) < 4.4 * cost(1000)
