"""Runs CollaSet's reconcilers on plain values, one request at a time, each with a stale cache.

It gives them only what the library promises: preconditions, their own writes, and a fresh cache
after a crash. How the real API server behaves is tested in `tests/integration/collaset`.
"""

import asyncio
import bisect
import contextlib
import itertools
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import msgspec

import kubebus as kb
from kubebus.controller.outcomes import Unfinished
from kubebus.controller.reconciliation import _with_report
from kubebus.controller.status_builder import StatusBuilder
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.core.objects import timestamp
from kubebus_schemas.core.patches import merge_patch
from kubebus_schemas.wire.reports import current_reports, merge
from kubebus_services.collaset.scale import service as scale
from kubebus_services.collaset.update import service as update
from kubebus_services.pod_lifecycle import service as lifecycle
from kubebus_services.simulated_node import kubelet
from tests.support.sets import claims_of, image_of, labels_of, manifest, name_of
from tests.support.witness import is_live

START = datetime(2030, 1, 1, tzinfo=UTC)
PODS, CLAIMS, SETS = "pods", "persistentvolumeclaims", "collasets"
CONTEXTS, REVISIONS, RULES = "resourcecontexts", "controllerrevisions", "podtransitionrules"
REFUSED_IMAGE = "app:refused"
UNSCHEDULABLE = {"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False"}]}
QUOTA_FULL = 403, {"message": "exceeded quota"}
_MERGE_KEYS = {"containers": "name", "ownerReferences": "uid", "conditions": "type"}


def patched(target, patch, key=None):
    if isinstance(patch, list) and key:
        items = {item[key]: item for item in target or ()}
        for item in patch:
            items[item[key]] = patched(items.get(item[key]), item)
        return [item for item in items.values() if "$patch" not in item]
    if not isinstance(patch, dict):
        return patch
    result = dict(target or {})
    for name, value in patch.items():
        result[name] = patched(result.get(name), value, _MERGE_KEYS.get(name))
    return {name: value for name, value in result.items() if value is not None}


class Store:
    """Every version of every object. `on_write` is called with each write, once it is made."""

    def __init__(self):
        self.version, self.pod_quota, self.seconds_skipped = 0, 100, 0
        self.reports = {}
        self.refusals = {}
        """The error that each create of a resource gets."""
        self.history = defaultdict(lambda: [(0, {})])
        self.on_write = lambda *write: None
        self._typed = {}

    def __getitem__(self, plural):
        return self.history[plural][-1][1]

    def at(self, plural, version):
        history = self.history[plural]
        return history[bisect.bisect(history, version, key=lambda each: each[0]) - 1][1]

    def now(self):
        return START + timedelta(seconds=self.version / 100 + self.seconds_skipped)

    def typed(self, kind, document):
        key = kind, document["metadata"]["resourceVersion"]
        if key not in self._typed:
            self._typed[key] = msgspec.convert(document, kind)
        return self._typed[key]

    def put(self, author, plural, name, new):
        old = self[plural].get(name)
        if new == old:
            return old
        self.version += 1
        objects = {key: value for key, value in self[plural].items() if key != name}
        if new is not None:
            created = {"uid": f"uid-{self.version}", "creationTimestamp": timestamp(self.now())}
            metadata = created | new["metadata"] | {"resourceVersion": str(self.version)}
            edited = old is None or old.get("spec") != new.get("spec")
            metadata["generation"] = metadata.get("generation", 0) + edited
            if plural == PODS and old is None:
                new = {"status": {"phase": "Pending"}} | new
            new = objects[name] = new | {"metadata": metadata}
        self.history[plural].append((self.version, objects))
        self.on_write(author, plural, old, new)
        return new

    def patch(self, author, plural, name, patch):
        return self.put(author, plural, name, patched(self[plural][name], patch))

    def delete(self, author, plural, name):
        if plural not in (PODS, CLAIMS, SETS):
            return self.put(author, plural, name, None)
        deleting = {"metadata": {"deletionTimestamp": timestamp(START)}}
        return self.patch(author, plural, name, deleting)

    def admit(self, plural, document):
        if plural == PODS and image_of(document) == REFUSED_IMAGE:
            raise kb.ApiError(422, {"message": "the image is refused"})


