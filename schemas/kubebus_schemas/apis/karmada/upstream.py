"""How to recognise Karmada's controllers, its kinds' secret fields, and their status."""

from kubebus_schemas.core.status_rules import StatusRules, condition, text
from kubebus_schemas.core.upstreams import Upstream

UPSTREAM = Upstream(
    "Karmada",
    groups=r"karmada\.io$",
    images="karmada-controller-manager",
    webhooks="karmada",
    secret_paths={"works.work.karmada.io": (("spec", "workload", "manifests"),)},
    public_annotations=(
        "endpointslice.karmada.io/provision-cluster",
        "multiclusterservice.karmada.io/name",
        "multiclusterservice.karmada.io/namespace",
        "work.karmada.io/name",
        "work.karmada.io/namespace",
    ),
    statuses={
        "MultiClusterService.networking.karmada.io": StatusRules(
            conditions=("ServiceApplied",),
            optional_conditions=("EndpointSliceDispatched",),
            progress_reasons=("Withdrawing",),
            columns={
                "APPLIED": condition("ServiceApplied"),
                "DISPATCHED": condition("EndpointSliceDispatched"),
            },
        ),
        "Cluster.cluster.karmada.io": StatusRules(
            conditions=("Ready",),
            neutral_conditions=("CompleteAPIEnablements",),
            progress_reasons=("Leaving",),
            failure_reasons=("ClusterStatusUnknown",),
            columns={"READY": condition("Ready"), "VERSION": text("kubernetesVersion")},
        ),
        "Work.work.karmada.io": StatusRules(
            conditions=("Applied",), columns={"APPLIED": condition("Applied")}
        ),
    },
)
