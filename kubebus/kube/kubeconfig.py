"""Selects the same cluster and user from a kubeconfig as kubectl does.

The `kubernetes` package's loader can authenticate as a different user than kubectl. It ignores
impersonation and unknown auth providers, ranks credentials differently, and resolves a user's
certificate against the cluster's file. So it is given only the one context that is resolved here.
"""

import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import msgspec
import yaml

from kubebus.kube.errors import KubeError
from kubebus.runtime.settings import Settings
from kubebus_schemas.core.objects import Json

_DEFAULT_PATH = "~/.kube/config"
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_OVERRIDES_EXEC = (
    "token",
    "tokenFile",
    "username",
    "client-certificate",
    "client-certificate-data",
)
_AUTH_PROVIDERS = ("oidc", "gcp")


class Source(NamedTuple):
    """Where the credentials come from. Empty `paths` means this pod's ServiceAccount."""

    paths: str = ""
    context: str = ""

    def __str__(self) -> str:
        return f"kubeconfig {self.paths}" if self.paths else "this pod's ServiceAccount"


class Context(NamedTuple):
    cluster: Json
    user: Json
    user_name: str


class _Impersonation(msgspec.Struct, rename="kebab"):
    user: str | None = msgspec.field(default=None, name="as")
    as_uid: str | None = None
    as_groups: list[str] | None = None
    as_user_extra: dict[str, list[str]] | None = None


def paths_of(settings: Settings) -> str:
    return settings.kubeconfig or os.environ.get("KUBECONFIG") or _DEFAULT_PATH


def choose(settings: Settings) -> Source:
    """Uses the pod's ServiceAccount only if no kubeconfig is named and no file has a context."""
    paths = paths_of(settings)
    files = _read(paths)
    current = (file.get("current-context") for file in files.values())
    context = settings.context or next(filter(None, current), "")
    named = settings.kubeconfig or os.environ.get("KUBECONFIG")
    if not (named or context) and "KUBERNETES_SERVICE_HOST" in os.environ:
        return Source()
    if not files:
        raise KubeError(
            f"there is no kubeconfig at {paths}; set --kubeconfig or KUBECONFIG, "
            'or run `kubebus up --detach` and `eval "$(kubebus env)"`'
        )
    if not context:
        raise KubeError(f"kubeconfig {paths} has no current-context; set it, or give --context")
    return Source(paths, context)


def read_context(source: Source) -> Context:
    """Raises `ValueError` if the context is incomplete or unsupported."""
    files = _read(source.paths)
    names = _entry(files, "context", source.context)
    cluster = _entry(files, "cluster", names.get("cluster"))
    if not cluster.get("server"):
        raise ValueError(f"the cluster {names['cluster']} has no `server`")
    name = names.get("user") or ""
    secure = cluster["server"].startswith("https://")
    user = _entry(files, "user", name, required=secure) if name else {}
    if not secure:
        # Like kubectl, send no credentials over plain HTTP. `kubectl proxy` adds its own.
        user = {k: v for k, v in user.items() if k.partition("-")[0] == "as"}
    if "auth-provider" in user and user["auth-provider"].get("name") not in _AUTH_PROVIDERS:
        raise ValueError(
            f"the user {name} has the auth-provider {user['auth-provider'].get('name')}, "
            "which is not supported and needs an exec plugin in its place"
        )
    if any(each in user for each in _OVERRIDES_EXEC):
        user.pop("exec", None)
    if "tokenFile" in user and Path(user["tokenFile"]).is_file():
        user.pop("token", None)
    return Context(cluster, user, name)


def default_namespace(settings: Settings) -> str:
    """That of the context or of this pod, or "" if there is none."""
    if not (source := choose(settings)).paths:
        return _POD_NAMESPACE.read_text().strip() if _POD_NAMESPACE.is_file() else ""
    return str(_entry(_read(source.paths), "context", source.context).get("namespace", ""))


def impersonation(context: Context) -> list[tuple[str, str]]:
    """Returns the `Impersonate-*` headers for the user's `as` fields."""
    try:
        given = msgspec.convert(context.user, _Impersonation)
    except msgspec.ValidationError as error:
        raise ValueError(f"the user {context.user_name} is not valid: {error}") from None
    headers = [("Impersonate-Uid", given.as_uid)] if given.as_uid else []
    headers += [("Impersonate-Group", group) for group in given.as_groups or ()]
    for key, values in (given.as_user_extra or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if headers and not given.user:
        raise ValueError(
            f"the user {context.user_name} has as-uid, as-groups or as-user-extra, but no `as`"
        )
    return [("Impersonate-User", given.user), *headers] if given.user else []


def _read(paths: str) -> dict[Path, Json]:
    # Path's own methods raise in a container whose home directory is missing or unreadable.
    found = filter(os.path.isfile, map(os.path.expanduser, paths.split(os.pathsep)))
    return {path.absolute(): yaml.safe_load(path.read_bytes()) or {} for path in map(Path, found)}


def _entry(files: dict[Path, Json], kind: str, name: str | None, required: bool = True) -> Json:
    """The first entry of that name, without empty fields and with absolute paths."""
    for path, file in files.items():
        for each in file.get(f"{kind}s") or ():
            if each.get("name") == name:
                entry = {k: v for k, v in (each.get(kind) or {}).items() if v not in (None, "")}
                entry |= {k: str(path.parent / entry[k]) for k in _FILE_FIELDS if k in entry}
                if os.sep in (command := entry.get("exec", {}).get("command", "")):
                    entry["exec"] = entry["exec"] | {"command": str(path.parent / command)}
                return entry
    if required:
        raise ValueError(f"it has no {kind} with the name {name} in `{kind}s`")
    return {}
