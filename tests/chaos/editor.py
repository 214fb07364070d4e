"""The users: they make sets, and keep changing them."""

import asyncio
import contextlib

from kubebus.kube.errors import ApiError
from kubebus.testing import eventually
from kubebus_schemas.collaset import CollaSet
from tests.support.sets import Space, name_of, partition, template, uids

STILL = ("still-0", "still-1")
"""Never edited, so their pods must never change at all."""
IMAGE_ONLY = ("image-0", "image-1")
"""Only updated in place, so their pods must never be created or deleted."""
BUSY = tuple(f"busy-{index}" for index in range(8))
EDITS_PER_SECOND = 2


class Editor:
    def __init__(self, world, kube, namespace, random):
        self.space = Space(world, namespace)
        self.space.kube = kube
        self.deleted_by_hand = set()
        self.edits = 0
        self.lock = asyncio.Lock()
        self._random = random

    async def create_sets(self):
        async def create(name):
            try:
                await self.space.create(name)
            except ApiError as error:
                raise AssertionError(str(error)) from None  # its CRD has only just returned

        for name in (*STILL, *IMAGE_ONLY, *BUSY):
            await eventually(lambda name=name: create(name))

    async def run(self):
        while True:
            await asyncio.sleep(self._random.expovariate(EDITS_PER_SECOND))
            # Drawn before anything is read, so that a seed gives the same edits on every run.
            name, draw = self._random.choice([*IMAGE_ONLY, *BUSY]), self._random.getrandbits(32)
            async with self.lock:
                with contextlib.suppress(ApiError):
                    await self._edit(name, draw)
                    self.edits += 1

    async def _edit(self, name, draw):
        space, (choice, value) = self.space, (draw % 10, draw // 10)
        stored = await space.kube.get(CollaSet.api, space.key(name))
        if stored is None:
            await space.create(name, replicas=value % 5)
            return
        (container,) = stored["spec"]["template"]["spec"]["containers"]
        image, env = container["image"], container.get("env")
        if name in IMAGE_ONLY or choice < 2:
            await space.edit(name, template=template(f"app:v{value % 4}", name, env=env))
        elif choice < 5:
            await space.edit(name, replicas=value % 7)
        elif choice == 5:
            env = [{"name": "MODE", "value": str(value % 3)}]
            await space.edit(name, template=template(image, name, env=env))
        elif choice == 6:
            policy = "Recreate" if value % 5 == 0 else "InPlaceIfPossible"
            await space.edit(name, updateStrategy=partition(value % 3, podUpgradePolicy=policy))
        elif choice == 9 and value % 4 == 0:
            await space.delete(name)
        elif pods := await space.pods(name):
            pod = pods[value % len(pods)]
            if choice == 7:
                await space.edit(name, scaleStrategy={"podToDelete": [name_of(pod)]})
            else:
                await self.delete_pod(pod)

    async def delete_pod(self, pod):
        self.deleted_by_hand |= uids([pod])
        await self.space.delete_pod(pod)
