"""A hub and three members, whose own controllers make the EndpointSlices."""

import contextlib

import pytest
import yaml

from kubebus import Api, ApiError, Key, together
from kubebus.testing import eventually
from kubebus_schemas.apis.karmada.cluster import Cluster
from kubebus_schemas.apis.karmada.service import ENDPOINT_SLICES, MultiClusterService
from kubebus_schemas.apis.karmada.work import Work
from kubebus_schemas.core.crd import custom_resource_definition
from kubebus_schemas.kinds import Deployment, Namespace, Service
from kubebus_services.multiclusterservice import apply
from kubebus_services.multiclusterservice.service import controller
from tests.integration.multiclusterservice.sharing import (
    APPLIED,
    DISPATCHED,
    DISPATCHER,
    MANAGED_BY,
    addresses,
    is_copy,
    purpose,
    work_cluster,
)
from tests.support.sets import labels_of, name_of, upstream
from tests.support.tools import ROOT

EXAMPLES = ROOT / "examples"
PERMANENT_ID = "multiclusterservice.karmada.io/permanent-id"
KARMADA = ("karmada",)


@pytest.mark.smoke
async def test_a_providers_endpoints_reach_the_consumer_and_no_other(sharing, members):
    a, b, c = members
    await sharing.running([a], [b], among=members)
    (slice,) = await sharing.own_slices(a)
    assert labels_of(slice)[MANAGED_BY] == "endpointslice-controller.k8s.io"
    copy = (await sharing.copies(b))[f"m1-{name_of(slice)}"]
    assert labels_of(copy) == {
        "kubernetes.io/service-name": "web",
        MANAGED_BY: DISPATCHER,
        "karmada.io/managed": "true",
    }
    assert copy["metadata"]["annotations"]["endpointslice.karmada.io/provision-cluster"] == "m1"
    assert await c.get(Namespace.api, sharing.namespace) is None

    mcs, service = await sharing.stored(), await sharing.service()
    assert mcs["metadata"]["finalizers"] == ["karmada.io/multiclusterservice-controller"]
    assert mcs["status"]["observedGeneration"] == 1
    assert {each["status"] for each in mcs["status"]["conditions"]} == {"True"}
    assert labels_of(service) == {
        "resourcetemplate.karmada.io/claimed-by": "MultiClusterService",
        PERMANENT_ID: labels_of(mcs)[PERMANENT_ID],
    }
    marks = {f"multiclusterservice.karmada.io/{k}": v for k, v in sharing.key()._asdict().items()}
    assert service["metadata"]["annotations"] == marks
    for work in await sharing.works():
        assert (marks.items() <= labels_of(work).items()) == (purpose(work) != "service")
        if purpose(work) == "collected-slice":
            assert work["metadata"]["finalizers"] == [
                "karmada.io/mcs-endpointslice-dispatch-controller"
            ]

    for count in (3, 0):
        await sharing.scale(a, count)
        await sharing.synced([a], [b], among=members)
        assert len(addresses((await sharing.copies(b)).values())) == count


async def test_edited_lists_are_followed_and_no_cluster_gets_its_own_slice(
    sharing, members, monkeypatch
):
    # As with thousands of Works, each reconcile leaves writes for the next.
    monkeypatch.setattr(apply, "MAX_WRITES", 1)
    a, b, _ = members
    await sharing.running([a], [b], among=members)
    await sharing.scale(b, 2)
    await sharing.edit([b], [a])
    await sharing.synced([b], [a], among=members)
    assert len(addresses((await sharing.copies(a)).values())) == 2
    await sharing.edit([a, b], [b])
    await sharing.synced([a, b], [b], among=members)
    assert [name.split("-")[0] for name in await sharing.copies(b)] == ["m1"]


async def test_with_empty_lists_each_has_the_others_slices_and_none_is_passed_on(sharing, members):
    a, b, c = members
    async with sharing.witness(c) as slices:
        await sharing.running(among=members)
        await sharing.scale(b, 2)  # a report made while b holds copies
        await sharing.synced(members, members, among=members)
        await slices.catch_up()
    assert slices.names_ever(is_copy) == {
        f"{member.name}-{name_of(each)}"
        for member in (a, b)
        for each in await sharing.own_slices(member)
    }


