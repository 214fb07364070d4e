"""How to recognise KusionStack's operator, and how to read the status of its kinds."""

from kubebus_schemas.collaset import DEADLINE_EXCEEDED
from kubebus_schemas.core.status_rules import StatusRules, condition, count, ratio, text
from kubebus_schemas.core.upstreams import Upstream

UPSTREAM = Upstream(
    "Kuperator",
    groups=r"kusionstack\.io$",
    images=r"kuperator|kusionstack/operating",
    webhooks="kusion|kuper",
    statuses={
        "CollaSet.apps.kusionstack.io": StatusRules(
            at_desired=("replicas", "availableReplicas", "updatedAvailableReplicas"),
            at_zero=("operatingReplicas", "terminatingReplicas"),
            # A stalled set keeps the counts of the last spec that it could act on.
            conditions=("Update", "Scale"),
            # It covers the moment in which one service's counts are ahead of the other's.
            optional_conditions=("Ready",),
            stuck={"Progressing": DEADLINE_EXCEEDED},
            progress_reasons=(
                *("RollingOut", "Paused", "ReplicasStarting", "RecreateHeld"),
                *("Patching", "WaitingForBinding", "Resizing"),
            ),
            columns={
                "READY": ratio("readyReplicas", "replicas"),
                "UPDATED": count("updatedReplicas"),
                "AVAILABLE": count("availableReplicas"),
                "REVISION": text("updatedRevision"),
            },
            plotted=("replicas", "updatedReplicas", "availableReplicas"),
            untracked_fields=("progress",),
        ),
        "PodTransitionRule.apps.kusionstack.io": StatusRules(
            conditions=("Ready",), columns={"READY": condition("Ready")}
        ),
        "ResourceContext.apps.kusionstack.io": StatusRules(),
    },
)
