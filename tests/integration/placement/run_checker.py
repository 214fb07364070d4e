"""Checks that a run changes a binding only when its stored status allows that."""

from tests.support.sets import conditions


def is_true(part, *types):
    return any(conditions(part).get(each, {}).get("status") == "True" for each in types)


def has_passed(stage, *lists):
    tasks = (task for each in lists for task in stage.get(f"{each}StageTaskStatus", ()))
    return all(is_true(task, "ApprovalRequestApproved", "WaitTimeElapsed") for task in tasks)


def unfinished(stage):
    return [each["clusterName"] for each in stage["clusters"] if not is_true(each, "Succeeded")]


def is_finished(stage):
    return not stage["clusters"] or (not unfinished(stage) and has_passed(stage, "before", "after"))


class RunChecker:
    def __init__(self, counts):
        self._counts, self._runs = counts, {}

    def observe(self, type, run):
        before = self._runs.get(run["metadata"]["uid"], {}).get("status", {})
        self._runs[run["metadata"]["uid"]], status = run, run.get("status", {})
        if ended := conditions(before).get("Succeeded"):
            assert conditions(status)["Succeeded"]["status"] == ended["status"], "a run resumed"
        if is_true(before, "Initialized"):
            used = "resourceSnapshotIndexUsed"
            assert before[used] == status[used], "a run changed its snapshot"

    def check_update(self, binding):
        self._counts["clusters updated by a run"] += 1
        run = self._runs[binding["metadata"]["annotations"]["kubebus.dev/update-run"]]
        status, cluster = run.get("status", {}), binding["spec"]["targetCluster"]
        assert is_true(status, "Initialized"), "a run acted on a plan that was not stored"
        index = binding["spec"]["resourceSnapshotName"].split("-")[-2]
        assert index == status["resourceSnapshotIndexUsed"], "a run gave another snapshot"
        specs = status["stagedUpdateStrategySnapshot"]["stages"]
        for spec, stage in zip(specs, status["stagesStatus"], strict=True):
            if cluster in unfinished(stage):
                limit = spec.get("maxConcurrency", 1)
                if isinstance(limit, str):
                    limit = max(1, int(limit[:-1]) * len(stage["clusters"]) // 100)
                assert has_passed(stage, "before"), f"{cluster} was updated without an approval"
                assert cluster in unfinished(stage)[:limit], f"{cluster} was updated out of turn"
                return
            assert is_finished(stage), f"{cluster} was updated before {stage['stageName']} ended"
        raise AssertionError(f"{cluster} was updated again after it had succeeded")

    def check_removal(self, placement, cluster):
        statuses = (
            r.get("status", {})
            for r in self._runs.values()
            if r["spec"]["placementName"] == placement
        )
        assert any(
            cluster in unfinished(each["deletionStageStatus"])
            and all(map(is_finished, each["stagesStatus"]))
            for each in statuses
            if is_true(each, "Initialized")
        ), f"{cluster} was emptied before the last stage of a run"
