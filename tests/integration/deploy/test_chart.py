"""Renders the chart with Helm, and validates the result on a real API server."""

import json
import re

import pytest
import yaml

from kubebus import Key
from kubebus_schemas.core.crd import GENERATED
from kubebus_schemas.kinds import Namespace, Secret
from tests.generated import CHART
from tests.integration.deploy.charts import (
    EVERY_SERVICE,
    as_list,
    container_of,
    helm,
    named,
    rendered,
)
from tests.support.tools import ROOT, program
from tests.support.world import run

OWN_NATS = {"bundled": False, "url": "tls://nats.test:4222"}
VALUES = {
    "default": {},
    "hub": EVERY_SERVICE
    | {
        "nats": {"replicas": 3, "service": {"type": "LoadBalancer"}, "tls": {"secret": "tls"}},
        "defaults": {"autoscaling": {"enabled": True}},
        "monitoring": {"grafanaDashboard": True},
    },
    "member": {
        "hub": False,
        "member": {"name": "edge"},
        "nats": OWN_NATS | {"credentials": "a file's text", "tls": {"ca": "a certificate"}},
    },
    "own-nats": {"nats": OWN_NATS | {"passwordSecret": "login", "streamReplicas": 3}},
}
KEPT = {
    "helm.sh/resource-policy": "keep",
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
    "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}
BY_DEFAULT = {"bridge", "collaset-scale", "collaset-update", "pod-lifecycle"}
WORKLOADS = {
    "default": {*BY_DEFAULT, "gateway", "nats", "credentials"},
    "hub": {*BY_DEFAULT, "gateway", "nats", "credentials", *EVERY_SERVICE["services"]},
    "member": {"member-agent"},
    "own-nats": BY_DEFAULT,
}


@pytest.mark.parametrize("setup", VALUES)
async def test_each_setup_passes_lint_and_a_dry_run_at_the_restricted_level(space, setup):
    world, values = space.world, VALUES[setup]
    linted = await helm("lint", "--strict", values=values)
    assert linted.returncode == 0, linted.stdout

    warn = {"metadata": {"labels": {"pod-security.kubernetes.io/warn": "restricted"}}}
    await space.kube.patch(Namespace.api, Key("", space.namespace), warn)
    objects = await rendered(space.namespace, values)
    flags = ["--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict"]
    applied = await world.kubectl("apply", *flags, "-f-", stdin=as_list(objects))
    assert applied.returncode == 0, applied.stderr
    violations = re.findall(r"would violate PodSecurity.*", applied.stderr)
    assert ["hostNetwork=true" in each for each in violations] == [True] * (setup == "hub")

    workloads = [each for each in objects if "template" in each.get("spec", {})]
    assert {each["metadata"]["name"][len("kubebus-") :] for each in workloads} == WORKLOADS[setup]
    for workload in workloads:
        assert container_of(workload)["resources"]["requests"]
        assert workload["kind"] == "Job" or container_of(workload)["readinessProbe"]


async def test_crds_outlast_the_chart_and_can_be_left_to_another_install():
    async def crds(**values):
        objects = await rendered("home", {"crds": values})
        found = [each["metadata"] for each in objects if each["kind"] == "CustomResourceDefinition"]
        assert all(each["annotations"] == KEPT | {GENERATED: "true"} for each in found)
        return {each["name"].partition(".")[0] for each in found}

    assert await crds() == {"collasets", "resourcecontexts", "podtransitionrules"}
    skipped = await crds(skip=["collasets.apps.kusionstack.io"])
    assert skipped == {"resourcecontexts", "podtransitionrules"}
    assert await crds(install=False) == set()


async def test_nothing_that_holds_data_can_be_pruned_when_the_values_change():
    kinds = ("CustomResourceDefinition", "Namespace", "PersistentVolumeClaim", "PersistentVolume")
    manifests = [{"kind": kind, "metadata": {"name": "mine"}} for kind in kinds]
    manifests = [each | {"apiVersion": "v1"} for each in manifests]
    own = {"target": "own.py", "rights": {"role": "service", "manifests": manifests}}
    seen = set()
    for values in (*VALUES.values(), {"services": {"own": own}}):
        objects = await rendered("home", values)
        assert objects == await rendered("home", values), "Argo CD would never see it in sync"
        for each in objects:
            metadata = each["metadata"]
            if each["kind"] in kinds:
                seen.add(each["kind"])
                assert KEPT.items() <= metadata["annotations"].items(), metadata["name"]
            # The hook makes these, so no tool tracks them.
            assert not metadata["name"].startswith(("kubebus-seed", "kubebus-account-"))
            assert "persistentVolumeClaimRetentionPolicy" not in each.get("spec", {})
    assert seen == set(kinds)


async def test_every_pod_dials_the_bundled_nats_over_tls_and_only_nats_mounts_its_key():
    objects = await rendered("home", EVERY_SERVICE | {"nats": {"service": {"type": "NodePort"}}})
    workloads = [each for each in objects if each["kind"] in ("Deployment", "DaemonSet")]
    assert len(workloads) == len(WORKLOADS["hub"] - {"nats", "credentials"})
    for workload in workloads:
        env = {each["name"]: each.get("value") for each in container_of(workload)["env"]}
        assert env["NATS_URL"] == "tls://kubebus-nats.home.svc:4222"
        assert env["KUBEBUS_NATS_CA"] == "/etc/kubebus/ca/ca.crt"
        volumes = workload["spec"]["template"]["spec"]["volumes"]
        secrets = [each["secret"]["secretName"] for each in volumes if "secret" in each]
        assert secrets == [workload["metadata"]["name"].replace("kubebus-", "kubebus-nats-")]


async def test_a_users_own_controller_is_deployed_with_the_rights_that_it_declares(world):
    printed = await world.kubebus("rights", ROOT / "examples/tutorial/websites.py")
    values = yaml.safe_load(printed.stdout)
    values["services"]["websites"] |= {"image": "mine:1", "target": "/app/websites.py"}
    objects = await rendered("home", values)
    container = container_of(named(objects, "Deployment", "kubebus-websites"))
    assert (container["image"], container["args"]) == ("mine:1", ["run", "/app/websites.py"])
    assert "deployments" in json.dumps(named(objects, "ClusterRole", "kubebus:websites"))
    mirrored = named(objects, "ClusterRole", "kubebus:websites:mirrored")
    assert '"sites/status"' in json.dumps(mirrored)
    hook = container_of(named(objects, "Job", "kubebus-credentials"))
    assert "websites" in json.loads(hook["env"][0]["value"])


async def test_the_hook_stops_an_image_that_needs_other_rights_than_the_chart_gives(space):
    hook = container_of(named(await rendered(space.namespace, {}), "Job", "kubebus-credentials"))
    older = hook["env"][0]["value"].replace("_pods-", "_pods-older")
    result = await space.world.kubebus(*hook["args"], env={"KUBEBUS_PROFILES": older})
    assert (result.returncode, "use the chart of the checkout" in result.stderr) == (1, True)
    assert await space.kube.list(Secret.api, space.namespace) == []


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"replicas": 2}, "replicas"),
        ({"nats": {"replicas": 2}}, "replicas"),
        ({"nats": {"tls": {"caSecret": "mine"}}}, "set nats.tls.secret"),
        ({"nats": {"url": "nats://mine:4222"}}, "set nats.bundled to false"),
        ({"nats": OWN_NATS}, "has no login for NATS"),
        ({"services": {"colaset-scale": {"replicas": 2}}}, "colaset-scale is not built in"),
        ({"services": {"placement": {"enabled": True}}}, "placement needs membership"),
        ({"services": {"bridge": {"namespaces": ["a"]}}}, "bridge.namespaces does not apply"),
    ],
)
async def test_a_value_that_would_not_work_is_refused(values, message):
    result = await helm("template", "kubebus", values=values)
    assert (result.returncode, message in result.stderr) == (1, True), result.stderr


