"""The notifier, against webhooks and an Alertmanager that the tests start on loopback."""

import asyncio
import base64
import contextlib
import json
import shutil

import aiohttp
import pytest
from cloudevents.core.formats.json import JSONFormat
from standardwebhooks import Webhook

import kubebus as kb
from kubebus.local.ports import free_port
from kubebus.testing import eventually
from kubebus_schemas.apis.notifications import DeliveryCheckpoint, StatusSubscription
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.kinds import Secret
from kubebus_services.notifier.service import Options, service
from tests.integration.feed.test_outside_tools import fail_if_negative
from tests.support.sets import AVAILABLE, conditions, labels_of, template
from tests.support.sinks import serving_sink
from tests.support.witness import tapped
from tests.support.world import BRIDGE

API, NOTIFIER = StatusSubscription.api, "notifier"
OFFLINE = "podopslifecycle.kusionstack.io/stay-offline"


class Subscriptions:
    def __init__(self, widgets):
        self.widgets, self.space, self.kube = widgets, widgets.space, widgets.kube

    async def create(self, name="alerts", sink=None, **spec):
        spec = {"resources": [self.widgets.api.resource], "conditions": ["Ready"]} | spec
        spec["sink"] = {"url": sink} if isinstance(sink, str) else sink
        await self.kube.create(API, {"metadata": self.space.key(name)._asdict(), "spec": spec})

    async def status(self, reason="Delivering", name="alerts", **fields):
        async def check():
            stored = await self.kube.get(API, self.space.key(name))
            ready = conditions(stored["status"]).get("Ready", {})
            assert ready.get("observedGeneration") == stored["metadata"]["generation"]
            assert ready["reason"] == reason, ready
            assert {each: stored["status"].get(each) for each in fields} == fields
            return stored["status"] | ready

        return await eventually(check)

    async def resize(self, name, size):
        widgets = self.widgets
        await (widgets.edit if await widgets.get(name) else widgets.create)(name, size=size)
        await widgets.status(name, Ready="Negative" if size < 0 else "Reconciled")


@pytest.fixture
async def subscriptions(widgets):
    yield Subscriptions(widgets)
    for each in await widgets.kube.list(API, widgets.space.namespace):
        await widgets.kube.delete(API, kb.Key.of(each))


@pytest.fixture
async def sink():
    async with serving_sink() as sink:
        yield sink


@contextlib.asynccontextmanager
async def notifying(world, widgets, *allowed):
    async with (
        world.running(widgets.service(fail_if_negative)),
        world.running(service, options=Options(allowed)),
    ):
        yield


def transitions(sink):
    events = [each.json for each in sink.distinct()]
    return [
        (each["data"]["name"], "deleted")
        if "deleted" in each["type"]
        else (each["data"]["name"], conditions(each["data"]["status"])["Ready"]["status"])
        for each in events
    ]


async def test_each_failure_and_recovery_arrives_through_a_500_a_restart_and_a_wiped_bus(
    world, widgets, subscriptions, sink
):
    expected = []

    async def change(name, size):
        await subscriptions.resize(name, size)
        expected.append((name, str(size >= 0)))

    async def all_arrived():
        await eventually(lambda: len(sink.distinct()) >= len(expected))
        assert transitions(sink) == expected

    def start():
        world.spawn_custom(NOTIFIER, f"--allowed-sinks={sink.url}")

    start()
    async with world.running(widgets.service(fail_if_negative)):
        await subscriptions.create(sink=sink.url)
        await subscriptions.status()
        await change("a", -1)
        await all_arrived()
        await widgets.edit("a", size=-2)  # a new message, but no new status

        sink.fail_with(500)
        await change("a", 1)
        await change("b", -1)
        status = await subscriptions.status("SinkFailing", pending=2)
        assert status["message"] == "the sink answered 500 Internal Server Error"

        # What is unsent is now only in the checkpoint.
        await world.kill(NOTIFIER)
        await world.restart_nats(wipe=True)
        await change("b", 1)
        sink.answer = None
        start()
        await all_arrived()
        assert (await subscriptions.status(pending=0))["lastDeliveryTime"]

        await world.stop(NOTIFIER)
        for size in (-1, 1, -1):
            async with tapped(world, widgets.subject()) as tap:
                await change("a", size)
                await eventually(lambda tap=tap: bool(tap.messages))
        start()
        await all_arrived()

        # The deletion of a failing object is sent even if the bus has lost it.
        await world.stop(BRIDGE)
        await world.kube.delete(widgets.api, widgets.key("a"))
        await world.restart_nats(wipe=True)
        await world.start(BRIDGE)
        expected.append(("a", "deleted"))
        await all_arrived()
        await change("b", -1)
        await all_arrived()
    assert len({each.headers["Idempotency-Key"] for each in sink.attempts}) == len(expected)


