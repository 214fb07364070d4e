"""`kubebus rollout status` for another kind whose status rules can describe its progress."""

import contextlib
from collections.abc import Sequence

import msgspec

import kubebus as kb
from kubebus_schemas.feed import ObjectStatus
from kubebus_schemas.status import rollout
from kubebus_schemas.status.rules import rules_for


async def kind_named(kube: kb.Kube, name: str) -> kb.Api | None:
    for api in await kube.discovered():
        bare = (api.plural, api.kind.lower(), *api.short_names)
        is_named = name.lower() in (*bare, *(f"{each}.{api.group}" for each in bare))
        if is_named and rules_for(api.kind, api.group).progress:
            return api
    return None


async def follow(ctx: kb.CommandContext, api: kb.Api, names: Sequence[str], watch: bool) -> None:
    for name in names:
        await _follow(ctx, api, kb.Key(ctx.namespace if api.namespaced else "", name), watch)


async def _follow(ctx: kb.CommandContext, api: kb.Api, key: kb.Key, watch: bool) -> None:
    describe, named, shown = (
        rules_for(api.kind, api.group).progress,
        f'{api.kind.lower()} "{key.name}"',
        "",
    )
    assert describe
    if (first := await ctx.kube.get(api, key)) is None:
        raise kb.KubebusError(f"there is no {api.kind} {key}; check its name and -n")
    changes = kb.follow(ctx.kube, api, namespace=key.namespace)
    async with contextlib.aclosing(changes):
        async for documents in changes:
            document = documents.get(key)
            if document is None or document["metadata"]["uid"] != first["metadata"]["uid"]:
                raise kb.KubebusError(f"{api.kind} {key} was deleted, so it will not roll out")
            metadata = msgspec.convert(document["metadata"], kb.ObjectMeta)
            data = ObjectStatus.of(api, metadata, document.get("status") or {})
            if cause := rollout.stuck(data):
                raise kb.KubebusError(f"{named} has failed: {cause}")
            if not (rollout.outdated(data) or rollout.incomplete(data, None)):
                ctx.say(f"{named} successfully rolled out")
                return
            if shown != (shown := f"Waiting for {named}: {describe(data.status)}"):
                ctx.say(shown)
            if not watch:
                break
