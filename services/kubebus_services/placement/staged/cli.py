"""`kubebus approve`."""

import contextlib
from datetime import UTC, datetime
from typing import Annotated

import msgspec
import typer

import kubebus as kb
from kubebus_schemas.apis.fleet.scopes import CLUSTER, NAMESPACED
from kubebus_schemas.apis.fleet.staged_updates import Approval
from kubebus_services.placement.conditions import listed, updated


@kb.command(namespaced=True)
async def approve(
    ctx: kb.CommandContext,
    name: Annotated[
        str, typer.Argument(help="An approval request, or the run that waits for one.")
    ],
    message: Annotated[str, typer.Option(help="Why. It is kept in the request.")] = "",
) -> None:
    """Let a staged update run go on. Give -n for the run of a ResourcePlacement."""
    scope, namespace = (NAMESPACED, ctx.namespace) if ctx.namespace_was_given else (CLUSTER, "")
    kind = scope.approval
    requests = [msgspec.convert(each, kind) for each in await ctx.kube.list(kind.api, namespace)]
    request = _chosen(name, requests, "check the name" + ("" if namespace else ", or give -n"))
    approved = kb.SetCondition("Approved", True, "Approved", message or "by `kubebus approve`")
    uid, shown = request.metadata.uid, f"{kind.api.kind.lower()}/{request.name}"
    while not _is_approved(request):
        metadata, now = request.metadata, datetime.now(UTC)
        conditions = updated(request.status.conditions, [approved], metadata.generation, now)
        patch = {
            "metadata": {"resourceVersion": metadata.resource_version},
            "status": {"conditions": msgspec.to_builtins(conditions)},
        }
        with contextlib.suppress(kb.Conflict):
            await ctx.kube.patch(kind.api, request.key, patch, subresource="status")
            ctx.say(f"{shown} approved")
            return
        document = await ctx.kube.get(kind.api, request.key)
        if document is None or document["metadata"]["uid"] != uid:
            raise kb.KubebusError(f"{request.name} has just been replaced; look at the run again")
        request = msgspec.convert(document, kind)
    ctx.say(f"{shown} is already approved")


def _is_approved(request: Approval) -> bool:
    return request.holds("Approved") or request.holds("ApprovalAccepted")


def _chosen(name: str, requests: list[Approval], remedy: str) -> Approval:
    """A run waits for at most one request at a time."""
    of_run = (r for r in requests if r.spec.parent_stage_rollout == name and not _is_approved(r))
    if found := [each for each in requests if each.name == name] or list(of_run):
        return found[0]
    pending = sorted(each.name for each in requests if not _is_approved(each))
    choices = f"; these wait: {listed(pending)}" if pending else ""
    raise kb.KubebusError(
        f"{name!r} is no approval request, and no run that waits for one; {remedy}{choices}"
    )
