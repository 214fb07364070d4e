"""Validation of placements, and compatibility with Fleet's examples and CRDs."""

import contextlib

import msgspec
import pytest
import yaml
from msgspec.structs import replace

from kubebus import ApiError, Stalled
from kubebus.testing import eventually
from kubebus_schemas.apis.fleet.placement import Placement
from kubebus_schemas.apis.fleet.snapshots import ClusterResourceSnapshot
from kubebus_schemas.apis.fleet.staged_updates import UpdateStrategy
from kubebus_schemas.apis.fleet.work import GROUP, Work
from kubebus_schemas.core.crd import custom_resource_definition
from kubebus_schemas.core.documents import with_metadata
from kubebus_schemas.kinds import CustomResourceDefinition, Deployment, Namespace
from kubebus_services.placement.envelopes import contents_of
from kubebus_services.placement.overrides.rules import Override
from kubebus_services.placement.service import service as placement_service
from kubebus_services.placement.staged.service import service as staged_update_service
from kubebus_services.placement.staged.stages import assign
from kubebus_services.placement.validation import check_spec
from tests.integration.placement.builders import (
    applying,
    namespaces,
    pick_fixed,
    pick_n,
    placement,
    preferring,
    requiring,
    rolling,
    rule,
    stage,
)
from tests.integration.placement.checker import PREFIX
from tests.integration.placement.hub import (
    ALL,
    CLUSTER_ROLES,
    PLACEMENTS,
    App,
    Role,
    entries,
    selected,
)
from tests.integration.placement.runs import EXTERNAL, Run, evict
from tests.support.sets import conditions, name_of, upstream
from tests.support.world import BRIDGE

CRDS = CustomResourceDefinition.api
FLEET_KINDS = (*placement_service.crds, *staged_update_service.crds)
TOLERATION = {"key": "gpu", "operator": "Exists"}
WRONG_POLICIES = {
    "PickN needs": {"placementType": "PickN"},
    "numberOfClusters": {"numberOfClusters": 1},
    "clusterNames": pick_n(1, clusterNames=["m1"]),
    "a cluster twice": pick_fixed("m1", "m1"),
    "affinity": pick_fixed("m1") | requiring({"a": "b"}),
    "tolerations": pick_fixed("m1") | {"tolerations": [TOLERATION]},
    "preferred affinity": preferring(1, a="b"),
    "topologySpreadConstraints": {"topologySpreadConstraints": [{"topologyKey": "zone"}]},
    "Exists takes no value": {"tolerations": [TOLERATION | {"value": "x"}]},
}
WRONG_SPECS = {complaint: {"policy": policy} for complaint, policy in WRONG_POLICIES.items()} | {
    "not both": {"resourceSelectors": [namespaces(name="a", labelSelector={})]},
    "resourceSelectors": {"resourceSelectors": []},
    "maxUnavailable": {"strategy": rolling(maxUnavailable=-1)},
    "maxSurge": {"strategy": rolling(maxSurge="101%")},
    "revisionHistoryLimit": {"revisionHistoryLimit": 0},
}


def scheduled_message(status):
    return conditions(status)[PREFIX + "Scheduled"]["message"]


@pytest.mark.parametrize("complaint", WRONG_SPECS)
async def test_the_crd_refuses(world, complaint):
    with pytest.raises(ApiError, match=complaint):
        await world.kube.create(PLACEMENTS, placement("a", **WRONG_SPECS[complaint]), dry_run=True)


async def validate(world, kind, document):
    """Runs the services' validation on an object as the hub would store it."""
    api = replace(kind.api, version=document["apiVersion"].rpartition("/")[2])
    stored = await world.kube.create(api, document, dry_run=True, strict=True)
    typed = msgspec.convert(stored, kind)
    if isinstance(typed, Placement):
        check_spec(typed)
    elif kind.api.kind.endswith("Override"):
        assert Override(typed.key, stored["spec"]).error == ""
    elif kind.api.kind.endswith("Envelope"):
        namespace = next(iter(stored["data"].values()))["metadata"].get("namespace", "")
        assert contents_of(with_metadata(stored, namespace=namespace))
    elif isinstance(typed, UpdateStrategy):
        assert len(assign(typed.spec.stages, {})) == len(typed.spec.stages)


