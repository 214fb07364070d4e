"""The Kubernetes API's verbs, on plain JSON documents."""

import builtins
import contextlib
import dataclasses
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection
from dataclasses import dataclass
from typing import Literal, TypeAlias
from urllib.parse import quote

import msgspec

from kubebus.kube import discovery, nesting
from kubebus.kube.errors import ApiError, NotFound, Unreachable
from kubebus.kube.paging import read_list
from kubebus.kube.redaction import redact_refusal
from kubebus.kube.transport import Request, Transport
from kubebus.runtime.errors import KubebusError
from kubebus.runtime.settings import Settings
from kubebus_schemas.core.objects import Api, Json, Key
from kubebus_schemas.wire.views import Path

PatchType: TypeAlias = Literal["merge", "strategic", "apply", "json"]

_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "apply": "application/apply-patch+yaml",
    "json": "application/json-patch+json",
}
_PAGE_SIZE = 500
_METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"


def is_name(text: str) -> bool:
    """Whether the text is a valid name for an object of at least one kind."""
    return text not in ("", ".", "..") and "/" not in text and "%" not in text


def resource_path(api: Api, namespace: str = "", *segments: str) -> str:
    root = f"/apis/{api.api_version}" if api.group else f"/api/{api.version}"
    scope = ["namespaces", namespace] if api.namespaced and namespace else []
    parts = [*scope, api.plural, *segments]
    if not all(map(is_name, parts)):
        raise KubebusError(
            f"{'/'.join([*scope[1:], *segments])!r} cannot name a {api.kind}: a name is not "
            "empty, '.' or '..', and has no '/' or '%'"
        )
    return root + "".join(f"/{quote(part, safe='')}" for part in parts)


