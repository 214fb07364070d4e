"""What the API server lets each of the chart's ServiceAccounts do. All the rest is refused."""

import dataclasses

import pytest

from kubebus.kube.client import opened, resource_path
from kubebus.kube.errors import ApiError
from kubebus.kube.transport import Request
from kubebus.testing import eventually
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.core.objects import Api, Key
from kubebus_schemas.kinds import Node, Pod, Secret, ServiceAccount
from tests.integration.deploy.charts import EVERY_SERVICE, as_list, rendered
from tests.support.sets import Space
from tests.support.world import LIFECYCLE, SCALE, UPDATE

REVIEWS = Api("authorization.k8s.io", "v1", "SelfSubjectRulesReview", "selfsubjectrulesreviews")
# The verbs that a controller has on the kinds that it owns.
OWNER = "create delete get list patch"
EVENTS = {"events": "create get"}
COLLASET_CHILDREN = {"pods persistentvolumeclaims controllerrevisions resourcecontexts": OWNER}
# Not generated, so that a declaration cannot gain a permission unnoticed.


def twins(resources):
    """Fleet's namespaced resources, and the cluster-scoped ones that go with them."""
    return " ".join(f"{each} cluster{each}" for each in resources.split())


ALLOWED_VERBS = {
    "bridge": EVENTS
    | {
        "collasets podtransitionrules": "get list watch",
        "collasets/status podtransitionrules/status": "patch",
        "pods persistentvolumeclaims controllerrevisions resourcecontexts": "list watch",
        "resourcequotas": "list watch",
    },
    "gateway": {"configmaps": "list patch watch"},
    "credentials": {"secrets": "create get patch", "configmaps": "create get list patch"},
    SCALE: EVENTS
    | COLLASET_CHILDREN
    | {"collasets": "get patch", "collasets/finalizers": "update"}
    | {"namespaces resourcequotas": "get"},
    UPDATE: EVENTS
    | COLLASET_CHILDREN
    | {"collasets podtransitionrules": "get", "collasets/finalizers": "update"},
    LIFECYCLE: EVENTS
    | {
        "pods": "delete get list patch",
        "pods/status": "patch",
        "collasets resourcecontexts": "list",
        "podtransitionrules": "get patch",
    },
    "sedna-inference": EVENTS
    | {
        "deployments services horizontalpodautoscalers": OWNER,
        "jointinferenceservices models secrets": "get",
        "jointinferenceservices/finalizers": "update",
    },
    "sedna-learning": EVENTS
    | {
        "pods services": OWNER,
        "federatedlearningjobs datasets models secrets": "get",
        "federatedlearningjobs/finalizers": "update",
    },
    "sedna-agent": {},
    "submarine": EVENTS
    | {
        "deployments statefulsets services secrets serviceaccounts persistentvolumeclaims": OWNER,
        "rolebindings networkpolicies ingresses ingressroutes virtualservices": OWNER,
        "persistentvolumes": "create delete get patch",
        "submarines": "get patch",
        "submarines/finalizers": "update",
        "storageclasses clusterroles nodes": "get",
        "pods": "list",
        "clusterroles:kubebus-submarine-observer clusterroles:kubebus-submarine-server": "bind",
    },
    "membership": EVENTS
    | {
        "works": OWNER,
        "works/status": "patch",
        "namespaces": "create get patch",
        "clusters memberclusters": "get patch",
        "clusterresourceplacements resourceplacements": "get",
        "clusters/finalizers memberclusters/finalizers": "update",
    },
    "placement": EVENTS
    | {
        "*": "get list",
        "*/status clusterresourceplacementevictions/status": "patch",
        "works clusterresourceplacementevictions clusterresourceplacementstatuses": OWNER,
        twins("resourcebindings resourcesnapshots schedulingpolicysnapshots"): OWNER,
        twins("resourceoverridesnapshots stagedupdateruns"): OWNER,
        twins("resourceplacements resourceoverrides"): "get patch",
        twins("resourceplacements/finalizers resourceoverrides/finalizers"): "update",
        "memberclusters": "get",
    },
    "staged-update": EVENTS
    | {
        twins("stagedupdateruns"): "get patch",
        twins("stagedupdateruns/finalizers"): "update",
        twins("approvalrequests"): OWNER,
        twins("approvalrequests/status"): "patch",
        twins("resourcebindings"): "delete get list patch",
        twins("resourceplacements schedulingpolicysnapshots"): "get list",
        twins("resourceoverrides resourceoverridesnapshots"): "get list",
        twins("resourcesnapshots stagedupdatestrategies"): "get",
        "memberclusters": "get list",
    },
    "multiclusterservice": EVENTS
    | {
        "works": OWNER,
        "multiclusterservices services": "get patch",
        "multiclusterservices/finalizers": "update",
        "clusters": "get",
    },
    "member-agent": {"*": "*"},
}


