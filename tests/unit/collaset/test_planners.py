"""Single decisions of the planners, on plain values."""

import itertools
import re

import msgspec
import pytest
from msgspec.structs import replace

from kubebus_schemas.apis.kusionstack.instances import Instance
from kubebus_schemas.apis.kusionstack.pod_lifecycle import TransitionRule
from kubebus_schemas.apis.kusionstack.transition_rules import RawRule, why_invalid
from kubebus_schemas.collaset import CollaSet, CollaSetStatus
from kubebus_schemas.kinds import ControllerRevision, PersistentVolumeClaim, Pod
from kubebus_services.collaset.model.canonical import canonical_digest, short_hash
from kubebus_services.collaset.model.claim_templates import claim_manifest, template_hash
from kubebus_services.collaset.model.claimutil import AmbiguousRename, Claims
from kubebus_services.collaset.model.pod_templates import pod_manifest, sequence_name
from kubebus_services.collaset.model.revisions import History, revision_data
from kubebus_services.collaset.scale.scale_out import record_pods
from kubebus_services.collaset.update import in_place
from kubebus_services.pod_lifecycle.approval import decide
from kubebus_services.pod_lifecycle.rule_sets import (
    APPROVED_BY,
    in_approval_order,
    valid_approvals,
    why_over_budget,
)
from tests.support.sets import AVAILABLE, RETAINED, availability, claim_template, manifest, template

HASH = "collaset.kusionstack.io/pvc-template-hash"


def history_of(*specs):
    """A set with the last of these specs, and a revision for each, named r1, r2 and so on."""
    documents = (manifest("ns", **spec) for spec in specs)
    sets = [
        msgspec.convert(each | {"metadata": {"name": "web", "uid": "u"}}, CollaSet)
        for each in documents
    ]
    revisions = [
        {"metadata": {"name": f"r{n}"}, "revision": n, "data": revision_data(each)}
        for n, each in enumerate(sets, 1)
    ]
    last = replace(sets[-1], status=CollaSetStatus(current_revision="r1"))
    return last, History(last, msgspec.convert(revisions, list[ControllerRevision]))


@pytest.mark.parametrize(
    ("older", "new_labels", "marked"),
    [
        ({"PodNameUnused": "true"}, {"podopslifecycle.kusionstack.io/creating": "1"}, 3),
        ({"PodNameUnused": "true"}, {}, 0),
        pytest.param({"PodName": "terminating"}, {}, 3, id="not refused yet"),
    ],
)
def test_an_instance_counts_as_new_once_a_new_one_serves_in_its_place(older, new_labels, marked):
    instances = {0: Instance.parse(older), 3: Instance.parse({"PodJustCreate": "true"})}
    scheduled = {"conditions": [{"type": "PodScheduled", "status": "True"}]}
    pod = {"metadata": {"name": "new", "labels": new_labels}, "status": scheduled}
    record_pods(instances, {3: msgspec.convert(pod, Pod)})
    assert [id for id, each in instances.items() if "PodNeverInService" in each.to_data()] == [
        marked
    ]


@pytest.mark.parametrize("size", ["1Gi", "1024Mi"])
def test_a_claim_templates_hash_is_upstreams(size):
    www = claim_template(size, "www", volumeMode="Filesystem", storageClassName="standard")
    assert template_hash(www) == "594d8857f9"


def test_the_hash_is_of_what_go_would_write():
    source = {"name": "s", "kind": "VolumeSnapshot"}
    given = claim_template("1000M", dataSource=source, selector={"matchLabels": {"b": "", "a": ""}})
    given["metadata"] |= {"annotations": {"to": "a&b"}, "labels": {}}
    assert template_hash(given) == short_hash(
        b'{"metadata":{"name":"data","creationTimestamp":null,"annotations":{"to":"a\\u0026b"}},'
        b'"spec":{"accessModes":["ReadWriteOnce"],"selector":{"matchLabels":{"a":"","b":""}},'
        b'"resources":{"requests":{"storage":"1G"}},'
        b'"dataSource":{"apiGroup":null,"kind":"VolumeSnapshot","name":"s"}},"status":{}}'
    )


