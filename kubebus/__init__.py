"""Kubernetes controllers as independent services on NATS.

These names, with `kubebus.testing` and `kubebus_schemas`, are the library's public surface.
"""

from kubebus.agent.agent import Agent, AgentContext
from kubebus.controller.context import Context
from kubebus.controller.declaration import Controller, Watched
from kubebus.controller.holds import Hold
from kubebus.controller.outcomes import Failed, NotOwned, Outdated, Stalled, Waiting
from kubebus.controller.service import Service
from kubebus.errors import KubebusError, explain
from kubebus.feed.subscription import Gap, Update, subscribe
from kubebus.kube.client import Kube
from kubebus.kube.errors import AlreadyExists, ApiError, Conflict, KubeError, NotFound, NotServed
from kubebus.kube.following import follow
from kubebus.mirror.signals import Heard
from kubebus.settings import Settings
from kubebus.timing import alongside, retry_delay, together, wait_up_to
from kubebus_schemas.channels import Order, Signal
from kubebus_schemas.objects import SECRET, Api, Json, Key, Object, Status, Struct
from kubebus_schemas.rights import Right
from kubebus_schemas.selectors import LabelSelector

__all__ = [
    "SECRET",
    "Agent",
    "AgentContext",
    "AlreadyExists",
    "Api",
    "ApiError",
    "Conflict",
    "Context",
    "Controller",
    "Failed",
    "Gap",
    "Heard",
    "Hold",
    "Json",
    "Key",
    "Kube",
    "KubeError",
    "KubebusError",
    "LabelSelector",
    "NotFound",
    "NotOwned",
    "NotServed",
    "Object",
    "Order",
    "Outdated",
    "Right",
    "Service",
    "Settings",
    "Signal",
    "Stalled",
    "Status",
    "Struct",
    "Update",
    "Waiting",
    "Watched",
    "alongside",
    "explain",
    "follow",
    "retry_delay",
    "subscribe",
    "together",
    "wait_up_to",
]
