"""The reconciler checks a subscription's sink, runs its daemon, and reports that one's health."""

from collections.abc import AsyncIterator
from typing import Annotated

from msgspec import Meta

import kubebus as kb
from kubebus_schemas.apis.notifications import (
    DeliveryCheckpoint,
    StatusSubscription,
    StatusSubscriptionStatus,
)
from kubebus_schemas.kinds import Secret
from kubebus_services.notifier.allow_list import AllowList
from kubebus_services.notifier.delivery import SINK_FAILING, Delivery
from kubebus_services.notifier.endpoint import Endpoint, endpoint_of

_START_SECONDS = 8.0
# Secrets are read again on a timer, because a watch would need the right to list all of them.
_SECRET_SECONDS = 60.0
_SECRET_RETRY_SECONDS = 10.0
_LOOPBACK = [
    f"{scheme}://{host}:*"
    for scheme in ("http", "https")
    for host in ("127.0.0.1", "[::1]", "localhost")
]


class Options(kb.Struct):
    allowed_sinks: Annotated[
        tuple[str, ...],
        Meta(description="The URLs below which sinks may be, with commas between."),
    ] = ()


async def lifespan(service: kb.ServiceContext) -> AsyncIterator[AllowList]:
    try:
        allowed = AllowList(service.options(Options).allowed_sinks)
    except ValueError as error:
        raise kb.KubebusError(f"--allowed-sinks: {error}") from None
    yield allowed


controller = kb.Controller(
    StatusSubscription,
    rights=[kb.Right(Secret, "get"), kb.Right(DeliveryCheckpoint, "get", "create", "update")],
    subscribes=True,
    takes_over=True,
)
service = kb.Service(
    "notifier",
    controller,
    crds=[StatusSubscription, DeliveryCheckpoint],
    lifespan=lifespan,
    options=Options,
    local=kb.LocalRun(flags=[f"--allowed-sinks={','.join(_LOOPBACK)}"]),
)


@controller.reconciler
async def reconcile(subscription: StatusSubscription, ctx: kb.Context) -> None:
    allowed = ctx.shared(AllowList)
    endpoint = await _endpoint(subscription, ctx, allowed)
    delivery = await ctx.daemon(
        lambda daemon: Delivery(daemon, subscription, endpoint, allowed),
        restart_on=(subscription.spec, endpoint),
    )
    if not await kb.wait_up_to(delivery.started, _START_SECONDS):
        raise kb.Waiting("Starting", "waiting for its checkpoint and the status feed")
    ctx.report(
        StatusSubscriptionStatus(
            pending=delivery.pending, last_delivery_time=delivery.last_delivery
        )
    )
    if delivery.failure:
        raise kb.Failed(SINK_FAILING, delivery.failure, retry_after=_SECRET_RETRY_SECONDS)
    if delivery.missing_resources:
        raise kb.Stalled("ResourceNotOnFeed", delivery.missing_resources)
    ctx.condition("Ready", True, "Delivering")


async def _endpoint(
    subscription: StatusSubscription, ctx: kb.Context, allowed: AllowList
) -> Endpoint:
    sink = subscription.spec.sink
    if sink.secret_ref is None:
        return endpoint_of(sink, None, allowed)
    ctx.wake_after(_SECRET_SECONDS)
    secret = await ctx.fetch(Secret, name := sink.secret_ref.name)
    try:
        if secret is None:
            raise kb.Stalled("SecretNotFound", f"its namespace has no Secret {name}; create it")
        return endpoint_of(sink, secret.data, allowed)
    except kb.Stalled:
        ctx.wake_after(_SECRET_RETRY_SECONDS)
        raise
