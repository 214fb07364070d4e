"""`kubebus types` on real CRDs, and on schemas that are written to break it."""

from types import ModuleType

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kubebus as kb
from kubebus.codegen.classes import Generator
from kubebus.codegen.schemas import KindSchema, from_file
from kubebus_schemas.core.objects import is_external, manifest_of

API = kb.Api("example.dev", "v1", "Thing", "things")
CRD = """\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
spec:
  group: example.dev
  scope: Cluster
  names: {kind: Thing, plural: things}
  versions:
    - {name: v1beta1, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: Ein Stück.
          properties:
            spec:
              properties:
                on: {type: boolean}
                match: {type: string, enum: [=, "!="]}
            status:
              properties:
                reason: {type: string}
                conditions:
                  type: array
                  items: {properties: {type: {type: string}, status: {type: string}}}
"""


def source_of(kinds):
    return Generator().modules(kinds, "Generated.")[""]


def module_of(kinds):
    module = ModuleType("generated")
    exec(source_of(kinds), vars(module))
    return module


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_crd_gives_an_external_kind_with_conditions(tmp_path, encoding, newline):
    (path := tmp_path / "crd.yaml").write_text(
        f"---\n# Mine\n---\n{CRD}", encoding, newline=newline
    )
    kind = module_of(from_file(path, None)).Thing
    status = {"reason": "Old", "conditions": [{"type": "Ready", "status": "True", "reason": "Up"}]}
    thing = msgspec.convert({"spec": {"on": False}, "status": status}, kind)
    assert (is_external(kind), kind.api.version, kind.api.namespaced) == (True, "v1", False)
    assert kind.__doc__ == "Ein Stück."
    assert thing.status.holds("Ready")
    assert (thing.status.reason("Ready"), thing.status.reason_) == ("Up", "Old")
    assert manifest_of(thing) == {"metadata": {}, "spec": {"on": False}}
    assert from_file(path, "v1beta1")[0].api.version == "v1beta1"


@pytest.mark.parametrize(
    ("text", "version", "message"),
    [
        ("kind: Pod", None, "has no CustomResourceDefinition"),
        ("a: [", None, "is not valid YAML"),
        ("items: 1", None, "has no CustomResourceDefinition"),
        (CRD.replace("  scope: Cluster\n", ""), None, "missing required field `scope`"),
        (CRD.replace("scope: Cluster", "scope: namespaced"), None, "Invalid enum value"),
        (CRD, "v9", "choose from v1, v1beta1"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, version, message):
    (path := tmp_path / "crd.yaml").write_text(text)
    with pytest.raises(kb.KubebusError, match=message):
        from_file(path, version)


NAMES = st.text(max_size=6) | st.sampled_from(
    ["class", "str", "kb", "msgspec", "name", "api", "podIPs", "pod_ips", "Any", "__x", "9", "None"]
)
TEXTS = st.text(max_size=30) | st.sampled_from(['"""\nraise SystemExit\n"""', "\\", 'a"', "\\N{"])


@given(st.dictionaries(NAMES, st.dictionaries(NAMES, TEXTS, min_size=1, max_size=4), max_size=3))
def test_any_names_and_descriptions_stay_text(spec):
    def schema_of(value):
        if isinstance(value, str):
            return {"type": "string", "description": value}
        return {"type": "object", "properties": {k: schema_of(v) for k, v in value.items()}}

    kind = module_of([KindSchema(API, schema_of({"spec": spec}), {})]).Thing
    thing = msgspec.convert({"spec": spec}, kind)
    assert manifest_of(thing).get("spec", {}) == spec
