"""How the commands and the page read a status."""

from datetime import timedelta

import pytest
from rich.cells import cell_len

from kubebus.cli.live_table import table_lines
from kubebus.cli.times import parse_since
from kubebus.runtime.clock import now
from kubebus.runtime.errors import KubebusError
from kubebus_schemas.apis.fleet.cluster import MemberCluster
from kubebus_schemas.apis.fleet.placement import ClusterResourcePlacement
from kubebus_schemas.apis.sedna import JointInferenceService
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.feed import Reporter
from kubebus_schemas.kinds import Deployment, Pod
from kubebus_schemas.status.display import changes, summary
from kubebus_schemas.status.health import health_of
from tests.support.feeds import THINGS, event_of, stored

NONE_READY = {"observedGeneration": 1, "replicas": 8}


def having(*conditions, **fields):
    names = ("type", "status", "reason", "message")
    listed = [dict(zip(names, each.split(), strict=False)) for each in conditions]
    return {"observedGeneration": 1, "conditions": listed} | fields


@pytest.mark.parametrize("api", [CollaSet.api, Deployment.api])
def test_zeros_are_shown(api):
    assert summary(stored(NONE_READY, api)).startswith("ready=0/8 updated=0 available=0")
    _, header, row = table_lines([event_of(NONE_READY, api)], 120, 24)
    shown = dict(zip(header.split(), row.split(), strict=False))
    assert [shown[each] for each in ("READY", "UPDATED", "AVAILABLE")] == ["0/8", "0", "0"]
    assert summary(stored({"free": 0})) == "free=0"


@pytest.mark.parametrize("width", [40, 80, 200])
def test_the_tables_fit_the_terminal_and_keep_the_kind_and_its_first_column(width):
    clusters = [{"clusterName": "a"} | having("Available True"), {"clusterName": "b"}]
    placed = having(f"Applied False Refused {'語' * 300}\x1b[2J", placementStatuses=clusters)
    events = [event_of(NONE_READY, CollaSet.api, name=f"{n}-{'x' * 240}") for n in range(50)]
    events.append(event_of(placed, ClusterResourcePlacement.api, name="shop"))
    lines = table_lines(events, width, 24)
    assert (max(map(cell_len, lines)) <= width, len(lines) <= 24) == (True, True)
    assert lines[0] == "ClusterResourcePlacement"
    assert lines[2].split()[:2] == ["shop", "1/2"]
    assert ("0/8" in lines[6], "more; narrow" in lines[-1]) == (True, True)
    assert "\x1b" not in "".join(lines)


@pytest.mark.parametrize(
    ("api", "status", "state"),
    [
        (CollaSet.api, having("Ready False RollingOut", "Reconciling True"), "progressing"),
        (CollaSet.api, having("Available False ReplicasStarting"), "progressing"),
        (CollaSet.api, having("Available False MinimumReplicasUnavailable"), "failing"),
        (CollaSet.api, having("Progressing False ProgressDeadlineExceeded"), "failing"),
        (CollaSet.api, having("Ready True", replicas=8, updatedReplicas=1), "healthy"),
        (CollaSet.api, having("Ready True", observedGeneration=0), "progressing"),
        (Deployment.api, having("Available True", replicas=2), "progressing"),
        (JointInferenceService.api, having("Pending False", "Failed False"), "healthy"),
        (JointInferenceService.api, having("Running False", "Pending True NoModel"), "failing"),
        (JointInferenceService.api, having("Pending True WorkersStarting"), "progressing"),
        (MemberCluster.api, having("Healthy Unknown MemberAgentSilent"), "failing"),
        (THINGS, having("Ready Unknown"), "progressing"),
        (THINGS, having("Ready True", "Degraded True"), "failing"),
        (THINGS, having("AbleToScale True", "ScalingLimited False"), "healthy"),
        (Pod.api, having("Ready False PodCompleted", "ContainersReady False"), "healthy"),
        (Pod.api, having("Ready False ContainersNotReady"), "failing"),
        (THINGS, {}, "healthy"),
    ],
)
def test_a_failure_is_told_from_work_under_way(api, status, state):
    assert health_of(stored(status, api)).state == state


def test_a_change_names_what_differs():
    before = event_of(having("Ready True", "Old True", size=1))
    after = having("Ready False Full no-room", "Stalled True Full no-room", size=2, items=[1])
    assert changes(before, event_of(after, generation=2, labels={"a": "b"})) == [
        "spec edited (generation 2)",
        "label a none → b",
        "size 1 → 2",
        "items none → (1 item)",
        "Ready=False Stalled=True (Full: no-room)",
        "Old removed",
    ]
    assert changes(before, event_of(before.data.status, reporters=(Reporter("a", 1),))) == []
    assert changes(before, event_of({}, uid="other")) == ["created: no status yet"]


def test_since_takes_a_duration_or_a_time():
    assert now() - timedelta(hours=25) >= parse_since("1d1h1s") > now() - timedelta(hours=26)
    assert parse_since("2020-01-31T22:00:00+01:00").timestamp() == 1580504400
    assert parse_since("999999999999d").year == 1970
    for wrong in ("", "yesterday", "-1h", "9999-01-01T00:00:00Z"):
        with pytest.raises(KubebusError, match="--since"):
            parse_since(wrong)
