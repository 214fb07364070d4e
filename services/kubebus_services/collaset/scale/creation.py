"""Creates the pods that a scale plan asks for, each after its claims."""

import contextlib
import itertools
from functools import partial

import kubebus as kb
from kubebus_schemas.apis.kusionstack import pod_lifecycle as lifecycle
from kubebus_schemas.collaset import INSTANCE_ID
from kubebus_schemas.kinds import Namespace, PersistentVolumeClaim, Pod
from kubebus_services.collaset import client
from kubebus_services.collaset.model import claimutil, labels, podutil
from kubebus_services.collaset.model.claim_templates import claim_manifest
from kubebus_services.collaset.model.claimutil import AmbiguousRename
from kubebus_services.collaset.model.instances import Instances, paired_ids
from kubebus_services.collaset.model.pod_templates import pod_manifest
from kubebus_services.collaset.scale.replacement import origin_label
from kubebus_services.collaset.scale.scale_out import creation_group, unplaced_ids, with_pod
from kubebus_services.collaset.scale.state import Refusal, ScaleInputs, ScalePlan
from kubebus_services.collaset.steps import Step


class Creator:
    """Call `create` once, and then store `instances`, which it updates with what happened."""

    def __init__(
        self, ctx: kb.Context, inputs: ScaleInputs, plan: ScalePlan, instances: Instances
    ) -> None:
        self.ctx, self.plan, self.instances = ctx, plan, instances
        self.collaset, self.history, self.claims = inputs.collaset, inputs.history, inputs.claims
        self.created: dict[int, Pod] = {}
        self.errors: dict[int, kb.KubeError | kb.Failed] = {}
        self.refusals: dict[str, Refusal] = {}
        """By revision, what a quota has refused."""
        self.step = Step(ctx, inputs.collaset)
        self._replacement_events = itertools.count()
        self._origins = {new: plan.pods[old] for old, new in paired_ids(instances).items()}
        self._mounts: dict[int, dict[str, PersistentVolumeClaim | None]] = {}
        self._other_owners: list[kb.Json] = []

    async def create(self) -> None:
        """Each revision has its own slow start, so one that keeps failing delays no other."""
        await self._choose_claims()
        await self._check_for_orphans()
        groups: dict[tuple[bool, str], list[int]] = {}
        for id in (id for id in self.plan.creations if id not in self.errors):
            groups.setdefault(creation_group(self.instances[id]), []).append(id)
        for (_, revision), group in groups.items():
            await self.step.slow_start(
                self._create_instance, group, give_up=partial(self._quota_refuses_pods, revision)
            )
            await self._leave_refused_revision([id for id in group if id not in self.created])
        if not self.created:
            return
        # The cache may not show yet that a recreation has deleted a pod and made room for these.
        recreating = any(each.recreating for each in self.instances.values())
        contested = recreating or bool(unplaced_ids(self.instances, self.plan.pods | self.created))
        for id, pod in self.created.items():
            self.instances[id] = with_pod(self.instances[id], pod, capacity_contested=contested)

    def _quota_refuses_pods(self, revision: str) -> bool:
        """A refused claim does not count, because the next instance may have its claims."""
        return revision in self.refusals and not self.refusals[revision].of_claim

    async def _choose_claims(self) -> None:
        for id in self.plan.creations:
            try:
                self._mounts[id] = self.claims.for_pod(id, self.instances[id].revision)
            except AmbiguousRename as error:
                self.errors[id] = error
        creates_claims = any(None in mounts.values() for mounts in self._mounts.values())
        if creates_claims and claimutil.retention(self.collaset).when_deleted == "Retain":
            namespace = await self.ctx.fetch(Namespace, self.collaset.metadata.namespace)
            self._other_owners = [claimutil.namespace_reference(namespace)] if namespace else []

    async def _check_for_orphans(self) -> None:
        """An earlier set may have left its pods running. Two pods must not write to one volume."""
        to_adopt = {
            claim.name: id
            for id, mounts in self._mounts.items()
            for claim in mounts.values()
            if claim and not self.collaset.controls(claim)
        }
        for pod in await self.ctx.fetch_all(Pod, lifecycle.CONTROLLED) if to_adopt else ():
            for name in claimutil.in_use([pod]) & to_adopt.keys():
                if podutil.instance_id(pod) == to_adopt[name]:
                    self.errors[to_adopt[name]] = kb.Failed(
                        "ScaleOutFailed",
                        f"pod {pod.name} still runs with claim {name}; "
                        "add the pod to spec.scaleStrategy.podToInclude, or delete it",
                    )

    async def _create_instance(self, id: int) -> bool:
        revision, claims = self.instances[id].revision, None
        templates = self.history.claim_templates(revision)
        try:
            claims = {
                name: await self._provide_claim(id, templates[name], claim)
                for name, claim in self._mounts[id].items()
            }
            await self._create_pod(id, claims)
        except kb.KubeError as error:
            self.errors[id] = error
            if isinstance(error, kb.ApiError) and error.exceeds_quota:
                self.refusals[revision] = Refusal(str(error), of_claim=claims is None)
        origin = self._origins.get(id)
        if origin and next(self._replacement_events) < client.PODS_WITH_EVENTS:
            self._record_replacement_event(id, origin)
        return id not in self.errors

    async def _provide_claim(
        self, id: int, template: kb.Json, claim: PersistentVolumeClaim | None
    ) -> str:
        if claim is None:
            claim = await self._create_claim(id, template)
        elif not self.collaset.controls(claim):
            await self.ctx.patch(*claimutil.adopt_claim(self.collaset, claim, id), strategic=True)
        return claim.name

    async def _create_claim(self, id: int, template: kb.Json) -> PersistentVolumeClaim:
        """Tries another name if a terminating, excluded or detached claim still has the first."""
        identity = {INSTANCE_ID: str(id), labels.CLAIM_TEMPLATE: template["metadata"]["name"]}

        def is_ours(other: PersistentVolumeClaim) -> bool:
            same = identity.items() <= other.labels.items()
            return same and self.collaset.controls(other) and not other.deleting

        collisions = itertools.count()
        while True:
            manifest = claim_manifest(self.collaset, template, id, next(collisions))
            manifest["metadata"]["ownerReferences"] = self._other_owners
            with contextlib.suppress(kb.NotOwned):
                return await self.ctx.ensure(PersistentVolumeClaim, manifest, ours=is_ours)

    async def _create_pod(self, id: int, claims: dict[str, str]) -> None:
        instance, name = self.instances[id], self.instances[id].pod_name
        stage = lifecycle.CREATING if instance.is_new else lifecycle.COMPLETING
        extra = {stage: lifecycle.nanoseconds(self.ctx.now)}
        if origin := self._origins.get(id):
            extra[labels.PAIR_ORIGIN_NAME] = origin_label(origin.name)
        pod = pod_manifest(self.collaset, self.history, instance.revision, id, name, claims, extra)
        try:
            self.created[id] = await self.ctx.create(Pod, pod)
        except kb.AlreadyExists:
            # Not `ctx.ensure`: that the name is used must be stored before the next reconcile,
            # which then either finds the pod or chooses another name.
            other = await self.ctx.fetch(Pod, name)
            foreign = other and not self.collaset.controls(other)
            if foreign and podutil.has_sequence_names(self.collaset):
                raise
            instance.pod_name_unused = False
            self.ctx.wake_after(0)

    def _record_replacement_event(self, id: int, origin: Pod) -> None:
        if pod := self.created.get(id):
            message = f"created pod {pod.name} to replace this one"
            self.ctx.event("CreatePairTarget", message, about=origin)
        elif isinstance(error := self.errors.get(id), kb.ApiError):
            cause = "a quota is full" if error.exceeds_quota else error.message
            message = f"pod {origin.name} stays, as its replacement cannot be created: {cause}"
            self.ctx.event("ReplaceTarget", message, warning=True)

    async def _leave_refused_revision(self, failed: list[int]) -> None:
        """Instances that never ran a refused revision move to the updated one, if that works."""
        ctx, collaset, history = self.ctx, self.collaset, self.history
        errors = map(self.errors.get, failed)
        refused = any(isinstance(each, kb.ApiError) and each.is_refusal for each in errors)
        movable = [
            id
            for id in failed
            if (each := self.instances[id]).just_created or each.recreating
            if not (each.is_replacement or history.is_updated(each.revision))
        ]
        if refused and movable:
            with contextlib.suppress(kb.KubeError, AmbiguousRename):
                first = movable[0]
                refusal = await client.dry_run_claims(ctx, collaset, history, self.claims, first)
                if not (refusal or await client.dry_run_pod(ctx, collaset, history, first)):
                    for id in movable:
                        self.instances[id].revision = history.updated