@dataclass(frozen=True)
class Kube:
    """A client of one API server. Its methods raise `KubeError` when a request fails."""

    transport: Transport
    guard: Callable[[], None] = lambda: None
    """Runs just before each write is sent. It raises to stop the write."""
    secret_paths: Callable[[], tuple[Path, ...]] = lambda: ()
    """Secret fields of what this client writes, for a kind whose type this process lacks."""

    def guarded_by(self, guard: Callable[[], None]) -> "Kube":
        return Kube(self.transport, guard, self.secret_paths)

    async def call(self, request: Request) -> Json:
        if request.writes and nesting.PLACEHOLDER in (request.body or b""):
            raise KubebusError(
                f"cannot copy a value nested more than {nesting.MAX_DEPTH} levels deep to "
                f"{request.path}; flatten it"
            )
        try:
            if request.writes:
                body = await self.transport.call(request, self.guard)
            else:
                body = await self.transport.call(request)
        except ApiError as error:
            if request.method != "GET":  # its text goes to status, Events and logs
                redact_refusal(error, request.resource, self.secret_paths())
            raise
        return nesting.decode(body)

    async def check_ready(self) -> None:
        try:
            await self.transport.call(Request("GET", "/readyz", seconds=5))
        except ApiError as error:
            if error.code < 500:
                raise
            raise Unreachable("the API server is not ready; see its /readyz?verbose") from error

    async def version(self) -> str:
        return str((await self.call(Request("GET", "/version")))["gitVersion"])

    async def resolve(self, group: str, version: str, kind: str) -> Api | None:
        """Looks a kind up by discovery. An empty `version` means the preferred one."""
        if not version:
            kinds = await self.discovered()
            return next((api for api in kinds if (api.group, api.kind) == (group, kind)), None)
        return await discovery.resolve(self.transport, group, version, kind)

    async def discovered(self) -> builtins.list[Api]:
        """Like `served`, but it accepts what a group with stale discovery last said."""
        return (await discovery.discover(self.transport)).kinds

    async def served(self, *, ignoring: Collection[str] = ()) -> builtins.list[Api]:
        """Lists every kind that can be listed and watched, each in its preferred version.

        Raises if discovery is stale for any group that is not in `ignoring`.
        """
        await self.check_ready()  # a server that is starting may not know its CRDs yet
        found = await discovery.discover(self.transport)
        if stale := sorted(found.stale_groups.difference(ignoring)):
            raise Unreachable(
                f"the API server cannot say what {', '.join(stale)} serves; "
                "repair or delete its APIService"
            )
        return [api for api in found.kinds if api.group not in ignoring]

    async def get(self, api: Api, key: Key) -> Json | None:
        """Returns `None` if the object does not exist."""
        try:
            return await self.call(Request("GET", resource_path(api, *key), api=api))
        except NotFound:
            return None

    async def pages(
        self,
        api: Api,
        namespace: str = "",
        selector: str = "",
        limit: int = _PAGE_SIZE,
        *,
        metadata_only: bool = False,
        shallow: bool = False,
    ) -> AsyncGenerator[tuple[list[Json], int], None]:
        """Yields one consistent snapshot in parts, each with the snapshot's resourceVersion.

        A part has at most `limit` objects, and fewer if they are large. See `nesting.shallow` for
        `shallow`.
        """
        query = {"labelSelector": selector} if selector else {}
        request = Request("GET", resource_path(api, namespace), query, api=api)
        if metadata_only:
            request = dataclasses.replace(request, accept=_METADATA_LIST)
        batches = read_list(self.transport, request, limit, shallow=shallow)
        async with contextlib.aclosing(batches):
            async for documents, metadata in batches:
                yield documents, version_of({"metadata": metadata})

    async def list(self, api: Api, namespace: str = "", selector: str = "") -> list[Json]:
        return [item async for items, _ in self.pages(api, namespace, selector) for item in items]

    async def create(
        self,
        api: Api,
        document: Json,
        *,
        dry_run: bool = False,
        strict: bool = False,
        manager: str = "",
    ) -> Json:
        """With `strict`, the API server rejects an unknown field instead of dropping it."""
        query = _dry_run_query(dry_run) | ({"fieldValidation": "Strict"} if strict else {})
        query |= {"fieldManager": manager} if manager else {}
        path = resource_path(api, document["metadata"].get("namespace", ""))
        body = msgspec.json.encode({"apiVersion": api.api_version, "kind": api.kind} | document)
        return await self.call(Request("POST", path, query, body, api=api))

    async def replace(
        self, api: Api, document: Json, *, dry_run: bool = False, manager: str = ""
    ) -> Json:
        query = _dry_run_query(dry_run) | ({"fieldManager": manager} if manager else {})
        path, body = resource_path(api, *Key.of(document)), msgspec.json.encode(document)
        return await self.call(Request("PUT", path, query, body, api=api))

    async def patch(
        self,
        api: Api,
        key: Key,
        patch: Json | builtins.list[Json],
        *,
        type: PatchType = "merge",
        subresource: str | None = None,
        dry_run: bool = False,
        manager: str = "",
        force: bool = True,
    ) -> Json:
        """`force` is for server-side apply, whose `manager` is `kubebus` by default."""
        path = resource_path(api, *key, *([subresource] if subresource else []))
        query = _dry_run_query(dry_run) | ({"fieldManager": manager} if manager else {})
        if type == "apply":
            query |= {"fieldManager": manager or "kubebus", "force": str(force).lower()}
        body = msgspec.json.encode(patch)
        return await self.call(Request("PATCH", path, query, body, _PATCH_TYPES[type], api))

    async def delete(
        self,
        api: Api,
        key: Key,
        *,
        preconditions: Json | None = None,
        grace_seconds: int | None = None,
        propagation: Literal["Background", "Foreground", "Orphan"] = "Background",
    ) -> Json:
        """Returns the object if it is terminating or the API server echoes it, or else a Status."""
        options = {
            "preconditions": preconditions,
            "gracePeriodSeconds": grace_seconds,
            "propagationPolicy": propagation,
        }
        body = msgspec.json.encode(options)
        return await self.call(Request("DELETE", resource_path(api, *key), body=body, api=api))


@contextlib.asynccontextmanager
async def opened(settings: Settings) -> AsyncIterator[Kube]:
    """A client for a one-shot command, which is closed at the end of the block."""
    transport = Transport(settings, "kubebus")
    try:
        yield Kube(transport)
    finally:
        await transport.close()


def _dry_run_query(dry_run: bool) -> dict[str, str]:
    return {"dryRun": "All"} if dry_run else {}


def version_of(document: Json) -> int:
    """The resourceVersion as a number, or 0 if it is not one, as with some aggregated APIs."""
    version = document["metadata"].get("resourceVersion", "")
    return int(version) if version.isdecimal() else 0