async def test_clusters_are_followed_as_they_unjoin_and_join(sharing, members):
    a, b, c = members
    await sharing.running(among=members)
    await a.leave(KARMADA)
    await sharing.synced([b, c], [b, c], among=members)

    async def has_no_works():
        assert await sharing.kube.list(Work.api, "karmada-es-m1") == []

    await eventually(has_no_works)

    # This one names the cluster while it is absent.
    await sharing.scale(b, 1, "api")
    await sharing.create_service("api")
    await sharing.create([b], [a], "api")
    status = await sharing.status("api", **APPLIED, **DISPATCHED)
    assert "m1 (ClusterNotFound)" in status["ServiceApplied"]["message"]
    assert {e["involvedObject"]["name"] for e in await sharing.event("ClusterNotFound")} == {"api"}

    await a.join()
    await sharing.synced(members, members, among=members)
    await eventually(lambda: sharing.check_synced([b], [a], members, "api"))
    for name in ("web", "api"):
        assert (await sharing.stored(name))["metadata"]["generation"] == 1


async def test_a_provider_that_is_not_ready_keeps_its_endpoints_then_catches_up(sharing, members):
    a, b, c = members
    await sharing.running([a], [b], among=members)
    before = await sharing.copies(b)
    await members.start_membership(ready_seconds=3)
    await a.stop_agent()
    await sharing.event("SyncServiceFailed")
    await sharing.scale(a, 2)
    await sharing.edit([a], [b, c])

    async def newcomer_is_served():
        assert addresses((await sharing.copies(c)).values()) == addresses(before.values())

    await eventually(newcomer_is_served)
    status = await sharing.status(**APPLIED, EndpointSliceDispatched="ProviderNotReady")
    assert status["EndpointSliceDispatched"]["status"] == "False"
    assert "m1" in status["EndpointSliceDispatched"]["message"]
    assert await sharing.copies(b) == before
    await a.start_agent()
    await sharing.synced([a], [b, c], among=members)
    assert len(addresses((await sharing.copies(b)).values())) == 2


async def test_an_unjoining_provider_is_withdrawn_without_waiting_for_it(sharing, members):
    a, b, _ = members
    await sharing.running([a], [b], among=members)
    await a.stop_agent()
    await a.leave(KARMADA, wait=False)

    async def withdrawn():
        assert await sharing.copies(b) == {}

    await eventually(withdrawn)
    assert await sharing.service(a)


async def test_heartbeats_cause_no_reconcile_and_readiness_wakes_only_affected_objects(
    sharing, members, monkeypatch
):
    seen, reconcile = [], controller.reconcile
    a, b, c = clusters = [f"{sharing.namespace}-{each}" for each in "abc"]

    async def recording(mcs, ctx):
        seen.append((mcs.name, "last" in mcs.labels))
        await reconcile(mcs, ctx)

    async def beat(name, number, ready="True"):
        condition = {"type": "Ready", "status": ready, "message": f"beat {number}"}
        status = {"conditions": [condition], "nodeSummary": {"readyNum": number}}
        await sharing.kube.patch(
            Cluster.api, Key("", name), {"status": status}, subresource="status"
        )

    async def have_status():
        stored = await sharing.kube.list(MultiClusterService.api, sharing.namespace)
        assert all("status" in each for each in stored)
        return stored

    async def other_clusters():
        return [c for c in await sharing.kube.list(Cluster.api) if name_of(c) not in clusters]

    # `membership` stores no heartbeat, so the test writes these Clusters' status in its place.
    await members.stop_membership()
    monkeypatch.setattr(controller, "reconcile", recording)
    concerned = {"named-1": [c], "named-2": [a, c], "all-1": [], "all-2": []}
    consumers = concerned | {f"web-{number}": [a, b] for number in range(96)}
    try:
        for name in clusters:
            await sharing.kube.create(
                Cluster.api, {"metadata": {"name": name}, "spec": {"syncMode": "Pull"}}
            )
            await beat(name, 0)
        # With no Service and no provider there is no Work, whose changes would wake them too.
        await together(*(sharing.create(["absent"], to, name) for name, to in consumers.items()))
        # An own status write causes no reconcile, so a label marks each object's last version.
        mark, others = {"metadata": {"labels": {"last": "true"}}}, await other_clusters()
        for each in await eventually(have_status):
            await sharing.kube.patch(MultiClusterService.api, Key.of(each), mark)
        await eventually(lambda: {name for name, last in seen if last} == consumers.keys())
        seen.clear()

        await together(*(beat(clusters[n % 3], n) for n in range(1, 1001)), limit=3)
        # A change of any other test's Cluster rightly wakes the two objects that list them all.
        excused = {"all-1", "all-2"} if await other_clusters() != others else set()
        assert [name for name, _ in seen if name not in excused] == []
        seen.clear()
        await beat(c, 0, ready="False")
        await eventually(lambda: {name for name, _ in seen} >= concerned.keys())
        assert {name for name, _ in seen} == concerned.keys()
    finally:
        await sharing.cleared()
        await together(*(sharing.kube.delete(Cluster.api, Key("", name)) for name in clusters))


