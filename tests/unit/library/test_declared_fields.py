"""A view with `declared_only` gives its type's readers the same objects in fewer bytes."""

from typing import ClassVar

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kubebus as kb
from kubebus.cache.store import CachedObject, Store
from kubebus.kube.nesting import decode_shallow
from kubebus_bridge.mirror.index import MirrorIndex
from kubebus_bridge.mirror.validation import refusal
from kubebus_schemas.kinds import Pod, Secret
from kubebus_schemas.wire.fields import declared_fields
from kubebus_schemas.wire.views import Route, View

METADATA = {"namespace": "ns", "name": "x", "uid": "u", "resourceVersion": "1"}


class Leaf(kb.Struct):
    size: int = 0


class Tree(kb.Object):
    left: "Tree | None" = None
    leaf: Leaf | None = None


class Part(kb.Struct):
    size: int = 0
    parts: tuple[Leaf, ...] = ()
    extra: dict[str, int] | None = None


class Thing(kb.Object):
    api: ClassVar = kb.Api("test.dev", "v1", "Thing", "things")
    spec: Part | None = None


def mirrored(kind, text, **options):
    view = kb.Controller(kind, **options).view
    assert refusal(view) is None
    ((_, entry),) = MirrorIndex(view).upsert(decode_shallow(msgspec.Raw(text)), 1)
    return bytes(entry.body)


def encoded(**fields):
    return msgspec.json.encode({"metadata": METADATA | {"managedFields": [{}]}, **fields})


def read(text):
    try:
        return msgspec.json.decode(text, type=Thing)
    except msgspec.ValidationError as error:
        return str(error)


NAMES = st.sampled_from(["size", "parts", "extra", "other"])
VALUES = st.recursive(
    st.none() | st.integers(0, 9) | st.just("é"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
)


@given(VALUES)
def test_a_reader_gets_the_same_object_or_the_same_complaint(spec):
    text = encoded(spec=spec)
    trimmed, whole = read(mirrored(Thing, text, declared_only=True)), read(text)
    assert trimmed == whole or (isinstance(trimmed, str) and isinstance(whole, str))


def test_the_nested_part_of_a_recursive_type_is_kept_whole():
    assert declared_fields(Tree) == (("leaf", "size"), ("left",), ("metadata",))


def test_other_fields_are_left_out_at_every_level():
    container = {"name": "main", "image": "app", "env": [{"name": "BULK"}]}
    text = encoded(spec={"containers": [container], "hostname": "h"}, kind="Pod")
    assert msgspec.json.decode(mirrored(Pod, text, declared_only=True)) == {
        "metadata": METADATA,
        "spec": {"containers": [{"name": "main", "image": "app"}]},
    }


@pytest.mark.parametrize("declared_only", [False, True])
def test_secret_content_is_redacted_although_it_arrives_undecoded(declared_only):
    text = encoded(data={"password": "aHVudGVyMg=="}, type="Opaque")
    body = mirrored(Secret, text, declared_only=declared_only)
    assert msgspec.json.decode(body) == {"metadata": METADATA, "type": "Opaque"}


def test_bytes_that_are_not_utf_8_are_replaced():
    text = encoded(spec={"other": "?"}).replace(b"?", b"\xff")
    assert msgspec.json.decode(mirrored(Thing, text))["spec"] == {"other": "\ufffd"}


@pytest.mark.parametrize("path", [(), ("a",) * 9, ('a"b',), ("a\n",), ("metadata", "name")])
def test_the_bridge_refuses_fields_that_no_type_declares(path):
    view = View(Pod.api, Route("name"), fields=(*declared_fields(Pod), path))
    assert "correct the controller" in refusal(view).message


def test_only_a_new_resource_version_is_no_change_unless_a_response_is_cached():
    def version(number, size):
        text = msgspec.json.encode({"metadata": {"resourceVersion": str(number)}, "size": size})
        return CachedObject("u", number, (key,), text)

    store, key = Store(), kb.Key("ns", "x")
    assert not store.has_same_content(key, version(1, 0))
    store.put_mirrored(key, version(1, 0))
    assert store.has_same_content(key, version(2, 0))
    assert not store.has_same_content(key, version(2, 1))
    store.observe(key, version(2, 1))
    assert not store.has_same_content(key, version(3, 0)), "someone undid our write"
