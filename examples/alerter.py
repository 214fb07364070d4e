"""Posts to a webhook when a condition turns False, and again when it turns True.

    python alerter.py collasets.apps.kusionstack.io Available,Progressing \\
        https://hooks.example/x alerts.db

A StatusSubscription does this without code. This shows how a tool of your own can.

For a CollaSet those two tell of an outage and of a stuck rollout, and a slow one is no failure.

Run as many as you like on one database. What has been posted is kept there and not on the bus,
which may be wiped. A crash between a post and its commit repeats it, with the same Idempotency-Key.
"""

import asyncio
import contextlib
import itertools
import json
import logging
import signal
import sqlite3
import sys
import urllib.request

import kubebus as kb
from kubebus_schemas.feed import ObjectStatus

# A CollaSet that is new or growing is not Available yet. If that lasts, Progressing turns False.
NOT_FAILURES = {"ReplicasStarting"}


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
        alert = {
            "object": str(data.key),
            "condition": condition["type"],
            "state": state,
            "message": condition.get("message", ""),
        }
        headers = {
            "Content-Type": "application/json",
            "Idempotency-Key": f"{about}/{state}/{condition.get('lastTransitionTime')}",
        }
        request = urllib.request.Request(webhook, json.dumps(alert).encode(), headers)
        urllib.request.urlopen(request, timeout=10).close()  # a failure rolls the change back


async def deliver(data: ObjectStatus, condition: kb.Json, webhook: str, database: str) -> None:
    for failures in itertools.count(1):
        try:
            await asyncio.to_thread(announce, data, condition, webhook, database)
            return
        except OSError as error:
            logging.warning("cannot post about %s, and will try again: %s", data.key, error)
            await asyncio.sleep(kb.retry_delay(failures, 0.5, 30))


async def follow(resource: str, types: str, webhook: str, database: str) -> None:
    name = f"alerter-{resource.split('.')[0]}-{types.replace(',', '-')}"
    async with kb.subscribe(resource, durable=name) as feed:
        async for item in feed:
            if isinstance(item, kb.Gap):
                logging.warning("%s; checking every object", item.reason)
            elif not item.deleted:
                data = item.event.data
                for each in filter(None, map(data.condition, types.split(","))):
                    if each["status"] != "Unknown" and each.get("reason") not in NOT_FAILURES:
                        await deliver(data, each, webhook, database)


async def main() -> None:
    following = asyncio.create_task(follow(*sys.argv[1:]))
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, following.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await following


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit("usage: alerter.py RESOURCE CONDITION[,CONDITION...] WEBHOOK DATABASE")
    asyncio.run(main())
