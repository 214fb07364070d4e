"""Objects as Kuperator leaves them, written out here and not made by any of our code."""

import copy
import json

import pytest

from kubebus.testing import eventually
from kubebus_schemas.apis.kusionstack.pod_lifecycle import PodTransitionRule
from kubebus_schemas.collaset import CollaSet, ResourceContext
from kubebus_schemas.kinds import ControllerRevision, Pod
from tests.integration.collaset import crds
from tests.support.proxies import ApiProxy
from tests.support.sets import (
    AVAILABLE,
    CLAIMS,
    INSTANCE_ID,
    RETAINED,
    availability,
    claim_template,
    claims_of,
    id_of,
    labels_of,
    manifest,
    name_of,
    partition,
    template,
    uids,
    was_drained,
)
from tests.support.world import BRIDGE, LIFECYCLE, SCALE, UPDATE

OLD, NEW = "web-6d7b7c58f", "web-7f4c9b8d66"
GATE = "pod.kusionstack.io/service-ready"
WWW = claim_template(name="www", storageClassName="standard", volumeMode="Filesystem")
WWW_HASH = "594d8857f9"
MOUNTS = [{"name": "www", "mountPath": "/www"}]


def as_written(image):
    return template(
        image,
        resources={"limits": {"cpu": 0.5, "memory": "1024Mi"}},
        ports=[{"containerPort": 80}],
        readinessProbe={"httpGet": {"port": 80}},
        volumeMounts=MOUNTS,
    )


def as_stored(image):
    """After Kuperator's webhook, which applies Kubernetes' defaults in Go."""
    probe = {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3}
    stored = template(
        image,
        resources={"limits": {"cpu": "500m", "memory": "1Gi"}},
        ports=[{"containerPort": 80, "protocol": "TCP"}],
        readinessProbe={"httpGet": {"port": 80, "path": "/", "scheme": "HTTP"}, **probe},
        volumeMounts=MOUNTS,
        imagePullPolicy="IfNotPresent",
        terminationMessagePath="/dev/termination-log",
        terminationMessagePolicy="File",
        pod={
            "dnsPolicy": "ClusterFirst",
            "restartPolicy": "Always",
            "schedulerName": "default-scheduler",
            "securityContext": {},
            "terminationGracePeriodSeconds": 30,
        },
    )
    stored["metadata"]["creationTimestamp"] = None
    return stored


class Kuperator:
    def __init__(self, space):
        self.space, self.kube, self.entries = space, space.kube, {}

    async def set(self, **spec):
        document = manifest(self.space.namespace, template=as_stored("app:v2"), **spec)
        document["spec"]["volumeClaimTemplates"] = [WWW | {"status": {}}]
        document["metadata"]["finalizers"] = ["apps.kusionstack.io/pre-reclaim"]
        owner = await self.kube.create(CollaSet.api, document)
        reference = {k: owner[k] for k in ("apiVersion", "kind")} | {"name": "web"}
        reference |= {"uid": owner["metadata"]["uid"], "controller": True}
        self.owned = {"namespace": self.space.namespace, "ownerReferences": [reference]}
        claim = WWW | {"metadata": {"name": "www", "creationTimestamp": None}, "status": {}}
        for number, name in enumerate((OLD, NEW), 1):
            stored = {"$patch": "replace"} | as_stored(f"app:v{number}")
            data = {"spec": {"template": stored, "volumeClaimTemplates": [claim]}}
            revision = {"metadata": self.owned | {"name": name}, "data": data, "revision": number}
            await self.kube.create(ControllerRevision.api, revision)
        status = {"status": {"currentRevision": OLD, "updatedRevision": NEW}}
        await self.kube.patch(CollaSet.api, self.space.key(), status, subresource="status")

    async def claim(self, id, hash=WWW_HASH):
        labels = self._labels(id) | {
            "collaset.kusionstack.io/pvc-template-name": "www",
            "collaset.kusionstack.io/pvc-template-hash": hash,
        }
        metadata = self.owned | {"generateName": "web-www-", "labels": labels}
        return name_of(await self.kube.create(CLAIMS, {"metadata": metadata, "spec": WWW["spec"]}))

    def _labels(self, id):
        return {"app": "web", "kusionstack.io/control": "true", INSTANCE_ID: str(id)}

    async def pod(self, id, revision, *, hash=WWW_HASH, labels=None, **keys):
        self.entry(id, revision, **keys)
        volume = {"name": "www", "persistentVolumeClaim": {"claimName": await self.claim(id, hash)}}
        spec = copy.deepcopy(as_stored("app:v1" if revision == OLD else "app:v2")["spec"])
        spec |= {"volumes": [volume], "readinessGates": [{"conditionType": GATE}]}
        labels = self._labels(id) | {"controller-revision-hash": revision} | (labels or {})
        metadata = self.owned | {"name": f"web-old{id}", "labels": labels}
        await self.kube.create(Pod.api, {"metadata": metadata, "spec": spec})

    def entry(self, id, revision, **keys):
        self.entries[id] = {"Owner": "web", "Revision": revision, "PodDecorationRevisions": "[]"}
        self.entries[id] |= keys

    async def context(self):
        contexts = [{"id": id, "data": data} for id, data in self.entries.items()]
        document = {"metadata": self.space.key()._asdict(), "spec": {"contexts": contexts}}
        await self.kube.create(ResourceContext.api, document)


