"""Gives each local service the ServiceAccount, roles and NATS user that the chart would."""

import dataclasses
import hmac
from collections.abc import Iterator, Sequence
from functools import cache

import msgspec

from kubebus.auth import accounts
from kubebus.auth.records import AccountRecord
from kubebus.bus.credentials import payload_of
from kubebus.kube.client import Kube, resource_path
from kubebus.kube.transport import Request
from kubebus.local.directory import ClusterDirectory, ClusterState, write_private
from kubebus.registry.services import find_member_agent, hub_services
from kubebus.runtime.settings import Settings
from kubebus.runtime.tasks import together
from kubebus_schemas.core.objects import Api, Json, Key
from kubebus_schemas.kinds import Namespace, ServiceAccount
from kubebus_schemas.wire.permissions import (
    DEFAULT_NAMESPACE,
    EVERYTHING,
    LOCAL_CLUSTER_LABEL,
    Permissions,
    Right,
    policy_rules,
)

CLUSTER = "hub"
_RBAC = "rbac.authorization.k8s.io"
_TOKEN_SECONDS = 10 * 365 * 86400
# The local bridge also gets these, so that `kubebus run file.py` and `--feed` need no extra role.
_EXTRA_BRIDGE_RIGHTS = [
    Right(EVERYTHING, "get", "list", "watch", "patch"),
    Right(EVERYTHING, "patch", subresource="status"),
]


@cache
def hub_permissions() -> dict[str, Permissions]:
    """Returns the permissions of each installed service that runs on the hub."""
    return {name: service.permissions() for name, service in hub_services().items()}


def settings_of(directory: ClusterDirectory, state: ClusterState, service: str) -> Settings:
    url = f"nats://{_user(service)}:{_password(state, service)}@127.0.0.1:{state.ports['nats']}"
    kubeconfig = str(directory.pki / f"{service}.kubeconfig")
    return dataclasses.replace(directory.settings(), kubeconfig=kubeconfig, nats_url=url)


def _user(service: str) -> str:
    return f"kubebus.{service}"  # A member's name has no dot, so the two cannot clash.


def _password(state: ClusterState, service: str) -> str:
    return hmac.digest(state.nats_password.encode(), service.encode(), "sha256").hex()


def nats_accounts(state: ClusterState, issued: Sequence[AccountRecord]) -> Json:
    """Returns the `accounts` section of NATS's configuration.

    Unlike the chart's, these accounts are not signed, so a client needs only NATS_URL to log in.
    """
    users: list[Json] = [{"user": "kubebus", "password": state.nats_password}]
    others: Json = {}
    for name, permissions in hub_permissions().items():
        login = {"user": _user(name), "password": _password(state, name)}
        if permissions.role == "agent":
            claims = accounts.agent_account("hub", CLUSTER, permissions, None)
            others[f"agent_{name}"] = accounts.configured_account(claims, [login])
        else:
            allowed = accounts.configured_permissions(accounts.user(*permissions.subjects(CLUSTER)))
            users.append(login | {"permissions": allowed})
    for name, password in state.members.items():
        claims = accounts.agent_account("hub", CLUSTER, find_member_agent().permissions(), name)
        login = {"user": name, "password": password}
        others[f"member_{name}"] = accounts.configured_account(claims, [login])
    for record in issued:
        if record.user and not record.revoked:
            claims = payload_of(record.token)["nats"]
            others[record.account] = accounts.configured_account(claims, [{"nkey": record.user}])
    return {"hub": accounts.configured_account(accounts.hub_account(CLUSTER), users)} | others


async def install_roles(kube: Kube, directory: ClusterDirectory, state: ClusterState) -> None:
    """Applies each service's ServiceAccount and roles, and writes its kubeconfig."""

    async def apply(manifest: Json) -> None:
        group, _, version = manifest["apiVersion"].rpartition("/")
        kind, key = manifest["kind"], Key.of(manifest)
        api = Api(group, version, kind, f"{kind.lower()}s", bool(key.namespace))
        await kube.patch(api, key, manifest, type="apply")

    async def write_kubeconfig(service: str) -> None:
        path = resource_path(ServiceAccount.api, DEFAULT_NAMESPACE, f"kubebus-{service}", "token")
        body = msgspec.json.encode({"spec": {"expirationSeconds": _TOKEN_SECONDS}})
        token = (await kube.call(Request("POST", path, body=body)))["status"]["token"]
        text = directory.kubeconfig_for(state.ports["api"], token)
        write_private(directory.pki / f"{service}.kubeconfig", text)

    home = {"name": DEFAULT_NAMESPACE, "labels": {LOCAL_CLUSTER_LABEL: "true"}}
    await apply({"apiVersion": "v1", "kind": Namespace.api.kind, "metadata": home})
    await together(
        *(apply(m) for name, p in hub_permissions().items() for m in _manifests(name, p))
    )
    await together(*map(write_kubeconfig, hub_permissions()))


def _manifests(service: str, permissions: Permissions) -> Iterator[Json]:
    name, rules = f"kubebus-{service}", [*permissions.rules, *permissions.cluster_rules]
    account = {"kind": "ServiceAccount", "metadata": {"namespace": DEFAULT_NAMESPACE, "name": name}}
    yield account | {"apiVersion": "v1"}
    if service == "bridge":
        rules += [rule for each in hub_permissions().values() for rule in each.bridge_rules]
        yield from _role_and_binding(
            name, "kubebus-local-bridge", policy_rules(_EXTRA_BRIDGE_RIGHTS)
        )
    yield from _role_and_binding(name, name, rules)
    yield from _role_and_binding(name, name, permissions.home_rules, DEFAULT_NAMESPACE)
    yield from permissions.manifests


def _role_and_binding(
    account: str, name: str, rules: Sequence[Json], namespace: str = ""
) -> Iterator[Json]:
    kind = "Role" if namespace else "ClusterRole"
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    common = {"apiVersion": f"{_RBAC}/v1", "metadata": metadata}
    if rules:
        yield common | {"kind": kind, "rules": rules}
        yield common | {
            "kind": f"{kind}Binding",
            "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": name},
            "subjects": [
                {"kind": "ServiceAccount", "namespace": DEFAULT_NAMESPACE, "name": account}
            ],
        }
