"""Kubernetes controllers as independent services on NATS.

These names, with `kubebus.testing` and `kubebus_schemas`, are the library's public surface.
"""

from kubebus.controller.context import Context
from kubebus.controller.declaration import Controller, Watched
from kubebus.controller.outcomes import Failed, Outdated, Stalled, Waiting
from kubebus.controller.service import Service
from kubebus.errors import KubebusError
from kubebus.kube.client import Kube
from kubebus.kube.errors import AlreadyExists, ApiError, KubeError
from kubebus.timing import together
from kubebus_schemas.objects import SECRET, Api, Json, Object, Status, Struct
from kubebus_schemas.selectors import LabelSelector

__all__ = [
    "SECRET",
    "AlreadyExists",
    "Api",
    "ApiError",
    "Context",
    "Controller",
    "Failed",
    "Json",
    "Kube",
    "KubeError",
    "KubebusError",
    "LabelSelector",
    "Object",
    "Outdated",
    "Service",
    "Stalled",
    "Status",
    "Struct",
    "Waiting",
    "Watched",
    "together",
]
