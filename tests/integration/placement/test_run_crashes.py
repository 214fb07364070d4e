"""A staged update run across a crash after each write of its service."""

from kubebus.testing import crash_after_every_write, eventually
from kubebus_services.placement.staged.service import service as staged_update_service
from tests.integration.placement.builders import pick_fixed, stage
from tests.integration.placement.hub import ALL, Role
from tests.integration.placement.runs import EXTERNAL, Run, reasons_of


async def test_a_run_ends_alike_whatever_write_is_followed_by_a_crash(role, world):
    async def scenario(name):
        one = Role(world, role.members, name)
        await one.running(policy=pick_fixed(*ALL))
        await one.edit(strategy=EXTERNAL, policy=pick_fixed("m2", "m3"))
        await one.configure("second")
        run = await Run(one).create(stage("canary", "m2", after=True), stage("prod", "m3"))
        await run.approve("after-canary")
        status = await run.succeeded()
        stages = [*status["stagesStatus"], status["deletionStageStatus"]]
        ended = [reasons_of(part) for each in stages for part in (each, *each["clusters"])]
        await one.kube.delete(run.scope.run.api, run.key)
        await eventually(lambda: is_gone(run))
        return ended, await one.values()

    async def is_gone(run):
        assert await run.get() is None

    assert await crash_after_every_write(staged_update_service, world.settings, scenario) >= 8
