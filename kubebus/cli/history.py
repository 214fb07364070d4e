"""`kubebus history` shows how one object's status has changed."""

from typing import Annotated

import typer
import uvloop

from kubebus.bus.connection import connected
from kubebus.cli import options
from kubebus.cli.options import NamespaceFlag, Output, OutputFlag
from kubebus.cli.terminal import print_json, print_wrapped, progress
from kubebus.cli.times import parse_since
from kubebus.feed.history import History
from kubebus.feed.resources import resources_on_the_feed
from kubebus.feed.timeline import Step, timeline_of
from kubebus.kube.names import resolve
from kubebus.runtime.errors import KubebusError
from kubebus.runtime.settings import Settings
from kubebus_schemas.core.objects import Key
from kubebus_schemas.wire.subjects import object_tokens


@options.with_settings(options.BUS)
def history(
    settings: Settings,
    target: options.Resource,
    since: Annotated[
        str | None, typer.Option(help="A duration such as 1h, or a time. Defaults to all.")
    ] = None,
    namespace: NamespaceFlag = "default",
    output: OutputFlag = Output.TABLE,
) -> None:
    """Show what has changed in an object's status, and when."""
    resource, name = options.resource_and_name(target)
    start = None if since is None else parse_since(since)

    async def fetch() -> list[Step]:
        async with connected(settings, "kubebus-history") as bus:
            available = await resources_on_the_feed(bus)
            if (api := resolve(resource, available)) is None:
                choices = ", ".join(each.resource for each in available) or "nothing"
                raise KubebusError(
                    f"{resource!r} is not on the status feed, which has {choices}; "
                    "check its name and --cluster, or add it to the bridge's --feed"
                )
            subject = object_tokens(api, Key(namespace if api.namespaced else "", name))
            stored = History(bus, [subject])
            steps = await timeline_of(stored)
            if not (steps or await stored.latest(subject)):
                raise KubebusError(
                    f"the status feed has nothing on {target}; check its name and -n"
                )
            if start and start < (begins := await stored.begins()):
                progress(f"the history begins at {begins.astimezone():%Y-%m-%d %H:%M:%S}")
            return steps

    steps = [each for each in uvloop.run(fetch()) if not start or each.event.time >= start]
    if not steps:
        progress("nothing has changed in that time")
    for event, changes in steps:
        if output is Output.JSON:
            print_json(event, indent=-1)
            continue
        label = f"{event.time.astimezone():%Y-%m-%d %H:%M:%S}  "
        for change in changes:
            print_wrapped(label, change)
            label = " " * len(label)
