"""Which changes of a child pass a `wakes_on` filter."""

import msgspec

import kubebus as kb
from kubebus.bus.connection import Bus
from kubebus.cache.informer import Informer
from kubebus.cache.store import CachedObject
from kubebus.cache.typed import Cache
from kubebus.controller.predicates import Predicate
from kubebus_schemas.kinds import Secret
from kubebus_schemas.wire.views import shard_of

KEY = kb.Key("ns", "a")


def document(version, port):
    metadata = KEY._asdict() | {"uid": "uid", "resourceVersion": str(version)}
    return {"metadata": metadata, "data": msgspec.to_builtins({"port": port})}


def filtered(wakes_on):
    informer = Informer(Bus(kb.Settings(), "unconnected"), kb.Controller(Secret).view)
    informer.set_shards([shard_of(KEY)])
    predicate = Predicate(Cache(Secret, informer, None), wakes_on)

    def passes(version, port):
        cached = CachedObject("uid", version, (KEY,), msgspec.json.encode(document(version, port)))
        informer.stores[shard_of(KEY)].put_mirrored(KEY, cached)
        return predicate.passes(KEY)

    return predicate.cache, passes


def test_a_change_that_undoes_an_own_write_passes():
    cache, passes = filtered(lambda secret: secret.data["port"])
    assert [passes(1, b"80"), passes(2, b"80")] == [True, False]
    cache.observe(document(3, b"443"))
    assert passes(4, b"80")


def test_a_filter_that_raises_passes_and_logs_no_secret(caplog):
    _, passes = filtered(lambda secret: int(secret.data["port"]))
    value = b"hunter" + b"2"
    assert [passes(1, value), passes(2, value)] == [True, True]
    assert "ValueError" in caplog.text
    assert value.decode() not in caplog.text