def claims_under(sizes, made_at, metadata=None, labels=None, **spec):
    """One claim for ID 0, in a set whose revisions ask for these sizes."""
    specs = ({"volumeClaimTemplates": [claim_template(s)] if s else [], **spec} for s in sizes)
    collaset, history = history_of(*specs)
    claim = claim_manifest(collaset, claim_template(made_at), 0)
    claim["metadata"] |= {"annotations": {}, "finalizers": []}
    claim["metadata"] |= {"ownerReferences": [collaset.controller_reference()]} | (metadata or {})
    claim["metadata"]["labels"] |= labels or {}
    return Claims(collaset, history, [msgspec.convert(claim, PersistentVolumeClaim)])


@pytest.mark.parametrize("labels", [{}, {HASH: "of-another-go"}])
@pytest.mark.parametrize("made_at", ["1Gi", "2Gi", "5Gi"])
@pytest.mark.parametrize("revision", ["r1", "r2"])
def test_an_instance_keeps_its_claim_whatever_template_that_came_from(revision, made_at, labels):
    assert claims_under(["1Gi", "2Gi"], made_at, labels=labels).for_pod(0, revision)["data"]


def mounting(**paths):
    mounts = [{"name": name, "mountPath": path} for name, path in paths.items()]
    claims = [claim_template(name=name) for name in paths]
    return {"template": template(volumeMounts=mounts), "volumeClaimTemplates": claims}


def choices(before, after, removed=()):
    """For each volume of `after`, the template of `before` whose claim it gets."""
    collaset, history = history_of(mounting(**before), mounting(**after))
    claims = []
    for name in before:
        metadata = claim_manifest(collaset, claim_template(name=name), 0)["metadata"]
        labels = metadata["labels"] | ({RETAINED: "TemplateRemoved"} if name in removed else {})
        owners = [collaset.controller_reference()]
        claims.append({"metadata": {"name": name, "labels": labels, "ownerReferences": owners}})
    chosen = Claims(
        collaset, history, msgspec.convert(claims, list[PersistentVolumeClaim])
    ).for_pod(0, "r2")
    return {volume: claim and claim.name for volume, claim in chosen.items()}


@pytest.mark.parametrize(
    ("before", "after", "removed", "mounted"),
    [
        ({"a": "/a"}, {"x": "/a"}, "", {"x": "a"}),
        ({"a": "/a"}, {"x": "/x"}, "", {"x": "a"}),
        ({"a": "/a", "b": "/b"}, {"y": "/b", "x": "/a"}, "", {"x": "a", "y": "b"}),
        ({"a": "/a", "b": "/b"}, {"y": "/y", "x": "/a"}, "", {"x": "a", "y": "b"}),
        ({"a": "/a"}, {"y": "/y", "x": "/a"}, "", {"x": "a", "y": None}),
        ({"a": "/a"}, {"a": "/c", "b": "/b"}, "", {"a": "a", "b": None}),
        ({"a": "/a", "b": "/b"}, {"b": "/b"}, "", {"b": "b"}),
        ({"a": "/a"}, {"x": "/x"}, "a", {"x": None}),
        ({"a": "/a"}, {"a": "/x"}, "a", {"a": "a"}),
    ],
)
def test_which_claim_a_renamed_template_gets(before, after, removed, mounted):
    assert choices(before, after, removed) == mounted


@pytest.mark.parametrize(
    ("before", "after", "doubt"),
    [
        ({"a": "/a", "b": "/b"}, {"x": "/x", "y": "/y"}, "x, y should get the claims of a, b"),
        ({"a": "/a"}, {"a": "/b", "b": "/a"}, "b should get the claims of a"),
    ],
)
def test_a_rename_that_is_ambiguous_is_refused(before, after, doubt):
    with pytest.raises(AmbiguousRename, match=doubt):
        choices(before, after)