async def test_each_valid_example_of_upstreams_is_accepted(world):
    folder, refused, accepted = upstream("fleet/examples"), {}, set()
    kinds = {each.api.kind: each for each in FLEET_KINDS}
    for path in sorted(folder.rglob("*.yaml")):
        for document in yaml.safe_load_all(path.read_text()):
            if document and (kind := kinds.get(document["kind"])):
                document.pop("status", None)
                document["metadata"] |= {"namespace": "default"} if kind.api.namespaced else {}
                name = str(path.relative_to(folder).with_suffix(""))
                try:
                    await validate(world, kind, document)
                    accepted.add(name)
                except (ApiError, Stalled) as error:
                    refused[name] = error.message
    assert (len(accepted), list(refused)) == (32, ["test-crp1"])
    assert "PickN needs" in refused["test-crp1"]


def upstream_crd(plural):
    return yaml.safe_load(upstream(f"fleet/crds/{GROUP}_{plural}.yaml").read_text())


@contextlib.asynccontextmanager
async def upstream_crds(world):
    kinds = [kind for kind in FLEET_KINDS if kind.api.group == GROUP]

    async def install(definitions, ours):
        replaced = await world.kubectl("replace", "-f", "-", stdin=yaml.safe_dump_all(definitions))
        assert replaced.returncode == 0, replaced.stderr

        async def in_force():
            stored = await world.kube.create(PLACEMENTS, placement("a"), dry_run=True)
            assert ("policy" in stored["spec"]) == ours

        await eventually(in_force)

    await install([upstream_crd(kind.api.plural) for kind in kinds], ours=False)
    try:
        yield
    finally:
        await install([custom_resource_definition(kind) for kind in kinds], ours=True)


async def test_under_upstreams_crds_it_places_writes_nothing_at_rest_and_reports_bad_policies(
    world, members, service
):
    app = Role(world, members, "under-upstream")
    await app.clear(wait=True)
    async with upstream_crds(world):
        await app.running()
        await app.configure("second")
        status = await app.settled(1)
        assert await app.values() == dict.fromkeys(ALL, "second")
        assert "clusterResourceSnapshots" not in status

        await service.stop()
        await world.stop(BRIDGE)
        mark = world.audit_mark()
        await world.start(BRIDGE)
        await service.start()
        for number, (complaint, policy) in enumerate(WRONG_POLICIES.items()):
            wrong = App(world, members, f"wrong-{number}")
            await wrong.place(policy=policy)
            assert complaint in scheduled_message(await wrong.status(Scheduled="InvalidPolicy"))
        assert [each for each in world.writes(mark) if app.name in each] == []
        assert {name_of(each) for each in await app.kube.list(Work.api)} == {f"{app.name}-work"}
        await use_the_other_kinds(world, app)
        await app.clear(wait=True)


async def use_the_other_kinds(world, app):
    """Fleet's CRDs accept an invalid override, and check the statuses that we write."""
    await app.override(rule(("replace", "/metadata/name", "other")))
    status = await app.status(
        1, {"m1": "OverriddenFailed"} | dict.fromkeys(ALL[1:], "RolloutNotStartedYet")
    )
    assert "may not change" in entries(status)["m1"]["conditions"][-1]["message"]
    await app.override(rule(("replace", "/metadata/annotations/value", "overridden")))
    await app.edit(strategy=EXTERNAL | applying(comparisonOption="FullComparison"))
    async with world.running(staged_update_service):
        run = await Run(app).create(stage("all", *ALL, before=True, maxConcurrency=3))
        await run.approve("before-all")
        await run.succeeded()
        await app.kube.delete(run.scope.run.api, run.key)

        async def is_gone():
            assert await run.get() is None

        await eventually(is_gone)
    assert await app.values() == dict.fromkeys(ALL, "overridden")
    await app.members["m1"].kube.patch(CLUSTER_ROLES, app.key, {"metadata": {"labels": {"a": "b"}}})

    async def shows_the_drift():
        (drifted,) = entries(await app.status_now())["m1"].get("driftedPlacements", [{}])
        assert drifted.get("observedDrifts") == [
            {"path": "/metadata/labels/a", "valueInMember": "b"}
        ]

    await eventually(shows_the_drift)
    assert (await evict(app, "m2"))[0] == "Valid Executed"
    await app.copied_to("m1", "m3")


async def test_the_crd_keeps_the_type_and_the_tolerations_and_limits_the_name(role):
    refused = await role.world.kubectl("create", "-f", "-", stdin=yaml.dump(placement("a" * 64)))
    assert "at most 63" in refused.stderr
    longest = role.sibling("x" * (62 - len(role.name)))
    await longest.running(on=["m3"], policy=pick_n(1, tolerations=[TOLERATION]))
    await longest.edit(policy={"tolerations": [{"key": "cpu", "value": "arm"}, TOLERATION]})
    for complaint, policy in {
        "cannot change": {"placementType": "PickAll", "numberOfClusters": None},
        "added to": {"tolerations": None},
    }.items():
        with pytest.raises(ApiError, match=complaint):
            await longest.edit(policy=policy)


