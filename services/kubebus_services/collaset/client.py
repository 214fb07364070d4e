"""The declarations, reads and writes that the scale and update services have in common."""

import contextlib
import itertools
import random
import re
from collections.abc import Iterator, Sequence
from functools import partial

import msgspec

import kubebus as kb
from kubebus_schemas.apis.kusionstack.instances import OWNER_KEY
from kubebus_schemas.apis.kusionstack.pod_lifecycle import CONTROLLED
from kubebus_schemas.collaset import CollaSet, ResourceContext
from kubebus_schemas.kinds import ControllerRevision, PersistentVolumeClaim, Pod
from kubebus_services.collaset.model.claim_templates import claim_manifest
from kubebus_services.collaset.model.claimutil import Claims
from kubebus_services.collaset.model.instances import Instances, StoredInstances, context_name
from kubebus_services.collaset.model.plan import SCALE_SERVICE, UPDATE_SERVICE, Plan
from kubebus_services.collaset.model.pod_templates import pod_manifest, unused_pod_name
from kubebus_services.collaset.model.revisions import History, matching, revision_manifest
from kubebus_services.collaset.steps import Step, Write, compute

WRITERS = [SCALE_SERVICE, UPDATE_SERVICE]
CHILDREN: list[type[kb.Object] | kb.Watched] = [
    kb.Watched(Pod, selector=CONTROLLED, declared_only=True),
    kb.Watched(PersistentVolumeClaim, selector=CONTROLLED),
    ControllerRevision,
    kb.Watched(ResourceContext, parent_field=f"spec.contexts.data.{OWNER_KEY}"),
]
CRDS: list[type[kb.Object]] = [CollaSet, ResourceContext]
PODS_WITH_EVENTS = 50
"""How many pods get Events in one step."""
_MAX_WARNINGS = 10
_MAX_WAITS = 200


def random_name_seed() -> str:
    return random.randbytes(16).hex()


@contextlib.contextmanager
def errors_as(reason: str, condition: str | None = None) -> Iterator[None]:
    """Reports a request that fails inside the block as a False condition with this reason."""
    try:
        yield
    except kb.KubeError as error:
        raise kb.Failed(reason, str(error), condition=condition) from error


async def load_history(ctx: kb.Context, collaset: CollaSet) -> History:
    """If the updated revision is missing, the history has it as `store_revision` would make it."""
    revisions = await ctx.children(ControllerRevision)
    if matching(collaset, revisions):
        return History(collaset, revisions)
    manifest = next(_revision_manifests(collaset, revisions))
    unstored = msgspec.convert(manifest, ControllerRevision)
    return History(collaset, [*revisions, unstored], is_stored=False)


def _revision_manifests(
    collaset: CollaSet, revisions: Sequence[ControllerRevision]
) -> Iterator[kb.Json]:
    """Yields the updated revision under each name that it may take. Both services agree on them."""
    number = max((revision.revision for revision in revisions), default=0) + 1
    taken = {revision.name for revision in revisions}
    manifests = (revision_manifest(collaset, count, number) for count in itertools.count())
    return (each for each in manifests if each["metadata"]["name"] not in taken)


async def store_revision(ctx: kb.Context, collaset: CollaSet, history: History) -> None:
    """Creates the updated revision if it is missing. Starts over if it gets another name.

    A service calls this before it writes anything else. Otherwise a set's first revision is left to
    the scale service, and later ones to the update service, so that they do not both create it.
    """
    if history.is_stored:
        return
    revisions = await ctx.children(ControllerRevision)
    manifests = _revision_manifests(collaset, revisions)
    while not (stored := matching(collaset, revisions)):
        with contextlib.suppress(kb.NotOwned):
            revisions.append(await ctx.ensure(ControllerRevision, next(manifests)))
    if [each.name for each in stored] != [history.updated]:
        raise kb.Outdated(f"the name of ControllerRevision {history.updated} was taken")


async def load_instances(
    ctx: kb.Context, collaset: CollaSet, *, uncached: bool = False
) -> StoredInstances:
    name = context_name(collaset)
    if uncached:
        return await _parse(collaset, await ctx.fetch(ResourceContext, name))
    contexts = await ctx.children(ResourceContext)
    return await _parse(collaset, next((c for c in contexts if c.name == name), None))


async def _parse(collaset: CollaSet, context: ResourceContext | None) -> StoredInstances:
    entries = len(context.spec.contexts) if context else 0
    return await compute(entries, partial(StoredInstances.parse, collaset, context))


