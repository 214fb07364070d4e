"""`watch`, `ps`, `describe`, and a user's own file under `run`."""

import json
import signal
import sys

import yaml

import kubebus as kb
from kubebus.testing import eventually
from kubebus_schemas.core.objects import Key
from kubebus_schemas.kinds import Node
from tests.support.sets import PROTECTION, budget, name_of, template
from tests.support.tools import ROOT
from tests.support.world import BRIDGE, LIFECYCLE, NODE, SCALE, UPDATE, probe

EXAMPLES = ROOT / "examples"


def watch(world, *arguments):
    command = [sys.executable, "-m", "kubebus", "watch", *arguments]
    env = world.cluster.environment() | {"KUBECONFIG": "/dev/null"}
    return world.cluster.group.spawn(f"watch-{len(arguments)}", command, env)


async def test_watch_shows_the_current_status_and_continues_after_nats_is_wiped(space, world):
    await space.running(replicas=1)
    await space.running("other", replicas=0)
    watching = watch(world, "cls", "web", "-n", space.namespace, "-o", "json")

    def events():
        lines = watching.log.read_text().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("\n")]

    await eventually(lambda: bool(events()))
    assert events()[0]["data"]["status"]["availableReplicas"] == 1
    await world.restart_nats(wipe=True)
    await space.edit(replicas=2)
    await eventually(lambda: events()[-1]["data"]["status"]["availableReplicas"] == 2)
    await watching.stop(signal.SIGINT)
    assert watching.process.returncode == 0
    assert {event["data"]["name"] for event in events()} == {"web"}


async def test_watch_selects_by_label_and_removes_control_characters(world, widgets):
    async def reconcile(widget, ctx):
        raise kb.Stalled("Odd", "\x1b[2Jfirst\nsecond [bold]")

    async with world.running(widgets.service(reconcile)):
        for name in ("unlabelled", "labelled"):
            await widgets.create(name)
            await widgets.status(name, Ready="Odd")
        patch = {"metadata": {"labels": {"team": widgets.tag}}}
        await world.kube.patch(widgets.api, widgets.key("labelled"), patch)
        watching = watch(
            world, widgets.api.resource, "-A", "-o=table", "-l", f"team in ({widgets.tag})"
        )
        await eventually(lambda: "[bold]" in watching.log.read_text())
        await watching.stop()
    (line,) = [each for each in watching.log.read_text().splitlines() if "widget" in each]
    assert line.endswith("/labelled  ready=False (Odd:  [2Jfirst second [bold])")


async def test_ps_shows_replicas_shards_and_views_and_marks_a_dead_replica_as_silent(world):
    await world.start(SCALE)
    seen = json.loads((await world.kubebus("ps", "-o", "json")).stdout)
    (scale,) = [service for service in seen["services"] if service["name"] == SCALE]
    assert [len(replica["shards"]) for replica in scale["replicas"]] == [8, 8]
    assert {view["state"] for view in seen["views"] if view["resource"] == "pods"} == {"complete"}

    # With no bridge and no peer, nobody is left to evict the dead replica.
    await world.stop(BRIDGE)
    await world.kill(UPDATE)
    lines = (await world.kubebus("ps")).stdout.splitlines()
    rows = {line.split()[0]: line.split() for line in lines if line}
    assert rows["SERVICE"][2:] == ["STATE", "SHARDS", "CACHED", "UNREAD", "QUEUED", "LAG"]
    assert (rows[UPDATE][2], rows[BRIDGE][2], rows[SCALE][2]) == ("silent", "stopped", "running")
    assert "No bridge is mirroring any view." in lines


async def blockers(world, space, expected):
    async def check():
        result = await world.kubebus("describe", "cls/web", "-n", space.namespace, "-o", "json")
        waiting = json.loads(result.stdout)["waiting"]
        assert sorted(each["blocker"] for each in waiting) == sorted(expected)
        return waiting

    return await eventually(check)


