"""Derives all the keys of an installation from its secret seed."""

import hmac
import json
from typing import Literal

from kubebus.auth import accounts, certificates
from kubebus.bus.credentials import KeyPair, credentials_file
from kubebus_schemas.core.objects import Json
from kubebus_schemas.wire.permissions import inbox_prefix

MIN_SEED_BYTES = 32
CLAIMS_UPDATE = "$SYS.REQ.CLAIMS.UPDATE"


class Authority:
    """The NATS operator's key and the keys of the built-in accounts and users."""

    def __init__(self, seed: bytes, cluster: str) -> None:
        self.cluster = cluster
        self._seed = seed
        self.operator = self.key("operator", "operator")
        self.system = self.key("account", "system")
        self.hub = self.key("account", "hub")

    def key(self, kind: Literal["operator", "account", "user"], name: str) -> KeyPair:
        return KeyPair(kind, self._derived(f"{kind} {name}"))

    def _derived(self, purpose: str) -> bytes:
        return hmac.digest(self._seed, purpose.encode(), "sha256")

    def login(self, account: KeyPair, name: str, claims: Json) -> str:
        """Returns the .creds file of a user that is part of the installation, such as a service."""
        user = self.key("user", f"{account.public} {name}")
        return credentials_file(account.sign(user.public, name, claims), user)

    def hub_key(self) -> str:
        """The hub account's secret, with which the gateway signs the users of other services."""
        return self._derived("account hub").hex()

    def system_login(self) -> str:
        """The gateway's .creds file for the system account. It can only upload signed accounts."""
        claims = accounts.user([CLAIMS_UPDATE], [f"{inbox_prefix('gateway')}.>"])
        return self.login(self.system, "gateway", claims)

    def certificates(self, namespace: str) -> certificates.Certificates:
        return certificates.derive(self._derived("tls ca"), self._derived("tls server"), namespace)

    def route_password(self) -> str:
        return f"r{self._derived('routes').hex()}"  # NATS would read a leading digit as a number

    def server_settings(self) -> str:
        """What nats-server's configuration includes. The gateway uploads the other accounts."""
        sign, system, hub = self.operator.sign, self.system.public, self.hub.public
        operator = {"type": "operator", "system_account": system}
        settings = {
            "operator": sign(self.operator.public, "kubebus", operator),
            "system_account": system,
            "resolver_preload": {
                system: sign(system, "system", accounts.system_account()),
                hub: sign(hub, "hub", accounts.hub_account(self.cluster)),
            },
        }
        return "".join(f"{name}: {json.dumps(value)}\n" for name, value in settings.items())
