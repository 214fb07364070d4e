"""Rendering and planning. No cluster."""

import copy
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kubebus as kb
from kubebus_schemas.apis.sedna import (
    FederatedLearningJob,
    FederatedLearningJobStatus,
    JointInferenceService,
)
from kubebus_schemas.kinds import Pod
from kubebus_services.sedna import inference_plan, learning_pods
from kubebus_services.sedna.learning_plan import (
    LearningOptions,
    plan_if_succeeded,
    plan_pods,
    status_of,
)
from kubebus_services.sedna.learning_pods import PodIdentity, Sources, revision_of
from kubebus_services.sedna.signal_cache import SignalCache
from kubebus_services.sedna.storage import Credentials, Source, Storage
from kubebus_services.sedna.workers import check_name
from tests.integration.sedna.specs import (
    env_of,
    host_mounts,
    inference_spec,
    learning_spec,
    pod_spec,
    template,
    trainers,
)

NOW = datetime(2025, 1, 1, tzinfo=UTC)
OPTIONS = LearningOptions()


def owner(kind, spec, name="x"):
    metadata = {"name": name, "namespace": "n", "uid": "u"}
    return msgspec.convert({"metadata": metadata, "spec": spec}, kind)


def edge_deployment(url="/m/a", stored=(), **edge):
    service, model = owner(JointInferenceService, inference_spec(edge)), Source(url, "url")
    return inference_plan.children_of(service, model, model, OPTIONS, stored)[2].manifest


def stored(*urls, writes=False):
    storage = Storage()
    for index, url in enumerate(urls):
        source = url if isinstance(url, Source) else Source(url, "the.field")
        storage.add(f"URL_{index}", source, writes=writes)
    return storage


@pytest.mark.parametrize(
    ("url", "value", "host_path", "mount", "download"),
    [
        (
            "/etc/big.pb",
            "/home/data/etc/big.pb",
            {"path": "/etc/big.pb", "type": "File"},
            "/home/data/etc/big.pb",
            None,
        ),
        ("/d//f/", "/home/data/d/f", {"path": "/d/f"}, "/home/data/d/f", None),
        ("/model/", "/home/data/model", {"path": "/model"}, "/home/data/model", None),
        ("/a?#%", "/home/data/a?#%", {"path": "/a?#%"}, "/home/data/a?#%", None),
        ("s3://b/m/", "/downloads/b/m", None, "/downloads", ["s3://b/m", "/downloads/b/"]),
        (
            "https://me:pw@h:8/a.pb?to=/",
            "/downloads/h:8/a.pb",
            None,
            "/downloads",
            ["https://me:pw@h:8/a.pb?to=/", "/downloads/h:8/"],
        ),
        ("hdfs://h/a/", "hdfs://h/a/", None, None, None),
        ("", None, None, None, None),
    ],
)
def test_a_url_becomes_a_variable_with_its_volume_or_download(
    url, value, host_path, mount, download
):
    deployment = edge_deployment(url)
    spec = pod_spec(deployment)
    assert env_of(deployment).get("MODEL_URL") == value
    assert ("DATA_PATH_PREFIX" in env_of(deployment)) == bool(host_path)
    assert spec.get("volumes", [{}])[0].get("hostPath") == host_path
    mounted = spec["containers"][0].get("volumeMounts", [{}])[0]
    assert (mounted.get("mountPath"), mounted.get("readOnly", False)) == (mount, bool(mount))
    assert spec.get("initContainers", [{}])[0].get("args") == download


@pytest.mark.parametrize(
    "url",
    ["m/a", "/", "/a/../b", "/a\n", "://h", "s3:/b", "http://[", "http://h:x/", "s3://b/../../pw"],
)
def test_an_unusable_url_is_named_by_its_field_and_not_quoted(url):
    with pytest.raises(kb.Stalled, match=r"^the\.field ") as raised:
        stored(url)
    assert (raised.value.reason, "pw" in raised.value.message) == ("InvalidSpec", False)


