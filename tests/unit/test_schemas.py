import copy
import dataclasses
import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, ClassVar, NamedTuple, TypedDict
from urllib.parse import unquote

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kubebus as kb
from kubebus_schemas.collaset import CollaSet, ResourceContext
from kubebus_schemas.core.crd import custom_resource_definition
from kubebus_schemas.core.objects import Key
from kubebus_schemas.core.patches import merge_patch
from kubebus_schemas.core.selectors import LabelSelector
from kubebus_schemas.feed import ObjectStatus, truncate_status
from kubebus_schemas.wire import secret_status
from kubebus_schemas.wire.channels import Chunk, ChunkAssembler
from kubebus_schemas.wire.encryption import new_key
from kubebus_schemas.wire.redaction import project, secret_paths
from kubebus_schemas.wire.reports import Report, contested, current_reports, merge
from kubebus_schemas.wire.subjects import resource_tokens, token
from kubebus_schemas.wire.views import SHARDS, Route, View, shard_of

NOW = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("", "_"), ("a.b", "a_b"), ("a_b", "a%5Fb"), ("system:x", "system%3Ax"), ("é", "%C3%A9")],
)
def test_tokens_as_documented(text, expected):
    assert token(text) == expected
    assert resource_tokens("", "pods") == "core.pods"


@given(st.text(min_size=1, max_size=60))
def test_a_token_is_safe_and_reversible(text):
    assert re.fullmatch(r"[A-Za-z0-9_%-]+", token(text))
    assert token(text) != token("")
    assert unquote(token(text).replace("_", ".")) == text


@pytest.mark.parametrize("pattern", ["web-{}", "{}", "tenant{:04}-api"])
def test_similar_names_spread_over_the_shards(pattern):
    shards = [shard_of(Key("prod", pattern.format(index))) for index in range(1600)]
    assert all(60 <= shards.count(shard) <= 140 for shard in range(SHARDS))


def test_shards_and_view_names_stay_the_same_between_releases():
    assert shard_of(Key("default", "collaset-sample")) == 9
    assert View(CollaSet.api, Route("name")).name == "collasets-4b2e594ce819"


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        ("app=web, tier in (a, b)", True),
        ("app==web,!canary,tier", True),
        ("app!=web", False),
        ("tier notin (a)", False),
        ("canary notin (yes),example.com/x!=", True),
    ],
)
def test_selectors_in_kubectls_syntax(text, matches):
    selector = LabelSelector.parse(text)
    assert selector.matches({"app": "web", "tier": "a"}) is matches
    assert LabelSelector.parse(str(selector)).matches({"app": "web", "tier": "a"}) is matches


@pytest.mark.parametrize("text", ["app=a b", "=x", "app in (a", "app,,tier", "a in (b c)"])
def test_a_malformed_selector_is_refused(text):
    with pytest.raises(ValueError, match="is not a label test"):
        LabelSelector.parse(text)


json_objects = st.recursive(
    st.dictionaries(st.sampled_from("abc"), st.integers() | st.lists(st.integers(), max_size=2)),
    lambda inner: st.dictionaries(st.sampled_from("abc"), inner | st.integers()),
    max_leaves=6,
)


def patched(target, patch):
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        result[name] = patched(result.get(name), value)
    return {name: value for name, value in result.items() if value is not None}


@given(json_objects, json_objects)
def test_a_merge_patch_turns_the_old_into_the_new(old, new):
    assert patched(old, merge_patch(old, new)) == new
    assert merge_patch(new, new) == {}


def report(service, generation=1, status="True", uid="u", **fields):
    condition = {"type": service, "status": status}
    return Report(
        service, uid, generation, tuple(fields), (service,), ("a", "b"), fields, (condition,)
    )


