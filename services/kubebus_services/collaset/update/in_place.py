"""Builds the patch of an in-place update, and tells when the containers have restarted. No I/O."""

import msgspec

import kubebus as kb
from kubebus_schemas.apis.kusionstack import pod_lifecycle as lifecycle
from kubebus_schemas.collaset import INSTANCE_ID
from kubebus_schemas.core.objects import objects_in
from kubebus_schemas.core.patches import merge_patch
from kubebus_schemas.core.status_rules import text
from kubebus_schemas.kinds import ContainerStatus, Pod
from kubebus_services.collaset.model.canonical import cached_by_digest, canonical
from kubebus_services.collaset.model.labels import LAST_POD_STATUS, RESTARTED_AT, REVISION
from kubebus_services.collaset.model.podutil import revision_of
from kubebus_services.collaset.model.revisions import History


class _ContainerState(kb.Struct, omit_defaults=True):
    """A container as it was when its image was changed."""

    latest_image: str = ""
    last_image_id: str | None = msgspec.field(default=None, name="lastImageID")
    last_container_id: str | None = msgspec.field(default=None, name="lastContainerID")


class _LastPodStatus(kb.Struct, omit_defaults=True):
    container_states: dict[str, _ContainerState] | None = None


def is_possible(history: History, revision: str) -> bool:
    """Whether a revision differs from the updated one only in metadata and container images.

    The annotation that asks for a restart is no such metadata.
    """
    if revision not in history:
        return False
    return _fits(msgspec.json.encode([history.spec(revision), history.spec(history.updated)]))


@cached_by_digest
def _fits(specs: bytes) -> bool:
    old, new = msgspec.json.decode(specs)
    # The default pull policy depends on the image, so the specs may be equal in either form.
    pairs = (old, new), (canonical(old), canonical(new))
    return any(_immutable_part(one) == _immutable_part(other) for one, other in pairs)


def _immutable_part(spec: kb.Json) -> kb.Json:
    template = spec.get("template") or {}
    containers = [each | {"image": None} for each in _containers(template)]
    pod_spec = (template.get("spec") or {}) | {"containers": containers}
    fixed: kb.Json = canonical(spec | {"template": {"spec": pod_spec}})
    return fixed | {RESTARTED_AT: text("metadata", "annotations", RESTARTED_AT)(template)}


def _containers(template: kb.Json) -> list[kb.Json]:
    return objects_in(template.get("spec") or {}, "containers")


def patch_for(pod: Pod, history: History) -> kb.Json:
    """Patches only what the two revisions differ in, so injected sidecars and labels survive."""
    old, new = history.template(revision_of(pod)), history.template(history.updated)
    old_images = {each.get("name"): each.get("image") for each in _containers(old)}
    new_images = {each.get("name"): each.get("image") for each in _containers(new)}
    images = {
        container.name: new_images[container.name]
        for container in pod.spec.containers
        if new_images.get(container.name) != old_images.get(container.name)
        and new_images[container.name] != container.image
    }
    states = dict(_recorded_states(pod))  # An earlier image change may still be under way.
    statuses = {status.name: status for status in pod.status.container_statuses}
    for name, image in images.items():
        status = statuses.get(name, ContainerStatus(name))
        states[name] = _ContainerState(str(image), status.image_id, status.container_id)
    metadata = _metadata_patch(old.get("metadata") or {}, new.get("metadata") or {})
    metadata["labels"][REVISION] = history.updated
    last_status = msgspec.json.encode(_LastPodStatus(states or None))
    metadata["annotations"][LAST_POD_STATUS] = last_status.decode()
    containers = [{"name": name, "image": image} for name, image in images.items()]
    return {"metadata": metadata} | ({"spec": {"containers": containers}} if containers else {})


def _metadata_patch(old: kb.Json, new: kb.Json) -> kb.Json:
    patch: kb.Json = {}
    for name in ("labels", "annotations"):
        before, after = old.get(name) or {}, new.get(name) or {}
        if not isinstance(before, dict) or not isinstance(after, dict):
            raise kb.Stalled("InvalidSpec", f"spec.template.metadata.{name} must be a map")
        patch[name] = merge_patch(before, after)
    for ours in (INSTANCE_ID, lifecycle.CONTROL):
        patch["labels"].pop(ours, None)
    before, after = old.get("finalizers") or [], new.get("finalizers") or []
    if added := [each for each in after if each not in before]:
        patch["finalizers"] = added
    if removed := [each for each in before if each not in after]:
        patch["$deleteFromPrimitiveList/finalizers"] = removed
    return patch


def is_done(pod: Pod) -> bool:
    """Readiness does not show this: the kubelet keeps reporting the old container for a while."""
    changed = {k: was for k, was in _recorded_states(pod).items() if was.last_image_id is not None}
    statuses = {status.name: status for status in pod.status.container_statuses}
    return not changed or all(
        name in statuses and (name not in changed or _restarted(statuses[name], changed[name]))
        for name in (container.name for container in pod.spec.containers)
    )


def _restarted(status: ContainerStatus, before: _ContainerState) -> bool:
    if status.image_id and status.image_id != before.last_image_id:
        return True
    if status.state.running is None:
        return False
    # Two tags of one digest restart the container and change nothing else.
    if before.last_container_id not in (None, status.container_id):
        return True
    # The image was changed back before the kubelet acted, so there will be no restart.
    return _same_image(status.image, before.latest_image)


def _same_image(reported: str, specified: str) -> bool:
    """A runtime spells out what a short name implies: the default registry, and `latest`."""
    short = reported.removeprefix("docker.io/").removeprefix("library/")
    return specified in (reported, short, short.removesuffix(":latest"))


def _recorded_states(pod: Pod) -> dict[str, _ContainerState]:
    try:
        text = pod.metadata.annotations.get(LAST_POD_STATUS, "{}")
        return msgspec.json.decode(text, type=_LastPodStatus).container_states or {}
    except msgspec.DecodeError:
        return {}
