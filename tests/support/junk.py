"""Messages that no part of kubebus would send, and a client that can send them."""

import asyncio
import json
from urllib.parse import urlsplit

BODIES = [b"junk", b"", b"[" * 50_000, b'{"a":"\xff"}', b"null", b"{}", b'{"a":NaN}', b'"\\ud800"']
TOKENS = [b"\xff\xfe", b"\xfe\xff", b"a\x0cb", b"a\x0bb", b"*", b"\x1b[2J", b"x" * 3000]
"""NATS takes any bytes but a space, a tab and a line break in a subject."""
HEADERS = [b"x", b"NATS/1.0", b"NATS/1.0 \xff\xff\xff \xff\r\n\r\n", b"NATS/1.0 503\r\n\r\n"]


async def publish_raw(url, messages):
    """Publishes each `(subject, body, headers, reply)`, as bytes that nats-py would refuse."""
    server = urlsplit(url)
    reader, writer = await asyncio.open_connection(server.hostname, server.port)
    login = {"user": server.username, "pass": server.password, "headers": True, "verbose": False}
    login["pedantic"] = False
    try:
        await reader.readline()
        writer.write(b"CONNECT %s\r\n" % json.dumps(login).encode())
        for subject, body, headers, reply in messages:
            sizes = (b"%d " % len(headers) if headers else b"") + b"%d" % len(headers + body)
            line = b" ".join(filter(None, [b"HPUB" if headers else b"PUB", subject, reply, sizes]))
            writer.write(b"%s\r\n%s%s\r\n" % (line, headers, body))
        writer.write(b"PING\r\n")
        while (line := await reader.readline()) != b"PONG\r\n":
            assert line.startswith((b"INFO", b"PING")), line
    finally:
        writer.close()
