"""`kubebus watch`."""

from typing import Annotated

import typer

from kubebus.bus.connection import Bus, connected
from kubebus.catalog import kinds_of
from kubebus.cli import options
from kubebus.cli.options import NamespaceFlag, Output, OutputFlag
from kubebus.cli.terminal import print_json, progress, run_until_stopped, say
from kubebus.errors import KubebusError
from kubebus.inspection import names_of, resolve
from kubebus.settings import Settings
from kubebus.subscriber import Subscriber
from kubebus.telemetry.health import Health
from kubebus.telemetry.logs import configure_logs
from kubebus.timing import alongside, wait_up_to
from kubebus_schemas.feed import ObjectStatus, StatusEvent
from kubebus_schemas.objects import Api
from kubebus_schemas.selectors import LabelSelector
from kubebus_schemas.subjects import resource_tokens


@options.with_settings(options.BUS)
def watch(
    settings: Settings,
    resource: Annotated[str | None, typer.Argument(help="Such as collasets or services.")] = None,
    name: Annotated[str | None, typer.Argument(help="One object's name.")] = None,
    namespace: NamespaceFlag = "default",
    everywhere: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="In every namespace.")
    ] = False,
    selector: Annotated[str, typer.Option("--selector", "-l", help="A label selector.")] = "",
    output: OutputFlag = Output.TABLE,
) -> None:
    """Follow the status feed: what is stored now, then each change."""
    configure_logs("info")
    if resource and "/" in resource and name is None:
        resource, _, name = resource.partition("/")
    try:
        labels = LabelSelector.parse(selector)
    except ValueError as error:
        raise KubebusError(f"--selector: {error}") from None
    known = resolve(resource, [kind.api for kind in kinds_of([])]) if resource else None
    shown = 0

    def show(event: StatusEvent) -> None:
        nonlocal shown
        data = event.data
        if (
            (resource is None or known or resource.lower() in names_of(_api_of(event)))
            and name in (None, data.name)
            and (everywhere or data.namespace in (namespace, ""))
            and labels.matches(data.labels)
        ):
            shown += 1
            print_json(event, indent=-1) if output is Output.JSON else say(_line(event))

    async def follow() -> None:
        async with connected(settings, "kubebus-watch"):
            pass  # a wrong address fails at once; a link that is lost later is retried
        bus = Bus(settings, "kubebus-watch")
        below = f"{resource_tokens(known.group, known.plural)}.>" if known else ">"
        subscriber = Subscriber(bus, show, below)
        try:
            async with alongside(subscriber.run(), hint_if_empty(subscriber)):
                await bus.stay_connected(Health())
        finally:
            await bus.close()

    async def hint_if_empty(subscriber: Subscriber) -> None:
        if not await wait_up_to(subscriber.current, 3):
            progress("there is no status feed yet; check --cluster, and that a bridge is running")
        elif not shown:
            progress("nothing on the feed matches yet; check the resource's name, and -n or -A")

    run_until_stopped(follow())


def _api_of(event: StatusEvent) -> Api:
    plural, _, group = event.source.rpartition("/")[2].partition(".")
    return Api(group, "", event.data.kind, plural)


def _line(event: StatusEvent) -> str:
    data = event.data
    state = "deleted" if event.deleted else summary(data)
    return f"{event.time.astimezone():%H:%M:%S}  {data.kind.lower()} {data.key}  {state}"


def summary(data: ObjectStatus) -> str:
    """The conditions, the counts, and the message of each condition that is not True."""
    conditions = data.status.get("conditions") or []
    parts = [f"{each.get('type')}={each.get('status')}" for each in conditions]
    parts += [
        f"{name}={value}" for name, value in data.status.items() if type(value) is int and value
    ]
    parts += [
        f"({each.get('reason')}: {each['message']})"
        for each in conditions
        if each.get("status") != "True" and each.get("message")
    ]
    return " ".join(parts) or "no status yet"
