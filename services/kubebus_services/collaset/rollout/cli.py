"""Follow, undo, pause, resume or restart the rollout of a CollaSet, or follow an update run."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

import kubebus as kb
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.core.durations import seconds_in
from kubebus_schemas.core.objects import without_managed_fields
from kubebus_services.collaset.model.labels import CHANGE_CAUSE, RESTARTED_AT
from kubebus_services.collaset.model.revisions import matching
from kubebus_services.collaset.rollout import other_kinds, revisions, targets
from kubebus_services.collaset.rollout.progress import progress_of
from kubebus_services.collaset.rollout.targets import Target

app = typer.Typer(help=__doc__, no_args_is_help=True, rich_markup_mode=None)

_CONFLICT_RETRIES = 10


class Output(StrEnum):
    JSON = "json"
    YAML = "yaml"
    NAME = "name"


class DryRun(StrEnum):
    NONE = "none"
    CLIENT = "client"
    SERVER = "server"


Names = Annotated[
    list[str] | None, typer.Argument(metavar="collaset/NAME...", help="Or: collaset [NAME...].")
]
Selector = Annotated[str, typer.Option("--selector", "-l", help="A label selector.")]
Files = Annotated[
    list[Path] | None, typer.Option("--filename", "-f", help="A manifest that names the sets.")
]
OutputFlag = Annotated[Output | None, typer.Option("--output", "-o", help="Print the objects.")]
Manager = Annotated[str, typer.Option(help="The name under which the edit is recorded.")]
_MANAGER = "kubebus-rollout"


class _Edit(NamedTuple):
    patch: kb.Json | list[kb.Json]
    """It is empty if there is nothing to do."""
    outcome: str


@app.command()
@kb.command(namespaced=True)
async def status(
    ctx: kb.CommandContext,
    names: Names = None,
    selector: Selector = "",
    files: Files = None,
    watch: Annotated[
        bool, typer.Option("--watch/--no-watch", "-w", help="Follow it until it is complete.")
    ] = True,
    timeout: Annotated[str, typer.Option(help="Such as 90s or 5m; 0 is no limit.")] = "0s",
    revision: Annotated[
        int, typer.Option(min=0, help="Fail if another revision is rolled out.")
    ] = 0,
) -> None:
    """Show the progress of a set or of a staged update run. It fails if that does."""
    try:
        seconds = seconds_in(timeout)
    except ValueError as error:
        raise kb.KubebusError(f"--timeout {error}") from None
    kind, objects = targets.other_kind_in(names or [])
    api = await other_kinds.kind_named(ctx.kube, kind) if kind else None
    if api and (selector or files or revision or not objects):
        raise kb.KubebusError(f"name a {api.kind} as {kind}/NAME, without -l, -f and --revision")
    found = [] if api else await targets.find(ctx, names or [], selector, files or [])
    try:
        async with asyncio.timeout(seconds or None):
            if api:
                await other_kinds.follow(ctx, api, objects, watch)
            for target in found:
                await _follow(ctx, target, watch, revision)
    except TimeoutError:
        raise kb.KubebusError(f"stopped waiting after {timeout}; the rollout goes on") from None


async def _follow(ctx: kb.CommandContext, target: Target, watch: bool, revision: int) -> None:
    key, uid, shown, pinned = target.collaset.key, target.collaset.metadata.uid, "", None

    async def is_over(target: Target) -> bool:
        nonlocal shown, pinned
        collaset = target.collaset
        if revision and collaset.status.observed_generation == collaset.metadata.generation:
            stored = [pinned] if pinned else await revisions.revisions_of(ctx.kube, collaset)
            pinned = revisions.numbered(collaset, stored, revision)
            if not matching(collaset, [pinned]):
                raise kb.KubebusError(
                    f"{collaset.name} is rolling out another revision than {revision}; "
                    "see `kubebus rollout history`"
                )
        progress = progress_of(target)
        if progress.message != shown:
            ctx.say(shown := progress.message)
        return progress.is_complete or not watch

    if await is_over(target):
        return
    changes = kb.follow(ctx.kube, CollaSet.api, namespace=key.namespace)
    async with contextlib.aclosing(changes):
        async for documents in changes:
            if key not in documents or documents[key]["metadata"]["uid"] != uid:
                raise kb.KubebusError(f"CollaSet {key} was deleted, so it will not roll out")
            if await is_over(Target.of(documents[key])):
                return


@app.command()
@kb.command(namespaced=True)
async def history(
    ctx: kb.CommandContext,
    names: Names = None,
    selector: Selector = "",
    files: Files = None,
    revision: Annotated[int, typer.Option(min=0, help="Show this revision's template.")] = 0,
    output: OutputFlag = None,
) -> None:
    """List the revisions that `undo` can return to."""
    for target in await targets.find(ctx, names or [], selector, files or []):
        collaset = target.collaset
        stored = await revisions.revisions_of(ctx.kube, collaset)
        stored = [revisions.numbered(collaset, stored, revision)] if revision else stored
        if output is Output.NAME:
            for each in stored:
                ctx.say(f"controllerrevision.apps/{each.name}")
        elif output:
            ctx.show(stored[0] if revision else stored, output.value)
        elif revision:
            ctx.say(f"{target} with revision #{revision}")
            ctx.show(revisions.template_of(stored[0]), "yaml")
        else:
            ctx.say(str(target))
            states = {collaset.status.current_revision: "current"}
            states.setdefault(collaset.status.updated_revision, "updated")
            rows = [
                [
                    each.revision,
                    each.name,
                    states.get(each.name, ""),
                    revisions.images_of(each),
                    each.metadata.annotations.get(CHANGE_CAUSE, ""),
                ]
                for each in stored
            ]
            ctx.table(["REVISION", "NAME", "STATE", "IMAGES", "CHANGE-CAUSE"], rows)


@app.command()
@kb.command(namespaced=True)
async def undo(
    ctx: kb.CommandContext,
    names: Names = None,
    selector: Selector = "",
    files: Files = None,
    to_revision: Annotated[int, typer.Option(min=0, help="0 is the previous one.")] = 0,
    dry_run: Annotated[DryRun, typer.Option(help="Store nothing.")] = DryRun.NONE,
    output: OutputFlag = None,
) -> None:
    """Return to an earlier revision's template."""
    if dry_run is DryRun.CLIENT and output in (Output.JSON, Output.YAML):
        raise kb.KubebusError("only the API server can print the result; use --dry-run=server")

    async def plan(collaset: CollaSet) -> _Edit:
        _check_not_paused(collaset, "rolled back")
        stored = await revisions.revisions_of(ctx.kube, collaset)
        if to_revision:
            wanted = revisions.numbered(collaset, stored, to_revision)
        else:
            wanted = revisions.previous(collaset, stored)
        if matching(collaset, [wanted]):
            return _Edit({}, f"skipped rollback (it already has revision {wanted.revision})")
        return _Edit(revisions.undo_patch(collaset, wanted), f"rolled back to {wanted.revision}")

    for target in await targets.find(ctx, names or [], selector, files or []):
        await _edit(ctx, target, plan, output, _MANAGER, dry_run)