def test_each_host_path_has_one_volume_with_a_name_of_its_own():
    storage = stored("/model/a", "/model", "/model/b", "/a-b/f", "/a/b/f", writes=True)
    volumes = storage.volumes()
    assert [each["hostPath"]["path"] for each in volumes] == ["/model/", "/a-b/", "/a/b/"]
    assert len({each["name"] for each in volumes}) == 3


def test_each_secret_has_one_initializer():
    one, two = Credentials("one", "http://1"), Credentials("two", "http://2")
    sources = [Source(f"s3://b/{n}", "", keys) for n, keys in enumerate([one, two, one])]
    assert [
        (each["name"], each["args"][::2], env_of(each)["S3_ENDPOINT_URL"])
        for each in stored(*sources).initializers("image")
    ] == [
        ("storage-initializer", ["s3://b/0", "s3://b/2"], "http://1"),
        ("storage-initializer-2", ["s3://b/1"], "http://2"),
    ]


def test_the_users_template_passes_through_and_is_not_changed():
    env = [{"name": name, "value": "mine"} for name in ("MODEL_URL", "OWN", "OWN")]
    pod = {"hostNetwork": False, "initContainers": [{"name": "first"}], "novel": 1}
    given = template(env=env, pod=pod) | {"metadata": {"labels": {"team": "a"}}}
    before = copy.deepcopy(given)
    deployment = edge_deployment("s3://b/a", template=given, hardExampleMining={"name": "$(OWN)"})
    spec, variables = pod_spec(deployment), env_of(deployment)
    assert given == before
    assert (variables["MODEL_URL"], variables["OWN"]) == ("/downloads/b/a", "mine")
    assert (variables["HEM_PARAMETERS"], variables["HEM_NAME"]) == ("null", "$$(OWN)")
    assert [each["name"] for each in spec["initContainers"]] == ["first", "storage-initializer"]
    assert (spec["hostNetwork"], spec["novel"], "dnsPolicy" in spec) == (False, 1, False)
    assert deployment["spec"]["template"]["metadata"]["labels"]["team"] == "a"
    assert "replicas" not in deployment["spec"]


@pytest.mark.parametrize(
    ("given", "expected_text"),
    [
        ({}, r"template is not valid: .*'spec'"),
        (template() | {"nodeName": "n"}, "template is not valid: .*'nodeName'"),
        (template() | {"metadata": {"label": {}}}, r"template\.metadata is not valid: .*'label'"),
        (template(env={"A": "b"}), r"template\.spec\.containers\[0\]\.env is not valid"),
        (template(volumeMounts=[{"mountPath": "/home/data/m/a"}]), "use another mountPath"),
    ],
)
def test_an_unusable_template_is_named(given, expected_text):
    with pytest.raises(kb.Stalled, match=expected_text):
        edge_deployment(template=given)


@pytest.mark.parametrize(
    ("plan", "suffix"), [(inference_plan, "-Cloud-svc"), (learning_pods, "-aggregation")]
)
def test_a_name_must_leave_room_for_those_made_from_it(plan, suffix):
    longest = "a" * (63 - len(suffix))
    check_name(owner(FederatedLearningJob, learning_spec(), longest), plan.MAX_NAME_LENGTH)
    for name in (f"{longest}a", "a.b", "1a"):
        with pytest.raises(kb.Stalled, match=r"metadata\.name"):
            check_name(owner(FederatedLearningJob, learning_spec(), name), plan.MAX_NAME_LENGTH)


def revision(options=OPTIONS, running=(), **changes):
    job = owner(FederatedLearningJob, learning_spec(trainingWorkers=trainers(1, **changes)))
    return revision_of(job, Sources(Source("s3://b/m", ""), [Source("/d/f", "")]), options, running)


def pod_of(manifest, phase="Running", deleting=False):
    times = {"creationTimestamp": NOW, "deletionTimestamp": NOW if deleting else None}
    metadata = manifest["metadata"] | times | {"finalizers": []}
    return msgspec.convert({"metadata": metadata, "status": {"phase": phase}}, Pod)


