import pytest

from kubebus.cli.times import parse_timeout
from kubebus.feed.goals import Goal
from kubebus.registry.services import kinds_of
from kubebus.runtime.errors import KubebusError
from kubebus_schemas.feed import ObjectStatus, Reporter

READY = {"conditions": [{"type": "Ready", "status": "True"}]}
DONE = {"observedGeneration": 2, "replicas": 3, "updatedReplicas": 3, "availableReplicas": 3}


def stored(kind, status, *reporters):
    kind, _, group = {"CollaSet": "CollaSet.apps.kusionstack.io"}.get(kind, kind).partition(".")
    return ObjectStatus(
        f"{group}/v1".lstrip("/"), kind, "a", "b", "uid", 2, "9", {}, status, reporters
    )


@pytest.mark.parametrize(
    ("goal", "data", "desired", "missing"),
    [
        ("condition=ready", stored("Job", READY), None, ""),
        ("condition=Ready=false", stored("Job", READY), None, "Ready is True"),
        ("condition=Ready", None, None, "does not exist"),
        (
            "condition=Ready",
            stored("Site", READY | {"observedGeneration": 1}),
            None,
            "generation 1",
        ),
        ("condition=Ready", stored("Site", READY, Reporter("a", 1)), None, "generation 1"),
        ("condition=Ready", stored("Site", {"conditions": "odd"}), None, "no condition"),
        (
            "condition=Ready",
            stored("Site", {"conditions": [READY["conditions"][0] | {"observedGeneration": 1}]}),
            None,
            "Ready is of generation 1",
        ),
        ("rollout", stored("Deployment", DONE), 3, ""),
        ("rollout", stored("Deployment", DONE), 5, "replicas is 3, not 5"),
        ("rollout", stored("Deployment", DONE | {"replicas": 4}), 3, "replicas is 4"),
        ("rollout", stored("Deployment", {}), 0, "generation 0"),
        ("rollout", stored("StatefulSet", DONE | {"updatedReplicas": 2}), 3, "updatedReplicas"),
        ("rollout", stored("CollaSet", DONE | {"updatedAvailableReplicas": 3}), 3, "no condition"),
        ("rollout", stored("DaemonSet", DONE | {"desiredNumberScheduled": 1}), None, "Scheduled"),
        ("rollout", stored("Site", {}), None, "no condition Ready"),
        ("condition=Ready", stored("Site", READY | {"observedGeneration": "2"}), None, ""),
        ("condition=Ready", stored("Site", READY | {"observedGeneration": "1"}), None, "of gen"),
        ("condition=Ready", stored("Site", READY | {"observedGeneration": "5d7f9c"}), None, ""),
        (
            "condition=Ready",
            stored("Site", {"conditions": [READY["conditions"][0] | {"observedGeneration": "2"}]}),
            None,
            "",
        ),
        ("delete", stored("Site", {}), None, "still exists"),
        ("delete", None, None, ""),
    ],
)
def test_what_is_missing(goal, data, desired, missing):
    said = Goal.parse(goal).missing(data, desired)
    assert missing in said
    assert bool(said) == bool(missing)


def collaset(*conditions, **status):
    true = [{"type": type, "status": "True"} for type in ("Scale", "Update")]
    counts = DONE | {"updatedAvailableReplicas": 3, "conditions": [*true, *conditions]}
    return stored("CollaSet", counts | status)


def test_a_collasets_rollout_ends_with_its_old_pods_and_its_ready_condition():
    goal = Goal.parse("rollout")
    assert goal.missing(collaset(), 3) == ""
    assert "terminatingReplicas is 1" in goal.missing(collaset(terminatingReplicas=1), 3)
    assert "Ready is False" in goal.missing(collaset({"type": "Ready", "status": "False"}), 3)


def test_only_the_current_generations_deadline_makes_a_rollout_stuck():
    exceeded = {"type": "Progressing", "reason": "ProgressDeadlineExceeded", "message": "why"}
    assert Goal.parse("rollout").stuck(collaset(exceeded)) == "why"
    assert Goal.parse("rollout").stuck(collaset(exceeded, observedGeneration=1)) == ""
    assert Goal.parse("rollout", generation=3).stuck(collaset(exceeded)) == ""
    assert Goal.parse("condition=Available").stuck(collaset(exceeded)) == ""


def holding(*types, **fields):
    return fields | {"conditions": [{"type": type, "status": "True"} for type in types]}


PLACED = ["Scheduled", "RolloutStarted", "Overridden", "WorkSynchronized", "Applied", "Available"]
COMPLETE = {
    "CollaSet": holding("Scale", "Update", observedGeneration=2),
    "PodTransitionRule": holding("Ready"),
    "JointInferenceService": holding("Running"),
    "FederatedLearningJob": holding("Complete"),
    "Dataset": {"numberOfSamples": 0},
    "Submarine": holding("Ready"),
    "ClusterResourcePlacement": holding(*(f"ClusterResourcePlacement{each}" for each in PLACED)),
    "ResourcePlacement": holding(*(f"ResourcePlacement{c}" for c in (*PLACED[:4], "DiffReported"))),
    **{
        prefix + kind: status
        for prefix in ("Cluster", "")
        for kind, status in {
            "SchedulingPolicySnapshot": holding("Scheduled"),
            "ResourceBinding": holding("Applied", "Available"),
            "StagedUpdateRun": holding("Initialized", "Succeeded"),
            "ApprovalRequest": holding("Approved"),
            **{k: {} for k in ("ResourceSnapshot", "ResourceEnvelope", "StagedUpdateStrategy")},
            **{k: {} for k in ("ResourceOverride", "ResourceOverrideSnapshot")},
        }.items()
    },
    "ClusterResourcePlacementEviction": holding("Valid", "Executed"),
    "Work": holding("Applied", "Available"),
    "MemberCluster": holding("Joined", "Healthy"),
    "Cluster": holding("Ready"),
    "MultiClusterService": holding("ServiceApplied"),
    "StatusSubscription": holding("Ready"),
    # These have nothing to roll out.
    **{k: {} for k in ("Model", "ResourceContext", "DeliveryCheckpoint")},
    **{f"ClusterResourcePlacement{k}": {} for k in ("Status", "DisruptionBudget")},
}


@pytest.mark.parametrize("api", [k.api for k in kinds_of([])], ids=lambda api: api.resource)
def test_every_kind_that_is_served_has_a_rollout(api):
    def missing(status, generation=2):
        data = stored(f"{api.kind}.{api.group}", status, Reporter("a", generation))
        return Goal.parse("rollout").missing(data, 0)

    assert missing(COMPLETE[api.kind]) == ""
    assert "generation 1" in missing(COMPLETE[api.kind], generation=1)
    assert bool(missing({})) == bool(COMPLETE[api.kind])


def test_a_failed_job_is_not_waited_for():
    failed = {"conditions": [{"type": "Failed", "status": "True", "message": "why"}]}
    assert Goal.parse("rollout").stuck(stored("FederatedLearningJob.sedna.io", failed)) == "why"


@pytest.mark.parametrize("text", ["", "ready", "condition=", "condition=A=maybe", "rollout=1"])
def test_an_invalid_goal_is_refused(text):
    with pytest.raises(ValueError, match="write condition=TYPE"):
        Goal.parse(text)


def test_durations():
    assert [parse_timeout(each) for each in ("0", "1.5", "500ms", "1h30m")] == [0, 1.5, 0.5, 5400]
    for wrong in ("", "-1", "1m30", "soon", "inf"):
        with pytest.raises(KubebusError, match="--timeout cannot be"):
            parse_timeout(wrong)
