"""I6: each part of a status has one writer. I7: at rest nothing is written."""

import msgspec
import pytest

import kubebus as kb
from kubebus.bus.ordered_consumer import read_all
from kubebus.testing import eventually
from kubebus_schemas.apis.kusionstack.pod_lifecycle import TO_DELETE
from kubebus_schemas.core.objects import Key
from kubebus_schemas.wire.reports import Report, ReportMessage
from kubebus_schemas.wire.subjects import key_tokens, resource_tokens
from kubebus_services.collaset.scale import service as scale
from tests.support.sets import conditions, template
from tests.support.widgets import WidgetStatus
from tests.support.witness import tapped
from tests.support.world import BRIDGE, SERVICES, SUBJECTS


def report_subject(widgets, service, name="a"):
    resource = resource_tokens(widgets.api.group, "widgets")
    return SUBJECTS.reports.subject(resource, key_tokens(widgets.key(name)), service)


async def post(world, widgets, service, uid, generation, **fields):
    report = Report(service, uid, generation, owned_fields=tuple(fields), fields=fields)
    async with world.stream(SUBJECTS.reports) as client:
        body = msgspec.json.encode(ReportMessage(widgets.key(), report))
        await client.put(report_subject(widgets, service), body)


async def test_a_report_removes_what_it_wrote_and_keeps_what_others_did(world, widgets):
    async def reconcile(widget, ctx):
        if widget.spec.size:
            ctx.condition("Large", True, "Measured")
            return WidgetStatus(size=widget.spec.size, detail={"kept": "1", "dropped": "2"})
        return WidgetStatus(detail={"kept": "1"})

    declaration = {"status_fields": ["size", "detail"], "conditions": ["Ready", "Large"]}
    async with world.running(widgets.service(reconcile, **declaration)):
        await widgets.create(size=3)
        before = await widgets.status(size=3, Large="Measured")
        foreign = {"type": "Audited", "status": "True", "reason": "ByOthers"}
        patch = {"status": {"text": "by hand", "conditions": [foreign, *before["conditions"]]}}
        await world.kube.patch(widgets.api, widgets.key(), patch, subresource="status")
        await widgets.edit(size=0)
        after = await widgets.status(observedGeneration=2)

        assert after == {
            "observedGeneration": 2,
            "text": "by hand",
            "detail": {"kept": "1"},
            "conditions": [foreign, conditions(before)["Ready"]],
        }
        tampered = {"status": {"detail": {"kept": "tampered"}}}
        await world.kube.patch(widgets.api, widgets.key(), tampered, subresource="status")
        await widgets.space.event("StatusConflict")
        removed = {"status": {"detail": None}}
        await world.kube.patch(widgets.api, widgets.key(), removed, subresource="status")
        await widgets.status(detail={"kept": "1"})
    async with world.running(widgets.service(reconcile, takes_over=True, **declaration)):
        await world.kube.patch(widgets.api, widgets.key(), tampered, subresource="status")
        await widgets.status(detail={"kept": "1"})


@pytest.mark.parametrize("fault", ["another uid", "an older generation"])
async def test_a_report_that_is_out_of_date_is_dropped(world, widgets, fault):
    async def silent(widget, ctx):
        pass

    # The service only declares the kind: its absent co-writer keeps observedGeneration unset.
    async with world.running(
        widgets.service(silent, status_fields=[], writers=[widgets.tag, "absent"])
    ):
        await widgets.create()
        uid = (await widgets.edit(size=1))["metadata"]["uid"]
        await post(world, widgets, "sizer", uid, 2, size=2)
        await widgets.status(size=2)

        late = ("other", 2) if fault == "another uid" else (uid, 1)
        await post(world, widgets, "sizer", *late, size=99)
        await post(world, widgets, "barrier", uid, 2, text="merged")
        await widgets.status(text="merged", size=2)


async def test_a_change_of_message_alone_waits_for_another_change(world, widgets):
    async def reconcile(widget, ctx):
        ctx.report(WidgetStatus(size=widget.spec.size))
        raise kb.Waiting("Busy", widget.labels.get("message", "first"))

    async with tapped(world) as tap, world.running(widgets.service(reconcile)):
        await widgets.create()
        await widgets.status(Ready="Busy")
        labelled = {"metadata": {"labels": {"message": "second"}}}
        await world.kube.patch(widgets.api, widgets.key(), labelled)

        async def reported():
            (part,) = (await world.describe(widgets.api, widgets.key())).services
            assert part.report.conditions[0]["message"] == "second"

        await tap.sees(widgets.subject(), lambda data: bool(data["labels"]))
        await eventually(reported)
        await widgets.create("barrier")
        await widgets.status("barrier", Ready="Busy")
        assert conditions(await widgets.status())["Ready"]["message"] == "first"
        await widgets.edit(size=1)
        assert conditions(await widgets.status(size=1))["Ready"]["message"] == "second"


