"""Finds an instance's PersistentVolumeClaims, and chooses those that its next pod mounts.

An instance keeps its claims through every edit of the templates, even a change of their names.
"""

from collections.abc import Iterable
from functools import cache, partial
from typing import Literal, TypeAlias

from kubebus import Failed, Json
from kubebus_schemas.apis.kusionstack.pod_lifecycle import is_active
from kubebus_schemas.collaset import INSTANCE_ID, ClaimRetention, CollaSet
from kubebus_schemas.core.objects import objects_in
from kubebus_schemas.kinds import Namespace, PersistentVolumeClaim, Pod
from kubebus_services.collaset.model import labels
from kubebus_services.collaset.model.claim_templates import claim_labels, template_hash
from kubebus_services.collaset.model.patches import Patch, combine, remove_owners
from kubebus_services.collaset.model.podutil import by_age, controller_of, instance_id
from kubebus_services.collaset.model.revisions import History

RetainedReason: TypeAlias = Literal["Replaced", "Superseded", "TemplateRemoved"]


class AmbiguousRename(Failed):
    """The claim templates changed in a way that might start a pod on an empty claim."""

    def __init__(self, old: Iterable[str], new: Iterable[str]) -> None:
        super().__init__(
            "AmbiguousClaimTemplates",
            f"in spec.volumeClaimTemplates, it is not clear whether {', '.join(new)} should get "
            f"the claims of {', '.join(old)}; keep each renamed volume's mountPath, or roll out "
            "one change at a time",
        )


def retention(collaset: CollaSet) -> ClaimRetention:
    return collaset.spec.scale_strategy.persistent_volume_claim_retention_policy or ClaimRetention()


def claims_by_volume(pod: Pod) -> dict[str, str]:
    sources = ((volume.name, volume.persistent_volume_claim) for volume in pod.spec.volumes)
    return {name: source.claim_name for name, source in sources if source}


def mounted_by(pod: Pod) -> set[str]:
    return set(claims_by_volume(pod).values())


def in_use(pods: Iterable[Pod]) -> set[str]:
    return {name for pod in pods if is_active(pod) for name in mounted_by(pod)}


def adopt_claim(
    collaset: CollaSet, claim: PersistentVolumeClaim, id: int
) -> Patch[PersistentVolumeClaim]:
    metadata = {
        "labels": claim_labels(collaset, id) | {labels.ORPHANED: None},
        "annotations": {labels.LAST_SET: collaset.name},
        "ownerReferences": [collaset.controller_reference()],
    }
    return Patch(claim, {"metadata": metadata})


def release_claim(
    collaset: CollaSet, claim: PersistentVolumeClaim, *, orphaned: bool
) -> Patch[PersistentVolumeClaim]:
    """Removes the claim's owners. A later set adopts it, unless it is labelled as `orphaned`."""
    body = remove_owners(collaset.metadata.uid, *namespace_owners(claim))
    label = {"metadata": {"labels": {labels.ORPHANED: "true"}}}
    return Patch(claim, combine(body, label) if orphaned else body)


def detach_claim(
    claim: PersistentVolumeClaim, reason: RetainedReason
) -> Patch[PersistentVolumeClaim]:
    """Removes the instance ID, so that no later pod mounts the claim. The set still owns it."""
    retained = {labels.RETAINED: reason, labels.RETAINED_FROM: claim.labels[INSTANCE_ID]}
    return Patch(claim, {"metadata": {"labels": {INSTANCE_ID: None, **retained}}})


def namespace_reference(namespace: Namespace) -> Json:
    """Makes the namespace a second owner of a claim that is to outlive its set.

    With `--cascade=foreground` the garbage collector does not wait for a finalizer: it deletes at
    once every child that has no other owner.
    """
    uid = namespace.metadata.uid
    return {"apiVersion": "v1", "kind": "Namespace", "name": namespace.name, "uid": uid}


def namespace_owners(claim: PersistentVolumeClaim) -> list[str]:
    """The UID of the namespace, if that is a second owner of the claim."""
    return [each.uid for each in claim.metadata.owner_references if each.kind == "Namespace"]


