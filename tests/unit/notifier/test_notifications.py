"""Which events are sent, in what order and in what form."""

import itertools
import json
from datetime import timedelta

import msgspec

from kubebus.runtime.clock import now
from kubebus_schemas.apis.notifications import StatusSubscription
from kubebus_schemas.collaset import CollaSet
from kubebus_services.notifier import formats, tracker
from kubebus_services.notifier.outbox import Schedule
from kubebus_services.notifier.sender import Failure
from kubebus_services.notifier.state import Notification, State
from tests.support.feeds import event_of

CREATED = now() - timedelta(hours=1)
VERSIONS = itertools.count(1)


def available(holds, minute=1, reason="Down", message="", api=CollaSet.api, **fields):
    since = (CREATED + timedelta(minutes=minute)).isoformat()
    condition = {"type": "Available", "status": str(holds), "lastTransitionTime": since}
    status = {"conditions": [condition | {"reason": reason, "message": message}]}
    return event_of(status, api, **{"version": next(VERSIONS)} | fields)


class Subscribed:
    def __init__(self, format="CloudEvents", stored=None, **spec):
        spec = {"resources": ["x"], "conditions": ["Available"], "sink": {"format": format}} | spec
        metadata = {"name": "s", "namespace": "ns", "uid": "u", "creationTimestamp": CREATED}
        self.subscription = msgspec.convert(
            {"metadata": metadata, "spec": spec}, StatusSubscription
        )
        self.state = tracker.state_for(self.subscription, stored, now())

    def sends(self, event):
        """The body that is posted, if any. The state goes through its stored form each time."""
        tracker.observe(self.subscription.spec, self.state, event)
        self.state = State.decode(self.state.encode())
        if not self.state.outbox:
            return None
        return json.loads(
            formats.request_for(self.subscription, self.state.outbox.pop(), now()).body
        )


def test_only_transitions_are_sent_and_what_was_well_before_the_subscription_is_no_news():
    its = Subscribed()
    assert not its.sends(available(True, minute=-5))
    assert its.sends(available(False, minute=-5, name="broken"))
    assert its.sends(available(True, name="new"))
    assert its.sends(available(False))
    assert not its.sends(available(False, message="other words"))
    assert its.sends(available(True, minute=2))
    assert its.sends(available(True, minute=3)), "it failed and recovered between two events"
    assert not its.sends(available(True, minute=3, deleted=True))
    assert its.sends(available(False, name="broken", deleted=True))
    assert (list(its.state.digests), its.state.failing) == ([f"{CollaSet.api.resource}/new"], {})


def test_without_conditions_every_stored_change_is_sent_once_except_a_subscriptions_own_counts():
    its = Subscribed(conditions=[])
    assert not its.sends(available(True, time=CREATED - timedelta(seconds=1)))
    assert its.sends(available(True, version=900))
    assert not its.sends(available(True, version=900)), "the bus was wiped"
    assert its.sends(available(True, version=900, deleted=True))
    for version in (1, 2):
        assert not its.sends(
            event_of({"pending": version}, StatusSubscription.api, version=version)
        )


def test_an_edit_of_the_conditions_sends_nothing_about_what_is_well_and_resolves_what_it_drops():
    before = Subscribed("Alertmanager")
    before.sends(available(True, name="well"))
    (firing,) = before.sends(available(False))
    after = Subscribed("Alertmanager", before.state, conditions=["Ready"])
    assert not after.sends(available(True, name="well"))
    (resolved,) = after.sends(available(False))
    assert (resolved["labels"], resolved["startsAt"]) == (firing["labels"], firing["startsAt"])
    assert resolved["endsAt"] <= now().isoformat() < firing["endsAt"]


def test_a_start_is_no_alert_until_it_is_an_outage_and_leaving_the_selector_resolves_it():
    its, labels = Subscribed("Alertmanager", selector={"matchLabels": {"a": "b"}}), {"a": "b"}
    assert not its.sends(available(False, reason="ReplicasStarting", labels=labels))
    (firing,) = its.sends(available(False, labels=labels))
    its.sends(available(False, reason="ReplicasStarting", labels=labels))
    (again,) = json.loads(formats.firing_alerts(its.subscription, its.state.failing, now()).body)
    (resolved,) = its.sends(available(False))
    assert firing["labels"] == again["labels"] == resolved["labels"]
    assert its.state.failing == {}


def test_a_chat_message_mentions_nobody_and_hides_no_link():
    message = "<!channel> @all [a](https://b) <https://c|d>\n" + "x" * 2**20
    text = Subscribed("Slack").sends(available(False, message=message))["text"]
    assert text.startswith("CollaSet ns/a is failing: Available=False (Down: &lt;!channel&gt;")
    assert [each for each in ("<", "@all", "](", "\n") if each in text] == []
    assert len(text) < 4000


def test_a_checkpoint_holds_20000_objects_and_one_that_is_damaged_counts_as_none():
    its = Subscribed(conditions=[])
    for number in range(20_000):
        event = event_of({}, name=f"web-{number}", time=CREATED - timedelta(seconds=1))
        tracker.observe(its.subscription.spec, its.state, event)
    encoded = its.state.encode()
    assert len(State.decode(encoded).digests) == 20_000
    assert (State.decode(encoded[:-100]), State.decode(b"junk")) == (None, None)


def test_an_outage_backs_everything_off_and_a_refusal_only_its_own_object():
    a1, a2, b = (Notification(available(True, name=name)) for name in "aab")
    schedule, delays = Schedule(), []
    for _ in range(12):
        schedule.record(a1, Failure("down"), 0)
        first, due = schedule.next([a1, b])
        assert first is a1
        delays.append(due)
    assert (delays[0] <= 0.5, delays[:7] == sorted(delays[:7]), max(delays) <= 60) == (True,) * 3
    schedule.record(a1, Failure("busy", retry_after=300), 0)
    assert schedule.next([a1, b]) == (a1, 300)

    schedule.record(a1, Failure("refused", is_about_content=True), 300)
    assert schedule.next([a1, a2, b])[0] is b
    schedule.record(b, None, 300)
    assert (schedule.next([a1, a2])[0], "refused for" in schedule.failure) == (a1, True)
    schedule.record(a1, None, 301)
    assert (schedule.next([a2]), schedule.failure) == ((a2, 0), "")


def test_an_object_that_keeps_being_refused_keeps_only_its_latest_notification():
    outbox, schedule = [Notification(available(True, name=name)) for name in "abab"], Schedule()
    for _ in range(3):
        assert schedule.without_superseded(outbox) == outbox
        schedule.record(outbox[0], Failure("refused", is_about_content=True), 0)
    assert schedule.without_superseded(outbox) == outbox[1:]
