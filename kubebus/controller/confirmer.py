"""Answers the bridge's question whether an object's stored status describes its current inputs."""

from collections.abc import Mapping
from functools import partial
from typing import NoReturn

import msgspec

from kubebus.bus.connection import Message
from kubebus.bus.decoding import decode
from kubebus.bus.requests import answer_requests
from kubebus.cache.typed import decode_object
from kubebus.controller.blocking_context import call_blocking
from kubebus.controller.context import Context
from kubebus.controller.reconciliation import Reconciliation
from kubebus.controller.sources import ObjectState
from kubebus.controller.status_builder import StatusBuilder
from kubebus.controller.writer import Writer
from kubebus.coordination.lease import Lease
from kubebus.host.process import Host
from kubebus.runtime.blocking import is_async
from kubebus.runtime.errors import KubebusError, explain
from kubebus_schemas.core.objects import Key
from kubebus_schemas.wire.presence import InputCheck, ObjectQuery
from kubebus_schemas.wire.redaction import without_secrets
from kubebus_schemas.wire.subjects import token
from kubebus_schemas.wire.views import shard_of

# Kept low, because outside tools cause these checks.
_CONCURRENCY = 2
_MAX_REASON_LENGTH = 1024


async def answer_input_checks(
    host: Host, service: str, lease: Lease, by_resource: Mapping[str, Reconciliation]
) -> NoReturn:
    """Every replica gets each request, and only the object's holder answers."""

    def query_in(message: Message) -> ObjectQuery | None:
        query = decode(message.subject, message.data, ObjectQuery)
        is_ours = query and query.resource in by_resource and shard_of(query.key) in lease.owned
        return query if is_ours else None

    async def answer(message: Message) -> bytes:
        if (query := query_in(message)) is None:
            return msgspec.json.encode(InputCheck("another replica has taken it over"))
        return msgspec.json.encode(await _check(by_resource[query.resource], query.key))

    await answer_requests(
        host.bus,
        host.subjects.input_checks(token(service)),
        lambda message: service,
        answer,
        concurrency=_CONCURRENCY,
        accepts=lambda message: query_in(message) is not None,
    )


async def _check(reconciliation: Reconciliation, key: Key) -> InputCheck:
    host, controller = reconciliation.host, reconciliation.controller
    sources, handler, obj = reconciliation.sources, controller.confirm_handler, None
    try:
        if (document := await host.kube.get(controller.kind.api, key)) is None:
            return InputCheck("it does not exist")
        obj = decode_object(controller.kind, key, document)
        kube = host.kube.guarded_by(_refuse_writes)
        writer = Writer(reconciliation.service, obj, sources, kube, ObjectState(verified=True))
        status = StatusBuilder(controller.status, None)
        context = Context(host, sources, writer, status, reconciliation.recorder, lambda _: None)
        call = handler if not handler or is_async(handler) else partial(call_blocking, handler)
        reason = (await call(obj, context) if call else None) or ""
    except Exception as error:
        reason = f"its inputs cannot be checked: {explain(error)}"
    if obj is None:
        return InputCheck(reason[:_MAX_REASON_LENGTH])
    reason = without_secrets(obj, controller.view.secret_paths, reason)
    return InputCheck(reason[:_MAX_REASON_LENGTH], int(obj.metadata.resource_version))


def _refuse_writes() -> None:
    raise KubebusError("a confirmer only reads; write in the reconciler")