async def test_a_wrong_spec_is_reported_and_changes_nothing_placed(app):
    ours = namespaces(name=app.name)
    wrong = {
        "reserved namespace kube-system": [namespaces(name="kube-system")],
        "reserved namespace default": [namespaces()],
        "reserved namespace fleet-member-m1": [namespaces(name="fleet-member-m1")],
        "a second time": [ours, ours],
        "does not serve": [ours | {"kind": "Nonesuch"}],
        "'../v1'": [ours | {"version": "../v1"}],
        "stores no objects": [ours | {"group": "authentication.k8s.io", "kind": "TokenReview"}],
        "is namespaced": [ours | {"kind": "ConfigMap"}],
        "no object can be called": [namespaces(name=f"{app.name}/status")],
        "cannot be a label's key": [namespaces(labelSelector={"matchLabels": {"a,b": "c"}})],
    }
    new = app.sibling("new")
    await new.place(resourceSelectors=wrong["reserved namespace kube-system"])
    await new.status(Scheduled="InvalidResourceSelectors")
    assert await new.children(Work) == await new.children(ClusterResourceSnapshot) == []

    await app.running(on=["m3"], policy=pick_n(1))
    before = (
        await app.copies(),
        await app.children(Work),
        await app.children(ClusterResourceSnapshot),
    )
    for complaint, selectors in wrong.items():
        await app.edit(resourceSelectors=selectors)
        assert complaint in scheduled_message(
            await app.status(0, Scheduled="InvalidResourceSelectors")
        )
    await app.edit(resourceSelectors=[ours], strategy=EXTERNAL | rolling(maxSurge=3))
    assert "takes no rollingUpdate" in scheduled_message(
        await app.status(0, Scheduled="InvalidStrategy")
    )
    after = (
        await app.copies(),
        await app.children(Work),
        await app.children(ClusterResourceSnapshot),
    )
    assert after == before
    await app.delete()
    await app.copied_to()


async def run_example(world, members, path):
    applied = await world.kubectl("apply", "-f", upstream(f"fleet/examples/{path}.yaml"))
    assert applied.returncode == 0, applied.stderr
    return App(world, members, applied.stdout.split()[0].rpartition("/")[2])


async def test_upstreams_examples_run_unchanged(app, world, members):
    await members["m1"].edit(labels={"color": "blue", "env": "prod", "taint": "x"})
    await members["m2"].edit(labels={"color": "red", "env": "canary", "test-key": "test-value2"})
    await members["m1"].edit(taints=[{"key": "test-key1", "effect": "NoSchedule"}])
    for path in ("namespace", "configMap", "deployment", "service"):
        await run_example(world, members, f"nginx/{path}")
    for namespace in ("test-namespace", "test-ns"):
        await app.put(Namespace.api, namespace)
    examples = {
        "nginx/place-all-crp": ["m2", "m3"],
        "test-crp2": ["m2", "m3"],
        "test-crp3": ["m2", "m3"],
        "test-crp5": ["m2", "m3"],
        "test-crp6": ["m2"],
        "test-crp7": ["m2"],
        "test-crp8": ["m1"],
        "resourceplacement/test-crp": ["m2", "m3"],
    }
    placements = {path: await run_example(world, members, path) for path in examples}
    nginx = placements.pop("nginx/place-all-crp")
    for path, each in placements.items():
        await each.settled(0, examples[path])
    assert selected(await placements["test-crp7"].status()) == ["Namespace/test-namespace"]

    async def only_the_load_balancer_is_missing():
        status = await nginx.status_now(0, Applied="ApplySucceeded")
        failed = [entry["failedPlacements"] for entry in entries(status).values()]
        assert [[each["kind"] for each in of_one] for of_one in failed] == [["Service"]] * 2

    await eventually(only_the_load_balancer_is_missing)
    assert (await members["m3"].get(Deployment.api, "test-nginx", "test-afd"))["status"][
        "readyReplicas"
    ] == 2


async def test_the_example_places_its_namespace(app, world, members):
    applied = await world.kubectl("apply", "-f", "examples/placement.yaml")
    assert applied.returncode == 0, applied.stderr
    await App(world, members, "shop").settled()
    assert sorted(await App(world, members, "shop").copies(Deployment.api, "web")) == list(ALL)
