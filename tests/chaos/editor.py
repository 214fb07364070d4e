"""The users: they make sets and rules, and keep changing them."""

import asyncio
import contextlib

from kubebus.kube.errors import AlreadyExists, ApiError
from kubebus.testing import eventually
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.kinds import Pod
from kubebus_schemas.pod_lifecycle import PodTransitionRule
from tests.support.sets import (
    Space,
    availability,
    claim_template,
    name_of,
    partition,
    retention,
    template,
    uids,
)

STILL = ("still-0", "still-1")
"""Never edited, so their pods must never change at all."""
IMAGE_ONLY = ("image-0", "image-1")
"""Only updated in place, so their pods must never be created or deleted."""
ONE_AT_A_TIME = IMAGE_ONLY[0]
"""Under a rule that lets one pod be out of service."""
RETAINING = "retaining"
"""Has sequence names, and claims that must never be deleted."""
BUSY = (*(f"busy-{index}" for index in range(7)), RETAINING)
WITH_CLAIMS = (STILL[0], *BUSY[:3], RETAINING)
POOLED = BUSY[2:5]
GUARDED = BUSY[1::4]
EDITS_PER_SECOND = 3
SIZE = "size"
"""An annotation that lets the judge tell which claim template a pod's revision has."""


def _templates(name, image="app:v1", env=None, size="1Gi"):
    if name not in WITH_CLAIMS:
        return {"template": template(image, name, env=env)}
    return {
        "template": template(image, name, {SIZE: size}, env=env),
        "volumeClaimTemplates": [claim_template(size)],
    }


def _first_spec(name):
    if name == RETAINING:
        naming = {"podNamingSuffixPolicy": "PersistentSequence"}
        return _templates(name) | {"namingStrategy": naming, "scaleStrategy": retention()}
    return _templates(name) | {"scaleStrategy": {"context": "pool"} if name in POOLED else {}}


def _across_sets(most):
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": GUARDED}]}
    return availability(maxUnavailableValue=most) | {"selector": selector}


class Editor:
    def __init__(self, world, kube, namespace, random):
        self.space = Space(world, namespace)
        self.space.kube = kube
        self.deleted_by_hand, self.replaced_by_hand = set(), set()
        self.edits = 0
        self.lock = asyncio.Lock()
        self._random = random

    async def create_sets(self):
        rules = {"one": availability(ONE_AT_A_TIME, maxUnavailableValue=1), "many": _across_sets(2)}
        for name, spec in rules.items():
            with contextlib.suppress(AlreadyExists):
                rule = {"metadata": self.space.key(name)._asdict(), "spec": spec}
                await self.space.kube.create(PodTransitionRule.api, rule)

        async def create(name):
            try:
                await self.space.create(name, **_first_spec(name))
            except ApiError as error:
                raise AssertionError(str(error)) from None  # its CRD has only just returned

        for name in (*STILL, *IMAGE_ONLY, *BUSY):
            await eventually(lambda name=name: create(name))

    async def run(self):
        while True:
            await asyncio.sleep(self._random.expovariate(EDITS_PER_SECOND))
            # Drawn before anything is read, so that a seed gives the same edits on every run.
            name, value = self._random.choice([*IMAGE_ONLY, *BUSY]), self._random.getrandbits(32)
            edit = self._random.choice(self._edits_of(name))
            async with self.lock:
                with contextlib.suppress(ApiError):
                    if await self.space.kube.get(CollaSet.api, self.space.key(name)):
                        await edit(name, value)
                    else:
                        await self.space.create(name, replicas=value % 5, **_first_spec(name))
                    self.edits += 1

    def _edits_of(self, name):
        if name in IMAGE_ONLY:
            return [self._image]
        edits = [self._image, self._replicas] * 3 + [self._policy, self._lose_a_pod] * 2
        edits += [self._variable, self._name_a_pod, self._delete_now_and_then]
        edits += [self._claim_size] * (name in WITH_CLAIMS) + [self._budget] * (name in GUARDED)
        if name != RETAINING:
            edits += [self._replace_a_pod, self._exclude, self._include, self._retention]
        return edits

    async def _retemplate(self, name, **change):
        stored = (await self.space.kube.get(CollaSet.api, self.space.key(name)) or {}).get("spec")
        if stored:
            (container,) = stored["template"]["spec"]["containers"]
            size = stored["template"]["metadata"].get("annotations", {}).get(SIZE)
            present = {"image": container["image"], "env": container.get("env"), "size": size}
            await self.space.edit(name, **_templates(name, **present | change))

    async def _image(self, name, value):
        await self._retemplate(name, image=f"app:v{value % 4}")

    async def _variable(self, name, value):
        await self._retemplate(name, env=[{"name": "MODE", "value": str(value % 3)}])

    async def _claim_size(self, name, value):
        await self._retemplate(name, size=f"{value % 3 + 1}Gi")

    async def _replicas(self, name, value):
        await self.space.edit(name, replicas=value % 7)

    async def _policy(self, name, value):
        policies = ["InPlaceIfPossible", "Recreate", "InPlaceOnly"]
        policies += ["Replace"] * (0 if name == RETAINING else 2)
        policy = policies[value // 3 % len(policies)]
        await self.space.edit(name, updateStrategy=partition(value % 3, podUpgradePolicy=policy))

    async def _retention(self, name, value):
        words = ("Delete", "Retain")
        policy = retention(words[value % 2], words[value // 2 % 2])
        await self.space.edit(name, scaleStrategy=policy)

    async def _budget(self, name, value):
        spec = _across_sets([1, 2, "50%"][value % 3])
        await self.space.kube.patch(PodTransitionRule.api, self.space.key("many"), {"spec": spec})

    async def _delete_now_and_then(self, name, value):
        if value % 3 == 0:
            await self.space.delete(name)

    async def _some_pod(self, name, value):
        pods = await self.space.pods(name)
        return [pods[value % len(pods)]] if pods else []

    async def _list_only(self, name, field, pods):
        lists = dict.fromkeys(["podToDelete", "podToExclude", "podToInclude"])
        await self.space.edit(name, scaleStrategy=lists | {field: [name_of(pod) for pod in pods]})

    async def _name_a_pod(self, name, value):
        await self._list_only(name, "podToDelete", await self._some_pod(name, value))

    async def _exclude(self, name, value):
        await self._list_only(name, "podToExclude", await self._some_pod(name, value))

    async def _include(self, name, value):
        selector = f"app={name},collaset.kusionstack.io/orphaned"
        orphans = await self.space.kube.list(Pod.api, self.space.namespace, selector)
        await self._list_only(name, "podToInclude", orphans)

    async def _replace_a_pod(self, name, value):
        for pod in await self._some_pod(name, value):
            self.replaced_by_hand.add(name_of(pod))
            await self.space.patch_pod(pod, labels={"collaset.kusionstack.io/to-replace": "true"})

    async def _lose_a_pod(self, name, value):
        for pod in await self._some_pod(name, value):
            await self.delete_pod(pod)

    async def delete_pod(self, pod):
        self.deleted_by_hand |= uids([pod])
        await self.space.delete_pod(pod)
