"""Runs an image once a night. The kind has two versions, a defaulter and a validator."""

import zlib
from typing import Annotated, ClassVar

from msgspec import Meta
from msgspec.structs import replace

import kubebus as kb
from kubebus_schemas.k8s.batch_v1 import CronJob, CronJobSpec, JobSpec, JobTemplateSpec
from kubebus_schemas.k8s.core_v1 import Container, PodSpec, PodTemplateSpec

TIME_ZONE = "example.dev/time-zone"
"""It carries `spec.timeZone` through the old version, which has no such field."""
LONGEST_CRON_JOB_NAME = 52


class NightlyJobSpec(kb.Struct):
    image: str
    hour: Annotated[int, Meta(ge=0, lt=24)] = 3
    minute: Annotated[int, Meta(ge=0, lt=60)] | None = None
    time_zone: str = "Etc/UTC"


class NightlyJobStatus(kb.Status):
    schedule: str = ""


class NightlyJob(kb.Object):
    api: ClassVar = kb.Api("example.dev", "v1", "NightlyJob", "nightlyjobs")
    spec: NightlyJobSpec
    status: NightlyJobStatus = NightlyJobStatus()


class OldSpec(kb.Struct):
    image: str
    time: Annotated[str, Meta(pattern=r"^([01][0-9]|2[0-3]):[0-5][0-9]$")]


class OldNightlyJob(kb.Object):
    api: ClassVar = kb.Api("example.dev", "v1alpha1", "NightlyJob", "nightlyjobs")
    spec: OldSpec
    status: NightlyJobStatus = NightlyJobStatus()


def from_old(old: OldNightlyJob) -> NightlyJob:
    hour, minute = map(int, old.spec.time.split(":"))
    annotations = dict(old.metadata.annotations)
    spec = NightlyJobSpec(old.spec.image, hour, minute, annotations.pop(TIME_ZONE, "Etc/UTC"))
    return NightlyJob(metadata=replace(old.metadata, annotations=annotations), spec=spec)


def to_old(job: NightlyJob) -> OldNightlyJob:
    annotations = job.metadata.annotations | {TIME_ZONE: job.spec.time_zone}
    spec = OldSpec(job.spec.image, f"{job.spec.hour:02}:{job.spec.minute or 0:02}")
    return OldNightlyJob(metadata=replace(job.metadata, annotations=annotations), spec=spec)


jobs = kb.Controller(
    NightlyJob,
    # A CronJob's status changes with each run, which is no reason to reconcile.
    owns=[kb.Watched(CronJob, wakes_on=lambda child: child.metadata.generation)],
    versions=[kb.Version(OldNightlyJob, to_stored=from_old, from_stored=to_old)],
)


@jobs.defaulter
def spread_over_the_hour(job: NightlyJob, ctx: kb.AdmissionContext[NightlyJob]) -> NightlyJob:
    if job.spec.minute is not None:
        return job
    return replace(job, spec=replace(job.spec, minute=zlib.crc32(str(job.key).encode()) % 60))


@jobs.validator
def validate(job: NightlyJob, ctx: kb.AdmissionContext[NightlyJob]) -> None:
    if len(job.name) > LONGEST_CRON_JOB_NAME:
        raise kb.Denied(
            f"metadata.name is too long; use {LONGEST_CRON_JOB_NAME} characters at most"
        )
    name, _, tag = job.spec.image.rpartition("/")[2].partition(":")
    if tag in ("", "latest"):
        raise kb.Denied(f"spec.image has no fixed version; write it like {name}:1.2")
    if ctx.old and ctx.old.spec.hour != job.spec.hour:
        ctx.warnings.append("with a new spec.hour, the job may run twice today, or not at all")


@jobs.reconciler
async def reconcile(job: NightlyJob, ctx: kb.Context) -> NightlyJobStatus:
    pod = PodSpec(containers=[Container(name="job", image=job.spec.image)], restart_policy="Never")
    spec = CronJobSpec(
        schedule=f"{job.spec.minute or 0} {job.spec.hour} * * *",
        time_zone=job.spec.time_zone,
        concurrency_policy="Forbid",
        job_template=JobTemplateSpec(spec=JobSpec(template=PodTemplateSpec(spec=pod))),
    )
    await ctx.apply(CronJob.named(job.name, spec=spec))
    return NightlyJobStatus(schedule=spec.schedule)
