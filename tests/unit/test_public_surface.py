"""Pins what users may rely on. A name that leaves these lists needs an entry in the changelog."""

import importlib
import re

import pytest

import kubebus
import kubebus.testing
from kubebus.registry.services import installed_names
from kubebus_schemas.core.upstreams import installed_upstreams
from tests.support.tools import ROOT

LIBRARY = """
    SECRET Agent AgentContext AlreadyExists Api ApiError Backoff Conflict Context Controller Failed
    Gap Heard Hold Json Key Kube KubeError KubebusError LabelSelector NotFound NotOwned NotServed
    Object Order Outdated RecordEvent Right Service SetCondition Settings Signal Stalled Status
    Struct Update Waiting Watched WorkQueue alongside apply_if_changed dry_run explain follow
    redact_error retry_delay subscribe together wait_up_to CommandContext LocalRun command
    AdmissionContext BlockingContext Condition Denied ObjectMeta ServiceContext Version
    DaemonContext
"""
TESTING = "Cluster crash_after_every_write eventually"
SCHEMAS = {
    "collaset": """
        ByLabel ByPartition ClaimRetention CollaSet CollaSetSpec CollaSetStatus ContextEntry
        NamingStrategy Progress ResourceContext ResourceContextSpec RollingUpdate ScaleStrategy
        UpdateStrategy
    """,
    "crd_hints": "Column Rule Scale",
    "feed": "Confirmation ObjectStatus Reporter StatusEvent",
    "kinds": """
        ClaimSource ConfigMap Container ContainerState ContainerStateDetail ContainerStatus
        ControllerRevision CustomResourceDefinition Deployment Event Namespace Node PersistentVolume
        PersistentVolumeClaim Pod PodCondition PodSpec PodStatus ReadinessGate Secret Service
        ServiceAccount StatefulSet Volume WorkloadSpec WorkloadStatus
    """,
}


@pytest.mark.parametrize(("package", "names"), [(kubebus, LIBRARY), (kubebus.testing, TESTING)])
def test_the_exported_names(package, names):
    assert sorted(package.__all__) == sorted(names.split())
    assert [name for name in names.split() if not hasattr(package, name)] == []


@pytest.mark.parametrize("name", SCHEMAS)
def test_the_types_of_the_public_schema_modules(name):
    module = importlib.import_module(f"kubebus_schemas.{name}")
    defined = [
        name
        for name, value in vars(module).items()
        if isinstance(value, type) and value.__module__ == module.__name__
    ]
    assert sorted(defined) == sorted(SCHEMAS[name].split())


def test_the_library_and_the_bridge_name_no_service_and_no_third_party_api():
    """Import-linter sees only imports. This finds the names in strings and comments too."""
    infrastructure = {"bridge", "gateway", "simulated-node"}
    names = [
        *(each for each in installed_names() if each not in infrastructure),
        *(each.name for each in installed_upstreams()),
        *("collaset", "kusionstack"),
    ]
    pattern = re.compile(rf"\b({'|'.join(names)})s?\b", re.I)
    folders = ("kubebus", "bridge", "schemas/kubebus_schemas/core", "schemas/kubebus_schemas/wire")
    found = {
        (str(path.relative_to(ROOT)), match.group())
        for folder in folders
        for path in (ROOT / folder).rglob("*.py")
        if path != ROOT / "kubebus/local/demo.py"
        for match in pattern.finditer(path.read_text())
    }
    assert found == set()