class Claims:
    """An index, by instance ID, of the claims that a set controls or may adopt."""

    def __init__(
        self, collaset: CollaSet, history: History, claims: Iterable[PersistentVolumeClaim]
    ) -> None:
        self._collaset, self._history = collaset, history
        self._mount_paths = cache(partial(_mount_paths, history))
        self._last_mount_paths = cache(partial(_last_mount_paths, history))
        self._by_id: dict[int | None, list[PersistentVolumeClaim]] = {}
        self.terminating: set[str] = set()
        for claim in sorted(claims, key=by_age):
            if claim.deleting:
                self.terminating.add(claim.name)
            elif collaset.controls(claim) or self._adoptable(claim):
                self._by_id.setdefault(instance_id(claim), []).append(claim)

    def _adoptable(self, claim: PersistentVolumeClaim) -> bool:
        wanted = self._collaset.spec.selector.match_labels
        # With no labels to go by, every retained claim in the namespace would match.
        ours = wanted.items() <= claim.labels.items() if wanted else self._named_for_set(claim)
        free = controller_of(claim) is None and labels.ORPHANED not in claim.labels
        return ours and free and labels.CLAIM_HASH in claim.labels

    def _named_for_set(self, claim: PersistentVolumeClaim) -> bool:
        name = self._collaset.name
        made_for_it = claim.name.startswith(f"{name}-{self.template_name(claim)}-"[:58])
        return made_for_it or claim.metadata.annotations.get(labels.LAST_SET) == name

    def template_name(self, claim: PersistentVolumeClaim) -> str:
        """Claims from upstream's early releases have it only in their name, and not in a label."""
        from_name = claim.name.removeprefix(f"{self._collaset.name}-").rpartition("-")[0]
        return claim.labels.get(labels.CLAIM_TEMPLATE, from_name)

    def ids(self) -> set[int]:
        return {id for id in self._by_id if id is not None}

    def any_was_detached(self) -> bool:
        return any(labels.RETAINED_FROM in claim.labels for claim in self._by_id.get(None, ()))

    def of(self, id: int) -> list[PersistentVolumeClaim]:
        return self._by_id.get(id, [])

    def owned(self, id: int) -> list[PersistentVolumeClaim]:
        return [claim for claim in self.of(id) if self._collaset.controls(claim)]

    def lacks_any(self, id: int, revision: str) -> bool:
        """Whether the instance lacks a claim for one of the revision's template names."""
        present = {self.template_name(c) for c in self.of(id) if labels.RETAINED not in c.labels}
        return not self._history.claim_templates(revision).keys() <= present

    def for_pod(self, id: int, revision: str) -> dict[str, PersistentVolumeClaim | None]:
        """Maps each of the revision's templates to the claim to mount, or `None` for a new one."""
        wanted = self._history.claim_templates(revision)
        active = self._by_template(id, revision, retained=False)
        retained = self._by_template(id, revision, retained=True)
        chosen = {name: active.pop(name, None) for name in wanted}
        # An active claim that is left over has lost its template, which may only have been renamed.
        left = {
            name: claim
            for name, claim in active.items()
            if self._collaset.controls(claim) or self._named_for_set(claim)
        }
        for name in [name for name, claim in chosen.items() if claim is None]:
            paths = self._mount_paths(revision, name)
            same_place = [old for old in left if not paths.isdisjoint(self._last_mount_paths(old))]
            chosen[name] = left.pop(same_place[0]) if len(same_place) == 1 else retained.get(name)
            before = partial(self._mount_paths, self._history.current)
            moved = [old for old in chosen if chosen[old] and not paths.isdisjoint(before(old))]
            if moved and chosen[name] is None:
                raise AmbiguousRename(moved, [name])
        new = [name for name, claim in chosen.items() if claim is None]
        if len(new) == len(left) == 1:
            (chosen[new[0]],) = left.values()
        elif new and left:
            raise AmbiguousRename(left, new)
        return chosen

    def _by_template(
        self, id: int, revision: str, *, retained: bool
    ) -> dict[str, PersistentVolumeClaim]:
        """Chooses one claim for each template name. Kuperator leaves one for each edit of it.

        The claim that was made from the revision's template wins, or else the one from the latest
        template. Of two claims from the same template the older has the data, because the newer
        can only come from a create that arrived late.
        """
        by_hash: dict[str, dict[str, PersistentVolumeClaim]] = {}
        for claim in (c for c in self.of(id) if (labels.RETAINED in c.labels) == retained):
            versions = by_hash.setdefault(self.template_name(claim), {})
            versions.setdefault(claim.labels.get(labels.CLAIM_HASH, ""), claim)
        stored = self._history.stored_claim_templates(revision)
        return {
            name: versions.get(template_hash(stored.get(name, {}))) or [*versions.values()][-1]
            for name, versions in by_hash.items()
        }


def _last_mount_paths(history: History, volume: str) -> set[str]:
    last = next((each for each in history if volume in history.claim_templates(each)), None)
    return _mount_paths(history, last, volume) if last else set()


def _mount_paths(history: History, revision: str, volume: str) -> set[str]:
    spec = history.template(revision).get("spec") or {}
    return {
        f"{container.get('name')}:{mount.get('mountPath') or mount.get('devicePath')}"
        for container in objects_in(spec, "containers", "initContainers")
        for mount in objects_in(container, "volumeMounts", "volumeDevices")
        if mount.get("name") == volume
    }
