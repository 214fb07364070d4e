"""Makes, edits and waits for CollaSets in one namespace, as a user would."""

import base64
import contextlib
import copy
import os
from pathlib import Path

import pytest

from kubebus.kube.errors import ApiError, Conflict, NotFound, NotServed
from kubebus.testing import eventually
from kubebus_schemas.apis.kusionstack.pod_lifecycle import PodTransitionRule
from kubebus_schemas.collaset import CollaSet, ResourceContext
from kubebus_schemas.core.objects import Api, Key
from kubebus_schemas.kinds import ControllerRevision, Event, PersistentVolumeClaim, Pod
from tests.support.witness import Witness, is_live

QUOTAS = Api("", "v1", "ResourceQuota", "resourcequotas")
CLAIMS = PersistentVolumeClaim.api
INSTANCE_ID = "collaset.kusionstack.io/instance-id"
AVAILABLE = "podopslifecycle.kusionstack.io/service-available"
PROTECTION = "prot.podopslifecycle.kusionstack.io/load-balancer"
RETAINED = "kubebus.dev/retained"
ALL_AT_ONCE = {"rollingUpdate": {"maxUnavailable": "100%"}}
RECREATE = {"podUpgradePolicy": "Recreate"}


def upstream(path):
    folder = os.environ.get("KUBEBUS_TEST_UPSTREAM")
    if not folder:
        pytest.skip("KUBEBUS_TEST_UPSTREAM does not name a folder of upstream's files")
    return Path(folder) / path


def template(image="app:v1", name="web", annotations=None, pod=None, **container):
    metadata = {"labels": {"app": name}, "annotations": annotations}
    spec = {"containers": [{"name": "main", "image": image, **container}], **(pod or {})}
    return {"metadata": {k: v for k, v in metadata.items() if v}, "spec": spec}


