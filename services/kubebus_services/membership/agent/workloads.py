"""Puts the status of the workloads that Works hold on the feed, under the member's name."""

import asyncio
from typing import NoReturn

import kubebus as kb
from kubebus_services.membership.agent.applied_works import AppliedWorks
from kubebus_services.membership.agent.manifests import manifests_of
from kubebus_services.membership.agent.ownership import holder_names
from kubebus_services.membership.protocol import WorkRequest

_WORKLOADS = {
    *(("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")),
    ("batch", "Job"),
    ("apps.kusionstack.io", "CollaSet"),
}


class WorkloadPublisher:
    """It watches a kind from when a Work first names it. Nothing is sent until the hub asks."""

    def __init__(self, agent: kb.AgentContext) -> None:
        self._agent = agent
        self._named: set[tuple[str, str]] = set()
        self._changed = asyncio.Event()

    def on_request(self, request: WorkRequest) -> None:
        if request.publishes_workloads:
            named = {(each.identity.group, each.identity.kind) for each in manifests_of(request)}
            self._named |= named & _WORKLOADS
            self._changed.set()

    async def run(self) -> NoReturn:
        await self._changed.wait()
        self._named |= await self._applied_earlier() & _WORKLOADS
        started: set[tuple[str, str]] = set()
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._changed.clear()
                for group, kind in self._named - started:
                    tasks.create_task(self._publish(group, kind))
                started |= self._named
                await self._changed.wait()

    async def _applied_earlier(self) -> set[tuple[str, str]]:
        """A Work that was deleted while the agent was down names its kinds only here."""
        backoff = kb.Backoff(first=0.5, longest=15)
        while True:
            try:
                records = await AppliedWorks(self._agent.kube).all()
            except kb.KubeError:
                await backoff.wait()
            else:
                return {
                    (r.group, r.kind) for each in records for r in each.status.applied_resources
                }

    async def _publish(self, group: str, kind: str) -> NoReturn:
        backoff = kb.Backoff(first=0.5, longest=15)
        while (api := await self._resolve(group, kind)) is None:
            await backoff.wait()  # its CRD may be placed later
        await self._agent.publish_status(api, lambda each: holder_names(each, self._agent.name))

    async def _resolve(self, group: str, kind: str) -> kb.Api | None:
        try:
            return await self._agent.kube.resolve(group, "", kind)
        except kb.KubeError:
            return None
