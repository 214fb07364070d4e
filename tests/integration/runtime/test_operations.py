"""`ctx.ensure`, `ctx.confirm`, `ctx.record` and `kb.dry_run`, and the library page's program."""

import dataclasses
import json
from functools import partial

import pytest

import kubebus as kb
from kubebus.kube.client import opened, resource_path
from kubebus.kube.errors import Unreachable
from kubebus.kube.transport import Request
from kubebus.local.ports import free_port
from kubebus.testing import eventually
from kubebus_schemas.core.crd import custom_resource_definition
from kubebus_schemas.kinds import ConfigMap, Event, Secret
from tests.support.manual import program
from tests.support.widgets import WidgetStatus
from tests.support.world import BRIDGE

POLICIES, BINDINGS = (
    kb.Api("admissionregistration.k8s.io", "v1", f"ValidatingAdmission{kind}", plural, False)
    for kind, plural in [
        ("Policy", "validatingadmissionpolicies"),
        ("PolicyBinding", "validatingadmissionpolicybindings"),
    ]
)


def config_map(space, name, **data):
    return {"metadata": {"namespace": space.namespace, "name": name}, "data": data}


async def test_ensure_creates_once_and_refuses_a_foreign_object(world, space, widgets):
    async def reconcile(widget, ctx):
        manifest = config_map(space, widget.name, text=widget.spec.text)
        found = await ctx.ensure(ConfigMap, manifest, owned=widget.name != "unowned")
        return WidgetStatus(text=found.data["text"])

    for name in ("foreign", "unowned"):
        await world.kube.create(ConfigMap.api, config_map(space, name, text="theirs"))
    async with world.running(widgets.service(reconcile)):
        for name in ("new", "foreign", "unowned"):
            await widgets.create(name, text="first")
        await widgets.status("new", text="first")
        await widgets.edit("new", text="second")
        await widgets.status("new", text="first", observedGeneration=2, Ready="Reconciled")
        await widgets.status("foreign", Ready="ErrResourceExists")
        await widgets.status("unowned", text="theirs")


async def test_confirm_restarts_the_reconcile_until_the_object_is_as_expected(
    world, space, widgets
):
    started, passed = [], []

    async def reconcile(widget, ctx):
        started.append(widget)
        await ctx.confirm(ConfigMap, "blocker", lambda found: found is None)
        passed.append(widget)
        return WidgetStatus(size=1)

    blocker = await world.kube.create(ConfigMap.api, config_map(space, "blocker"))
    async with world.running(widgets.service(reconcile)):
        await widgets.create()
        await eventually(lambda: len(started) > 2)
        assert passed == []
        assert "status" not in await widgets.get()
        await world.kube.delete(ConfigMap.api, kb.Key.of(blocker))
        await widgets.status(size=1)


async def test_record_sets_conditions_and_records_events(world, space, widgets):
    async def reconcile(widget, ctx):
        ctx.record(
            kb.SetCondition("Sized", False, "TooSmall"), kb.RecordEvent("Shrunk", "to 0", True)
        )

    async def recorded():
        events = await world.kube.list(Event.api, space.namespace)
        assert [(each["type"], each["reason"]) for each in events] == [("Warning", "Shrunk")]

    async with world.running(widgets.service(reconcile, conditions=["Sized"])):
        await widgets.create()
        await widgets.status(Sized="TooSmall")
        await eventually(recorded)