def bulky_text(size=900_000):
    """Random, so that it hardly compresses."""
    return base64.b64encode(os.urandom(size * 3 // 4)).decode()


def bulky_env():
    return [{"name": "BULK", "value": bulky_text()}]


def bulky_metadata():
    """With its managedFields, it makes 900 KB of an object whose spec has to be small."""
    labels = {f"{number:063}": os.urandom(31).hex() for number in range(3400)}
    return {"labels": labels, "annotations": {"bulk": bulky_text(220_000)}}


def manifest(namespace, name="web", **spec):
    defaults = {"replicas": 3, "selector": {"matchLabels": {"app": name}}}
    return {
        "metadata": {"namespace": namespace, "name": name},
        "spec": defaults | {"template": template(name=name)} | spec,
    }


def partition(count, **strategy):
    return {"rollingUpdate": {"byPartition": {"partition": count}}, **strategy}


def budget(max_unavailable, kept=0, **strategy):
    """An update strategy. In an edit, `None` takes `maxUnavailable` away."""
    rolling = {"maxUnavailable": max_unavailable, "byPartition": {"partition": kept}}
    return {"rollingUpdate": rolling, **strategy}


def budget_of(max_unavailable, instances):
    """Computes the budget as the docs describe it, without the code under test."""
    if isinstance(max_unavailable, int):
        return max_unavailable
    return max(1, int((max_unavailable or "25%")[:-1]) * instances // 100)


def claim_template(size="1Gi", name="data", **spec):
    wanted = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    return {"metadata": {"name": name}, "spec": wanted | spec}


def retention(when_scaled="Retain", when_deleted="Retain"):
    policy = {"whenScaled": when_scaled, "whenDeleted": when_deleted}
    return {"persistentVolumeClaimRetentionPolicy": policy}


def availability(name="web", **policy):
    """The spec of a PodTransitionRule."""
    rules = [{"name": "budget", "availablePolicy": policy}]
    return {"selector": {"matchLabels": {"app": name}}, "rules": rules}


def name_of(document):
    return document["metadata"]["name"]


def labels_of(document):
    return document["metadata"].get("labels", {})


def id_of(pod):
    return int(labels_of(pod)[INSTANCE_ID])


def image_of(pod):
    return next(c["image"] for c in pod["spec"]["containers"] if c["name"] == "main")


def claims_of(pod):
    """The name of the claim behind each of the pod's volumes that has one."""
    volumes = (each for each in pod["spec"].get("volumes", ()) if "persistentVolumeClaim" in each)
    return {each["name"]: each["persistentVolumeClaim"]["claimName"] for each in volumes}


def uids(documents):
    return {document["metadata"]["uid"] for document in documents}


def phase(pod, name, id="collaset"):
    return labels_of(pod).get(f"{name}.podopslifecycle.kusionstack.io/{id}")


def was_drained(pod):
    return any(label.startswith(("preparing.", "operate.")) for label in labels_of(pod))


def fewest_available(seen):
    """The lowest number of available pods in any state that a watch of the pods saw."""
    return min(
        sum(is_live(p) and AVAILABLE in labels_of(p) for p in pods) for pods in seen.states()
    )


def restarts(pods):
    return [pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods]


def conditions(status):
    return {each["type"]: each for each in status.get("conditions", ())}


class Space:
    """One test's namespace. The methods that check a state wait until it is reached."""

    api = CollaSet.api

    def __init__(self, world, namespace):
        self.world, self.kube, self.namespace = world, world.kube, namespace

    def key(self, name="web"):
        return Key(self.namespace, name)

    def subject(self, name="web"):
        return f"kubebus.status.hub.apps_kusionstack_io.collasets.{self.namespace}.{name}"

    async def create(self, name="web", **spec):
        return await self.kube.create(CollaSet.api, manifest(self.namespace, name, **spec))

    async def create_huge(self, name="huge"):
        """Asks for two billion replicas, or 150,000 if the CRD refuses that. Returns the number."""
        try:
            return (await self.create(name, replicas=2_000_000_000))["spec"]["replicas"]
        except ApiError as error:
            if error.code != 422:
                raise
        return (await self.create(name, replicas=150_000))["spec"]["replicas"]

    async def running(self, name="web", **spec):
        """Creates a set, waits until all its pods are available, and returns them."""
        replicas = (await self.create(name, **spec))["spec"]["replicas"]
        await self.settled(name, replicas)
        return await self.pods(name)

    async def edit(self, name="web", **spec):
        return await self.kube.patch(CollaSet.api, self.key(name), {"spec": spec})

    async def delete(self, name="web"):
        await self.kube.delete(CollaSet.api, self.key(name))

    async def gone(self, name="web"):
        async def check():
            assert await self.kube.get(CollaSet.api, self.key(name)) is None

        await eventually(check)

    async def status(self, name="web", observed=True, **expected):
        """Waits for these fields, and for conditions given as `Type="Reason"`."""

        async def check():
            stored = await self.kube.get(CollaSet.api, self.key(name))
            status = stored.get("status", {})
            reasons = {type: each.get("reason") for type, each in conditions(status).items()}
            generation = {"observedGeneration": stored["metadata"]["generation"]}
            wanted = expected | (generation if observed else {})
            assert {each: (status | reasons).get(each) for each in wanted} == wanted, status
            return status

        return await eventually(check)

    async def settled(self, name="web", replicas=3, updated=None, **expected):
        """Waits until both the status and the pods show that no operation is under way."""
        updated = replicas if updated is None else updated
        wanted = {
            "replicas": replicas,
            "availableReplicas": replicas,
            "updatedReplicas": updated,
            "updatedAvailableReplicas": updated,
            "operatingReplicas": 0,
            "terminatingReplicas": 0,
            "Scale": "Scaled",
            "Update": "Updated",
        } | expected

        async def check():
            status = await self.status(name, **wanted)
            pods = await self.pods(name)
            assert len(pods) == replicas
            assert all(AVAILABLE in labels_of(pod) for pod in pods)
            assert not any(".podopslifecycle." in label for p in pods for label in labels_of(p))
            return status

        return await eventually(check)

    async def pods(self, name="web"):
        pods = await self.kube.list(Pod.api, self.namespace)
        owners = ((pod, pod["metadata"].get("ownerReferences", ())) for pod in pods)
        owned = [pod for pod, refs in owners if any(ref["name"] == name for ref in refs)]
        return sorted(filter(is_live, owned), key=lambda pod: labels_of(pod).get(INSTANCE_ID, ""))

    async def pods_where(self, holds, count, name="web"):
        async def check():
            pods = await self.pods(name)
            assert sum(bool(holds(pod)) for pod in pods) == count, [labels_of(p) for p in pods]
            return [pod for pod in pods if holds(pod)]

        return await eventually(check)

    async def images(self, name="web"):
        return [image_of(pod) for pod in await self.pods(name)]

    async def entries(self, name="web"):
        context = await self.kube.get(ResourceContext.api, self.key(name))
        return {e["id"]: e["data"] for e in context["spec"]["contexts"]} if context else {}

    async def claims(self):
        """The claims that are not being deleted, by name."""
        claims = await self.kube.list(CLAIMS, self.namespace)
        return {name_of(claim): claim for claim in claims if is_live(claim)}

    async def rule(self, spec, name="rule", targets=3):
        """Creates a PodTransitionRule, and waits until it is in force."""
        document = {"metadata": self.key(name)._asdict(), "spec": spec}
        await self.kube.create(PodTransitionRule.api, document)

        async def in_force():
            pods = await self.kube.list(Pod.api, self.namespace, "kubebus.dev/guarded")
            assert len((await self.rule_status(name)).get("targets", ())) == targets <= len(pods)

        await eventually(in_force)

    async def rule_status(self, name="rule"):
        return (await self.kube.get(PodTransitionRule.api, self.key(name))).get("status", {})

    async def revisions(self):
        revisions = await self.kube.list(ControllerRevision.api, self.namespace)
        return {name_of(each): each["revision"] for each in revisions}

    async def event(self, reason):
        async def check():
            events = await self.kube.list(Event.api, self.namespace)
            found = [each for each in events if each["reason"] == reason]
            assert found, [each["reason"] for each in events]
            return found

        return await eventually(check)

    async def patch_pod(self, pod, **metadata):
        return await self.kube.patch(Pod.api, Key.of(pod), {"metadata": metadata})

    async def delete_pod(self, pod):
        await self.kube.delete(Pod.api, Key.of(pod))

    async def ready_last(self, pod):
        ready = {"type": "Ready", "lastTransitionTime": "2100-01-01T00:00:00Z"}
        body = {"status": {"conditions": [ready]}}
        await self.kube.patch(Pod.api, Key.of(pod), body, type="strategic", subresource="status")

    async def protect(self, pods):
        for pod in pods:
            await self.patch_pod(pod, finalizers=[PROTECTION])

    async def unprotect(self, pods):
        for pod in pods:
            with contextlib.suppress(NotFound):
                await self.patch_pod(pod, finalizers=None)

    async def clone(self, pod, name, **labels):
        """Creates a second pod with the same owner, as a create that arrives late would."""
        metadata = {k: pod["metadata"][k] for k in ("namespace", "ownerReferences")}
        metadata |= {"name": name, "labels": labels_of(pod) | labels}
        return await self.kube.create(
            Pod.api, {"metadata": metadata, "spec": copy.deepcopy(pod["spec"])}
        )

    async def quota(self, **hard):
        hard = {name.replace("_", "."): str(value) for name, value in hard.items()}
        body = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "quota"}}
        body["spec"] = {"hard": hard}
        await self.kube.patch(QUOTAS, self.key("quota"), body, type="apply")

        async def enforced():
            status = (await self.kube.get(QUOTAS, self.key("quota"))).get("status", {})
            assert status.get("hard") == hard
            assert status.get("used", {}).keys() == hard.keys()

        await eventually(enforced)

    async def updated_at_the_quota(self, seen):
        """Returns how many pods the quota has room for.

        Kubernetes' recount after a deletion can miss a pod that has just been admitted, and so let
        in one too many. The quota is then raised to match, as it would otherwise be more than full.
        """

        async def check():
            await self.quota(pods=(room := seen.most_live()))
            status = await self.status()
            assert status.get("updatedAvailableReplicas") == room == seen.most_live(), status
            return room

        room = await eventually(check)
        await self.settled(replicas=room, Scale="ScaleOutFailed")
        return room

    def witness(self, api=Pod.api):
        return Witness(self.kube, api, self.namespace).watching()

    async def clear_rules(self):
        with contextlib.suppress(NotServed):
            for rule in await self.kube.list(PodTransitionRule.api, self.namespace):
                await self.kube.delete(PodTransitionRule.api, Key.of(rule))

    async def clear(self):
        await self.clear_rules()
        for stored in await self.kube.list(CollaSet.api, self.namespace):
            with contextlib.suppress(NotFound, Conflict):
                await self.delete(name_of(stored))
        pods = await self.kube.list(Pod.api, self.namespace)
        await self.unprotect([pod for pod in pods if pod["metadata"].get("finalizers")])
