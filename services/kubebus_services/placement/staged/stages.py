"""Checks a strategy's stages, and puts each picked cluster into one of them. No I/O."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta

from kubebus import KubebusError
from kubebus_schemas.apis.fleet.staged_updates import Stage, StageTask
from kubebus_schemas.core.durations import seconds_in
from kubebus_services.placement.label_selectors import label_selector_errors

Labels = Mapping[str, Mapping[str, str]]
"""Those of each cluster, by its name."""

_LONGEST_WAIT = timedelta(days=365)


class RunFailure(KubebusError):
    """The run cannot be initialized, or cannot go on. It never will."""


def assign(stages: Sequence[Stage], clusters: Labels) -> list[list[str]]:
    """Returns each stage's clusters, in the order in which they are updated."""
    if error := next(_errors(stages), ""):
        raise RunFailure(error)
    assigned, stage_of = [], dict[str, str]()
    for stage in stages:
        selector = stage.label_selector
        names = [
            n for n in sorted(clusters) if selector is not None and selector.matches(clusters[n])
        ]
        for name in names:
            if (earlier := stage_of.setdefault(name, stage.name)) != stage.name:
                raise RunFailure(f"{name} is in the stages {earlier} and {stage.name}; narrow one")
        ranks = {name: _rank(stage, name, clusters[name]) for name in names}
        assigned.append(sorted(names, key=ranks.__getitem__))
    if missing := sorted(clusters.keys() - stage_of.keys()):
        raise RunFailure(f"{missing[0]} is in no stage; label it, or add a stage")
    return assigned


def concurrency(stage: Stage, size: int) -> int:
    limit = stage.max_concurrency
    return limit if isinstance(limit, int) else max(1, int(limit[:-1]) * size // 100)


def wait_time(task: StageTask) -> timedelta:
    """It is zero for a time that cannot be read."""
    try:
        return timedelta(seconds=seconds_in(task.wait_time or ""))
    except (ValueError, OverflowError):
        return timedelta()


def _rank(stage: Stage, cluster: str, labels: Mapping[str, str]) -> int:
    if not (key := stage.sorting_label_key):
        return 0
    if not re.fullmatch("[0-9]+", labels.get(key, "")):
        raise RunFailure(
            f"the stage {stage.name} sorts by {key}; give {cluster} that label, with an integer"
        )
    return int(labels[key])


def _errors(stages: Sequence[Stage]) -> Iterator[str]:
    names = [each.name for each in stages]
    for stage in stages:
        path, limit = f"the stage {stage.name}", stage.max_concurrency
        if names.count(stage.name) > 1:
            yield f"two stages are called {stage.name}; rename one"
        yield from label_selector_errors(path, stage.label_selector)
        if not (
            limit >= 1 if isinstance(limit, int) else re.fullmatch("(100|[1-9][0-9]?)%", limit)
        ):
            yield f"{path}: maxConcurrency takes a count from 1, or a percentage; correct it"
        if any(each.type != "Approval" for each in stage.before_stage_tasks):
            yield f"{path}: beforeStageTasks takes only an Approval; remove the other"
        types = [each.type for each in stage.after_stage_tasks]
        if len(set(types)) < len(types):
            yield f"{path} has two afterStageTasks of one type; remove one"
        for task in stage.after_stage_tasks:
            if task.type == "TimedWait" and not timedelta() < wait_time(task) <= _LONGEST_WAIT:
                yield f"{path}: waitTime must be more than 0s, and at most a year; correct it"
