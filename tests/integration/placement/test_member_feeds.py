"""The status of placed workloads, on the hub's NATS under each member's name."""

import asyncio
import contextlib
import dataclasses
import json
import secrets

import aiohttp

from kubebus import Update, alongside, subscribe
from kubebus.testing import eventually
from kubebus_schemas.kinds import Deployment
from tests.integration.placement.builders import deployment, pick_fixed
from tests.support.pages import running_ui
from tests.support.witness import readable_in, tapped


@contextlib.asynccontextmanager
async def watching(world, cluster, namespace):
    """Yields the latest event of each Deployment, by name."""
    latest, settings = {}, dataclasses.replace(world.settings, cluster=cluster)

    async def read():
        async with subscribe("deployments.apps", namespace=namespace, settings=settings) as updates:
            async for update in updates:
                if isinstance(update, Update):
                    latest[update.key.name] = update.event

    async with alongside(read()):
        yield latest


async def test_watch_wait_and_the_page_follow_a_workload_on_a_member(app, members, world):
    m1, label = members["m1"], secrets.token_hex(12)

    def wait(name, *flags):
        flags = "--cluster=m1", f"--namespace={app.name}", *flags
        return world.kubebus("wait", f"deploy/{name}", *flags, env={"KUBECONFIG": "/dev/null"})

    async def is_ready(count):
        assert (latest.get("web") and latest["web"].data.status.get("readyReplicas")) == count

    async with tapped(world, ">") as tap, watching(world, "m1", app.name) as latest:
        await app.create()
        await app.put(Deployment.api, "web", deployment("web:v1"), labels={"tier": label})
        await app.place(policy=pick_fixed("m1", "m2"))
        await eventually(lambda: is_ready(1))
        own = deployment("own:v1") | {"metadata": {"namespace": app.name, "name": "own"}}
        own["spec"]["replicas"] = 0
        await m1.kube.create(Deployment.api, own)
        rolled_out, foreign = await asyncio.gather(
            wait("web", "--for=rollout"), wait("own", "--for=delete", "--timeout=0")
        )
        assert (rolled_out.returncode, foreign.returncode) == (0, 4), rolled_out.stderr
        assert latest["web"].source == "/kubebus/m1/deployments.apps"
        assert readable_in(tap, label) == []

    async with running_ui(world) as url, aiohttp.ClientSession() as session:
        base, _, token = url.partition("#token=")

        async def page(cluster):
            headers, query = (
                {"Authorization": f"Bearer {token}"},
                {"cluster": cluster, "namespace": app.name},
            )
            async with session.get(f"{base}api/objects", params=query, headers=headers) as response:
                assert response.status == 200
                body = await response.json()
            assert (body["stale"], {"hub", "m1", "m2"} <= set(body["feeds"])) == ("", True)
            assert [(row["name"], row["health"]) for row in body["objects"]] == [("web", "healthy")]

        await eventually(lambda: page("m2"))

    await world.restart_nats(wipe=True)
    async with watching(world, "m1", app.name) as latest:
        await eventually(lambda: is_ready(1))
        # The last event says that it is available, but only the member can confirm that.
        await m1.stop_agent()
        silent = await wait("web", "--for=rollout", "--timeout=0")
        assert (silent.returncode, "the agent of m1 does not answer" in silent.stderr) == (4, True)
        await app.remove(Deployment.api, "web")
        await app.status(1)
        await m1.start_agent()
        await eventually(lambda: latest["web"].deleted)
        assert list(latest) == ["web"]
    shown = await world.kubebus(
        "history", "deploy/web", "--cluster=m1", f"-n={app.name}", "-o=json"
    )
    assert json.loads(shown.stdout.splitlines()[-1])["type"] == "kubebus.status.deleted.v1"
