"""Whose status, CRD, finalizer and children a controller may change."""

import signal
import sys
import time
from typing import ClassVar

import pytest
from msgspec.structs import replace

import kubebus as kb
from kubebus.testing import eventually
from kubebus_schemas.core.crd import custom_resource_definition
from kubebus_schemas.k8s import core_v1
from kubebus_schemas.kinds import ConfigMap, CustomResourceDefinition
from tests.support.sets import conditions
from tests.support.widgets import WidgetStatus, copy_size
from tests.support.world import BRIDGE

FINALIZER = "test.dev/outside"
NOT_READY = {"type": "Ready", "status": "False", "reason": "Issuing"}
PARTIAL_TYPE = """
from typing import ClassVar
import kubebus as kb

class Widget(kb.Object):
    api: ClassVar = kb.Api("{group}", "v1", "Widget", "widgets")
    external: ClassVar = {external}
    status: kb.Status = kb.Status()

widgets = kb.Controller(Widget)
widgets.reconciler(lambda widget, ctx: print(widget.name))
"""
KOPF_OPERATOR = """
import kopf

@kopf.on.login()
def login(**kwargs):
    return kopf.login_with_kubeconfig(**kwargs)

@kopf.on.create("{group}", "v1", "widgets")
def create(patch, **_):
    patch.status["text"] = "from kopf"

@kopf.on.delete("{group}", "v1", "widgets")
def delete(**_):
    pass
"""


async def write_status(widgets, status, manager="their-operator", name="a"):
    identity = {"apiVersion": widgets.api.api_version, "kind": "Widget"}
    await widgets.kube.patch(
        widgets.api,
        widgets.key(name),
        identity | {"status": status},
        type="apply",
        subresource="status",
        manager=manager,
    )


async def replace_crd(widgets, edit):
    api, key = CustomResourceDefinition.api, kb.Key("", widgets.api.resource)
    stored = await widgets.kube.get(api, key)
    edit(stored)
    await widgets.kube.replace(api, stored)


async def is_gone(widgets, name="a"):
    return await widgets.get(name) is None


async def only_prints(widget, ctx):
    print(widget.name)


async def test_another_managers_status_stays_until_the_controller_takes_over(
    world, widgets, caplog
):
    await widgets.create()
    await write_status(widgets, {"conditions": [NOT_READY]})
    before, target = (
        await widgets.get(),
        [f"{widgets.api.resource}/a", "-n", widgets.space.namespace],
    )
    why = "the field manager 'their-operator' owns condition Ready"
    async with world.running(widgets.service(only_prints)):
        (event,) = await widgets.space.event("StatusConflict")
        assert why in event["message"]
        assert "takes_over=True" in event["message"]
        await eventually(lambda: why in caplog.text)
        assert why in (await world.kubebus("describe", *target)).stdout
        waited = await world.kubebus("wait", *target, "--for=condition=Ready", "--timeout=0s")
        assert why in waited.stderr
        assert await widgets.get() == before
    async with world.running(widgets.service(only_prints, takes_over=True)):
        await widgets.status(Ready="Reconciled")


async def test_a_controller_that_wrote_first_stops_once_the_owner_writes(world, widgets):
    async with world.running(widgets.service()):
        await widgets.create(size=1)
        await widgets.status(Ready="Reconciled")
        await write_status(widgets, {"conditions": [NOT_READY]})
        await widgets.space.event("StatusConflict")
        before = await widgets.get()
        await world.stop(BRIDGE)
        await world.start(BRIDGE)

        async def is_refused():
            described = await world.describe(widgets.api, widgets.key())
            return any("'their-operator' owns" in each.blocker for each in described.waiting)

        await eventually(is_refused)
        assert await widgets.get() == before


