"""Turns URLs into the variables, volumes and downloads that Sedna's images expect. No I/O."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import urlsplit

from kubebus import Json, Stalled
from kubebus_schemas.core import documents
from kubebus_services.sedna.errors import invalid_spec

_HOST_PREFIX = "/home/data"
_DOWNLOADS = "/downloads"
_DOWNLOAD_VOLUME = "sedna-storage-initializer"
_INITIALIZER = "storage-initializer"
# A Model's URL is copied into every worker of a job.
_MAX_URL_LENGTH = 4096
# A runtime creates a folder at a missing host path, unless the volume says that it is a file.
_FILE_SUFFIXES = (".pb", ".pt", ".pth", ".h5", ".onnx", ".tflite", ".om", ".pkl", ".safetensors")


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
    """Where the URL is written. Messages name this and not the URL, which can hold a password."""
    credentials: Credentials | None = None
    is_index: bool = False
    """It may list other files of its folder, which the worker then reads too."""


class _HostMount(NamedTuple):
    type: str
    """The hostPath volume's type. It is empty if the path may be a file or a folder."""
    writable: bool


def digest(*parts: object) -> str:
    return documents.digest(parts)[:10]


def variable(name: str, value: str) -> Json:
    return {"name": name, "value": _literal(value)}


def _literal(text: str) -> str:
    """Escapes `$`, because the kubelet expands `$(NAME)` and turns `$$` into `$`."""
    return text.replace("$", "$$")


def scheme_of(url: str) -> str:
    found = re.match(r"([A-Za-z][A-Za-z0-9+.-]*):", url)
    return found[1].lower() if found else ""


@dataclass
class Storage:
    """Builds the variables, volumes and init containers with which one pod reaches its sources."""

    all_writable: bool = False
    """Mounts every host path writable, as for workers that an earlier release created."""
    variables: list[Json] = field(default_factory=list)
    _host_paths: dict[PurePosixPath, _HostMount] = field(default_factory=dict)
    _written: list[PurePosixPath] = field(default_factory=list)
    _downloads: dict[Credentials | None, dict[str, str]] = field(default_factory=dict)
    """The directory for each URL."""

    @property
    def writes_to_host(self) -> bool:
        return bool(self._written)

    def add(
        self, name: str, source: Source, *, writes: bool = False, download: bool = True
    ) -> None:
        """Gives the variable `name` a value that the worker can open."""
        if not source.url:
            return
        if len(source.url) > _MAX_URL_LENGTH:
            raise _invalid_url(source, f"has over {_MAX_URL_LENGTH} characters")
        if source.credentials and len(source.credentials.endpoint_url) > _MAX_URL_LENGTH:
            raise invalid_spec(
                f"the s3-endpoint of Secret {source.credentials.secret!r} has over "
                f"{_MAX_URL_LENGTH} characters; set it to the server's host"
            )
        if re.search(r"[\0-\x1f\x7f]", source.url):
            raise _invalid_url(source, "has a control character")
        scheme = scheme_of(source.url)
        if not scheme:
            value = self._mount(source, writes or self.all_writable)
        elif download and scheme in ("s3", "http", "https"):
            value = self._download(source)
        else:
            value = source.url
            self.variables += source.credentials.variables() if source.credentials else []
        self.variables.append(variable(name, value))

    def _mount(self, source: Source, writes: bool) -> str:
        if not source.url.startswith("/"):
            raise _invalid_url(source, "is neither an absolute path nor a URL")
        path = _path(source, source.url)
        if len(path.parts) == 1:
            raise _invalid_url(source, "is the node's root")
        # A file that is written may not exist yet, and an index lists others, so mount the folder.
        if (writes or source.is_index) and len(path.parts) > 2:  # no worker gets the root
            mounted, type = path.parent, "Directory"
        else:
            mounted, type = path, "File" if not writes and path.suffix in _FILE_SUFFIXES else ""
        known = self._host_paths.get(mounted, _HostMount("", False))
        self._host_paths[mounted] = _HostMount(known.type or type, known.writable or writes)
        self._written += [path] if writes else []
        self.variables.append(variable("DATA_PATH_PREFIX", _HOST_PREFIX))
        return f"{_HOST_PREFIX}{path}"

    def _download(self, source: Source) -> str:
        try:
            parts = urlsplit(source.url)
            host, _ = parts.hostname, parts.port
        except ValueError:
            host = None
        if not host:
            raise _invalid_url(source, "has no valid host or bucket")
        path = _path(source, f"{_DOWNLOADS}/{parts.netloc.rpartition('@')[2]}{parts.path}")
        url = source.url if parts.query else source.url.rstrip("/")
        self._downloads.setdefault(source.credentials, {})[url] = f"{path.parent}/"
        return str(path)

    def _host_mounts(self) -> Iterator[tuple[PurePosixPath, str, _HostMount]]:
        """Yields each path with its spelling, but no read-only one that hides a written path."""
        for path, mount in self._host_paths.items():
            if mount.writable or not any(map(path.is_relative_to, self._written)):
                yield path, f"{path}/" if mount.type == "Directory" else str(path), mount

    def volumes(self) -> list[Json]:
        volumes: list[Json] = [
            {
                "name": _volume_name(path),
                "hostPath": {"path": spelled} | ({"type": mount.type} if mount.type else {}),
            }
            for path, spelled, mount in self._host_mounts()
        ]
        return volumes + ([{"name": _DOWNLOAD_VOLUME, "emptyDir": {}}] if self._downloads else [])

    def mounts(self, *, writes_downloads: bool) -> list[Json]:
        mounts = [
            _volume_mount(_volume_name(path), _HOST_PREFIX + spelled, mount.writable)
            for path, spelled, mount in self._host_mounts()
        ]
        if self._downloads:
            mounts.append(_volume_mount(_DOWNLOAD_VOLUME, _DOWNLOADS, writes_downloads))
        return mounts

    def initializers(self, image: str) -> list[Json]:
        """Returns an init container for each Secret, because the image takes one set of keys."""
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
        raise _invalid_url(source, "has '..' in its path")
    return path


def _volume_mount(volume: str, path: str, writable: bool) -> Json:
    return {"name": volume, "mountPath": path} | ({} if writable else {"readOnly": True})


def _volume_name(path: PurePosixPath) -> str:
    return f"sedna-host-{digest(str(path))}"


def _invalid_url(source: Source, flaw: str) -> Stalled:
    return invalid_spec(f"{source.field} {flaw}; write it like /models/a.pb or s3://bucket/a.pb")
