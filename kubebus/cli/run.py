"""`kubebus run` runs one replica of a service."""

import dataclasses
import gc
import os
import sys
from enum import StrEnum
from typing import Annotated

import typer
import uvloop

from kubebus.agent.agent import Agent
from kubebus.cli import options
from kubebus.cli.reload import run_with_reload
from kubebus.cli.terminal import on_stop_signal, run_until_stopped
from kubebus.host.process import Runnable, hosting
from kubebus.registry.services import find_service
from kubebus.runtime.errors import KubebusError
from kubebus.runtime.settings import Settings
from kubebus.telemetry.export import exporting
from kubebus.telemetry.logs import LogFormat, configure_logs


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"


@options.with_settings(options.ALL)
def run(
    settings: Settings,
    command: typer.Context,
    service: Annotated[str, typer.Argument(help="A service's name, file.py or module:name.")],
    log_level: Annotated[
        LogLevel, typer.Option(envvar="KUBEBUS_LOG_LEVEL", help="The least that is logged.")
    ] = LogLevel.INFO,
    log_format: Annotated[
        LogFormat | None,
        typer.Option(
            envvar="KUBEBUS_LOG_FORMAT", help="Defaults to text on a terminal, else json."
        ),
    ] = None,
    reload: Annotated[
        bool, typer.Option("--reload", help="Restart it when a Python file beside it changes.")
    ] = False,
) -> None:
    """Run one replica of a service, until SIGTERM or Ctrl-C.

    A service may have flags of its own, which `kubebus run SERVICE --options` lists.
    """
    if reload:
        run_until_stopped(run_with_reload(service, [a for a in sys.argv[1:] if a != "--reload"]))
        return
    configure_logs(log_level, log_format)
    found = find_service(service)
    own = options.parse_options(found.name, found.options, command.args, os.environ)
    if settings.webhook_namespace and not found.permissions().serves_webhooks:
        raise KubebusError(f"{found.name} has no webhooks; leave out --webhook-namespace")
    if isinstance(found, Agent) and found.name_variable and not settings.agent_name:
        settings = dataclasses.replace(settings, agent_name=os.environ.get(found.name_variable))
    gc.freeze()  # Imported objects are never garbage, so collections can skip them.
    gc.set_threshold(20_000)  # With the default, collecting costs as much as decoding a watch.
    sys.setswitchinterval(0.001)  # The lease's thread waits this long for the GIL, at each step.
    with exporting(found.name, settings.cluster, scraped=settings.health_address is not None):
        uvloop.run(_serve(found, dataclasses.replace(settings, options=own)))


async def _serve(service: Runnable, settings: Settings) -> None:
    async with hosting(service.name, settings) as host:
        on_stop_signal(host.stopping.set)
        await service.serve(host)
