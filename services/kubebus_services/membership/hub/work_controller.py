"""The controller of both kinds of Work: it sends a Work to the member and stores the result.

Every member's Work has its own copy of the manifests, so they are fetched only to be sent.
"""

import contextlib
from datetime import timedelta
from typing import Any, ClassVar

import msgspec
from msgspec.structs import replace

import kubebus as kb
from kubebus_schemas.apis.fleet.placement import ClusterResourcePlacement, ResourcePlacement
from kubebus_schemas.apis.karmada.cluster import Cluster
from kubebus_schemas.apis.karmada.service import MultiClusterService
from kubebus_schemas.apis.work import WorkConditions
from kubebus_schemas.kinds import Namespace
from kubebus_schemas.wire.encryption import decrypt_value, new_key
from kubebus_services.membership import protocol
from kubebus_services.membership.hub import dispatcher, work_requests
from kubebus_services.membership.hub.dispatcher import result_for
from kubebus_services.membership.hub.kinds import Kinds, Member, Work, kinds_of, pinned_key
from kubebus_services.membership.hub.options import Options
from kubebus_services.membership.hub.work_status import answers, outdated_agent_status, status_of


class PlacementMetadata(kb.Object):
    """A placement without its spec, so that it can be read even if the spec is invalid."""

    api: ClassVar = ClusterResourcePlacement.api


class NamespacedPlacementMetadata(kb.Object):
    api: ClassVar = ResourcePlacement.api


async def reconcile(work: Work, ctx: kb.Context) -> None:
    kinds = kinds_of(work)
    if not await _is_sent_to_member(work, ctx):
        return
    member = await _member_of(work, ctx)
    if member is None:
        raise kb.Stalled(
            "NoSuchMember",
            f"namespace {work.key.namespace} is no member's; put the Work in "
            f"{kinds.namespace_prefix}NAME, and run `kubebus join NAME`",
        )
    if member.deleting:
        return
    if not work_requests.is_suspended(work):
        work = await ctx.add_finalizer(work, kinds.work_finalizer)
    hold = work_requests.is_too_new_for(work, dispatcher.agent_info(member, ctx))
    needs_key = work_requests.may_have_details(work) and not hold
    key = await ctx.remembered("reply key", work.metadata.uid, _new_key) if needs_key else ""
    request = work_requests.apply_request(work, key, hold=hold)
    if run_id := await dispatcher.due_run_id(request, member, ctx):
        request = replace(request, manifests=await _manifests_of(work, ctx))
        await dispatcher.send(request, member, run_id, ctx)
    await _record_member_events(work, member, ctx)
    if hold:
        await _store_status(work, outdated_agent_status(work, ctx.now), ctx)
    elif (result := result_for(work.metadata.uid, member, ctx)) and answers(result, request):
        await _store_result(work, result, key, ctx)


async def _new_key() -> str:
    """It is kept only in memory, so after a restart the Work is sent again, with another."""
    return new_key()


async def _store_result(work: Work, result: protocol.WorkResult, key: str, ctx: kb.Context) -> None:
    if not (key and result.details):
        await _store_status(work, status_of(work, result, ctx.now), ctx)
        return

    async def compare_with_stored() -> None:
        # The cached Work lacks the values that its status quotes.
        version = work.metadata.resource_version
        stored = await ctx.confirm(
            type(work), work.name, lambda it: it and it.metadata.resource_version == version
        )
        assert stored
        details = decrypt_value(result.details, key, work.metadata.uid, protocol.WorkDetails)
        await _store_status(stored, status_of(stored, result, ctx.now, details), ctx)

    await ctx.remembered("details", (work.metadata.resource_version, result), compare_with_stored)


async def _store_status(work: Work, status: WorkConditions, ctx: kb.Context) -> None:
    """A report could be lost, and a rollout spends its budget by what is stored here."""
    if status != work.status:
        await ctx.patch(work, {"status": msgspec.to_builtins(status)}, subresource="status")


async def _is_sent_to_member(work: Work, ctx: kb.Context) -> bool:
    """A suspended Work stays on the hub, unless it was once applied or asks for EndpointSlices."""

    async def asks_for_slices() -> bool:
        kinds = (each.get("kind") for each in await _manifests_of(work, ctx))
        return MultiClusterService.api.kind in kinds

    metadata = work.metadata
    return (
        not work_requests.is_suspended(work)
        or kinds_of(work).work_finalizer in metadata.finalizers
        or await ctx.remembered("asks", (metadata.uid, metadata.generation), asks_for_slices)
    )


async def _manifests_of(work: Work, ctx: kb.Context) -> tuple[kb.Json, ...]:
    """Restarts the reconcile unless the stored manifests are those of the cached generation."""
    stored = await ctx.fetch(type(work), work.name)
    seen = work.metadata.uid, work.metadata.generation
    if stored is None or (stored.metadata.uid, stored.metadata.generation) != seen:
        raise kb.Outdated
    return stored.spec.workload.manifests


