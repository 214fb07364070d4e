"""`kubebus wait` waits until the status feed shows a condition, a rollout or a deletion."""

import sys
from typing import Annotated

import typer

from kubebus.bus.connection import kept_connected
from kubebus.cli import options
from kubebus.cli.options import NamespaceFlag
from kubebus.cli.terminal import progress, run_until_stopped, say
from kubebus.cli.times import parse_timeout
from kubebus.feed.goals import Goal
from kubebus.feed.wait import wait_for
from kubebus.runtime.errors import KubebusError, one_line
from kubebus.runtime.settings import Settings
from kubebus.telemetry.logs import configure_logs
from kubebus_schemas.core.objects import Key

_FAILURES = {
    "unmet": (3, "timed out"),
    "stuck": (3, "the rollout is stuck"),
    "stale": (4, "the feed is stale"),
}


@options.with_settings(options.BUS)
def wait(
    settings: Settings,
    target: options.Resource,
    wanted: Annotated[
        str, typer.Option("--for", help="condition=TYPE[=STATUS], rollout or delete.")
    ],
    timeout: Annotated[str, typer.Option(help="Such as 90s or 5m; 0 checks once.")] = "30s",
    generation: Annotated[
        int | None, typer.Option(min=1, help="Succeed only for this generation of the spec.")
    ] = None,
    namespace: NamespaceFlag = "default",
) -> None:
    """Wait for an object's status, with no kubeconfig.

    Exits with 0 once the API server confirms it, 3 on a timeout or a stuck rollout, and 4 if the
    feed is stale.
    """
    configure_logs("warning")
    resource, name = options.resource_and_name(target)
    seconds = parse_timeout(timeout)
    try:
        goal = Goal.parse(wanted, generation)
    except ValueError as error:
        raise KubebusError(f"--for: {error}") from None

    async def run() -> None:
        async with kept_connected(settings, "kubebus-wait") as bus:
            verdict = await wait_for(bus, resource, Key(namespace, name), goal, seconds, progress)
        if verdict.outcome in _FAILURES:
            code, what = _FAILURES[verdict.outcome]
            print(one_line(f"kubebus: {target}: {what}: {verdict.detail}"), file=sys.stderr)
            raise typer.Exit(code)
        say(f"{target}: {wanted} reached")

    if not run_until_stopped(run()):
        raise typer.Exit(130)
