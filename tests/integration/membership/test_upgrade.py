"""An upgrade from what the last release's hub services and agents have stored."""

import contextlib

from kubebus import Key
from kubebus.testing import eventually
from kubebus_schemas.kinds import (
    ConfigMap,
    Deployment,
    Namespace,
    PersistentVolumeClaim,
    Pod,
    StatefulSet,
)
from kubebus_services.multiclusterservice.service import service as sharing_service
from tests.integration.membership.works import JOBS, holders, manifest, owners, uid
from tests.integration.multiclusterservice.sharing import Sharing
from tests.integration.placement.builders import deployment, pick_fixed, rolling, stateful_set
from tests.integration.placement.hub import App, PlacementService
from tests.support.releases import last_release
from tests.support.sets import claim_template, template
from tests.support.witness import Witness, is_live
from tests.support.world import BRIDGE

CLAIMS = PersistentVolumeClaim.api
UNPACED = {"KUBEBUS_SNAPSHOT_DELAY_SECONDS": "0", "KUBEBUS_SNAPSHOT_INTERVAL_SECONDS": "0"}
CONTENT = {
    (Deployment.api, "api"): deployment("app:v1"),
    (StatefulSet.api, "db"): stateful_set(claim_template()["spec"]),
    (CLAIMS, "data"): {"spec": claim_template()["spec"]},
    (JOBS, "once"): {"spec": {"template": template(name="job", pod={"restartPolicy": "Never"})}},
    (ConfigMap.api, "marked"): {},
    (ConfigMap.api, "unmarked"): {},
    (Deployment.api, "own"): deployment("app:v1"),
}


async def test_an_upgrade_restarts_nothing_and_deletes_nothing_of_unknown_origin(
    space, members, world, tmp_path
):
    a, b, _ = members
    env, name = await last_release(tmp_path), space.namespace
    app, sharing = App(world, members, name), Sharing(world, name)
    await members.stop_membership()
    await world.stop(BRIDGE)
    old = [BRIDGE, "membership", "placement", "multiclusterservice"]
    # This checkout's NATS accounts do not cover the mirrors that only the last release reads.
    login = {"NATS_URL": world.settings.nats_url}
    for service in old:
        world.spawn_custom(service, env=env | UNPACED | login)
    for member in (a, b):
        await member.stop_agent()
        member.spawn_agent(env)
    await sharing.prepare(a)
    own = manifest(Deployment.api, "own", name, **deployment("app:v0"))
    await a.kube.patch(Deployment.api, Key.of(own), own, type="apply", manager="their-gitops")
    await app.configure("first")
    for (api, each), body in CONTENT.items():
        await app.put(api, each, body)
    await sharing.create_service(type="NodePort")
    await app.place(policy=pick_fixed("m1"), strategy=rolling(unavailablePeriodSeconds=0))
    await app.settled(on=["m1"])
    await sharing.create([a], [b])

    async def state():
        placed = [await a.get(api, each, name) for api, each in CONTENT]
        shared = [await sharing.service(each) for each in (a, b)]
        copies = list((await sharing.copies(b)).values())
        assert copies
        return [await a.get(Namespace.api, name), *placed, *shared, *copies]

    async def bound():
        assert (await a.get(CLAIMS, "data", name))["spec"].get("volumeName")

    await eventually(bound)
    before = await eventually(state)
    assert all(map(owners, before))

    async def migrated():
        now = await state()
        assert [(owners(each), bool(holders(each))) for each in now] == [([], True)] * len(now)
        assert "kubebus.dev/hub-uid" in now[1]["metadata"]["annotations"]
        await app.settled_now(on=["m1"])
        await sharing.check_status(ServiceApplied="ServiceAppliedSucceed")
        return now

    async with contextlib.AsyncExitStack() as stack:
        pods = await stack.enter_async_context(Witness(a.kube, Pod.api, name).watching())
        await world.restore()
        await members.restore()
        placement = PlacementService(world)
        stack.push_async_callback(placement.stop)
        await placement.start()
        await stack.enter_async_context(world.running(sharing_service))
        after = await eventually(migrated)
        assert [(uid(e), e.get("spec")) for e in after] == [(uid(e), e.get("spec")) for e in before]

        # The changelog's way to say that kubebus made an object.
        marked = {"metadata": {"annotations": {"kubebus.dev/created": f"m1/{name}/marked"}}}
        await a.kube.patch(ConfigMap.api, Key(name, "marked"), marked)
        await pods.catch_up()
        assert pods.of_type("ADDED") + pods.of_type("DELETED") == []
        await app.delete()
        await app.gone()
        await sharing.cleared()
    left = {each: await a.get(api, each, name) for api, each in CONTENT}
    assert [each for each, found in left.items() if found and is_live(found)] == [
        "data",
        "unmarked",
        "own",
    ]
    assert is_live(await a.get(CLAIMS, "data-db-0", name))
    assert all([await sharing.service(a), await sharing.service(b)])
    assert await sharing.copies(b) == {}
    await app.event("LeftInPlace", f"ConfigMap {name}/unmarked", "no record")
