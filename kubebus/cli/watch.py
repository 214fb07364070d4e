"""`kubebus watch` prints the status feed."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Annotated, NoReturn

import typer

from kubebus.bus.connection import Bus, kept_connected
from kubebus.bus.errors import BusError
from kubebus.cli import options
from kubebus.cli.options import NamespaceFlag, Output
from kubebus.cli.terminal import print_json, progress, run_until_stopped, say
from kubebus.cli.times import parse_since
from kubebus.feed.history import Gap, History
from kubebus.feed.latest import Subscriber
from kubebus.feed.replay import Replay
from kubebus.feed.resources import resources_on_the_feed
from kubebus.kube.names import resolve
from kubebus.runtime.errors import KubebusError
from kubebus.runtime.retry import Backoff
from kubebus.runtime.settings import Settings
from kubebus.runtime.tasks import alongside, wait_up_to
from kubebus.telemetry.logs import configure_logs
from kubebus_schemas.core.objects import Api
from kubebus_schemas.core.selectors import LabelSelector
from kubebus_schemas.feed import StatusEvent
from kubebus_schemas.status.display import summary
from kubebus_schemas.wire.subjects import resource_tokens, token

_NO_FEED = "there is no status feed yet; check --cluster, and that a bridge is running"


@options.with_settings(options.BUS)
def watch(
    settings: Settings,
    resource: Annotated[str | None, typer.Argument(help="A plural or short name.")] = None,
    name: Annotated[str | None, typer.Argument(help="One object's name.")] = None,
    namespace: NamespaceFlag = "default",
    everywhere: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="In every namespace.")
    ] = False,
    selector: Annotated[str, typer.Option("--selector", "-l", help="A label selector.")] = "",
    output: Annotated[
        Output | None,
        typer.Option("--output", "-o", help="Defaults to table on a terminal, else json."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(help="Start with the changes since a duration ago, such as 1h, or a time."),
    ] = None,
) -> None:
    """Follow the status feed: what is stored now, then each change."""
    configure_logs("info")
    if resource and "/" in resource and name is None:
        resource, name = options.resource_and_name(resource)
    try:
        labels = LabelSelector.parse(selector)
    except ValueError as error:
        raise KubebusError(f"--selector: {error}") from None
    start = None if since is None else parse_since(since)
    shown: set[tuple[str, str]] = set()

    def receive(show: Callable[[StatusEvent, bool], None], event: StatusEvent) -> None:
        data, identity = event.data, (event.source, event.subject)
        selected = labels.matches(data.labels) and (everywhere or data.namespace in (namespace, ""))
        if selected or identity in shown:
            removed = event.deleted or not selected
            (shown.discard if removed else shown.add)(identity)
            show(event, removed)

    async def follow() -> None:
        async with kept_connected(settings, "kubebus-watch") as bus:
            api = await _wait_for_resource(bus, resource) if resource else None
            kinds = resource_tokens(api.group, api.plural) if api else "*.*"
            namespace_token = token(namespace) if api and api.namespaced and not everywhere else "*"
            with _display(output, redraws=start is None) as show:
                subject_filter = f"{kinds}.{namespace_token}.{token(name) if name else '*'}"
                if start:
                    replay = Replay(History(bus, [subject_filter]), start)
                    await _follow_replay(replay, lambda event: receive(show, event))
                subscriber = Subscriber(bus, lambda event: receive(show, event), subject_filter)
                async with alongside(hint_if_empty(subscriber)):
                    await subscriber.run()

    async def hint_if_empty(subscriber: Subscriber) -> None:
        if not await wait_up_to(subscriber.synced, 3):
            progress(_NO_FEED)
        elif not shown:
            progress("nothing on the feed matches yet; check the name, and -n or -A")

    run_until_stopped(follow())


async def _follow_replay(replay: Replay, receive: Callable[[StatusEvent], None]) -> NoReturn:
    async with alongside(replay.run()):
        while True:
            if isinstance(item := await replay.next(), Gap):
                progress(f"changes may be missing: {item.reason}")
            else:
                receive(item)


async def _wait_for_resource(bus: Bus, resource: str) -> Api:
    """Waits until the resource is on the feed, because its service may still be starting."""
    last_hint, backoff = "", Backoff(first=0.1, longest=0.5)
    while True:
        with contextlib.suppress(BusError):
            available = await resources_on_the_feed(bus)
            if api := resolve(resource, available):
                return api
            choices = ", ".join(each.resource for each in available)
            hint = f"waiting for {resource!r} to be on the feed, which has {choices}"
            if last_hint != (last_hint := hint if available else _NO_FEED):
                progress(last_hint)
        await backoff.wait()


@contextlib.contextmanager
def _display(
    output: Output | None, *, redraws: bool
) -> Iterator[Callable[[StatusEvent, bool], None]]:
    """Yields a function that shows an event, given whether its object has left the selection."""
    output = output or (Output.TABLE if sys.stdout.isatty() else Output.JSON)
    if output is Output.TABLE and sys.stdout.isatty() and redraws:
        from kubebus.cli.live_table import live_table  # Only here: rich is slow to import.

        with live_table() as show:
            yield show
    elif output is Output.TABLE:
        yield lambda event, removed: say(_format_line(event))
    else:
        yield lambda event, removed: print_json(event, indent=-1)


def _format_line(event: StatusEvent) -> str:
    data = event.data
    state = "deleted" if event.deleted else summary(data)
    return f"{event.time.astimezone():%H:%M:%S}  {data.kind.lower()} {data.key}  {state}"
