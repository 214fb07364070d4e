"""`kubebus join` and `kubebus leave`."""

import asyncio
import contextlib
import shlex
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from enum import StrEnum
from typing import Annotated

import typer
import uvloop

from kubebus import joining
from kubebus.cli import options
from kubebus.cli.terminal import progress, say
from kubebus.errors import KubebusError
from kubebus.kube.client import Kube
from kubebus.kube.transport import Transport
from kubebus.settings import Settings
from kubebus_schemas.membership import Family


class ApiChoice(StrEnum):
    FLEET = "fleet"
    KARMADA = "karmada"


_HUB = {name: options.SERVICE[name] for name in ("kubeconfig", "context")}
NameArgument = Annotated[str, typer.Argument(help="The member's name.")]
ApiFlag = Annotated[
    ApiChoice | None,
    typer.Option("--api", help="Only Fleet's MemberCluster, or only Karmada's Cluster."),
]
TimeoutFlag = Annotated[float, typer.Option(min=0, help="The seconds to wait.")]


@options.with_settings(_HUB | {"cluster": options.BUS["cluster"]})
def join(
    settings: Settings,
    name: NameArgument,
    api: ApiFlag = None,
    label: Annotated[
        list[str] | None, typer.Option("--label", "-l", help="KEY=VALUE. May be repeated.")
    ] = None,
    agent_key: Annotated[
        str | None, typer.Option(help="Pin this public key, in place of the first that is heard.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until its agent is heard.")] = False,
    timeout: TimeoutFlag = 300,
) -> None:
    """Register a member cluster with the hub, and say how to start its agent."""
    families, labels = _families(api), _labels(label or ())

    async def run() -> None:
        async with _hub(settings) as kube:
            kinds = await joining.register(kube, name, families, labels, agent_key)
            say(f"{name} is registered as a {' and a '.join(kinds)}.")
            if await joining.obstacle(kube, name, families):
                _say_how_to_start_agent(settings.cluster, name)
            if wait:
                await _until_clear(lambda: joining.obstacle(kube, name, families), timeout)
                say(f"{name} has joined.")

    uvloop.run(run())


@options.with_settings(_HUB)
def leave(
    settings: Settings,
    name: NameArgument,
    api: ApiFlag = None,
    wait: Annotated[bool, typer.Option(help="Wait until it has left.")] = True,
    timeout: TimeoutFlag = 1000,
) -> None:
    """Remove a member from the hub. What placements put there stays; shared Services go."""
    families = _families(api)

    async def run() -> None:
        async with _hub(settings) as kube:

            async def obstacle() -> str:
                remaining = await joining.registered(kube, name, families)
                if remaining and remaining[0].status.holds("ReadyToJoin"):
                    return "waiting for the membership service"
                return joining.explanation(remaining[0], "ReadyToJoin") if remaining else ""

            if not await joining.deregister(kube, name, families):
                raise KubebusError(f"the hub has no member {name!r}; check --api and --context")
            if not wait:
                say(f"{name} is leaving.")
                return
            await _until_clear(obstacle, timeout)
            say(f"{name} has left.")
            if not await joining.registered(kube, name):
                say("Now stop its member-agent, and remove its NATS user.")

    uvloop.run(run())


def _families(api: ApiChoice | None) -> Sequence[Family]:
    return [each for each in joining.FAMILIES if api in (None, each)]


def _labels(pairs: Sequence[str]) -> dict[str, str]:
    if wrong := [each for each in pairs if "=" not in each]:
        raise KubebusError(f"--label takes KEY=VALUE, not {wrong[0]!r}")
    return dict(each.split("=", 1) for each in pairs)


def _say_how_to_start_agent(cluster: str, name: str) -> None:
    rights = joining.nats_rights(cluster, name)
    flags = ["--name", name, *(["--cluster", cluster] if cluster != Settings.cluster else [])]
    print("Give it a NATS user that may only")
    print(f"  publish to    {' '.join(rights['publish'])}")
    print(f"  subscribe to  {' '.join(rights['subscribe'])}")
    print("Then, with the member's kubeconfig and that user in NATS_URL, run")
    print(f"  kubebus run member-agent {shlex.join(flags)}", flush=True)


async def _until_clear(obstacle: Callable[[], Awaitable[str]], seconds: float) -> None:
    deadline, shown = time.monotonic() + seconds, ""
    while cause := await obstacle():
        if time.monotonic() > deadline:
            raise KubebusError(f"stopped waiting after {seconds:g} s, though it goes on: {cause}")
        if cause != shown:
            progress(shown := cause)
        await asyncio.sleep(0.25)


@contextlib.asynccontextmanager
async def _hub(settings: Settings) -> AsyncIterator[Kube]:
    transport = Transport(settings, "kubebus")
    try:
        yield Kube(transport)
    finally:
        await transport.close()
