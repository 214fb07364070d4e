"""Policy snapshots. A cluster stays picked for as long as its binding names the latest one."""

import base64
from collections.abc import Sequence

from msgspec.structs import replace

import kubebus as kb
from kubebus_schemas.apis.fleet.placement import Placement
from kubebus_schemas.apis.fleet.policy import Policy
from kubebus_schemas.apis.fleet.scopes import scope_of
from kubebus_schemas.apis.fleet.snapshots import (
    CLUSTERS_ANNOTATION,
    GENERATION_ANNOTATION,
    LATEST_LABEL,
    POLICY_INDEX_LABEL,
    AnyPolicySnapshot,
    Binding,
)
from kubebus_schemas.apis.fleet.work import PLACEMENT_LABEL, parse_number
from kubebus_schemas.core import documents
from kubebus_services.placement import children


async def ensure_policy_snapshot(
    ctx: kb.Context, placement: Placement, bindings: Sequence[Binding]
) -> AnyPolicySnapshot:
    """Returns the policy's snapshot. Any edit but one of `numberOfClusters` creates a new one."""
    policy = replace(placement.spec.policy, number_of_clusters=None)
    hash = policy_hash(policy)
    annotations = {GENERATION_ANNOTATION: str(placement.metadata.generation)}
    if placement.spec.policy.number_of_clusters is not None:
        annotations[CLUSTERS_ANNOTATION] = str(placement.spec.policy.number_of_clusters)
    stored = await ctx.children(kind := scope_of(placement).policy_snapshot)
    hashes = {each.spec.scheduling_policy_snapshot_name: each.policy_hash for each in bindings}
    names = [*hashes, *(each.name for each in stored)]
    index = max((parse_number(name.rpartition("-")[2]) for name in names), default=-1)
    last = next((each for each in stored if each.name == f"{placement.name}-{index}"), None)
    if last:
        unchanged = replace(last.spec.policy, number_of_clusters=None) == policy
    else:
        # A deleted snapshot comes back under its old name. A new one would reschedule every pick.
        unchanged = hashes.get(f"{placement.name}-{index}") == hash
    if not unchanged:
        last, index = None, index + 1
    await children.update_history(ctx, stored, index, placement.spec.revision_history_limit)
    if last:
        if last.labels.get(LATEST_LABEL) == "false":
            raise kb.Outdated  # update_history has just relabelled it
        return await children.annotate(ctx, last, annotations)
    labels = {PLACEMENT_LABEL: placement.name, POLICY_INDEX_LABEL: str(index), LATEST_LABEL: "true"}
    metadata = {"name": f"{placement.name}-{index}", "labels": labels, "annotations": annotations}
    manifest = {"metadata": metadata, "spec": {"policy": policy, "policyHash": hash}}
    return await children.create(ctx, kind, manifest, owned=True)


def policy_hash(policy: Policy) -> str:
    policy = replace(policy, number_of_clusters=None)
    digest = documents.digest(policy)
    return base64.b64encode(digest.encode()).decode()