def pods_of(wanted, *phases, attempt=0):
    workers = zip(wanted.workers, phases, strict=True)
    return [pod_of(wanted.pod(worker, "run", attempt), phase) for worker, phase in workers]


@pytest.mark.parametrize(
    ("model", "pretrained", "dataset", "expected"),
    [
        ("/m/a.pb", "/p/a.pb", "/d/a.txt", {"/m/": "rw", "/p/a.pb": "ro", "/d/": "ro"}),
        ("/m/a.pb", "/m/b.pb", "/m/images", {"/m/": "rw", "/m/b.pb": "ro", "/m/images": "ro"}),
        ("/m/a.pb", "/m/a.pb", "/m/a.txt", {"/m/": "rw"}),
        ("/d/m/a", "/d/m/a/start.pb", "/d/a.txt", {"/d/m/": "rw", "/d/": "ro"}),
        ("/model", "/start", "/a.txt", {"/model": "rw", "/start": "ro", "/a.txt": "ro"}),
    ],
)
def test_a_trainer_can_write_only_where_it_saves_its_model(model, pretrained, dataset, expected):
    job = owner(FederatedLearningJob, learning_spec(1))
    data = Source(dataset, "", is_index=dataset.endswith(".txt"))
    sources = Sources(Source(model, ""), [data], Source(pretrained, ""))
    assert host_mounts(revision_of(job, sources, OPTIONS).workers[1].template) == expected


def test_a_new_option_of_the_controller_reaches_new_pods_and_restarts_no_job():
    options = LearningOptions(lc_server="http://localhost:1", storage_initializer_image="new:v2")
    moved = revision(options)
    assert env_of(moved.workers[1].template)["LC_SERVER"] == options.lc_server
    assert not plan_pods(
        moved, pods_of(revision(), "Running", "Running"), "", options, NOW
    ).from_scratch


def test_trainers_may_write_to_what_was_downloaded():
    mounts = revision().workers[1].template["spec"]["containers"][0]["volumeMounts"]
    assert {"name": "sedna-storage-initializer", "mountPath": "/downloads"} in mounts


@pytest.mark.parametrize(("attempt", "seconds"), [(0, 10), (1, 20), (2, 40)])
def test_each_replacement_waits_twice_as_long(attempt, seconds):
    wanted, due = revision(), NOW + timedelta(seconds=seconds)
    pods = pods_of(wanted, "Running", "Failed", attempt=attempt)
    early = plan_pods(wanted, pods, "other", OPTIONS, NOW)
    assert (early.creations, early.wake_at) == ([], due)
    ((_, manifest),) = plan_pods(wanted, pods, "other", OPTIONS, due).creations
    assert PodIdentity.of(pod_of(manifest)) == PodIdentity.of(pods[1])._replace(
        attempt=str(attempt + 1)
    )


def test_a_pod_that_is_never_to_restart_is_not_replaced():
    wanted = revision(pod={"restartPolicy": "Never"})
    plan = plan_pods(wanted, pods_of(wanted, "Running", "Failed"), "run", OPTIONS, NOW)
    assert (plan.result.type, plan.creations) == ("Failed", [])


def test_without_its_references_only_the_success_of_this_specs_workers_ends_a_job():
    wanted, edited = revision(), revision(batch_size="16")
    done = pods_of(wanted, "Succeeded", "Succeeded")
    assert plan_if_succeeded(wanted.job, done).result.type == "Complete"
    assert plan_if_succeeded(wanted.job, pods_of(wanted, "Running", "Succeeded")) is None
    assert plan_if_succeeded(wanted.job, done[1:]) is None
    assert plan_if_succeeded(edited.job, done) is None


PHASES = st.sampled_from(["Pending", "Running", "Succeeded", "Failed"])
REVISIONS = {size: revision(batch_size=size) for size in ("32", "16")}
PLACES = st.tuples(st.sampled_from(list(REVISIONS)), st.integers(0, 1), st.integers(0, 3))


