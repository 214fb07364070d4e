"""I11: a cache's memory is bounded in bytes, and large objects still read as they are stored."""

import random
import tracemalloc
from typing import Any, ClassVar

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubebus.bus.connection import Bus
from kubebus.cache import large_values
from kubebus.cache.informer import Informer
from kubebus.cache.store import CachedObject, Store
from kubebus.cache.typed import Cache
from kubebus.runtime.settings import Settings
from kubebus_bridge.mirror.index import MirrorIndex
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.core.objects import Key, Object
from kubebus_schemas.kinds import Pod
from kubebus_schemas.wire.subjects import Subjects
from kubebus_schemas.wire.views import Marker, Route, View

SET = Key("ns", "set")
VIEW = View(Pod.api, Route("label", CollaSet.api, labels=("set",)))
STREAM = Subjects("hub").mirror(VIEW.name)
MIB = 2**20


class WholePod(Object):
    api: ClassVar = Pod.api
    spec: dict[str, Any] = {}


@pytest.fixture(autouse=True)
def small_pools(monkeypatch):
    monkeypatch.setattr(large_values, "_typed", large_values._Pool(4 * MIB))
    monkeypatch.setattr(large_values, "_untyped", large_values._Pool(MIB))


def noise(seed, size):
    return random.Random(seed).randbytes(size // 2).hex()


class Pods:
    """A synced cache of one set's pods, which notes each object that it has to fetch."""

    def __init__(self, kind, count, env_seed, annotation_bytes=0):
        self._env_seed, self._annotation_bytes = env_seed, annotation_bytes
        informer, index = Informer(Bus(Settings(), "unconnected"), VIEW), MirrorIndex(VIEW)
        self.cache, self.fetched = Cache(kind, informer, self), []
        informer.set_shards(range(16))
        (consumer,) = informer.consumers
        consumer.put(STREAM.subject("marker"), 1, msgspec.json.encode(Marker(1, "complete")))
        consumer.caught_up(0)
        for number in range(count):
            ((shard, entry),) = index.upsert(self.stored(f"p{number:03}"), 1)
            consumer.put(STREAM.subject(shard, *entry.key), 2, msgspec.json.encode(entry))

    def stored(self, name):
        metadata = {"namespace": "ns", "name": name, "uid": name, "resourceVersion": "1"}
        metadata["labels"] = {"set": SET.name}
        metadata["annotations"] = {"a": noise(name, self._annotation_bytes)}
        env = [{"name": "A", "value": noise(self._env_seed(name), 400_000)}]
        return {"metadata": metadata, "spec": {"containers": [{"name": name, "env": env}]}}

    async def get(self, api, key):
        self.fetched.append(key.name)
        return self.stored(key.name)


@pytest.fixture
def peak_bytes():
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()


async def test_values_that_the_type_lacks_are_evicted_and_never_fetched(peak_bytes):
    pods = Pods(Pod, 100, env_seed=lambda name: f"env of {name}", annotation_bytes=20_000)
    for _ in range(2):
        children = await pods.cache.children(SET)
        assert [pod.metadata.annotations["a"] for pod in children[:2]] == [
            noise(name, 20_000) for name in ("p000", "p001")
        ]
    assert (len(children), pods.fetched) == (100, [])
    assert peak_bytes() < 12 * MIB  # of 40


async def test_a_whole_document_that_was_evicted_is_fetched_once():
    pods = Pods(Pod, 10, env_seed=lambda name: name)
    for name in ("p009", "p000", "p000"):
        assert await pods.cache.document(SET, Key("ns", name)) == pods.stored(name)
    assert pods.fetched == ["p000"]


async def test_the_pods_of_one_template_share_its_values_even_when_decoded(peak_bytes):
    pods = Pods(WholePod, 100, env_seed=lambda name: "template")
    children = await pods.cache.children(SET)
    assert peak_bytes() < 6 * MIB  # of 80
    assert [pod.spec for pod in children] == [pods.stored(pod.name)["spec"] for pod in children]
    assert (len(children), pods.fetched) == (100, [])


async def test_children_that_do_not_fit_are_all_read_with_at_most_one_fetch_each():
    pods = Pods(WholePod, 30, env_seed=lambda name: name)
    children = await pods.cache.children(SET)
    assert [pod.spec for pod in children] == [pods.stored(f"p{n:03}")["spec"] for n in range(30)]
    assert 0 < len(pods.fetched) == len(set(pods.fetched)) < 30


def test_the_values_of_a_replaced_version_are_freed_before_live_ones():
    store, other = Store([WholePod]), Key("ns", "other")

    def put(key, version):
        content = msgspec.json.encode({"spec": {"text": noise(version, 400_000)}})
        store.put_mirrored(key, CachedObject("uid", version, (key,), content))

    for version in range(30):
        put(SET if version else other, version)
    assert store.get(other).is_readable()


def test_many_small_values_between_large_ones_count_against_the_budget(peak_bytes):
    store = Store([Pod])
    for number in range(30):
        small = {name: noise(f"{number}{name}", 3800) for name in "abcd"}
        containers = [small | {"name": str(n), "large": "x" * 5000} for n in range(45)]
        document, key = {"spec": {"containers": containers}}, Key("ns", str(number))
        store.put_mirrored(key, CachedObject("uid", 1, (SET,), msgspec.json.encode(document)))
        assert msgspec.json.decode(store.get(key).json()) == document
    assert peak_bytes() < 14 * MIB  # of 26


texts = st.builds(lambda text, n: text * n, st.text(max_size=2), st.sampled_from([1, 3000, 20_000]))
documents = st.recursive(
    st.none() | st.integers(-(2**63), 2**63) | texts,
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(texts, inner, max_size=5),
    max_leaves=8,
)


@given(documents)
def test_any_document_is_joined_as_it_was(spec):
    document = {"metadata": {"name": "x" * 40_000}, "spec": spec}
    cached = CachedObject("uid", 1, (SET,), msgspec.json.encode(document))
    Store([WholePod]).put_mirrored(SET, cached)
    assert cached.large
    assert msgspec.json.decode(cached.json()) == document
