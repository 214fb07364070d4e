"""I14: a request to NATS times out only for time in which its reply could have been read."""

import asyncio
import time

from kubebus.bus.errors import BusError
from kubebus.bus.replies import PendingReplies


async def test_a_request_with_no_reply_times_out():
    _, reply = PendingReplies(lambda: BusError("no answer")).expect(0.01)
    assert str(await reply) == "no answer"


async def test_a_blocked_event_loop_does_not_use_up_the_timeout():
    replies = PendingReplies(lambda: BusError("no answer"))
    token, reply = replies.expect(0.2)
    time.sleep(0.4)
    for _ in range(3):  # the turns that nats-py takes to deliver a message
        await asyncio.sleep(0)
    replies.resolve(token, b"stored")
    assert await reply == b"stored"
