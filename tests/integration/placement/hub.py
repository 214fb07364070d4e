"""Makes, edits and waits for placements, as a user would."""

import contextlib

from kubebus import Api, Key, NotFound
from kubebus.testing import eventually
from kubebus_schemas.apis.fleet.overrides import ClusterResourceOverride
from kubebus_schemas.apis.fleet.placement import ClusterResourcePlacement, ResourcePlacement
from kubebus_schemas.apis.fleet.snapshots import ClusterResourceBinding
from kubebus_schemas.apis.fleet.work import Work
from kubebus_schemas.kinds import ConfigMap, Namespace
from kubebus_services.placement.service import service
from kubebus_services.placement.snapshots import Options
from tests.integration.membership.works import told
from tests.integration.placement import builders
from tests.integration.placement.checker import KF, annotations_of, cluster_of, is_deleting
from tests.support.members import in_a_task
from tests.support.sets import conditions, name_of

PLACEMENTS = ClusterResourcePlacement.api
CLUSTER_ROLES = Api(
    "rbac.authorization.k8s.io", "v1", "ClusterRole", "clusterroles", namespaced=False
)
NO_DEBOUNCE = Options(snapshot_delay_seconds=0, snapshot_interval_seconds=0)
ALL = ("m1", "m2", "m3")


class PlacementService:
    """One replica, in this process."""

    def __init__(self, world):
        self._world, self._running, self._options = world, contextlib.AsyncExitStack(), None

    async def start(self, options=NO_DEBOUNCE):
        if options != self._options:
            await self.stop()
            running = self._world.running(service, options=options)
            await self._running.enter_async_context(in_a_task(running))
            self._options = options

    async def stop(self):
        self._options = None
        await self._running.aclose()


def reasons(status):
    return {
        type.removeprefix("Cluster").removeprefix("ResourcePlacement"): each["reason"]
        for type, each in conditions(status).items()
    }


def entries(status):
    """Each picked cluster's part of a status."""
    found = status.get("placementStatuses", ())
    return {each["clusterName"]: each for each in found if "clusterName" in each}


def last_reasons(status):
    return {name: entry["conditions"][-1]["reason"] for name, entry in entries(status).items()}


def selected(status):
    return [f"{each['kind']}/{each['name']}" for each in status["selectedResources"]]


def uid_of(document):
    return document["metadata"]["uid"]


