"""No content of a delivery stops an agent, and no result of a member fills the hub's status."""

import asyncio
from unittest.mock import Mock

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import kubebus as kb
from kubebus_schemas.apis.fleet.work import Work
from kubebus_schemas.apis.karmada.cluster import Cluster, ClusterSpec
from kubebus_schemas.apis.work import Identifier
from kubebus_schemas.core.objects import ObjectMeta
from kubebus_services.membership.agent import work_manager
from kubebus_services.membership.agent.endpoint_slices import _requested_services
from kubebus_services.membership.agent.manifests import manifests_of
from kubebus_services.membership.agent.recreation import job_run_id
from kubebus_services.membership.agent.sync import BatchSync
from kubebus_services.membership.encryption import decrypt, encrypt, public_key_of
from kubebus_services.membership.hub.health import AgentSignals, karmada_status
from kubebus_services.membership.hub.work_status import status_of
from kubebus_services.membership.protocol import (
    AGENT_KEY_ANNOTATION,
    ClusterInfo,
    ConditionResult,
    Delivery,
    ManifestResult,
    WorkRequest,
    WorkResult,
    WorkVersion,
)
from tests.unit.membership.test_decisions import KEY, START, WORK

PRIVATE_KEY = X25519PrivateKey.generate()
APPLY = WorkVersion(1, "apply")

words = st.sampled_from(["name", "namespace", "annotations", "scaleTargetRef", "template", "a", ""])
values = st.recursive(
    st.none() | st.integers(0, 9) | words | st.just("x" * 5000),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=3),
    max_leaves=6,
)
kinds = [
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
    ("batch/v1", "Job"),
    ("v1", "Secret"),
    ("networking.karmada.io/v1alpha1", "MultiClusterService"),
]
manifests = st.builds(
    lambda kind, rest: {"apiVersion": kind[0], "kind": kind[1]} | rest,
    st.sampled_from(kinds),
    st.fixed_dictionaries(
        {"metadata": values | st.fixed_dictionaries({"name": values, "namespace": values})},
        optional={"spec": values, "type": values},
    ),
)


@given(st.binary(max_size=40) | st.binary(min_size=32, max_size=32), st.binary(max_size=60))
def test_a_junk_envelope_is_refused(key, ciphertext):
    with pytest.raises(kb.KubebusError, match="it was dropped"):
        decrypt(Delivery("run", key, ciphertext), PRIVATE_KEY)


@pytest.mark.parametrize(
    "content",
    [
        WorkRequest(
            WORK, APPLY, manifests=(msgspec.Raw(b'{"a":' * 50_000 + b"1" + b"}" * 50_000),)
        ),
        WorkRequest(replace(WORK, uid="u" * 2**20), APPLY),
        WorkRequest(replace(WORK, name="../secrets"), APPLY),
        msgspec.Raw(b'{"work": "\xff"}'),
    ],
    ids=["nested", "long UID", "path", "not UTF-8"],
)
def test_junk_in_a_valid_envelope_is_refused(content):
    with pytest.raises(kb.KubebusError, match="it was dropped"):
        decrypt(encrypt(content, public_key_of(PRIVATE_KEY), "run"), PRIVATE_KEY)


@given(st.lists(manifests, max_size=3))
def test_what_an_agent_computes_for_a_whole_work_survives_any_manifest(manifests):
    request = WorkRequest(WORK, APPLY, manifests=tuple(manifests))
    BatchSync(Mock(), [request], incomplete=False)
    for each in manifests_of(request):
        assert each.wave >= 0
        assert not each.is_job or job_run_id(each)
    assert all(0 < len(part) <= 63 for key in _requested_services({"u": request}) for part in key)


async def test_a_work_that_cannot_be_synced_is_a_problem_and_stops_no_other(monkeypatch):
    synced = asyncio.Event()

    class Sync:
        def __init__(self, state, requests, incomplete):
            self.progress = {}
            if requests[0].work.name == "junk":
                raise RecursionError

        async def run(self):
            synced.set()

    monkeypatch.setattr(work_manager, "BatchSync", Sync)
    agent = Mock()
    works = work_manager.WorkManager(agent, "run", "kubebus-system", 15, Mock())
    for name in ("junk", "fine"):
        works.receive(WorkRequest(replace(WORK, name=name, uid=name), APPLY))
    async with asyncio.timeout(10), kb.alongside(works.run()):
        await synced.wait()
    assert agent.problem.call_args.args[0] == "Work junk"


def test_enormous_texts_in_a_result_give_a_small_status():
    long = "x" * 2**20
    manifest = ManifestResult(
        Identifier(0, kind=long, name=long), ConditionResult(False, long, long)
    )
    work, result = (
        Work(metadata=ObjectMeta(generation=1)),
        WorkResult(WORK, "run", APPLY, (manifest,)),
    )
    status = status_of(work, result, START)
    assert len(msgspec.json.encode(status)) < 4096
    assert status_of(replace(work, status=status), result, START.replace(year=2031)) == status


@pytest.mark.parametrize(("length", "stored"), [(1, "v"), (2**21, "")])
def test_a_description_of_the_cluster_is_stored_only_if_it_fits(length, stored):
    metadata = ObjectMeta(annotations={AGENT_KEY_ANNOTATION: KEY})
    cluster = Cluster(metadata=metadata, spec=ClusterSpec(sync_mode="Pull"))
    signals = AgentSignals(START, 0, info=ClusterInfo("run", KEY, "v" * length))
    assert karmada_status(cluster, signals, 40).status.kubernetes_version == stored
