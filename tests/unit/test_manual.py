"""The manual agrees with the code."""

import inspect
import re

import kopf
import pytest

import kubebus as kb
from kubebus.registry.services import installed_names, kinds_of
from kubebus.testing import Cluster
from tests.support.manual import page, python_blocks
from tests.support.tools import ROOT

LIBRARY = page("library.md")
OWNERS = {"kb": kb, "ctx": kb.Context, "agent": kb.AgentContext, "cluster": Cluster}
OWNERS["service"] = kb.ServiceContext
CALLS = re.findall(
    r"^\| `(await )?(kb|ctx|agent|cluster|service)\.(\w+)(\(.*?\))` \|", LIBRARY, re.M
)
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def untyped_signature(function):
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return re.sub(r"<function .*? at 0x\w+>", "...", str(inspect.Signature(parameters)))


def test_the_library_pages_signatures_are_the_real_ones():
    functions = {(owner, name): getattr(OWNERS[owner], name) for _, owner, name, _ in CALLS}
    real = [
        ("await " * inspect.iscoroutinefunction(each), owner, name, untyped_signature(each))
        for (owner, name), each in functions.items()
    ]
    assert real == CALLS


@pytest.mark.parametrize("owner", ["ctx", "agent", "service"])
def test_the_library_page_has_every_method(owner):
    methods = {name for name in vars(OWNERS[owner]) if not name.startswith("_")}
    assert methods == {name for _, each, name, _ in CALLS if each == owner}


@pytest.mark.parametrize("name", ["Controller", "Watched", "Service"])
def test_the_library_page_has_every_argument(name):
    table = LIBRARY.partition(f"| Argument of `kb.{name}` |")[2].partition("\n\n")[0]
    first_column = " ".join(re.findall(r"^\| (.*?) \|", table, re.M))
    listed = set(re.findall(r"`(\w+)`", first_column))
    assert listed == set(inspect.signature(getattr(kb, name)).parameters)


def test_the_readme_names_every_kind_that_is_served():
    served = (
        (ROOT / "README.md").read_text().partition("## What it serves")[2].partition("\n## ")[0]
    )
    rows = [row.split("|") for row in served.splitlines() if row.startswith("| ")][1:]
    listed = {
        (kind, version)
        for row in rows
        for version in re.findall(r"`(.*?)`", row[2])
        for kind in row[3].strip().split(", ")
    }
    assert listed == {(kind.api.kind, kind.api.api_version) for kind in kinds_of(installed_names())}


def anchors(path):
    prose = re.sub(r"```.*?```", "", path.read_text(), flags=re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", path.read_text()):
        file, _, anchor = link.partition("#")
        target = path.parent / file if file else path
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_webhooks_page_quotes_its_example():
    example = (ROOT / "examples/nightly-jobs/nightly_jobs.py").read_text()
    blocks = python_blocks("webhooks.md")
    assert blocks
    assert [block for block in blocks if block not in example] == []


def test_the_kopf_page_has_each_of_kopfs_decorators():
    decorators = [
        name
        for name, value in vars(kopf.on).items()
        if inspect.isfunction(value) and value.__module__ == "kopf.on" and name[0] != "_"
    ]
    assert len(decorators) > 10
    assert [n for n in decorators if not re.search(rf"kopf\.(on\.)?{n}`", page("kopf.md"))] == []