async def test_the_members_services_follow_the_hubs_from_before_it_exists(sharing, members):
    a, b, _ = members
    await sharing.create([a], [b])
    status = await sharing.status(ServiceApplied="ServiceAppliedFailed")
    assert list(status) == ["ServiceApplied"]
    assert status["ServiceApplied"]["status"] == "False"
    (event,) = await sharing.event("ServiceAppliedFailed")
    assert f"no Service {sharing.key()}" in event["message"]

    await sharing.scale(a, 1)
    await sharing.create_service()
    await sharing.synced([a], [b], among=members)
    first = await sharing.service(b)
    await sharing.kube.patch(Service.api, sharing.key(), {"spec": {"ports": [{"port": 81}]}})

    async def updated():
        (copy,) = (await sharing.copies(b)).values()
        assert [port["port"] for port in copy["ports"]] == [81]
        spec = (await sharing.service(b))["spec"]
        assert (spec["ports"][0]["port"], spec["clusterIP"]) == (81, first["spec"]["clusterIP"])

    await eventually(updated)
    await sharing.kube.delete(Service.api, sharing.key())
    await sharing.status(ServiceApplied="ServiceAppliedFailed")

    async def removed():
        assert [await sharing.service(a), await sharing.service(b)] == [None, None]
        assert await sharing.copies(b) == {}

    await eventually(removed)
    await sharing.create_service(clusterIP="None")
    await sharing.synced([a], [b], among=members)
    assert (await sharing.service(b))["spec"]["clusterIP"] == "None"


async def test_deletion_in_mid_dispatch_leaves_only_the_services(sharing, members):
    a, b, c = members
    await sharing.running([a, c], [b], among=members)
    before = [await sharing.service(each) for each in (a, b)]
    await c.stop_agent()
    await sharing.edit([a, c], [b, c])

    async def under_way():
        assert ("dispatched-slice", "m3") in [
            (purpose(w), work_cluster(w)) for w in await sharing.works()
        ]

    await eventually(under_way)
    await sharing.scale(a, 3)
    await sharing.delete()
    await sharing.status(EndpointSliceDispatched="Withdrawing")
    await c.start_agent()
    await sharing.gone()
    assert sorted(map(purpose, await sharing.works())) == ["service"] * 3
    assert [await sharing.copies(each) for each in members] == [{}, {}, {}]
    assert [await sharing.service(each) for each in (a, b)] == before
    assert not {"labels", "annotations"} & (await sharing.service())["metadata"].keys()

    await sharing.kube.delete(Service.api, sharing.key())
    await sharing.only_services_remain()
    assert [await sharing.service(each) for each in members] == [None] * 3