class App:
    """A namespace, and the placement of the same name."""

    api = PLACEMENTS

    def __init__(self, world, members, name="", kube=None):
        self.world, self.members, self.name = world, members, name
        self.kube = kube or world.kube
        self.key = Key("", name)
        self.history = None
        self.deleted_by_hand = set()

    def sibling(self, suffix, kind=None):
        return (kind or type(self))(self.world, self.members, f"{self.name}-{suffix}", self.kube)

    async def put(self, api, name, body=None, **metadata):
        """Creates or edits an object of the hub, in the namespace if its kind has one."""
        key = Key(self.name if api.namespaced else "", name)
        body = (body or {}) | {"metadata": metadata}
        try:
            return await self.kube.patch(api, key, body)
        except NotFound:
            return await self.kube.create(api, body | {"metadata": metadata | key._asdict()})

    async def remove(self, api, name):
        await self.kube.delete(api, Key(self.name if api.namespaced else "", name))

    async def configure(self, value):
        await self.put(ConfigMap.api, "settings", {"data": {"value": value}})

    async def create(self):
        """The namespace, with one ConfigMap."""
        await self.put(Namespace.api, self.name)
        await self.configure("first")

    async def place(self, **spec):
        metadata = {k: v for k, v in self.key._asdict().items() if v}
        spec = builders.placement(self.name, **spec)["spec"]
        return await self.kube.create(self.api, {"metadata": metadata, "spec": spec})

    async def running(self, on=ALL, **spec):
        await self.create()
        await self.place(**spec)
        return await self.settled(0, on)

    async def edit(self, **spec):
        return await self.kube.patch(self.api, self.key, {"spec": spec})

    async def get(self):
        return await self.kube.get(self.api, self.key)

    async def delete(self):
        await self.kube.delete(self.api, self.key)

    async def gone(self):
        async def check():
            assert await self.get() is None

        await eventually(check)

    async def status_now(self, index=None, clusters=None, **expected):
        """Checks the index, each cluster's last reason, and conditions given as `Type="Reason"`."""
        stored = await self.get()
        status = stored.get("status", {})
        scheduled = conditions(status).get(self.api.kind + "Scheduled", {})
        assert scheduled.get("observedGeneration") == stored["metadata"]["generation"], status
        assert {type: reasons(status).get(type) for type in expected} == expected, status
        assert index is None or status.get("observedResourceIndex") == str(index), status
        assert clusters is None or last_reasons(status) == clusters, status
        return status

    async def status(self, index=None, clusters=None, **expected):
        return await eventually(lambda: self.status_now(index, clusters, **expected))

    async def settled_now(self, index=None, on=ALL, **expected):
        status = await self.status_now(
            index, Available="ResourceAvailable" if on else None, **expected
        )
        assert sorted(entries(status)) == sorted(on), status
        works = await self.children(Work)
        assert {cluster_of(work) for work in works if not is_deleting(work)} == set(on)
        return status

    async def settled(self, index=None, on=ALL, **expected):
        """It is available on these clusters, and any other has been told to delete it."""
        return await eventually(lambda: self.settled_now(index, on, **expected))

    async def event(self, reason, *words):
        """Waits for an Event that has all of the words. A placement's are in `default`."""
        await told(self.kube, "default", reason, *words)

    async def children(self, kind):
        in_namespace = f"{'' if self.api.namespaced else '!'}{KF}parent-placement-namespace"
        selector = f"{KF}parent-CRP={self.name}" + (f",{in_namespace}" if kind is Work else "")
        return await self.kube.list(kind.api, "", selector)

    async def names(self, kind):
        return sorted(map(name_of, await self.children(kind)))

    async def bindings(self):
        found = await self.children(ClusterResourceBinding)
        return {each["spec"]["targetCluster"]: each for each in found}

    def content(self):
        """The kind and name of the object that `configure` edits."""
        return ConfigMap.api, "settings"

    async def copies(self, api=None, name=None):
        """An object on each member that has it; by default, `content`."""
        usual_api, usual_name = self.content()
        api, name = api or usual_api, name or usual_name
        namespace = self.name if api.namespaced else ""
        found = {member.name: await member.get(api, name, namespace) for member in self.members}
        return {member: copy for member, copy in found.items() if copy and not is_deleting(copy)}

    async def copied_to(self, *clusters, api=None, name=None):
        async def check():
            copies = await self.copies(api, name)
            assert sorted(copies) == sorted(clusters)
            return copies

        return await eventually(check)

    async def values(self):
        return {member: copy["data"]["value"] for member, copy in (await self.copies()).items()}

    async def has_values(self, **expected):
        async def check():
            assert await self.values() == expected

        await eventually(check)

    async def uids(self, api=None, name=None):
        return {member: uid_of(copy) for member, copy in (await self.copies(api, name)).items()}

    async def clear(self, wait=False):
        """Deletes every placement. Waiting takes the 5 s in which a member deletes a namespace."""
        for api in (ResourcePlacement.api, PLACEMENTS, ClusterResourceOverride.api):
            for stored in await self.kube.list(api):
                with contextlib.suppress(NotFound):
                    await self.kube.delete(api, Key.of(stored))

        async def check():
            for api in (ResourcePlacement.api, PLACEMENTS):
                assert [*map(name_of, await self.kube.list(api))] == []

        if wait:
            await eventually(check)


class Role(App):
    """Places a ClusterRole, which is faster to read and to delete than a namespace."""

    def content(self):
        return CLUSTER_ROLES, self.name

    async def configure(self, value):
        await self.put(CLUSTER_ROLES, self.name, annotations={"value": value})

    async def create(self):
        await self.configure("first")

    async def place(self, **spec):
        ours = {"resourceSelectors": [builders.cluster_roles(name=self.name)]}
        return await super().place(**ours | spec)

    async def values(self):
        return {at: annotations_of(copy)["value"] for at, copy in (await self.copies()).items()}

    async def override(self, *rules, **fields):
        selector = builders.cluster_roles(name=self.name)
        body = builders.override(selector, *rules, cluster_scoped=True, **fields)
        await self.put(ClusterResourceOverride.api, self.name, body)


class Tenant(App):
    """A namespace, with a ResourcePlacement of the same name that places its ConfigMap."""

    api = ResourcePlacement.api

    def __init__(self, world, members, name="", kube=None):
        super().__init__(world, members, name, kube)
        self.key = Key(name, name)

    async def place(self, **spec):
        ours = {"resourceSelectors": [builders.named("ConfigMap", "settings")]}
        return await super().place(**ours | spec)