@app.command()
@kb.command(namespaced=True)
async def pause(
    ctx: kb.CommandContext,
    names: Names = None,
    selector: Selector = "",
    files: Files = None,
    field_manager: Manager = _MANAGER,
    output: OutputFlag = None,
) -> None:
    """Start no further update or scaling. Lost pods are still replaced."""

    async def plan(collaset: CollaSet) -> _Edit:
        if collaset.spec.paused:
            return _Edit({}, "is already paused")
        return _Edit({"spec": {"paused": True}}, "paused")

    for target in await targets.find(ctx, names or [], selector, files or []):
        await _edit(ctx, target, plan, output, field_manager)


@app.command()
@kb.command(namespaced=True)
async def resume(
    ctx: kb.CommandContext,
    names: Names = None,
    selector: Selector = "",
    files: Files = None,
    field_manager: Manager = _MANAGER,
    output: OutputFlag = None,
) -> None:
    """Let a paused set go on."""

    async def plan(collaset: CollaSet) -> _Edit:
        if not collaset.spec.paused:
            return _Edit({}, "is not paused")
        return _Edit({"spec": {"paused": None}}, "resumed")

    for target in await targets.find(ctx, names or [], selector, files or []):
        await _edit(ctx, target, plan, output, field_manager)


@app.command()
@kb.command(namespaced=True)
async def restart(
    ctx: kb.CommandContext,
    names: Names = None,
    selector: Selector = "",
    files: Files = None,
    field_manager: Manager = _MANAGER,
    output: OutputFlag = None,
) -> None:
    """Give every instance a new pod, within the set's budget."""

    async def plan(collaset: CollaSet) -> _Edit:
        rolling, outcome = collaset.spec.update_strategy.rolling_update, "restarted"
        if rolling.by_label or rolling.by_partition.kept(collaset.spec.replicas or 0):
            limit = "byLabel" if rolling.by_label else "partition"
            outcome += f", except for the pods that its {limit} holds back"
        metadata = {"annotations": {RESTARTED_AT: datetime.now(UTC).isoformat()}}
        return _Edit({"spec": {"template": {"metadata": metadata}}}, outcome)

    found = await targets.find(ctx, names or [], selector, files or [])
    for target in found:  # before any is restarted
        _check_not_paused(target.collaset, "restarted")
    for target in found:
        await _edit(ctx, target, plan, output, field_manager)