async def test_the_alerts_fire_for_faults_and_not_for_a_healthy_installation(tmp_path):
    def case(series, alerts):
        names = [rule["alert"] for rule in yaml.safe_load(rules.read_text())["groups"][0]["rules"]]
        firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
        assert set(alerts) <= set(names)
        samples = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in alerts]
        return {
            "interval": "1m",
            "input_series": [{"series": s, "values": v} for s, v in (healthy | series).items()],
            "promql_expr_test": [{"expr": firing, "eval_time": "30m", "exp_samples": samples}],
        }

    rules, scale = CHART / "monitoring/alerts.yaml", '{service="collaset-scale"}'
    reconciles = 'kubebus_reconcile_duration_seconds_count{{resource="r",outcome="{}"}}'.format
    loops = 'kubebus_restart_loops{resource="r"}'
    slow = 'kubebus_slow_reconcile_seconds{resource="r",object_namespace="n"}'
    invalid = 'kubebus_invalid_messages_total{stream="status"}'
    blocked = 'kubebus_event_loop_blocked_seconds_total{service="s",resource="r",object="n/a"}'
    starved = f"kubebus_cpu_starved_seconds_total{scale}"
    expirations = f"kubebus_lease_expirations_total{scale}"
    healthy = {
        'kubebus_shards{service="bridge"}': "16x30",
        f"kubebus_shards{scale}": "16x30",
        f"kubebus_problems{scale}": "0x30",
        f"kubebus_queue_lag_seconds{scale}": "1x30",
        reconciles("done"): "0+10x30",
        reconciles("failed"): "0+1x30",
        'kubebus_lists_total{resource="pods"}': "1x30",
        loops: "0x25 1x5",
        slow: "0x20 10x10",
        blocked: "0+2x30",
        starved: "0+10x30",
        expirations: "0x20 1x10",
    }
    cases = [
        case({}, []),
        case(
            {'kubebus_shards{service="bridge"}': "0x30"},
            ["KubebusNoActiveBridge", "KubebusShardsUnheld"],
        ),
        case({'kubebus_shards{service="bridge"}': "15x30"}, ["KubebusShardsUnheld"]),
        case({f"kubebus_shards{scale}": "8x30"}, ["KubebusShardsUnheld"]),
        case({f"kubebus_shards{scale}": "16x10"}, ["KubebusServiceGone"]),
        case({f"kubebus_problems{scale}": "1x30"}, ["KubebusNotReady"]),
        case({f"kubebus_queue_lag_seconds{scale}": "90x30"}, ["KubebusFallingBehind"]),
        case({reconciles("failed"): "0+20x30"}, ["KubebusReconcilesFailing"]),
        case({'kubebus_lists_total{resource="pods"}': "0+1x30"}, ["KubebusRelisting"]),
        case({invalid: "0x20 1x10"}, ["KubebusInvalidMessages"]),
        case({invalid: "_x20 1x10"}, ["KubebusInvalidMessages"]),
        case({invalid: "1x30"}, []),
        case({loops: "1x30"}, ["KubebusRestartLoop"]),
        case({slow: "10x30"}, ["KubebusSlowNamespace"]),
        case({blocked: "0+15x30"}, ["KubebusEventLoopBlocked"]),
        case({starved: "0+45x30"}, ["KubebusCPUStarved"]),
        case({expirations: "0+1x30"}, ["KubebusLeasesExpiring"]),
    ]
    (tmp_path / "cases.yaml").write_text(json.dumps({"rule_files": [str(rules)], "tests": cases}))
    promtool = await program("promtool")
    for arguments in (["check", "rules", rules], ["test", "rules", tmp_path / "cases.yaml"]):
        result = await run(promtool, *arguments)
        assert result.returncode == 0, result.stdout + result.stderr