def expected(service):
    listed = ALLOWED_VERBS[service].items()
    return {(r, verb) for rs, verbs in listed for r in rs.split() for verb in verbs.split()}


class Roles:
    def __init__(self, space):
        self.world, self.home, self._installed = space.world, space.namespace, []

    async def install(self, values):
        kinds = ("ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
        self._installed = [
            each
            for each in await rendered(self.home, values)
            if each["kind"] in kinds and "submarine-" not in each["metadata"]["name"]
        ]
        result = await self.world.kubectl("apply", "-f-", stdin=as_list(self._installed))
        assert result.returncode == 0, result.stderr

    async def remove(self):
        await self.world.kubectl("delete", "--wait=false", "-f-", stdin=as_list(self._installed))

    async def kubeconfig(self, service):
        path = resource_path(ServiceAccount.api, self.home, f"kubebus-{service}", "token")
        issued = await self.world.kube.call(Request("POST", path, body=b"{}"))
        cluster, file = self.world.cluster, self.world.path / f"{self.home}-{service}.kubeconfig"
        port, token = cluster.state.ports["api"], issued["status"]["token"]
        file.write_text(cluster.directory.kubeconfig_for(port, token))
        return str(file)

    async def acting_as(self, service):
        kubeconfig = await self.kubeconfig(service)
        return opened(dataclasses.replace(self.world.settings, kubeconfig=kubeconfig))


async def allowed(kube, namespace):
    review = await kube.create(REVIEWS, {"metadata": {}, "spec": {"namespace": namespace}})
    assert not review["status"]["incomplete"]
    return {
        (f"{resource}:{name}" if name else resource, verb)
        for rule in review["status"]["resourceRules"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", [""])
        for verb in rule["verbs"]
        if not resource.startswith("selfsubject")  # every user has these
    }


async def refused(request):
    try:
        await request
    except ApiError as error:
        return error.code == 403
    return False


@pytest.fixture
async def roles(space):
    roles = Roles(space)
    yield roles
    await roles.remove()


async def test_each_identity_has_just_these_rights(roles):
    await roles.install(EVERY_SERVICE | {"member": {"name": "m"}, "nats": {"credentials": "x"}})
    for service in ALLOWED_VERBS.keys() - {"bridge"}:
        async with await roles.acting_as(service) as kube:

            async def has_them(kube=kube, service=service):
                assert await allowed(kube, roles.home) == expected(service), service

            await eventually(has_them, 20)
            at_home_only = service in ("gateway", "credentials")
            assert await allowed(kube, "default") == (set() if at_home_only else expected(service))
            reads_secrets = {("secrets", "get"), ("*", "get"), ("*", "*")} & expected(service)
            secret = kube.get(Secret.api, Key(roles.home, "any"))
            assert await refused(secret) == (not reads_secrets), service
            node = kube.create(Node.api, {"metadata": {"name": "any"}}, dry_run=True)
            assert await refused(node) == (service != "member-agent"), service


async def test_the_bridge_reads_only_what_the_running_services_declare(roles):
    await roles.install({})
    async with await roles.acting_as("bridge") as kube:

        async def has_them():
            assert await allowed(kube, "default") == expected("bridge")

        await eventually(has_them)
        assert await kube.list(Pod.api, roles.home) == []
        assert await refused(kube.list(Secret.api))
        assert await refused(kube.patch(CollaSet.api, Key(roles.home, "web"), {"spec": {}}))


async def test_a_service_that_is_limited_to_a_namespace_leaves_the_others_alone(roles, space):
    world, other = space.world, Space(space.world, f"{space.namespace}-other")
    await world.namespace(other.namespace)
    await roles.install({"services": {SCALE: {"namespaces": [space.namespace]}}})
    async with await roles.acting_as(SCALE) as kube:
        assert await allowed(kube, other.namespace) == {("namespaces", "get")}
    await world.stop(SCALE)
    env, mark = {"KUBECONFIG": await roles.kubeconfig(SCALE)}, world.audit_mark()
    world.spawn_custom(SCALE, f"--namespaces={space.namespace}", env=env)
    try:
        await other.create()
        await space.running()
        mine = [r for r in world.requests(mark) if r["userAgent"].startswith(f"kubebus-{SCALE}")]
        assert {each["objectRef"]["namespace"] for each in mine} == {space.namespace}
        assert await other.pods() == []
    finally:
        await other.clear()
