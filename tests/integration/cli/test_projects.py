"""A project from `kubebus init`, from its first test to its image, with no checkout."""

import os
import sys

import pytest
import yaml

import kubebus as kb
from kubebus.testing import eventually
from kubebus_schemas.kinds import ConfigMap, CustomResourceDefinition
from tests.generated import CHART
from tests.support.tools import installed_wheel
from tests.support.world import run

PATCHES_ITSELF = """
    await ctx.patch(obj, {"metadata": {"labels": {"seen": "true"}}})
    config = await"""


def files_in(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
async def project(space, tmp_path):
    folder, group = tmp_path / space.namespace.replace("test", "my"), f"{space.namespace}.test.dev"
    made = await space.world.kubebus("init", folder, "--kind=Policy", f"--group={group}")
    assert made.returncode == 0, made.stderr
    yield folder / f"{folder.name.replace('-', '_')}.py"
    await space.kube.delete(CustomResourceDefinition.api, kb.Key("", f"policies.{group}"))


async def test_its_test_passes_on_a_running_cluster_and_names_a_missing_right(world, project):
    async def tested(directory=world.cluster.directory.path):
        env = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        env |= {"KUBEBUS_DIR": str(directory), "PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, "-m", "pytest", "-q", "--kubebus-up", "--kubebus-timeout=60"]
        done = await run(*command, cwd=project.parent, env=env)
        return done.stdout + done.stderr

    assert "1 passed" in await tested()
    assert "run `kubebus up --detach`" in await tested(project.parent / "nothing")
    source = project.read_text().replace("\n    config = await", PATCHES_ITSELF)
    project.write_text(source)
    assert 'add rights=[kb.Right(Policy, "patch")] to its controller' in await tested()
    right = 'owns=[ConfigMap], rights=[kb.Right(Policy, "patch")]'
    project.write_text(source.replace("owns=[ConfigMap]", right))
    assert "1 passed" in await tested()


async def test_reload_restarts_after_each_edit_and_outlasts_a_broken_one(world, space, project):
    async def says(expected):
        config = await world.kube.get(ConfigMap.api, kb.Key(space.namespace, "example"))
        return bool(config) and config["data"] == {"message": expected}

    await world.cluster.install_crd(yaml.safe_load((await world.kubebus("crds", project)).stdout))
    example = ["-n", space.namespace, "-f", project.with_name("example.yaml")]
    assert (await world.kubectl("apply", *example)).returncode == 0
    child, source = world.spawn_custom(str(project), "--reload"), project.read_text()
    await eventually(lambda: says("hello"))
    project.write_text(f"{source}\ncontroller.reconciler(reconcile)\n")
    await eventually(lambda: "waiting for an edit" in child.log.read_text())
    assert "has a reconciler already" in child.log.read_text()
    project.write_text(source.replace("obj.spec.message}", "obj.spec.message.upper()}"))
    await eventually(lambda: says("HELLO"))
    await child.stop()
    assert not (await world.overview()).service(project.parent.name).live


async def test_an_installed_package_writes_out_its_chart_and_a_wheel_of_itself(tmp_path):
    async def kubebus(site, *arguments):
        env = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
        return await run(sys.executable, "-m", "kubebus", *arguments, cwd=tmp_path, env=env)

    site = await installed_wheel(tmp_path)
    assert (await kubebus(site, "export", "first")).returncode == 0
    assert files_in(tmp_path / "first/chart") == files_in(CHART)
    (wheel,) = tmp_path.glob("first/wheels/*.whl")
    assert f"wheels/{wheel.name}" in (tmp_path / "first/Dockerfile").read_text()
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-compile"]
    installed = await run(*pip, "--target", tmp_path / "again", wheel)
    assert installed.returncode == 0, installed.stderr
    assert (await kubebus(tmp_path / "again", "export", "second")).returncode == 0
    assert files_in(tmp_path / "second") == files_in(tmp_path / "first")

    (tmp_path / "second/Dockerfile").write_text("mine")
    refused = await kubebus(site, "export", "second")
    assert "second/Dockerfile exists" in refused.stderr
    assert (tmp_path / "second/Dockerfile").read_text() == "mine"