async def test_another_tools_own_condition_stops_nothing(world, widgets):
    async def reconcile(widget, ctx):
        ctx.ready(widget.spec.size != 2, otherwise="TooLarge")

    async with world.running(widgets.service(reconcile)):
        await widgets.create(size=1)
        listed = (await widgets.status(Ready="Reconciled"))["conditions"]
        audited = {"type": "Audited", "status": "True", "reason": "Passed"}
        await write_status(widgets, {"conditions": [*listed, audited]})
        await widgets.edit(size=2)
        status = await widgets.status(Ready="TooLarge", Audited="Passed", observedGeneration=2)
        listed = [each for each in status["conditions"] if each != audited]
        await write_status(widgets, {"conditions": [*listed, audited | {"reason": "Again"}]})
        await world.describe(widgets.api, widgets.key())  # it waits for the feed
        await world.stop(BRIDGE)
        await widgets.edit(size=3)
        await world.start(BRIDGE)
        await widgets.status(Ready="Reconciled", Audited="Again", observedGeneration=3)


async def test_an_external_kind_is_read_like_our_own_and_never_written(world, widgets):
    class Theirs(widgets.kind):
        external: ClassVar = True

    seen, controller = [], kb.Controller(Theirs)

    @controller.reconciler
    async def reconcile(widget, ctx):
        seen.append(widget.status.reason("Ready"))

    async with world.running(kb.Service(widgets.tag, controller)):
        await widgets.create()
        await eventually(lambda: seen == [None])
        await write_status(widgets, {"conditions": [NOT_READY]})
        await eventually(lambda: seen == [None, "Issuing"])
    assert (await widgets.get())["status"] == {"conditions": [NOT_READY]}


async def test_no_crd_is_printed_that_would_empty_another_projects_objects(
    world, widgets, tmp_path
):
    await replace_crd(widgets, lambda crd: crd["metadata"].pop("annotations"))
    path = tmp_path / "theirs.py"
    path.write_text(PARTIAL_TYPE.format(group=widgets.api.group, external=False))
    for command in (["crds"], ["manifests", "--image=a", "-n", "a"]):
        refused = await world.kubebus(*command, path)
        assert (refused.returncode, refused.stdout) == (1, "")
        assert "would drop spec" in refused.stderr
        assert "set `external = True` on Widget" in refused.stderr
    assert widgets.api.resource in (await world.kubebus("crds", path, "--replace")).stdout
    path.write_text(PARTIAL_TYPE.format(group=widgets.api.group, external=True))
    printed = await world.kubebus("crds", path)
    assert (printed.returncode, printed.stdout) == (0, "")


async def test_status_is_stored_without_a_status_subresource(world, widgets):
    runs = []

    async def reconcile(widget, ctx):
        runs.append(widget.spec.size)
        return WidgetStatus(size=widget.spec.size, text=str(time.time()))

    async def settles(size):
        stored = await widgets.get()
        status = stored.get("status", {})
        assert status.get("size") == size
        assert status["observedGeneration"] == stored["metadata"]["generation"]
        return stored

    await world.kube.delete(CustomResourceDefinition.api, kb.Key("", widgets.api.resource))
    definition = custom_resource_definition(widgets.kind)
    del definition["spec"]["versions"][0]["subresources"]

    async def crd_is_gone():
        return not await world.kube.get(CustomResourceDefinition.api, kb.Key.of(definition))

    await eventually(crd_is_gone)
    await world.cluster.install_crd(definition)
    target = [f"{widgets.api.resource}/a", "-n", widgets.space.namespace]
    async with world.running(widgets.service(reconcile)):
        await widgets.create(size=1)
        await eventually(lambda: settles(1))
        await widgets.edit(size=2)
        stored = await eventually(lambda: settles(2))
        waited = await world.kubebus("wait", *target, "--for=condition=Ready", "--timeout=60s")
        assert waited.returncode == 0, waited.stderr
        assert await widgets.get() == stored
    assert runs == [1, 2]


async def test_a_renamed_service_replaces_the_old_reporter_at_once(world, widgets):
    async def reconcile(widget, ctx):
        await ctx.apply(ConfigMap.named("child", data={"size": str(widget.spec.size)}))
        return await copy_size(widget, ctx)

    async with world.running(widgets.service(reconcile, name="-old", owns=[ConfigMap])):
        await widgets.create(size=1)
        await widgets.status(size=1)
    await widgets.edit(size=2)
    wait = ["wait", f"{widgets.api.resource}/a", "-n", widgets.space.namespace]
    waited = await world.kubebus(*wait, "--for=condition=Ready", "--timeout=0s")
    assert f"generation 1, not 2 (waiting for {widgets.tag}-old)" in waited.stderr
    async with world.running(widgets.service(reconcile, name="-new", owns=[ConfigMap])):
        waited = await world.kubebus(*wait, "--for=condition=Ready", "--timeout=20s")
        assert waited.returncode == 0, waited.stderr
    assert (await world.kube.get(ConfigMap.api, widgets.key("child")))["data"] == {"size": "2"}


