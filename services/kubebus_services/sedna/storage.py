"""Turns URLs into the variables, volumes and downloads that Sedna's images expect. No I/O."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from kubebus import Json
from kubebus_services.sedna.conditions import Problem, invalid

_HOST_PREFIX = "/home/data"
_DOWNLOADS = "/downloads"
_DOWNLOAD_VOLUME = "sedna-storage-initializer"
_INITIALIZER = "storage-initializer"


class Credentials(NamedTuple):
    secret: str
    endpoint_url: str

    def variables(self) -> list[Json]:
        keys = [
            {"name": key, "valueFrom": {"secretKeyRef": {"name": self.secret, "key": key}}}
            for key in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY")
        ]
        return [*keys, variable("S3_ENDPOINT_URL", self.endpoint_url)]


class Source(NamedTuple):
    url: str
    field: str
    """Where the URL is written. Messages name that, because a URL can hold a password."""
    credentials: Credentials | None = None


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:10]


def variable(name: str, value: str) -> Json:
    return {"name": name, "value": _literal(value)}


def _literal(text: str) -> str:
    """The kubelet would expand `$(NAME)`, and make one `$` of two."""
    return text.replace("$", "$$")


def scheme_of(url: str) -> str:
    found = re.match(r"([A-Za-z][A-Za-z0-9+.-]*):", url)
    return found[1].lower() if found else ""


@dataclass
class Storage:
    """What one pod needs in order to reach the sources that are added."""

    variables: list[Json] = field(default_factory=list)
    _host_paths: dict[PurePosixPath, bool] = field(default_factory=dict)
    """Whether each is known to be a directory."""
    _downloads: dict[Credentials | None, dict[str, str]] = field(default_factory=dict)
    """The directory for each URL."""

    def add(self, name: str, source: Source, *, download: bool = True) -> None:
        """Gives the variable `name` a value that the worker can open."""
        if not source.url:
            return
        if re.search(r"[\0-\x1f\x7f]", source.url):
            raise _unusable(source, "has a control character")
        scheme = scheme_of(source.url)
        if not scheme:
            value = self._mount(source)
        elif download and scheme in ("s3", "http", "https"):
            value = self._download(source)
        else:
            value = source.url
            self.variables += source.credentials.variables() if source.credentials else []
        self.variables.append(variable(name, value))

    def _mount(self, source: Source) -> str:
        if not source.url.startswith("/"):
            raise _unusable(source, "is neither an absolute path nor a URL")
        path = _path(source, source.url)
        if len(path.parts) == 1:
            raise _unusable(source, "is the node's root")
        if len(path.parts) == 2:  # its parent is the root, which no worker should have
            self._host_paths.setdefault(path, False)
        else:
            self._host_paths[path.parent] = True
        self.variables.append(variable("DATA_PATH_PREFIX", _HOST_PREFIX))
        return f"{_HOST_PREFIX}{path}"

    def _download(self, source: Source) -> str:
        try:
            parts = urlsplit(source.url)
            host, _ = parts.hostname, parts.port
        except ValueError:
            host = None
        if not host:
            raise _unusable(source, "has no valid host or bucket")
        path = _path(source, f"{_DOWNLOADS}/{parts.netloc.rpartition('@')[2]}{parts.path}")
        url = source.url if parts.query else source.url.rstrip("/")
        self._downloads.setdefault(source.credentials, {})[url] = f"{path.parent}/"
        return str(path)

    def volumes(self) -> list[Json]:
        volumes: list[Json] = [
            {
                "name": _volume_name(path),
                "hostPath": {"path": f"{path}/", "type": "Directory"}
                if directory
                else {"path": str(path)},
            }
            for path, directory in self._host_paths.items()
        ]
        return volumes + ([{"name": _DOWNLOAD_VOLUME, "emptyDir": {}}] if self._downloads else [])

    def mounts(self, *, writes_downloads: bool) -> list[Json]:
        mounts: list[Json] = [
            {"name": _volume_name(path), "mountPath": f"{_HOST_PREFIX}{path}{'/' * directory}"}
            for path, directory in self._host_paths.items()
        ]
        if self._downloads:
            mount: Json = {"name": _DOWNLOAD_VOLUME, "mountPath": _DOWNLOADS}
            mounts.append(mount if writes_downloads else mount | {"readOnly": True})
        return mounts

    def initializers(self, image: str) -> list[Json]:
        """One for each Secret, because the image takes one set of keys."""
        return [
            {
                "name": f"{_INITIALIZER}-{number}" if number > 1 else _INITIALIZER,
                "image": image,
                "imagePullPolicy": "IfNotPresent",
                "args": [_literal(each) for pair in directories.items() for each in pair],
                "env": [
                    variable("INDIRECT_URL_MARK", "@"),
                    *(credentials.variables() if credentials else ()),
                ],
                "resources": {"limits": {"cpu": "1", "memory": "1Gi"}},
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "volumeMounts": [{"name": _DOWNLOAD_VOLUME, "mountPath": _DOWNLOADS}],
            }
            for number, (credentials, directories) in enumerate(self._downloads.items(), 1)
        ]


def _path(source: Source, text: str) -> PurePosixPath:
    path = PurePosixPath("/", text.lstrip("/"))
    if ".." in path.parts:
        raise _unusable(source, "has '..' in its path")
    return path


def _volume_name(path: PurePosixPath) -> str:
    return f"sedna-host-{digest(str(path))}"


def _unusable(source: Source, flaw: str) -> Problem:
    return invalid(f"{source.field} {flaw}; write it like /models/a.pb or s3://bucket/a.pb")
