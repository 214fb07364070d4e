"""AppliedWorks: what each Work holds on this member, recorded before it is made."""

import hashlib
from collections.abc import Sequence

import msgspec

import kubebus as kb
from kubebus_schemas.fleet_work import PLACEMENT_LABEL, AppliedWork
from kubebus_schemas.membership import Envelope, Family, WorkReference
from kubebus_schemas.objects import Key
from kubebus_schemas.work import Identifier
from kubebus_services.membership.agent.claims import Claim, Owned, is_claim, owners
from kubebus_services.membership.agent.home import ensure_crd

_WORK_UID = "kubebus.dev/work-uid"
_FAMILY = "kubebus.dev/work-family"
_LONGEST_NAME = 253


def ledger_name(work: WorkReference) -> str:
    name = work.name if work.family == "fleet" else f"karmada.{work.name}"
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[:230].rstrip('.-')}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def claim_of(ledger: AppliedWork) -> Claim:
    placement = ledger.labels.get(PLACEMENT_LABEL, "")
    return Claim(ledger.name, ledger.metadata.uid, _family(ledger), placement)


def work_of(ledger: AppliedWork) -> WorkReference | None:
    """None for an AppliedWork that another tool made."""
    if uid := ledger.metadata.annotations.get(_WORK_UID):
        spec = ledger.spec
        return WorkReference(_family(ledger), spec.work_namespace, spec.work_name, uid)
    return None


def _family(ledger: AppliedWork) -> Family:
    return "karmada" if ledger.labels.get(_FAMILY) == "karmada" else "fleet"


class Ledgers:
    def __init__(self, kube: kb.Kube) -> None:
        self._kube = kube

    async def all(self) -> list[AppliedWork]:
        return msgspec.convert(await self._kube.list(AppliedWork.api), list[AppliedWork])

    async def named(self, name: str) -> AppliedWork | None:
        try:
            document = await self._kube.get(AppliedWork.api, Key("", name))
        except kb.NotServed:
            await ensure_crd(self._kube)  # for the next pass
            raise
        return msgspec.convert(document, AppliedWork) if document else None

    async def of(self, work: WorkReference) -> AppliedWork | None:
        ledger = await self.named(ledger_name(work))
        return ledger if ledger and work_of(ledger) == work else None

    async def open(self, envelope: Envelope) -> AppliedWork | None:
        """The Work's own, made if need be. None while another Work's has the name."""
        work, name = envelope.work, ledger_name(envelope.work)
        labels: dict[str, str] = {_FAMILY: work.family}
        if envelope.placement:
            labels[PLACEMENT_LABEL] = envelope.placement
        metadata = {"name": name, "labels": labels, "annotations": {_WORK_UID: work.uid}}
        spec = {"workName": work.name, "workNamespace": work.namespace}
        wanted: kb.Json = {"metadata": metadata, "spec": spec}
        ledger = await self.named(name)
        if ledger is None:
            return msgspec.convert(await self._kube.create(AppliedWork.api, wanted), AppliedWork)
        if ledger.deleting or work_of(ledger) not in (work, None):
            return None
        if work_of(ledger) is None or not labels.items() <= ledger.labels.items():
            return await self._patch(ledger, wanted)
        return ledger

    async def record(self, ledger: AppliedWork, resources: Sequence[Identifier]) -> AppliedWork:
        if tuple(resources) == ledger.status.applied_resources:
            return ledger
        status = {"appliedResources": msgspec.to_builtins(resources)}
        return await self._patch(ledger, {"status": status}, "status")

    async def close(self, ledger: AppliedWork) -> None:
        """Call it only once no object refers to it: the garbage collector deletes those."""
        await self._kube.delete(ledger.api, ledger.key, preconditions=_preconditions(ledger))

    async def with_claims(self, document: kb.Json, known: Claim) -> Owned:
        claims = []
        for reference in filter(is_claim, owners(document)):
            if reference["uid"] == known.uid:
                claims.append(known)
            elif (ledger := await self.named(reference["name"])) and (
                ledger.metadata.uid == reference["uid"]
            ):
                claims.append(claim_of(ledger))
        return Owned(document, claims)

    async def others_hold_something_in(self, namespace: str, claim: Claim) -> bool:
        """The other parts of the claim's own placement do not count."""
        return any(
            resource.namespace == namespace
            for ledger in await self.all()
            if not (ledger.metadata.uid == claim.uid or claim.is_sibling_of(claim_of(ledger)))
            for resource in ledger.status.applied_resources
        )

    async def _patch(
        self, ledger: AppliedWork, patch: kb.Json, subresource: str | None = None
    ) -> AppliedWork:
        patch = patch | {"metadata": patch.get("metadata", {}) | _preconditions(ledger)}
        document = await self._kube.patch(ledger.api, ledger.key, patch, subresource=subresource)
        return msgspec.convert(document, AppliedWork)


def _preconditions(ledger: AppliedWork) -> kb.Json:
    return {"uid": ledger.metadata.uid, "resourceVersion": ledger.metadata.resource_version}