async def test_an_object_that_left_the_selector_is_cleaned_up_by_its_own_service(world, widgets):
    cleaned = []

    def service(tier):
        async def cleanup(widget, ctx):
            cleaned.append((tier, widget.name))

        selector = kb.LabelSelector({"tier": tier})
        return widgets.service(name=tier, cleanup=cleanup, finalizer=FINALIZER, selector=selector)

    async def set_tier(name, tier):
        labels = {"metadata": {"labels": {"tier": tier}}}
        await world.kube.patch(widgets.api, widgets.key(name), labels)

    async with world.running(service("gold")), world.running(service("silver")):
        for name in ("a", "b"):
            await widgets.create(name, size=1)
            await set_tier(name, "gold")
            await widgets.status(name, size=1)
        await set_tier("a", None)
        await widgets.edit(size=2)
        await widgets.edit("b", size=2)
        await widgets.status("b", size=2)
        assert (cleaned, (await widgets.get())["status"]["size"]) == ([], 1)
        for name in ("a", "b"):
            await world.kube.delete(widgets.api, widgets.key(name))
            await eventually(lambda name=name: is_gone(widgets, name))
        await widgets.create("c", size=1)
        await set_tier("c", "gold")
        await widgets.status("c", size=1)
    async with world.running(service("silver")):
        await world.kube.delete(widgets.api, widgets.key("c"))
        (event,) = await widgets.space.event("CleanupSkipped")
        assert f"{widgets.tag}gold, which is not running" in event["message"]
        assert set(cleaned) == {("gold", "a"), ("gold", "b")}
        await set_tier("c", "silver")
        await eventually(lambda: is_gone(widgets, "c"))


@pytest.mark.parametrize("write", ["apply", "create", "ensure"])
async def test_a_child_in_another_namespace_is_refused(world, widgets, write):
    async def reconcile(widget, ctx):
        await getattr(ctx, write)(ConfigMap, {"metadata": elsewhere._asdict()})

    elsewhere = kb.Key("default", widgets.tag)
    async with world.running(widgets.service(reconcile, owns=[ConfigMap])):
        await widgets.create()
        status = await widgets.status(Stalled="InvalidChild")
    assert "parent_namespace_label" in conditions(status)["Ready"]["message"]
    assert await world.kube.get(ConfigMap.api, elsewhere) is None


async def test_prune_keeps_a_child_however_it_is_named_or_refuses(world, widgets):
    namespace, refusals = widgets.space.namespace, set()

    async def reconcile(widget, ctx):
        made = [await ctx.apply(ConfigMap.named(name)) for name in "abcde" if not widget.spec.size]
        if not made:
            for wrong in ("a", [{"name": "a"}], ["x/y/a"], widgets.key()):
                with pytest.raises(kb.KubebusError, match="`keep`") as refusal:
                    await ctx.prune(ConfigMap, keep=wrong)
                refusals.add(str(refusal.value))
            keep = ["a", f"{namespace}/b", widgets.key("c"), await ctx.child(ConfigMap, "d")]
            await ctx.prune(ConfigMap, keep=iter([*keep, "elsewhere/e"]))
        return WidgetStatus(text="".join(each.name for each in await ctx.children(ConfigMap)))

    async with world.running(widgets.service(reconcile, owns=[ConfigMap])):
        await widgets.create()
        await widgets.status(text="abcde")
        await widgets.edit(size=1)
        await widgets.status(text="abcd")
    assert len(refusals) == 4


