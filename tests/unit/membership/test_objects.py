"""What the agent decides about one object, without I/O."""

import pytest

import kubebus as kb
from kubebus_services.membership.agent.availability import availability
from kubebus_services.membership.agent.manifests import Identity, ManifestError, manifests_of
from kubebus_services.membership.agent.progress import Progress
from kubebus_services.membership.agent.retained_fields import (
    with_members_replicas,
    with_members_values,
)
from kubebus_services.membership.agent.service_conflicts import check_compatible
from kubebus_services.membership.protocol import WorkReference, WorkRequest, WorkVersion

YES, NOT_YET, UNKNOWN = "Available", "ManifestNotAvailableYet", "NotTrackable"
ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}
OUTDATED = {"currentRevision": "a", "updateRevision": "b"}
COLLA_SET = "apps.kusionstack.io/CollaSet"


def partition(count):
    return {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": count}}}


def pods(available, updated, **status):
    return {"availableReplicas": available, "updatedReplicas": updated} | status


def daemons(available, updated):
    counts = {"desiredNumberScheduled": 3, "currentNumberScheduled": 3}
    return counts | {"numberAvailable": available, "updatedNumberScheduled": updated}


def conditions_status(**conditions):
    return {"conditions": [{"type": t, "status": str(s)} for t, s in conditions.items()]}


@pytest.mark.parametrize(
    ("kind", "spec", "status", "reason"),
    [
        ("Service", {"type": "ExternalName"}, {}, UNKNOWN),
        ("Service", {"type": "LoadBalancer", "clusterIPs": ["a"]}, {}, NOT_YET),
        ("Service", {"type": "LoadBalancer"}, {"loadBalancer": {"ingress": [{"ip": "a"}]}}, YES),
        (
            "Service",
            {"type": "LoadBalancer"},
            {"loadBalancer": {"ingress": [{"hostname": "a"}]}},
            YES,
        ),
        ("apps/Deployment", {"replicas": 0}, {}, YES),
        ("apps/Deployment", {"replicas": 0}, {"observedGeneration": 1}, NOT_YET),
        ("apps/Deployment", {}, pods(3, 0), NOT_YET),
        ("apps/Deployment", {}, pods(3, 3, unavailableReplicas=1), NOT_YET),
        ("apps/Deployment", {"paused": True}, pods(3, 0), YES),
        ("apps/Deployment", {"paused": True}, pods(2, 0), NOT_YET),
        ("apps/StatefulSet", {"replicas": 0}, OUTDATED, NOT_YET),
        ("apps/StatefulSet", partition(0), pods(3, 3), YES),
        ("apps/StatefulSet", partition(0), pods(3, 2, **OUTDATED), NOT_YET),
        ("apps/StatefulSet", partition(2), pods(3, 1, **OUTDATED), YES),
        ("apps/StatefulSet", partition(2), pods(3, 0, **OUTDATED), NOT_YET),
        ("apps/StatefulSet", partition(2), pods(2, 1, **OUTDATED), NOT_YET),
        ("apps/StatefulSet", partition(9), pods(3, 0, **OUTDATED), YES),
        ("apps/StatefulSet", ON_DELETE, pods(3, 0, **OUTDATED), YES),
        ("apps/StatefulSet", ON_DELETE, pods(2, 0, **OUTDATED), NOT_YET),
        ("apps/DaemonSet", {}, daemons(3, 3), YES),
        ("apps/DaemonSet", {}, daemons(3, 2), NOT_YET),
        ("apps/DaemonSet", ON_DELETE, daemons(3, 0), YES),
        ("apps/DaemonSet", ON_DELETE, daemons(2, 0), NOT_YET),
        ("apps/ReplicaSet", {}, pods(3, 0), YES),
        ("ReplicationController", {}, pods(2, 0), NOT_YET),
        (COLLA_SET, {}, conditions_status(Ready=True), YES),
        (COLLA_SET, {}, conditions_status(Ready=False, Available=True), NOT_YET),
        (COLLA_SET, {"paused": True}, conditions_status(Ready=False, Available=True), YES),
        (COLLA_SET, {}, conditions_status(Update=True), UNKNOWN),
        ("batch/Job", {}, {}, UNKNOWN),
    ],
)
def test_availability(kind, spec, status, reason):
    group, _, kind = kind.rpartition("/")
    document = {"metadata": {"generation": 2}, "spec": {"replicas": 3} | spec}
    document["status"] = {"observedGeneration": 2} | status
    assert availability(group, kind, document).reason == reason


def hooks(*cas):
    configs = ({"clientConfig": {"caBundle": ca} if ca else {}} for ca in cas)
    return {"webhooks": [{"name": str(at)} | each for at, each in enumerate(configs)]}


def claim(size, **spec):
    return {"spec": {"resources": {"requests": {"storage": size}}} | spec}


def account(*names):
    return {"metadata": {"name": "a"}, "imagePullSecrets": [{"name": each} for each in names]}


@pytest.mark.parametrize(
    ("kind", "wanted", "live", "applied"),
    [
        (
            "admissionregistration.k8s.io/MutatingWebhookConfiguration",
            hooks("", "ours", ""),
            hooks("injected", "old"),
            hooks("injected", "ours", ""),
        ),
        ("PersistentVolumeClaim", claim("1Gi"), claim("1500Mi"), claim("1500Mi")),
        (
            "Namespace",
            {"metadata": {"annotations": {}}},
            {"metadata": {"annotations": {"openshift.io/sa.scc.mcs": "s0:c1", "other": "x"}}},
            {"metadata": {"annotations": {"openshift.io/sa.scc.mcs": "s0:c1"}}},
        ),
        ("PersistentVolumeClaim", claim("2Gi"), claim("1500Mi"), claim("2Gi")),
        ("PersistentVolumeClaim", claim("1e999"), claim("1Gi"), claim("1e999")),
        (
            "PersistentVolumeClaim",
            claim("1Gi"),
            claim("1Gi", storageClassName="a", volumeName="b"),
            claim("1Gi", storageClassName="a", volumeName="b"),
        ),
        (
            "networking.k8s.io/Ingress",
            {"spec": {}},
            {"spec": {"ingressClassName": "a", "rules": []}},
            {"spec": {"ingressClassName": "a"}},
        ),
        (
            "ServiceAccount",
            account("b"),
            account("c", "a-dockercfg-x"),
            account("b", "a-dockercfg-x"),
        ),
    ],
)
def test_a_members_own_values_are_kept(kind, wanted, live, applied):
    group, _, kind = kind.rpartition("/")
    assert with_members_values(Identity(group, kind, kb.Key("", "a")), wanted, live) == applied


@pytest.mark.parametrize(
    ("wanted", "live", "edited", "applied"),
    [(1, 3, True, 3), (0, 3, True, 3), (2, 0, False, 0), (2, 0, True, 2), (None, 0, True, 0)],
)
def test_only_an_edit_starts_an_autoscaled_workload_and_none_stops_it(
    wanted, live, edited, applied
):
    documents = ({"spec": {"replicas": count}} for count in (wanted, live))
    assert with_members_replicas(*documents, edited=edited) == {"spec": {"replicas": applied}}


HTTP, ADMIN = {"name": "http", "port": 80}, {"name": "admin", "port": 81}


@pytest.mark.parametrize(
    ("theirs", "reason"),
    [
        ({"type": "LoadBalancer"}, None),
        ({"selector": None}, None),
        ({"selector": {"app": "web", "zone": "a"}}, None),
        ({"ports": [HTTP | {"protocol": "TCP"}, ADMIN, {"name": "more", "port": 82}]}, None),
        ({"ports": [HTTP]}, "MissingPort"),
        ({"ports": [HTTP | {"port": 443}, ADMIN]}, "ResourceConflict"),
        ({"ports": [HTTP | {"protocol": "UDP"}]}, "ResourceConflict"),
        ({"ports": [{"port": 80}]}, "ResourceConflict"),
        ({"selector": {"app": "other"}}, "ResourceConflict"),
        ({"clusterIP": "None"}, "ResourceConflict"),
        ({"type": "ExternalName"}, "ResourceConflict"),
    ],
)
def test_which_of_a_members_own_services_are_compatible(theirs, reason):
    assert conflict_reason({"selector": {"app": "web"}, "ports": [HTTP, ADMIN]}, theirs) == reason


def test_a_service_without_a_selector_conflicts_with_one_that_has_a_selector():
    assert conflict_reason({"ports": [HTTP]}, {}) is None
    assert (
        conflict_reason({"ports": [HTTP]}, {"selector": {"app": "billing"}}) == "ResourceConflict"
    )


def conflict_reason(spec, theirs):
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec}
    work = WorkReference("karmada", "a", "b", "c")
    (manifest,) = manifests_of(WorkRequest(work, WorkVersion(1, "apply"), manifests=(service,)))
    try:
        check_compatible(manifest, {"spec": spec | theirs})
    except ManifestError as error:
        return error.reason
    return None


def test_a_long_list_of_what_was_left_is_split_into_events_that_fit():
    left = [Identity("", "Secret", kb.Key("n" * 63, f"{at}-" + "x" * 200)) for at in range(30)]
    messages = [each.message for each in Progress(left=dict.fromkeys(left, "why")).events("")]
    assert max(map(len, messages)) < 900
    assert [sum(str(each) in message for message in messages) for each in left] == [1] * 30
