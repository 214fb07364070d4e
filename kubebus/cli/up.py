"""`kubebus up` starts the local cluster, and supervises it until it is stopped."""

import asyncio
import shlex
import signal
import subprocess
import sys
import time
from typing import Annotated

import typer

from kubebus.cli.options import DirectoryFlag
from kubebus.cli.terminal import STOP_SIGNALS, progress, run_until_stopped, say
from kubebus.local.cluster import BASE_SERVICES, local_cluster
from kubebus.local.directory import ClusterDirectory, default_directory
from kubebus.local.members import run_members
from kubebus.local.programs import check_programs_obtainable
from kubebus.registry.services import hub_services, local_run_of
from kubebus.runtime.errors import KubebusError, safe_lines
from kubebus.runtime.settings import split_list
from kubebus.runtime.tasks import alongside

_UP = "The cluster is up."


def up(
    path: DirectoryFlag = None,
    only: Annotated[
        str | None,
        typer.Option(help="Services to run beside the bridge and the node, with commas between."),
    ] = None,
    members: Annotated[
        int | None,
        typer.Option(
            min=0, max=20, help="Member clusters to run, already joined. Defaults to those it has."
        ),
    ] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Return once it is up.")] = False,
) -> None:
    """Start a local cluster with the services, or resume the one in the directory."""
    check_programs_obtainable()
    directory = ClusterDirectory(path or default_directory())
    members = directory.member_count() if members is None else members
    services = _select_services(only, members)
    if detach:
        _start_detached(directory, services, members)
    else:
        run_until_stopped(_supervise(directory, services, members))


def _select_services(only: str | None, members: int) -> list[str]:
    installed = {name: local_run_of(service) for name, service in hub_services().items()}
    if only is None:
        names = [name for name, local in installed.items() if members or not local.needs_members]
    else:
        names = list(split_list(only))
    if unknown := [name for name in names if name not in installed]:
        raise KubebusError(f"--only names {unknown[0]!r}; choose from {', '.join(installed)}")
    for_members = [name for name, local in installed.items() if members and local.register_member]
    return list(dict.fromkeys([*BASE_SERVICES, *for_members, *names]))


async def _supervise(directory: ClusterDirectory, names: list[str], members: int) -> None:
    """Runs until a server exits. A service that exits is reported, and not restarted."""
    async with (
        local_cluster(directory.path, progress) as cluster,
        alongside(cluster.sync_credentials()),
    ):
        services = await cluster.start_services(names, progress)
        member_names = [f"member-{number}" for number in range(1, members + 1)]
        services += await run_members(cluster, member_names, progress)
        where = (
            ""
            if directory.path == default_directory()
            else f" --dir {shlex.quote(str(directory.path))}"
        )
        say(f'{_UP} Use it with: eval "$(kubebus env{where})"')
        while all(server.running for server in cluster.servers.values()):
            for service in [each for each in services if not each.running]:
                services.remove(service)
                again = f"`kubebus run {service.name}`"
                if service.name not in names:
                    again = "`kubebus down` and `kubebus up`"
                say(f"{service.name} has ended; start it again with {again}")
            await asyncio.sleep(0.5)
        raise next(each for each in cluster.servers.values() if not each.running).failure("exited")


def _start_detached(directory: ClusterDirectory, services: list[str], members: int) -> None:
    """Runs `kubebus up` in a new session, and relays its log until the cluster is up."""
    if directory.supervisor_pid():
        raise directory.already_running()
    directory.create()
    log = directory.logs / "up.log"
    arguments = [
        "up",
        f"--dir={directory.path}",
        f"--only={','.join(services)}",
        f"--members={members}",
    ]
    with log.open("wb") as output:
        supervisor = subprocess.Popen(
            [sys.executable, "-P", "-m", "kubebus", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: supervisor.terminate())
    with log.open(errors="replace") as lines:
        while True:
            ended = supervisor.poll() is not None
            for line in lines.readlines():
                if line.startswith(_UP):
                    say(line)
                    return
                print(*safe_lines(line), file=sys.stderr, flush=True)
            if ended:
                raise typer.Exit(1)
            time.sleep(0.05)