NO_LABELS = {"selector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}}
ANOTHER = {"apiVersion": "v1", "kind": "X", "name": "x", "uid": "x", "controller": True}


@pytest.mark.parametrize(
    ("metadata", "labels", "spec", "adopted"),
    [
        ({}, {}, {}, True),
        ({}, {"app": "other"}, {}, False),
        ({}, {"collaset.kusionstack.io/orphaned": "true"}, {}, False),
        ({"ownerReferences": [ANOTHER]}, {}, {}, False),
        ({"deletionTimestamp": "2030-01-01T00:00:00Z"}, {}, {}, False),
        ({}, {}, NO_LABELS, True),
        ({"name": "other-data-bcdfg"}, {}, NO_LABELS, False),
    ],
)
def test_which_claims_are_adopted(metadata, labels, spec, adopted):
    claims = claims_under(["1Gi"], "1Gi", {"ownerReferences": []} | metadata, labels, **spec)
    assert any(claims.for_pod(0, "r1").values()) is adopted
    assert claims.owned(0) == []


@pytest.mark.parametrize("stem", ["a" * 61, "a" * 62, "a" * 251, "a" * 252, "a" * 49 + ".b" * 101])
def test_sequence_names_and_hostnames_fit_and_differ(stem):
    collaset, history = history_of({})
    names, hostnames = set(), set()
    for ending, id in itertools.product("xy", (0, 10, 10**9 - 1)):
        named = replace(collaset, metadata=replace(collaset.metadata, name=stem + ending))
        pod = pod_manifest(named, history, "r1", id, sequence_name(named, id), {}, {})
        names.add(pod["metadata"]["name"])
        hostnames.add(pod["spec"]["hostname"])
    label = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
    assert all(len(each) <= 253 and re.fullmatch(rf"{label}(\.{label})*", each) for each in names)
    assert all(len(each) <= 63 and re.fullmatch(label, each) for each in hostnames)
    assert len(names) == len(hostnames) == 6


@pytest.mark.parametrize(
    ("old", "new", "possible"),
    [
        (template("app:v1", imagePullPolicy="IfNotPresent"), template("app:v2"), True),
        (
            template("app:v1", imagePullPolicy="Always"),
            template("app", imagePullPolicy="Always"),
            True,
        ),
        (template("app:v1", imagePullPolicy="Always"), template("app:v2"), False),
        (template("app:v1", pod={"dnsPolicy": "ClusterFirst"}), template("app:v2"), True),
        (template("app:v1", pod={"dnsPolicy": "Default"}), template("app:v2"), False),
    ],
)
def test_a_default_that_was_written_out_does_not_force_a_recreation(old, new, possible):
    assert (
        in_place.is_possible(history_of({"template": old}, {"template": new})[1], "r1") is possible
    )


def rule_with(**fields):
    return msgspec.convert({"name": "a"} | fields, TransitionRule)


@pytest.mark.parametrize(
    ("policy", "total", "spared"),
    [
        ({"maxUnavailableValue": 0}, 3, 0),
        ({"maxUnavailableValue": "50%"}, 3, 2),
        ({"maxUnavailableValue": "7%"}, 100, 7),
        ({"minAvailableValue": "50%"}, 3, 2),
        ({"minAvailableValue": "29%"}, 100, 71),
        ({"minAvailableValue": 5}, 3, 0),
        ({"maxUnavailableValue": 3, "minAvailableValue": 4}, 5, 1),
        ({"maxUnavailableValue": 1, "minAvailableValue": 1}, 5, 1),
    ],
)
def test_how_many_pods_a_policy_spares(policy, total, spared):
    rule = rule_with(availablePolicy=policy)
    assert sum(not why_over_budget(rule, total, total - out) for out in range(total)) == spared


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({}, "no bound"),
        ({"labelCheck": {}}, "labelCheck is not supported"),
        ({"availablePolicy": {"maxUnavailableValue": 1}, "conditions": ["a"]}, "conditions is not"),
        ({"availablePolicy": {"minAvailablePolicy": {}}}, "minAvailablePolicy is not supported"),
        ({"availablePolicy": {"maxUnavailableValue": -1}}, "'-1'"),
        ({"availablePolicy": {"minAvailableValue": "half"}}, "'half'"),
    ],
)
def test_a_rule_that_cannot_be_evaluated_says_why(fields, reason):
    assert reason in why_invalid(rule_with(**fields))


def test_two_rules_never_wait_for_each_others_choice():
    spec = availability(maxUnavailableValue=1)
    rules = [{"metadata": {"name": name, "uid": name}, "spec": spec} for name in "ba"]
    first, second = ordered = in_approval_order(msgspec.convert(rules, list[RawRule]))

    def waiting(name, since, approved_by):
        labels = {"app": "web", AVAILABLE: "1", "pre-check.podopslifecycle.kusionstack.io/x": since}
        metadata = {"name": name, "labels": labels, "annotations": {APPROVED_BY: approved_by}}
        return msgspec.convert({"metadata": metadata}, Pod)

    early, late = waiting("early", "1000", ""), waiting("late", "2000", "a")
    assert decide(first, ordered, [early, late]).approved == []
    assert decide(second, ordered, [early, late]).approved == [late]
    assert valid_approvals(late, ordered) == ["a"]
    assert valid_approvals(waiting("out-of-turn", "1", "b"), ordered) == []


