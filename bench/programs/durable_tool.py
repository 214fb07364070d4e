"""A durable subscriber whose handler sleeps. It prints when it handled each event, at its end."""

import asyncio
import contextlib
import json
import signal
import sys
import time

import kubebus as kb


async def follow(seconds: float, handled: list[tuple[float, str, int]]) -> None:
    async with kb.subscribe("things.example.dev", durable="tool") as feed:
        async for item in feed:
            if not isinstance(item, kb.Gap):
                if seconds:
                    await asyncio.sleep(seconds)
                handled.append((time.monotonic(), item.key.name, item.status["n"]))


async def main() -> None:
    handled: list[tuple[float, str, int]] = []
    following = asyncio.create_task(follow(float(sys.argv[1]), handled))
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, following.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await following
    print(json.dumps(handled))


if __name__ == "__main__":
    asyncio.run(main())
