"""Types that are generated from a real API server's schemas, and CRDs that kubectl reads."""

import json
import shutil
import sys
from types import ModuleType

import msgspec
import pytest
import yaml

import kubebus as kb
from kubebus.cache.typed import decode_object
from kubebus.codegen.schemas import from_file
from kubebus_schemas.core.drift import covers
from kubebus_schemas.core.objects import manifest_of
from kubebus_schemas.k8s import apps_v1, core_v1, meta_v1, rbac_v1
from kubebus_schemas.kinds import CustomResourceDefinition
from tests import generated_types
from tests.support.sets import upstream
from tests.support.tools import ROOT
from tests.support.world import run
from tests.unit.library.test_codegen import module_of, source_of

ODD_FIELDS = """
from typing import Annotated, ClassVar, Literal
from msgspec import Meta
import kubebus as kb

class Spec(kb.Struct):
    y: Annotated[int, Meta(gt=0, lt=10, multiple_of=3)]
    n: Annotated[float, Meta(multiple_of=0.5, gt=0, lt=2.5)] = 1
    answer: Literal["y", "N", "on", "1e3", "0o7", "1_0"] = "1e3"

class Point(kb.Object):
    api: ClassVar = kb.Api("{group}", "v1", "Point", "points")
    spec: Spec
    status: kb.Status = kb.Status()

points = kb.Controller(Point)
points.reconciler(lambda point, ctx: None)
"""


async def test_the_built_in_types_are_those_that_the_api_server_describes(world):
    if await generated_types.heading(world.kube) not in core_v1.__doc__:
        pytest.skip("they were generated from another version of Kubernetes")
    generated = await generated_types.generated(world.kube)
    assert {path: path.read_text() for path in generated} == generated


async def test_a_typed_object_is_applied_with_only_what_was_set_and_read_back(space):
    labels = {"app": "web"}
    container = core_v1.Container(name="web", image="web:1", stdin=False)
    pod = core_v1.PodSpec(
        containers=[container],
        automount_service_account_token=False,
        volumes=[core_v1.Volume(name="scratch", empty_dir=core_v1.EmptyDirVolumeSource())],
    )
    claim = core_v1.PersistentVolumeClaimSpec(
        access_modes=["ReadWriteOnce"],
        resources=core_v1.VolumeResourceRequirements(requests={"storage": "1Gi"}),
    )
    spec = apps_v1.StatefulSetSpec(
        replicas=0,
        selector=meta_v1.LabelSelector(match_labels=labels),
        template=core_v1.PodTemplateSpec(metadata=kb.ObjectMeta(labels=labels), spec=pod),
        volume_claim_templates=[
            core_v1.EmbeddedPersistentVolumeClaim(metadata=kb.ObjectMeta(name="data"), spec=claim)
        ],
    )
    stored = []
    for wanted in (apps_v1.StatefulSet.named("web", spec=spec), rbac_v1.Role.named("empty")):
        api, key = wanted.api, kb.Key(space.namespace, wanted.name)
        manifest = manifest_of(wanted) | {"apiVersion": api.api_version, "kind": api.kind}
        document = await space.kube.patch(api, key, manifest, type="apply")
        stored.append(decode_object(type(wanted), key, json.dumps(document).encode()))
    assert document["rules"] is None
    workload, role = stored
    assert role.rules == ()
    assert (workload.spec.replicas, workload.status.ready_replicas) == (0, 0)
    assert workload.spec.template.spec.automount_service_account_token is False
    assert workload.spec.template.spec.volumes == pod.volumes


async def test_kubectl_installs_the_crd_that_was_meant_and_types_reads_it_back(space, tmp_path):
    async def create(**spec):
        point = {"metadata": {"namespace": space.namespace, "name": "a"}, "spec": spec}
        return await space.kube.create(api, point, dry_run=True, strict=True)

    world, api = space.world, kb.Api(f"{space.namespace}.test.dev", "v1", "Point", "points")
    (path := tmp_path / "points.py").write_text(ODD_FIELDS.format(group=api.group))
    printed = (await world.kubebus("crds", path)).stdout
    applied = await world.kubectl("apply", "--server-side", "-f-", stdin=printed)
    assert applied.returncode == 0, applied.stderr
    try:
        await world.kubectl("wait", "--for=condition=Established", f"crd/{api.resource}")
        stored = await create(y=9)
        assert stored["spec"] == {"y": 9, "n": 1, "answer": "1e3"}
        for answer in ("y", "N", "on", "0o7", "1_0"):
            await create(y=3, n=2, answer=answer)
        for spec in ({"y": 0}, {"y": 12}, {"y": 4}, *({"y": 3, "n": n} for n in (0, 0.7, 2.5))):
            with pytest.raises(kb.ApiError, match=r"greater than|less than|multiple of|must be <"):
                await create(**spec)

        generated = await world.kubebus("types", api.resource, "leases")
        module = ModuleType("generated")
        exec(generated.stdout or generated.stderr, vars(module))
        assert (module.Point.api, module.Lease.api.group) == (api, "coordination.k8s.io")
        assert msgspec.convert(stored, module.Point).spec.y == 9
        unknown = await world.kubebus("types", "nothings")
        assert "neither a file nor a resource" in unknown.stderr
    finally:
        await space.kube.delete(CustomResourceDefinition.api, kb.Key("", api.resource))


async def test_upstreams_crds_give_strict_types_that_keep_their_examples(tmp_path):
    kinds, examples = {}, 0
    for number, path in enumerate(sorted(upstream("").glob("*/crds/**/*.yaml"))):
        if "apiextensions.k8s.io/v1\n" in path.read_text():
            schemas = from_file(path, None)
            (tmp_path / f"module_{number}.py").write_text(source_of(schemas))
            module = module_of(schemas)
            kinds |= {(s.api.api_version, s.api.kind): getattr(module, s.api.kind) for s in schemas}
    for path in upstream("").glob("*/examples/**/*.yaml"):
        for document in filter(None, yaml.load_all(path.read_bytes(), yaml.CSafeLoader)):
            if kind := kinds.get((document.get("apiVersion"), document.get("kind"))):
                text = json.dumps(document, default=str).encode()
                decoded = decode_object(kind, kb.Key("", str(path)), text)
                assert covers(document.get("spec"), manifest_of(decoded).get("spec")), path
                examples += 1
    assert (len(kinds) > 15, examples > 20) == (True, True)
    if (ROOT / ".mypy_cache").exists():  # Saves checking the dependencies again.
        shutil.copytree(ROOT / ".mypy_cache", tmp_path / ".mypy_cache")
    typed = await run(sys.executable, "-m", "mypy", "--strict", ".", cwd=tmp_path)
    assert typed.returncode == 0, typed.stdout
