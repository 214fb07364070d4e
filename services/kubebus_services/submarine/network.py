"""The Services, the routes from outside, and the fence around the database. No I/O."""

import kubebus as kb
from kubebus_schemas.kinds import Service
from kubebus_services.submarine.children import Child
from kubebus_services.submarine.kinds import (
    Ingress,
    IngressRoute,
    NetworkPolicy,
    StatefulSet,
    VirtualService,
)
from kubebus_services.submarine.model import Component, Installation
from kubebus_services.submarine.vocabulary import (
    CONTAINER_PORTS,
    DATABASE,
    MINIO,
    MLFLOW,
    SERVER,
    SERVICE_PORTS,
    SERVICES,
    TENSORBOARD,
)

TENSORBOARD_ROUTE = f"{TENSORBOARD}-ingressroute"

_PREFIXES = {TENSORBOARD: "/tensorboard", MLFLOW: "/mlflow", MINIO: "/minio", SERVER: "/"}


def service(component: Component) -> Child:
    name = component.name
    port = {
        "name": DATABASE if name == DATABASE else "http",
        "protocol": "TCP",
        "port": SERVICE_PORTS[name],
        "targetPort": CONTAINER_PORTS[name],
    }
    headless = {"clusterIP": "None"} if component.kind is StatefulSet else {}
    spec = {"selector": component.labels, "ports": [port], **headless}
    return Child(Service, SERVICES[name], {"spec": spec}, component.labels)


def database_policy(database: Component) -> Child:
    """The image's own users have a well-known password, so only the namespace may connect."""
    port = {"protocol": "TCP", "port": CONTAINER_PORTS[DATABASE]}
    spec = {
        "podSelector": {"matchLabels": database.labels},
        "policyTypes": ["Ingress"],
        "ingress": [{"from": [{"podSelector": {}}], "ports": [port]}],
    }
    return Child(NetworkPolicy, DATABASE, {"spec": spec})


def routes(installation: Installation) -> list[Child]:
    if installation.final:
        return [_virtual_service(installation)]
    return [_ingress(), _tensorboard_route()] if installation.runs(TENSORBOARD) else [_ingress()]


def _virtual_service(installation: Installation) -> Child:
    spec = {
        "hosts": list(installation.routing.hosts or ["*"]),
        "gateways": list(installation.routing.gateways or [installation.gateway("submarine")]),
        "http": [_http_route(name) for name in _PREFIXES if installation.runs(name)],
    }
    return Child(VirtualService, "submarine-virtual-service", {"spec": spec})


def _http_route(name: str) -> kb.Json:
    destination = {"host": SERVICES[name], "port": {"number": SERVICE_PORTS[name]}}
    return {
        "match": [{"uri": {"prefix": _PREFIXES[name]}}],
        "route": [{"destination": destination}],
    }


def _ingress() -> Child:
    backend = {"service": {"name": SERVICES[SERVER], "port": {"number": SERVICE_PORTS[SERVER]}}}
    path = {"path": _PREFIXES[SERVER], "pathType": "Prefix", "backend": backend}
    return Child(Ingress, f"{SERVER}-ingress", {"spec": {"rules": [{"http": {"paths": [path]}}]}})


def _tensorboard_route() -> Child:
    target = {"kind": "Service", "name": SERVICES[TENSORBOARD], "port": SERVICE_PORTS[TENSORBOARD]}
    rule = {
        "kind": "Rule",
        "match": f"PathPrefix(`{_PREFIXES[TENSORBOARD]}`)",
        "services": [target],
    }
    spec = {"entryPoints": ["web"], "routes": [rule]}
    return Child(IngressRoute, TENSORBOARD_ROUTE, {"spec": spec})