@pytest.mark.parametrize(
    "consumers", [{"serviceConsumptionClusters": ["m2"]}, {"range": {"clusterNames": ["m2"]}}]
)
async def test_the_deprecated_cluster_fields_are_honoured(sharing, members, consumers):
    a, b, _ = members
    await sharing.scale(a, 1)
    await sharing.create_service()
    await sharing.create(serviceProvisionClusters=["m1"], **consumers)
    await sharing.synced([a], [b], among=members)


async def test_a_load_balancer_is_left_alone_and_cannot_change_type(sharing, members):
    service = await sharing.create_service()
    created = await sharing.create(types=["LoadBalancer"], ports=[{"port": 80}, {"port": 81}])
    with pytest.raises(ApiError, match="cannot change"):
        await sharing.kube.patch(
            MultiClusterService.api, sharing.key(), {"spec": {"types": ["CrossCluster"]}}
        )
    await sharing.create(["absent"], ["absent"], "barrier")
    await sharing.status("barrier", ServiceApplied="ServiceAppliedFailed")
    assert (await sharing.stored(), await sharing.service()) == (created, service)
    assert await sharing.works() == []


async def test_equal_slice_names_in_two_providers_give_two_copies(sharing, members):
    a, b, c = members
    await sharing.running([a, b], [c], among=members)
    # Kubernetes' controller draws its names at random, so these two are written by hand.
    for member, address in ((a, "192.0.2.1"), (b, "192.0.2.2")):
        metadata = sharing.key("same")._asdict() | {"labels": {"kubernetes.io/service-name": "web"}}
        slice = {"addressType": "IPv4", "endpoints": [{"addresses": [address]}]}
        await member.kube.create(ENDPOINT_SLICES, {"metadata": metadata} | slice)
    await sharing.synced([a, b], [c], among=members)
    copies = await sharing.copies(c)
    assert addresses([copies["m1-same"], copies["m2-same"]]) == ["192.0.2.1", "192.0.2.2"]
    await a.kube.delete(ENDPOINT_SLICES, sharing.key("same"))
    await sharing.synced([a, b], [c], among=members)
    assert "m1-same" not in await sharing.copies(c)


async def test_works_that_are_deleted_or_lose_their_labels_are_restored(sharing, members):
    a, b, _ = members
    await sharing.running([a], [b], among=members)
    before = await sharing.copies(b)
    works = {purpose(each): Key.of(each) for each in await sharing.works()}
    await sharing.kube.delete(Work.api, works["collected-slice"])
    await sharing.synced([a], [b], among=members)
    await sharing.kube.patch(Work.api, works["dispatched-slice"], {"metadata": {"labels": None}})
    await sharing.synced([a], [b], among=members)
    assert await sharing.copies(b) == before
    await sharing.kube.delete(Work.api, works["collection-order"])
    await sharing.scale(a, 2)
    await sharing.synced([a], [b], among=members)


@contextlib.asynccontextmanager
async def refusing_works(sharing, member):
    """An admission policy on the hub."""
    group, name = "admissionregistration.k8s.io", sharing.namespace
    kind, plural = "ValidatingAdmissionPolicy", "validatingadmissionpolic"
    rule = {"apiGroups": [Work.api.group], "apiVersions": ["*"], "resources": ["works"]}
    refusal = {"expression": f"request.namespace != 'karmada-es-{member.name}'", "message": "shut"}
    specs = {
        Api(group, "v1", kind, f"{plural}ies", namespaced=False): {
            "matchConstraints": {"resourceRules": [rule | {"operations": ["CREATE"]}]},
            "validations": [refusal],
        },
        Api(group, "v1", f"{kind}Binding", f"{plural}ybindings", namespaced=False): {
            "policyName": name,
            "validationActions": ["Deny"],
        },
    }

    async def in_force():
        work = {"metadata": {"namespace": f"karmada-es-{member.name}", "name": name}, "spec": {}}
        with contextlib.suppress(ApiError):
            return not await sharing.kube.create(Work.api, work, dry_run=True)
        return True

    for api, spec in specs.items():
        await sharing.kube.create(api, {"metadata": {"name": name}, "spec": spec})
    try:
        await eventually(in_force)
        yield
    finally:
        for api in specs:
            await sharing.kube.delete(api, Key("", name))