async def test_the_usual_fields_of_a_pod_and_a_services_webhooks_are_passed_through(space):
    printed = await space.world.kubebus("rights", ROOT / "examples/nightly-jobs/nightly_jobs.py")
    values = yaml.safe_load(printed.stdout)
    password = {"valueFrom": {"secretKeyRef": {"name": "database", "key": "password"}}}
    of_pod = {
        "terminationGracePeriodSeconds": 0,
        "initContainers": [{"name": "migrate", "image": "migrate:1"}],
        "hostAliases": [{"ip": "10.0.0.1", "hostnames": ["database"]}],
        "dnsConfig": {"options": [{"name": "ndots", "value": "2"}]},
        "runtimeClassName": "gvisor",
        "topologySpreadConstraints": [],
    }
    of_container = {
        "envFrom": [{"secretRef": {"name": "cloud"}}],
        "lifecycle": {"preStop": {"sleep": {"seconds": 0}}},
    }
    added = {
        "ports": [{"name": "hooks", "containerPort": 8000}],
        "volumeMounts": [{"name": "ca-bundle", "mountPath": "/etc/database"}],
    }
    volume, role = {"name": "ca-bundle", "configMap": {"name": "ca"}}, {"example.dev/role": "a"}
    values["services"]["nightly-jobs"] |= of_pod | of_container | added
    values["services"]["nightly-jobs"] |= {
        "target": "/app/nightly_jobs.py",
        "env": {"PASSWORD": password, "COLOUR": "red"},
        "volumes": [volume],
        "serviceAccountAnnotations": role,
        "securityContext": {"readOnlyRootFilesystem": False},
    }
    objects = await rendered(space.namespace, values)
    flags = ["--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict"]
    applied = await space.world.kubectl("apply", *flags, "-f-", stdin=as_list(objects))
    assert applied.returncode == 0, applied.stderr

    name = "kubebus-nightly-jobs"
    pod = named(objects, "Deployment", name)["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert of_pod.items() <= pod.items()
    assert of_container.items() <= container.items()
    assert volume in pod["volumes"]
    assert all(item in container[field] for field, (item,) in added.items())
    assert {"name": "PASSWORD"} | password in container["env"]
    assert {"name": "COLOUR", "value": "red"} in container["env"]
    assert {"name": "KUBEBUS_WEBHOOK_NAMESPACE", "value": space.namespace} in container["env"]
    security = container["securityContext"]
    assert (security["readOnlyRootFilesystem"], security["allowPrivilegeEscalation"]) == (
        False,
    ) * 2
    assert named(objects, "ServiceAccount", name)["metadata"]["annotations"] == role
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        called = named(objects, kind, name)["webhooks"][0]["clientConfig"]["service"]
        assert (
            named(objects, "Service", called["name"])["metadata"]["namespace"]
            == called["namespace"]
        )


async def test_printed_manifests_meet_the_restricted_level_and_follow_their_flags(space):
    world, team = space.world, space.namespace
    warn = {"metadata": {"labels": {"pod-security.kubernetes.io/warn": "restricted"}}}
    await space.kube.patch(Namespace.api, Key("", team), warn)
    flags = ["--image=mine:1", "-n", team, f"--namespaces={team}", "--env-from=database"]
    flags += ["--nats-secret=bus", "--no-crds", "--replicas=3"]
    program = ROOT / "examples/postgres-users/postgres_users.py"
    printed = (await world.kubebus("manifests", program, *flags)).stdout
    dry_run = ["--server-side", "--dry-run=server", "--validate=strict"]
    applied = await world.kubectl("apply", *dry_run, "-f-", stdin=printed)
    assert (applied.returncode, applied.stderr) == (0, "")

    objects = list(yaml.safe_load_all(printed))
    assert not {"CustomResourceDefinition", "Secret", "ConfigMap"} & {o["kind"] for o in objects}
    assert named(objects, "RoleBinding", "kubebus:postgres-users")["metadata"]["namespace"] == team
    wide = [o["metadata"]["name"] for o in objects if o["kind"] == "ClusterRoleBinding"]
    assert wide == ["kubebus:postgres-users:mirrored"]
    deployment = named(objects, "Deployment", "kubebus-postgres-users")
    container, spec = container_of(deployment), deployment["spec"]
    assert container["command"][2:] == ["/app/postgres_users.py", f"--namespaces={team}"]
    assert container["envFrom"] == [{"secretRef": {"name": "database"}}]
    login = spec["template"]["spec"]["volumes"][1]["secret"]["secretName"]
    assert (spec["replicas"], login) == (3, "bus")


@pytest.mark.parametrize("sinks", [[], ["https://*.example.com", "http://[::1]:*"]])
async def test_the_notifier_is_allowed_only_the_sinks_that_the_values_list(sinks):
    given = {"enabled": True} | ({"allowedSinks": sinks} if sinks else {})
    objects = await rendered("home", {"services": {"notifier": given}})
    flags = container_of(named(objects, "Deployment", "kubebus-notifier"))["args"]
    assert [each for each in flags if "sinks" in each] == [f"--allowed-sinks={s}" for s in sinks]
