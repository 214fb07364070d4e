import asyncio
import logging

import pytest

from kubebus.telemetry.logs import configure_logs

CLOSED = "unable to perform operation on <TCPTransport closed=True>; the handler is closed"


@pytest.mark.parametrize(
    ("message", "error", "shown"),
    [
        ("Fatal error on SSL protocol", CLOSED, False),
        ("Fatal error on SSL protocol", "something else", True),
        ("Task exception was never retrieved", CLOSED, True),
    ],
)
async def test_only_tls_on_a_closed_socket_is_left_out(capsys, monkeypatch, message, error, shown):
    monkeypatch.setattr(logging.root, "handlers", [])
    configure_logs(logging.getLevelName(logging.root.level))
    context = {"message": message, "exception": RuntimeError(error)}
    asyncio.get_running_loop().default_exception_handler(context)
    assert (message in capsys.readouterr().err) == shown
