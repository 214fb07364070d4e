"""`kubebus ui` serves a web page of the status feed."""

import asyncio
import contextlib
import re
import secrets
from typing import Annotated

import typer

from kubebus.bus.connection import kept_connected
from kubebus.cli import options
from kubebus.cli.terminal import progress, run_until_stopped, say
from kubebus.runtime.errors import KubebusError
from kubebus.runtime.settings import Settings
from kubebus.telemetry.logs import configure_logs
from kubebus.ui.server import serving

_LOOPBACK = ("127.0.0.1", "[::1]", "localhost")


@options.with_settings(options.BUS)
def ui(
    settings: Settings,
    address: Annotated[
        str, typer.Option(envvar="KUBEBUS_UI_ADDRESS", help="HOST:PORT. Port 0 takes a free one.")
    ] = "127.0.0.1:8470",
    token: Annotated[
        str | None,
        typer.Option(
            envvar="KUBEBUS_UI_TOKEN",
            help="Defaults to a random one. Prefer the variable, which `ps` cannot show.",
        ),
    ] = None,
) -> None:
    """Serve a live, read-only web page of objects and services."""
    configure_logs("warning")
    found = re.fullmatch(r"(\[[0-9a-fA-F:.]+\]|[-.\w]+):([0-9]{1,5})", address, re.ASCII)
    if not found or int(found[2]) > 65535:
        raise KubebusError(f"--address cannot be {address!r}; write it like 127.0.0.1:8470")
    given = token.strip() if token is not None else None
    if given is not None and not re.fullmatch(r"[-\w.~+/=]{16,512}", given, re.ASCII):
        raise KubebusError("--token needs 16 to 512 letters and digits; try `openssl rand -hex 16`")
    host, secret = found[1], given or secrets.token_urlsafe(24)

    async def serve() -> None:
        async with contextlib.AsyncExitStack() as stack:
            bus = await stack.enter_async_context(kept_connected(settings, "kubebus-ui"))
            listening = serving(bus, host.strip("[]"), int(found[2]), secret)
            try:
                port = await stack.enter_async_context(listening)
            except OSError as error:
                raise KubebusError(
                    f"cannot listen on {address}: {error.strerror}; choose another --address"
                ) from None
            if host not in _LOOPBACK:
                progress("this is plain HTTP, so put a proxy with TLS in front of it")
            # A token that was given may be long-lived, so it stays out of a pod's log.
            say(f"Open http://{host}:{port}/" + ("" if given else f"#token={secret}"))
            await asyncio.Future()

    run_until_stopped(serve())
