"""Many CollaSets under random edits."""

import contextlib
import json

import msgspec

from kubebus.bus.ordered_consumer import read_all
from kubebus.runtime.errors import KubebusError
from kubebus.runtime.tasks import alongside
from kubebus_schemas.apis.kusionstack.pod_lifecycle import PodTransitionRule
from kubebus_schemas.collaset import CollaSet, ResourceContext
from kubebus_schemas.core.selectors import LabelSelector
from kubebus_schemas.kinds import PersistentVolumeClaim, Pod
from kubebus_services.collaset.scale.service import controller
from tests.invariants.chaos.checker import ORPHANED, HistoryChecker, owner_of, unconverged
from tests.invariants.chaos.editor import BUSY, Editor
from tests.invariants.chaos.faults import stored_version
from tests.invariants.chaos.recorder import WatchRecorder
from tests.invariants.chaos.workload import CheckResult, Workload
from tests.support import stream_junk
from tests.support.sets import AVAILABLE, Space, bulky_env, labels_of, name_of, template
from tests.support.world import LIFECYCLE, SCALE, SUBJECTS, UPDATE

RECORDED = (CollaSet, ResourceContext, Pod, PersistentVolumeClaim)


class CollaSets(Workload):
    services = (SCALE, UPDATE, LIFECYCLE)
    creators = (SCALE,)
    views = (controller.view, *controller.owns.values())
    disposable_kinds = (CollaSet, ResourceContext)
    admitted = {Pod.api: ["CREATE"]}

    def __init__(self, testbed, seed, random):
        super().__init__(testbed, seed, random)
        self.kube, self.namespace = testbed.observer, f"chaos-{seed}"
        self.editor = Editor(self.world, self.kube, self.namespace, random)
        self.lock = self.editor.lock
        self.recorders = []

    @contextlib.asynccontextmanager
    async def observed(self):
        await self.world.namespace(self.namespace)
        since = await stored_version(self.kube)
        self.recorders = [WatchRecorder(self.kube, k.api, self.namespace, since) for k in RECORDED]
        async with alongside(*(recorder.run() for recorder in self.recorders)):
            yield

    async def start(self):
        await self.editor.create_sets()

    async def keep_editing(self):
        await self.editor.run()

    async def delete_something(self, random):
        for pod in (await self.editor.space.pods(random.choice(BUSY)))[:2]:
            with contextlib.suppress(KubebusError):
                await self.editor.delete_pod(pod)

    @contextlib.asynccontextmanager
    async def enormous_objects(self, namespace):
        space = Space(self.world, namespace)
        space.kube = self.kube
        await space.quota(pods=10)
        await space.create("bulky", replicas=2, template=template(name="bulky", env=bulky_env()))
        await space.status("bulky", replicas=2)
        replicas = await space.create_huge()
        await space.status("huge", Scale="ScaleOutFailed")
        yield f"pods of 900 KB, and {replicas} replicas"
        await space.clear()
        await space.gone("bulky")
        await space.gone("huge")

    async def restore(self, kind):
        if kind is CollaSet:
            await self.editor.create_sets()

    async def undo_blocking_edits(self):
        await self.editor.undo_blocking_edits()

    async def check_converged(self):
        sets = await self.kube.list(CollaSet.api, self.namespace)
        pods = await self.kube.list(Pod.api, self.namespace)
        problems = [problem for collaset in sets for problem in unconverged(collaset, pods)]
        assert not problems, problems
        excluded = [pod for pod in pods if ORPHANED in labels_of(pod) and not owner_of(pod)]
        assert all(AVAILABLE in labels_of(pod) for pod in excluded), "an excluded pod is drained"
        wanted = sum(each["spec"]["replicas"] for each in sets) + len(excluded)
        assert len(pods) == wanted, "some pods have no set"
        for rule in await self.kube.list(PodTransitionRule.api, self.namespace):
            selector = msgspec.convert(rule["spec"]["selector"], LabelSelector)
            targets = sorted(name_of(pod) for pod in pods if selector.matches(labels_of(pod)))
            status = rule.get("status", {})
            assert (status.get("targets"), status.get("details")) == (targets, []), status
        stored = {name_of(each): each["status"] for each in sets}
        assert await self._on_the_feed() == stored, "the feed is out of date"

    async def _on_the_feed(self):
        try:
            async with self.world.stream(SUBJECTS.status) as client:
                below = client.stream.subject("*", "collasets", self.namespace, "*")
                bodies = (await read_all(client, [below])).values()
        except KubebusError as error:
            raise AssertionError(str(error)) from None
        events = [json.loads(body) for body in bodies if body not in stream_junk.BODIES]
        return {e["data"]["name"]: e["data"]["status"] for e in events if "changed" in e["type"]}

    def writes_since(self, mark):
        return self.world.writes(mark, self.namespace)

    def check_history(self):
        checker = HistoryChecker(
            self.editor.deleted_by_hand, self.late_windows, self.editor.replaced_by_hand
        )
        checker.review(*(recorder.events for recorder in self.recorders))
        checker.counts.update(edits=self.editor.edits)
        return CheckResult(checker.violations, checker.counts)

    def history(self):
        return {k.api.plural: c.events for k, c in zip(RECORDED, self.recorders, strict=True)}

    async def clear(self):
        await self.editor.space.clear()
