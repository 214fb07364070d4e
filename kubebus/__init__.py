"""Kubernetes controllers as independent services on NATS.

These names are the library's public surface, with `kubebus.testing` and the modules at the top
level of `kubebus_schemas`.

Each is imported on first use, so that `kubebus --help` and the pytest plugin start quickly.
To add a name, list it three times: in the imports, in `_MODULES` and in `__all__`.
"""

from typing import TYPE_CHECKING

from kubebus.runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from kubebus.agent.agent import Agent, AgentContext
    from kubebus.cache.signals import Heard
    from kubebus.cli.plugins import CommandContext, command
    from kubebus.controller.actions import RecordEvent, SetCondition
    from kubebus.controller.blocking_context import BlockingContext
    from kubebus.controller.context import Context
    from kubebus.controller.daemons import DaemonContext
    from kubebus.controller.declaration import Controller
    from kubebus.controller.holds import Hold
    from kubebus.controller.lifespan import ServiceContext
    from kubebus.controller.outcomes import Failed, NotOwned, Outdated, Stalled, Waiting
    from kubebus.controller.service import Service
    from kubebus.controller.watched import Watched
    from kubebus.feed.subscription import Gap, Update, subscribe
    from kubebus.host.local_run import LocalRun
    from kubebus.kube.client import Kube
    from kubebus.kube.dry_run import apply_if_changed, dry_run
    from kubebus.kube.errors import (
        AlreadyExists,
        ApiError,
        Conflict,
        KubeError,
        NotFound,
        NotServed,
    )
    from kubebus.kube.list_watch import follow
    from kubebus.kube.redaction import redact_error
    from kubebus.runtime.errors import KubebusError, explain
    from kubebus.runtime.queue import WorkQueue
    from kubebus.runtime.retry import Backoff, retry_delay
    from kubebus.runtime.settings import Settings
    from kubebus.runtime.tasks import alongside, together, wait_up_to
    from kubebus.webhooks.admission import AdmissionContext, Denied
    from kubebus.webhooks.conversion import Version
    from kubebus_schemas.core.objects import (
        SECRET,
        Api,
        Condition,
        Json,
        Key,
        Object,
        ObjectMeta,
        Status,
        Struct,
    )
    from kubebus_schemas.core.selectors import LabelSelector
    from kubebus_schemas.wire.channels import Order, Signal
    from kubebus_schemas.wire.permissions import Right

_MODULES = {
    "kubebus.agent.agent": ["Agent", "AgentContext"],
    "kubebus.cache.signals": ["Heard"],
    "kubebus.cli.plugins": ["CommandContext", "command"],
    "kubebus.controller.actions": ["RecordEvent", "SetCondition"],
    "kubebus.controller.blocking_context": ["BlockingContext"],
    "kubebus.controller.context": ["Context"],
    "kubebus.controller.daemons": ["DaemonContext"],
    "kubebus.controller.declaration": ["Controller"],
    "kubebus.controller.holds": ["Hold"],
    "kubebus.controller.lifespan": ["ServiceContext"],
    "kubebus.controller.outcomes": ["Failed", "NotOwned", "Outdated", "Stalled", "Waiting"],
    "kubebus.controller.service": ["Service"],
    "kubebus.controller.watched": ["Watched"],
    "kubebus.feed.subscription": ["Gap", "Update", "subscribe"],
    "kubebus.host.local_run": ["LocalRun"],
    "kubebus.kube.client": ["Kube"],
    "kubebus.kube.dry_run": ["apply_if_changed", "dry_run"],
    "kubebus.kube.errors": [
        "AlreadyExists",
        "ApiError",
        "Conflict",
        "KubeError",
        "NotFound",
        "NotServed",
    ],
    "kubebus.kube.list_watch": ["follow"],
    "kubebus.kube.redaction": ["redact_error"],
    "kubebus.runtime.errors": ["KubebusError", "explain"],
    "kubebus.runtime.queue": ["WorkQueue"],
    "kubebus.runtime.retry": ["Backoff", "retry_delay"],
    "kubebus.runtime.settings": ["Settings"],
    "kubebus.runtime.tasks": ["alongside", "together", "wait_up_to"],
    "kubebus.webhooks.admission": ["AdmissionContext", "Denied"],
    "kubebus.webhooks.conversion": ["Version"],
    "kubebus_schemas.core.objects": [
        "SECRET",
        "Api",
        "Condition",
        "Json",
        "Key",
        "Object",
        "ObjectMeta",
        "Status",
        "Struct",
    ],
    "kubebus_schemas.core.selectors": ["LabelSelector"],
    "kubebus_schemas.wire.channels": ["Order", "Signal"],
    "kubebus_schemas.wire.permissions": ["Right"],
}
if not TYPE_CHECKING:  # A type checker that saw `__getattr__` would accept misspelled names.
    __getattr__, __dir__ = lazy_exports(globals(), _MODULES)

__all__ = [
    "SECRET",
    "AdmissionContext",
    "Agent",
    "AgentContext",
    "AlreadyExists",
    "Api",
    "ApiError",
    "Backoff",
    "BlockingContext",
    "CommandContext",
    "Condition",
    "Conflict",
    "Context",
    "Controller",
    "DaemonContext",
    "Denied",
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
    "LocalRun",
    "NotFound",
    "NotOwned",
    "NotServed",
    "Object",
    "ObjectMeta",
    "Order",
    "Outdated",
    "RecordEvent",
    "Right",
    "Service",
    "ServiceContext",
    "SetCondition",
    "Settings",
    "Signal",
    "Stalled",
    "Status",
    "Struct",
    "Update",
    "Version",
    "Waiting",
    "Watched",
    "WorkQueue",
    "alongside",
    "apply_if_changed",
    "command",
    "dry_run",
    "explain",
    "follow",
    "redact_error",
    "retry_delay",
    "subscribe",
    "together",
    "wait_up_to",
]