async def test_dry_run_returns_a_refusal_and_raises_an_outage(world, space, tmp_path):
    attempt = partial(kb.dry_run, world.kube.create, ConfigMap.api)
    valid = config_map(space, "valid")
    assert await attempt(valid) is None
    assert await world.kube.get(ConfigMap.api, kb.Key.of(valid)) is None
    await world.kube.create(ConfigMap.api, valid)
    assert await attempt(valid) is None, "a name that is taken is no refusal"
    assert (await attempt(config_map(space, "Not A Name"))).code == 422

    kubeconfig = {
        "clusters": [{"name": "a", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}}],
        "users": [{"name": "a", "user": {"token": "unused"}}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "current-context": "a",
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    down = dataclasses.replace(world.settings, kubeconfig=str(tmp_path / "kubeconfig"))
    async with opened(down) as kube:
        with pytest.raises(Unreachable):
            await kb.dry_run(kube.create, ConfigMap.api, valid)


async def test_the_library_pages_program_works(world, space):
    example, key = program("library.md"), kb.Key(space.namespace, "shop")
    api = example.Database.api
    await world.cluster.install_crd(custom_resource_definition(example.Database))

    async def status(reason):
        stored = (await world.kube.get(api, key)).get("status", {})
        ready = [each for each in stored.get("conditions", ()) if each["type"] == "Ready"]
        assert [each["reason"] for each in ready] == [reason]
        return stored

    async def is_gone():
        return await world.kube.get(api, key) is None

    async with world.running(example.service):
        await world.kube.create(api, {"metadata": key._asdict(), "spec": {"node": "db-1"}})
        await eventually(partial(status, "NoAgent"))
        password = await world.kube.get(Secret.api, key)
        async with world.running(example.agent, agent_name="db-1"):
            assert (await eventually(partial(status, "Reconciled")))["freeBytes"] > 0
        assert (await world.kube.get(ConfigMap.api, key))["data"] == {"max_connections": "100"}
        await world.kube.patch(api, key, {"spec": {"settings": {"not a key": "1"}}})
        await eventually(partial(status, "InvalidSpec"))
        assert await world.kube.get(Secret.api, key) == password
        await world.kube.delete(api, key)
        await eventually(is_gone)
        assert await world.kube.get(ConfigMap.api, key) is None


async def test_a_policy_that_quotes_a_secret_leaks_nothing(world, space, widgets, caplog):
    """I8, for Secrets through `ctx` and `ctx.kube`, and for a kind with a secret field."""
    secret = {"metadata": widgets.key()._asdict(), "stringData": {"a": "hunter2"}}
    rules = [
        {"apiGroups": [group], "apiVersions": ["v1"], "operations": [verb], "resources": resources}
        for group, verb, resources in [
            ("", "CREATE", ["secrets"]),
            (widgets.api.group, "UPDATE", ["widgets", "widgets/status"]),
        ]
    ]
    here = {"matchLabels": {"kubernetes.io/metadata.name": space.namespace}}
    quoting = {
        "expression": "has(object.spec) && !has(object.spec.password)",
        "messageExpression": "'bad: ' + (has(object.spec) ? object.spec.password : object.data.a)",
    }
    specs = {
        POLICIES: {
            "matchConstraints": {"resourceRules": rules, "namespaceSelector": here},
            "validations": [quoting],
        },
        BINDINGS: {"policyName": space.namespace, "validationActions": ["Deny"]},
    }
    for api, spec in specs.items():
        await world.kube.create(api, {"metadata": {"name": space.namespace}, "spec": spec})

    async def quoted():
        path, body = resource_path(Secret.api, space.namespace), json.dumps(secret).encode()
        with pytest.raises(kb.ApiError) as refusal:
            await world.kube.transport.call(Request("POST", path, {"dryRun": "All"}, body))
        return refusal.value.message.partition("bad: ")[2]

    async def refused():
        assert await kb.dry_run(world.kube.create, Secret.api, secret)

    async def reconcile(widget, ctx):
        if widget.name == "kube":
            await ctx.kube.create(Secret.api, secret)
        elif widget.name != "status":
            await getattr(ctx, widget.name)(Secret, secret)

    await eventually(refused)
    value, names = await quoted(), ["create", "apply", "kube"]
    async with world.running(widgets.service(reconcile, owns=[Secret])):
        for name in names:
            await widgets.create(name)
        await widgets.create("status", password="hunter3")
        shown = [await widgets.status(name, Ready="ReconcileFailed") for name in names]
        shown += await space.event("StatusRefused")
    with pytest.raises(kb.ApiError) as refusal:
        await widgets.edit("status", size=1)
    shown.append(vars(refusal.value) | {"args": refusal.value.args})
    assert all("admission policies" in str(each) for each in shown)
    logs = caplog.text + world.replicas(BRIDGE)[0].log.read_text()
    everything = f"{shown} {logs} {await world.kube.list(Event.api, space.namespace)}"
    assert value not in everything
    assert "hunter3" not in everything
