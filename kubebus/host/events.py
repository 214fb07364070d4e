"""Records Kubernetes Events in the background, once each.

Each namespace has its own backlog, which is sent in order. When there are too many in all, the
longest backlog drops its newest.
"""

import hashlib
import logging
from collections import OrderedDict, deque
from typing import NoReturn

from kubebus.kube.client import Kube
from kubebus.kube.errors import AlreadyExists, KubeError, NotFound
from kubebus.runtime.clock import now
from kubebus.runtime.queue import WorkQueue
from kubebus_schemas.core.objects import Api, Json, Key, ObjectMeta, timestamp
from kubebus_schemas.kinds import Event

log = logging.getLogger(__name__)

_MAX_REMEMBERED = 4096
_MAX_QUEUED = 1000
_CONCURRENT_NAMESPACES = 32
_MAX_MESSAGE_LENGTH = 1024


class Recorder:
    def __init__(self, kube: Kube, service: str) -> None:
        self._kube = kube
        self._service = service
        self._sent: OrderedDict[str, None] = OrderedDict()
        self._backlogs: dict[str, deque[Json]] = {}
        self._queued = 0
        self._namespaces = WorkQueue[str]()

    def record(
        self,
        api: Api,
        about: ObjectMeta,
        reason: str,
        message: str,
        warning: bool,
        occurrence: str = "",
    ) -> None:
        # The name is repeatable, so another replica or a restart adds no duplicate.
        identity = repr((self._service, about.uid, about.generation, reason, message, occurrence))
        name = f"{api.kind.lower()}.{hashlib.sha256(identity.encode()).hexdigest()[:20]}"
        namespace = about.namespace or "default"
        if name in self._sent or not self._make_room(namespace):
            return
        self._sent[name] = None
        if len(self._sent) > _MAX_REMEMBERED:
            self._sent.popitem(last=False)
        moment = timestamp(now())
        self._queued += 1
        self._namespaces.add(namespace)
        self._backlogs.setdefault(namespace, deque()).append(
            {
                "metadata": {"name": name, "namespace": namespace},
                "involvedObject": {
                    "apiVersion": api.api_version,
                    "kind": api.kind,
                    "namespace": about.namespace,
                    "name": about.name,
                    "uid": about.uid,
                },
                "type": "Warning" if warning else "Normal",
                "reason": reason,
                "message": message[:_MAX_MESSAGE_LENGTH],
                "source": {"component": self._service},
                "reportingComponent": self._service,
                "firstTimestamp": moment,
                "lastTimestamp": moment,
                "count": 1,
            }
        )

    def _make_room(self, namespace: str) -> bool:
        if self._queued >= _MAX_QUEUED:
            longest = max(self._backlogs.values(), key=len)
            if len(longest) <= len(self._backlogs.get(namespace, ())) + 1:
                return False
            self._sent.pop(longest.pop()["metadata"]["name"], None)
            self._queued -= 1
        return True

    async def run(self) -> NoReturn:
        await self._namespaces.run(self._send_next, _CONCURRENT_NAMESPACES)

    async def _send_next(self, namespace: str) -> None:
        if (backlog := self._backlogs.get(namespace)) is None:
            return
        event = backlog.popleft()
        self._queued -= 1
        if backlog:
            self._namespaces.add(namespace)
        else:
            del self._backlogs[namespace]
        try:
            # A restart records a lasting warning again, and must still send no write.
            if event["type"] == "Normal" or not await self._kube.get(Event.api, Key.of(event)):
                await self._kube.create(Event.api, event)
        except (AlreadyExists, NotFound):
            pass
        except KubeError as error:
            self._sent.pop(event["metadata"]["name"], None)
            log.warning("could not record the event %s: %s", event["reason"], error)