async def test_describe_names_each_waiting_pod_and_its_blocker(space, world):
    pods = await space.running(replicas=4, updateStrategy=budget(2, kept=1))
    await space.protect(pods)
    await space.edit(template=template("app:broken"))
    held, kept = f"finalizer {PROTECTION}", "the partition (1)"
    next_up = "the rollout's budget (2 unavailable)"
    first = await blockers(world, space, [held, held, next_up, kept])
    assert {each["subject"] for each in first} == {f"pod/{name_of(pod)}" for pod in pods}

    await world.stop(LIFECYCLE)
    await space.unprotect(pods)
    stopped = "pod-lifecycle is stopped (draining)"
    await blockers(world, space, [stopped, stopped, next_up, kept])

    await world.start(LIFECYCLE)
    await world.stop(SCALE)
    failed = "container main, image app:broken: ErrImagePull"
    last = await blockers(
        world, space, [failed, failed, next_up, kept, "collaset-scale is stopped"]
    )
    assert [w for w in last if w["blocker"] == kept] == [w for w in first if w["blocker"] == kept]


async def test_describe_shows_each_report_its_holder_the_last_error_and_the_next_retry(
    space, world
):
    await space.quota(pods=1)
    await space.create(replicas=2)
    await space.settled(replicas=1, Scale="ScaleOutFailed")
    (holder,) = (await world.overview()).service(SCALE).replicas

    async def check():
        text = (await world.kubebus("describe", "collaset/web", "-n", space.namespace)).stdout
        scale, update = text.split(f"{SCALE}:\n")[1].split(f"{UPDATE}:\n")
        assert f"Replica:     {holder.name}" in scale
        assert "Last error:  ScaleOutFailed: pods" in scale
        assert "Next retry:  in " in scale
        assert "Update=True (Updated)" in update
        assert "instance/1   its pod cannot be created" in update

    await eventually(check)
    for target, message in [("cls/none", "has no CollaSet"), ("cats/x", "no service reconciles")]:
        result = await world.kubebus("describe", target)
        assert (result.returncode, message in result.stderr) == (1, True)


async def test_a_replica_is_unready_but_healthy_while_nats_is_down(world):
    (replica,) = world.replicas(SCALE)
    assert await probe(replica, "/readyz") == (200, "ok\n")
    await world.cluster.servers["nats-server"].stop()
    try:

        async def unready():
            code, text = await probe(replica, "/readyz")
            assert (code, "cannot reach NATS" in text) == (503, True)

        await eventually(unready)
        assert await probe(replica, "/healthz") == (200, "ok\n")
    finally:
        await world.cluster.start_nats()
    await world.ready(SCALE, BRIDGE)


async def test_a_users_file_runs_with_no_change_to_the_bridge(space, world):
    example = str(EXAMPLES / "tutorial/websites.py")
    (crd,) = yaml.safe_load_all((await world.kubebus("crds", example)).stdout)
    await world.cluster.install_crd(crd)
    world.spawn(example)
    await world.kubectl("-n", space.namespace, "apply", "-f", EXAMPLES / "tutorial/blog.yaml")
    gate = ["wait", "site/blog", "-n", space.namespace, "--for=condition=Ready", "--timeout=90s"]
    assert (await world.kubebus(*gate)).returncode == 0
    shown = await world.kubectl("-n", space.namespace, "get", "site/blog", "-o=json")
    assert json.loads(shown.stdout)["status"]["readyReplicas"] == 2
    await world.kubectl("-n", space.namespace, "delete", "site/blog", "deploy/blog")


async def test_the_simulated_node_adopts_any_node_name_but_refuses_a_real_node(space, world):
    (pod,) = await space.running(replicas=1, template=template(pod={"nodeName": "edge-7"}))
    assert pod["status"]["podIP"].startswith("10.")

    await world.kube.create(
        Node.api, {"metadata": {"name": "real"}, "spec": {"unschedulable": True}}
    )
    try:
        refused = await world.kubebus("run", NODE)
    finally:
        await world.kube.delete(Node.api, Key("", "real"))
    assert refused.returncode == 1
    assert "this cluster has a real node, real" in refused.stderr


async def test_a_claim_is_bound_by_the_default_storage_class(space, world):
    claims = kb.Api("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims")
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    await world.kube.create(claims, {"metadata": space.key("data")._asdict(), "spec": spec})
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    await space.running(replicas=1, template=template(pod={"volumes": volumes}))
    claim = await world.kube.get(claims, space.key("data"))
    assert (claim["status"]["phase"], claim["spec"]["storageClassName"]) == ("Bound", "standard")
