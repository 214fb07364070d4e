"""How overrides change manifests, and which of them a cluster pins."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubebus import Key
from kubebus_schemas.apis.fleet.placement_status import ResourceIdentifier
from kubebus_services.placement.envelopes import BadEnvelope, contents_of
from kubebus_services.placement.overrides.patching import OverrideError, Patcher
from kubebus_services.placement.overrides.pins import applicable, pin_for
from kubebus_services.placement.overrides.rules import Override
from kubebus_services.placement.work_contents import work_contents
from tests.integration.placement import builders
from tests.integration.placement.builders import named, rule
from tests.integration.placement.checker import KF

CLUSTERS = ("m1", "m2", "m3")
PASSWORD = "hunter2"


def config(name="a", namespace="ns", **metadata):
    metadata |= {"namespace": namespace, "name": name}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"k": "hub"}}


def override(name, *rules, of="a", **fields):
    """A ResourceOverride of one ConfigMap, or with `of=None` an override of its namespace."""
    selector = named("ConfigMap", of) if of else named("Namespace", "ns")
    spec = builders.override(selector, *rules, cluster_scoped=not of, **fields)["spec"]
    return Override(Key("ns" if of else "", name), spec, f"{name}-0", f"uid of {name}")


def labels_of(cluster, **more):
    return {KF + "member-name": cluster} | more


def placed(overrides, manifests, cluster="m1", **labels):
    """As the service does it: it pins the overrides, and applies those with the pinned labels."""
    pin = pin_for(overrides, labels_of(cluster, **labels))
    pinned = [each for each in overrides if Key(each.key.namespace, each.snapshot) in pin.keys]
    return Patcher(pinned, cluster, pin.labels_if_of(pinned, {})).overridden(manifests)


clusters = st.lists(st.sampled_from(CLUSTERS), unique=True)
changes = st.lists(
    st.tuples(st.none() | st.text("xyz", min_size=1), clusters), min_size=1, max_size=3
)


@given(st.dictionaries(st.sampled_from(["c1", "c2", "a", "b"]), changes), st.randoms())
def test_the_last_rule_that_matches_wins_and_a_delete_is_final(given_changes, random):
    overrides = [
        override(
            name,
            *(rule(*([("replace", "/data/k", v)] if v else []), clusters=on) for v, on in its),
            of=name if name in "ab" else None,
        )
        for name, its in given_changes.items()
    ]
    random.shuffle(overrides)
    manifests = [config("a"), config("b"), config("a", "elsewhere")]
    before = copy.deepcopy(manifests)
    for cluster in CLUSTERS:
        expected = []
        for name in "ab":
            in_order = (each for key in ("c1", "c2", name) for each in given_changes.get(key, ()))
            values = ["hub", *(value for value, on in in_order if cluster in on or not on)]
            expected += [config(name) | {"data": {"k": values[-1]}}] if all(values) else []
        assert placed(overrides, manifests, cluster) == [*expected, manifests[2]]
    assert manifests == before


texts = st.sampled_from(
    [PASSWORD, "${MEMBER-CLUSTER-LABEL-KEY-" + PASSWORD, "${MEMBER-CLUSTER-NAME}"]
)
values = st.recursive(
    texts | st.integers() | st.booleans(),
    lambda v: st.lists(v, max_size=2) | st.dictionaries(texts, v, max_size=2),
)
steps = st.sampled_from(
    ["data", "k", "metadata", "name", "labels", "kind", "status", "0", "-", "", "~", "~1"]
)
paths = st.lists(steps, max_size=4).map(lambda each: "".join(f"/{step}" for step in each))
operations = st.tuples(st.sampled_from(["add", "replace"]), paths, values) | st.tuples(
    st.just("remove"), paths
)


@given(st.lists(operations, min_size=1, max_size=3))
def test_no_patch_changes_an_identity_and_no_error_quotes_a_value(patch):
    manifest = config(labels={"k": PASSWORD}) | {"data": {"k": [PASSWORD]}}
    try:
        (result,) = placed([override("o", rule(*patch))], [manifest])
    except OverrideError as error:
        message = str(error)
    else:
        assert ResourceIdentifier.of(result) == ResourceIdentifier.of(manifest)
        assert "status" not in result
        return
    assert message.startswith("ResourceOverride ns/o: ")
    assert PASSWORD not in message


@given(
    st.dictionaries(st.sampled_from("abc"), st.sampled_from("xy")),
    st.dictionaries(st.sampled_from("abc"), st.sampled_from("xy")),
)
def test_a_pin_changes_with_exactly_the_labels_that_its_rules_use(one, other):
    selecting = rule(("add", "/data/on", "yes")) | {
        "clusterSelector": {
            "clusterSelectorTerms": [{"labelSelector": {"matchLabels": {"a": "x"}}}]
        }
    }
    overrides = [
        override("o", rule(("add", "/data/b", "${MEMBER-CLUSTER-LABEL-KEY-b}")), selecting)
    ]
    are_alike = all(one.get(key) == other.get(key) for key in "ab")
    assert (pin_for(overrides, one).revision == pin_for(overrides, other).revision) == are_alike


def test_a_labels_value_is_not_expanded_again_and_keys_are_expanded_too():
    value = {"${MEMBER-CLUSTER-NAME}": ["${MEMBER-CLUSTER-LABEL-KEY-a.dev/b} ${OTHER}"]}
    patcher = Patcher([override("o", rule(("add", "/spec", value)))], "m1", {"a.dev/b": "\\1"})
    assert patcher.overridden([config()])[0]["spec"] == {"m1": ["\\1 ${OTHER}"]}


def test_the_annotation_that_shows_a_recreation_survives():
    origin = {"kubebus.dev/hub-uid": "1"}
    replacing = override("o", rule(("add", "/metadata/annotations", {"a": "b"})))
    (result,) = placed([replacing], [config(annotations=origin)])
    assert result["metadata"]["annotations"] == origin | {"a": "b"}


def test_a_snapshot_of_the_same_name_is_not_the_pinned_one():
    first = override("o", rule())
    again = Override(first.key, first.spec, first.snapshot, "another uid")
    assert pin_for([first], {}).labels_if_of([again], {}) is None
    assert pin_for([first], {}).revision != pin_for([again], {}).revision


def test_an_override_applies_only_to_its_own_placement_and_objects():
    objects = [ResourceIdentifier.of(config())]
    overrides = [
        override("any", rule()),
        override("whole", rule(), of=None),
        override("cluster", rule(), placement={"name": "p", "scope": "Cluster"}),
        override("tenant", rule(), placement={"name": "p", "scope": "Namespaced"}),
        override("unplaced", rule(), of="b"),
    ]
    for key, own in ((Key("", "p"), ["cluster"]), (Key("ns", "p"), ["tenant"]), (Key("", "q"), [])):
        assert [o.key.name for o in applicable(overrides, key, objects)] == ["any", "whole", *own]
    assert pin_for([override("none", {"overrideType": "Delete"})], {}).keys == []


@pytest.mark.parametrize(
    ("complaint", "wrong"),
    {
        "in another version; write v1": {
            "resourceSelectors": [named("ConfigMap", "a") | {"version": "v2"}]
        },
        "needs a name": {"resourceSelectors": [named("ConfigMap", "") | {"labelSelector": {}}]},
        "an object twice": {"resourceSelectors": [named("ConfigMap", "a")] * 2},
        r"overrideRules\[0\].overrideType is not valid": {
            "policy": {"overrideRules": [{"overrideType": PASSWORD}]}
        },
        "JSONPatch needs": {"policy": {"overrideRules": [{}]}},
        "put the value in quotes": {
            "policy": {"overrideRules": [rule(("add", "/metadata/labels", {"a": 1}))]}
        },
    }.items(),
)
def test_what_fleets_crd_lets_through_fails_and_is_not_ignored(complaint, wrong):
    overrides = applicable(
        [override("o", rule(), **wrong)], Key("", "p"), [ResourceIdentifier.of(config())]
    )
    with pytest.raises(OverrideError, match=complaint):
        placed(overrides, [config()])


def envelope(name, namespace="ns", **data):
    kind = "ResourceEnvelope" if namespace else "ClusterResourceEnvelope"
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {
        "apiVersion": "placement.kubernetes-fleet.io/v1beta1",
        "kind": kind,
        "metadata": metadata,
        "data": data,
    }


def test_an_envelope_keeps_its_work_when_it_moves_to_another_part():
    wrapper = envelope("e" * 200, a=config("a"), b=config("b"))
    _, own = work_contents(Key("", "p"), [[wrapper]], [], list)
    assert own.manifests == [config("b"), config("a")]
    assert len(own.labels[KF + "envelope-name"]) == 63
    moved = work_contents(Key("", "p"), [[config("c")], [wrapper]], [own.name], list)
    assert [each.name for each in moved] == ["p-work", "p-0", own.name]


@pytest.mark.parametrize(
    "wrong",
    [
        envelope("e", key=config(namespace="other")),
        envelope("e", "", key=config()),
        envelope("e", key={"kind": "ConfigMap", "data": PASSWORD}),
        envelope("e", key=config() | {"metadata": PASSWORD}),
    ],
)
def test_a_bad_envelope_names_its_key_and_no_value(wrong):
    with pytest.raises(BadEnvelope, match=r"Envelope (ns/)?e: data\['key'\]") as refusal:
        contents_of(wrong)
    assert PASSWORD not in str(refusal.value)
