"""HTTP servers on loopback that stand for a subscription's sink."""

import contextlib
import json
from typing import NamedTuple

from aiohttp import web


class Received(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Sink:
    """Set `answer`, an async function of the request, to return another response than 200."""

    def __init__(self):
        self.url, self.attempts, self.accepted = "", [], []
        self.answer = None

    async def receive(self, request):
        received = Received(request.path, request.headers, await request.read())
        self.attempts.append(received)
        response = await self.answer(received) if self.answer else None
        if response is None:
            self.accepted.append(received)
        return web.Response() if response is None else response

    def fail_with(self, status, **headers):
        async def answer(received):
            return web.Response(status=status, text="a private answer", headers=headers)

        self.answer = answer

    def distinct(self):
        """What a receiver that heeds the idempotency key would act on."""
        return list({each.headers["Idempotency-Key"]: each for each in self.accepted}.values())


@contextlib.asynccontextmanager
async def serving_sink():
    sink, app = Sink(), web.Application()
    app.router.add_post("/{path:.*}", sink.receive)
    runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    sink.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield sink
    finally:
        await runner.cleanup()