def test_a_generation_is_observed_once_every_writer_has_seen_it_and_never_goes_back():
    assert "observedGeneration" not in merge({}, [report("a", 3)], NOW)
    assert merge({}, [report("a", 3), report("b", 2)], NOW)["observedGeneration"] == 2
    stored = {"observedGeneration": 3}
    assert merge(stored, [report("a", 3), report("b", 2)], NOW)["observedGeneration"] == 3
    reports = [report("a", 3), report("b", 2), report("c", 3, uid="other")]
    assert current_reports(reports, "u", stored) == reports[:1]


def test_a_condition_keeps_its_time_until_its_status_changes():
    first = merge({}, [report("a")], NOW)
    assert merge(first, [report("a")], NOW + timedelta(days=1)) == first
    (changed,) = merge(first, [report("a", status="False")], NOW + timedelta(days=1))["conditions"]
    assert changed["lastTransitionTime"] == "2030-01-02T00:00:00Z"


def test_a_field_that_two_services_claim_has_one_writer():
    reports = current_reports([report("b", size=2), report("a", size=1)], "u", {})
    assert merge({}, reports, NOW)["size"] == 1
    assert contested(reports) == ["status.size"]


FLEET = "placement.kubernetes-fleet.io"
OVERRIDE = {"policy": {"overrideRules": [{"jsonPatchOverrides": [{"op": "add", "value": "hush"}]}]}}


@pytest.mark.parametrize(
    ("group", "plural", "content"),
    [
        ("", "secrets", {"data": {"k": "hush"}, "stringData": {"k": "hush"}}),
        (FLEET, "works", {"spec": {"workload": {"manifests": ["hush"]}}}),
        ("work.karmada.io", "works", {"spec": {"workload": {"manifests": ["hush"]}}}),
        (FLEET, "clusterresourcesnapshots", {"spec": {"selectedResources": ["hush"]}}),
        (FLEET, "resourceenvelopes", {"data": {"k": "hush"}}),
        (FLEET, "clusterresourceoverrides", {"spec": OVERRIDE}),
        (FLEET, "resourceoverridesnapshots", {"spec": {"overrideSpec": OVERRIDE}}),
    ],
)
def test_what_the_bridge_redacts(group, plural, content):
    annotations = {
        "kubectl.kubernetes.io/last-applied-configuration": "hush",
        "kubernetes-fleet.io/last-applied-configuration": "hush",
        "kubernetes-fleet.io/resource-hash": "hush",
        "kubernetes-fleet.io/spec-hash": "hush",
        "kapp.k14s.io/original": "hush",
        "policy.karmada.io/applied-overrides": "hush",
    }
    kept = {"kubebus.dev/applied-by": "a", "kubernetes-fleet.io/number-of-resource-snapshots": "1"}
    metadata = {"annotations": annotations | kept, "labels": {"app": "web"}}
    document = {"metadata": metadata | {"managedFields": ["hush"], "unknown": "hush"}, **content}
    untouched = copy.deepcopy(document)
    visible, redacted = project(document, View(kb.Api(group, "v1", "K", plural), Route("name")))
    assert redacted
    assert "hush" not in str(visible)
    assert visible["metadata"] == {"annotations": kept, "labels": {"app": "web"}}
    assert document == untouched


@pytest.mark.parametrize(
    ("plural", "annotation", "mirrored", "fetched"),
    [
        ("secrets", "s3-endpoint", False, True),
        ("secrets", "kubebus.dev/applied-by", True, False),
        ("secrets", "kubectl.kubernetes.io/last-applied-configuration", False, False),
        ("configmaps", "note", True, False),
    ],
)
def test_a_reader_of_metadata_fetches_only_for_a_withheld_annotation(
    plural, annotation, mirrored, fetched
):
    view = View(kb.Api("", "v1", "K", plural), Route("name"), projection="metadata")
    visible, partial = project({"metadata": {"annotations": {annotation: "a"}}}, view)
    assert (annotation in visible["metadata"]["annotations"], partial) == (mirrored, fetched)


