"""A wrong declaration is refused when its file is loaded, with the line and the remedy."""

import re
import subprocess
import sys

import pytest

import kubebus as kb
from kubebus.registry.services import definitions_of, find_service

PRELUDE = """
from typing import ClassVar
import kubebus as kb
from kubebus_schemas.kinds import ConfigMap, Node, Secret

class Spec(kb.Struct):
    size: int = 0

class Site(kb.Object):
    api: ClassVar = kb.Api("example.dev", "v1", "Site", "sites")
    spec: Spec
    status: kb.Status = kb.Status()

class SameSite(Site):
    api: ClassVar = kb.Api("example.dev", "v2", "Site", "sites")

class OtherSite(SameSite):
    spec: dict[str, str]

class Theirs(Site):
    external: ClassVar = True

async def handle(site, ctx): ...

def controller(kind=Site):
    made = kb.Controller(kind)
    made.reconciler(handle)
    return made
"""
A, B = "kb.LabelSelector({'a': 'b'})", "kb.LabelSelector({'c': 'd'})"
CONVERTS = "to_stored=lambda old: old, from_stored=lambda new: new"
# The last line of each is the wrong one.
WRONG = {
    "kb.Controller(Spec)": "derives from kb.Object",
    "class Bare(kb.Object): ...\nkb.Controller(Bare)": "set `api",
    "kb.Controller(Site, owns=ConfigMap)": "write owns=[ConfigMap]",
    "kb.Controller(Site, conditions='Ready')": "write conditions=['Ready']",
    "kb.Controller(Site, selector='a=b')": "kb.LabelSelector.parse",
    "kb.Controller(Site, selector=kb.LabelSelector({'a b': 'c'}))": "is not a label test",
    "kb.Controller(Site, finalizer='clean up')": "like example.dev/cleanup",
    "kb.Controller(Site, rights=[kb.Right(Secret)])": "needs verbs",
    "kb.Controller(Site, negative_polarity=['Degraded'])": "add them to `conditions`",
    "kb.Controller(Site, status_fields=['size'])": "choose from",
    "kb.Controller(Site, wakes_on=lambda old, new: 1)": "def name(obj)",
    "kb.Controller(Theirs, takes_over=True)": "is `external`",
    "kb.Controller(ConfigMap, conditions=['Copied'])": "has no status from kb.Status",
    "kb.Controller(Site, owns=[Node])": "Node is cluster-scoped",
    f"kb.Controller(Site, reads=[kb.Watched(Secret, selector={A}), Secret])": "Secret twice",
    f"kb.Controller(Site, owns=[kb.Watched(Secret, selector=s) for s in ({A}, {B})])": "a subclass",
    "kb.Controller(Site, reads=[kb.Watched(Secret, parent_label='a')])": "move it to `owns`",
    "kb.Controller(Site, owns=[kb.Watched(Secret, parent_namespace_prefix='a')])": "use parent_",
    "kb.Watched(Secret, parent_label='a', parent_field='b')": "keep one",
    "kb.Watched(Secret, parent_namespace_label='a')": "needs a parent_label",
    "sites = kb.Controller(Site)": "has no reconciler",
    "controller().reconciler(handle)": "has a reconciler already",
    "kb.Controller(Site).reconciler(lambda site: None)": "def name(obj, ctx)",
    "kb.Controller(Site).reconciler(lambda site, ctx: (yield))": "cannot yield",
    "sites = controller()\nsites.cleanup(handle)": "give the controller a `finalizer`",
    "(sites := controller()).validator(handle)\nsites.validator(handle)": "a validator already",
    "(sites := kb.Controller(Site, writers=['a', 'b'])).reconciler(handle)": "add 'program'",
    "service = kb.Service('a', controller())\nmaps = kb.Controller(ConfigMap)": "would never run",
    "service = kb.Service('a', controller(), lifespan=handle)": "never yields",
    "service = kb.Service('a', controller(Theirs), crds=[Theirs])": "take it out of `crds`",
    "service = kb.Service('a', controller(), crds=[Site, OtherSite])": "versions=[kb.Version",
    f"kb.Controller(Site, versions=[kb.Version(Secret, {CONVERTS})])": "only in its version",
    f"kb.Controller(Site, versions=[kb.Version(Site, {CONVERTS})])": "only in its version",
    "kb.Version(SameSite, to_stored=handle, from_stored=handle)": "def name(obj)",
    "class A(Site):\n  spec: int | bool\n(s := kb.Controller(A)).reconciler(handle)": "A.spec",
}


def load(tmp_path, source):
    (path := tmp_path / "program.py").write_text(PRELUDE + source)
    return find_service(str(path))


@pytest.mark.parametrize("source", WRONG)
def test_a_wrong_declaration_names_its_line_and_the_remedy(tmp_path, source):
    with pytest.raises(kb.KubebusError, match=re.escape(WRONG[source])) as refusal:
        load(tmp_path, source)
    line = (PRELUDE + source).count("\n") + 1
    assert str(refusal.value).startswith(f"{tmp_path / 'program.py'}, line {line}: ")


@pytest.mark.parametrize(
    ("source", "strategy"),
    [
        ("service = kb.Service('a', controller(), crds=[SameSite, Site])", None),
        (
            f"sites = kb.Controller(Site, versions=[kb.Version(OtherSite, {CONVERTS})])\n"
            "sites.reconciler(handle)",
            "Webhook",
        ),
    ],
)
def test_two_versions_give_one_crd_that_stores_the_controllers(tmp_path, source, strategy):
    (definition,) = definitions_of([load(tmp_path, source)])
    versions = [(each["name"], each["storage"]) for each in definition["spec"]["versions"]]
    assert versions == [("v1", True), ("v2", False)]
    assert definition["spec"].get("conversion", {}).get("strategy") == strategy


def test_a_cleanup_may_rely_on_a_finalizer_that_the_service_holds(tmp_path):
    source = "(sites := controller()).cleanup(handle)\n"
    source += "service = kb.Service('a', sites, holds=[kb.Hold(Site, finalizers=['a.dev/b'])])"
    assert load(tmp_path, source).name == "a"


def test_the_blocking_context_has_every_method_of_the_other():
    def methods(context):
        return {name for name in vars(context) if not name.startswith("_")}

    assert methods(kb.BlockingContext) == methods(kb.Context) | {"run"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target=shop.operator:sites"], "would rename the service program"),
        (["--namespace=Team"], "cannot name a namespace"),
        (["--namespaces=a"], "works across namespaces"),
    ],
)
def test_manifests_that_could_not_work_are_refused(tmp_path, flags, message):
    load(tmp_path, "(sites := controller()).validator(handle)")
    command = [sys.executable, "-m", "kubebus", "manifests", tmp_path / "program.py", "--replace"]
    done = subprocess.run(
        [*command, "--image=a", "-n", "a", *flags], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