class Actor:
    """One controller of one service, and the context that its reconciler gets."""

    def __init__(self, name, store, controller):
        self.name, self.store, self.controller = name, store, controller
        self.began_stale, self.subject, self.timer, self.warnings = False, None, None, []
        self._cursors, self._ahead = defaultdict(int), defaultdict(dict)
        self._task, self._permits, self._turn = None, 0, asyncio.Event()
        self._memos = {}
        self._idle_on = {}
        """For each object, the state in which a reconcile over it changed nothing."""

    @property
    def _obj(self):
        """The methods that are borrowed from `Context` read this."""
        return self.subject

    def catch_up(self, plural, fraction=1.0):
        self._cursors[plural] += int((self.store.version - self._cursors[plural]) * fraction)

    def catch_up_fully(self):
        for plural in list(self.store.history):
            self.catch_up(plural)

    async def work(self, requests):
        """Continues its reconcile, or begins one, until it has made that many requests."""
        self._task = self._task or asyncio.create_task(self._run())
        self._permits = requests
        self._turn.set()
        while self._permits and not self._task.done():
            await asyncio.sleep(0)
        if self._task.done():
            task, self._task = self._task, None
            task.result()

    async def crash(self):
        if task := self._task:
            self._task = None
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task
        self._memos.clear()
        self.catch_up_fully()

    async def request(self):
        while not self._permits:
            self._turn.clear()
            await self._turn.wait()
        self._permits -= 1

    async def _run(self):
        kind = self.controller.kind
        for name in list(self._view(kind.api.plural)):
            document = self._view(kind.api.plural).get(name)
            if document and self._idle_on.get(name) != (state := self._state(document)):
                with contextlib.suppress(kb.Outdated):
                    await self._reconcile(self.store.typed(kind, document))
                    self._idle_on[name] = state if state == self._state(document) else None

    def _state(self, document):
        """All that a reconcile depends on. That of a pod reads only the pod and the rules."""
        store = self.store
        if self.controller is lifecycle.pods:
            return document, store[PODS].get(name_of(document)), self._view(RULES)
        views = {plural: self._view(plural) for plural in store.history}
        return store.now(), store.pod_quota, dict(store.refusals), views

    async def _reconcile(self, subject):
        self.now, self.subject, self.timer = self.store.now(), subject, None
        previous, unfinished = self.store.reports.get(self.name), None
        self._status = StatusBuilder(self.controller.status, previous)
        self.began_stale = self._is_outdated()
        handler = self.controller.cleanup_handler if subject.deleting else self.controller.reconcile
        if handler is None:
            return
        try:
            await handler(_with_report(subject, previous, self.controller.status_type), self)
        except Unfinished as error:
            type, unfinished = error.condition or self.controller.status.conditions[0], error
            self.condition(type, False, error.reason, error.message)
        if isinstance(subject, CollaSet):
            report = self._status.finish(f"collaset-{self.name}", subject, unfinished=unfinished)
            self.store.reports[self.name], stored = report, self.store[SETS]["web"]
            status = stored.get("status", {})
            reports = current_reports(self.store.reports.values(), report.uid, status)
            merged = merge(status, reports, self.now)
            self.store.put("bridge", SETS, "web", stored | {"status": merged})

    def _is_outdated(self):
        subject = self.subject
        stored = self.store[subject.api.plural].get(subject.name, {}).get("metadata", {})
        seen = subject.metadata.generation, subject.deleting
        return (stored.get("generation"), "deletionTimestamp" in stored) != seen

    def _view(self, plural):
        cursor = self._cursors[plural]
        if not self._ahead[plural]:
            return self.store.at(plural, cursor)
        self._ahead[plural] = {n: at for n, at in self._ahead[plural].items() if at > cursor}
        ahead = {n: self.store.at(plural, at).get(n) for n, at in self._ahead[plural].items()}
        return {n: each for n, each in (self.store.at(plural, cursor) | ahead).items() if each}

    def _observe(self, kind, name):
        self._ahead[kind.api.plural][name] = self.store.version
        document = self.store[kind.api.plural].get(name)
        return document and self.store.typed(kind, document)

    def _cached(self, kind, view):
        documents = sorted(self._view(kind.api.plural).items())
        return [
            self.store.typed(kind, d) for _, d in documents if view.selector.matches(labels_of(d))
        ]

    async def children(self, kind, uncached=False):
        if uncached:
            await self.request()
            self.catch_up(kind.api.plural)
        found = self._cached(kind, self.controller.owns[kind])
        return [
            each for each in found if kind.api.plural == CONTEXTS or self.subject.controls(each)
        ]

    async def list(self, kind):
        return self._cached(kind, self.controller.reads[kind])

    async def get(self, kind, name):
        return next((each for each in await self.list(kind) if each.name == name), None)

    async def remembered(self, topic, fingerprint, compute):
        if self._memos.get(topic, [None])[0] != fingerprint:
            self._memos[topic] = fingerprint, await compute()
        return self._memos[topic][1]

    async def fetch(self, kind, name, namespace=None):
        await self.request()
        return self._observe(kind, name)

    async def fetch_all(self, kind, selector=None):
        await self.request()
        stored = (self.store.typed(kind, each) for each in self.store[kind.api.plural].values())
        return [each for each in stored if selector is None or selector.matches(each.labels)]

    async def confirm_current(self):
        await self.fetch(type(self.subject), self.subject.name)
        if self._is_outdated():
            raise kb.Outdated

    async def create(self, kind, manifest, owned=True, dry_run=False, strict=False):
        await self.request()
        plural, name = kind.api.plural, name_of(manifest)
        self.store.admit(plural, manifest)
        if plural in self.store.refusals:
            raise kb.ApiError(*self.store.refusals[plural])
        if plural == PODS and len(self.store[PODS]) >= self.store.pod_quota:
            raise kb.ApiError(*QUOTA_FULL)
        if name in self.store[plural]:
            raise kb.AlreadyExists(409, {})
        if dry_run:
            return None
        owners = [self.subject.controller_reference()] if owned else None
        document = patched({"metadata": {"ownerReferences": owners}}, manifest)
        self.store.put(self.name, plural, name, document)
        return self._observe(kind, name)

    async def _unless_changed(self, target):
        current = await self.fetch(type(target), target.name)
        if current is None or current.metadata != target.metadata:
            raise kb.Outdated

    async def patch(self, target, patch, strategic=False, subresource=None, dry_run=False):
        await self._unless_changed(target)
        plural = target.api.plural
        self.store.admit(plural, patched(self.store[plural][target.name], patch))
        if not dry_run:
            self.store.patch(self.name, plural, target.name, patch)
        return self._observe(type(target), target.name)

    async def delete(self, target):
        await self._unless_changed(target)
        self.store.delete(self.name, target.api.plural, target.name)
        self._observe(type(target), target.name)

    def report(self, status):
        self._status.set_fields(status)

    def condition(self, type, holds, reason, message=""):
        self._status.set_condition(type, holds, reason, message)

    ready, record = kb.Context.ready, kb.Context.record
    ensure, confirm = kb.Context.ensure, kb.Context.confirm

    def waiting_for(self, subject, blocker, service=""):
        return self._status.add_wait(subject, blocker, service, self.now)

    def event(self, reason, message, warning=False, about=None, occurrence=""):
        self.warnings += [reason] * warning

    def wake_at(self, moment):
        self.timer = min(moment, self.timer or moment)

    def wake_after(self, seconds):
        self.wake_at(self.now + timedelta(seconds=seconds))