@given(st.dictionaries(PLACES, st.tuples(PHASES, st.booleans()), max_size=6))
def test_no_set_of_pods_leads_to_a_duplicate_or_a_wrong_result(found):
    wanted, pods = REVISIONS["32"], []
    for (batch_size, index, attempt), state in found.items():
        made_from = REVISIONS[batch_size]
        pods.append(pod_of(made_from.pod(made_from.workers[index], "run", attempt), *state))
    plan = plan_pods(wanted, pods, "run", OPTIONS, NOW + timedelta(days=1))
    status, conditions = status_of(FederatedLearningJobStatus(), plan, [], None, NOW)

    counted = [(*place, phase) for place, (phase, deleting) in found.items() if not deleting]
    counted = [each[1:] for each in counted if each[0] == "32"]
    assert status.active + status.succeeded + status.failed == len(counted)
    assert not {each["metadata"]["name"] for _, each in plan.creations} & {p.name for p in pods}
    assert all(pod.deleting or PodIdentity.of(pod).revision != wanted.hash for pod in plan.old_pods)
    if status.phase == "Succeeded":
        assert {index for index, _, phase in counted if phase == "Succeeded"} == {0, 1}
    assert (status.phase == "Failed") == any(each[1:] == (3, "Failed") for each in counted)
    assert sum(each.holds for each in conditions) == 1


def test_an_agent_keeps_only_the_most_recently_used_signals():
    class Signals(dict):
        def signal(self, _, key, value):
            self[key] = value

        def withdraw(self, _, key):
            del self[key]

    sent = Signals()
    cache = SignalCache(sent, None, 2)
    for key in "abac":
        cache.put(key, key.upper())
    assert (sent, cache.get("b")) == ({"a": "A", "c": "C"}, None)


def test_the_spec_hashes_are_those_of_the_last_release():
    """If this changes, an upgrade rolls every service and restarts every job's training."""

    def spec_hash(*stored):
        return edge_deployment(stored=stored)["metadata"]["annotations"][inference_plan.SPEC_HASH]

    assert (revision().hash, spec_hash()) == ("a6f9672da6", "5a23a99d4a")
    job, service = "013781b4da", "a627a6d5b0"  # with writable mounts
    assert (revision(running=[job]).hash, spec_hash(service)) == (job, service)


def test_a_jobs_plan_encodes_bytes_in_proportion_to_its_trainers(monkeypatch):
    def encoded_bytes(count):
        sizes.clear()
        job = owner(FederatedLearningJob, learning_spec(count=count))
        sources = Sources(Source("/m/a", "url"), [Source("/d/a", "url")] * count)
        plan = plan_pods(revision_of(job, sources, OPTIONS), [], "run", OPTIONS, NOW)
        assert len(plan.creations) == count + 1
        return sum(sizes)

    def measured(*parts):
        sizes.append(len(msgspec.json.encode(parts)))
        return digest(*parts)

    sizes, digest = [], learning_pods.digest
    monkeypatch.setattr(learning_pods, "digest", measured)
    assert encoded_bytes(200) < 11 * encoded_bytes(20)


def test_a_job_may_have_a_thousand_trainers_and_no_more():
    learning_pods.check_trainers(owner(FederatedLearningJob, learning_spec(count=1000)))
    with pytest.raises(kb.Stalled, match="has 1001 trainers; use 1000 at most"):
        learning_pods.check_trainers(owner(FederatedLearningJob, learning_spec(count=1001)))


def test_a_url_or_endpoint_that_would_swell_every_worker_is_refused():
    assert stored("/" + "a" * 4095).variables
    with pytest.raises(kb.Stalled, match=r"the\.field has over 4096 characters"):
        stored("/" + "a" * 4096)
    with pytest.raises(kb.Stalled, match="s3-endpoint of Secret 'keys' has over 4096 characters"):
        stored(Source("s3://b/m", "url", Credentials("keys", "a" * 4097)))
