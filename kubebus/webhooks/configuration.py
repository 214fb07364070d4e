"""The objects that make the API server call a service's webhooks, and the rights to update them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from kubebus.webhooks.admission import Admission
from kubebus.webhooks.conversion import Conversion
from kubebus_schemas.core.objects import Api, Json
from kubebus_schemas.kinds import CustomResourceDefinition, Secret
from kubebus_schemas.wire.permissions import Right

PORT = 9443
VALIDATING, MUTATING = (
    Api("admissionregistration.k8s.io", "v1", kind, f"{kind.lower()}s", namespaced=False)
    for kind in ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")
)
_NOT_DELETING = "oldObject == null || !has(oldObject.metadata.deletionTimestamp)"


@dataclass(frozen=True)
class Webhooks:
    """All the webhooks of one service."""

    service: str
    admissions: Sequence[Admission]
    conversions: Sequence[Conversion]

    def __bool__(self) -> bool:
        return bool(self.admissions or self.conversions)

    @property
    def name(self) -> str:
        """That of their Kubernetes Service, and of both configurations."""
        return f"kubebus-{self.service}"

    @property
    def secret_name(self) -> str:
        return f"kubebus-webhooks-{self.service}"

    def rights(self) -> Iterator[Right]:
        """What it needs across the cluster, to publish its certificates."""
        for api in {MUTATING if each.mutating else VALIDATING for each in self.admissions}:
            yield Right(api, "get", "patch", names=[self.name])
        for each in self.conversions:
            yield Right(CustomResourceDefinition, "get", "patch", names=[each.kind.api.resource])

    def home_rights(self) -> Iterator[Right]:
        if self:  # A server-side apply is a create that RBAC can limit to a name.
            yield Right(Secret, "get", "create", "patch", names=[self.secret_name])

    def client_config(self, namespace: str, path: str) -> Json:
        return {"service": {"namespace": namespace, "name": self.name, "path": path}}

    def crd_conversion(self, conversion: Conversion, namespace: str) -> Json:
        client = self.client_config(namespace, conversion.path)
        webhook = {"conversionReviewVersions": ["v1"], "clientConfig": client}
        return {"strategy": "Webhook", "webhook": webhook}

    def configurations(self, namespace: str, home: str) -> dict[Api, Json]:
        """`namespace` is the service's, and `home` is that of the bridge and NATS."""
        found: dict[Api, Json] = {}
        for each in self.admissions:
            api = MUTATING if each.mutating else VALIDATING
            empty = self.empty_configuration(api)
            found.setdefault(api, empty)["webhooks"].append(self._webhook(each, namespace, home))
        return found

    def empty_configuration(self, api: Api) -> Json:
        identity = {"apiVersion": api.api_version, "kind": api.kind}
        return identity | {"metadata": {"name": self.name}, "webhooks": []}

    def _webhook(self, admission: Admission, namespace: str, home: str) -> Json:
        api = admission.kind.api
        webhook = webhook_for(api, self.client_config(namespace, admission.path))
        # Nothing may keep an object from losing its finalizers.
        webhook["matchConditions"] = [{"name": "not-deleting", "expression": _NOT_DELETING}]
        if str(admission.selector):
            webhook["objectSelector"] = msgspec.to_builtins(admission.selector)
        if "." not in api.group or api.group.endswith(".k8s.io"):
            # A webhook on pods, say, would otherwise stop the pods that it needs from starting.
            exempt = sorted({"kube-system", namespace, home})
            test = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": exempt}
            webhook["namespaceSelector"] = {"matchExpressions": [test]}
        return webhook


def webhook_for(api: Api, client_config: Json) -> Json:
    rule = {"apiGroups": [api.group], "apiVersions": [api.version], "resources": [api.plural]}
    return {
        "name": f"{api.resource}.kubebus.dev",
        "clientConfig": client_config,
        "rules": [rule | {"operations": ["CREATE", "UPDATE"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
    }