async def store_instances(
    ctx: kb.Context, collaset: CollaSet, stored: StoredInstances, own: Instances
) -> StoredInstances:
    """Replaces the set's entries by compare-and-swap. A conflict starts the reconcile over."""
    if own == stored.own:
        return stored
    spec, context = {"contexts": stored.entries_with(own)}, None
    if stored.context is None:
        manifest = {"metadata": {"name": context_name(collaset)}, "spec": spec}
        context = await ctx.ensure(ResourceContext, manifest, owned=False, restart=True)
    elif spec["contexts"]:
        context = await _patch_context(ctx, stored.context, spec)
    else:
        await ctx.delete(stored.context)
    return await _parse(collaset, context)


async def _patch_context(
    ctx: kb.Context, context: ResourceContext, spec: kb.Json
) -> ResourceContext:
    try:
        return await ctx.patch(context, {"spec": spec})
    except kb.ApiError as error:
        # The API server passes on the words of etcd, or of gRPC, with the code 500.
        if not (error.code == 413 or re.search("request is too large|larger than max", str(error))):
            raise
        raise kb.Failed(
            "ResourceContextFull",
            f"ResourceContext {context.name} has {len(context.spec.contexts)} IDs, and would pass "
            "etcd's limit on an object's size; lower spec.replicas by a hundred at a time, and run "
            "the other pods in a set with another context",
        ) from error


async def begin_plan(
    ctx: kb.Context, collaset: CollaSet, history: History, stored: StoredInstances, plan: Plan
) -> StoredInstances:
    """Reports the plan, checks that it is for the latest spec, and stores its instances."""
    report_plan(ctx, plan)
    changes_instances = plan.instances != stored.own
    if changes_instances or plan.begins_changes:
        await ctx.confirm_current()
    if changes_instances or plan.changes_children:
        await store_revision(ctx, collaset, history)
    return await store_instances(ctx, collaset, stored, plan.instances)


def report_plan(ctx: kb.Context, plan: Plan) -> None:
    for subject, blocker, service in plan.blocked[:_MAX_WAITS]:
        ctx.waiting_for(subject, blocker, service=service)
    if plan.requeue_times:
        ctx.wake_at(min(plan.requeue_times))
    ctx.record(*plan.warnings[:_MAX_WARNINGS])


async def change_children(ctx: kb.Context, collaset: CollaSet, plan: Plan) -> bool:
    """Sends one step of the plan's patches and deletions. Returns whether that was all of them."""
    step, count = Step(ctx, collaset), itertools.count()

    async def change(pod: Pod, body: kb.Json | None) -> None:
        await (step.delete(pod) if body is None else step.patch(pod, body))
        if (events := plan.pod_events.get(pod.name)) and next(count) < PODS_WITH_EVENTS:
            ctx.record(*events)

    writes: list[Write] = [
        *(partial(change, pod, body) for pod, body in plan.pod_patches.values()),
        *(partial(change, pod, None) for pod in plan.pod_deletions),
        *(partial(step.patch, claim, body) for claim, body in plan.claim_patches),
        *(partial(step.delete, claim) for claim in plan.claim_deletions),
    ]
    await step.send(writes)
    return step.complete


async def dry_run_claims(
    ctx: kb.Context, collaset: CollaSet, history: History, claims: Claims, id: int
) -> kb.ApiError | None:
    """Dry-runs the claims that an instance lacks for the updated revision. Returns any refusal."""
    templates = history.claim_templates(history.updated)
    for name, claim in claims.for_pod(id, history.updated).items():
        if claim is None:
            manifest = claim_manifest(collaset, templates[name], id)
            if refusal := await kb.dry_run(ctx.create, PersistentVolumeClaim, manifest):
                return refusal
    return None


async def dry_run_pod(
    ctx: kb.Context, collaset: CollaSet, history: History, id: int
) -> kb.ApiError | None:
    """Dry-runs a pod of the updated revision. Returns any refusal."""
    claims = {
        volume: claim_manifest(collaset, template, id)["metadata"]["name"]
        for volume, template in history.claim_templates(history.updated).items()
    }
    name = unused_pod_name(collaset, random_name_seed())
    manifest = pod_manifest(collaset, history, history.updated, id, name, claims, {})
    return await kb.dry_run(ctx.create, Pod, manifest)
