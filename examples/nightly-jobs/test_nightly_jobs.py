import pytest
from msgspec.structs import replace
from nightly_jobs import NightlyJob, NightlyJobSpec, OldNightlyJob, OldSpec, jobs

import kubebus as kb
from kubebus.testing import Cluster
from kubebus_schemas.k8s.batch_v1 import CronJob

pytestmark = pytest.mark.asyncio


async def test_an_object_of_the_old_version_gets_its_cron_job(cluster: Cluster) -> None:
    old = await cluster.settle(jobs, OldNightlyJob.named("a", spec=OldSpec("backup:1", "04:30")))
    assert old.status.schedule == "30 4 * * *"
    job, child = await cluster.get(NightlyJob, "a"), await cluster.get(CronJob, "a")
    assert job is not None
    assert child is not None
    assert job.spec == NightlyJobSpec("backup:1", hour=4, minute=30)
    assert (child.spec.schedule, child.spec.time_zone) == ("30 4 * * *", "Etc/UTC")


async def test_an_edit_through_the_old_version_keeps_the_time_zone(cluster: Cluster) -> None:
    spec = NightlyJobSpec("backup:1", minute=0, time_zone="Asia/Tokyo")
    job = await cluster.settle(jobs, NightlyJob.named("a", spec=spec))
    await cluster.kube.patch(OldNightlyJob.api, job.key, {"spec": {"time": "05:15"}})
    edited = await cluster.get(NightlyJob, "a")
    assert edited is not None
    assert edited.spec == replace(spec, hour=5, minute=15)
    assert edited.metadata.annotations == {}


async def test_jobs_without_a_minute_are_spread_over_the_hour(cluster: Cluster) -> None:
    await cluster.start(jobs)
    spec = NightlyJobSpec("backup:1")
    stored = [await cluster.apply(NightlyJob.named(name, spec=spec)) for name in "abcdef"]
    minutes = {each.spec.minute for each in stored}
    assert None not in minutes
    assert len(minutes) > 1


async def test_an_image_without_a_version_is_refused_in_both_versions(cluster: Cluster) -> None:
    await cluster.start(jobs)
    with pytest.raises(kb.ApiError, match=r"spec\.image has no fixed version"):
        await cluster.apply(NightlyJob.named("a", spec=NightlyJobSpec("localhost:5000/backup")))
    with pytest.raises(kb.ApiError, match=r"spec\.image has no fixed version"):
        await cluster.apply(OldNightlyJob.named("a", spec=OldSpec("backup:latest", "04:30")))
    assert await cluster.get(NightlyJob, "a") is None
