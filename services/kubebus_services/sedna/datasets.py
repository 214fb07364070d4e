"""The Dataset controller: orders a count from the node's agent, and reports the result."""

import re

import kubebus as kb
from kubebus_schemas.apis.sedna import Dataset, DatasetStatus
from kubebus_services.sedna.learning_plan import LearningOptions
from kubebus_services.sedna.messages import AGENT, COUNT, COUNT_ORDER, STARTED, CountOrder
from kubebus_services.sedna.samples import FORMATS
from kubebus_services.sedna.storage import scheme_of

controller = kb.Controller(
    Dataset, hears=[STARTED, COUNT], orders=[COUNT_ORDER], conditions=(), takes_over=True
)


@controller.reconciler
async def reconcile(dataset: Dataset, ctx: kb.Context) -> DatasetStatus:
    spec, metadata = dataset.spec, dataset.metadata
    if spec.format.lower() not in FORMATS or scheme_of(spec.url) or not spec.url:
        raise kb.Waiting("NotCounted", "only txt and csv files on a node are counted")
    if not re.fullmatch(r"/[^\0-\x1f\x7f]{0,4095}", spec.url):
        raise kb.Stalled("InvalidSpec", "spec.url is not an absolute path; write it like /data/a")
    if not re.fullmatch(r"[-a-z0-9.]{1,253}", spec.node_name):
        raise kb.Stalled("InvalidSpec", "spec.nodeName is no node's name; name the file's node")
    await _order_count(ctx, dataset)
    answers = [heard.value for heard in ctx.heard(COUNT, spec.node_name, kb.Key("", metadata.uid))]
    count = next((each for each in answers if each.generation == metadata.generation), None)
    if count is None:
        ctx.waiting_for("numberOfSamples", f"the agent on {spec.node_name} has not counted")
        raise kb.Waiting("Counting", "the node's agent has not answered")
    if count.samples is None:
        reason = "PathNotAllowed" if count.refused else "FileUnreadable"
        raise kb.Stalled(reason, f"{spec.url} on node {spec.node_name}: {count.problem}")
    if count.samples == dataset.status.number_of_samples:
        return dataset.status
    return DatasetStatus(ctx.now.replace(microsecond=0), count.samples)


async def _order_count(ctx: kb.Context, dataset: Dataset) -> None:
    """An order is not stored, so it is repeated on a timer and whenever the agent starts."""
    spec, metadata = dataset.spec, dataset.metadata
    seconds = ctx.options(LearningOptions).count_seconds
    ctx.wake_after(seconds)
    ctx.heard(STARTED, spec.node_name, AGENT)
    # Each answer brings another order, so a file that keeps growing would be read without pause.
    fresh = seconds / 2
    order = CountOrder(metadata.uid, metadata.generation, spec.url, spec.format.lower(), fresh)
    await ctx.order(COUNT_ORDER, spec.node_name, order)