class Simulation:
    """One set, named `web`."""

    def __init__(self, rules=None, **spec):
        self.store, self._loop = Store(), asyncio.new_event_loop()
        self._pods_at_rest = set()
        self.forced_status = lambda pod: None
        """Returns a final status that the node gives a pod instead of running it, if any."""
        self.store.put("user", "namespaces", "ns", {"metadata": {"name": "ns"}})
        self.store.put("user", SETS, "web", manifest("ns", **spec))
        for name, rule in (rules or {}).items():
            self.store.put("user", RULES, name, {"metadata": {"name": name}, "spec": rule})
        controllers = {
            "scale": scale.controller,
            "update": update.controller,
            "lifecycle": lifecycle.pods,
            "rules": lifecycle.rules,
        }
        self.actors = {name: Actor(name, self.store, each) for name, each in controllers.items()}
        for actor in self.actors.values():
            actor.catch_up_fully()

    def close(self):
        for actor in self.actors.values():
            self._loop.run_until_complete(actor.crash())
        self._loop.close()

    @property
    def collaset(self):
        return self.store[SETS]["web"]

    def edit(self, **spec):
        spec = {k: v for k, v in (self.collaset["spec"] | spec).items() if v is not None}
        self.store.put("user", SETS, "web", self.collaset | {"spec": spec})
        return self

    def pods(self):
        """The set's live pods."""
        pods = self.store[PODS].values()
        return [pod for pod in pods if is_live(pod) and pod["metadata"]["ownerReferences"]]

    def entries(self):
        return entries_of(self.store[CONTEXTS].get("web"))

    def run_node(self, removes=True):
        store = self.store
        for name, pod in store[PODS].items():
            if pod["metadata"]["resourceVersion"] in self._pods_at_rest:
                continue
            if "deletionTimestamp" not in pod["metadata"]:
                if pod["metadata"]["uid"] in self._pods_at_rest:
                    continue
                if "startTime" not in pod["status"] and (status := self.forced_status(pod)):
                    pod = store.patch("node", PODS, name, {"status": status})
                    self._pods_at_rest.add(pod["metadata"]["uid"])
                    continue
                status = kubelet.next_status(store.typed(kubelet.Pod, pod), store.now())
                if patch := merge_patch(pod.get("status", {}), status):
                    store.patch("node", PODS, name, {"status": patch})
                else:
                    self._pods_at_rest.add(pod["metadata"]["resourceVersion"])
            elif removes:
                store.put("node", PODS, name, None)
        mounted = {name for pod in store[PODS].values() for name in claims_of(pod).values()}
        for name, claim in store[CLAIMS].items():
            if "deletionTimestamp" in claim["metadata"] and name not in mounted:
                store.put("node", CLAIMS, name, None)
            else:
                store.patch("node", CLAIMS, name, {"status": {"phase": "Bound"}})

    def interleave(self, random, steps, idle=()):
        """Random actors make a few requests each, catch up in part, and now and then crash."""
        actors = [actor for name, actor in self.actors.items() if name not in idle]
        lag = random.choice([0.0, 0.3, 0.8])

        async def run():
            for _ in range(steps):
                if (actor := random.choice([*actors, None])) is None:
                    self.run_node(removes=random.random() < 0.5)
                    continue
                for plural in list(self.store.history):
                    if random.random() >= lag:
                        actor.catch_up(plural, random.choice([1.0, 1.0, random.random()]))
                await actor.work(random.choice([1, 1, 2, 4, 50]))
                if random.random() < 0.04:
                    await actor.crash()

        self._loop.run_until_complete(run())

    def interrupt(self, name, requests):
        """One actor begins a reconcile, and crashes after at most that many requests."""
        actor = self.actors[name]
        actor.catch_up_fully()
        self._loop.run_until_complete(actor.work(requests))
        self._loop.run_until_complete(actor.crash())
        return self

    def wait(self, seconds):
        """Lets the time pass. A service runs only when a timer that it has set is due."""
        store = self.store
        end = self.settle().store.now() + timedelta(seconds=seconds)
        while store.now() < end:
            timers = [actor.timer for actor in self.actors.values() if actor.timer]
            due = min([end, *timers])
            store.seconds_skipped += max((due - store.now()).total_seconds(), 0) + 0.001
            if due in timers:
                self.settle()
        return self

    def settle(self):
        async def run():
            quiet = 0
            for round in itertools.count():
                assert round < 400, "the services never came to rest"
                before = self.store.version
                for actor in self.actors.values():
                    actor.catch_up_fully()
                    await actor.work(10_000)
                self.run_node()
                quiet = quiet + 1 if before == self.store.version else 0
                if quiet == 2:
                    return

        self._loop.run_until_complete(run())
        return self


def entries_of(context):
    return {each["id"]: each["data"] for each in context["spec"]["contexts"]} if context else {}
