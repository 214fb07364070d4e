"""Declares the `placement` service. It runs with only the CRDs of ClusterResourcePlacement too."""

from typing import Any

import kubebus as kb
from kubebus_schemas.apis.fleet import envelopes, evictions, overrides
from kubebus_schemas.apis.fleet.cluster import MemberCluster
from kubebus_schemas.apis.fleet.placement import (
    PLACEMENT_FINALIZER,
    SCHEDULER_FINALIZER,
    ClusterResourcePlacementStatus,
)
from kubebus_schemas.apis.fleet.scopes import CLUSTER, NAMESPACED, Scope
from kubebus_schemas.apis.fleet.work import (
    PLACEMENT_LABEL,
    PLACEMENT_NAMESPACE_LABEL,
    WORK_FINALIZER,
    Work,
)
from kubebus_schemas.wire.permissions import EVERYTHING
from kubebus_services.placement import reconciler, status, status_copy
from kubebus_services.placement.evictions.controller import controller as eviction_controller
from kubebus_services.placement.evictions.judging import WATCHED_EVICTIONS
from kubebus_services.placement.overrides.controller import CONTROLLERS as OVERRIDE_CONTROLLERS
from kubebus_services.placement.picking import WATCHED_MEMBERS
from kubebus_services.placement.snapshot_requests import watched_runs
from kubebus_services.placement.snapshots import Options

_SCOPES = (CLUSTER, NAMESPACED)


def _controller(scope: Scope) -> kb.Controller[Any]:
    api, is_namespaced = scope.placement.api, scope is NAMESPACED
    # The Works of both kinds of placement share the members' namespaces.
    works = kb.Watched(
        Work,
        selector=kb.LabelSelector.parse(("" if is_namespaced else "!") + PLACEMENT_NAMESPACE_LABEL),
        parent_label=PLACEMENT_LABEL,
        parent_namespace_label=PLACEMENT_NAMESPACE_LABEL if is_namespaced else None,
        redacted=True,
    )
    controller = kb.Controller[Any](
        scope.placement,
        owns=[
            kb.Watched(scope.snapshot, parent_label=PLACEMENT_LABEL, metadata_only=True),
            kb.Watched(scope.policy_snapshot, parent_label=PLACEMENT_LABEL),
            kb.Watched(scope.binding, parent_label=PLACEMENT_LABEL),
            works,
            watched_runs(api),
            *(() if is_namespaced else (WATCHED_EVICTIONS, ClusterResourcePlacementStatus)),
        ],
        reads=WATCHED_MEMBERS,
        rights=[
            kb.Right(EVERYTHING, "get", "list"),  # it can be asked to place any kind
            kb.Right(EVERYTHING, "patch", subresource="status"),  # and to mirror its status
        ],
        watches_everything=True,
        optional=is_namespaced,
        finalizer=PLACEMENT_FINALIZER,
        conditions=[
            *(api.kind + each for each in status.CONDITIONS),
            *(() if is_namespaced else [status_copy.SYNCED]),
        ],
        takes_over=True,
    )
    controller.reconciler(reconciler.reconcile)
    controller.confirmer(reconciler.confirm)
    controller.cleanup(reconciler.finalize)
    return controller


controller = _controller(CLUSTER)
service = kb.Service(
    "placement",
    controller,
    _controller(NAMESPACED),
    *OVERRIDE_CONTROLLERS,
    eviction_controller,
    crds=[
        *(k for s in _SCOPES for k in (s.placement, s.snapshot, s.policy_snapshot, s.binding)),
        MemberCluster,
        Work,
        ClusterResourcePlacementStatus,
        overrides.ClusterResourceOverride,
        overrides.ClusterResourceOverrideSnapshot,
        overrides.ResourceOverride,
        overrides.ResourceOverrideSnapshot,
        envelopes.ClusterResourceEnvelope,
        envelopes.ResourceEnvelope,
        evictions.ClusterResourcePlacementEviction,
        evictions.ClusterResourcePlacementDisruptionBudget,
    ],
    holds=[
        *(kb.Hold(each.placement, finalizers=[SCHEDULER_FINALIZER]) for each in _SCOPES),
        *(kb.Hold(each.binding, finalizers=[WORK_FINALIZER]) for each in _SCOPES),
    ],
    options=Options,
    local=kb.LocalRun(
        needs_members=True, flags=["--snapshot-delay-seconds=0", "--snapshot-interval-seconds=0"]
    ),
)