async def finalize(work: Work, ctx: kb.Context) -> None:
    finalizer = kinds_of(work).work_finalizer
    if finalizer not in work.metadata.finalizers:
        return
    member = await _member_of(work, ctx)
    if member is None or await _remove_from_member(work, member, ctx):
        await ctx.remove_finalizer(work, finalizer)


async def _remove_from_member(work: Work, member: Member, ctx: kb.Context) -> bool:
    """Asks the agent to delete or orphan the objects. Returns whether the wait for that is over."""
    result = result_for(work.metadata.uid, member, ctx)
    await _record_member_events(work, member, ctx)
    if result and result.gone:
        return True
    if _will_not_answer(member, ctx):
        await _confirm_unchanged(member, ctx)
        return True
    if result and result.problem:
        ctx.event("RemovalFailed", result.problem, warning=True)
    request = work_requests.removal_request(work, await _delete_or_orphan(work, member, ctx))
    if run_id := await dispatcher.due_run_id(request, member, ctx):
        # A placement deletes the Works of a leaving member, and may see it leave before we do.
        await _confirm_unchanged(member, ctx)
        await dispatcher.send(request, member, run_id, ctx)
    return False


async def _delete_or_orphan(work: Work, member: Member, ctx: kb.Context) -> protocol.Intent:
    if work_requests.preserves_objects(work):
        return "orphan"
    if member.deleting:
        return "delete" if isinstance(member, Cluster) else "orphan"
    # Deleting a member's whole namespace on the hub is not a request to delete its workloads.
    namespace = await ctx.fetch(Namespace, work.key.namespace)
    return "orphan" if namespace is None or namespace.deleting else "delete"


def _will_not_answer(member: Member, ctx: kb.Context) -> bool:
    if not pinned_key(member):
        return True  # nothing has ever been sent to it
    if (leaving_since := member.metadata.deletion_timestamp) is None:
        return False
    deadline = leaving_since + timedelta(seconds=ctx.options(Options).leave_seconds)
    if ctx.now >= deadline or (isinstance(member, Cluster) and not member.ready):
        return True
    ctx.wake_at(deadline)
    return False


async def _record_member_events(work: Work, member: Member, ctx: kb.Context) -> None:
    """Records what the agent adopted or left in place, on the Work's placement if it has one."""
    result = result_for(work.metadata.uid, member, ctx)
    # The recorder has one queue for all members.
    events = result.events[-protocol.MAX_EVENTS :] if result else ()

    async def record() -> None:
        about: kb.Object = work
        namespace, name = work_requests.placement_of(work)
        kind: type[kb.Object] = NamespacedPlacementMetadata if namespace else PlacementMetadata
        if name:
            with contextlib.suppress(kb.NotServed):
                about = await ctx.fetch(kind, name, namespace) or work
        # An Event is recorded once per generation, and these must not repeat after an edit.
        about = replace(about, metadata=replace(about.metadata, generation=0))
        for each in events:
            message = f"{member.name} {each.message}"
            ctx.event(each.reason, message, warning=True, about=about, occurrence=each.occurrence)

    if events:
        await ctx.remembered("member events", events, record)


async def _member_of(work: Work, ctx: kb.Context) -> Member | None:
    kinds, namespace = kinds_of(work), work.key.namespace
    name = namespace.removeprefix(kinds.namespace_prefix)
    return None if name == namespace else await ctx.get(kinds.member, name, confirm_absent=True)


async def _confirm_unchanged(member: Member, ctx: kb.Context) -> None:
    seen = _relevant_fields(member)
    await ctx.confirm(type(member), member.name, lambda new: new and _relevant_fields(new) == seen)


def _relevant_fields(member: Member) -> tuple[object, ...]:
    """The parts of a member that its Works depend on."""
    ready = isinstance(member, Cluster) and member.ready
    return member.metadata.uid, member.deleting, pinned_key(member), member.deleting and ready


def work_controller(kinds: Kinds) -> kb.Controller[Any]:
    controller = kb.Controller[Any](
        kinds.work,
        redacted=True,
        reads=[kb.Watched(kinds.member, wakes_on=_relevant_fields)],
        hears=[protocol.HEARTBEAT, protocol.CLUSTER_INFO, protocol.RESULT],
        orders=[protocol.DELIVERY],
        rights=[
            kb.Right(kinds.work, "patch"),
            kb.Right(kinds.work, "patch", subresource="status"),
            kb.Right(Namespace, "get"),
            kb.Right(PlacementMetadata, "get"),
            kb.Right(NamespacedPlacementMetadata, "get"),
        ],
        conditions=(),
        optional=True,
    )
    controller.reconciler(reconcile)
    controller.cleanup(finalize)
    return controller
