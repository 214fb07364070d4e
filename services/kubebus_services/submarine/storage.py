"""Plans the claims, and the volumes behind them when the spec says where those are. No I/O."""

from dataclasses import dataclass, field
from typing import NamedTuple

import kubebus as kb
from kubebus_schemas.kinds import PersistentVolume as Volume
from kubebus_schemas.kinds import PersistentVolumeClaim as Claim
from kubebus_schemas.quantities import parse_quantity
from kubebus_schemas.submarine import Storage2021
from kubebus_services.submarine.children import Child, Existing, Notice, Patch
from kubebus_services.submarine.model import Component, Installation
from kubebus_services.submarine.vocabulary import (
    DATABASE,
    OWNER_NAMESPACE_LABEL,
    OWNER_UID_LABEL,
    TENSORBOARD,
    claim_name,
    volume_name,
)


class Growth(NamedTuple):
    """A claim that should be larger. The API server may refuse, which is no failure."""

    claim: Claim
    size: str
    path: str


@dataclass
class StoragePlan:
    volumes: list[Child] = field(default_factory=list)
    claims: list[Child] = field(default_factory=list)
    growths: list[Growth] = field(default_factory=list)
    patches: list[Patch] = field(default_factory=list)
    awaited_classes: set[str] = field(default_factory=set)
    """The storage classes of the claims that have no volume yet."""
    notices: list[Notice] = field(default_factory=list)


def plan_storage(installation: Installation, existing: Existing) -> StoragePlan:
    plan = StoragePlan()
    for component in installation.components.values():
        # Experiments write their logs to TensorBoard's volume even when it does not run.
        if component.size and (component.enabled or component.name == TENSORBOARD):
            _plan_volume(plan, installation, component, existing)
    return plan


def _plan_volume(
    plan: StoragePlan, installation: Installation, component: Component, existing: Existing
) -> None:
    name = claim_name(component.name)
    own_volume = volume_name(component.name, installation.namespace)
    claim, volume = existing.get(Claim, name), existing.get(Volume, own_volume)
    source = _source(installation.storage) if installation.storage else {}
    _check_unmoved(source, own_volume, claim, volume)
    size = {"storage": _size(plan, component, claim)}
    spec: kb.Json = {"accessModes": ["ReadWriteMany" if source else "ReadWriteOnce"]}
    if source:
        plan.volumes.append(_volume(installation, component, spec | source | {"capacity": size}))
        spec |= {"storageClassName": "", "volumeName": own_volume}
    elif storage_class := _storage_class(installation, claim):
        spec["storageClassName"] = storage_class
        if not (claim and claim.spec.get("volumeName")):
            plan.awaited_classes.add(storage_class)
    plan.claims.append(Child(Claim, name, {"spec": spec | {"resources": {"requests": size}}}))
    if volume and not claim and volume.spec.get("claimRef", {}).get("uid"):
        # Kubernetes keeps it for the claim that is gone, and would deny it to the next.
        unbound = {"claimRef": {"uid": None, "resourceVersion": None}}
        plan.patches.append(Patch(volume, {"spec": unbound}))


def _volume(installation: Installation, component: Component, spec: kb.Json) -> Child:
    """It is cluster-scoped, so it names its owner in labels, and is reserved for one claim."""
    namespace = installation.namespace
    labels = {OWNER_UID_LABEL: installation.owner.metadata.uid, OWNER_NAMESPACE_LABEL: namespace}
    reserved = {
        "claimRef": {"namespace": namespace, "name": claim_name(component.name)},
        "persistentVolumeReclaimPolicy": "Retain",
    }
    return Child(Volume, volume_name(component.name, namespace), {"spec": spec | reserved}, labels)


def volume_names(submarine: kb.Object) -> list[str]:
    return [volume_name(each, submarine.metadata.namespace) for each in (DATABASE, TENSORBOARD)]


def owns_volume(submarine: kb.Object, volume: kb.Object) -> bool:
    return volume.labels.get(OWNER_UID_LABEL) == submarine.metadata.uid


def _storage_class(installation: Installation, claim: Claim | None) -> str | None:
    """`None` is the cluster's default. A claim's class is immutable, whatever the option says."""
    if not installation.final:
        return None
    return claim.spec.get("storageClassName") if claim else installation.options.storage_class


def _source(storage: Storage2021) -> kb.Json:
    if storage.storage_type == "nfs":
        return {"nfs": {"server": storage.nfs_ip, "path": storage.nfs_path}}
    return {"hostPath": {"path": storage.host_path, "type": "DirectoryOrCreate"}}


def _check_unmoved(source: kb.Json, name: str, claim: Claim | None, volume: Volume | None) -> None:
    """Kubernetes can neither move a volume nor point a claim at another."""
    claim_moves = claim and (claim.spec.get("volumeName") == name) != bool(source)
    volume_moves = volume and not (source and source.items() <= volume.spec.items())
    if claim_moves or volume_moves:
        raise kb.Stalled(
            "InvalidSpec",
            "spec.storage has changed, but volumes cannot move; "
            "restore it, or copy the data and create the Submarine again",
        )


def _size(plan: StoragePlan, component: Component, claim: Claim | None) -> str:
    """A claim that exists is applied at the size it has, and grows in a step of its own."""
    wanted, path = component.size or "", f"{component.path}.storageSize"
    if claim is None:
        return wanted
    current: str = claim.spec["resources"]["requests"]["storage"]
    difference = (parse_quantity(wanted) or 0) - (parse_quantity(current) or 0)
    if difference >= 1:
        plan.growths.append(Growth(claim, wanted, path))
    elif difference <= -1:
        message = f"{path} is {wanted}, but {claim.name} cannot shrink; set it to {current}"
        plan.notices.append(Notice("ResizeRefused", message))
    return current