async def test_a_deleted_objects_report_is_removed_and_its_name_can_return(world, widgets):
    async with tapped(world) as tap, world.running(widgets.service()):
        first = await widgets.create(size=1)
        await widgets.status(size=1)
        await world.kube.delete(widgets.api, widgets.key())

        async def erased():
            async with world.stream(SUBJECTS.reports) as client:
                assert await read_all(client, [report_subject(widgets, "*")]) == {}

        await eventually(erased)
        await widgets.create(size=2)
        await tap.sees(widgets.subject(), lambda data: data["status"].get("size") == 2)
    deletions = [e for e in tap.events(widgets.subject()) if e["type"].endswith("deleted.v1")]
    assert [event["data"]["uid"] for event in deletions] == [first["metadata"]["uid"]]


@pytest.mark.parametrize("wipe", [False, True])
async def test_restarting_everything_writes_nothing(space, world, wipe):
    await space.running()
    await space.edit(template=template("app:v2"))
    status = await space.settled()
    await space.status(currentRevision=status["updatedRevision"])
    doomed = template(name="stalled")
    doomed["metadata"]["labels"][TO_DELETE] = "true"
    await space.create("stalled", template=doomed)
    await space.status("stalled", Scale="InvalidSpec", Update="InvalidSpec")

    async def both_services_have_warned():
        assert len(await space.event("InvalidSpec")) == 2

    await eventually(both_services_have_warned)
    for view in (each for each in scale.controller.views if each.route.by == "name"):
        for name in ("web", "stalled"):  # or a refused write would be its way to catch up
            await world.mirrored(view, Key(space.namespace, name))

    await world.kill(*SERVICES)
    mark = world.audit_mark()
    await world.restart_nats(wipe=wipe)
    await world.start(*SERVICES)

    async def both_sets_were_reconciled():
        for name in ("web", "stalled"):
            try:
                described = await world.describe(space.api, Key(space.namespace, name))
            except kb.KubebusError as error:
                raise AssertionError(str(error)) from None
            assert len(described.stored.reporters) == 2
        for service in (await world.overview()).services:
            for replica in service.live if service.name != "bridge" else ():
                assert replica.activity.reconciles
                assert not replica.activity.queued

    await eventually(both_sets_were_reconciled)
    assert world.writes(mark, space.namespace) == []


async def test_an_unfinished_pass_vouches_for_nothing_of_an_earlier_generation(world, widgets):
    async def reconcile(widget, ctx):
        if widget.spec.size:
            raise kb.Waiting("Busy", "not yet", condition="Sized")
        for type in ("Sized", "Checked"):
            ctx.condition(type, True, "Done")

    service = widgets.service(reconcile, conditions=["Ready", "Sized", "Checked"])
    async with world.running(service):
        await widgets.create()
        await widgets.status(Checked="Done")
        await widgets.edit(size=1)
        status = await widgets.status(observedGeneration=2)
    held = {type: each["status"] for type, each in conditions(status).items()}
    assert held == {"Ready": "False", "Sized": "False", "Checked": "Unknown"}


async def test_a_pass_that_sets_no_field_keeps_the_stored_ones(world, widgets):
    async def reconcile(widget, ctx):
        return None

    await widgets.create()
    restored = {"status": {"text": "kept", "observedGeneration": 40}}
    await world.kube.patch(widgets.api, widgets.key(), restored, subresource="status")
    async with world.running(widgets.service(reconcile)):
        await widgets.status(text="kept", Ready="Reconciled", observedGeneration=1)


async def test_a_renamed_service_takes_over_and_the_old_name_leaves_the_feed(world, widgets):
    await world.stop(BRIDGE)
    world.spawn_custom(BRIDGE, env={"KUBEBUS_VIEW_EXPIRY_SECONDS": "5"})
    async with world.running(widgets.service(name="-a")):
        await widgets.create(size=1)
        await widgets.status(size=1)
    renamed = widgets.service(name="-b")
    async with tapped(world) as tap, world.running(renamed):
        await widgets.edit(size=2)
        await widgets.status(size=2, observedGeneration=2)
        alone = [{"service": renamed.name, "generation": 2}]
        await tap.sees(widgets.subject(), lambda data: data["reporters"] == alone)
