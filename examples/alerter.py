"""Posts to a webhook when a condition turns False, and again when it turns True.

    python alerter.py collasets.apps.kusionstack.io Scale https://hooks.example/x alerts.db

Run as many as you like on one database. What has been posted is kept there and not on the bus,
which may be wiped. A crash between a post and its commit repeats it, with the same Idempotency-Key.
"""

import asyncio
import contextlib
import json
import logging
import signal
import sqlite3
import sys
import urllib.request

import kubebus as kb
from kubebus_schemas.feed import ObjectStatus


def announce(data: ObjectStatus, condition: kb.Json, webhook: str, database: str) -> None:
    failing, about = condition["status"] == "False", f"{data.uid}/{condition['type']}"
    with contextlib.closing(sqlite3.connect(database, timeout=30)) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS failing (about TEXT PRIMARY KEY)")
        add, drop = (
            "INSERT OR IGNORE INTO failing VALUES (?)",
            "DELETE FROM failing WHERE about = ?",
        )
        if not db.execute(add if failing else drop, [about]).rowcount:
            return
        state = "failing" if failing else "recovered"
        alert = {"object": str(data.key), "state": state, "message": condition.get("message", "")}
        headers = {
            "Content-Type": "application/json",
            "Idempotency-Key": f"{about}/{state}/{condition.get('lastTransitionTime')}",
        }
        request = urllib.request.Request(webhook, json.dumps(alert).encode(), headers)
        urllib.request.urlopen(request, timeout=10).close()  # a failure rolls the change back


async def follow(resource: str, type: str, webhook: str, database: str) -> None:
    async with kb.subscribe(resource, durable=f"alerter-{resource.split('.')[0]}-{type}") as feed:
        async for item in feed:
            if isinstance(item, kb.Gap):
                logging.warning("%s; checking every object", item.reason)
                continue
            condition = item.event.data.condition(type)
            if condition and condition["status"] != "Unknown" and not item.deleted:
                await asyncio.to_thread(announce, item.event.data, condition, webhook, database)


async def main() -> None:
    following = asyncio.create_task(follow(*sys.argv[1:]))
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, following.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await following


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit("usage: alerter.py RESOURCE CONDITION WEBHOOK DATABASE")
    asyncio.run(main())
