"""The `multiclusterservice` service. It writes Works, which `membership` delivers."""

from collections.abc import Mapping, Sequence
from functools import partial

from msgspec.structs import replace

import kubebus as kb
from kubebus_schemas.apis.karmada.cluster import NAMESPACE_PREFIX, Cluster
from kubebus_schemas.apis.karmada.service import (
    FINALIZER,
    PERMANENT_ID_LABEL,
    SERVICE_APPLIED,
    SLICES,
    SLICES_DISPATCHED,
    MultiClusterService,
)
from kubebus_schemas.apis.karmada.work import Work
from kubebus_schemas.kinds import Service
from kubebus_services.multiclusterservice import garbage_collector, status, works
from kubebus_services.multiclusterservice.apply import apply_plan
from kubebus_services.multiclusterservice.clusters import (
    SelectedClusters,
    named_clusters,
    relevant_state,
)
from kubebus_services.multiclusterservice.plan import (
    Change,
    ObservedState,
    plan_deletion,
    plan_works,
)
from kubebus_services.multiclusterservice.works import Purpose, cluster_of, provider_of, purpose_of

controller = kb.Controller(
    MultiClusterService,
    owns=[
        kb.Watched(
            Work,
            parent_label=works.SERVICE_NAME_LABEL,
            parent_namespace_label=works.SERVICE_NAMESPACE_LABEL,
        )
    ],
    reads=[Service, kb.Watched(Cluster, wakes_on=relevant_state)],
    hears=[SLICES],
    rights=[kb.Right(MultiClusterService, "patch"), kb.Right(Service, "patch")],
    conditions=[SERVICE_APPLIED, SLICES_DISPATCHED],
    status_fields=(),
    takes_over=True,
)
service = kb.Service(
    "multiclusterservice",
    controller,
    garbage_collector.controller,
    crds=[MultiClusterService],
    holds=[
        kb.Hold(MultiClusterService, finalizers=[FINALIZER]),
        kb.Hold(Work, finalizers=[works.DISPATCH_FINALIZER]),
    ],
    local=kb.LocalRun(needs_members=True),
)


@controller.reconciler
async def reconcile(mcs: MultiClusterService, ctx: kb.Context) -> None:
    if "CrossCluster" not in mcs.spec.types:
        await finalize(mcs, ctx)  # Karmada's own CRD lets the type change
        return
    check_spec(mcs)
    mcs = await _add_finalizer_and_id(ctx, mcs)
    state, clusters = await _observe(ctx, mcs)
    ctx.record(*status.warnings(state))
    plan = plan_works(state)
    confirm = partial(_confirm_cache, ctx, clusters, set())
    service_errors, slice_errors, unfinished = await apply_plan(ctx, plan, state.stored, confirm)
    try:
        await _patch_metadata(ctx, state.service, works.claim_metadata(mcs))
    except kb.KubeError as error:
        service_errors.append(f"cannot label Service {mcs.key}: {error}")
    missing = [] if state.service else [f"there is no Service {mcs.key}; create it"]
    ctx.record(status.service_applied(state, plan, service_errors + missing))
    ctx.record(*status.slices_dispatched(state, plan, slice_errors, unfinished))
    _fail_if_any(SERVICE_APPLIED, service_errors)
    _fail_if_any(SLICES_DISPATCHED, slice_errors)
    if missing:
        raise kb.Stalled(f"{SERVICE_APPLIED}Failed", missing[0])


@controller.cleanup
async def finalize(mcs: MultiClusterService, ctx: kb.Context) -> None:
    """Removes everything but the members' Services, which stay until the hub's is deleted."""
    if FINALIZER not in mcs.metadata.finalizers:
        return
    stored = await _slice_works(ctx)
    plan = plan_deletion(stored)
    order_errors, slice_errors, _ = await apply_plan(
        ctx, plan, stored, lambda _: ctx.confirm_current()
    )
    _fail_if_any(SLICES_DISPATCHED, order_errors + slice_errors)
    if clusters := sorted({cluster_of(work) for work in await _slice_works(ctx)}):
        for cluster in clusters:
            ctx.waiting_for(f"cluster/{cluster}", "its slices are not yet withdrawn")
        message = f"waiting for {status.listed(clusters)}; delete a Cluster that is gone for good"
        raise kb.Waiting("Withdrawing", message, condition=SLICES_DISPATCHED)
    removals = {field: dict.fromkeys(keys) for field, keys in works.claim_metadata(mcs).items()}
    await _patch_metadata(ctx, await ctx.fetch(Service, mcs.name), removals)
    await ctx.remove_finalizer(mcs, FINALIZER)


