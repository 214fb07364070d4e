"""Uploads the stored accounts to NATS: each when it changes, and all on each new connection."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from kubebus.auth.keys import CLAIMS_UPDATE
from kubebus.auth.records import AccountRecord, sync_accounts
from kubebus.bus.connection import Bus, Connection
from kubebus.bus.decoding import decode_reply
from kubebus.host.process import Host
from kubebus.runtime.errors import KubebusError
from kubebus.runtime.retry import Backoff
from kubebus.runtime.tasks import alongside
from kubebus_schemas.wire.permissions import inbox_prefix

_TOPIC = "accounts"


async def upload_accounts(host: Host, namespace: str, credentials: Path) -> NoReturn:
    settings = dataclasses.replace(host.settings, nats_credentials=credentials)
    bus = Bus(settings, "kubebus-gateway", inbox_prefix("gateway"), jetstream=False)
    backoff = Backoff(0.1, 2)
    try:
        while True:
            try:
                await bus.connect()
                async with alongside(
                    sync_accounts(host.kube, namespace, _AccountUploader(host, bus.connection))
                ):
                    await bus.connection.lost.wait()
                backoff.reset()
            except KubebusError as error:
                host.health.problem(_TOPIC, f"cannot give NATS its accounts: {error}")
                await backoff.wait()
            finally:
                await bus.close()
    finally:
        host.health.forget(_TOPIC)


class _AccountUploader:
    """Uploads the records that this connection has not yet, and returns all that NATS accepted."""

    def __init__(self, host: Host, connection: Connection) -> None:
        self._health, self._connection = host.health, connection
        self._accepted: set[AccountRecord] = set()

    async def __call__(self, records: Sequence[AccountRecord]) -> Sequence[AccountRecord]:
        self._accepted &= set(records)
        refusals = []
        # The hub's account goes first, since the others import what it exports.
        for record in sorted(set(records) - self._accepted, key=lambda each: each.role != "hub"):
            reply = await self._connection.request(CLAIMS_UPDATE, record.token.encode())
            if error := decode_reply(CLAIMS_UPDATE, reply).get("error"):
                why = error.get("description") if isinstance(error, dict) else error
                refusals.append(f"{record.object_name}: {why}")
            else:
                self._accepted.add(record)
        if refusals:
            self._health.problem(_TOPIC, f"NATS refused the account in ConfigMap {refusals[0]}")
        else:
            self._health.resolved(_TOPIC)
        return list(self._accepted)
