"""Issues and revokes the NATS credentials of subscribers, operators and members."""

import asyncio
import re
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from kubebus.auth import accounts, records
from kubebus.auth.keys import MIN_SEED_BYTES, Authority
from kubebus.auth.records import AccountRecord, Role, StoredRecord
from kubebus.bus import credentials
from kubebus.kube.client import Kube
from kubebus.kube.errors import Conflict
from kubebus.registry.services import find_member_agent
from kubebus.runtime.errors import KubebusError
from kubebus.runtime.retry import Backoff
from kubebus_schemas.core.objects import Json, Key
from kubebus_schemas.kinds import ConfigMap, Secret
from kubebus_schemas.wire.grants import Grant

INSTALLATION_CONFIG_MAP = "kubebus-bus"
"""It holds the cluster's name, the name of the seed's Secret, and NATS's CA."""
ISSUED: tuple[Role, ...] = ("subscriber", "operator", "member")
# The namespaces are in each request's subject, and NATS limits a protocol line to 4 KiB.
_MAX_NAMESPACES = 32
_POLL_SECONDS = 0.1


class NotInstalled(KubebusError):
    """The namespace has no installation with the chart's own NATS."""


def check_name(name: str, what: str, longest: int = 48) -> None:
    if len(name) > longest or not re.fullmatch(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?", name):
        raise KubebusError(
            f"{name!r} cannot name {what}; use at most {longest} lower-case letters, digits and '-'"
        )


async def read_seed(kube: Kube, key: Key) -> bytes:
    document = await kube.get(Secret.api, key)
    seed = msgspec.convert(document, Secret).data.get("seed", b"") if document else b""
    if len(seed) < MIN_SEED_BYTES:
        raise KubebusError(
            f"the Secret {key} needs a key `seed` with {MIN_SEED_BYTES} or more random bytes; "
            "create it, or restore it from a backup"
        )
    return seed


@dataclass(frozen=True)
class Issuer:
    """Signs accounts with the keys of the installation in `namespace`."""

    kube: Kube
    namespace: str
    authority: Authority
    installation: Mapping[str, str]
    """The data of the installation's ConfigMap."""

    @classmethod
    async def find(cls, kube: Kube, namespace: str) -> "Issuer":
        found = await kube.get(ConfigMap.api, Key(namespace, INSTALLATION_CONFIG_MAP))
        if found is None:
            raise NotInstalled(
                f"namespace {namespace} has no installation with the chart's own NATS; "
                "name its namespace with -n, or make the user on your NATS"
            )
        seed = await read_seed(kube, Key(namespace, found["data"]["seedSecret"]))
        return cls(kube, namespace, Authority(seed, found["data"]["cluster"]), found["data"])

    async def ca_bundle(self) -> credentials.CaBundle | None:
        """`None` if NATS has a publicly trusted certificate, or no TLS as in the local cluster."""
        ca = self.installation.get("ca.crt", "")
        if name := self.installation.get("caSecret"):
            key = Key(self.namespace, name)
            document = await self.kube.get(Secret.api, key)
            data = msgspec.convert(document, Secret).data if document else {}
            # Only the certificates, in case a private key was stored along with them.
            if not (found := credentials.CaBundle.parse(data.get("ca.crt", b"").decode("latin-1"))):
                raise KubebusError(
                    f"the Secret {key} has no PEM certificate under the key `ca.crt`; "
                    "add it, or correct the chart's nats.tls.caSecret"
                )
            ca = found.ca
        return credentials.CaBundle(ca, self.installation["serverName"]) if ca else None

    async def issued(self, name: str = "") -> list[StoredRecord]:
        found = await records.stored_records(self.kube, self.namespace, name)
        return [each for each in found if each.record.role in ISSUED]

    async def valid(self, name: str) -> list[StoredRecord]:
        check_name(name, "a credential")
        return [each for each in await self.issued(name) if not each.record.revoked]

    async def issue(self, name: str, role: Role, namespaces: Sequence[str] = ()) -> str:
        """Returns the .creds file. No copy of its private key is kept."""
        check_name(name, "a credential")
        for namespace in namespaces:
            check_name(namespace, "a namespace", 63)
        if namespaces and role != "subscriber":
            raise KubebusError("only a subscriber can be limited to namespaces; leave out --only")
        if len(set(namespaces)) > _MAX_NAMESPACES:
            raise KubebusError(
                f"a credential names at most {_MAX_NAMESPACES} namespaces; issue two"
            )
        ca_bundle = await self.ca_bundle()
        account = credentials.KeyPair("account", secrets.token_bytes(32))
        user = credentials.KeyPair("user", secrets.token_bytes(32))
        record = AccountRecord(
            name, role, account.public, user.public, tuple(sorted(set(namespaces)))
        )
        await self.sign(record, self.claims_of(record), None)
        tags = [] if role == "member" else [credentials.GRANT_TAG_PREFIX + record.grant_id]
        token = account.sign(user.public, name, accounts.user() | {"tags": tags})
        return credentials.credentials_file(token, user) + str(ca_bundle or "")

    async def revoke(self, stored: StoredRecord) -> None:
        backoff = Backoff(0.01, 0.5)
        while not stored.record.revoked:
            try:
                claims = accounts.revoked_account(int(time.time()))
                await self.sign(replace(stored.record, revoked=True), claims, stored)
            except Conflict:
                await backoff.wait()
            found = await self.issued(stored.record.name)
            if not (same := [each for each in found if each.key == stored.key]):
                raise KubebusError(f"the ConfigMap {stored.key} was deleted; restore it")
            stored = same[0]

    def claims_of(self, record: AccountRecord) -> Json:
        hub, cluster = self.authority.hub.public, self.authority.cluster
        if record.role == "member":
            permissions = find_member_agent().permissions()
            return accounts.agent_account(hub, cluster, permissions, record.name)
        assert record.role in ("subscriber", "operator")
        grant = Grant(record.role, record.name, record.grant_id, record.namespaces)
        return accounts.reader_account(hub, cluster, grant)

    async def sign(self, record: AccountRecord, claims: Json, before: StoredRecord | None) -> None:
        """Signs and stores the account, unless it already has these claims."""
        sign = self.authority.operator.sign
        last = credentials.payload_of(before.record.token)["iat"] if before else 0
        if not before or sign(record.account, record.name, claims, last) != before.record.token:
            # NATS keeps the JWT with the later `iat`, so it must increase.
            token = sign(record.account, record.name, claims, max(int(time.time()), last + 1))
            await records.store(self.kube, self.namespace, replace(record, token=token), before)

    def signed(self, record: AccountRecord) -> bool:
        """Whether the account was signed with this installation's current seed."""
        return bool(credentials.payload_of(record.token)["iss"] == self.authority.operator.public)

    async def wait_until_applied(self, name: str, seconds: float) -> None:
        """Waits until NATS has accepted every account of that name."""
        deadline = time.monotonic() + seconds
        while not all(each.applied for each in await self.issued(name)):
            if time.monotonic() > deadline:
                raise KubebusError(
                    f"the change to {name} is stored, but NATS does not have it yet; "
                    "it will once the gateway and NATS are running"
                )
            await asyncio.sleep(_POLL_SECONDS)