def check_spec(mcs: MultiClusterService) -> None:
    if mcs.key == kb.Key("default", "kubernetes"):
        raise kb.Stalled(
            "InvalidSpec",
            f"Service {mcs.key} is how pods reach their own cluster's API server, so it cannot be "
            "shared; delete this MultiClusterService",
        )
    # Our CRD rejects the rest itself, but Karmada's CRD leaves that to a webhook.
    if len(set(mcs.spec.types)) > 1:
        raise kb.Stalled("InvalidSpec", "spec.types has two types; keep only one")
    if len(mcs.name) > 63:
        raise kb.Stalled(
            "InvalidSpec", "metadata.name is too long to be a Service's; use at most 63 characters"
        )


async def _slice_works(ctx: kb.Context) -> list[Work]:
    return [work for work in await ctx.children(Work) if purpose_of(work) != Purpose.SERVICE]


async def _add_finalizer_and_id(ctx: kb.Context, mcs: MultiClusterService) -> MultiClusterService:
    """The finalizer is not declared with the controller, because a LoadBalancer gets none."""
    if FINALIZER in mcs.metadata.finalizers and PERMANENT_ID_LABEL in mcs.labels:
        return mcs
    metadata = {
        "finalizers": list(dict.fromkeys([*mcs.metadata.finalizers, FINALIZER])),
        "labels": {PERMANENT_ID_LABEL: mcs.metadata.uid, **mcs.labels},
    }
    return replace(mcs, metadata=(await ctx.patch(mcs, {"metadata": metadata})).metadata)


async def _observe(
    ctx: kb.Context, mcs: MultiClusterService
) -> tuple[ObservedState, dict[str, Cluster]]:
    """Reads only the Clusters that it needs, so that no others wake this object."""
    stored = await ctx.children(Work)
    purposes = (Purpose.COLLECTION_ORDER, Purpose.DISPATCHED_SLICE)
    in_use = [works.clusters_with(stored, purpose) for purpose in purposes]
    providers, consumers = named_clusters(mcs.spec)
    if providers and consumers:
        found = [await ctx.get(Cluster, name) for name in providers.union(consumers, *in_use)]
    else:
        found = [*await ctx.list(Cluster)]
    clusters = {cluster.name: cluster for cluster in found if cluster}
    selected = SelectedClusters.of(mcs.spec, clusters, in_use)
    senders = selected.providers & selected.usable
    reports = {each.sender: each.value for s in senders for each in ctx.heard(SLICES, s, mcs.key)}
    service = await _portable_service(ctx, mcs)
    return ObservedState(mcs, service, selected, stored, reports), clusters


async def _portable_service(ctx: kb.Context, mcs: MultiClusterService) -> Service | None:
    """Reads from the API server, because the cache lacks managedFields, which show allocations."""

    async def read() -> Service | None:
        document = await ctx.kube.get(Service.api, mcs.key)
        return works.portable(document) if document else None

    cached = await ctx.get(Service, mcs.name)
    return cached and await ctx.remembered("service", cached.metadata.resource_version, read)


async def _confirm_cache(
    ctx: kb.Context, clusters: Mapping[str, Cluster], confirmed: set[str], changes: Sequence[Change]
) -> None:
    """Restarts the reconcile if a stale cache would cause a Work to be created or deleted."""

    async def confirm_cluster(name: str) -> None:
        cached = relevant_state(clusters.get(name) or await ctx.get(Cluster, name))
        await ctx.confirm(Cluster, name, lambda stored: relevant_state(stored) == cached)

    if affected := [each.work for each in changes if not (each.stored and each.wanted)]:
        await ctx.confirm_current()
    on_members = [w for w in affected if w.metadata.namespace.startswith(NAMESPACE_PREFIX)]
    names = {name for work in on_members for name in (cluster_of(work), provider_of(work))}
    await kb.together(*map(confirm_cluster, names - confirmed))
    confirmed.update(names)


async def _patch_metadata(
    ctx: kb.Context, service: Service | None, metadata: Mapping[str, Mapping[str, str | None]]
) -> None:
    if service and any(
        getattr(service.metadata, field).get(name) != value
        for field, values in metadata.items()
        for name, value in values.items()
    ):
        await ctx.patch(service, {"metadata": dict(metadata)})


def _fail_if_any(type: str, errors: Sequence[str]) -> None:
    if errors:
        raise kb.Failed(f"{type}Failed", status.first_of(errors), condition=type)