@pytest.mark.parametrize(
    ("one", "other", "equal"),
    [
        ({"limits": {"cpu": 1}}, {"limits": {"cpu": "1000m"}}, True),
        ({"limits": {"memory": "1Gi"}}, {"limits": {"memory": "1073741824"}}, True),
        ({"limits": {"memory": "1e3"}}, {"limits": {"memory": "1k"}}, True),
        ({"limits": {"memory": "1Gi"}}, {"limits": {"memory": "1G"}}, False),
        ({"resources": {}, "metadata": {"creationTimestamp": None}}, {}, True),
        ({"emptyDir": {}}, {}, False),
        ({"ports": [{"protocol": "TCP", "port": 1}]}, {"ports": [{"port": 1}]}, True),
        ({"ports": [{"protocol": "UDP", "port": 1}]}, {"ports": [{"port": 1}]}, False),
        ({"annotations": {"protocol": "TCP"}}, {}, False),
        ({"value": "1000m"}, {"value": "1"}, False),
        ({"spec": {"storageClassName": ""}}, {"spec": {}}, False),
        ({"nodeSelector": {"gpu": ""}}, {}, False),
        ({"volumes": [{"name": "a", "emptyDir": {}}]}, {"volumes": [{"name": "b"}]}, False),
        (
            template(ports=[{"containerPort": 80, "hostPort": 80}]),
            template(ports=[{"containerPort": 80}]),
            False,
        ),
    ],
)
def test_which_templates_count_as_equal(one, other, equal):
    assert (canonical_digest(one) == canonical_digest(other)) is equal


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        (
            template(pod={"nodeSelector": {}, "tolerations": [], "priorityClassName": ""}),
            template(),
        ),
        (template(workingDir="", stdinOnce=False, imagePullPolicy=""), template()),
        (
            template(volumeMounts=[{"name": "a", "subPath": ""}]),
            template(volumeMounts=[{"name": "a"}]),
        ),
        (
            template(pod={"volumes": [{"name": "a"}, {"name": "b", "nfs": {"readOnly": False}}]}),
            template(pod={"volumes": [{"name": "a", "emptyDir": {}}, {"name": "b", "nfs": {}}]}),
        ),
        (
            template(pod={"hostNetwork": True}, ports=[{"containerPort": 80}]),
            template(pod={"hostNetwork": True}, ports=[{"containerPort": 80, "hostPort": 80}]),
        ),
        (
            template(pod={"serviceAccountName": "a"}),
            template(pod={"serviceAccountName": "a", "serviceAccount": "a"}),
        ),
    ],
)
def test_what_go_drops_from_a_template_or_adds_to_it_makes_no_new_revision(written, stored):
    assert history_of({"template": stored}, {"template": written})[1].is_updated("r1")


@pytest.mark.parametrize(
    ("status", "done"),
    [
        ({}, False),
        ({"imageID": "new"}, True),
        ({"containerID": "c2"}, True),
        ({"imageID": "", "state": {"waiting": {"reason": "ErrImagePull"}}}, False),
        ({"image": "docker.io/library/app:v2"}, True),
        ({"image": "mirror.example/app:v2"}, False),
    ],
)
def test_when_an_in_place_update_is_done(status, done):
    record = {"main": {"latestImage": "app:v2", "lastImageID": "old", "lastContainerID": "c1"}}
    annotation = msgspec.json.encode({"containerStates": record}).decode()
    old = {"name": "main", "image": "app:v1", "imageID": "old", "containerID": "c1"}
    pod = {
        "metadata": {"annotations": {"collaset.kusionstack.io/last-pod-status": annotation}},
        "spec": template("app:v2")["spec"],
        "status": {"containerStatuses": [old | {"state": {"running": {}}} | status]},
    }
    assert in_place.is_done(msgspec.convert(pod, Pod)) is done
