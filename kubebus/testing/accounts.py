"""Runs a service under the RBAC rules that `kubebus rights` prints, and notes those it lacks."""

import contextlib
import dataclasses
import re
from collections.abc import AsyncIterator, Callable

import aiohttp

from kubebus.controller.service import Service
from kubebus.kube.client import Kube
from kubebus.kube.credentials import ClientConfig
from kubebus.kube.errors import ApiError, KubeError
from kubebus.kube.transport import Request, Transport
from kubebus.runtime.errors import KubebusError
from kubebus.runtime.settings import Settings
from kubebus.testing.waiting import eventually
from kubebus_schemas.core.objects import Api, Key

_RBAC = "rbac.authorization.k8s.io"
_ROLES = Api(_RBAC, "v1", "ClusterRole", "clusterroles", namespaced=False)
_BINDINGS = Api(_RBAC, "v1", "ClusterRoleBinding", "clusterrolebindings", namespaced=False)
_REVIEWS = Api("authorization.k8s.io", "v1", "SubjectAccessReview", "subjectaccessreviews", False)
_FORBIDDEN = re.compile(r'cannot (\w+) resource "([^"/]+)/?([^"]*)"')


class MissingRight(KubebusError):
    """It is no `AssertionError`, so that `eventually` does not wait for it to pass."""


class Account:
    """A user that only this service of this test has."""

    def __init__(self, service: Service, test: str) -> None:
        self.user = f"kubebus-test:{test}:{service.name}"
        self.missing: dict[str, None] = {}
        self._service = service

    @contextlib.asynccontextmanager
    async def granted(self, kube: Kube) -> AsyncIterator[None]:
        rights, metadata = self._service.permissions(), {"metadata": {"name": self.user}}
        role = {"apiGroup": _RBAC, "kind": _ROLES.kind, "name": self.user}
        subjects = [{"apiGroup": _RBAC, "kind": "User", "name": self.user}]
        try:
            await kube.create(_ROLES, metadata | {"rules": [*rights.rules, *rights.cluster_rules]})
            await kube.create(_BINDINGS, metadata | {"roleRef": role, "subjects": subjects})
            await eventually(lambda: self._is_in_force(kube))
            yield
        finally:
            for api in (_BINDINGS, _ROLES):
                with contextlib.suppress(KubeError):
                    await kube.delete(api, Key("", self.user))

    async def _is_in_force(self, kube: Kube) -> bool:
        spec = {"user": self.user, "resourceAttributes": {"verb": "create", "resource": "events"}}
        review = await kube.create(_REVIEWS, {"metadata": {}, "spec": spec})
        return bool(review["status"]["allowed"])

    def note(self, request: Request, error: ApiError) -> None:
        if error.code == 403 and (found := _FORBIDDEN.search(error.message)):
            verb, resource, subresource = found.groups()
            kind = request.api.kind if request.api else resource
            inner = f', subresource="{subresource}"' if subresource else ""
            self.missing[f'kb.Right({kind}, "{verb}"{inner})'] = None

    def check(self) -> None:
        if missing := ", ".join(self.missing):
            self.missing.clear()
            raise MissingRight(
                f"the API server would refuse {self._service.name} once it is deployed; "
                f"add rights=[{missing}] to its controller"
            )


class AccountTransport(Transport):
    """Impersonates the account, if there is one."""

    def __init__(self, settings: Settings, service: str, account: Account | None) -> None:
        super().__init__(settings, f"kubebus-{service}")
        self._account = account

    @contextlib.asynccontextmanager
    async def open(
        self, request: Request, guard: Callable[[], None] = lambda: None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with super().open(request, guard) as response:
                yield response
        except ApiError as error:
            if self._account:
                self._account.note(request, error)
            raise

    async def _send(self, request: Request, config: ClientConfig) -> aiohttp.ClientResponse:
        if self._account:
            headers = (*config.headers, ("Impersonate-User", self._account.user))
            config = dataclasses.replace(config, headers=headers)
        return await super()._send(request, config)
