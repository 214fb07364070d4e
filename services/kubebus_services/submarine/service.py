"""The `submarine` service: one reconciler, for the Submarines of both APIs."""

import secrets
import string

import kubebus as kb
from kubebus_schemas.apis.submarine import Submarine, Submarine2021
from kubebus_schemas.kinds import PersistentVolume as Volume
from kubebus_schemas.kinds import PersistentVolumeClaim, Secret, Service, ServiceAccount
from kubebus_services.submarine import claim_retention, kinds, node_affinity, status
from kubebus_services.submarine.apply import apply_plan, check_names_are_free
from kubebus_services.submarine.children import Existing
from kubebus_services.submarine.model import AnySubmarine, Installation, installation_of
from kubebus_services.submarine.names import FINALIZER, OWNER_UID_LABEL
from kubebus_services.submarine.options import Options
from kubebus_services.submarine.plan import check_oldest, plan_installation
from kubebus_services.submarine.prerequisites import install_roles, missing_prerequisites
from kubebus_services.submarine.roles import CLUSTER_ROLES, OBSERVER_ROLE, SERVER_ROLE
from kubebus_services.submarine.status import CREATING, FAILED, RUNNING, set_state
from kubebus_services.submarine.storage import shared_folder_warnings
from kubebus_services.submarine.validation import validate

_SIBLINGS = (kinds.SubmarineMetadata, kinds.Submarine2021Metadata)
_COMMON_KINDS = (
    ServiceAccount,
    kinds.RoleBinding,
    Secret,
    PersistentVolumeClaim,
    kinds.NetworkPolicy,
    Service,
)
_CHILD_KINDS: dict[type[kb.Object], list[type[kb.Object]]] = {
    Submarine: [*_COMMON_KINDS, kinds.Deployment, kinds.StatefulSet, kinds.VirtualService],
    Submarine2021: [*_COMMON_KINDS, kinds.Deployment, kinds.Ingress, kinds.IngressRoute],
}
_LABELLED = kb.LabelSelector.parse(OWNER_UID_LABEL)
_READS = [
    kb.Watched(PersistentVolumeClaim, selector=_LABELLED),
    kb.Watched(Secret, selector=_LABELLED),
    kb.Watched(kinds.SecretMetadata, metadata_only=True),
    *(
        kb.Watched(kind, metadata_only=True, wakes_on=lambda each: each.metadata.uid)
        for kind in (*_SIBLINGS, kinds.ClusterRole, kinds.StorageClass)
    ),
]
_BIND_RIGHT = kb.Right(kinds.ClusterRole, "bind", names=[SERVER_ROLE, OBSERVER_ROLE])
_VOLUME_RIGHTS = [kb.Right(Volume, "create", "patch", "delete"), *node_affinity.RIGHTS]


async def reconcile(submarine: AnySubmarine, ctx: kb.Context) -> None:
    existing, installation = await _existing(ctx, submarine), None
    # Upstream's CRD refuses a status without the counts, however this reconcile may end.
    ctx.report(status.status_of(existing, submarine.status.submarine_state))
    try:
        await claim_retention.remove_owner_references(ctx, submarine)  # even with an invalid spec
        installation = installation_of(submarine, ctx.options(Options))
        validate(installation)
        await _plan_and_apply(ctx, installation)
        existing = await _existing(ctx, submarine)
        status.check_pods_are_admitted(installation, existing)
    except (kb.Stalled, kb.Failed) as failure:
        set_state(ctx, submarine, existing, FAILED, failure.message)
        raise
    except kb.KubeError as error:
        if isinstance(error, kb.ApiError) and error.is_refusal:
            set_state(ctx, submarine, existing, FAILED, str(error))
            raise kb.Failed("WriteRejected", str(error)) from error
        failed = status.state_of(submarine) == FAILED
        if installation and not failed and status.unready(installation, existing):
            set_state(ctx, submarine, existing, CREATING, "waiting for the API server")
        raise
    if unready := status.unready(installation, existing):
        set_state(ctx, submarine, existing, CREATING, f"waiting for {', '.join(unready)}")
    else:
        set_state(ctx, submarine, existing, RUNNING, "the workloads are ready")


def _controller(kind: type[AnySubmarine], *, creates_volumes: bool) -> kb.Controller[AnySubmarine]:
    controller = kb.Controller(
        kind,
        owns=_CHILD_KINDS[kind],
        reads=[*_READS, kb.Watched(Volume, selector=_LABELLED)] if creates_volumes else _READS,
        rights=[_BIND_RIGHT, *_VOLUME_RIGHTS] if creates_volumes else [_BIND_RIGHT],
        conditions=[status.READY, status.NEEDS_ATTENTION],
        finalizer=FINALIZER,
        takes_over=True,
        optional=True,
    )
    controller.reconciler(reconcile)
    controller.cleanup(claim_retention.finalize)
    return controller


service = kb.Service(
    "submarine",
    _controller(Submarine, creates_volumes=False),
    _controller(Submarine2021, creates_volumes=True),
    crds=[Submarine, Submarine2021],
    manifests=CLUSTER_ROLES,
    options=Options,
    prepare=install_roles,
)


async def _plan_and_apply(ctx: kb.Context, installation: Installation) -> None:
    submarine = installation.owner
    existing = await _existing(ctx, submarine)
    data = await claim_retention.retained(ctx, submarine)
    inherited = [each for each in data if not claim_retention.is_used_by(submarine, each)]
    # Creation times are in whole seconds and can tie, so one that has children is not checked.
    if not existing:
        check_oldest(submarine, await _siblings(ctx))
    if inherited:
        claim_retention.check_unused(submarine, inherited, await _siblings(ctx))
        existing = existing.including(inherited)
    password_secret = await _password_secret(ctx, installation)
    plan = plan_installation(installation, existing, password_secret, generate_password)
    await check_names_are_free(ctx, submarine, plan, existing)
    if inherited:
        await claim_retention.adopt(ctx, submarine, inherited)
        raise kb.Outdated  # the plan holds their earlier versions
    warnings = [*plan.warnings, *await missing_prerequisites(ctx, plan)]
    if installation.storage:
        warnings += shared_folder_warnings(installation, existing, await ctx.list(Volume))
        await node_affinity.set_node_affinity(ctx, installation, existing)
    warnings += await apply_plan(ctx, submarine, plan, existing)
    status.report_applied(ctx, submarine, warnings)


def generate_password(length: int) -> bytes:
    """Letters and digits only, because the database's image uses its password unquoted."""
    alphabet = (string.ascii_letters + string.digits).encode()
    return bytes(secrets.choice(alphabet) for _ in range(length))


async def _siblings(ctx: kb.Context) -> list[kb.Object]:
    """Returns the Submarines of this namespace, of either API."""
    return [each for kind in _SIBLINGS for each in await ctx.list(kind)]


async def _password_secret(ctx: kb.Context, installation: Installation) -> Secret | None:
    if not (name := installation.password_secret):
        return None
    await ctx.get(kinds.SecretMetadata, name)  # so that its changes wake the Submarine
    return await ctx.fetch(Secret, name)


async def _existing(ctx: kb.Context, submarine: AnySubmarine) -> Existing:
    owned = _CHILD_KINDS[type(submarine)]
    children = [child for kind in owned for child in await ctx.children(kind)]
    data = await claim_retention.retained(ctx, submarine)
    own_data = (each for each in data if claim_retention.is_used_by(submarine, each))
    return Existing([*children, *own_data])
