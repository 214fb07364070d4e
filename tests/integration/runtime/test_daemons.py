"""`ctx.daemon`: one for each object, on the replica that holds it."""

import asyncio
from collections import Counter

import kubebus as kb
from kubebus.testing import eventually


async def test_a_daemon_follows_its_object_through_edits_failures_handovers_and_deletion(
    world, widgets
):
    running, starts, failures = Counter(), Counter(), [ValueError("broken")] * 2

    class Daemon:
        def __init__(self, widget):
            self.name, self.size = widget.name, widget.spec.size

        async def run(self):
            starts[self.name] += 1
            if self.size == 13 and failures:
                raise failures.pop()
            running[self.name, self.size] += 1
            try:
                await asyncio.Future()
            finally:
                running[self.name, self.size] -= 1

    async def reconcile(widget, ctx):
        if widget.spec.text == "fail":
            raise kb.Failed("Outage", "it may pass")
        if widget.spec.size >= 0:
            await ctx.daemon(lambda daemon: Daemon(widget), restart_on=widget.spec.size)

    async def only(**sizes):
        await eventually(lambda: +running == dict.fromkeys(sizes.items(), 1))

    names = dict.fromkeys("abcdefgh", 1)
    async with world.running(service := widgets.service(reconcile)):
        for name in names:
            await widgets.create(name, size=1)
        await only(**names)
        await widgets.edit(text="fail")
        await widgets.status(Ready="Outage")
        await widgets.edit(text="")
        await widgets.status(Ready="Reconciled")
        assert starts["a"] == 1

        await widgets.edit(size=13)
        await only(**names | {"a": 13})
        assert starts["a"] == 4
        await widgets.space.event("ReconcileFailed")
        async with world.running(service):
            await world.ready(service.name, replicas=2)
            await only(**names | {"a": 13})
            assert starts.total() > len(names) + 3
        await widgets.edit(size=-1)
        await world.kube.delete(widgets.api, widgets.key("b"))
        await only(**dict.fromkeys("cdefgh", 1))
    assert not +running
