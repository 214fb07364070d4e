"""The judge can fail: each kind of violation, in a history written for it."""

import itertools

import pytest

from tests.chaos.judge import Judge
from tests.support.sets import INSTANCE_ID, partition, template

DRAINED = {"operate.podopslifecycle.kusionstack.io/collaset": "1"}
TYPE = "operation-type.podopslifecycle.kusionstack.io/collaset"


class History:
    def __init__(self):
        self.sets, self.pods, self._versions = [], [], itertools.count(1)
        self.edit(replicas=2, observed=1)
        self.pod("ADDED", "a", 0)
        self.pod("ADDED", "b", 1)

    def _metadata(self, name):
        return {"name": name, "uid": name, "resourceVersion": next(self._versions)}

    def edit(self, replicas=2, observed=1, env=None):
        strategy = partition(0, podUpgradePolicy="InPlaceIfPossible")
        spec = {"replicas": replicas, "template": template(env=env), "updateStrategy": strategy}
        document = {"metadata": self._metadata("web") | {"generation": 9}, "spec": spec}
        self.sets.append(("MODIFIED", document | {"status": {"observedGeneration": observed}}))

    def pod(self, type, name, id, labels=None):
        own = {
            "labels": {INSTANCE_ID: str(id)} | (labels or {}),
            "ownerReferences": [{"uid": "web"}],
        }
        self.pods.append(
            (type, {"metadata": self._metadata(name) | own, "spec": template()["spec"]})
        )

    def verdict(self, late_windows=()):
        return "; ".join(Judge(set(), late_windows).review(self.sets, [], self.pods).violations)


def test_what_was_asked_for_passes():
    history = History()
    history.edit(replicas=1, env=[{"name": "A"}])
    history.pod("DELETED", "b", 1, DRAINED | {TYPE: "scale-in"})
    history.pod("DELETED", "a", 0, DRAINED | {TYPE: "update"})
    history.pod("ADDED", "c", 0)
    assert history.verdict() == ""


@pytest.mark.parametrize(
    ("event", "complaint"),
    [
        (("ADDED", "c", 0), "ID 0 has two live pods"),
        (("ADDED", "c", 2), "created without cause"),
        (("DELETED", "a", 0), "deleted without being drained"),
        (("DELETED", "a", 0, DRAINED | {TYPE: "scale-in"}), "deleted without cause"),
        (("DELETED", "a", 0, DRAINED | {TYPE: "update"}), "deleted without cause"),
    ],
)
def test_what_was_not_is_a_violation(event, complaint):
    history = History()
    history.pod(*event)
    assert complaint in history.verdict()


def test_a_status_that_goes_back_is_a_violation():
    history = History()
    history.edit(observed=3)
    history.edit(observed=2)
    assert "went from 3 to 2" in history.verdict()


def test_a_late_create_is_excused_only_while_one_is_possible():
    history = History()
    history.pod("ADDED", "late", 0)
    assert history.verdict(late_windows=[(4, 4)]) == ""
    assert "two live pods" in history.verdict(late_windows=[(5, 9)])
