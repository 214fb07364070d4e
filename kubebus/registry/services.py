"""Finds services: the installed ones by entry point, and a user's by file or module."""

import importlib
import importlib.util
import re
import sys
from collections.abc import Sequence
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from kubebus.agent.agent import Agent
from kubebus.controller.declaration import Controller
from kubebus.controller.service import Service
from kubebus.host.local_run import LocalRun
from kubebus.host.process import Runnable
from kubebus.runtime.declarations import InvalidDeclaration
from kubebus.runtime.errors import KubebusError
from kubebus_schemas.core.crd import custom_resource_definition
from kubebus_schemas.core.objects import Json, Object
from kubebus_schemas.wire.permissions import DEFAULT_NAMESPACE

_GROUP = "kubebus.services"


def installed_names() -> list[str]:
    return sorted(entry_points(group=_GROUP).names)


def find_service(target: str) -> Runnable:
    """Loads a service. `target` is an installed service's name, `file.py` or `module:name`."""
    if installed := entry_points(group=_GROUP, name=target):
        found: Runnable = next(iter(installed)).load()
        return found
    service = _load(target)
    if isinstance(service, Service):
        service.check()
        service.definitions()
    return service


def _load(target: str) -> Runnable:
    if target.endswith(".py"):
        loaded = _import_file(Path(target))
        service = _service_in(target, list(vars(loaded).values()))
        if isinstance(service, Service):
            _check_runs_all(service, loaded)
        return service
    module, colon, name = target.partition(":")
    if not (colon and module):
        raise KubebusError(
            f"there is no service {target!r}; choose from {', '.join(installed_names())}, "
            "or give file.py or module:name"
        )
    sys.path.append(str(Path.cwd()))
    try:
        return _service_in(target, [getattr(importlib.import_module(module), name, None)])
    except ModuleNotFoundError as error:
        raise KubebusError(f"cannot load {target}: {error}; install it first") from error


def implicit_name(target: str) -> str:
    """The name of the service of controllers that `target` declares without one."""
    text = Path(target).stem if target.endswith(".py") else target.partition(":")[2]
    return re.sub("[^a-z0-9]+", "-", text.lower()).strip("-")


def hub_services() -> dict[str, Runnable]:
    """Returns the installed services that run on the hub, by the name of their entry point."""
    installed = {name: find_service(name) for name in installed_names()}
    return {name: each for name, each in installed.items() if not _is_member_agent(each)}


def find_member_agent() -> Runnable:
    """Returns the installed agent that runs on member clusters."""
    for service in map(find_service, installed_names()):
        if _is_member_agent(service):
            return service
    raise KubebusError("no installed agent has the credential role `member`; reinstall kubebus")


def local_run_of(service: Runnable) -> LocalRun:
    """Returns how `kubebus up` runs the service."""
    return (service.local if isinstance(service, Service | Agent) else None) or LocalRun()


def kinds_of(targets: list[str]) -> list[type[Object]]:
    """Returns the kinds whose CRDs these services need. No targets means all installed ones."""
    services = map(find_service, targets or installed_names())
    return list(dict.fromkeys(kind for service in services for kind in service.crds))


def definitions_of(services: Sequence[Runnable], namespace: str = DEFAULT_NAMESPACE) -> list[Json]:
    """Returns the services' CRDs, one of each name. Conversions are served in `namespace`."""
    found: dict[str, Json] = {}
    for service in services:
        if isinstance(service, Service):
            definitions = service.definitions(namespace)
        else:
            definitions = [custom_resource_definition(kind) for kind in service.crds]
        for each in definitions:
            if found.setdefault(name := each["metadata"]["name"], each) != each:
                raise KubebusError(
                    f"{service.name} and another service define {name} differently; "
                    "leave it out of the `crds` of one"
                )
    return list(found.values())


def _is_member_agent(service: Runnable) -> bool:
    return isinstance(service, Agent) and service.credential_role == "member"


def _import_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"_kubebus_service_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise KubebusError(f"there is no file {path}; give the path of a Python file")
    sys.path.append(str(path.resolve().parent))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _service_in(target: str, values: list[object]) -> Runnable:
    """Returns the one service among `values`, or else a new one that runs their controllers."""
    services = [value for value in values if isinstance(value, Service | Agent)]
    controllers = [value for value in values if isinstance(value, Controller)]
    if len(services) == 1:
        return services[0]
    if services or not controllers:
        raise KubebusError(
            f"{target} has {len(services)} services; define one kubebus.Service or Controller, "
            "or choose one with module:name"
        )
    return Service.around(implicit_name(target), list(dict.fromkeys(controllers)))


def _check_runs_all(service: Service, module: ModuleType) -> None:
    for name, value in vars(module).items():
        is_here = isinstance(value, Controller) and value.location.file == module.__file__
        if is_here and value not in service.controllers:
            raise InvalidDeclaration(
                f"the controller `{name}` would never run; pass it to kb.Service", value.location
            )