def _check_not_paused(collaset: CollaSet, action: str) -> None:
    if collaset.spec.paused:
        raise kb.KubebusError(
            f"{collaset.name} is paused, so it cannot be {action}; run `kubebus rollout resume`"
        )


async def _edit(
    ctx: kb.CommandContext,
    target: Target,
    plan: Callable[[CollaSet], Awaitable[_Edit]],
    output: Output | None,
    manager: str,
    dry_run: DryRun = DryRun.NONE,
) -> None:
    """A conflict with a status write is retried. One with an edit is left to the user."""
    key, planned = target.collaset.key, target.collaset.metadata
    edit, document = await plan(target.collaset), target.document
    for left in reversed(range(_CONFLICT_RETRIES if edit.patch else 0)):
        if dry_run is DryRun.CLIENT:
            break
        try:
            document = await _send(ctx.kube, document, edit.patch, manager, dry_run)
            break
        except kb.Conflict:
            now = await targets.fetch(ctx.kube, key)
            document, seen = now.document, now.collaset.metadata
            edited = (seen.uid, seen.annotations) != (planned.uid, planned.annotations)
            if edited or seen.generation != planned.generation or not left:
                raise kb.KubebusError(f"{key} has just been edited; look at it again") from None
    if output in (Output.JSON, Output.YAML):
        ctx.show(without_managed_fields(document), output.value)
    else:
        suffix = "" if dry_run is DryRun.NONE else f" ({dry_run} dry run)"
        ctx.say(str(target) if output else f"{target} {edit.outcome}{suffix}")


async def _send(
    kube: kb.Kube, document: kb.Json, patch: kb.Json | list[kb.Json], manager: str, dry_run: DryRun
) -> kb.Json:
    """Only a JSON Patch replaces what it has read, so only that needs the version."""
    key, metadata = kb.Key.of(document), document["metadata"]
    if isinstance(patch, dict):
        patch |= {"metadata": {"uid": metadata["uid"]}}
        return await kube.patch(CollaSet.api, key, patch, manager=manager)
    version = {
        "op": "add",
        "path": "/metadata/resourceVersion",
        "value": metadata["resourceVersion"],
    }
    return await kube.patch(
        CollaSet.api,
        key,
        [*patch, version],
        type="json",
        manager=manager,
        dry_run=dry_run is DryRun.SERVER,
    )
