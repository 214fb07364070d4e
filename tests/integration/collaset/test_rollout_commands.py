"""`kubebus rollout`, `kubebus history`, and percentages as partitions."""

import asyncio
import json
from pathlib import Path

import pytest
import yaml

import kubebus as kb
from kubebus_schemas.collaset import CollaSet
from tests.support.sets import budget, fewest_available, image_of, manifest, template, uids


async def rollout(space, *arguments):
    done = await space.world.kubebus("rollout", *arguments, "-n", space.namespace)
    return done.returncode, done.stdout + done.stderr


async def test_a_broken_rollout_is_followed_listed_undone_and_shown_in_the_history(space, world):
    await space.running(replicas=2)
    cause = {"annotations": {"kubernetes.io/change-cause": "release \x1b[2J2"}}
    spec = {"template": template("app:broken"), "progressDeadlineSeconds": 3}
    await world.kube.patch(CollaSet.api, space.key(), {"metadata": cause, "spec": spec})
    code, said = await rollout(space, "status", "cls/web", "--timeout=1m")
    assert (code, "exceeded its progress deadline" in said, "ErrImagePull" in said) == (
        1,
        *[True] * 2,
    )

    (_, listed), (_, second), dry, unknown = await asyncio.gather(
        rollout(space, "history", "collaset", "web"),
        rollout(space, "history", "cls/web", "--revision=2", "-o=json"),
        rollout(space, "undo", "cls/web", "--dry-run=server", "-o", "yaml"),
        rollout(space, "undo", "cls/web", "--to-revision=7"),
    )
    rows = [line.split() for line in listed.splitlines()[2:]]
    assert [[row[0], *row[2:]] for row in rows] == [
        ["1", "current", "app:v1", "-"],
        ["2", "updated", "app:broken", "release", "[2J2"],
    ]
    assert image_of(json.loads(second)["data"]["spec"]["template"]) == "app:broken"
    assert image_of(yaml.safe_load(dry[1])["spec"]["template"]) == "app:v1"
    assert unknown == (1, "kubebus: web has no revision 7; choose from: 1, 2\n")

    await space.edit(progressDeadlineSeconds=600)
    undone = await rollout(space, "undo", "cls/web")
    assert undone == (0, "collaset.apps.kusionstack.io/web rolled back to 1\n")
    code, said = await rollout(space, "status", "cls/web", "--timeout=1m")
    assert (code, said.splitlines()[-1]) == (0, 'collaset "web" successfully rolled out')
    assert await space.images() == ["app:v1"] * 2

    def history(*flags):
        return world.kubebus("history", "cls/web", "-n", space.namespace, *flags)

    pinned, table, lines, none = await asyncio.gather(
        rollout(space, "status", "cls/web", "--revision=2"),
        history("--since=1h"),
        history("-o=json"),
        history("--since=0s"),
    )
    assert (pinned[0], "another revision than 2" in pinned[1]) == (1, True)
    story = ["spec edited (generation 2)", "availableReplicas 2 → 1", "Progressing=False"]
    story += ["spec edited (generation 4)", "availableReplicas 1 → 2"]
    places = [table.stdout.rindex(each) for each in story]
    assert places == sorted(places)
    events = [json.loads(line) for line in lines.stdout.splitlines()]
    assert {event["subject"] for event in events} == {str(space.key())}
    assert (none.stdout, "nothing has changed" in none.stderr) == ("", True)


async def test_a_restart_replaces_each_pod_within_the_budget_unless_the_set_is_paused(
    space, tmp_path
):
    pods = await space.running(replicas=3)
    file = tmp_path / "app.yaml"
    document = manifest(space.namespace) | {"kind": "CollaSet"}
    file.write_text(yaml.safe_dump_all([{"kind": "Service"}, document]), encoding="utf-16")
    assert await rollout(space, "pause", "-f", file) == (
        0,
        "collaset.apps.kusionstack.io/web paused\n",
    )
    refusals = await asyncio.gather(
        rollout(space, "restart", "cls/web"),
        rollout(space, "undo", "cls/web"),
        rollout(space, "restart", "deploy/web"),
        rollout(space, "restart", "cls", "-l", "app=none"),
    )
    remedies = [*["kubebus rollout resume"] * 2, "kubectl rollout", "check -n and -l"]
    for (code, said), remedy in zip(refusals, remedies, strict=True):
        assert (code, remedy in said) == (1, True), said
    assert (await rollout(space, "resume", "cls"))[0] == 0
    async with space.witness() as seen:
        assert (await rollout(space, "restart", "cls/web"))[0] == 0
        assert (await rollout(space, "status", "cls/web", "--timeout=1m"))[0] == 0
    assert len(uids(await space.pods()) - uids(pods)) == 3
    assert fewest_available(seen) == 2


async def test_a_partition_may_be_a_percentage_and_the_namespace_is_the_contexts(
    space, world, tmp_path
):
    await space.running(replicas=4, updateStrategy=budget("100%", kept="60%"))
    with pytest.raises(kb.ApiError, match="partition"):
        await space.edit(updateStrategy=budget("100%", kept="101%"))
    await space.edit(template=template("app:v2"))
    config = yaml.safe_load(Path(world.settings.kubeconfig).read_text())
    config["contexts"][0]["context"]["namespace"] = space.namespace
    (path := tmp_path / "kubeconfig").write_text(json.dumps(config))
    done = await world.kubebus("rollout", "status", "cls/web", "--kubeconfig", path)
    assert done.stdout.endswith("complete: 1 of 4 pods are updated\n"), done
    await space.edit(paused=True, updateStrategy=budget("100%", kept="0%"))
    await space.status(Progressing="Paused")
    code, said = await rollout(space, "status", "cls/web", "--watch=false")
    assert (code, "it is paused" in said) == (0, True)
