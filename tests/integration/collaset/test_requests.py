"""How many requests a set of 20 pods costs, as the API server's audit log counts them.

Status writes are debounced by time, so a machine that stalls adds some. Each budget must therefore
be met by the best of three sets. A change that costs a request costs it in all three.
"""

import asyncio
from collections import Counter

from tests.support.sets import ALL_AT_ONCE, template
from tests.support.world import LIFECYCLE, NODE

STATUS = "patch collasets/status"
# Longer than the bridge waits for further reports, so that a late write is counted too.
QUIET_SECONDS = 1


async def count(space, work):
    """Counts kubebus's requests in the namespace, with the reads and those that were refused."""
    mark = space.world.audit_mark()
    await work
    await asyncio.sleep(QUIET_SECONDS)
    return Counter(
        f"{each['verb']} {target['resource']}/{target.get('subresource', '')}".rstrip("/")
        for each in space.world.requests(mark, gets=True)
        if (target := each.get("objectRef", {})).get("namespace") == space.namespace
        and each["userAgent"] != f"kubebus-{NODE}"
    )


async def assert_within(measure, *, total, status):
    tries = []
    for name in ("first", "second", "third"):
        tries.append(requests := await measure(name))
        if requests.total() <= total and 0 < requests[STATUS] <= status:
            return requests
    raise AssertionError(f"over {total} requests or {status} status writes: {tries}")


async def test_creating_a_set_without_pod_lifecycle(space, world):
    async def create(name):
        await space.create(name, replicas=20)
        await space.status(name, replicas=20, scheduledReplicas=20, updatedReplicas=20)

    await world.stop(LIFECYCLE)
    requests = await assert_within(lambda name: count(space, create(name)), total=26, status=2)
    assert requests["create pods"] == 20


async def test_creating_a_set_until_it_is_available(space):
    requests = await assert_within(
        lambda name: count(space, space.running(name, replicas=20)), total=68, status=4
    )
    assert (requests["patch pods/status"], requests["patch pods"]) == (20, 20)


async def test_updating_a_set_in_place(space):
    async def update(name):
        await space.edit(name, template=template("app:v2", name))
        await space.settled(name, replicas=20)

    async def measure(name):
        await space.running(name, replicas=20, updateStrategy=ALL_AT_ONCE)
        return await count(space, update(name))

    requests = await assert_within(measure, total=160, status=6)
    assert requests["patch pods/status"] == 2 * 20


async def test_an_edit_that_needs_no_action(space):
    async def edit(name):
        await space.edit(name, historyLimit=5)
        await space.status(name)

    async def measure(name):
        await space.running(name, replicas=20)
        return await count(space, edit(name))

    await assert_within(measure, total=1, status=1)