@pytest.mark.smoke
async def test_a_sink_gets_signed_cloudevents_of_its_namespace_and_selector_and_no_secret_leaks(
    world, space, widgets, subscriptions, sink, caplog
):
    key = f"whsec_{base64.b64encode(b'0123456789abcdef01234567').decode()}"
    values = {"url": f"{sink.url}/hush\n", "headers": "Authorization: Bearer hush\r\n"}
    secret = {"metadata": space.key("hook")._asdict(), "stringData": values | {"signingKey": key}}
    await world.kube.create(Secret.api, secret)
    async with notifying(world, widgets, sink.url), tapped(world, "kubebus.>") as tap:
        selector = {"matchLabels": {"team": "a"}}
        await subscriptions.create(sink={"secretRef": {"name": "hook"}}, selector=selector)
        await subscriptions.status()
        sink.fail_with(503)
        for namespace, team in (("default", "a"), (space.namespace, "b"), (space.namespace, "a")):
            metadata = {"namespace": namespace, "name": team, "labels": {"team": team}}
            await world.kube.create(widgets.api, {"metadata": metadata, "spec": {"size": -1}})
        await subscriptions.status("SinkFailing")
        sink.answer = None
        await subscriptions.status()
    (received,) = sink.distinct()
    event = Webhook(key).verify(received.body, dict(received.headers))
    assert JSONFormat().read(None, received.body).get_subject() == f"{space.namespace}/a"
    assert (received.path, received.headers["Authorization"]) == ("/hush", "Bearer hush")
    assert received.headers["Content-Type"].startswith("application/cloudevents+json")
    assert event["type"] == "kubebus.status.changed.v1"
    shown = b"".join(each.data for each in tap.messages).decode(errors="replace") + caplog.text
    assert "SinkFailing" in shown
    assert [each for each in ("hush", "private answer", key) if each in shown] == []


async def test_a_slow_sink_delays_no_other_and_a_restart_at_rest_writes_nothing(
    world, space, widgets, subscriptions, sink
):
    async def hang(received):
        if received.path == "/slow":
            await asyncio.Future()

    sink.answer = hang
    slow = [f"slow-{number}" for number in range(20)]  # more than the namespace has workers
    async with notifying(world, widgets, sink.url):
        for name in slow:
            await subscriptions.create(name, sink=f"{sink.url}/slow")
        await subscriptions.create(sink={"url": f"{sink.url}/chat", "format": "Slack"})
        for name in (*slow, "alerts"):
            await subscriptions.status(name=name)
        for size in (-1, 1):
            await subscriptions.resize("a", size)
        await eventually(lambda: len(sink.accepted) == 2)
        assert len(sink.attempts) == len(slow) + 2, "a slow request timed out first"
        for name in slow:
            await world.kube.delete(API, space.key(name))

        async def is_at_rest():
            stored = await world.kube.list(DeliveryCheckpoint.api, space.namespace)
            return len(stored) == 1 and "lastDeliveryTime" in await subscriptions.status()

        await eventually(is_at_rest)
    assert [each.json["text"] for each in sink.accepted] == [
        f"Widget {space.namespace}/a is failing: Ready=False (Negative: -1 is below zero)",
        f"Widget {space.namespace}/a has recovered: Ready=True (Reconciled)",
    ]
    mark = world.audit_mark()
    async with notifying(world, widgets, sink.url):

        async def has_reconciled():
            replicas = (await world.overview()).service(NOTIFIER).replicas
            return any(each.activity.reconciles for each in replicas)

        await eventually(has_reconciled)
    assert (world.writes(mark, space.namespace), len(sink.accepted)) == ([], 2)