async def test_a_refused_write_is_reported_and_holds_up_no_other_cluster(sharing, members):
    a, b, c = members

    async def the_other_is_served():
        assert len(addresses((await sharing.copies(c)).values())) == 1

    # Only a member that has the Service is sent slices, so it takes a second one to refuse those.
    await sharing.scale(a, 1, "api")
    await sharing.scale(b, 1, "api")
    await sharing.create_service("api")
    await sharing.create([a, b], [c], "api")
    await eventually(lambda: sharing.check_synced([a, b], [c], members, "api"))
    async with refusing_works(sharing, b):
        await sharing.scale(a, 1)
        await sharing.create_service()
        await sharing.create([a], [b, c])
        await sharing.edit([a, b], [b, c], "api")
        for name, type in (("web", "ServiceApplied"), ("api", "EndpointSliceDispatched")):
            status = await sharing.status(name, **{type: f"{type}Failed"})
            assert "karmada-es-m2" in status[type]["message"]
        await eventually(the_other_is_served)
    await sharing.synced([a], [b, c], among=members)


async def test_the_example_shares_its_service(sharing, members):
    a, b, _ = members
    await sharing.prepare(a)
    pods = yaml.safe_load((EXAMPLES / "multiclusterservice-pods.yaml").read_text())
    pods["metadata"]["namespace"] = sharing.namespace
    await a.kube.create(Deployment.api, pods)
    text = (EXAMPLES / "multiclusterservice.yaml").read_text().replace("member-", "m")
    applied = await sharing.world.kubectl("-n", sharing.namespace, "apply", "-f", "-", stdin=text)
    assert applied.returncode == 0, applied.stderr

    async def arrived():
        await sharing.check_synced([a], [b], members, "shop")
        assert len(addresses((await sharing.copies(b, "shop")).values())) == 2

    await eventually(arrived)
    await a.kube.delete(Deployment.api, sharing.key("shop"))


async def replace_crd(sharing, definition, lenient):
    replaced = await sharing.world.kubectl("replace", "-f", "-", stdin=yaml.safe_dump(definition))
    assert replaced.returncode == 0, replaced.stderr

    async def in_force():
        manifest = sharing.manifest("probe", types=[])
        with contextlib.suppress(ApiError):
            await sharing.kube.create(MultiClusterService.api, manifest, dry_run=True)
            return lenient
        return not lenient

    await eventually(in_force)


async def test_under_upstreams_crd_its_example_runs_and_bad_input_is_reported(sharing, members):
    a, b, _ = members
    theirs = upstream("karmada/crds/networking.karmada.io_multiclusterservices.yaml").read_text()
    example = upstream("karmada/examples/mcs-old-spelling.yaml").read_text()
    await replace_crd(sharing, yaml.safe_load(theirs), lenient=True)
    try:
        await sharing.create(name="both", types=["CrossCluster", "LoadBalancer"])
        await sharing.create(name="w" * 64)
        await sharing.create(["a.*"], name="pattern")
        await sharing.scale(a, 1, "foo")
        applied = await sharing.world.kubectl(
            "-n", sharing.namespace, "apply", "-f", "-", stdin=example.replace("member", "m")
        )
        assert applied.returncode == 0, applied.stderr
        await eventually(lambda: sharing.check_synced([a, b], [b], members, "foo"))
        await sharing.status("both", ServiceApplied="InvalidSpec")
        await sharing.status("w" * 64, ServiceApplied="InvalidSpec")
        status = await sharing.status("pattern", ServiceApplied="InvalidObject")
        assert "spec.providerClusters[0].name" in status["ServiceApplied"]["message"]

        patch = {"spec": {"types": ["LoadBalancer"]}}
        await sharing.kube.patch(MultiClusterService.api, sharing.key("foo"), patch)
        await sharing.only_services_remain(a, b)
        await sharing.cleared()
    finally:
        await replace_crd(sharing, custom_resource_definition(MultiClusterService), lenient=False)
