"""The simulated node must show a controller what the real kubelet does."""

import itertools
from datetime import UTC, datetime

import msgspec
import pytest

from kubebus import Key
from kubebus.testing import eventually
from kubebus_schemas.kinds import Pod
from kubebus_services.simulated_node import kubelet
from tests.e2e.images import NEW_APP, OLD_APP
from tests.support.sets import Space, conditions, template


def outline(pod, first):
    """What an in-place update is judged by."""
    status, before = pod["status"], first["status"]["containerStatuses"][0]
    (container,) = status["containerStatuses"]
    return {
        "observedGeneration": status["observedGeneration"],
        "phase": status["phase"],
        "Ready": conditions(status)["Ready"]["status"],
        "same address": status["podIP"] == first["status"]["podIP"],
        "state": list(container["state"]),
        "last exit": container["lastState"].get("terminated", {}).get("exitCode"),
        **{name: container[name] for name in ("image", "ready", "started", "restartCount")},
        **{f"same {name}": container[name] == before[name] for name in ("imageID", "containerID")},
    }


def steps(pods):
    return [step for step, _ in itertools.groupby(outline(pod, pods[0]) for pod in pods)]


def simulated(pod):
    """The pod after each status that the simulated node would write."""
    while True:
        yield pod
        status = kubelet.next_status(msgspec.convert(pod, kubelet.Pod), datetime.now(UTC))
        if status == pod["status"]:
            return
        pod = pod | {"status": status}


@pytest.mark.parametrize("image", [NEW_APP, "localhost/app:broken"])
async def test_both_go_through_the_same_states_when_the_image_changes(node, image):
    space, key = Space(node, "default"), Key("default", image.rpartition(":")[2])
    manifest = template(OLD_APP, imagePullPolicy="Never") | {"metadata": key._asdict()}
    created = await node.kube.create(Pod.api, manifest)

    async def running():
        pod = await node.kube.get(Pod.api, key)
        assert conditions(pod["status"]).get("Ready", {}).get("status") == "True"
        return pod

    first = await eventually(running)
    async with space.witness() as witness:
        change = {"spec": {"containers": [{"name": "main", "image": image}]}}
        patched = await node.kube.patch(Pod.api, key, change, type="strategic")
        *_, started = simulated(created)
        expected = steps(list(simulated(patched | {"status": started["status"]})))
        assert len(expected) == 3

        def agrees():
            seen = [pod for pod in witness.of_type("MODIFIED") if Key.of(pod) == key]
            assert steps([first, *seen]) == expected

        await eventually(agrees, 30)
    await node.kube.delete(Pod.api, key)