@pytest.mark.parametrize("whose", ["ours", "upstream's"])
async def test_a_takeover_restarts_no_pod_and_replaces_no_claim(space, world, whose):
    await world.stop(SCALE, UPDATE, LIFECYCLE, BRIDGE)
    kuperator = Kuperator(space)
    async with crds.installed(world, whose), space.witness() as seen, space.witness(CLAIMS) as kept:
        await kuperator.set(updateStrategy=partition(2))
        await kuperator.pod(0, OLD)
        await kuperator.pod(1, OLD, hash="of-another-go")
        await kuperator.pod(2, NEW)
        kuperator.entry(7, OLD)
        await kuperator.claim(7)
        await kuperator.context()
        before, claims = await space.pods(), await space.claims()

        await world.start(SCALE, UPDATE, LIFECYCLE, BRIDGE)
        await space.settled(updated=1, currentRevision=OLD, updatedRevision=NEW)
        if whose != "ours":
            ours = (await world.kubebus("crds", SCALE, LIFECYCLE)).stdout
            flags = "--server-side", "--force-conflicts", "-f-"
            applied = await world.kubectl("apply", *flags, stdin=ours)
            assert applied.returncode == 0, applied.stderr
            await crds.in_force(world, ours=True)
        written = manifest(space.namespace, template=as_written("app:v2"))["spec"]
        written |= {"volumeClaimTemplates": [WWW], "updateStrategy": partition(2)}
        patch = json.dumps([{"op": "replace", "path": "/spec", "value": written}])
        edited = await world.kubectl(
            "-n", space.namespace, "patch", "cls/web", "--type=json", "-p", patch
        )
        assert edited.returncode == 0, edited.stderr
        await space.settled(updated=1, updatedRevision=NEW)

        after = await space.pods()
        assert uids(after) == uids(before)
        assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in after] == [0] * 3
        assert not (await seen.catch_up()).names_ever(was_drained)
        assert await space.revisions() == {OLD: 1, NEW: 2}
        assert await space.entries() == {
            id_of(pod): kuperator.entries[id_of(pod)] | {"PodName": name_of(pod)} for pod in after
        }

        await space.edit(updateStrategy=partition(0, podUpgradePolicy="Recreate"))
        await space.delete_pod(after[2])
        await space.pods_where(lambda pod: not uids([pod]) & uids(before), 3)
        await space.settled()
        assert list(map(claims_of, await space.pods())) == list(map(claims_of, before))
        await kept.catch_up()
    assert {name_of(claim) for claim in kept.of_type("ADDED")} == claims.keys()
    assert (await space.claims()).keys() == claims.keys()


async def test_the_current_revision_is_kept_while_its_mirror_lags(space, world):
    await world.stop(SCALE, UPDATE, LIFECYCLE, BRIDGE)
    kuperator, lagging = Kuperator(space), False

    async def withhold_revisions(request, forward):
        return await forward(muted=lambda: lagging and request.path.endswith("controllerrevisions"))

    async with ApiProxy(world).serving() as proxy:
        proxy.intercept = withhold_revisions
        world.spawn_custom(BRIDGE, "--kubeconfig", str(proxy.kubeconfig))
        await world.start(UPDATE)
        await world.stop(UPDATE)
        lagging = True
        await kuperator.set(updateStrategy=partition(2))
        for id, revision in enumerate((OLD, OLD, NEW)):
            await kuperator.pod(id, revision, PodName=f"web-old{id}")
        await kuperator.context()
        await space.edit(paused=True)  # a write would make the service reread its children
        await world.start(UPDATE)
        status = await space.status(observed=False, Update="Updated")
        await world.stop(BRIDGE)
    assert (status["currentRevision"], status["updatedRevision"]) == (OLD, NEW)


async def test_what_kuperator_had_begun_is_finished(space, world):
    await world.stop(SCALE, UPDATE, LIFECYCLE)
    kuperator, prefix = Kuperator(space), "collaset.kusionstack.io"
    await kuperator.set(replicas=2, updateStrategy={"podUpgradePolicy": "Replace"})
    origin = {
        f"{prefix}/to-replace": "1700000000000000000",
        f"{prefix}/replaced-by-replace-update": NEW,
        f"{prefix}/replace-pair-new-id": "3",
    }
    await kuperator.pod(0, OLD, labels=origin, ReplaceNewPodID="3")
    replacement = {f"{prefix}/replace-pair-origin-name": "web-old0"}
    await kuperator.pod(3, NEW, labels=replacement, ReplaceOriginPodID="0")
    await kuperator.pod(1, NEW, labels={AVAILABLE: "1"})
    scaling_in = {
        f"{phase}.podopslifecycle.kusionstack.io/collaset": value
        for phase, value in {
            "operating": "1",
            "operation-type": "scale-in",
            "pre-check": "1",
        }.items()
    }
    await kuperator.pod(2, NEW, labels=scaling_in)
    await kuperator.context()
    metadata = space.key("rule")._asdict() | {"finalizers": ["finalizer.kusionstack.io/protected"]}
    rule = {"metadata": metadata, "spec": availability(maxUnavailableValue=1)}
    await space.kube.create(PodTransitionRule.api, rule)
    before = await space.pods()
    staying = [pod for pod in before if id_of(pod) in (1, 3)]

    await world.start(SCALE, UPDATE, LIFECYCLE)
    await space.settled(replicas=2)
    await space.kube.delete(PodTransitionRule.api, space.key("rule"))

    async def tidied():
        assert list(await space.entries()) == [1, 3]
        claims = await space.claims()
        kept = {claims_of(pod)["www"]: labels_of(claims[claims_of(pod)["www"]]) for pod in before}
        assert [each.get(RETAINED) for each in kept.values()] == ["Replaced", None, None, None]
        assert claims.keys() == kept.keys()
        assert not any("replace" in label for pod in await space.pods() for label in labels_of(pod))
        assert await space.kube.list(PodTransitionRule.api, space.namespace) == []

    await eventually(tidied)
    assert uids(await space.pods()) == uids(staying)
