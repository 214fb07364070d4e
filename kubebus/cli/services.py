"""`kubebus run` and `kubebus crds`."""

from enum import StrEnum
from typing import Annotated

import typer
import uvloop
import yaml

from kubebus.catalog import find_service, kinds_of
from kubebus.cli import options
from kubebus.cli.terminal import on_stop_signal
from kubebus.host import Runnable, hosting
from kubebus.settings import Settings
from kubebus.telemetry.logs import configure_logs
from kubebus_schemas.crd import custom_resource_definition


class Level(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"


@options.with_settings(options.BUS | options.SERVICE)
def run(
    settings: Settings,
    service: Annotated[str, typer.Argument(help="A service's name, file.py or module:name.")],
    log_level: Annotated[
        Level, typer.Option(envvar="KUBEBUS_LOG_LEVEL", help="The least that is logged.")
    ] = Level.INFO,
) -> None:
    """Run one replica of a service, until SIGTERM or Ctrl-C."""
    configure_logs(log_level)
    uvloop.run(_serve(find_service(service), settings))


async def _serve(service: Runnable, settings: Settings) -> None:
    async with hosting(service.name, settings) as host:
        on_stop_signal(host.stopping.set)
        await service.serve(host)


def crds(
    services: Annotated[list[str] | None, typer.Argument(help="Defaults to all.")] = None,
) -> None:
    """Print the CRDs of services as YAML."""
    for kind in kinds_of(services or []):
        print("---")
        print(yaml.dump(custom_resource_definition(kind), Dumper=_Plain, sort_keys=False), end="")


class _Plain(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True
