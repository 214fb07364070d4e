"""The `sedna-learning` service: runs FederatedLearningJobs, and reports on Models and Datasets."""

import kubebus as kb
from kubebus_schemas.apis.sedna import Dataset, FederatedLearningJob, Model
from kubebus_schemas.kinds import Pod, Service
from kubebus_services.sedna import conditions, datasets, learning_plan, learning_pods, models
from kubebus_services.sedna.adoption import adopt_pods
from kubebus_services.sedna.conditions import COMPLETE, FAILED, PENDING, RUNNING, TRAINING
from kubebus_services.sedna.errors import as_problem, dry_run_create, field_errors
from kubebus_services.sedna.learning_plan import LearningOptions, Plan, shows_progress
from kubebus_services.sedna.learning_pods import AGGREGATION, PORT, PodIdentity, Sources, Worker
from kubebus_services.sedna.messages import WORKER_STATE, worker_states
from kubebus_services.sedna.references import DATASETS, MODELS, SECRETS, References
from kubebus_services.sedna.storage import digest
from kubebus_services.sedna.workers import check_name, service_for, watch_children

controller = kb.Controller(
    FederatedLearningJob,
    owns=[watch_children(kind, FederatedLearningJob) for kind in (Pod, Service)],
    reads=[MODELS, DATASETS, SECRETS],
    hears=[WORKER_STATE],
    conditions=[PENDING, RUNNING, TRAINING, COMPLETE, FAILED],
    negative_polarity=[PENDING],
    current_condition_last=True,
    takes_over=True,
)
service = kb.Service(
    "sedna-learning",
    controller,
    models.controller,
    datasets.controller,
    crds=[FederatedLearningJob, Model, Dataset],
    options=LearningOptions,
)


@controller.reconciler
async def reconcile(job: FederatedLearningJob, ctx: kb.Context) -> None:
    options, pods = ctx.options(LearningOptions), await ctx.children(Pod)
    plan, problem = learning_plan.no_changes(pods), None
    try:
        if job.status.phase not in learning_plan.FINAL_PHASES:
            references = References(ctx)
            sources = await _sources(job, references)
            running = {PodIdentity.of(pod).revision for pod in plan.current}
            revision = learning_pods.revision_of(job, sources, options, running)
            run = digest(job.metadata.generation, references.spec_versions())
            await adopt_pods(ctx, revision, pods, run)
            planned = learning_plan.plan_pods(revision, pods, run, options, ctx.now)
            await _dry_run_restart(ctx, planned)  # if this raises, the status is the old pods'
            plan = planned
            await _apply_plan(ctx, job, plan, references)
    except (kb.Stalled, kb.Failed, kb.KubeError) as error:
        if succeeded := learning_plan.plan_if_succeeded(job, pods):
            plan = succeeded
        else:
            problem = as_problem(error)
            ctx.wake_after(options.retry_seconds)
    workers = {PodIdentity.of(pod).worker for pod in plan.current}
    states = worker_states(ctx, job.metadata.namespace, workers)
    rounds = [each.highest_round for each in states if each.highest_round]
    status, wanted = learning_plan.status_of(job.status, plan, rounds, problem, ctx.now)
    ctx.report(status)
    conditions.set_conditions(ctx, job, wanted, problem)


async def _sources(job: FederatedLearningJob, references: References) -> Sources:
    check_name(job, learning_pods.MAX_NAME_LENGTH)
    learning_pods.check_trainers(job)
    spec = job.spec
    model = await references.model(
        spec.aggregation_worker.model.name, "spec.aggregationWorker.model.name"
    )
    data = [
        await references.dataset(each.dataset.name, f"spec.trainingWorkers[{index}].dataset.name")
        for index, each in enumerate(spec.training_workers)
    ]
    pretrained = shared = None
    if spec.pretrained_model and (name := spec.pretrained_model.name):
        pretrained = await references.model(name, "spec.pretrainedModel.name")
    if s3 := spec.transmitter and spec.transmitter.s3:
        shared = await references.source(
            s3.agg_data_path,
            "spec.transmitter.s3.aggDataPath",
            s3.credential_name,
            "spec.transmitter.s3.credentialName",
        )
    return Sources(model, data, pretrained, shared)


async def _dry_run_restart(ctx: kb.Context, plan: Plan) -> None:
    """Checks that the new pods can be created, before hours of training are lost with the old."""
    if all(pod.deleting for pod in plan.old_pods):
        return
    for worker, manifest in plan.creations:
        with field_errors(worker.field):
            await ctx.child(Pod, manifest["metadata"]["name"])  # raises if the name is taken
        await dry_run_create(ctx, Pod, manifest, worker.field)


async def _apply_plan(
    ctx: kb.Context, job: FederatedLearningJob, plan: Plan, references: References
) -> None:
    # Once new pods exist, an old phase or round would pass for theirs. So the status is reset
    # first, and storing it wakes the job.
    if plan.from_scratch and any(shows_progress(each.status) for each in (job, ctx.as_stored(job))):
        return
    if plan.wake_at:
        ctx.wake_at(plan.wake_at)
    with field_errors("the Service"):
        await ctx.apply(Service, service_for(job, AGGREGATION, PORT))
    if unwanted := [pod for pod in plan.old_pods if not pod.deleting]:
        await references.confirm_current()
        old = PodIdentity.of(unwanted[0])
        message = learning_plan.restart_message(job, old)
        ctx.event("TrainingRestarted", message, warning=True, occurrence=old.revision + old.run)
        await kb.together(*map(ctx.delete, unwanted))
    elif plan.creations and not plan.old_pods:
        await references.confirm_current()
        await kb.together(*(_create_pod(ctx, *each) for each in plan.creations))


async def _create_pod(ctx: kb.Context, worker: Worker, manifest: kb.Json) -> None:
    with field_errors(worker.field):
        pod = await ctx.ensure(Pod, manifest, strict=True)
        labels = manifest["metadata"]["labels"]
        if labels.keys() - pod.labels.keys():
            # It existed, but someone had removed a label by which it is selected.
            await ctx.patch(pod, {"metadata": {"labels": labels}})
            raise kb.Outdated