async def test_only_allowed_sinks_are_contacted_and_each_mistake_is_reported(
    world, space, widgets, subscriptions, sink
):
    async with (
        serving_sink() as forbidden,
        serving_sink() as allowed,
        notifying(world, widgets, f"{sink.url}/team", allowed.url),
    ):
        secret = {"metadata": space.key("hook")._asdict(), "stringData": {"headers": "X-Key: k"}}
        await world.kube.create(Secret.api, secret)
        mistakes = {
            "port": ("SinkNotAllowed", {"sink": forbidden.url}),
            "path": ("SinkNotAllowed", {"sink": f"{sink.url}/team/../other"}),
            "secret": ("SecretNotFound", {"sink": {"secretRef": {"name": "none"}}}),
            "no-url": ("InvalidSink", {"sink": {"secretRef": {"name": "hook"}}}),
            "typo": ("ResourceNotOnFeed", {"sink": allowed.url, "resources": ["widgets"]}),
        }
        for name, (_, spec) in mistakes.items():
            await subscriptions.create(name, **spec)
        with pytest.raises(kb.ApiError, match="put a login in the Secret"):
            await subscriptions.create(sink=sink.url.replace("//", "//user:password@"))
        sink.fail_with(307, Location=forbidden.url)
        await subscriptions.create(
            sink={"url": f"{sink.url}/team/x", "secretRef": {"name": "hook"}}
        )
        await subscriptions.resize("a", -1)
        assert "not an allowed sink" in (await subscriptions.status("SinkFailing"))["message"]
        for name, (reason, _) in mistakes.items():
            await subscriptions.status(reason, name)
        sink.fail_with(308, Location=f"{allowed.url}/moved")
        await subscriptions.status()
    assert (forbidden.attempts, {each.path for each in sink.attempts}) == ([], {"/team/x"})
    (moved,) = allowed.attempts
    assert (sink.attempts[0].headers["X-Key"], moved.headers.get("X-Key")) == ("k", None)


@pytest.fixture
async def alertmanager(world, tmp_path):
    program = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
    if not program:
        pytest.skip("install the package prometheus-alertmanager")
    config = {"route": {"receiver": "none"}, "receivers": [{"name": "none"}]}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    flags = [f"--config.file={tmp_path}/config.yaml", f"--storage.path={tmp_path}"]
    flags += [f"--web.listen-address={address}", "--cluster.listen-address="]
    child = world.cluster.group.spawn("alertmanager", [program, *flags], {})
    yield f"http://{address}"
    await child.stop()


async def test_a_real_alertmanager_fires_for_an_outage_and_not_for_a_start_or_a_rollout(
    world, space, subscriptions, alertmanager
):
    async def firing(*expected):
        try:
            async with aiohttp.request("GET", f"{alertmanager}/api/v2/alerts") as response:
                alerts = await response.json()
        except aiohttp.ClientError as error:
            raise AssertionError(str(error)) from None
        assert [(a["labels"]["condition"], a["annotations"]["reason"]) for a in alerts] == [
            *expected
        ]
        return alerts

    async def take_offline(value):
        await space.patch_pod(pod, labels={OFFLINE: value})

    await eventually(firing)
    async with world.running(service, options=Options((alertmanager,))):
        sink = {"url": alertmanager, "format": "Alertmanager"}
        await subscriptions.create(sink=sink, resources=[CollaSet.api.resource], conditions=[])
        await subscriptions.status()
        await space.running(replicas=2)
        await space.edit(template=template("app:v2"))
        await space.settled(replicas=2)
        await space.edit(replicas=1)
        await space.settled(replicas=1)
        assert "lastDeliveryTime" not in await subscriptions.status()
        await world.kube.patch(API, space.key("alerts"), {"spec": {"conditions": ["Available"]}})
        (pod,) = await space.pods_where(lambda pod: AVAILABLE in labels_of(pod), 1)
        await take_offline("true")
        (alert,) = await eventually(lambda: firing(("Available", "MinimumReplicasUnavailable")))
        assert (alert["labels"]["namespace"], alert["labels"]["name"]) == (space.namespace, "web")
        await take_offline(None)
        await eventually(firing)
