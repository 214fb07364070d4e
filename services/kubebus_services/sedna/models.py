"""The Model controller: sets each Model's status to the metrics that a trainer last reported."""

import kubebus as kb
from kubebus_schemas.apis.sedna import FederatedLearningJob, Model, ModelStatus
from kubebus_schemas.kinds import Pod
from kubebus_services.sedna.learning_pods import TRAIN, PodIdentity
from kubebus_services.sedna.messages import WORKER_STATE, latest, worker_states
from kubebus_services.sedna.workers import label

_TRAINERS = kb.Watched(
    Pod,
    selector=kb.LabelSelector({label(FederatedLearningJob.api, "worker-type"): TRAIN}),
    wakes_on=lambda pod: (PodIdentity.of(pod), pod.deleting),
)

controller = kb.Controller(
    Model, reads=[_TRAINERS], hears=[WORKER_STATE], conditions=(), takes_over=True
)


@controller.reconciler
async def reconcile(model: Model, ctx: kb.Context) -> ModelStatus:
    identities = [PodIdentity.of(pod) for pod in await ctx.list(Pod) if not pod.deleting]
    trainers = {each.worker for each in identities if each.model == model.name}
    states = worker_states(ctx, model.metadata.namespace, trainers)
    measured = latest([each.training for each in states])
    shown = model.status.update_time
    # A time in the future comes from a node's wrong clock, and must not shut out the other nodes.
    if measured is None or (shown and measured.received_at < shown <= ctx.now):
        raise kb.Waiting("NoNewMetrics", "no trainer has reported newer metrics")
    # The microseconds stay, or an earlier report of that second would win once this pod is gone.
    return ModelStatus(measured.received_at, measured.metrics)
