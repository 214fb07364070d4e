"""One seed's run: edits and faults, then convergence, then silence, then the judge."""

import asyncio
import contextlib
import json
import random
import time

from kubebus.bus.replay import read_all
from kubebus.errors import KubebusError
from kubebus.kube.errors import KubeError
from kubebus.kube.watch import watch
from kubebus.testing import eventually
from kubebus.timing import alongside
from kubebus_schemas.collaset import CollaSet, ResourceContext
from kubebus_schemas.kinds import Pod
from tests.chaos.arena import REPLICATED
from tests.chaos.editor import Editor
from tests.chaos.faults import Faults, stored_version
from tests.chaos.judge import Judge, unconverged, version
from tests.support.sets import name_of
from tests.support.world import NODE, SUBJECTS

CONVERGE_SECONDS = 180
SILENCE_SECONDS = 6


class Chronicle:
    """Every event of one kind in one namespace, through the deletion and return of its CRD."""

    def __init__(self, kube, api, namespace, since):
        self.events = []
        self._kube, self._api, self._namespace, self._version = kube, api, namespace, since

    async def run(self):
        while True:
            try:
                async for batch in watch(self._kube, self._api, "", self._version, 3600):
                    self._note((event.type, event.object) for event in batch)
            except KubeError as error:
                if getattr(error, "code", None) == 410:
                    assert self._api is not Pod.api, "the judge lost part of the pods' history"
                    with contextlib.suppress(KubeError):
                        await self._list_again()
            await asyncio.sleep(0.02)

    async def _list_again(self):
        async for items, listed_at in self._kube.pages(self._api):
            self._note(("MODIFIED", item) for item in sorted(items, key=version))
            self._version = listed_at

    def _note(self, events):
        for type, document in events:
            self._version = version(document)
            if document["metadata"].get("namespace") == self._namespace:
                self.events.append((type, document))


async def run_trial(arena, seed, fault_count, say=print):
    """Returns the judge. Its `violations` also hold any failure to converge or to fall silent."""
    world, kube, namespace = arena.world, arena.onlooker, f"chaos-{seed}"
    await world.namespace(namespace)
    since = await stored_version(kube)
    kinds = (CollaSet, ResourceContext, Pod)
    chronicles = [Chronicle(kube, kind.api, namespace, since) for kind in kinds]
    editor = Editor(world, kube, namespace, random.Random(f"edits {seed}"))
    faults = Faults(arena, editor, random.Random(f"faults {seed}"))
    problems, began = [], time.monotonic()
    async with alongside(*(chronicle.run() for chronicle in chronicles)):
        await editor.create_sets()
        await eventually(lambda: _check_converged(kube, namespace))
        async with alongside(editor.run()):
            for number, fault in enumerate(_schedule(faults, fault_count), 1):
                started = time.strftime("%H:%M:%S", time.gmtime())
                detail = await fault()
                say(f"{started} seed {seed} fault {number}: {fault.__name__} {detail or ''}")
                await asyncio.sleep(faults.random.uniform(0.0, 3.0))
                problems += [str(child.failure("died")) for child in arena.dead_replicas()]
                if problems:
                    break
        try:
            await _converge_and_fall_silent(arena, namespace)
        except AssertionError as error:
            problems.append(f"did not come to rest: {str(error)[:2000]}")
    judge = Judge(editor.deleted_by_hand, faults.late_windows)
    judge.review(*(chronicle.events for chronicle in chronicles))
    judge.violations += problems
    judge.counts.update(
        faults=fault_count, edits=editor.edits, seconds=round(time.monotonic() - began)
    )
    if judge.violations:
        history = {kind.api.plural: c.events for kind, c in zip(kinds, chronicles, strict=True)}
        (world.path / f"history-{seed}.json").write_text(json.dumps(history))
    else:
        await editor.space.clear()
    return judge


def _schedule(faults, count):
    """Every kind comes once, in a random order, before any comes again."""
    kinds, schedule = faults.kinds(), []
    while len(schedule) < count:
        schedule += faults.random.sample(kinds, len(kinds))
    return schedule[:count]


async def _check_converged(kube, namespace):
    sets, pods = await kube.list(CollaSet.api, namespace), await kube.list(Pod.api, namespace)
    problems = [problem for collaset in sets for problem in unconverged(collaset, pods)]
    assert not problems, problems
    assert len(pods) == sum(each["spec"]["replicas"] for each in sets), "some pods have no set"
    return sets


async def _converge_and_fall_silent(arena, namespace):
    world = arena.world

    async def converged_and_published():
        sets = await _check_converged(arena.onlooker, namespace)
        try:
            async with world.stream(SUBJECTS.status) as client:
                below = client.stream.subject("*", "collasets", namespace, "*")
                events = [json.loads(body) for body in (await read_all(client, [below])).values()]
        except KubebusError as error:
            raise AssertionError(str(error)) from None
        told = {e["data"]["name"]: e["data"]["status"] for e in events if "changed" in e["type"]}
        assert told == {name_of(each): each["status"] for each in sets}, "the feed is out of date"

    async def silent():
        await converged_and_published()
        mark = world.audit_mark()
        await asyncio.sleep(SILENCE_SECONDS)
        writes = world.writes(mark, namespace)
        assert not writes, f"still writing: {writes[:5]}"

    await eventually(converged_and_published, CONVERGE_SECONDS)
    await world.ready(NODE, *REPLICATED)
    await eventually(silent, 3 * SILENCE_SECONDS)
    await _check_converged(arena.onlooker, namespace)
