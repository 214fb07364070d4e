"""Reads and writes AppliedWorks, the member's records of which objects each Work holds."""

import hashlib
from collections.abc import Sequence, Set

import msgspec

import kubebus as kb
from kubebus_schemas.apis.fleet import cluster as fleet_cluster
from kubebus_schemas.apis.fleet.work import AppliedWork, placement_labels, placement_of
from kubebus_schemas.apis.karmada import cluster as karmada_cluster
from kubebus_schemas.apis.work import Identifier
from kubebus_services.membership.agent.bootstrap import ensure_crd
from kubebus_services.membership.agent.manifests import Identity
from kubebus_services.membership.agent.ownership import Holder, LiveObject, holder_names
from kubebus_services.membership.protocol import Family, WorkReference, WorkRequest

_WORK_UID = "kubebus.dev/work-uid"
_FAMILY = "kubebus.dev/work-family"
_FINISHED_JOBS = "kubebus.dev/finished-jobs"
_MAX_NAME_LENGTH = 253


def applied_work_name(work: WorkReference) -> str:
    name = work.name if work.family == "fleet" else f"karmada.{work.name}"
    if len(name) <= _MAX_NAME_LENGTH:
        return name
    return f"{name[:230].rstrip('.-')}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def holder_of(record: AppliedWork) -> Holder:
    family = _family(record)
    prefix = (fleet_cluster if family == "fleet" else karmada_cluster).NAMESPACE_PREFIX
    member = record.spec.work_namespace.removeprefix(prefix)
    return Holder(record.name, family, str(placement_of(record)), member)


def finished_jobs(record: AppliedWork) -> set[str]:
    return set(record.metadata.annotations.get(_FINISHED_JOBS, "").split())


def work_of(record: AppliedWork) -> WorkReference | None:
    """Returns None for an AppliedWork that another tool created."""
    if uid := record.metadata.annotations.get(_WORK_UID):
        spec = record.spec
        return WorkReference(_family(record), spec.work_namespace, spec.work_name, uid)
    return None


def _family(record: AppliedWork) -> Family:
    return "karmada" if record.labels.get(_FAMILY) == "karmada" else "fleet"


class AppliedWorks:
    """Lasts for one sync."""

    def __init__(self, kube: kb.Kube) -> None:
        self._kube = kube
        self._listed: dict[str, tuple[Holder, set[Identity]]] = {}

    async def all(self) -> list[AppliedWork]:
        return msgspec.convert(await self._kube.list(AppliedWork.api), list[AppliedWork])

    async def named(self, name: str) -> AppliedWork | None:
        try:
            document = await self._kube.get(AppliedWork.api, kb.Key("", name))
        except kb.NotServed:
            await ensure_crd(self._kube)  # for the next sync
            raise
        return msgspec.convert(document, AppliedWork) if document else None

    async def of(self, work: WorkReference) -> AppliedWork | None:
        record = await self.named(applied_work_name(work))
        return record if record and work_of(record) == work else None

    async def ensure(self, request: WorkRequest) -> AppliedWork | None:
        """Gets or creates the Work's AppliedWork. Returns None while the name is taken."""
        work, name = request.work, applied_work_name(request.work)
        labels: dict[str, str] = {_FAMILY: work.family}
        if request.placement:
            labels |= placement_labels(request.placement_key)
        metadata = {"name": name, "labels": labels, "annotations": {_WORK_UID: work.uid}}
        spec = {"workName": work.name, "workNamespace": work.namespace}
        wanted: kb.Json = {"metadata": metadata, "spec": spec}
        record = await self.named(name)
        if record is None:
            return msgspec.convert(await self._kube.create(AppliedWork.api, wanted), AppliedWork)
        if record.deleting or work_of(record) not in (work, None):
            return None
        if work_of(record) is None or not labels.items() <= record.labels.items():
            return await self._patch(record, wanted)
        return record

    async def set_resources(
        self, record: AppliedWork, resources: Sequence[Identifier]
    ) -> AppliedWork:
        if tuple(resources) == record.status.applied_resources:
            return record
        status = {"appliedResources": msgspec.to_builtins(resources)}
        return await self._patch(record, {"status": status}, "status")

    async def set_finished_jobs(self, record: AppliedWork, run_ids: Set[str]) -> AppliedWork:
        if run_ids == finished_jobs(record):
            return record
        annotations = {_FINISHED_JOBS: " ".join(sorted(run_ids)) or None}
        return await self._patch(record, {"metadata": {"annotations": annotations}})

    async def delete(self, record: AppliedWork) -> None:
        """It must hold nothing by now: objects from an earlier release may have it as an owner."""
        await self._kube.delete(record.api, record.key, preconditions=_preconditions(record))

    async def with_holders(self, document: kb.Json, known: Holder) -> LiveObject:
        """Looks up the object's holders. `known` is the caller's own, which needs no request."""
        holders = []
        for name in holder_names(document, known.member):
            if name == known.name:
                holders.append(known)
            elif other := await self._holder(name, document):
                holders.append(other)
        return LiveObject(document, holders, known.member)

    async def placement_holds(self, document: kb.Json, holder: Holder) -> bool:
        """Whether the holder, or another part of its placement, holds the object."""
        found = [await self._holder(n, document) for n in holder_names(document, holder.member)]
        return any(each == holder or each.is_sibling_of(holder) for each in found if each)

    async def _holder(self, name: str, document: kb.Json) -> Holder | None:
        """Checks that the AppliedWork lists the object, since annotations may be copied.

        A Work leaves an object's annotation before it stops listing the object. So a list that
        this sync has read can confirm a holder, and is read again only to rule one out.
        """
        identity = Identity.of_document(document)
        if not (name in self._listed and identity in self._listed[name][1]):
            if (record := await self.named(name)) is None:
                return None
            listed = set(map(Identity.of, record.status.applied_resources))
            self._listed[name] = holder_of(record), listed
        holder, listed = self._listed[name]
        return holder if identity in listed else None

    async def others_use_namespace(self, namespace: str, holder: Holder) -> bool:
        """The other parts of the holder's own placement do not count."""
        return any(
            resource.namespace == namespace
            for record in await self.all()
            if not (record.name == holder.name or holder.is_sibling_of(holder_of(record)))
            for resource in record.status.applied_resources
        )

    async def _patch(
        self, record: AppliedWork, patch: kb.Json, subresource: str | None = None
    ) -> AppliedWork:
        patch = patch | {"metadata": patch.get("metadata", {}) | _preconditions(record)}
        document = await self._kube.patch(record.api, record.key, patch, subresource=subresource)
        return msgspec.convert(document, AppliedWork)


def _preconditions(record: AppliedWork) -> kb.Json:
    return {"uid": record.metadata.uid, "resourceVersion": record.metadata.resource_version}