async def test_of_two_services_that_apply_one_child_the_second_is_refused(world, widgets):
    def service(name):
        async def reconcile(widget, ctx):
            await ctx.apply(ConfigMap.named("child", data={"by": name}))
            ctx.condition(name, True, "Applied")

        part = {"conditions": [name], "status_fields": []}
        return widgets.service(reconcile, name=name.lower(), owns=[ConfigMap], **part)

    async with world.running(service("First")):
        await widgets.create()
        await widgets.status(First="Applied")
        before = await world.kube.get(ConfigMap.api, widgets.key("child"))
        async with world.running(service("Second")):
            status = await widgets.status(Second="AppliedByAnother")
        assert f"{widgets.tag}first" in conditions(status)["Second"]["message"]
        assert await world.kube.get(ConfigMap.api, widgets.key("child")) == before


async def test_a_child_is_adopted_only_when_asked_and_never_from_another_owner(world, widgets):
    async def reconcile(widget, ctx):
        port = core_v1.ServicePort(port=80, name=widget.name)
        spec = core_v1.ServiceSpec(ports=[port], publish_not_ready_addresses=False)
        await ctx.apply(core_v1.Service.named("web", spec=spec), adopt=bool(widget.spec.size))

    manifest = {"metadata": widgets.key("web")._asdict(), "spec": {"ports": [{"port": 80}]}}
    original = await world.kube.create(core_v1.Service.api, manifest)
    async with world.running(widgets.service(reconcile, owns=[core_v1.Service])):
        owner = await widgets.create()
        await widgets.status(Ready="ErrResourceExists")
        await widgets.edit(size=1)
        await widgets.status(Ready="Reconciled")
        await widgets.create("b", size=1)
        await widgets.status("b", Ready="ErrResourceExists")
    stored = await world.kube.get(core_v1.Service.api, widgets.key("web"))
    assert stored["spec"]["clusterIP"] == original["spec"]["clusterIP"]
    assert stored["spec"]["ports"][0]["name"] == "a"
    assert [each["uid"] for each in stored["metadata"]["ownerReferences"]] == [
        owner["metadata"]["uid"]
    ]


async def test_a_child_that_was_read_can_be_edited_and_applied(world, widgets):
    async def reconcile(widget, ctx):
        child = await ctx.child(ConfigMap, "child") or ConfigMap.named("child")
        child = await ctx.apply(replace(child, data={"size": str(widget.spec.size)}))
        return WidgetStatus(text=child.data["size"], size=len(child.metadata.owner_references))

    async with world.running(widgets.service(reconcile, owns=[ConfigMap])):
        await widgets.create(size=1)
        await widgets.status(text="1")
        await widgets.edit(size=2)
        await widgets.status(text="2", size=1, Ready="Reconciled")


async def test_objects_of_a_kopf_operator_are_taken_over_as_the_docs_say(world, widgets, tmp_path):
    finalizer, cleaned = "kopf.zalando.org/KopfFinalizerMarker", []

    async def reconcile(widget, ctx):
        return WidgetStatus(text="from kubebus")

    async def cleanup(widget, ctx):
        cleaned.append(widget.name)

    (path := tmp_path / "operator.py").write_text(KOPF_OPERATOR.format(group=widgets.api.group))
    command = [sys.executable, "-P", "-m", "kopf", "run", "--standalone", path]
    command += ["--namespace", widgets.space.namespace]
    kopf = world.cluster.group.spawn("kopf", command, world.cluster.environment())
    try:
        for name in ("a", "deleted-meanwhile"):
            await widgets.create(name)
            await widgets.status(name, text="from kopf")
    finally:
        await kopf.stop(signal.SIGKILL)
    assert (await widgets.get())["metadata"]["finalizers"] == [finalizer]
    await world.kube.delete(widgets.api, widgets.key("deleted-meanwhile"))
    service = widgets.service(reconcile, cleanup=cleanup, finalizer=finalizer, takes_over=True)
    async with world.running(service):
        await widgets.status(text="from kubebus", Ready="Reconciled")
        await world.kube.delete(widgets.api, widgets.key())
        for name in ("a", "deleted-meanwhile"):
            await eventually(lambda name=name: is_gone(widgets, name))
    assert set(cleaned) == {"a", "deleted-meanwhile"}
