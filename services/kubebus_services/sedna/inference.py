"""The `sedna-inference` service: keeps each JointInferenceService's two workers running."""

import kubebus as kb
from kubebus_schemas.apis.sedna import JointInferenceService, Model
from kubebus_schemas.kinds import Service
from kubebus_services.sedna import inference_plan as plan
from kubebus_services.sedna.adoption import take_over_fields
from kubebus_services.sedna.conditions import FAILED, PENDING, RUNNING, set_conditions
from kubebus_services.sedna.errors import as_problem, dry_run_create, field_errors
from kubebus_services.sedna.inference_plan import SPEC_HASH, Autoscaler, Child, Deployment
from kubebus_services.sedna.messages import WORKER_STATE, latest, worker_states
from kubebus_services.sedna.references import MODELS, SECRETS, References
from kubebus_services.sedna.workers import WorkerOptions, check_name, watch_children

controller = kb.Controller(
    JointInferenceService,
    owns=[
        watch_children(kind, JointInferenceService) for kind in (Deployment, Service, Autoscaler)
    ],
    reads=[MODELS, SECRETS],
    hears=[WORKER_STATE],
    conditions=[PENDING, RUNNING, FAILED],
    negative_polarity=[PENDING],
    current_condition_last=True,
    takes_over=True,
)
service = kb.Service(
    "sedna-inference", controller, crds=[JointInferenceService, Model], options=WorkerOptions
)


@controller.reconciler
async def reconcile(owner: JointInferenceService, ctx: kb.Context) -> None:
    options, problem = ctx.options(WorkerOptions), None
    try:
        await _apply_children(ctx, owner, options)
    except (kb.Stalled, kb.Failed, kb.KubeError) as error:
        problem = as_problem(error)
        ctx.wake_after(options.retry_seconds)
    states = worker_states(ctx, owner.metadata.namespace, {plan.worker_name(owner, plan.EDGE)})
    measured = latest([each.inference for each in states])
    deployments = await ctx.children(Deployment)
    status, conditions = plan.status_of(owner, deployments, measured, problem, ctx.now)
    ctx.report(status)
    set_conditions(ctx, owner, conditions, problem)


async def _apply_children(
    ctx: kb.Context, owner: JointInferenceService, options: WorkerOptions
) -> None:
    check_name(owner, plan.MAX_NAME_LENGTH)
    spec, references = owner.spec, References(ctx)
    big = await references.model(spec.cloud_worker.model.name, "spec.cloudWorker.model.name")
    small = await references.model(spec.edge_worker.model.name, "spec.edgeWorker.model.name")
    with field_errors("metadata.name"):
        names = (plan.deployment_name(owner, role) for role in (plan.CLOUD, plan.EDGE))
        deployments = [await ctx.child(Deployment, name) for name in names]
        stored = [_spec_hash(each) for each in deployments if each]
        children = plan.children_of(owner, big, small, options, stored)
        existing = [await ctx.child(child.kind, child.name) for child in children]
    if any(map(_starts_pods, children, existing)):
        await references.confirm_current()
    pairs = list(zip(children, existing, strict=True))
    if any(old and _starts_pods(child, old) for child, old in pairs):
        # One worker must not be rolled out if the API server refuses the other's part of the edit.
        for child in children:
            if child.kind is not Service:
                await dry_run_create(ctx, child.kind, child.manifest, child.field)
    for child, old in pairs:
        with field_errors(child.field):
            if old and child.kind is not Service:
                await _restore_strategy(ctx, child, await take_over_fields(ctx, old))
            await ctx.apply(child.kind, child.manifest)
        if child.writes_to_host:
            message = (
                f"Deployment {child.name} still mounts its Model's folder writable; to restart it "
                f"with a read-only mount, remove its annotation {SPEC_HASH}"
            )
            ctx.event("WritableHostPath", message, warning=True)
    await ctx.prune(Autoscaler, keep={each.name for each in children if each.kind is Autoscaler})


def _starts_pods(child: Child, old: kb.Object | None) -> bool:
    """Whether applying the child would start a worker or roll one out."""
    return old is None or _spec_hash(old) != child.spec_hash


def _spec_hash(stored: kb.Object) -> str:
    return stored.metadata.annotations.get(SPEC_HASH, "")


async def _restore_strategy(ctx: kb.Context, child: Child, old: kb.Object) -> None:
    """Removes the defaults of RollingUpdate. An apply cannot, and Recreate is refused with them."""
    strategy = child.manifest["spec"].get("strategy")
    if strategy and isinstance(old, Deployment) and "rollingUpdate" in old.spec.strategy:
        await ctx.patch(old, {"spec": {"strategy": strategy | {"rollingUpdate": None}}})