def test_secret_fields_are_found_in_lists_maps_and_options():
    class Login(kb.Struct):
        user: str
        pass_word: Annotated[str, kb.SECRET] | None = None

    class Kind(kb.Object):
        api: ClassVar = kb.Api("a.dev", "v1", "Kind", "kinds")
        logins: list[Login] = []
        named: dict[str, Login] = {}

    login = {"user": "me", "passWord": "hush"}
    view = View(Kind.api, Route("name"), secret_paths=secret_paths(Kind))
    visible, _ = project({"metadata": {}, "logins": [login], "named": {"x": login}}, view)
    assert visible == {"metadata": {}, "logins": [{"user": "me"}], "named": {"x": {"user": "me"}}}
    assert project({"metadata": {}, "logins": [{"user": "me"}]}, view)[1] is False


def test_a_secret_status_field_is_encrypted_in_a_report():
    class WithToken(kb.Status):
        token: Annotated[str, kb.SECRET] = ""

    class Kind(kb.Object):
        api: ClassVar = kb.Api("a.dev", "v1", "Kind", "kinds")
        status: WithToken = WithToken()

    controller, key = kb.Controller(Kind), new_key()
    report = Report("a", "uid", 1, ("token", "size"), fields={"token": "hunter2", "size": 1})
    sent = secret_status.encrypted(report, controller.view, key)
    assert (sent.fields, b"hunter2" in sent.encrypted_fields) == ({"size": 1}, False)
    assert sent == secret_status.encrypted(report, controller.view, key)
    assert secret_status.decrypted(sent, key) == report
    assert secret_status.decrypted(sent, new_key()) == secret_status.decrypted(sent, "") == sent
    rules = kb.Service("a", controller).permissions().rules
    assert {"apiGroups": ["a.dev"], "resources": ["kinds"], "verbs": ["get", "patch"]} in rules


@given(st.integers(0, 40), st.integers(0, 5000), st.integers(0, 5000))
def test_an_event_always_fits_and_keeps_its_identity(conditions, message, label):
    status = {
        "conditions": [{"type": f"c{i}", "message": "m" * message} for i in range(conditions)]
    }
    data = ObjectStatus("v1", "K", "ns", "name", "uid", 1, "2", {"l": "v" * label}, status, ())
    cut = truncate_status(data, 4000)
    assert len(msgspec.json.encode(cut)) <= 4000
    assert (cut.key, cut.uid, cut.generation) == (data.key, "uid", 1)
    assert cut.truncated == (cut != data)


@pytest.mark.parametrize("kind", [CollaSet, ResourceContext])
def test_every_field_of_a_crd_is_described(kind):
    def undescribed(schema, path):
        for name, inner in schema.get("items", schema).get("properties", {}).items():
            if "description" not in inner:
                yield f"{path}.{name}"
            yield from undescribed(inner, f"{path}.{name}")

    (version,) = custom_resource_definition(kind)["spec"]["versions"]
    missing = set(undescribed(version["schema"]["openAPIV3Schema"], ""))
    assert missing == {".apiVersion", ".kind", ".metadata"}


def test_secret_fields_are_found_in_every_kind_of_record():
    hidden = Annotated[str, kb.SECRET]

    @dataclasses.dataclass
    class Data:
        token: hidden

    class Dictionary(TypedDict):
        token: hidden

    class Row(NamedTuple):
        user: str
        token: hidden

    class Kind(kb.Object):
        data: Data | None = None
        dictionary: Dictionary | None = None
        row: Row | None = None
        pair: tuple[str, hidden] | None = None
        harmless: tuple[str, str] | None = None

    assert secret_paths(Kind) == (("data", "token"), ("dictionary", "token"), ("pair",), ("row",))


def test_parts_that_never_make_a_value_are_not_kept_for_ever():
    assembly = ChunkAssembler()
    parts = (Chunk(Key("", "a"), "d" * 64, index, 99, bytes(2**20)) for index in range(17))
    with pytest.raises(msgspec.DecodeError, match="larger than"):
        list(map(assembly.add, parts))
